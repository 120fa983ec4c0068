"""A time column as numbers: plain numbers as they are, and timestamps counted from each experiment's first."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from coeffit_client.errors import InputError
from coeffit_client.model.schema import Time
from coeffit_client.tables.cells import Kind, kinds_of, spell
from coeffit_client.tables.columns import numbers_of, place
from coeffit_client.tables.table import Column, Floats, Rows, Table, quote

SECONDS_IN = {"s": 1, "min": 60, "h": 3600, "day": 86_400}
# Numbers that count from an epoch, by their name in time.format: the seconds in one step, and the years 2000 to 2050.
EPOCH_COUNTS = {"serial": (86_400, 36_526, 54_789), "unix": (1, 9.5e8, 2.5e9), "unix-ms": (1e-3, 9.5e11, 2.5e12)}

FORMAT_WORDS = ("number", "duration", *EPOCH_COUNTS)
CELLS_INSPECTED = 1000

_DIGITS_DATE = re.compile(
    r"(?:19[5-9]|20[0-4])\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:(?:[01]\d|2[0-4])(?:[0-5]\d){0,2})?"
)


@dataclass(frozen=True, eq=False)
class Times:
    values: Floats
    """One for each row, NaN where the cell is empty."""
    counted: bool = False
    """The cells were timestamps or h:mm:ss, and are counted from the earliest of their experiment."""
    notes: tuple[str, ...] = ()


def times_of(table: Table, column: Column, time: Time, groups: Iterable[Rows] = ()) -> Times:
    """Read a time column. `groups` holds each experiment's rows, if the table has several."""
    if time.format not in (None, *FORMAT_WORDS) and "%" not in str(time.format):
        raise InputError.at("time.format", f"give codes such as %d/%m/%Y %H:%M:%S, or one of {', '.join(FORMAT_WORDS)}")
    experiments = list(groups) or [np.arange(len(table.lines))]
    kinds = kinds_of(column.texts[:CELLS_INSPECTED])
    if np.count_nonzero(kinds == Kind.STAMP) > np.count_nonzero(kinds > Kind.STAMP) or "%" in str(time.format):
        # pandas takes a third of a second to import, which plain numbers do not need.
        from coeffit_client.tables.elapsed import elapsed_seconds

        seconds, how = elapsed_seconds(table, column, time, experiments)
    elif time.format in EPOCH_COUNTS:
        seconds, how = numbers_of(table, column).copy(), f"as {time.format} dates"
        for rows in experiments:
            seconds[rows] = (seconds[rows] - np.fmin.reduce(seconds[rows], initial=np.inf)) * EPOCH_COUNTS[time.format][
                0
            ]
    else:
        numbers = numbers_of(table, column)
        if time.format is None:
            _refuse_disguised_dates(table, column, time)
        return Times(numbers)
    if time.unit is None:
        raise InputError.at(
            "time.unit",
            f"{table.name} has dates or clock times in column {quote(column.name)}; "
            f"give the unit that the equations count time in: {', '.join(SECONDS_IN)}",
        )
    note = (
        f"{table.name}: column {quote(column.name)} was read {how}, and counted in {time.unit} from the earliest row."
    )
    return Times(seconds / SECONDS_IN[time.unit], True, (note,))


def _refuse_disguised_dates(table: Table, column: Column, time: Time) -> None:
    """Refuse numbers that are more likely dates, such as 202503272330, unless time.format says what they are."""
    rows = np.flatnonzero(~np.isnan(column.numbers))
    numbers = column.numbers[rows]
    if not len(rows) or numbers.min() < EPOCH_COUNTS["serial"][1]:
        return
    first, spelling = spell(float(numbers[0])), None
    if all(_DIGITS_DATE.fullmatch(f"{number:.0f}") for number in np.floor(numbers[:CELLS_INSPECTED]).tolist()):
        spelling = "'%Y%m%d%H%M%S"[: len(first.partition(".")[0]) - 1] + (".%f'" if "." in first else "'")
    for name, (step, low, high) in EPOCH_COUNTS.items():
        # Counted in the model's own unit, they are right as they are.
        misread = time.unit is not None and SECONDS_IN[time.unit] != step
        if spelling is None and misread and low <= numbers.min() and numbers.max() <= high:
            spelling = name if name != "serial" or _looks_serial(column.name, numbers) else None
    if spelling:
        raise InputError.at(
            place(table, column, int(rows[0])),
            f"{first} could be a date or a plain number; say which with time.format: {spelling} (and time.unit) "
            "or time.format: number",
        )


def _looks_serial(name: str, numbers: Floats) -> bool:
    """A spreadsheet's days lie in the range of seconds since midnight, but have a date's name or long fractions."""
    return bool(re.search("dat[eu]|stamp", name, re.IGNORECASE) or (numbers.round(3) != numbers).any())

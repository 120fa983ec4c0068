"""A column of timestamps or clock times as seconds since each experiment began."""

import re
from typing import Literal

import numpy as np

from coeffit_client.errors import InputError
from coeffit_client.model.schema import Time
from coeffit_client.tables.cells import DATE, Kind, kinds_of
from coeffit_client.tables.clocks import CLOCK_PARTS, parse_clocks, pass_midnight
from coeffit_client.tables.columns import labels_of, place
from coeffit_client.tables.stamps import DAY, SECOND, Place, Ticks, parse_stamps
from coeffit_client.tables.table import Column, Floats, Rows, Table, quote
from coeffit_client.tables.zones import refuse_clock_change, to_utc

Scale = Literal["steady", "local", "of day"]

_DATE = re.compile(DATE, re.IGNORECASE)
_DATE_CODES = re.compile("%[dmyYjbBcx]")


def elapsed_seconds(table: Table, column: Column, time: Time, experiments: list[Rows]) -> tuple[Floats, str]:
    """Seconds for each row, NaN where the cell is empty, and how the cells were read."""
    texts = labels_of(table, column)
    kinds = kinds_of(texts)
    rows = np.flatnonzero(kinds > Kind.MISSING)
    seconds = np.full(len(texts), np.nan)
    if not len(rows):
        return seconds, "as empty"
    spelling = time.format if time.format and "%" in time.format else None
    for row in rows[kinds[rows] != Kind.STAMP][: spelling is None].tolist():
        raise InputError.at(
            place(table, column, row),
            f"{quote(texts[row])} is not a time like the others; correct it, or give time.format",
        )
    ticks = np.zeros(len(texts), np.int64)
    ticks[rows], scale, how = _read_cells(table, column, [texts[row] for row in rows.tolist()], rows, spelling, time)
    for experiment in experiments:
        timed = experiment[kinds[experiment] > Kind.MISSING]
        if len(timed):
            instants = _steady(ticks[timed], scale, time, _placer(table, column, timed))
            seconds[timed] = (instants - instants.min()) / SECOND
    return seconds, how


def _placer(table: Table, column: Column, rows: Rows) -> Place:
    return lambda at: place(table, column, rows[at])


def _read_cells(
    table: Table, column: Column, cells: list[str], rows: Rows, spelling: str | None, time: Time
) -> tuple[Ticks, Scale, str]:
    """Read the cells, together with the next column where a logger writes the date and the time apart."""
    where = _placer(table, column, rows)
    is_clock = bool(CLOCK_PARTS.fullmatch(cells[0]))
    partner = None if time.format == "duration" else _partner(table, column, rows, _DATE if is_clock else CLOCK_PARTS)
    if partner and (is_clock or (_DATE.fullmatch(cells[0]) and len(set(cells)) < len(cells))):
        others = [partner.texts[row] for row in rows.tolist()]
        dates, clocks = (others, cells) if is_clock else (cells, others)
        of_day = parse_clocks(clocks, None if spelling and _DATE_CODES.search(spelling) else spelling, where, True)
        # Times that rise from zero are a stopwatch's, whatever the date beside them.
        stopwatch = of_day.max() >= DAY or (of_day[0] == 0 and (np.diff(of_day) >= 0).all())
        if not (is_clock and (stopwatch or len(set(dates)) == 1)):
            date_spelling = (
                spelling.split(" %H")[0].split(" %I")[0] if spelling and _DATE_CODES.search(spelling) else None
            )
            days, _, how = parse_stamps(dates, date_spelling, _placer(table, partner if is_clock else column, rows))
            return days + of_day, "local", f"together with {quote(partner.name)}, {how}"
    if is_clock:
        ticks = parse_clocks(cells, spelling, where, of_day=partner is not None and bool(cells[0].strip("0:")))
        return ticks, "steady" if time.format == "duration" else "of day", "as h:mm:ss"
    ticks, zoned, how = parse_stamps(cells, spelling, where)
    dated = spelling is None or _DATE_CODES.search(spelling) or _DATE.match(cells[0])
    return ticks if dated else ticks % DAY, "steady" if zoned else "local" if dated else "of day", how


def _partner(table: Table, column: Column, rows: Rows, pattern: re.Pattern[str]) -> Column | None:
    """The neighbouring column whose cells in these rows are all spelled by the pattern."""
    at = table.columns.index(column)
    for other in table.columns[max(at - 1, 0) : at + 2]:
        if other is not column and other.texts and all(pattern.fullmatch(other.texts[row]) for row in rows.tolist()):
            return other
    return None


def _steady(ticks: Ticks, scale: Scale, time: Time, where: Place) -> Ticks:
    """One experiment's times on a clock that is never set back or forward."""
    if scale == "of day":
        return pass_midnight(ticks, where)
    if scale == "local" and time.zone:
        return to_utc(ticks, time.zone, where)
    if scale == "local":
        refuse_clock_change(ticks, where)
    return ticks

"""A column of timestamps or clock times as seconds since each experiment began."""

import re
from itertools import pairwise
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
    others = rows[kinds[rows] != Kind.STAMP]
    if len(others) and spelling is None:
        row = others[0]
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
    if CLOCK_PARTS.fullmatch(cells[0]):
        if time.format == "duration":
            return parse_clocks(cells, None, where), "steady", "as durations"
        dates = _neighbour(table, column, rows, _DATE)
        clocks = parse_clocks(cells, spelling, where, of_day=dates is not None)
        if dates and _goes_with_dates(clocks, [dates.texts[row] for row in rows.tolist()]):
            days, how = _read_days(table, dates, rows, spelling)
            return days + clocks, "local", f"with the dates in {quote(dates.name)}, {how}"
        if dates and clocks[0] == 0:
            # A stopwatch's 0:30 is in doubt again.
            clocks = parse_clocks(cells, spelling, where)
        return clocks, "of day", "as h:mm:ss"
    # Dates that repeat cannot be the whole time.
    repeated_dates = all(map(_DATE.fullmatch, cells)) and len(set(cells)) < len(cells)
    if repeated_dates and (times := _neighbour(table, column, rows, CLOCK_PARTS)):
        days, how = _read_days(table, column, rows, spelling)
        clocks = parse_clocks([times.texts[row] for row in rows.tolist()], None, _placer(table, times, rows), True)
        return days + clocks, "local", f"with the times in {quote(times.name)}, {how}"
    ticks, zoned, how = parse_stamps(cells, spelling, where)
    if spelling and not _DATE_CODES.search(spelling) and not _DATE.match(cells[0]):
        return ticks % DAY, "of day", how
    return ticks, "steady" if zoned else "local", how


def _neighbour(table: Table, column: Column, rows: Rows, pattern: re.Pattern[str]) -> Column | None:
    """The neighbouring column that fills these rows, in a spelling that the pattern matches."""
    at = table.columns.index(column)
    for other in table.columns[max(at - 1, 0) : at + 2]:
        if other is not column and other.texts and pattern.fullmatch(other.texts[rows[0]]):
            unlike = [row for row in rows.tolist() if not pattern.fullmatch(other.texts[row])]
            for row in unlike:
                if other.texts[row] and kinds_of([other.texts[row]])[0] != Kind.STAMP:
                    message = (
                        f"{quote(other.texts[row])} is unlike the cells above it, and is part of the time; correct it"
                    )
                    raise InputError.at(place(table, other, row), message)
            return None if unlike else other
    return None


def _goes_with_dates(clocks: Ticks, dates: list[str]) -> bool:
    """Whether these are times of day on these dates: not a stopwatch's, nor all under the date of the start."""
    steps = np.diff(clocks)
    new_day = np.array([date != following for date, following in pairwise(dates)], dtype=np.bool_)
    stopwatch = clocks.max() >= DAY or (clocks[0] == 0 and (steps >= 0).all() and (steps[new_day] > 0).all())
    return not stopwatch and bool(new_day.any() or (steps > -DAY // 2).all())


def _read_days(table: Table, dates: Column, rows: Rows, spelling: str | None) -> tuple[Ticks, str]:
    """Dates alone, under a format that may go on to describe the time."""
    date_part = re.split(" ?%[HI]", spelling)[0] if spelling and _DATE_CODES.search(spelling) else None
    days, _, how = parse_stamps([dates.texts[row] for row in rows.tolist()], date_part, _placer(table, dates, rows))
    return days, how


def _steady(ticks: Ticks, scale: Scale, time: Time, where: Place) -> Ticks:
    """One experiment's times on a clock that is never set back or forward."""
    if scale == "of day":
        return pass_midnight(ticks, where)
    if scale == "local" and time.zone:
        return to_utc(ticks, time.zone, where)
    if scale == "local":
        refuse_clock_change(ticks, where)
    return ticks

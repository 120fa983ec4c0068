"""Dates with or without a time of day, to instants."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coeffit_client.errors import InputError
from coeffit_client.tables.cells import CLOCK, shape_of
from coeffit_client.tables.table import quote

Ticks = NDArray[np.int64]
"""Nanoseconds. As floats, the instants of this century would be good to a quarter of a microsecond only."""
Place = Callable[[int], str]
"""Where the n-th of the cells stands, for a message."""

# Abbreviations that mean one offset wherever they are used. CST, IST and the like do not.
ZONE_HOURS = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3} | {
    "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13
}  # fmt: skip

# Any two instants between these differ by less than an int64 of nanoseconds holds.
EARLIEST, LATEST = pd.Timestamp("1850"), pd.Timestamp("2140")

_NUMERIC_DATE = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?!\d)[,_T ]*(.*)", re.DOTALL)
_ZONED = re.compile(rf"(?:{CLOCK}|t0+(?:\.0+)?) ?(?:z|utc|gmt|[-+]0)", re.IGNORECASE)
_ABBREVIATION = re.compile(r"(?<=[\dM]) ?([A-Z]{2,3}T)\b(?![-+])")


def parse_stamps(cells: list[str], spelling: str | None, place: Place) -> tuple[Ticks, bool, str]:
    """The instants, whether the cells say their zone, and how they were read."""
    if spelling is not None:
        stamps = _parse(cells, spelling)
        # A DataFrame or a workbook gives ISO timestamps, whatever the files of the same model look like.
        if not stamps.isna().all() or not re.match(r"\d{4}-\d\d-\d\d", cells[0]):
            advice = f"does not match time.format {quote(spelling)}"
            return _ticks(stamps, cells, place, advice), "%z" in spelling.lower(), f"as {spelling}"
    shapes = set(shape_of("\0".join(cells)).split("\0"))
    written, how = cells, "as timestamps"
    if any(
        _ABBREVIATION.search(shape) or re.search(r"[a-z][-+]0|0,0{1,9}(?![0:])", shape, re.IGNORECASE)
        for shape in shapes
    ):
        cells = _standard_zones(cells, place)
        shapes = set(map(shape_of, cells))
    zoned = {bool(_ZONED.search(shape)) for shape in shapes}
    if len(zoned) > 1:
        row = next(row for row, cell in enumerate(cells) if not _ZONED.search(shape_of(cell)))
        raise InputError.at(
            place(row), f"{quote(written[row])} has no time zone, but others have; give all or none one"
        )
    if any(_NUMERIC_DATE.match(shape) for shape in shapes):
        cells, how = _year_first(cells, place)
    stamps = _parse(cells, "ISO8601")
    if stamps.isna().any():
        stamps = _parse(cells, "mixed")
    return _ticks(stamps, written, place, "is not a date that exists"), zoned.pop(), how


def _parse(cells: list[str], spelling: str) -> pd.DatetimeIndex:
    try:
        return pd.to_datetime(cells, format=spelling, errors="coerce", utc=True, cache=False)
    except (ValueError, re.error) as error:
        raise InputError.at("time.format", f"{error}; write it with codes such as %d/%m/%Y %H:%M:%S") from None


def _ticks(stamps: pd.DatetimeIndex, cells: list[str], place: Place, fault: str) -> Ticks:
    naive = stamps.tz_localize(None)
    for row in np.flatnonzero(~((naive >= EARLIEST) & (naive < LATEST)))[:1].tolist():
        outside = f"lies outside the years {EARLIEST.year} to {LATEST.year}"
        raise InputError.at(
            place(row), f"{quote(cells[row])} {fault if pd.isna(naive[row]) else outside}; correct it or time.format"
        )
    return naive.as_unit("ns").to_numpy().astype(np.int64)


def _standard_zones(cells: list[str], place: Place) -> list[str]:
    """Write zones as offsets, and fractions of a second with a point."""
    names = [match[1] if (match := _ABBREVIATION.search(cell)) else "" for cell in cells]
    unknown = [row for row, name in enumerate(names) if name and name not in ZONE_HOURS]
    if unknown and len(set(names)) > 1:
        raise InputError.at(
            place(unknown[0]), f"the zone {names[unknown[0]]} has several meanings; write offsets such as -06:00"
        )
    cells = [_ABBREVIATION.sub(lambda match: f" {ZONE_HOURS.get(match[1], 0):+03}:00", cell) for cell in cells]
    # pandas would read UTC+2 as POSIX does, two hours behind.
    cells = [
        re.sub(r"(?i)(?:utc|gmt)([-+])(\d\d?):?(\d\d)?$", lambda m: f"{m[1]}{m[2]:0>2}:{m[3] or '00'}", cell)
        for cell in cells
    ]
    return [re.sub(r"(:\d\d),(\d)", r"\1.\2", cell) for cell in cells]


def _year_first(cells: list[str], place: Place) -> tuple[list[str], str]:
    """Rewrite dates such as 31/01/2024 in ISO order, once the column shows whether the day or the month is first."""
    dates = [_NUMERIC_DATE.match(cell) for cell in cells]
    if None in dates:
        raise InputError.at(
            place(dates.index(None)),
            "this date is spelled unlike others in its column, so a spreadsheet may have swapped days and months "
            "in some; write them all alike",
        )
    parts = [date.groups() for date in dates if date]
    days = {(int(first), int(second), year) for first, _, second, year, _ in parts}
    sign, year = parts[0][1], parts[0][3]
    day_first = any(first > 12 for first, _, _ in days)
    month_first = any(second > 12 for _, second, _ in days)
    # Points stand only in day-first dates. Within one day the order makes no difference.
    settled = len(year) == 4 or sign != "-" and len({year for _, _, year in days}) == 1
    if len(days) > 1 and not (settled and (day_first or month_first or sign == ".")):
        day, month = (
            sign.join(order + (["%Y"] if len(year) == 4 else ["%y"])) for order in (["%d", "%m"], ["%m", "%d"])
        )
        clock = " " + ":".join(["%H", "%M", "%S"][: parts[0][4].count(":") + 1]) if parts[0][4] else ""
        raise InputError.at(
            place(0),
            f"{quote(cells[0])} could have the day or the month first; "
            f"say which with time.format: '{day}{clock}' or '{month}{clock}'",
        )
    if month_first and not day_first:
        parts = [(second, sign, first, year, rest) for first, sign, second, year, rest in parts]
    iso = [
        f"{year if len(year) == 4 else ('19' if year > '68' else '20') + year}-{month:0>2}-{day:0>2} {rest}".strip()
        for day, _, month, year, rest in parts
    ]
    return iso, "with the month first" if month_first else "with the day first"

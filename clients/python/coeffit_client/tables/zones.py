"""Local times across a change of the clocks."""

from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coeffit_client.errors import InputError
from coeffit_client.tables.stamps import DAY, HOUR, Place, Ticks
from coeffit_client.tables.table import Rows, quote

# Between them, these zones change their clocks at the local hours at which nearly all others do.
TYPICAL_ZONES = (
    "Europe/Berlin",
    "Europe/London",
    "Europe/Helsinki",
    "America/New_York",
    "Australia/Sydney",
    "Pacific/Auckland",
)
# An hour that is logged twice holds twice the rows of its neighbours; half as many again is taken as a sign of it.
REPEATED_HOUR_ROWS = 1.5


def to_utc(ticks: Ticks, zone_name: str, place: Place) -> Ticks:
    """Instants from local times. The order of the rows tells the two passes of a repeated hour apart."""
    try:
        zone = ZoneInfo(zone_name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError.at(
            "time.zone", f"{quote(zone_name)} is unknown; give a name such as Europe/Berlin or UTC"
        ) from None
    local = pd.DatetimeIndex(ticks)
    summer, winter = (local.tz_localize(zone, np.full(len(ticks), dst), "NaT") for dst in (True, False))
    for row in np.flatnonzero(summer.isna())[:1].tolist():
        raise InputError.at(
            place(row),
            f"{local[row]} does not exist in {zone_name}; if the logger ignores clock changes, give time.zone: UTC",
        )
    early, late = np.sort([stamps.tz_convert(None).to_numpy().astype(np.int64) for stamps in (summer, winter)], axis=0)
    twice = np.flatnonzero(early != late)
    for rows in np.split(twice, np.flatnonzero(np.diff(twice) > 1) + 1) if len(twice) else ():
        second = _second_pass(ticks, rows)
        if second is None:
            raise InputError.at(
                place(rows[0]),
                f"{local[rows[0]]} came twice in {zone_name}, and the order of the rows does not show which this is; "
                "add UTC offsets to the times, or leave the hour out with `rows`",
            )
        early[second] = late[second]
    instants: Ticks = early
    return instants


def _second_pass(ticks: Ticks, rows: Rows) -> Rows | None:
    """Which of the consecutive rows in a repeated hour were logged after the clocks went back."""
    if ticks[0] > ticks[-1]:
        rows = rows[::-1]
    steps = np.diff(ticks[rows])
    back = np.flatnonzero(steps < 0) if steps.any() else np.arange(len(steps))[len(steps) // 2 :][: len(steps) % 2]
    return rows[back[0] + 1 :] if len(back) == 1 else None


def refuse_clock_change(ticks: Ticks, place: Place) -> None:
    """Refuse times with no zone that skip or repeat an hour just when some country changes its clocks."""
    local = pd.DatetimeIndex(ticks)
    sunday_night = np.flatnonzero((local.day_of_week == 6) & (local.hour < 6))
    if len(sunday_night) < 2:
        return
    distinct, copies = np.unique(ticks, return_counts=True)
    step = np.median(np.diff(distinct)) if len(distinct) > 1 else np.inf
    if step > HOUR:
        return
    hourly = np.median(copies) * HOUR / step
    for zone in TYPICAL_ZONES:
        before, inside, after = (_is_skipped(ticks[sunday_night] + shift, zone) for shift in (HOUR, 0, -HOUR))
        if before.any() and after.any() and not inside.any():
            raise _clock_change(place(sunday_night[after][0]), "skip", zone)
        twice = sunday_night[local[sunday_night].tz_localize(zone, "NaT", "shift_forward").isna()]
        nights = len(np.unique(ticks[twice] // DAY))
        falls = np.flatnonzero(np.diff(ticks) < 0)
        falls_only_there = 0 < len(falls) <= nights and np.isin([falls, falls + 1], twice).all()
        if falls_only_there or len(twice) >= REPEATED_HOUR_ROWS * hourly * nights > 0:
            raise _clock_change(place(twice[0]), "repeat", zone)


def _is_skipped(ticks: Ticks, zone: str) -> NDArray[np.bool_]:
    return np.asarray(pd.DatetimeIndex(ticks).tz_localize(zone, np.ones(len(ticks), np.bool_), "NaT").isna())


def _clock_change(where: str, fault: str, zone: str) -> InputError:
    return InputError.at(
        where,
        f"the times {fault} an hour here, on a night when clocks change; give the logger's zone, "
        f"such as time.zone: {zone}, or time.zone: UTC to take the times as they are written",
    )

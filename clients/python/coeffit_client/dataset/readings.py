"""A column's readings in one experiment, checked against its noise and the domain."""

import numpy as np
from numpy.typing import NDArray

from coeffit_client.dataset.dataset import Series
from coeffit_client.dataset.run import Run
from coeffit_client.model.boundary import PLACE_TOLERANCE
from coeffit_client.model.system import NoiseModel, Observation, System
from coeffit_client.tables.table import Column, Floats


def read_series(run: Run, system: System, observation: Observation, column: Column) -> Series:
    values, censored = run.sheet.readings(column, run.rows, observation.noise.limit)
    is_read = ~np.isnan(values)
    run, values, censored = run.timed(is_read), values[is_read], censored[is_read]
    _refuse_impossible(run, observation.noise, column, values, censored)
    return Series(
        observation=observation,
        points=points_of(run, system, observation),
        values=values,
        censored=censored,
        sd=_stated_sd(run, observation),
        lines=run.sheet.table.lines[run.rows],
    )


def blank_series(run: Run, system: System, observation: Observation) -> Series:
    """A point for every row, with nothing read there."""
    count, noise = len(run.rows), observation.noise
    column = run.sheet.match(noise.sd_column) if noise.sd_column else None
    return Series(
        observation=observation,
        points=points_of(run, system, observation),
        values=np.full(count, np.nan),
        censored=np.zeros(count, dtype=np.bool_),
        sd=run.sheet.numbers(column, run.rows) if column else None if noise.sd is None else np.full(count, noise.sd),
        lines=run.sheet.table.lines[run.rows],
    )


def points_of(run: Run, system: System, observation: Observation) -> dict[str, Floats]:
    points = {system.time: run.times} if run.clock else {}
    for name, (low, high) in system.model.space.items():
        if name in observation.at:
            points[name] = np.full(len(run.rows), observation.at[name])
            continue
        column = run.sheet.find(name, f"observe.{observation.column}.at")
        places = run.sheet.numbers(column, run.rows)
        slack = PLACE_TOLERANCE * (high - low)
        run.sheet.refuse(np.isnan(places), column, run.rows, "where a reading's position is needed.")
        run.sheet.refuse(
            (places < low - slack) | (places > high + slack),
            column,
            run.rows,
            f"so the sensor is outside the domain, {name} in [{low:g}, {high:g}]. Check the units, widen `space`, or"
            " leave it out with `rows`.",
        )
        points[name] = np.clip(places, low, high)
    return points


def _stated_sd(run: Run, observation: Observation) -> Floats | None:
    noise = observation.noise
    if noise.sd_column is None:
        return None if noise.sd is None else np.full(len(run.rows), noise.sd)
    column = run.sheet.find(noise.sd_column, f"observe.{observation.column}.noise.sd")
    sd = run.sheet.numbers(column, run.rows)
    run.sheet.refuse(~(sd > 0), column, run.rows, f"where the reading of {observation.column} needs an sd above 0.")
    return sd


def _refuse_impossible(
    run: Run, noise: NoiseModel, column: Column, values: Floats, censored: NDArray[np.bool_]
) -> None:
    if noise.kind == "lognormal":
        remedy = "Give a detection limit as `noise.limit`, leave the row out with `rows`, or use normal noise."
        run.sheet.refuse(values <= 0, column, run.rows, f"which lognormal noise cannot give. {remedy}")
    if noise.kind == "poisson":
        is_impossible = (column.numbers[run.rows] < 0) | np.where(censored, values <= 0, values != np.round(values))
        remedy = "Poisson noise needs raw counts, whole and not negative: correct it, or use another kind."
        run.sheet.refuse(is_impossible, column, run.rows, f"which is not a count. {remedy}")

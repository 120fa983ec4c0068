"""A column's readings in one experiment, checked against its noise and the domain."""

from dataclasses import dataclass

import numpy as np

from coeffit_client.dataset.dataset import Series
from coeffit_client.dataset.dosing import is_sample, require_one_kind
from coeffit_client.dataset.run import Run
from coeffit_client.dataset.sheet import Sheet
from coeffit_client.errors import InputError
from coeffit_client.model.body import is_in_body
from coeffit_client.model.calculus import ZERO, substitute
from coeffit_client.model.integrals import PLACE_TOLERANCE
from coeffit_client.model.schema import FromData
from coeffit_client.model.system import NoiseModel, Observation, System
from coeffit_client.model.tree import Number, Symbol
from coeffit_client.model.wording import listed
from coeffit_client.tables.columns import readings_of
from coeffit_client.tables.table import Column, Floats, Mask, Rows


@dataclass(frozen=True, eq=False)
class Observed:
    """One observation's cells in one table."""

    observation: Observation
    column: Column
    is_own: Mask
    """For each row of the table, whether it may hold a reading. The fields below run over those that may."""
    rows: Rows
    values: Floats
    """NaN where the cell is empty. A censored reading holds its detection limit."""
    censored: Mask

    @classmethod
    def of(cls, sheet: Sheet, system: System, observation: Observation, column: Column) -> "Observed":
        is_own = is_sample(sheet, system) & sheet.meets(observation.rows, f"observe.{observation.column}.rows")
        rows, limit = np.flatnonzero(is_own), observation.noise.limit
        values, censored = readings_of(*sheet.part(column, rows), limit)
        if limit is not None:
            censored = censored | (values < limit)
            values = np.maximum(values, limit)
        return cls(observation, column, is_own, rows, values, censored)


def observed_in(sheet: Sheet, system: System) -> list[Observed]:
    """Every observation that the table has a column for."""
    found = [Observed.of(sheet, system, observation, column) for observation, column in sheet.observed()]
    if not found:
        wanted, names = [o.source for o in system.observations], [column.name for column in sheet.table.columns]
        raise InputError.at(
            "observe",
            f"{sheet.table.name} has no column of readings called {' or '.join(wanted[:5])}; its columns are"
            f" {listed(names)}. Say which measures what, as in `observe: {{COLUMN: {system.model.states[0]}}}`.",
        )
    if system.dose_events or any(
        one.observation.rows or one.observation.source != one.observation.column for one in found
    ):
        _account_for_cells(sheet, system, found)
    return found


def _account_for_cells(sheet: Sheet, system: System, found: list[Observed]) -> None:
    """Where a column holds more than one observation's readings: no cell is read twice, and none is lost unnoted."""
    taken = {one.column: np.zeros(len(sheet.table.lines), dtype=np.bool_) for one in found}
    for one in found:
        name, condition, rows = one.observation.column, one.observation.rows, one.rows[~np.isnan(one.values)]
        if condition is None:
            require_one_kind(sheet, system, name, one.column, rows)
        elif not (len(one.rows) or one.observation.is_optional):
            message = (
                f"no reading of {sheet.table.name} meets `{condition}`. Check its values, or add `optional: true`."
            )
            raise InputError.at(f"observe.{name}.rows", message)
        message = f"which is the reading of `{name}` and of another observation. Tell them apart with their `rows`."
        sheet.refuse(taken[one.column][rows], one.column, rows, message)
        taken[one.column][rows] = True
    for column, is_taken in taken.items():
        is_spare = ~is_taken & ~np.isnan(column.numbers)
        is_sampled = is_sample(sheet, system)
        sheet.note_left_out(
            np.flatnonzero(is_spare & is_sampled), f"of {column.name} that no observation's `rows` picks"
        )
        sheet.note_left_out(np.flatnonzero(is_spare & ~is_sampled), f"of {column.name} with a dose, MDV or EVID")


def read_series(run: Run, name: str, system: System, observed: Observed) -> Series:
    observation, column = observed.observation, observed.column
    index = run.rows
    if len(observed.rows) < len(observed.is_own):
        run = run.only(observed.is_own[run.rows])
        index = np.searchsorted(observed.rows, run.rows)
    values = run.sheet.finite(observed.values[index], column, run.rows)
    is_read = ~np.isnan(values)
    if cells := len(values) - np.count_nonzero(is_read):
        run.sheet.note(f"{observation.column} is empty in {cells:,} of the {len(values):,} rows of {name}")
    run, values, censored = run.timed(is_read), values[is_read], observed.censored[index][is_read]
    _refuse_impossible(run, observation.noise, column, values, censored)
    points = points_of(run, system, observation)
    if system.inside and observation.has_place:
        message = "but its position is in a hole, outside the body. Check the position and `inside`, or use `rows`."
        run.sheet.refuse(~is_in_body(system, points), column, run.rows, message)
    return Series(
        observation=observation,
        points=points,
        values=values,
        censored=censored,
        sd=_stated_sd(run, observation),
        lines=run.sheet.table.lines[run.rows],
        columns={symbol: _formula_cells(run, observation, name) for symbol, name in observation.noise.columns.items()},
    )


def blank_series(run: Run, system: System, observation: Observation) -> Series:
    """A point for every row, with nothing read there."""
    count, noise = len(run.rows), observation.noise

    def cells(name: str) -> Floats:
        column = run.sheet.match(name)
        return run.sheet.numbers(column, run.rows) if column else np.full(count, np.nan)

    return Series(
        observation=observation,
        points=points_of(run, system, observation),
        values=np.full(count, np.nan),
        censored=np.zeros(count, dtype=np.bool_),
        sd=cells(noise.sd_column) if noise.sd_column else _stated_sd(run, observation),
        lines=run.sheet.table.lines[run.rows],
        columns={symbol: cells(name) for symbol, name in noise.columns.items()},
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
        run.sheet.refuse(np.isnan(places), column, run.rows, "where a reading's position is needed. Fill it in.")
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
        return np.full(len(run.rows), noise.sd or 1.0) if noise.sd or noise.formula else None
    column = run.sheet.find(noise.sd_column, f"observe.{observation.column}.noise.sd")
    sd = run.sheet.numbers(column, run.rows)
    message = (
        f"where the reading of {observation.column} needs an sd above 0. Give one, or leave the row out with `rows`."
    )
    run.sheet.refuse(~(sd > 0), column, run.rows, message)
    return sd


def _formula_cells(run: Run, observation: Observation, name: str) -> Floats:
    column = run.sheet.match(name)
    if column is None:
        raise InputError.at(
            f"observe.{observation.column}.noise.sd",
            f"`{name}` is not declared, and {run.sheet.table.name} has no such column. An unknown goes under"
            " `parameters`, a known value under `constants`.",
        )
    cells = run.sheet.numbers(column, run.rows)
    message = f"where the sd of {observation.column} needs a number. Give one, or leave the row out with `rows`."
    run.sheet.refuse(np.isnan(cells), column, run.rows, message)
    return cells


def require_sd_at_start(run: Run, system: System, series: Series, start: float) -> None:
    """An sd that is a share of a state is 0 where that starts at 0."""
    formula = series.observation.noise.formula
    if formula is None or run.clock is None or system.equilibration:
        return
    given = {symbol: value for symbol, value in system.initial.items() if not isinstance(value, FromData)}
    lines = series.lines[series.points[system.time] == start]
    if len(lines) and substitute(formula, {**given, Symbol(system.time): Number(start)}) == ZERO:
        raise InputError.at(
            f"{run.title}, line {lines.min()}",
            f"the sd of {series.observation.column} is 0 at the start, so this reading has no likelihood. Leave it out,"
            f" as with `rows: {run.clock.name} > {start:g}`, or give the sd a floor, as `kind: combined` does.",
        )


def _refuse_impossible(run: Run, noise: NoiseModel, column: Column, values: Floats, censored: Mask) -> None:
    if noise.is_logarithmic:
        remedy = "Give a detection limit as `noise.limit`, leave the row out with `rows`, or use normal noise."
        run.sheet.refuse(values <= 0, column, run.rows, f"which {noise.kind} noise cannot give. {remedy}")
    if noise.kind == "proportional":
        remedy = "Give a detection limit as `noise.limit`, leave the row out with `rows`, or use `kind: combined`."
        run.sheet.refuse(values == 0, column, run.rows, f"which proportional noise cannot give. {remedy}")
    if noise.kind == "poisson":
        is_impossible = (column.numbers[run.rows] < 0) | np.where(censored, values <= 0, values != np.round(values))
        remedy = "Poisson noise needs raw counts, whole and not negative: correct it, or use another kind."
        run.sheet.refuse(is_impossible, column, run.rows, f"which is not a count. {remedy}")

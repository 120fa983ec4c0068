"""A model and its tables to a checked Dataset."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coeffit_client.dataset.dataset import Dataset, Experiment, Series
from coeffit_client.dataset.drivers import constants_of, events_of, signal_of
from coeffit_client.dataset.profiles import profile_of, profiled_states
from coeffit_client.dataset.readings import blank_series, points_of, read_series
from coeffit_client.dataset.rows import meets
from coeffit_client.dataset.run import Run, names_of, split, start_of
from coeffit_client.dataset.sheet import Sheet
from coeffit_client.dataset.sufficiency import require_enough, require_within_limit
from coeffit_client.errors import InputError
from coeffit_client.model.resolve import resolve
from coeffit_client.model.schema import Model
from coeffit_client.model.system import Observation, System
from coeffit_client.model.wording import listed
from coeffit_client.tables.columns import select_rows
from coeffit_client.tables.table import Column, Table

Observed = list[tuple[Observation, Column]]


def bind(model: Model, tables: Sequence[Table]) -> Dataset:
    """For a fit: every reading, checked, with what was done in each experiment."""
    system = resolve(model)
    sheets = [_chosen_rows(sheet, system) for sheet in _sheets(tables, system)]
    observed = {sheet: _observed(sheet, system) for sheet in sheets}
    require_within_limit(sum(int(np.sum(~np.isnan(c.numbers))) for found in observed.values() for _, c in found))
    runs = split(sheets, system, is_forward=False)
    experiments = [_measured(run, name, system, observed[run.sheet]) for run, name in _named(runs)]
    for sheet in sheets:
        sheet.note_unused()
    dataset = _dataset(system, runs, experiments, sheets)
    require_enough(dataset)
    return dataset


def bind_points(model: Model, tables: Sequence[Table]) -> Dataset:
    """For a forward solve: every row is a point, for every observation.

    `rows` and `time.end` choose readings, and do not apply. Observed columns need not exist, nor need the column that
    separates experiments, and the time column may go by the time's own name.
    """
    system = resolve(model)
    sheets = _sheets(tables, system)
    require_within_limit(sum(len(table.lines) for table in tables) * len(system.observations))
    runs = split(sheets, system, is_forward=True)
    return _dataset(system, runs, [_requested(run, name, system) for run, name in _named(runs)], sheets)


def _sheets(tables: Sequence[Table], system: System) -> list[Sheet]:
    if not tables:
        raise InputError.at("data", "there is no table. Give at least one.")
    for table in tables:
        if not len(table.lines):
            raise InputError.at(table.name, "the table has no rows.")
    return [Sheet(table, system, []) for table in tables]


def _named(runs: list[Run]) -> list[tuple[Run, str]]:
    return list(zip(runs, names_of(runs), strict=True))


def _chosen_rows(sheet: Sheet, system: System) -> Sheet:
    condition = system.model.rows
    if condition is None:
        return sheet
    is_met = meets(sheet.table, condition)
    if not is_met.any():
        raise InputError.at("rows", f"no row of {sheet.table.name} meets `{condition}`. Check its values.")
    sheet.note_left_out(np.flatnonzero(~is_met), f"outside `rows: {condition}`")
    return Sheet(select_rows(sheet.table, is_met), system, sheet.notes)


def _observed(sheet: Sheet, system: System) -> Observed:
    if found := sheet.observed():
        return found
    wanted, names = [o.column for o in system.observations], [column.name for column in sheet.table.columns]
    raise InputError.at(
        "observe",
        f"{sheet.table.name} has no column of readings called {' or '.join(wanted[:5])}; its columns are"
        f" {listed(names)}. Say which measures what, as in `observe: {{COLUMN: {system.model.states[0]}}}`.",
    )


def _measured(run: Run, name: str, system: System, observed: Observed) -> Experiment:
    start, given_end = start_of(run, system), system.model.time.end if run.clock else None
    is_early, is_late = run.times < start, run.times > (np.inf if given_end is None else given_end)
    run.sheet.note_left_out(run.rows[is_early], "before time.start, for all but inputs and constants")
    run.sheet.note_left_out(run.rows[is_late], "after time.end, for all but inputs and constants")
    run.sheet.note_left_out(run.rows[np.isnan(run.times)], "with no time and no reading")
    window = run.only(~is_early & ~is_late)
    series = []
    for observation, column in observed:
        found = read_series(window, system, observation, column)
        if empty := len(window.rows) - len(found.values):
            run.sheet.note(f"{column.name} is empty in {empty:,} of the {len(window.rows):,} rows of {name}")
        if len(found.values):
            series.append(found)
    if not series:
        remedy = " Check `time.start` and `time.end`." if len(window.rows) < len(run.rows) else ""
        raise InputError.at(run.title, f"there are no readings in {listed(c.name for _, c in observed)}.{remedy}")
    last = max(float(found.points[system.time][-1]) for found in series) if run.clock else 0.0
    experiment = _experiment(run, name, system, start, last if given_end is None else given_end, series)
    return _with_profiles(experiment, run, system, series)


def _requested(run: Run, name: str, system: System) -> Experiment:
    run = run.timed(np.ones(len(run.rows), dtype=np.bool_))
    start = start_of(run, system)
    if run.clock:
        run.sheet.refuse(run.times < start, run.clock, run.rows, f"which is before time.start, {start:g}.")
    series = [blank_series(run, system, observation) for observation in system.observations]
    experiment = _experiment(run, name, system, start, float(run.times[-1]), series)
    placed = replace(
        system.observations[0], at={n: x for n, x in system.observations[0].at.items() if not run.sheet.match(n)}
    )
    experiment = replace(experiment, requested=points_of(run, system, placed))
    profiled = [o for o in system.observations if o.expression in profiled_states(system)]
    first = run.only(run.times == start)
    readings = [read_series(first, system, o, column) for o in profiled if (column := run.sheet.match(o.column))]
    return _with_profiles(experiment, run, system, readings)


def _experiment(run: Run, name: str, system: System, start: float, end: float, series: list[Series]) -> Experiment:
    if run.clock and not 0 < end - start < np.inf:
        message = f"its times run from {start:g} to {end:g}, which is no span to solve over. Check {run.clock.name}."
        raise InputError.at(run.title, message)
    return Experiment(
        name=name,
        source=run.sheet.table.name,
        start=start,
        end=end,
        constants=constants_of(run, system),
        inputs={key: signal_of(run, key, logged, start, end) for key, logged in system.model.inputs.items()},
        events=events_of(run, system, start, end),
        series=tuple(series),
    )


def _with_profiles(experiment: Experiment, run: Run, system: System, readings: list[Series]) -> Experiment:
    profiles = {s.name: profile_of(s, system, experiment, readings, run.title) for s in profiled_states(system)}
    return replace(experiment, profiles=profiles)


def _dataset(system: System, runs: list[Run], experiments: list[Experiment], sheets: list[Sheet]) -> Dataset:
    coordinates = (*((system.time,) if runs[0].clock else ()), *system.model.space)
    notes = dict.fromkeys(note for sheet in sheets for note in sheet.notes)
    return Dataset(system, coordinates, tuple(experiments), tuple(notes))

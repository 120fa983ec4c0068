"""A model and its tables to a checked Dataset."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from coeffit_client.dataset.dataset import Dataset, Experiment, Series
from coeffit_client.dataset.drivers import constants_of, events_of, signal_of
from coeffit_client.dataset.readings import blank_series, read_series
from coeffit_client.dataset.rows import meets
from coeffit_client.dataset.run import Run, start_of
from coeffit_client.dataset.sheet import Sheet
from coeffit_client.dataset.sufficiency import MAX_EXPERIMENTS, require_enough, require_within_limit
from coeffit_client.errors import InputError
from coeffit_client.model.resolve import resolve, used_names
from coeffit_client.model.schema import Model
from coeffit_client.model.system import Observation, System
from coeffit_client.model.wording import listed
from coeffit_client.tables.columns import group_rows, select_rows
from coeffit_client.tables.table import Column, Table
from coeffit_client.tables.times import times_of


def bind(model: Model, tables: Sequence[Table]) -> Dataset:
    """For a fit: every reading, checked, with what was done in each experiment."""
    system = resolve(model)
    notes: list[str] = []
    sheets = [_chosen_rows(Sheet(table, system, notes), system) for table in _with_rows(tables)]
    observed = _observed_columns(sheets, system)
    require_within_limit(sum(np.count_nonzero(~np.isnan(c.numbers)) for found in observed for _, c in found))
    is_steady = _is_steady(sheets, system)
    runs = [
        (run, columns)
        for sheet, columns in zip(sheets, observed, strict=True)
        for run in _runs(sheet, system, is_steady, is_forward=False)
    ]
    experiments = [_measured(run, system, columns) for run, columns in runs]
    dataset = _dataset(system, is_steady, [run for run, _ in runs], experiments, notes)
    require_enough(dataset)
    return dataset


def bind_points(model: Model, tables: Sequence[Table]) -> Dataset:
    """For a forward solve: every row is a point, for every observation.

    `rows` and `time.end` choose readings, and do not apply. Observed columns need not exist, nor need the column that
    separates experiments, and the time column may go by the time's own name.
    """
    system = resolve(model)
    notes: list[str] = []
    sheets = [Sheet(table, system, notes) for table in _with_rows(tables)]
    require_within_limit(sum(len(table.lines) for table in tables) * len(system.observations))
    is_steady = _is_steady(sheets, system)
    runs = [run for sheet in sheets for run in _runs(sheet, system, is_steady, is_forward=True)]
    return _dataset(system, is_steady, runs, [_requested(run, system) for run in runs], notes)


def _with_rows(tables: Sequence[Table]) -> Sequence[Table]:
    if not 0 < len(tables) <= MAX_EXPERIMENTS:
        raise InputError.at("data", f"found {len(tables):,} tables. Give from 1 to {MAX_EXPERIMENTS:,}.")
    for table in tables:
        if not len(table.lines):
            raise InputError.at(table.name, "the table has no rows.")
    return tables


def _chosen_rows(sheet: Sheet, system: System) -> Sheet:
    condition = system.model.rows
    if condition is None:
        return sheet
    is_met = meets(sheet.table, condition)
    if not is_met.any():
        raise InputError.at("rows", f"no row of {sheet.table.name} meets `{condition}`. Check its values and case.")
    sheet.note_left_out(np.flatnonzero(~is_met), f"that do not meet `{condition}`")
    return Sheet(select_rows(sheet.table, is_met), system, sheet.notes)


def _observed_columns(sheets: list[Sheet], system: System) -> list[list[tuple[Observation, Column]]]:
    """Files of one fit may hold different sensors, but each needs some, and `observe` may name none that all lack."""
    observed = [[(o, column) for o in system.observations if (column := sheet.match(o.column))] for sheet in sheets]
    found = {observation.column for columns in observed for observation, _ in columns}
    for sheet, columns in zip(sheets, observed, strict=True):
        missing = [o.column for o in system.observations if not sheet.match(o.column)]
        required = {o.column for o in system.observations if not o.is_optional}
        for name in missing:
            if name in required and (name not in found or not columns):
                sheet.find(name, f"observe.{name}")
            sheet.note(f"there is no column `{name}`, so it is not observed")
        if not columns:
            names = [column.name for column in sheet.table.columns]
            raise InputError.at(
                "observe",
                f"{sheet.table.name} has no column named as a state ({listed(missing)}); its columns are"
                f" {listed(names)}. Say which measures what, as in `observe: {{{names[-1]}: {missing[0]}}}`.",
            )
    return observed


def _is_steady(sheets: list[Sheet], system: System) -> bool:
    model = system.model
    if any(system.orders.values()) or model.time.column or any(sheet.match(system.time) for sheet in sheets):
        return False
    timed = {system.time, *model.inputs, *(name for name, field in model.fields.items() if system.time in field.of)}
    return timed.isdisjoint(used_names(system)) and not model.inputs


def _runs(sheet: Sheet, system: System, is_steady: bool, is_forward: bool) -> list[Run]:
    model, table = system.model, sheet.table
    groups = {"": np.arange(len(table.lines))}
    if model.experiments and (sheet.match(model.experiments.by) or not is_forward):
        groups = group_rows(table, sheet.find(model.experiments.by, "experiments.by"))
        if len(groups) > MAX_EXPERIMENTS:
            message = f"it splits {table.name} into over {MAX_EXPERIMENTS:,} experiments. Is it the right column?"
            raise InputError.at("experiments.by", message)
    if is_steady:
        return [Run(sheet, label, rows, np.zeros(len(rows)), None, False) for label, rows in groups.items()]
    name = model.time.column or system.time
    if is_forward and not sheet.match(name) and sheet.match(system.time):
        name = system.time
    clock = sheet.find(name, "time.column")
    times = times_of(table, clock, model.time, groups.values())
    sheet.refuse(np.isinf(times.values), clock, np.arange(len(table.lines)), "where a finite time is needed.")
    sheet.notes += times.notes
    ordered = {label: rows[np.argsort(times.values[rows], kind="stable")] for label, rows in groups.items()}
    return [Run(sheet, label, rows, times.values[rows], clock, times.counted) for label, rows in ordered.items()]


def _measured(run: Run, system: System, columns: list[tuple[Observation, Column]]) -> Experiment:
    start, given_end = start_of(run, system), system.model.time.end if run.clock else None
    is_early, is_late = run.times < start, run.times > (np.inf if given_end is None else given_end)
    run.sheet.note_left_out(run.rows[is_early], f"of readings before the start, {start:g}")
    run.sheet.note_left_out(run.rows[is_late], "of readings after time.end")
    window = run.only(~is_early & ~is_late)
    series = [read_series(window, system, observation, column) for observation, column in columns]
    run.sheet.note_left_out(run.rows[np.isnan(run.times)], "with no time and no reading")
    for found, (_, column) in zip(series, columns, strict=True):
        if empty := len(window.rows) - len(found.values):
            run.sheet.note(
                f"{column.name} is empty in {empty:,} of {len(window.rows):,} rows{run.label and f' of {run.label}'}"
            )
    series = [found for found in series if len(found.values)]
    if not series:
        remedy = " Check `time.start` and `time.end`." if len(window.rows) < len(run.rows) else ""
        raise InputError.at(run.title, f"there are no readings in {listed(c.name for _, c in columns)}.{remedy}")
    last = max(float(found.points[system.time][-1]) for found in series) if run.clock else 0.0
    return _experiment(run, system, start, last if given_end is None else given_end, series)


def _requested(run: Run, system: System) -> Experiment:
    run = run.timed(np.ones(len(run.rows), dtype=np.bool_))
    start = start_of(run, system)
    if run.clock:
        run.sheet.refuse(run.times < start, run.clock, run.rows, f"which is before time.start, {start:g}.")
    series = [blank_series(run, system, observation) for observation in system.observations]
    return _experiment(run, system, start, float(run.times[-1]), series)


def _experiment(run: Run, system: System, start: float, end: float, series: list[Series]) -> Experiment:
    if run.clock and not 0 < end - start < np.inf:
        message = (
            f"its times run from {start:g} to {end:g}, and nothing can be solved over that. Check {run.clock.name}."
        )
        raise InputError.at(run.title, message)
    return Experiment(
        name=run.label or PurePath(run.sheet.table.name).stem or "data",
        source=run.sheet.table.name,
        start=start,
        end=end,
        constants=constants_of(run, system),
        inputs={name: signal_of(run, name, logged, start, end) for name, logged in system.model.inputs.items()},
        events=events_of(run, system, start, end),
        series=tuple(series),
    )


def _dataset(
    system: System, is_steady: bool, runs: list[Run], experiments: list[Experiment], notes: list[str]
) -> Dataset:
    if len(experiments) > MAX_EXPERIMENTS:
        raise InputError.at("experiments", f"found {len(experiments):,}, and the limit is {MAX_EXPERIMENTS:,}.")
    shared = Counter(experiment.name for experiment in experiments)
    named: dict[str, Experiment] = {}
    for run, experiment in zip(runs, experiments, strict=True):
        base = experiment.name
        if run.label and shared[base] > 1:
            base = f"{PurePath(experiment.source).stem}/{base}"
        name, copies = base, 1
        while name in named:
            copies += 1
            name = f"{base} ({copies})"
        named[name] = replace(experiment, name=name)
    coordinates = (*(() if is_steady else (system.time,)), *system.model.space)
    return Dataset(system, coordinates, tuple(named.values()), tuple(dict.fromkeys(notes)))

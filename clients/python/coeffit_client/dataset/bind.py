"""A model and its tables to a checked Dataset."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coeffit_client.dataset.dataset import Dataset, Experiment, Series
from coeffit_client.dataset.doses import doses_of
from coeffit_client.dataset.dosing import check_records, in_listed_order
from coeffit_client.dataset.drivers import constants_of, events_of, require_lags
from coeffit_client.dataset.final_state import refuse_lags, with_final_state
from coeffit_client.dataset.fitted import Fitted, placed, require_history
from coeffit_client.dataset.infusions import check_rate, with_infusions, with_sources
from coeffit_client.dataset.labels import KnownLabels, with_labels
from coeffit_client.dataset.logs import Logs
from coeffit_client.dataset.profiles import profile_of, profiled_states
from coeffit_client.dataset.readings import (
    Observed,
    blank_series,
    observed_in,
    points_of,
    read_series,
    require_sd_at_start,
)
from coeffit_client.dataset.run import Run, names_of, split, start_of
from coeffit_client.dataset.sheet import Sheet
from coeffit_client.dataset.sheets import require_coded_columns, sheet_of, with_chosen_rows
from coeffit_client.dataset.signals import signal_of
from coeffit_client.dataset.sufficiency import require_enough, require_within_limit
from coeffit_client.errors import InputError
from coeffit_client.model.resolve import floating_states, resolve
from coeffit_client.model.schema import Model, Time
from coeffit_client.model.system import System
from coeffit_client.model.wording import listed
from coeffit_client.tables.table import Table

# Where the last reading follows a dose at its own time, the experiment runs on by this share of its length.
AFTER_LAST_DOSE = 1e-3


def bind(model: Model, tables: Sequence[Table], inputs: Sequence[Table] = ()) -> Dataset:
    """For a fit, which needs readings enough for its unknowns."""
    dataset = bind_readings(model, tables, inputs)
    require_enough(dataset)
    return dataset


def bind_readings(
    model: Model, tables: Sequence[Table], inputs: Sequence[Table] = (), fitted: Fitted | None = None
) -> Dataset:
    """Every reading, checked, with what was done in each experiment. With `fitted`, they carry that fit on."""
    system = resolve(model)
    _require_some(tables)
    require_coded_columns(system, [*tables, *inputs])
    sheets = [with_chosen_rows(sheet_of(table, system, model.time, model.read), system) for table in tables]
    runs = split(sheets, [model.time] * len(sheets), system, is_forward=False)
    check_records(runs, system)
    observed = {sheet: observed_in(sheet, system) for sheet in sheets}
    require_within_limit(sum(int(np.sum(~np.isnan(one.values))) for found in observed.values() for one in found))
    logs = Logs(inputs, system, sheets)
    names = names_of(runs)
    if fitted:
        runs = placed(runs, names, system, fitted, bool(inputs))
    least = _least_span(runs, system)
    named = zip(runs, names, strict=True)
    experiments = [_measured(run, name, system, observed[run.sheet], logs, least) for run, name in named]
    system, experiments = with_labels(system, runs, experiments)
    for sheet in sheets:
        sheet.note_unused()
    return _dataset(system, runs, experiments, [*sheets, *(log.sheet for log in logs.logs)])


def bind_points(
    model: Model,
    tables: Sequence[Table],
    inputs: Sequence[Table] = (),
    fitted: Fitted | None = None,
    labels: KnownLabels | None = None,
) -> Dataset:
    """For a forward solve: every row is a point, for every observation. With `fitted`, they carry that fit on.

    `rows` and `time.end` choose readings, and do not apply. Observed columns need not exist, nor need the column that
    separates experiments, and the time column may go by the time's own name.
    """
    system = resolve(model)
    _require_some(tables)
    require_within_limit(sum(len(table.lines) for table in tables) * len(system.observations))
    times = [_time_of_points(table, system) for table in tables]
    sheets = [sheet_of(table, system, time, model.read) for table, time in zip(tables, times, strict=True)]
    runs = [run.timed(np.ones(len(run.rows), dtype=np.bool_)) for run in split(sheets, times, system, is_forward=True)]
    check_records(runs, system)
    names, logs = names_of(runs), Logs(inputs, system, sheets)
    if fitted:
        runs = placed(runs, names, system, fitted, bool(inputs))
    experiments = [_requested(run, name, system, logs) for run, name in zip(runs, names, strict=True)]
    system, experiments = with_labels(system, runs, experiments, labels or KnownLabels())
    return _dataset(system, runs, experiments, sheets)


def _require_some(tables: Sequence[Table]) -> None:
    if not tables:
        raise InputError.at("data", "there is no table. Give at least one.")


def _time_of_points(table: Table, system: System) -> Time:
    """A column with the time's own name, as a grid has, holds plain times whatever the data's look like."""
    time, sheet = system.model.time, Sheet(table, system, [])
    if (time.column and time.column != time.name and sheet.match(time.column)) or not (own := sheet.match(time.name)):
        return time
    is_plain = time.column not in (None, time.name) and not np.isnan(own.numbers).all()
    return time.model_copy(update={"column": None, "step": None, "format": "number" if is_plain else time.format})


def _least_span(runs: Sequence[Run], system: System) -> float:
    """How far to solve an experiment that is read only at its start. With no `start` or `equilibrate`, it is 0."""
    start = system.model.time.start
    if runs[0].clock is None or (start is None and not system.equilibration):
        return 0.0
    start = start or 0.0
    spans = np.concatenate([run.times for run in runs]) - start
    later = spans[(spans > 0) & (spans < np.inf)]
    return float(later.min()) if len(later) else AFTER_LAST_DOSE * max(abs(start), 1) * bool(system.equilibration)


def _measured(run: Run, name: str, system: System, observed: list[Observed], logs: Logs, least: float) -> Experiment:
    start, given_end = start_of(run, system), system.model.time.end if run.clock else None
    is_early, is_late = run.times < start, run.times > (np.inf if given_end is None else given_end)
    run.sheet.note_left_out(run.rows[is_early], "before time.start, for all but inputs and constants")
    run.sheet.note_left_out(run.rows[is_late], "after time.end, for all but inputs and constants")
    run.sheet.note_left_out(run.rows[np.isnan(run.times)], "with no time and no reading")
    window = run.only(~is_early & ~is_late)
    sampled = in_listed_order(window, system)
    series = [found for one in observed if len((found := read_series(sampled, name, system, one)).values)]
    if not series:
        remedy = "Check `time.start` and `time.end`" if len(window.rows) < len(run.rows) else "Fill them in"
        columns = listed(dict.fromkeys(one.column.name for one in observed))
        raise InputError.at(run.title, f"there are no readings in {columns}. {remedy}, or leave it out with `rows`.")
    for found in series:
        require_sd_at_start(run, system, found, start)
    last = max(float(found.points[system.time][-1]) for found in series) if run.clock else 0.0
    end = _end(window, start, last, given_end)
    end = end if end > start else start + least
    return _with_profiles(_experiment(run, name, system, start, end, series, logs), run, system, series)


def _requested(run: Run, name: str, system: System, logs: Logs) -> Experiment:
    start = start_of(run, system)
    if run.clock:
        message = f"which is before time.start, {start:g}. Leave the row out, or start earlier."
        run.sheet.refuse(run.times < start, run.clock, run.rows, message)
    if not (run.origin or run.resumes):
        run = replace(run, origin=logs.origin(run.label or name))
    sampled = in_listed_order(run, system)
    series = [blank_series(sampled, system, observation) for observation in system.observations]
    end = _end(run, start, float(sampled.times[-1]), None)
    if end == start and system.equilibration:
        end += _least_span([run], system)
    experiment = _experiment(run, name, system, start, end, series, logs)
    placed = replace(
        system.observations[0], at={n: x for n, x in system.observations[0].at.items() if not run.sheet.match(n)}
    )
    requested = points_of(replace(sampled, times=sampled.times.clip(max=experiment.end)), system, placed)
    experiment = replace(experiment, requested=requested)
    profiled = [o for o in system.observations if o.expression in profiled_states(system)]
    observed = [Observed.of(run.sheet, system, o, column) for o in profiled if (column := run.sheet.match(o.source))]
    readings = [read_series(run.only(run.times == start), name, system, one) for one in observed]
    return _with_profiles(experiment, run, system, readings)


def _end(run: Run, start: float, last: float, given: float | None) -> float:
    """`last` is the time of the last point, which is no row's time if that follows a dose."""
    if given is not None and given >= last:
        return given
    listed_time = float(run.times[np.searchsorted(run.times, last, side="right") - 1])
    return listed_time if listed_time == last else listed_time + AFTER_LAST_DOSE * (listed_time - start)


def _experiment(
    run: Run, name: str, system: System, start: float, end: float, series: list[Series], logs: Logs
) -> Experiment:
    """An `end` of `inf` takes in every input and dose."""
    if run.clock and not end - start > 0:
        message = f"its times run from {start:g} to {end:g}, which is no span to solve over. Check {run.clock.name}."
        raise InputError.at(run.title, message)
    logged = system.model.inputs
    stretches = {key: logs.stretches(run, run.label or name, key, logged[key], start, end) for key in logged}
    last = end if end < np.inf else float(run.times[run.times < np.inf].max(initial=start))
    require_history(run, system, stretches, start, last)
    signals = {key: signal_of(stretches[key], key, logged[key], start, last) for key in logged}
    constants = constants_of(run, system)
    require_lags(run, system, constants)
    doses = [doses_of(run, event, constants, end) for event in system.listed_events]
    experiment = Experiment(
        name=name,
        source=run.sheet.table.name,
        start=start,
        end=last,
        constants=constants,
        inputs=signals,
        events=events_of(run, system, doses, start, end),
        series=tuple(series),
        origin=run.origin,
    )
    check_rate(run, system, experiment)
    experiment = with_infusions(experiment, run, system, doses)
    return experiment if end < np.inf else with_final_state(experiment, system, run.title)


def _with_profiles(experiment: Experiment, run: Run, system: System, readings: list[Series]) -> Experiment:
    profiles = {s.name: profile_of(s, system, experiment, readings, run.title) for s in profiled_states(system)}
    return replace(experiment, profiles=profiles)


def _dataset(system: System, runs: list[Run], experiments: list[Experiment], sheets: list[Sheet]) -> Dataset:
    coordinates = (*((system.time,) if runs[0].clock else ()), *system.model.space)
    notes = dict.fromkeys(note for sheet in sheets for note in sheet.notes)
    if system.model.space:
        read = {series.observation.column for one in experiments for series in one.series}
        seen = replace(system, observations=tuple(each for each in system.observations if each.column in read))
        message = "Nothing fixes the level of {0}, so only its differences from place to place have a meaning."
        notes |= dict.fromkeys(map(message.format, floating_states(seen)))
    system, experiments = with_sources(system, experiments)
    levels = {series.observation.noise.level for one in experiments for series in one.series}
    kept = {n: p for n, p in system.noise_parameters.items() if p.level in levels or n in system.model.parameters}
    dataset = Dataset(replace(system, noise_parameters=kept), coordinates, tuple(experiments), tuple(notes))
    refuse_lags(dataset)
    return dataset

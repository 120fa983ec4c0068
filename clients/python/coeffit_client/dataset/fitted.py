"""A prediction's tables placed on the clock of their fit.

Fitted initial values hold when the fit began. A later stretch of the same record is reached by solving on from there,
which takes every input and dose in between. Only a new run starts afresh.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from coeffit_client.dataset.run import Run, Span, has_start, in_time, is_dated, seconds_between
from coeffit_client.dataset.signals import LONGEST_UNLOGGED, Stretch
from coeffit_client.errors import InputError
from coeffit_client.model.schema import FromColumn, FromData
from coeffit_client.model.system import System
from coeffit_client.model.tree import Symbol, symbols
from coeffit_client.model.wording import listed, symbol_text
from coeffit_client.tables.times import SECONDS_IN

# However sparse a table, its inputs are not taken as level for more than this share of the fit's span before it.
LONGEST_LEAD = 0.25

NEW_RUN = "If it is a new run, add --new-run (in Python, new_run=True), with --initial for values of its own."


@dataclass(frozen=True, eq=False)
class Fitted:
    system: System
    """As it was fitted."""
    spans: Mapping[str, Span]
    """By experiment."""
    is_same_data: bool
    set_names: Collection[str]
    """The parameters that the prediction gives values of their own."""

    def spans_for(self, run: Run, name: str) -> list[Span]:
        """Those of the experiments that this one may be. Another label is another experiment."""
        if name in self.spans:
            return [self.spans[name]]
        return [span for own, span in self.spans.items() if not run.label or own.endswith(f"/{run.label}")]


def placed(runs: Sequence[Run], names: Sequence[str], system: System, fitted: Fitted, has_logs: bool) -> list[Run]:
    """The runs, with the fit's start and origin where they carry on from it."""
    is_profiled = any(isinstance(value, FromData) for value in system.initial.values())
    if runs[0].clock is None or not fitted.spans:
        return list(runs)
    found = []
    for run, name in zip(runs, names, strict=True):
        spans = fitted.spans_for(run, name)
        if not run.is_counted:
            found.append(run if is_profiled else _numbered(run, name, spans, system, fitted))
        elif is_profiled or not spans:
            found.append(run)
        elif span := _begun_with(run, spans, fitted):
            found.append(replace(run, start=span.start))
        elif _has_new_initial_values(system, fitted):
            _require_own_start(run, system, fitted, "begins at another time than the fit did")
            found.append(run)
        else:
            found.append(_continued(run, spans, system))
    recounted = [run for _, group in groupby(found, lambda run: run.sheet) for run in _recounted(list(group), system)]
    for run in recounted:
        if run.resumes and run.is_counted:
            _require_same_record(run, run.resumes, system, has_logs)
    return recounted


def _numbered(run: Run, name: str, spans: list[Span], system: System, fitted: Fitted) -> Run:
    """Plain numbers are times on the fit's clock already."""
    starts, given = {span.start for span in spans or fitted.spans.values()}, system.model.time.start
    if given is None and len(starts) > 1:
        message = f"the fitted experiments began at different times; say when {name} does with --start"
        raise InputError.at("time.start", message)
    if given is not None and len(starts) == 1 and not np.isclose(given, min(starts), rtol=1e-9, atol=0):
        _require_own_start(run, system, fitted, f"is to start at {given:g}, and the fit started at {min(starts):g}")
    origins = {span.origin for span in spans}
    run = replace(run, start=min(starts), origin=run.origin or (origins.pop() if len(origins) == 1 else None))
    return replace(run, resumes=spans[0]) if spans else run


def _begun_with(run: Run, spans: list[Span], fitted: Fitted) -> Span | None:
    """The span with the run's own origin. If none is recorded, the fit's own data have it, unless `rows` moved it."""
    is_own = fitted.is_same_data and not (run.origin and fitted.system.model.rows)
    return next((span for span in spans if (span.origin == run.origin if span.origin else is_own)), None)


def _continued(run: Run, spans: list[Span], system: System) -> Run:
    origins = {span.origin for span in spans}
    if run.origin is None or None in origins:
        raise InputError.at(
            "fit",
            f"it does not record a moment to count from, so the times of {run.title} cannot be placed after its own. To"
            " carry on from it, give a table that begins with the fit's first row, and add --new-run (in Python,"
            " new_run=True). For a run of its own, add --new-run too, with --initial for its first values.",
        )
    if len(origins) == 1:
        return replace(run, start=spans[0].start, resumes=spans[0])
    # The fit's own tables were separate runs. So is this one, unless it lies in or next to one of them.
    unit = SECONDS_IN[system.model.time.unit or "s"]
    for span in spans:
        first = seconds_between(span.origin, run.origin) / unit if is_dated(span.origin) and span.origin else 0
        if first >= 0 and _adjoins(first, run, span):
            raise InputError.at(
                run.title,
                f"it may carry on the fitted experiment that began at {span.origin}. If so, give it that experiment's"
                f" name or label. {NEW_RUN}",
            )
    return run


def _recounted(runs: list[Run], system: System) -> list[Run]:
    """The runs of one table, with the timestamps of those that carry on counted from their fit's origin."""
    if not any(run.resumes and run.is_counted for run in runs):
        return runs
    time = system.model.time.model_copy(update={"column": runs[0].clock and runs[0].clock.name})
    groups = {run.label: np.sort(run.rows) for run in runs}
    origins = [run.resumes.origin if run.resumes else run.origin for run in runs]
    counted = in_time(runs[0].sheet, time, groups, has_start(system), origins)
    return [
        replace(run, rows=new.rows, times=new.times, origin=new.origin) for run, new in zip(runs, counted, strict=True)
    ]


def _adjoins(first: float, run: Run, span: Span) -> bool:
    """Whether a table that begins at `first` begins within the span, or about a row after it."""
    length, interval = span.end - span.start, np.nanmax(np.diff(run.times), initial=0)
    return bool(first <= span.end + max(min(interval, length) * 1.5, LONGEST_UNLOGGED * length))


def _require_same_record(run: Run, span: Span, system: System, has_logs: bool) -> None:
    """Refuse timestamps that could as well be those of a new run."""
    first = float(run.times[0])
    if first < span.start:
        message = f"it begins before the fit did, whose times count from {span.origin}. Leave the earlier rows out."
        raise InputError.at(run.title, f"{message} {NEW_RUN}")
    given = [value for value in system.initial.values() if not isinstance(value, FromData)]
    is_read = any(isinstance(system.model.constants.get(symbol.name), FromColumn) for symbol in symbols(*given))
    is_repeatable = not (_fitted_states(system, ()) or has_logs) or not is_dated(span.origin)
    if is_read or (is_repeatable and not _adjoins(first, run, span)):
        raise InputError.at(
            run.title,
            f"it begins {first:g} {system.model.time.unit} after the fit's origin, and may carry that run on or be"
            f" another. To carry on, add a row at {span.origin}. {NEW_RUN}",
        )


def _start_parameters(system: System) -> set[str]:
    """Those that are an initial value and no more: the equations do not use them."""
    given = (value for value in system.initial.values() if not isinstance(value, FromData))
    elsewhere = [side for equation in system.equations for side in (equation.left, equation.right)]
    elsewhere += [side for one in system.conditions for side in (one.equation.left, one.equation.right)]
    elsewhere += [side for one in system.cut_conditions for side in (one.left, one.right)]
    return {symbol.name for symbol in {*symbols(*given)} - {*symbols(*elsewhere)}} & system.model.parameters.keys()


def _has_new_initial_values(system: System, fitted: Fitted) -> bool:
    is_changed = any(system.initial.get(state) != fitted.system.initial.get(state) for state in _states(fitted.system))
    return is_changed or not _start_parameters(system).isdisjoint(fitted.set_names)


def _states(system: System) -> list[Symbol]:
    return [Symbol(name, (system.time,) * order) for name, highest in system.orders.items() for order in range(highest)]


def _fitted_states(system: System, set_names: Collection[str]) -> list[Symbol]:
    """Those whose initial values are the fit's estimates, and so belong to its start."""
    estimated = {Symbol(name) for name in _start_parameters(system).difference(set_names)}
    return [state for state in _states(system) if state not in system.initial or system.initial[state] in estimated]


def _require_own_start(run: Run, system: System, fitted: Fitted, reason: str) -> None:
    if states := _fitted_states(system, fitted.set_names):
        names = listed(symbol_text(state, system.time) for state in states)
        raise InputError.at(
            "initial",
            f"{run.title} {reason}, and the fitted initial value of {names} holds only at the fit's start. Give each"
            " state its own with --initial, or with --set where it is a parameter. To start from the fitted values all"
            " the same, add --new-run (in Python, new_run=True).",
        )


def require_history(run: Run, system: System, inputs: Mapping[str, list[Stretch]], start: float, end: float) -> None:
    """Refuse to carry a fit on through a time for which the tables give no inputs or doses."""
    first = float(run.times[0])
    if run.resumes is None or first <= start:
        return
    since = f"{system.time} = {start:g}" + (f", counted from {run.origin}" if run.origin else "")
    afresh = "--new-run" if run.is_counted else f"--start {first:.10g}"
    remedy = f"To start at its first row instead, give {afresh}, and the states there with --initial."
    if any(event.column for event in system.listed_events):
        raise InputError.at(
            "events",
            f"{run.title} begins at {first:g}, but the solution starts with the fit, at {since}, and the fit's doses"
            f" are not saved. Add the rows from there on, or an empty one there if nothing was given. {remedy}",
        )
    for name, stretches in inputs.items():
        times = stretches[0].times
        usual = max(np.diff(times).max(initial=0), LONGEST_UNLOGGED * (end - start))
        if times[0] - start > min(usual, LONGEST_LEAD * (run.resumes.end - run.resumes.start)):
            raise InputError.at(
                f"inputs.{name}",
                f"it is given from {times[0]:g} on, but the solution starts with the fit, at {since}, and the fit's"
                f" inputs are not saved. Give the earlier rows too, in {run.title} or with --inputs. {remedy}",
            )

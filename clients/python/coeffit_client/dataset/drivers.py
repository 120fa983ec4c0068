"""What the data say was done in an experiment: its constants, logged inputs and events."""

import numpy as np

from coeffit_client.dataset.dataset import Signal
from coeffit_client.dataset.run import Run
from coeffit_client.errors import InputError
from coeffit_client.model.calculus import substitute
from coeffit_client.model.events import Action, merge
from coeffit_client.model.limits import MAX_EXPANDED_SIZE, MAX_POINTS
from coeffit_client.model.schema import Between, FromColumn, Input
from coeffit_client.model.scope import at_key, require_finite
from coeffit_client.model.system import AMOUNT, Change, Event, System
from coeffit_client.model.tree import Number
from coeffit_client.model.wording import counted
from coeffit_client.tables.columns import place
from coeffit_client.tables.table import Column, Floats

# Shares of an input's range. A smaller change is a sensor's resolution, and it matters little how it is crossed.
SMALLEST_STEP = 0.04
# A change that crosses nearly the whole range in one row is a step, whatever lies beside it.
FULL_SWING = 0.9
# A change is a step if the one before or after it is this many times smaller.
STEP_CONTRAST = 10
# An input moves in steps if they make up this share of its squared changes. Plain noise reaches about 0.2.
STEPPED_SHARE = 0.4
# Rows with one time that differ by this share of the range are a jump, not replicates.
REPLICATE_SPREAD = 0.25
# Beyond its first and last values an input is taken as level, for one of its own gaps or this share of the experiment.
LONGEST_UNLOGGED = 0.05


def constants_of(run: Run, system: System) -> dict[str, float]:
    constants = {}
    for name, source in system.model.constants.items():
        if isinstance(source, FromColumn):
            column = run.sheet.find(source.column, f"constants.{name}")
            values = run.sheet.numbers(column, run.rows)
            known = values[~np.isnan(values)]
            if not len(known):
                raise InputError.at(f"constants.{name}", f"{run.title} has no value in the column {column.name}.")
            message = (
                f"but the constant {name} is {known[0]:.10g} in an earlier row. Separate the runs with"
                f" `experiments: {{by: ...}}`, or list {name} under `inputs` if it changes in time."
            )
            run.sheet.refuse(~np.isnan(values) & (values != known[0]), column, run.rows, message)
            constants[name] = float(known[0])
    return constants


def signal_of(run: Run, name: str, logged: Input, start: float, end: float) -> Signal:
    where = f"inputs.{name}"
    column = run.sheet.find(logged.column or name, where)
    run, values = run.filled(column)
    if not len(values):
        raise InputError.at(where, f"{run.title} has no value in the column {column.name}.")
    is_new = np.append(True, (np.diff(run.times) > 0) | (values[1:] != values[:-1]))
    if logged.between is None and _moves_in_steps(values[is_new]):
        raise InputError.at(
            where,
            f"the column {column.name} of {run.title} moves in steps, so say what it does between rows: add"
            " `between: hold` if each value lasts until the next row, or `between: linear` if it ramps.",
        )
    signal = _signal(run, column, values, logged.between or "linear")
    _require_logged(signal, start, end, where, run)
    return signal


def _moves_in_steps(values: Floats) -> bool:
    if values.min() == values.max():
        return False
    changes = np.abs(np.diff(values)) / np.ptp(values)
    beside = np.minimum(np.append(np.inf, changes[:-1]), np.append(changes[1:], np.inf))
    is_step = (changes >= FULL_SWING) | ((changes >= SMALLEST_STEP) & (changes >= STEP_CONTRAST * beside))
    return bool(np.sum(changes[is_step] ** 2) >= STEPPED_SHARE * np.sum(changes**2))


def _signal(run: Run, column: Column, values: Floats, between: Between) -> Signal:
    """One value for each time: of rows that share a time, the last is held, or their mean is taken."""
    times, firsts, counts = np.unique(run.times, return_index=True, return_counts=True)
    if between == "hold":
        merged = values[firsts + counts - 1]
    else:
        offsets = values - np.repeat(values[firsts], counts)
        merged = values[firsts] + np.add.reduceat(offsets, firsts) / counts
        message = (
            "and a very different value in another row with the same time. Use `between: hold` for a jump, give the"
            " rows their own times, or separate the runs with `experiments`."
        )
        run.sheet.refuse(np.abs(offsets) > REPLICATE_SPREAD * np.ptp(values), column, run.rows, message)
    if len(times) < len(values) and np.any(np.repeat(merged, counts) != values):
        taken = "last" if between == "hold" else "mean"
        run.sheet.note(f"where rows with one time differ in {column.name}, the {taken} of their values is used")
    return Signal(times, merged, between)


def _require_logged(signal: Signal, start: float, end: float, where: str, run: Run) -> None:
    first, last = signal.times[0], signal.times[-1]
    is_open_ended = signal.between == "hold" or len(signal.times) == 1
    unlogged = max(first - start, 0 if is_open_ended else end - last)
    if unlogged > max(np.diff(signal.times).max(initial=0), LONGEST_UNLOGGED * (end - start)):
        raise InputError.at(
            where,
            f"{run.title} logs it from {first:.10g} to {last:.10g}, but the experiment runs from {start:.10g} to"
            f" {end:.10g}. Add its values at those times, or narrow `time.start` and `time.end`.",
        )


def events_of(run: Run, system: System, start: float, end: float) -> tuple[Event, ...]:
    events = _with_listed(run, system) if system.listed_events else system.events
    within = tuple(event for event in events if start <= event.time < end)
    if len(within) < len(events):
        outside = counted(len(events) - len(within), "event")
        run.sheet.note(f"left out {outside} before the start ({start:g}), or from the end ({end:g}) on")
    return within


def _with_listed(run: Run, system: System) -> tuple[Event, ...]:
    actions = [Action(e.time, change, False, "an event of the model") for e in system.events for change in e.changes]
    for listed in system.listed_events:
        column = run.sheet.find(listed.column, "events")
        filled, amounts = run.filled(column)
        # Many logs write 0 in every row that has no dose.
        chosen = np.flatnonzero(amounts) if listed.is_added else np.arange(len(amounts))
        if len(actions) + len(chosen) * len(listed.changes) > MAX_POINTS:
            raise InputError.at("events", f"{run.title} has over {MAX_POINTS:,} events. Use an input for a rate.")
        if len(chosen) * sum(getattr(change.value, "size", 1) for change in listed.changes) > MAX_EXPANDED_SIZE:
            raise InputError.at("events", f"written out for {run.title}, they have over {MAX_EXPANDED_SIZE:,} terms.")
        for index in chosen:
            where = place(run.sheet.table, column, filled.rows[index])
            for change in listed.changes:
                value = substitute(change.value, {AMOUNT: Number(float(amounts[index]))})
                with at_key(where):
                    require_finite(value)
                actions.append(Action(float(filled.times[index]), Change(change.target, value), listed.is_added, where))
        if listed.is_added and (repeats := np.flatnonzero(np.diff(filled.times[chosen]) == 0)).size:
            time = filled.times[chosen][repeats[0]]
            run.sheet.note(f"amounts in {column.name} that share a time are added up, as at {time:g}")
    return merge(actions)

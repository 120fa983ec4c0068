"""What `check` shows: the model, each file and their union, as they were understood."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from rich.console import Group, RenderableType

from coeffit_client.dataset.dataset import Dataset, Experiment, Signal
from coeffit_client.dataset.infusions import infusion_names, unknown_duration
from coeffit_client.model.calculus import substitute
from coeffit_client.model.schema import FromColumn, FromData, Parameter, UnknownField
from coeffit_client.model.system import AMOUNT, Change, Equation, ListedEvent, NoiseModel, Observation, System
from coeffit_client.model.tree import Expression, Number, Symbol
from coeffit_client.model.typeset import expression_text, symbol_text
from coeffit_client.model.wording import counted, listed
from coeffit_client.report.rounding import brief
from coeffit_client.report.terminal import labelled, table, text
from coeffit_client.report.traces import place
from coeffit_client.tables.table import Column, Floats, Table

MOST_SHOWN = 30
"""Columns of a file, or experiments."""
DIGITS = 10
"""Enough to tell apart two times in seconds since 1970."""


def _section(title: str, *parts: RenderableType) -> Group:
    return Group(text(title, "bold"), *parts, text(" "))


def _notes(notes: Iterable[str], unshown: int, noun: str) -> Group:
    more = [f"... and {counted(unshown, f'more {noun}')}"] if unshown > 0 else []
    return Group(*map(text, more), *(text(f"- {note}") for note in notes))


def _range(values: Floats) -> str:
    known = values[~np.isnan(values)]
    return (
        " to ".join(dict.fromkeys(brief(float(end(known)), DIGITS) for end in (np.min, np.max))) if len(known) else ""
    )


def _equation(equation: Equation, time: str) -> str:
    return f"{expression_text(equation.left, time)} = {expression_text(equation.right, time)}"


def _unknown(name: str, declared: Parameter | UnknownField) -> str:
    details = [f"{key} {value}" for key, value in declared.model_dump(exclude_defaults=True, exclude={"of"}).items()]
    return f"{name} ({', '.join(details)})" if details else name


def _noise(noise: NoiseModel, time: str) -> str:
    level = f"sd from {noise.sd_column}" if noise.sd_column else f"sd {brief(noise.sd)}" if noise.sd else ""
    if noise.formula and not noise.terms:
        formula = substitute(noise.formula, {symbol: Symbol(name) for symbol, name in noise.columns.items()})
        level = f"{level + ' times' if level else 'sd'} {expression_text(formula, time)}"
    elif noise.level:
        level = f"level `{noise.level}` estimated"
    limit = "" if noise.limit is None else f"limit {brief(noise.limit)}"
    return ", ".join(filter(None, (f"{noise.kind} noise", level, limit)))


def _cells(column: str, rows: str | None) -> str:
    return f"the column {column}" + (f" where {rows}" if rows else "")


def _observation(one: Observation, time: str) -> str:
    name = "" if one.column == one.source else f"{one.column}: "
    measured = expression_text(one.expression, time) + (f" at {place(one.at)}" if one.at and one.has_place else "")
    optional = ", if there is one," if one.is_optional else ""
    return f"{name}{_cells(one.source, one.rows)}{optional} is {measured} ({_noise(one.noise, time)})"


def _missing(codes: tuple[str, ...] | dict[str, tuple[str, ...]]) -> list[str]:
    by_column = codes if isinstance(codes, dict) else {"any column of readings or inputs": codes}
    return [f"{listed(own)} in {name}" for name, own in by_column.items() if own]


def _changes(changes: Iterable[Change], time: str, sign: str = "=") -> str:
    return ", ".join(f"{symbol_text(one.target, time)} {sign} {expression_text(one.value, time)}" for one in changes)


def _listed_event(event: ListedEvent, time: str) -> str:
    changes = event.changes
    if event.column:
        when = f"from {_cells(event.column, event.rows)}{', as dosing records' * event.is_dose}"
    else:
        when = f"at {time} = {listed(f'{each:g}' for each in event.times)}"
        changes = tuple(replace(one, value=substitute(one.value, {AMOUNT: Number(event.amount)})) for one in changes)
    timing = (
        f"; {key} from the column {value.column}"
        if isinstance(value, FromColumn)
        else f"; {key} {expression_text(value, time)}"
        for key, value in event.timing.items()
    )
    return f"{when}: {_changes(changes, time, '+=' if event.is_added else '=')}{''.join(timing)}"


def _later(lag: Expression | None, time: str) -> str:
    return f" + {expression_text(lag, time)}" if lag else ""


def _infused(system: System, event: ListedEvent, signal: Signal, experiment: Experiment) -> str:
    targets = listed(symbol_text(change.target, system.time) for change in event.changes)
    later = _later(system.sought(event.lag), system.time)
    if unknown_duration(system, event):
        doses = zip(np.diff(signal.values), signal.times[1:], strict=True)
        return f"infused into {targets}: {listed(f'{amount:g} in all from {at:g}{later}' for amount, at in doses)}"
    pieces = zip(signal.values, signal.times, [*signal.times[1:], experiment.end], strict=True)
    rates = listed(f"{rate:g} from {first:g}{later} to {last:g}{later}" for rate, first, last in pieces if rate)
    return f"infused into {targets}: {rates}"


def _initial(system: System) -> Iterator[str]:
    for state, highest in system.orders.items():
        if Symbol(state) in system.algebraic:
            guess = system.root_guesses.get(Symbol(state))
            yield f"{state} is algebraic" + (f", the root from {expression_text(guess, system.time)}" if guess else "")
        for symbol in (Symbol(state, (system.time,) * order) for order in range(highest)):
            value, name = system.initial.get(symbol), symbol_text(symbol, system.time)
            if value is None or isinstance(value, FromData):
                yield f"{name} is {'estimated' if value is None else 'taken from the first readings'}"
            else:
                yield f"{name} = {expression_text(value, system.time)}"


def _equilibration(system: System) -> list[str]:
    if not system.equilibration:
        return []
    given = system.model.equilibrate
    values = ", ".join(f"{name} = {text}" for name, text in given.items()) if isinstance(given, dict) else ""
    lines = ["before the start, from the initial values to the steady state" + (f", with {values}" if values else "")]
    reset = system.equilibration.reset
    return [*lines, f"then {_changes(reset, system.time)}"] if reset else lines


def system_view(system: System) -> Group:
    model, time = system.model, system.time
    lines = {
        "equations": [_equation(equation, time) for equation in system.equations],
        "space": [f"{name} from {low:g} to {high:g} ({system.geometry})" for name, (low, high) in model.space.items()],
        "inside": [model.inside] if model.inside else [],
        "lumped": list(model.lumped),
        "parameters": [_unknown(name, parameter) for name, parameter in model.parameters.items()],
        "fields": [_unknown(f"{name}({', '.join(field.of)})", field) for name, field in model.fields.items()],
        "constants": [
            f"{name} from the column {value.column}" if isinstance(value, FromColumn) else f"{name} = {value:.12g}"
            for name, value in model.constants.items()
        ],
        "inputs": [
            f"{name} from {_cells(logged.column or name, logged.rows)}" for name, logged in model.inputs.items()
        ],
        "initial": list(_initial(system)),
        "equilibrate": _equilibration(system),
        "history": [
            f"{symbol_text(symbol, time)} = {expression_text(value, time)}" for symbol, value in system.history.items()
        ],
        "boundary": [
            *(
                f"at {one.coordinate} = {model.space[one.coordinate][one.side]:g}: {_equation(one.equation, time)}"
                for one in system.conditions
            ),
            *(f"at the cut: {_equation(one, time)}" for one in system.cut_conditions),
            *(f"periodic in {name}" for name in system.periodic),
        ],
        "contacts": [
            f"at {one.coordinate} = {one.place:g}, to {one.state}: {expression_text(one.resistance, time)}"
            for one in system.contacts
        ],
        "events": [
            *(f"at {time} = {event.time:g}: {_changes(event.changes, time)}" for event in system.events[:MOST_SHOWN]),
            *(_listed_event(event, time) for event in system.listed_events),
        ],
        "observed": [_observation(one, time) for one in system.observations],
        "derived": [f"{name} = {expression_text(value, time)}" for name, value in system.derived.items()],
        "rows": [model.rows] if model.rows else [],
        "missing": _missing(model.read.missing),
        "time": [f"one row every {model.time.step:g}"] if model.time.step else [],
    }
    return _section("Model", labelled((label, "\n".join(found)) for label, found in lines.items() if found))


def _column(column: Column) -> tuple[str, ...]:
    first, last = (column.texts[row] if column.texts else brief(column.numbers[row], DIGITS) for row in (0, -1))
    return column.name, f"{np.count_nonzero(~np.isnan(column.numbers)):,}", first, last, _range(column.numbers)


def table_view(read: Table) -> Group:
    columns = table(("column", "numbers", "first", "last", "range"), map(_column, read.columns[:MOST_SHOWN]), [1, 2, 3])
    return _section(read.name, columns, _notes(read.notes, len(read.columns) - MOST_SHOWN, "column"))


def _experiment(experiment: Experiment, dataset: Dataset) -> tuple[str, str]:
    time = dataset.system.time
    span = f"{time} from {_range(experiment.as_written(np.array([experiment.start, experiment.end])))}"
    span += f", counted from {experiment.origin}" if experiment.origin else ""
    lines = [span if time in dataset.coordinates else "steady"]
    for series in experiment.series:
        censored = f", {series.censored.sum():,} below the limit" if series.censored.any() else ""
        where = "".join(f"; {name} {_range(values)}" for name, values in series.points.items() if name != time)
        readings = counted(len(series.values), "reading")
        lines.append(f"{series.observation.column}: {readings}{censored}, {_range(series.values)}{where}")
    declared = dataset.system.model.constants
    lines += [f"{name} = {value:.12g}" for name, value in experiment.constants.items() if name in declared]
    infusions = infusion_names(dataset.system)
    for name, one in experiment.inputs.items():
        if name not in infusions:
            lines.append(f"input {name}: {_range(one.values)}, {one.between}, at {time} = {_range(one.times)}")
        elif one.values.any():
            lines.append(_infused(dataset.system, dataset.system.listed_events[infusions[name].event], one, experiment))
    if events := [event for event in experiment.events if event.changes]:
        lines.append(f"events at {listed(f'{event.time:g}{_later(event.lag, time)}' for event in events)}")
    return experiment.name, "\n".join(lines)


def dataset_view(dataset: Dataset) -> Group:
    experiments = labelled(_experiment(experiment, dataset) for experiment in dataset.experiments[:MOST_SHOWN])
    notes = _notes(dataset.notes, len(dataset.experiments) - MOST_SHOWN, "experiment")
    return _section(counted(len(dataset.experiments), "experiment"), experiments, notes)

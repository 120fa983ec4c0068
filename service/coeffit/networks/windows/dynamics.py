"""An ODE's expressions, made ready for the optimiser: rates, observed values and links, each with its Jacobian."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from coeffit.problem.field import Field
from coeffit.problem.problem import Problem
from coeffit.problem.program import compiled
from coeffit_client.model.calculus import ONE, ZERO, add, call, differentiate, mul, substitute
from coeffit_client.model.explicit import explicit_rates
from coeffit_client.model.schema import FromData
from coeffit_client.model.system import Event
from coeffit_client.model.tree import Call, Expression, Number, Symbol, fold, symbols, walk

Context = Mapping[Symbol, Tensor]
"""What is known at some points: the time, inputs, constants, switch widths and events' amounts."""

# Roots and logarithms see at least this, so that a curve that strays below zero still has a value and a slope.
LEAST_POSITIVE = Number(1e-100)


def width_symbol(switch: int) -> Symbol:
    return Symbol(f"#width{switch}")


def amount_symbol(index: int) -> Symbol:
    return Symbol(f"#amount{index}")


class Terms:
    """Expressions of the states and of one experiment's unknowns.

    States are (members, experiments, windows, points, states), and unknowns (members, experiments, own unknowns).
    """

    def __init__(self, expressions: Sequence[Expression], dynamics: "Dynamics") -> None:
        self.expressions = tuple(expressions)
        self._dynamics = dynamics
        self._raw = tuple(symbol for symbol in symbols(*expressions) if symbol.name in dynamics.fields)
        of_states = tuple((name, tuple(field.domain)) for name, field in dynamics.fields.items())
        slopes = _slopes(self.expressions, (*dynamics.states, *dynamics.scalars), self._raw, of_states)
        self._entries = list(slopes)
        self._values = compiled(self.expressions, dynamics.device)
        self._both = compiled((*self.expressions, *slopes.values()), dynamics.device)

    def __call__(self, context: Context, states: Tensor, unknowns: Tensor) -> Tensor:
        """(..., points, expressions)"""
        inputs, _ = self._inputs(self._values.symbols, context, states, unknowns)
        return torch.stack([value.expand(states.shape[:-1]) for value in self._values(inputs)], -1)

    def linearise(self, context: Context, states: Tensor, unknowns: Tensor) -> tuple[Tensor, Tensor]:
        """The values, and the Jacobian (..., points, expressions, states + own unknowns)."""
        inputs, features = self._inputs(self._both.symbols, context, states, unknowns)
        outputs, count = self._both(inputs), len(self.expressions)
        values = torch.stack([value.expand(states.shape[:-1]) for value in outputs[:count]], -1)
        jacobian = states.new_zeros(*values.shape, states.shape[-1] + unknowns.shape[-1])
        for (row, column), slope in zip(self._entries, outputs[count:], strict=True):
            if isinstance(column, int):
                jacobian[..., row, column] = slope
            else:
                of_unknowns = jacobian[..., row, states.shape[-1] :]
                of_unknowns[..., self._dynamics.field_columns[column.name]] += slope[..., None] * features[column]
        return values, jacobian

    def _inputs(
        self, wanted: list[Symbol], context: Context, states: Tensor, unknowns: Tensor
    ) -> tuple[dict[Symbol, Tensor], dict[Symbol, Tensor]]:
        dynamics, spread = self._dynamics, unknowns[:, :, None, None]
        inputs = {**context, **dict(zip(dynamics.states, states.unbind(-1), strict=True))}
        inputs.update(zip(dynamics.scalars, spread[..., : len(dynamics.scalars)].unbind(-1), strict=True))
        features = {}
        for raw in wanted:
            if field := dynamics.fields.get(raw.name):
                features[raw] = field.features({name: inputs[Symbol(name)] for name in field.domain}, raw.by)
                inputs[raw] = (features[raw] * spread[..., dynamics.field_columns[raw.name]]).sum(-1)
        return inputs, features


@lru_cache(maxsize=256)
def _slopes(
    expressions: tuple[Expression, ...],
    variables: tuple[Symbol, ...],
    raw: tuple[Symbol, ...],
    arguments: tuple[tuple[str, tuple[str, ...]], ...],
) -> dict[tuple[int, int | Symbol], Expression]:
    """The derivatives that are not zero: by a variable's index, or by the raw output of a field."""

    def by(expression: Expression, variable: Symbol) -> Expression:
        def slope_of(symbol: Symbol) -> Expression:
            follows = not variable.by and variable.name in dict(arguments).get(symbol.name, ())
            return ONE if symbol == variable else symbol.derived(variable.name) if follows else ZERO

        return differentiate(expression, slope_of)

    columns: list[tuple[int | Symbol, Symbol]] = [*enumerate(variables), *zip(raw, raw, strict=True)]
    slopes = {(row, key): by(each, symbol) for row, each in enumerate(expressions) for key, symbol in columns}
    return {entry: slope for entry, slope in slopes.items() if slope != ZERO}


class Dynamics:
    """What problems with one model, one set of columns and one number of experiments have in common."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        problem = problems[0]
        system, unknowns = problem.system, problem.unknowns
        rates = explicit_rates(system)
        self.device, self.time = problem.device, Symbol(system.time)
        self.states = tuple(rates)
        self.reported = [self.states.index(Symbol(name)) for name in system.orders]
        self.fields: Mapping[str, Field] = unknowns.fields
        starts = {symbol: Symbol(f"#start {symbol.name}", symbol.by) for symbol in unknowns.initial}
        self.scalars = (*unknowns.parameters, *starts.values())
        shift = len(self.scalars) - unknowns.scalar_count
        self.field_columns = {n: slice(f.columns.start + shift, f.columns.stop + shift) for n, f in self.fields.items()}
        own = [*unknowns.parameters.values(), *unknowns.initial.values(), *range(unknowns.scalar_count, len(unknowns))]
        experiments = len(problem.dataset.experiments)
        columns = np.array([np.resize(index, experiments) for index in own], dtype=np.int64).reshape(-1, experiments)
        self.columns = torch.as_tensor(columns.T, device=self.device)
        """(experiments, own unknowns): where each lies among all the unknowns."""
        self.unknown_count = len(unknowns)

        highest = {symbol.derived(system.time): rate for symbol, rate in rates.items()}

        def prepared(expression: Expression) -> Expression:
            return _guarded(problem.with_raw_fields(substitute(expression, highest)))

        sharp_rates = [prepared(rate) for rate in rates.values()]
        sharp_observed = [prepared(observation.expression) for observation in problem.observations]
        moving = {*(symbol.name for symbol in (*self.states, *self.scalars)), *self.fields}
        tests = _switch_tests(*sharp_rates, *sharp_observed)
        soft = [test for test in tests if any(symbol.name in moving for symbol in symbols(test))]
        self.known_switches = [test for test in tests if test not in soft]
        """Tests that depend on nothing unknown. They stay sharp."""
        self.switches = Terms(soft, self)
        self.rates = Terms([_softened(rate, soft) for rate in sharp_rates], self)
        self.observed = Terms([_softened(each, soft) for each in sharp_observed], self)
        given = {symbol: value for symbol, value in system.initial.items() if not isinstance(value, FromData)}
        self.initial = Terms([prepared({**given, **starts}[symbol]) for symbol in self.states], self)

        events = dict.fromkeys(e.changes for p in problems for run in p.dataset.experiments for e in run.events)
        self._forms = {changes: _lift_amounts({c.target: c.value for c in changes}, self.states) for changes in events}
        self._kinds = list(dict.fromkeys(form for form, _ in self._forms.values()))
        self.events = [Terms([prepared(value) for value in form], self) for form in self._kinds]
        self.amount_count = max((len(amounts) for _, amounts in self._forms.values()), default=0)

    def describe(self, event: Event) -> list[float]:
        """Which of `events` applies, counted from 1, and then its amounts."""
        form, amounts = self._forms[event.changes]
        return [self._kinds.index(form) + 1, *amounts, *[0.0] * (self.amount_count - len(amounts))]


def _rebuilt(node: Expression, done: Mapping[Expression, Expression]) -> Expression:
    return call(node.function, *(done[argument] for argument in node.arguments)) if isinstance(node, Call) else node


def _guarded(expression: Expression) -> Expression:
    def rule(node: Expression, done: Mapping[Expression, Expression]) -> Expression:
        match node := _rebuilt(node, done):
            case Call("pow", (_, Number(exponent))) if exponent.is_integer():
                return node
            case Call("pow" | "sqrt" | "log" | "log10" as function, (base, *others)):
                return call(function, call("max", base, LEAST_POSITIVE), *others)
        return node

    return fold(expression, rule)


def _switch_tests(*expressions: Expression) -> list[Expression]:
    tests = (node.arguments[0] for node in walk(*expressions) if isinstance(node, Call) and node.function == "where")
    return list(dict.fromkeys(tests))


def _softened(expression: Expression, tests: list[Expression]) -> Expression:
    """A sharp switch gives no gradient to the time at which it flips. So it is a ramp, which narrows stage by stage."""

    def rule(node: Expression, done: Mapping[Expression, Expression]) -> Expression:
        if not (isinstance(node, Call) and node.function == "where" and node.arguments[0] in tests):
            return _rebuilt(node, done)
        test, yes, no = (done[argument] for argument in node.arguments)
        ramp = add(ONE, call("erf", call("div", test, width_symbol(tests.index(node.arguments[0])))))
        return add(no, mul(call("sub", yes, no), Number(0.5), ramp))

    return fold(expression, rule)


def _lift_amounts(
    changes: Mapping[Symbol, Expression], states: Sequence[Symbol]
) -> tuple[tuple[Expression, ...], list[float]]:
    """An event with its numbers taken out, so that a thousand doses of different sizes share one program."""
    amounts: list[float] = []

    def rule(node: Expression, done: Mapping[Expression, Expression]) -> Expression:
        if isinstance(node, Call) and node.function == "pow" and isinstance(node.arguments[1], Number):
            return call("pow", done[node.arguments[0]], node.arguments[1])
        if isinstance(node, Number):
            amounts.append(node.value)
            return amount_symbol(len(amounts) - 1)
        return _rebuilt(node, done)

    return tuple(fold(changes.get(state, state), rule) for state in states), amounts

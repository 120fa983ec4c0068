"""A problem as rules: expressions that should be zero, or match readings, each with the place where it applies."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, Self

from coeffit.model.field import FieldForm, with_raw_fields
from coeffit.networks.collocation.points import Face, at_start
from coeffit.problem.problem import Problem
from coeffit_client.model.calculus import ZERO, call, mul, partial, substitute
from coeffit_client.model.schema import FromData
from coeffit_client.model.system import Equation, System
from coeffit_client.model.tree import Expression, Number, Symbol, symbols

Role = Literal["equation", "boundary", "initial", "rim", "prior"]


@dataclass(frozen=True)
class Rule:
    role: Role
    expressions: tuple[Expression, ...]
    face: Face | None = None
    state: str | None = None
    """The state that an initial or rim rule sets."""


@dataclass(frozen=True, eq=False)
class Statement:
    """In every expression, a field's symbols stand for its raw output."""

    problem: Problem
    outputs: tuple[str, ...]
    """The functions that the network has to supply."""
    rules: tuple[Rule, ...]
    """The equations first, and priors last."""
    states: tuple[Expression, ...]
    observations: tuple[Expression, ...]

    def jets(self, *expressions: Expression) -> tuple[Symbol, ...]:
        """The outputs, and derivatives of them, that the expressions need, as such or as a field's argument.

        Where they need none, the first output stands in, so that every row has a derivative in the weights, if only 0.
        """
        fields = self.problem.unknowns.fields
        used = symbols(*expressions)
        used += [Symbol(name) for symbol in used if symbol.name in fields for name in fields[symbol.name].domain]
        return tuple(dict.fromkeys(s for s in used if s.name in self.outputs)) or (Symbol(self.outputs[0]),)

    def order(self, output: str, coordinate: str) -> int:
        jets = self.jets(*self.rules[0].expressions)
        return max((jet.by.count(coordinate) for jet in jets if jet.name == output), default=0)

    def rewritten(self, change: Callable[[Expression], Expression], but: Role | None = None) -> Self:
        rules = (r if r.role == but else replace(r, expressions=tuple(map(change, r.expressions))) for r in self.rules)
        return replace(
            self,
            rules=tuple(rules),
            states=tuple(map(change, self.states)),
            observations=tuple(map(change, self.observations)),
        )


def state_rules(problem: Problem) -> Statement:
    initial = tuple(initial_values(problem).items())
    observed = tuple(observation.expression for observation in problem.predicted)
    rules, states, observations = _compiled(problem.system, initial, observed, problem.unknowns.field_forms)
    return Statement(problem, tuple(problem.system.orders), rules, states, observations)


@lru_cache(maxsize=32)
def _compiled(
    system: System,
    initial: tuple[tuple[Symbol, Expression], ...],
    observed: tuple[Expression, ...],
    fields: tuple[FieldForm, ...],
) -> tuple[tuple[Rule, ...], tuple[Expression, ...], tuple[Expression, ...]]:
    """A statement's rules, states and observations, which hold no data and so are kept between fits and stages."""
    states = tuple(system.orders)
    equations = tuple(_residual(system, equation) for equation in system.equations)
    on_faces: dict[Face, list[Expression]] = {}
    for condition in system.conditions:
        on_faces.setdefault((condition.coordinate, condition.side), []).append(_residual(system, condition.equation))
    if radius := system.radius:
        inner, outer = system.model.space[radius]
        # Times the radius, an equation stays finite at the centre.
        equations = tuple(mul(equation, Symbol(radius), Number(1 / outer)) for equation in equations)
        for state in states if inner == 0 else ():
            order = max((s.by.count(radius) for s in symbols(*equations) if s.name == state), default=0)
            for odd in range(1, order, 2):
                on_faces.setdefault((radius, 0), []).append(Symbol(state, (radius,) * odd))
    rules = [
        Rule("equation", equations),
        *(Rule("boundary", tuple(expressions), face) for face, expressions in on_faces.items()),
        *(Rule("initial", (call("sub", target, value),), (system.time, 0), target.name) for target, value in initial),
    ]
    # No smooth function has a given profile's jumps and kinks, so at the start itself the profile is what is drawn.
    not_begun = call("sub", at_start(Symbol(system.time)), Symbol(system.time))
    drawn = {target: call("where", not_begun, value, target) for target, value in initial if system.model.space}

    def raw(expressions: Iterable[Expression]) -> tuple[Expression, ...]:
        return tuple(with_raw_fields(each, fields) for each in expressions)

    return (
        tuple(replace(rule, expressions=raw(rule.expressions)) for rule in rules),
        raw(substitute(Symbol(state), drawn) for state in states),
        raw(substitute(each, drawn) for each in observed),
    )


def local_states(statement: Statement, coordinate: str) -> dict[str, Expression]:
    """Outputs that others differentiate along a coordinate, but that need no condition on its faces, and why not.

    Each has an equation with no such derivative in it, which holds on the faces too.
    """
    conditions = [rule for rule in statement.rules if rule.face and rule.face[0] == coordinate]
    bounded = {symbol.name for rule in conditions for symbol in symbols(*rule.expressions)}
    found: dict[str, Expression] = {}
    for equation in statement.rules[0].expressions:
        jets = statement.jets(equation)
        driven = [jet.name for jet in jets if jet.by] or [jet.name for jet in jets]
        free = [name for name in driven if name not in {*bounded, *found} and statement.order(name, coordinate)]
        if free and not any(coordinate in jet.by for jet in jets):
            found[free[0]] = equation
    return found


def dynamic_faces(problem: Problem) -> dict[Face, set[str]]:
    """The states whose rate in time takes part in each face's conditions, as where a face is in a stirred bath.

    Such a state's value on the face has a start of its own, which need not be that of the profile just inside.
    """
    system = problem.system
    found: dict[Face, set[str]] = defaultdict(set)
    for condition in system.conditions:
        for jet in symbols(condition.equation.left, condition.equation.right):
            if jet.name in system.orders and system.time in jet.by:
                found[condition.coordinate, condition.side].add(jet.name)
    return dict(found)


def nonlinear_diffusivities(system: System) -> list[Expression]:
    """The factors of second and higher derivatives in space that depend on a state."""
    of_states = (name for name, field in system.model.fields.items() if system.orders.keys() & field.of)
    moving = {*system.orders, *of_states}
    sides = [side for equation in system.equations for side in (equation.left, equation.right)]
    factors = (
        partial(side, jet) for side in sides for jet in symbols(side) if len(jet.by) - jet.by.count(system.time) > 1
    )
    return [factor for factor in dict.fromkeys(factors) if any(symbol.name in moving for symbol in symbols(factor))]


def is_degenerate(system: System) -> bool:
    """Whether a diffusivity vanishes with the states, as in the porous-medium equation, so that fronts have corners."""
    return any(vanishes_with(each, system.orders) for each in nonlinear_diffusivities(system))


def vanishes_with(expression: Expression, states: Collection[str]) -> bool:
    return substitute(expression, {s: ZERO if s.name in states else Number(1.5) for s in symbols(expression)}) == ZERO


def initial_values(problem: Problem) -> Mapping[Symbol, Expression]:
    given = {t: at_start(t) if isinstance(value, FromData) else value for t, value in problem.system.initial.items()}
    return {**given, **{target: at_start(target) for target in problem.unknowns.initial}}


def _residual(system: System, equation: Equation) -> Expression:
    """Unknowns must not be able to solve an equation by shrinking all its terms, everywhere or in one layer.

    Where they could, it is divided by its leading coefficient or, if a state is part of that, by its unknown factors.
    """
    residual = call("sub", equation.left, equation.right)
    jets = [symbol for symbol in symbols(residual) if symbol.name in system.orders]
    sought = [symbol for symbol in symbols(residual) if symbol.name in {*system.model.parameters, *system.model.fields}]
    is_steady = equation in system.equations and not any(system.time in jet.by for jet in jets)
    if not (jets and sought and (is_steady or substitute(residual, dict.fromkeys(sought, ZERO)) == ZERO)):
        return residual
    leading = partial(residual, max(jets, key=lambda jet: (jet.by.count(system.time), len(jet.by))))
    if set(symbols(leading)).isdisjoint(sought) or not set(symbols(leading)).isdisjoint(jets):
        leading = mul(*(symbol for symbol in sought if substitute(leading, {symbol: ZERO}) == ZERO))
    return call("div", residual, leading)

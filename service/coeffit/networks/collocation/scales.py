"""Non-dimensionalisation: typical sizes of the states, their derivatives and the coefficients, by balancing terms.

A state's scale U is its range, and ∂ⁿu/∂xⁿ has the size U·κⁿ, where κ is the typical frequency along x.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from coeffit.model.program import evaluate
from coeffit.networks.collocation.points import Face, Points, known_at, scatter
from coeffit.networks.collocation.rates import find_rates
from coeffit.networks.collocation.spots import find_spots
from coeffit.networks.collocation.statement import initial_values
from coeffit.problem.balance import Balance
from coeffit.problem.draws import match_noise
from coeffit.problem.problem import Problem
from coeffit.problem.quick import rms
from coeffit.settings.pdes import PDE
from coeffit_client.model.calculus import ZERO, call, mul, partial, substitute
from coeffit_client.model.system import Equation
from coeffit_client.model.tree import Expression, Symbol, symbols


@dataclass(frozen=True)
class Scales:
    offset: Mapping[str, float]
    """The middle of each state's range."""
    scale: Mapping[str, float]
    """The width of that range."""
    rates: Mapping[str, float]
    """For each coordinate, the factor by which a derivative multiplies a size."""
    sizes: Mapping[str, float]
    """Of the parameters and fields that have no guess."""
    has_data: bool
    """False in a forward solve, where the readings' places count and their values do not."""

    def of(self, jet: Symbol) -> float:
        return self.scale[jet.name] * math.prod(self.rates[name] for name in jet.by)


def find_scales(problem: Problem, guessed: Mapping[Symbol, float], has_data: bool) -> Scales:
    system = problem.system
    rates = find_rates(problem, has_data)
    seen = {
        state: np.concatenate([[], *_values_of(problem, Symbol(state), guessed, has_data)]) for state in system.orders
    }
    scale = {state: float(np.ptp(values)) for state, values in seen.items() if values.size and np.ptp(values) > 0}
    offset = {state: float(values.min() + values.max()) / 2 if values.size else 0.0 for state, values in seen.items()}

    equations = [*system.equations, *(condition.equation for condition in system.conditions)]
    initial = initial_values(problem)
    observed = [observation.expression for observation in problem.observations]
    predicted = [each.expression for each in problem.predicted]
    used = symbols(*(side for e in equations for side in (e.left, e.right)), *initial.values(), *initial, *predicted)
    points = scatter(problem, PDE.scale_samples, None, np.random.default_rng(0))
    points = Points.joined([points, *_peaks(problem, guessed, points)])
    known: dict[Symbol, np.ndarray | float] = {**known_at(problem, points, used), **guessed}
    if name := system.radius:
        # Near the centre 1/r is huge, but the gradient that it multiplies is small.
        known[Symbol(name)] = points.coordinates[name].clip(sum(system.model.space[name]) / 2)
    for symbol in used:
        if symbol.name in seen and not symbol.by and seen[symbol.name].any():
            known[symbol] = np.quantile(seen[symbol.name], np.linspace(0, 1, len(points)))
        elif symbol.name in scale:
            known[symbol] = scale[symbol.name] / 2 * math.prod(rates[name] for name in symbol.by)
        elif Symbol(symbol.name) in guessed and symbol.by:
            known[symbol] = 0.0
    if not (system.model.space or has_data):
        rates[system.time] = max(rates[system.time], _natural_rate(problem, known))
    balance = Balance(known, {**rates, **{state: 1 / width for state, width in scale.items()}})
    for equation in equations:
        balance.equate(equation.left, equation.right)
    for target, value in initial.items():
        balance.equate(target, value)
    if has_data:
        readings = problem.readings
        magnitudes = [rms(readings.values[readings.observation == index]) for index in range(len(observed))]
        for expression, magnitude in zip(observed, magnitudes, strict=True):
            balance.match(expression, magnitude)
        match_noise(balance, problem, magnitudes)
    sizes = balance.solve()
    for state in seen.keys() - scale.keys():
        scale[state] = sizes[state] if state in sizes else abs(offset[state]) or 1.0
        if not seen[state].size:
            # Most hidden states are amounts, and at 0 a product with one has no derivative.
            offset[state] = scale[state] / 2
    return Scales(offset, scale, rates, sizes, has_data)


def _peaks(problem: Problem, guessed: Mapping[Symbol, float], points: Points) -> Iterator[Points]:
    """A point in each narrow spot of a PDE. Its tails alone would call for a huge coefficient to balance it."""
    system = problem.system
    equations = [*system.equations, *(condition.equation for condition in system.conditions)]
    sides = [side for equation in equations for side in (equation.left, equation.right)]
    for spot in find_spots(problem, sides, 0, guessed) if system.model.space else ():
        middle = {name: np.median(edges, keepdims=True) for name, edges in spot.items()}
        yield Points.of(0, {**points[np.arange(1)].coordinates, **middle})


def _natural_rate(problem: Problem, known: Mapping[Symbol, np.ndarray | float]) -> float:
    """With no readings to show it: the rate at which an ODE's derivatives balance its other terms."""
    rate = Symbol(" rate")
    balance = Balance(known, {})
    for equation in problem.system.equations:
        sides = equation.left, equation.right
        jets = [symbol for symbol in symbols(*sides) if symbol.by and symbol.name in problem.system.orders]
        powers = {jet: mul(Symbol(jet.name), *[rate] * len(jet.by)) for jet in jets}
        balance.equate(substitute(equation.left, powers), substitute(equation.right, powers))
    return float(balance.solve()[rate.name])


def sample(problem: Problem, expression: Expression, points: Points, guessed: Mapping[Symbol, float]) -> np.ndarray:
    """An expression at points, which is NaN where it needs something that is neither known nor guessed."""
    used = symbols(expression)
    values: dict[Symbol, np.ndarray | float] = {**dict.fromkeys(used, math.nan), **guessed}
    values.update(known_at(problem, points, used))
    return np.broadcast_to(evaluate(expression, values), len(points))


def _values_of(
    problem: Problem, state: Symbol, guessed: Mapping[Symbol, float], has_data: bool
) -> Iterator[np.ndarray]:
    """Values that a state takes: in readings, at the start and on faces. Failing readings, those that it tends to."""
    system = problem.system
    readings = problem.readings
    direct = [readings.values[run.span] for run in readings.runs if run.series.observation.expression == state]
    yield from direct if has_data else ()
    held: list[tuple[Expression | None, Face]] = [(initial_values(problem).get(state), (system.time, 0))]
    for condition in system.conditions:
        value = _held_value(condition.equation, state)
        if value is not None and not (has_data and direct):
            value = substitute(value, {symbol: ZERO for symbol in symbols(value) if symbol.by})
        held.append((value, (condition.coordinate, condition.side)))
    for value, face in held:
        if value is not None:
            values = sample(
                problem, value, scatter(problem, PDE.scale_samples, face, np.random.default_rng(0)), guessed
            )
            yield values[np.isfinite(values)]


def _held_value(equation: Equation, state: Symbol) -> Expression | None:
    """What the equation sets the state to, if it is linear in it."""
    residual = call("sub", equation.left, equation.right)
    derivative = partial(residual, state)
    if derivative == ZERO or state in symbols(derivative):
        return None
    return call("neg", call("div", substitute(residual, {state: ZERO}), derivative))

"""How large the states and the unguessed coefficients are, and how fast things vary, before anything is fitted."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from coeffit.networks.collocation.points import Face, Points, box_of, held_value, is_fit, known_at, scatter
from coeffit.networks.collocation.statement import initial_values
from coeffit.problem.balance import Balance
from coeffit.problem.problem import Problem
from coeffit.problem.program import evaluate
from coeffit_client.model.calculus import ZERO, mul, substitute
from coeffit_client.model.tree import Expression, Symbol, symbols

SAMPLES = 256
# A value counts as having crossed its series' mean once it is this many standard deviations past it.
CROSSING = 0.7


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

    def of(self, jet: Symbol) -> float:
        return self.scale[jet.name] * math.prod(self.rates[name] for name in jet.by)


def find_scales(problem: Problem, guessed: Mapping[Symbol, float]) -> Scales:
    system = problem.system
    rates = {name: _rate(problem, name) for name in problem.dataset.coordinates}
    seen = {state: np.concatenate([[], *_values_of(problem, Symbol(state), guessed)]) for state in system.orders}
    scale = {state: float(np.ptp(values)) for state, values in seen.items() if values.size and np.ptp(values) > 0}
    offset = {state: float(values.min() + values.max()) / 2 if values.size else 0.0 for state, values in seen.items()}

    equations = [*system.equations, *(condition.equation for condition in system.conditions)]
    initial = initial_values(problem)
    observed = [observation.expression for observation in problem.observations]
    used = symbols(*(side for e in equations for side in (e.left, e.right)), *initial.values(), *initial, *observed)
    points = scatter(problem, SAMPLES, None, np.random.default_rng(0))
    known: dict[Symbol, np.ndarray | float] = {**known_at(problem, points, used), **guessed}
    for name, (low, high) in system.model.space.items() if system.geometry != "slab" else ():
        # Near the centre 1/r is huge, but the slope that it multiplies is small.
        known[Symbol(name)] = points.coordinates[name].clip((low + high) / 2)
    for symbol in used:
        if symbol.name in seen and not symbol.by and seen[symbol.name].any():
            known[symbol] = np.quantile(seen[symbol.name], np.linspace(0, 1, len(points)))
        elif symbol.name in scale:
            known[symbol] = scale[symbol.name] / 2 * math.prod(rates[name] for name in symbol.by)
        elif Symbol(symbol.name) in guessed and symbol.by:
            known[symbol] = 0.0
    if not (system.model.space or is_fit(problem)):
        rates[system.time] = max(rates[system.time], _natural_rate(problem, known))
    balance = Balance(known, {**rates, **{state: 1 / width for state, width in scale.items()}})
    for equation in equations:
        balance.equate(equation.left, equation.right)
    for target, value in initial.items():
        balance.equate(target, value)
    for index, expression in enumerate(observed):
        balance.match(
            expression, float(np.sqrt(np.mean(problem.readings.values[problem.readings.observation == index] ** 2)))
        )
    sizes = balance.solve()
    for state in seen.keys() - scale.keys():
        scale[state] = sizes[state] if state in sizes else abs(offset[state]) or 1.0
        if not seen[state].size:
            # Most hidden states are amounts, and at 0 a product with one has no slope.
            offset[state] = scale[state] / 2
    return Scales(offset, scale, rates, sizes)


def _natural_rate(problem: Problem, known: Mapping[Symbol, np.ndarray | float]) -> float:
    """With no readings to show it: the rate at which an ODE's derivatives balance its other terms."""
    rate, balance = Symbol(" rate"), Balance(known, {})
    for equation in problem.system.equations:
        sides = equation.left, equation.right
        jets = [symbol for symbol in symbols(*sides) if symbol.by and symbol.name in problem.system.orders]
        powers = {jet: mul(Symbol(jet.name), *[rate] * len(jet.by)) for jet in jets}
        balance.equate(substitute(equation.left, powers), substitute(equation.right, powers))
    return balance.solve()[rate.name]


def sample(problem: Problem, expression: Expression, points: Points, guessed: Mapping[Symbol, float]) -> np.ndarray:
    """An expression at points, which is NaN where it needs something that is neither known nor guessed."""
    used = symbols(expression)
    values = {**dict.fromkeys(used, math.nan), **guessed, **known_at(problem, points, used)}
    return np.broadcast_to(evaluate(expression, values), len(points))


def _values_of(problem: Problem, state: Symbol, guessed: Mapping[Symbol, float]) -> Iterator[np.ndarray]:
    """Values that a state takes: in readings, at the start and on faces. Failing readings, those that it tends to."""
    system, readings = problem.system, problem.readings
    direct = [readings.values[run.span] for run in readings.runs if run.series.observation.expression == state]
    read = np.concatenate([[], *direct])
    yield read[np.isfinite(read)]
    held: list[tuple[Expression | None, Face]] = [(initial_values(problem).get(state), (system.time, 0))]
    for condition in system.conditions:
        value = held_value(condition.equation, state)
        if value is not None and not np.isfinite(read).any():
            value = substitute(value, {symbol: ZERO for symbol in symbols(value) if symbol.by})
        held.append((value, (condition.coordinate, condition.side)))
    for value, face in held:
        if value is not None:
            values = sample(problem, value, scatter(problem, SAMPLES, face, np.random.default_rng(0)), guessed)
            yield values[np.isfinite(values)]


def _rate(problem: Problem, coordinate: str) -> float:
    """Half a wave across the box or, in time, as many half waves as a typical sensor shows."""
    spans = [np.ptp(box_of(problem, index)[coordinate]) for index in range(len(problem.dataset.experiments))]
    crossings = [1]
    if coordinate == problem.system.time:
        crossings = [_crossings(values) for _, values in sensor_logs(problem)] or crossings
    return math.pi * max(float(np.median(crossings)), 1) / float(np.mean(spans))


def sensor_logs(problem: Problem) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The times and readings of each column at each place where it has a real series of them."""
    for run in problem.readings.runs:
        series = run.series
        places = np.stack([np.zeros(len(series.values)), *(series.points[n] for n in problem.system.model.space)], -1)
        _, sensor, counts = np.unique(places, axis=0, return_inverse=True, return_counts=True)
        for rows in np.split(np.argsort(sensor.ravel(), kind="stable"), np.cumsum(counts)[:-1]):
            if len(rows) >= 12 and np.isfinite(series.values[rows]).all():
                yield series.points[problem.system.time][rows], series.values[rows]


def _crossings(values: np.ndarray) -> int:
    """How often a series passes its mean, by more than its noise could."""
    noise = np.median(np.abs(np.diff(values, 3))) / 3
    centred = values - values.mean()
    signs = np.sign(centred[np.abs(centred) > max(CROSSING * values.std(), 3 * noise)])
    return int(np.count_nonzero(np.diff(signs)))

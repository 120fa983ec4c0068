"""Small places where something known is unlike its surroundings, such as a point-like source or a short pulse.

Points that cover the box can all miss one. It is centred where its linear parts vanish, as x - 0.4 and y - 0.5 do in
exp(-((x - 0.4)² + (y - 0.5)²)/w²), so it is looked for along the lines through each such centre.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product

import numpy as np

from coeffit.model.abrupt import FLANKS, NARROW, find_abrupt
from coeffit.networks.collocation.points import Points, box_of, known_at
from coeffit.problem.problem import Problem
from coeffit.settings.pdes import PDE
from coeffit_client.model.calculus import ZERO, call, partial, substitute
from coeffit_client.model.tree import Call, Expression, Number, Symbol, symbols, walk

Spot = Mapping[str, np.ndarray]
"""For each coordinate along which it is narrow, sorted edges that enclose it."""


def find_spots(
    problem: Problem, expressions: Sequence[Expression], experiment: int, scalars: Mapping[Symbol, float]
) -> Iterator[Spot]:
    box = box_of(problem, experiment)
    used = symbols(*expressions)
    constants = problem.dataset.experiments[experiment].constants
    numbers = {symbol: Number(v) for symbol, v in {**scalars, **{Symbol(n): v for n, v in constants.items()}}.items()}
    expressions = [substitute(each, numbers) for each in expressions]
    for through in centres(expressions, box):
        spot = {}
        for name, (low, high) in box.items():

            def known(
                places: np.ndarray, name: str = name, at: Mapping[str, float] = through
            ) -> dict[Symbol, np.ndarray]:
                line = {other: places if other == name else np.full(len(places), at[other]) for other in box}
                return known_at(problem, Points.of(experiment, line), used)

            edges = np.concatenate(
                find_abrupt(expressions, Symbol(name), known, np.linspace(low, high, PDE.spot_search_points))
            )
            edges = np.union1d(edges, [low, high])
            near = edges[np.abs(edges - through[name]) < FLANKS[-1] * NARROW * (high - low)]
            if len(near) > 1:
                spot[name] = near
        if spot:
            yield spot


def centres(expressions: Sequence[Expression], box: Mapping[str, tuple[float, float]]) -> Iterator[dict[str, float]]:
    """Where linear parts vanish together, and midway along any coordinate that has none."""
    zeros = {name: _zeros(expressions, Symbol(name), ends) for name, ends in box.items()}
    places = product(*(zeros[name] or [sum(ends) / 2] for name, ends in box.items())) if any(zeros.values()) else ()
    for centre in islice(places, PDE.most_spot_centres):
        yield dict(zip(box, centre, strict=True))


def _zeros(expressions: Sequence[Expression], coordinate: Symbol, ends: tuple[float, float]) -> list[float]:
    """Of the parts that are linear in this coordinate alone."""
    found = set()
    for node in walk(*expressions):
        is_candidate = node == coordinate or (isinstance(node, Call) and symbols(node) == [coordinate])
        if is_candidate and isinstance(derivative := partial(node, coordinate), Number) and derivative != ZERO:
            zero = call("neg", call("div", substitute(node, {coordinate: ZERO}), derivative))
            if isinstance(zero, Number) and ends[0] <= zero.value <= ends[1]:
                found.add(zero.value)
    return sorted(found)

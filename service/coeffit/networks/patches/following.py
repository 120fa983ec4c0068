"""Edges and intervals that follow what is known before a solve: switches, pulses, narrow sources and fields' knots."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.polynomial import legendre

from coeffit.model.abrupt import find_abrupt
from coeffit.networks.collocation.points import Points, box_of, known_at
from coeffit.networks.collocation.scales import sample
from coeffit.networks.collocation.spots import find_spots
from coeffit.networks.collocation.statement import Statement
from coeffit.networks.patches.axis import Axis
from coeffit.networks.patches.impulses import IMPULSE
from coeffit.networks.patches.layout import Mesh
from coeffit.problem.problem import Problem
from coeffit.problem.watch import GaveUpError
from coeffit.settings.pdes import PATCHES
from coeffit_client.model.calculus import ONE, ZERO
from coeffit_client.model.tree import Call, Expression, Symbol, symbols, walk


def followed(statement: Statement, meshes: Sequence[Mesh], scalars: Sequence[Mapping[Symbol, float]]) -> list[Mesh]:
    """With edges where known functions of one coordinate switch, and intervals short enough to follow them.

    The error estimate sees only what some node sees, and a short pulse or a thin layer can pass between all of them.
    `scalars` gives what is believed of the parameters in each experiment.
    """
    problem = statement.problem
    finer = []
    names = problem.system.time, *problem.system.model.space
    of_both = [each for each in known_functions(statement, *names) if {*map(Symbol, names)} <= {*symbols(each)}]
    for index, mesh in enumerate(meshes):
        axes = dict(zip(names, mesh, strict=True))
        for spot in find_spots(problem, of_both, index, scalars[index]) if of_both else ():
            axes.update((name, enclosing(axes[name], edges)) for name, edges in spot.items())
        time, space = (
            following(problem, index, scalars[index], name, axis, known_functions(statement, name))
            for name, axis in axes.items()
        )
        finer.append((time, space))
    return finer


def with_edges(axis: Axis, edges: np.ndarray) -> Axis:
    low, high = axis.edges[[0, -1]]
    gap = PATCHES.narrowest * (high - low)
    merged = np.union1d(axis.edges[1:-1], edges[(edges > low + gap) & (edges < high - gap)])
    merged = np.concatenate([[low], merged[np.diff(merged, prepend=low) > gap], [high]])
    return axis if len(merged) == len(axis.edges) else replace(axis, edges=merged)


def enclosing(axis: Axis, edges: np.ndarray) -> Axis:
    """With those of these sorted edges that none of its own stands in for, so that one that drifts adds no slivers."""
    gaps = np.diff(edges, prepend=-np.inf, append=np.inf)
    after = np.searchsorted(axis.edges, edges).clip(1, len(axis))
    distances = np.minimum(np.abs(axis.edges[after] - edges), np.abs(edges - axis.edges[after - 1]))
    return with_edges(axis, edges[distances > PATCHES.edge_snap * np.minimum(gaps[1:], gaps[:-1])])


def following(
    problem: Problem,
    experiment: int,
    scalars: Mapping[Symbol, float],
    name: str,
    axis: Axis,
    functions: Sequence[Expression],
) -> Axis:
    """`functions` vary along this coordinate alone."""

    def on(places: np.ndarray) -> Points:
        coordinates = {other: np.full(places.size, ends[0]) for other, ends in box_of(problem, experiment).items()}
        return Points.of(experiment, {**coordinates, name: places.ravel()})

    def at(expression: Expression, places: np.ndarray) -> np.ndarray:
        return sample(problem, expression, on(places), scalars).reshape(places.shape)

    for _ in range(PATCHES.most_halvings):
        if (is_wide := np.diff(np.searchsorted(problem.knots(name), axis.edges)) > PATCHES.interval_knots).any():
            axis = with_edges(axis, axis.cuts(np.flatnonzero(is_wide)))
    if not functions:
        return axis
    used = symbols(*functions)
    grid = np.linspace(axis.edges[0], axis.edges[-1], PATCHES.switch_search_points)
    grid = grid if axis.corners is None else np.union1d(grid, axis.corners.clip(grid[0], grid[-1]))
    abrupt = find_abrupt(
        functions, Symbol(name), lambda places: {**scalars, **known_at(problem, on(places), used)}, grid
    )

    def sizes(places: np.ndarray) -> np.ndarray:
        """A thin layer counts by its resistance too, which is unbounded until its conductivity is known."""
        found = np.abs([at(function, places) for function in functions])
        is_layered = problem.system.layers is not None and not axis.is_time
        return np.vstack([found, 1 / found.clip(1e-300)]) if is_layered else np.nan_to_num(found)

    _require_resolved(abrupt.switches, sizes, name, axis)
    axis = enclosing(with_edges(axis, abrupt.switches), abrupt.flanks)
    z = np.linspace(-1, 1, 65) * (1 - 1e-6)
    smooth = np.linalg.qr(legendre.legvander(z, axis.nodes)).Q
    for _ in range(PATCHES.most_halvings):
        is_rough = np.zeros(len(axis), dtype=bool)
        kinks = np.setdiff1d(grid, axis.edges)
        owners = axis.interval(kinks)
        for function in functions:
            values = np.nan_to_num(at(function, axis.edges[:-1, None] + np.outer(axis.widths, z + 1) / 2), posinf=0)
            missed = np.abs(values - values @ smooth @ smooth.T).max(axis=1)
            # A spike in a log can be one reading wide. It stands out from all the samples of its interval.
            peaks = np.nan_to_num(at(function, kinks), posinf=0)
            excess = np.maximum(peaks - values.max(1)[owners], values.min(1)[owners] - peaks)
            np.maximum.at(missed, owners, excess)
            is_rough |= (
                missed > PATCHES.known_function_error * np.ptp(np.append(values, peaks)) + 1e-12 * np.abs(values).max()
            )
        if not is_rough.any() or len(axis) + is_rough.sum() > PATCHES.most_first_intervals:
            break
        axis = with_edges(axis, axis.cuts(np.flatnonzero(is_rough)))
    return axis


def _require_resolved(switches: np.ndarray, sizes: Callable[[np.ndarray], np.ndarray], name: str, axis: Axis) -> None:
    """Two switches that become one edge leave out what lies between them. `sizes` is (functions, places)."""
    ends = axis.edges[[0, -1]]
    places = np.union1d(switches, ends)
    shares = np.diff(places) / np.ptp(ends)
    is_lost = (shares > PATCHES.edge_rounding * np.abs(ends).max() / np.ptp(ends)) & (shares <= 2 * PATCHES.narrowest)
    if is_lost.any():
        middles = (places[1:] + places[:-1]) / 2
        totals = sizes(middles) * shares
        is_lost &= ~(totals <= PATCHES.negligible_share * totals.sum(1, keepdims=True)).all(0)
    if is_lost.any():
        raise GaveUpError(
            f"The layer or pulse at {name} = {places[is_lost.argmax()]:g} is under {2 * PATCHES.narrowest:g} of"
            " the span, which is too narrow to resolve. Make it wider, with the same resistance or the same total."
        )


def known_functions(statement: Statement, *names: str) -> list[Expression]:
    """The largest parts of the rules that vary along these coordinates alone, and hold no state or field.

    So are those that hold no parameter either, since one may have no value yet, or be a factor of 0.
    """
    problem = statement.problem
    system = statement.problem.system
    others = {*statement.outputs, *problem.unknowns.fields, *problem.dataset.coordinates, IMPULSE.name} - {*names}
    others |= set() if system.time in names else set(system.model.inputs)
    expressions = [expression for rule in statement.rules for expression in rule.expressions]
    parts = [
        *_largest_without(others, expressions),
        *_largest_without({*others, *system.model.parameters}, expressions),
    ]
    return [part for part in dict.fromkeys(parts) if set(symbols(part)) - problem.unknowns.parameters.keys()]


def _largest_without(names: Collection[str], expressions: Sequence[Expression]) -> Iterator[Expression]:
    barred: set[Expression] = set()
    for node in walk(*expressions):
        if isinstance(node, Symbol) and node.name in names:
            barred.add(node)
        elif isinstance(node, Call) and not barred.isdisjoint(node.arguments):
            barred.add(node)
            for part in node.arguments:
                if part not in barred:
                    is_test = node.function == "where" and part is node.arguments[0]
                    yield Call("where", (part, ONE, ZERO)) if is_test else part

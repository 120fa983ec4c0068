"""The first patches: enough for the readings and the known functions, and graded into the corner of a quench."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.polynomial import legendre

from coeffit.networks.collocation.points import Face, Points, box_of, start_profile
from coeffit.networks.collocation.scales import sample, sensor_logs
from coeffit.networks.collocation.statement import Statement
from coeffit.networks.patches.axis import Axis
from coeffit.networks.patches.layout import Mesh
from coeffit.problem.problem import Problem
from coeffit.problem.signals import corners
from coeffit_client.model.calculus import ONE, ZERO
from coeffit_client.model.schema import FromData
from coeffit_client.model.tree import Call, Expression, Symbol, symbols, walk

TIME_NODES, SPACE_NODES = 4, 4
LEAST_INTERVALS, MOST_FIRST_INTERVALS = 4, 400
# Readings of one sensor in each first interval of time. An unknown history at an end needs all the detail they show.
READINGS_PER_INTERVAL, READINGS_PER_FREE_INTERVAL, MOST_PLAIN_INTERVALS = 20, 8, 24
# Shares of the first interval at which a quench is cut. Its layer grows as the square root of time.
TIME_GRADES, SPACE_GRADES = (1 / 64, 1 / 16, 1 / 4), (1 / 9, 1 / 3)
# A known function is followed to this share of its range, by at most this many halvings.
FOLLOWED, MOST_HALVINGS = 0.05, 12
SWITCH_SAMPLES, BISECTIONS = 2049, 45
# Edges closer than this share of the axis are one edge.
NARROWEST = 1e-7


def first_meshes(statement: Statement, quenched: Sequence[Face], seed: int) -> list[Mesh]:
    problem = statement.problem
    time, (space,) = problem.system.time, problem.system.model.space
    highest = max(statement.order(output, space) for output in statement.outputs)
    meshes = []
    for index, run in enumerate(problem.dataset.experiments):
        box = box_of(problem, index)
        kinks = [
            start_profile(problem, run, state)[0][:, 0]
            for state, value in problem.system.initial.items()
            if isinstance(value, FromData)
        ]
        edges = np.linspace(*box[space], LEAST_INTERVALS + 1)
        along = Axis(edges, max(SPACE_NODES, highest + 1), seed, is_periodic=bool(problem.system.periodic))
        along = replace(along, corners=np.unique(np.concatenate([[], *kinks])))
        for _, side in quenched:
            along = with_edges(along, edges[-side] + (edges[1 - 3 * side] - edges[-side]) * np.array(SPACE_GRADES))
        steps = Axis(np.array([0.0, 1.0]), 1, seed, is_time=True)
        if time in box:
            edges = np.linspace(*box[time], _time_intervals(statement) + 1)
            kinks = [signal.times for signal in run.inputs.values()]
            steps = Axis(edges, TIME_NODES, seed, is_time=True, corners=np.unique(np.concatenate([[], *kinks])))
            steps = with_edges(steps, edges[0] + (edges[1] - edges[0]) * np.array(TIME_GRADES if quenched else ()))
            jumps = [corners(signal) for signal in run.inputs.values() if signal.between == "hold"]
            steps = _following(statement, index, time, with_edges(steps, np.concatenate([[], *jumps])))
        meshes.append((steps, _following(statement, index, space, along)))
    return meshes


def with_edges(axis: Axis, edges: np.ndarray) -> Axis:
    low, high = axis.edges[[0, -1]]
    gap = NARROWEST * (high - low)
    merged = np.union1d(axis.edges[1:-1], edges[(edges > low + gap) & (edges < high - gap)])
    return replace(axis, edges=np.concatenate([[low], merged[np.diff(merged, prepend=low) > gap], [high]]))


def _time_intervals(statement: Statement) -> int:
    problem = statement.problem
    scattered = math.sqrt(len(problem.readings) / len(problem.dataset.experiments))
    readings = max([scattered, *(len(np.unique(times)) for times, _ in sensor_logs(problem))])
    if any(rule.role == "prior" and rule.face != (problem.system.time, 0) for rule in statement.rules):
        return int(np.clip(readings / READINGS_PER_FREE_INTERVAL, LEAST_INTERVALS, MOST_FIRST_INTERVALS))
    return int(np.clip(readings / READINGS_PER_INTERVAL, LEAST_INTERVALS, MOST_PLAIN_INTERVALS))


def _following(statement: Statement, experiment: int, name: str, axis: Axis) -> Axis:
    """With edges where known functions of this coordinate switch, and intervals short enough to follow them.

    The error estimate sees only what some node sees, and a short pulse or a thin layer can pass between all of them.
    """
    problem = statement.problem

    def at(expression: Expression, places: np.ndarray) -> np.ndarray:
        coordinates = {other: np.full(places.size, ends[0]) for other, ends in box_of(problem, experiment).items()}
        points = Points.of(experiment, {**coordinates, name: places.ravel()})
        return sample(problem, expression, points, {}).reshape(places.shape)

    functions = list(_known_functions(problem, statement, name))
    grid = np.linspace(axis.edges[0], axis.edges[-1], SWITCH_SAMPLES)
    for test in {node.arguments[0] for node in walk(*functions) if isinstance(node, Call) and node.function == "where"}:
        is_on = at(test, grid) >= 0
        changes = np.flatnonzero(np.diff(is_on))
        low, high = grid[changes], grid[changes + 1]
        for _ in range(BISECTIONS if len(changes) else 0):
            middle = (low + high) / 2
            is_before = (at(test, middle) >= 0) == is_on[changes]
            low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
        axis = with_edges(axis, high)
    z = np.linspace(-1, 1, 65)[1:-1]
    smooth = np.linalg.qr(legendre.legvander(z, axis.nodes)).Q
    for _ in range(MOST_HALVINGS):
        is_rough = np.zeros(len(axis), dtype=bool)
        for function in functions:
            values = np.nan_to_num(at(function, axis.edges[:-1, None] + np.outer(axis.widths, z + 1) / 2), posinf=0)
            missed = np.abs(values - values @ smooth @ smooth.T).max(axis=1)
            is_rough |= missed > FOLLOWED * np.ptp(values) + 1e-12 * np.abs(values).max()
        if not is_rough.any() or len(axis) + is_rough.sum() > MOST_FIRST_INTERVALS:
            break
        axis = with_edges(axis, axis.cuts(np.flatnonzero(is_rough)))
    return axis


def _known_functions(problem: Problem, statement: Statement, name: str) -> Iterator[Expression]:
    """The largest parts of the rules that vary along this coordinate alone, and hold nothing unknown."""
    system, unknowns = problem.system, problem.unknowns
    is_time = name == system.time
    others = {*statement.outputs, *unknowns.fields, *system.model.parameters, *problem.dataset.coordinates} - {name}
    others |= set() if is_time else set(system.model.inputs)
    roots = [expression for rule in statement.rules for expression in rule.expressions]
    barred: set[Expression] = set()
    for node in walk(*roots):
        if isinstance(node, Symbol) and node.name in others:
            barred.add(node)
        elif isinstance(node, Call) and not barred.isdisjoint(node.arguments):
            barred.add(node)
            for part in node.arguments:
                if part not in barred and symbols(part):
                    is_test = node.function == "where" and part is node.arguments[0]
                    yield Call("where", (part, ONE, ZERO)) if is_test else part

"""The mesh of a weak form: its first edges, its size, and its refinement."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from coeffit.model.switches import switch_tests
from coeffit.networks.collocation.points import Face, box_of
from coeffit.networks.collocation.scales import Scales
from coeffit.networks.collocation.spots import centres, find_spots
from coeffit.networks.collocation.statement import Rule, Statement
from coeffit.networks.galerkin.weak_form import WeakForm
from coeffit.networks.patches.axis import Axis
from coeffit.networks.patches.following import enclosing, following, known_functions, with_edges
from coeffit.problem.problem import Problem
from coeffit.problem.signals import corners
from coeffit.settings.galerkin import GALERKIN
from coeffit_client.model.calculus import ONE, ZERO, call, mul, substitute
from coeffit_client.model.tree import Call, Number, Symbol, symbols


@dataclass(frozen=True, eq=False)
class Mesh:
    """Of one experiment."""

    axes: Mapping[str, Axis]
    """By coordinate, as in `Dataset.coordinates`."""
    quenched: frozenset[Face]
    """The ends toward which it is graded. The start is one if any face is."""

    def nodes(self, form: WeakForm) -> int:
        return len(form.states) * math.prod(axis.size(1) for axis in self.axes.values() if not axis.is_time)

    def weights(self, form: WeakForm) -> int:
        return self.nodes(form) * math.prod(axis.size(0) for axis in self.axes.values() if axis.is_time)

    def enriched(self, name: str) -> "Mesh":
        """With more features in each interval along one coordinate."""
        axis = self.axes[name]
        return replace(self, axes={**self.axes, name: replace(axis, nodes=axis.nodes + GALERKIN.extra_features)})

    def halved(self, marked: Mapping[str, np.ndarray]) -> "Mesh":
        """With these intervals cut in two. One at a quenched end has an error that falls slowly, and is cut twice."""
        axes = dict(self.axes)
        for name, intervals in marked.items():
            axis = axes[name]
            is_cheap = axis.is_time or len(axes) < 4
            ends = [
                side
                for side in (0, 1)
                if is_cheap and (name, side) in self.quenched and side * (len(axis) - 1) in intervals
            ]
            quarters = [axis.edges[-side] + (1 - 2 * side) * axis.widths[-side] / 4 for side in ends]
            axes[name] = with_edges(axis, np.append(axis.cuts(intervals), quarters))
        return replace(self, axes=axes)


def first_mesh(
    problem: Problem, experiment: int, form: WeakForm, scales: Scales, quenched: Sequence[Face], seed: int
) -> Mesh:
    system = problem.system
    run = problem.dataset.experiments[experiment]
    planes = [plane for term in form.terms for plane in term.region.planes]
    axes = {}
    for name, (low, high) in box_of(problem, experiment).items():
        is_time = name == system.time
        limits = GALERKIN.first_windows if is_time else GALERKIN.first_intervals[len(system.model.space) - 1]
        count = int(np.clip(scales.rates[name] * (high - low) / GALERKIN.radians_per_interval, *limits))
        edges = np.linspace(low, high, count + 1)
        if is_time:
            stages = GALERKIN.wave_stages if max(system.orders.values()) > 1 else GALERKIN.stages
            kinks = np.unique(np.concatenate([[], *(signal.times for signal in run.inputs.values())]))
            times = problem.readings.points[name][problem.readings.spans[experiment]] - low
            grades = (edges[1] - low) * 0.5 ** np.arange(1, GALERKIN.most_time_grades + 1)
            wanted = grades[4 * grades > times[times > 0].min(initial=np.inf)] if quenched else grades[:1]
            jumps = [corners(signal) for signal in run.inputs.values() if signal.between == "hold"]
            axis = Axis(edges, stages, seed, is_time=True, corners=kinks)
            axes[name] = with_edges(axis, np.concatenate([low + wanted, *jumps]))
            continue
        fixed = [plane.place for plane in planes if plane.coordinate == name]
        fixed += [edge for stretch in form.stretches if stretch.coordinate == name for edge in stretch.edges]
        axis = with_edges(
            Axis(edges[[0, -1]], GALERKIN.degree, seed, is_periodic=name in system.periodic), np.array(fixed)
        )
        grades = [edges[-side] + (edges[1 - 3 * side] - edges[-side]) / 4 for face, side in quenched if face == name]
        axes[name] = with_edges(enclosing(axis, edges), np.array(grades))
    return Mesh(axes, frozenset([*quenched, *([(system.time, 0)] if quenched else [])]))


def followed(
    statement: Statement, experiment: int, form: WeakForm, mesh: Mesh, scalars: Mapping[Symbol, float]
) -> Mesh:
    """With edges for what is known. A function of several coordinates is followed on lines through its centres."""
    problem = statement.problem
    system = problem.system
    walls = symbols(*(place for stretch in form.stretches for place in stretch.places))
    scalars = {symbol: value for symbol, value in scalars.items() if symbol not in walls}
    # Times a state, each is one of the largest parts of a rule that have none.
    state = Symbol(form.states[0])
    others = [
        *(mul(state, each.integrand, each.region) for each in system.integrals.values()),
        *(Call("where", (test, state, ZERO)) for test in switch_tests(*filter(None, [system.inside]))),
        *(call("sub", each.left, each.right) for each in system.cut_conditions),
    ]
    box = box_of(problem, experiment)
    for rule in statement.rules:
        held = (
            {Symbol(rule.face[0]): Number(box[rule.face[0]][rule.face[1]])}
            if rule.role == "boundary" and rule.face
            else {}
        )
        others += [substitute(each, held) for each in rule.expressions]
    statement = replace(statement, rules=(Rule("equation", tuple(others)),))
    of_several = [each for each in known_functions(statement, *box) if len({*map(Symbol, box)} & {*symbols(each)}) > 1]
    axes = dict(mesh.axes)
    for spot in find_spots(problem, of_several, experiment, scalars) if of_several else ():
        axes.update((name, enclosing(axes[name], edges)) for name, edges in spot.items())
    numbers = {**scalars, **{Symbol(name): v for name, v in problem.dataset.experiments[experiment].constants.items()}}
    given = [substitute(each, {symbol: Number(value) for symbol, value in numbers.items()}) for each in of_several]
    given = [call("where", call("sub", system.inside, ONE), each, ZERO) if system.inside else each for each in given]
    for name, axis in axes.items():
        lines = (
            substitute(each, {Symbol(other): Number(place) for other, place in centre.items() if other != name})
            for each in given
            for centre in centres([each], box)
        )
        functions = [
            *known_functions(statement, name),
            *(each for each in dict.fromkeys(lines) if Symbol(name) in symbols(each)),
        ]
        axes[name] = following(problem, experiment, scalars, name, axis, functions)
    is_same = all(len(axis) == len(mesh.axes[name]) for name, axis in axes.items())
    return mesh if is_same else replace(mesh, axes=axes)

"""Points in the experiments' boxes, and what is known at them before any fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import griddata

from coeffit.problem.problem import Problem
from coeffit.problem.program import evaluate
from coeffit.problem.signals import signal_at
from coeffit_client.dataset.dataset import Experiment
from coeffit_client.errors import InputError
from coeffit_client.model.calculus import ZERO, call, partial, substitute
from coeffit_client.model.schema import FromData
from coeffit_client.model.system import Equation
from coeffit_client.model.tree import Expression, Symbol, symbols

Box = dict[str, tuple[float, float]]
Face = tuple[str, int]
"""A coordinate and its low (0) or high (1) end. The start is the low end of time."""


@dataclass(frozen=True, eq=False)
class Points:
    coordinates: Mapping[str, np.ndarray]
    experiment: np.ndarray

    def __len__(self) -> int:
        return len(self.experiment)

    def __getitem__(self, index: np.ndarray) -> "Points":
        return Points({name: values[index] for name, values in self.coordinates.items()}, self.experiment[index])

    @classmethod
    def of(cls, experiment: int, coordinates: Mapping[str, np.ndarray]) -> Self:
        return cls(coordinates, np.full(len(next(iter(coordinates.values()))), experiment))

    @classmethod
    def product(cls, experiment: int, axes: Mapping[str, np.ndarray]) -> Self:
        grids = np.meshgrid(*axes.values(), indexing="ij")
        return cls.of(experiment, {name: grid.ravel() for name, grid in zip(axes, grids, strict=True)})

    @classmethod
    def joined(cls, parts: Sequence["Points"]) -> Self:
        coordinates = {name: np.concatenate([p.coordinates[name] for p in parts]) for name in parts[0].coordinates}
        return cls(coordinates, np.concatenate([part.experiment for part in parts]))


def is_fit(problem: Problem) -> bool:
    """In a forward solve the readings have places and no values."""
    return bool(np.isfinite(problem.readings.values).all())


def box_of(problem: Problem, experiment: int) -> Box:
    run, space = problem.dataset.experiments[experiment], problem.system.model.space
    return {name: space.get(name, (run.start, run.end)) for name in problem.dataset.coordinates}


def scatter(
    problem: Problem, count: int, face: Face | None, random: np.random.Generator, horizon: float = 1.0
) -> Points:
    """A Latin hypercube in each experiment's box, or on one face of it, with about `count` points in all.

    It covers the first `horizon` of the time span.
    """
    experiments = len(problem.dataset.experiments)
    each = 1 if face and len(problem.dataset.coordinates) == 1 else -(-count // experiments)
    parts = []
    for experiment in range(experiments):
        coordinates = {}
        for name, ends in box_of(problem, experiment).items():
            share = (random.permutation(each) + random.random(each)) / each
            share *= horizon if name == problem.system.time else 1.0
            is_held = face is not None and face[0] == name
            coordinates[name] = np.full(each, ends[face[1]]) if face and is_held else ends[0] + np.ptp(ends) * share
        parts.append(Points.of(experiment, coordinates))
    return Points.joined(parts)


def at_start(symbol: Symbol) -> Symbol:
    """Stands for the time at the start, a state's profile from the data, or an ODE's estimated initial value."""
    return Symbol(symbol.name + "'" * len(symbol.by) + " at start")


def known_at(problem: Problem, points: Points, wanted: Sequence[Symbol]) -> dict[Symbol, np.ndarray]:
    """The coordinates, and those of the symbols that are constants, inputs or starting profiles."""
    system, experiments = problem.system, problem.dataset.experiments
    known = {Symbol(name): values for name, values in points.coordinates.items()}
    profiles = {at_start(s): s for s, value in system.initial.items() if isinstance(value, FromData)}
    for index in np.unique(points.experiment):
        run, here = experiments[index], points.experiment == index
        for symbol in wanted:
            if symbol.name in run.constants:
                values = np.array(run.constants[symbol.name])
            elif symbol.name in run.inputs:
                values = signal_at(run.inputs[symbol.name], points.coordinates[system.time][here])
            elif symbol == at_start(Symbol(system.time)):
                values = np.array(run.start)
            elif symbol in profiles:
                places = np.stack([points.coordinates[name][here] for name in system.model.space], -1)
                values = _interpolate(*start_profile(problem, run, profiles[symbol]), places)
            else:
                continue
            known.setdefault(symbol, np.zeros(len(points)))[here] = values
    return known


def held_value(equation: Equation, state: Symbol) -> Expression | None:
    """What the equation sets the state to, if it is linear in it."""
    residual = call("sub", equation.left, equation.right)
    slope = partial(residual, state)
    if slope == ZERO or state in symbols(slope):
        return None
    return call("neg", call("div", substitute(residual, {state: ZERO}), slope))


def start_profile(problem: Problem, run: Experiment, state: Symbol) -> tuple[np.ndarray, np.ndarray]:
    """Places, (count, dimensions), and the state's mean reading at each at the start, with any logged end values."""
    system, space = problem.system, problem.system.model.space
    rows = [np.empty((0, len(space) + 1))]
    for series in run.series:
        if series.observation.expression == state:
            is_first = (series.points[system.time] == run.start) & np.isfinite(series.values)
            rows.append(np.stack([*(series.points[name] for name in space), series.values], -1)[is_first])
    logged = {Symbol(name): signal_at(signal, np.array(run.start)) for name, signal in run.inputs.items()}
    known = {**logged, **{Symbol(name): np.array(value) for name, value in run.constants.items()}}
    for condition in system.conditions if len(space) == 1 else ():
        value = held_value(condition.equation, state)
        if value is not None and logged.keys() & symbols(value) and known.keys() >= set(symbols(value)):
            rows.append(np.array([[space[condition.coordinate][condition.side], float(evaluate(value, known))]]))
    table = np.concatenate(rows)
    if not len(table):
        raise InputError.at(
            f"initial.{state.name}",
            f"`from: data` needs readings of {state.name} itself at the start, {system.time} = {run.start:g}, and"
            f" {run.name} has none. Give the profile as an expression, or leave it out of a fit to have it estimated.",
        )
    places, owner = np.unique(table[:, :-1], axis=0, return_inverse=True)
    return places, np.bincount(owner.ravel(), table[:, -1]) / np.bincount(owner.ravel())


def _interpolate(places: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Linear between the places, along the axes in which they differ, and level beyond them."""
    spans = np.ptp(places, axis=0)
    axes = np.flatnonzero(spans) if spans.any() else np.array([0])
    if len(axes) == 1:
        return np.asarray(np.interp(at[:, axes[0]], places[:, axes[0]], values))
    places, at = places[:, axes] / spans[axes], at[:, axes] / spans[axes]
    nearest = np.asarray(griddata(places, values, at, method="nearest"))
    if np.linalg.matrix_rank(places - places[0]) < len(axes):
        return nearest
    linear = griddata(places, values, at)
    return np.where(np.isnan(linear), nearest, linear)

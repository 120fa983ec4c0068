"""Synthetic readings: a forward solve's curves, with noise drawn from each observation's own model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from coeffit.model.program import evaluate
from coeffit.objective.distributions import distribution_of
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.errors import InputError
from coeffit_client.model.calculus import call
from coeffit_client.model.system import Observation
from coeffit_client.model.tree import Call, Expression, Number, Symbol, symbols
from coeffit_client.result import Trajectory


def for_solving(points: Dataset, is_noisy: bool) -> Dataset:
    """With no sd formulas. If noise is wanted, the parts of them that read no column are observed in their place."""

    def solved(observation: Observation) -> list[Observation]:
        plain = replace(observation, noise=replace(observation.noise, formula=None, columns={}))
        parts = _split(observation)[1] if is_noisy else {}
        return [plain, *(replace(plain, column=name.name, expression=part) for name, part in parts.items())]

    if not any(each.noise.formula for each in points.system.observations):
        return points
    found = {each.column: solved(each) for each in points.system.observations}
    runs = (
        replace(
            run,
            series=tuple(
                replace(s, observation=o, columns={}) for s in run.series for o in found[s.observation.column]
            ),
        )
        for run in points.experiments
    )
    system = replace(points.system, observations=tuple(each for group in found.values() for each in group))
    return replace(points, system=system, experiments=tuple(runs))


def with_noise(
    points: Dataset, trajectories: Sequence[Trajectory], level: float, random: np.random.Generator
) -> tuple[tuple[Trajectory, ...], dict[str, np.ndarray]]:
    """The curves of the model's own observations, and their readings. `level` is the sd, or multiplies its formula."""

    names = trajectories[0].observed
    curves = {name: np.concatenate([each.observed[name].estimate for each in trajectories]) for name in names}
    readings = {}
    for observation in points.system.observations:
        exact = curves[observation.column]
        _require_counts(observation, exact)
        sd = level * formula_size(points, observation, curves)
        readings[observation.column] = distribution_of(observation.noise).draw(exact, sd, random)
    own = (
        each.model_copy(update={"observed": {name: each.observed[name] for name in readings}}) for each in trajectories
    )
    return tuple(own), readings


def formula_size(points: Dataset, observation: Observation, curves: Mapping[str, np.ndarray]) -> np.ndarray:
    """Of its sd formula, or 1, from the curves of `for_solving` at every experiment's points in turn."""
    formula, parts = _split(observation)
    return np.asarray(
        np.abs(evaluate(formula, {name: curves[name.name] for name in parts} | _cells(points, observation)))
    )


def _split(observation: Observation) -> tuple[Expression, dict[Symbol, Expression]]:
    """The sd formula in terms of columns and of its largest parts that read none, and those parts."""
    parts: dict[Symbol, Expression] = {}

    def outer(node: Expression) -> Expression:
        if isinstance(node, Number) or node in observation.noise.columns:
            return node
        if isinstance(node, Call) and observation.noise.columns.keys() & symbols(node):
            return call(node.function, *map(outer, node.arguments))
        name = Symbol(f"part {len(parts)} of the sd of {observation.column}")
        parts[name] = node
        return name

    return outer(observation.noise.formula or Number(1.0)), parts


def _cells(points: Dataset, observation: Observation) -> dict[Symbol, np.ndarray]:
    own = [series for run in points.experiments for series in run.series if series.observation is observation]
    cells = {symbol: np.concatenate([each.columns[symbol] for each in own]) for symbol in observation.noise.columns}
    for symbol, name in observation.noise.columns.items():
        if np.isnan(cells[symbol]).all():
            message = f"`{name}` is not declared, and the points have no such column. Add it to them."
            raise InputError.at(f"observe.{observation.column}.noise.sd", message)
    return cells


def _require_counts(observation: Observation, exact: np.ndarray) -> None:
    is_count = observation.noise.kind == "poisson"
    if is_count and (not (np.abs(exact) < 1e18).all() or exact.min() < -1e-6 * np.abs(exact).max()):
        raise InputError.at(
            f"observe.{observation.column}", f"is a count, but reaches {exact.min():.4g} to {exact.max():.4g}"
        )

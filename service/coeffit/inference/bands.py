"""Curves and fields with their 95% bands, and their spread over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from coeffit.inference.seeds import Seed
from coeffit.inference.uncertainty import Uncertainty
from coeffit.networks.network import Grid, Network
from coeffit.problem.field import Field
from coeffit.problem.problem import Problem
from coeffit.problem.program import evaluate
from coeffit_client.model.tree import Symbol
from coeffit_client.result import Band, FieldEstimate, Trajectory

# Directions are a standard error long. This share of one is short enough to be linear, and far above rounding.
PROBE = 1e-3
# A curve has no band where one unit along a flat direction moves it by this share of its range.
UNSETTLED = 1e-2
# Curves are drawn for about this many points and directions at a time, which bounds the memory used.
BLOCK = 200_000


@dataclass(frozen=True)
class Directions:
    """Changes of weights and unknowns, a row each. The squares of their effects add up to half a band's width, squared."""

    weights: Tensor
    unknowns: Tensor
    flat: int = 0
    """The last so many are flat directions, and count differently."""

    @classmethod
    def of(cls, uncertainty: Uncertainty) -> "Directions":
        curvature = uncertainty.curvature
        steps = curvature.spread.new_tensor(np.vstack([uncertainty.quantile * uncertainty.root.T, curvature.flat.T]))
        own = curvature.spread * (uncertainty.quantile * uncertainty.widening.typical)
        weights = torch.cat([own, curvature.elimination.expand(steps)])
        return cls(weights, torch.cat([steps.new_zeros(len(own), steps.shape[1]), steps]), curvature.flat.shape[1])


def trajectory(
    problem: Problem,
    network: Network,
    experiment: int,
    grid: Grid,
    directions: Directions | None,
    seeds: Sequence[Seed],
) -> Trajectory:
    def draw(source: Network, weights: Tensor, unknowns: Tensor) -> np.ndarray:
        return torch.cat(source.curves(experiment, grid, weights, unknowns), -1).cpu().numpy()

    curves = draw(network, network.weights, network.unknowns)[0]
    reach = np.full_like(curves, np.nan)
    if directions:
        size = max(BLOCK // len(curves), 1)
        blocks = zip(directions.weights.split(size), directions.unknowns.split(size), strict=True)
        moved = [draw(network, network.weights + PROBE * w, network.unknowns + PROBE * u) for w, u in blocks if len(w)]
        changes = (np.concatenate([curves[None][:0], *moved]) - curves) / PROBE
        settled, flat = np.split(changes, [len(changes) - directions.flat])
        is_open = np.linalg.norm(flat, axis=0) > UNSETTLED * np.ptp(curves, axis=0) + 1e-6 * np.abs(curves)
        reach = np.where(is_open, np.nan, np.linalg.norm(settled, axis=0))
    others, seeds = [], [seed for seed in seeds if not np.isnan(seed.unknowns).any()]
    for group in {id(seed.group): seed.group for seed in seeds}.values():
        rows = [seed.row for seed in seeds if seed.group is group]
        mine = group.population.network.select(group.population.fit.new_tensor(rows))
        others.extend(draw(mine, mine.weights, mine.unknowns))
    spread = seed_spread(np.array(others)) if others else np.zeros_like(curves)
    bands = [
        Band(estimate=c, lower=c - r, upper=c + r, seed_spread=s)
        for c, r, s in zip(curves.T, reach.T, spread.T, strict=True)
    ]
    states, columns = list(problem.system.orders), [observation.column for observation in problem.observations]
    residuals = network.equation_residuals(experiment, grid).cpu().numpy()
    return Trajectory(
        experiment=problem.dataset.experiments[experiment].name,
        grid=dict(grid),
        states=dict(zip(states, bands, strict=False)),
        observed=dict(zip(columns, bands[len(states) :], strict=True)),
        equation_residual=dict(zip(states, residuals.T, strict=True)),
    )


def field_estimate(
    problem: Problem, field: Field, best: Seed, uncertainty: Uncertainty | None, seeds: Sequence[Seed]
) -> FieldEstimate:
    """The band is found for the raw output and then transformed, so it keeps the bounds."""
    grid = field.grid()
    features = field.features({name: problem.tensor(axis) for name, axis in grid.items()}).cpu().numpy()
    raw, reach = features @ best.unknowns[field.columns], np.nan
    if uncertainty and not uncertainty.is_flat[field.columns].any():
        reach = uncertainty.quantile * np.linalg.norm(features @ uncertainty.root[field.columns], axis=1)
    others = [features @ seed.unknowns[field.columns] for seed in seeds]
    estimate, *values = evaluate(
        field.expression(), {Symbol(field.name): np.array([raw, raw - reach, raw + reach, *others])}
    )
    lower, upper = np.sort(values[:2], axis=0)
    return FieldEstimate(
        grid=grid, estimate=estimate, lower=lower, upper=upper, seed_spread=seed_spread(np.array(values[2:]))
    )


def seed_spread(values: np.ndarray) -> np.ndarray:
    """The standard deviation over the first axis, of the seeds that have a value. One seed alone has none."""
    with np.errstate(all="ignore"):
        is_finite = np.isfinite(values)
        count = is_finite.sum(0)
        deviations = np.where(is_finite, values - np.where(is_finite, values, 0).sum(0) / count, 0)
        return np.sqrt(np.square(deviations).sum(0) / (count - 1).clip(min=0))

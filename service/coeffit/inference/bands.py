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
    """Changes of weights and unknowns, a row each. Their effects add in quadrature to half a band's width."""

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


class Drawer:
    """Draws one member's curves, with a band if there are directions, and with the seeds' spread."""

    def __init__(
        self, problem: Problem, network: Network, directions: Directions | None, seeds: Sequence[Seed]
    ) -> None:
        self._problem, self._network, self._directions = problem, network, directions
        self._weights, self._unknowns = network.weights.data, network.unknowns.data
        if directions:
            self._weights = torch.cat([network.weights, network.weights + PROBE * directions.weights])
            self._unknowns = torch.cat([network.unknowns, network.unknowns + PROBE * directions.unknowns])
        seeds = [seed for seed in seeds if not np.isnan(seed.unknowns).any()]
        self._others = [
            group.population.network.select(group.population.fit.new_tensor([s.row for s in seeds if s.group is group]))
            for group in {id(seed.group): seed.group for seed in seeds}.values()
        ]

    def trajectory(self, experiment: int, grid: Grid) -> Trajectory:
        def draw(source: Network, weights: Tensor, unknowns: Tensor) -> np.ndarray:
            return torch.cat(source.curves(experiment, grid, weights, unknowns), -1).cpu().numpy()

        problem, size = self._problem, max(BLOCK // len(next(iter(grid.values()))), 1)
        blocks = zip(self._weights.split(size), self._unknowns.split(size), strict=True)
        drawn = np.concatenate([draw(self._network, *block) for block in blocks])
        curves, reach = drawn[0], np.full_like(drawn[0], np.nan)
        if self._directions:
            settled, flat = np.split((drawn[1:] - curves) / PROBE, [len(drawn) - 1 - self._directions.flat])
            is_open = np.linalg.norm(flat, axis=0) > UNSETTLED * np.ptp(curves, axis=0) + 1e-6 * np.abs(curves)
            reach = np.where(is_open, np.nan, np.linalg.norm(settled, axis=0))
        others = [draw(other, other.weights, other.unknowns) for other in self._others]
        spread = seed_spread(np.concatenate(others)) if others else np.zeros_like(curves)
        bands = [
            Band(estimate=estimate, lower=lower, upper=upper, seed_spread=apart)
            for estimate, lower, upper, apart in zip(
                curves.T, (curves - reach).T, (curves + reach).T, spread.T, strict=True
            )
        ]
        states, columns = list(problem.system.orders), [observation.column for observation in problem.observations]
        residuals = self._network.equation_residuals(experiment, grid).cpu().numpy()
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
        return np.asarray(np.sqrt(np.square(deviations).sum(0) / (count - 1).clip(min=0)))

"""Curves and fields with their 95% bands, and their spread over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from coeffit.inference.fields.monotone import directions as monotone_directions
from coeffit.inference.information import Response
from coeffit.inference.uncertainty import Uncertainty
from coeffit.model.field import Field
from coeffit.model.program import evaluate
from coeffit.multistart.seeds import Seed
from coeffit.networks.network import Grid, Network
from coeffit.problem.batched import stacked
from coeffit.problem.problem import Problem
from coeffit.settings.uncertainty import UNCERTAINTY
from coeffit.sizes import at_once
from coeffit_client.model.tree import Symbol
from coeffit_client.result import Band, FieldEstimate, Trajectory


@dataclass(frozen=True)
class Directions:
    """Changes of weights and unknowns, (elements, directions, ...). Their effects add in quadrature to half a band."""

    weights: Tensor
    unknowns: Tensor
    null_space: int = 0
    """The last so many are null directions, and count differently."""

    @classmethod
    def of(cls, found: Sequence[Uncertainty], response: Response) -> "Directions":
        unknowns = found[0].problem.unknowns
        covariance_factor = response.covariance_factor
        settled = stacked([each.reach.T for each in found], 0, covariance_factor.device)
        null_space = stacked([each.fisher.null_space.T for each in found], 0, covariance_factor.device)
        steps = torch.cat([settled, null_space], 1)
        widths = covariance_factor.new_tensor([each.quantile * each.sandwich.inflation_factor for each in found])
        of_weights = covariance_factor * widths[:, None, None]
        following = response.elimination.expand(steps.flatten(0, 1)).unflatten(0, steps.shape[:2])
        still = steps.new_zeros(*of_weights.shape[:2], len(unknowns))
        return cls(torch.cat([of_weights, following], 1), torch.cat([still, steps], 1), null_space.shape[1])


class Drawer:
    """Draws the curves of one element for each problem, with bands if there are directions, and the seeds' spread."""

    def __init__(
        self,
        problems: Sequence[Problem],
        network: Network,
        directions: Directions | None,
        seeds: Sequence[Sequence[Seed]],
    ) -> None:
        self._problems = problems
        self._network = network
        self._directions = directions
        self._weights = network.weights[:, None]
        self._unknowns = network.unknowns[:, None]
        self._probe = UNCERTAINTY.band_difference if network.schedule.is_exact else UNCERTAINTY.mlp_band_difference
        if directions:
            self._weights = torch.cat([self._weights, self._weights + self._probe * directions.weights], 1)
            self._unknowns = torch.cat([self._unknowns, self._unknowns + self._probe * directions.unknowns], 1)
        by_group: dict[int, list[tuple[int, int, Seed]]] = {}
        for element, of_weights in enumerate(seeds):
            for place, seed in enumerate(of_weights):
                by_group.setdefault(id(seed.group), []).append((element, place, seed))
        self._seeds = max(map(len, seeds), default=0)
        self._others = []
        for entries in by_group.values():
            elements, places, chosen = zip(*entries, strict=True)
            solver_state = chosen[0].group.solver_state
            other = solver_state.network.select(solver_state.fit.new_tensor([seed.row for seed in chosen]))
            self._others.append((elements, places, other))

    def trajectories(self, experiment: int, grids: Sequence[Grid]) -> list[Trajectory]:
        curves, reach = self._with_reach(experiment, grids)
        by_seed = np.full((self._seeds, *curves.shape), np.nan)
        for elements, places, other in self._others:
            drawn = other.curves(experiment, [grids[m] for m in elements], other.weights, other.unknowns).mT
            by_seed[places, elements, :, : drawn.shape[2]] = drawn.cpu().numpy()
        seed_sd = seed_spread(by_seed) if self._others else np.zeros_like(curves)
        tables = np.stack([curves, curves - reach, curves + reach, seed_sd], 2)
        residuals = self._network.equation_residuals(experiment, grids).mT.cpu().numpy()
        parts = zip(self._problems, grids, tables, residuals, self._network.branches(experiment), strict=True)
        return [_trajectory(experiment, *each) for each in parts]

    def with_changes(self, experiment: int, grids: Sequence[Grid]) -> tuple[np.ndarray, np.ndarray]:
        """The curves, (elements, curves, points), and their changes along each direction, which is the second axis."""
        lengths = np.array([len(next(iter(grid.values()))) for grid in grids])
        size = at_once(int(lengths.max() * len(grids)), self._weights.device.type, in_cache=True)
        blocks = []
        for weights, unknowns in zip(self._weights.split(size, 1), self._unknowns.split(size, 1), strict=True):
            block = self._network.curves(experiment, grids, weights.flatten(0, 1), unknowns.flatten(0, 1))
            blocks.append(block.mT.unflatten(0, weights.shape[:2]).cpu().numpy())
        drawn = np.concatenate(blocks, 1)
        return drawn[:, 0], (drawn[:, 1:] - drawn[:, :1]) / self._probe

    def _with_reach(self, experiment: int, grids: Sequence[Grid]) -> tuple[np.ndarray, np.ndarray]:
        """Both (elements, curves, points): the curves, and half their bands' widths."""
        curves, changes = self.with_changes(experiment, grids)
        lengths = np.array([len(next(iter(grid.values()))) for grid in grids])
        if not self._directions:
            return curves, np.full_like(curves, np.nan)
        parts = np.split(changes, [changes.shape[1] - self._directions.null_space], 1)
        settled, null_space = (np.linalg.norm(each, axis=1) for each in parts)
        is_real = np.arange(curves.shape[2]) < lengths[:, None, None]
        ranges = np.ptp(np.where(is_real, curves, curves[..., :1]), axis=2, keepdims=True)
        return curves, np.where(
            null_space > UNCERTAINTY.unsettled_share * ranges + 1e-6 * np.abs(curves), np.nan, settled
        )


def as_written(grid: Grid, problem: Problem, experiment: int) -> dict[str, np.ndarray]:
    """With the time `inf` for that which stands for it."""
    run = problem.dataset.experiments[experiment]
    return {name: run.as_written(axis) for name, axis in grid.items()}


def _trajectory(
    experiment: int, problem: Problem, grid: Grid, table: np.ndarray, residuals: np.ndarray, branch: dict[str, float]
) -> Trajectory:
    count = len(next(iter(grid.values())))
    bands = [Band(estimate=a, lower=b, upper=c, seed_spread=d) for a, b, c, d in table[..., :count]]
    states = list(problem.system.orders)
    columns = [observation.column for observation in problem.observations]
    return Trajectory(
        experiment=problem.dataset.experiments[experiment].name,
        origin=problem.dataset.experiments[experiment].origin,
        labels=dict(problem.dataset.experiments[experiment].labels),
        grid=as_written(grid, problem, experiment),
        branch=branch,
        states=dict(zip(states, bands, strict=False)),
        observed=dict(zip(columns, bands[len(states) :], strict=False)),
        equation_residual=dict(zip(states, residuals[:, :count], strict=True)),
    )


def field_estimate(
    problem: Problem, field: Field, best: Seed, uncertainty: Uncertainty | None, seeds: Sequence[Seed]
) -> FieldEstimate:
    """The band is found for the raw output and then transformed, so it keeps the bounds."""
    grid = field.grid()
    features = field.features({name: problem.tensor(axis) for name, axis in grid.items()}).cpu().numpy()
    raw = features @ best.unknowns[field.columns]
    reach = np.nan
    if uncertainty and not uncertainty.is_null[field.columns].any():
        reach = np.linalg.norm(features @ uncertainty.reach[field.columns], axis=1)
    others = [features @ seed.unknowns[field.columns] for seed in seeds]
    estimate, *values = evaluate(
        field.form.expression(), {Symbol(field.name): np.array([raw, raw - reach, raw + reach, *others])}
    )
    lower, upper = np.sort(values[:2], axis=0)
    if sign := monotone_directions(problem).get(field.name):
        # Sorting a monotone function's band keeps it inside, and never widens the band (rearrangement).
        estimate, lower, upper = (sign * np.sort(sign * each) for each in (estimate, lower, upper))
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

"""The marginal likelihood of a population, by Laplace's approximation with Fisher's information (as in FOCE-I).

Experiment i has the coordinates z = μ + ω·η, with η ~ N(0, I). At the mode of η, with H = I + ω·JᵀWJ·ω,

    -2·log L = Σ [-2·log p(y | z) + ηᵀη + log det H]

That is smooth and even in ω, so a spread can reach zero. The vector θ holds μ, then the spreads, then the logarithms of
the constant noise levels. Its derivatives are finite differences on the second-order expansions of the predictions, so
they need no more solves.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from coeffit.objective.likelihood import Likelihood, level_names
from coeffit.problem.problem import Problem
from coeffit.settings.studies import POPULATION
from coeffit.sizes import at_once
from coeffit.studies.population.individuals import Expansion, Individuals


class Terms(NamedTuple):
    """By element and experiment, at some η."""

    deviance: Tensor
    """With ηᵀη."""
    gradient: Tensor
    """Half of its gradient in η."""
    curvature: Tensor
    """Half of its Gauss–Newton Hessian."""
    scores: Tensor
    """(elements, outputs): half of the deviance's derivative in each output."""


@dataclass(frozen=True)
class Modes:
    """For one θ."""

    theta: Tensor
    effects: Tensor
    """(experiments, varying): η."""
    expansion: Expansion
    shares: Tensor
    """Each experiment's part of -2·log L."""
    deviance: float
    """With the priors."""


class Laplace:
    def __init__(
        self, individuals: Individuals, varying: list[int], count: int, penalty: Callable[[Tensor], Tensor]
    ) -> None:
        """`varying` are places among an experiment's own unknowns. μ has `count` entries and a prior `penalty`."""
        self.individuals = individuals
        self.varying = varying
        self.count = count
        self._penalty = penalty
        problem = individuals.problem
        self._owner = individuals.experiment
        self._places = torch.as_tensor(individuals.places, device="cpu")
        self._identity = problem.tensor(np.eye(len(varying)))
        self._likelihood = Likelihood.of(
            [problem], self._owner.new_zeros(1), problem.tensor(np.ones((1, len(problem.observations))))
        )
        self._levels = constant_levels(problem)

    def spreads(self, theta: Tensor) -> Tensor:
        return POPULATION.spread_knee * theta[..., self.count : self.count + len(self.varying)].sinh()

    def own(self, theta: Tensor, effects: Tensor) -> Tensor:
        """z, (elements, experiments, own)."""
        z = theta[:, self._places].expand(len(effects), -1, -1).clone()
        z[..., self.varying] += self.spreads(theta)[:, None] * effects
        return z

    def likelihood(self, theta: Tensor) -> Likelihood:
        levels = theta.new_ones(len(theta), self._likelihood.levels)
        levels[:, list(self._levels.values())] = theta[:, self.count + len(self.varying) :].exp()
        return self._likelihood.select(self._owner.new_zeros(len(theta))).with_levels(levels)

    def _sums(self, values: Tensor) -> Tensor:
        """From (elements, outputs, ...) to (elements, experiments, ...)."""
        return values.new_zeros(len(values), len(self._places), *values.shape[2:]).index_add_(1, self._owner, values)

    def _gram(self, rows: Tensor) -> Tensor:
        return self._sums(rows[..., None] * rows[..., None, :])

    def _deviance(self, likelihood: Likelihood, effects: Tensor, outputs: Tensor) -> Tensor:
        deviance = effects.square().sum(2) - 2 * self._sums(likelihood.log_densities(outputs))
        return deviance.nan_to_num(math.inf, math.inf, math.inf)

    def _terms(
        self, theta: Tensor, likelihood: Likelihood, effects: Tensor, outputs: Tensor, jacobian: Tensor
    ) -> Terms:
        misfit = likelihood.misfit(outputs)
        rows = jacobian[..., self.varying] * self.spreads(theta)[:, None] * misfit.derivative[..., None]
        gradient = effects + self._sums(rows * misfit.rows[..., None])
        return Terms(
            self._deviance(likelihood, effects, outputs),
            gradient,
            self._identity + self._gram(rows),
            misfit.rows * misfit.derivative,
        )

    def information(self, likelihood: Likelihood, outputs: Tensor, jacobian: Tensor) -> Tensor:
        """JᵀWJ, (elements, experiments, varying, varying)."""
        return self._gram(jacobian[..., self.varying] * likelihood.at(outputs).information(outputs)[..., None])

    def _shares(
        self, theta: Tensor, likelihood: Likelihood, effects: Tensor, outputs: Tensor, jacobian: Tensor
    ) -> Tensor:
        spreads = self.spreads(theta)[:, None]
        matrix = (
            self._identity
            + self.information(likelihood, outputs, jacobian) * spreads[..., None] * spreads[..., None, :]
        )
        shares: Tensor = self._deviance(likelihood, effects, outputs) + torch.linalg.slogdet(matrix).logabsdet
        return shares.nan_to_num(math.inf, math.inf, math.inf)

    def modes(self, theta: Tensor, start: Tensor) -> Modes:
        """By Gauss–Newton steps on the equations themselves. Each experiment halves its own step until it descends."""
        theta, effects = theta[None], start[None].clone()
        likelihood = self.likelihood(theta)
        outputs, jacobian = self.individuals.predict(self.own(theta, effects))
        length = torch.ones_like(effects[..., 0])
        for _ in range(POPULATION.mode_steps):
            terms = self._terms(theta, likelihood, effects, outputs, jacobian)
            step = -_solved(terms.curvature, terms.gradient) * length[..., None]
            step = step / (step * self.spreads(theta)).abs().amax(2, keepdim=True).clamp(min=1)
            is_lost = terms.deviance.isinf() & effects.any(2)
            is_going = (-(terms.gradient * step).sum(2) > POPULATION.mode_gain) | is_lost
            if not is_going.any():
                break
            trial = (effects + step).where(~is_lost[..., None], 0)
            new_outputs, new_jacobian = self.individuals.predict(self.own(theta, trial), is_wanted=is_going[0])
            fall = terms.deviance - self._deviance(likelihood, trial, new_outputs)
            is_better = is_going & ((fall > 0) | is_lost)
            # The minimum of the parabola through both ends, which corrects the curvature that Gauss–Newton leaves out.
            slope = -2 * (terms.gradient * step).sum(2)
            ratio = (slope / (2 * (slope - fall))).where(slope > fall, 2).nan_to_num(0.2).clamp(0.1, 2)
            length = (length * ratio.where(is_going, 1)).clamp(max=1.5)
            effects = trial.where(is_better[..., None], effects)
            outputs = new_outputs.where(is_better[:, self._owner], outputs)
            jacobian = new_jacobian.where(is_better[:, self._owner, None], jacobian)
        shares = self._shares(theta, likelihood, effects, outputs, jacobian)[0]
        expansion = Expansion(self.own(theta, effects)[0], outputs[0], jacobian[0])
        return Modes(theta[0], effects[0], expansion, shares, float(shares.sum() + self._penalty(theta)[0]))

    def moved(self, modes: Modes, theta: Tensor) -> Modes:
        """From where the linear expansion puts them, which keeps a well-read experiment's own values as they are."""
        no_correction = torch.zeros_like(self._identity)
        spreads = self.spreads(theta).abs().clamp(min=1e-3) * self.spreads(theta).sign()
        kept = (modes.expansion.centre - theta[self._places])[:, self.varying] / spreads
        return self.modes(
            theta,
            self._on_expansion(theta[None], kept.nan_to_num(0, 0, 0), modes.expansion, no_correction, 1)[1][
                0
            ].nan_to_num(0, 0, 0),
        )

    def from_draws(self, modes: Modes, random: np.random.Generator) -> Modes:
        """With any better modes that are found from each experiment's best draw."""
        count = POPULATION.draws if self.individuals.is_compiled else POPULATION.draws // 4
        theta = modes.theta.expand(count, -1)
        effects = torch.from_numpy(1.5 * random.standard_normal((count, *modes.effects.shape)))
        outputs, _ = self.individuals.predict(self.own(theta, effects), with_jacobian=False)
        best = self._deviance(self.likelihood(theta), effects, outputs).argmin(0)
        other = self.modes(modes.theta, effects[best, torch.arange(len(best), device="cpu")])
        is_better = other.shares < modes.shares - 0.1
        return (
            self.modes(modes.theta, other.effects.where(is_better[:, None], modes.effects))
            if is_better.any()
            else modes
        )

    def _on_expansion(
        self, theta: Tensor, start: Tensor, expansion: Expansion, correction: Tensor, steps: int
    ) -> tuple[Tensor, Tensor]:
        """-2·log L and the modes, for each of many θ. `correction` turns Gauss–Newton's steps into Newton's."""
        likelihood = self.likelihood(theta)
        effects = start.expand(len(theta), -1, -1)
        spreads = self.spreads(theta)[:, None]
        correction = correction * spreads[..., None] * spreads[..., None, :]
        for _ in range(steps):
            terms = self._terms(theta, likelihood, effects, *expansion.at(self.own(theta, effects), self._owner))
            effects = effects - _solved(terms.curvature + correction, terms.gradient)
        shares = self._shares(theta, likelihood, effects, *expansion.at(self.own(theta, effects), self._owner))
        return shares.sum(1) + self._penalty(theta), effects

    def derivatives(self, modes: Modes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gradient and the Hessian of the deviance in θ, and (θ, experiments, own): the derivatives of z."""
        expansion = self.individuals.curved(modes.expansion)
        size, h = len(modes.theta), POPULATION.difference
        unit = np.eye(size)
        pairs = np.array(list(combinations(range(size), 2))).T
        steps = np.vstack([unit, unit[pairs[0]] + unit[pairs[1]]])
        thetas = modes.theta + h * torch.from_numpy(np.vstack([steps, -steps, np.zeros(size)]))
        correction = self._correction(modes, expansion)
        parts = thetas.split(at_once(4 * expansion.jacobian.numel(), "cpu"))
        found = [self._on_expansion(each, modes.effects, expansion, correction, 3) for each in parts]
        deviances, effects = (torch.cat(each) for each in zip(*found, strict=True))
        up, down = deviances[:-1].numpy().reshape(2, -1)
        second = (up + down - 2 * float(deviances[-1])) / h**2
        hessian = np.diag(second[:size])
        hessian[pairs[0], pairs[1]] = hessian[pairs[1], pairs[0]] = (second[size:] - second[pairs].sum(0)) / 2
        z = self.own(thetas, effects).numpy()
        return (up - down)[:size] / (2 * h), hessian, (z[:size] - z[len(steps) : len(steps) + size]) / (2 * h)

    def _correction(self, modes: Modes, expansion: Expansion) -> Tensor:
        """The residuals times the predictions' curvature, for the experiments whose Hessian that leaves positive."""
        assert expansion.curvature is not None
        theta = modes.theta[None]
        terms = self._terms(
            theta, self.likelihood(theta), modes.effects[None], expansion.outputs[None], expansion.jacobian[None]
        )
        correction = self._sums(terms.scores[..., None, None] * expansion.curvature[:, self.varying][..., self.varying])
        spreads = self.spreads(modes.theta)
        _, failure = torch.linalg.cholesky_ex(0.9 * terms.curvature + correction * spreads * spreads[:, None])
        return correction.where(failure[..., None, None] == 0, 0)


def constant_levels(problem: Problem) -> dict[str, int]:
    """The estimated noise levels that no formula gives, each with its index in a `Likelihood`."""
    names = level_names(problem)
    noises = (each.noise for each in problem.observations)
    return {noise.level: names.index(noise.level) for noise in noises if noise.level and not noise.formula}


def _solved(matrices: Tensor, vectors: Tensor) -> Tensor:
    solution: Tensor = torch.linalg.solve_ex(matrices, vectors[..., None]).result
    return solution[..., 0]

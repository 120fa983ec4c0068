"""The likelihood of all the readings of a batch, each under its own distribution, and the estimates of noise levels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from coeffit.objective.distributions import Censored, Normal, Poisson
from coeffit.objective.reading_table import reading_table
from coeffit.objective.sd_formulas import SdFormulas
from coeffit.problem.batched import Batched, stacked
from coeffit.problem.problem import Problem

# No noise level is taken as more than this many times its floor, which keeps a start that is far off from overflowing.
MOST_FLOORS = 1e13
EM_STEPS = 20


def level_names(problem: Problem) -> list[str | None]:
    """In the order of `Likelihood.level`."""
    return list(dict.fromkeys([None, *(each.noise.level for each in problem.observations)]))


class Misfit(NamedTuple):
    """The deviance near a prediction m is, for each reading, a constant plus (rows + slope·δm)²."""

    deviance: Tensor
    """(elements,): -2 log-likelihood, less the terms that do not depend on the predictions."""
    rows: Tensor
    derivative: Tensor


@dataclass(frozen=True)
class Likelihood(Batched):
    """Every tensor is (elements, outputs), as in `Problem.outputs`, and shorter elements are filled out.

    Only readings are `present`. The methods give the others 0, but for the rows and the information of an sd formula.
    """

    values: Tensor
    present: Tensor
    sd: Tensor
    """1 for counts. A formula's is as it was at the last refit."""
    extent: Tensor
    """The range of the reading's column, on the scale of `sd`."""
    floor: Tensor
    """The least that its noise level can be."""
    level: Tensor
    """Which estimated noise level applies, from 1; 0 where there is none."""
    kind: Tensor
    """An index into `distributions`."""
    distributions: tuple[Normal, ...]
    levels: int
    formulas: SdFormulas | None

    @classmethod
    def of(cls, problems: Sequence[Problem], fits: Tensor, noise: Tensor) -> Self:
        """For elements that belong to `problems[fits]`, with `noise` as in `Start`."""
        device = problems[0].device
        names = level_names(problems[0])
        kinds: dict[Normal, int] = {}
        described = [reading_table(problem, names, kinds) for problem in problems]
        columns = {
            name: stacked(
                [each[name] for each in described],
                1 if name in ("values", "sd", "extent", "floor", "first") else 0,
                device,
            )[fits]
            for name in described[0]
        }
        first = noise.gather(1, columns.pop("observation")) * columns.pop("first")
        formulas = None
        if any(observation.noise.formula for observation in problems[0].observations):
            formulas = SdFormulas.of(problems, names, columns["sd"], fits)
            columns["sd"] = first.clamp(min=columns["floor"]).where(formulas.has_formula, columns["sd"])
        likelihood = cls(**columns, distributions=tuple(kinds), levels=len(names), formulas=formulas)
        return likelihood._with_variances(first**2)

    @cached_property
    def count(self) -> Tensor:
        return self.present.sum(-1).to(self.values.dtype)

    @cached_property
    def signal_to_noise(self) -> Tensor:
        ratio = (self.extent / self.sd * self.present).sum(-1) / self.count
        return ratio.clamp(min=1.0)

    @property
    def headroom(self) -> Tensor:
        """(elements,): the least ratio of a noise level to its floor, or how far the readings are from rounding."""
        return (self.sd / self.floor).where(self.present, math.inf).amin(1)

    @property
    def is_exact(self) -> Tensor:
        """(elements, readings): whether the estimated noise is down to rounding."""
        return (self.level > 0) & (self.sd <= 1.5 * self.floor)

    @property
    def is_quadratic(self) -> bool:
        return all(each.is_quadratic for each in self.distributions)

    def _by_kind(self, of: Callable[[Normal], Sequence[Tensor]]) -> Sequence[Tensor]:
        """Some tensors, each with every reading's entry from its own distribution."""
        found = of(self.distributions[0])
        for index, distribution in enumerate(self.distributions[1:], 1):
            found = [new.where(self.kind == index, old) for new, old in zip(of(distribution), found, strict=True)]
        return found

    def errors(self, predictions: Tensor) -> tuple[Tensor, Tensor]:
        """Prediction minus reading, of logarithms for lognormal noise, and its derivative."""
        errors, derivative = self._by_kind(lambda each: each.errors(predictions, self.values))
        return errors.where(self.present, 0), derivative.where(self.present, 0)

    @cached_property
    def _precision(self) -> Tensor:
        return self.present / self.sd

    @property
    def _ceiling(self) -> Tensor:
        return MOST_FLOORS * self.floor.amax(1, keepdim=True)

    def at(self, predictions: Tensor) -> Self:
        """With the sds that the formulas give at these predictions."""
        if self.formulas is None:
            return self
        sd = self.formulas.sd(predictions, self.level).nan_to_num(math.inf).clamp(self.floor, self._ceiling)
        return replace(self, sd=sd.where(self.formulas.has_formula, self.sd))

    def holding_sds(self, is_held: Tensor) -> Self:
        """With the formulas' sds held as they are, until the next refit, in these elements."""
        if self.formulas is None:
            return self
        return replace(self, formulas=replace(self.formulas, is_joint=self.formulas.is_joint & ~is_held[:, None]))

    @property
    def _has_constant_level(self) -> Tensor:
        return (self.level > 0) & ~self.formulas.has_formula if self.formulas else self.level > 0

    def with_levels(self, levels: Tensor) -> Self:
        """With these constant noise levels, (elements, levels), and the formulas' sds following the predictions."""
        formulas = self.formulas and replace(self.formulas, is_joint=torch.ones_like(self.formulas.is_joint))
        return replace(
            self,
            sd=levels.gather(1, self.level).clamp(min=self.floor).where(self._has_constant_level, self.sd),
            formulas=formulas,
        )

    def misfit(self, predictions: Tensor) -> Misfit:
        if self.formulas:
            return self._joint_misfit(predictions, self.formulas)
        if self.distributions == (Normal(),):
            z = (predictions.where(self.present, self.values) - self.values) * self._precision
            return Misfit((z * z).sum(-1), z, self._precision)
        errors, derivative = self.errors(predictions)
        z = errors / self.sd
        if self.is_quadratic:
            return Misfit((z * z).sum(-1), z, derivative / self.sd)
        m = predictions.where(self.present, self.values)
        deviance, gradient, curvature = self._by_kind(lambda each: each.expansion(m, self.values, z))
        factor = curvature.sqrt()
        return Misfit(
            (deviance * self.present).sum(-1), gradient / factor * self.present, derivative / self.sd * factor
        )

    def _joint_misfit(self, predictions: Tensor, formulas: SdFormulas) -> Misfit:
        """The deviance has 2·log(s/`sd`) for each formula's s, so that it stays near the number of readings."""
        sd = self.at(predictions).sd.where(formulas.is_joint, self.sd)
        errors, derivative = self.errors(predictions)
        z = errors / sd
        m = predictions.where(self.present, self.values)
        deviance, gradient, curvature, information, is_seen = self._by_kind(
            lambda each: [
                *each.expansion(m, self.values, z),
                each.level_information(m, self.values, z),
                torch.full_like(z, not isinstance(each, Censored)),
            ]
        )
        weight = formulas.weight * self.present
        log_weight = formulas.log_weight * is_seen
        factor = (weight * curvature).sqrt()
        # Halfway between the expected curvature and the observed one, no step asks for more than a factor of e.
        level_curvature = information * (1 + (z * gradient).abs()) / 2
        level_factor = (weight * level_curvature).sqrt()
        level_rows = level_factor * (log_weight - z * gradient) / level_curvature
        is_moving = formulas.is_joint & (sd > self.floor) & (sd < self._ceiling)
        return Misfit(
            (weight * (deviance + 2 * log_weight * (sd / self.sd).log())).sum(-1),
            formulas.joined(factor * gradient / curvature, level_rows.where(is_moving, 0)),
            formulas.joined(
                factor * derivative / sd, (level_factor / formulas.values(predictions)).where(is_moving, 0)
            ),
        )

    def standardised(self, predictions: Tensor) -> Tensor:
        """Reading minus prediction, in noise levels, and NaN for a censored reading."""
        z = self.errors(predictions)[0] / self.sd
        return self._by_kind(lambda each: [each.residual(predictions, self.values, z)])[0]

    def scores(self, predictions: Tensor) -> Tensor:
        """Each reading's standardised score, which has variance 1 under any kind of noise. 0 where it is rounding."""
        misfit = self.misfit(predictions)
        scores = -misfit.rows * misfit.derivative / self.uncensored().information(predictions)
        if not self.is_quadratic:
            z = self.errors(predictions)[0] / self.sd
            scores = scores * self._by_kind(lambda each: [each.score_size(z)])[0]
        return scores.where(~self.is_exact, 0).nan_to_num(0.0)

    def information(self, predictions: Tensor) -> Tensor:
        """The square root of each reading's Fisher information on its prediction."""
        errors, derivative = self.errors(predictions)
        m = predictions.where(self.present, self.values)
        (information,) = self._by_kind(lambda each: [each.information(m, self.values, errors / self.sd)])
        of_readings = information.sqrt() * derivative / self.sd
        if self.formulas is None:
            return of_readings
        (of_level,) = self._by_kind(lambda each: [each.level_information(m, self.values, errors / self.sd)])
        of_sds = of_level.sqrt() / self.formulas.values(predictions).abs()
        return self.formulas.joined(of_readings, of_sds.where(self.sd > self.floor, 0))

    def unbiased(self, correction: Tensor) -> Self:
        """For profiles, where the levels' variances are `correction`, (elements, readings), times their estimates."""
        correction = torch.constant_pad_nd(correction, (0, self.sd.shape[1] - correction.shape[1]), 1.0)
        formulas = self.formulas and self.formulas.for_profiles(correction, self.count)
        return replace(self, sd=self.sd * correction.sqrt(), formulas=formulas)

    def as_part_of(self, whole: Self, outputs: Tensor) -> Self:
        """With the noise of another's only element, among whose outputs each of these has a place."""
        formulas = self.formulas
        if formulas and whole.formulas:
            formulas = replace(
                formulas,
                is_joint=whole.formulas.is_joint.expand_as(formulas.is_joint),
                weight=whole.formulas.weight[0, outputs],
                log_weight=whole.formulas.log_weight[0, outputs],
            )
        return replace(self, sd=whole.sd[0, outputs], extent=whole.extent[0, outputs], formulas=formulas)

    def uncensored(self) -> Self:
        """As if every reading had been seen."""
        bases = (each.base if isinstance(each, Censored) else each for each in self.distributions)
        return replace(self, distributions=tuple(Poisson() if isinstance(each, Poisson) else each for each in bases))

    def log_likelihood(self, predictions: Tensor) -> Tensor:
        return self.log_densities(predictions).sum(-1)

    def log_densities(self, predictions: Tensor) -> Tensor:
        m = predictions.where(self.present, self.values)
        sd = self.at(predictions).sd
        z = self.errors(predictions)[0] / sd
        (terms,) = self._by_kind(lambda each: [each.deviance(m, self.values, z) / 2 + each.normaliser(self.values, sd)])
        return -terms.where(self.present, 0)

    def refitted(self, predictions: Tensor) -> Self:
        """With each estimated level at its maximum likelihood, which expectation-maximisation finds."""
        likelihood = self.at(predictions)
        errors = self.errors(predictions)[0]
        for _ in range(1 if self.is_quadratic or self.levels == 1 else EM_STEPS):
            squares = likelihood._expected_squares(predictions, errors / likelihood.sd)
            likelihood = likelihood._with_variances(squares * likelihood.sd**2)._rescaled(predictions, squares)
        return likelihood

    def refitted_where(self, is_refitted: Tensor, predictions: Tensor) -> Self:
        """The same for the levels of these outputs alone."""
        new = self.refitted(predictions)
        formulas = self.formulas
        if formulas and new.formulas:
            is_chosen = torch.zeros_like(formulas.factor).scatter_add_(1, self.level, is_refitted.double()) > 0
            formulas = replace(formulas, factor=new.formulas.factor.where(is_chosen, formulas.factor))
        return replace(self, sd=new.sd.where(is_refitted, self.sd), formulas=formulas)

    def _rescaled(self, predictions: Tensor, squares: Tensor) -> Self:
        """With the formulas of each level scaled by the root mean of `squares`, and fitted jointly from now on."""
        if self.formulas is None:
            return self
        totals = torch.zeros_like(self.formulas.factor)
        mean = totals.scatter_add(1, self.level, squares) / totals.scatter_add(1, self.level, self.present.double())
        # Sds that are all at their floor say nothing of the factor, so it first lifts one of them that far.
        highest = totals.scatter_reduce(1, self.level, self.formulas.sd(predictions, self.level) / self.floor, "amax")
        ratio = torch.maximum(mean.sqrt() / highest.clamp(max=1), 1 / highest)
        ones = torch.ones_like(self.sd)
        formulas = replace(self.formulas.rescaled(ratio), is_joint=ones[:, :1] > 0, weight=ones, log_weight=ones)
        return replace(self, formulas=formulas).at(predictions)

    def _expected_squares(self, predictions: Tensor, z: Tensor) -> Tensor:
        return self._by_kind(lambda each: [each.expected_square(predictions, self.values, z)])[0]

    def _with_variances(self, variances: Tensor) -> Self:
        """Each level takes the mean of `variances` over its readings."""
        totals = variances.new_zeros(len(variances), self.levels)
        floored = (
            totals.scatter_add(1, self.level, part) for part in (variances, self.floor**2, self.present.double())
        )
        variance, floor, count = floored
        sd = (variance.nan_to_num(math.inf).clamp(floor, MOST_FLOORS**2 * floor) / count).sqrt()
        return replace(self, sd=sd.gather(1, self.level).where(self._has_constant_level, self.sd))

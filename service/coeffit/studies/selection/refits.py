"""Fits of subsets of the terms, without a penalty."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import torch

from coeffit.devices import CPU
from coeffit.job import Job
from coeffit.objective.likelihood import Likelihood
from coeffit.problem.problem import pose
from coeffit.problem.watch import GaveUpError, OutOfTimeError
from coeffit.settings.studies import SELECTION
from coeffit.studies.batch_solver import batch_solver
from coeffit.studies.fitter import Fitter
from coeffit.studies.selection.quadratic import Quadratic
from coeffit_client.errors import InputError
from coeffit_client.model.overrides import override_model
from coeffit_client.requests import FitRequest
from coeffit_client.result import Result


@dataclass(frozen=True, eq=False)
class Refit:
    is_free: np.ndarray
    values: np.ndarray
    log_likelihood: float
    quadratic: Quadratic
    """In all the terms, kept or not."""
    at_centre: float
    """The log-likelihood where `quadratic` was taken."""


class Refitter(ABC):
    names: tuple[str, ...]
    full: Refit
    is_local = False
    """Whether a refit only descends from its start."""

    @abstractmethod
    def refit(self, is_free: np.ndarray, starts: np.ndarray) -> list[Refit]:
        """Both are (subsets, unknowns). A subset that cannot be fitted has the log-likelihood -inf."""


def without(request: FitRequest, names: tuple[str, ...], is_free: np.ndarray, values: np.ndarray) -> FitRequest:
    """With the other terms as constants of 0, and these values as the guesses."""
    declared = request.model.parameters
    guesses = {
        name: float(np.clip(value, declared[name].min, declared[name].max))
        for name, value in compress(zip(names, values, strict=True), is_free)
        if name in declared and (value > 0 or not (declared[name].is_log or declared[name].varies))
    }
    dropped = dict.fromkeys(compress(names, ~is_free), 0.0)
    return replace(request, model=override_model(request.model, constants=dropped, guesses=guesses))


class ByFits(Refitter):
    """Each subset is a fit of its own, which any model allows. The quadratic is always the full fit's."""

    def __init__(self, request: FitRequest, full: Result, fitter: Fitter) -> None:
        self._request = request
        self._fitter = fitter
        saved = full.covariance
        kept = [index for index, name in enumerate(saved.names) if name in request.model.parameters]
        self.names = tuple(saved.names[index] for index in kept)
        covariance = np.array(saved.matrix)[np.ix_(kept, kept)]
        sizes = np.sqrt(np.diag(covariance)).clip(min=1e-300)
        spectrum, vectors = np.linalg.eigh(covariance / sizes / sizes[:, None])
        values = saved.estimates[kept]
        quadratic = Quadratic.of(values, (vectors / np.sqrt(spectrum.clip(min=1e-14))).T / sizes, np.zeros(len(kept)))
        self.full = Refit(
            np.ones(len(kept), dtype=bool), values, full.log_likelihood or 0.0, quadratic, full.log_likelihood or 0.0
        )

    def refit(self, is_free: np.ndarray, starts: np.ndarray) -> list[Refit]:
        return [self._one(*each) for each in zip(is_free, starts, strict=True)]

    def _one(self, is_free: np.ndarray, start: np.ndarray) -> Refit:
        unfitted = replace(self.full, is_free=is_free, values=start, log_likelihood=-np.inf)
        self._fitter.watch.check()
        try:
            result = self._fitter.fit(without(self._request, self.names, is_free, start))
        except InputError:
            return unfitted
        if result.verdict == "failed" or result.log_likelihood is None:
            return unfitted
        found = {name: each.estimate or 0.0 for name, each in result.parameters.items()}
        return replace(
            unfitted,
            values=np.array([found.get(name, 0.0) for name in self.names]),
            log_likelihood=result.log_likelihood,
        )


class ByShooting(Refitter):
    """Levenberg–Marquardt steps on exact solutions, for all the subsets as one batch."""

    is_local = True

    def __init__(self, job: Job, full: Result, fitter: Fitter) -> None:
        self._problem = problem = pose(job.dataset, CPU)
        self._watch = fitter.watch
        self.names = problem.unknowns.names
        values = np.array(full.covariance.estimates)
        self._solver = batch_solver(job.kind, problem, values, fitter.watch, tolerance=1e-5)
        ones = problem.tensor(np.ones((1, len(problem.observations))))
        self._likelihood = Likelihood.of([problem], torch.zeros(1, dtype=torch.long, device=CPU), ones)
        if not self._solver.is_quick:
            raise GaveUpError
        (self.full,) = self.refit(np.ones((1, len(values)), dtype=bool), values[None])

    def _linearised(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The log-likelihoods at the best noise levels, the rows, and their Jacobians."""
        self._watch.check()
        predictions, jacobian = self._solver.predict(values, with_jacobian=True)
        predicted = self._problem.tensor(predictions)
        likelihood = self._likelihood.select(torch.zeros(len(values), dtype=torch.long, device=CPU)).refitted(predicted)
        misfit = likelihood.misfit(predicted)
        weighted = jacobian * misfit.derivative.numpy()[..., None]
        scores = likelihood.log_likelihood(predicted).numpy()
        is_sound = np.isfinite(scores) & np.isfinite(np.square(weighted).sum((1, 2)))
        return np.where(is_sound, scores, -np.inf), misfit.rows.numpy().copy(), weighted

    def refit(self, is_free: np.ndarray, starts: np.ndarray) -> list[Refit]:
        lower, upper = self._problem.unknowns.lower, self._problem.unknowns.upper
        values = np.where(is_free, starts.clip(lower, upper), 0)
        scores, rows, jacobian = self._linearised(values)
        damping = np.full(len(values), 1e-6)
        is_going = np.isfinite(scores)
        for _ in range(SELECTION.most_steps):
            if not (going := np.flatnonzero(is_going)).size:
                break
            gradient = np.vecmat(rows[going], jacobian[going])
            is_held = np.where(gradient > 0, values[going] <= lower, values[going] >= upper) | ~is_free[going]
            scale = ~is_held / np.linalg.norm(jacobian[going], axis=1).clip(min=1e-150)
            scaled = jacobian[going] * scale[:, None]
            matrix = scaled.mT @ scaled + damping[going, None, None] * np.eye(len(lower))
            step = -scale * np.linalg.solve(matrix, (scale * gradient)[..., None])[..., 0]
            trial = np.where(is_free[going], (values[going] + step).clip(lower, upper), 0)
            found = self._linearised(trial)
            is_better = found[0] > scores[going]
            for old, new in zip((values, scores, rows, jacobian), (trial, *found), strict=True):
                old[going[is_better]] = new[is_better]
            damping[going] = np.where(is_better, damping[going] / 10, damping[going] * 20).clip(min=1e-11)
            is_going[going] = -np.vecdot(gradient, step) > SELECTION.least_gain
        return [
            Refit(is_free[i], values[i], score, Quadratic.of(values[i], jacobian[i], rows[i]), score)
            if np.isfinite(score)
            else Refit(is_free[i], values[i], score, Quadratic.of(values[i], np.eye(len(lower)), 0 * lower), score)
            for i, score in enumerate(scores.tolist())
        ]


def refitter(job: Job, full: Result, fitter: Fitter) -> Refitter:
    """By shooting where that reproduces the full fit, as it does not in chaos or where conditions are inferred."""
    request, model = job.request, job.request.model
    # The bound model also has a field for each condition that is inferred.
    has_penalty = (
        job.dataset.system.model.fields or model.varying or any(each.prior for each in model.parameters.values())
    )
    if not (has_penalty or request.options.physics_weight or full.covariance.by_experiment):
        try:
            shooting = ByShooting(job, full, fitter)
            if shooting.full.log_likelihood > (full.log_likelihood or 0.0) - 1:
                return shooting
        except OutOfTimeError:
            raise
        except (GaveUpError, InputError):
            pass
    return ByFits(request, full, fitter)

"""Trust-region Gauss–Newton steps for a network with no weights. Each element ends or starts anew by itself.

    δ = argmin ‖r + J·δ‖² subject to ‖δ‖ ≤ Δ,    δ = −(JᵀJ + μ·I)⁻¹·Jᵀr

in the transformed coordinates. Newton's method on 1/‖δ(μ)‖ = 1/Δ gives μ, as in SciPy's `least_squares`. There is no
least damping, so a step keeps its length on a plateau. An unknown that is pressed against a bound is held, and the step
is cut off at the others. A refused step gets one second-order correction, for the part of r that the Jacobian missed.

A step costs one solve with sensitivities. The elements are small, so their algebra is done in NumPy on the host.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from coeffit.networks.eliminated import EliminatedNetwork
from coeffit.networks.radau.network import LEAST_TOLERANCE
from coeffit.objective.likelihood import Likelihood
from coeffit.optimise.record import STOP_REASONS, Group, StageRecord
from coeffit.optimise.state import SolverState
from coeffit.problem.watch import Watch
from coeffit.settings.shooting import TRUST_REGION


class TrustRegion:
    """Arrays have a row for each element. The score is the log-likelihood with priors."""

    def __init__(self, solver_state: SolverState, refits_noise: bool) -> None:
        """The network's unknowns and tolerances are the first. With `refits_noise`, noise levels are profiled out."""
        assert isinstance(solver_state.network, EliminatedNetwork)
        self._state = solver_state
        self.solver = solver_state.network.solver
        self._constraints = solver_state.network.constraints
        self._refits_noise = refits_noise
        transform = solver_state.transform
        self._lower, self._upper = (_array(transform.coordinates(each)) for each in (transform.lower, transform.upper))
        self._is_fixed = _array(solver_state.is_fixed)
        self.tolerances = solver_state.network.tolerances
        self.values = _array(solver_state.network.unknowns).copy()
        self.scales_sds = np.zeros(len(self.values), dtype=bool)
        """Whether each sd formula is scaled to its best size, whatever its parameters' bounds and priors say."""
        self.absorbed = self.values.copy()
        """The values with that scaling moved into those parameters, as far as their bounds allow."""
        elements, predictions = solver_state.likelihood.values.shape
        self.scores = np.full((elements, TRUST_REGION.recent_steps + 1), -math.inf)
        """After each of the last steps, the latest first."""
        self.steps = np.zeros(elements, dtype=int)
        self.radius = np.full(elements, TRUST_REGION.first_radius)
        self.signal_to_noise = np.ones(elements)
        self.jacobian = np.zeros((elements, predictions, self.values.shape[1]))
        """Of the weighted rows, in the transformed coordinates."""
        self._of_constraints = np.zeros_like(self._constraints(self.values, np.arange(elements))[1])
        self.predicted_gain = np.ones(elements)
        self._trial = self.values.copy()
        self._predictions, self._weights, self._change, self._missed = np.zeros((4, elements, predictions))
        self._coordinates, self._gradient, self._prior_curvature = np.zeros((3, *self.values.shape))
        self._length = np.ones(elements)
        self._is_corrected = np.zeros(elements, dtype=bool)

    @property
    def score(self) -> np.ndarray:
        return self.scores[:, 0]

    @property
    def recent_gain(self) -> np.ndarray:
        """Infinite at first, and NaN where the equations had no solution at the start."""
        return np.asarray(self.score - self.scores[:, -1])

    def is_stationary(self, gain: float) -> np.ndarray:
        """Whether even a long step would gain less than this."""
        return np.asarray((self.predicted_gain < gain) & (self.radius >= TRUST_REGION.first_radius / 2))

    def fine_tolerance(self) -> np.ndarray:
        return np.asarray(
            (TRUST_REGION.fine_share / self.signal_to_noise).clip(LEAST_TOLERANCE, TRUST_REGION.fine_tolerance)
        )

    def begin(self, elements: np.ndarray | int, values: np.ndarray) -> None:
        """Their next step only evaluates these values."""
        self._trial[elements] = self.values[elements] = self.absorbed[elements] = values
        self.scores[elements] = -math.inf
        self.steps[elements] = 0
        self.radius[elements] = TRUST_REGION.first_radius

    def step(self, elements: np.ndarray) -> None:
        """For those with these indices."""
        self._try(elements)
        self._propose(elements)

    def shift(self, shifts: np.ndarray, damping: np.ndarray) -> None:
        """Begin again with fixed unknowns moved by `shifts`, and the others along the tangent of the optimum."""
        everyone = np.arange(len(self.values))
        self._try(everyone)
        normal = self._normal_matrix(everyone)
        is_free = ~self._is_fixed & (self._lower < self._coordinates) & (self._coordinates < self._upper)
        matrix = normal * is_free[:, None] * is_free[..., None]
        matrix += (damping + 1e-14 * matrix.max((1, 2)))[:, None, None] * np.eye(shifts.shape[1])
        following = -np.linalg.solve(matrix, np.matvec(normal, shifts)[..., None] * is_free[..., None])[..., 0]
        longest = TRUST_REGION.largest_radius * np.abs(shifts).max(1, keepdims=True, initial=1)
        following /= np.maximum(np.linalg.norm(following, axis=1, keepdims=True) / longest, 1)
        self.begin(everyone, self._moved(shifts + following))

    def write_back(self) -> None:
        self._state.network.unknowns.copy_(self.solver.problem.tensor(self.values))

    def _try(self, elements: np.ndarray) -> None:
        state = self._state
        tensor = self.solver.problem.tensor
        found = self._predictions.copy()
        found[elements], jacobian = self.solver.predict(self._trial[elements], self.tolerances[elements], True)
        predictions = tensor(found)
        trial = tensor(self._trial)
        likelihood = state.likelihood
        if self._refits_noise:
            likelihood = _refitted(likelihood, predictions, tensor(self.scales_sds))
        misfit = likelihood.misfit(predictions)
        priors = state.prior_terms(trial)
        fit = likelihood.log_likelihood(predictions) if self._refits_noise else -misfit.deviance / 2
        weights = _array(misfit.derivative.expand_as(predictions))[elements]
        jacobian *= weights[..., None]
        derivative = _array(state.transform.derivative(trial))[elements, None]
        jacobian *= derivative
        constraints, of_constraints = self._constraints(self._trial[elements], elements)
        score = _array(fit - priors.loss / 2)[elements] - np.vecdot(constraints, constraints) / 2
        score[~np.isfinite(score + np.vecdot(jacobian, jacobian).sum(1))] = -math.inf

        before = self.score[elements]
        is_better = score > before
        self._resize(elements, (score - before) / self.predicted_gain[elements], np.isfinite(score))
        missed = (found - self._predictions) * self._weights - self._change
        self._missed = np.where(self._is_corrected[:, None], missed, 0)
        # A step that promised much and was refused shows only that the radius is too large.
        counts = (
            is_better
            | (self.predicted_gain[elements] < TRUST_REGION.least_gain)
            | (self.radius[elements] < TRUST_REGION.least_radius)
        )
        latest = np.column_stack([np.maximum(score, before), self.scores[elements, :-1]])
        self.scores[elements[counts]] = latest[counts]
        self.steps[elements] += 1

        taken = elements[is_better]
        self.values[taken] = self._trial[taken]
        absorbed = likelihood.formulas.absorbed(trial) if likelihood.formulas else trial
        self.absorbed[taken] = _array(absorbed.clamp(state.transform.lower, state.transform.upper))[taken]
        self.jacobian[taken] = jacobian[is_better]
        self._predictions[taken] = found[taken]
        self._weights[taken] = weights[is_better]
        self._coordinates[taken] = _array(priors.coordinates)[taken]
        self._gradient[taken] = (
            np.vecmat(_array(misfit.rows)[taken], self.jacobian[taken]) + _array(priors.gradient)[taken]
        )
        self._of_constraints[taken] = (of_constraints * derivative)[is_better]
        self._gradient[taken] += np.vecmat(constraints[is_better], self._of_constraints[taken])
        self._prior_curvature[taken] = _array(priors.curvature)[taken]
        excess = (misfit.deviance / likelihood.count).clamp(min=1).sqrt()
        self.signal_to_noise[taken] = _array(likelihood.signal_to_noise / excess)[taken]

    def _resize(self, elements: np.ndarray, ratio: np.ndarray, is_solved: np.ndarray) -> None:
        radius = self.radius[elements]
        length = self._length[elements]
        was_corrected = self._is_corrected[elements]
        is_corrected = is_solved & (ratio <= 0) & ~was_corrected
        is_first = self.steps[elements] == 0
        grown = np.where(
            (ratio > TRUST_REGION.good_ratio) & ~was_corrected,
            (2 * length).clip(radius, TRUST_REGION.largest_radius),
            radius,
        )
        self.radius[elements] = np.where(
            is_first | is_corrected, radius, np.where(ratio > TRUST_REGION.poor_ratio, grown, TRUST_REGION.cut * length)
        )
        self._is_corrected[elements] = is_corrected

    def _normal_matrix(self, elements: np.ndarray) -> np.ndarray:
        jacobian = self.jacobian[elements]
        normal = jacobian.mT @ jacobian + self._prior_curvature[elements, None] * np.eye(jacobian.shape[2])
        if self._of_constraints.size:
            normal += self._of_constraints[elements].mT @ self._of_constraints[elements]
        return np.asarray(normal)

    def _propose(self, elements: np.ndarray) -> None:
        jacobian = self.jacobian[elements]
        gradient = self._gradient[elements]
        lowest = (self._lower - self._coordinates)[elements]
        highest = (self._upper - self._coordinates)[elements]
        is_free = ~self._is_fixed[elements] & np.where(gradient > 0, lowest < 0, highest > 0)
        normal = self._normal_matrix(elements)
        curvatures, axes = np.linalg.eigh(normal * is_free[:, None] * is_free[..., None])
        axes *= is_free[..., None]
        curvatures = curvatures.clip(min=0) + 1e-15 * curvatures[:, -1:] + 1e-100
        slopes = np.vecmat(gradient, axes)
        damped = curvatures + _multiplier(curvatures, slopes, self.radius[elements, None])
        step = -np.matvec(axes, slopes / damped)
        length = np.linalg.norm(step, axis=1)

        correction = -np.matvec(axes, np.vecmat(np.vecmat(self._missed[elements], jacobian), axes) / damped)
        size = np.linalg.norm(correction, axis=1)
        # A shorter step needs a correction that is shorter by the square.
        share = np.where(size <= TRUST_REGION.longest_correction * length, 1, TRUST_REGION.cut)
        correction = np.where((size * share <= TRUST_REGION.longest_correction * length)[:, None], correction, 0)
        step = (share[:, None] * step).clip(lowest, highest)
        self._length[elements] = share * length
        self.radius[elements] = np.where(share < 1, share * length, self.radius[elements])
        self._change[elements] = np.matvec(jacobian, step)
        self.predicted_gain[elements] = np.abs(np.vecdot(step, gradient + np.matvec(normal, step) / 2)) + 1e-12
        steps = np.zeros_like(self.values)
        steps[elements] = step + share[:, None] ** 2 * correction
        self._trial[elements] = self._moved(steps)[elements]

    def _moved(self, steps: np.ndarray) -> np.ndarray:
        tensor = self.solver.problem.tensor
        return _array(self._state.transform.moved(tensor(self.values), tensor(steps)))


def _multiplier(curvatures: np.ndarray, slopes: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """μ, from below, where no single direction's step is longer than the radius."""
    multiplier = (np.abs(slopes) / radius - curvatures).max(1, keepdims=True, initial=0)
    for _ in range(4):
        squares = np.square(slopes / (curvatures + multiplier))
        total = squares.sum(1, keepdims=True)
        slope = (squares / (curvatures + multiplier)).sum(1, keepdims=True)
        multiplier = np.fmax(multiplier + (np.sqrt(total) / radius - 1) * total / slope, 0)
    return np.asarray(multiplier)


def _refitted(likelihood: Likelihood, predictions: Tensor, scales_sds: Tensor) -> Likelihood:
    """`scales_sds` is (elements,), 1 or 0."""
    if not (formulas := likelihood.formulas):
        return likelihood.refitted(predictions)
    found = replace(likelihood, formulas=replace(formulas, power=formulas.power * scales_sds[:, None]))
    found = found.refitted(predictions)
    return replace(found, formulas=found.formulas and replace(found.formulas, power=formulas.power))


def _array(values: Tensor) -> np.ndarray:
    return values.cpu().numpy()


def descend(region: TrustRegion, steps: int, gain: float, watch: Watch, aim: ArrayLike = math.inf) -> np.ndarray:
    """Step each element until it has less than this to gain, or is that near the score that it aims at.

    Returns (elements,): whether it got there.
    """
    is_converged = np.zeros(len(region.values), dtype=bool)
    going = np.arange(len(region.values))
    try:
        for _ in range(steps + 1):
            watch.check()
            region.step(going)
            is_converged = (region.recent_gain < gain) | (region.is_stationary(gain) & np.isfinite(region.score))
            is_converged |= np.abs(region.score - aim) < gain
            if not len(going := np.flatnonzero(~is_converged & np.isfinite(region.score))):
                break
    finally:
        region.write_back()
    return is_converged


def converge(solver_state: SolverState, tightening: float, watch: Watch) -> Group:
    """Train every element to the end, at the fine tolerance times `tightening`."""
    region = TrustRegion(solver_state, refits_noise=True)
    descend(region, 0, 0.0, watch)
    region.tolerances[:] = (tightening * region.fine_tolerance()).clip(min=LEAST_TOLERANCE)
    region.begin(np.arange(len(solver_state)), region.values)
    is_converged = descend(region, TRUST_REGION.most_steps, TRUST_REGION.least_gain / TRUST_REGION.recent_steps, watch)
    return finished(solver_state, np.where(is_converged, *map(STOP_REASONS.index, ("converged", "stalled"))))


def finished(solver_state: SolverState, stopped: np.ndarray) -> Group:
    """With the noise levels and the record that go with the unknowns. `stopped` is as in `StageRecord`."""
    network = solver_state.network
    predictions, _, constraints = network.forward(network.weights, network.unknowns)
    solver_state.likelihood = _refitted(solver_state.likelihood, predictions, torch.zeros_like(solver_state.damping))
    priors = solver_state.prior_terms(network.unknowns).loss + constraints.square().sum(1)
    score = solver_state.likelihood.log_likelihood(predictions) - priors / 2
    reasons = torch.as_tensor(stopped, device=score.device).where(score.isfinite(), STOP_REASONS.index("diverged"))
    is_converged = reasons == STOP_REASONS.index("converged")
    record = replace(
        StageRecord.blank(solver_state),
        log_posterior=score.nan_to_num(-math.inf, -math.inf, -math.inf),
        is_settled=is_converged,
        penalty=torch.zeros_like(score),
        settled_weight=solver_state.physics_weight,
        is_fine=score.isfinite(),
        is_converged=is_converged,
        stopped=reasons,
    )
    return Group(solver_state, record)

"""Wald and profile intervals for the unknowns, and their practical identifiability.

An interval is θ ± t·stderr where the likelihood is nearly quadratic, and otherwise where the profile's √D is under t.

Source: Raue et al., Bioinformatics 25 (2009) 1923–1929.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from coeffit.inference.conditional_profiles import conditional_profiles
from coeffit.inference.information import FisherInformation, Response, fisher_information
from coeffit.inference.noise.sandwich import Sandwich
from coeffit.inference.noise.screening import screen
from coeffit.inference.profile_branch import ProfileBranch
from coeffit.inference.profiles import Target, for_profiling, profile
from coeffit.linalg.arrow_svd import expanded
from coeffit.multistart.outcome import BestFits
from coeffit.objective.residuals import FitResiduals
from coeffit.objective.transform import KNEE, ParameterTransform
from coeffit.problem.batched import Stackable
from coeffit.problem.draws import guesses
from coeffit.problem.initial_guess import InitialGuess
from coeffit.problem.problem import Problem
from coeffit.problem.quick import norms
from coeffit.problem.watch import Watch
from coeffit.settings.uncertainty import PROFILES, UNCERTAINTY


@dataclass(frozen=True, eq=False)
class Uncertainty(Stackable):
    """Arrays run over the unknowns. A stack of fits has no profiles."""

    problem: Problem
    values: np.ndarray
    fisher: FisherInformation
    sandwich: Sandwich
    drift: np.ndarray
    """What a network that cannot be exact adds to the error, as one more direction."""
    branches: dict[int, tuple[ProfileBranch, ProfileBranch]]
    first_knee: np.ndarray
    """That of the transform under which the fit was trained."""

    @cached_property
    def knee(self) -> np.ndarray:
        """Of the transform for profiles. The first guess at a parameter's size can be decades too large."""
        errors = np.hypot(self.stderr, norms(self.fisher.null_space))
        knee = np.maximum(KNEE * np.abs(self.values), errors).clip(1e-9 * self.first_knee, self.first_knee)
        return np.where(self._is_parameter & (self.values != 0), knee, self.first_knee)

    @cached_property
    def derivative(self) -> np.ndarray:
        """The size of one unit of its coordinates."""
        return np.where(self._is_parameter, np.hypot(self.values, self.knee), self.fisher.derivative)

    @property
    def _is_parameter(self) -> np.ndarray:
        return np.arange(len(self.problem.unknowns)) < self.problem.unknowns.parameter_count

    @cached_property
    def factor(self) -> np.ndarray:
        """(unknowns, directions): its product with its transpose is the covariance to quote."""
        return np.concatenate([self.drift[..., None], self.sandwich.factor], -1)

    @cached_property
    def reach(self) -> np.ndarray:
        """The same, with each direction as long as half a 95% interval."""
        drift = self.sandwich.least_quantile[..., None] * self.drift
        return np.concatenate([drift[..., None], self.sandwich.reach], -1)

    @cached_property
    def half_width(self) -> np.ndarray:
        """Of the 95% interval, to first order."""
        return norms(self.reach)

    @property
    def quantile(self) -> float:
        """The largest half-width in standard errors, for where one figure must serve all the unknowns."""
        return float(self._quantile)

    @cached_property
    def _quantile(self) -> np.ndarray:
        ratios = self.half_width / np.where(self.stderr > 0, self.stderr, np.inf)
        return np.asarray(np.maximum(ratios.max(-1, initial=0), self.sandwich.least_quantile))

    @cached_property
    def stderr(self) -> np.ndarray:
        return norms(self.factor)

    @cached_property
    def stderr_iid(self) -> np.ndarray:
        return norms(self.fisher.determined)

    @cached_property
    def is_null(self) -> np.ndarray:
        return self.fisher.has_null_component(self.derivative)

    @cached_property
    def thresholds(self) -> np.ndarray:
        """√D at the ends of each interval. Widening an error bar raises it in proportion."""
        is_known = ~self.is_null & (self.stderr_iid > 0)
        typical = np.full(len(is_known), self.quantile * self.sandwich.inflation_factor)
        return np.asarray(np.divide(self.half_width, self.stderr_iid, out=typical, where=is_known))

    @cached_property
    def _marginal_intervals(self) -> np.ndarray:
        """(unknowns, 2): from each one's own profile, or else to first order."""
        ends = self.values[..., None] + np.where(self.is_null, np.inf, self.half_width)[..., None] * (-1, 1)
        for index, branches in self.branches.items():
            with np.errstate(over="ignore"):
                low, high = self.knee[index] * np.sinh([branch.end for branch in branches])
            ends[index] = min(low, self.values[index]), max(high, self.values[index])
        unknowns = self.problem.unknowns
        return np.asarray(ends.clip(unknowns.lower[:, None], unknowns.upper[:, None]))

    @cached_property
    def _is_open(self) -> np.ndarray:
        """Whether the data leave each one's own interval open, or leave it to a bound to close it."""
        unknowns = self.problem.unknowns
        with np.errstate(invalid="ignore"):
            width = np.diff(self._marginal_intervals)[..., 0]
            room = unknowns.upper - unknowns.lower
            is_open = np.isinf(width) | (width > UNCERTAINTY.across_share * room)
        near, far = np.moveaxis(np.sort(self._marginal_intervals * np.sign(self.values)[..., None]), -1, 0)
        # One that is on its lower bound for all that the data can see is no factor above it.
        is_open |= (
            (near > 0)
            & ~self.is_on_bound[..., 0, :]
            & (np.minimum(np.abs(self.values) / near, far / np.abs(self.values)) > math.exp(UNCERTAINTY.open_width))
        )
        is_unprofiled = np.array([index not in self.branches for index in range(len(unknowns))], dtype=bool)
        is_open |= is_unprofiled & (self.half_width > UNCERTAINTY.open_width * self.derivative)
        for index in self.branches.keys() & np.flatnonzero(self.is_null):
            is_open[index] |= not all(
                branch.is_closed and not self._meets_bound(branch) for branch in self.branches[index]
            )
        return np.asarray(is_open)

    def _meets_bound(self, branch: ProfileBranch) -> bool:
        """Whether a partner in a null direction has reached a bound, so that the rise is not the data's doing."""
        unknowns = self.problem.unknowns
        mine = branch.columns
        is_on_bound = (branch.points[-1] == unknowns.lower[mine]) | (branch.points[-1] == unknowns.upper[mine])
        return bool((is_on_bound & self.is_null[mine]).any())

    @cached_property
    def _valleys(self) -> np.ndarray:
        """(unknowns, 3): the intervals with what open parameters' profiles add, and 1 for those that move with them.

        Where such a profile has the deviance d, another unknown can lie a further √(threshold² − d) conditional
        standard errors from its value there. In a quadratic likelihood, that gives back the first-order interval.
        """
        ends = self._marginal_intervals.copy()
        is_coupled = np.zeros(self.values.shape, dtype=bool)
        everyone = np.arange(len(self.values))
        for index in self.branches.keys() & np.flatnonzero(self._is_open | self.is_null):
            errors = self._error_given(index)
            # One that shrinks to zero as the other grows moves by a large factor, though by less than its error bar.
            knee = np.minimum(self.knee, np.maximum(KNEE * np.abs(self.values), errors)).clip(1e-9 * self.knee)
            origin = np.arcsinh(self.values / knee)
            moves = np.zeros(len(self.values))
            for branch in (branch for branch in self.branches[index] if branch.points):
                mine = everyone[branch.columns]
                points = np.array(branch.points)
                room = self.thresholds[mine] ** 2 - np.square(branch.signed_roots[1:])[:, None]
                slack = np.sqrt(room.clip(min=0)) * errors[mine] * ~np.isin(mine, list(self.branches))
                ends[mine, 0] = np.minimum(ends[mine, 0], (points - slack).min(0, initial=np.inf, where=room >= 0))
                ends[mine, 1] = np.maximum(ends[mine, 1], (points + slack).max(0, initial=-np.inf, where=room >= 0))
                farthest = np.vstack([self.values[mine], points])[np.array(branch.signed_roots) <= branch.threshold][-1]
                moves[mine] += branch.sign * (np.arcsinh(farthest / knee[mine]) - origin[mine])
            is_coupled |= self._is_open[index] & (
                np.abs(moves) > np.maximum(UNCERTAINTY.coupled_distance, 5 * errors / np.hypot(self.values, knee))
            )
        return np.concatenate([ends, is_coupled[..., None]], -1)

    @cached_property
    def intervals(self) -> np.ndarray:
        """(unknowns, 2), inside the bounds."""
        unknowns = self.problem.unknowns
        ends = self._valleys[..., :2].clip(unknowns.lower[:, None], unknowns.upper[:, None])
        bounds = np.column_stack([unknowns.lower, unknowns.upper])
        return np.where(np.abs(ends - bounds) < 1e-9 * self.fisher.derivative[..., None], bounds, ends)

    @cached_property
    def is_unidentifiable(self) -> np.ndarray:
        """Whether each is unidentifiable: its interval is open, or it moves along the valley of one that is."""
        is_unidentifiable = self._is_open | (self._valleys[..., 2] > 0)
        is_unidentifiable[..., self.problem.unknowns.scalar_count :] = False
        return np.asarray(is_unidentifiable)

    @cached_property
    def error_bars(self) -> np.ndarray:
        """`stderr`, or the interval's half-width over the quantile where the information misleads, or NaN."""
        halves = np.diff(self.intervals)[..., 0] / 2
        misleads = self.is_null | (halves > UNCERTAINTY.profile_ratio * self.half_width)
        # A first-order error that is large already says that the parameter is ill determined.
        misleads &= self.is_null | np.isfinite(halves) | (self.half_width < UNCERTAINTY.curved_width * self.derivative)
        # To first order, a partner on its bound can go on past it, and carry this one much further than the data allow.
        for index, branches in self.branches.items():
            if all(branch.is_closed for branch in branches) and not self.is_unidentifiable[index]:
                misleads[index] |= UNCERTAINTY.profile_ratio * halves[index] < self.half_width[index]
        from_interval = np.where(self.is_unidentifiable, np.nan, halves / self._quantile[..., None])
        return np.where(misleads, from_interval, self.stderr)

    @cached_property
    def parabolas(self) -> np.ndarray:
        """How far out the information puts the ends of each parameter's interval, in transformed coordinates."""
        count = self.problem.unknowns.parameter_count
        return np.where(self.is_null, np.inf, self.half_width / self.derivative)[..., :count]

    @cached_property
    def needs_profile(self) -> np.ndarray:
        """Whether each parameter's quadratic approximation is in doubt."""
        unknowns = self.problem.unknowns
        leverage = self.fisher.leverage
        # The maximum-likelihood estimate of an sd is too small, by p/√(2n) standard errors. A profile allows for that.
        bias = leverage.sum(-1, keepdims=True) / math.sqrt(2 * leverage.shape[-1])
        # Where several parameters share a level, they also set the readings' weights, which so few readings leave open.
        levels = [each.level for each in self.problem.system.noise_parameters.values()]
        is_exposed = unknowns.is_noise[: unknowns.parameter_count] | (len(set(levels)) < len(levels))
        is_biased = is_exposed & (bias > UNCERTAINTY.slight_bias)
        return np.asarray((self.parabolas > UNCERTAINTY.curved_width) | is_biased)

    @cached_property
    def is_on_bound(self) -> np.ndarray:
        """(2, unknowns): on the lower and on the upper."""
        bounds = np.array([self.problem.unknowns.lower, self.problem.unknowns.upper])
        near = 1e-3 * np.minimum(self.stderr, self.fisher.derivative)
        return np.asarray(np.abs(self.values[..., None, :] - bounds) <= near[..., None, :])

    def inside(self) -> np.ndarray:
        """(points, unknowns): the answer, and where the profiles of the whole problem are inside their intervals."""
        branches = [branch for pair in self.branches.values() for branch in pair if isinstance(branch.columns, slice)]
        limit = float(self.thresholds.min(initial=np.inf))
        points = (
            point
            for s in branches
            for point, signed_root in zip(s.points, s.signed_roots[1:], strict=True)
            if signed_root <= limit
        )
        return np.array([self.values, *points])

    @cached_property
    def second_minima(self) -> list[ProfileBranch]:
        """The profiles that fell again on their way out, the deepest first."""
        fallen = (
            branch for branches in self.branches.values() for branch in branches if branch.second_deviance < math.inf
        )
        return sorted(fallen, key=lambda branch: branch.second_deviance)

    def _error_given(self, index: int) -> np.ndarray:
        """The textbook errors, were one unknown known."""
        if self.is_null[index]:
            return self.stderr_iid
        owners = self.problem.unknowns.owners
        factor = expanded(self.fisher.determined, self.fisher.compressed, owners == owners[index])
        along = factor[index] / np.linalg.norm(factor[index])
        return np.asarray(np.linalg.norm(factor - np.outer(factor @ along, along), axis=1))

    def among(self, directions: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Some unknowns' rows, in columns whose products give their covariance."""
        return expanded(directions[chosen], self.fisher.compressed, self.problem.unknowns.owners[chosen])

    def unidentifiable_directions(self, among: np.ndarray) -> np.ndarray:
        """(those unknowns, directions): how they can move together without the data objecting."""
        derivative = self.fisher.derivative[among, None]
        reach = np.hstack([self.among(self.fisher.null_errors, among), self.among(self.factor, among)]) / derivative
        directions, sizes, _ = np.linalg.svd(reach, full_matrices=False)
        return np.asarray(derivative * directions[:, : max(1, np.sum(sizes > min(1.0, 0.3 * sizes[0])))])


def assess(
    best_fits: BestFits, is_traced: bool, watch: Watch, is_profiled: bool = True
) -> tuple[list[Uncertainty], Response]:
    answers = best_fits.solver_state
    fishers, response = fisher_information(answers, best_fits.problems)
    if any(each.null_space.size for each in fishers) and (knee := _unguessed_knee(best_fits)) is not None:
        answers.transform = replace(answers.transform, knee=knee)
        fishers, response = fisher_information(answers, best_fits.problems)
    values, drifts, knees = (
        each.cpu().numpy()
        for each in (answers.network.unknowns, best_fits.answers.record.drift, answers.transform.knee)
    )
    found = _unprofiled(best_fits.residuals(), fishers, values, drifts, knees)
    targets = [_targets(each, is_traced, answers.network.schedule.is_exact) for each in found]
    if not (is_profiled and any(targets)):
        return found, response
    watch.report("profiling", 0.9)
    refit = for_profiling(best_fits.answers, fishers, np.array([each.knee for each in found]))
    conditional = [
        conditional_profiles(refit, m, each.problem, each.fisher, targets[m], watch) for m, each in enumerate(found)
    ]
    left = [
        {i: each for i, each in of_fit.items() if i not in done}
        for of_fit, done in zip(targets, conditional, strict=True)
    ]
    whole = profile(refit, left, watch)
    return [
        replace(each, branches=dict(sorted((conditional[m] | whole[m]).items()))) if targets[m] else each
        for m, each in enumerate(found)
    ], response


def _unguessed_knee(best_fits: BestFits) -> Tensor | None:
    """At least that of a fit with no guesses, or None if it is so already.

    Under a guess that is far too small, a unit of its coordinate has no effect, and would be taken as null.
    """
    problem = best_fits.problems[0]
    transform = best_fits.solver_state.transform
    if problem.system.model.space or not guesses(problem):
        return None
    sizes = InitialGuess(best_fits.problems).sizes({})
    scale = np.zeros(transform.knee.shape)
    for symbol, columns in problem.unknowns.parameters.items():
        scale[:, columns] = sizes[symbol.name][:, None]
    scale = scale.clip(max=np.maximum(-problem.unknowns.lower, problem.unknowns.upper))
    knee = ParameterTransform.of(problem, problem.tensor(scale)).knee
    return knee.maximum(transform.knee) if (knee > transform.knee).any() else None


def _unprofiled(
    residuals: Sequence[FitResiduals],
    fishers: Sequence[FisherInformation],
    values: np.ndarray,
    drifts: np.ndarray,
    knees: np.ndarray,
) -> list[Uncertainty]:
    found = {}
    for fits, fisher, sandwich in screen(residuals, fishers):
        stack = Uncertainty(
            sandwich.noise.whitened.problem, values[fits], fisher, sandwich, drifts[fits], {}, knees[fits]
        )
        if isinstance(fits, int):
            found[fits] = stack
            continue
        stack.worked_out("error_bars", "stderr_iid", "needs_profile", "is_on_bound")
        sandwich.noise.worked_out("is_outlier")
        for row, fit in enumerate(fits):
            own = sandwich.take(row, noise=sandwich.noise.take(row, whitened=residuals[fit]))
            found[fit] = stack.take(row, problem=residuals[fit].problem, fisher=fishers[fit], sandwich=own)
    return [found[fit] for fit in range(len(fishers))]


def _targets(found: Uncertainty, is_traced: bool, is_exact: bool) -> dict[int, Target]:
    """The parameters whose quadratic approximation is in doubt, or all of them if they are to be traced."""
    if not (is_traced or (is_exact and found.needs_profile.any())):
        return {}
    count = found.problem.unknowns.parameter_count
    parabolas = found.parabolas
    is_wanted = (is_traced | found.needs_profile) & (parabolas > 0) & math.isfinite(found.quantile)
    if not is_exact or found.is_null[:count].sum() > UNCERTAINTY.most_in_null_space:
        is_wanted &= ~found.is_null[:count]
    least_steps = (0.2 * found.stderr / found.derivative).clip(1e-5, 2e-3)[:count] * (
        parabolas > PROFILES.uninformative_distance
    )
    return {
        index: Target(found.thresholds[index], parabolas[index], is_traced, least_steps[index])
        for index in np.flatnonzero(is_wanted).tolist()
    }

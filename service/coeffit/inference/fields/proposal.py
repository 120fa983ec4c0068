"""The choice of a field's basis and prior by marginal likelihood, on the linearised fit, in a finer trial basis.

Source: the manual of R's package mgcv, Adaptive smooths in GAMs.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.polynomial import Polynomial

from coeffit.inference.fields.evidence import Candidate, Evidence, Posterior
from coeffit.inference.fields.monotone import directions
from coeffit.inference.fields.regression import Regression, linearised
from coeffit.model.field import Field, FieldBasis
from coeffit.model.splines import DEGREE, MOST_WEIGHTS, Splines
from coeffit.model.tanh_layer import COUNTS, TanhLayer
from coeffit.networks.galerkin.network import GalerkinNetwork
from coeffit.objective.residuals import FitResiduals
from coeffit.optimise.state import SolverState
from coeffit.problem.problem import Problem
from coeffit.settings.fields import FIELDS


@dataclass(frozen=True)
class Proposal:
    bases: Mapping[str, FieldBasis]
    penalties: Mapping[str, np.ndarray]
    """Each weight's prior precision."""
    cost: float
    """In deviance, for the freedom that its roughness has to vary."""
    capped: tuple[str, ...]
    """The fields that would have had more weights."""


@dataclass(frozen=True)
class Finding:
    proposal: Proposal | None
    """None if the present fields are about as likely as any."""
    trials: Mapping[str, FieldBasis]
    best: Candidate


def most_weights(problem: Problem, field: Field) -> int:
    """A step's work grows as experiments × weights², and all the fields' weights are solved for together."""
    system = problem.system
    most = MOST_WEIGHTS
    if system.model.space and len(field.domain) == 1:
        most = FIELDS.most_pde_time_weights if system.time in field.domain else FIELDS.most_pde_weights
    load = max(len(problem.dataset.experiments) * len(problem.unknowns.fields) / 4, 1)
    return int(most / math.sqrt(load))


def examine(element: SolverState, residuals: FitResiduals, cost: float) -> Finding:
    """`cost` is that of the proposal that the element was trained on."""
    problem = residuals.problem
    fields = residuals.problem.unknowns.fields
    has_pattern = residuals.is_serial()
    trials = {name: _trial_basis(problem, field, has_pattern) for name, field in fields.items()}
    regression, changes = linearised(element, residuals, trials)
    penalty, values = (each[0].cpu().numpy() for each in (element.priors.penalty, element.network.unknowns))
    held_factors = {name: _prior_factor(penalty[field.columns]) for name, field in fields.items()}
    if isinstance(element.network, GalerkinNetwork):
        held_factors |= {
            name: np.pad(each, ((1, 0), (0, 0))) for name, each in element.network.prior_factors[0].items()
        }
    present_factors = {name: changes[name] @ factor for name, factor in held_factors.items()}
    factors = {
        n: each.ramps if isinstance(each, Splines) else _prior_factor(each.curvature) for n, each in trials.items()
    }
    factors |= {name: held_factors[name] for name, field in fields.items() if field.is_inferred}
    present = regression.through(present_factors)
    finer = regression.through(factors)

    # While training still chooses the smoothness, it is right for white noise, as far as its range goes.
    held = Evidence(present).even(0)[0] if element.priors.fields else _as_held(present)
    to_beat = held.deviance + cost
    best = _likeliest(finer, trials)
    if (has_pattern or best.score < to_beat - FIELDS.least_improvement) and (serial := _serial_noise(present)):
        correlated = _as_held(present.whitened(*serial))
        if correlated.deviance + FIELDS.serial_noise_cost < held.deviance:
            held = correlated
            to_beat = correlated.deviance + cost + FIELDS.serial_noise_cost
        best = min(
            best, _likeliest(finer.whitened(*serial), trials, FIELDS.serial_noise_cost), key=lambda each: each.score
        )

    means = zip(
        _by_field(held.mean, present_factors), _by_field(best.posterior.mean, factors), fields.items(), strict=True
    )
    has_moved = any(
        _departure(trials[name], factors[name] @ new - present_factors[name] @ old)
        > FIELDS.negligible_change * _departure(trials[name], changes[name] @ values[field.columns])
        for old, new, (name, field) in means
    )
    is_better = has_moved and best.score < to_beat - FIELDS.least_improvement
    # Only a spline can be kept monotone.
    is_better |= any(not isinstance(fields[name].basis, Splines) for name in directions(problem))
    return Finding(_proposal(problem, trials, best) if is_better else None, trials, best)


def _by_field(values: np.ndarray, factors: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    return np.split(values, np.cumsum([factor.shape[1] for factor in factors.values()])[:-1])


def _departure(basis: FieldBasis, weights: np.ndarray) -> float:
    """From the nearest plane: the most for a spline, and otherwise the root mean square."""
    if isinstance(basis, Splines):
        return float(np.abs(weights - Polynomial.fit(basis.samples, weights, 1)(basis.samples)).max())
    return float(np.linalg.norm(weights[basis.curvature > 0]))


def _trial_basis(problem: Problem, field: Field, has_pattern: bool) -> FieldBasis:
    """Twice as fine. A pattern in the residuals may be of cycles that only a far finer basis begins to follow."""
    basis = field.basis
    most = most_weights(problem, field)
    if field.is_inferred:
        return basis
    if isinstance(basis, TanhLayer) and basis.dimensions > 1:
        finer = [TanhLayer(basis.dimensions, count) for count in COUNTS[basis.dimensions] if count > basis.count]
        return max((each for each in finer if has_pattern and len(each) <= most), key=len, default=finer[0])
    even = min(max(len(problem.readings) * has_pattern, FIELDS.trial_intervals), most)
    is_fine = isinstance(basis, Splines) and 4 * len(basis) > even
    pieces = np.ceil(np.diff(basis.knots) * (0 if is_fine else even / 2)).clip(min=2).astype(int)
    return Splines.plain(np.interp(np.arange(pieces.sum() + 1), np.append(0, pieces.cumsum()), basis.knots))


def _prior_factor(penalty: np.ndarray) -> np.ndarray:
    """From standard normal variables to the weights that have a penalty."""
    return np.asarray(np.eye(len(penalty))[:, penalty > 0] / np.sqrt(penalty[penalty > 0]))


def _as_held(present: Regression) -> Posterior:
    """With standard normal weights, whatever the noise level turns out to be."""
    evidence = Evidence(present)
    ones = np.ones(sum(each.shape[1] for each in present.designs.values()))
    return evidence.posterior(ones / math.sqrt(evidence.posterior(ones).variance))


def _likeliest(finer: Regression, trials: Mapping[str, FieldBasis], noise_cost: float = 0.0) -> Candidate:
    evidence = Evidence(finer)
    even, start = evidence.even(FIELDS.first_freedom * len(trials))
    found = [Candidate(evidence, even, even, 0.0, even.deviance + noise_cost)]
    if bandwidths := {name: FIELDS.roughness_bandwidth for name, trial in trials.items() if isinstance(trial, Splines)}:
        uneven = evidence.adapted(start, bandwidths)
        cost = FIELDS.adaptive_cost * sum(float(uneven.freedom[evidence.columns[name]].sum()) for name in bandwidths)
        found.append(Candidate(evidence, even, uneven, cost, uneven.deviance + cost + noise_cost))
    return min(found, key=lambda each: each.score)


def _serial_noise(present: Regression) -> tuple[float, float] | None:
    """The correlation time and white share of the noise, if the present fields are far likelier with them."""
    intervals = present.intervals[np.isfinite(present.intervals) & (present.intervals > 0)]
    if not intervals.size:
        return None
    times = np.geomspace(
        np.median(intervals), intervals.sum() / np.isinf(present.intervals).sum(), FIELDS.correlation_times
    )
    deviances = {
        each: _as_held(present.whitened(*each)).deviance for each in product(times.tolist(), FIELDS.white_shares)
    }
    best = min(deviances, key=deviances.__getitem__)
    return best if deviances[best] + FIELDS.serial_noise_cost < _as_held(present).deviance else None


def _proposal(problem: Problem, trials: Mapping[str, FieldBasis], best: Candidate) -> Proposal:
    bases: dict[str, FieldBasis] = {}
    penalties = {}
    capped = []
    for name, field in problem.unknowns.fields.items():
        trial = trials[name]
        block = best.evidence.columns[name]
        most = most_weights(problem, field)
        freedom = best.posterior.freedom[block]
        roughness = best.posterior.prior_sd[block] * math.sqrt(best.posterior.variance)
        wanted = FIELDS.weights_per_freedom * float(freedom.sum())
        if isinstance(trial, Splines):
            bases[name] = _splines(
                trial, freedom, roughness, min(wanted, max(most - DEGREE - FIELDS.even_intervals, 0))
            )
            penalties[name] = bases[name].curvature
        else:
            layers = (TanhLayer(trial.dimensions, count) for count in COUNTS[trial.dimensions])
            allowed = [each for each in layers if len(field.basis) <= len(each) <= min(most, len(trial))]
            bases[name] = max(allowed, key=len, default=field.basis)
            penalties[name] = bases[name].curvature / roughness[0] ** 2
        if (wanted + DEGREE + FIELDS.even_intervals > most) if isinstance(trial, Splines) else len(trial) > most:
            capped.append(name)
    return Proposal(bases, penalties, best.cost, tuple(capped))


def _splines(trial: Splines, freedom: np.ndarray, roughness: np.ndarray, extra: float) -> Splines:
    """With so many intervals beyond the even ones, placed where the degrees of freedom are."""
    borders = (trial.samples[1:] + trial.samples[:-1]) / 2
    borders[[0, -1]] = -1, 1
    progress = FIELDS.even_intervals * (borders + 1) / 2 + extra * np.append(0, freedom.cumsum()) / freedom.sum()
    plain = Splines.plain(
        np.interp(np.linspace(0, progress[-1], FIELDS.even_intervals + int(extra) + 1), progress, borders)
    )
    return plain.penalised(np.exp(np.interp(plain.samples[1:-1], trial.samples[1:-1], np.log(roughness))))

"""How well fixed values predict readings: the log-likelihood, and a prediction interval for each reading.

The interval is the noise's own 95% interval about the prediction m, with each side widened in quadrature by half the
95% band of m. For normal noise that is the usual m ± t·√(σ² + Var m).
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.special import bdtr

from coeffit.networks.network import Network
from coeffit.objective.distributions import NORMAL_QUANTILE, distribution_of
from coeffit.objective.likelihood import Likelihood
from coeffit.objective.residuals import FitResiduals
from coeffit.problem.problem import Problem
from coeffit.problem.watch import GaveUpError
from coeffit.results.estimates import figure
from coeffit.results.verdict import residual_records
from coeffit.settings.verdict import VERDICT
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.model.system import System
from coeffit_client.model.wording import listed
from coeffit_client.result import FitWarning, Result, Trajectory
from coeffit_client.score import ScoredSeries

# Normal noise goes beyond a band this many times as wide once in 200 million readings.
FAR = 3.0

Drawing = Callable[[Dataset], tuple[tuple[Trajectory, ...], float]]
"""Checks the solution, and gives its curves and bands at the requested points, with the equation residual."""


def score(network: Network, problem: Problem, draw: Drawing, fit: Result | None) -> dict[str, Any]:
    """The fields of a `Score` that follow from a solved problem."""
    reach = _half_bands(problem, draw)
    residuals, unknown = _residuals(network, problem, fit)
    if not np.isfinite(residuals.fitted).all():
        raise GaveUpError("An observed expression has no value at some of the readings. Check the values given.")
    lower, upper = _intervals(residuals, reach, fit)
    far_below, far_above = _intervals(residuals, reach, fit, FAR)
    readings = problem.readings
    is_censored = np.concatenate([run.series.censored for run in readings.runs])
    is_inside = (readings.values >= lower) & ((readings.values <= upper) | is_censored)
    rms = {}
    for index, observation in enumerate(problem.observations):
        errors = residuals.errors[(readings.observation == index) & ~is_censored]
        rms[observation.column] = figure(math.sqrt(np.mean(errors**2))) if len(errors) else None
    is_far = (readings.values < far_below) | ((readings.values > far_above) & ~is_censored)
    warnings = tuple(_doubts(problem, is_inside, is_far, unknown))
    records = zip(residual_records(problem, residuals), readings.runs, strict=True)
    return {
        "verdict": "caution" if warnings else "ok",
        "warnings": warnings,
        "log_likelihood": figure(residuals.log_likelihood),
        "rms": rms,
        "covered": float(is_inside.mean()),
        "residuals": [ScoredSeries(**dict(one), lower=lower[run.span], upper=upper[run.span]) for one, run in records],
    }


def _half_bands(problem: Problem, draw: Drawing) -> np.ndarray:
    """(2, readings): how far the 95% band of each prediction reaches below it, and above."""
    readings = problem.readings
    experiments = []
    places = []
    for experiment, span in zip(problem.dataset.experiments, readings.spans, strict=True):
        points = np.column_stack([axis[span] for axis in readings.points.values()])
        distinct, place = np.unique(points, axis=0, return_inverse=True)
        experiments.append(replace(experiment, requested=dict(zip(readings.points, distinct.T, strict=True))))
        places.append(place.ravel())
    trajectories, _ = draw(replace(problem.dataset, experiments=tuple(experiments)))
    place = np.concatenate(places)
    reach = np.zeros((2, len(readings)))
    for run in readings.runs:
        band = trajectories[run.experiment].observed[run.series.observation.column]
        reach[:, run.span] = np.array([band.estimate - band.lower, band.upper - band.estimate])[:, place[run.span]]
    return np.nan_to_num(reach)


def _residuals(network: Network, problem: Problem, fit: Result | None) -> tuple[FitResiduals, list[str]]:
    """Also the columns whose noise level nothing gives. It is then the maximum-likelihood one of these residuals."""
    predictions = network.forward(network.weights, network.unknowns).data
    levels = fitted_levels(problem.system, fit) if fit else {}
    # A formula's parameters have their values already, but for the share of proportional noise that was never fitted.
    given = [
        levels.get(noise.level) if noise.level and (noise.terms or not noise.formula) else 1.0
        for noise in (each.noise for each in problem.observations)
    ]
    only = torch.zeros(1, dtype=torch.long, device=problem.device)
    likelihood = Likelihood.of([problem], only, problem.tensor([[level or 1.0 for level in given]]))
    is_unknown = np.array([level is None for level in given])
    if is_unknown.any():
        is_refitted = problem.tensor(is_unknown[problem.readings.observation[problem.outputs.reading]])[None] > 0
        likelihood = likelihood.refitted_where(is_refitted, predictions)
    unknown = [each.column for each, level in zip(problem.observations, given, strict=True) if level is None]
    return FitResiduals.of([problem], likelihood, predictions)[0], unknown


def fitted_levels(system: System, fit: Result) -> dict[str | None, float]:
    """An observation that `per` has split, as `blot[gel1]`, has the same level under any label."""
    fitted = {column: level.sd for column, level in fit.noise.items() if level.estimated}
    fitted = {column.rpartition("[")[0]: sd for column, sd in fitted.items()} | fitted
    levels = {}
    for each in system.observations:
        if (sd := fitted.get(each.column.rpartition("[")[0] if each.labels else each.column)) is not None:
            levels[each.noise.level] = sd
    return levels


def _intervals(
    residuals: FitResiduals, reach: np.ndarray, fit: Result | None, times: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    problem = residuals.problem
    lower, upper = np.zeros_like(reach)
    for run in problem.readings.runs:
        noise = run.series.observation.noise
        predicted = residuals.fitted[run.span]
        # A level that the fit estimated takes Student's quantile.
        inflation = fit.covariance.quantile / NORMAL_QUANTILE if fit and noise.level else 1.0
        if fit and noise.level and noise.formula:
            # Its parameters are those of maximum likelihood, which makes it too small.
            inflation *= math.sqrt(fit.readings / max(fit.readings - len(fit.parameters) - len(fit.initial), 1))
        low, high = distribution_of(noise).interval(predicted, times * inflation * residuals.sd[run.span])
        lower[run.span] = predicted - np.hypot(predicted - low, times * reach[0, run.span]) if reach.any() else low
        upper[run.span] = predicted + np.hypot(high - predicted, times * reach[1, run.span]) if reach.any() else high
    return lower, upper


def _doubts(
    problem: Problem, is_inside: np.ndarray, is_far: np.ndarray, unknown: Sequence[str]
) -> Iterator[FitWarning]:
    columns = problem.readings.observation
    groups = {each.column: is_inside[columns == index] for index, each in enumerate(problem.observations)}
    missed = {name: group for name, group in groups.items() if _is_missed(group, VERDICT.coverage_p / len(groups))}
    if missed or _is_missed(is_inside, VERDICT.coverage_p):
        shares = (f"{group.sum()} of {len(group)} in {name}" for name, group in (missed or {"all": is_inside}).items())
        yield FitWarning(
            code="model_misfit",
            message=f"The 95% bands hold too few of the readings: {listed(shares)}. Check that the initial values and "
            "inputs are this run's own, and look at the residuals for what the model lacks.",
        )
    elif far := [
        f"{problem.dataset.experiments[run.experiment].source}, line {line}"
        for run in problem.readings.runs
        if distribution_of(run.series.observation.noise).is_quadratic
        for line in run.series.lines[is_far[run.span]]
    ]:
        message = f"Some readings lie far outside their bands: {listed(far)}. Check them, and the model there."
        yield FitWarning(code="outliers", message=message)
    if unknown:
        yield FitWarning(
            code="unknown_noise",
            message=f"Nothing gives the noise of {listed(unknown)}, so it was sized on these residuals, and the bands "
            "hold most readings however poor the prediction. Judge by the rms, give `noise.sd`, or score a fit.",
        )


def _is_missed(is_inside: np.ndarray, level: float) -> bool:
    return bool(is_inside.mean() < VERDICT.least_covered and bdtr(is_inside.sum(), len(is_inside), 0.95) < level)

"""What the residuals about the individuals' own curves say of a population's model."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, ndtr

from coeffit.objective.distributions import distribution_of
from coeffit.objective.residuals import FitResiduals
from coeffit.settings.studies import POPULATION
from coeffit_client.model.wording import listed
from coeffit_client.result import FitWarning

BINS = 8


def diagnose(residuals: FitResiduals) -> Iterator[FitWarning]:
    """Fitting each individual makes neighbouring residuals less alike, so these tests err on the quiet side."""
    problem = residuals.problem
    readings = problem.readings
    scores = residuals.normalised
    shared, serial = [], []
    for index, observation in enumerate(problem.observations):
        is_mine = readings.observation == index
        own, clock = scores[is_mine], residuals.clock[is_mine]
        bins = np.searchsorted(np.quantile(clock, np.arange(1, BINS) / BINS), clock)
        counts = np.bincount(bins)
        means = np.bincount(bins, own)[counts > 0] / counts[counts > 0]
        # With thousands of readings, the bias of shrinkage alone would pass for a pattern.
        if chdtrc(len(means), counts[counts > 0] @ means**2) < POPULATION.pattern_p and np.abs(means).max() > 0.4:
            shared.append(observation.column)
        correlation = residuals.lag_correlation(index) or 0.0
        if ndtr(-correlation * np.sqrt(len(own))) < POPULATION.pattern_p and correlation > 0.15:
            serial.append(observation.column)
    if shared:
        message = f"All experiments share a pattern in the residuals of {listed(shared)}. See what the model lacks."
        yield FitWarning(code="model_misfit", message=message)
    if serial:
        yield FitWarning(
            code="correlated_residuals",
            message=f"Neighbouring residuals of {listed(serial)} are alike, and a population's error bars do not "
            "allow for that. Another parameter may vary too, or the model may lack a term.",
        )
    is_far = 2 * ndtr(-np.abs(residuals.standardised)) * len(readings) < 10 * POPULATION.pattern_p
    far = [
        f"{problem.dataset.experiments[run.experiment].source}, line {line}"
        for run in readings.runs
        if distribution_of(run.series.observation.noise).is_quadratic
        for line in run.series.lines[is_far[run.span]]
    ]
    if far:
        message = (
            f"Some readings lie far from their own curves: {listed(far)}. Check them, or use another kind of noise."
        )
        yield FitWarning(code="outliers", message=message)

"""Starting values for a population: from one fit of all the readings, and from fits of each experiment alone."""

import math
from dataclasses import dataclass, replace

import numpy as np

from coeffit.job import Job
from coeffit.settings.studies import POPULATION
from coeffit.studies.fitter import Fitter
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.model.schema import Model
from coeffit_client.result import Result


@dataclass(frozen=True)
class Start:
    typical: dict[str, float]
    spreads: dict[str, float]
    """In the parameter's own units."""
    noise: dict[str, float]
    """By column."""


def pooled(model: Model) -> Model:
    """With one value of each parameter for all the experiments."""
    parameters = {
        name: each.model_copy(
            update={"varies": None, "min": max(each.min or 0.0, 0.0) if each.varies == "lognormal" else each.min}
        )
        for name, each in model.parameters.items()
    }
    return model.model_copy(update={"parameters": parameters})


def pilot(dataset: Dataset) -> Dataset:
    """Some experiments from all along the list, with one for each set of labels and columns."""
    runs = dataset.experiments
    kinds = {(*run.labels.items(), *(each.observation.column for each in run.series)): i for i, run in enumerate(runs)}
    spread = np.linspace(0, len(runs) - 1, POPULATION.pilot_size).round().astype(int)
    return replace(dataset, experiments=tuple(runs[i] for i in sorted({*spread.tolist(), *kinds.values()})))


def first_starts(job: Job, fitter: Fitter) -> tuple[Result, list[Start]]:
    """A pilot's pooled fit, and the starts. A fit that failed its checks is still one, and so is each equal optimum."""
    (together,) = fitter.fit_jobs([job])
    starts = [_start_from([together])] if together.parameters else []
    for rival in together.optima[1 : POPULATION.most_rivals + 1]:
        if rival.log_likelihood > together.optima[0].log_likelihood - POPULATION.rival_gap / 2:
            starts.append(replace(starts[0], typical=starts[0].typical | rival.parameters))
    unknowns = len(job.request.model.parameters) + len(job.dataset.system.observations)
    rich = [run for run in job.dataset.experiments if sum(len(each.values) for each in run.series) >= 2 * unknowns]
    if rich and not job.request.model.space and _explains_little(together):
        runs = rich[:: math.ceil(len(rich) / POPULATION.separate_fits)]
        alone = fitter.fit_jobs([replace(job, dataset=replace(job.dataset, experiments=(run,))) for run in runs])
        if sound := [each for each in alone if each.verdict != "failed"]:
            starts.append(_start_from(sound))
    return together, starts


def _explains_little(fit: Result) -> bool:
    """As where the experiments oscillate out of phase, so that their mean curve is like none of them."""
    if fit.verdict == "failed":
        return True
    unexplained = sum(np.var(each.observed - each.fitted) for each in fit.residuals)
    return bool(unexplained > POPULATION.unexplained_share * sum(np.var(each.observed) for each in fit.residuals))


def _start_from(fits: list[Result]) -> Start:
    """Medians, and the spreads from the median absolute deviations."""
    values: dict[str, list[float]] = {}
    noise: dict[str, list[float]] = {}
    for fit in fits:
        found = {name: each.estimate or 0.0 for name, each in fit.parameters.items()}
        for name, value in (found | dict(zip(fit.covariance.names, fit.covariance.estimates, strict=True))).items():
            values.setdefault(name, []).append(value)
        for column, level in fit.noise.items():
            noise.setdefault(column, []).append(level.sd or 1.0)
    typical = {name: float(np.median(each)) for name, each in values.items()}
    spreads = {name: 1.48 * float(np.median(np.abs(np.array(each) - typical[name]))) for name, each in values.items()}
    return Start(typical, spreads, {column: float(np.median(each)) for column, each in noise.items()})

"""Starting values for a population: from one fit of all the readings, and from fits of each experiment alone."""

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


def first_fits(job: Job, fitter: Fitter) -> tuple[Result, list[Result]]:
    """Of a pilot's pooled model: all together, and those with readings to spare one by one."""
    (together,) = fitter.fit_jobs([job])
    unknowns = len(job.request.model.parameters) + len(job.dataset.system.observations)
    rich = [run for run in job.dataset.experiments if sum(len(each.values) for each in run.series) >= 2 * unknowns]
    if len(rich) < min(len(job.dataset.experiments), 3) or job.request.model.space:
        return together, []
    alone = fitter.fit_jobs([replace(job, dataset=replace(job.dataset, experiments=(run,))) for run in rich])
    return together, [each for each in alone if each.verdict != "failed"]


def start_from(fits: list[Result]) -> Start:
    """Medians, and the spreads from the median absolute deviations."""
    values: dict[str, list[float]] = {}
    noise: dict[str, list[float]] = {}
    for fit in fits:
        for name, value in zip(fit.covariance.names, fit.covariance.estimates, strict=True):
            values.setdefault(name, []).append(value)
        for column, level in fit.noise.items():
            noise.setdefault(column, []).append(level.sd or 1.0)
    typical = {name: float(np.median(each)) for name, each in values.items()}
    spreads = {name: 1.48 * float(np.median(np.abs(np.array(each) - typical[name]))) for name, each in values.items()}
    return Start(typical, spreads, {column: float(np.median(each)) for column, each in noise.items()})

"""One fit as the numerics see it: flat readings, a vector of unknowns, and the device to work on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from coeffit.model.field import with_raw_fields
from coeffit.problem.unknowns import Unknowns, list_unknowns
from coeffit_client.dataset.dataset import Dataset, Series
from coeffit_client.model.system import Observation, System
from coeffit_client.model.tree import Expression, Symbol

# By the number of space dimensions. A PDE's mesh is refined for these points.
CHECKED_POINTS = {0: 200, 1: 2000, 2: 2000, 3: 2000}


@dataclass(frozen=True, eq=False)
class SeriesSpan:
    """One series, and where its readings lie among all of them."""

    experiment: int
    observation: int
    series: Series
    span: slice


@dataclass(frozen=True, eq=False)
class Readings:
    """Every series of every experiment, end to end."""

    runs: tuple[SeriesSpan, ...]
    experiment: np.ndarray
    observation: np.ndarray
    """An index into `Problem.observations`."""
    points: Mapping[str, np.ndarray]
    values: np.ndarray
    spans: tuple[slice, ...]
    """Where each experiment's readings lie."""

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True, eq=False)
class Outputs(Readings):
    """What a network predicts: the readings, and then an sd for each one whose sd is a formula.

    `observation` is an index into `Problem.predicted`. `values` and `spans` are those of the readings.
    """

    reading: np.ndarray
    """The reading that each output belongs to."""
    columns: Mapping[Symbol, np.ndarray]
    """The cells that the formulas read, and 0 for any other output."""


@dataclass(frozen=True, eq=False)
class Problem:
    dataset: Dataset
    observations: tuple[Observation, ...]
    """Those that some experiment has a column for."""
    readings: Readings
    unknowns: Unknowns
    device: torch.device

    @property
    def system(self) -> System:
        return self.dataset.system

    @cached_property
    def predicted(self) -> tuple[Observation, ...]:
        """The observations, and then their sd formulas in the same form."""
        formulas = (replace(each, expression=each.noise.formula) for each in self.observations if each.noise.formula)
        return *self.observations, *formulas

    @cached_property
    def outputs(self) -> Outputs:
        readings = self.readings
        if len(self.predicted) == len(self.observations):
            return Outputs(**vars(readings), reading=np.arange(len(readings)), columns={})
        places = {each.column: index for index, each in enumerate(self.predicted)}
        runs = list(readings.runs)
        sources = [run for run in readings.runs if run.series.observation.noise.formula]
        for run in sources:
            span = slice(runs[-1].span.stop, runs[-1].span.stop + len(run.series.values))
            runs.append(replace(run, observation=places[run.series.observation.column], span=span))
        reading = np.r_[(slice(len(readings)), *(run.span for run in sources))]
        columns = {symbol: np.zeros(len(reading)) for each in self.observations for symbol in each.noise.columns}
        for run in runs[len(readings.runs) :]:
            for symbol, cells in run.series.columns.items():
                columns[symbol][run.span] = cells
        return Outputs(
            tuple(runs),
            readings.experiment[reading],
            np.repeat([run.observation for run in runs], [len(run.series.values) for run in runs]),
            {name: values[reading] for name, values in readings.points.items()},
            readings.values[reading],
            readings.spans,
            reading,
            columns,
        )

    @cached_property
    def is_relative(self) -> tuple[bool, ...]:
        """For each observation, as in `Dataset.relative_columns`."""
        return tuple(each.column in self.dataset.relative_columns for each in self.observations)

    def tensor(self, values: ArrayLike) -> Tensor:
        return torch.tensor(np.asarray(values, dtype=np.float64), device=self.device)

    def knots(self, coordinate: str) -> np.ndarray:
        """Those of all the fields along a coordinate."""
        return np.unique(np.concatenate([[], *(field.knots(coordinate) for field in self.unknowns.fields.values())]))

    def with_raw_fields(self, expression: Expression) -> Expression:
        """The same expression, where each field's symbols now stand for its network's raw output."""
        return with_raw_fields(expression, self.unknowns.field_forms)


def check_points(points: Dataset) -> Dataset:
    """Those of the requested points at which a forward solve is checked. Nothing was read there, so values are NaN."""
    count = CHECKED_POINTS[len(points.system.model.space)]

    def thin(series: Series) -> Series:
        kept = np.unique(np.linspace(0, len(series.values) - 1, count).astype(int))
        return series.at(kept)

    return replace(
        points, experiments=tuple(replace(run, series=tuple(map(thin, run.series))) for run in points.experiments)
    )


def split_by_experiment(problem: Problem) -> list[Problem]:
    """Each experiment as a problem of its own, with all the observations and the same fields."""
    domains = {name: field.domain for name, field in problem.unknowns.fields.items()}
    bases = {name: field.basis for name, field in problem.unknowns.fields.items()}
    datasets = (replace(problem.dataset, experiments=(run,)) for run in problem.dataset.experiments)
    return [
        pose(each, problem.device, list_unknowns(each, domains).with_bases(bases), problem.observations)
        for each in datasets
    ]


def _with_typical_cells(dataset: Dataset) -> Dataset:
    """Between readings, each column of an sd formula stands as a constant, so that the formula always has a value."""
    everything = [series for run in dataset.experiments for series in run.series if len(series.values)]
    typical = {symbol.name: 1.0 for each in dataset.system.observations for symbol in each.noise.columns}
    typical.update(
        (s.name, float(np.nan_to_num(cells.max(), nan=1))) for each in everything for s, cells in each.columns.items()
    )
    if not typical:
        return dataset
    runs = (replace(run, constants={**run.constants, **typical}) for run in dataset.experiments)
    return replace(dataset, experiments=tuple(runs))


def pose_family(datasets: Sequence[Dataset], device: torch.device) -> list[Problem]:
    """Fits of one family have the same unknowns, and share one list of them unless those bear experiments' names."""
    first = pose(datasets[0], device)
    is_named = any("[" in name for name in first.unknowns.names)
    return [first, *(pose(dataset, device, None if is_named else first.unknowns) for dataset in datasets[1:])]


def pose(
    dataset: Dataset, device: torch.device, unknowns: Unknowns | None = None, known: Sequence[Observation] = ()
) -> Problem:
    """`known` observations are kept even if no experiment has their column."""
    dataset = _with_typical_cells(dataset)
    seen = {series.observation.column: series.observation for run in dataset.experiments for series in run.series}
    seen.update((observation.column, observation) for observation in known)
    columns = [o.column for o in dataset.system.observations if o.column in seen]
    runs: list[SeriesSpan] = []
    for index, experiment in enumerate(dataset.experiments):
        for series in experiment.series:
            if len(series.values):
                first = runs[-1].span.stop if runs else 0
                span = slice(first, first + len(series.values))
                runs.append(SeriesSpan(index, columns.index(series.observation.column), series, span))
    lengths = [len(run.series.values) for run in runs]
    experiments = np.repeat([run.experiment for run in runs], lengths)
    firsts = np.searchsorted(experiments, range(len(dataset.experiments) + 1)).tolist()
    readings = Readings(
        tuple(runs),
        experiments,
        np.repeat([run.observation for run in runs], lengths),
        {name: np.concatenate([run.series.points[name] for run in runs]) for name in dataset.coordinates},
        np.concatenate([run.series.values for run in runs]),
        tuple(slice(*ends) for ends in pairwise(firsts)),
    )
    observations = tuple(seen[column] for column in columns)
    return Problem(dataset, observations, readings, list_unknowns(dataset) if unknowns is None else unknowns, device)

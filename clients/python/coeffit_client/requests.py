"""What a back end is asked to do, and how it reports on the way. Requests carry data, never paths."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from coeffit_client.dataset.bind import bind, bind_points, bind_readings
from coeffit_client.dataset.dataset import Dataset, Experiment
from coeffit_client.dataset.fitted import Fitted
from coeffit_client.dataset.labels import KnownLabels
from coeffit_client.dataset.run import MAX_EXPERIMENTS, Span
from coeffit_client.dataset.sufficiency import require_within_limit
from coeffit_client.errors import InputError
from coeffit_client.model.resolve import resolve
from coeffit_client.model.schema import Model
from coeffit_client.result import Result
from coeffit_client.tables.digest import digest
from coeffit_client.tables.table import Table

MAX_SEEDS = 256
MAX_EFFORT = 100
MAX_PICKS = 500


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: int = Field(default=0, ge=0, lt=2**63)
    network: Literal["auto", "windows", "mlp"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    time_limit: float | None = Field(default=None, gt=0)
    """Seconds. Work that runs out of time ends with the verdict `failed`."""


class FitOptions(Options):
    seeds: int | None = Field(default=None, ge=1, le=MAX_SEEDS)
    """8 with `windows` and 3 with `mlp` if not given."""
    profiles: bool = False
    """Trace every parameter's profile likelihood."""
    physics_weight: float | None = Field(default=None, gt=0)
    """Stop at this weight, for equations that are known to be approximate."""
    effort: float | None = Field(default=None, gt=0, le=MAX_EFFORT)
    """Multiplies the work that a search by shooting may take before its starts agree. 1 if not given."""
    select: bool = False
    """Choose among the `optional` parameters, and fit the model without the others."""


@dataclass(frozen=True, eq=False)
class FitRequest:
    model: Model
    tables: tuple[Table, ...]
    options: FitOptions = field(default_factory=FitOptions)
    inputs: tuple[Table, ...] = ()
    """Tables that hold the model's inputs, on their own times."""
    labels: tuple[str, ...] = ()
    """To find the fit by on a server."""

    def bind(self) -> Dataset:
        return bind(self.model, self.tables, self.inputs)

    @cached_property
    def data_sha256(self) -> str:
        return digest((*self.tables, *self.inputs))


@dataclass(frozen=True, eq=False)
class SimulateRequest:
    """A forward solve or, with `fit`, a prediction."""

    model: Model
    tables: tuple[Table, ...]
    """The points to report, a row each, with any inputs, doses and constants that the model reads."""
    values: Mapping[str, float] = field(default_factory=dict)
    """Parameters' values. They take precedence over the fit's."""
    fit: Result | None = None
    noise: float | None = None
    """Make trial data with this noise level, of the model's kind. Counts ignore the level."""
    options: Options = field(default_factory=Options)
    inputs: tuple[Table, ...] = ()
    """Tables that hold the model's inputs, on their own times."""
    new_run: bool = False
    """For a prediction: the initial values hold where the tables begin, and not where the fit did."""
    individuals: int | None = None
    """Run each experiment so many times, with the parameters that vary drawn afresh."""

    def bind(self) -> Dataset:
        if self.fit:
            require_usable(self.fit)
        fitted = self._fitted(self.fit) if self.fit and not self.new_run else None
        points = self._bound(fitted)
        runs = [_on_fitted_roots(each, self.fit, self.model) if self.fit else each for each in points.experiments]
        return replace(points, experiments=tuple(runs if self.individuals is None else self._copies(runs)))

    def _copies(self, runs: list[Experiment]) -> list[Experiment]:
        count = self.individuals or 0
        if not self.model.varying:
            raise InputError.at("individuals", "differ only where a parameter has `varies`, and none has; leave it out")
        if not 0 < count * len(runs) <= MAX_EXPERIMENTS:
            raise InputError.at("individuals", f"is {count}; give from 1 to {MAX_EXPERIMENTS // len(runs)}")
        require_within_limit(count * sum(len(series.values) for run in runs for series in run.series))
        return [replace(run, name=f"{run.name}#{number + 1}") for number in range(count) for run in runs]

    def _bound(self, fitted: Fitted | None) -> Dataset:
        return bind_points(self.model, self.tables, self.inputs, fitted, self._labels())

    def _labels(self) -> KnownLabels:
        if self.fit is None:
            return KnownLabels(self.values.keys())
        by_experiment = {each.experiment: each.labels for each in self.fit.trajectories}
        return KnownLabels([*self.fit.parameters, *self.values], by_experiment)

    def _fitted(self, fit: Result) -> Fitted:
        model, spans = fit.provenance.model, {}
        for one in fit.trajectories:
            if len(times := one.grid.get(model.time.name, ())):
                start = float(np.min(times)) if model.time.start is None else model.time.start
                end = float(np.max(times, where=np.isfinite(times), initial=start))
                spans[one.experiment] = Span(start, end, one.origin)
        is_same_data = digest((*self.tables, *self.inputs)) == fit.provenance.data_sha256
        return Fitted(resolve(model), spans, is_same_data, {name.partition("[")[0] for name in self.values})


@dataclass(frozen=True, eq=False)
class ScoreRequest(SimulateRequest):
    """A forward solve or a prediction whose tables hold readings, read as a fit reads them."""

    def _bound(self, fitted: Fitted | None) -> Dataset:
        return bind_readings(self.model, self.tables, self.inputs, fitted)


@dataclass(frozen=True, eq=False)
class DesignRequest(SimulateRequest):
    """A choice among the points of the tables. `noise` is that of the readings to come."""

    pick: int = 1
    target: str | None = None
    """The parameter or field whose error is to be least. Without one, the information's determinant is maximised."""
    sensors: bool = False
    """Pick places, each of which is then read at all its times."""

    def bind(self) -> Dataset:
        if not 0 < self.pick <= MAX_PICKS:
            raise InputError.at("pick", f"is {self.pick}; give from 1 to {MAX_PICKS}")
        if self.noise == 0:
            raise InputError.at("noise", "is 0, so any readings would do; give the standard deviation of a reading")
        if self.sensors and not self.model.space:
            raise InputError.at("sensors", "have places only in a model with `space`; leave it out")
        if self.individuals is not None:
            raise InputError.at("individuals", "are for a simulation or a prediction; leave it out")
        return super().bind()


def _on_fitted_roots(experiment: Experiment, fit: Result, model: Model) -> Experiment:
    """Those of the fit's experiment of the same name, or else of its first. Other equations have other codes."""
    is_same = model.equations == fit.provenance.model.equations
    found = next((one for one in fit.trajectories if one.experiment == experiment.name), fit.trajectories[0])
    drawn = {name: band.estimate for name, band in found.states.items() if name in found.branch and len(band.estimate)}
    roots = {name: (float(values[0]), found.branch[name] if is_same else np.nan) for name, values in drawn.items()}
    return replace(experiment, roots=roots)


def require_noise_level(noise: float | None) -> None:
    if noise is not None and not 0 <= noise < np.inf:
        raise InputError.at("noise", f"is a standard deviation, and cannot be {noise}; give a finite number from 0 on")


def require_usable(fit: Result) -> None:
    if fit.verdict == "failed" or not fit.trajectories:
        found = "its verdict is `failed`" if fit.verdict == "failed" else "it has its estimates alone"
        raise InputError.at(
            "fit", f"{found}, so nothing can be predicted from it; give the whole result of a sound fit"
        )


@dataclass(frozen=True)
class Progress:
    stage: str
    fraction: float
    """From 0 to 1, never falling."""


OnProgress = Callable[[Progress], None] | None

"""A model joined to its data: checked readings, inputs and events for each experiment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from coeffit_client.model.schema import Between
from coeffit_client.model.system import Event, Observation, System
from coeffit_client.model.tree import Expression, Symbol
from coeffit_client.tables.table import Floats


@dataclass(frozen=True, eq=False)
class Series:
    """The readings of one column in one experiment, sorted by time, without its empty cells."""

    observation: Observation
    points: Mapping[str, Floats]
    """Each reading's time and position, by the names in `Dataset.coordinates`."""
    values: Floats
    """A censored reading holds its detection limit. In a forward solve all are NaN."""
    censored: NDArray[np.bool_]
    sd: Floats | None
    """The stated noise of each reading, from a number or a column. An sd formula multiplies it."""
    lines: NDArray[np.int64]
    columns: Mapping[Symbol, Floats] = field(default_factory=dict)
    """What each reading's row holds in the columns of the sd formula."""

    def at(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> "Series":
        """Some of its readings."""
        return Series(
            self.observation,
            {name: values[chosen] for name, values in self.points.items()},
            self.values[chosen],
            self.censored[chosen],
            None if self.sd is None else self.sd[chosen],
            self.lines[chosen],
            {symbol: values[chosen] for symbol, values in self.columns.items()},
        )


@dataclass(frozen=True, eq=False)
class Signal:
    """A logged input, at strictly rising times. It is level before the first and after the last."""

    times: Floats
    values: Floats
    between: Between

    def at(self, times: Floats) -> Floats:
        if self.between == "linear":
            return np.asarray(np.interp(times, self.times, self.values))
        return np.asarray(self.values[(np.searchsorted(self.times, times, side="right") - 1).clip(min=0)])


@dataclass(frozen=True, eq=False)
class InitialProfile:
    """A state's values at the start, at distinct places in rising order, to interpolate linearly in space."""

    points: Mapping[str, Floats]
    values: Floats


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    source: str
    """The name of the table that it came from."""
    start: float
    end: float
    """With `start`, a span of positive length that holds every reading. Both are 0 in a steady problem."""
    constants: Mapping[str, float]
    """Those read from a column, and any that infusions need."""
    inputs: Mapping[str, Signal]
    """The model's, and then any that infusions need."""
    events: tuple[Event, ...]
    """From the model and from columns, within [start, end), at strictly rising times.

    Those with an unknown lag can also be listed before the start, and share a time with others."""
    series: tuple[Series, ...]
    profiles: Mapping[str, InitialProfile] = field(default_factory=dict)
    """For each state that starts `{from: data}`: the mean reading at each place, and any boundary inputs."""
    requested: Mapping[str, Floats] = field(default_factory=dict)
    """In a forward solve, where to report the states: each row's own place or, if it has none, the first sensor's."""
    origin: str | None = None
    """The ISO timestamp at which the time is 0, where the times were counted from timestamps."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """By parameter, for those with `per` that have one label throughout it."""
    settles: float | None = None
    """Where there are readings at `inf`: the time of an event with no changes, which stands for the run to the final
    steady state. Any later time stands for `inf`, and those readings lie at `end`."""
    roots: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """In a prediction, each algebraic state's first value in the fit, and the code of its branch."""

    def as_written(self, times: Floats) -> Floats:
        """With `inf` for the times that stand for it."""
        return times if self.settles is None else np.where(times > self.settles, np.inf, times)


@dataclass(frozen=True, eq=False)
class Dataset:
    system: System
    """The model's, with a source in the equations for any infusions."""
    coordinates: tuple[str, ...]
    """The time, unless the problem is steady, and then the space coordinates."""
    experiments: tuple[Experiment, ...]
    notes: tuple[str, ...]
    """How the columns and rows were understood, and what was left out."""

    def suffixes(self, parameter: str) -> list[str]:
        """For each experiment, what follows a parameter's name there: `[label]`, or nothing where all share it."""
        if self.system.model.parameters[parameter].is_individual:
            return [f"[{run.name}]" for run in self.experiments]
        return [f"[{run.labels[parameter]}]" if parameter in run.labels else "" for run in self.experiments]

    @cached_property
    def relative_columns(self) -> frozenset[str]:
        """The observations whose noise is a share of their readings, which are all positive."""
        everything = [series for run in self.experiments for series in run.series]
        shares = [s for s in everything if s.observation.noise.is_logarithmic or s.observation.noise.is_proportional]
        signed = {series.observation.column for series in shares if (series.values <= 0).any()}
        return frozenset(series.observation.column for series in shares) - signed

    @cached_property
    def lags(self) -> tuple[Expression, ...]:
        """The distinct lags of delays and of events. Doses whose timing is known have none."""
        of_events = filter(None, (self.system.sought(event.lag) for event in self.system.listed_events))
        return tuple(dict.fromkeys([*(symbol.lag for symbol in self.system.delays), *of_events]))

"""Every experiment of every element, integrated side by side on the model as it was written.

This is the quick way through the check for a batch. It takes plain ODEs with inputs and events, and declines all else.
Whatever it declines, or cannot finish because it is stiff, is left to `Replay`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from torch import Tensor

from coeffit.model.ode import amount_symbol
from coeffit.model.program import on_arrays
from coeffit.networks.windows.dormand_prince import integrate
from coeffit.networks.windows.forcing import breaks
from coeffit.problem import ragged
from coeffit.problem.problem import Problem
from coeffit.problem.signals import corners, known_in_each
from coeffit.settings.check import CHECK
from coeffit_client.dataset.dataset import Dataset, Experiment
from coeffit_client.model.schema import Model
from coeffit_client.model.system import Event, System
from coeffit_client.model.tree import Expression, Symbol

if TYPE_CHECKING:
    from coeffit.networks.windows.network import Windows


# The parts of a problem that are understood here. If any other has a value, the problem is declined.
_UNDERSTOOD = {
    Model: "description states equations define constants parameters tables derived time initial inputs events observe "
    "noise experiments rows read units",
    System: "model time orders equations geometry initial observations events derived listed_events",
    Dataset: "system coordinates experiments notes",
    Experiment: "name source start end constants inputs events series requested origin",
    Event: "time changes",
}
_OTHERS = {
    kind: set(Model.model_fields if kind is Model else (field.name for field in fields(kind))) - set(names.split())
    for kind, names in _UNDERSTOOD.items()
}


def _is_understood(problem: Problem) -> bool:
    system = problem.system
    experiments = problem.dataset.experiments
    events = [event for experiment in experiments for event in experiment.events]
    parts: Iterable[Any] = (system.model, system, problem.dataset, *experiments, *events)
    has_more = problem.dataset.lags or any(getattr(part, name) for part in parts for name in _OTHERS[type(part)])
    return not has_more and all(system.orders.values()) and all(event.changes for event in events)


class Ensemble:
    """Rows are the experiments of one element after another. NaN fills out their stops and their readings."""

    @classmethod
    def of(cls, network: "Windows", sd: Tensor) -> Self | None:
        """None where it is not understood, or LSODA would be done sooner."""
        problems = network.problems
        rows = len(problems) * len(problems[0].dataset.experiments)
        # Each time of a reading takes a step.
        most_times = max(run.span.stop - run.span.start for problem in problems for run in problem.readings.runs)
        if most_times >= CHECK.lsoda_cost_in_steps * rows or network.dynamics.model.switches:
            return None
        if not all(map(_is_understood, problems)):
            return None
        ensemble = cls(network, sd)
        return ensemble if ensemble.stops.shape[1] < CHECK.lsoda_cost_in_steps * rows else None

    def __init__(self, network: "Windows", sd: Tensor) -> None:
        self._network = network
        self._dynamics = dynamics = network.dynamics
        self._experiments = [run for problem in network.problems for run in problem.dataset.experiments]
        local = dynamics.local(network.unknowns)[1].flatten(0, 1).cpu().numpy()
        self._scalars = dict(zip(dynamics.scalars, local.T, strict=True))

        spans = [(problem.readings, span) for problem in network.problems for span in problem.readings.spans]
        read_at = ragged.padded([readings.points[dynamics.time.name][span] for readings, span in spans])
        self._columns = ragged.padded([readings.observation[span] for readings, span in spans], 0)
        self.is_read = ~np.isnan(read_at)
        elements = np.arange(len(spans)) // len(network.problems[0].readings.spans)
        firsts = np.array([span.start for _, span in spans])
        self.places = np.broadcast_arrays(elements[:, None], firsts[:, None] + np.arange(read_at.shape[1]))
        """Each reading's element, and its place among that one's readings."""
        self.noise = np.full(read_at.shape, np.nan)
        self.noise[self.is_read] = sd.cpu().numpy()[tuple(index[self.is_read] for index in self.places)]

        edges = network.mesh.edges.flatten(0, 1).cpu().numpy()
        abrupt = ragged.padded([self._abrupt(run, row) for run, row in zip(self._experiments, local, strict=True)])
        abrupt[(abrupt < edges[:, :1]) | (abrupt > edges[:, -1:])] = np.nan
        self.stops = ragged.distinct(np.hstack([edges, read_at, abrupt]))
        self._read_stops = ragged.search(self.stops, np.fmin(read_at, edges[:, -1:]))
        self._rows = np.arange(len(spans))

    def _abrupt(self, experiment: Experiment, local: np.ndarray) -> np.ndarray:
        found = breaks(experiment, self._dynamics, dict(zip(self._dynamics.scalars, local.tolist(), strict=True)))
        return np.concatenate([found, *map(corners, experiment.inputs.values())]) if experiment.inputs else found

    def fitted(self) -> np.ndarray:
        """(rows, stops, states): the network's."""
        network = self._network
        times = np.fmin(self.stops, ragged.largest(self.stops)[:, None])
        by_run = times.reshape(len(network.problems), -1, times.shape[1]).swapaxes(0, 1)
        states = np.stack([network.states_at(index, list(each)) for index, each in enumerate(by_run)], 1)
        return np.where(np.isnan(self.stops)[..., None], np.nan, states.reshape(*times.shape, -1))

    def integrate(self, tolerance: np.ndarray) -> np.ndarray:
        """(rows, stops, states), from the unknowns alone."""
        network = self._network
        initial, least_scale = (
            each.flatten(0, 1).cpu().numpy().T for each in (network.initial_states(), network.scales.local.amin(2))
        )

        def is_worth_a_step(steps: int, unfinished: int) -> bool:
            return bool(steps < 2 * self.stops.shape[1] + CHECK.lsoda_cost_in_steps * unfinished)

        pieces = _Pieces(network, self._experiments, self.stops, self._scalars)
        return integrate(pieces, initial, self.stops, tolerance, least_scale, is_worth_a_step)

    def evaluate(self, expressions: Sequence[Expression], states: np.ndarray) -> np.ndarray:
        """(rows, stops, expressions)"""
        known = known_in_each(self._experiments, self._dynamics.time, self.stops)
        known.update((symbol, values[:, None]) for symbol, values in self._scalars.items())
        known.update(zip(self._dynamics.states, np.moveaxis(states, 2, 0), strict=True))
        return np.stack(np.broadcast_arrays(self.stops, *_values(expressions, known))[1:], 2)

    def observe(self, states: np.ndarray) -> np.ndarray:
        """(rows, readings)"""
        observed = self.evaluate(self._dynamics.model.sharp_observed, states)
        return np.where(self.is_read, observed[self._rows[:, None], self._read_stops, self._columns], np.nan)

    def write(self, values: np.ndarray, is_taken: np.ndarray, table: np.ndarray) -> None:
        """Some rows' values, (rows, readings), into a table (elements, readings)."""
        is_written = self.is_read & is_taken[:, None]
        table[tuple(index[is_written] for index in self.places)] = values[is_written]


class _Pieces:
    """Between two stops, the inputs are linear in time and nothing known switches."""

    def __init__(
        self,
        network: "Windows",
        experiments: Sequence[Experiment],
        stops: np.ndarray,
        scalars: Mapping[Symbol, np.ndarray],
    ) -> None:
        self._dynamics = dynamics = network.dynamics
        self._scalars = scalars
        self._rows = np.arange(len(stops))
        # What holds just before a piece's end counts for all of it.
        just_before = np.nextafter(np.roll(stops, -1, 1), -np.inf)
        self._left = known_in_each(experiments, dynamics.time, stops)
        self._right = known_in_each(experiments, dynamics.time, just_before)
        self._events = np.zeros((*stops.shape, 1 + dynamics.amount_count))
        for row, experiment in enumerate(experiments):
            for event in experiment.events:
                self._events[row, np.searchsorted(stops[row], event.time)] = dynamics.describe(event)

    def rates_in(self, pieces: np.ndarray) -> Callable[[np.ndarray, np.ndarray, np.ndarray], None]:
        dynamics = self._dynamics
        inputs, program = on_arrays(dynamics.model.sharp_rates)
        left, right = (self._at(each, pieces) for each in (self._left, self._right))
        start = left[dynamics.time]
        end = right[dynamics.time]
        moving = [symbol for symbol in inputs if symbol in left and symbol != dynamics.time]
        slopes = {symbol: np.where(end > start, (right[symbol] - left[symbol]) / (end - start), 0) for symbol in moving}
        known = dict(self._scalars)

        def rates(times: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
            known[dynamics.time] = times = np.minimum(times, end)
            known.update(zip(dynamics.states, states, strict=True))
            for symbol, slope in slopes.items():
                known[symbol] = left[symbol] + slope * (times - start)
            for index, values in enumerate(program([known[symbol] for symbol in inputs])):
                out[index] = values

        return rates

    def entering(self, pieces: np.ndarray, states: np.ndarray) -> np.ndarray:
        kinds, *amounts = self._events[self._rows, pieces].T
        if not kinds.any():
            return states
        known = {
            **self._scalars,
            **self._at(self._left, pieces),
            **dict(zip(self._dynamics.states, states, strict=True)),
        }
        known.update((amount_symbol(index), values) for index, values in enumerate(amounts))
        for kind in np.unique(kinds[kinds > 0]):
            after = _values(self._dynamics.transitions[int(kind)].expressions, known)
            states = np.where(kinds == kind, np.broadcast_arrays(kinds, *after)[1:], states)
        return states

    def _at(self, tables: Mapping[Symbol, np.ndarray], pieces: np.ndarray) -> dict[Symbol, np.ndarray]:
        return {symbol: table[self._rows, pieces] for symbol, table in tables.items()}


@np.errstate(all="ignore")
def _values(expressions: Sequence[Expression], known: Mapping[Symbol, np.ndarray]) -> Sequence[np.ndarray]:
    inputs, program = on_arrays(tuple(expressions))
    return program([known[symbol] for symbol in inputs])

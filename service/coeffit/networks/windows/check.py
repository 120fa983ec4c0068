"""An independent check of a fitted ODE: SciPy integrates from the estimates, and must draw the same curves."""

import math
import warnings
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.integrate import ODEintWarning, odeint
from torch import Tensor

from coeffit.networks.windows.dynamics import Dynamics, amount_symbol, width_symbol
from coeffit.networks.windows.forcing import breaks
from coeffit.networks.windows.terms import Terms
from coeffit.problem.problem import Problem
from coeffit.problem.program import on_floats
from coeffit.problem.quick import median
from coeffit.problem.signals import corners, known_at, signal_at
from coeffit_client.model.tree import Symbol

if TYPE_CHECKING:
    from coeffit.networks.windows.network import Windows

# The two solutions may differ by this share of the noise at the readings (root mean square), and by this share of a
# state's scale anywhere.
READING_LIMIT, STATE_LIMIT = 0.15, 0.05
# The integrator's switches are this much sharper than the network's, so that a ramp that matters is found out.
SHARPER = 0.1
# A system is chaotic if a relative nudge of this many noise-to-signal ratios grows past the limits. It is then checked
# over runs of a few windows.
NUDGE, WINDOWS_PER_RUN = 1e-3, 4


def contradictions(network: "Windows", sd: Tensor) -> list[str | None]:
    """For each member, why it is not a solution of the equations, or None if it is."""
    scales, own = network.scales, network.dynamics.own(network.unknowns)[1]
    shared = [each.cpu().numpy() for each in (sd, scales.overall, scales.widths)]
    by_run = [each.cpu().numpy() for each in (network.mesh.edges, network.initial_states(), scales.local.amin(2))]
    faults: list[str | None] = [None] * len(network.problems)
    for index in range(own.shape[1]):
        each_member = zip(*shared, *(each[:, index] for each in by_run), own[:, index], strict=True)
        replays = [
            _Replay(network.dynamics, problem, index, _Member(*member))
            for problem, member in zip(network.problems, each_member, strict=True)
        ]
        fitted = network.states_at(index, [replay.times for replay in replays])
        faults = [
            fault or replay.fault(curves[: len(replay.times)])
            for fault, replay, curves in zip(faults, replays, fitted, strict=True)
        ]
    return faults


class _Member(NamedTuple):
    """What the check needs of one member in one experiment."""

    noise: np.ndarray
    scale: np.ndarray
    widths: np.ndarray
    edges: np.ndarray
    initial: np.ndarray
    least_scale: np.ndarray
    unknowns: Tensor


class _Replay:
    def __init__(self, dynamics: Dynamics, problem: Problem, index: int, member: _Member) -> None:
        self._dynamics, self._member = dynamics, member
        self._experiment = experiment = problem.dataset.experiments[index]
        self._place = f" in {experiment.name}" if len(problem.dataset.experiments) > 1 else ""
        self._widths = {width_symbol(i): SHARPER * width for i, width in enumerate(member.widths.tolist())}
        mine = problem.readings.spans[index]
        self._noise, self._columns = member.noise[mine], problem.readings.observation[mine]
        read_at = problem.readings.points[dynamics.time.name][mine]

        bends = {
            kind: [corners(s) for s in experiment.inputs.values() if s.between == kind] for kind in ("hold", "linear")
        }
        # The integrator could step over a short pulse. Windows crowd at every switch, so it stops at their edges.
        self._bends = np.unique(np.concatenate([*bends["linear"], member.edges if self._widths else []]))
        self._breaks = np.concatenate([breaks(experiment, dynamics), *bends["hold"]])
        times = np.unique(np.concatenate([member.edges, read_at, self._breaks, self._bends]))
        self.times = times[(times >= experiment.start) & (times <= experiment.end)]
        self._rows = np.searchsorted(self.times, read_at)
        self._rates = self._rate_function()

    def fault(self, fitted: np.ndarray) -> str | None:
        """`fitted` is the network's states at `times`."""
        spread = np.abs(self._observe(fitted)).max(initial=0.0)
        self._fitted, self._precision = fitted, min(max(median(self._noise) / spread if spread else 1.0, 1e-9), 1e-2)
        whole = self._integrate()
        if (gap := self._gap(whole, fitted)) <= 1:
            return None
        if not np.isfinite(whole).all():
            broken = self.times[np.isfinite(whole).all(1).argmin()]
            return (
                f"Solved afresh from the estimates, the equations{self._place} have no solution as far as {broken:g}."
            )
        if self._gap(whole, self._integrate(nudge=NUDGE * self._precision)) > 1:
            gap = self._gap(self._integrate(restarts=np.unique(self._member.edges)[::WINDOWS_PER_RUN]), fitted)
        return None if gap <= 1 else f"Solved afresh from the estimates, the equations{self._place} give another curve."

    def _gap(self, one: np.ndarray, other: np.ndarray) -> float:
        """How far two solutions differ, as a multiple of the limit."""
        differences = (self._observe(one) - self._observe(other)) / self._noise
        readings = math.sqrt(differences @ differences / max(len(differences), 1))
        states = (np.abs(one - other) / np.maximum(self._member.scale, np.ptp(self._fitted, axis=0))).max()
        return math.inf if math.isnan(readings + states) else float(max(readings / READING_LIMIT, states / STATE_LIMIT))

    def _integrate(self, nudge: float = 0.0, restarts: np.ndarray | None = None) -> np.ndarray:
        """(times, states), NaN from where the integrator gives up. At `restarts` it takes the network's values."""
        dynamics, times = self._dynamics, self.times
        fresh_starts = set() if restarts is None else set(restarts[1:].tolist())
        events = {event.time: event for event in self._experiment.events}
        solution = np.full(self._fitted.shape, np.nan)
        solution[0] = self._member.initial * (1 + nudge)
        stops = np.searchsorted(times, [times[0], times[-1], *self._breaks, *fresh_starts]).clip(max=len(times) - 1)
        for first, last in pairwise(sorted(set(stops.tolist()))):
            state = self._fitted[first] if times[first] in fresh_starts else solution[first]
            if times[first] in events:
                kind, *amounts = dynamics.describe(events[times[first]])
                state = self._evaluate(dynamics.links[int(kind)], times[first, None], state[None], amounts)[0]
            solution[first + 1 : last + 1] = self._solve(state, times[first : last + 1])[1:]
            if not np.isfinite(solution[last]).all():
                break
        return solution

    def _solve(self, state: np.ndarray, times: np.ndarray) -> np.ndarray:
        # Counting from the piece's start keeps the integrator's steps above rounding under a clock such as Unix time.
        start, end = float(times[0]), math.nextafter(times[-1], times[0])
        bends = self._bends[np.searchsorted(self._bends, start, "right") : np.searchsorted(self._bends, times[-1])]
        tolerance = max(1e-5 * self._precision, 1e-13)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ODEintWarning)
            solution, report = odeint(
                self._rates,
                state,
                times - start,
                args=(start, end),
                rtol=tolerance,
                atol=tolerance * self._member.least_scale,
                tcrit=np.append(bends, times[-1]) - start,
                mxstep=20_000,
                full_output=True,
            )
        if "success" not in report["message"]:
            solution[1 + np.argmax(report["tcur"] < (times[1:] - start) * (1 - 1e-12)) :] = np.nan
        return solution

    def _rate_function(self) -> Callable[[np.ndarray, float, float, float], Sequence[float]]:
        dynamics, experiment, own = self._dynamics, self._experiment, self._member.unknowns
        still = {Symbol(name): value for name, value in experiment.constants.items()} | self._widths
        still.update(zip(dynamics.scalars, own.tolist(), strict=False))
        fields = dynamics.rates.raw_fields
        moving = [*dynamics.states, dynamics.time, *map(Symbol, experiment.inputs)]
        program = on_floats(dynamics.rates.expressions, (*moving, *still, *fields))
        signals, constants = list(experiment.inputs.values()), list(still.values())

        def field_value(raw: Symbol, values: list[float]) -> float:
            field = dynamics.fields[raw.name]
            points = {name: own.new_tensor(values[moving.index(Symbol(name))]) for name in field.domain}
            return float(field.features(points, raw.by) @ own[dynamics.field_columns[raw.name]])

        def rates(states: np.ndarray, elapsed: float, start: float, end: float) -> Sequence[float]:
            values, time = states.tolist(), min(start + elapsed, end)
            values.append(time)
            if signals:
                values += [float(signal_at(signal, np.asarray(time))) for signal in signals]
            values += constants
            return program(values + [field_value(raw, values) for raw in fields] if fields else values)

        return rates

    def _observe(self, states: np.ndarray) -> np.ndarray:
        if (plain := self._dynamics.observed.plain_states) is not None:
            return np.asarray(states[self._rows, plain[self._columns]])
        observed = self._evaluate(self._dynamics.observed, self.times[self._rows], states[self._rows])
        return np.asarray(observed[np.arange(len(self._rows)), self._columns])

    def _evaluate(
        self, terms: Terms, times: np.ndarray, states: np.ndarray, amounts: list[float] | None = None
    ) -> np.ndarray:
        known = {**known_at(self._experiment, self._dynamics.time, times), **self._widths}
        known.update((amount_symbol(index), amount) for index, amount in enumerate(amounts or ()))
        unknowns = self._member.unknowns[None, None]
        context = {symbol: unknowns.new_tensor(values) for symbol, values in known.items()}
        return terms(context, unknowns.new_tensor(states).T[None, None, None], unknowns)[0, 0, 0].T.cpu().numpy()

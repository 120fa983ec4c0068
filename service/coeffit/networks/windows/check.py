"""An independent check of a fitted ODE: SciPy integrates from the estimates, and must draw the same curves."""

import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy.integrate import ODEintWarning, odeint
from torch import Tensor

from coeffit.networks.windows.dynamics import Terms, amount_symbol, width_symbol
from coeffit.networks.windows.forcing import breaks
from coeffit.problem.program import on_floats
from coeffit.problem.signals import corners, known_at, signal_at
from coeffit_client.model.tree import Symbol, symbols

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


def contradiction(network: "Windows", sd: Tensor) -> str | None:
    """Why the only member is not a solution of the equations, or None if it is."""
    problem, noise = network.problems[0], sd.cpu().numpy()
    for index, experiment in enumerate(problem.dataset.experiments):
        replay = _Replay(network, index, noise)
        whole = replay.integrate()
        if (gap := replay.gap(whole, replay.fitted)) <= 1:
            continue
        is_finite = np.isfinite(whole).all()
        if is_finite and replay.gap(whole, replay.integrate(nudge=NUDGE * replay.precision)) > 1:
            gap = replay.gap(replay.integrate(restarts=replay.edges[::WINDOWS_PER_RUN]), replay.fitted)
        if not gap <= 1:
            place = f" in {experiment.name}" if len(problem.dataset.experiments) > 1 else ""
            if not is_finite:
                broken = replay.times[np.isfinite(whole).all(1).argmin()]
                return f"Solved afresh from the estimates, the equations{place} have no solution as far as {broken:g}."
            return f"Solved afresh from the estimates, the equations{place} give another curve."
    return None


class _Replay:
    def __init__(self, network: "Windows", index: int, noise: np.ndarray) -> None:
        problem, self._dynamics = network.problems[0], network.dynamics
        self._experiment = experiment = problem.dataset.experiments[index]
        self._unknowns = network.unknowns[:, self._dynamics.columns[index, None]]
        self._widths = {width_symbol(i): SHARPER * width for i, width in enumerate(network.scales.widths[0].tolist())}
        self._scale = network.scales.overall[0].cpu().numpy()
        self._least_scale = network.scales.local[0, index].amin(0).cpu().numpy()
        mine = problem.readings.experiment == index
        self._noise, self._columns = noise[: len(mine)][mine], problem.readings.observation[mine]
        read_at = problem.readings.points[self._dynamics.time.name][mine]

        bends = {
            kind: [corners(s) for s in experiment.inputs.values() if s.between == kind] for kind in ("hold", "linear")
        }
        self._bends = np.unique(np.concatenate([[], *bends["linear"]]))
        self._breaks = np.concatenate([breaks(experiment, self._dynamics), *bends["hold"]])
        self.edges = np.unique(network.mesh.edges[0, index].cpu().numpy())
        if self._widths:
            # The integrator could step over a short pulse. Windows crowd at every switch, so it stops at their edges.
            self._bends = np.union1d(self._bends, self.edges)
        times = np.unique(np.concatenate([self.edges, read_at, self._breaks, self._bends]))
        self.times = times[(times >= experiment.start) & (times <= experiment.end)]
        self._rows = np.searchsorted(self.times, read_at)
        self.fitted = network.states_at(index, self.times)
        spread = np.abs(self._observe(self.fitted)).max(initial=0.0)
        self.precision = float(np.clip(np.median(self._noise) / spread if spread else 1.0, 1e-9, 1e-2))
        self._rates = self._rate_function()

    def gap(self, one: np.ndarray, other: np.ndarray) -> float:
        """How far two solutions differ, as a multiple of the limit."""
        with np.errstate(all="ignore"):
            readings = np.square((self._observe(one) - self._observe(other)) / self._noise).sum() / max(
                len(self._rows), 1
            )
            states = (np.abs(one - other) / np.maximum(self._scale, np.ptp(self.fitted, axis=0))).max()
            return float(np.nan_to_num(np.max([np.sqrt(readings) / READING_LIMIT, states / STATE_LIMIT]), nan=np.inf))

    def integrate(self, nudge: float = 0.0, restarts: np.ndarray | None = None) -> np.ndarray:
        """(times, states), NaN from where the integrator gives up. At `restarts` it takes the network's values."""
        dynamics, times = self._dynamics, self.times
        fresh_starts = set() if restarts is None else set(restarts[1:].tolist())
        events = {event.time: event for event in self._experiment.events}
        solution = np.full_like(self.fitted, np.nan)
        solution[0] = self._evaluate(dynamics.initial, times[:1], self.fitted[:1])[0] * (1 + nudge)
        is_stop = np.isin(times, [times[0], times[-1], *self._breaks, *fresh_starts])
        for first, last in pairwise(np.flatnonzero(is_stop)):
            state = self.fitted[first] if times[first] in fresh_starts else solution[first]
            if times[first] in events:
                kind, *amounts = dynamics.describe(events[times[first]])
                state = self._evaluate(dynamics.events[int(kind) - 1], times[first, None], state[None], amounts)[0]
            solution[first + 1 : last + 1] = self._solve(state, times[first : last + 1])[1:]
            if not np.isfinite(solution[last]).all():
                break
        return solution

    def _solve(self, state: np.ndarray, times: np.ndarray) -> np.ndarray:
        # Counting from the piece's start keeps the integrator's steps above rounding under a clock such as Unix time.
        start, end = times[0], np.nextafter(times[-1], times[0])
        bends = self._bends[np.searchsorted(self._bends, start, "right") : np.searchsorted(self._bends, times[-1])]
        tolerance = max(1e-5 * self.precision, 1e-13)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ODEintWarning)
            solution, report = odeint(
                lambda values, elapsed: self._rates(values.tolist(), min(start + elapsed, end)),
                state,
                times - start,
                rtol=tolerance,
                atol=tolerance * self._least_scale,
                tcrit=np.append(bends, times[-1]) - start,
                mxstep=20_000,
                full_output=True,
            )
        if "success" not in report["message"]:
            solution[1 + np.argmax(report["tcur"] < (times[1:] - start) * (1 - 1e-12)) :] = np.nan
        return solution

    def _rate_function(self) -> Callable[[list[float], float], list[float]]:
        dynamics, experiment, own = self._dynamics, self._experiment, self._unknowns[0, 0]
        still = {Symbol(name): value for name, value in experiment.constants.items()} | self._widths
        still.update(zip(dynamics.scalars, own.tolist(), strict=False))
        fields = [symbol for symbol in symbols(*dynamics.rates.expressions) if symbol.name in dynamics.fields]
        moving = [*dynamics.states, dynamics.time, *map(Symbol, experiment.inputs)]
        program = on_floats(dynamics.rates.expressions, [*moving, *still, *fields])
        signals, constants = list(experiment.inputs.values()), list(still.values())

        def field_value(raw: Symbol, values: list[float]) -> float:
            field = dynamics.fields[raw.name]
            points = {name: own.new_tensor(values[moving.index(Symbol(name))]) for name in field.domain}
            return float(field.features(points, raw.by) @ own[dynamics.field_columns[raw.name]])

        def rates(states: list[float], time: float) -> list[float]:
            values = [*states, time, *(float(signal_at(signal, np.asarray(time))) for signal in signals), *constants]
            return program(values + [field_value(raw, values) for raw in fields] if fields else values)

        return rates

    def _observe(self, states: np.ndarray) -> np.ndarray:
        observed = self._evaluate(self._dynamics.observed, self.times[self._rows], states[self._rows])
        return np.asarray(observed[np.arange(len(self._rows)), self._columns])

    def _evaluate(
        self, terms: Terms, times: np.ndarray, states: np.ndarray, amounts: list[float] | None = None
    ) -> np.ndarray:
        known = {**known_at(self._experiment, self._dynamics.time, times), **self._widths}
        known.update((amount_symbol(index), amount) for index, amount in enumerate(amounts or ()))
        context = {symbol: self._unknowns.new_tensor(values) for symbol, values in known.items()}
        return (
            terms(context, self._unknowns.new_tensor(states)[None, None, None], self._unknowns)[0, 0, 0].cpu().numpy()
        )

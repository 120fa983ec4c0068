"""Rival optima of uneven readings: oscillations at another pace, which agree with the answer only where it was read."""

import numpy as np

from coeffit.inference.outcome import Outcome
from coeffit.inference.seeds import ALIAS_SERIES
from coeffit.problem.quick import median, rms
from coeffit.problem.swings import Spectrum, Swing

# Readings are uneven if an interval is this many times the usual one.
UNEVEN = 2.0
# Even ones are looked at only if the answer leaves this share of their variance, as when it takes a swing for noise.
UNEXPLAINED = 0.4
# The spectrum is of no more than this many of each series' readings.
MOST_READINGS = 150
# A sinusoid is only roughly a model's curve, so it may leave this share of the variance unexplained for nothing. Its
# deviance may then be this far behind the answer's.
ROUGH, BEHIND = 0.03, 6.0
# It is another curve if it strays from the answer by this share of the readings' spread more than it does at them.
STRAYS = 0.3
MOST_RIVALS, DRAWN_POINTS = 3, 200


def other_paces(outcome: Outcome) -> list[Swing]:
    """The likeliest first."""
    problem, system = outcome.problem, outcome.problem.system
    runs = [run for run in problem.readings.runs[:ALIAS_SERIES] if np.ptp(run.series.values)]
    experiments = [problem.dataset.experiments[run.experiment] for run in runs]
    if not runs or sum(system.orders.values()) < 2 or any(each.inputs or each.events for each in experiments):
        return []
    longest, all_fitted = max(runs, key=lambda run: len(run.series.values)), outcome.residuals.fitted
    times, values, fitted = longest.series.points[system.time], longest.series.values, all_fitted[longest.span]
    intervals = np.diff(times)
    usual = median(intervals[intervals > 0])
    if not (intervals.max() > UNEVEN * usual or (usual > 0 and rms(values - fitted) ** 2 > UNEXPLAINED * values.var())):
        return []
    spectrum, excess = Spectrum(np.ptp(times), usual, min(len(times), MOST_READINGS)), []
    for run in runs:
        # Readings at a steady stride would have aliases of their own.
        kept = np.sort(np.random.default_rng(0).permutation(len(run.series.values))[:MOST_READINGS])
        seen = run.series.values[kept]
        allowed = np.square(seen - all_fitted[run.span][kept]).sum() + ROUGH * len(seen) * seen.var()
        left = spectrum.unexplained(run.series.points[system.time][kept], seen)
        excess.append(len(seen) * np.log((left / allowed).clip(min=0.1)))
    behind = np.sum(excess, 0)
    best = np.pad(behind.min(1), 1, constant_values=np.inf)
    (peaks,) = np.nonzero((best[1:-1] < BEHIND) & (best[1:-1] < best[:-2]) & (best[1:-1] <= best[2:]))
    found = [spectrum[peak, behind[peak].argmin()] for peak in peaks[np.argsort(best[1 + peaks])][: MOST_RIVALS + 1]]
    if not found:
        return []

    network, at = outcome.best.alone.population.network, np.linspace(times[0], times[-1], DRAWN_POINTS)
    curves = network.curves(longest.experiment, [{system.time: at}], network.weights, network.unknowns).cpu().numpy()
    answer = curves[0, :, len(system.orders) + longest.observation]
    margin = STRAYS * float(values.std())

    def strays(swing: Swing) -> bool:
        between, there = (swing.through(times, values, each) for each in (at, times))
        return rms(between - answer) > margin + min(rms(there - fitted), margin)

    return [swing for swing in found if strays(swing)][:MOST_RIVALS]

"""Rival optima of uneven readings: oscillations at another pace, which agree with the answer only where it was read."""

import numpy as np

from coeffit.inference.outcome import Outcome
from coeffit.inference.seeds import ALIAS_SERIES
from coeffit.problem.quick import median, rms
from coeffit.problem.swings import Spectrum, Swing

# Readings are uneven if an interval is this many times the usual one.
UNEVEN = 2.0
# The spectrum is of no more than this many of each series' readings.
MOST_READINGS = 100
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
    longest = max((run.series.points[system.time] for run in runs), key=len)
    intervals = np.diff(longest)
    if not intervals.max() > UNEVEN * (usual := median(intervals[intervals > 0])):
        return []
    spectrum, excess = Spectrum(np.ptp(longest), usual, min(len(longest), MOST_READINGS)), []
    for run in runs:
        kept = slice(None, None, -(-len(run.series.values) // MOST_READINGS))
        values, fitted = run.series.values[kept], outcome.residuals.fitted[run.span][kept]
        allowed = np.square(values - fitted).sum() + ROUGH * len(values) * values.var()
        left = spectrum.unexplained(run.series.points[system.time][kept], values)
        excess.append(len(values) * np.log((left / allowed).clip(min=0.1)))
    behind = np.sum(excess, 0)
    best = np.pad(behind.min(1), 1, constant_values=np.inf)
    (peaks,) = np.nonzero((best[1:-1] < BEHIND) & (best[1:-1] < best[:-2]) & (best[1:-1] <= best[2:]))
    found = [spectrum[peak, behind[peak].argmin()] for peak in peaks[np.argsort(best[1 + peaks])][: MOST_RIVALS + 1]]
    if not found:
        return []

    run, network = max(runs, key=lambda run: len(run.series.values)), outcome.best.alone.population.network
    times, values = run.series.points[system.time], run.series.values
    at = np.linspace(times[0], times[-1], DRAWN_POINTS)
    curves = network.curves(run.experiment, [{system.time: at}], network.weights, network.unknowns).cpu().numpy()
    answer, fitted = curves[0, :, len(system.orders) + run.observation], outcome.residuals.fitted[run.span]
    margin = STRAYS * float(values.std())

    def strays(swing: Swing) -> bool:
        between, there = (swing.through(times, values, each) for each in (at, times))
        return rms(between - answer) > margin + min(rms(there - fitted), margin)

    return [swing for swing in found if strays(swing)][:MOST_RIVALS]

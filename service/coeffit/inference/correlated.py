"""How much wider error bars must be when the noise is not what the likelihood assumed.

The estimates stay those of independent readings. Their covariance is the sandwich UᵀΣU, where U is the readings'
influence on them and Σ the covariance of the noise. Each column's noise is taken as white noise plus a part that
forgets exponentially in time, which suits irregular times and gaps. It is fitted by restricted maximum likelihood,
because the fit has already absorbed the slowest part of the noise, and that is the part that matters. Sensors may
share their innovations.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy.linalg.lapack import dpbtrf, dtbtrs
from scipy.special import chdtrc

from coeffit.inference.curvature import Curvature
from coeffit.inference.folding import unfolded
from coeffit.inference.residuals import Residuals

# A column needs this many more readings than fitted directions for its memory to be estimated.
LEAST_SPARE_READINGS = 6
# A short record cannot tell a long memory from an endless one. This prior on its logarithm decides such ties, and
# shortens the memory found in a long record by a few per cent at most.
SHORT_MEMORY = 0.5
# Correlation between sensors read at one time, and scatter beyond the stated noise, are allowed for at these levels.
SHARED_LEVEL, EXCESS_LEVEL = 1e-3, 1e-2
MOST_SENSORS = 200
# With more fitted directions than this, as from hundreds of experiments, the memory is found from some of the records.
MOST_DIRECTIONS = 200
# Slow drifts that the noise model misses show in sums over this many stretches of the readings. Their variance is
# believed where it is this many times the model's, which chance does about once in fifty.
STRETCHES, DRIFT_RATIO = 10, 2.2


@dataclass(frozen=True)
class Widening:
    root: np.ndarray
    """Like `Curvature.determined`, for the covariance to quote."""
    typical: float
    """The root mean square widening."""
    freedom: float
    is_serial: bool


def widen(residuals: Residuals, curvature: Curvature) -> Widening:
    influence, rank = curvature.influence, curvature.influence.shape[1]
    is_serial = residuals.is_serial(influence)
    if not rank:
        # There is nothing to widen, and SciPy's banded solver corrupts memory when it is given no columns.
        return Widening(curvature.determined, 1.0, curvature.freedom, is_serial)
    order, readings, folded = residuals.order, residuals.problem.readings, curvature.folded
    common, spans = rank - folded, readings.spans if folded else (slice(0, len(readings)),)
    scores = residuals.scores / np.sqrt(curvature.correction)
    innovations, pulls = scores.copy(), influence.copy()
    for column, observation in enumerate(residuals.problem.observations):
        is_mine = readings.observation[order] == column
        mine = order[is_mine]
        if is_serial and (memory := _memory_of(residuals, curvature, is_mine, scores)):
            innovations[mine], pulls[mine] = memory.whiten(scores[mine, None])[:, 0], memory.pull(influence[mine])
        elif observation.noise.level is None:
            pulls[mine] *= excess_scatter(scores[mine], curvature.leverage[mine])
    sandwiches = _with_shared_noise(residuals, innovations, pulls, spans)
    # Priors are not widened.
    unwidened, sandwich = _products(influence, influence, spans), sandwiches[:, :common, :common].sum(0)
    if is_serial:
        sandwich = _with_drift(sandwich, (influence[:, :common] * scores[:, None])[order])
    values, vectors = _at_least_one(sandwich - unwidened[:, :common, :common].sum(0))
    root, inflation = curvature.determined[:, :common] @ (vectors * np.sqrt(values)), values.sum()
    if folded:
        own, excess = residuals.problem.unknowns.by_experiment, (sandwiches - unwidened)[:, common:]
        through_common = excess[..., :common] @ (vectors / np.sqrt(values))
        values, vectors = _at_least_one(excess[..., common:] - through_common @ through_common.mT)
        factors = np.concatenate([through_common, vectors * np.sqrt(values[:, None])], 2)
        root = np.pad(root, ((0, 0), (0, folded)))
        root[own] += curvature.determined[own, common:] @ factors
        # The two parts can cancel a little, and no error bar may be narrowed.
        root *= np.fmax(np.linalg.norm(curvature.determined, axis=1) / np.linalg.norm(root, axis=1), 1)[:, None]
        inflation += values.sum()
    inflation = float(inflation) / (common + folded * len(spans))
    # The widening is itself an estimate: for AR(1) noise its variance is that of n/(2·inflation) degrees of freedom.
    freedom = min(curvature.freedom, max(len(order) / (2 * inflation), 4)) if is_serial else curvature.freedom
    return Widening(root, math.sqrt(inflation), freedom, is_serial)


def _at_least_one(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances and axes of the identity plus this, with no direction narrowed."""
    values, vectors = np.linalg.eigh(excess)
    return 1 + values.clip(min=0), vectors


def _products(one: np.ndarray, other: np.ndarray, spans: Sequence[slice]) -> np.ndarray:
    return np.array([one[span].T @ other[span] for span in spans])


def _memory_of(residuals: Residuals, curvature: Curvature, is_mine: np.ndarray, scores: np.ndarray) -> "_Memory | None":
    """For one column, whose readings are those of `Residuals.order` that are marked."""
    mine, readings, folded = residuals.order[is_mine], residuals.problem.readings, curvature.folded
    clock, is_same = residuals.clock[mine], np.diff(residuals.record[is_mine]) == 0
    gaps = np.concatenate([[np.inf], np.where(is_same, np.diff(clock), np.inf)])
    directions = curvature.influence.shape[1] + folded * (len(readings.spans) - 1)
    is_used = (np.cumsum(np.isinf(gaps)) - 1) % math.ceil(directions / MOST_DIRECTIONS) == 0
    used = mine[is_used]
    influence = unfolded(curvature.influence[used], folded, readings.experiment[used])
    found = _Memory.fit(gaps[is_used], float(np.ptp(clock)), scores[used], influence)
    return found and _Memory.of(gaps, *found)


def excess_scatter(scores: np.ndarray, leverage: np.ndarray) -> float:
    """The scatter over the stated noise, if it is more than chance explains, and otherwise 1."""
    spare = max(len(scores) - leverage.sum(), 1.0)
    return math.sqrt(scores @ scores / spare) if chdtrc(spare, scores @ scores) < EXCESS_LEVEL else 1.0


@dataclass(frozen=True)
class _Memory:
    """Σ = L·Lᵀ. Taking each reading less what is remembered of the one before leaves a tridiagonal covariance, so L is
    the inverse of one bidiagonal matrix, `forgetting`, times another, `root`. Both are in LAPACK's banded form."""

    forgetting: np.ndarray
    root: np.ndarray

    @classmethod
    def of(cls, gaps: np.ndarray, duration: float, white: float, scale: float = 1.0) -> "_Memory":
        kept = np.exp(-gaps / duration)
        diagonal = (1 - white) * (1 - kept**2) + white * (1 + kept**2)
        root = dpbtrf(np.array([diagonal, -white * np.roll(kept, -1)]), lower=1)[0]
        return cls(np.array([np.ones_like(kept), -np.roll(kept, -1)]), scale * root)

    @classmethod
    def fit(
        cls, gaps: np.ndarray, longest: float, scores: np.ndarray, influence: np.ndarray
    ) -> tuple[float, float, float] | None:
        """The likeliest duration, white share and scale."""
        real = gaps[np.isfinite(gaps) & (gaps > 0)]
        directions, shares, _ = np.linalg.svd(influence, full_matrices=False)
        # Directions that other columns determine have taken little from this one.
        both = np.column_stack([directions[:, shares > 0.5], scores])
        spare = len(scores) - both.shape[1] + 1
        if spare < LEAST_SPARE_READINGS or not (real.size and scores.any()):
            return None
        low, high = np.log([np.median(real) / 5, 1e-3]), np.log([longest, 0.95])

        @cache
        def misfit(logs: tuple[float, ...]) -> tuple[float, float]:
            """And the scale, for the logarithms of the memory's duration and of the white share."""
            memory = cls.of(gaps, *np.exp(logs))
            pivots = np.abs(np.diag(np.linalg.qr(memory.whiten(both), mode="r"))).clip(min=1e-150)
            value = spare * np.log(pivots[-1]) + np.log(memory.root[0]).sum() + np.log(pivots[:-1]).sum()
            return value + SHORT_MEMORY * logs[0], pivots[-1] / math.sqrt(spare)

        # A coarse grid, and then ever finer ones about the best point.
        steps = (high - low) / 6
        best: tuple[float, ...] = min(product(np.linspace(low[0], high[0], 7), np.log([0.01, 0.15, 0.6])), key=misfit)
        for _ in range(4):
            steps = steps / 2
            best = min(product(*(best + np.outer([-1, 0, 1], steps)).clip(low, high).T), key=misfit)
        return math.exp(best[0]), math.exp(best[1]), misfit(best)[1]

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """L⁻¹·columns"""
        fresh = columns + np.roll(self.forgetting[1, :, None] * columns, 1, axis=0)
        return np.asarray(dtbtrs(self.root, fresh, uplo="L")[0])

    def pull(self, influence: np.ndarray) -> np.ndarray:
        """Lᵀ·influence: the influence of each innovation."""
        carried = dtbtrs(self.forgetting, influence, uplo="L", trans="T")[0]
        return np.asarray(self.root[0, :, None] * carried + self.root[1, :, None] * np.roll(carried, -1, axis=0))


def _with_shared_noise(
    residuals: Residuals, innovations: np.ndarray, pulls: np.ndarray, spans: Sequence[slice]
) -> np.ndarray:
    """(spans, directions, directions)"""
    alone, sensors = _products(pulls, pulls, spans), int(residuals.sensor.max()) + 1
    if not 1 < sensors <= MOST_SENSORS:
        return alone
    moment = residuals.moment
    shape = (moment.max() + 1, sensors)
    if shape[0] * sensors > 10 * len(moment):
        return alone
    cell = moment * sensors + residuals.sensor

    def table(values: np.ndarray) -> np.ndarray:
        """Replicates are merged so that the variance stays 1."""
        return np.bincount(cell, values / np.sqrt(np.bincount(cell)[cell]), math.prod(shape)).reshape(shape)

    noise, is_read = table(innovations), (table(np.ones(len(cell))) > 0).astype(float)
    together, squares = is_read.T @ is_read, np.square(noise).T @ is_read
    is_pair = (together >= 4) & (squares * squares.T > 0) & ~np.eye(sensors, dtype=bool)
    correlation = np.where(is_pair, noise.T @ noise / np.sqrt(np.where(is_pair, squares * squares.T, 1)), 0)
    if not is_pair.any() or chdtrc(is_pair.sum() / 2, np.sum(together * correlation**2) / 2) > SHARED_LEVEL:
        return alone
    merged = np.stack([table(pull) for pull in pulls.T], -1)
    # Moments are numbered one experiment after another.
    firsts = np.append(0, np.maximum.accumulate(moment) + 1) * sensors
    cells = [slice(firsts[span.start], firsts[span.stop]) for span in spans]
    one, other = (each.reshape(-1, pulls.shape[1]) for each in (merged, correlation @ merged))
    return np.asarray(alone + _products(one, other, cells))


def _with_drift(sandwich: np.ndarray, contributions: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(sandwich)
    sums = np.array([part.sum(0) for part in np.array_split(contributions @ vectors, STRETCHES)])
    seen = np.square(sums).sum(0) * STRETCHES / (STRETCHES - 1)
    return np.asarray((vectors * np.where(seen > DRIFT_RATIO * values, seen, values)) @ vectors.T)

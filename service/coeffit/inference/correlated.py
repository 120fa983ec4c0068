"""How much wider error bars must be when the noise is not what the likelihood assumed.

The estimates stay those of independent readings. Their covariance is the sandwich UᵀΣU, where U is the readings'
influence on them and Σ the covariance of the noise. Each column's noise is taken as white noise plus a part that
forgets exponentially in time, which suits irregular times and gaps. It is fitted by restricted maximum likelihood,
because the fit has already absorbed the slowest part of the noise, and that is the part that matters. Sensors may
share their innovations.
"""

import math
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy.linalg.lapack import dpbtrf, dtbtrs
from scipy.special import chdtrc

from coeffit.inference.curvature import Curvature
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
    factor: np.ndarray
    """(rank, rank): `Curvature.determined` times this is the root of the covariance to quote."""
    typical: float
    """The root mean square widening."""
    freedom: float
    is_serial: bool


def widen(residuals: Residuals, curvature: Curvature) -> Widening:
    influence, rank = curvature.influence, curvature.influence.shape[1]
    is_serial = residuals.is_serial(influence)
    if not rank:
        # There is nothing to widen, and SciPy's banded solver corrupts memory when it is given no columns.
        return Widening(np.eye(0), 1.0, curvature.freedom, is_serial)
    order, columns = residuals.order, residuals.problem.readings.observation
    scores = residuals.scores / np.sqrt(curvature.correction)
    innovations, pulls = scores.copy(), influence.copy()
    for column in range(len(residuals.problem.observations)):
        is_mine = columns[order] == column
        mine = order[is_mine]
        if is_serial and (
            memory := _Memory.fit(residuals.clock[mine], residuals.record[is_mine], scores[mine], influence[mine])
        ):
            innovations[mine], pulls[mine] = memory.whiten(scores[mine, None])[:, 0], memory.pull(influence[mine])
        elif residuals.problem.observations[column].noise.level is None:
            pulls[mine] *= excess_scatter(scores[mine], curvature.leverage[mine])
    sandwich = _with_shared_noise(residuals, innovations, pulls)
    if is_serial:
        sandwich = _with_drift(sandwich, (influence * scores[:, None])[order])
    # Priors are not widened, and no direction is narrowed.
    values, vectors = np.linalg.eigh(np.eye(rank) + sandwich - influence.T @ influence)
    values = values.clip(min=1)
    inflation = float(values.mean())
    # The widening is itself an estimate: for AR(1) noise its variance is that of n/(2·inflation) degrees of freedom.
    freedom = min(curvature.freedom, max(len(order) / (2 * inflation), 4)) if is_serial else curvature.freedom
    return Widening(vectors * np.sqrt(values), math.sqrt(inflation), freedom, is_serial)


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
    def fit(cls, clock: np.ndarray, record: np.ndarray, scores: np.ndarray, influence: np.ndarray) -> "_Memory | None":
        all_gaps = np.concatenate([[np.inf], np.where(np.diff(record) == 0, np.diff(clock), np.inf)])
        ranks = np.cumsum(np.isinf(all_gaps))
        is_used = (ranks - 1) % math.ceil(influence.shape[1] / MOST_DIRECTIONS) == 0
        gaps, scores = all_gaps[is_used], scores[is_used]
        real = gaps[np.isfinite(gaps) & (gaps > 0)]
        directions, shares, _ = np.linalg.svd(influence[is_used], full_matrices=False)
        # Directions that other columns determine have taken little from this one.
        both = np.column_stack([directions[:, shares > 0.5], scores])
        spare = len(scores) - both.shape[1] + 1
        if spare < LEAST_SPARE_READINGS or not (real.size and scores.any()):
            return None
        low, high = np.log([np.median(real) / 5, 1e-3]), np.log([np.ptp(clock), 0.95])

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
        return cls.of(all_gaps, math.exp(best[0]), math.exp(best[1]), misfit(best)[1])

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """L⁻¹·columns"""
        fresh = columns + np.roll(self.forgetting[1, :, None] * columns, 1, axis=0)
        return np.asarray(dtbtrs(self.root, fresh, uplo="L")[0])

    def pull(self, influence: np.ndarray) -> np.ndarray:
        """Lᵀ·influence: the influence of each innovation."""
        carried = dtbtrs(self.forgetting, influence, uplo="L", trans="T")[0]
        return np.asarray(self.root[0, :, None] * carried + self.root[1, :, None] * np.roll(carried, -1, axis=0))


def _with_shared_noise(residuals: Residuals, innovations: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    alone, sensors = pulls.T @ pulls, int(residuals.sensor.max()) + 1
    if not 1 < sensors <= MOST_SENSORS:
        return np.asarray(alone)
    moment = residuals.moment
    shape = (moment.max() + 1, sensors)
    if shape[0] * sensors > 10 * len(moment):
        return np.asarray(alone)
    cell = moment * sensors + residuals.sensor

    def table(values: np.ndarray) -> np.ndarray:
        """Replicates are merged so that the variance stays 1."""
        return np.bincount(cell, values / np.sqrt(np.bincount(cell)[cell]), math.prod(shape)).reshape(shape)

    noise, is_read = table(innovations), (table(np.ones(len(cell))) > 0).astype(float)
    together, squares = is_read.T @ is_read, np.square(noise).T @ is_read
    is_pair = (together >= 4) & (squares * squares.T > 0) & ~np.eye(sensors, dtype=bool)
    correlation = np.where(is_pair, noise.T @ noise / np.sqrt(np.where(is_pair, squares * squares.T, 1)), 0)
    if not is_pair.any() or chdtrc(is_pair.sum() / 2, np.sum(together * correlation**2) / 2) > SHARED_LEVEL:
        return np.asarray(alone)
    merged = np.stack([table(pull) for pull in pulls.T], -1)
    return np.asarray(alone + np.tensordot(merged, correlation @ merged, ((0, 1), (0, 1))))


def _with_drift(sandwich: np.ndarray, contributions: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(sandwich)
    sums = np.array([part.sum(0) for part in np.array_split(contributions @ vectors, STRETCHES)])
    seen = np.square(sums).sum(0) * STRETCHES / (STRETCHES - 1)
    return np.asarray((vectors * np.where(seen > DRIFT_RATIO * values, seen, values)) @ vectors.T)

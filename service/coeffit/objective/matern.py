"""A Matérn prior for fields, whose size, length scale and smoothness maximise the marginal likelihood with the noise.

Matérn's kernel is a mixture of Gaussian ones, whose squared lengths are ℓ²/ν times a Gamma(ν) variable. So the
covariance of a field's weights is K = τ²·Σ cⱼ(ℓ, ν)·Gⱼ, for a fixed set of Gaussian kernels Gⱼ. Put K = L·Lᵀ and the
weights as L·z. With the fit linearised as rows r + J·δ in z, and the noise s times what those rows assume, −2 log
marginal likelihood is

    min over δ of ‖r + J·δ‖²/s² + ‖z + δ‖²,  plus  log det(JᵀJ/s² + I) + n·log s²

Conditions on a field alone are not evidence, so their own marginal likelihood is divided out.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.optimize import minimize

from coeffit.model.field import Field
from coeffit.model.tanh_layer import TanhLayer
from coeffit.settings.fields import FIELDS

# The logarithms of the Gaussian kernels' squared lengths, where the domain is [-1, 1].
LOG_SQUARES = np.arange(-7.0, 4.0, 0.6)
# Every weight has this share of τ² more variance, so that K has a factor.
JITTER = 1e-10


class Rows(NamedTuple):
    values: np.ndarray
    jacobian: np.ndarray


class _Normal(NamedTuple):
    """‖r + J·δ‖² as rᵀr + 2·δᵀ·gradient + δᵀ·gram·δ."""

    gram: np.ndarray
    gradient: np.ndarray

    @classmethod
    def of(cls, rows: Rows, sizes: np.ndarray) -> "_Normal":
        jacobian = rows.jacobian * sizes
        return cls(jacobian.T @ jacobian, rows.values @ jacobian)

    def whitened(self, columns: Sequence[slice], factors: Sequence[np.ndarray]) -> "_Normal":
        gram = self.gram.copy()
        gradient = self.gradient.copy()
        for own, factor in zip(columns, factors, strict=True):
            if gram[own, own].any():
                gram[own] = factor.T @ gram[own]
                gram[:, own] = gram[:, own] @ factor
                gradient[own] = gradient[own] @ factor
        return _Normal(gram, gradient)


class MaternPrior:
    """It keeps its hyperparameters from one linearisation to the next. A field's level is left free."""

    def __init__(self, fields: Sequence[Field], sizes: np.ndarray) -> None:
        """`sizes` are what counts as a large change in each unknown."""
        self._columns = [slice(field.columns.start + 1, field.columns.stop) for field in fields]
        self._kernels = [_kernels(field.basis) for field in fields]
        self._is_declared = np.array([not field.is_inferred for field in fields])
        self._sizes = sizes
        self._hyperparameters = np.tile(np.log(FIELDS.first_matern), (len(fields), 1))
        """For each field, the logarithms of τ, ℓ and ν."""

    def likeliest(
        self, data: Rows, conditions: Rows, offsets: np.ndarray, precision: np.ndarray, scales_noise: bool
    ) -> tuple[list[np.ndarray], float]:
        """Each field's L, and s. `offsets` are from the priors' centres, and `precision` is the other unknowns'."""
        sizes = self._sizes
        of_data, of_conditions = _Normal.of(data, sizes), _Normal.of(conditions, sizes)
        squares = data.values @ data.values
        count = len(data.values)
        precision = precision * sizes**2
        for columns in self._columns:
            precision[columns] = 1
        conditioned = np.flatnonzero(np.diag(of_conditions.gram))

        def deviance(point: np.ndarray) -> tuple[float, np.ndarray]:
            logs = point[:-1].reshape(-1, 3)
            share = math.exp(-2 * point[-1])
            factors, inverses, slopes = zip(*map(_covariance, self._kernels, logs), strict=True)
            z = offsets / sizes
            for columns, inverse in zip(self._columns, inverses, strict=True):
                z[columns] = inverse @ z[columns]
            readings = of_data.whitened(self._columns, factors)
            both = _Normal(share * readings.gram, share * readings.gradient)
            if len(conditioned):
                held = of_conditions.whitened(self._columns, factors)
                both = _Normal(both.gram + held.gram, both.gradient + held.gradient)
            total, step, root = _marginal(both, z, precision)
            freedom = len(z) - np.vecdot(root, root) @ precision
            # Each is a factor of the second moment of z. The deviance's derivative in K is L⁻ᵀ·(I − that)·L⁻¹.
            moments = [(1, np.column_stack([root, z + step]))]
            if len(conditioned):
                gram = held.gram[np.ix_(conditioned, conditioned)]
                alone = _marginal(_Normal(gram, held.gradient[conditioned]), z[conditioned], precision[conditioned])
                total -= alone[0]
                freedom -= np.sum((gram @ root[conditioned]) * root[conditioned])
                moments.append((-1, np.zeros((len(z), len(conditioned) + 1))))
                moments[1][1][conditioned] = np.column_stack([alone[2], z[conditioned] + alone[1]])
            derivatives = np.zeros_like(logs)
            for index, (columns, inverse, kernels) in enumerate(
                zip(self._columns, inverses, self._kernels, strict=True)
            ):
                own = [(sign, each[columns]) for sign, each in moments if each[columns].any()]
                by_whitened = sum(sign * (np.eye(len(each)) - each @ each.T) for sign, each in own)
                derivatives[index] = (
                    kernels.reshape(len(kernels), -1) @ (inverse.T @ by_whitened @ inverse).ravel() @ slopes[index]
                )
            # A prior that is flat in τ, and not in its logarithm, keeps a band from closing on a constant field.
            derivatives[:, 0] -= FIELDS.matern_size_power * self._is_declared
            total += share * squares + 2 * count * point[-1] - FIELDS.matern_size_power * logs[:, 0] @ self._is_declared
            left = squares + step @ (2 * readings.gradient + readings.gram @ step)
            return total, np.append(derivatives, 2 * (count - freedom - share * left))

        bounds = [tuple(each) for each in np.log(FIELDS.matern_bounds)] * len(self._columns)
        found = minimize(
            deviance,
            np.append(self._hyperparameters, 0.0),
            jac=True,
            method="L-BFGS-B",
            bounds=[*bounds, (-12.0, 12.0) if scales_noise else (0.0, 0.0)],
            options={"maxfun": FIELDS.matern_evaluations, "gtol": 0.2, "ftol": 0},
        )
        is_sound = np.isfinite(found.fun)
        self._hyperparameters = found.x[:-1].reshape(-1, 3) if is_sound else self._hyperparameters
        factors = (_covariance(*each)[0] for each in zip(self._kernels, self._hyperparameters, strict=True))
        scaled = [factor * sizes[columns, None] for factor, columns in zip(factors, self._columns, strict=True)]
        return scaled, math.exp(found.x[-1]) if is_sound else 1.0


@lru_cache(maxsize=8)
def _kernels(basis: TanhLayer) -> np.ndarray:
    """Gⱼ, without the level."""
    return np.array([basis.covariance(math.exp(each / 2))[1:, 1:] for each in LOG_SQUARES])


def _covariance(kernels: np.ndarray, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """L and its inverse, and the derivatives of each τ²·cⱼ in the three logarithms."""
    size, _, smoothness = np.exp(logs)
    x = LOG_SQUARES - 2 * logs[1] + logs[2]
    density = smoothness * x - np.exp(x)
    shares = np.exp(density - density.max())
    shares /= shares.sum()
    by_x = smoothness - np.exp(x)
    raw = np.column_stack([-2 * by_x, by_x + smoothness * x])
    slopes = size**2 * shares[:, None] * np.column_stack([np.full(len(x), 2.0), raw - shares @ raw])
    covariance = np.tensordot(shares, kernels, 1) + JITTER * np.eye(kernels.shape[1])
    factor = size * dpotrf(covariance, lower=1, clean=1)[0]
    return factor, dtrtri(factor, lower=1)[0], slopes


def _marginal(normal: _Normal, offsets: np.ndarray, precision: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The deviance less rᵀr, the best δ, and a factor of the posterior covariance."""
    diagonal = precision + FIELDS.least_curvature + 1e-13 * np.diag(normal.gram)
    upper, failure = dpotrf(normal.gram + np.diag(diagonal), clean=1)
    root = dtrtri(upper)[0] * (np.nan if failure else 1)
    reduced = (normal.gradient + precision * offsets) @ root
    return float(precision @ offsets**2 - reduced @ reduced + 2 * np.log(np.diag(upper)).sum()), -root @ reduced, root

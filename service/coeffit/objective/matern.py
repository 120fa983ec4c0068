"""A Matérn prior for fields, whose size, length scale and smoothness maximise the marginal likelihood with the noise.

A field's modes are orthonormal, and each has a wavenumber ω, whose fourth power is its thin-plate energy. Their prior
variances follow Matérn's spectrum in d dimensions, and add up to τ²:

    vₖ ∝ (1 + ωₖ²/κ²)^−(ν + d/2)

With the fit linearised as rows r + J·δ, and the noise s times what those assume, −2 log marginal likelihood is

    min over δ of ‖r + J·δ‖²/s² + Σ (w + δ)ₖ²/vₖ,  plus  log det(JᵀJ/s² + V⁻¹) + Σ log vₖ + n·log s²

Conditions on a field alone are not evidence, so their own marginal likelihood is divided out.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.optimize import minimize

from coeffit.model.field import Field
from coeffit.settings.fields import FIELDS

# A plane has no curvature, and counts as half a wave across the domain, which is [-1, 1].
PLANE_WAVENUMBER = math.pi / 2


class Rows(NamedTuple):
    values: np.ndarray
    jacobian: np.ndarray


class MaternPrior:
    """It keeps its hyperparameters from one linearisation to the next."""

    def __init__(self, fields: Sequence[Field], sizes: np.ndarray) -> None:
        """`sizes` are what counts as a large change in each unknown."""
        self._fields = fields
        self.columns = [np.arange(field.columns.start + 1, field.columns.stop) for field in fields]
        """Each field's weights, but for its level, which is left free."""
        self._squares = [np.sqrt(field.basis.curvature[1:]).clip(PLANE_WAVENUMBER**2) for field in fields]
        self._sizes = sizes
        self._logs = np.append(np.tile([math.log(FIELDS.first_matern_size), 1.0, 2.0], len(fields)), 0.0)
        """For each field log τ, log κ and ν, and then log s."""

    def likeliest(
        self, data: Rows, conditions: Rows, offsets: np.ndarray, precision: np.ndarray, scales_noise: bool
    ) -> tuple[np.ndarray, float]:
        """Each unknown's prior precision, and s. `offsets` are from the priors' centres; `precision` is the old."""
        sizes = self._sizes
        gram, of_conditions = ((each.jacobian * sizes).T @ (each.jacobian * sizes) for each in (data, conditions))
        gradient, pull = (each.values @ each.jacobian * sizes for each in (data, conditions))
        offsets = offsets / sizes
        precision = precision * sizes**2
        is_conditioned = np.diag(of_conditions) > 0
        of_conditions_alone = of_conditions[np.ix_(is_conditioned, is_conditioned)]

        def deviance(logs: np.ndarray) -> tuple[float, np.ndarray]:
            own, slopes = self._precision(logs, precision)
            share = math.exp(-2 * logs[-1])
            total, by_variance, step, inverse = _marginal(
                share * gram + of_conditions, share * gradient + pull, offsets, own
            )
            if is_conditioned.any():
                alone = _marginal(of_conditions_alone, *(each[is_conditioned] for each in (pull, offsets, own)))
                total -= alone[0]
                by_variance[is_conditioned] -= alone[1]
            squares = data.values @ data.values
            total += share * squares + 2 * len(data.values) * logs[-1]
            trace = len(own) - np.vecdot(inverse, inverse) @ own
            if is_conditioned.any():
                trace -= np.sum((of_conditions_alone @ inverse[is_conditioned]) * inverse[is_conditioned])
            by_noise = 2 * (len(data.values) - trace - share * (squares + step @ (2 * gradient + gram @ step)))
            derivatives = np.append([by_variance[c] @ s for c, s in zip(self.columns, slopes, strict=True)], by_noise)
            # A prior that is flat in τ, and not in its logarithm, keeps a band from closing on a constant field.
            derivatives[:-1:3] -= 2
            return total - 2 * logs[:-1:3].sum(), derivatives

        bounds = [(-20.0, 5.0), tuple(np.log(FIELDS.matern_wavenumbers)), FIELDS.matern_smoothness] * len(self._fields)
        self._logs[-1] = 0.0
        found = minimize(
            deviance,
            self._logs,
            jac=True,
            method="L-BFGS-B",
            bounds=[*bounds, (-12.0, 12.0) if scales_noise else (0.0, 0.0)],
            options={"maxfun": FIELDS.matern_evaluations, "gtol": 0.1, "ftol": 0},
        )
        if np.isfinite(found.fun):
            self._logs = found.x
        return self._precision(self._logs, precision)[0] / sizes**2, math.exp(self._logs[-1])

    def _precision(self, logs: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Also, for each field, the derivatives of log v by its three hyperparameters."""
        precision = others.copy()
        slopes = []
        for field, columns, squares, own in zip(
            self._fields, self.columns, self._squares, logs[:-1].reshape(-1, 3), strict=True
        ):
            ratio = squares * math.exp(-2 * own[1])
            power = own[2] + len(field.domain) / 2
            shape = (1 + ratio) ** -power
            shape /= shape.sum()
            precision[columns] = math.exp(-2 * own[0]) / shape
            raw = np.column_stack([2 * power * ratio / (1 + ratio), -np.log1p(ratio)])
            slopes.append(np.column_stack([np.full(len(ratio), 2.0), raw - shape @ raw]))
        return precision, slopes


def _marginal(
    gram: np.ndarray, gradient: np.ndarray, offsets: np.ndarray, precision: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The deviance less ‖r‖², its derivative by each log v, the best δ, and a factor of the posterior covariance."""
    diagonal = precision + FIELDS.least_curvature + 1e-13 * np.diag(gram)
    upper, failure = dpotrf(gram + np.diag(diagonal), clean=1)
    inverse = dtrtri(upper)[0] * (np.nan if failure else 1)
    reduced = (gradient + precision * offsets) @ inverse
    step = -inverse @ reduced
    total = (
        precision @ offsets**2
        - reduced @ reduced
        + 2 * np.log(np.diag(upper)).sum()
        - np.log(precision[precision > 0]).sum()
    )
    return float(total), 1 - precision * (np.vecdot(inverse, inverse) + (offsets + step) ** 2), step, inverse

"""The deviance near one fit, as a quadratic in the unknowns, and the subsets of terms that it suggests."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import lsq_linear

from coeffit.linalg.triangular import triangular_factor
from coeffit.settings.studies import SELECTION


@dataclass(frozen=True)
class Quadratic:
    """The deviance at θ, less that at the fit, is ‖factor·(θ/scale) - target‖² - offset.

    Each unknown is in units of its conditional standard error, so that its own units do not matter.
    """

    factor: np.ndarray
    target: np.ndarray
    scale: np.ndarray
    offset: float

    @classmethod
    def of(cls, values: np.ndarray, jacobian: np.ndarray, rows: np.ndarray) -> "Quadratic":
        """Of ‖rows + jacobian·(θ - values)‖²."""
        norms = np.linalg.norm(jacobian, axis=0)
        scale = 1 / np.where(norms > 0, norms, 1)
        ridge = SELECTION.ridge * np.eye(len(values), len(values) + 1)
        reduced = triangular_factor(np.vstack([np.column_stack([jacobian * scale, rows]), ridge]))[: len(values)]
        factor, misfit = reduced[:, :-1], reduced[:, -1]
        return cls(factor, factor @ (values / scale) - misfit, scale, float(misfit @ misfit))

    def restricted(self, is_free: np.ndarray) -> tuple[np.ndarray, float]:
        """The best values with all the others at zero, and the change of deviance."""
        values = np.zeros(len(is_free))
        values[is_free] = np.linalg.lstsq(self.factor[:, is_free], self.target)[0]
        return values * self.scale, float(np.sum((self.factor @ values - self.target) ** 2) - self.offset)

    def lasso_path(self, is_optional: np.ndarray, is_adaptive: bool) -> tuple[np.ndarray, np.ndarray]:
        """The penalties as shares of the largest, and (penalties, optional): the minima with λ·Σ w·|θ| added.

        The weights w are 1, or 1/|θ| at the unpenalised minimum (the adaptive lasso). Each minimum comes from the dual
        problem, which is least squares in a box: the terms that are kept are those whose multipliers are on its faces.
        """
        count = int(is_optional.sum())
        order = np.argsort(is_optional, kind="stable")
        reduced = triangular_factor(np.column_stack([self.factor[:, order], self.target]))[-count:]
        factor, target = reduced[:, -count - 1 : -1], reduced[:, -1]
        inverse = solve_triangular(factor, np.eye(count))
        units = np.abs(inverse @ target).clip(min=1e-8) if is_adaptive else np.ones(count)
        largest = np.abs(factor.T @ target * units).max() or 1.0
        least = min(SELECTION.least_penalty, 1 / largest)
        shares = np.geomspace(1, least, SELECTION.penalties)
        path = []
        for share in shares:
            dual = lsq_linear(inverse.T / units * share * largest, target, (-1, 1), method="bvls")
            path.append(-(inverse @ dual.fun) * (dual.active_mask != 0))
        return shares, np.array(path) * self.scale[is_optional]

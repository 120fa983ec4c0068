"""The force that keeps a spline field monotone, as a shift of its prior's centre.

A spline is monotone if its coefficients are: D·w ≥ 0. About the answer the loss is ‖F⁻¹·δ‖², where F·Fᵀ is the
covariance, so the best monotone field is a quadratic programme. Its multipliers λ ≥ 0 add −2·λᵀ·D·w to the loss, which
is the same as moving the centre of a prior of precision p by Dᵀ·λ/p. So the fit keeps its smoothness and its optimiser.
"""

import numpy as np
from scipy.optimize import nnls

from coeffit.inference.information import fisher_information
from coeffit.model.splines import Splines
from coeffit.multistart.outcome import Outcome
from coeffit.problem.problem import Problem

SIGNS = {"increasing": 1, "decreasing": -1}


def directions(problem: Problem) -> dict[str, int]:
    """Of the fields that are monotone."""
    return {name: SIGNS[field.shape] for name, field in problem.system.model.fields.items() if field.shape in SIGNS}


def monotone_force(outcome: Outcome, force: np.ndarray) -> tuple[np.ndarray, float]:
    """Dᵀ·λ, given that which the answer was trained under, and how many standard errors it would move the answer."""
    problem = outcome.problem
    rows = []
    for name, sign in directions(problem).items():
        field = problem.unknowns.fields[name]
        assert isinstance(field.basis, Splines)
        # With an upper bound alone, a field falls as its raw output rises.
        is_mirrored = np.isinf(field.lower) and np.isfinite(field.upper)
        rows.append(np.zeros((len(field.basis) - 1, len(problem.unknowns))))
        rows[-1][:, field.columns] = sign * (-1 if is_mirrored else 1) * np.diff(field.basis.modes, axis=0)
    (fisher,), _ = fisher_information(outcome.best.alone.solver_state, [problem])
    factor = fisher.determined
    rises = np.vstack(rows)
    rises /= np.linalg.norm(rises @ factor, axis=1, keepdims=True).clip(1e-300)
    unforced = rises @ (outcome.best.unknowns - factor @ (force @ factor))
    # The dual, min ½·λᵀ·G·Gᵀ·λ + λᵀ·unforced with G = D·F, is a least-squares problem once G·Gᵀ has a factor.
    gram = (rises @ factor) @ (rises @ factor).T
    root = np.linalg.cholesky(gram + 1e-10 * np.eye(len(gram)))
    found = nnls(root.T, -np.linalg.solve(root, unforced), maxiter=50 * len(gram))[0] @ rises
    return found, float(np.linalg.norm((found - force) @ factor))

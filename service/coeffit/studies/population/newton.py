"""The maximum of the marginal likelihood, by a projected Newton method with a line search."""

from dataclasses import dataclass

import numpy as np
import torch

from coeffit.settings.studies import POPULATION
from coeffit.studies.population.laplace import Laplace, Modes


@dataclass(frozen=True)
class Maximum:
    modes: Modes
    is_converged: bool
    hessian: np.ndarray
    response: np.ndarray
    """(θ, experiments, own): how each experiment's own coordinates follow θ."""


def maximise(
    laplace: Laplace, theta: np.ndarray, bounds: tuple[np.ndarray, np.ndarray], random: np.random.Generator
) -> Maximum:
    """It goes on while draws find a better mode for any experiment."""
    at_typical = torch.zeros(len(laplace.individuals.places), len(laplace.varying), dtype=torch.float64, device="cpu")
    modes = laplace.from_draws(laplace.modes(torch.from_numpy(theta.clip(*bounds)), at_typical), random)
    for _ in range(4):
        found = _descended(laplace, modes, *bounds)
        if not found.is_converged or (modes := laplace.from_draws(found.modes, random)) is found.modes:
            break
    return found


def _descended(laplace: Laplace, modes: Modes, lower: np.ndarray, upper: np.ndarray) -> Maximum:
    for _ in range(POPULATION.most_steps):
        gradient, hessian, response = laplace.derivatives(modes)
        if not (np.isfinite(modes.deviance) and np.isfinite(hessian).all()):
            break
        theta = modes.theta.numpy()
        is_free = ~np.where(gradient > 0, theta <= lower, theta >= upper)
        spectrum, vectors = np.linalg.eigh(hessian[np.ix_(is_free, is_free)])
        slopes = gradient[is_free] @ vectors
        # Along negative curvature the step leaves a saddle, as a spread of zero can be. None is longer than 1.
        lengths = (np.abs(slopes) / np.abs(spectrum).clip(min=1e-2)).clip(np.where(spectrum < -0.05, 0.3, 0), 1)
        gain = float(np.abs(slopes) @ lengths - spectrum @ lengths**2 / 2)
        if gain < POPULATION.least_gain:
            return Maximum(modes, True, hessian, response)
        step = np.zeros(len(theta))
        step[is_free] = vectors @ np.where(slopes > 0, -lengths, lengths)
        trials = (laplace.moved(modes, torch.from_numpy((theta + step / 3**k).clip(lower, upper))) for k in range(5))
        if not (better := next((each for each in trials if each.deviance < modes.deviance), None)):
            return Maximum(modes, gain < POPULATION.stalled_gain, hessian, response)
        modes = better
    return Maximum(modes, False, hessian, response)

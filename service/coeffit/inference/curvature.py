"""The loss near its minimum: which directions the data determine, and how well if the readings are independent."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from coeffit.networks.network import Elimination, Linearisation
from coeffit.problem.problem import Problem
from coeffit.solve.population import Population

# A direction is flat if the standard error along it, in the chart's coordinates, is over 1/FLAT: a factor of e¹⁰⁰.
# With very precise data the solver's own error sets the limit, at this share of the stiffest that a direction can be.
FLAT, SOLVER_ERROR = 1e-2, 3e-7
# A quantity lies in a flat direction if that adds this many times the error that it has from all the others.
FLAT_EXCESS = 10.0
# The weights are damped only enough to keep a start that the data never see from being singular.
LEAST_DAMPING = 1e-8
# Where the weights take up less than this of a degree of freedom, the unknowns alone decide the curves.
NO_FREEDOM = 1e-4
# Directions are followed in blocks of about this many predictions, which bounds the memory used.
BLOCK = 200_000


@dataclass(frozen=True)
class Curvature:
    """Directions are columns over the unknowns, in the user's units."""

    linear: Linearisation
    elimination: Elimination
    information: np.ndarray
    """(readings,): one over each reading's noise, in the data's units, under the maximum-likelihood levels."""
    determined: np.ndarray
    """(unknowns, rank): each one standard error long, so that its product with its transpose is the covariance."""
    flat: np.ndarray
    """(unknowns, flat directions): each one unit of the chart long."""
    flat_reach: np.ndarray
    """The standard error along each flat direction, as far as the solver can tell it."""
    slope: np.ndarray
    """(unknowns,): the size of one unit of the chart."""
    influence: np.ndarray
    """(readings, rank): the change of each standardised prediction along each determined direction."""
    spread: Tensor
    """As `Elimination.spread`."""
    leverage: np.ndarray
    """(readings,): how much of its own noise each reading's fitted value follows."""
    correction: np.ndarray
    """(readings,): n/(n - p) where the noise level is estimated, since maximum likelihood makes it too small."""
    freedom: float
    """Degrees of freedom of the noise levels: infinite if all are given."""

    def lies_flat(self, gradients: np.ndarray) -> np.ndarray:
        """For quantities with these gradients, (quantities, unknowns)."""
        along = np.linalg.norm(gradients @ self.flat * self.flat_reach, axis=-1)
        size = np.linalg.norm(gradients * self.slope, axis=-1)
        return np.asarray(
            (along > FLAT_EXCESS * np.linalg.norm(gradients @ self.determined, axis=-1)) & (along > 0.1 * size)
        )


def quantile(freedom: float) -> float:
    """Half the width of a 95% interval, in standard errors."""
    return float(stdtrit(freedom, 0.975))


def measure_curvature(member: Population, problem: Problem) -> Curvature:
    network, likelihood, count = member.network, member.likelihood, len(problem.readings)
    linear = network.linearise()
    information = likelihood.information(linear.value.data)
    is_estimated = likelihood.level > 0
    found = _decompose(member, linear, information, count)
    used = float(found.leverage.sum())
    if not is_estimated.any():
        return found
    ratio = count / max(count - used, 0.5)
    correction = np.where(is_estimated[0, :count].cpu().numpy(), ratio, 1.0)
    if is_estimated[0, :count].all() and not (problem.unknowns.priors or problem.unknowns.fields):
        found = replace(found, determined=found.determined * math.sqrt(ratio), spread=found.spread * math.sqrt(ratio))
    else:
        found = _decompose(member, linear, (information / math.sqrt(ratio)).where(is_estimated, information), count)
    # Satterthwaite's rule, with each level's share of the information taken as its share of the leverage.
    levels = likelihood.level[0, :count].cpu().numpy()
    shares, sizes = np.bincount(levels, found.leverage)[1:], np.bincount(levels)[1:]
    strain = np.sum(shares**2 / np.maximum(sizes - shares, 0.5))
    freedom = max(used**2 / strain if strain else math.inf, 0.5)
    plain = information[0, :count].cpu().numpy()
    return replace(found, information=plain, correction=correction, freedom=freedom)


def _decompose(member: Population, linear: Linearisation, information: Tensor, count: int) -> Curvature:
    network, likelihood = member.network, member.likelihood
    elimination = linear.eliminate(information, member.physics_factor, torch.full_like(member.damping, LEAST_DAMPING))
    slope = (member.chart.slope(network.unknowns) * ~member.is_fixed)[0].cpu().numpy()
    prior = member.priors.rows(network.unknowns)[1][0].cpu().numpy()
    matrix = np.vstack([elimination.root[0].cpu().numpy(), np.diag(prior)]) * slope
    _, values, directions = np.linalg.svd(np.nan_to_num(matrix[:, slope > 0]), full_matrices=False)
    directions = np.eye(len(slope))[:, slope > 0] @ directions.T * slope[:, None]
    limit = max(FLAT, SOLVER_ERROR * float(likelihood.signal_to_noise[0]) * math.sqrt(count))
    is_flat = values < limit
    determined = directions[:, ~is_flat] / values[~is_flat]

    def standardised(weight_steps: Tensor, unknown_steps: Tensor) -> np.ndarray:
        return (linear.apply(weight_steps, unknown_steps).data * information)[:, :count].T.cpu().numpy()

    steps = network.unknowns.new_tensor(determined.T.copy())
    influence = standardised(elimination.expand(steps), steps) if len(steps) else np.zeros((count, 0))
    spread, absorbed = elimination.spread(), np.zeros(count)
    for part in spread.split(max(BLOCK // count, 1)):
        absorbed += np.square(standardised(part, steps.new_zeros(len(part), len(slope)))).sum(1)
    leverage = np.square(influence).sum(1) + absorbed
    return Curvature(
        linear=linear,
        elimination=elimination,
        information=information[0, :count].cpu().numpy(),
        determined=determined,
        flat=directions[:, is_flat],
        flat_reach=1 / np.maximum(values[is_flat], 1e-2 * limit),
        slope=slope,
        influence=influence,
        spread=spread if absorbed.sum() > NO_FREEDOM else spread[:0],
        leverage=leverage.clip(max=1),
        correction=np.ones(count),
        freedom=math.inf,
    )

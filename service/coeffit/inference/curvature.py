"""The loss near its minimum: which directions the data determine, and how well if the readings are independent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from coeffit.networks.network import Elimination, Linearisation
from coeffit.problem.problem import Problem
from coeffit.problem.unknowns import Unknowns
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
    leverage: np.ndarray
    """(readings,): how much of its own noise each reading's fitted value follows."""
    correction: np.ndarray
    """(readings,): n/(n - p) where the noise level is estimated, since maximum likelihood makes it too small."""
    freedom: float
    """Degrees of freedom of the noise levels: infinite if all are given."""

    def lies_flat(self, gradients: np.ndarray) -> np.ndarray:
        """For quantities with these gradients, (quantities, unknowns)."""
        if not self.flat.size:
            return np.zeros(gradients.shape[:-1], dtype=bool)
        along = np.linalg.norm(gradients @ self.flat * self.flat_reach, axis=-1)
        size = np.linalg.norm(gradients * self.slope, axis=-1)
        return np.asarray(
            (along > FLAT_EXCESS * np.linalg.norm(gradients @ self.determined, axis=-1)) & (along > 0.1 * size)
        )


class Response(NamedTuple):
    """How the weights of a batch of answers can move."""

    elimination: Elimination
    spread: Tensor
    """(members, directions, weights), as `Elimination.spread`."""


def quantile(freedom: float) -> float:
    """Half the width of a 95% interval, in standard errors."""
    return float(stdtrit(freedom, 0.975))


def measure_curvature(answers: Population, problems: Sequence[Problem]) -> tuple[list[Curvature], Response]:
    """With one member for each problem."""
    likelihood, linear = answers.likelihood, answers.network.linearise()
    information, is_estimated = likelihood.information(linear.value.data), likelihood.level > 0
    found, response = _decompose(answers, problems, linear, information)
    if not is_estimated.any():
        return found, response
    used = [float(each.leverage.sum()) for each in found]
    ratios = [len(p.readings) / max(len(p.readings) - each, 0.5) for p, each in zip(problems, used, strict=True)]
    factors = information.new_tensor(ratios).sqrt()[:, None]
    if torch.equal(is_estimated, likelihood.present) and answers.priors.is_empty:
        response = response._replace(spread=response.spread * factors[..., None])
        found = [replace(each, determined=each.determined * r**0.5) for each, r in zip(found, ratios, strict=True)]
    else:
        found, response = _decompose(
            answers, problems, linear, (information / factors).where(is_estimated, information)
        )
    each_one = zip(found, likelihood.level.cpu().numpy(), used, ratios, strict=True)
    return [_with_levels(*each) for each in each_one], response


def _with_levels(found: Curvature, levels: np.ndarray, used: float, ratio: float) -> Curvature:
    """Satterthwaite's rule, with each level's share of the information taken as its share of the leverage."""
    levels = levels[: len(found.leverage)]
    shares, sizes = np.bincount(levels, found.leverage)[1:], np.bincount(levels)[1:]
    strain = shares @ (shares / np.maximum(sizes - shares, 0.5))
    freedom = max(used**2 / strain if strain else math.inf, 0.5)
    return replace(found, correction=np.where(levels > 0, ratio, 1.0), freedom=freedom)


def _probes(unknowns: Unknowns) -> np.ndarray:
    """Steps of one unit: in each shared unknown, and then in each kind of the experiments' own, all at once."""
    groups = [*unknowns.shared, *unknowns.by_experiment.T]
    probes = np.zeros((len(groups), len(unknowns)))
    for probe, columns in zip(probes, groups, strict=True):
        probe[columns] = 1
    return probes


def _decompose(
    answers: Population, problems: Sequence[Problem], linear: Linearisation, information: Tensor
) -> tuple[list[Curvature], Response]:
    network, likelihood, (members, readings) = answers.network, answers.likelihood, information.shape
    damping = torch.full_like(answers.damping, LEAST_DAMPING)
    elimination = linear.eliminate(information, answers.physics_factor, damping)
    slopes = (answers.chart.slope(network.unknowns) * ~answers.is_fixed).cpu().numpy()
    priors, is_free = torch.diag_embed(answers.priors.rows(network.unknowns)[1]), slopes[0] > 0
    matrix = torch.cat([elimination.root, priors], 1).cpu().numpy() * slopes[:, None]
    _, values, turned = np.linalg.svd(np.nan_to_num(matrix[..., is_free]), full_matrices=False)
    directions = np.zeros((*values.shape, len(is_free)))
    directions[..., is_free] = turned * slopes[:, None, is_free]
    limits = (SOLVER_ERROR * likelihood.signal_to_noise * likelihood.count.sqrt()).clamp(min=FLAT).cpu().numpy()
    determined = directions / np.where(values < limits[:, None], np.inf, values)[..., None]

    def standardised(weight_steps: Tensor, unknown_steps: Tensor) -> Tensor:
        return linear.apply(weight_steps, unknown_steps).data.view(members, -1, readings) * information[:, None]

    # No experiment sees another's own unknowns, so one step can probe the same unknown of every experiment.
    unknowns = problems[0].unknowns
    probes, own, shared = problems[0].tensor(_probes(unknowns)), unknowns.by_experiment, unknowns.shared
    steps, by_probe = probes.repeat(members, 1), np.zeros((members, 0, readings))
    if len(steps):
        by_probe = standardised(elimination.expand(steps), steps).cpu().numpy()
    influence = determined[..., shared] @ by_probe[:, : len(shared)]
    for member, problem in enumerate(problems if own.size else ()):
        for columns, span in zip(own, problem.readings.spans, strict=True):
            influence[member, :, span] += determined[member][:, columns] @ by_probe[member, len(shared) :, span]
    spread, absorbed = elimination.spread().unflatten(0, (members, -1)), torch.zeros_like(information)
    for part in spread.split(max(BLOCK // information.numel(), 1), 1):
        rows = part.flatten(0, 1)
        absorbed += standardised(rows, steps.new_zeros(len(rows), len(is_free))).square_().sum(1)
    leverages = (np.square(influence).sum(1) + absorbed.cpu().numpy()).clip(max=1)
    has_freedom = absorbed.sum(1) > NO_FREEDOM

    found = []
    for member, (problem, limit) in enumerate(zip(problems, limits, strict=True)):
        count, rank = len(problem.readings), np.count_nonzero(values[member] >= limit)
        found.append(
            Curvature(
                determined=determined[member, :rank].T,
                flat=directions[member, rank:].T,
                flat_reach=1 / np.maximum(values[member, rank:], 1e-2 * limit),
                slope=slopes[member],
                influence=influence[member, :rank, :count].T,
                leverage=leverages[member, :count],
                correction=np.ones(count),
                freedom=math.inf,
            )
        )
    return found, Response(elimination, spread * has_freedom[:, None, None] if has_freedom.any() else spread[:, :0])

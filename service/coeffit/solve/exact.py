"""How to steer the physics weight λ for a network whose residuals can be brought to zero.

The physics penalty is, to first order, what the deviance has yet to rise as λ grows without limit. Steps are longest at
small λ, so a member is trained to a standstill at the least λ where that penalty is small. It is then settled, and λ
leaps to where the equations hold outright. If the optimum is still there, the member has converged.
"""

import math

import torch
from torch import Tensor

from coeffit.networks.network import Stage
from coeffit.solve.population import Population
from coeffit.solve.record import FINE_WEIGHT, NOISE_WEIGHT, Record, StageEnd

# Under SETTLED the estimates are within a fraction of a standard error of their limit. Under NEAR, λ can stride.
NEAR_PENALTY, SETTLED_PENALTY = 3.0, 0.1
# It can also stride once the penalty is under this much for each reading.
NEAR_SHARE = 0.01
STEP, STRIDE, LEAP = 10.0, 100.0, 1e6
# An early stage that moved no unknown by more than this, in the chart's coordinates, is followed by a stride.
CALM = 0.15
# A leap is only to remove what is left of the penalty: this damping keeps it from wandering along flat directions.
LEAP_DAMPING = 10.0


def may_settle(population: Population, record: Record, is_last: Tensor) -> Tensor:
    """Whether the coming stage should end with the strict test. A restart at a fine weight may at once."""
    is_due = is_last | _is_near(population, record.penalty) | record.penalty.isinf()
    return ~record.is_settled & record.is_fine & is_due


def _is_near(population: Population, penalty: Tensor) -> Tensor:
    return penalty < (NEAR_SHARE * population.likelihood.count).clamp(min=NEAR_PENALTY)


def steer_exact(population: Population, record: Record, end: StageEnd) -> tuple[Tensor, Tensor]:
    """Adapt the network and update the record. Returns the factor for λ, and which members are beyond saving."""
    weight, chart = population.physics_weight, population.chart
    is_resolved = ~population.network.adapt(Stage(weight, end.tolerance))
    is_at_rest = end.is_stationary & is_resolved
    is_small = end.penalty < torch.where(end.is_last, math.inf if end.is_relaxed else NEAR_PENALTY, SETTLED_PENALTY)
    is_kept = record.is_settled & is_small & ((end.score - record.log_posterior).abs() < 2 * SETTLED_PENALTY * end.unit)
    has_fallen, has_leapt = record.is_settled & ~is_kept, end.is_last | (weight >= 0.5 * LEAP * record.settled_weight)
    record.is_settled = is_kept | (is_small & end.is_steady & is_resolved)
    record.is_converged = record.is_settled & has_leapt & is_at_rest
    record.stalls = record.stalls + (record.is_fine & ~end.is_stationary)

    moved = chart.coordinates(population.network.unknowns) - chart.coordinates(end.unknowns_before)
    is_calm = is_at_rest & (moved.abs() < CALM).all(1) & (weight < 0.5 * NOISE_WEIGHT)
    is_near = record.is_fine & end.is_stationary & _is_near(population, end.penalty)
    # With many readings, a penalty that is near needs a longer stride to settle.
    stride = (2 * end.penalty / SETTLED_PENALTY).clamp(STRIDE, STEP * STRIDE).where(is_near, STRIDE)
    rise = stride.where(is_calm | is_near, STEP)
    rise = rise.where(~(record.is_fine & is_small), torch.where(record.is_settled & ~has_leapt, LEAP, 1.0))
    # A leap that lost the optimum has met something that the smaller weight hid. Go back, and stride.
    rise = (STRIDE * record.settled_weight / weight).where(has_fallen, rise)
    population.damping = population.damping.clamp(min=LEAP_DAMPING * end.unit).where(rise == LEAP, population.damping)

    # A penalty that is large and grows with λ is one that no curve nearby can remove.
    is_growing = end.penalty > torch.maximum(STEP / 2 * record.penalty, population.likelihood.count)
    is_stuck = end.is_last & ~has_fallen & is_resolved & (end.penalty > NEAR_PENALTY)
    return rise, (is_stuck | (is_growing & (weight >= STRIDE * FINE_WEIGHT))) & (not end.is_relaxed)

"""The walk from a small physics weight, where curves follow the data, to a large one, where they obey the equations."""

import math

import torch
from torch import Tensor

from coeffit.problem.watch import Watch
from coeffit.solve.capacity import steer_inexact
from coeffit.solve.exact import STRIDE, may_settle, steer_exact
from coeffit.solve.levels import re_estimate
from coeffit.solve.levenberg import Goal, minimise
from coeffit.solve.population import Population
from coeffit.solve.record import COARSE_TOLERANCE, FINE_TOLERANCE, FINE_WEIGHT, NOISE_WEIGHT, Finished, Record, StageEnd

MOST_STAGES = 40
# With the noise at its floor, rounding in the physics rows would show in the loss beyond this λ.
ROUNDING_WEIGHT = 1e4
# The ridge is this share of the physics penalty. It stops flat directions from running off, and fades as λ grows.
RIDGE = 0.01
# A member this far behind one that has finished, in log-likelihood, is given up.
HOPELESS = 25.0
# A member that crawls is given this many stages if it is no better than one that has finished, and this many if it is.
PATIENCE = (3, 10)
# Noise levels and smoothness have stopped changing once their logarithms move by less than this.
STEADY = 0.01


def warm_up(population: Population, has_curves: bool, watch: Watch) -> None:
    """Bring the half of the start that is only a guess into line with the half that is not."""
    damping = population.damping
    minimise(
        population,
        Goal(
            8 if has_curves else 4,
            relative=0.3 if has_curves else 0.02,
            holds_weights=has_curves,
            holds_coefficients=not has_curves,
        ),
        watch,
    )
    population.damping = damping
    if has_curves:
        population.anchor = population.chart.coordinates(population.network.unknowns)


def walk(
    population: Population,
    watch: Watch,
    last_weight: float | None = None,
    tightening: float = 1.0,
    to_beat: Tensor | None = None,
) -> list[Finished]:
    """Train every member to the end. They leave in groups as they finish, and each ends in exactly one group.

    `last_weight` relaxes the physics. `tightening` scales the tolerance for discretisation error. `to_beat` is
    each fit's best score so far.
    """
    record = Record.blank(population)
    best = record.penalty.new_full((int(population.fit.max()) + 1,), -math.inf) if to_beat is None else to_beat
    finished = []
    if last_weight is not None:
        population.physics_weight = population.physics_weight.clamp(max=last_weight)
    for stages in range(1, MOST_STAGES + 1):
        is_lost, is_stationary = _run_stage(population, record, watch, last_weight, tightening)
        scores = record.log_posterior.where(record.is_settled, -math.inf)
        best = best.scatter_reduce(0, population.fit, scores, "amax")
        has_had_its_chance = population.physics_weight >= FINE_WEIGHT * torch.where(is_stationary, 1, STRIDE)
        is_lost |= (record.log_posterior < best[population.fit] - HOPELESS) & has_had_its_chance
        is_behind = record.log_posterior < best[population.fit] + 1
        is_lost |= record.stalls >= torch.where(is_behind, *PATIENCE)
        is_leaving = record.is_converged | is_lost | (stages == MOST_STAGES)
        watch.report("fitting", 0.85 * (1 - 0.82**stages))
        if is_leaving.all():
            break
        if is_leaving.any():
            finished.append(Finished(population, record).select(is_leaving.nonzero()[:, 0]))
            staying = (~is_leaving).nonzero()[:, 0]
            population, record = population.select(staying), record.select(staying)
    return [*finished, Finished(population, record)]


def _run_stage(
    population: Population, record: Record, watch: Watch, last_weight: float | None, tightening: float
) -> tuple[Tensor, Tensor]:
    """Minimise, re-estimate, adapt, and choose the next λ. Returns who is beyond saving, and who is at a minimum."""
    network, schedule, weight = population.network, population.network.schedule, population.physics_weight
    most = (ROUNDING_WEIGHT * population.likelihood.headroom**2).clamp(FINE_WEIGHT, schedule.last_weight)
    last = most if last_weight is None else most.clamp(max=last_weight)
    is_last = weight >= 0.5 * last
    record.is_fine = is_last | (weight >= FINE_WEIGHT)
    is_strict, before = may_settle(record, is_last) & schedule.is_exact, network.unknowns.clone()
    # Where the penalty is to stay, its own minimum matters as much as the deviance's.
    relative = 1e-5 if last_weight or not schedule.is_exact else 0.02
    is_stationary = minimise(population, Goal(schedule.steps_per_stage, relative=relative, is_strict=is_strict), watch)

    rows = network.forward(network.weights, network.unknowns)
    change = re_estimate(population, rows, is_last | (weight >= NOISE_WEIGHT) | (not schedule.is_exact))
    likelihood = population.likelihood
    unit = (likelihood.misfit(rows.data).deviance / likelihood.count).clamp(min=1.0)
    penalty = (rows.physics * population.physics_factor[:, None]).square().sum(1)
    prior = population.priors.rows(network.unknowns)[0].where(~population.chart.is_linear, 0).square().sum(1)
    score = (likelihood.log_likelihood(rows.data) - (prior + penalty) / 2).nan_to_num(-math.inf, -math.inf, -math.inf)
    share = torch.full_like(weight, FINE_TOLERANCE * tightening).where(record.is_fine, COARSE_TOLERANCE)
    end = StageEnd(
        score=score,
        penalty=penalty / unit,
        unit=unit,
        unknowns_before=before,
        is_stationary=is_stationary,
        is_steady=is_strict & is_stationary & (change < STEADY),
        is_last=is_last,
        is_relaxed=last_weight is not None,
        tolerance=share * unit.sqrt() / likelihood.signal_to_noise,
    )
    rise, is_lost = (steer_exact if schedule.is_exact else steer_inexact)(population, record, end)

    record.log_posterior, record.penalty = end.score, end.penalty
    record.settled_weight = torch.minimum(record.settled_weight, weight).where(record.is_settled, math.inf)
    population.ridge = RIDGE * torch.minimum(penalty / rise.clamp(min=1), likelihood.count) * (last_weight is None)
    population.physics_weight = torch.minimum(weight * rise, last).where(~record.is_converged, weight)
    return is_lost | ~score.isfinite(), is_stationary

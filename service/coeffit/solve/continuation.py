"""The walk from a small physics weight, where curves follow the data, to a large one, where they obey the equations."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from coeffit.networks.network import Rows, Stage
from coeffit.problem.batched import Batched
from coeffit.solve.capacity import advise
from coeffit.solve.levenberg import Goal, minimise
from coeffit.solve.population import Population
from coeffit.solve.priors import Priors
from coeffit.solve.watch import Watch

MOST_STAGES = 40
# From this weight on, residuals are noise and not merely what the curve chose to ignore, so noise levels are estimated.
NOISE_WEIGHT = 10.0
# From this weight on, discretisation error is held to the fine share of the noise, and a member may settle.
FINE_WEIGHT = 100.0
COARSE_TOLERANCE, FINE_TOLERANCE = 1.0, 0.05
# With the noise at its floor, rounding in the physics rows would show in the loss beyond this λ.
ROUNDING_WEIGHT = 1e4
# The physics penalty is, to first order, what the deviance has yet to rise as λ grows without limit. Under SETTLED the
# estimates are within a fraction of a standard error of that limit, and λ can leap; under NEAR it can stride.
NEAR_PENALTY, SETTLED_PENALTY, LEAP = 3.0, 0.1, 1e6
# A stage that moved no unknown by more than this, in the chart's coordinates, is followed by a double one.
CALM = 0.15
# The ridge is this share of the physics penalty. It stops flat directions from running off, and fades as λ grows.
RIDGE = 0.01
# A member this far behind one that has finished, in log-likelihood, is given up.
HOPELESS = 25.0
# A member that crawls is given this many stages if it is no better than one that has finished, and this many if it is.
PATIENCE = (3, 10)
# A leap is only to remove what is left of the penalty: this damping keeps it from wandering along flat directions.
LEAP_DAMPING = 10.0


@dataclass
class Record(Batched):
    """What each member has shown so far."""

    log_posterior: Tensor
    """With the priors, and less half the physics penalty."""
    is_settled: Tensor
    """Whether it has been stationary, under light damping, where the equations all but held."""
    penalty: Tensor
    settled_weight: Tensor
    """The least λ at which it was settled: the best place to search from, since larger ones make steps short."""
    drift: Tensor
    """(members, unknowns): the change over the last stage, which a network that cannot be exact adds to error bars."""
    is_fine: Tensor
    """Whether λ has reached FINE_WEIGHT, or its end."""
    stalls: Tensor
    """How many stages, at a fine weight, have used all their steps."""
    is_converged: Tensor
    is_fresh: Tensor
    """Whether λ or the width of a network that cannot be exact has changed since its penalty was recorded."""


@dataclass(frozen=True)
class Finished(Batched):
    population: Population
    record: Record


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
    blank = torch.full_like(population.damping, math.inf)
    never = torch.zeros_like(blank, dtype=torch.bool)
    record = Record(-blank, never, blank, blank, torch.zeros_like(population.anchor), never, never.long(), never, never)
    best = blank.new_full((int(population.fit.max()) + 1,), -math.inf) if to_beat is None else to_beat
    finished = []
    if last_weight is not None:
        population.physics_weight = population.physics_weight.clamp(max=last_weight)
    for stages in range(1, MOST_STAGES + 1):
        is_lost, is_stationary = _run_stage(population, record, watch, last_weight, tightening)
        scores = record.log_posterior.where(record.is_settled, -math.inf)
        best = best.scatter_reduce(0, population.fit, scores, "amax")
        has_had_its_chance = population.physics_weight >= FINE_WEIGHT * torch.where(is_stationary, 1, 100)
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
    record.is_fine = is_fine = is_last | (weight >= FINE_WEIGHT)
    is_strict = (
        ~record.is_settled
        & is_fine
        & (is_last | (record.penalty < NEAR_PENALTY) | record.penalty.isinf())
        & schedule.is_exact
    )
    before = network.unknowns.clone()
    goal = Goal(
        schedule.steps_per_stage, relative=1e-5 if last_weight or not schedule.is_exact else 0.02, is_strict=is_strict
    )
    is_stationary = minimise(population, goal, watch)

    rows = network.forward(network.weights, network.unknowns)
    change = _re_estimate(population, rows, is_last | (weight >= NOISE_WEIGHT) | (not schedule.is_exact))
    likelihood = population.likelihood
    unit = (likelihood.misfit(rows.data).deviance / likelihood.count).clamp(min=1.0)
    penalty = (rows.physics * population.physics_factor[:, None]).square().sum(1)
    prior = population.priors.rows(network.unknowns)[0].where(~population.chart.is_linear, 0).square().sum(1)
    score = likelihood.log_likelihood(rows.data) - (prior + penalty) / 2
    share = torch.where(is_fine, FINE_TOLERANCE * tightening, torch.full_like(weight, COARSE_TOLERANCE))
    earlier = record.penalty.where(~record.is_fresh, math.inf)
    advice = None if schedule.is_exact else advise(population, score, unit, penalty, earlier, is_last)
    lacks_capacity = advice is not None and advice.lacks_capacity
    is_coarse = network.adapt(Stage(weight, share * unit.sqrt() / likelihood.signal_to_noise, lacks_capacity))

    is_steady = is_stationary & ~is_coarse & (change < 0.01)
    if advice is None:
        most_penalty = torch.where(is_last, NEAR_PENALTY if last_weight is None else math.inf, SETTLED_PENALTY)
        is_small = penalty < most_penalty * unit
        is_kept = record.is_settled & ((score - record.log_posterior).abs() < 2 * SETTLED_PENALTY * unit)
        has_fallen = record.is_settled & ~(is_kept & is_small)
        record.is_settled = is_small & ((is_strict & is_steady) | is_kept)
        has_leapt = is_last | (weight >= 0.5 * LEAP * record.settled_weight)
        record.is_converged = record.is_settled & has_leapt & is_stationary & ~is_coarse
        rise = torch.where(is_stationary & (penalty < NEAR_PENALTY * unit), 100.0, 10.0).where(is_fine, 10.0)
        moved = population.chart.coordinates(network.unknowns) - population.chart.coordinates(before)
        is_calm = is_stationary & ~is_coarse & (moved.abs() < CALM).all(1) & (weight < 0.5 * NOISE_WEIGHT)
        rise = rise.where(~is_calm, 100.0)
        # Steps are longest at the least λ that will do, so a member that is near waits there until it has settled.
        rise = rise.where(~(is_fine & is_small), torch.where(record.is_settled & ~has_leapt, LEAP, 1.0))
        # A leap that lost the optimum has met something that the smaller weight hid. Go back, and stride.
        rise = (100 * record.settled_weight / weight).where(has_fallen, rise)
        is_last = is_last & ~has_fallen
        population.damping = population.damping.clamp(min=LEAP_DAMPING * unit).where(rise == LEAP, population.damping)
        record.stalls = record.stalls + (is_fine & ~is_stationary)
    else:
        # After λ has stepped back, the stage that follows is the last.
        is_spent = ~is_coarse & advice.lacks_capacity
        record.is_converged = advice.keeps_up & (record.is_settled | advice.is_done)
        record.is_settled, record.drift = record.is_converged | is_spent, network.unknowns - before
        population.anchor = population.chart.coordinates(network.unknowns)
        rise = torch.full_like(weight, advice.rise).where(~is_coarse, 1.0)
        record.is_fresh = is_coarse | (rise != 1)
    # A penalty that is large and grows with λ is one that no curve nearby can remove.
    is_doomed = (weight >= 100 * FINE_WEIGHT) & (penalty > unit * torch.maximum(5 * record.penalty, likelihood.count))
    record.log_posterior, record.penalty = score.nan_to_num(-math.inf, -math.inf, -math.inf), penalty / unit
    record.settled_weight = torch.minimum(record.settled_weight, weight).where(record.is_settled, math.inf)
    population.ridge = RIDGE * torch.minimum(penalty / rise.clamp(min=1), likelihood.count) * (last_weight is None)
    population.physics_weight = torch.minimum(weight * rise, last).where(~record.is_converged, weight)
    is_stuck = (is_doomed | (is_last & ~is_coarse & (penalty > NEAR_PENALTY * unit))) & (last_weight is None)
    return ~score.isfinite() | (is_stuck if advice is None else record.is_converged.any()), is_stationary


def _re_estimate(population: Population, rows: Rows, is_due: Tensor) -> Tensor:
    """Update noise levels and the smoothness of fields. Returns the largest change in the logarithm of one."""
    old = population.likelihood
    if not is_due.any():
        return torch.full_like(population.damping, math.inf)
    new = old.refitted(rows.data)
    population.likelihood = new = replace(old, sd=new.sd.where(is_due[:, None], old.sd))
    population.damping = population.damping * (new.signal_to_noise / old.signal_to_noise) ** 2
    # Where every level is estimated and there are no priors, only their ratios move the estimates.
    changes = (new.sd / old.sd).log()
    is_absolute = (population.priors.base_stiffness > 0).any(1) | (rows.prior.shape[1] > 0)
    common = changes[:, :1].where(
        ~is_absolute[:, None] & ("student" not in old.kinds and "censored" not in old.kinds), 0
    )
    change = (changes - common).where(old.present, 0).abs().amax(1)
    if population.priors.fields:
        priors = population.priors
        population.priors = _with_best_smoothness(population)
        # A field hardly notices a change of a tenth in its smoothness.
        change = torch.maximum(change, 0.1 * (population.priors.smoothness / priors.smoothness).log().abs().amax(1))
    return change.where(is_due, math.inf)


def _with_best_smoothness(population: Population) -> Priors:
    network, priors, factor = population.network, population.priors, population.physics_factor
    linear, problems = network.linearise(), []
    misfit, value = population.likelihood.misfit(linear.value.data), linear.value
    for counted in (1, 0) if priors.is_constrained else (1,):
        elimination = linear.eliminate(counted * misfit.slope, factor, torch.full_like(factor, 1e-4))
        rows = Rows(counted * misfit.rows, value.physics * factor[:, None], value.prior)
        problems.append((elimination.root, elimination.reduce(rows)[0]))
    return priors.with_best_smoothness(network.unknowns, population.chart.slope(network.unknowns), problems)

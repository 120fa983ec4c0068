"""Quadratic penalty continuation: minimise deviance + λ·‖equation residuals‖² for a rising sequence of λ.

At a small physics weight λ the curves follow the data, and there are few local minima. Each stage starts from the last,
and as λ → ∞ the minimum tends to the maximum-likelihood estimate under the exact equations.

Source: Ramsay, Hooker, Campbell and Cao, J. R. Statist. Soc. B 69 (2007) 741–796.
"""

import math

import torch
from torch import Tensor

from coeffit.networks.galerkin.network import GalerkinNetwork
from coeffit.networks.network import LossResiduals
from coeffit.optimise.exact_update import may_settle, update_exact
from coeffit.optimise.hyperparameters import re_estimate
from coeffit.optimise.inexact_update import update_inexact
from coeffit.optimise.levenberg_marquardt import minimise
from coeffit.optimise.nested import nested_iteration
from coeffit.optimise.record import (
    COARSE_TOLERANCE,
    FINE_TOLERANCE,
    FINE_WEIGHT,
    NOISE_WEIGHT,
    STOP_REASONS,
    Group,
    StageEnd,
    StageRecord,
)
from coeffit.optimise.state import SolverState
from coeffit.optimise.step import StoppingCriteria
from coeffit.optimise.trust_region import converge
from coeffit.problem.watch import OutOfTimeError, Watch
from coeffit.settings.optimiser import CONTINUATION


def warm_up(solver_state: SolverState, has_curves: bool, watch: Watch) -> None:
    """Bring the half of the start that is only a guess into line with the half that is not."""
    if not solver_state.network.weights.shape[1]:
        return
    damping = solver_state.damping
    minimise(
        solver_state,
        StoppingCriteria(
            8 if has_curves else 4,
            relative=0.3 if has_curves else 0.02,
            holds_weights=has_curves,
            holds_coefficients=not has_curves,
        ),
        watch,
    )
    solver_state.damping = damping
    if has_curves:
        solver_state.anchor = solver_state.transform.coordinates(solver_state.network.unknowns)


def penalty_continuation(
    solver_state: SolverState,
    watch: Watch,
    last_weight: float | None = None,
    tightening: float = 1.0,
    to_beat: Tensor | None = None,
) -> list[Group]:
    """Train every element to the end. They leave in groups as they finish, and each ends in exactly one group.

    `last_weight` relaxes the physics. `tightening` scales the tolerance for discretisation error. `to_beat` is
    each fit's best score so far. If time runs out they are returned as they stand, and the next check raises.
    A network with no weights has no penalty either, and goes straight to its optimum.
    """
    if isinstance(solver_state.network, GalerkinNetwork):
        return nested_iteration(solver_state, tightening, watch)
    if not solver_state.network.weights.shape[1]:
        return [converge(solver_state, tightening, watch)]
    best = solver_state.damping.new_full((int(solver_state.fit.max()) + 1,), -math.inf) if to_beat is None else to_beat
    if last_weight is not None:
        solver_state.physics_weight = solver_state.physics_weight.clamp(max=last_weight)
    going = [Group(solver_state, StageRecord.blank(solver_state))]
    finished: list[Group] = []
    for stages in range(1, CONTINUATION.most_stages + 1):
        groups = [part for group in going for part in _by_size(group)]
        going = []
        try:
            ends = [_run_stage(group.solver_state, group.record, watch, last_weight, tightening) for group in groups]
        except OutOfTimeError:
            return [*finished, *map(_interrupted, groups)]
        for group in groups:
            scores = group.record.log_posterior.where(group.record.is_settled, -math.inf)
            best = best.scatter_reduce(0, group.solver_state.fit, scores, "amax")
        for group, (is_lost, is_stationary) in zip(groups, ends, strict=True):
            is_leaving = _judge(group, is_lost, is_stationary, best)
            if is_leaving.all() or stages == CONTINUATION.most_stages:
                finished.append(group)
            elif is_leaving.any():
                finished.append(group.part(is_leaving))
                going.append(group.part(~is_leaving))
            else:
                going.append(group)
        watch.report("fitting", 0.85 * (1 - 0.82**stages))
        if not going:
            break
    return finished


def _by_size(group: Group) -> list[Group]:
    """Every element of a group costs as much as its largest, so the small go on apart once that pays."""
    if group.solver_state.network.weights.numel() <= CONTINUATION.weights_worth_parting:
        return [group]
    sizes = group.solver_state.network.used_weights()
    rising = sizes.sort().values
    saved, place = ((rising[-1] - rising) * torch.arange(1, len(sizes) + 1, device=sizes.device)).max(0)
    if saved < CONTINUATION.weights_worth_parting * (1 if sizes.is_cpu else CONTINUATION.gpu_parting_factor):
        return [group]
    return [*_by_size(group.part(sizes <= rising[place])), *_by_size(group.part(sizes > rising[place]))]


def _judge(group: Group, is_lost: Tensor, is_stationary: Tensor, best: Tensor) -> Tensor:
    """Which elements leave. The record says why, or why the others would if the stages ran out."""
    solver_state = group.solver_state
    record = group.record
    behind = best.index_select(0, solver_state.fit) - record.log_posterior
    has_had_its_chance = solver_state.physics_weight >= FINE_WEIGHT * torch.where(
        is_stationary, 1, CONTINUATION.fast_growth
    )
    is_crawling = ~is_stationary & (record.stalls >= torch.where(behind > -1, *CONTINUATION.patience))
    is_behind = (behind > CONTINUATION.hopeless_gap) & has_had_its_chance
    record.stopped = torch.full_like(record.stopped, STOP_REASONS.index("stalled"))
    record.stopped.masked_fill_(is_behind, STOP_REASONS.index("behind"))
    record.stopped.masked_fill_(is_lost, STOP_REASONS.index("diverged"))
    record.stopped.masked_fill_(record.is_converged, STOP_REASONS.index("converged"))
    return record.is_converged | is_lost | is_behind | is_crawling


def _interrupted(group: Group) -> Group:
    solver_state = group.solver_state
    record = group.record
    rows = solver_state.network.forward(solver_state.network.weights, solver_state.network.unknowns)
    record.log_posterior, record.penalty = _score(solver_state, rows)
    record.stopped = STOP_REASONS.index("out_of_time") * (~record.is_converged).long()
    return group


def _score(solver_state: SolverState, rows: LossResiduals) -> tuple[Tensor, Tensor]:
    """As `StageRecord.log_posterior`, and the physics penalty."""
    penalty = (rows.physics * solver_state.physics_factor[:, None]).square().sum(1)
    prior = (
        solver_state.priors.rows(solver_state.network.unknowns)[0]
        .where(~solver_state.transform.is_linear, 0)
        .square()
        .sum(1)
    )
    score = solver_state.likelihood.log_likelihood(rows.data) - (prior + penalty) / 2
    return score.nan_to_num(-math.inf, -math.inf, -math.inf), penalty


def _run_stage(
    solver_state: SolverState, record: StageRecord, watch: Watch, last_weight: float | None, tightening: float
) -> tuple[Tensor, Tensor]:
    """Minimise, re-estimate, adapt, and choose the next λ. Returns who is beyond saving, and who is at a minimum."""
    network = solver_state.network
    schedule = solver_state.network.schedule
    weight = solver_state.physics_weight
    most = (CONTINUATION.rounding_weight * solver_state.likelihood.headroom**2).clamp(FINE_WEIGHT, schedule.last_weight)
    last = most if last_weight is None else most.clamp(max=last_weight)
    is_last = weight >= 0.5 * last
    record.is_fine = is_last | (weight >= FINE_WEIGHT)
    if schedule.is_exact:
        solver_state.likelihood = solver_state.likelihood.holding_sds(~record.is_fine)
    is_strict = may_settle(solver_state, record, is_last) & schedule.is_exact
    before = network.unknowns.clone()
    # Where the penalty is to stay, its own minimum matters as much as the deviance's.
    relative = 1e-5 if last_weight or not schedule.is_exact else 0.02
    is_inexact = schedule.has_inexact_stages and ~(is_strict | is_last | record.is_settled)
    criteria = StoppingCriteria(schedule.steps_per_stage, relative=relative, is_strict=is_strict, is_inexact=is_inexact)
    is_stationary = minimise(solver_state, criteria, watch)

    rows = network.forward(network.weights, network.unknowns)
    change = re_estimate(solver_state, rows, is_last | (weight >= NOISE_WEIGHT) | (not schedule.is_exact))
    likelihood = solver_state.likelihood
    unit = (likelihood.misfit(rows.data).deviance / likelihood.count).clamp(min=1.0)
    score, penalty = _score(solver_state, rows)
    is_stationary |= (record.stalls >= CONTINUATION.patience[0]) & (
        (score - record.log_posterior).abs() < CONTINUATION.levelled_rise
    )
    share = torch.full_like(weight, FINE_TOLERANCE * tightening).where(record.is_fine, COARSE_TOLERANCE)
    end = StageEnd(
        score=score,
        penalty=penalty / unit,
        unit=unit,
        unknowns_before=before,
        is_stationary=is_stationary,
        is_steady=is_strict & is_stationary & (change < CONTINUATION.steady_change),
        is_last=is_last,
        is_relaxed=last_weight is not None,
        tolerance=share * unit.sqrt() / likelihood.signal_to_noise,
    )
    growth, is_lost = (update_exact if schedule.is_exact else update_inexact)(solver_state, record, end)

    record.log_posterior = end.score
    record.penalty = end.penalty
    record.settled_weight = torch.minimum(record.settled_weight, weight).where(record.is_settled, math.inf)
    solver_state.ridge = (
        CONTINUATION.ridge_share
        * torch.minimum(penalty / growth.clamp(min=1), likelihood.count)
        * (last_weight is None)
    )
    solver_state.physics_weight = torch.minimum(weight * growth, last).where(~record.is_converged, weight)
    return is_lost | ~score.isfinite(), is_stationary

"""Giving each field the resolution that the readings ask for, and saying so where that cannot be done."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from coeffit.inference.fields.monotone import directions, monotone_force
from coeffit.inference.fields.proposal import examine
from coeffit.inference.fields.regression import carried, posed_in
from coeffit.inference.fields.saturation import finer_layers
from coeffit.inference.fields.wording import no_range, too_detailed, unfinished, unresolved
from coeffit.inference.verification import confirm
from coeffit.inference.wording import listed
from coeffit.multistart.outcome import Outcome
from coeffit.multistart.seeds import Seed, are_beside, gather
from coeffit.networks.galerkin.network import GalerkinNetwork
from coeffit.objective.likelihood import Likelihood
from coeffit.objective.priors import Priors
from coeffit.objective.transform import KNEE, ParameterTransform
from coeffit.optimise.continuation import penalty_continuation
from coeffit.optimise.record import FINE_WEIGHT
from coeffit.problem.problem import Problem
from coeffit.problem.unknowns import Unknowns, hidden_arguments
from coeffit.problem.watch import GaveUpError, Watch
from coeffit.settings.fields import FIELDS
from coeffit_client.requests import FitOptions


def resolve_fields(first: Outcome, options: FitOptions, watch: Watch) -> Outcome:
    """From a confirmed outcome, one whose fields hold all the detail that the readings show, or else a warning."""
    first = _on_own_ranges(first, options, watch)
    if first.fault or not first.problem.unknowns.fields:
        return first
    if isinstance(first.best.alone.solver_state.network, GalerkinNetwork):
        first = _with_enough_modes(first, options, watch)
        if all(field.is_inferred or len(field.domain) > 1 for field in first.problem.unknowns.fields.values()):
            return first
    outcome, taken = first, None
    try:
        for rounds_left in reversed(range(FIELDS.most_rounds + 1)):
            watch.check()
            finding = examine(outcome.best.alone.solver_state, outcome.residuals, taken.cost if taken else 0.0)
            if not (proposal := finding.proposal) or not rounds_left or (taken and taken.capped and proposal.capped):
                break
            finer = first.problem.unknowns.with_bases(proposal.bases)
            seed = _trained(outcome.best, outcome.problem, finer, proposal.penalties, options, watch)
            if not seed.is_converged:
                break
            outcome, taken = _outcome(first.problem, finer, [seed]), proposal
        if taken:
            finer = outcome.problem.unknowns
            seeds = _others(first, options)
            others = (_trained(seed, first.problem, finer, taken.penalties, options, watch) for seed in seeds)
            outcome = _outcome(first.problem, finer, [outcome.best, *others])
            outcome = _made_monotone(outcome, options, watch)
            confirm([outcome], [outcome.problem], options.physics_weight, watch)
    except GaveUpError as error:
        watch.check()
        first.unresolved = (unfinished(first.problem, str(error)),)
        return first
    if outcome.fault:
        first.unresolved = (unfinished(first.problem, "With more weights, the equations could not be solved."),)
        return first
    if directions(outcome.problem) and not taken:
        first.unresolved = (unfinished(first.problem, "It could not be kept monotone."),)
        return first
    outcome.unresolved = (*dict.fromkeys((*first.unresolved, *outcome.unresolved)), *unresolved(outcome, finding))
    return outcome


def _made_monotone(outcome: Outcome, options: FitOptions, watch: Watch) -> Outcome:
    problem = outcome.problem
    if not (directions(problem) and outcome.contenders):
        return outcome
    force = np.zeros(len(problem.unknowns))
    for _ in range(FIELDS.monotone_rounds):
        stronger, distance = monotone_force(outcome, force)
        if distance < FIELDS.monotone_slack:
            return outcome
        seeds = []
        for seed in outcome.contenders:
            element = seed.alone.solver_state.select(seed.alone.solver_state.fit)
            precision = element.priors.information(element.network.unknowns).square()
            shift = (problem.tensor(stronger - force) / precision).where(problem.tensor(stronger != force) > 0, 0)
            element.priors = replace(element.priors, centre=element.priors.centre + shift)
            element.restart(min(FINE_WEIGHT, float(element.physics_weight)))
            seeds.append(gather(penalty_continuation(element, watch, options.physics_weight), 1)[0][0])
        outcome = _outcome(problem, problem.unknowns, seeds)
        force = stronger
        if not outcome.contenders:
            return outcome
    if distance > 1:
        outcome.unresolved = (unfinished(problem, "The readings pull hard against its `shape`."),)
    return outcome


def _with_enough_modes(outcome: Outcome, options: FitOptions, watch: Watch) -> Outcome:
    """For a network that chooses its fields' priors as it trains."""
    while True:
        problem = outcome.problem
        bases, capped = finer_layers(outcome)
        outcome.unresolved = (too_detailed(problem, capped),) if capped else ()
        if not bases:
            return outcome
        unknowns = problem.unknowns.with_bases({name: f.basis for name, f in problem.unknowns.fields.items()} | bases)
        penalties = {name: field.basis.curvature for name, field in unknowns.fields.items()}
        seeds = [outcome.best, *_others(outcome, options)]
        finer = _outcome(problem, unknowns, [_trained(s, problem, unknowns, penalties, options, watch) for s in seeds])
        confirm([finer], [finer.problem], options.physics_weight, watch)
        if finer.fault:
            outcome.unresolved = (unfinished(problem, "With more weights, the equations could not be solved."),)
            return outcome
        outcome = finer


def _on_own_ranges(outcome: Outcome, options: FitOptions, watch: Watch) -> Outcome:
    """Move the domain of each field of a hidden state to that state's range, and train on, until the two agree."""
    if not (hidden := hidden_arguments(outcome.problem.dataset)):
        return outcome
    first = outcome
    for rounds_left in reversed(range(FIELDS.most_rounds + 1)):
        problem = outcome.problem
        ranges = _ranges(outcome.best, problem, hidden)
        domains = {
            argument: own for field in problem.unknowns.fields.values() for argument, own in field.domain.items()
        }
        if not np.isfinite([*ranges.values()]).all():
            return outcome
        if level := [name for name in hidden if np.ptp(ranges[name]) < FIELDS.level_share * np.ptp(domains[name])]:
            outcome.fault = no_range(level)
            return outcome
        shift = max(np.abs(np.subtract(ranges[name], domains[name])).max() / np.ptp(ranges[name]) for name in hidden)
        if shift < FIELDS.same_range or not rounds_left:
            break
        unknowns = problem.unknowns.with_ranges(ranges)
        seeds = [outcome.best, *(_others(outcome, options) if outcome.contenders else ())]
        outcome = _outcome(problem, unknowns, [_trained(seed, problem, unknowns, {}, options, watch) for seed in seeds])
        watch.check()
    if outcome is not first:
        confirm([outcome], [outcome.problem], options.physics_weight, watch)
    if shift > FIELDS.most_beyond_range:
        outcome.unresolved = (unfinished(outcome.problem, f"The range of {listed(hidden)} did not settle."),)
    return outcome


def _ranges(seed: Seed, problem: Problem, states: Sequence[str]) -> dict[str, tuple[float, float]]:
    network = seed.alone.solver_state.network
    runs = range(len(problem.dataset.experiments))
    curves = torch.cat([network.curves(run, network.grids(run), network.weights, network.unknowns)[0] for run in runs])
    ends = zip(curves.amin(0).tolist(), curves.amax(0).tolist(), strict=True)
    return {state: pair for state, pair in zip(problem.system.orders, ends, strict=False) if state in states}


def _others(first: Outcome, options: FitOptions) -> list[Seed]:
    """Some seeds that agree with the answer, and one from each other optimum, which finer fields may put ahead."""
    count, answer = first.problem.unknowns.scalar_count, first.contenders[0]
    agreeing, distinct = [], [answer]

    def is_beside(one: Seed, other: Seed) -> bool:
        return bool(are_beside(one.unknowns[:count], other.unknowns[:count], one.sizes[:count]))

    for seed in sorted((s for s in first.starts if s.is_converged and s is not answer), key=lambda s: -s.score):
        if is_beside(seed, answer):
            agreeing.append(seed)
        elif not any(is_beside(seed, other) for other in distinct):
            distinct.append(seed)
    most = FIELDS.pde_seeds if first.problem.system.model.space else FIELDS.carried_seeds
    return [*agreeing[: (options.seeds or most) - 1], *distinct[1:most]]


def _outcome(problem: Problem, unknowns: Unknowns, seeds: list[Seed]) -> Outcome:
    outcome = Outcome(replace(problem, unknowns=unknowns))
    outcome.rank([replace(seed, number=number) for number, seed in enumerate(seeds)])
    return outcome


def _trained(
    seed: Seed,
    problem: Problem,
    unknowns: Unknowns,
    penalties: Mapping[str, np.ndarray],
    options: FitOptions,
    watch: Watch,
) -> Seed:
    """From where it ended in the problem's own unknowns. The penalties are held. With none, its priors carry on."""
    element, record = seed.alone.solver_state, seed.alone.record
    finer, changes = posed_in(problem, unknowns)
    network, likelihood = element.network, element.likelihood
    if likelihood.values.shape[1] < len(problem.readings):
        network = network.with_readings(problem)
        noise = torch.ones_like(network.unknowns[:, :1]).expand(-1, len(problem.observations))
        predictions = network.forward(network.weights, network.unknowns).data
        likelihood = Likelihood.of([problem], element.fit, noise).refitted(predictions)
    network = network.with_fields(finer, carried(network.unknowns, problem, changes))

    count, fields = problem.unknowns.scalar_count, problem.unknowns.fields.items()
    like = [*range(count), *(field.columns.start for name, field in fields for _ in changes[name])]
    scale = element.transform.knee.where(element.transform.is_linear, element.transform.knee / KNEE)[:, like]
    priors = element.priors
    if penalties:
        penalty = problem.tensor(np.concatenate([np.zeros(count), *penalties.values()]))
        priors = Priors.of(finer, network.unknowns.clone(), scale).with_penalty(penalty)
    transform = ParameterTransform.of(finer, scale)
    element = replace(
        element,
        network=network,
        likelihood=likelihood,
        priors=priors,
        transform=transform,
        is_fixed=torch.zeros_like(transform.is_linear),
    )
    weight = min(float(record.settled_weight), float(element.physics_weight))
    element.restart(min(FINE_WEIGHT, weight))
    return gather(penalty_continuation(element, watch, options.physics_weight), 1)[0][0]

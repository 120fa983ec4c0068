"""Nested iteration for the weak form: the seeds search on a coarse mesh, and each optimum goes on to finer ones.

Seeds that end at one optimum are refined as one. Each then keeps the small distance that it had from the best of them.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from coeffit.model.tanh_layer import TanhLayer
from coeffit.networks.galerkin.network import GalerkinNetwork
from coeffit.networks.galerkin.solver import Excess, error_excess
from coeffit.networks.galerkin.start import draws
from coeffit.networks.network import Start
from coeffit.objective.likelihood import Likelihood
from coeffit.objective.matern import MaternPrior, Rows
from coeffit.optimise.record import STOP_REASONS, Group
from coeffit.optimise.state import SolverState
from coeffit.optimise.trust_region import TrustRegion, descend, finished
from coeffit.problem.problem import Problem
from coeffit.problem.watch import OutOfTimeError, Watch
from coeffit.settings.galerkin import GALERKIN
from coeffit.settings.optimiser import CONTINUATION
from coeffit.settings.search import SEARCH
from coeffit.settings.shooting import TRUST_REGION
from coeffit_client.result import StopReason


def searched_starts(problem: Problem, generators: Sequence[np.random.Generator], watch: Watch) -> Start:
    """For each generator, where the likeliest of its draws ends on the first mesh, with fields of a few modes."""
    unknowns = problem.unknowns
    bases = {
        name: replace(field.basis, kept=GALERKIN.search_modes if field.is_inferred else 1)
        for name, field in unknowns.fields.items()
        if isinstance(field.basis, TanhLayer)
    }
    stiff = replace(problem, unknowns=unknowns.with_bases(bases)) if bases else problem
    start = _best_of_draws(stiff, generators, watch)
    network = _network(start.network)
    with suppress(OutOfTimeError):
        solver_state = SolverState.of(
            [stiff], torch.zeros(len(generators), dtype=torch.long, device=problem.device), start
        )
        descend(TrustRegion(solver_state, refits_noise=True), GALERKIN.search_steps, TRUST_REGION.least_gain, watch)
    if not bases:
        return start
    values = network.unknowns.new_zeros(len(generators), len(unknowns))
    sizes = torch.ones_like(values)
    pairs = [(slice(unknowns.scalar_count),) * 2]
    pairs += [(field.columns, stiff.unknowns.fields[name].columns) for name, field in unknowns.fields.items()]
    for whole, few in pairs:
        values[:, whole][:, : len(stiff.unknowns.names[few])] = network.unknowns[:, few]
        sizes[:, whole] = start.unknown_scale[:, few][:, : None if whole == few else 1]
    network = network.with_fields(problem, values)
    network.tolerances[:] = GALERKIN.search_tolerance
    return replace(start, network=network, unknown_scale=sizes)


def _best_of_draws(problem: Problem, generators: Sequence[np.random.Generator], watch: Watch) -> Start:
    start = draws(problem, generators, watch)
    network = _network(start.network)
    network.tolerances[:] = GALERKIN.search_tolerance
    predictions = network.forward(network.weights, network.unknowns).data
    if not predictions.isfinite().all(1).any():
        network.solver = network.solver.resolved(network.unknowns[0].cpu().numpy(), lambda _: 0.0)
        predictions = network.forward(network.weights, network.unknowns).data
    likelihood = Likelihood.of([problem], torch.zeros_like(predictions[:, 0], dtype=torch.long), start.noise)
    scores = (
        likelihood.refitted(predictions).log_likelihood(predictions).nan_to_num(-math.inf).view(len(generators), -1)
    )
    best = scores.argmax(1) + scores.shape[1] * torch.arange(len(generators), device=scores.device)
    return Start(network.select(best), start.unknown_scale[best], start.noise[best], has_curves=False)


def nested_iteration(solver_state: SolverState, tightening: float, watch: Watch) -> list[Group]:
    """As `penalty_continuation`."""
    try:
        watch.report("fitting", 0.4)
        scores = _ended(solver_state, "behind").record.log_posterior.cpu().numpy()
        owners = _optima(solver_state, scores)
        groups = []
        if len(behind := np.flatnonzero(owners < 0)):
            groups.append(_ended(solver_state.select(solver_state.fit.new_tensor(behind)), "behind"))
        if len(members := np.flatnonzero(owners >= 0)):
            groups.append(_refined_together(solver_state, members, owners[members], scores, tightening, watch))
        return groups
    except OutOfTimeError:
        return [_ended(solver_state, "out_of_time")]


def _network(network: object) -> GalerkinNetwork:
    assert isinstance(network, GalerkinNetwork)
    return network


def _ended(solver_state: SolverState, reason: StopReason) -> Group:
    return finished(solver_state, np.full(len(solver_state), STOP_REASONS.index(reason)))


def _optima(solver_state: SolverState, scores: np.ndarray) -> np.ndarray:
    """For each element, the best one at its optimum, or -1 if that is not worth refining."""
    network = _network(solver_state.network)
    coordinates = solver_state.transform.coordinates(network.unknowns).cpu().numpy()
    most = GALERKIN.most_refined if network.problem.unknowns.fields else len(scores)
    owners = np.full(len(scores), -1)
    for index in np.argsort(-scores):
        if (
            owners[index] < 0
            and np.isfinite(scores[index])
            and scores[index] > scores.max() - CONTINUATION.hopeless_gap
            and len({*owners} - {-1}) < most
        ):
            is_beside = np.abs(coordinates - coordinates[index]).max(1, initial=0) < GALERKIN.same_optimum
            owners[is_beside & (scores[index] - scores < SEARCH.same_score) & (owners < 0)] = index
    return owners


def _refined_together(
    solver_state: SolverState,
    members: np.ndarray,
    owners: np.ndarray,
    scores: np.ndarray,
    tightening: float,
    watch: Watch,
) -> Group:
    index = solver_state.fit.new_tensor
    leaders, rows = np.unique(owners, return_inverse=True)
    coarse = solver_state.network.unknowns
    group = _refined(solver_state.select(index(leaders)), tightening, watch).select(index(rows))
    state = group.solver_state
    moved = state.network.unknowns + (coarse[index(members)] - coarse[index(owners)])
    state.network.unknowns.copy_(moved.clamp(state.transform.lower, state.transform.upper))
    state.identity = solver_state.identity[index(members)]
    deficits = scores[owners] - scores[members] + 1e-9 * (members != owners)
    group.record.log_posterior = group.record.log_posterior - coarse.new_tensor(deficits)
    return group


def _refined(solver_state: SolverState, tightening: float, watch: Watch) -> Group:
    """Converge, and refine the meshes for the best element, until they need no more."""
    network = _network(solver_state.network)
    network.tolerances = np.full(len(solver_state), GALERKIN.fine_tolerance)
    fields = [field for field in network.problem.unknowns.fields.values() if isinstance(field.basis, TanhLayer)]
    sizes = solver_state.transform.derivative(network.unknowns).cpu().numpy()
    priors = [MaternPrior(fields, own) for own in sizes if fields]
    for round_ in range(GALERKIN.most_refinements):
        for _ in range(GALERKIN.most_hyperparameter_updates if network.problem.unknowns.fields else 0):
            _update_hyperparameters(solver_state, priors)
            region = TrustRegion(solver_state, refits_noise=False)
            if descend(region, 1, GALERKIN.hyperparameter_gain, watch).all():
                break
        region = TrustRegion(solver_state, refits_noise=not network.problem.unknowns.fields)
        is_converged = descend(region, GALERKIN.refined_steps, TRUST_REGION.least_gain / 2, watch)
        leader = int(region.score.argmax())
        excess = _excess(solver_state.select(solver_state.fit.new_tensor([leader])), tightening)
        finer = network.solver.resolved(region.values[leader], excess)
        watch.report("fitting", 0.85 - 0.4 * 0.6**round_)
        if finer is network.solver:
            break
        network.solver = finer
    return finished(solver_state, np.where(is_converged, *map(STOP_REASONS.index, ("converged", "stalled"))))


def _update_hyperparameters(solver_state: SolverState, materns: Sequence[MaternPrior]) -> None:
    """The noise's levels keep their maximum-likelihood ratios, and share one factor for what the fields absorb."""
    network = _network(solver_state.network)
    values = network.unknowns.cpu().numpy()
    predictions, jacobians = network.solver.predict(values, network.tolerances, with_jacobian=True)
    tensor = network.problem.tensor
    likelihood = solver_state.likelihood.refitted(tensor(predictions))
    solver_state.likelihood = likelihood
    misfit = likelihood.misfit(tensor(predictions))
    rows, weights = (each.expand_as(misfit.rows).cpu().numpy() for each in (misfit.rows, misfit.derivative))
    priors = solver_state.priors
    precision = priors.rows(network.unknowns)[1].square().cpu().numpy()
    offsets = (priors.rows(network.unknowns)[0].cpu().numpy()) / np.sqrt(np.where(precision > 0, precision, np.inf))
    scales_noise = not likelihood.formulas and bool((likelihood.level > 0).all())
    penalty = priors.penalty.clone()
    fields = [field for field in network.problem.unknowns.fields.values() if isinstance(field.basis, TanhLayer)]
    for field in fields:
        penalty[:, field.columns] = 0
        offsets[:, field.columns.start + 1 : field.columns.stop] = values[
            :, field.columns.start + 1 : field.columns.stop
        ]
    solver_state.priors = priors.with_penalty(penalty)
    factors = np.ones((len(values), 1))
    for row, (matern, *conditions) in enumerate(zip(materns, *network.conditions.rows(values), strict=False)):
        data = Rows(
            *(
                np.nan_to_num(each, nan=0, posinf=0, neginf=0)
                for each in (rows[row], jacobians[row] * weights[row, :, None])
            )
        )
        found, factors[row] = matern.likeliest(data, Rows(*conditions), offsets[row], precision[row], scales_noise)
        network.prior_factors[row] = {field.name: factor for field, factor in zip(fields, found, strict=True)}
    solver_state.likelihood = replace(likelihood, sd=torch.maximum(likelihood.sd * tensor(factors), likelihood.floor))


def _excess(element: SolverState, tightening: float) -> Excess:
    """Errors count against the noise, and by how far they move the estimates."""
    unknowns = _network(element.network).problem.unknowns
    noise, jacobian, gain, errors = posterior(element)
    if not np.isfinite(jacobian).all():
        return lambda _: 0.0
    allowed = np.where(np.arange(len(unknowns)) < unknowns.scalar_count, GALERKIN.shift, GALERKIN.field_shift)
    share = max(tightening, GALERKIN.most_tightening)
    return partial(error_excess, share * GALERKIN.error * noise, gain / noise / (share * errors * allowed)[:, None])


class Posterior(NamedTuple):
    """Of one element, linearised, in noise levels and the transformed coordinates."""

    noise: np.ndarray
    """(outputs,): the noise, or the residuals' size if that is larger, or the least that the mesh is refined for."""
    jacobian: np.ndarray
    gain: np.ndarray
    """From a change in the readings to that in the estimates."""
    errors: np.ndarray


def posterior(element: SolverState) -> Posterior:
    network = _network(element.network)
    values = network.unknowns.cpu().numpy()
    predictions, (jacobian,) = network.solver.predict(values, network.tolerances, with_jacobian=True)
    found = network.problem.tensor(predictions)
    likelihood = element.likelihood.at(found) if network.problem.unknowns.fields else element.likelihood.refitted(found)
    scatter = max(1.0, float(likelihood.scores(found).square().sum() / likelihood.count) ** 0.5)
    information = likelihood.information(found)[0].cpu().numpy() / scatter
    noise = np.maximum(1 / information.clip(1e-300), network.noise_floor(predictions[0]))
    sizes = element.transform.derivative(network.unknowns)[0].cpu().numpy()
    weighted = jacobian * sizes / noise[:, None]
    conditions = network.constraints(values, np.zeros(1, dtype=int))[1][0] * sizes
    normal = np.nan_to_num(weighted.T @ weighted + conditions.T @ conditions, nan=0, posinf=0, neginf=0)
    prior = element.priors.information(network.unknowns)[0].cpu().numpy() * sizes
    covariance = np.linalg.inv(normal + np.diag(prior**2 + 1e-4 + 1e-12 * np.diag(normal)))
    return Posterior(noise, weighted, covariance @ weighted.T, np.sqrt(np.diag(covariance)))

"""Which network runs a problem."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from torch import Tensor

from coeffit.networks.collocation.start import start_fit, start_forward
from coeffit.networks.collocation.statement import is_degenerate
from coeffit.networks.galerkin.inferred import with_inferred_conditions
from coeffit.networks.galerkin.start import solve as solve_weak_form
from coeffit.networks.galerkin.terms import NoWeakFormError
from coeffit.networks.galerkin.weak_form import weak_form
from coeffit.networks.lagged.march import march as march_with_lags
from coeffit.networks.mlp.network import MlpNetwork
from coeffit.networks.network import Network, Start
from coeffit.networks.patches.network import PatchNetwork
from coeffit.networks.windows.march import march
from coeffit.networks.windows.start import start as start_windows
from coeffit.optimise.afresh import contradiction
from coeffit.optimise.horizon import solve_mlp, solve_patches
from coeffit.optimise.lag_scan import best_of_many
from coeffit.optimise.nested import searched_starts
from coeffit.optimise.scan import for_shooting
from coeffit.problem.initial_guess import InitialGuess
from coeffit.problem.problem import Problem
from coeffit.problem.watch import GaveUpError, OutOfTimeError, Watch
from coeffit.sizes import Kind
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.errors import InputError
from coeffit_client.model.wording import listed
from coeffit_client.requests import FitOptions, Options


def choose_network(dataset: Dataset, options: Options) -> Kind:
    if dataset.system.model.space and (kind := _for_pde(dataset, options)):
        return kind
    if dataset.lags and options.network == "mlp":
        raise InputError.at("network", "`mlp` has no delays, and no doses of unknown timing. Use windows or auto.")
    if dataset.lags and isinstance(options, FitOptions) and options.physics_weight is not None:
        message = "equations with delays, or with doses of unknown timing, cannot be relaxed. Leave it out."
        raise InputError.at("physics_weight", message)
    has_steady_state = dataset.system.equilibration or any(run.settles is not None for run in dataset.experiments)
    if options.network == "mlp" and (has_steady_state or dataset.system.algebraic):
        raise InputError.at("network", "`mlp` cannot solve for steady states or algebraic ones. Use windows or auto.")
    if options.network == "mlp" and any(run.events for run in dataset.experiments):
        raise InputError.at("network", "`mlp` is smooth, so it cannot jump at events. Use windows or auto.")
    if options.network == "mlp" and dataset.system.layers:
        raise InputError.at(
            "network", "`mlp` is smooth, so it cannot bend at a wall between layers. Use windows or auto."
        )
    return "mlp" if options.network == "mlp" else "windows"


def _for_pde(dataset: Dataset, options: Options) -> Kind | None:
    """Patches take one space dimension, but for what they cannot state, and for waves through fields and for fronts."""
    system = dataset.system
    is_flat = len(system.model.space) == 1
    needed = listed(system.weak_form_keys)
    is_fit = isinstance(options, FitOptions)
    is_relaxed = isinstance(options, FitOptions) and options.physics_weight is not None
    if needed and options.network == "mlp":
        raise InputError.at("network", f"`mlp` cannot take {needed}. Use windows or auto.")
    if is_relaxed and (needed or (options.network == "windows" and not is_flat)):
        remedy = "Leave it out." if needed else "Leave it out, or use mlp or auto."
        raise InputError.at(
            "physics_weight",
            f"`windows` cannot relax equations with {needed or 'more than one space dimension'}. {remedy}",
        )
    is_hard = (max(system.orders.values()) > 1 and system.model.fields) or is_degenerate(system)
    if is_flat and not needed and (is_relaxed or options.network == "mlp" or not is_hard):
        return None
    if is_relaxed or options.network == "mlp":
        return "mlp"
    try:
        completed = with_inferred_conditions(dataset) if is_fit else dataset
        form = weak_form(completed.system)
    except NoWeakFormError as error:
        if needed:
            raise InputError.at("equations", f"with {needed}, this cannot be solved: {error}") from None
        if options.network == "windows" and not is_flat:
            raise InputError.at("network", f"`windows` cannot take this: {error} Or use mlp or auto.") from None
        return None if is_flat else "mlp"
    is_open = completed is not dataset or form.open_faces or form.open_starts
    return None if is_flat and is_open and not needed else "galerkin"


def start_network(
    kind: Kind,
    is_relaxed: bool,
    watch: Watch,
    initial_guess: InitialGuess,
    generators: Sequence[np.random.Generator],
    turn: int,
) -> Start:
    """Only ODEs under `windows` come more than one at a time, and only they use the initial guess at their curves."""
    problem = initial_guess.problem
    if kind == "mlp":
        return start_fit(MlpNetwork, problem, generators)
    if kind == "galerkin":
        return searched_starts(problem, generators, watch)
    if problem.system.model.space:
        return start_fit(PatchNetwork, problem, generators)
    if problem.dataset.lags:
        return best_of_many(initial_guess, generators, turn, watch)
    start = start_windows(initial_guess, generators, turn)
    with suppress(OutOfTimeError):
        return start if is_relaxed else for_shooting(start, initial_guess, turn, watch)
    return start


def solve_forward(kind: Kind, problem: Problem, unknowns: Tensor, random: np.random.Generator, watch: Watch) -> Network:
    """One element that solves the equations for `unknowns`, (1, unknowns). Raises GaveUpError if it cannot."""
    if kind == "mlp":
        network = solve_mlp(start_forward(MlpNetwork, problem, unknowns, random), watch)
        no_noise = unknowns.new_zeros(1, len(problem.readings))
        if len(problem.system.model.space) < 2 and (fault := contradiction(network, no_noise, watch)):
            raise GaveUpError(fault)
        return network
    if kind == "galerkin":
        return solve_weak_form(problem, unknowns, random, watch)
    if problem.system.model.space:
        return solve_patches(start_forward(PatchNetwork, problem, unknowns, random), watch)
    solve = march_with_lags if problem.dataset.lags else march
    return solve(problem, unknowns, random, watch)

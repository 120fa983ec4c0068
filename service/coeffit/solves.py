"""The answers that take one forward solve: a simulation or prediction, a score, and a design."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch

from coeffit.choice import solve_forward
from coeffit.networks.network import Network
from coeffit.numerics import numerics
from coeffit.problem.fixed_values import FixedValues, gather_fixed_values
from coeffit.problem.problem import Problem, check_points, pose
from coeffit.problem.unsteady import NoSteadyStateError
from coeffit.problem.watch import GaveUpError, Watch
from coeffit.results.estimates import figure
from coeffit.results.prediction import predict
from coeffit.results.scoring import score
from coeffit.results.trial_data import for_solving, with_noise
from coeffit.sizes import NETWORKS, Kind
from coeffit.studies.batch_solver import batch_solver
from coeffit.studies.design import design, design_values
from coeffit.studies.draws import with_drawn_bands
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.design import Design
from coeffit_client.errors import InputError
from coeffit_client.requests import DesignRequest, SimulateRequest
from coeffit_client.result import FitWarning, Simulation, Trajectory
from coeffit_client.score import Score
from coeffit_client.tables.table import notes_on


@contextmanager
def _solving(dataset: Dataset, kind: Kind) -> Iterator[None]:
    """With the values given, the lack of a steady state is a fault of the input."""
    try:
        with numerics(dataset, kind):
            yield
    except NoSteadyStateError as error:
        raise InputError.at("equations", str(error)) from None


def solve_simulation(
    request: SimulateRequest, points: Dataset, kind: Kind, device: torch.device, watch: Watch
) -> Simulation:
    fixed_values = gather_fixed_values(request, points)
    solver_random, noise_random = np.random.default_rng(request.options.seed).spawn(2)
    outcome = partial(Simulation, network=NETWORKS[kind], device=device.type)
    try:
        with _solving(points, kind):
            problem = pose(check_points(for_solving(points, request.noise is not None)), device, fixed_values.unknowns)
            network = solve_forward(kind, problem, problem.tensor(fixed_values.values)[None], solver_random, watch)
            trajectories, residual = _predict(request, kind, network, problem, fixed_values, watch, points)
    except GaveUpError as error:
        return outcome(
            verdict="failed", warnings=(FitWarning(code="not_converged", message=str(error)),), seconds=watch.seconds
        )
    readings: dict[str, np.ndarray] = {}
    if request.noise is not None:
        trajectories, readings = with_noise(points, trajectories, request.noise, noise_random)
    # A prediction is no more to be trusted than its fit.
    warnings = request.fit.warnings if request.fit else ()
    watch.report("done", 1.0)
    return outcome(
        verdict=request.fit.verdict if request.fit else "ok",
        warnings=warnings,
        trajectories=trajectories,
        readings=readings,
        equation_residual=figure(residual),
        seconds=watch.seconds,
    )


def solve_score(request: SimulateRequest, dataset: Dataset, kind: Kind, device: torch.device, watch: Watch) -> Score:
    fixed_values = gather_fixed_values(request, dataset)
    problem = pose(dataset, device, fixed_values.unknowns)
    try:
        with _solving(dataset, kind):
            random = np.random.default_rng(request.options.seed)
            network = solve_forward(kind, problem, problem.tensor(fixed_values.values)[None], random, watch)
            draw = partial(_predict, request, kind, network, problem, fixed_values, watch)
            found = score(network, problem, draw, request.fit)
    except GaveUpError as error:
        found = {"verdict": "failed", "warnings": [FitWarning(code="not_converged", message=str(error))]}
    notes = (*notes_on(*request.tables, *request.inputs), *dataset.notes)
    return Score(**found, readings=len(problem.readings), seconds=watch.seconds, notes=notes)


def _predict(
    request: SimulateRequest,
    kind: Kind,
    network: Network,
    problem: Problem,
    fixed: FixedValues,
    watch: Watch,
    points: Dataset,
) -> tuple[tuple[Trajectory, ...], float]:
    """Bands stay first order on a ridge of the likelihood, which draws would leave, and under a field's prior."""
    redraw = None
    estimates = request.fit.estimates.values() if request.fit else ()
    if (
        len(fixed.reaches)
        and kind != "mlp"
        and all(each.identifiable for each in estimates)
        and not request.model.fields
    ):
        new_solver = partial(batch_solver, kind, problem, fixed.values, watch)
        redraw = partial(with_drawn_bands, points, fixed, new_solver, watch)
    return predict(network, problem, points, fixed, redraw)


def solve_design(request: DesignRequest, points: Dataset, kind: Kind, device: torch.device, watch: Watch) -> Design:
    fixed = design_values(request, points)

    def solve() -> tuple[Problem, Network]:
        problem = pose(check_points(for_solving(points, is_noisy=True)), device, fixed.unknowns)
        random = np.random.default_rng(request.options.seed)
        return problem, solve_forward(kind, problem, problem.tensor(fixed.values)[None], random, watch)

    try:
        with _solving(points, kind):
            found = design(request, points, fixed, solve, watch)
    except GaveUpError as error:
        found = {"verdict": "failed", "warnings": [FitWarning(code="not_converged", message=str(error))]}
    return Design(**found, seconds=watch.seconds)

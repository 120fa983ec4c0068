"""A population's fit, from its request to its result."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from coeffit.choice import solve_forward
from coeffit.devices import CPU
from coeffit.job import Job
from coeffit.objective.priors import Priors
from coeffit.objective.residuals import FitResiduals
from coeffit.problem.fixed_values import gather_fixed_values
from coeffit.problem.problem import Problem, pose
from coeffit.problem.unknowns import list_unknowns
from coeffit.problem.watch import GaveUpError, Watch
from coeffit.results.estimates import figure
from coeffit.results.prediction import predict
from coeffit.results.verdict import noise_levels, residual_records
from coeffit.settings.studies import POPULATION
from coeffit.studies.fitter import Fitter
from coeffit.studies.population.diagnostics import diagnose
from coeffit.studies.population.estimates import Estimates
from coeffit.studies.population.individuals import Coordinates, Individuals
from coeffit.studies.population.laplace import Laplace, constant_levels
from coeffit.studies.population.newton import Maximum, maximise
from coeffit.studies.population.starts import Start, first_starts, pilot, pooled
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.errors import InputError
from coeffit_client.model.wording import listed
from coeffit_client.requests import SimulateRequest
from coeffit_client.result import FitWarning, Result


def fit_population(job: Job, fitter: Fitter) -> Result:
    _require_population(job)
    watch = fitter.watch
    plain = Job.of(replace(job.request, model=pooled(job.request.model)))
    watch.report("starting values", 0.05)
    together, starts = first_starts(replace(plain, dataset=pilot(plain.dataset)), fitter)
    if not starts:
        raise GaveUpError(f"No starting values were found for the population. {together.warnings[0].message}")
    typical = pose(pilot(plain.dataset), CPU)
    coordinates = _coordinates(job, typical, starts, together)
    random = np.random.default_rng(job.request.options.seed)

    watch.report("marginal likelihood", 0.3)
    few = pilot(job.dataset)
    laplace = _laplace(job, few, typical, coordinates, starts[-1], watch)
    thetas = [_first_theta(laplace, typical, coordinates, start) for start in starts]
    bounds = _bounds(typical, coordinates, len(thetas[0]))
    maxima = _distinct([maximise(laplace, theta, bounds, random) for theta in thetas], laplace.count)
    if len(few.experiments) < len(job.dataset.experiments):
        watch.report("marginal likelihood", 0.45)
        laplace = _laplace(job, job.dataset, typical, coordinates, starts[-1], watch)
        maxima = _distinct(
            [maximise(laplace, _off_zero(laplace, each), bounds, random) for each in maxima], laplace.count
        )
    found, *rivals = maxima
    if not found.is_converged:
        raise GaveUpError(
            "The marginal likelihood did not reach a maximum. Give guesses, or let fewer parameters vary."
        )
    watch.report("checking", 0.85)
    fields = Estimates(laplace, found, typical.unknowns, coordinates).fields()
    if rivals and "unidentifiable" not in [each.code for each in fields["warnings"]]:
        values = coordinates.values(rivals[0].modes.theta.numpy()[: laplace.count])
        others = listed(f"{name} = {value:.3g}" for name, value in zip(fields["parameters"], values, strict=False))
        message = f"Other typical values fit about as well: {others}. Rule one set out with bounds."
        fields["warnings"] = (FitWarning(code="multiple_optima", message=message), *fields["warnings"])
    return _checked(
        job,
        Result(
            verdict="ok", readings=job.readings, seconds=0, notes=job.notes, provenance=job.provenance(CPU), **fields
        ),
        laplace,
        found,
        watch,
    )


def _distinct(maxima: list[Maximum], count: int) -> list[Maximum]:
    """The best, and the others that are about as good and have typical values of their own."""
    kept: list[Maximum] = []
    for each in sorted(maxima, key=lambda each: each.modes.deviance + (not each.is_converged)):
        is_close = not kept or (
            each.is_converged and each.modes.deviance < kept[0].modes.deviance + POPULATION.rival_gap
        )
        if is_close and all((each.modes.theta - other.modes.theta)[:count].abs().max() > 0.2 for other in kept):
            kept.append(each)
    return kept


def _off_zero(laplace: Laplace, found: Maximum) -> np.ndarray:
    """A pilot's θ, as a start. A spread of zero is a stationary point, whatever the readings."""
    theta = found.modes.theta.numpy().copy()
    spreads = slice(laplace.count, laplace.count + len(laplace.varying))
    theta[spreads] = np.abs(theta[spreads]).clip(min=0.5)
    return theta


def _require_population(job: Job) -> None:
    request, system = job.request, job.dataset.system
    where = f"parameters.{next(iter(request.model.varying))}.varies"
    if len(job.dataset.experiments) < 2:
        raise InputError.at(
            where, "needs several experiments, and there is one. Give a file for each, or `experiments: {by: COLUMN}`."
        )
    if request.model.fields:
        raise InputError.at(where, "cannot go with a field. Write the field as a formula with parameters.")
    if system.model.fields:
        raise InputError.at(
            where, "needs the start and a condition on every face. Give them, with parameters if need be."
        )
    if request.options.physics_weight is not None or request.options.profiles:
        raise InputError.at(where, "cannot go with `physics_weight` or `profiles`. Leave that out.")
    if any(each.noise.kind in ("laplace", "loglaplace") for each in system.observations):
        raise InputError.at(where, "needs a smooth likelihood, which Laplace's noise lacks. Use `student` noise.")
    for name, parameter in request.model.parameters.items():
        if parameter.per_experiment:
            raise InputError.at(f"parameters.{name}", "is `per_experiment`, in a population. Give it `varies` instead.")
    for symbol in list_unknowns(job.dataset).initial:
        name = symbol.name + "'" * len(symbol.by)
        raise InputError.at(
            f"initial.{name}", "has no value, which a population needs. Give one, or a parameter that `varies`."
        )


def _coordinates(job: Job, typical: Problem, starts: list[Start], together: Result) -> Coordinates:
    """What is positive goes by its logarithm. Anything else goes by its size or, near zero, by its scatter."""
    unknowns = typical.unknowns
    varying = job.request.model.varying
    sizes = np.array([max(abs(start.typical.get(name, 0.0)) for start in starts) for name in unknowns.names])
    errors = [
        together.parameters[name].stderr_iid or 0 if name in together.parameters else 0 for name in unknowns.names
    ]
    scatter = np.maximum([starts[-1].spreads.get(name, 0) for name in unknowns.names], errors)
    is_log = (unknowns.lower >= 0) & ((sizes > 0.1 * scatter) | unknowns.is_log)
    is_log = np.array(
        [
            varying[name] == "lognormal" if name in varying else flag
            for name, flag in zip(unknowns.names, is_log, strict=True)
        ]
    )
    units = np.where(is_log & (sizes > 0), sizes, np.maximum(sizes, scatter))
    return Coordinates(np.where(units > 0, units, 1), is_log)


def _laplace(
    job: Job, dataset: Dataset, typical: Problem, coordinates: Coordinates, start: Start, watch: Watch
) -> Laplace:
    places = {name: index for index, name in enumerate(typical.unknowns.names)}
    values = np.array([start.typical.get(name, unit) for name, unit in zip(places, coordinates.unit, strict=True)])
    individuals = Individuals(pose(dataset, CPU), job.kind, places, coordinates, values, watch)
    own = [name.partition("[")[0] for name in individuals.names[0]]
    first = typical.tensor(values)[None]
    priors = Priors.of(typical, first, torch.ones_like(first))

    def penalty(theta: Tensor) -> Tensor:
        rows, _ = priors.rows(typical.tensor(coordinates.values(theta[:, : len(places)].numpy())))
        return rows.square().sum(1)

    return Laplace(individuals, [own.index(name) for name in job.request.model.varying], len(places), penalty)


def _first_theta(laplace: Laplace, typical: Problem, coordinates: Coordinates, start: Start) -> np.ndarray:
    names = typical.unknowns.names
    values = np.array([start.typical.get(name, unit) for name, unit in zip(names, coordinates.unit, strict=True)])
    z = coordinates.of(values)
    z = np.where(coordinates.is_log, z.clip(min=-5), z)
    places = laplace.individuals.places[0, laplace.varying]
    spreads = np.array([start.spreads.get(names[place], 0.0) for place in places]) / coordinates.derivative(z)[places]
    spreads = np.where(spreads > 0, spreads.clip(0.01, 1), POPULATION.first_spread)
    problem = laplace.individuals.problem
    columns = {each.noise.level: each.column for each in problem.observations}
    levels = [start.noise.get(columns[level], 1.0) for level in constant_levels(problem)]
    return np.concatenate([z, np.arcsinh(spreads / POPULATION.spread_knee), np.log(levels)])


def _bounds(typical: Problem, coordinates: Coordinates, size: int) -> tuple[np.ndarray, np.ndarray]:
    rest = np.full(size - len(typical.unknowns), np.inf)
    return np.append(coordinates.of(typical.unknowns.lower), -rest), np.append(
        coordinates.of(typical.unknowns.upper), rest
    )


def _checked(job: Job, result: Result, laplace: Laplace, found: Maximum, watch: Watch) -> Result:
    """With the curves and residuals of the network's own solution for each individual, which must agree."""
    request, problem, modes = job.request, laplace.individuals.problem, found.modes
    fixed = gather_fixed_values(SimulateRequest(request.model, request.tables, fit=result), job.dataset)
    network = solve_forward(job.kind, problem, problem.tensor(fixed.values)[None], np.random.default_rng(0), watch)
    predictions = network.forward(network.weights, network.unknowns).data
    (residuals,) = FitResiduals.of([problem], laplace.likelihood(modes.theta[None]), predictions)
    gaps = (residuals.fitted - modes.expansion.outputs.numpy()[: job.readings]) / np.maximum(
        residuals.noise, 1e-4 * np.ptp(residuals.fitted)
    )
    if not np.sqrt(np.mean(gaps**2)) < 0.5:
        raise GaveUpError("A fresh solve from the estimates does not give the curves that were fitted.")
    runs = (replace(run, requested=network.grids(index)[0]) for index, run in enumerate(job.dataset.experiments))
    trajectories, equation_residual = predict(network, problem, replace(job.dataset, experiments=tuple(runs)), fixed)
    warnings = (*result.warnings, *diagnose(residuals))
    deviance = float(modes.shares.sum())
    return result.model_copy(
        update={
            "verdict": "caution" if warnings else "ok",
            "warnings": warnings,
            "trajectories": trajectories,
            "residuals": residual_records(problem, residuals),
            "noise": noise_levels(residuals, fixed.values, None),
            "rss": figure(np.nansum(residuals.errors**2)),
            "log_likelihood": -deviance / 2,
            "aic": deviance + 2 * len(modes.theta),
            "bic": deviance + math.log(job.readings) * len(modes.theta),
            "equation_residual": figure(equation_residual),
        }
    )

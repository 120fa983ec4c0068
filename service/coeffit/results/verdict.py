"""From the seeds of each fit to its result."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
import torch

from coeffit.inference.fields.resolution import resolve_fields
from coeffit.inference.optima import Optima, find_optima
from coeffit.inference.uncertainty import Uncertainty, assess
from coeffit.inference.verification import confirm
from coeffit.multistart.driver import Starts, restart
from coeffit.multistart.outcome import Outcome, batched_best_fits
from coeffit.multistart.seeds import Seed
from coeffit.objective.residuals import FitResiduals
from coeffit.optimise.state import SolverState
from coeffit.problem.problem import Problem
from coeffit.problem.watch import Watch
from coeffit.results import estimates
from coeffit.results.bands import Directions, Drawer, as_written, field_estimate
from coeffit.results.covariance import correlation, covariance
from coeffit.results.diagnostics import diagnose
from coeffit.results.estimates import figure
from coeffit.results.evidence import search_incomplete, search_record
from coeffit.settings.search import SEARCH
from coeffit.settings.verdict import VERDICT
from coeffit_client import result
from coeffit_client.requests import FitOptions
from coeffit_client.result import FitWarning, NoiseLevel, Provenance, Result, Trajectory


class Findings(NamedTuple):
    """What is known of an answer that has passed its check."""

    uncertainty: Uncertainty
    optima: Optima


def conclude(
    outcomes: Sequence[Outcome],
    options: FitOptions,
    origins: Sequence[Provenance],
    watch: Watch,
    is_profiled: bool = True,
) -> list[Result]:
    """`seconds` is left at 0. Where a profile or a rival shows a better optimum, the fit is concluded again."""
    outcomes = [resolve_fields(outcome, options, watch) for outcome in outcomes]
    results = {}
    origin_of = dict(zip(outcomes, origins, strict=True))
    doubtful = list(outcomes)
    for looks_left in reversed(range(VERDICT.most_assessments)):
        second_minima = {}
        overtaken = []
        for outcome, concluded, findings in _results(doubtful, options, origin_of, watch, is_profiled):
            results[outcome] = concluded
            if not (looks_left and findings):
                continue
            found, optima = findings
            if rival := optima.better:
                outcome.prefer(rival.seeds[0], rival.checked)
                overtaken.append(outcome)
            elif found.second_minima and found.second_minima[0].second_minimum and not outcome.is_condensed:
                second_minima[outcome] = found.second_minima[0].second_minimum
        before = {outcome: outcome.contenders for outcome in second_minima}
        restart(starmap(_profile_start, second_minima.items()), options.physics_weight, watch)
        moved = [outcome for outcome in second_minima if outcome.contenders is not before[outcome]]
        confirm(moved, [outcome.problem for outcome in moved], options.physics_weight, watch)
        doubtful = [*overtaken, *moved]
    return [results[outcome] for outcome in outcomes]


def _profile_start(outcome: Outcome, second_minimum: SolverState) -> Starts:
    """From the lowest point of a profile that fell again, with its parameter let go."""
    second_minimum.fit = torch.zeros_like(second_minimum.fit)
    second_minimum.restart(min(float(second_minimum.physics_weight), SEARCH.firm_weight))
    return Starts([outcome], second_minimum, may_be_given_up=False)


def _results(
    outcomes: Sequence[Outcome],
    options: FitOptions,
    origin_of: Mapping[Outcome, Provenance],
    watch: Watch,
    is_profiled: bool,
) -> Iterator[tuple[Outcome, Result, Findings | None]]:
    for best_fits in (
        *batched_best_fits(o for o in outcomes if o.fault),
        *batched_best_fits(o for o in outcomes if not o.fault),
    ):
        network = best_fits.solver_state.network
        seeds = [_counted(outcome.seeds) for outcome in best_fits.outcomes]
        found: Sequence[Findings | None] = [None] * len(best_fits.residuals())
        directions = None
        if not best_fits.outcomes[0].fault:
            errors, response = assess(best_fits, options.profiles, watch, is_profiled)
            directions = Directions.of(errors, response)
            optima = find_optima(dict(zip(best_fits.outcomes, errors, strict=True)), options.physics_weight, watch)
            found = list(map(Findings, errors, optima.values()))
        drawn = [
            [seed for seed in of_fit if seed.is_converged or not np.isnan(seed.unknowns).any()] for of_fit in seeds
        ]
        drawer = Drawer(best_fits.problems, network, directions, drawn)
        experiments = range(len(best_fits.problems[0].dataset.experiments))
        by_fit = zip(*(drawer.trajectories(index, network.grids(index)) for index in experiments), strict=True)
        for outcome, of_fit, findings, trajectories in zip(best_fits.outcomes, seeds, found, by_fit, strict=True):
            yield outcome, _result(outcome, of_fit, findings, trajectories, options, origin_of[outcome]), findings


def _counted(seeds: list[Seed]) -> list[Seed]:
    """A seed that never converged has no estimate, and where it stopped says nothing of the spread."""
    if sum(seed.is_converged for seed in seeds) < 2:
        return seeds
    return [seed if seed.is_converged else replace(seed, unknowns=seed.unknowns * np.nan) for seed in seeds]


def _result(
    outcome: Outcome,
    seeds: Sequence[Seed],
    findings: Findings | None,
    trajectories: tuple[Trajectory, ...],
    options: FitOptions,
    provenance: Provenance,
) -> Result:
    problem = outcome.problem
    best = outcome.best
    residuals = outcome.residuals
    found = findings.uncertainty if findings else None
    if problem.system.model.space:
        trajectories = tuple(each.model_copy(update={"observed": {}}) for each in trajectories)
    scalars = list(estimates.scalar_estimates(problem, best, found, seeds).items())
    count = problem.unknowns.parameter_count
    declared = [(name, field) for name, field in problem.unknowns.fields.items() if not field.is_inferred]
    parts: dict[str, Any] = {"warnings": (FitWarning(code="not_converged", message=outcome.fault or ""),)}
    if findings:
        parts = _findings(outcome, *findings, options, provenance.seeds)
        if options.physics_weight is not None:
            parts["warnings"] = (_relaxed(options.physics_weight, trajectories), *parts["warnings"])
    return Result(
        verdict="failed" if outcome.fault else "caution" if parts["warnings"] else "ok",
        parameters=dict(scalars[:count]),
        initial={name.replace("(0)", "", 1): estimate for name, estimate in scalars[count:]},
        derived=estimates.derived_estimates(problem, best, found, seeds),
        fields={name: field_estimate(problem, field, best, found, seeds) for name, field in declared},
        trajectories=trajectories,
        residuals=residual_records(problem, residuals),
        noise=noise_levels(residuals, best.unknowns, found),
        readings=len(problem.readings),
        rss=figure(np.fmax(residuals.errors**2, 0).sum() if np.isfinite(residuals.fitted).all() else math.nan),
        equation_residual=figure(outcome.equation_residual),
        search=search_record(outcome),
        seconds=0.0,
        provenance=provenance,
        **parts,
    )


def _findings(outcome: Outcome, found: Uncertainty, optima: Optima, options: FitOptions, seeds: int) -> dict[str, Any]:
    problem = outcome.problem
    log_likelihood = outcome.residuals.log_likelihood
    levels = {each.noise.level for each in problem.observations if not each.noise.formula} - {None}
    fitted = float(found.fisher.leverage.sum()) + found.fisher.sd_leverage + len(levels)
    warnings = list(diagnose(outcome.residuals, found, optima.equally_good))
    has_pattern = any(warning.code in ("model_misfit", "correlated_residuals") for warning in warnings)
    if doubt := search_incomplete(outcome, found, seeds, has_pattern and not outcome.unresolved):
        warnings.insert(0, doubt)
    return {
        "warnings": (*outcome.unresolved, *warnings),
        "correlation": correlation(found),
        "covariance": covariance(found),
        "optima": tuple(optima.records),
        "profiles": estimates.profiles(found) if options.profiles else {},
        "log_likelihood": figure(log_likelihood),
        "aic": figure(2 * fitted - 2 * log_likelihood),
        "bic": figure(math.log(len(problem.readings)) * fitted - 2 * log_likelihood),
    }


def _relaxed(weight: float, trajectories: Sequence[Trajectory]) -> FitWarning:
    departures = [
        (np.nan_to_num(np.abs(values)), state, each)
        for each in trajectories
        for state, values in each.equation_residual.items()
    ]
    sizes, state, worst = max(departures, key=lambda departure: departure[0].max())
    place = ", ".join(f"{name} = {axis[sizes.argmax()]:.4g}" for name, axis in worst.grid.items())
    return FitWarning(
        code="relaxed_physics",
        message=f"The physics weight stopped at {weight:g}, so the curves need not solve the equations. They depart "
        f"most from that of {state} at {place}, by {sizes.max():.1%} of its typical size. The error bars assume that "
        "such departures are random. Compare with a fit at the full weight.",
    )


def residual_records(problem: Problem, residuals: FitResiduals) -> tuple[result.Residuals, ...]:
    return tuple(
        result.Residuals(
            experiment=problem.dataset.experiments[run.experiment].name,
            column=run.series.observation.column,
            grid=as_written(run.series.points, problem, run.experiment),
            lines=tuple(run.series.lines.tolist()),
            observed=run.series.values,
            fitted=residuals.fitted[run.span],
            residual=residuals.errors[run.span],
            standardised=residuals.standardised[run.span],
        )
        for run in problem.readings.runs
    )


def noise_levels(residuals: FitResiduals, values: np.ndarray, found: Uncertainty | None) -> dict[str, NoiseLevel]:
    """An estimated level is the unbiased one, which the error bars use."""
    problem = residuals.problem
    levels = {}
    for index, observation in enumerate(problem.observations):
        noise = observation.noise
        first = np.argmax(problem.readings.observation == index)
        correction = math.sqrt(found.sandwich.noise.correction[first] if found else 1.0)
        terms = np.array([values[problem.unknowns.parameters[symbol][0]] for symbol in noise.terms])
        sizes = np.sqrt(terms) if noise.kind == "combined" else terms if noise.formula else residuals.sd[[first]]
        unbiased = [figure(correction * size) for size in sizes if noise.level]
        levels[observation.column] = NoiseLevel(
            kind=noise.kind,
            sd=unbiased[0] if unbiased else noise.sd,
            proportional=unbiased[1] if len(unbiased) > 1 else None,
            estimated=noise.level is not None,
            lag1_correlation=residuals.lag_correlation(index),
        )
    return levels

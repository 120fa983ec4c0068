"""Locally optimal designs: the readings that add most to the Fisher information, at the estimates or the guesses."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from coeffit.linalg.triangular import triangular_factor
from coeffit.networks.network import Network
from coeffit.objective.distributions import distribution_of
from coeffit.problem.fixed_values import FixedValues, gather_fixed_values
from coeffit.problem.problem import Problem
from coeffit.problem.watch import GaveUpError, Watch
from coeffit.results.bands import Directions, Drawer
from coeffit.results.prediction import checked_response
from coeffit.results.scoring import fitted_levels
from coeffit.results.trial_data import formula_size
from coeffit.settings.studies import DESIGN
from coeffit.studies.exchange import best_blocks, covariance_factor
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.errors import InputError, Violation
from coeffit_client.model.system import Observation
from coeffit_client.model.wording import listed, suggestion
from coeffit_client.requests import DesignRequest
from coeffit_client.result import FitWarning


def design_values(request: DesignRequest, points: Dataset) -> FixedValues:
    """A model's unknowns are at their guesses. Given noise replaces a fit's proportional or combined levels."""
    declared = request.model.parameters
    guessed = {
        name: each.guess if each.guess is not None or not each.prior else each.prior.median
        for name, each in declared.items()
    }
    values = {} if request.fit else {name: guess for name, guess in guessed.items() if guess is not None}
    known = {name.partition("[")[0] for name in (*values, *request.values)}
    if not request.fit and (missing := [name for name in declared if name not in known]):
        raise InputError(
            *(
                Violation(f"parameters.{name}", f"has no guess. Give one, as with --guess {name}=VALUE.")
                for name in missing
            )
        )
    fixed = gather_fixed_values(replace(request, values={**values, **request.values}), points)
    return (
        fixed
        if request.noise is None
        else replace(fixed, values=np.where(fixed.unknowns.is_noise_term, 1, fixed.values))
    )


def design(
    request: DesignRequest,
    points: Dataset,
    fixed: FixedValues,
    solve: Callable[[], tuple[Problem, Network]],
    watch: Watch,
) -> dict[str, Any]:
    """The fields of a `Design`."""
    unknowns = fixed.unknowns
    is_given = [name in request.values or name.partition("[")[0] in request.values for name in unknowns.names]
    is_free = ~unknowns.is_noise & ~np.array(is_given, dtype=bool)
    if not is_free.any():
        raise InputError.at(
            "parameters", "none is unknown, so there is nothing to measure. Use --guess, and not --set."
        )
    scalars = {name: index for index, name in enumerate(unknowns.names[: unknowns.scalar_count]) if is_free[index]}
    if request.target not in (None, *scalars, *unknowns.fields):
        known = [*scalars, *unknowns.fields]
        raise InputError.at("for", f"there is no unknown `{request.target}`. {suggestion(request.target or '', known)}")
    candidates, groups = _candidates(request, points)
    if request.pick > len(groups):
        raise InputError.at("pick", f"is {request.pick}, and the candidates are {len(groups)}. Give more of them.")
    levels = _levels(request, points)

    problem, network = solve()
    jacobian = _weighted_jacobian(points, problem, network, fixed, is_free, levels)
    prior = _prior_factor(request, fixed, jacobian, is_free)
    whitened = np.concatenate([jacobian @ prior, np.zeros((1, jacobian.shape[1], prior.shape[1]))])
    blocks = whitened[groups].reshape(len(groups), -1, prior.shape[1])
    of_fields = {name: _field_rows(problem, name) @ prior[field.columns] for name, field in unknowns.fields.items()}
    targets = of_fields | {name: prior[[index]] for name, index in scalars.items()}
    target = triangular_factor(targets[request.target]) if request.target else None
    chosen = best_blocks(blocks, request.pick, target, np.random.default_rng(request.options.seed), watch)

    before = {name: float(np.linalg.norm(rows)) for name, rows in targets.items()}
    after, at_best = (
        {name: float(np.linalg.norm(rows @ factor)) for name, rows in targets.items()}
        for factor in map(covariance_factor, (blocks[chosen], blocks))
    )
    fitted = request.fit.parameters | {f"{n}(0)": e for n, e in request.fit.initial.items()} if request.fit else {}
    # What has no error bar yet has a vague prior, and is fixed only if the readings leave little of that.
    is_vague = {
        name: not fitted[name].identifiable if name in fitted else not request.fit and index not in unknowns.priors
        for name, index in scalars.items()
    }
    unfixed, hopeless = (
        [name for name in scalars if is_vague[name] and found[name] > 0.1 * before[name]] for found in (after, at_best)
    )
    warnings = (*_doubts(unfixed, hopeless), *(request.fit.warnings if request.fit else ()))
    return {
        "verdict": "caution" if warnings else "ok",
        "warnings": warnings,
        "picks": _picks(request, points, candidates, groups[chosen, 0]),
        "stderr": {name: None if name in unfixed else after[name] for name in scalars},
        "stderr_before": {name: None if is_vague[name] else before[name] for name in scalars if request.fit},
        "band_share": {name: after[name] / before[name] for name in of_fields},
        "candidates": candidates,
        "sensitivities": dict(_sensitivities(jacobian, fixed, scalars, prior)),
    }


def _candidates(request: DesignRequest, points: Dataset) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Every experiment's points in turn, and (groups, points): those that are picked together, filled out with -1."""
    runs = points.experiments
    candidates = {
        name: np.concatenate([run.as_written(run.requested[name]) for run in runs]) for name in points.coordinates
    }
    indices = np.arange(len(next(iter(candidates.values()))))
    if not request.sensors:
        return candidates, indices[:, None]
    _, place, counts = np.unique(
        np.column_stack([candidates[name] for name in request.model.space]),
        axis=0,
        return_inverse=True,
        return_counts=True,
    )
    groups = np.full((len(counts), counts.max()), -1)
    groups[np.arange(counts.max()) < counts[:, None]] = np.argsort(place.ravel(), kind="stable")
    return candidates, groups


def _levels(request: DesignRequest, points: Dataset) -> list[tuple[Observation, float]]:
    """The observations that a fit had, or else all, each with what multiplies its sd formula."""
    fit = request.fit
    fitted = fitted_levels(points.system, fit) if fit else {}
    observations = points.system.observations
    read = [each for each in observations if fit and each.column in fit.noise] or observations
    levels = []
    for each in read:
        noise = each.noise
        level = request.noise or noise.sd or fitted.get(noise.level)
        if noise.kind == "poisson" or (noise.formula and not (request.noise or noise.sd) and (fit or not noise.terms)):
            level = 1.0
        if level is None:
            raise InputError.at("noise", f"nothing gives that of {each.column}. Give it, as with --noise 0.1.")
        levels.append((each, level))
    return levels


def _weighted_jacobian(
    points: Dataset,
    problem: Problem,
    network: Network,
    fixed: FixedValues,
    is_free: np.ndarray,
    levels: list[tuple[Observation, float]],
) -> np.ndarray:
    """(points, observations, unknowns), times the square root of each reading's Fisher information."""
    sizes = np.where(fixed.values == 0, 1, np.abs(fixed.values))
    sizes[fixed.unknowns.scalar_count :] = np.abs(fixed.values[fixed.unknowns.scalar_count :]).max(initial=0)
    steps = problem.tensor(np.diag(1e-2 * sizes)[is_free])
    _, weights = checked_response(network, problem, steps)
    drawer = Drawer([problem], network, Directions(weights[None], steps[None]), ())
    drawn = [drawer.with_changes(index, [run.requested]) for index, run in enumerate(points.experiments)]
    values, changes = (np.concatenate(each, -1)[0] for each in zip(*drawn, strict=True))
    rows = {each.column: index for index, each in enumerate(problem.observations, len(problem.system.orders))}
    curves = {column: values[index] for column, index in rows.items()}
    jacobian = np.zeros((values.shape[1], len(levels), len(is_free)))
    for index, (observation, level) in enumerate(levels):
        size = formula_size(points, observation, curves)
        weight = _root_information(
            observation, curves[observation.column], level * size.clip(min=DESIGN.least_share * np.nanmax(size))
        )
        jacobian[:, index, is_free] = (changes[:, rows[observation.column]] * weight).T / (1e-2 * sizes[is_free])
    if np.isnan(jacobian).all((1, 2)).all():
        raise GaveUpError("The observed expressions have no value at any of the candidates. Check the values given.")
    return np.nan_to_num(jacobian, posinf=0, neginf=0)


def _root_information(observation: Observation, predicted: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """A reading that is expected below the detection limit says nothing."""
    noise = observation.noise
    is_positive = noise.is_logarithmic or noise.kind == "poisson"
    mean = torch.as_tensor(
        predicted.clip(min=DESIGN.least_share * np.nanmax(predicted)) if is_positive else predicted, device="cpu"
    )
    distribution = distribution_of(noise)
    root = distribution.information(mean, mean, torch.zeros_like(mean)).sqrt() * distribution.errors(mean, mean)[1]
    return np.asarray(root.numpy() / sd * (noise.limit is None or predicted >= noise.limit))


def _prior_factor(request: DesignRequest, fixed: FixedValues, jacobian: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    """(unknowns, directions): of the fit's covariance, or else of the model's priors and a vague one for the rest."""
    if request.fit:
        return np.asarray(fixed.reaches.T / request.fit.covariance.quantile)
    norms = np.linalg.norm(jacobian, axis=(0, 1))
    sds = DESIGN.vague / np.maximum(norms, 1e-2 / np.where(fixed.values == 0, 1e100, np.abs(fixed.values)))
    for index, prior in fixed.unknowns.priors.items():
        is_laplace = bool(prior.laplace or prior.loglaplace)
        sds[index] = prior.width * (fixed.values[index] if prior.is_log else 1) * math.sqrt(1 + is_laplace)
    return np.diag(sds)[:, is_free]


def _field_rows(problem: Problem, name: str) -> np.ndarray:
    """From a field's weights to its raw output on its grid."""
    field = problem.unknowns.fields[name]
    return field.features({key: problem.tensor(axis) for key, axis in field.grid().items()}).cpu().numpy()


def _sensitivities(
    jacobian: np.ndarray, fixed: FixedValues, scalars: dict[str, int], prior: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """A field's is to a change the size of its uncertainty."""
    for name, index in scalars.items():
        scaled = jacobian[..., index] * (abs(fixed.values[index]) or 1)
        yield name, scaled[:, 0] if scaled.shape[1] == 1 else np.linalg.norm(scaled, axis=1)
    for name, field in fixed.unknowns.fields.items():
        yield name, np.linalg.norm(jacobian[..., field.columns] @ prior[field.columns], axis=(1, 2))


def _picks(
    request: DesignRequest, points: Dataset, candidates: dict[str, np.ndarray], chosen: np.ndarray
) -> list[dict[str, float | str]]:
    names = list(request.model.space if request.sensors else candidates)
    runs = [run.name for run in points.experiments for _ in run.requested[names[0]]]
    picks = []
    for index in sorted(chosen, key=lambda index: [candidates[name][index] for name in names]):
        place = {name: float(candidates[name][index]) for name in names}
        pick: dict[str, float | str] = {name: "Infinity" if value == np.inf else value for name, value in place.items()}
        picks.append(
            pick | {"experiment": runs[index]} if len(points.experiments) > 1 and not request.sensors else pick
        )
    return picks


def _doubts(unfixed: list[str], hopeless: list[str]) -> Iterator[FitWarning]:
    if hopeless:
        yield FitWarning(
            code="unidentifiable",
            message=f"No readings at these candidates can fix {listed(hopeless)}. Observe something else, change the "
            "experiment, or give one of them a known value.",
        )
    if others := [name for name in unfixed if name not in hopeless]:
        yield FitWarning(code="unidentifiable", message=f"These picks do not fix {listed(others)}. Pick more.")

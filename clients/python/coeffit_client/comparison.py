"""Models of the same readings, ranked by Akaike's criterion with the small-sample correction.

AICc = -2·log L + 2k + 2k·(k + 1)/(n - k - 1),    weight ∝ exp(-AICc/2)
"""

# ruff: noqa: RUF012  (pydantic copies a mutable default for each instance)

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from coeffit_client.errors import InputError
from coeffit_client.frames import stacked
from coeffit_client.model.wording import listed
from coeffit_client.result import Estimate, FitWarning, Record, Residuals, Result, Verdict

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_MODELS = 50
# A rival with this share of the best model's weight is within 4.6 of its AICc.
RIVAL_SHARE = 0.1


class RankedModel(Record):
    verdict: Verdict
    warnings: tuple[FitWarning, ...] = ()
    unknowns: float | None = None
    """The effective number, with the noise levels."""
    log_likelihood: float | None = None
    aic: float | None = None
    aicc: float | None = None
    """None where there are too few readings for so many unknowns."""
    bic: float | None = None
    weight: float = 0.0
    estimates: dict[str, Estimate] = {}
    residuals: tuple[Residuals, ...] = ()


class Comparison(Record):
    verdict: Verdict
    warnings: tuple[FitWarning, ...] = ()
    best: str | None = None
    models: dict[str, RankedModel]
    """Best first."""
    readings: int
    seconds: float

    def models_frame(self) -> "DataFrame":
        keys = ("weight", "aicc", "aic", "bic", "log_likelihood", "unknowns")
        models = self.models.values()
        figures = ((key, np.array([getattr(one, key) for one in models], dtype=np.float64)) for key in keys)
        return stacked([[("model", list(self.models)), *figures, ("verdict", [one.verdict for one in models])]])


def require_count(models: int) -> None:
    if not 2 <= models <= MAX_MODELS:
        raise InputError.at("models", f"there are {models}; give from 2 to {MAX_MODELS}")


def require_same_readings(readings: Mapping[str, np.ndarray]) -> None:
    """In any order, and under any names."""
    for name, values in readings.items():
        first, reference = next(iter(readings.items()))
        if not np.array_equal(np.sort(values), np.sort(reference)):
            raise InputError.at(
                "models",
                f"{first} uses {len(reference)} readings and {name} uses {len(values)}, which are not the same ones, "
                "so their likelihoods cannot be compared. Give them the same columns, `rows`, time span and limits.",
            )


def rank(fits: Mapping[str, Result]) -> Comparison:
    require_count(len(fits))
    sound = {name: fit for name, fit in fits.items() if fit.verdict != "failed"}
    _require_comparable(sound)
    count = max(fit.readings for fit in fits.values())
    models = {name: _ranked(fit) for name, fit in fits.items()}
    weights = _weights({name: one.aicc for name, one in models.items() if one.aicc is not None})
    order = [*weights, *(name for name in models if name not in weights)]
    models = {name: models[name].model_copy(update={"weight": weights.get(name, 0.0)}) for name in order}
    warnings = tuple(_doubts(fits, models, weights))
    return Comparison(
        verdict="failed" if not weights else "caution" if warnings else "ok",
        warnings=warnings,
        best=next(iter(weights), None),
        models=models,
        readings=count,
        seconds=sum(fit.seconds for fit in fits.values()),
    )


def _require_comparable(fits: Mapping[str, Result]) -> None:
    if brief := [name for name, fit in fits.items() if not fit.residuals]:
        raise InputError.at("models", f"{listed(brief)} has its estimates alone; give the whole result")
    require_same_readings({name: np.concatenate([one.observed for one in fit.residuals]) for name, fit in fits.items()})
    counts = {
        name: sum(
            len(one.observed) for one in fit.residuals if getattr(fit.noise.get(one.column), "kind", "") == "poisson"
        )
        for name, fit in fits.items()
    }
    if len(set(counts.values())) > 1:
        raise InputError.at(
            "models",
            f"{max(counts, key=lambda name: counts[name])} takes readings as counts that another model does not, and "
            "a probability cannot be compared with a density. Use `poisson` noise in all of them, or in none.",
        )


def _ranked(fit: Result) -> RankedModel:
    found = RankedModel(verdict=fit.verdict, warnings=fit.warnings, estimates=fit.estimates, residuals=fit.residuals)
    if fit.verdict == "failed" or fit.aic is None or fit.log_likelihood is None:
        return found
    unknowns = fit.aic / 2 + fit.log_likelihood
    spare = fit.readings - unknowns - 1
    aicc = fit.aic + 2 * unknowns * (unknowns + 1) / spare if spare > 1e-3 else None
    figures = {"log_likelihood": fit.log_likelihood, "aic": fit.aic, "aicc": aicc, "bic": fit.bic}
    return found.model_copy(update=figures | {"unknowns": unknowns})


def _weights(criteria: Mapping[str, float]) -> dict[str, float]:
    """Best first."""
    order = sorted(criteria, key=lambda name: criteria[name])
    odds = [math.exp((criteria[order[0]] - criteria[name]) / 2) for name in order]
    return {name: each / sum(odds) for name, each in zip(order, odds, strict=True)}


def _doubts(
    fits: Mapping[str, Result], models: Mapping[str, RankedModel], weights: Mapping[str, float]
) -> Iterator[FitWarning]:
    if failed := [name for name, one in models.items() if one.verdict == "failed"]:
        message = f"No fit was found for {listed(failed)}, which may yet be the best. Fit it alone to see why."
        yield FitWarning(code="not_converged", message=message)
    if large := [name for name, one in models.items() if one.verdict != "failed" and one.aicc is None]:
        message = f"There are too few readings to judge the unknowns of {listed(large)}. Take more readings."
        yield FitWarning(code="unidentifiable", message=message)
    if not weights:
        return
    best, *others = weights
    if rivals := [name for name in others if weights[name] > RIVAL_SHARE * weights[best]]:
        message = f"These readings cannot tell {best} from {listed(rivals)}. Take the simpler, or take more readings."
        yield FitWarning(code="indistinguishable", message=message)
    codes = {name: {each.code for each in models[name].warnings} for name in weights}
    if unsure := [name for name in others if "search_incomplete" in codes[name]]:
        message = f"A better fit of {listed(unsure)} may exist, which would change the ranking. Give guesses."
        yield FitWarning(code="search_incomplete", message=message)
    correlation = max((level.lag1_correlation or 0.0 for level in fits[best].noise.values()), default=0.0)
    if codes[best] & {"correlated_residuals", "accumulating_noise", "model_misfit"} and correlation > 0:
        # First-order autoregressive noise has (1 - ρ)/(1 + ρ) independent readings for each one taken.
        share = (1 - correlation) / (1 + correlation)
        tempered = {n: (models[n].aicc or 0) + 2 * (1 - share) * (models[n].log_likelihood or 0) for n in weights}
        yield FitWarning(
            code="correlated_residuals",
            message=f"The residuals of {best} are correlated, so the ranking looks surer than it is. They are worth "
            f"about {share * fits[best].readings:.0f} independent readings, which would give it a weight of "
            f"{_weights(tempered)[best]:.2f}.",
        )
    for each in models[best].warnings:
        yield FitWarning(code=each.code, message=f"In the fit of {best}: {each.message}")

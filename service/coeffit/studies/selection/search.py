"""Which optional parameters to keep: the subset with the least BIC.

The model is fitted with every term. The L1 path of the quadratic approximation there proposes subsets, and each is
refitted without the penalty. From each of the best, the path is traced again and one term is dropped, added or swapped.
That follows the curved valleys of the likelihood that hidden states make.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, product

import numpy as np

from coeffit.job import Job
from coeffit.settings.studies import SELECTION
from coeffit.studies.fitter import Fitter
from coeffit.studies.selection.refits import Refit, Refitter, refitter, without
from coeffit.studies.steps import stepped_field
from coeffit_client.errors import InputError
from coeffit_client.model.wording import listed
from coeffit_client.result import Candidate, FitWarning, PathPoint, Result, Selection


def select_terms(job: Job, fitter: Fitter) -> Result:
    request = job.request
    optional = [name for name, each in request.model.parameters.items() if each.optional]
    if not optional:
        raise InputError.at("parameters", "none is `optional`, so there is nothing to choose. Write {optional: true}.")
    request = replace(request, options=request.options.model_copy(update={"select": False}))
    job = replace(job, request=request, is_start=True)
    fitter.watch.report("fitting every term", 0.05)
    is_plain = not (request.model.varying or stepped_field(request.model))
    full = fitter.fit_jobs([job])[0] if is_plain else fitter.fit(request)
    if full.verdict == "failed":
        return full
    fitter.watch.report("choosing terms", 0.4)
    subsets = refitter(job, full, fitter)
    is_optional = np.isin(subsets.names, optional)
    cost = math.log(full.readings)
    ranked = _searched(subsets, is_optional, cost)

    fitter.watch.report("fitting the chosen terms", 0.8)
    best = ranked[0]
    result = fitter.fit(without(request, subsets.names, best.is_free, best.values))
    if result.verdict == "failed":
        return result
    # The noise levels, and the other unknowns, count the same in every subset.
    offset = (result.bic or 0.0) + 2 * (result.log_likelihood or 0.0) - cost * best.is_free.sum()
    candidates = tuple(
        Candidate(
            kept=tuple(compress(optional, each.is_free[is_optional])),
            log_likelihood=each.log_likelihood,
            bic=_bic(each, cost) + offset,
        )
        for each in ranked
    )
    shares, path = subsets.full.quadratic.lasso_path(is_optional, is_adaptive=True)
    selection = Selection(
        kept=candidates[0].kept,
        dropped=tuple(name for name in optional if name not in candidates[0].kept),
        path=tuple(
            PathPoint(penalty=share, estimates=dict(zip(optional, row, strict=True)))
            for share, row in zip(shares, path, strict=True)
        ),
        candidates=candidates[: SELECTION.listed],
    )
    warnings = (*_doubts(candidates, result, full), *result.warnings)
    return result.model_copy(
        update={"selection": selection, "warnings": warnings, "verdict": "caution" if warnings else "ok"}
    )


def _bic(refit: Refit, cost: float) -> float:
    return float(cost * refit.is_free.sum() - 2 * refit.log_likelihood)


def _searched(subsets: Refitter, is_optional: np.ndarray, cost: float) -> list[Refit]:
    """Every subset that was fitted, best first."""
    tried = {subsets.full.is_free.tobytes(): subsets.full}
    expanded: list[Refit] = []

    def refit(starts: list[tuple[np.ndarray, np.ndarray]]) -> None:
        for found in subsets.refit(*map(np.array, zip(*starts, strict=True))) if starts else ():
            key = found.is_free.tobytes()
            if key not in tried or found.log_likelihood > tried[key].log_likelihood + SELECTION.least_gain:
                tried[key] = found

    for _ in range(SELECTION.most_rounds):
        least = min(_bic(each, cost) for each in tried.values())
        waiting = [
            each for each in tried.values() if each not in expanded and _bic(each, cost) < least + SELECTION.reach
        ]
        if not waiting:
            break
        expanded.append(centre := min(waiting, key=lambda each: _bic(each, cost)))
        proposals = []
        for key, is_free in {each.tobytes(): each for each in _proposed(centre, is_optional)}.items():
            start, rise = centre.quadratic.restricted(is_free)
            predicted = cost * is_free.sum() + rise - 2 * centre.at_centre
            # A subset that did far worse than is now predicted was fitted from a poor start.
            if key not in tried or (_bic(tried[key], cost) > predicted + SELECTION.hopeless and predicted < least):
                proposals.append((predicted, is_free, start))
        proposals.sort(key=lambda each: each[0])
        hopeful = sum(each[0] < least + SELECTION.hopeless for each in proposals)
        count = min(max(hopeful, SELECTION.listed - len(tried)), SELECTION.refits_per_round)
        chosen = [(is_free, start) for _, is_free, start in proposals[:count]]
        if subsets.is_local:
            # Along a curved valley the quadratic's minimum can be a poor start.
            chosen += [(is_free, centre.values) for is_free, _ in chosen]
        refit(chosen)
        refit(list(_outdone(list(tried.values()))) if subsets.is_local else [])
    return sorted((each for each in tried.values() if each.log_likelihood > -np.inf), key=lambda each: _bic(each, cost))


def _outdone(tried: list[Refit]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The sets that fit worse than one of their own subsets, each with that one's values."""
    for each in tried:
        best = max((one for one in tried if (one.is_free <= each.is_free).all()), key=lambda one: one.log_likelihood)
        if best.log_likelihood > each.log_likelihood + 0.1:
            yield each.is_free, best.values


def _proposed(centre: Refit, is_optional: np.ndarray) -> Iterator[np.ndarray]:
    for is_adaptive in (True, False):
        for row in centre.quadratic.lasso_path(is_optional, is_adaptive)[1]:
            is_free = ~is_optional
            is_free[is_optional] = row != 0
            yield is_free
    kept, dropped = (np.flatnonzero(is_optional & side).tolist() for side in (centre.is_free, ~centre.is_free))
    for changed in (*([index] for index in kept + dropped), *product(kept, dropped)):
        yield centre.is_free ^ np.isin(np.arange(len(is_optional)), changed)


def _doubts(candidates: tuple[Candidate, ...], result: Result, full: Result) -> Iterator[FitWarning]:
    best = candidates[0]
    rivals = [each for each in candidates if each.bic < best.bic + SELECTION.doubt]
    if doubtful := [name for name in best.kept if any(name not in each.kept for each in rivals)]:
        yield FitWarning(
            code="indistinguishable",
            message=f"Other sets of terms fit about as well without {listed(doubtful)}. See the runners-up, and take "
            "more readings to decide.",
        )
    is_unsure = any(each.code == "search_incomplete" for each in full.warnings)
    if abs((result.log_likelihood or 0.0) - best.log_likelihood) > 1 or (is_unsure and result.warnings):
        yield FitWarning(
            code="search_incomplete",
            message="Not every set of terms may have reached its best fit, so another may be better. Give guesses.",
        )

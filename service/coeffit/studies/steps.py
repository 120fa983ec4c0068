"""A field with `shape: steps`: a change-point model, whose number of jumps is chosen by BIC.

The field is first fitted as a smooth one. For each number of jumps, the best partition of that curve into level pieces
gives the guesses, and the levels and places are then fitted as parameters.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from coeffit.settings.fields import FIELDS
from coeffit.studies.fitter import Fitter
from coeffit_client.errors import InputError
from coeffit_client.model.resolve import resolve, validate
from coeffit_client.model.schema import Model
from coeffit_client.requests import FitRequest
from coeffit_client.result import FieldEstimate, FitWarning, Result


def stepped_field(model: Model) -> str | None:
    return next((name for name, field in model.fields.items() if field.shape == "steps"), None)


def fit_steps(request: FitRequest, name: str, fitter: Fitter) -> Result:
    """The result's model is the one with the levels and places as parameters, so that it predicts as any other."""
    model = request.model
    try:
        resolve(_with_steps(model, name, np.ones(2), np.array([0.0, 1.0, 2.0]), has_guesses=False))
    except InputError as error:
        raise InputError.at(f"fields.{name}.shape", f"with a jump in {name}, {error.violations[0].message}") from None
    plain = model.fields | {name: model.fields[name].model_copy(update={"shape": None})}
    smooth = fitter.fit(replace(request, model=model.model_copy(update={"fields": plain})))
    if smooth.verdict == "failed":
        return smooth
    curve = smooth.fields[name]
    guesses = {key: found.estimate for key, found in smooth.parameters.items() if key in model.parameters}
    guessed = {
        key: each.model_copy(update={"guess": guesses.get(key, each.guess)}) for key, each in model.parameters.items()
    }
    tried: list[Result] = []
    for levels, edges in _partitions(curve):
        stepped = _with_steps(model.model_copy(update={"parameters": guessed}), name, levels, edges, has_guesses=True)
        tried.append(fitter.fit(replace(request, model=stepped)))
        best = int(np.argmin([np.inf if each.bic is None else each.bic for each in tried]))
        # A smooth curve spends several degrees of freedom on each jump, so steps that need more are no such thing.
        is_spent = len(tried) > FIELDS.most_jumps or _freedom(tried[-1]) > _freedom(smooth) + 2
        if len(tried) - 1 - best >= FIELDS.idle_jumps or is_spent:
            break
    result = tried[best]
    if result.verdict == "failed":
        return result
    warnings = result.warnings
    if best == FIELDS.most_jumps or (result.aic or 0) > (smooth.aic or np.inf) + FIELDS.least_improvement:
        message = (
            f"A smooth {name} fits better than {best} jumps do, so it may not be made of steps. Take out its `shape`."
        )
        warnings = (FitWarning(code="unresolved_field", message=message), *warnings)
    fields = result.fields | {name: _drawn(result, name, curve, best)}
    return result.model_copy(
        update={"fields": fields, "warnings": warnings, "verdict": "caution" if warnings else "ok"}
    )


def _freedom(result: Result) -> float:
    return (result.aic or 0) / 2 + (result.log_likelihood or 0)


def _partitions(curve: FieldEstimate) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """With one more piece each time, the levels and the edges that are nearest by weighted least squares."""
    (places,) = curve.grid.values()
    widths = np.nan_to_num(curve.upper - curve.lower, nan=1.0)
    weights = np.gradient(places) / np.maximum(widths, np.median(widths)) ** 2
    centred = curve.estimate - curve.estimate.mean()
    total, first, second = (
        np.subtract.outer(*[np.append(0, np.cumsum(weights * centred**power))] * 2) for power in range(3)
    )
    # costs[j, i] is that of one piece from point i up to point j.
    costs = np.where(total > 0, second - first**2 / np.where(total > 0, total, 1), np.inf)
    least = costs[:, 0]
    starts: list[np.ndarray] = []
    while True:
        cuts = [len(places)]
        for each in reversed(starts):
            cuts.insert(0, int(each[cuts[0]]))
        levels = first[cuts, [0, *cuts[:-1]]] / total[cuts, [0, *cuts[:-1]]] + curve.estimate.mean()
        yield levels, np.array([places[0], *((places[cut - 1] + places[cut]) / 2 for cut in cuts[:-1]), places[-1]])
        starts.append((costs + least).argmin(1))
        least = (costs + least).min(1)


def _with_steps(model: Model, name: str, levels: np.ndarray, edges: np.ndarray, has_guesses: bool) -> Model:
    field = model.fields[name]
    (argument,) = field.of
    called = re.compile(rf"\b{re.escape(name)}\s*\(\s*{re.escape(argument)}\s*\)")
    content = Model.model_validate_json(called.sub(name, model.model_dump_json())).model_dump()
    del content["fields"][name]
    text = f"{name}_level{len(levels)}"
    for number in reversed(range(1, len(levels))):
        text = f"where({argument} < {name}_place{number}, {name}_level{number}, {text})"
    content["define"][name] = text
    middles = (edges[1:] + edges[:-1]) / 2
    middles[[0, -1]] = edges[[0, -1]]
    added = {}
    for number, level in enumerate(levels.tolist(), 1):
        added[f"{name}_level{number}"] = {"min": field.min, "max": field.max, "guess": level if has_guesses else None}
        if number < len(levels):
            added[f"{name}_place{number}"] = {
                "min": middles[number - 1],
                "max": middles[number],
                "guess": edges[number],
            }
    if taken := added.keys() & content["parameters"].keys():
        raise InputError.at(f"parameters.{min(taken)}", f"the steps of {name} need this name. Choose another.")
    content["parameters"] |= added
    if unit := model.units.get(name):
        content["units"] |= {key: unit for key in added if "_level" in key}
    return validate(content)


def _drawn(result: Result, name: str, smooth: FieldEstimate, jumps: int) -> FieldEstimate:
    """Wherever a jump's own interval leaves it open which side a point is on, the band holds both levels."""
    ((argument, grid),) = smooth.grid.items()

    def table(kind: str, number: int) -> np.ndarray:
        found = (result.parameters[f"{name}_{kind}{each + 1}"] for each in range(number))
        return (
            np.array([(each.estimate, *each.interval, each.seed_spread) for each in found], dtype=float)
            .reshape(-1, 4)
            .T
        )

    places, earliest, latest, _ = table("place", jumps)
    levels, lower, upper, spread = table("level", jumps + 1)
    marks = np.concatenate([places, earliest, latest])
    gap = 1e-9 * np.ptp(grid)
    grid = np.union1d(grid, np.add.outer(marks[np.isfinite(marks)], [-gap, gap]).clip(grid[0], grid[-1]))
    piece = np.searchsorted(places, grid, side="right")
    may_hold = ~(grid[:, None] < np.append(-np.inf, earliest)) & ~(grid[:, None] > np.append(latest, np.inf))
    return FieldEstimate(
        grid={argument: grid},
        estimate=levels[piece],
        lower=np.where(may_hold, lower, np.inf).min(1),
        upper=np.where(may_hold, upper, -np.inf).max(1),
        seed_spread=spread[piece],
    )

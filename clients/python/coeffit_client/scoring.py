"""From a fit, a model or a PEtab problem, and readings, to a request for their score."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias, TypeGuard, Unpack

from coeffit_client.errors import InputError
from coeffit_client.forward import simulate_request
from coeffit_client.model.load import load_model
from coeffit_client.model.overrides import override_model
from coeffit_client.model.resolve import resolve
from coeffit_client.petab.load import Imported
from coeffit_client.prepare import Data, Keywords, ModelSource, problem_at
from coeffit_client.report.folder import load_result
from coeffit_client.requests import FitOptions, FitRequest, ScoreRequest, require_usable
from coeffit_client.result import Result

Predictor: TypeAlias = "Result | Imported | ModelSource"


def is_fit_path(source: object) -> TypeGuard[str | PathLike[str]]:
    """Whether it names a saved result or its folder, and not a model."""
    return isinstance(source, str | PathLike) and (Path(source).is_dir() or Path(source).suffix.lower() == ".json")


def score_request(
    source: Predictor,
    data: "Data | None" = None,
    *,
    inputs: "Data | None" = None,
    values: Mapping[str, float] | None = None,
    initial: Mapping[str, float | str] | None = None,
    model: "ModelSource | None" = None,
    new_run: bool = False,
    **options: Unpack[Keywords],
) -> ScoreRequest:
    """`model` replaces the one that `source` has. `values` take precedence over fitted and nominal ones."""
    if is_fit_path(source):
        source = load_result(source)
    if data is None and not isinstance(source, Result | Imported):
        source = problem_at(source)
    fit = source if isinstance(source, Result) else None
    if isinstance(source, Result):
        require_usable(source)
        source = source.provenance.model
    elif new_run:
        raise InputError.at("new_run", "is for a fit, and a model's readings are always a new run; leave it out")
    if isinstance(source, Imported):
        values = {**source.nominal, **(values or {})}
        data = source.data if data is None else data
        source = source.model
    if data is None:
        raise InputError.at("data", "there is none; give the readings that the fit is to predict")
    changed = override_model(load_model(source if model is None else model), initial=initial or {})
    solve = simulate_request(changed, data, inputs=inputs, values=values, fit=fit, **options)
    return replace(ScoreRequest(**vars(solve)), new_run=new_run)


def refit_request(request: ScoreRequest) -> FitRequest:
    """A fit of what belongs to the new readings alone, with the other parameters and the noise levels held."""
    fit = request.fit
    model = request.model
    if fit is None:
        raise InputError.at("refit", "is for a fit; to estimate a model's values, use `fit`")
    if model.varying:
        raise InputError.at("refit", "is not for a population, whose bands allow for a new individual; leave it out")
    if model.fields:
        raise InputError.at("refit", "cannot hold a fitted field; give the run's own values with --initial and --set")
    shared = [name for name, one in model.parameters.items() if not (one.is_individual or one.per)]
    held = {name: fit.parameters[name].estimate or 0.0 for name in shared if name in fit.parameters}
    held |= {name: value for name, value in request.values.items() if name in model.parameters}
    content = override_model(model, constants=held).model_dump(exclude={"derived"})
    content["observe"] = content["observe"] or {state: {"of": state, "optional": True} for state in model.states}
    for column, level in fit.noise.items():
        if level.estimated and level.sd and level.kind != "combined" and column in content["observe"]:
            entry = content["observe"][column]
            entry["noise"] = (entry.get("noise") or {}) | {"sd": level.sd}
    refit = FitRequest(load_model(content), request.tables, FitOptions(**dict(request.options)), request.inputs)
    system = resolve(refit.model)
    if not (refit.model.parameters or (not model.space and len(system.initial) < sum(system.orders.values()))):
        raise InputError.at("refit", "finds no estimated initial value and no parameter of a run's own; leave it out")
    return refit


def with_refitted(request: ScoreRequest, refit: Result) -> ScoreRequest:
    """The readings are a new run, with the values that `refit` found."""
    initial = {"{}(0){}{}".format(*name.partition("[")): found for name, found in refit.initial.items()}
    own = {name: found.estimate or 0.0 for name, found in (refit.parameters | initial).items()}
    return replace(request, values={**own, **request.values}, new_run=True)

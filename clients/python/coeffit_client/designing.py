"""From a fit, or a model with guesses, and candidate points, to a request for a design."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Unpack

from coeffit_client.forward import Grid, predict_request, simulate_request
from coeffit_client.model.load import load_model
from coeffit_client.model.overrides import override_model
from coeffit_client.prepare import Data, Keywords, ModelSource
from coeffit_client.report.folder import load_result
from coeffit_client.requests import DesignRequest, require_noise_level
from coeffit_client.result import Result
from coeffit_client.scoring import is_fit_path


def design_request(
    source: "Result | ModelSource",
    points: "Data | None" = None,
    *,
    pick: int,
    grid: Grid | None = None,
    target: str | None = None,
    noise: float | None = None,
    sensors: bool = False,
    inputs: "Data | None" = None,
    guesses: Mapping[str, float] | None = None,
    values: Mapping[str, float] | None = None,
    initial: Mapping[str, float | str] | None = None,
    model: "ModelSource | None" = None,
    new_run: bool = False,
    **options: Unpack[Keywords],
) -> DesignRequest:
    """`model` replaces the one that `source` has. What has `values` is taken as known."""
    require_noise_level(noise)
    if is_fit_path(source):
        source = load_result(source)
    if model is None:
        model = source.provenance.model if isinstance(source, Result) else source
    changed = override_model(load_model(model), guesses=guesses or {}, initial=initial or {})
    if isinstance(source, Result):
        solve = predict_request(
            source, points, grid=grid, inputs=inputs, values=values, model=changed, new_run=new_run, **options
        )
    else:
        solve = simulate_request(changed, points, grid=grid, inputs=inputs, values=values, **options)
    return replace(DesignRequest(**vars(solve)), pick=pick, target=target, sensors=sensors, noise=noise)

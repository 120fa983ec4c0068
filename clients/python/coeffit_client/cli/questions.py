"""`score`, `compare` and `design`."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from coeffit_client.cli.fitting import saved_fit
from coeffit_client.cli.options import (
    AsJson,
    Changes,
    FitMethod,
    Inputs,
    Method,
    NewLabels,
    NewRun,
    Overwrite,
    Place,
    Verbose,
)
from coeffit_client.cli.solving import Axes, Points, grid_of
from coeffit_client.cli.status import exit_for

if TYPE_CHECKING:
    from coeffit_client.model.schema import Model
    from coeffit_client.petab.load import Imported
    from coeffit_client.report.answers import Answer
    from coeffit_client.report.destination import Destination
    from coeffit_client.result import Result


def _opened(source: str, has_data: bool, place: Place) -> "tuple[Result | Imported | Model, Model]":
    """What the argument names, and its model."""
    from coeffit_client.model.load import load_model
    from coeffit_client.model.templates import template_names
    from coeffit_client.prepare import problem_at
    from coeffit_client.scoring import is_fit_path

    is_id = place.server and not (Path(source).exists() or Path(source).suffix or source in template_names())
    if is_id or is_fit_path(source):
        fit = saved_fit(source, place)
        return fit, fit.provenance.model
    if has_data:
        model = load_model(source)
        return model, model
    problem = problem_at(source)
    return problem, problem.model


def _reserved(
    name: str, out: Path | None, overwrite: bool, given: list[Path]
) -> AbstractContextManager["Destination | None"]:
    from coeffit_client.report.answers import reserved

    return reserved(name, out, overwrite, given) if out else nullcontext()


def _deliver(answer: "Answer", as_json: bool, destination: "Destination | None") -> NoReturn:
    from coeffit_client.cli.output import emit, show, tell
    from coeffit_client.report.answers import answer_view, write_answer

    if as_json:
        emit(answer.model_dump_json())
    else:
        show(answer_view(answer))
    if destination:
        tell(f"wrote {write_answer(destination, answer)}, with its record, its table and its plot beside it")
    exit_for(answer.verdict)


def score(
    source: Annotated[
        str,
        typer.Argument(
            metavar="FIT|MODEL", help="A fit, a model whose values are given with --set, or a PEtab problem alone."
        ),
    ],
    data: Annotated[list[Path] | None, typer.Argument(metavar="DATA", help="The readings to predict.")] = None,
    *,
    inputs: Inputs = None,
    new_run: NewRun = False,
    refit: Annotated[
        bool,
        typer.Option("--refit", help="First fit this run's own initial values and parameters, with the rest held."),
    ] = False,
    as_json: AsJson = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write score.json, .csv, .png and .html.")] = None,
    overwrite: Overwrite = False,
    verbose: Verbose = False,
    changes: Changes,
    method: Method,
    place: Place,
) -> None:
    """Say how well a fit, or given values, predict readings."""
    from coeffit_client.cli.output import logged
    from coeffit_client.model.load import naming_lines
    from coeffit_client.scoring import is_fit_path, score_request

    opened, model = _opened(source, bool(data), place)
    given = [Path(source), *(data or ()), *(inputs or ())]
    with _reserved("score", out, overwrite, given) as destination:
        with nullcontext() if is_fit_path(source) else naming_lines(source):
            request = score_request(
                opened,
                data or None,
                inputs=inputs or None,
                values=changes.numbers(),
                model=changes.apply(model, constants={}),
                new_run=new_run,
                **method.keywords(),
            )
            with place.backend() as backend, logged(verbose):
                found = backend.run_refitted_score(request) if refit else backend.run_score(request)
        _deliver(found, as_json, destination)


def compare(
    data: Annotated[list[Path], typer.Argument(metavar="DATA", help="Several files are experiments of each fit.")],
    *,
    models: Annotated[
        list[str], typer.Option("--model", metavar="MODEL", help="A model file or a template. Give two or more.")
    ],
    inputs: Inputs = None,
    as_json: AsJson = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write comparison.json, .csv, .png and .html.")
    ] = None,
    overwrite: Overwrite = False,
    labels: NewLabels = None,
    verbose: Verbose = False,
    changes: Changes,
    method: FitMethod,
    place: Place,
) -> None:
    """Fit several models to the same readings, and rank them."""
    from coeffit_client.cli.output import logged
    from coeffit_client.comparing import by_name, naming
    from coeffit_client.model.load import load_model

    loaded = {}
    for name, source in by_name(models).items():
        model = load_model(source)
        with naming(name):
            loaded[name] = changes.apply(model)
    with _reserved("comparison", out, overwrite, [*map(Path, models), *data, *(inputs or ())]) as destination:
        with place.backend() as backend, logged(verbose):
            found = backend.compare(
                loaded, data, inputs=inputs or None, labels=place.labels(labels), **method.keywords()
            )
        _deliver(found, as_json, destination)


def design(
    source: Annotated[str, typer.Argument(metavar="FIT|MODEL", help="A fit, or a model whose unknowns have guesses.")],
    points: Points = None,
    *,
    pick: Annotated[int, typer.Option(metavar="N", help="How many of the candidate points to pick.")],
    axes: Axes = None,
    target: Annotated[
        str | None, typer.Option("--for", metavar="NAME", help="Make the error of this parameter or field least.")
    ] = None,
    noise: Annotated[
        float | None, typer.Option(metavar="SD", help="Of the readings to come. By default, the fit's or the model's.")
    ] = None,
    sensors: Annotated[
        bool, typer.Option("--sensors", help="Pick places, each of which is read at all its times.")
    ] = False,
    inputs: Inputs = None,
    new_run: NewRun = False,
    as_json: AsJson = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write design.json, .csv, .png and .html.")] = None,
    overwrite: Overwrite = False,
    verbose: Verbose = False,
    changes: Changes,
    method: Method,
    place: Place,
) -> None:
    """Say when and where to measure next, and how far the error bars will shrink."""
    from coeffit_client.cli.output import logged
    from coeffit_client.designing import design_request
    from coeffit_client.model.load import naming_lines
    from coeffit_client.result import Result

    opened, model = _opened(source, True, place)
    fit = opened if isinstance(opened, Result) else None
    with _reserved("design", out, overwrite, [Path(source), *(points or ()), *(inputs or ())]) as destination:
        with nullcontext() if fit else naming_lines(source):
            request = design_request(
                fit or model,
                points or None,
                pick=pick,
                grid=grid_of(axes),
                target=target,
                noise=noise,
                sensors=sensors,
                inputs=inputs or None,
                values=changes.numbers(),
                model=changes.apply(model, constants={}),
                new_run=new_run,
                **method.keywords(),
            )
            with place.backend() as backend, logged(verbose):
                found = backend.run_design(request)
        _deliver(found, as_json, destination)

"""`fit`, `batch` and `report`."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from coeffit_client.cli.options import (
    AsJson,
    Changes,
    FitMethod,
    Folder,
    Inputs,
    ModelName,
    ModelOrProblem,
    NewLabels,
    Nominal,
    Overwrite,
    Place,
    SavedFit,
    Verbose,
)
from coeffit_client.cli.status import Status, exit_for
from coeffit_client.errors import InputError

if TYPE_CHECKING:
    from coeffit_client.model.schema import Model
    from coeffit_client.report.destination import Destination
    from coeffit_client.result import Result

Detach = Annotated[bool, typer.Option("--detach", help="Start the fit on --server, and print only its id.")]


def deliver(result: "Result", as_json: bool, destination: "Destination | None") -> NoReturn:
    """Print first: a result that is on the screen is not lost to a full disk."""
    from coeffit_client.cli.output import emit, show, tell
    from coeffit_client.report.terminal import result_view

    if as_json:
        emit(result.model_dump_json())
    else:
        show(result_view(result))
    if destination:
        from coeffit_client.report.folder import write_fit

        tell(f"wrote {write_fit(destination, result)}, with the result, tables and plots beside it")
    exit_for(result.verdict)


def reserved_out(
    out: Path | None, overwrite: bool, model: "Model | None" = None, *inputs: str | Path
) -> AbstractContextManager["Destination | None"]:
    if out is None:
        return nullcontext()
    from coeffit_client.report.folder import reserved

    return reserved(out, overwrite, model, map(Path, inputs))


def saved_fit(fit: str, place: Place) -> "Result":
    from coeffit_client.cli.output import progress_bar
    from coeffit_client.report.folder import load_result

    if place.server is None or Path(fit).exists():
        return load_result(fit)
    with place.client() as client, progress_bar() as advance:
        return client.wait(fit, on_progress=advance)


def fit(
    model: ModelOrProblem,
    data: Annotated[
        list[Path] | None, typer.Argument(metavar="DATA", help="Several files are experiments of one fit.")
    ] = None,
    *,
    nominal: Nominal = False,
    inputs: Inputs = None,
    as_json: AsJson = False,
    out: Folder = None,
    overwrite: Overwrite = False,
    labels: NewLabels = None,
    detach: Detach = False,
    verbose: Verbose = False,
    changes: Changes,
    method: FitMethod,
    place: Place,
) -> None:
    """Fit a model to data."""
    from coeffit_client.cli.output import progress_bar, show
    from coeffit_client.model.load import load_model, naming_lines
    from coeffit_client.prepare import fit_request, problem_at

    if detach and out is not None:
        raise InputError.at("--out", "has nothing to write with --detach; give it to `coeffit jobs wait`")
    if nominal and data:
        raise InputError.at("--nominal", "is for a PEtab problem; give a model file's guesses with --guess")
    problem = None if data else problem_at(model, nominal)
    with naming_lines(model):
        request = fit_request(
            changes.apply(problem.model if problem else load_model(model)),
            problem.data if problem else data,
            inputs=inputs or None,
            labels=place.labels(labels),
            **method.keywords(),
        )
        if detach:
            with place.client() as client:
                return show(client.create(request).id)
    sources = problem.sources if problem else data or ()
    with reserved_out(out, overwrite, request.model, model, *sources, *inputs or ()) as destination:
        with naming_lines(model), place.backend() as backend, progress_bar(verbose) as advance:
            result = backend.run_fit(request, advance)
        deliver(result, as_json, destination)


def select(
    model: ModelName,
    data: Annotated[list[Path], typer.Argument(metavar="DATA", help="Several files are experiments of one fit.")],
    *,
    inputs: Inputs = None,
    as_json: AsJson = False,
    out: Folder = None,
    overwrite: Overwrite = False,
    labels: NewLabels = None,
    detach: Detach = False,
    verbose: Verbose = False,
    changes: Changes,
    method: FitMethod,
    place: Place,
) -> None:
    """Choose which optional parameters to keep, and fit the model without the others."""
    fit(
        model,
        data,
        inputs=inputs,
        as_json=as_json,
        out=out,
        overwrite=overwrite,
        labels=labels,
        detach=detach,
        verbose=verbose,
        changes=changes,
        method=_Selecting(**method.keywords()),
        place=place,
    )


@dataclass(frozen=True)
class _Selecting(FitMethod):
    select: bool = True


def batch(
    model: ModelName,
    data: Annotated[list[Path], typer.Argument(metavar="DATA", help="Files, folders or quoted patterns.")],
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For summary.csv, report.html and each fit's result.")],
    overwrite: Overwrite = False,
    inputs: Inputs = None,
    labels: NewLabels = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="One fit for each value of this column.")] = None,
    each: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="One fit for each column whose name matches, as in 'A*'.")
    ] = None,
    pages: Annotated[bool, typer.Option("--pages", help="Also write a page for each fit, which takes longer.")] = False,
    verbose: Verbose = False,
    changes: Changes,
    method: FitMethod,
    place: Place,
) -> None:
    """Fit a model to each of many files, groups or columns. Run it again to resume."""
    from coeffit_client.batch.run import run_batch
    from coeffit_client.cli.output import progress_bar, show, tell
    from coeffit_client.cli.views import batch_view
    from coeffit_client.model.load import load_model, naming_lines

    with naming_lines(model), place.backend() as backend, progress_bar(verbose) as advance:
        summary = run_batch(
            backend.batch_runner(),
            changes.apply(load_model(model)),
            data,
            inputs=inputs or None,
            by=by,
            each=each,
            out=out,
            overwrite=overwrite,
            pages=pages,
            labels=place.labels(labels),
            on_progress=advance,
            **method.keywords(),
        )
    show(batch_view(summary))
    tell(f"wrote summary.csv and report.html in {out}")
    if all(row.is_bad_input for row in summary.rows):
        raise typer.Exit(Status.BAD_INPUT)
    exit_for(summary.verdict)


def report(
    fit: SavedFit, *, as_json: AsJson = False, out: Folder = None, overwrite: Overwrite = False, place: Place
) -> None:
    """Show a finished fit again, or write its tables, plots and page."""
    with reserved_out(out, overwrite) as destination:
        deliver(saved_fit(fit, place), as_json, destination)

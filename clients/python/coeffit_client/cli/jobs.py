"""`jobs`: the fits on a server."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from coeffit_client.cli.fitting import check_out, deliver
from coeffit_client.cli.options import AsJson, Folder, Place

if TYPE_CHECKING:
    from coeffit_client.client import Fit

FitId = Annotated[str, typer.Argument(metavar="ID", help="As `fit --detach` or `jobs list` prints it.")]


def _show(fit: "Fit", as_json: bool) -> None:
    from coeffit_client.cli.output import emit, show
    from coeffit_client.cli.views import job_view

    if as_json:
        emit(fit.model_dump_json())
    else:
        show(job_view(fit))


def listing(
    *,
    state: Annotated[
        Literal["queued", "running", "done", "error", "cancelled"] | None, typer.Option(help="Only these.")
    ] = None,
    as_json: AsJson = False,
    place: Place,
) -> None:
    """List fits, newest first."""
    from coeffit_client.cli.output import emit, show
    from coeffit_client.cli.views import jobs_view

    with place.client() as client:
        fits = list(client.list(state))
    if as_json:
        emit(f"[{','.join(fit.model_dump_json() for fit in fits)}]")
    else:
        show(jobs_view(fits))


def get(fit_id: FitId, *, as_json: AsJson = False, place: Place) -> None:
    """Show how far a fit has come, and its result if it has one."""
    with place.client() as client:
        _show(client.get(fit_id), as_json)


def wait(
    fit_id: FitId,
    *,
    as_json: AsJson = False,
    out: Folder = None,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", min=0, help="Wait no longer than this.")] = None,
    place: Place,
) -> None:
    """Wait for a fit, and then show it as `fit` would have."""
    from coeffit_client.cli.output import progress_bar

    check_out(out)
    with place.client() as client, progress_bar() as advance:
        result = client.wait(fit_id, timeout, advance)
    deliver(result, as_json, out)


def cancel(fit_id: FitId, *, as_json: AsJson = False, place: Place) -> None:
    """Stop a fit that is queued or running."""
    with place.client() as client:
        _show(client.cancel(fit_id), as_json)


def delete(fit_id: FitId, *, as_json: AsJson = False, place: Place) -> None:
    """Remove a fit, with its data and result, from the server."""
    import json

    from coeffit_client.cli.output import show

    with place.client() as client:
        client.delete(fit_id)
    show(json.dumps({"deleted": fit_id}) if as_json else f"deleted {fit_id}")

"""The commands, and what becomes of their errors."""

import atexit
import gc
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from coeffit_client.cli import fitting, jobs, looking, questions, solving
from coeffit_client.cli.groups import with_groups
from coeffit_client.cli.status import Status
from coeffit_client.errors import CoeffitError, InputError
from coeffit_client.version import __version__

if TYPE_CHECKING:
    from coeffit_client.backend import Backend

_COMMANDS: tuple[Callable[..., None], ...] = (
    fitting.fit,
    fitting.batch,
    looking.check,
    solving.simulate,
    solving.predict,
    questions.score,
    questions.compare,
    fitting.select,
    questions.design,
    fitting.report,
    looking.import_,
    looking.templates,
)
_JOB_COMMANDS: dict[str, Callable[..., None]] = {
    "list": jobs.listing,
    "get": jobs.get,
    "wait": jobs.wait,
    "cancel": jobs.cancel,
    "delete": jobs.delete,
}


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"coeffit {__version__}")
        raise typer.Exit


def _coeffit(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fit the unknown coefficients of differential equations to sensor files, with error bars."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_coeffit,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in _COMMANDS:
        app.command(command.__name__.rstrip("_"))(with_groups(command))
    on_server = typer.Typer(no_args_is_help=True, help="Look after the fits on a server.")
    for name, job_command in _JOB_COMMANDS.items():
        on_server.command(name)(with_groups(job_command))
    app.add_typer(on_server, name="jobs")
    return app


def _complain(error: CoeffitError | OSError) -> Status:
    from coeffit_client.cli.output import tell
    from coeffit_client.wire.status import NotFoundError

    if isinstance(error, InputError):
        for violation in error.violations:
            tell(f"error: {violation}")
    elif isinstance(error, OSError) and error.strerror:
        tell(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error.strerror}")
    else:
        tell(f"error: {error}")
    return Status.BAD_INPUT if isinstance(error, InputError | NotFoundError) else Status.NOT_RUN


def run(app: typer.Typer, arguments: Sequence[str] | None, local: "Callable[[], Backend] | None") -> None:
    # Searching the libraries' objects for cycles, as they are imported and again at exit, takes longer than most fits.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="coeffit", obj=local)
    except (CoeffitError, OSError) as error:
        sys.exit(_complain(error))


def main(arguments: Sequence[str] | None = None) -> None:
    """The command as the client alone installs it, with no engine: fits need --server."""
    run(build_app(), arguments, None)

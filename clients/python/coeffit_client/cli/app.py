"""The commands, and what becomes of their errors."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from coeffit_client.errors import InputError

if TYPE_CHECKING:
    from coeffit_client.backend import Backend


def fit(
    context: typer.Context,
    model: str,
    data: list[str],
    as_json: Annotated[bool, typer.Option("--json")] = False,
    seed: int = 0,
    seeds: int | None = None,
    network: str = "auto",
) -> None:
    result = context.obj().fit(model, data, seed=seed, seeds=seeds, network=network)
    print(result.model_dump_json())
    raise typer.Exit(int(result.verdict == "failed"))


def build_app() -> typer.Typer:
    app = typer.Typer(pretty_exceptions_enable=False)
    app.callback()(lambda: None)
    app.command()(fit)
    return app


def run(app: typer.Typer, arguments: Sequence[str] | None, local: "Callable[[], Backend] | None") -> None:
    try:
        app(arguments, prog_name="coeffit", obj=local)
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)

"""The `coeffit` command: the client's commands, with a local back end and `serve`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from coeffit.server.commands import backup, serve
from coeffit_client.cli.app import build_app, run

if TYPE_CHECKING:
    from coeffit_client.backend import Backend


def _local() -> "Backend":
    from coeffit.local import Local

    return Local()


def main(arguments: Sequence[str] | None = None) -> None:
    app = build_app()
    app.command()(serve)
    app.command()(backup)
    run(app, arguments, _local)

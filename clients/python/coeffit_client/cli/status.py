"""Exit statuses. Typer adds 130 for Ctrl-C."""

from enum import IntEnum
from typing import NoReturn

import typer


class Status(IntEnum):
    USABLE = 0
    FAILED = 1
    BAD_INPUT = 2
    NOT_RUN = 3
    """The server could not be reached or refused, the fit was cancelled, or the disk is full."""


def exit_for(verdict: str | None) -> NoReturn:
    raise typer.Exit(Status.FAILED if verdict == "failed" else Status.USABLE)

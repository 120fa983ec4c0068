"""Fits on a coeffit server: `Client` blocks, and `AsyncClient` is the same for asyncio."""

from coeffit_client.client.asynchronous import AsyncClient
from coeffit_client.client.blocking import Client, FitHandle
from coeffit_client.client.fit import Fit, FitState
from coeffit_client.wire.status import (
    AccessError,
    DeadlineError,
    ExhaustedError,
    NotFoundError,
    ServerError,
    StateError,
    UnavailableError,
)

__all__ = [
    "AccessError",
    "AsyncClient",
    "Client",
    "DeadlineError",
    "ExhaustedError",
    "Fit",
    "FitHandle",
    "FitState",
    "NotFoundError",
    "ServerError",
    "StateError",
    "UnavailableError",
]

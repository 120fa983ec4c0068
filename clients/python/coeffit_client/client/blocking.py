"""The client for ordinary code: each method runs the AsyncClient method of the same name, which documents it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Self, Unpack

from coeffit_client.backend import Backend
from coeffit_client.client.asynchronous import DEFAULT_PATIENCE, DEFAULT_TIMEOUT, AsyncClient
from coeffit_client.client.channel import BlockingChannel, Security, finish, finish_each
from coeffit_client.client.fit import Fit, FitState
from coeffit_client.errors import CoeffitError
from coeffit_client.model.schema import Model
from coeffit_client.prepare import Data, FitKeywords, ModelSource
from coeffit_client.requests import FitRequest, OnProgress, SimulateRequest
from coeffit_client.result import Result, Simulation
from coeffit_client.wire.link import DEFAULT_ADDRESS


class _NeverSuspending(AsyncClient):
    _channel_kind = BlockingChannel


class Client(Backend):
    """Fits on the server at `address`. One client may be shared between threads."""

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        patience: float = DEFAULT_PATIENCE,
        **security: Unpack[Security],
    ) -> None:
        self._calls = _NeverSuspending(address, timeout=timeout, patience=patience, **security)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        finish(self._calls.close())

    def submit(self, model: ModelSource, data: Data, **options: Unpack[FitKeywords]) -> "FitHandle":
        return FitHandle(self, finish(self._calls.submit(model, data, **options)).id)

    def create(self, request: FitRequest, request_id: str | None = None) -> "FitHandle":
        return FitHandle(self, finish(self._calls.create(request, request_id)).id)

    def get(self, fit_id: str) -> Fit:
        return finish(self._calls.get(fit_id))

    def watch(self, fit_id: str) -> Iterator[Fit]:
        return finish_each(self._calls.watch(fit_id))

    def wait(self, fit_id: str, timeout: float | None = None, on_progress: OnProgress = None) -> Result:
        return finish(self._calls.wait(fit_id, timeout, on_progress))

    def list(self, state: FitState | None = None) -> Iterator[Fit]:
        return finish_each(self._calls.list(state))

    def cancel(self, fit_id: str) -> Fit:
        return finish(self._calls.cancel(fit_id))

    def delete(self, fit_id: str) -> None:
        finish(self._calls.delete(fit_id))

    def validate(self, model: ModelSource, data: "Data | None" = None) -> tuple[str, ...]:
        return finish(self._calls.validate(model, data))

    def templates(self) -> dict[str, Model]:
        return finish(self._calls.templates())

    def backup(self, file: IO[bytes]) -> None:
        finish(self._calls.backup(file))

    def run_fit(self, request: FitRequest, on_progress: OnProgress = None) -> Result:
        return finish(self._calls.run_fit(request, on_progress))

    def run_fits(self, requests: Sequence[FitRequest]) -> Iterator[tuple[int, Result | CoeffitError]]:
        return finish_each(self._calls.run_fits(requests))

    def run_simulation(self, request: SimulateRequest) -> Simulation:
        return finish(self._calls.run_simulation(request))


@dataclass(frozen=True)
class FitHandle:
    """A fit on a server. Its id is all that is needed to come back to it later."""

    client: Client = field(repr=False)
    id: str

    def get(self) -> Fit:
        return self.client.get(self.id)

    def watch(self) -> Iterator[Fit]:
        return self.client.watch(self.id)

    def wait(self, timeout: float | None = None, on_progress: OnProgress = None) -> Result:
        return self.client.wait(self.id, timeout, on_progress)

    def cancel(self) -> Fit:
        return self.client.cancel(self.id)

    def delete(self) -> None:
        self.client.delete(self.id)

"""The client for ordinary code: each method runs the AsyncClient method of the same name, which documents it."""

import builtins
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import IO, Self, Unpack

from coeffit_client.backend import Backend
from coeffit_client.batch.tasks import Runner
from coeffit_client.client.asynchronous import DEFAULT_PATIENCE, DEFAULT_TIMEOUT, AsyncClient
from coeffit_client.client.batches import Ending, ServerRunner
from coeffit_client.client.channel import BlockingChannel, Security, finish, finish_each
from coeffit_client.client.filters import Filters
from coeffit_client.client.fit import Fit, FitState
from coeffit_client.design import Design
from coeffit_client.errors import CoeffitError
from coeffit_client.model.schema import Model
from coeffit_client.prepare import Data, FitKeywords, Labels, ModelSource
from coeffit_client.requests import DesignRequest, FitRequest, OnProgress, ScoreRequest, SimulateRequest
from coeffit_client.result import Result, Simulation
from coeffit_client.score import Score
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

    def fit(
        self,
        model: ModelSource,
        data: "Data | None" = None,
        *,
        inputs: "Data | None" = None,
        labels: Labels = (),
        estimates_only: bool = False,
        on_progress: OnProgress = None,
        **options: Unpack[FitKeywords],
    ) -> Result:
        return finish(
            self._calls.fit(
                model,
                data,
                inputs=inputs,
                labels=labels,
                estimates_only=estimates_only,
                on_progress=on_progress,
                **options,
            )
        )

    def submit(
        self,
        model: ModelSource,
        data: "Data | None" = None,
        *,
        inputs: "Data | None" = None,
        labels: Labels = (),
        **options: Unpack[FitKeywords],
    ) -> "FitHandle":
        return FitHandle(self, finish(self._calls.submit(model, data, inputs=inputs, labels=labels, **options)).id)

    def create(self, request: FitRequest, request_id: str | None = None) -> "FitHandle":
        return FitHandle(self, finish(self._calls.create(request, request_id)).id)

    def get(self, fit_id: str, *, estimates_only: bool = False) -> Fit:
        return finish(self._calls.get(fit_id, estimates_only=estimates_only))

    def watch(self, fit_id: str, *, estimates_only: bool = False) -> Iterator[Fit]:
        return finish_each(self._calls.watch(fit_id, estimates_only=estimates_only))

    def wait(
        self, fit_id: str, timeout: float | None = None, on_progress: OnProgress = None, *, estimates_only: bool = False
    ) -> Result:
        return finish(self._calls.wait(fit_id, timeout, on_progress, estimates_only=estimates_only))

    def list(
        self, state: FitState | None = None, *, limit: int | None = None, **filters: Unpack[Filters]
    ) -> Iterator[Fit]:
        return finish_each(self._calls.list(state, limit=limit, **filters))

    def cancel(self, fit_id: str) -> Fit:
        return finish(self._calls.cancel(fit_id))

    def delete(self, fit_id: str) -> None:
        finish(self._calls.delete(fit_id))

    def delete_matching(
        self,
        state: FitState | None = None,
        *,
        limit: int | None = None,
        dry_run: bool = False,
        **filters: Unpack[Filters],
    ) -> builtins.list[Fit]:
        return finish(self._calls.delete_matching(state, limit=limit, dry_run=dry_run, **filters))

    def validate(
        self, model: ModelSource, data: "Data | None" = None, *, inputs: "Data | None" = None
    ) -> tuple[str, ...]:
        return finish(self._calls.validate(model, data, inputs=inputs))

    def templates(self) -> dict[str, Model]:
        return finish(self._calls.templates())

    def backup(self, file: IO[bytes]) -> None:
        finish(self._calls.backup(file))

    def run_fit(self, request: FitRequest, on_progress: OnProgress = None) -> Result:
        return finish(self._calls.run_fit(request, on_progress))

    def run_fits(
        self, requests: Sequence[FitRequest], *, estimates_only: bool = False
    ) -> Iterator[tuple[int, Result | CoeffitError]]:
        return finish_each(self._calls.run_fits(requests, estimates_only=estimates_only))

    def resume_fits(self, keyed: Iterable[tuple[FitRequest, str]]) -> Generator[Ending, None, None]:
        return finish_each(self._calls.resume_fits(keyed))

    def batch_runner(self) -> AbstractContextManager[Runner]:
        return nullcontext(ServerRunner(self.resume_fits))

    def run_simulation(self, request: SimulateRequest) -> Simulation:
        return finish(self._calls.run_simulation(request))

    def run_score(self, request: ScoreRequest) -> Score:
        return finish(self._calls.run_score(request))

    def run_design(self, request: DesignRequest) -> Design:
        return finish(self._calls.run_design(request))


@dataclass(frozen=True)
class FitHandle:
    """A fit on a server. Its id is all that is needed to come back to it later."""

    client: Client = field(repr=False)
    id: str

    def get(self, *, estimates_only: bool = False) -> Fit:
        return self.client.get(self.id, estimates_only=estimates_only)

    def watch(self, *, estimates_only: bool = False) -> Iterator[Fit]:
        return self.client.watch(self.id, estimates_only=estimates_only)

    def wait(
        self, timeout: float | None = None, on_progress: OnProgress = None, *, estimates_only: bool = False
    ) -> Result:
        return self.client.wait(self.id, timeout, on_progress, estimates_only=estimates_only)

    def cancel(self) -> Fit:
        return self.client.cancel(self.id)

    def delete(self) -> None:
        self.client.delete(self.id)

"""The client's logic, as coroutines."""

import uuid
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing, suppress
from functools import partial
from typing import IO, Self, Unpack

import grpc

from coeffit_client.client.channel import Channel, Security
from coeffit_client.client.fit import Fit, FitState, outcome_of
from coeffit_client.client.retries import Caller
from coeffit_client.errors import CoeffitError
from coeffit_client.model.load import load_model
from coeffit_client.model.schema import Model
from coeffit_client.prepare import Data, FitKeywords, ModelSource, fit_request
from coeffit_client.requests import FitRequest, OnProgress, Progress, SimulateRequest
from coeffit_client.result import Result, Simulation
from coeffit_client.v1 import fit_pb2
from coeffit_client.wire.link import DEFAULT_ADDRESS, MAX_BATCH, Address
from coeffit_client.wire.records import pack, unpack
from coeffit_client.wire.specs import pack_fit, pack_simulation
from coeffit_client.wire.status import UnavailableError

# Enough to send a million readings over a slow link.
DEFAULT_TIMEOUT = 120.0
# Enough for a server to drain and start again.
DEFAULT_PATIENCE = 120.0
# One message of a batch: small enough that its first fits start while the rest are still being sent.
PARCEL_FITS = 200
PARCEL_BYTES = 16 * 2**20
# Someone who has pressed Ctrl-C should not wait for a server that is gone.
ABANDON_SECONDS = 2


class AsyncClient:
    """`timeout` is each call's deadline in seconds; waiting for work to end has none unless it is given one.

    `patience` is how long to keep trying a server that has gone away, or whose queue is full.
    """

    _channel_kind = Channel

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        patience: float = DEFAULT_PATIENCE,
        **security: Unpack[Security],
    ) -> None:
        parsed = Address.parse(address, "server")
        self._channel = self._channel_kind(parsed, security)
        self._caller = Caller(self._channel, parsed, patience)
        self._timeout = timeout

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._channel.close()

    async def fit(
        self, model: ModelSource, data: Data, *, on_progress: OnProgress = None, **options: Unpack[FitKeywords]
    ) -> Result:
        return await self.run_fit(await self._channel.compute(lambda: fit_request(model, data, **options)), on_progress)

    async def submit(self, model: ModelSource, data: Data, **options: Unpack[FitKeywords]) -> Fit:
        """Queue a fit and return at once. It goes on whatever becomes of this program."""
        return await self.create(await self._channel.compute(lambda: fit_request(model, data, **options)))

    async def create(self, request: FitRequest, request_id: str | None = None) -> Fit:
        """The same request under the same `request_id` is the same fit, also from another process."""
        message = await self._channel.compute(lambda: _creation(request, request_id))
        return unpack(await self._caller.call("CreateFit", message, self._timeout), Fit)

    async def get(self, fit_id: str) -> Fit:
        return unpack(await self._caller.call("GetFit", fit_pb2.GetFitRequest(id=fit_id), self._timeout), Fit)

    async def watch(self, fit_id: str) -> AsyncGenerator[Fit, None]:
        """The fit now and as it changes, until it has ended."""
        async with self._changes(fit_id) as fits:
            async for fit in fits:
                yield unpack(fit, Fit)

    async def wait(self, fit_id: str, timeout: float | None = None, on_progress: OnProgress = None) -> Result:
        """The fit's result once it has one, or the error that it ended with."""
        furthest = 0.0
        async with self._changes(fit_id, timeout) as fits:
            async for fit in fits:
                # A fit starts over when its worker dies.
                furthest = max(furthest, fit.fraction)
                if on_progress:
                    on_progress(Progress(fit.stage, furthest))
        outcome = outcome_of(fit)
        if isinstance(outcome, CoeffitError):
            raise outcome
        return outcome

    async def list(self, state: FitState | None = None) -> AsyncGenerator[Fit, None]:
        """Newest first, without results."""
        request = pack({"state": state}, fit_pb2.ListFitsRequest())
        while True:
            page = await self._caller.call("ListFits", request, self._timeout)
            for fit in page.fits:
                yield unpack(fit, Fit)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    async def cancel(self, fit_id: str) -> Fit:
        return unpack(await self._caller.call("CancelFit", fit_pb2.CancelFitRequest(id=fit_id), self._timeout), Fit)

    async def delete(self, fit_id: str) -> None:
        await self._caller.call("DeleteFit", fit_pb2.DeleteFitRequest(id=fit_id), self._timeout)

    async def validate(self, model: ModelSource, data: "Data | None" = None) -> tuple[str, ...]:
        """Raise what a fit would raise about its input, or say how the data were understood."""
        spec = await self._channel.compute(
            lambda: pack_fit(FitRequest(load_model(model), ()) if data is None else fit_request(model, data))
        )
        response = await self._caller.call("ValidateFit", fit_pb2.ValidateFitRequest(spec=spec), self._timeout)
        return tuple(response.notes)

    async def templates(self) -> dict[str, Model]:
        response = await self._caller.call("ListTemplates", fit_pb2.ListTemplatesRequest(), self._timeout)
        return {template.name: unpack(template.model, Model) for template in response.templates}

    async def backup(self, file: IO[bytes]) -> None:
        """Write a consistent copy of the server's store."""

        def start_over() -> fit_pb2.BackupRequest:
            file.truncate(file.seek(0))
            return fit_pb2.BackupRequest()

        async with aclosing(self._caller.stream("Backup", start_over)) as pieces:
            async for piece in pieces:
                file.write(piece.data)

    async def run_fit(self, request: FitRequest, on_progress: OnProgress = None) -> Result:
        """If the caller is interrupted, the fit is cancelled."""
        fit = await self.create(request)
        try:
            return await self.wait(fit.id, on_progress=on_progress)
        except UnavailableError as error:
            raise UnavailableError(f"{error}. The fit is kept there as {fit.id}") from None
        except CoeffitError:
            raise
        except BaseException:
            await self._abandon([fit.id])
            raise

    async def run_fits(self, requests: Sequence[FitRequest]) -> AsyncGenerator[tuple[int, Result | CoeffitError], None]:
        """Each request's index with what it came to, as they end. If the caller stops, the rest are cancelled."""
        pending: dict[str, int] = {}
        sent = 0
        try:
            while sent < len(requests):
                parcel = await self._channel.compute(partial(_parcel, requests[sent : sent + PARCEL_FITS]))
                fits = (await self._caller.call("BatchCreateFits", parcel, self._timeout)).fits
                pending.update({fit.id: index for index, fit in enumerate(fits, sent) if fit.id})
                for index, fit in enumerate(fits, sent):
                    if not fit.id:
                        yield index, outcome_of(fit)
                sent += len(fits)
                if sent == len(requests):
                    may_stay = 0
                elif len(fits) < len(parcel.requests):  # The server's queue is full.
                    may_stay = len(pending) // 2
                else:
                    may_stay = MAX_BATCH - PARCEL_FITS
                endings = self._caller.stream("WaitFits", lambda: fit_pb2.WaitFitsRequest(ids=pending))
                async with aclosing(endings):
                    while len(pending) > may_stay:
                        fit = await anext(endings)
                        yield pending.pop(fit.id), outcome_of(fit)
        finally:
            await self._abandon(reversed(pending))

    async def run_simulation(self, request: SimulateRequest) -> Simulation:
        spec = await self._channel.compute(lambda: pack_simulation(request))
        if request.fit is None:
            return unpack(await self._caller.call("Simulate", fit_pb2.SimulateRequest(spec=spec), None), Simulation)
        message = fit_pb2.PredictRequest(spec=spec)
        pack(request.fit, message.result)
        return unpack(await self._caller.call("Predict", message, None), Simulation)

    def _changes(self, fit_id: str, timeout: float | None = None) -> aclosing[AsyncGenerator[fit_pb2.Fit, None]]:
        return aclosing(self._caller.stream("WatchFit", lambda: fit_pb2.WatchFitRequest(id=fit_id), timeout))

    async def _abandon(self, fit_ids: Iterable[str]) -> None:
        with suppress(grpc.RpcError, ValueError):  # A closed channel raises ValueError.
            for fit_id in fit_ids:
                await self._channel.call("CancelFit", fit_pb2.CancelFitRequest(id=fit_id), ABANDON_SECONDS)


def _creation(request: FitRequest, request_id: str | None = None) -> fit_pb2.CreateFitRequest:
    return fit_pb2.CreateFitRequest(spec=pack_fit(request), request_id=request_id or str(uuid.uuid4()))


def _parcel(requests: Sequence[FitRequest]) -> fit_pb2.BatchCreateFitsRequest:
    parcel, size = fit_pb2.BatchCreateFitsRequest(), 0
    for request in requests:
        creation = _creation(request)
        size += creation.ByteSize()
        if parcel.requests and size > PARCEL_BYTES:
            break
        parcel.requests.append(creation)
    return parcel

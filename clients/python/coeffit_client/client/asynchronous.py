"""The client's logic, as coroutines."""

import builtins
import uuid
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing, suppress
from itertools import islice
from typing import IO, Self, Unpack

import grpc

from coeffit_client.client.channel import Channel, Security
from coeffit_client.client.filters import Filters, list_request
from coeffit_client.client.fit import Fit, FitState, outcome_of
from coeffit_client.client.parcels import Outbox, creation
from coeffit_client.client.retries import Caller, TooLargeError
from coeffit_client.design import Design
from coeffit_client.errors import CoeffitError, InputError
from coeffit_client.model.load import load_model
from coeffit_client.model.schema import Model
from coeffit_client.prepare import Data, FitKeywords, Labels, ModelSource, fit_request
from coeffit_client.requests import DesignRequest, FitRequest, OnProgress, Progress, ScoreRequest, SimulateRequest
from coeffit_client.result import Result, Simulation
from coeffit_client.score import Score
from coeffit_client.stages import StageLog, log_search
from coeffit_client.v1 import fit_pb2
from coeffit_client.wire.link import DEFAULT_ADDRESS, MAX_BATCH, Address
from coeffit_client.wire.records import pack, unpack
from coeffit_client.wire.specs import pack_fit, pack_simulation
from coeffit_client.wire.status import UnavailableError, pack_failure

# Enough to send a million readings over a slow link.
DEFAULT_TIMEOUT = 120.0
# Enough for a server to drain and start again.
DEFAULT_PATIENCE = 120.0
# A batch keeps this many fits queued or, if that is more, this many parcels: a large turn on a GPU, and the next.
FITS_AHEAD = 64
PARCELS_AHEAD = 10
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
        self._is_current = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._channel.close()

    async def fit(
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
        request = await self._channel.compute(lambda: fit_request(model, data, inputs=inputs, labels=labels, **options))
        return await self.run_fit(request, on_progress, estimates_only=estimates_only)

    async def submit(
        self,
        model: ModelSource,
        data: "Data | None" = None,
        *,
        inputs: "Data | None" = None,
        labels: Labels = (),
        **options: Unpack[FitKeywords],
    ) -> Fit:
        """Queue a fit and return at once. It goes on whatever becomes of this program."""
        request = await self._channel.compute(lambda: fit_request(model, data, inputs=inputs, labels=labels, **options))
        return await self.create(request)

    async def create(self, request: FitRequest, request_id: str | None = None) -> Fit:
        """The same request under the same `request_id` is the same fit, also from another process."""
        message = await self._channel.compute(lambda: creation(request, request_id or str(uuid.uuid4())))
        await self._require_current()
        return unpack(await self._caller.call("CreateFit", message, self._timeout), Fit)

    async def get(self, fit_id: str, *, estimates_only: bool = False) -> Fit:
        """With `estimates_only`, a result comes without its curves, residuals, profiles and matrices."""
        request = fit_pb2.GetFitRequest(id=fit_id, estimates_only=estimates_only)
        return unpack(await self._caller.call("GetFit", request, self._timeout), Fit)

    async def watch(self, fit_id: str, *, estimates_only: bool = False) -> AsyncGenerator[Fit, None]:
        """The fit now and as it changes, until it has ended."""
        async with self._changes(fit_id, estimates_only) as fits:
            async for fit in fits:
                yield unpack(fit, Fit)

    async def wait(
        self, fit_id: str, timeout: float | None = None, on_progress: OnProgress = None, *, estimates_only: bool = False
    ) -> Result:
        """The fit's result once it has one, or the error that it ended with."""
        furthest = 0.0
        stages = StageLog()
        async with self._changes(fit_id, estimates_only, timeout) as fits:
            async for fit in fits:
                # A fit starts over when its worker dies.
                furthest = max(furthest, fit.fraction)
                stages.note(Progress(fit.stage, furthest))
                if on_progress:
                    on_progress(Progress(fit.stage, furthest))
        outcome = outcome_of(fit)
        if isinstance(outcome, CoeffitError):
            raise outcome
        log_search(outcome)
        return outcome

    async def list(
        self, state: FitState | None = None, *, limit: int | None = None, **filters: Unpack[Filters]
    ) -> AsyncGenerator[Fit, None]:
        """Newest first, without results."""
        request = list_request(state, filters)
        if limit is not None and limit < 1:
            raise InputError.at("limit", f"is {limit}; give 1 or more")
        if any(value is not None for value in filters.values()):
            await self._require_current()
        request.page_size = min(limit or MAX_BATCH, MAX_BATCH)
        listed = 0
        while True:
            page = await self._caller.call("ListFits", request, self._timeout)
            for fit in page.fits:
                yield unpack(fit, Fit)
                listed += 1
                if listed == limit:
                    return
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    async def cancel(self, fit_id: str) -> Fit:
        return unpack(await self._caller.call("CancelFit", fit_pb2.CancelFitRequest(id=fit_id), self._timeout), Fit)

    async def delete(self, fit_id: str) -> None:
        await self._caller.call("DeleteFit", fit_pb2.DeleteFitRequest(id=fit_id), self._timeout)

    async def delete_matching(
        self,
        state: FitState | None = None,
        *,
        limit: int | None = None,
        dry_run: bool = False,
        **filters: Unpack[Filters],
    ) -> builtins.list[Fit]:
        """Delete those of the fits that `list` gives which have ended, and return them."""
        if not list_request(state, filters).ListFields():
            raise InputError.at("filters", "there is none; give one, or name='*' for every fit")
        fits = [fit async for fit in self.list(state, limit=limit, **filters) if fit.has_ended]
        if not dry_run:
            await self._delete_all([fit.id for fit in fits])
        return fits

    async def validate(
        self, model: ModelSource, data: "Data | None" = None, *, inputs: "Data | None" = None
    ) -> tuple[str, ...]:
        """Raise what a fit would raise about its input, or say how the data were understood."""
        spec = await self._channel.compute(
            lambda: pack_fit(
                FitRequest(load_model(model), ()) if data is None else fit_request(model, data, inputs=inputs)
            )
        )
        await self._require_current()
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

        async with aclosing(self._caller.stream("Backup", start_over, is_wait=False)) as pieces:
            async for piece in pieces:
                file.write(piece.data)

    async def run_fit(
        self, request: FitRequest, on_progress: OnProgress = None, *, estimates_only: bool = False
    ) -> Result:
        """If the caller is interrupted, the fit is cancelled."""
        fit = await self.create(request)
        try:
            return await self.wait(fit.id, on_progress=on_progress, estimates_only=estimates_only)
        except UnavailableError as error:
            raise UnavailableError(f"{error}. The fit is kept there as {fit.id}") from None
        except CoeffitError:
            raise
        except BaseException:
            await self._abandon([fit.id])
            raise

    async def run_fits(
        self, requests: Sequence[FitRequest], *, estimates_only: bool = False
    ) -> AsyncGenerator[tuple[int, Result | CoeffitError], None]:
        """Each request's index with what it came to, as they end. If the caller stops, the rest are cancelled."""
        keyed = ((request, str(uuid.uuid4())) for request in requests)
        async with aclosing(self.resume_fits(keyed, estimates_only=estimates_only)) as outcomes:
            async for index, outcome, _ in outcomes:
                yield index, outcome

    async def resume_fits(
        self, keyed: Iterable[tuple[FitRequest, str]], *, estimates_only: bool = False
    ) -> AsyncGenerator[tuple[int, Result | CoeffitError, str], None]:
        """As `run_fits`, with each fit's id. The same request under the same key is the same fit, in any process.

        Requests are taken from `keyed` as the server's queue has use for them.
        """
        outbox = Outbox(keyed)
        pending: dict[str, int] = {}
        sent = 0
        ahead = FITS_AHEAD
        try:
            while (parcel := await self._channel.compute(outbox.parcel)).requests or pending:
                fits = await self._create_all(parcel) if parcel.requests else []
                outbox.remove(len(fits))
                pending.update({fit.id: index for index, fit in enumerate(fits, sent) if fit.id})
                for index, fit in enumerate(fits, sent):
                    if not fit.id:
                        yield index, outcome_of(fit), ""
                sent += len(fits)
                if not parcel.requests:
                    may_stay = max(len(pending) - MAX_BATCH, 0)
                elif len(fits) < len(parcel.requests):  # The server's queue is full.
                    may_stay = len(pending) // 2
                else:
                    may_stay = ahead = max(ahead, PARCELS_AHEAD * len(fits))
                # Only as many are asked for as will be read, since the server sends every result that it has.
                oldest = dict.fromkeys(islice(pending, min(max(len(pending) - may_stay, 0), MAX_BATCH)))
                async with aclosing(self._endings(oldest, estimates_only)) as endings:
                    while oldest:
                        fit = await anext(endings)
                        del oldest[fit.id]
                        yield pending.pop(fit.id), outcome_of(fit), fit.id
        finally:
            await self._abandon([*reversed(pending)])

    async def run_simulation(self, request: SimulateRequest) -> Simulation:
        spec = await self._channel.compute(lambda: pack_simulation(request))
        await self._require_current()
        if request.fit is None:
            return unpack(await self._caller.call("Simulate", fit_pb2.SimulateRequest(spec=spec), None), Simulation)
        message = fit_pb2.PredictRequest(spec=spec)
        pack(request.fit, message.result)
        return unpack(await self._caller.call("Predict", message, None), Simulation)

    async def run_score(self, request: ScoreRequest) -> Score:
        message = fit_pb2.ScoreRequest(spec=await self._channel.compute(lambda: pack_simulation(request)))
        if request.fit:
            pack(request.fit, message.result)
        return unpack(await self._caller.call("Score", message, None), Score)

    async def run_design(self, request: DesignRequest) -> Design:
        spec = await self._channel.compute(lambda: pack_simulation(request))
        message = fit_pb2.DesignRequest(spec=spec, pick=request.pick, target=request.target, sensors=request.sensors)
        if request.fit:
            pack(request.fit, message.result)
        return unpack(await self._caller.call("Design", message, None), Design)

    async def _require_current(self) -> None:
        """A server of version 0.1.0 silently passes over newer fields, such as `inputs`. It lacks this method too."""
        if not self._is_current:
            await self._caller.call("BatchDeleteFits", fit_pb2.BatchDeleteFitsRequest(), self._timeout)
            self._is_current = True

    def _changes(
        self, fit_id: str, estimates_only: bool, timeout: float | None = None
    ) -> aclosing[AsyncGenerator[fit_pb2.Fit, None]]:
        request = fit_pb2.WatchFitRequest(id=fit_id, estimates_only=estimates_only)
        return aclosing(self._caller.stream("WatchFit", lambda: request, timeout))

    def _endings(self, fit_ids: Iterable[str], estimates_only: bool) -> AsyncGenerator[fit_pb2.Fit, None]:
        """If the connection breaks, `fit_ids` is read again."""
        return self._caller.stream(
            "WaitFits", lambda: fit_pb2.WaitFitsRequest(ids=fit_ids, estimates_only=estimates_only)
        )

    async def _create_all(self, parcel: fit_pb2.BatchCreateFitsRequest) -> Sequence[fit_pb2.Fit]:
        """A fit that an earlier run left without a result, as Ctrl-C does, makes way for a new one."""
        await self._require_current()
        try:
            fits: Sequence[fit_pb2.Fit] = (await self._caller.call("BatchCreateFits", parcel, self._timeout)).fits
        except TooLargeError as error:
            if len(parcel.requests) > 1:
                raise
            return [fit_pb2.Fit(state=fit_pb2.FIT_STATE_ERROR, error=pack_failure(error))]
        unfinished = (fit_pb2.FIT_STATE_CANCELLED, fit_pb2.FIT_STATE_ERROR)
        if in_the_way := [fit.id for fit in fits if fit.id and fit.state in unfinished]:
            await self._delete_all(in_the_way)
            fits = (await self._caller.call("BatchCreateFits", parcel, self._timeout)).fits
        return fits

    async def _delete_all(self, fit_ids: Sequence[str]) -> None:
        for first in range(0, len(fit_ids), MAX_BATCH):
            request = fit_pb2.BatchDeleteFitsRequest(ids=fit_ids[first : first + MAX_BATCH])
            await self._caller.call("BatchDeleteFits", request, self._timeout)

    async def _abandon(self, fit_ids: Sequence[str]) -> None:
        with suppress(grpc.RpcError, ValueError):  # A closed channel raises ValueError.
            for first in range(0, len(fit_ids), MAX_BATCH):
                request = fit_pb2.BatchCancelFitsRequest(ids=fit_ids[first : first + MAX_BATCH])
                await self._channel.call("BatchCancelFits", request, ABANDON_SECONDS)

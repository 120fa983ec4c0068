"""The methods of FitService, named as in the proto but in snake case."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from google.protobuf.empty_pb2 import Empty

from coeffit.server import checks, tasks
from coeffit.server.checker import Checker
from coeffit.server.dispatcher import Dispatcher
from coeffit.server.fits import Fits
from coeffit.server.rpc import Request
from coeffit.server.store import Store
from coeffit_client.errors import InputError
from coeffit_client.v1 import fit_pb2
from coeffit_client.wire.link import MAX_BATCH
from coeffit_client.wire.records import enum_word
from coeffit_client.wire.status import StateError, pack_failure

DEFAULT_PAGE = 100
MAX_PAGE = 1000
BACKUP_PIECE_BYTES = 2**20


@dataclass(frozen=True)
class Servicer:
    fits: Fits
    checker: Checker
    dispatcher: Dispatcher
    store: Store

    async def create_fit(self, request: Request) -> fit_pb2.Fit:
        checked = await self.checker.run(partial(checks.check_creation, request.payload))
        (outcome,) = await self.fits.create([checked], request.peer, is_batch=False)
        if isinstance(outcome, InputError):
            raise outcome
        return outcome

    async def batch_create_fits(self, request: Request) -> fit_pb2.BatchCreateFitsResponse:
        checked = await self.checker.run(partial(checks.check_batch, request.payload))
        outcomes = await self.fits.create(checked, request.peer, is_batch=True)
        return fit_pb2.BatchCreateFitsResponse(
            fits=[
                fit_pb2.Fit(state=fit_pb2.FIT_STATE_ERROR, error=pack_failure(one))
                if isinstance(one, InputError)
                else one
                for one in outcomes
            ]
        )

    async def get_fit(self, request: Request) -> bytes:
        return await self.fits.whole(request.parse(fit_pb2.GetFitRequest).id)

    async def wait_fit(self, request: Request) -> bytes:
        async with aclosing(self.fits.follow([request.parse(fit_pb2.WaitFitRequest).id], with_changes=False)) as fits:
            return await anext(fits)

    def wait_fits(self, request: Request) -> AsyncGenerator[bytes, None]:
        ids = request.parse(fit_pb2.WaitFitsRequest).ids
        if len(ids) > MAX_BATCH:
            raise InputError.at("ids", f"has {len(ids)} fits; wait for at most {MAX_BATCH} at a time")
        return self.fits.follow(ids, with_changes=False)

    def watch_fit(self, request: Request) -> AsyncGenerator[bytes, None]:
        return self.fits.follow([request.parse(fit_pb2.WatchFitRequest).id], with_changes=True)

    async def list_fits(self, request: Request) -> fit_pb2.ListFitsResponse:
        query = request.parse(fit_pb2.ListFitsRequest)
        enum_word(fit_pb2.FitState.DESCRIPTOR, query.state, "state")
        if query.page_size < 0:
            raise InputError.at("page_size", "is negative")
        if not re.fullmatch("[0-9]{0,18}", query.page_token):
            raise InputError.at("page_token", "is not a next_page_token of this server")
        before, size = int(query.page_token or 10**18), min(query.page_size or DEFAULT_PAGE, MAX_PAGE)
        fits, last = await self.fits.page(query.state, before, size)
        return fit_pb2.ListFitsResponse(fits=fits, next_page_token=str(last or ""))

    async def cancel_fit(self, request: Request) -> fit_pb2.Fit:
        return await self.fits.cancel(request.parse(fit_pb2.CancelFitRequest).id)

    async def delete_fit(self, request: Request) -> Empty:
        await self.fits.delete(request.parse(fit_pb2.DeleteFitRequest).id)
        return Empty()

    async def validate_fit(self, request: Request) -> bytes:
        return await self.checker.run(partial(checks.validate, request.payload))

    async def list_templates(self, _: Request) -> bytes:
        return await self.checker.run(checks.list_templates)

    async def simulate(self, request: Request) -> bytes:
        time_limit = await self.checker.run(partial(checks.check_simulation, request.payload))
        return await self.dispatcher.run_errand(partial(tasks.simulate, request.payload), request.peer, time_limit)

    async def predict(self, request: Request) -> bytes:
        fit_id, time_limit = await self.checker.run(partial(checks.check_prediction, request.payload))
        if fit_id is not None and (await self.fits.summary(fit_id)).state != fit_pb2.FIT_STATE_DONE:
            raise StateError(f"fit {fit_id} has no result to predict from")
        stored = None if fit_id is None else await self.fits.whole(fit_id)
        return await self.dispatcher.run_errand(
            partial(tasks.predict, request.payload, stored), request.peer, time_limit
        )

    async def backup(self, _: Request) -> AsyncGenerator[fit_pb2.BackupResponse, None]:
        with await asyncio.to_thread(self.store.open_copy) as copy:
            while piece := await asyncio.to_thread(copy.read, BACKUP_PIECE_BYTES):
                yield fit_pb2.BackupResponse(data=piece)

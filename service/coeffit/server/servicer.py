"""The methods of FitService, named as in the proto but in snake case."""

import re
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from google.protobuf.empty_pb2 import Empty

from coeffit.server import checks, tasks
from coeffit.server.checker import Checker
from coeffit.server.dispatcher import Dispatcher
from coeffit.server.fits import Fits
from coeffit.server.logs import log
from coeffit.server.rpc import Request
from coeffit.server.selection import selection_of
from coeffit_client.errors import InputError
from coeffit_client.requests import SimulateRequest
from coeffit_client.v1 import fit_pb2
from coeffit_client.wire.link import MAX_BATCH
from coeffit_client.wire.status import StateError, pack_failure

DEFAULT_PAGE = 100
MAX_PAGE = 1000


@dataclass(frozen=True)
class Servicer:
    fits: Fits
    checker: Checker
    dispatcher: Dispatcher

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
        query = request.parse(fit_pb2.GetFitRequest)
        return await self.fits.whole(query.id, query.estimates_only)

    async def wait_fit(self, request: Request) -> bytes:
        query = request.parse(fit_pb2.WaitFitRequest)
        endings = self.fits.follow([query.id], with_changes=False, estimates_only=query.estimates_only)
        async with aclosing(endings):
            return await anext(endings)

    def wait_fits(self, request: Request) -> AsyncGenerator[bytes, None]:
        query = request.parse(fit_pb2.WaitFitsRequest)
        return self.fits.follow(_counted(query.ids), with_changes=False, estimates_only=query.estimates_only)

    def watch_fit(self, request: Request) -> AsyncGenerator[bytes, None]:
        query = request.parse(fit_pb2.WatchFitRequest)
        return self.fits.follow([query.id], with_changes=True, estimates_only=query.estimates_only)

    async def list_fits(self, request: Request) -> fit_pb2.ListFitsResponse:
        query = request.parse(fit_pb2.ListFitsRequest)
        if query.page_size < 0:
            raise InputError.at("page_size", "is negative")
        if not re.fullmatch("[0-9]{0,18}", query.page_token):
            raise InputError.at("page_token", "is not a next_page_token of this server")
        before = int(query.page_token or 10**18)
        size = min(query.page_size or DEFAULT_PAGE, MAX_PAGE)
        fits, last = await self.fits.page(query.state, selection_of(query), before, size)
        return fit_pb2.ListFitsResponse(fits=fits, next_page_token=str(last or ""))

    async def cancel_fit(self, request: Request) -> fit_pb2.Fit:
        fit_id = request.parse(fit_pb2.CancelFitRequest).id
        await self.fits.cancel([fit_id])
        return await self.fits.summary(fit_id)

    async def batch_cancel_fits(self, request: Request) -> fit_pb2.BatchCancelFitsResponse:
        ids = _counted(request.parse(fit_pb2.BatchCancelFitsRequest).ids)
        return fit_pb2.BatchCancelFitsResponse(ids=await self.fits.cancel(ids))

    async def delete_fit(self, request: Request) -> Empty:
        await self.fits.delete(request.parse(fit_pb2.DeleteFitRequest).id, await request.caller())
        return Empty()

    async def batch_delete_fits(self, request: Request) -> fit_pb2.BatchDeleteFitsResponse:
        ids = _counted(request.parse(fit_pb2.BatchDeleteFitsRequest).ids)
        return fit_pb2.BatchDeleteFitsResponse(ids=await self.fits.delete_ended(ids, await request.caller()))

    async def validate_fit(self, request: Request) -> bytes:
        return await self.checker.run(partial(checks.validate, request.payload))

    async def list_templates(self, request: Request) -> bytes:
        request.parse(fit_pb2.ListTemplatesRequest)
        return await self.checker.run(checks.list_templates)

    async def simulate(self, request: Request) -> bytes:
        checked = await self.checker.run(partial(checks.check_simulation, request.payload))
        return await self._solve(partial(tasks.read_simulation, request.payload), checked, request.peer)

    async def predict(self, request: Request) -> bytes:
        checked = await self.checker.run(partial(checks.check_prediction, request.payload))
        stored = await self._stored(checked.fit_id)
        return await self._solve(partial(tasks.read_prediction, request.payload, stored), checked, request.peer)

    async def score(self, request: Request) -> bytes:
        checked = await self.checker.run(partial(checks.check_score, request.payload))
        stored = await self._stored(checked.fit_id)
        return await self._solve(partial(tasks.read_score, request.payload, stored), checked, request.peer)

    async def design(self, request: Request) -> bytes:
        checked = await self.checker.run(partial(checks.check_design, request.payload))
        stored = await self._stored(checked.fit_id)
        return await self._solve(partial(tasks.read_design, request.payload, stored), checked, request.peer)

    async def compare(self, request: Request) -> bytes:
        ids = await self.checker.run(partial(checks.check_comparison, request.payload))
        stored = {name: await self._finished(fit_id) for name, fit_id in ids.items()}
        return await self.dispatcher.run_errand(partial(tasks.compare, stored), request.peer, None)

    async def backup(self, request: Request) -> AsyncGenerator[fit_pb2.BackupResponse, None]:
        request.parse(fit_pb2.BackupRequest)
        log("backup_started", **await request.caller())
        async with aclosing(self.fits.backup()) as pieces:
            async for piece in pieces:
                yield fit_pb2.BackupResponse(data=piece)

    async def _stored(self, fit_id: str | None) -> bytes | None:
        return None if fit_id is None else await self._finished(fit_id)

    async def _finished(self, fit_id: str) -> bytes:
        if (await self.fits.summary(fit_id)).state != fit_pb2.FIT_STATE_DONE:
            raise StateError(f"fit {fit_id} has no result")
        return await self.fits.whole(fit_id)

    async def _solve(self, read: Callable[[], SimulateRequest], checked: checks.CheckedSolve, peer: str) -> bytes:
        if checked.has_files:
            # A small file can unpack to any size, and must not cost a worker its process.
            await self.checker.run(partial(checks.check_reading, read))
        return await self.dispatcher.run_errand(partial(tasks.solve, read), peer, checked.time_limit)


def _counted(ids: Sequence[str]) -> Sequence[str]:
    if len(ids) > MAX_BATCH:
        raise InputError.at("ids", f"has {len(ids)} fits; name at most {MAX_BATCH} at a time")
    return ids

"""Checks run in processes of their own, so that no request can hold up the server or use up its memory."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from coeffit.server import checks
from coeffit.server.logs import log
from coeffit.server.workers.local import LocalSlot
from coeffit.server.workers.process import Recipe
from coeffit.server.workers.runner import Call, CrashError, LimitError, NoWorkerError, Value
from coeffit_client.errors import InputError
from coeffit_client.wire.status import ServerError

# The second starts only when two requests overlap, so that a small one need not wait for a large one.
CHECKERS = 2
# A million timestamped readings take a few seconds.
CHECK_SECONDS = 60
TRIES = 3


class Checker:
    def __init__(self, memory_gib: float) -> None:
        self._slots = [
            LocalSlot(Recipe("check", checks.prepare, memory_gib, {"OMP_NUM_THREADS": "1"})) for _ in range(CHECKERS)
        ]
        self._idle: asyncio.LifoQueue[LocalSlot] = asyncio.LifoQueue()
        for slot in self._slots:
            self._idle.put_nowait(slot)

    async def start(self) -> None:
        """Start the first process before a request has to wait for it."""
        with suppress(ServerError):
            await self.run(checks.prepare)

    async def run(self, function: Callable[[], Value]) -> Value:
        # If the caller goes away, the slot is not idle until its check has ended.
        return await asyncio.shield(self._run(await self._idle.get(), function))

    async def _run(self, slot: LocalSlot, function: Callable[[], Value]) -> Value:
        try:
            for _ in range(TRIES):
                try:
                    return await slot.run(Call(function, CHECK_SECONDS))
                except (CrashError, NoWorkerError) as error:
                    log("checker_crashed", logging.WARNING, reason=str(error))
            raise ServerError(f"the process that checks requests died {TRIES} times; see the server's log")
        except LimitError as error:
            raise InputError.at("request", f"is too large to check: {error}") from None
        finally:
            self._idle.put_nowait(slot)

    def close(self) -> None:
        for slot in self._slots:
            slot.close()

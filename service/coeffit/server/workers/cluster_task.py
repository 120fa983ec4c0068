"""The part of the Dask runner that runs on the cluster's machines."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from coeffit.server.workers.process import Recipe, Worker
from coeffit.server.workers.runner import Call
from coeffit_client.requests import Progress

# A task that has had no visit for this long has lost its server, and stops.
ORPHAN_SECONDS = 10.0


@dataclass(frozen=True)
class Seat:
    """A slot's place on a Dask worker."""

    address: str
    index: int
    has_gpu: bool

    def environment(self) -> dict[str, str]:
        """Dask's GPU resource is only a label: this is what gives each seat its own device."""
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        if not self.has_gpu:
            return {}
        return {"CUDA_VISIBLE_DEVICES": visible.split(",")[self.index] if visible else str(self.index)}


@dataclass
class _Mailbox:
    progress: Progress | None = None
    is_cancelled: bool = False
    last_visit: float = field(default_factory=time.monotonic)

    def post(self, progress: Progress) -> None:
        self.progress = progress

    def should_stop(self) -> bool:
        return self.is_cancelled or time.monotonic() - self.last_visit > ORPHAN_SECONDS


_mailboxes: dict[str, _Mailbox] = {}
_workers: dict[tuple[int, float], tuple[Worker, threading.Lock]] = {}


@dataclass(frozen=True)
class Task:
    key: str
    seat: Seat
    recipe: Recipe
    function: Callable[[], object]
    seconds: float

    def run(self) -> object:
        """Errors are returned, so that any that Dask raises is Dask's own."""
        mailbox = _mailboxes[self.key] = _Mailbox()
        recipe = replace(self.recipe, environment={**self.recipe.environment, **self.seat.environment()})
        worker, lock = _workers.setdefault((self.seat.index, recipe.memory_gib), (Worker(recipe), threading.Lock()))
        try:
            # The orphan of an earlier server may still be here.
            with lock:
                return worker.run(Call(self.function, self.seconds, mailbox.post, mailbox.should_stop))
        except Exception as error:
            return error
        finally:
            del _mailboxes[self.key]


def visit(key: str, is_cancelled: bool) -> Progress | None:
    mailbox = _mailboxes.get(key, _Mailbox())
    mailbox.is_cancelled, mailbox.last_visit = is_cancelled, time.monotonic()
    return mailbox.progress

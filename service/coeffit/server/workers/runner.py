"""What the server asks of the places where work runs."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from coeffit_client.requests import Progress

Value = TypeVar("Value")


class NoWorkerError(Exception):
    """The worker could not be started or reached, through no fault of the call."""


class CrashError(Exception):
    """The worker died during the call."""


class LimitError(Exception):
    """The call took too much time or memory, and its worker was killed. The text is fit to show to a user."""


class BugError(Exception):
    """The call raised something unexpected. The text is its traceback, for the log alone."""


@dataclass(frozen=True)
class Call(Generic[Value]):
    function: Callable[[], Value]
    """Pickled on its way to the worker. A request is only ever an argument of it, as bytes."""
    seconds: float
    on_progress: Callable[[Progress], object] = lambda _: None
    is_cancelled: Callable[[], bool] = lambda: False


class Slot(Protocol):
    """Room for one call at a time."""

    async def warm(self) -> None:
        """Return when a process is ready for a call. Raises NoWorkerError."""

    async def run(self, call: Call[Value]) -> Value:
        """Raises one of the errors above, CancelledError, or the CoeffitError that the function raised."""


Work = Callable[[Slot], Coroutine[Any, Any, None]]


class Runner(Protocol):
    async def staff(self, work: Work) -> None:
        """Keep `work(slot)` going for every slot until cancelled. It returns when it finds its slot unusable."""

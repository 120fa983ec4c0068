"""How the numerics hear that they must stop, and say how far they are."""

import copy
import math
import time
from collections.abc import Callable

from torch import Tensor

from coeffit_client.errors import CancelledError
from coeffit_client.requests import Progress
from coeffit_client.stages import StageLog


class GaveUpError(Exception):
    """There will be no answer, and the verdict is `failed`. The text says why."""


class OutOfTimeError(GaveUpError):
    """The time limit has passed. Every later check raises this too."""


class Watch:
    """The limit is for each fit. Where several take a step together, its time is divided among them."""

    def __init__(
        self,
        time_limit: float | None = None,
        on_progress: Callable[[Progress], None] | None = None,
        is_cancelled: Callable[[], bool] | None = None,
    ) -> None:
        self._started = time.perf_counter()
        self._limit = time_limit or math.inf
        self._on_progress = on_progress
        self._is_cancelled = is_cancelled
        self._fraction = 0.0
        self._stages = StageLog()
        self._checked_at = 0.0
        self._charged = 0.0
        """The seconds of a fit that has had a share in every step. None has used more."""

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def has_run_out(self) -> bool:
        """As of the last check."""
        return self._charged > self._limit

    def for_part(self) -> "Watch":
        """For one of several fits, which has the time that is left and reports nothing."""
        part = copy.copy(self)
        part._on_progress = None
        part._stages = StageLog()
        return part

    def check(self, fits: Tensor | None = None) -> None:
        """`fits` holds the fit of each element that is at work. Without it, the work is taken to be one fit's."""
        if self._is_cancelled and self._is_cancelled():
            raise CancelledError("The work was cancelled.")
        if self._limit < math.inf:
            seconds = self.seconds
            self._charged += (seconds - self._checked_at) / (1 if fits is None else max(len(fits.unique()), 1))
            self._checked_at = seconds
        if self.has_run_out:
            raise OutOfTimeError(f"The time limit of {self._limit:g} s ran out. Raise it, or give closer guesses.")

    def report(self, stage: str, fraction: float) -> None:
        self._fraction = max(self._fraction, min(fraction, 1.0))
        progress = Progress(stage, self._fraction)
        self._stages.note(progress)
        if self._on_progress:
            self._on_progress(progress)

"""Where work runs. A subclass runs requests, here or on a server; the calls that users make are built on that."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Unpack

from coeffit_client.errors import CoeffitError
from coeffit_client.prepare import Data, FitKeywords, ModelSource, fit_request
from coeffit_client.requests import FitRequest, Progress, SimulateRequest
from coeffit_client.result import Result, Simulation


class Backend(ABC):
    @abstractmethod
    def run_fit(self, request: FitRequest, on_progress: Callable[[Progress], None] | None = None) -> Result: ...

    @abstractmethod
    def run_fits(self, requests: Sequence[FitRequest]) -> Iterator[tuple[int, Result | CoeffitError]]:
        """Each request's index with its result, or with the error that it alone met, in any order."""

    @abstractmethod
    def run_simulation(self, request: SimulateRequest) -> Simulation: ...

    def fit(
        self,
        model: ModelSource,
        data: Data,
        *,
        on_progress: Callable[[Progress], None] | None = None,
        **options: Unpack[FitKeywords],
    ) -> Result:
        """Fit `model` to `data`. Several tables, in a list or by name in a dict, are the experiments of one fit."""
        return self.run_fit(fit_request(model, data, **options), on_progress)

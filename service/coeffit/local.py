"""The back end that runs the engine in this process."""

from collections.abc import Callable, Iterator, Sequence

from coeffit import engine
from coeffit_client.backend import Backend
from coeffit_client.errors import CoeffitError
from coeffit_client.requests import FitRequest, Progress, SimulateRequest
from coeffit_client.result import Result, Simulation


class Local(Backend):
    def run_fit(self, request: FitRequest, on_progress: Callable[[Progress], None] | None = None) -> Result:
        return engine.run_fit(request, on_progress)

    def run_fits(self, requests: Sequence[FitRequest]) -> Iterator[tuple[int, Result | CoeffitError]]:
        return engine.run_fits(requests)

    def run_simulation(self, request: SimulateRequest) -> Simulation:
        return engine.run_simulation(request)

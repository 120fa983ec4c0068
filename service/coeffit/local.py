"""The back end that runs the engine in this process. torch is imported only once there is something to run."""

from collections.abc import Iterator, Sequence

from coeffit_client.backend import Backend
from coeffit_client.errors import CoeffitError
from coeffit_client.requests import FitRequest, OnProgress, SimulateRequest
from coeffit_client.result import Result, Simulation


class Local(Backend):
    def run_fit(self, request: FitRequest, on_progress: OnProgress = None) -> Result:
        from coeffit.engine import run_fit

        return run_fit(request, on_progress)

    def run_fits(self, requests: Sequence[FitRequest]) -> Iterator[tuple[int, Result | CoeffitError]]:
        from coeffit.engine import run_fits

        return run_fits(requests)

    def run_simulation(self, request: SimulateRequest) -> Simulation:
        from coeffit.engine import run_simulation

        return run_simulation(request)


_here = Local()
fit, batch, simulate, trial_data, predict = _here.fit, _here.batch, _here.simulate, _here.trial_data, _here.predict

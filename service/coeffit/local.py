"""The back end that runs the engine on this machine. torch is imported only once there is something to run."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing

from coeffit.parallel.runner import LocalRunner
from coeffit.parallel.work import refuse_labels, run_fits
from coeffit_client.backend import Backend
from coeffit_client.batch.tasks import Runner
from coeffit_client.design import Design
from coeffit_client.errors import CoeffitError
from coeffit_client.requests import DesignRequest, FitRequest, OnProgress, ScoreRequest, SimulateRequest
from coeffit_client.result import Result, Simulation
from coeffit_client.score import Score


class Local(Backend):
    def run_fit(self, request: FitRequest, on_progress: OnProgress = None) -> Result:
        from coeffit.engine import run_fit

        refuse_labels([request])
        return run_fit(request, on_progress)

    def run_fits(self, requests: Sequence[FitRequest]) -> Iterator[tuple[int, Result | CoeffitError]]:
        refuse_labels(requests)
        return run_fits(requests)

    def batch_runner(self) -> AbstractContextManager[Runner]:
        return closing(LocalRunner())

    def run_simulation(self, request: SimulateRequest) -> Simulation:
        from coeffit.engine import run_simulation

        return run_simulation(request)

    def run_score(self, request: ScoreRequest) -> Score:
        from coeffit.engine import run_score

        return run_score(request)

    def run_design(self, request: DesignRequest) -> Design:
        from coeffit.engine import run_design

        return run_design(request)


_here = Local()
fit = _here.fit
batch = _here.batch
simulate = _here.simulate
trial_data = _here.trial_data
predict = _here.predict
score = _here.score
compare = _here.compare
select = _here.select
design = _here.design

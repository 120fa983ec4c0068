"""How a study runs the fits that it is made of."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from coeffit.job import Job
from coeffit.problem.watch import Watch
from coeffit_client.requests import FitRequest
from coeffit_client.result import Result


class Fitter(NamedTuple):
    """Each fit has what is left of the study's time."""

    fit: Callable[[FitRequest], Result]
    fit_jobs: Callable[[Sequence[Job]], list[Result]]
    """For plain fits that are already bound to their readings. Those that can are trained together."""
    watch: Watch

"""How a study runs the fits that it is made of."""

from collections.abc import Callable

from coeffit_client.requests import FitRequest
from coeffit_client.result import Result

Fitter = Callable[[FitRequest], Result]
"""Within what is left of the study's time."""

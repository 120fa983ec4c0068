"""What runs in a fitting process. The engine is imported there alone, since it brings torch with it."""

import importlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from coeffit.server.workers.child import is_cancelled, report_progress, retire
from coeffit_client.comparison import rank
from coeffit_client.errors import CoeffitError, InputError
from coeffit_client.requests import DesignRequest, ScoreRequest, SimulateRequest
from coeffit_client.result import Result
from coeffit_client.v1 import fit_pb2, result_pb2, spec_pb2
from coeffit_client.wire.records import pack, unpack
from coeffit_client.wire.specs import unpack_fit, unpack_simulation
from coeffit_client.wire.status import ServerError

# SQLite stores no value over a billion bytes.
MAX_RESULT_BYTES = 900 * 2**20
# With every core fitting, the server must still get one the moment that a call comes, and next the spare worker.
NICENESS = 10
SPARE_NICENESS = 3


@dataclass(frozen=True)
class Fitted:
    verdict: result_pb2.Verdict
    result: bytes
    """A Fit with only its result set. Joined to the bytes of the rest, it is the whole Fit, without being parsed."""
    has_gpu: bool = False
    """Whether its worker has one, which more fits at a time might have used."""


def prepare(niceness: int) -> None:
    importlib.import_module("coeffit.engine")
    os.nice(niceness)


@contextmanager
def retiring_after_gpu_failure() -> Iterator[None]:
    from coeffit import devices

    try:
        yield
    finally:
        if devices.has_failed():
            retire()


@retiring_after_gpu_failure()
def run_fits(specs: Sequence[bytes]) -> list[Fitted | CoeffitError]:
    from coeffit import engine

    requests = [unpack_fit(spec_pb2.FitSpec.FromString(spec)) for spec in specs]
    if len(requests) == 1:
        return [_fitted(engine.run_fit(requests[0], report_progress, is_cancelled))]
    outcomes = {index: _fitted(outcome) for index, outcome in engine.run_fits(requests, is_cancelled)}
    return [outcomes[index] for index in range(len(requests))]


def read_simulation(payload: bytes) -> SimulateRequest:
    return unpack_simulation(fit_pb2.SimulateRequest.FromString(payload).spec)


def read_prediction(payload: bytes, stored_fit: bytes | None) -> SimulateRequest:
    return _with_fit(fit_pb2.PredictRequest.FromString(payload), stored_fit)


def read_score(payload: bytes, stored_fit: bytes | None) -> ScoreRequest:
    return ScoreRequest(**vars(_with_fit(fit_pb2.ScoreRequest.FromString(payload), stored_fit)))


def read_design(payload: bytes, stored_fit: bytes | None) -> DesignRequest:
    request = fit_pb2.DesignRequest.FromString(payload)
    target = request.target if request.HasField("target") else None
    return DesignRequest(
        **vars(_with_fit(request, stored_fit)), pick=request.pick, target=target, sensors=request.sensors
    )


def _with_fit(
    request: fit_pb2.PredictRequest | fit_pb2.ScoreRequest | fit_pb2.DesignRequest, stored_fit: bytes | None
) -> SimulateRequest:
    if not request.WhichOneof("fit"):
        return unpack_simulation(request.spec)
    result = request.result if stored_fit is None else fit_pb2.Fit.FromString(stored_fit).result
    return unpack_simulation(request.spec, unpack(result, Result, "result"))


def compare(stored: Mapping[str, bytes]) -> bytes:
    fits = {name: unpack(fit_pb2.Fit.FromString(fit).result, Result) for name, fit in stored.items()}
    return pack(rank(fits), fit_pb2.CompareResponse()).SerializeToString()


@retiring_after_gpu_failure()
def solve(read: Callable[[], SimulateRequest]) -> bytes:
    from coeffit import engine

    request = read()
    if isinstance(request, DesignRequest):
        return pack(engine.run_design(request, is_cancelled), fit_pb2.DesignResponse()).SerializeToString()
    if isinstance(request, ScoreRequest):
        return pack(engine.run_score(request, is_cancelled), fit_pb2.ScoreResponse()).SerializeToString()
    return pack(engine.run_simulation(request, None, is_cancelled), result_pb2.Simulation()).SerializeToString()


def _fitted(outcome: Result | InputError) -> Fitted | CoeffitError:
    from coeffit import devices

    if isinstance(outcome, InputError):
        return outcome
    fit = fit_pb2.Fit()
    pack(outcome, fit.result)
    result = fit.SerializeToString()
    if len(result) > MAX_RESULT_BYTES:
        return ServerError(f"the result takes {len(result) / 2**20:.0f} MiB, too much to store; run this fit locally")
    return Fitted(fit.result.verdict, result, devices.may_have_gpu())

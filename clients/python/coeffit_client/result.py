"""What a fit or a forward solve returns. A figure that does not exist is None, or NaN in an array: null in JSON."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from coeffit_client.model.schema import Model, NoiseKind


def _frozen_array(values: ArrayLike) -> NDArray[np.float64]:
    array = np.array(values, dtype=np.float64)
    array.flags.writeable = False
    return array


Array = Annotated[
    NDArray[np.float64],
    PlainValidator(_frozen_array),
    PlainSerializer(lambda array: array.tolist(), return_type=list[float], when_used="json"),
]
Verdict = Literal["ok", "caution", "failed"]
WarningCode = Literal[
    "not_converged",
    "unidentifiable",
    "multiple_optima",
    "at_bound",
    "correlated_residuals",
    "model_misfit",
    "outliers",
    "relaxed_physics",
]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class FitWarning(Record):
    code: WarningCode
    message: str
    """What was seen, and what to try next."""


class Estimate(Record):
    estimate: float | None
    stderr: float | None = None
    """The error bar to quote. It allows for correlated residuals."""
    stderr_iid: float | None = None
    interval: tuple[float | None, float | None] = (None, None)
    """95%. An open end is None."""
    seed_spread: float | None = None
    seed_estimates: tuple[float | None, ...] = ()
    identifiable: bool = True


class Band(Record):
    """A curve at the points of a grid, with its pointwise 95% band."""

    estimate: Array
    lower: Array
    upper: Array
    seed_spread: Array


class FieldEstimate(Band):
    grid: dict[str, Array]


class Trajectory(Record):
    experiment: str
    grid: dict[str, Array]
    """Each coordinate as a flat list, as long as every curve."""
    states: dict[str, Band]
    observed: dict[str, Band] = {}
    """By column, the observed expression along the grid. ODEs only."""
    equation_residual: dict[str, Array] = {}
    """By state, how far its equation is from holding along the grid, as a share of the equation's typical size."""


class Residuals(Record):
    """One column of one experiment, reading by reading."""

    experiment: str
    column: str
    grid: dict[str, Array]
    lines: tuple[int, ...]
    observed: Array
    fitted: Array
    residual: Array
    """Observed minus fitted, of logarithms for lognormal noise. NaN for a censored reading."""
    standardised: Array


class NoiseLevel(Record):
    kind: NoiseKind
    sd: float | None
    """None for counts, and where each reading has its own."""
    estimated: bool
    lag1_correlation: float | None = None


class Covariance(Record):
    """Parameters, estimated initial values as `u(0)` and field weights as `D#3`: all that a prediction needs."""

    names: tuple[str, ...] = ()
    estimates: Array = _frozen_array([])
    matrix: tuple[Array, ...] = ()


class Optimum(Record):
    """A distinct place where seeds converged."""

    parameters: dict[str, float]
    log_likelihood: float
    seeds: int


class Profile(Record):
    values: Array
    deviance: Array
    """Twice the loss of log-likelihood at each value, on the scale on which `threshold` bounds the interval."""
    threshold: float


class Provenance(Record):
    """What is needed to repeat a fit."""

    model: Model
    data_sha256: str
    seed: int
    seeds: int
    """The number asked for, or the default. More may have run."""
    network: Literal["windows", "mlp"]
    device: str
    physics_weight: float | None = None
    """Where the fit was told to stop. None if the equations were imposed in full."""
    version: str


class Result(Record):
    verdict: Verdict
    warnings: tuple[FitWarning, ...] = ()
    parameters: dict[str, Estimate] = {}
    initial: dict[str, Estimate] = {}
    derived: dict[str, Estimate] = {}
    fields: dict[str, FieldEstimate] = {}
    trajectories: tuple[Trajectory, ...] = ()
    residuals: tuple[Residuals, ...] = ()
    noise: dict[str, NoiseLevel] = {}
    """By column."""
    correlation: dict[str, dict[str, float | None]] = {}
    covariance: Covariance = Covariance()
    optima: tuple[Optimum, ...] = ()
    """Best first."""
    profiles: dict[str, Profile] = {}
    readings: int
    rss: float | None = None
    log_likelihood: float | None = None
    aic: float | None = None
    bic: float | None = None
    equation_residual: float | None = None
    """Root mean square at fresh points, as a share of the equations' typical size."""
    seconds: float
    provenance: Provenance


class Simulation(Record):
    """A forward solve at the requested points. A prediction has bands; otherwise they have no width."""

    verdict: Verdict
    warnings: tuple[FitWarning, ...] = ()
    trajectories: tuple[Trajectory, ...] = ()
    """One for each experiment, on the requested points, with `observed` filled in for PDEs too."""
    readings: dict[str, Array] = {}
    """By column, trial data: the observed expression with noise added, at every experiment's points in turn."""
    equation_residual: float | None = None
    network: Literal["windows", "mlp"]
    device: str
    seconds: float

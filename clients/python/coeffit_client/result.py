"""What a fit or a forward solve returns. A figure that does not exist is None, or NaN in an array: null in JSON."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from coeffit_client.frames import Columns, stacked
from coeffit_client.model.schema import Model, NoiseKind, spread_name

if TYPE_CHECKING:
    from pandas import DataFrame


def _frozen_array(values: ArrayLike) -> NDArray[np.float64]:
    array = np.array(values, dtype=np.float64)
    array.flags.writeable = False
    return array


def _with_infinity(values: NDArray[np.float64]) -> list[Any]:
    """JSON has no number for the time `inf`. This is protobuf's spelling, which Python and JavaScript both parse."""
    listed: list[Any] = values.tolist()
    for index in np.flatnonzero(values == np.inf):
        listed[index] = "Infinity"
    return listed


Array = Annotated[
    NDArray[np.float64],
    PlainValidator(_frozen_array),
    PlainSerializer(np.ndarray.tolist, return_type=list[float], when_used="json"),
]
Coordinates = Annotated[
    NDArray[np.float64],
    PlainValidator(_frozen_array),
    PlainSerializer(_with_infinity, return_type=list[Any], when_used="json"),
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
    "search_incomplete",
    "uneven_noise",
    "accumulating_noise",
    "unresolved_field",
    "unknown_noise",
    "indistinguishable",
]
StopReason = Literal["converged", "behind", "stalled", "diverged", "out_of_time"]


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

    def columns(self, name: str, *, bands: bool = True, seeds: bool = True) -> Columns:
        return [
            (name, self.estimate),
            *([(f"{name}_low", self.lower), (f"{name}_high", self.upper)] if bands else []),
            *([(f"{name}_seed_spread", self.seed_spread)] if seeds else []),
        ]


class FieldEstimate(Band):
    grid: dict[str, Array]


class Trajectory(Record):
    experiment: str
    origin: str | None = None
    """Where times were counted from a timestamp, that timestamp in ISO 8601."""
    grid: dict[str, Coordinates]
    """Each coordinate as a flat list, as long as every curve. The time `inf` is that of the final steady state."""
    states: dict[str, Band]
    observed: dict[str, Band] = {}
    """By column, the observed expression along the grid. ODEs only."""
    equation_residual: dict[str, Array] = {}
    """By state, how far its equation is from holding along the grid, as a share of the equation's typical size."""
    branch: dict[str, float] = {}
    """By algebraic state, a code for the root that it follows. A prediction keeps to it."""
    labels: dict[str, str] = {}
    """By parameter, for those with `per` that have one label throughout the experiment."""

    @property
    def curves(self) -> dict[str, Band]:
        """The states, and then what is observed. A column named as a state is listed only if it differs from it."""
        curves = dict(self.states)
        for name, band in self.observed.items():
            if name not in self.states:
                curves[name] = band
            elif not np.array_equal(band.estimate, self.states[name].estimate, equal_nan=True):
                curves[f"{name}_observed"] = band
        return curves

    def columns(self, *, bands: bool = True, seeds: bool = True) -> Columns:
        curves = (one for name, band in self.curves.items() for one in band.columns(name, bands=bands, seeds=seeds))
        return [*self.grid.items(), *curves, ("experiment", self.experiment)]


class Residuals(Record):
    """One column of one experiment, reading by reading."""

    experiment: str
    column: str
    grid: dict[str, Coordinates]
    lines: tuple[int, ...]
    observed: Array
    fitted: Array
    residual: Array
    """Observed minus fitted, of logarithms for lognormal noise. NaN for a censored reading."""
    standardised: Array

    def columns(self) -> Columns:
        figures = ((name, getattr(self, name)) for name in ("observed", "fitted", "residual", "standardised"))
        origin = [("experiment", self.experiment), ("column", self.column), ("line", np.array(self.lines))]
        return [*self.grid.items(), *figures, *origin]


class NoiseLevel(Record):
    kind: NoiseKind
    sd: float | None
    """None for counts, and where each reading has its own."""
    estimated: bool
    lag1_correlation: float | None = None
    proportional: float | None = None
    """Of combined noise, b in sd² = a² + (b·fit)². `sd` is then a."""


class LocalCovariance(Record):
    """One experiment's own unknowns. Each row runs over the shared unknowns, and then over these."""

    names: tuple[str, ...]
    estimates: Array
    matrix: tuple[Array, ...]


class Covariance(Record):
    """Parameters, estimated initial values as `u(0)` and field weights as `D#3`: all that a prediction needs.

    A refined field's weights are B-spline coefficients, whose knots are every fourth point of its grid.
    """

    names: tuple[str, ...] = ()
    estimates: Array = _frozen_array([])
    matrix: tuple[Array, ...] = ()
    quantile: float = 0.0
    """Half the width of a 95% band, in standard errors."""
    by_experiment: tuple[LocalCovariance, ...] = ()
    """Only with hundreds of unknowns from many experiments. The fields above then hold the shared ones alone."""


class Optimum(Record):
    """A distinct place where seeds converged."""

    parameters: dict[str, float]
    log_likelihood: float
    seeds: int


class SearchStart(Record):
    log_likelihood: float | None
    """None where it stopped before the equations held."""
    stopped: StopReason


class Search(Record):
    starts: int
    """The seeds, the starts by shooting, and those that were tried on purpose."""
    reached_best: int
    """Of the starts by shooting, only the independent ones count."""
    stops: tuple[SearchStart, ...]


class Profile(Record):
    values: Array
    deviance: Array
    """Twice the loss of log-likelihood at each value, on the scale on which `threshold` bounds the interval."""
    threshold: float


class Individual(Record):
    """One experiment's own value of a parameter that varies: the mode of its distribution, given the readings."""

    estimate: float
    stderr: float
    shrinkage: float
    """The share of the population's variance that is left: 0 if its readings fix it, and 1 if they say nothing."""


class Candidate(Record):
    """A set of optional parameters, fitted without a penalty."""

    kept: tuple[str, ...]
    log_likelihood: float
    bic: float


class PathPoint(Record):
    penalty: float
    """As a share of the least that sets every optional parameter to zero."""
    estimates: dict[str, float]


class Selection(Record):
    kept: tuple[str, ...]
    dropped: tuple[str, ...]
    path: tuple[PathPoint, ...]
    """The L1 path, from the largest penalty down."""
    candidates: tuple[Candidate, ...]
    """The chosen set and the runners-up, by BIC."""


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
    effort: float | None = None
    """None for the default."""
    version: str


class Result(Record):
    verdict: Verdict
    warnings: tuple[FitWarning, ...] = ()
    parameters: dict[str, Estimate] = {}
    initial: dict[str, Estimate] = {}
    derived: dict[str, Estimate] = {}
    variation: dict[str, Estimate] = {}
    """By parameter that varies, the standard deviation between experiments: of the logarithm, if it is lognormal."""
    individuals: dict[str, Individual] = {}
    """Named as `k[experiment]`."""
    selection: Selection | None = None
    fields: dict[str, FieldEstimate] = {}
    trajectories: tuple[Trajectory, ...] = ()
    residuals: tuple[Residuals, ...] = ()
    noise: dict[str, NoiseLevel] = {}
    """By column."""
    correlation: dict[str, dict[str, float | None]] = {}
    covariance: Covariance = Covariance()
    optima: tuple[Optimum, ...] = ()
    """Best first."""
    search: Search | None = None
    profiles: dict[str, Profile] = {}
    readings: int
    rss: float | None = None
    log_likelihood: float | None = None
    aic: float | None = None
    bic: float | None = None
    equation_residual: float | None = None
    """Root mean square at fresh points, as a share of the equations' typical size."""
    seconds: float
    notes: tuple[str, ...] = ()
    """How the data were read, and every row that was left out."""
    provenance: Provenance

    @property
    def estimates(self) -> dict[str, Estimate]:
        """Parameters, their spreads as `sd(k)`, derived quantities, and estimated initial values as `u(start)`."""
        spreads = {spread_name(name): found for name, found in self.variation.items()}
        starts = {f"{name}(start)": found for name, found in self.initial.items()}
        return self.parameters | spreads | self.derived | starts

    def estimates_frame(self) -> "DataFrame":
        """A row for each of `estimates`, by name."""
        found = self.estimates.values()
        figures = {
            "estimate": [one.estimate for one in found],
            "stderr": [one.stderr for one in found],
            "low": [one.interval[0] for one in found],
            "high": [one.interval[1] for one in found],
            "seed_spread": [one.seed_spread for one in found],
            "stderr_iid": [one.stderr_iid for one in found],
        }
        columns: Columns = [
            ("name", list(self.estimates)),
            *((name, np.array(values, dtype=np.float64)) for name, values in figures.items()),
            ("identifiable", [one.identifiable for one in found]),
        ]
        if (model := self.provenance.model).units:
            columns.append(("unit", [model.unit_of(name) or "" for name in self.estimates]))
        return stacked([columns]).set_index("name")

    def individuals_frame(self) -> "DataFrame":
        """A row for each experiment's own value of each parameter that varies."""
        names = [name.removesuffix("]").partition("[") for name in self.individuals]
        found = self.individuals.values()
        figures = ((key, np.array([getattr(one, key) for one in found])) for key in Individual.model_fields)
        return stacked([[("experiment", [one[2] for one in names]), ("name", [one[0] for one in names]), *figures]])

    def trajectories_frame(self) -> "DataFrame":
        """A row for each grid point of each experiment: every curve with its band."""
        return stacked(trajectory.columns() for trajectory in self.trajectories)

    def residuals_frame(self) -> "DataFrame":
        """A row for each reading."""
        return stacked(series.columns() for series in self.residuals)

    def fields_frame(self) -> "DataFrame":
        """A row for each grid point of each field. A field's columns are empty in the rows of another."""
        return stacked([*field.grid.items(), *field.columns(name)] for name, field in self.fields.items())

    # Python and Jupyter look for these on the class, so they alone reach forward to the reports.

    def __repr__(self) -> str:
        from coeffit_client.report import display

        return display.result_text(self)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        from coeffit_client.report import display

        return display.result_html(self)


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

    def trajectories_frame(self, *, bands: bool = True) -> "DataFrame":
        """A row for each point of each experiment."""
        return stacked(trajectory.columns(bands=bands, seeds=False) for trajectory in self.trajectories)

    def _repr_html_(self) -> str:
        from coeffit_client.report import display

        return display.simulation_html(self)

from coeffit_client.v1 import model_pb2 as _model_pb2
from coeffit_client.v1 import spec_pb2 as _spec_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    VERDICT_UNSPECIFIED: _ClassVar[Verdict]
    VERDICT_OK: _ClassVar[Verdict]
    VERDICT_CAUTION: _ClassVar[Verdict]
    VERDICT_FAILED: _ClassVar[Verdict]

class WarningCode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    WARNING_CODE_UNSPECIFIED: _ClassVar[WarningCode]
    WARNING_CODE_NOT_CONVERGED: _ClassVar[WarningCode]
    WARNING_CODE_UNIDENTIFIABLE: _ClassVar[WarningCode]
    WARNING_CODE_MULTIPLE_OPTIMA: _ClassVar[WarningCode]
    WARNING_CODE_AT_BOUND: _ClassVar[WarningCode]
    WARNING_CODE_CORRELATED_RESIDUALS: _ClassVar[WarningCode]
    WARNING_CODE_MODEL_MISFIT: _ClassVar[WarningCode]
    WARNING_CODE_OUTLIERS: _ClassVar[WarningCode]
    WARNING_CODE_RELAXED_PHYSICS: _ClassVar[WarningCode]
    WARNING_CODE_SEARCH_INCOMPLETE: _ClassVar[WarningCode]
    WARNING_CODE_UNEVEN_NOISE: _ClassVar[WarningCode]
    WARNING_CODE_ACCUMULATING_NOISE: _ClassVar[WarningCode]
    WARNING_CODE_UNRESOLVED_FIELD: _ClassVar[WarningCode]
    WARNING_CODE_UNKNOWN_NOISE: _ClassVar[WarningCode]
    WARNING_CODE_INDISTINGUISHABLE: _ClassVar[WarningCode]

class StopReason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STOP_REASON_UNSPECIFIED: _ClassVar[StopReason]
    STOP_REASON_CONVERGED: _ClassVar[StopReason]
    STOP_REASON_BEHIND: _ClassVar[StopReason]
    STOP_REASON_STALLED: _ClassVar[StopReason]
    STOP_REASON_DIVERGED: _ClassVar[StopReason]
    STOP_REASON_OUT_OF_TIME: _ClassVar[StopReason]
VERDICT_UNSPECIFIED: Verdict
VERDICT_OK: Verdict
VERDICT_CAUTION: Verdict
VERDICT_FAILED: Verdict
WARNING_CODE_UNSPECIFIED: WarningCode
WARNING_CODE_NOT_CONVERGED: WarningCode
WARNING_CODE_UNIDENTIFIABLE: WarningCode
WARNING_CODE_MULTIPLE_OPTIMA: WarningCode
WARNING_CODE_AT_BOUND: WarningCode
WARNING_CODE_CORRELATED_RESIDUALS: WarningCode
WARNING_CODE_MODEL_MISFIT: WarningCode
WARNING_CODE_OUTLIERS: WarningCode
WARNING_CODE_RELAXED_PHYSICS: WarningCode
WARNING_CODE_SEARCH_INCOMPLETE: WarningCode
WARNING_CODE_UNEVEN_NOISE: WarningCode
WARNING_CODE_ACCUMULATING_NOISE: WarningCode
WARNING_CODE_UNRESOLVED_FIELD: WarningCode
WARNING_CODE_UNKNOWN_NOISE: WarningCode
WARNING_CODE_INDISTINGUISHABLE: WarningCode
STOP_REASON_UNSPECIFIED: StopReason
STOP_REASON_CONVERGED: StopReason
STOP_REASON_BEHIND: StopReason
STOP_REASON_STALLED: StopReason
STOP_REASON_DIVERGED: StopReason
STOP_REASON_OUT_OF_TIME: StopReason

class Result(_message.Message):
    __slots__ = ("verdict", "warnings", "parameters", "initial", "derived", "fields", "trajectories", "residuals", "noise", "correlation", "covariance", "optima", "profiles", "readings", "rss", "log_likelihood", "aic", "bic", "equation_residual", "seconds", "provenance", "notes", "search", "variation", "individuals", "selection")
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    INITIAL_FIELD_NUMBER: _ClassVar[int]
    DERIVED_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    TRAJECTORIES_FIELD_NUMBER: _ClassVar[int]
    RESIDUALS_FIELD_NUMBER: _ClassVar[int]
    NOISE_FIELD_NUMBER: _ClassVar[int]
    CORRELATION_FIELD_NUMBER: _ClassVar[int]
    COVARIANCE_FIELD_NUMBER: _ClassVar[int]
    OPTIMA_FIELD_NUMBER: _ClassVar[int]
    PROFILES_FIELD_NUMBER: _ClassVar[int]
    READINGS_FIELD_NUMBER: _ClassVar[int]
    RSS_FIELD_NUMBER: _ClassVar[int]
    LOG_LIKELIHOOD_FIELD_NUMBER: _ClassVar[int]
    AIC_FIELD_NUMBER: _ClassVar[int]
    BIC_FIELD_NUMBER: _ClassVar[int]
    EQUATION_RESIDUAL_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    PROVENANCE_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    SEARCH_FIELD_NUMBER: _ClassVar[int]
    VARIATION_FIELD_NUMBER: _ClassVar[int]
    INDIVIDUALS_FIELD_NUMBER: _ClassVar[int]
    SELECTION_FIELD_NUMBER: _ClassVar[int]
    verdict: Verdict
    warnings: _containers.RepeatedCompositeFieldContainer[Warning]
    parameters: _containers.RepeatedCompositeFieldContainer[Estimate]
    initial: _containers.RepeatedCompositeFieldContainer[Estimate]
    derived: _containers.RepeatedCompositeFieldContainer[Estimate]
    fields: _containers.RepeatedCompositeFieldContainer[FieldEstimate]
    trajectories: _containers.RepeatedCompositeFieldContainer[Trajectory]
    residuals: _containers.RepeatedCompositeFieldContainer[Residuals]
    noise: _containers.RepeatedCompositeFieldContainer[NoiseLevel]
    correlation: _containers.RepeatedCompositeFieldContainer[Correlations]
    covariance: Covariance
    optima: _containers.RepeatedCompositeFieldContainer[Optimum]
    profiles: _containers.RepeatedCompositeFieldContainer[Profile]
    readings: int
    rss: float
    log_likelihood: float
    aic: float
    bic: float
    equation_residual: float
    seconds: float
    provenance: Provenance
    notes: _containers.RepeatedScalarFieldContainer[str]
    search: Search
    variation: _containers.RepeatedCompositeFieldContainer[Estimate]
    individuals: _containers.RepeatedCompositeFieldContainer[Individual]
    selection: Selection
    def __init__(self, verdict: _Optional[_Union[Verdict, str]] = ..., warnings: _Optional[_Iterable[_Union[Warning, _Mapping]]] = ..., parameters: _Optional[_Iterable[_Union[Estimate, _Mapping]]] = ..., initial: _Optional[_Iterable[_Union[Estimate, _Mapping]]] = ..., derived: _Optional[_Iterable[_Union[Estimate, _Mapping]]] = ..., fields: _Optional[_Iterable[_Union[FieldEstimate, _Mapping]]] = ..., trajectories: _Optional[_Iterable[_Union[Trajectory, _Mapping]]] = ..., residuals: _Optional[_Iterable[_Union[Residuals, _Mapping]]] = ..., noise: _Optional[_Iterable[_Union[NoiseLevel, _Mapping]]] = ..., correlation: _Optional[_Iterable[_Union[Correlations, _Mapping]]] = ..., covariance: _Optional[_Union[Covariance, _Mapping]] = ..., optima: _Optional[_Iterable[_Union[Optimum, _Mapping]]] = ..., profiles: _Optional[_Iterable[_Union[Profile, _Mapping]]] = ..., readings: _Optional[int] = ..., rss: _Optional[float] = ..., log_likelihood: _Optional[float] = ..., aic: _Optional[float] = ..., bic: _Optional[float] = ..., equation_residual: _Optional[float] = ..., seconds: _Optional[float] = ..., provenance: _Optional[_Union[Provenance, _Mapping]] = ..., notes: _Optional[_Iterable[str]] = ..., search: _Optional[_Union[Search, _Mapping]] = ..., variation: _Optional[_Iterable[_Union[Estimate, _Mapping]]] = ..., individuals: _Optional[_Iterable[_Union[Individual, _Mapping]]] = ..., selection: _Optional[_Union[Selection, _Mapping]] = ...) -> None: ...

class Individual(_message.Message):
    __slots__ = ("name", "estimate", "stderr", "shrinkage")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ESTIMATE_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    SHRINKAGE_FIELD_NUMBER: _ClassVar[int]
    name: str
    estimate: float
    stderr: float
    shrinkage: float
    def __init__(self, name: _Optional[str] = ..., estimate: _Optional[float] = ..., stderr: _Optional[float] = ..., shrinkage: _Optional[float] = ...) -> None: ...

class Selection(_message.Message):
    __slots__ = ("kept", "dropped", "path", "candidates")
    KEPT_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    kept: _containers.RepeatedScalarFieldContainer[str]
    dropped: _containers.RepeatedScalarFieldContainer[str]
    path: _containers.RepeatedCompositeFieldContainer[PathPoint]
    candidates: _containers.RepeatedCompositeFieldContainer[Candidate]
    def __init__(self, kept: _Optional[_Iterable[str]] = ..., dropped: _Optional[_Iterable[str]] = ..., path: _Optional[_Iterable[_Union[PathPoint, _Mapping]]] = ..., candidates: _Optional[_Iterable[_Union[Candidate, _Mapping]]] = ...) -> None: ...

class PathPoint(_message.Message):
    __slots__ = ("penalty", "estimates")
    PENALTY_FIELD_NUMBER: _ClassVar[int]
    ESTIMATES_FIELD_NUMBER: _ClassVar[int]
    penalty: float
    estimates: _containers.RepeatedCompositeFieldContainer[_model_pb2.Number]
    def __init__(self, penalty: _Optional[float] = ..., estimates: _Optional[_Iterable[_Union[_model_pb2.Number, _Mapping]]] = ...) -> None: ...

class Candidate(_message.Message):
    __slots__ = ("kept", "log_likelihood", "bic")
    KEPT_FIELD_NUMBER: _ClassVar[int]
    LOG_LIKELIHOOD_FIELD_NUMBER: _ClassVar[int]
    BIC_FIELD_NUMBER: _ClassVar[int]
    kept: _containers.RepeatedScalarFieldContainer[str]
    log_likelihood: float
    bic: float
    def __init__(self, kept: _Optional[_Iterable[str]] = ..., log_likelihood: _Optional[float] = ..., bic: _Optional[float] = ...) -> None: ...

class Simulation(_message.Message):
    __slots__ = ("verdict", "warnings", "trajectories", "readings", "equation_residual", "network", "device", "seconds")
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    TRAJECTORIES_FIELD_NUMBER: _ClassVar[int]
    READINGS_FIELD_NUMBER: _ClassVar[int]
    EQUATION_RESIDUAL_FIELD_NUMBER: _ClassVar[int]
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    verdict: Verdict
    warnings: _containers.RepeatedCompositeFieldContainer[Warning]
    trajectories: _containers.RepeatedCompositeFieldContainer[Trajectory]
    readings: _containers.RepeatedCompositeFieldContainer[Series]
    equation_residual: float
    network: _spec_pb2.Network
    device: str
    seconds: float
    def __init__(self, verdict: _Optional[_Union[Verdict, str]] = ..., warnings: _Optional[_Iterable[_Union[Warning, _Mapping]]] = ..., trajectories: _Optional[_Iterable[_Union[Trajectory, _Mapping]]] = ..., readings: _Optional[_Iterable[_Union[Series, _Mapping]]] = ..., equation_residual: _Optional[float] = ..., network: _Optional[_Union[_spec_pb2.Network, str]] = ..., device: _Optional[str] = ..., seconds: _Optional[float] = ...) -> None: ...

class Warning(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: WarningCode
    message: str
    def __init__(self, code: _Optional[_Union[WarningCode, str]] = ..., message: _Optional[str] = ...) -> None: ...

class Estimate(_message.Message):
    __slots__ = ("name", "estimate", "stderr", "stderr_iid", "interval", "seed_spread", "seed_estimates", "identifiable")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ESTIMATE_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    STDERR_IID_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    SEED_SPREAD_FIELD_NUMBER: _ClassVar[int]
    SEED_ESTIMATES_FIELD_NUMBER: _ClassVar[int]
    IDENTIFIABLE_FIELD_NUMBER: _ClassVar[int]
    name: str
    estimate: float
    stderr: float
    stderr_iid: float
    interval: Interval
    seed_spread: float
    seed_estimates: _containers.RepeatedScalarFieldContainer[float]
    identifiable: bool
    def __init__(self, name: _Optional[str] = ..., estimate: _Optional[float] = ..., stderr: _Optional[float] = ..., stderr_iid: _Optional[float] = ..., interval: _Optional[_Union[Interval, _Mapping]] = ..., seed_spread: _Optional[float] = ..., seed_estimates: _Optional[_Iterable[float]] = ..., identifiable: bool = ...) -> None: ...

class Interval(_message.Message):
    __slots__ = ("low", "high")
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    low: float
    high: float
    def __init__(self, low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...

class Series(_message.Message):
    __slots__ = ("name", "values")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    name: str
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, name: _Optional[str] = ..., values: _Optional[_Iterable[float]] = ...) -> None: ...

class Band(_message.Message):
    __slots__ = ("name", "estimate", "lower", "upper", "seed_spread")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ESTIMATE_FIELD_NUMBER: _ClassVar[int]
    LOWER_FIELD_NUMBER: _ClassVar[int]
    UPPER_FIELD_NUMBER: _ClassVar[int]
    SEED_SPREAD_FIELD_NUMBER: _ClassVar[int]
    name: str
    estimate: _containers.RepeatedScalarFieldContainer[float]
    lower: _containers.RepeatedScalarFieldContainer[float]
    upper: _containers.RepeatedScalarFieldContainer[float]
    seed_spread: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, name: _Optional[str] = ..., estimate: _Optional[_Iterable[float]] = ..., lower: _Optional[_Iterable[float]] = ..., upper: _Optional[_Iterable[float]] = ..., seed_spread: _Optional[_Iterable[float]] = ...) -> None: ...

class FieldEstimate(_message.Message):
    __slots__ = ("name", "estimate", "lower", "upper", "seed_spread", "grid")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ESTIMATE_FIELD_NUMBER: _ClassVar[int]
    LOWER_FIELD_NUMBER: _ClassVar[int]
    UPPER_FIELD_NUMBER: _ClassVar[int]
    SEED_SPREAD_FIELD_NUMBER: _ClassVar[int]
    GRID_FIELD_NUMBER: _ClassVar[int]
    name: str
    estimate: _containers.RepeatedScalarFieldContainer[float]
    lower: _containers.RepeatedScalarFieldContainer[float]
    upper: _containers.RepeatedScalarFieldContainer[float]
    seed_spread: _containers.RepeatedScalarFieldContainer[float]
    grid: _containers.RepeatedCompositeFieldContainer[Series]
    def __init__(self, name: _Optional[str] = ..., estimate: _Optional[_Iterable[float]] = ..., lower: _Optional[_Iterable[float]] = ..., upper: _Optional[_Iterable[float]] = ..., seed_spread: _Optional[_Iterable[float]] = ..., grid: _Optional[_Iterable[_Union[Series, _Mapping]]] = ...) -> None: ...

class Trajectory(_message.Message):
    __slots__ = ("experiment", "grid", "states", "observed", "equation_residual", "origin", "labels", "branch")
    EXPERIMENT_FIELD_NUMBER: _ClassVar[int]
    GRID_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_FIELD_NUMBER: _ClassVar[int]
    EQUATION_RESIDUAL_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    experiment: str
    grid: _containers.RepeatedCompositeFieldContainer[Series]
    states: _containers.RepeatedCompositeFieldContainer[Band]
    observed: _containers.RepeatedCompositeFieldContainer[Band]
    equation_residual: _containers.RepeatedCompositeFieldContainer[Series]
    origin: str
    labels: _containers.RepeatedCompositeFieldContainer[_model_pb2.Expression]
    branch: _containers.RepeatedCompositeFieldContainer[_model_pb2.Number]
    def __init__(self, experiment: _Optional[str] = ..., grid: _Optional[_Iterable[_Union[Series, _Mapping]]] = ..., states: _Optional[_Iterable[_Union[Band, _Mapping]]] = ..., observed: _Optional[_Iterable[_Union[Band, _Mapping]]] = ..., equation_residual: _Optional[_Iterable[_Union[Series, _Mapping]]] = ..., origin: _Optional[str] = ..., labels: _Optional[_Iterable[_Union[_model_pb2.Expression, _Mapping]]] = ..., branch: _Optional[_Iterable[_Union[_model_pb2.Number, _Mapping]]] = ...) -> None: ...

class Residuals(_message.Message):
    __slots__ = ("experiment", "column", "grid", "lines", "observed", "fitted", "residual", "standardised")
    EXPERIMENT_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    GRID_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_FIELD_NUMBER: _ClassVar[int]
    FITTED_FIELD_NUMBER: _ClassVar[int]
    RESIDUAL_FIELD_NUMBER: _ClassVar[int]
    STANDARDISED_FIELD_NUMBER: _ClassVar[int]
    experiment: str
    column: str
    grid: _containers.RepeatedCompositeFieldContainer[Series]
    lines: _containers.RepeatedScalarFieldContainer[int]
    observed: _containers.RepeatedScalarFieldContainer[float]
    fitted: _containers.RepeatedScalarFieldContainer[float]
    residual: _containers.RepeatedScalarFieldContainer[float]
    standardised: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, experiment: _Optional[str] = ..., column: _Optional[str] = ..., grid: _Optional[_Iterable[_Union[Series, _Mapping]]] = ..., lines: _Optional[_Iterable[int]] = ..., observed: _Optional[_Iterable[float]] = ..., fitted: _Optional[_Iterable[float]] = ..., residual: _Optional[_Iterable[float]] = ..., standardised: _Optional[_Iterable[float]] = ...) -> None: ...

class NoiseLevel(_message.Message):
    __slots__ = ("name", "kind", "sd", "estimated", "lag1_correlation", "proportional")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    SD_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_FIELD_NUMBER: _ClassVar[int]
    LAG1_CORRELATION_FIELD_NUMBER: _ClassVar[int]
    PROPORTIONAL_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: _model_pb2.NoiseKind
    sd: float
    estimated: bool
    lag1_correlation: float
    proportional: float
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[_Union[_model_pb2.NoiseKind, str]] = ..., sd: _Optional[float] = ..., estimated: bool = ..., lag1_correlation: _Optional[float] = ..., proportional: _Optional[float] = ...) -> None: ...

class Correlations(_message.Message):
    __slots__ = ("name", "values")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    name: str
    values: _containers.RepeatedCompositeFieldContainer[_model_pb2.Number]
    def __init__(self, name: _Optional[str] = ..., values: _Optional[_Iterable[_Union[_model_pb2.Number, _Mapping]]] = ...) -> None: ...

class Covariance(_message.Message):
    __slots__ = ("names", "estimates", "matrix", "quantile", "by_experiment")
    class Row(_message.Message):
        __slots__ = ("values",)
        VALUES_FIELD_NUMBER: _ClassVar[int]
        values: _containers.RepeatedScalarFieldContainer[float]
        def __init__(self, values: _Optional[_Iterable[float]] = ...) -> None: ...
    class Own(_message.Message):
        __slots__ = ("names", "estimates", "matrix")
        NAMES_FIELD_NUMBER: _ClassVar[int]
        ESTIMATES_FIELD_NUMBER: _ClassVar[int]
        MATRIX_FIELD_NUMBER: _ClassVar[int]
        names: _containers.RepeatedScalarFieldContainer[str]
        estimates: _containers.RepeatedScalarFieldContainer[float]
        matrix: _containers.RepeatedCompositeFieldContainer[Covariance.Row]
        def __init__(self, names: _Optional[_Iterable[str]] = ..., estimates: _Optional[_Iterable[float]] = ..., matrix: _Optional[_Iterable[_Union[Covariance.Row, _Mapping]]] = ...) -> None: ...
    NAMES_FIELD_NUMBER: _ClassVar[int]
    ESTIMATES_FIELD_NUMBER: _ClassVar[int]
    MATRIX_FIELD_NUMBER: _ClassVar[int]
    QUANTILE_FIELD_NUMBER: _ClassVar[int]
    BY_EXPERIMENT_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    estimates: _containers.RepeatedScalarFieldContainer[float]
    matrix: _containers.RepeatedCompositeFieldContainer[Covariance.Row]
    quantile: float
    by_experiment: _containers.RepeatedCompositeFieldContainer[Covariance.Own]
    def __init__(self, names: _Optional[_Iterable[str]] = ..., estimates: _Optional[_Iterable[float]] = ..., matrix: _Optional[_Iterable[_Union[Covariance.Row, _Mapping]]] = ..., quantile: _Optional[float] = ..., by_experiment: _Optional[_Iterable[_Union[Covariance.Own, _Mapping]]] = ...) -> None: ...

class Optimum(_message.Message):
    __slots__ = ("parameters", "log_likelihood", "seeds")
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    LOG_LIKELIHOOD_FIELD_NUMBER: _ClassVar[int]
    SEEDS_FIELD_NUMBER: _ClassVar[int]
    parameters: _containers.RepeatedCompositeFieldContainer[_model_pb2.Number]
    log_likelihood: float
    seeds: int
    def __init__(self, parameters: _Optional[_Iterable[_Union[_model_pb2.Number, _Mapping]]] = ..., log_likelihood: _Optional[float] = ..., seeds: _Optional[int] = ...) -> None: ...

class Search(_message.Message):
    __slots__ = ("starts", "reached_best", "stops")
    STARTS_FIELD_NUMBER: _ClassVar[int]
    REACHED_BEST_FIELD_NUMBER: _ClassVar[int]
    STOPS_FIELD_NUMBER: _ClassVar[int]
    starts: int
    reached_best: int
    stops: _containers.RepeatedCompositeFieldContainer[SearchStart]
    def __init__(self, starts: _Optional[int] = ..., reached_best: _Optional[int] = ..., stops: _Optional[_Iterable[_Union[SearchStart, _Mapping]]] = ...) -> None: ...

class SearchStart(_message.Message):
    __slots__ = ("log_likelihood", "stopped")
    LOG_LIKELIHOOD_FIELD_NUMBER: _ClassVar[int]
    STOPPED_FIELD_NUMBER: _ClassVar[int]
    log_likelihood: float
    stopped: StopReason
    def __init__(self, log_likelihood: _Optional[float] = ..., stopped: _Optional[_Union[StopReason, str]] = ...) -> None: ...

class Profile(_message.Message):
    __slots__ = ("name", "values", "deviance", "threshold")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    DEVIANCE_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    name: str
    values: _containers.RepeatedScalarFieldContainer[float]
    deviance: _containers.RepeatedScalarFieldContainer[float]
    threshold: float
    def __init__(self, name: _Optional[str] = ..., values: _Optional[_Iterable[float]] = ..., deviance: _Optional[_Iterable[float]] = ..., threshold: _Optional[float] = ...) -> None: ...

class Provenance(_message.Message):
    __slots__ = ("model", "data_sha256", "seed", "seeds", "network", "device", "physics_weight", "version", "effort")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    DATA_SHA256_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    SEEDS_FIELD_NUMBER: _ClassVar[int]
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    PHYSICS_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    EFFORT_FIELD_NUMBER: _ClassVar[int]
    model: _model_pb2.Model
    data_sha256: str
    seed: int
    seeds: int
    network: _spec_pb2.Network
    device: str
    physics_weight: float
    version: str
    effort: float
    def __init__(self, model: _Optional[_Union[_model_pb2.Model, _Mapping]] = ..., data_sha256: _Optional[str] = ..., seed: _Optional[int] = ..., seeds: _Optional[int] = ..., network: _Optional[_Union[_spec_pb2.Network, str]] = ..., device: _Optional[str] = ..., physics_weight: _Optional[float] = ..., version: _Optional[str] = ..., effort: _Optional[float] = ...) -> None: ...

from coeffit_client.v1 import model_pb2 as _model_pb2
from coeffit_client.v1 import result_pb2 as _result_pb2
from coeffit_client.v1 import spec_pb2 as _spec_pb2
from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import empty_pb2 as _empty_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FitState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FIT_STATE_UNSPECIFIED: _ClassVar[FitState]
    FIT_STATE_QUEUED: _ClassVar[FitState]
    FIT_STATE_RUNNING: _ClassVar[FitState]
    FIT_STATE_DONE: _ClassVar[FitState]
    FIT_STATE_ERROR: _ClassVar[FitState]
    FIT_STATE_CANCELLED: _ClassVar[FitState]
FIT_STATE_UNSPECIFIED: FitState
FIT_STATE_QUEUED: FitState
FIT_STATE_RUNNING: FitState
FIT_STATE_DONE: FitState
FIT_STATE_ERROR: FitState
FIT_STATE_CANCELLED: FitState

class Fit(_message.Message):
    __slots__ = ("id", "state", "name", "create_time", "end_time", "crashes", "stage", "fraction", "verdict", "error", "result", "labels")
    ID_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    END_TIME_FIELD_NUMBER: _ClassVar[int]
    CRASHES_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    FRACTION_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    id: str
    state: FitState
    name: str
    create_time: _timestamp_pb2.Timestamp
    end_time: _timestamp_pb2.Timestamp
    crashes: int
    stage: str
    fraction: float
    verdict: _result_pb2.Verdict
    error: Failure
    result: _result_pb2.Result
    labels: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, id: _Optional[str] = ..., state: _Optional[_Union[FitState, str]] = ..., name: _Optional[str] = ..., create_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., end_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., crashes: _Optional[int] = ..., stage: _Optional[str] = ..., fraction: _Optional[float] = ..., verdict: _Optional[_Union[_result_pb2.Verdict, str]] = ..., error: _Optional[_Union[Failure, _Mapping]] = ..., result: _Optional[_Union[_result_pb2.Result, _Mapping]] = ..., labels: _Optional[_Iterable[str]] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("message", "violations")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    VIOLATIONS_FIELD_NUMBER: _ClassVar[int]
    message: str
    violations: _containers.RepeatedCompositeFieldContainer[Violation]
    def __init__(self, message: _Optional[str] = ..., violations: _Optional[_Iterable[_Union[Violation, _Mapping]]] = ...) -> None: ...

class Violation(_message.Message):
    __slots__ = ("where", "message")
    WHERE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    where: str
    message: str
    def __init__(self, where: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class CreateFitRequest(_message.Message):
    __slots__ = ("spec", "request_id", "labels")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    spec: _spec_pb2.FitSpec
    request_id: str
    labels: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, spec: _Optional[_Union[_spec_pb2.FitSpec, _Mapping]] = ..., request_id: _Optional[str] = ..., labels: _Optional[_Iterable[str]] = ...) -> None: ...

class BatchCreateFitsRequest(_message.Message):
    __slots__ = ("requests",)
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[CreateFitRequest]
    def __init__(self, requests: _Optional[_Iterable[_Union[CreateFitRequest, _Mapping]]] = ...) -> None: ...

class BatchCreateFitsResponse(_message.Message):
    __slots__ = ("fits",)
    FITS_FIELD_NUMBER: _ClassVar[int]
    fits: _containers.RepeatedCompositeFieldContainer[Fit]
    def __init__(self, fits: _Optional[_Iterable[_Union[Fit, _Mapping]]] = ...) -> None: ...

class GetFitRequest(_message.Message):
    __slots__ = ("id", "estimates_only")
    ID_FIELD_NUMBER: _ClassVar[int]
    ESTIMATES_ONLY_FIELD_NUMBER: _ClassVar[int]
    id: str
    estimates_only: bool
    def __init__(self, id: _Optional[str] = ..., estimates_only: bool = ...) -> None: ...

class WaitFitRequest(_message.Message):
    __slots__ = ("id", "estimates_only")
    ID_FIELD_NUMBER: _ClassVar[int]
    ESTIMATES_ONLY_FIELD_NUMBER: _ClassVar[int]
    id: str
    estimates_only: bool
    def __init__(self, id: _Optional[str] = ..., estimates_only: bool = ...) -> None: ...

class WaitFitsRequest(_message.Message):
    __slots__ = ("ids", "estimates_only")
    IDS_FIELD_NUMBER: _ClassVar[int]
    ESTIMATES_ONLY_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[str]
    estimates_only: bool
    def __init__(self, ids: _Optional[_Iterable[str]] = ..., estimates_only: bool = ...) -> None: ...

class WatchFitRequest(_message.Message):
    __slots__ = ("id", "estimates_only")
    ID_FIELD_NUMBER: _ClassVar[int]
    ESTIMATES_ONLY_FIELD_NUMBER: _ClassVar[int]
    id: str
    estimates_only: bool
    def __init__(self, id: _Optional[str] = ..., estimates_only: bool = ...) -> None: ...

class ListFitsRequest(_message.Message):
    __slots__ = ("page_size", "page_token", "state", "labels", "name", "verdict", "older_than", "newer_than")
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    OLDER_THAN_FIELD_NUMBER: _ClassVar[int]
    NEWER_THAN_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    state: FitState
    labels: _containers.RepeatedScalarFieldContainer[str]
    name: str
    verdict: _result_pb2.Verdict
    older_than: _duration_pb2.Duration
    newer_than: _duration_pb2.Duration
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., state: _Optional[_Union[FitState, str]] = ..., labels: _Optional[_Iterable[str]] = ..., name: _Optional[str] = ..., verdict: _Optional[_Union[_result_pb2.Verdict, str]] = ..., older_than: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., newer_than: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class ListFitsResponse(_message.Message):
    __slots__ = ("fits", "next_page_token")
    FITS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    fits: _containers.RepeatedCompositeFieldContainer[Fit]
    next_page_token: str
    def __init__(self, fits: _Optional[_Iterable[_Union[Fit, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class CancelFitRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class BatchCancelFitsRequest(_message.Message):
    __slots__ = ("ids",)
    IDS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, ids: _Optional[_Iterable[str]] = ...) -> None: ...

class BatchCancelFitsResponse(_message.Message):
    __slots__ = ("ids",)
    IDS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, ids: _Optional[_Iterable[str]] = ...) -> None: ...

class DeleteFitRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class BatchDeleteFitsRequest(_message.Message):
    __slots__ = ("ids",)
    IDS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, ids: _Optional[_Iterable[str]] = ...) -> None: ...

class BatchDeleteFitsResponse(_message.Message):
    __slots__ = ("ids",)
    IDS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, ids: _Optional[_Iterable[str]] = ...) -> None: ...

class ValidateFitRequest(_message.Message):
    __slots__ = ("spec",)
    SPEC_FIELD_NUMBER: _ClassVar[int]
    spec: _spec_pb2.FitSpec
    def __init__(self, spec: _Optional[_Union[_spec_pb2.FitSpec, _Mapping]] = ...) -> None: ...

class ValidateFitResponse(_message.Message):
    __slots__ = ("notes",)
    NOTES_FIELD_NUMBER: _ClassVar[int]
    notes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, notes: _Optional[_Iterable[str]] = ...) -> None: ...

class ListTemplatesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListTemplatesResponse(_message.Message):
    __slots__ = ("templates",)
    TEMPLATES_FIELD_NUMBER: _ClassVar[int]
    templates: _containers.RepeatedCompositeFieldContainer[Template]
    def __init__(self, templates: _Optional[_Iterable[_Union[Template, _Mapping]]] = ...) -> None: ...

class Template(_message.Message):
    __slots__ = ("name", "model")
    NAME_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    name: str
    model: _model_pb2.Model
    def __init__(self, name: _Optional[str] = ..., model: _Optional[_Union[_model_pb2.Model, _Mapping]] = ...) -> None: ...

class SimulateRequest(_message.Message):
    __slots__ = ("spec",)
    SPEC_FIELD_NUMBER: _ClassVar[int]
    spec: _spec_pb2.SimulationSpec
    def __init__(self, spec: _Optional[_Union[_spec_pb2.SimulationSpec, _Mapping]] = ...) -> None: ...

class PredictRequest(_message.Message):
    __slots__ = ("spec", "fit_id", "result")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    FIT_ID_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    spec: _spec_pb2.SimulationSpec
    fit_id: str
    result: _result_pb2.Result
    def __init__(self, spec: _Optional[_Union[_spec_pb2.SimulationSpec, _Mapping]] = ..., fit_id: _Optional[str] = ..., result: _Optional[_Union[_result_pb2.Result, _Mapping]] = ...) -> None: ...

class ScoreRequest(_message.Message):
    __slots__ = ("spec", "fit_id", "result")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    FIT_ID_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    spec: _spec_pb2.SimulationSpec
    fit_id: str
    result: _result_pb2.Result
    def __init__(self, spec: _Optional[_Union[_spec_pb2.SimulationSpec, _Mapping]] = ..., fit_id: _Optional[str] = ..., result: _Optional[_Union[_result_pb2.Result, _Mapping]] = ...) -> None: ...

class ScoreResponse(_message.Message):
    __slots__ = ("verdict", "warnings", "log_likelihood", "rms", "covered", "readings", "residuals", "seconds", "notes", "refitted")
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    LOG_LIKELIHOOD_FIELD_NUMBER: _ClassVar[int]
    RMS_FIELD_NUMBER: _ClassVar[int]
    COVERED_FIELD_NUMBER: _ClassVar[int]
    READINGS_FIELD_NUMBER: _ClassVar[int]
    RESIDUALS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    REFITTED_FIELD_NUMBER: _ClassVar[int]
    verdict: _result_pb2.Verdict
    warnings: _containers.RepeatedCompositeFieldContainer[_result_pb2.Warning]
    log_likelihood: float
    rms: _containers.RepeatedCompositeFieldContainer[_model_pb2.Number]
    covered: float
    readings: int
    residuals: _containers.RepeatedCompositeFieldContainer[ScoredSeries]
    seconds: float
    notes: _containers.RepeatedScalarFieldContainer[str]
    refitted: _containers.RepeatedCompositeFieldContainer[_result_pb2.Estimate]
    def __init__(self, verdict: _Optional[_Union[_result_pb2.Verdict, str]] = ..., warnings: _Optional[_Iterable[_Union[_result_pb2.Warning, _Mapping]]] = ..., log_likelihood: _Optional[float] = ..., rms: _Optional[_Iterable[_Union[_model_pb2.Number, _Mapping]]] = ..., covered: _Optional[float] = ..., readings: _Optional[int] = ..., residuals: _Optional[_Iterable[_Union[ScoredSeries, _Mapping]]] = ..., seconds: _Optional[float] = ..., notes: _Optional[_Iterable[str]] = ..., refitted: _Optional[_Iterable[_Union[_result_pb2.Estimate, _Mapping]]] = ...) -> None: ...

class ScoredSeries(_message.Message):
    __slots__ = ("experiment", "column", "grid", "lines", "observed", "fitted", "residual", "standardised", "lower", "upper")
    EXPERIMENT_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    GRID_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_FIELD_NUMBER: _ClassVar[int]
    FITTED_FIELD_NUMBER: _ClassVar[int]
    RESIDUAL_FIELD_NUMBER: _ClassVar[int]
    STANDARDISED_FIELD_NUMBER: _ClassVar[int]
    LOWER_FIELD_NUMBER: _ClassVar[int]
    UPPER_FIELD_NUMBER: _ClassVar[int]
    experiment: str
    column: str
    grid: _containers.RepeatedCompositeFieldContainer[_result_pb2.Series]
    lines: _containers.RepeatedScalarFieldContainer[int]
    observed: _containers.RepeatedScalarFieldContainer[float]
    fitted: _containers.RepeatedScalarFieldContainer[float]
    residual: _containers.RepeatedScalarFieldContainer[float]
    standardised: _containers.RepeatedScalarFieldContainer[float]
    lower: _containers.RepeatedScalarFieldContainer[float]
    upper: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, experiment: _Optional[str] = ..., column: _Optional[str] = ..., grid: _Optional[_Iterable[_Union[_result_pb2.Series, _Mapping]]] = ..., lines: _Optional[_Iterable[int]] = ..., observed: _Optional[_Iterable[float]] = ..., fitted: _Optional[_Iterable[float]] = ..., residual: _Optional[_Iterable[float]] = ..., standardised: _Optional[_Iterable[float]] = ..., lower: _Optional[_Iterable[float]] = ..., upper: _Optional[_Iterable[float]] = ...) -> None: ...

class CompareRequest(_message.Message):
    __slots__ = ("fits",)
    FITS_FIELD_NUMBER: _ClassVar[int]
    fits: _containers.RepeatedCompositeFieldContainer[ComparedFit]
    def __init__(self, fits: _Optional[_Iterable[_Union[ComparedFit, _Mapping]]] = ...) -> None: ...

class ComparedFit(_message.Message):
    __slots__ = ("name", "fit_id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FIT_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    fit_id: str
    def __init__(self, name: _Optional[str] = ..., fit_id: _Optional[str] = ...) -> None: ...

class CompareResponse(_message.Message):
    __slots__ = ("verdict", "warnings", "best", "models", "readings", "seconds")
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    BEST_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    READINGS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    verdict: _result_pb2.Verdict
    warnings: _containers.RepeatedCompositeFieldContainer[_result_pb2.Warning]
    best: str
    models: _containers.RepeatedCompositeFieldContainer[RankedModel]
    readings: int
    seconds: float
    def __init__(self, verdict: _Optional[_Union[_result_pb2.Verdict, str]] = ..., warnings: _Optional[_Iterable[_Union[_result_pb2.Warning, _Mapping]]] = ..., best: _Optional[str] = ..., models: _Optional[_Iterable[_Union[RankedModel, _Mapping]]] = ..., readings: _Optional[int] = ..., seconds: _Optional[float] = ...) -> None: ...

class RankedModel(_message.Message):
    __slots__ = ("name", "verdict", "warnings", "unknowns", "log_likelihood", "aic", "aicc", "bic", "weight", "estimates", "residuals")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    UNKNOWNS_FIELD_NUMBER: _ClassVar[int]
    LOG_LIKELIHOOD_FIELD_NUMBER: _ClassVar[int]
    AIC_FIELD_NUMBER: _ClassVar[int]
    AICC_FIELD_NUMBER: _ClassVar[int]
    BIC_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    ESTIMATES_FIELD_NUMBER: _ClassVar[int]
    RESIDUALS_FIELD_NUMBER: _ClassVar[int]
    name: str
    verdict: _result_pb2.Verdict
    warnings: _containers.RepeatedCompositeFieldContainer[_result_pb2.Warning]
    unknowns: float
    log_likelihood: float
    aic: float
    aicc: float
    bic: float
    weight: float
    estimates: _containers.RepeatedCompositeFieldContainer[_result_pb2.Estimate]
    residuals: _containers.RepeatedCompositeFieldContainer[_result_pb2.Residuals]
    def __init__(self, name: _Optional[str] = ..., verdict: _Optional[_Union[_result_pb2.Verdict, str]] = ..., warnings: _Optional[_Iterable[_Union[_result_pb2.Warning, _Mapping]]] = ..., unknowns: _Optional[float] = ..., log_likelihood: _Optional[float] = ..., aic: _Optional[float] = ..., aicc: _Optional[float] = ..., bic: _Optional[float] = ..., weight: _Optional[float] = ..., estimates: _Optional[_Iterable[_Union[_result_pb2.Estimate, _Mapping]]] = ..., residuals: _Optional[_Iterable[_Union[_result_pb2.Residuals, _Mapping]]] = ...) -> None: ...

class DesignRequest(_message.Message):
    __slots__ = ("spec", "fit_id", "result", "pick", "target", "sensors")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    FIT_ID_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    PICK_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    SENSORS_FIELD_NUMBER: _ClassVar[int]
    spec: _spec_pb2.SimulationSpec
    fit_id: str
    result: _result_pb2.Result
    pick: int
    target: str
    sensors: bool
    def __init__(self, spec: _Optional[_Union[_spec_pb2.SimulationSpec, _Mapping]] = ..., fit_id: _Optional[str] = ..., result: _Optional[_Union[_result_pb2.Result, _Mapping]] = ..., pick: _Optional[int] = ..., target: _Optional[str] = ..., sensors: bool = ...) -> None: ...

class DesignResponse(_message.Message):
    __slots__ = ("verdict", "warnings", "picks", "stderr", "stderr_before", "band_share", "candidates", "sensitivities", "seconds")
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    PICKS_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    STDERR_BEFORE_FIELD_NUMBER: _ClassVar[int]
    BAND_SHARE_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    SENSITIVITIES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    verdict: _result_pb2.Verdict
    warnings: _containers.RepeatedCompositeFieldContainer[_result_pb2.Warning]
    picks: _containers.RepeatedCompositeFieldContainer[Pick]
    stderr: _containers.RepeatedCompositeFieldContainer[_model_pb2.Number]
    stderr_before: _containers.RepeatedCompositeFieldContainer[_model_pb2.Number]
    band_share: _containers.RepeatedCompositeFieldContainer[_model_pb2.Number]
    candidates: _containers.RepeatedCompositeFieldContainer[_result_pb2.Series]
    sensitivities: _containers.RepeatedCompositeFieldContainer[_result_pb2.Series]
    seconds: float
    def __init__(self, verdict: _Optional[_Union[_result_pb2.Verdict, str]] = ..., warnings: _Optional[_Iterable[_Union[_result_pb2.Warning, _Mapping]]] = ..., picks: _Optional[_Iterable[_Union[Pick, _Mapping]]] = ..., stderr: _Optional[_Iterable[_Union[_model_pb2.Number, _Mapping]]] = ..., stderr_before: _Optional[_Iterable[_Union[_model_pb2.Number, _Mapping]]] = ..., band_share: _Optional[_Iterable[_Union[_model_pb2.Number, _Mapping]]] = ..., candidates: _Optional[_Iterable[_Union[_result_pb2.Series, _Mapping]]] = ..., sensitivities: _Optional[_Iterable[_Union[_result_pb2.Series, _Mapping]]] = ..., seconds: _Optional[float] = ...) -> None: ...

class Pick(_message.Message):
    __slots__ = ("coordinates", "experiment")
    COORDINATES_FIELD_NUMBER: _ClassVar[int]
    EXPERIMENT_FIELD_NUMBER: _ClassVar[int]
    coordinates: _containers.RepeatedCompositeFieldContainer[_model_pb2.Number]
    experiment: str
    def __init__(self, coordinates: _Optional[_Iterable[_Union[_model_pb2.Number, _Mapping]]] = ..., experiment: _Optional[str] = ...) -> None: ...

class BackupRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class BackupResponse(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...

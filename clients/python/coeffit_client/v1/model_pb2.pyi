from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Distribution(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DISTRIBUTION_UNSPECIFIED: _ClassVar[Distribution]
    DISTRIBUTION_NORMAL: _ClassVar[Distribution]
    DISTRIBUTION_LOGNORMAL: _ClassVar[Distribution]

class Scale(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SCALE_UNSPECIFIED: _ClassVar[Scale]
    SCALE_LINEAR: _ClassVar[Scale]
    SCALE_LOG: _ClassVar[Scale]

class Shape(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SHAPE_UNSPECIFIED: _ClassVar[Shape]
    SHAPE_INCREASING: _ClassVar[Shape]
    SHAPE_DECREASING: _ClassVar[Shape]
    SHAPE_STEPS: _ClassVar[Shape]

class TimeUnit(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TIME_UNIT_UNSPECIFIED: _ClassVar[TimeUnit]
    TIME_UNIT_S: _ClassVar[TimeUnit]
    TIME_UNIT_MIN: _ClassVar[TimeUnit]
    TIME_UNIT_H: _ClassVar[TimeUnit]
    TIME_UNIT_DAY: _ClassVar[TimeUnit]

class Geometry(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    GEOMETRY_UNSPECIFIED: _ClassVar[Geometry]
    GEOMETRY_SLAB: _ClassVar[Geometry]
    GEOMETRY_CYLINDER: _ClassVar[Geometry]
    GEOMETRY_SPHERE: _ClassVar[Geometry]

class Between(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    BETWEEN_UNSPECIFIED: _ClassVar[Between]
    BETWEEN_LINEAR: _ClassVar[Between]
    BETWEEN_HOLD: _ClassVar[Between]

class NoiseKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NOISE_KIND_UNSPECIFIED: _ClassVar[NoiseKind]
    NOISE_KIND_NORMAL: _ClassVar[NoiseKind]
    NOISE_KIND_LOGNORMAL: _ClassVar[NoiseKind]
    NOISE_KIND_STUDENT: _ClassVar[NoiseKind]
    NOISE_KIND_POISSON: _ClassVar[NoiseKind]
    NOISE_KIND_PROPORTIONAL: _ClassVar[NoiseKind]
    NOISE_KIND_COMBINED: _ClassVar[NoiseKind]
    NOISE_KIND_LAPLACE: _ClassVar[NoiseKind]
    NOISE_KIND_LOGLAPLACE: _ClassVar[NoiseKind]
DISTRIBUTION_UNSPECIFIED: Distribution
DISTRIBUTION_NORMAL: Distribution
DISTRIBUTION_LOGNORMAL: Distribution
SCALE_UNSPECIFIED: Scale
SCALE_LINEAR: Scale
SCALE_LOG: Scale
SHAPE_UNSPECIFIED: Shape
SHAPE_INCREASING: Shape
SHAPE_DECREASING: Shape
SHAPE_STEPS: Shape
TIME_UNIT_UNSPECIFIED: TimeUnit
TIME_UNIT_S: TimeUnit
TIME_UNIT_MIN: TimeUnit
TIME_UNIT_H: TimeUnit
TIME_UNIT_DAY: TimeUnit
GEOMETRY_UNSPECIFIED: Geometry
GEOMETRY_SLAB: Geometry
GEOMETRY_CYLINDER: Geometry
GEOMETRY_SPHERE: Geometry
BETWEEN_UNSPECIFIED: Between
BETWEEN_LINEAR: Between
BETWEEN_HOLD: Between
NOISE_KIND_UNSPECIFIED: NoiseKind
NOISE_KIND_NORMAL: NoiseKind
NOISE_KIND_LOGNORMAL: NoiseKind
NOISE_KIND_STUDENT: NoiseKind
NOISE_KIND_POISSON: NoiseKind
NOISE_KIND_PROPORTIONAL: NoiseKind
NOISE_KIND_COMBINED: NoiseKind
NOISE_KIND_LAPLACE: NoiseKind
NOISE_KIND_LOGLAPLACE: NoiseKind

class Model(_message.Message):
    __slots__ = ("description", "states", "equations", "define", "constants", "parameters", "fields", "tables", "derived", "time", "space", "geometry", "initial", "boundary", "inputs", "events", "observe", "noise", "experiments", "rows", "read", "history", "equilibrate", "equilibrate_with", "reset", "inside", "lumped", "contacts", "units")
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    EQUATIONS_FIELD_NUMBER: _ClassVar[int]
    DEFINE_FIELD_NUMBER: _ClassVar[int]
    CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    TABLES_FIELD_NUMBER: _ClassVar[int]
    DERIVED_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    SPACE_FIELD_NUMBER: _ClassVar[int]
    GEOMETRY_FIELD_NUMBER: _ClassVar[int]
    INITIAL_FIELD_NUMBER: _ClassVar[int]
    BOUNDARY_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    OBSERVE_FIELD_NUMBER: _ClassVar[int]
    NOISE_FIELD_NUMBER: _ClassVar[int]
    EXPERIMENTS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    EQUILIBRATE_FIELD_NUMBER: _ClassVar[int]
    EQUILIBRATE_WITH_FIELD_NUMBER: _ClassVar[int]
    RESET_FIELD_NUMBER: _ClassVar[int]
    INSIDE_FIELD_NUMBER: _ClassVar[int]
    LUMPED_FIELD_NUMBER: _ClassVar[int]
    CONTACTS_FIELD_NUMBER: _ClassVar[int]
    UNITS_FIELD_NUMBER: _ClassVar[int]
    description: str
    states: _containers.RepeatedScalarFieldContainer[str]
    equations: _containers.RepeatedScalarFieldContainer[str]
    define: _containers.RepeatedCompositeFieldContainer[Expression]
    constants: _containers.RepeatedCompositeFieldContainer[Constant]
    parameters: _containers.RepeatedCompositeFieldContainer[Parameter]
    fields: _containers.RepeatedCompositeFieldContainer[UnknownField]
    tables: _containers.RepeatedCompositeFieldContainer[KnownFunction]
    derived: _containers.RepeatedCompositeFieldContainer[Expression]
    time: Time
    space: _containers.RepeatedCompositeFieldContainer[Extent]
    geometry: Geometry
    initial: _containers.RepeatedCompositeFieldContainer[Initial]
    boundary: _containers.RepeatedCompositeFieldContainer[Boundary]
    inputs: _containers.RepeatedCompositeFieldContainer[Input]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    observe: _containers.RepeatedCompositeFieldContainer[Observe]
    noise: Noise
    experiments: Experiments
    rows: str
    read: Read
    history: _containers.RepeatedCompositeFieldContainer[Expression]
    equilibrate: bool
    equilibrate_with: _containers.RepeatedCompositeFieldContainer[Expression]
    reset: _containers.RepeatedCompositeFieldContainer[Expression]
    inside: str
    lumped: _containers.RepeatedScalarFieldContainer[str]
    contacts: _containers.RepeatedCompositeFieldContainer[Contact]
    units: _containers.RepeatedCompositeFieldContainer[Expression]
    def __init__(self, description: _Optional[str] = ..., states: _Optional[_Iterable[str]] = ..., equations: _Optional[_Iterable[str]] = ..., define: _Optional[_Iterable[_Union[Expression, _Mapping]]] = ..., constants: _Optional[_Iterable[_Union[Constant, _Mapping]]] = ..., parameters: _Optional[_Iterable[_Union[Parameter, _Mapping]]] = ..., fields: _Optional[_Iterable[_Union[UnknownField, _Mapping]]] = ..., tables: _Optional[_Iterable[_Union[KnownFunction, _Mapping]]] = ..., derived: _Optional[_Iterable[_Union[Expression, _Mapping]]] = ..., time: _Optional[_Union[Time, _Mapping]] = ..., space: _Optional[_Iterable[_Union[Extent, _Mapping]]] = ..., geometry: _Optional[_Union[Geometry, str]] = ..., initial: _Optional[_Iterable[_Union[Initial, _Mapping]]] = ..., boundary: _Optional[_Iterable[_Union[Boundary, _Mapping]]] = ..., inputs: _Optional[_Iterable[_Union[Input, _Mapping]]] = ..., events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., observe: _Optional[_Iterable[_Union[Observe, _Mapping]]] = ..., noise: _Optional[_Union[Noise, _Mapping]] = ..., experiments: _Optional[_Union[Experiments, _Mapping]] = ..., rows: _Optional[str] = ..., read: _Optional[_Union[Read, _Mapping]] = ..., history: _Optional[_Iterable[_Union[Expression, _Mapping]]] = ..., equilibrate: bool = ..., equilibrate_with: _Optional[_Iterable[_Union[Expression, _Mapping]]] = ..., reset: _Optional[_Iterable[_Union[Expression, _Mapping]]] = ..., inside: _Optional[str] = ..., lumped: _Optional[_Iterable[str]] = ..., contacts: _Optional[_Iterable[_Union[Contact, _Mapping]]] = ..., units: _Optional[_Iterable[_Union[Expression, _Mapping]]] = ...) -> None: ...

class Contact(_message.Message):
    __slots__ = ("at", "state", "resistance")
    AT_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    RESISTANCE_FIELD_NUMBER: _ClassVar[int]
    at: _containers.RepeatedCompositeFieldContainer[Number]
    state: str
    resistance: str
    def __init__(self, at: _Optional[_Iterable[_Union[Number, _Mapping]]] = ..., state: _Optional[str] = ..., resistance: _Optional[str] = ...) -> None: ...

class Number(_message.Message):
    __slots__ = ("name", "value")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: float
    def __init__(self, name: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...

class Expression(_message.Message):
    __slots__ = ("name", "value")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: str
    def __init__(self, name: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...

class Constant(_message.Message):
    __slots__ = ("name", "value", "column")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: float
    column: str
    def __init__(self, name: _Optional[str] = ..., value: _Optional[float] = ..., column: _Optional[str] = ...) -> None: ...

class Parameter(_message.Message):
    __slots__ = ("name", "guess", "min", "max", "per_experiment", "prior", "scale", "per", "varies", "optional")
    NAME_FIELD_NUMBER: _ClassVar[int]
    GUESS_FIELD_NUMBER: _ClassVar[int]
    MIN_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    PER_EXPERIMENT_FIELD_NUMBER: _ClassVar[int]
    PRIOR_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    PER_FIELD_NUMBER: _ClassVar[int]
    VARIES_FIELD_NUMBER: _ClassVar[int]
    OPTIONAL_FIELD_NUMBER: _ClassVar[int]
    name: str
    guess: float
    min: float
    max: float
    per_experiment: bool
    prior: Prior
    scale: Scale
    per: str
    varies: Distribution
    optional: bool
    def __init__(self, name: _Optional[str] = ..., guess: _Optional[float] = ..., min: _Optional[float] = ..., max: _Optional[float] = ..., per_experiment: bool = ..., prior: _Optional[_Union[Prior, _Mapping]] = ..., scale: _Optional[_Union[Scale, str]] = ..., per: _Optional[str] = ..., varies: _Optional[_Union[Distribution, str]] = ..., optional: bool = ...) -> None: ...

class Prior(_message.Message):
    __slots__ = ("normal", "lognormal", "laplace", "loglaplace", "scale")
    NORMAL_FIELD_NUMBER: _ClassVar[int]
    LOGNORMAL_FIELD_NUMBER: _ClassVar[int]
    LAPLACE_FIELD_NUMBER: _ClassVar[int]
    LOGLAPLACE_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    normal: _containers.RepeatedScalarFieldContainer[float]
    lognormal: _containers.RepeatedScalarFieldContainer[float]
    laplace: _containers.RepeatedScalarFieldContainer[float]
    loglaplace: _containers.RepeatedScalarFieldContainer[float]
    scale: Scale
    def __init__(self, normal: _Optional[_Iterable[float]] = ..., lognormal: _Optional[_Iterable[float]] = ..., laplace: _Optional[_Iterable[float]] = ..., loglaplace: _Optional[_Iterable[float]] = ..., scale: _Optional[_Union[Scale, str]] = ...) -> None: ...

class UnknownField(_message.Message):
    __slots__ = ("name", "of", "guess", "min", "max", "shape")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OF_FIELD_NUMBER: _ClassVar[int]
    GUESS_FIELD_NUMBER: _ClassVar[int]
    MIN_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    name: str
    of: _containers.RepeatedScalarFieldContainer[str]
    guess: float
    min: float
    max: float
    shape: Shape
    def __init__(self, name: _Optional[str] = ..., of: _Optional[_Iterable[str]] = ..., guess: _Optional[float] = ..., min: _Optional[float] = ..., max: _Optional[float] = ..., shape: _Optional[_Union[Shape, str]] = ...) -> None: ...

class KnownFunction(_message.Message):
    __slots__ = ("name", "x", "y")
    NAME_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    name: str
    x: _containers.RepeatedScalarFieldContainer[float]
    y: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, name: _Optional[str] = ..., x: _Optional[_Iterable[float]] = ..., y: _Optional[_Iterable[float]] = ...) -> None: ...

class Time(_message.Message):
    __slots__ = ("name", "column", "start", "end", "unit", "format", "zone", "step", "inputs")
    NAME_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    ZONE_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    column: str
    start: float
    end: float
    unit: TimeUnit
    format: str
    zone: str
    step: float
    inputs: Clock
    def __init__(self, name: _Optional[str] = ..., column: _Optional[str] = ..., start: _Optional[float] = ..., end: _Optional[float] = ..., unit: _Optional[_Union[TimeUnit, str]] = ..., format: _Optional[str] = ..., zone: _Optional[str] = ..., step: _Optional[float] = ..., inputs: _Optional[_Union[Clock, _Mapping]] = ...) -> None: ...

class Clock(_message.Message):
    __slots__ = ("column", "step", "format", "zone")
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    ZONE_FIELD_NUMBER: _ClassVar[int]
    column: str
    step: float
    format: str
    zone: str
    def __init__(self, column: _Optional[str] = ..., step: _Optional[float] = ..., format: _Optional[str] = ..., zone: _Optional[str] = ...) -> None: ...

class Extent(_message.Message):
    __slots__ = ("name", "low", "high")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    name: str
    low: float
    high: float
    def __init__(self, name: _Optional[str] = ..., low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...

class Initial(_message.Message):
    __slots__ = ("name", "value", "from_data")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    FROM_DATA_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: str
    from_data: bool
    def __init__(self, name: _Optional[str] = ..., value: _Optional[str] = ..., from_data: bool = ...) -> None: ...

class Boundary(_message.Message):
    __slots__ = ("at", "at_all", "holds", "periodic", "at_cut")
    AT_FIELD_NUMBER: _ClassVar[int]
    AT_ALL_FIELD_NUMBER: _ClassVar[int]
    HOLDS_FIELD_NUMBER: _ClassVar[int]
    PERIODIC_FIELD_NUMBER: _ClassVar[int]
    AT_CUT_FIELD_NUMBER: _ClassVar[int]
    at: _containers.RepeatedCompositeFieldContainer[Number]
    at_all: bool
    holds: str
    periodic: str
    at_cut: bool
    def __init__(self, at: _Optional[_Iterable[_Union[Number, _Mapping]]] = ..., at_all: bool = ..., holds: _Optional[str] = ..., periodic: _Optional[str] = ..., at_cut: bool = ...) -> None: ...

class Input(_message.Message):
    __slots__ = ("name", "column", "between", "rows")
    NAME_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    BETWEEN_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    name: str
    column: str
    between: Between
    rows: str
    def __init__(self, name: _Optional[str] = ..., column: _Optional[str] = ..., between: _Optional[_Union[Between, str]] = ..., rows: _Optional[str] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("at", "add", "set", "column", "add_state", "set_state", "rows", "rate", "rate_column", "duration", "duration_column", "lag", "lag_column")
    AT_FIELD_NUMBER: _ClassVar[int]
    ADD_FIELD_NUMBER: _ClassVar[int]
    SET_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    ADD_STATE_FIELD_NUMBER: _ClassVar[int]
    SET_STATE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    RATE_COLUMN_FIELD_NUMBER: _ClassVar[int]
    DURATION_FIELD_NUMBER: _ClassVar[int]
    DURATION_COLUMN_FIELD_NUMBER: _ClassVar[int]
    LAG_FIELD_NUMBER: _ClassVar[int]
    LAG_COLUMN_FIELD_NUMBER: _ClassVar[int]
    at: _containers.RepeatedScalarFieldContainer[float]
    add: _containers.RepeatedCompositeFieldContainer[Expression]
    set: _containers.RepeatedCompositeFieldContainer[Expression]
    column: str
    add_state: str
    set_state: str
    rows: str
    rate: str
    rate_column: str
    duration: str
    duration_column: str
    lag: str
    lag_column: str
    def __init__(self, at: _Optional[_Iterable[float]] = ..., add: _Optional[_Iterable[_Union[Expression, _Mapping]]] = ..., set: _Optional[_Iterable[_Union[Expression, _Mapping]]] = ..., column: _Optional[str] = ..., add_state: _Optional[str] = ..., set_state: _Optional[str] = ..., rows: _Optional[str] = ..., rate: _Optional[str] = ..., rate_column: _Optional[str] = ..., duration: _Optional[str] = ..., duration_column: _Optional[str] = ..., lag: _Optional[str] = ..., lag_column: _Optional[str] = ...) -> None: ...

class Observe(_message.Message):
    __slots__ = ("name", "of", "at", "noise", "optional", "column", "rows")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OF_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    NOISE_FIELD_NUMBER: _ClassVar[int]
    OPTIONAL_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    name: str
    of: str
    at: _containers.RepeatedCompositeFieldContainer[Number]
    noise: Noise
    optional: bool
    column: str
    rows: str
    def __init__(self, name: _Optional[str] = ..., of: _Optional[str] = ..., at: _Optional[_Iterable[_Union[Number, _Mapping]]] = ..., noise: _Optional[_Union[Noise, _Mapping]] = ..., optional: bool = ..., column: _Optional[str] = ..., rows: _Optional[str] = ...) -> None: ...

class Noise(_message.Message):
    __slots__ = ("kind", "sd", "sd_column", "sd_formula", "pooled", "limit", "df")
    KIND_FIELD_NUMBER: _ClassVar[int]
    SD_FIELD_NUMBER: _ClassVar[int]
    SD_COLUMN_FIELD_NUMBER: _ClassVar[int]
    SD_FORMULA_FIELD_NUMBER: _ClassVar[int]
    POOLED_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    DF_FIELD_NUMBER: _ClassVar[int]
    kind: NoiseKind
    sd: float
    sd_column: str
    sd_formula: str
    pooled: bool
    limit: float
    df: float
    def __init__(self, kind: _Optional[_Union[NoiseKind, str]] = ..., sd: _Optional[float] = ..., sd_column: _Optional[str] = ..., sd_formula: _Optional[str] = ..., pooled: bool = ..., limit: _Optional[float] = ..., df: _Optional[float] = ...) -> None: ...

class Experiments(_message.Message):
    __slots__ = ("by",)
    BY_FIELD_NUMBER: _ClassVar[int]
    by: str
    def __init__(self, by: _Optional[str] = ...) -> None: ...

class Read(_message.Message):
    __slots__ = ("delimiter", "decimal", "skip", "columns", "missing", "encoding", "sheet", "missing_by_column", "inputs")
    DELIMITER_FIELD_NUMBER: _ClassVar[int]
    DECIMAL_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    SHEET_FIELD_NUMBER: _ClassVar[int]
    MISSING_BY_COLUMN_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    delimiter: str
    decimal: str
    skip: int
    columns: _containers.RepeatedScalarFieldContainer[str]
    missing: _containers.RepeatedScalarFieldContainer[str]
    encoding: str
    sheet: str
    missing_by_column: _containers.RepeatedCompositeFieldContainer[Codes]
    inputs: Layout
    def __init__(self, delimiter: _Optional[str] = ..., decimal: _Optional[str] = ..., skip: _Optional[int] = ..., columns: _Optional[_Iterable[str]] = ..., missing: _Optional[_Iterable[str]] = ..., encoding: _Optional[str] = ..., sheet: _Optional[str] = ..., missing_by_column: _Optional[_Iterable[_Union[Codes, _Mapping]]] = ..., inputs: _Optional[_Union[Layout, _Mapping]] = ...) -> None: ...

class Layout(_message.Message):
    __slots__ = ("delimiter", "decimal", "skip", "columns", "missing", "encoding", "sheet", "missing_by_column")
    DELIMITER_FIELD_NUMBER: _ClassVar[int]
    DECIMAL_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    SHEET_FIELD_NUMBER: _ClassVar[int]
    MISSING_BY_COLUMN_FIELD_NUMBER: _ClassVar[int]
    delimiter: str
    decimal: str
    skip: int
    columns: _containers.RepeatedScalarFieldContainer[str]
    missing: _containers.RepeatedScalarFieldContainer[str]
    encoding: str
    sheet: str
    missing_by_column: _containers.RepeatedCompositeFieldContainer[Codes]
    def __init__(self, delimiter: _Optional[str] = ..., decimal: _Optional[str] = ..., skip: _Optional[int] = ..., columns: _Optional[_Iterable[str]] = ..., missing: _Optional[_Iterable[str]] = ..., encoding: _Optional[str] = ..., sheet: _Optional[str] = ..., missing_by_column: _Optional[_Iterable[_Union[Codes, _Mapping]]] = ...) -> None: ...

class Codes(_message.Message):
    __slots__ = ("name", "codes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CODES_FIELD_NUMBER: _ClassVar[int]
    name: str
    codes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., codes: _Optional[_Iterable[str]] = ...) -> None: ...

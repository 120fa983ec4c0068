from coeffit_client.v1 import model_pb2 as _model_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Network(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NETWORK_UNSPECIFIED: _ClassVar[Network]
    NETWORK_AUTO: _ClassVar[Network]
    NETWORK_WINDOWS: _ClassVar[Network]
    NETWORK_MLP: _ClassVar[Network]

class Device(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DEVICE_UNSPECIFIED: _ClassVar[Device]
    DEVICE_AUTO: _ClassVar[Device]
    DEVICE_CPU: _ClassVar[Device]
    DEVICE_CUDA: _ClassVar[Device]
NETWORK_UNSPECIFIED: Network
NETWORK_AUTO: Network
NETWORK_WINDOWS: Network
NETWORK_MLP: Network
DEVICE_UNSPECIFIED: Device
DEVICE_AUTO: Device
DEVICE_CPU: Device
DEVICE_CUDA: Device

class FitSpec(_message.Message):
    __slots__ = ("model", "template", "model_yaml", "tables", "options", "inputs")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    MODEL_YAML_FIELD_NUMBER: _ClassVar[int]
    TABLES_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    model: _model_pb2.Model
    template: str
    model_yaml: str
    tables: _containers.RepeatedCompositeFieldContainer[Table]
    options: FitOptions
    inputs: _containers.RepeatedCompositeFieldContainer[Table]
    def __init__(self, model: _Optional[_Union[_model_pb2.Model, _Mapping]] = ..., template: _Optional[str] = ..., model_yaml: _Optional[str] = ..., tables: _Optional[_Iterable[_Union[Table, _Mapping]]] = ..., options: _Optional[_Union[FitOptions, _Mapping]] = ..., inputs: _Optional[_Iterable[_Union[Table, _Mapping]]] = ...) -> None: ...

class SimulationSpec(_message.Message):
    __slots__ = ("model", "template", "model_yaml", "tables", "values", "noise", "options", "inputs", "new_run", "individuals")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    MODEL_YAML_FIELD_NUMBER: _ClassVar[int]
    TABLES_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    NOISE_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    NEW_RUN_FIELD_NUMBER: _ClassVar[int]
    INDIVIDUALS_FIELD_NUMBER: _ClassVar[int]
    model: _model_pb2.Model
    template: str
    model_yaml: str
    tables: _containers.RepeatedCompositeFieldContainer[Table]
    values: _containers.RepeatedCompositeFieldContainer[_model_pb2.Number]
    noise: float
    options: Options
    inputs: _containers.RepeatedCompositeFieldContainer[Table]
    new_run: bool
    individuals: int
    def __init__(self, model: _Optional[_Union[_model_pb2.Model, _Mapping]] = ..., template: _Optional[str] = ..., model_yaml: _Optional[str] = ..., tables: _Optional[_Iterable[_Union[Table, _Mapping]]] = ..., values: _Optional[_Iterable[_Union[_model_pb2.Number, _Mapping]]] = ..., noise: _Optional[float] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., inputs: _Optional[_Iterable[_Union[Table, _Mapping]]] = ..., new_run: bool = ..., individuals: _Optional[int] = ...) -> None: ...

class Table(_message.Message):
    __slots__ = ("name", "columns", "lines", "notes", "content")
    NAME_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    columns: _containers.RepeatedCompositeFieldContainer[Column]
    lines: _containers.RepeatedScalarFieldContainer[int]
    notes: _containers.RepeatedScalarFieldContainer[str]
    content: bytes
    def __init__(self, name: _Optional[str] = ..., columns: _Optional[_Iterable[_Union[Column, _Mapping]]] = ..., lines: _Optional[_Iterable[int]] = ..., notes: _Optional[_Iterable[str]] = ..., content: _Optional[bytes] = ...) -> None: ...

class Column(_message.Message):
    __slots__ = ("name", "numbers", "texts")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    numbers: _containers.RepeatedScalarFieldContainer[float]
    texts: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., numbers: _Optional[_Iterable[float]] = ..., texts: _Optional[_Iterable[str]] = ...) -> None: ...

class Options(_message.Message):
    __slots__ = ("seed", "network", "device", "time_limit")
    SEED_FIELD_NUMBER: _ClassVar[int]
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    TIME_LIMIT_FIELD_NUMBER: _ClassVar[int]
    seed: int
    network: Network
    device: Device
    time_limit: float
    def __init__(self, seed: _Optional[int] = ..., network: _Optional[_Union[Network, str]] = ..., device: _Optional[_Union[Device, str]] = ..., time_limit: _Optional[float] = ...) -> None: ...

class FitOptions(_message.Message):
    __slots__ = ("seed", "network", "device", "time_limit", "seeds", "profiles", "physics_weight", "effort", "select")
    SEED_FIELD_NUMBER: _ClassVar[int]
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    TIME_LIMIT_FIELD_NUMBER: _ClassVar[int]
    SEEDS_FIELD_NUMBER: _ClassVar[int]
    PROFILES_FIELD_NUMBER: _ClassVar[int]
    PHYSICS_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    EFFORT_FIELD_NUMBER: _ClassVar[int]
    SELECT_FIELD_NUMBER: _ClassVar[int]
    seed: int
    network: Network
    device: Device
    time_limit: float
    seeds: int
    profiles: bool
    physics_weight: float
    effort: float
    select: bool
    def __init__(self, seed: _Optional[int] = ..., network: _Optional[_Union[Network, str]] = ..., device: _Optional[_Union[Device, str]] = ..., time_limit: _Optional[float] = ..., seeds: _Optional[int] = ..., profiles: bool = ..., physics_weight: _Optional[float] = ..., effort: _Optional[float] = ..., select: bool = ...) -> None: ...

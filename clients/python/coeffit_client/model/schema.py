"""A model as its author wrote it: the keys of a model file, with expressions still as text."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

NoiseKind = Literal["normal", "lognormal", "student", "poisson"]
Geometry = Literal["slab", "cylinder", "sphere"]
Between = Literal["linear", "hold"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class FromColumn(Section):
    column: str


class Prior(Section):
    normal: tuple[float, float] | None = None
    lognormal: tuple[float, float] | None = None


class Parameter(Section):
    guess: float | None = None
    min: float | None = None
    max: float | None = None
    per_experiment: bool = False
    prior: Prior | None = None


class UnknownField(Section):
    of: tuple[str, ...]
    guess: float | None = None
    min: float | None = None
    max: float | None = None


class KnownFunction(Section):
    x: tuple[float, ...]
    y: tuple[float, ...]


class Time(Section):
    name: str = "t"
    column: str | None = None
    start: float | None = None
    end: float | None = None
    unit: Literal["s", "min", "h", "day"] | None = None
    format: str | None = None
    zone: str | None = None


class FromData(Section):
    """`{from: data}` in a model file."""


class Boundary(Section):
    at: dict[str, float] | Literal["all"] | None = None
    holds: str | None = None
    periodic: str | None = None


class Input(Section):
    column: str | None = None
    between: Between | None = None


class Event(Section):
    at: tuple[float, ...] = ()
    column: str | None = None
    add: dict[str, str] | str | None = None
    set: dict[str, str] | str | None = None


class Noise(Section):
    kind: NoiseKind | None = None
    sd: float | FromColumn | None = None
    pooled: bool | None = None
    limit: float | None = None
    df: float | None = None


class Observe(Section):
    of: str
    at: dict[str, float] = {}
    noise: Noise | None = None


class Experiments(Section):
    by: str


class Read(Section):
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    skip: int | None = None
    columns: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None


class Model(Section):
    description: str = ""
    states: tuple[str, ...]
    equations: tuple[str, ...]
    define: dict[str, str] = {}
    constants: dict[str, float | FromColumn] = {}
    parameters: dict[str, Parameter] = {}
    fields: dict[str, UnknownField] = {}
    tables: dict[str, KnownFunction] = {}
    derived: dict[str, str] = {}
    time: Time = Time()
    space: dict[str, tuple[float, float]] = {}
    geometry: Geometry | None = None
    initial: dict[str, str | FromData] = {}
    boundary: tuple[Boundary, ...] = ()
    inputs: dict[str, Input] = {}
    events: tuple[Event, ...] = ()
    observe: dict[str, Observe] = {}
    noise: Noise = Noise()
    experiments: Experiments | None = None
    rows: str | None = None
    read: Read = Read()

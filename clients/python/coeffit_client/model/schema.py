"""A model as its author wrote it: the keys of a model file, with expressions still as text.

Shorthands are written out as the keys are read. Checks that need a second key are left to `resolve`.
"""

# ruff: noqa: RUF012  (pydantic copies a mutable default for each instance)

import math
import sys
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_serializer, model_validator

from coeffit_client.model.forms import (
    MAPPING_NUMBER_OR_FORMULA,
    MAPPING_OR_SCALAR,
    AsFormula,
    AsMapping,
    AsScalar,
    Entries,
    Keyword,
    Lower,
    Name,
    Names,
    Number,
    OneOrMore,
    Positive,
    Section,
    Text,
    Upper,
    names_as_keys,
)
from coeffit_client.model.limits import MAX_DIMENSIONS, MAX_ENTRIES, MAX_FIELDS, MAX_PARAMETERS, MAX_POINTS, MAX_STATES

NoiseKind = Literal["normal", "lognormal", "student", "poisson", "proportional", "combined", "laplace", "loglaplace"]
Scale = Literal["linear", "log"]
Geometry = Literal["slab", "cylinder", "sphere"]
Distribution = Literal["normal", "lognormal"]
Between = Literal["linear", "hold"]
Shape = Literal["increasing", "decreasing", "steps"]
Position = Annotated[dict[Name, Number], Field(max_length=MAX_DIMENSIONS)]

# Positive bounds in this ratio say that a parameter's order of magnitude is unknown.
LOG_RANGE = 1e3


def spread_name(parameter: str) -> str:
    """What tables and `values` call the standard deviation of a parameter that varies, or of its logarithm."""
    return f"sd({parameter})"


class FromColumn(Section):
    column: Name


class Prior(Section):
    normal: tuple[Number, Positive] | None = None
    lognormal: tuple[Positive, Positive] | None = None
    laplace: tuple[Number, Positive] | None = None
    loglaplace: tuple[Positive, Positive] | None = None
    scale: Keyword[Scale] | None = None
    """With `log`, a normal or Laplace prior is a density of the logarithm, and not of the value."""

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if sum(pair is not None for pair in (self.normal, self.lognormal, self.laplace, self.loglaplace)) != 1:
            raise ValueError(
                "give one of `normal: [mean, sd]`, `lognormal: [median, sd_of_log]`, `laplace: [median, b]` and"
                " `loglaplace: [median, b_of_log]`."
            )
        if self.scale and (self.lognormal or self.loglaplace):
            raise ValueError("`scale` goes with `normal` and `laplace`. Take it out.")
        if self.loglaplace and self.loglaplace[1] >= 1:
            raise ValueError(
                "with a b of 1 or more, this density is highest at 0. Write `laplace: [log_of_median, b], scale: log`."
            )
        if self.scale == "log" and abs(self._pair[0]) > math.log(sys.float_info.max):
            raise ValueError("with `scale: log` the first number is a natural logarithm, and this one is out of range.")
        return self

    @property
    def _pair(self) -> tuple[float, float]:
        return next(filter(None, (self.normal, self.lognormal, self.laplace, self.loglaplace)))

    @property
    def is_log(self) -> bool:
        return bool(self.lognormal or self.loglaplace or self.scale == "log")

    @property
    def median(self) -> float:
        """Of the value."""
        return math.exp(self._pair[0]) if self.scale == "log" else self._pair[0]

    @property
    def width(self) -> float:
        """The sd or b, of logarithms where `is_log`."""
        return self._pair[1]


class Bounded(Section):
    guess: Number | None = None
    min: Lower = None
    max: Upper = None

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError(f"min ({self.min:g}) must be below max ({self.max:g}). A known value is a constant.")
        if self.guess is not None and self.min is not None and self.guess < self.min:
            raise ValueError(f"the guess ({self.guess:g}) is below min ({self.min:g}). Change one of them.")
        if self.guess is not None and self.max is not None and self.guess > self.max:
            raise ValueError(f"the guess ({self.guess:g}) is above max ({self.max:g}). Change one of them.")
        return self


class Parameter(Bounded):
    per_experiment: bool = False
    per: Name | None = None
    """A column of labels, each of which has a value of its own."""
    prior: Prior | None = None
    scale: Keyword[Scale] | None = None
    varies: Keyword[Distribution] | None = None
    """Between experiments, as a random effect. The other keys are then those of the typical value."""
    optional: bool = False
    """Whether `select` may set it to zero."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.prior and self.prior.is_log and self.max is not None and self.max <= 0:
            raise ValueError("this prior holds only positive values, which max rules out. Raise max.")
        if self.scale == "log" and (
            (self.min or 0) < 0 or any(v is not None and v <= 0 for v in (self.guess, self.max))
        ):
            raise ValueError("`scale: log` is for positive values. Make min, max and guess positive, or take it out.")
        if self.varies == "lognormal" and any(v is not None and v <= 0 for v in (self.guess, self.max)):
            raise ValueError(
                "`varies: lognormal` is for positive values. Make max and guess positive, or use `normal`."
            )
        if len(keys := [key for key in ("per", "per_experiment", "varies", "optional") if getattr(self, key)]) > 1:
            raise ValueError(f"it has both `{keys[0]}` and `{keys[1]}`. Keep one.")
        return self

    @property
    def is_individual(self) -> bool:
        """Whether each experiment has a value of its own."""
        return self.per_experiment or self.varies is not None

    @property
    def is_log(self) -> bool:
        """Whether it is searched in its logarithm."""
        if self.scale is None and self.min is not None and self.max is not None and self.min > 0:
            return round(self.max / self.min, 6) >= LOG_RANGE
        return self.scale == "log"


class UnknownField(Bounded):
    of: Annotated[Names, Field(min_length=1, max_length=MAX_DIMENSIONS + 1)]
    shape: Keyword[Shape] | None = None

    @model_validator(mode="after")
    def _has_one_argument_if_shaped(self) -> Self:
        if self.shape and len(self.of) > 1:
            raise ValueError(f"`shape` is for a field of one argument, and this has {len(self.of)}. Take it out.")
        return self


class KnownFunction(Section):
    x: tuple[Number, ...] = Field(min_length=2, max_length=MAX_POINTS)
    y: tuple[Number, ...] = Field(max_length=MAX_POINTS)

    @model_validator(mode="after")
    def _is_a_function(self) -> Self:
        if len(self.x) != len(self.y):
            raise ValueError(f"x has {len(self.x)} values and y has {len(self.y)}. Give one y for each x.")
        if len(set(self.x)) < len(self.x):
            raise ValueError("a value of x is listed twice. Give one y for each x.")
        return self


class Clock(Section):
    """Where a table's times are, and how they are written."""

    column: Name | None = None
    step: Positive | None = None
    format: Name | None = None
    zone: Name | None = None


class Time(Clock):
    name: Name = "t"
    start: Number | None = None
    end: Number | None = None
    unit: Keyword[Literal["s", "min", "h", "day"]] | None = None
    inputs: Clock | None = None
    """For tables of inputs, where it differs."""

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.start is not None and self.end is not None and self.start >= self.end:
            raise ValueError(f"start ({self.start:g}) must be before end ({self.end:g}). Change one of them.")
        return self


class FromData(Section):
    """`{from: data}` in a model file."""

    @classmethod
    def written_out(cls, value: Any) -> Any:
        if value and value != {"from": "data"}:
            raise ValueError("write an expression, or {from: data}.")
        return {}

    @model_serializer
    def _as_written(self) -> dict[str, str]:
        return {"from": "data"}


class Boundary(Section):
    at: Annotated[AsMapping[Position] | AsScalar[Keyword[Literal["all", "cut"]]], MAPPING_OR_SCALAR] | None = None
    holds: Text | None = None
    periodic: Name | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.at is not None, self.holds is not None) != (self.periodic is None,) * 2:
            raise ValueError("write {at: {x: 0}, holds: left = right}, or {periodic: x}.")
        return self


class Contact(Section):
    at: Position
    state: Name
    resistance: Text


class Input(Section):
    column: Name | None = None
    rows: Text | None = None
    between: Keyword[Between] | None = None

    @classmethod
    def written_out(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value


Changes = Annotated[AsMapping[Entries[Text]] | AsScalar[Name], MAPPING_OR_SCALAR]
Timing = Annotated[AsScalar[Text] | AsMapping[FromColumn], MAPPING_OR_SCALAR]


class Event(Section):
    at: Annotated[OneOrMore[Number], Field(max_length=MAX_POINTS)] = ()
    column: Name | None = None
    rows: Text | None = None
    add: Changes | None = None
    set: Changes | None = None
    rate: Timing | None = None
    duration: Timing | None = None
    lag: Timing | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if bool(self.at) == (self.column is not None):
            raise ValueError("say when it happens, with one of `at` and `column`.")
        if self.rows is not None and self.column is None:
            raise ValueError("`rows` chooses among the cells of a column. Add `column`, or take it out.")
        if not (self.add or self.set):
            raise ValueError("say what happens, with `add` or `set`.")
        if self.at and (isinstance(self.add, str) or isinstance(self.set, str)):
            raise ValueError("with `at`, give the amount too, as in `add: {state: 100}`.")
        if self.rate is not None and self.duration is not None:
            raise ValueError("the amount and one of `rate` and `duration` settle the other. Keep one.")
        if self.set and (self.rate is not None or self.duration is not None):
            raise ValueError("only what is added can run in at a `rate` or over a `duration`. Use `add`.")
        if self.at and any(isinstance(each, FromColumn) for each in (self.rate, self.duration, self.lag)):
            raise ValueError(
                "with `at`, there is no row to read a column in. Declare a constant as {column: C}, and use that."
            )
        return self


class Noise(Section):
    kind: Keyword[NoiseKind] | None = None
    sd: Annotated[AsScalar[Positive] | AsMapping[FromColumn] | AsFormula, MAPPING_NUMBER_OR_FORMULA] | None = None
    pooled: bool | None = None
    limit: Number | None = None
    df: Positive | None = None

    @classmethod
    def written_out(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value


class Observe(Section):
    of: Text
    column: Name | None = None
    rows: Text | None = None
    at: Position = {}
    noise: Noise | None = None
    optional: bool = False

    @classmethod
    def written_out(cls, value: Any) -> Any:
        return {"of": value} if isinstance(value, str) else value


class Experiments(Section):
    by: Name


Codes = Annotated[OneOrMore[Text], Field(max_length=MAX_STATES)]


class Layout(Section):
    """How a file is read."""

    delimiter: Name | None = None
    decimal: Literal[".", ","] | None = None
    skip: int | None = Field(default=None, ge=0, lt=2**31)
    columns: OneOrMore[Name] = Field(default=(), max_length=MAX_POINTS)
    missing: Annotated[AsScalar[Codes] | AsMapping[Entries[Codes]], MAPPING_OR_SCALAR] = ()
    """The codes for a missing value: in every column of readings or inputs, or by column."""
    encoding: Name | None = None
    sheet: Name | None = None


class Read(Layout):
    inputs: Layout | None = None
    """For files of inputs."""

    def for_inputs(self) -> "Read":
        """Another logger's file has a layout of its own. Only the codes for a missing value carry over."""
        own = self.inputs or Layout()
        return Read.model_validate(dict(own) | {"missing": own.missing or self.missing})


_empty_as_true = AfterValidator(lambda value: value == {} or value)


class Model(Section):
    description: Text = ""
    states: Annotated[Names, Field(min_length=1, max_length=MAX_STATES)]
    equations: Annotated[OneOrMore[Text], Field(max_length=MAX_STATES)]
    define: Entries[Text] = {}
    constants: Entries[Annotated[AsScalar[Number] | AsMapping[FromColumn], MAPPING_OR_SCALAR]] = {}
    parameters: Annotated[dict[Name, Parameter], Field(max_length=MAX_PARAMETERS), names_as_keys] = {}
    fields: Annotated[dict[Name, UnknownField], Field(max_length=MAX_FIELDS)] = {}
    tables: Annotated[dict[Name, KnownFunction], Field(max_length=MAX_STATES)] = {}
    derived: Entries[Text] = {}
    time: Time = Time()
    space: Annotated[dict[Name, tuple[Number, Number]], Field(max_length=MAX_DIMENSIONS)] = {}
    geometry: Keyword[Geometry] | None = None
    inside: Text | None = None
    lumped: Annotated[Names, Field(max_length=MAX_STATES)] = ()
    contacts: Annotated[OneOrMore[Contact], Field(max_length=MAX_STATES)] = ()
    initial: Entries[Annotated[AsScalar[Text] | AsMapping[FromData], MAPPING_OR_SCALAR]] = {}
    history: Entries[Text] = {}
    equilibrate: Annotated[AsScalar[bool] | AsMapping[Entries[Text]], MAPPING_OR_SCALAR, _empty_as_true] = False
    reset: Entries[Text] = {}
    boundary: Annotated[OneOrMore[Boundary], Field(max_length=MAX_ENTRIES)] = ()
    inputs: Annotated[Entries[Input], names_as_keys] = {}
    events: Annotated[OneOrMore[Event], Field(max_length=MAX_POINTS)] = ()
    observe: Entries[Observe] = {}
    noise: Noise = Noise()
    experiments: Experiments | None = None
    rows: Text | None = None
    read: Read = Read()
    units: Entries[Name] = {}

    @property
    def varying(self) -> dict[str, Distribution]:
        return {name: each.varies for name, each in self.parameters.items() if each.varies}

    def unit_of(self, name: str) -> str | None:
        """Of a name as results give it. A column that has none of its own has that of the state that it reads."""
        bare = name.partition("[")[0].removesuffix("(start)")
        measured = self.observe[bare].of.strip() if bare in self.observe else None
        is_time = bare == self.time.name
        return self.units.get(bare) or self.units.get(measured or "") or (self.time.unit if is_time else None)

    @classmethod
    def written_out(cls, value: Any) -> Any:
        """With one coordinate, `at: 10` stands for `at: {x: 10}`."""
        space = value.get("space") if isinstance(value, Mapping) else None
        if not isinstance(space, Mapping) or len(space) != 1:
            return value

        def placed(entry: Any) -> Any:
            at = entry.get("at") if isinstance(entry, Mapping) else None
            return (
                {**entry, "at": dict.fromkeys(space, at)}
                if isinstance(at, str | int | float) and str(at).lower() not in ("all", "cut")
                else entry
            )

        observe = value.get("observe")
        lists = {key: value[key] for key in ("boundary", "contacts") if key in value}
        return {
            **value,
            "observe": {key: placed(o) for key, o in observe.items()} if isinstance(observe, Mapping) else observe,
            **{key: list(map(placed, v)) if isinstance(v, list | tuple) else placed(v) for key, v in lists.items()},
        }

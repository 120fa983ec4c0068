"""A model once it is understood: checked, with every expression as a tree.

Shorthands and numeric constants are written into the trees, and `diff`, `laplacian` and `div` are multiplied out. The
symbols left are the time, coordinates, parameters, inputs, constants read from a column, and states and fields with
their derivatives.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from coeffit_client.model.balances import Balance, balances_of
from coeffit_client.model.layers import Layers
from coeffit_client.model.schema import FromColumn, FromData, Geometry, Model, NoiseKind
from coeffit_client.model.scope import radius_of
from coeffit_client.model.tree import Delayed, Expression, Integral, Symbol, symbols


@dataclass(frozen=True)
class Equation:
    left: Expression
    right: Expression


@dataclass(frozen=True)
class Condition:
    """An equation that holds on one face of the box."""

    coordinate: str
    side: Literal[0, 1]
    """0 at the coordinate's low end, 1 at its high end."""
    equation: Equation


@dataclass(frozen=True)
class Contact:
    """Across this plane the state's flux is continuous, and the state drops by the resistance times the flux."""

    state: str
    coordinate: str
    place: float
    resistance: Expression


@dataclass(frozen=True)
class NoiseModel:
    kind: NoiseKind
    sd: float | None
    sd_column: str | None
    df: float
    limit: float | None
    level: str | None
    """Names the estimated noise level; observations with one name share it. None where nothing is estimated."""
    formula: Expression | None = None
    """Its absolute value is the sd, or multiplies the one that is given."""
    columns: Mapping[Symbol, str] = field(default_factory=dict)
    """The formula's symbols that are read from each reading's own row."""
    terms: tuple[Symbol, ...] = ()
    """The formula's unknowns that its kind brings: b of proportional noise, or a² and b² of combined noise."""
    is_proportional: bool = False
    """Whether the formula is a share of the prediction."""

    @property
    def is_logarithmic(self) -> bool:
        """Whether errors and the sd are those of logarithms."""
        return self.kind in ("lognormal", "loglaplace")


@dataclass(frozen=True)
class NoiseParameter:
    """One that only sd formulas use. The model does not declare those of proportional and combined noise."""

    level: str
    is_amplitude: bool
    """Whether it is a size, as opposed to an exponent or a logarithm. It is then positive, unless `min` says not."""
    power: float
    """All the sds of its level grow c times if each such parameter grows c^power times. 0 where none would do that."""


@dataclass(frozen=True)
class Observation:
    column: str
    """The name that its results go by."""
    expression: Expression
    at: Mapping[str, float]
    noise: NoiseModel
    is_optional: bool = False
    """Whether the data may lack its column."""
    source: str = ""
    """The column of the data that holds its readings."""
    rows: str | None = None
    """The condition that its rows meet, where the column holds other readings too."""
    labels: tuple[tuple[str, str], ...] = ()
    """Columns, each with the label that its rows have there. Binding sets them, for parameters with `per`."""
    has_place: bool = True
    """False for what is the same all over a PDE's space, as a mean is. `at` is then the box's low corner."""


@dataclass(frozen=True)
class Change:
    """What an event does to one state, or to one derivative of it."""

    target: Symbol
    value: Expression
    """The value just after the event, in terms of the values just before it."""


@dataclass(frozen=True)
class Event:
    time: float
    changes: tuple[Change, ...]
    lag: Expression | None = None
    """It happens so much later, where that depends on a parameter. A known lag is part of `time`."""


@dataclass(frozen=True)
class Equilibration:
    """The run from the initial values to the steady state, before the start."""

    equations: tuple[Equation, ...]
    """With the values of `equilibrate` written in, as they are in `System.initial`."""
    reset: tuple[Change, ...]
    """What is then set anew, before any reading."""


AMOUNT = Symbol("<amount>")
"""Stands for the cell in a `ListedEvent`. No declared name can equal it."""


@dataclass(frozen=True)
class ListedEvent:
    """An event at each row that has an amount in a column. Binding turns it into plain events and infusions.

    One at times given in the model is bound likewise if it has a rate, a duration or a lag. Its column is empty.
    """

    column: str
    is_added: bool
    """Whether each change's value is added to its target, or replaces it."""
    changes: tuple[Change, ...]
    rows: str | None = None
    rate: Expression | FromColumn | None = None
    duration: Expression | FromColumn | None = None
    lag: Expression | FromColumn | None = None
    times: tuple[float, ...] = ()
    amount: float = 1.0
    """Both where there is no column."""

    @property
    def timing(self) -> dict[str, Expression | FromColumn]:
        """Those of the rate, the duration and the lag that it has."""
        keys = {"rate": self.rate, "duration": self.duration, "lag": self.lag}
        return {key: value for key, value in keys.items() if value is not None}

    @property
    def is_dose(self) -> bool:
        """Whether its table holds dosing records, as NONMEM reads them."""
        return self.column.upper() == "AMT"


@dataclass(frozen=True)
class System:
    model: Model
    """The source, which still gives parameters, fields, inputs and the box."""
    time: str
    """The name of the time variable."""
    orders: Mapping[str, int]
    """Each state's highest time derivative in the equations, in the order of `states`."""
    equations: tuple[Equation, ...]
    geometry: Geometry
    initial: Mapping[Symbol, Expression | FromData]
    conditions: tuple[Condition, ...]
    """As written, with `at: all` spread over the faces. Symmetry at a radius of 0 is implied, and not listed."""
    periodic: tuple[str, ...]
    observations: tuple[Observation, ...]
    """Without `observe`, one for each state; those with no column in the data go unused."""
    events: tuple[Event, ...]
    """Those at times given in the model."""
    derived: Mapping[str, Expression]
    listed_events: tuple[ListedEvent, ...] = ()
    layers: Layers | None = None
    """Where `equations` differentiate across walls, they hold only between them. This form holds everywhere."""
    history: Mapping[Symbol, Expression] = field(default_factory=dict)
    """Before the start, for those of the delayed states and inputs that the model says it of."""
    equilibration: Equilibration | None = None
    root_guesses: Mapping[Symbol, Expression] = field(default_factory=dict)
    """What `initial` gives for algebraic states. It only chooses among their roots."""
    noise_parameters: Mapping[str, NoiseParameter] = field(default_factory=dict)
    inside: Expression | None = None
    """1 in the body and 0 in the rest of the box."""
    cut_conditions: tuple[Equation, ...] = ()
    """On the edge that `inside` cuts."""
    contacts: tuple[Contact, ...] = ()
    integrals: Mapping[Symbol, Integral] = field(default_factory=dict)
    crosses_walls: bool = False
    """Whether `equations` differentiate across a wall that `layers` does not describe. `balances` then does."""

    def __hash__(self) -> int:
        """So that what is compiled from a system can be cached by it."""
        return hash(self.equations)

    @property
    def radius(self) -> str | None:
        return None if self.geometry == "slab" else radius_of(self.model.space)

    @property
    def weak_form_keys(self) -> list[str]:
        """What it has that only the weak form of its equations can state."""
        found = {
            "`inside`": self.inside,
            "`contacts`": self.contacts,
            "`lumped`": self.model.lumped,
            "`mean`, `integral` or `at`": self.integrals,
            "a wall at an unknown place, or in more than one dimension": self.crosses_walls,
        }
        return [name for name, value in found.items() if value]

    @cached_property
    def balances(self) -> tuple[Balance, ...] | str:
        """A PDE's equations as balance laws, or why they have no such form."""
        return balances_of(self.model)

    @cached_property
    def algebraic(self) -> tuple[Symbol, ...]:
        """The states of an ODE that have no derivative in the equations."""
        return () if self.model.space else tuple(Symbol(name) for name, order in self.orders.items() if not order)

    @cached_property
    def delays(self) -> tuple[Delayed, ...]:
        sides = (side for equation in self.equations for side in (equation.left, equation.right))
        used = symbols(*sides, *(observation.expression for observation in self.observations))
        return tuple(symbol for symbol in used if isinstance(symbol, Delayed))

    @cached_property
    def never_negative(self) -> Mapping[Expression, str]:
        """The lags, and the rates and durations of doses, each with what it is."""
        timings = (pair for event in self.listed_events for pair in event.timing.items())
        of_doses = {value: key for key, value in timings if not isinstance(value, FromColumn)}
        return {symbol.lag: "lag" for symbol in self.delays} | of_doses

    def sought(self, timing: Expression | FromColumn | None) -> Expression | None:
        """A dose's rate, duration or lag, if it depends on a parameter."""
        if isinstance(timing, Expression) and any(symbol.name in self.model.parameters for symbol in symbols(timing)):
            return timing
        return None

    @property
    def dose_events(self) -> list[ListedEvent]:
        return [event for event in self.listed_events if event.is_dose]

"""A model's names, and the reading of its expressions against them."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Literal

from coeffit_client.errors import InputError
from coeffit_client.model.calculus import ONE, ZERO, add, differentiate, mul
from coeffit_client.model.grammar import NAME, ExpressionError, Node, mark_derivatives, parse
from coeffit_client.model.jumps import crosses_wall
from coeffit_client.model.limits import (
    MAX_DEPTH,
    MAX_EXPANDED_SIZE,
    MAX_NAME_LENGTH,
    MAX_SPACE_ORDER,
    MAX_TIME_ORDER,
    MAX_TOTAL_LENGTH,
)
from coeffit_client.model.tree import Call, Curve, Expression, Integral, Number, Symbol, symbols, walk
from coeffit_client.model.wording import suggestion, symbol_text

Kind = Literal[
    "time", "coordinate", "state", "parameter", "field", "input", "constant", "shorthand", "table", "integral"
]
Value = Expression | tuple[Expression, ...]
"""A tuple is a vector, such as a gradient in two or three dimensions."""

_TOO_LARGE = (
    f"written out in full, the model has more than {MAX_EXPANDED_SIZE:,} terms, or is more than {MAX_DEPTH} operations"
    " deep. Simplify it, or make a shorthand that is used often a state."
)


@contextmanager
def at_key(where: str) -> Iterator[None]:
    """Report a fault in an expression at this key of the model."""
    try:
        yield
    except ExpressionError as error:
        raise InputError.at(where, str(error)) from None


def _spelling(name: str) -> str:
    """The micro sign and the Greek mu look the same, and so are one name."""
    return unicodedata.normalize("NFKC", name)


def radius_of(space: Collection[str]) -> str:
    """Which coordinate of a cylinder or a sphere is the radius."""
    return "r" if "r" in space else next(iter(space))


class Scope:
    """What each name stands for. It also holds a model to its limits, as its expressions are read."""

    def __init__(self, time: str = "t", box: Mapping[str, tuple[float, float]] = {}, radial_power: int = 0) -> None:
        self.time = time
        self.space = tuple(box)
        self.radial_power = radial_power
        """Areas grow as this power of the radius: 1 in a cylinder and 2 in a sphere."""
        self.radius = radius_of(box) if radial_power else None
        self.box = box
        self.integrals: dict[Symbol, Integral] = {}
        self.walls_crossed = 0
        """How many derivatives so far have been multiplied out across a wall, which holds only between walls."""
        self.kinds: dict[str, Kind] = {}
        self.arguments: dict[str, tuple[str, ...]] = {}
        """What each state, field and input is a function of."""
        self.values: dict[str, Value] = {}
        """Numeric constants, and the shorthands that have been expanded."""
        self.shorthands: dict[str, str] = {}
        self.curves: dict[str, Curve] = {}
        self.orders: dict[str, int] = {}
        """Each state's highest time derivative, once the equations have been read."""
        self._names: dict[str, str] = {}
        self._known: dict[Expression, Expression] = {}
        self._characters = 0
        self._nodes = 0

    @property
    def coordinates(self) -> tuple[str, ...]:
        return (self.time, *self.space)

    def declare(self, name: str, kind: Kind, where: str) -> None:
        if not re.fullmatch(NAME, name) or name.lower() == "not":
            raise InputError.at(where, f"`{name}` cannot be a name. Use letters, digits and _, and no digit first.")
        if earlier := self.find(name):
            remedy = "Rename it, or the time with `time: {name: ...}`." if earlier == self.time else "Keep one of them."
            raise InputError.at(where, f"`{name}` is declared twice, as {self.kinds[earlier]} and {kind}. {remedy}")
        self._names[_spelling(name)] = name
        self.kinds[name] = kind

    def find(self, name: str) -> str | None:
        """The name as it was declared."""
        return self._names.get(_spelling(name))

    def undeclared(self, name: str) -> ExpressionError:
        remedy = "Write exp(1) for Euler's number." if name == "e" else suggestion(name, [*self.kinds, "pi"])
        places = "An unknown goes under `parameters`, a known value under `constants`."
        return ExpressionError(f"`{name[:MAX_NAME_LENGTH]}` is not declared. {remedy} {places}")

    def parse(self, text: str) -> Node:
        self._characters += len(text)
        if self._characters > MAX_TOTAL_LENGTH:
            raise ExpressionError(
                f"the expressions have over {MAX_TOTAL_LENGTH:,} characters in all. Put what repeats under `define`."
            )
        return parse(mark_derivatives(text, self.coordinates, lambda name: self.find(name) is not None))

    def subscripted(self, name: str) -> tuple[str, list[str]] | None:
        """`u_xt` as the declared name `u` and its coordinates."""
        base, _, suffix = name.rpartition("_")
        by = re.findall("|".join(map(re.escape, sorted(self.coordinates, key=len, reverse=True))), suffix)
        declared = self.find(base)
        if declared and by and "".join(by) == suffix and self.kinds[declared] in ("state", "field", "shorthand"):
            return declared, by
        return None

    def derivative(self, expression: Expression, by: str) -> Expression:
        self.charge(expression)
        varying = {symbol for symbol in symbols(expression) if self._slope(symbol, by) != ZERO}
        kinds = ("coordinate", "parameter", "constant") if by in self.space else ()
        self.walls_crossed += crosses_wall(expression, varying, Symbol(by), lambda s: self.kinds[s.name] in kinds)
        return self.limited(differentiate(expression, lambda symbol: self._slope(symbol, by)))

    def varies_in_space(self, expression: Expression) -> list[str]:
        """The coordinates along which it does."""
        used = symbols(expression)
        return [name for name in self.space if any(self._depends(symbol.name, name) for symbol in used)]

    def _depends(self, name: str, on: str) -> bool:
        return name == on or any(self._depends(argument, on) for argument in self.arguments.get(name, ()))

    def _slope(self, symbol: Symbol, by: str) -> Expression:
        arguments = self.arguments.get(symbol.name, ())
        if symbol.name == by:
            return ONE
        if self.kinds.get(symbol.name) == "input" and by in arguments:
            raise ExpressionError(
                f"`{symbol.name}` is a logged input, and cannot be differentiated. Log its rate as another input, or"
                " rewrite the equation for a state that includes it."
            )
        slopes = [self._slope(Symbol(argument), by) for argument in arguments]
        return add(*(mul(self._raised(symbol, a), s) for a, s in zip(arguments, slopes, strict=True) if s != ZERO))

    def _raised(self, symbol: Symbol, by: str) -> Symbol:
        raised = symbol.derived(by)
        in_time = raised.by.count(self.time)
        if in_time > MAX_TIME_ORDER or len(raised.by) - in_time > MAX_SPACE_ORDER:
            raise ExpressionError(
                f"it differentiates `{symbol.name}` too often: the limit is order {MAX_SPACE_ORDER} in space and"
                f" {MAX_TIME_ORDER} in time. Give a lower derivative a state of its own."
            )
        return raised

    def limited(self, expression: Expression) -> Expression:
        """The expression, if it is within the limits. Equal ones become one object, which compares at once."""
        if isinstance(expression, Call) and (
            expression.depth > MAX_DEPTH or self._nodes + expression.size > MAX_EXPANDED_SIZE
        ):
            raise ExpressionError(_TOO_LARGE)
        return self._known.setdefault(expression, expression)

    def charge(self, expression: Expression) -> None:
        """Count the expression toward the model's size."""
        self.limited(expression)
        self.spend(expression.size if isinstance(expression, Call) else 1)

    def spend(self, nodes: int) -> None:
        self._nodes += nodes
        if self._nodes > MAX_EXPANDED_SIZE:
            raise ExpressionError(_TOO_LARGE)

    def require(self, expression: Expression, allowed: Collection[Kind], remedy: str) -> None:
        for node in walk(expression):
            if isinstance(node, Symbol) and self.kinds[node.name] not in allowed:
                raise ExpressionError(f"it uses the {self.kinds[node.name]} `{node.name}`. {remedy}")

    def is_algebraic(self, name: str) -> bool:
        return not self.space and self.orders.get(name) == 0

    def require_orders(self, expression: Expression, may_be_highest: bool) -> None:
        """Refuse time derivatives that the equations do not give. The highest ones are not carried through time."""
        for node in walk(expression):
            if isinstance(node, Symbol) and node.name in self.orders:
                order = self.orders[node.name]
                if self.is_algebraic(node.name):
                    if node.by:
                        raise ExpressionError(f"`{node.name}` is algebraic, so the equations do not give its rate.")
                elif node.by.count(self.time) > order - (not may_be_highest):
                    name = symbol_text(node, self.time)
                    reason = "they do not give" if may_be_highest else "they settle"
                    raise ExpressionError(
                        f"the equations are of order {order} in time for `{node.name}`, so {reason} `{name}`."
                        " Take it out."
                    )


def require_finite(expression: Expression) -> None:
    for node in walk(expression):
        if isinstance(node, Number) and not math.isfinite(node.value):
            raise ExpressionError("part of it has no finite value, such as 1/0 or log(0). Check its constants.")
        if isinstance(node, Call) and node.function == "div" and node.arguments[1] == ZERO:
            raise ExpressionError("it divides by zero. Check its constants.")

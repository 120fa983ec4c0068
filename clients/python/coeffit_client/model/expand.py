"""Syntax trees to expressions: shorthands and constants written in, derivatives multiplied out."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache

from coeffit_client.model.calculus import FUNCTIONS, ONE, ZERO, add, call, mul
from coeffit_client.model.delays import delayed, refuse_delays
from coeffit_client.model.grammar import ExpressionError, Node
from coeffit_client.model.integrals import at_place, over_space, require_whole_places
from coeffit_client.model.jumps import has_wall
from coeffit_client.model.limits import MAX_DEPTH, MAX_NAME_LENGTH, MAX_POINTS, MAX_TIME_ORDER, POINTS_PER_NODE
from coeffit_client.model.scope import Scope, Value, at_key, require_finite
from coeffit_client.model.tree import NORMAL, Call, Expression, Number, Symbol, fold, walk
from coeffit_client.model.wording import counted, suggestion

_OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "^": "pow"}
_ELEMENTARY = FUNCTIONS.keys() - {*_OPERATORS.values(), "neg", "min", "max", "where"}
# The fewest and the most arguments of each function.
_ARITIES = {
    **dict.fromkeys(sorted({*_ELEMENTARY, "sign", "step", "grad", "div", "laplacian"}), (1, 1)),
    **dict.fromkeys(("min", "max"), (2, MAX_DEPTH)),
    "where": (3, 3),
    "diff": (2, 3),
    "delay": (2, 2),
    **dict.fromkeys(("mean", "integral"), (1, 2)),
    "at": (3, 7),
}
# A model that declares one of these names keeps its own meaning for it.
_YIELDING = ("delay", "mean", "integral", "at")
_OTHER_NAMES = {"ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan", "heaviside": "step", "if": "where"}
_BUILT_IN = {"pi": Number(math.pi), "π": Number(math.pi)}


class Expander:
    def __init__(self, scope: Scope, extra: Mapping[str, Expression] = {}) -> None:
        """`extra` names hold beside the declared ones, which win over them."""
        self.scope = scope
        self._extra = {**_BUILT_IN, **extra}
        self._open_shorthands: list[str] = []
        self._depth = 0
        self.has_met_wall = False
        """Whether anything read so far differentiates across a wall between layers."""

    def expression(self, text: str, may_be_delayed: bool = False) -> Expression:
        expression = self._finished(self.scope.parse(text))
        if not may_be_delayed:
            refuse_delays(expression)
        return expression

    def sides(self, text: str) -> tuple[Expression, Expression]:
        node = self.scope.parse(text)
        if (node.kind, node.text) != ("infix", "="):
            raise ExpressionError("it is not an equation. Write `left = right`, with one equals sign.")
        return self._finished(node.parts[0]), self._finished(node.parts[1])

    def bracketed(self, text: str) -> Expression:
        """An expression, or an equation's left side less its right, with derivatives across walls left as `diff`."""
        node = self.scope.parse(text)
        return self._scalar(Node("infix", "-", node.parts) if (node.kind, node.text) == ("infix", "=") else node)

    def indicator(self, text: str) -> Expression:
        """1 where a comparison holds, and otherwise 0."""
        return self._choice(self.scope.parse(text), ONE, ZERO)

    def target(self, text: str, may_be_algebraic: bool = False) -> Symbol:
        """A state, or a time derivative of one, that can be given a value."""
        target = self.expression(text)
        if not isinstance(target, Symbol) or target.name not in self.scope.orders or set(target.by) - {self.scope.time}:
            raise ExpressionError(f"`{text}` is not a state or its rate. {suggestion(text, self.scope.orders)}")
        self.scope.require_orders(target, may_be_highest=False)
        if self.scope.is_algebraic(target.name) and not may_be_algebraic:
            raise ExpressionError(f"`{target.name}` is algebraic, so its equation fixes it. Change another state.")
        return target

    def shorthand(self, name: str) -> Value:
        if name in self._open_shorthands:
            circle = " → ".join([*self._open_shorthands[self._open_shorthands.index(name) :], name])
            raise ExpressionError(f"the definitions are circular: {circle}. Write one of them without the others.")
        if name not in self.scope.values:
            self._open_shorthands.append(name)
            with at_key(f"define.{name}"):
                self.scope.values[name] = self._value(self.scope.parse(self.scope.shorthands[name]))
            self._open_shorthands.pop()
        return self.scope.values[name]

    def _finished(self, node: Node) -> Expression:
        expression = self._without_brackets(self._scalar(node))
        self.scope.charge(expression)
        require_finite(expression)
        if self.scope.integrals:
            require_whole_places(expression, self.scope)
        return expression

    def _without_brackets(self, expression: Expression) -> Expression:
        return fold(expression, self._multiplied_out) if has_bracket(expression) else expression

    def _multiplied_out(self, node: Expression, done: Mapping[Expression, Expression]) -> Expression:
        if not isinstance(node, Call):
            return node
        arguments = [done[argument] for argument in node.arguments]
        if node.function == "diff":
            bracket, axis, power = arguments
            assert isinstance(axis, Number)
            coordinate = self.scope.space[int(axis.value)]
            return add(self.scope.derivative(bracket, coordinate), call("div", mul(power, bracket), Symbol(coordinate)))
        return call(node.function, *arguments)

    def _scalar(self, node: Node) -> Expression:
        value = self._value(node)
        if isinstance(value, tuple):
            raise ExpressionError("a gradient is a vector, and a number is needed here. Put it inside div(...).")
        return value

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_DEPTH + 1:
            raise ExpressionError(f"with its shorthands written in, it is more than {MAX_DEPTH} operations deep.")
        yield
        self._depth -= 1

    def _value(self, node: Node) -> Value:
        with self._nested():
            return _each(self._unlimited(node), self.scope.limited)

    def _unlimited(self, node: Node) -> Value:
        match node:
            case Node("number", text):
                return Number(float(text))
            case Node("name", name):
                return self._name(name)
            case Node("call", name, arguments):
                return self._call(name, arguments)
            case Node("primes", marks, (operand,)):
                return self._rate(self._scalar(operand), [self.scope.time] * len(marks))
            case Node("leibniz", order, (operand, by)):
                return self._rate(self._scalar(operand), [self._coordinate(by)] * _order(Number(float(order))))
            case Node("prefix", "+", (operand,)):
                return self._value(operand)
            case Node("prefix", "-", (operand,)):
                return _each(self._value(operand), lambda part: call("neg", part))
            case Node("infix", sign, (left, right)) if sign in _OPERATORS:
                return _arithmetic(sign, self._value(left), self._value(right))
            case Node("infix", "="):
                raise ExpressionError("it has an equals sign where a value is needed. Write only the right-hand side.")
            case Node("prefix" | "infix"):
                return self._choice(node, ONE, ZERO)
        raise ExpressionError(f"quotes are not expected around `{node.text}`. Take them out.")

    def _name(self, written: str) -> Value:
        name = self.scope.find(written)
        if name is None:
            if written in self._extra:
                return self._extra[written]
            if subscripted := self.scope.subscripted(written):
                return self._rate(self._scalar(Node("name", subscripted[0])), subscripted[1])
            state = self.scope.find(written.removesuffix("_n"))
            if state and self.scope.kinds[state] == "state" and self.scope.varies_in_space(Symbol(state)):
                return Symbol(state, (NORMAL,))
            raise self.scope.undeclared(written)
        if name in self.scope.curves:
            raise ExpressionError(f"`{name}` is a table. Call it on something, as {name}(x).")
        return self.shorthand(name) if name in self.scope.shorthands else self.scope.values.get(name, Symbol(name))

    def _call(self, name: str, arguments: tuple[Node, ...]) -> Value:
        declared = self.scope.find(name)
        if declared in self.scope.curves:
            _require_arity(name, len(arguments), 1, 1)
            curve = self.scope.curves[declared]
            self.scope.spend(len(curve.x) // POINTS_PER_NODE)
            return call(curve, self._scalar(arguments[0]))
        if name not in _ARITIES or (name in _YIELDING and declared in self.scope.arguments):
            return self._with_own_arguments(name, arguments)
        _require_arity(name, len(arguments), *_ARITIES[name])
        if name == "where":
            return self._choice(arguments[0], self._scalar(arguments[1]), self._scalar(arguments[2]))
        if name == "div":
            return self._divergence(self._value(arguments[0]))
        first = self._scalar(arguments[0])
        match name:
            case "mean" | "integral":
                region = self._choice(arguments[1], ONE, ZERO) if arguments[1:] else ONE
                return over_space(self._without_brackets(first), name == "mean", region, self.scope)
            case "at":
                if len(arguments) % 2 == 0:
                    raise ExpressionError("`at` takes coordinates and their values in pairs, as in at(u, x, 0).")
                place = [
                    (name.text, self._scalar(value))
                    for name, value in zip(arguments[1::2], arguments[2::2], strict=True)
                ]
                return at_place(self._without_brackets(first), place, self.scope)
            case "diff":
                order = _order(self._scalar(arguments[2])) if len(arguments) == 3 else 1
                return self._derivative(first, [self._coordinate(arguments[1])] * order)
            case "delay":
                lag = self._scalar(arguments[1])
                require_finite(lag)
                return delayed(first, lag, self.scope)
            case "grad":
                return self._gradient(first)
            case "laplacian":
                return self._divergence(self._gradient(first))
            case "step":
                return call("where", first, ONE, ZERO)
            case "sign":
                return call("where", first, call("where", call("neg", first), ZERO, ONE), Number(-1.0))
            case "min" | "max":
                for argument in arguments[1:]:
                    first = call(name, first, self._scalar(argument))
                return first
        return call(name, first)

    def _with_own_arguments(self, written: str, arguments: tuple[Node, ...]) -> Value:
        """`D(x)` for a field of x, or `u(t)` for a state, is the bare name."""
        name = self.scope.find(written)
        if name in self.scope.arguments:
            if set(arguments) == {Node("name", argument) for argument in self.scope.arguments[name]}:
                return self.scope.values.get(name, Symbol(name))
            elsewhere = f"To take it at another time, write delay({name}, lag)."
            if self.scope.space or self.scope.kinds[name] == "field":
                elsewhere = "It cannot be taken at another time or place."
            remedy = f"Use it by its bare name, or write {name}*(...). {elsewhere}"
        elif written in ("d", *(f"d{coordinate}" for coordinate in self.scope.coordinates)) and not name:
            remedy = "Write the derivative of an expression as diff(expression, x)."
        elif name:
            remedy = f"Write {name}*(...) for a product."
        elif written.lower() in _OTHER_NAMES:
            remedy = f"Did you mean `{_OTHER_NAMES[written.lower()]}`?"
        else:
            remedy = suggestion(written, [*self.scope.curves, *_ARITIES])
        raise ExpressionError(f"`{written}` is not a function. {remedy}")

    def _choice(self, test: Node, yes: Expression, no: Expression) -> Expression:
        with self._nested():
            match test:
                case Node("prefix", "not", (inner,)):
                    return self._choice(inner, no, yes)
                case Node("infix", "and", (left, right)):
                    return self._choice(left, self._choice(right, yes, no), no)
                case Node("infix", "or", (left, right)):
                    return self._choice(left, yes, self._choice(right, yes, no))
                case Node("infix", relation, (left, right)) if relation not in _OPERATORS:
                    return self.scope.limited(_switch(relation, self._scalar(left), self._scalar(right), yes, no))
                case Node("name", name) if name in self.scope.shorthands and name not in self._open_shorthands:
                    self.shorthand(name)
                    return self._choice(self.scope.parse(self.scope.shorthands[name]), yes, no)
        raise ExpressionError("a comparison is needed here, as in where(t < 5, yes, no).")

    def _coordinate(self, node: Node) -> str:
        name = self.scope.find(node.text) if node.kind == "name" else None
        if name not in self.scope.coordinates:
            raise ExpressionError(f"a derivative is taken by one of {', '.join(self.scope.coordinates)}.")
        return name

    def _derivative(self, expression: Expression, by: list[str]) -> Expression:
        for coordinate in by:
            expression = self._slope(expression, coordinate)
        return expression

    def _slope(self, expression: Expression, coordinate: str) -> Expression:
        if self.scope.space == (coordinate,) and has_wall(expression, Symbol(coordinate)):
            self.has_met_wall = True
            return self._bracket(expression, coordinate)
        return self.scope.derivative(expression, coordinate)

    def _bracket(self, expression: Expression, coordinate: str, power: int = 0) -> Expression:
        axis = self.scope.space.index(coordinate)
        return self.scope.limited(Call("diff", (expression, Number(float(axis)), Number(float(power)))))

    def _spreading(self, flux: Expression, coordinate: str) -> Expression:
        """One coordinate's part of a divergence."""
        power = Number(float(self.scope.radial_power if coordinate == self.scope.radius else 0))
        return add(self._slope(flux, coordinate), call("div", mul(power, flux), Symbol(coordinate)))

    def _rate(self, expression: Expression, by: list[str]) -> Expression:
        """A derivative written on a name. That it vanishes is a slip, such as a state declared as a parameter."""
        rate = self._derivative(expression, by)
        if rate == ZERO:
            what = f"`{expression.name}`" if isinstance(expression, Symbol) else "what is differentiated"
            raise ExpressionError(f"{what} does not vary with {by[-1]}. Declare it under `states` if it should.")
        return rate

    def _gradient(self, expression: Expression) -> Value:
        if not self.scope.space:
            raise ExpressionError("grad and laplacian need coordinates. Add `space: {x: [low, high]}`.")
        parts = tuple(self._slope(expression, coordinate) for coordinate in self.scope.space)
        return parts if len(parts) > 1 else parts[0]

    def _divergence(self, vector: Value) -> Expression:
        parts, space = vector if isinstance(vector, tuple) else (vector,), self.scope.space
        if len(parts) != len(space):
            raise ExpressionError("div needs `space`, and a vector to act on, as in div(D*grad(u)).")
        return add(*map(self._spreading, parts, space))


def has_bracket(expression: Expression) -> bool:
    return any(isinstance(node, Call) and node.function == "diff" for node in walk(expression))


def _each(value: Value, function: Callable[[Expression], Expression]) -> Value:
    return tuple(map(function, value)) if isinstance(value, tuple) else function(value)


def _arithmetic(sign: str, left: Value, right: Value) -> Value:
    operator = _OPERATORS[sign]
    if not isinstance(right, tuple) and (sign in "*/" or not isinstance(left, tuple)):
        return _each(left, lambda part: call(operator, part, right))
    if not isinstance(left, tuple) and sign == "*":
        return _each(right, lambda part: call(operator, left, part))
    if isinstance(left, tuple) and isinstance(right, tuple) and sign in "+-":
        return tuple(call(operator, *pair) for pair in zip(left, right, strict=True))
    raise ExpressionError("a gradient can be scaled, or added to another. Write anything else with u_x, u_y and u_z.")


def _switch(relation: str, left: Expression, right: Expression, yes: Expression, no: Expression) -> Expression:
    excess = call("sub", left, right) if relation in (">=", "<") else call("sub", right, left)
    if relation in ("=", "!="):
        excess = call("neg", call("abs", excess))
    if isinstance(excess, Number):
        require_finite(excess)
    return call("where", excess, yes, no) if relation in (">=", "<=", "=") else call("where", excess, no, yes)


def _order(order: Expression) -> int:
    if not isinstance(order, Number) or order.value not in range(1, MAX_TIME_ORDER + 1):
        raise ExpressionError(f"a derivative's order must be a whole number from 1 to {MAX_TIME_ORDER}.")
    return int(order.value)


def _require_arity(name: str, given: int, fewest: int, most: int) -> None:
    if not fewest <= given <= most:
        wanted = counted(most, "argument") if fewest == most else f"{fewest} to {most} arguments"
        raise ExpressionError(f"`{name}` takes {wanted}, and has {given}.")


@lru_cache(maxsize=MAX_POINTS)
def number_of(text: str) -> float:
    """Arithmetic on plain numbers, such as `2*pi`. Cached, since a YAML alias can repeat it many times."""
    if len(text) > MAX_NAME_LENGTH:
        raise ExpressionError("it is too long for a number.")
    value = Expander(Scope()).expression(text)
    assert isinstance(value, Number), "nothing is declared, so everything folds"
    return value.value

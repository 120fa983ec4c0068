"""Building, substituting into and differentiating expression trees."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from coeffit_client.model.tree import Call, Curve, Expression, Number, Symbol, fold

ZERO, ONE = Number(0.0), Number(1.0)

FUNCTIONS: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": math.pow,
    "neg": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
    "where": lambda test, yes, no: yes if test >= 0 else no,
    **{name: getattr(math, name) for name in ("exp", "log", "log10", "sqrt", "erf")},
    **{name: getattr(math, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")},
}


_ARRAY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "min": np.minimum,
    "max": np.maximum,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "where": lambda test, yes, no: np.where(test >= 0, yes, no),
}


def array_function(function: str | Curve) -> Callable[..., Any]:
    """A call's function on NumPy arrays."""
    if isinstance(function, str):
        return _ARRAY_FUNCTIONS.get(function) or getattr(np, function)
    x, y = np.array(function.x), np.array(function.y)
    if not function.is_derivative:
        return lambda at: np.interp(at, x, y)
    slopes = np.pad(np.diff(y) / np.diff(x), 1)
    return lambda at: slopes[np.searchsorted(x, at, side="right")]


def scalar_function(function: str | Curve) -> Callable[..., float]:
    """A call's function on plain floats. Outside its domain it raises ArithmeticError or ValueError."""
    if isinstance(function, str):
        return FUNCTIONS[function]
    look_up = array_function(function)
    return lambda at: float(look_up(at))


def call(function: str | Curve, *arguments: Expression) -> Expression:
    """The call, with numbers worked out and zeros and ones folded away. What has no value becomes NaN."""
    values = [argument.value for argument in arguments if isinstance(argument, Number)]
    if len(values) == len(arguments):
        try:
            return Number(float(scalar_function(function)(*values)))
        except (ArithmeticError, ValueError):
            return Number(math.nan)
    match function, arguments:
        case ("add", (Number(0), kept)) | ("mul", (Number(1), kept)) | ("neg", (Call("neg", (kept,)),)):
            return kept
        case ("add" | "sub", (kept, Number(0))) | ("mul" | "div" | "pow", (kept, Number(1))):
            return kept
        case ("mul" | "div", (Number(0), _)) | ("mul", (_, Number(0))):
            return ZERO
        case ("sub", (Number(0), kept)) | ("mul", (Number(-1), kept)) | ("mul" | "div", (kept, Number(-1))):
            return call("neg", kept)
        case "pow", (_, Number(0)):
            return ONE
        case "where", (Number(test), yes, no):
            return yes if test >= 0 else no
        case "where", (_, yes, no) if yes == no:
            return yes
    return Call(function, arguments)


def add(*terms: Expression) -> Expression:
    return _combined("add", ZERO, terms)


def mul(*factors: Expression) -> Expression:
    return _combined("mul", ONE, factors)


def _combined(function: str, total: Expression, parts: tuple[Expression, ...]) -> Expression:
    for part in parts:
        total = call(function, total, part)
    return total


def substitute(root: Expression, replacements: Mapping[Symbol, Expression]) -> Expression:
    def rule(node: Expression, done: Mapping[Expression, Expression]) -> Expression:
        if isinstance(node, Call):
            return call(node.function, *(done[argument] for argument in node.arguments))
        return replacements.get(node, node) if isinstance(node, Symbol) else node

    return fold(root, rule)


def differentiate(root: Expression, slope_of: Callable[[Symbol], Expression]) -> Expression:
    """The chain rule, given each symbol's own derivative. A switch has the slope of the branch in force."""

    def rule(node: Expression, done: Mapping[Expression, Expression]) -> Expression:
        if not isinstance(node, Call):
            return slope_of(node) if isinstance(node, Symbol) else ZERO
        slopes = [done[argument] for argument in node.arguments]
        return ZERO if all(slope == ZERO for slope in slopes) else _chain(node, slopes)

    return fold(root, rule)


def partial(root: Expression, symbol: Symbol) -> Expression:
    """The derivative by one symbol, with every other held still."""
    return differentiate(root, lambda other: ONE if other == symbol else ZERO)


def cancelled(above: Expression, below: Expression) -> Expression:
    """The quotient with common factors cancelled, such as a layered heat capacity that divides every term."""
    powers: Counter[Expression] = Counter()
    pending = [(above, 1), (below, -1)]
    is_negative = False
    while pending:
        match pending.pop():
            case Call("mul" | "div" as function, (left, right)), power:
                pending += [(left, power), (right, power if function == "mul" else -power)]
            case Call("neg", (inner,)), power:
                pending.append((inner, power))
                is_negative = not is_negative
            case factor, power:
                powers[factor] += power
    ratio = call("div", mul(*powers.elements()), mul(*(-powers).elements()))
    return call("neg", ratio) if is_negative else ratio


def _chain(node: Call, slopes: list[Expression]) -> Expression:
    first, last = node.arguments[0], node.arguments[-1]
    match node.function:
        case "add" | "sub" | "neg":
            return call(node.function, *slopes)
        case "mul":
            return add(mul(slopes[0], last), mul(first, slopes[1]))
        case "div":
            return call("div", call("sub", slopes[0], mul(node, slopes[1])), last)
        case "pow":
            # At a base of 0 the power is 0, and so is its slope in the exponent: keep log(0) out of it.
            by_exponent = mul(slopes[1], node, call("log", call("max", first, Number(1e-300))))
            return add(mul(last, call("pow", first, call("sub", last, ONE)), slopes[0]), by_exponent)
        case "min":
            return call("where", call("sub", last, first), *slopes)
        case "max":
            return call("where", call("sub", first, last), *slopes)
        case "where":
            return call("where", first, *slopes[1:])
        case "diff":
            return ZERO if isinstance(slopes[0], Number) else Call("diff", (slopes[0], *node.arguments[1:]))
        case Curve(is_derivative=True):
            return ZERO
        case Curve() as curve:
            return mul(call(replace(curve, is_derivative=True), first), slopes[0])
        case name:
            return mul(_SLOPES[name](first, node), slopes[0])


def _square(x: Expression) -> Expression:
    return mul(x, x)


# Each function's slope, from its argument x and its own value y.
_SLOPES: dict[str, Callable[[Expression, Expression], Expression]] = {
    "exp": lambda x, y: y,
    "log": lambda x, y: call("div", ONE, x),
    "log10": lambda x, y: call("div", Number(1 / math.log(10)), x),
    "sqrt": lambda x, y: call("div", Number(0.5), y),
    "sin": lambda x, y: call("cos", x),
    "cos": lambda x, y: call("neg", call("sin", x)),
    "tan": lambda x, y: add(ONE, _square(y)),
    "asin": lambda x, y: call("div", ONE, call("cos", y)),
    "acos": lambda x, y: call("div", Number(-1.0), call("sin", y)),
    "atan": lambda x, y: call("div", ONE, add(ONE, _square(x))),
    "sinh": lambda x, y: call("cosh", x),
    "cosh": lambda x, y: call("sinh", x),
    "tanh": lambda x, y: call("sub", ONE, _square(y)),
    "erf": lambda x, y: mul(Number(2 / math.sqrt(math.pi)), call("exp", call("neg", _square(x)))),
    "abs": lambda x, y: call("where", x, ONE, Number(-1.0)),
}

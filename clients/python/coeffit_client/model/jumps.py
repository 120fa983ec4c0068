"""Switches inside a derivative.

The slope of a jump is a spike, which the chain rule leaves out. In `diff(where(x < a, D1, D2)*u_x, x)` that spike is
what keeps the flux continuous, so multiplying out is right only between the walls. `layers` and `balances` have
the rest.
"""

from collections.abc import Callable

from coeffit_client.model.grammar import ExpressionError
from coeffit_client.model.tree import Call, Curve, Expression, Symbol, symbols, walk


def is_wall(node: Expression, coordinate: Symbol) -> bool:
    """Whether it switches at known places along the coordinate."""
    return isinstance(node, Call) and node.function == "where" and symbols(node.arguments[0]) == [coordinate]


def has_wall(root: Expression, coordinate: Symbol) -> bool:
    return any(is_wall(node, coordinate) for node in walk(root))


def crosses_wall(root: Expression, varying: set[Symbol], by: Symbol, fixed: Callable[[Symbol], bool]) -> bool:
    """Whether differentiating it along `by` crosses a wall. Any other jump is refused.

    `varying` are the symbols that change along `by`. A wall's test has only `fixed` symbols.
    """
    moving: set[Expression] = set(varying)
    has_crossed = False
    for node in walk(root):
        if not isinstance(node, Call) or moving.isdisjoint(node.arguments):
            continue
        moving.add(node)
        test = node.arguments[0]
        is_switch = node.function == "where" or (isinstance(node.function, Curve) and node.function.is_derivative)
        if not is_switch or test not in moving:
            continue
        if node.function != "where" or not all(map(fixed, symbols(test))):
            raise ExpressionError(
                f"it differentiates a jump or a kink by {by.name}, where there is no derivative. Use a smooth"
                " switch such as (1 + tanh(z/width))/2, or move the switch outside the derivative."
            )
        has_crossed = True
    return has_crossed

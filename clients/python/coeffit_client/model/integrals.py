"""`mean`, `integral` and `at`: what a PDE's states come to over the space, or at one place in it."""

from collections.abc import Iterable, Mapping

from coeffit_client.model.calculus import ONE
from coeffit_client.model.grammar import ExpressionError
from coeffit_client.model.scope import Scope
from coeffit_client.model.tree import Expression, Integral, Number, Symbol, symbols
from coeffit_client.model.typeset import expression_text

# As a share of the box: a face at 2*pi may be written 6.283185.
PLACE_TOLERANCE = 1e-6


def over_space(integrand: Expression, is_mean: bool, region: Expression, scope: Scope) -> Expression:
    """Of something that `at` holds on a plane, it is taken over that plane."""
    _require_space(scope)
    scope.require(region, ("coordinate", "constant"), "Bound the region with coordinates and constants only.")
    if isinstance(region, Number) and region != ONE:
        raise ExpressionError("its region is empty. Check the comparison.")
    inner = scope.integrals.get(integrand) if isinstance(integrand, Symbol) else None
    if inner and inner.is_value and len(inner.at) < len(scope.space):
        found = Integral(inner.integrand, is_mean, region, inner.at)
    else:
        found = Integral(integrand, is_mean, region)
    arguments = [integrand, *([] if region == ONE else [region])]
    return _named(f"{'mean' if is_mean else 'integral'}({_listed(arguments, scope)})", found, scope)


def at_place(expression: Expression, place: list[tuple[str, Expression]], scope: Scope) -> Expression:
    _require_space(scope)
    held = {}
    for name, value in place:
        if name not in scope.space or name in held:
            raise ExpressionError(
                f"`at` takes each of {', '.join(scope.space)} once, as in at(u, {scope.space[0]}, 0)."
            )
        if not isinstance(value, Number):
            raise ExpressionError(f"`at` needs a number for {name}. Write one, or a constant that is one.")
        held[name] = within_box(name, value.value, scope.box)
    found = Integral(expression, is_mean=True, at=tuple(sorted(held.items())), is_value=True)
    pairs = [part for name, value in found.at for part in (Symbol(name), Number(value))]
    return _named(f"at({_listed([expression, *pairs], scope)})", found, scope)


def within_box(name: str, place: float, box: Mapping[str, tuple[float, float]]) -> float:
    """The place, or the face that it was meant for."""
    low, high = box[name]
    slack = PLACE_TOLERANCE * (high - low)
    if not low - slack <= place <= high + slack:
        raise ExpressionError(f"{name} = {place:g} is outside the box, [{low:g}, {high:g}]. Check the units.")
    return low if place < low + slack else high if place > high - slack else place


def used_integrals(expressions: Iterable[Expression], scope: Scope) -> dict[Symbol, Integral]:
    """Those in the expressions, and in one another."""
    found: dict[Symbol, Integral] = {}
    pending = list(expressions)
    while pending:
        for symbol in (Symbol(each.name) for each in symbols(pending.pop())):
            if symbol in scope.integrals and symbol not in found:
                found[symbol] = scope.integrals[symbol]
                pending += [found[symbol].integrand, found[symbol].region]
    return found


def require_whole_places(expression: Expression, scope: Scope) -> None:
    for symbol, integral in used_integrals([expression], scope).items():
        if integral.is_value and len(integral.at) < len(scope.space):
            raise ExpressionError(
                f"{symbol.name} is not one value. Give it each of {', '.join(scope.space)}, or put it directly inside"
                " mean(...) or integral(...)."
            )


def _require_space(scope: Scope) -> None:
    if not scope.space:
        raise ExpressionError("mean, integral and at are taken in space, which only a PDE has. Add `space`.")


def _listed(arguments: list[Expression], scope: Scope) -> str:
    return ", ".join(expression_text(each, scope.time) for each in arguments)


def _named(text: str, integral: Integral, scope: Scope) -> Symbol:
    """No declared name can equal its own text."""
    scope.kinds[text] = "integral"
    scope.arguments[text] = (scope.time,)
    scope.integrals[Symbol(text)] = integral
    return Symbol(text)

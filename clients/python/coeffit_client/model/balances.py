"""A PDE's equations as balance laws, s + div F = 0, which is the form that a Galerkin method integrates by parts.

The flux F is taken from the brackets as they are written, since those say what is continuous across a wall. A factor
outside a bracket is moved in by c·E_x = (c·E)_x − c_x·E. One that jumps cannot be, so the equation is divided by it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from coeffit_client.errors import InputError
from coeffit_client.model.calculus import ONE, ZERO, add, call, cancelled, mul, partial, substitute
from coeffit_client.model.declare import scope_of
from coeffit_client.model.expand import Expander
from coeffit_client.model.grammar import ExpressionError
from coeffit_client.model.schema import Model
from coeffit_client.model.tree import Call, Expression, Number, Symbol, fold, symbols, walk

UNCLEAR = (
    "what is continuous across a wall between layers is left open. Write the whole flux inside one derivative, as in"
    " c*u_t = diff(k*u_x - v*u, x), and differentiate a layered coefficient nowhere else."
)


@dataclass(frozen=True)
class Balance:
    source: Expression
    fluxes: Mapping[str, Expression]
    """By coordinate. The divergence is that of the geometry."""
    brackets: Mapping[str, tuple[Expression, Expression]]
    """Along each coordinate that has one, the first bracket with a gradient in it, and its factor in the flux."""


def balances_of(model: Model) -> tuple[Balance, ...] | str:
    """One for each equation, or else why they have no such form."""
    expander = _FluxExpander(scope_of(model))
    try:
        return tuple(expander.balance(expander.bracketed(text)) for text in model.equations)
    except (ExpressionError, InputError) as error:
        return str(error)


class _FluxExpander(Expander):
    """Keeps as a bracket every derivative in space of something that has a gradient or a wall in it."""

    def balance(self, residual: Expression) -> Balance:
        nodes = [node for node in walk(residual) if isinstance(node, Call) and node.function == "diff"]
        names = {node: Symbol(f"<bracket {index}>") for index, node in enumerate(nodes)}
        named = fold(residual, lambda node, done: _renamed(node, done, names))
        terms = {node: partial(named, name) for node, name in names.items() if name in symbols(named)}
        if any(self._order(factor) or {*names.values()} & {*symbols(factor)} for factor in terms.values()):
            raise ExpressionError(
                "a second derivative in space is not multiplied by a plain coefficient. Write the flux inside it, as"
                " in div(k*grad(u))."
            )
        scale = next((factor for factor in terms.values() if self._has_wall(factor)), ONE)
        source = call("div", substitute(named, dict.fromkeys(names.values(), ZERO)), scale)
        fluxes: dict[str, Expression] = dict.fromkeys(self.scope.space, ZERO)
        brackets: dict[str, tuple[Expression, Expression]] = {}
        for node, written in terms.items():
            _, axis, power = node.arguments
            assert isinstance(axis, Number)
            coordinate = self.scope.space[int(axis.value)]
            crossed = self.scope.walls_crossed
            bracket = self._without_brackets(node.arguments[0])
            factor = written if scale == ONE else cancelled(written, scale)
            if self.scope.walls_crossed > crossed or self._has_wall(factor):
                raise ExpressionError(UNCLEAR)
            if self._order(bracket) > 1:
                raise ExpressionError("it is of more than second order in space. Give a second derivative a state.")
            own_power = Number(float(self.scope.radial_power if coordinate == self.scope.radius else 0))
            spreading = call("div", mul(call("sub", power, own_power), factor), Symbol(coordinate))
            source = add(source, mul(call("sub", spreading, self.scope.derivative(factor, coordinate)), bracket))
            fluxes[coordinate] = add(fluxes[coordinate], mul(factor, bracket))
            if self._order(bracket):
                brackets.setdefault(coordinate, (bracket, factor))
        return Balance(source, fluxes, brackets)

    def _slope(self, expression: Expression, coordinate: str) -> Expression:
        if self._is_flux(expression, coordinate):
            return self._bracket(expression, coordinate)
        return self.scope.derivative(expression, coordinate)

    def _spreading(self, flux: Expression, coordinate: str) -> Expression:
        if coordinate == self.scope.radius and self._is_flux(flux, coordinate):
            return self._bracket(flux, coordinate, self.scope.radial_power)
        return super()._spreading(flux, coordinate)

    def _is_flux(self, expression: Expression, coordinate: str) -> bool:
        return coordinate in self.scope.space and bool(self._order(expression) or self._has_wall(expression))

    def _order(self, expression: Expression) -> int:
        """Of the highest derivative of a state in space."""
        states = (symbol for symbol in symbols(expression) if self.scope.kinds.get(symbol.name) == "state")
        return max((len(symbol.by) - symbol.by.count(self.scope.time) for symbol in states), default=0)

    def _has_wall(self, expression: Expression) -> bool:
        tests = (node.arguments[0] for node in walk(expression) if isinstance(node, Call) and node.function == "where")
        return any(symbol.name in self.scope.space for symbol in symbols(*tests))


def _renamed(node: Expression, done: Mapping[Expression, Expression], names: Mapping[Call, Symbol]) -> Expression:
    if not isinstance(node, Call):
        return node
    return names.get(node) or call(node.function, *(done[argument] for argument in node.arguments))

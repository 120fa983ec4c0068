"""The equations of a layered body in mixed form, which holds at the walls between layers as well as inside them.

Integrating c·u_t = (k·u_x)_x across a wall shows that k·u_x is continuous there, though neither k nor u_x is. So that
flux becomes a function of its own, q, with c·u_t = q_x and q = k·u_x. Then nothing that jumps is differentiated. Where
an equation has several such derivatives, as in (k·u_x)_x - (v·u)_x, the flux is the sum of their brackets.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from coeffit_client.errors import InputError
from coeffit_client.model.balances import UNCLEAR
from coeffit_client.model.calculus import ZERO, add, call, cancelled, mul, partial, substitute
from coeffit_client.model.expand import Expander
from coeffit_client.model.grammar import ExpressionError
from coeffit_client.model.jumps import has_wall
from coeffit_client.model.schema import Model
from coeffit_client.model.scope import Scope, at_key
from coeffit_client.model.tree import Call, Expression, Symbol, fold, symbols


@dataclass(frozen=True)
class Layers:
    fluxes: Mapping[Symbol, Expression]
    """What is continuous across the walls, each under a name of its own."""
    balances: Mapping[int, Expression]
    """By index, each equation that crosses a wall: its left side less its right, in terms of the fluxes' slopes."""


def resolve_layers(model: Model, expander: Expander, in_equations: Sequence[Symbol]) -> Layers | None:
    """None if no equation differentiates across a wall."""
    if not expander.has_met_wall:
        return None
    mixer = _Mixer(expander.scope, in_equations)
    residuals = [mixer.with_brackets_named(expander.bracketed(text)) for text in model.equations]
    plain = [residual for residual in residuals if mixer.brackets.keys().isdisjoint(symbols(residual))]
    continuous = set(symbols(*plain, *mixer.brackets.values()))
    balances = {}
    for index, residual in enumerate(residuals):
        if residual not in plain:
            with at_key(f"equations[{index + 1}]"):
                balances[index] = mixer.balance(residual, continuous)
    mixed = _orders(symbols(*plain, *balances.values(), *mixer.fluxes.values()), mixer.coordinate)
    names = [*model.states, *(flux.name for flux in mixer.fluxes)]
    if sum(mixed[name] for name in names) != sum(mixer.orders[name] for name in model.states):
        raise InputError.at("equations", UNCLEAR)
    return Layers(mixer.fluxes, balances) if balances else None


class _Mixer:
    def __init__(self, scope: Scope, used: Sequence[Symbol]) -> None:
        self._scope = scope
        (self.coordinate,) = scope.space
        self.orders = _orders([symbol for symbol in used if scope.kinds[symbol.name] == "state"], self.coordinate)
        self.brackets: dict[Symbol, Expression] = {}
        """A stand-in for each derivative across a wall, with what it differentiates."""
        self.fluxes: dict[Symbol, Expression] = {}

    def with_brackets_named(self, root: Expression) -> Expression:
        def rule(node: Expression, done: Mapping[Expression, Expression]) -> Expression:
            if not isinstance(node, Call):
                return node
            arguments = [done[argument] for argument in node.arguments]
            if node.function != "diff":
                return call(node.function, *arguments)
            # A derivative inside another must have no spike of its own, so its bracket is continuous by itself.
            inner = [symbol for symbol in symbols(arguments[0]) if symbol in self.brackets]
            bracket = substitute(arguments[0], {symbol: self._slope(self.brackets[symbol]) for symbol in inner})
            return _named(bracket, self.brackets, "bracket")

        return fold(root, rule)

    def balance(self, residual: Expression, continuous: set[Symbol]) -> Expression:
        """Σ cᵢ·(Eᵢ)_x becomes c₁·(q_x - Σ (cᵢ/c₁)_x·Eᵢ), with the flux q = Σ (cᵢ/c₁)·Eᵢ.

        The terms are the derivatives across walls, and the states' highest derivatives, but for those in `continuous`.
        """
        used = symbols(residual)
        terms = {symbol: self.brackets[symbol] for symbol in used if symbol in self.brackets}
        for jet in used:
            if jet not in continuous and 0 < jet.by.count(self.coordinate) == self.orders[jet.name]:
                place = jet.by.index(self.coordinate)
                terms[jet] = Symbol(jet.name, jet.by[:place] + jet.by[place + 1 :])
        if len(terms) == 1:
            return substitute(residual, {term: self._slope(bracket) for term, bracket in terms.items()})
        factors = [partial(residual, term) for term in terms]
        ratios = [cancelled(factor, factors[0]) for factor in factors]
        is_linear = terms.keys().isdisjoint(symbols(*factors))
        if not is_linear or any(has_wall(ratio, Symbol(self.coordinate)) for ratio in ratios):
            raise ExpressionError(UNCLEAR)
        flux = add(*map(mul, ratios, terms.values()))
        excess = add(*map(mul, (self._scope.derivative(ratio, self.coordinate) for ratio in ratios), terms.values()))
        rest = substitute(residual, dict.fromkeys(terms, ZERO))
        return add(rest, mul(factors[0], call("sub", self._slope(flux), excess)))

    def _slope(self, flux: Expression) -> Symbol:
        return _named(flux, self.fluxes, "flux").derived(self.coordinate)


def _named(expression: Expression, names: dict[Symbol, Expression], kind: str) -> Symbol:
    """The symbol that stands for the expression, which is new unless it has one. No declared name can equal it."""
    symbol = next((name for name, other in names.items() if other == expression), Symbol(f"<{kind} {len(names) + 1}>"))
    names[symbol] = expression
    return symbol


def _orders(used: Iterable[Symbol], coordinate: str) -> Counter[str]:
    orders: Counter[str] = Counter()
    for symbol in used:
        orders[symbol.name] = max(orders[symbol.name], symbol.by.count(coordinate))
    return orders

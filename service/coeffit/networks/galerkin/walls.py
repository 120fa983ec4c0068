"""Walls at unknown places, by a change of variable that holds them still (front fixing).

Along such a coordinate, x = X(ξ) is piecewise linear, and takes fixed edges in ξ to the walls. The mesh lies in ξ, so
each wall stays on an edge, and the solution is smooth in the wall's place. Then u_x = u_ξ/X' and dx = X'·dξ.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from coeffit.model.program import evaluate
from coeffit.model.switches import switch_tests
from coeffit.networks.galerkin.terms import NoWeakFormError, Term
from coeffit_client.model.calculus import ONE, ZERO, add, call, mul, partial, substitute
from coeffit_client.model.system import System
from coeffit_client.model.tree import Expression, Number, Symbol, symbols

POWERS = {"slab": 0, "cylinder": 1, "sphere": 2}


@dataclass(frozen=True)
class Stretch:
    coordinate: str
    edges: tuple[float, ...]
    """In ξ, from face to face."""
    places: tuple[Expression, ...]
    """The same in x."""

    @property
    def reference(self) -> Symbol:
        """ξ, where it has to be told from x."""
        return Symbol(f"<fixed {self.coordinate}>")

    def place(self, at: Symbol) -> Expression:
        """X(ξ)"""
        pieces = zip(self.places, self.edges, self._slopes, strict=False)
        return self._piecewise(at, [add(x, mul(slope, call("sub", at, Number(edge)))) for x, edge, slope in pieces])

    def slope(self, at: Symbol) -> Expression:
        return self._piecewise(at, self._slopes)

    def places_at(self, scalars: Mapping[Symbol, float]) -> np.ndarray:
        return np.array([float(evaluate(place, scalars)) for place in self.places])

    @cached_property
    def _slopes(self) -> list[Expression]:
        pairs = zip(pairwise(self.places), pairwise(self.edges), strict=True)
        return [call("div", call("sub", x[1], x[0]), Number(edge[1] - edge[0])) for x, edge in pairs]

    def _piecewise(self, at: Symbol, pieces: Sequence[Expression]) -> Expression:
        found = pieces[0]
        for edge, piece in zip(self.edges[1:], pieces[1:], strict=False):
            found = call("where", call("sub", at, Number(edge)), piece, found)
        return found


def find_stretches(system: System, terms: Sequence[Term]) -> tuple[Stretch, ...]:
    """Every switch and plane along a coordinate with a moving wall is one of its edges."""
    model = system.model
    expressions = [row.expression for term in terms for row in term.rows]
    moving = {*system.orders, *model.fields}
    tests = switch_tests(*expressions, *filter(None, [system.inside]))
    # A test of a coefficient's sign has the walls' own tests inside it, and is no wall itself.
    tests = [t for t in tests if not switch_tests(t) and moving.isdisjoint(symbol.name for symbol in symbols(t))]
    stretches = []
    for name, (low, high) in model.space.items():
        x = Symbol(name)
        own = [test for test in tests if x in symbols(test)]
        if not any(symbol.name in model.parameters for symbol in symbols(*own)):
            continue
        if any(name in field.of for field in model.fields.values()) or any(
            symbol.name.endswith(" at start") and symbol.name != f"{system.time} at start"
            for symbol in symbols(*expressions)
        ):
            raise NoWeakFormError(
                f"a wall at an unknown {name} cannot go with a field of {name}, or with a start or a boundary that is"
                " taken from the data. Give the wall a width, as in (1 + tanh((x - place)/width))/2."
            )
        planes = [Number(plane.place) for term in terms for plane in term.region.planes if plane.coordinate == name]
        walls = [_zero(test, x, system) for test in own]
        places = [p for p in dict.fromkeys([*walls, *planes]) if not isinstance(p, Number) or low < p.value < high]
        places.sort(key=lambda place: _nominal(place, system, low, high))
        ends = [Number(low), *places, Number(high)]
        edges = np.array([_nominal(place, system, low, high) for place in ends])
        if not (np.diff(edges) > 1e-3 * (high - low)).all():
            fixed = [index for index, place in enumerate(ends) if isinstance(place, Number)]
            edges = np.interp(np.arange(len(ends)), fixed, edges[fixed])
        stretches.append(Stretch(name, tuple(edges.tolist()), tuple(ends)))
    return tuple(stretches)


def _zero(test: Expression, x: Symbol, system: System) -> Expression:
    slope = partial(test, x)
    others = {symbol.name for symbol in symbols(test)} - {x.name, *system.model.parameters, *system.model.constants}
    if others or x in symbols(slope) or slope == ZERO:
        raise NoWeakFormError(
            f"with a wall at an unknown place, every switch in {x.name} must be a plane, as {x.name} < s is. Write it"
            " so, or give the wall a width, as in (1 + tanh(z/width))/2."
        )
    return call("div", call("neg", substitute(test, {x: ZERO})), slope)


def _nominal(place: Expression, system: System, low: float, high: float) -> float:
    """At the guesses, or midway between the bounds."""
    values = {}
    for symbol in symbols(place):
        declared = system.model.parameters.get(symbol.name)
        least = low if declared is None or declared.min is None else declared.min
        most = high if declared is None or declared.max is None else declared.max
        values[symbol] = declared.guess if declared and declared.guess is not None else (least + most) / 2
    return float(np.clip(np.nan_to_num(evaluate(place, values)), low, high))


def in_fixed_coordinates(term: Term, stretch: Stretch, system: System, states: Sequence[str]) -> Term:
    if term.region.kind == "lumped":
        return term
    x = Symbol(stretch.coordinate)
    slope = stretch.slope(x)
    is_held = any(plane.coordinate == x.name for plane in term.region.planes) or term.region.kind == "cut"
    measure = ONE if is_held else slope
    if x.name == system.radius:
        measure = mul(measure, *[call("div", stretch.place(x), x)] * POWERS[system.geometry])
    rows = []
    for row in term.rows:
        jets = (jet for jet in symbols(row.expression) if jet.name in states and x.name in jet.by)
        expression = substitute(row.expression, {x: stretch.place(x), **{jet: call("div", jet, slope) for jet in jets}})
        factor = ONE if row.replaces else call("div", measure, slope) if x.name in row.test.by else measure
        rows.append(row._replace(expression=mul(factor, expression)))
    return Term(term.region, tuple(rows))


def at_fixed_place(expression: Expression, stretch: Stretch, states: Sequence[str]) -> Expression:
    """For a point in x whose ξ is given. The term in x − X(ξ) is 0, and carries the derivative in the walls' places."""
    slope = stretch.slope(stretch.reference)
    drift = call("div", call("sub", Symbol(stretch.coordinate), stretch.place(stretch.reference)), slope)
    moved: dict[Symbol, Expression] = {}
    for jet in (symbol for symbol in symbols(expression) if symbol.name in states):
        value = add(jet, mul(jet.derived(stretch.coordinate), drift))
        moved[jet] = call("div", value, mul(*[slope] * jet.by.count(stretch.coordinate)))
    return substitute(expression, moved)

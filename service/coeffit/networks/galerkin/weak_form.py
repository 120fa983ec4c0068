"""A PDE in weak form: for each test function v, ∫ (v·s − ∇v·F) + ∮ v·F·n = 0.

A lumped state, an integral and a value at a point are each one more unknown with one more row. So is a slope on a face
in one dimension that `at` takes. It is then the Lagrange multiplier of that face's condition, and what a bath loses is
exactly what the body gains.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import linear_sum_assignment

from coeffit.model.switches import switch_tests
from coeffit.networks.collocation.points import Face, at_start
from coeffit.networks.collocation.statement import vanishes_with
from coeffit.networks.galerkin.conditions import contact_terms, cut_term, face_term, matched, needs_condition
from coeffit.networks.galerkin.terms import BODY, LUMPED, NoWeakFormError, Plane, Region, Row, Term, floor_of
from coeffit.networks.galerkin.walls import Stretch, find_stretches, in_fixed_coordinates
from coeffit_client.model.balances import Balance
from coeffit_client.model.body import holds, search_grid
from coeffit_client.model.calculus import ZERO, add, call, mul, partial, substitute
from coeffit_client.model.schema import FromData
from coeffit_client.model.system import Equation, System
from coeffit_client.model.tree import Expression, Number, Symbol, symbols

ANGLES = {"slab": 1.0, "cylinder": 2 * math.pi, "sphere": 4 * math.pi}


@dataclass(frozen=True, eq=False)
class WeakForm:
    states: tuple[str, ...]
    """Those that vary in space."""
    scalars: tuple[str, ...]
    """The unknown functions of time alone."""
    terms: tuple[Term, ...]
    starts: tuple[tuple[Term, ...], ...]
    """The L² projections that give the start, and then each derivative of it in time."""
    started: frozenset[str]
    """The states and scalars whose value at the start those settle."""
    stretches: tuple[Stretch, ...]
    curved_tests: tuple[Expression, ...]
    """The switches that do not follow a plane of the mesh."""
    diffusivities: tuple[Expression, ...]
    """Those that depend on a state. Each is held at 0 from below."""
    field_conditions: tuple[Term, ...]
    """The conditions that have no state in them."""
    open_faces: tuple[tuple[str, Face], ...]
    open_starts: tuple[Symbol, ...]
    """Both are what the model leaves out."""


@lru_cache(maxsize=32)
def weak_form(system: System) -> WeakForm:
    """Raises NoWeakFormError."""
    model = system.model
    if isinstance(system.balances, str):
        raise NoWeakFormError(system.balances)
    states = tuple(state for state in system.orders if state not in model.lumped)
    is_spread = [_varies(system, equation) for equation in system.equations]
    balances = _paired(system, states, [each for each, kept in zip(system.balances, is_spread, strict=True) if kept])
    lumped = [each.source for each, kept in zip(system.balances, is_spread, strict=True) if not kept]
    _refuse_switches(system, balances, lumped)
    diffusivities: list[Expression] = []
    balances = {state: _parabolic(system, state, each, diffusivities) for state, each in balances.items()}

    terms = [Term(BODY, tuple(row for state, each in balances.items() for row in _body_rows(state, each)))]
    terms.append(Term(LUMPED, tuple(map(Row, map(Symbol, model.lumped), lumped))))
    multipliers: dict[Plane, dict[Symbol, Symbol]] = {}
    open_faces = []
    field_conditions = []
    for plane in _faces(system):
        face = plane.coordinate, plane.side
        written = [_residual(each.equation) for each in system.conditions if (each.coordinate, each.side) == face]
        on_states = [each for each in written if any(symbol.name in states for symbol in symbols(each))]
        field_conditions += [Term(Region((plane,)), (Row(Symbol(""), e),)) for e in written if e not in on_states]
        conditions = matched(on_states, states, plane.coordinate, f"at {plane.coordinate} = {plane.place:g}")
        diffusing = [state for state in states if needs_condition(system, balances[state], plane.coordinate)]
        open_faces += [(state, face) for state in diffusing if state not in conditions]
        multipliers[plane] = _multipliers(system, plane, [state for state in diffusing if state in conditions])
        terms.append(face_term(system, balances, plane, conditions, multipliers[plane]))
    if system.inside:
        terms.append(cut_term(system, balances, [_residual(each) for each in system.cut_conditions]))
    for contact in system.contacts:
        terms += contact_terms(system, balances[contact.state], contact)
    integrals = list(_integral_terms(system, multipliers))
    slopes = [multiplier for own in multipliers.values() for multiplier in own.values()]
    _refuse_ill_posed(system, states, balances, terms, bool(open_faces))

    groups = [
        [*terms, *integrals],
        *(_start(system, states, slopes, integrals, order) for order in range(max(system.orders.values()))),
    ]
    written_terms = [term for group in groups for term in group]
    stretches = find_stretches(system, written_terms)
    for stretch in stretches:
        groups = [[in_fixed_coordinates(term, stretch, system, states) for term in group] for group in groups]
    tests = switch_tests(
        *(row.expression for term in written_terms for row in term.rows), *filter(None, [system.inside])
    )
    unstarted = {state for state, order in system.orders.items() if not order}
    main, *starts = map(_merged, groups)
    return WeakForm(
        states=states,
        scalars=(*model.lumped, *(each.name for each in (*system.integrals, *slopes))),
        terms=main,
        starts=tuple(starts),
        started=frozenset(system.orders.keys() - unstarted).union(
            symbol.name
            for symbol, each in system.integrals.items()
            if not any(s.name in unstarted or s.by for s in symbols(each.integrand))
        ),
        stretches=stretches,
        curved_tests=tuple(test for test in tests if _is_curved(system, test)),
        diffusivities=tuple(dict.fromkeys(diffusivities)),
        field_conditions=tuple(field_conditions),
        open_faces=tuple(open_faces),
        open_starts=tuple(
            target
            for state, highest in system.orders.items()
            for order in range(highest)
            if (target := Symbol(state, (system.time,) * order)) not in system.initial
        ),
    )


def _residual(equation: Equation) -> Expression:
    return call("sub", equation.left, equation.right)


def _varies(system: System, equation: Equation) -> bool:
    model = system.model
    spread = {*model.space, *system.orders} - {*model.lumped}
    spread |= {name for name, field in model.fields.items() if spread.intersection(field.of)}
    return any(symbol.name in spread for symbol in symbols(equation.left, equation.right))


def _paired(system: System, states: Sequence[str], balances: Sequence[Balance]) -> dict[str, Balance]:
    """Each state's equation: by choice one in which it diffuses, and then one that has its rate."""
    scores = np.zeros((len(states), len(balances)))
    for column, balance in enumerate(balances):
        diffusing = {jet.name for jet in symbols(*balance.fluxes.values()) if set(jet.by) - {system.time}}
        used = symbols(balance.source)
        for row, state in enumerate(states):
            own = [jet for jet in used if jet.name == state]
            scores[row, column] = 8 * (state in diffusing) + max(
                (1 + bool(j.by) + 2 * (system.time in j.by) for j in own), default=0
            )
    _, columns = linear_sum_assignment(scores, maximize=True)
    return {state: balances[column] for state, column in zip(states, columns.tolist(), strict=True)}


def _parabolic(system: System, state: str, balance: Balance, diffusivities: list[Expression]) -> Balance:
    """Where a front undershoots, a diffusivity could turn negative, and the equation ill-posed. So it is held at 0.

    One that vanishes with the state takes (u⁴ + δ⁴)^¼ for u, where δ shrinks with the mesh (vanishing viscosity).
    """
    capacity = partial(balance.source, Symbol(state, (system.time,)))
    moving = {*system.orders, *(name for name, field in system.model.fields.items() if system.orders.keys() & field.of)}
    fluxes = dict(balance.fluxes)
    for name, flux in balance.fluxes.items() if system.orders[state] == 1 and capacity != ZERO else ():
        slope = Symbol(state, (name,))
        factor = partial(flux, slope)
        if slope not in symbols(factor) and any(symbol.name in moving for symbol in symbols(factor)):
            diffusivities.append(call("neg", call("div", factor, capacity)))
            held = call("where", call("neg", mul(factor, capacity)), factor, ZERO)
            if vanishes_with(factor, [state]):
                powers = (call("pow", each, Number(4.0)) for each in (Symbol(state), floor_of(state)))
                held = substitute(factor, {Symbol(state): call("pow", add(*powers), Number(0.25))})
            fluxes[name] = add(mul(held, slope), substitute(flux, {slope: ZERO}))
    return Balance(balance.source, fluxes, balance.brackets)


def _body_rows(state: str, balance: Balance) -> Iterator[Row]:
    yield Row(Symbol(state), balance.source)
    yield from (Row(Symbol(state, (name,)), call("neg", flux)) for name, flux in balance.fluxes.items())


def _faces(system: System) -> Iterator[Plane]:
    """Those that bound the body."""
    grid = search_grid(system.model) if system.inside else {}
    for name, ends in system.model.space.items():
        for side, place in enumerate(ends):
            inset = np.array(place + 1e-9 * (ends[1 - side] - place))
            is_met = not system.inside or holds(system.inside, {**grid, name: inset}).any()
            if is_met and name not in system.periodic and not (name == system.radius and place == 0):
                yield Plane(name, place, side)


def _multipliers(system: System, plane: Plane, states: Sequence[str]) -> dict[Symbol, Symbol]:
    here = (each for each in system.integrals.values() if each.at == (plane[:2],) and len(system.model.space) == 1)
    used = symbols(*(each.integrand for each in here))
    slopes = (Symbol(state, (plane.coordinate,)) for state in states)
    return {slope: Symbol(f"<slope of {slope.name} at {plane.place}>") for slope in slopes if slope in used}


def _integral_terms(system: System, multipliers: Mapping[Plane, Mapping[Symbol, Symbol]]) -> Iterator[Term]:
    for symbol, integral in system.integrals.items():
        planes = tuple(Plane(name, place, int(place > system.model.space[name][0])) for name, place in integral.at)
        integrand = substitute(integral.integrand, multipliers.get(planes[0], {}) if planes else {})
        if integral.is_mean:
            yield Term(Region(planes), (Row(symbol, mul(integral.region, call("sub", symbol, integrand))),))
        else:
            yield Term(
                Region(planes), (Row(symbol, mul(Number(-ANGLES[system.geometry]), integral.region, integrand)),)
            )
            yield Term(LUMPED, (Row(symbol, symbol),))


def _start(
    system: System, states: Sequence[str], slopes: Sequence[Symbol], integrals: Sequence[Term], order: int
) -> list[Term]:
    """What has no start is 0, which serves only as Newton's first guess."""
    given = {
        t.name: at_start(t) if isinstance(v, FromData) else v for t, v in system.initial.items() if len(t.by) == order
    }
    rows = {state: Row(Symbol(state), call("sub", Symbol(state), given.get(state, ZERO))) for state in system.orders}
    plain = [*(rows[state] for state in system.model.lumped), *(Row(each, each) for each in slopes)]
    terms = [Term(BODY, tuple(rows[state] for state in states)), Term(LUMPED, tuple(plain))]
    if order:
        return [*terms, Term(LUMPED, tuple(Row(each, each) for each in system.integrals))]
    for term in integrals:
        (row,) = term.rows
        rates = {
            jet: ZERO
            for jet in symbols(row.expression)
            if system.time in jet.by and jet.name not in system.model.fields
        }
        terms.append(Term(term.region, (row._replace(expression=substitute(row.expression, rates)),)))
    return terms


def _merged(terms: Sequence[Term]) -> tuple[Term, ...]:
    """One for each region, with one row for each test function, and none that is zero."""
    regions: dict[Region, dict[tuple[Symbol, bool], Expression]] = {}
    for term in terms:
        for row in (row for row in term.rows if row.expression != ZERO):
            rows = regions.setdefault(term.region, {})
            rows[row.test, row.replaces] = add(rows.get((row.test, row.replaces), ZERO), row.expression)
    return tuple(
        Term(region, tuple(Row(test, e, replaces) for (test, replaces), e in rows.items()))
        for region, rows in regions.items()
    )


def _is_curved(system: System, test: Expression) -> bool:
    names = {symbol.name for symbol in symbols(test)}
    is_known = names <= {*system.model.space, *system.model.constants} and not switch_tests(test)
    return is_known and len(names & system.model.space.keys()) > 1


def _refuse_switches(system: System, balances: Mapping[str, Balance], lumped: Sequence[Expression]) -> None:
    """Quadrature follows a switch only where it stands still, and gives it no derivative."""
    model = system.model
    conditions = [*(each.equation for each in system.conditions), *system.cut_conditions]
    expressions = [
        *(part for each in balances.values() for part in (each.source, *each.fluxes.values())),
        *lumped,
        *map(_residual, conditions),
        *(each.integrand for each in system.integrals.values()),
        *(each.resistance for each in system.contacts),
    ]
    for test in switch_tests(*expressions):
        names = {symbol.name for symbol in symbols(test)}
        is_timed = not names.isdisjoint({system.time, *model.inputs})
        if not names.isdisjoint({*system.orders, *model.fields, *(each.name for each in system.integrals)}):
            raise NoWeakFormError("it switches on a state. Write the switch smoothly, as (1 + tanh(z/width))/2.")
        if is_timed and not names.isdisjoint({*model.space, *model.parameters}):
            raise NoWeakFormError(
                "a switch moves with time, or its time is unknown. Write it smoothly, as (1 + tanh(z/width))/2."
            )


def _refuse_ill_posed(
    system: System, states: Sequence[str], balances: Mapping[str, Balance], terms: Sequence[Term], is_open: bool
) -> None:
    used = symbols(
        *(row.expression for term in terms for row in term.rows), *(e.integrand for e in system.integrals.values())
    )
    if any(jet.name in states and len(jet.by) - jet.by.count(system.time) > 1 for jet in used):
        raise NoWeakFormError("a condition or an integral has a second derivative in space. Give that a state.")
    for state in states:
        if not (is_open or any(jet.name == state and set(jet.by) <= {system.time} for jet in used)):
            raise NoWeakFormError(f"nothing fixes the level of {state}. Give its value on a face.")
        for name in (name for name in system.model.space if name not in (*system.periodic, system.radius)):
            is_carried = Symbol(state, (name,)) in symbols(balances[state].source)
            is_given = any(
                c.coordinate == name and Symbol(state) in symbols(_residual(c.equation)) for c in system.conditions
            )
            if is_carried and not (is_given or needs_condition(system, balances[state], name)):
                raise NoWeakFormError(f"nothing says what {state} is where it flows in along {name}. Add a condition.")

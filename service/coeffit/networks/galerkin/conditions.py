"""The terms that boundary conditions and contacts add to a weak form.

Integrating by parts leaves ∮ v·F·n. A condition g = 0 with the normal derivative ν in it is imposed naturally, by
eliminating ν: F·n − (∂(F·n)/∂ν)/(∂g/∂ν)·g. Any other replaces the rows of a face, and is imposed on a cut by Nitsche's
method in its nonsymmetric form.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from coeffit.networks.galerkin.terms import (
    ACROSS,
    CUT,
    FINENESS,
    NoWeakFormError,
    Plane,
    Region,
    Row,
    Term,
    normal_along,
)
from coeffit.settings.galerkin import GALERKIN
from coeffit_client.model.balances import Balance
from coeffit_client.model.calculus import ONE, ZERO, add, call, cancelled, mul, partial, substitute
from coeffit_client.model.system import Contact, System
from coeffit_client.model.tree import NORMAL, Expression, Number, Symbol, symbols


def needs_condition(system: System, balance: Balance, coordinate: str) -> bool:
    """Whether the equation is of second order along a coordinate."""
    return any(s.name in system.orders and coordinate in s.by for s in symbols(balance.fluxes[coordinate]))


def matched(conditions: Sequence[Expression], states: Sequence[str], across: str, place: str) -> dict[str, Expression]:
    """Each condition under the state that it settles: by choice, one whose derivative along `across` it has."""
    scores = np.zeros((len(conditions), len(states)))
    for row, condition in zip(scores, conditions, strict=True):
        used = symbols(condition)
        row[:] = [max((1 + (across in s.by) for s in used if s.name == state), default=-1e3) for state in states]
    rows, columns = linear_sum_assignment(scores, maximize=True)
    if len(rows) < len(conditions) or (scores[rows, columns] < 0).any():
        raise NoWeakFormError(f"a state has two conditions {place}. Give it one on each face.")
    return {states[column]: conditions[row] for row, column in zip(rows.tolist(), columns.tolist(), strict=True)}


def face_term(
    system: System,
    balances: Mapping[str, Balance],
    plane: Plane,
    conditions: Mapping[str, Expression],
    multipliers: Mapping[Symbol, Symbol],
) -> Term:
    """`multipliers` are slopes on this face that are unknowns of their own. Each takes its state's condition."""
    sign = Number(2.0 * plane.side - 1)
    outflows = {
        name: substitute(mul(sign, each.fluxes[plane.coordinate]), multipliers) for name, each in balances.items()
    }
    left = {state: substitute(condition, multipliers) for state, condition in conditions.items()}
    rows = [Row(multiplier, left.pop(slope.name)) for slope, multiplier in multipliers.items()]
    outflows, held = _eliminated(system, outflows, left, plane.coordinate)
    rows += [Row(Symbol(state), condition, replaces=True) for state, condition in held.items()]
    rows += [Row(Symbol(state), outflow) for state, outflow in outflows.items() if state not in held]
    return Term(Region((plane,)), tuple(rows))


def cut_term(system: System, balances: Mapping[str, Balance], conditions: Sequence[Expression]) -> Term:
    normals = {name: normal_along(name) for name in system.model.space}
    slopes: dict[Symbol, Expression] = {}
    rotation: dict[Symbol, Expression] = {}
    for state in balances:
        slope = Symbol(state, (NORMAL,))
        slopes[slope] = add(*(mul(normal, Symbol(state, (name,))) for name, normal in normals.items()))
        for name, normal in normals.items():
            rotation[Symbol(state, (name,))] = add(
                Symbol(state, (name,)), mul(normal, call("sub", slope, slopes[slope]))
            )
    by_state = matched([substitute(each, rotation) for each in conditions], list(balances), NORMAL, "at the cut")
    plain = {name: add(*(mul(n, each.fluxes[x]) for x, n in normals.items())) for name, each in balances.items()}
    for state, balance in balances.items():
        if state not in by_state and any(needs_condition(system, balance, name) for name in normals):
            raise NoWeakFormError(
                f"nothing says what holds for {state} on the edge that `inside` cuts. Add a condition, such as"
                f" {{at: cut, holds: {state}_n = 0}} under `boundary`."
            )
    outflows, held = _eliminated(
        system, {name: substitute(each, rotation) for name, each in plain.items()}, by_state, NORMAL
    )
    rows = [Row(Symbol(state), outflow) for state, outflow in outflows.items()]
    for state, miss in held.items():
        conormal = {name: partial(plain[state], Symbol(state, (name,))) for name in normals}
        if all(each == ZERO for each in conormal.values()):
            raise NoWeakFormError(
                f"{state} does not diffuse, so it cannot be held at the cut. Take that condition out."
            )
        stiffness = add(*(mul(normals[name], each) for name, each in conormal.items()))
        rows.append(Row(Symbol(state), mul(Number(-GALERKIN.nitsche_penalty), FINENESS, stiffness, miss)))
        rows += [Row(Symbol(state, (name,)), call("neg", mul(each, miss))) for name, each in conormal.items()]
    return Term(CUT, tuple(row._replace(expression=substitute(row.expression, slopes)) for row in rows))


def contact_terms(system: System, balance: Balance, contact: Contact) -> list[Term]:
    """On each side the bracket is the jump of the state over the resistance."""
    state = Symbol(contact.state)
    slope = state.derived(contact.coordinate)
    bracket, factor = balance.brackets.get(contact.coordinate, (slope, ONE))
    if bracket == slope:
        raise NoWeakFormError(
            f"a contact needs the flux of {contact.state}. Write its coefficient inside the derivative, as in"
            f" diff(k*{contact.state}_{contact.coordinate}, {contact.coordinate}) or div(k*grad({contact.state}))."
        )
    low, high = system.model.space[contact.coordinate]
    conductivity = partial(bracket, slope)
    jump = call("sub", state.derived(ACROSS), state)
    # The least resistance is the same on both sides, or the flux would not be.
    middle = {Symbol(contact.coordinate): Number(contact.place), state: add(state, mul(Number(0.5), jump))}
    typical = call("max", call("abs", substitute(conductivity, middle)), Number(1e-150))
    least = call("div", Number(GALERKIN.least_resistance * (high - low)), typical)
    outflow = mul(
        factor, call("where", conductivity, ONE, Number(-1.0)), call("div", jump, add(contact.resistance, least))
    )
    return [Term(Region((Plane(contact.coordinate, contact.place, side),)), (Row(state, outflow),)) for side in (0, 1)]


def _eliminated(
    system: System, outflows: Mapping[str, Expression], conditions: Mapping[str, Expression], across: str
) -> tuple[dict[str, Expression], dict[str, Expression]]:
    """The outflows with the natural conditions put in, and each other condition as an error in its state."""
    outflows = dict(outflows)
    left = dict(conditions)
    held = {}
    while left:
        state, condition = left.popitem()
        own = [jet for jet in symbols(condition) if jet.name == state]
        if not own:
            raise NoWeakFormError(f"the conditions on one face say the same of {state}. Take one out.")
        slope = Symbol(state, (across,))
        leading = slope if slope in own else max(own, key=lambda jet: (jet.by.count(system.time), -len(jet.by)))
        derivative = partial(condition, leading)
        if across not in leading.by:
            held[state] = call("div", condition, derivative)
            continue
        if leading not in symbols(outflows[state]):
            raise NoWeakFormError(f"a condition sets a slope of {state} that is no part of its flux. Set its value.")
        for group in (outflows, left):
            for name, expression in group.items():
                share = cancelled(partial(expression, leading), derivative) if leading in symbols(expression) else ZERO
                group[name] = call("sub", expression, mul(share, condition))
                if leading not in symbols(share, derivative):
                    group[name] = substitute(group[name], {leading: ZERO})
    return outflows, held

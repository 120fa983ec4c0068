"""The conditions on the faces of a PDE's box."""

import math
from collections import defaultdict
from typing import Literal

from coeffit_client.errors import InputError
from coeffit_client.model.calculus import ZERO, call, substitute
from coeffit_client.model.expand import Expander
from coeffit_client.model.grammar import ExpressionError
from coeffit_client.model.integrals import PLACE_TOLERANCE
from coeffit_client.model.schema import Boundary, Model
from coeffit_client.model.scope import at_key, radius_of
from coeffit_client.model.system import Condition, Equation
from coeffit_client.model.tree import NORMAL, Expression, Symbol, symbols
from coeffit_client.model.wording import counted, listed, suggestion, symbol_text

Face = tuple[str, Literal[0, 1]]
_SIDES: tuple[Literal[0, 1], ...] = (0, 1)


def resolve_boundary(
    model: Model, expander: Expander, in_equations: list[Symbol]
) -> tuple[tuple[Condition, ...], tuple[Equation, ...], tuple[str, ...]]:
    """The conditions on faces, those on the cut, and the periodic coordinates."""
    entries = {f"boundary[{number}]": entry for number, entry in enumerate(model.boundary, 1)}
    periodic = tuple(dict.fromkeys(_periodic(model, where, e.periodic) for where, e in entries.items() if e.periodic))
    places: dict[Condition, str] = {}
    on_cut = []
    for where, entry in entries.items():
        if entry.holds is None:
            continue
        with at_key(f"{where}.holds"):
            equation = Equation(*expander.sides(entry.holds))
            if not _constrained(model, equation) or equation.left == equation.right:
                raise ExpressionError("it says nothing about a state or a field. Write one such as `u = 0`.")
            expander.scope.require_orders(call("sub", equation.left, equation.right), may_be_highest=True)
        with at_key(f"{where}.at"):
            if entry.at == "cut":
                if model.inside is None:
                    raise ExpressionError("nothing is cut from the box. Add `inside`, or name a face.")
                on_cut.append(equation)
                continue
            for face in _faces(model, entry, periodic):
                on_face = _with_normal(equation, face)
                _refuse_tangential(model, on_face, face[0])
                if not (_is_axis(model, face) and _is_implied_on_axis(model, on_face)):
                    places.setdefault(Condition(*face, on_face), where)
    _refuse_rivals(model, places)
    _refuse_excess(model, places, in_equations)
    return tuple(places), tuple(on_cut), periodic


def _with_normal(equation: Equation, face: Face) -> Equation:
    """With each `u_n` as the derivative across this face."""
    coordinate, side = face
    slopes: dict[Symbol, Expression] = {}
    for symbol in symbols(equation.left, equation.right):
        if NORMAL in symbol.by:
            slope = Symbol(symbol.name, tuple(by for by in symbol.by if by != NORMAL)).derived(coordinate)
            slopes[symbol] = slope if side else call("neg", slope)
    return Equation(substitute(equation.left, slopes), substitute(equation.right, slopes))


def require_coordinate(model: Model, name: str) -> None:
    if name not in model.space:
        remedy = suggestion(name, model.space) if model.space else "Only a PDE has positions: add `space`."
        raise ExpressionError(f"`{name}` is not a coordinate. {remedy}")


def _periodic(model: Model, where: str, name: str) -> str:
    with at_key(f"{where}.periodic"):
        require_coordinate(model, name)
        if _is_radius(model, name):
            raise ExpressionError("a radius cannot be periodic. Use `geometry: slab`, or give conditions.")
    return name


def _faces(model: Model, entry: Boundary, periodic: tuple[str, ...]) -> list[Face]:
    if not isinstance(entry.at, dict):
        faces = [(name, side) for name in model.space if name not in periodic for side in _SIDES]
        if not faces:
            raise ExpressionError("it contradicts `periodic`, which leaves no face. Keep one of them.")
        return [face for face in faces if not _is_axis(model, face)]
    if len(entry.at) != 1:
        raise ExpressionError("a face is named by one coordinate, as {x: 0}. Write a condition for each face.")
    ((name, place),) = entry.at.items()
    require_coordinate(model, name)
    if name in periodic:
        raise ExpressionError(f"it contradicts `periodic: {name}`. Keep one of them.")
    low, high = model.space[name]
    for side in _SIDES:
        if math.isclose(place, (low, high)[side], rel_tol=0, abs_tol=PLACE_TOLERANCE * (high - low)):
            return [(name, side)]
    raise ExpressionError(f"{name} = {place:.10g} is not on the boundary, which is at {low:.10g} and {high:.10g}.")


def _refuse_tangential(model: Model, equation: Equation, across: str) -> None:
    """`u_x = 0` at `all` faces of a plate is meant as insulation, and is none on the faces of y."""
    used = _on_states(model, equation)
    if used and all(across not in symbol.by and not set(model.space).isdisjoint(symbol.by) for symbol in used):
        raise ExpressionError(
            f"on a face of {across} it sets only a slope along the face. Write a condition for each face, with a"
            f" derivative in {across} here, or the outward one, as in u_n = 0."
        )


def _is_axis(model: Model, face: Face) -> bool:
    return _is_radius(model, face[0]) and model.space[face[0]][face[1]] == 0


def _is_radius(model: Model, coordinate: str) -> bool:
    return model.geometry in ("cylinder", "sphere") and coordinate == radius_of(model.space)


def _is_implied_on_axis(model: Model, equation: Equation) -> bool:
    """Whether the condition only restates symmetry. No other can hold for a state there."""
    if not _on_states(model, equation):
        return False
    slopes = {Symbol(state, (radius_of(model.space),)): ZERO for state in model.states}
    if substitute(call("sub", equation.left, equation.right), slopes) != ZERO:
        raise ExpressionError(
            f"it contradicts symmetry, which already holds at the centre of a {model.geometry}. Take it out, or start"
            " `space` at an inner wall."
        )
    return True


def _on_states(model: Model, equation: Equation) -> frozenset[Symbol]:
    used = symbols(equation.left, equation.right)
    return frozenset(symbol for symbol in used if symbol.name in model.states and symbol.name not in model.lumped)


def _constrained(model: Model, equation: Equation) -> frozenset[Symbol]:
    """What the condition pins down: its states or, if it has none, its fields."""
    fields = (symbol for symbol in symbols(equation.left, equation.right) if symbol.name in model.fields)
    return _on_states(model, equation) or frozenset(fields)


def _refuse_rivals(model: Model, places: dict[Condition, str]) -> None:
    """On one face, conditions on the same quantities cannot outnumber the states or fields among them."""
    groups: dict[tuple[str, int, frozenset[Symbol]], list[str]] = defaultdict(list)
    for condition, where in places.items():
        constrained = _constrained(model, condition.equation)
        rivals = groups[condition.coordinate, condition.side, constrained]
        if len(rivals) >= len({symbol.name for symbol in constrained}):
            face = f"{condition.coordinate} = {model.space[condition.coordinate][condition.side]:g}"
            names = listed(sorted(f"`{symbol_text(symbol, model.time.name)}`" for symbol in constrained))
            raise InputError.at(where, f"it contradicts {listed(rivals)}: each sets {names} at {face}. Keep one there.")
        rivals.append(where)


def _refuse_excess(model: Model, places: dict[Condition, str], in_equations: list[Symbol]) -> None:
    """Equations take as many conditions along a coordinate as their orders in it add up to. Symmetry takes half."""
    for name in model.space:
        found = [where for c, where in places.items() if c.coordinate == name and _on_states(model, c.equation)]
        orders = [max(s.by.count(name) for s in in_equations if s.name == state) for state in model.states]
        room = sum(order - order // 2 if _is_axis(model, (name, 0)) else order for order in orders)
        if len(found) > room:
            remedy = (
                "Take one out. If it was measured, put it under `observe`."
                if room
                else f"A prime is a derivative in time: write u_{name} for one in {name}."
            )
            raise InputError.at(
                found[-1],
                f"the equations take {counted(room, 'condition')} along {name}, so the {len(found)} of"
                f" {listed(dict.fromkeys(found))} contradict them or each other. {remedy}",
            )

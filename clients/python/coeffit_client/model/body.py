"""The part of a PDE's box that is the body, and the contact planes that divide it."""

from collections.abc import Mapping
from itertools import product

import numpy as np
from numpy.typing import NDArray

from coeffit_client.errors import InputError
from coeffit_client.model.boundary import require_coordinate
from coeffit_client.model.calculus import array_function
from coeffit_client.model.expand import Expander
from coeffit_client.model.grammar import ExpressionError
from coeffit_client.model.integrals import within_box
from coeffit_client.model.schema import Model
from coeffit_client.model.scope import Kind, at_key
from coeffit_client.model.system import Contact, System
from coeffit_client.model.tree import Call, Expression, Symbol, walk
from coeffit_client.model.wording import suggestion

Coordinates = Mapping[str, NDArray[np.float64]]

# A point that misses the body by this share of the box is on its edge, with coordinates that were rounded.
EDGE_TOLERANCE = 1e-4
# The body is looked for on a grid of about this many points.
SEARCH_POINTS = 100_000


def resolve_inside(model: Model, expander: Expander) -> Expression | None:
    if model.inside is None:
        return None
    with at_key("inside"):
        inside = expander.indicator(model.inside)
        expander.scope.require(inside, ["coordinate"], "Give the shape with coordinates and numbers only.")
        if not holds(inside, search_grid(model)).any():
            raise ExpressionError("it holds nowhere in the box, so the body is empty. Check the comparison and units.")
    return inside


def search_grid(model: Model) -> Coordinates:
    count = int(SEARCH_POINTS ** (1 / len(model.space)))
    axes = (low + (high - low) * (np.arange(count) + 0.5) / count for low, high in model.space.values())
    return dict(zip(model.space, np.meshgrid(*axes, indexing="ij", sparse=True), strict=True))


def holds(indicator: Expression, points: Coordinates) -> NDArray[np.bool_]:
    values: dict[Expression, NDArray[np.float64] | float] = {}
    with np.errstate(all="ignore"):
        for node in walk(indicator):
            if isinstance(node, Call):
                values[node] = array_function(node.function)(*(values[each] for each in node.arguments))
            else:
                values[node] = points[node.name] if isinstance(node, Symbol) else np.float64(node.value)
    return np.broadcast_to(np.asarray(values[indicator]) > 0, np.broadcast_shapes(*map(np.shape, points.values())))


def moved_inside(system: System, points: Coordinates) -> dict[str, NDArray[np.float64]]:
    """Each point's space coordinates, a little way into the body if it is on the edge, and NaN if it is outside."""
    space = system.model.space
    if system.inside is None:
        return {name: points[name] for name in space}
    found = {name: np.full(len(points[name]), np.nan) for name in space}
    left = np.arange(len(next(iter(found.values()))))
    # A point on a straight edge is in the body by one comparison and out by another, so it is never left as it is.
    for distance, signs in product((1e-5 * EDGE_TOLERANCE, EDGE_TOLERANCE), product((1, -1), repeat=len(space))):
        moved = {
            name: (points[name][left] + sign * distance * (high - low)).clip(low, high)
            for (name, (low, high)), sign in zip(space.items(), signs, strict=True)
        }
        is_inside = holds(system.inside, moved)
        for name in space:
            found[name][left[is_inside]] = moved[name][is_inside]
        left = left[~is_inside]
    return found


def is_in_body(system: System, points: Coordinates) -> NDArray[np.bool_]:
    return np.asarray(np.isfinite(next(iter(moved_inside(system, points).values()))))


def require_places_inside(system: System) -> None:
    places = {f"observe.{each.column}.at": each.at for each in system.observations if each.has_place}
    places |= {symbol.name: dict(integral.at) for symbol, integral in system.integrals.items()}
    for where, place in places.items() if system.inside else ():
        point = {name: np.array([value]) for name, value in place.items()}
        if len(place) == len(system.model.space) and not is_in_body(system, point).all():
            at = ", ".join(f"{name} = {value:g}" for name, value in place.items())
            raise InputError.at(where, f"{at} is in a hole, outside the body. Check the place, and `inside`.")


def resolve_contacts(model: Model, expander: Expander) -> tuple[Contact, ...]:
    contacts: list[Contact] = []
    for number, entry in enumerate(model.contacts, 1):
        with at_key(f"contacts[{number}].at"):
            if len(entry.at) != 1:
                raise ExpressionError("a contact is a plane, named by one coordinate, as {x: 0.08}.")
            ((name, place),) = entry.at.items()
            require_coordinate(model, name)
            if within_box(name, place, model.space) in model.space[name]:
                raise ExpressionError(f"{name} = {place:g} is a face. Write its resistance under `boundary`.")
            if any((each.state, each.coordinate, each.place) == (entry.state, name, place) for each in contacts):
                raise ExpressionError("it is listed twice. Keep one, with the sum of the resistances.")
        with at_key(f"contacts[{number}].state"):
            if entry.state not in (spread := [state for state in model.states if state not in model.lumped]):
                raise ExpressionError(f"`{entry.state}` is not a state in space. {suggestion(entry.state, spread)}")
        with at_key(f"contacts[{number}].resistance"):
            resistance = expander.expression(entry.resistance)
            kinds: list[Kind] = ["parameter", "constant", "time", "coordinate", "input", "field"]
            expander.scope.require(resistance, kinds, "A state has two values there, so leave it out.")
        contacts.append(Contact(entry.state, name, place, resistance))
    return tuple(contacts)

"""The names that a model declares, and the box that its states live in."""

import math
from collections.abc import Iterable

from coeffit_client.errors import InputError
from coeffit_client.model.schema import FromColumn, Model
from coeffit_client.model.scope import Kind, Scope, radius_of
from coeffit_client.model.tree import Curve, Number
from coeffit_client.model.wording import suggestion

_RADIAL_POWERS = {None: 0, "slab": 0, "cylinder": 1, "sphere": 2}


def scope_of(model: Model) -> Scope:
    _check_box(model)
    scope = Scope(model.time.name, model.space, _RADIAL_POWERS[model.geometry])
    scope.declare(scope.time, "time", "time.name")
    for number, name in enumerate(model.states, 1):
        scope.declare(name, "state", f"states[{number}]")
    sections: list[tuple[str, Kind, Iterable[str]]] = [
        ("space", "coordinate", model.space),
        ("constants", "constant", model.constants),
        ("parameters", "parameter", model.parameters),
        ("fields", "field", model.fields),
        ("inputs", "input", model.inputs),
        ("tables", "table", model.tables),
        ("define", "shorthand", model.define),
    ]
    for key, kind, names in sections:
        for name in names:
            scope.declare(name, kind, f"{key}.{name}")
    scope.shorthands = model.define
    scope.values = {name: Number(v) for name, v in model.constants.items() if not isinstance(v, FromColumn)}
    for name, table in model.tables.items():
        x, y = zip(*sorted(zip(table.x, table.y, strict=True)), strict=True)
        scope.curves[name] = Curve(name, x, y)
    scope.arguments = dict.fromkeys(model.states, scope.coordinates) | dict.fromkeys(model.inputs, (scope.time,))
    for name in model.lumped:
        if name not in model.states:
            raise InputError.at("lumped", f"`{name}` is not a state. List it under `states` too.")
        scope.arguments[name] = (scope.time,)
    if model.lumped and set(model.lumped) == set(model.states):
        raise InputError.at("lumped", "every state is lumped, which is an ODE. Take out `lumped` and `space`.")
    for name, field in model.fields.items():
        _check_arguments(f"fields.{name}.of", field.of, [*scope.coordinates, *model.states])
        scope.arguments[name] = field.of
    return scope


def _check_arguments(where: str, arguments: tuple[str, ...], allowed: list[str]) -> None:
    for name in arguments:
        if name not in allowed:
            raise InputError.at(
                where, f"`{name}` is not the time, a coordinate or a state. {suggestion(name, allowed)}"
            )
        if arguments.count(name) > 1:
            raise InputError.at(where, f"`{name}` is listed twice. Keep one.")


def _check_box(model: Model) -> None:
    if not model.space:
        for key in ("geometry", "boundary", "inside", "lumped", "contacts"):
            if getattr(model, key):
                raise InputError.at(key, "only a PDE has this. Add `space: {x: [low, high]}`, or take it out.")
    for name, (low, high) in model.space.items():
        if not 0 < high - low < math.inf:
            raise InputError.at(f"space.{name}", f"found [{low:g}, {high:g}]. Write [low, high], the lower first.")
        if _RADIAL_POWERS[model.geometry] and name == radius_of(model.space) and low < 0:
            raise InputError.at(f"space.{name}", f"a radius cannot start at {low:g}. Start at 0, or at the inner wall.")
    if "r" in model.space and model.geometry is None:
        raise InputError.at("space.r", "a coordinate named r needs `geometry`: cylinder, sphere or slab.")
    is_axial = model.geometry == "cylinder" and len(model.space) == 2 and "r" in model.space
    if _RADIAL_POWERS[model.geometry] and len(model.space) > 1 and not is_axial:
        own = "the radius r, and at most a height" if model.geometry == "cylinder" else "one coordinate, its radius"
        remedy = "With others, use `geometry: slab` and write the radial terms out, as u_rr + u_r/r."
        raise InputError.at("geometry", f"a {model.geometry} has {own}. {remedy}")

"""A model to a checked System."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from pydantic import ValidationError

from coeffit_client.errors import InputError
from coeffit_client.model.algebraic import require_index_one
from coeffit_client.model.body import require_places_inside, resolve_contacts, resolve_inside
from coeffit_client.model.boundary import resolve_boundary
from coeffit_client.model.declare import scope_of
from coeffit_client.model.equilibration import resolve_equilibration
from coeffit_client.model.events import resolve_events
from coeffit_client.model.expand import Expander
from coeffit_client.model.explicit import explicit_form
from coeffit_client.model.forms import input_error
from coeffit_client.model.grammar import ExpressionError
from coeffit_client.model.history import with_history
from coeffit_client.model.initial import resolve_initial
from coeffit_client.model.integrals import used_integrals
from coeffit_client.model.layers import resolve_layers
from coeffit_client.model.noise import with_noise_parameters
from coeffit_client.model.observations import resolve_observations
from coeffit_client.model.schema import FromData, Model
from coeffit_client.model.scope import Scope, at_key
from coeffit_client.model.system import Equation, System
from coeffit_client.model.tree import NORMAL, Call, Expression, Symbol, symbols, walk
from coeffit_client.model.wording import counted, suggestion, symbol_text


def validate(content: Mapping[str, Any]) -> Model:
    """Check each key's form. `resolve` checks what the keys mean."""
    try:
        return Model.model_validate(content)
    except ValidationError as error:
        raise input_error(error) from None


def resolve(model: Model) -> System:
    return _resolve(model.model_dump_json(exclude_defaults=True))


@lru_cache(maxsize=32)
def _resolve(text: str) -> System:
    """Cached by content, since a batch binds one model thousands of times.

    Validating again also holds a model that was copied or built unchecked to the schema's limits.
    """
    try:
        model = Model.model_validate_json(text)
    except ValidationError as error:
        raise input_error(error) from None
    scope = scope_of(model)
    expander = Expander(scope)
    for name in model.define:
        expander.shorthand(name)
    equations = _equations(model, expander)
    crosses_walls = scope.walls_crossed > 0
    used = symbols(*_with_integrands(_sides(equations), scope))
    scope.orders = _orders(model, used)
    conditions, cut_conditions, periodic = resolve_boundary(model, expander, used)
    events, listed_events = resolve_events(model, scope)
    equilibration, before_start = resolve_equilibration(model, expander)
    initial, root_guesses = resolve_initial(model, before_start)
    system = System(
        model=model,
        time=scope.time,
        orders=scope.orders,
        equations=equations,
        geometry=model.geometry or "slab",
        initial=initial,
        conditions=conditions,
        periodic=periodic,
        observations=resolve_observations(model, expander),
        events=events,
        listed_events=listed_events,
        derived=_derived(model, expander),
        equilibration=equilibration,
        root_guesses=root_guesses,
        inside=resolve_inside(model, expander),
        cut_conditions=cut_conditions,
        contacts=resolve_contacts(model, expander),
    )
    if model.space:
        system = _with_space(system, expander, crosses_walls)
    system = with_history(system, expander)
    system = with_noise_parameters(system, used_names(system))
    _require_unknowns_used(system, scope)
    named = [*scope.kinds, *model.observe, *model.derived]
    for name in (name for name in model.units if name not in named):
        raise InputError.at(f"units.{name}", f"the model has nothing called `{name}`. {suggestion(name, named)}")
    if not model.space:
        _require_solvable(system)
    return system


def _with_space(system: System, expander: Expander, crosses_walls: bool) -> System:
    """A PDE with its integrals, and with the form in which its equations hold across walls."""
    model = system.model
    scope = expander.scope
    system = replace(system, integrals=used_integrals(_deciding(system), scope))
    require_places_inside(system)
    inner = [*_sides(system.equations), *(each.expression for each in system.observations)]
    if normals := [symbol for symbol in symbols(*_with_integrands(inner, scope)) if NORMAL in symbol.by]:
        message = f"`{symbol_text(normals[0])}` is a normal derivative, which only a condition under `boundary` has."
        raise InputError.at("equations", f"{message} Write the derivative by a coordinate.")
    tests = (n.arguments[0] for n in walk(*_sides(system.equations)) if isinstance(n, Call) and n.function == "where")
    walls = [used for test in tests if model.space.keys() & (used := {symbol.name for symbol in symbols(test)})]
    is_plain = len(model.space) == 1 and not any(used & {*model.parameters, *model.constants} for used in walls)
    if is_plain and not system.weak_form_keys:
        return replace(system, layers=resolve_layers(model, expander, symbols(*_sides(system.equations))))
    system = replace(system, crosses_walls=crosses_walls)
    if system.weak_form_keys and isinstance(system.balances, str):
        raise InputError.at("equations", system.balances)
    return system


def _with_integrands(expressions: list[Expression], scope: Scope) -> list[Expression]:
    return [*expressions, *(each.integrand for each in used_integrals(expressions, scope).values())]


def _require_solvable(system: System) -> None:
    require_index_one(system, explicit_form(system).constraints)
    if system.equilibration:
        try:
            _require_solvable(replace(system, equations=system.equilibration.equations, equilibration=None))
        except InputError as error:
            message = f"with these values, the equations cannot be solved: {error.violations[0].message}"
            raise InputError.at("equilibrate", message) from None


def floating_states(system: System) -> list[str]:
    """Those of a PDE that enter only through their derivatives in space, as a pressure can. Any level will do."""
    plain = {
        symbol.name
        for symbol in symbols(*_deciding(system), *system.initial)
        if system.model.space.keys().isdisjoint(symbol.by) and NORMAL not in symbol.by
    }
    return [state for state in system.orders if state not in plain]


def used_names(system: System) -> set[str]:
    """The names on which the readings may depend."""
    return {symbol.name for symbol in symbols(*_deciding(system))}


def _deciding(system: System) -> list[Expression]:
    expressions = [
        *_sides([*system.equations, *(condition.equation for condition in system.conditions), *system.cut_conditions]),
        *(contact.resistance for contact in system.contacts),
        *(part for each in system.integrals.values() for part in (each.integrand, each.region)),
        *(value for value in system.initial.values() if not isinstance(value, FromData)),
        *(observation.expression for observation in system.observations),
        *system.history.values(),
        *system.never_negative,
        *(change.value for event in system.events for change in event.changes),
        *(change.value for event in system.listed_events for change in event.changes),
        *((*system.layers.fluxes.values(), *system.layers.balances.values()) if system.layers else ()),
    ]
    if system.equilibration:
        expressions += _sides(system.equilibration.equations)
        expressions += [change.value for change in system.equilibration.reset]
    return expressions


def _sides(equations: Iterable[Equation]) -> list[Expression]:
    return [side for equation in equations for side in (equation.left, equation.right)]


def _equations(model: Model, expander: Expander) -> tuple[Equation, ...]:
    equations = []
    for number, text in enumerate(model.equations, 1):
        with at_key(f"equations[{number}]"):
            equation = Equation(*expander.sides(text))
            if not any(
                symbol.name in model.states for symbol in symbols(*_with_integrands(_sides([equation]), expander.scope))
            ):
                raise ExpressionError("it has no state. A plain formula belongs under `define`.")
            if equation in equations or equation.left == equation.right:
                raise ExpressionError("it says nothing new. Each state needs an equation of its own.")
        equations.append(equation)
    if len(equations) != len(model.states):
        found = f"{counted(len(equations), 'equation')} for {counted(len(model.states), 'state')}"
        raise InputError.at("equations", f"found {found}. Write one equation for each state.")
    if model.lumped:
        uniform = sum(not any(map(expander.scope.varies_in_space, _sides([each]))) for each in equations)
        if uniform != len(model.lumped):
            raise InputError.at(
                "lumped",
                f"found {counted(uniform, 'equation')} of time alone for {counted(len(model.lumped), 'lumped state')}."
                " In each one's equation, take the other states with at(...), mean(...) or integral(...).",
            )
    return tuple(equations)


def _orders(model: Model, used: list[Symbol]) -> dict[str, int]:
    orders = {}
    for number, state in enumerate(model.states, 1):
        found = [symbol.by.count(model.time.name) for symbol in used if symbol.name == state]
        if not found:
            raise InputError.at(f"states[{number}]", f"`{state}` is in no equation. Give it one, or take it out.")
        orders[state] = max(found)
    if not (model.space or any(orders.values())):
        raise InputError.at("equations[1]", "no equation has a derivative. A plain formula belongs under `define`.")
    return orders


def _derived(model: Model, expander: Expander) -> dict[str, Expression]:
    derived: dict[str, Expression] = {}
    for name, text in model.derived.items():
        with at_key(f"derived.{name}"):
            if expander.scope.kinds.get(name, "shorthand") != "shorthand":
                raise ExpressionError(f"`{name}` is already a {expander.scope.kinds[name]}. Choose another name.")
            derived[name] = Expander(expander.scope, derived).expression(text)
            expander.scope.require(derived[name], ("parameter", "constant"), "Use only parameters and constants.")
    return derived


def _require_unknowns_used(system: System, scope: Scope) -> None:
    used = used_names(system) | system.noise_parameters.keys()
    for key, names in (("parameters", system.model.parameters), ("fields", system.model.fields)):
        for name in names:
            if name not in used:
                message = f"the {scope.kinds[name]} `{name}` is unused, so no data can fix it. Use it, or take it out."
                raise InputError.at(f"{key}.{name}", message)

"""The values that hold at the start."""

from graphlib import CycleError, TopologicalSorter

from coeffit_client.errors import InputError
from coeffit_client.model.calculus import substitute
from coeffit_client.model.expand import Expander
from coeffit_client.model.grammar import ExpressionError
from coeffit_client.model.schema import FromData, Model
from coeffit_client.model.scope import at_key, require_finite
from coeffit_client.model.tree import Expression, Symbol, symbols


def resolve_initial(
    model: Model, expander: Expander
) -> tuple[dict[Symbol, Expression | FromData], dict[Symbol, Expression]]:
    """The initial values, and the guesses at algebraic states.

    No initial value refers to a state: where one is given in terms of another, that one's value is written in.
    """
    keys: dict[Symbol, str] = {}
    given: dict[Symbol, Expression] = {}
    for key, value in model.initial.items():
        with at_key(f"initial.{key}"):
            target = expander.target(key, may_be_algebraic=True)
            if target in keys:
                raise ExpressionError(f"it is also given as `{keys[target]}`. Keep one.")
            keys[target] = key
            if not isinstance(value, FromData):
                crossed = expander.scope.walls_crossed
                given[target] = expander.expression(value)
                if expander.scope.walls_crossed > crossed:
                    raise ExpressionError("it differentiates a jump, which has no value there. Give it a width.")
                if any(expander.scope.kinds[symbol.name] == "integral" for symbol in symbols(given[target])):
                    raise ExpressionError("mean, integral and at cannot stand in an initial value. Write it out.")
                if target.name in model.lumped and expander.scope.varies_in_space(given[target]):
                    raise ExpressionError(f"`{target.name}` is lumped, so its start cannot vary in space.")
            elif not model.space or target.by or target.name in model.lumped:
                raise ExpressionError("`from: data` is for a PDE's profile. Leave this out, and it is estimated.")
    guesses = {target: given.pop(target) for target in keys if expander.scope.is_algebraic(target.name)}
    for target, guess in guesses.items():
        with at_key(f"initial.{keys[target]}"):
            expander.scope.require_orders(guess, may_be_highest=False)
            if any(expander.scope.is_algebraic(symbol.name) for symbol in symbols(guess)):
                raise ExpressionError("it depends on an algebraic state. Give a value near the root that you mean.")
    needs = {target: [symbol for symbol in symbols(value) if symbol in given] for target, value in given.items()}
    try:
        in_order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        where = f"initial.{keys[error.args[1][0]]}"
        raise InputError.at(where, "it depends on itself. Leave it out, and it is estimated.") from None
    for target in in_order:
        with at_key(f"initial.{keys[target]}"):
            given[target] = substitute(given[target], given)
            expander.scope.charge(given[target])
            require_finite(given[target])
            _require_no_state(given[target], model)
    return {target: given.get(target, FromData()) for target in keys if target not in guesses}, guesses


def _require_no_state(value: Expression, model: Model) -> None:
    for symbol in symbols(value):
        for name in model.fields[symbol.name].of if symbol.name in model.fields else (symbol.name,):
            if name in model.states:
                raise ExpressionError(
                    f"it depends on the state `{name}`. Name that start as a parameter, such as {name}0, and use it in"
                    " both initial values."
                )

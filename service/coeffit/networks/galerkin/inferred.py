"""A start or a boundary that the model leaves out, as one more unknown field: the state's values there."""

from dataclasses import replace

from coeffit.networks.galerkin.terms import NoWeakFormError
from coeffit.networks.galerkin.weak_form import weak_form
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.model.schema import Parameter, UnknownField
from coeffit_client.model.system import Condition, Equation
from coeffit_client.model.tree import Symbol


def with_inferred_conditions(dataset: Dataset) -> Dataset:
    """Raises NoWeakFormError. No declared name can equal those of the new fields, which have spaces."""
    system = dataset.system
    model = system.model
    form = weak_form(system)
    if not (form.open_starts or form.open_faces):
        return dataset
    if len(dataset.experiments) > 1:
        raise NoWeakFormError(
            "a start or a boundary is inferred for one experiment only. Give them, or fit each alone."
        )
    fields = {}
    parameters = {}
    initial = dict(system.initial)
    conditions = list(system.conditions)

    def unknown(name: str, arguments: list[str]) -> Symbol:
        if arguments:
            fields[name] = UnknownField.model_construct(of=tuple(arguments))
        else:
            parameters[name] = Parameter()
        return Symbol(name)

    for target in form.open_starts:
        name = target.name + "'" * len(target.by) + " at the start"
        initial[target] = unknown(name, [] if target.name in model.lumped else list(model.space))
    for state, (coordinate, side) in form.open_faces:
        name = f"{state} at {coordinate} = {model.space[coordinate][side]:g}"
        value = unknown(name, [each for each in dataset.coordinates if each != coordinate])
        conditions.append(Condition(coordinate, 1 if side else 0, Equation(Symbol(state), value)))
    model = model.model_copy(update={"fields": model.fields | fields, "parameters": model.parameters | parameters})
    completed = replace(system, model=model, initial=initial, conditions=tuple(conditions))
    # The equations are the same, and the new names are not ones that a model can declare.
    vars(completed)["balances"] = system.balances
    weak_form(completed)
    return replace(dataset, system=completed)

"""The vector of everything sought: parameters, noise terms, an ODE's estimated initial values, then field weights."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from coeffit.model.field import Domain, Field, FieldBasis, FieldForm
from coeffit.model.splines import Splines
from coeffit.model.tanh_layer import INFERRED_COUNTS, TanhLayer
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.errors import InputError
from coeffit_client.model.schema import Parameter, Prior, UnknownField
from coeffit_client.model.tree import Symbol


@dataclass(frozen=True, eq=False)
class Unknowns:
    names: tuple[str, ...]
    """`k`, `k[run]`, `u'(0)`, `u(0)[run]` and `D#3`."""
    lower: np.ndarray
    upper: np.ndarray
    is_log: np.ndarray
    """Whether each is searched in its logarithm."""
    is_noise: np.ndarray
    """Whether only sd formulas use it."""
    priors: Mapping[int, Prior]
    parameter_count: int
    """How many the model declares. The terms of proportional and combined noise come next."""
    parameters: Mapping[Symbol, np.ndarray]
    """Each parameter's index in each experiment."""
    initial: Mapping[Symbol, np.ndarray]
    """Likewise for each state, or derivative of one, whose initial value is estimated. ODEs only."""
    fields: Mapping[str, Field]

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def by_experiment(self) -> np.ndarray:
        """(experiments, own): the indices of the unknowns that each of several experiments has to itself.

        Where only some experiments share a parameter, the Jacobian is no block arrow, and none is listed.
        """
        local = [each for each in (*self.parameters.values(), *self.initial.values()) if np.ptp(each)]
        is_disjoint = all(np.ptp(each) == len(each) - 1 for each in local)
        return np.array(local if is_disjoint else [], dtype=int).T

    @cached_property
    def shared(self) -> np.ndarray:
        """The indices of all the others."""
        return np.delete(np.arange(len(self)), self.by_experiment.ravel())

    @cached_property
    def owners(self) -> np.ndarray:
        """The experiment that each belongs to, or -1."""
        owners = np.full(len(self), -1)
        owners[self.by_experiment.T] = np.arange(len(self.by_experiment))
        return owners

    @cached_property
    def field_forms(self) -> tuple[FieldForm, ...]:
        return tuple(field.form for field in self.fields.values())

    @cached_property
    def is_noise_term(self) -> np.ndarray:
        """Whether each is a term of proportional or combined noise, which is reported as a level and not by itself."""
        return np.asarray(self.is_noise & (np.arange(len(self)) >= self.parameter_count))

    @property
    def scalar_count(self) -> int:
        """How many come before the field weights."""
        return min((field.columns.start for field in self.fields.values()), default=len(self))

    def with_bases(self, bases: Mapping[str, FieldBasis]) -> "Unknowns":
        """The same scalars, and the same fields in these bases."""
        count = self.scalar_count
        names, fields = list(self.names[:count]), {}
        for name, field in self.fields.items():
            fields[name] = replace(field, basis=bases[name], columns=slice(len(names), len(names) + len(bases[name])))
            names += [f"{name}#{index}" for index in range(len(bases[name]))]

        def padded(values: np.ndarray, fill: float) -> np.ndarray:
            return np.append(values[:count], np.full(len(names) - count, fill, values.dtype))

        return replace(
            self,
            names=tuple(names),
            lower=padded(self.lower, -math.inf),
            upper=padded(self.upper, math.inf),
            is_log=padded(self.is_log, False),
            is_noise=padded(self.is_noise, False),
            fields=fields,
        )

    def with_ranges(self, ranges: Domain) -> "Unknowns":
        """With these ranges in the domain of each field that has such an argument."""
        fields = {
            name: replace(field, domain={argument: ranges.get(argument, own) for argument, own in field.domain.items()})
            for name, field in self.fields.items()
        }
        return replace(self, fields=fields)

    def as_saved(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Rows for these unknowns, with a spline's weights turned into its B-spline coefficients."""
        saved = rows.copy()
        for field in self.fields.values():
            if isinstance(field.basis, Splines):
                is_local = (indices >= field.columns.start) & (indices < field.columns.stop)
                saved[is_local] = field.basis.modes @ rows[is_local]
        return saved


def list_unknowns(dataset: Dataset, domains: Mapping[str, Domain] | None = None) -> Unknowns:
    """`domains` gives the fields' domains where an earlier fit has fixed them. Each field has its first basis."""
    system, runs = dataset.system, [experiment.name for experiment in dataset.experiments]
    entries: list[tuple[str, Parameter]] = []

    def enter(name: str, parameter: Parameter, labels: list[str]) -> np.ndarray:
        is_amplitude = name in system.noise_parameters and system.noise_parameters[name].is_amplitude
        may_be_positive = all(value is None or value > 0 for value in (parameter.guess, parameter.max))
        if parameter.min is None and (parameter.is_log or (is_amplitude and may_be_positive)):
            parameter = parameter.model_copy(update={"min": 0.0})
        first = len(entries)
        places = {label: first + place for place, label in enumerate(dict.fromkeys(labels))}
        entries.extend((name + label, parameter) for label in places)
        return np.resize([places[label] for label in labels], len(runs))

    each = [f"[{run}]" for run in runs]
    parameters = {
        Symbol(name): enter(name, parameter, dataset.suffixes(name))
        for name, parameter in system.model.parameters.items()
    }
    parameter_count = len(entries)
    terms = [name for name in system.noise_parameters if name not in system.model.parameters]
    parameters |= {Symbol(name): enter(name, Parameter(), [""]) for name in terms}
    initial = {
        symbol: enter(state + "'" * order + "(0)", Parameter(), each if len(runs) > 1 else [""])
        for state, highest in system.orders.items()
        for order in range(highest)
        if (symbol := Symbol(state, (system.time,) * order)) not in system.initial and not system.model.space
    }
    fields = {}
    for name, field in system.model.fields.items():
        domain = domains[name] if domains else {argument: _span(dataset, name, argument) for argument in field.of}
        fields[name] = Field(name, domain, *_bounds(field), slice(len(entries), None), TanhLayer.first(len(field.of)))
        if fields[name].is_inferred:
            fields[name] = replace(fields[name], basis=TanhLayer(len(field.of), INFERRED_COUNTS[len(field.of)]))
    lower, upper = np.array([_bounds(parameter) for _, parameter in entries]).reshape(-1, 2).T
    priors = {index: parameter.prior for index, (_, parameter) in enumerate(entries) if parameter.prior}
    is_noise = np.zeros(len(entries), dtype=bool)
    for name in system.noise_parameters:
        is_noise[parameters[Symbol(name)]] = True
    scalars = Unknowns(
        names=tuple(name for name, _ in entries),
        lower=lower,
        upper=upper,
        is_log=np.array([parameter.is_log for _, parameter in entries], dtype=bool),
        is_noise=is_noise,
        priors=priors,
        parameter_count=parameter_count,
        parameters=parameters,
        initial=initial,
        fields=fields,
    )
    return scalars.with_bases({name: field.basis for name, field in fields.items()})


def _bounds(declared: Parameter | UnknownField) -> tuple[float, float]:
    return -math.inf if declared.min is None else declared.min, math.inf if declared.max is None else declared.max


def _span(dataset: Dataset, field: str, argument: str) -> tuple[float, float]:
    system, experiments = dataset.system, dataset.experiments
    if argument in system.model.space:
        return system.model.space[argument]
    if argument == system.time:
        return min(run.start for run in experiments), max(run.end for run in experiments)
    if not (found := _range_as_read(dataset, argument)) and system.model.space:
        raise InputError.at(
            f"fields.{field}.of",
            f"{field} is a function of {argument}, but no column shows how far {argument} itself ranges, which a PDE "
            f"needs. Observe {argument}, or write {field} as a formula with parameters.",
        )
    return found or (-1.0, 1.0)


def hidden_arguments(dataset: Dataset) -> list[str]:
    """The states that a field depends on and no column shows the range of. Their domains are listed as [-1, 1]."""
    used = {argument for field in dataset.system.model.fields.values() for argument in field.of}
    return [state for state in dataset.system.orders if state in used and not _range_as_read(dataset, state)]


def _range_as_read(dataset: Dataset, state: str) -> tuple[float, float] | None:
    seen = [s.values for run in dataset.experiments for s in run.series if s.observation.expression == Symbol(state)]
    values = np.concatenate([[], *seen])
    return (float(values.min()), float(values.max())) if values.size and np.ptp(values) > 0 else None

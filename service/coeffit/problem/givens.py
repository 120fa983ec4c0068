"""The values of the unknowns in a forward solve: given outright, or taken from a fit with their covariance."""

from dataclasses import dataclass

import numpy as np

from coeffit.problem.unknowns import Unknowns, list_unknowns
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.errors import InputError, Violation
from coeffit_client.requests import SimulateRequest
from coeffit_client.result import Covariance


@dataclass(frozen=True)
class Givens:
    unknowns: Unknowns
    values: np.ndarray
    reaches: np.ndarray
    """(directions, unknowns): independent changes, each as long as half a 95% interval."""


def gather_givens(request: SimulateRequest, dataset: Dataset) -> Givens:
    fit, model = request.fit, dataset.system.model
    saved = fit.covariance if fit else Covariance()
    if fit and not _is_sound(saved):
        raise InputError.at("fit.covariance", "is incomplete or damaged. Use a fit's result as it was saved.")
    domains = {}
    for name, field in model.fields.items():
        if not (fit and name in fit.fields and list(fit.fields[name].grid) == list(field.of)):
            raise InputError.at(
                f"fields.{name}", "is unknown. Write it as a formula under `define`, or predict from a fit of it."
            )
        domains[name] = {argument: (axis.min(), axis.max()) for argument, axis in fit.fields[name].grid.items()}
    unknowns = list_unknowns(dataset, domains)

    values, sources, faults = np.zeros(len(unknowns)), {}, []
    for index, name in enumerate(unknowns.names):
        bare = name.partition("[")[0]
        fitted = [other for other in saved.names if other.partition("[")[0] == bare]
        if name in request.values or bare in request.values:
            values[index] = request.values[name if name in request.values else bare]
        elif name in fitted or len(fitted) == 1:
            sources[index] = saved.names.index(name if name in fitted else fitted[0])
            values[index] = saved.estimates[sources[index]]
        else:
            faults.append(_missing(name, fitted))
    known = {*unknowns.names, *(name.partition("[")[0] for name in unknowns.names)}
    faults += [
        Violation(f"values.{name}", "is not a parameter of this model and these experiments")
        for name in request.values
        if name not in known
    ]
    if faults:
        raise InputError(*faults)

    reaches = np.zeros((len(sources), len(unknowns)))
    if sources:
        matrix = np.array(saved.matrix)[np.ix_(*[list(sources.values())] * 2)]
        # As correlations, since the unknowns' units may be decades apart.
        sizes = np.sqrt(np.diag(matrix).clip(min=1e-300))
        spectrum, vectors = np.linalg.eigh(matrix / sizes / sizes[:, None])
        reaches[:, list(sources)] = saved.quantile * (vectors * np.sqrt(spectrum.clip(min=0))).T * sizes
    return Givens(unknowns, values, reaches)


def _is_sound(saved: Covariance) -> bool:
    if {len(saved.estimates), len(saved.matrix), *map(len, saved.matrix)} != {len(saved.names)}:
        return False
    matrix = np.reshape(saved.matrix, (len(saved.names),) * 2)
    with np.errstate(all="ignore"):
        sizes = np.sqrt(np.diag(matrix))
        is_bounded = (np.abs(matrix) <= 1.001 * np.outer(sizes, sizes)).all()
    return bool(is_bounded and np.isfinite([saved.estimates, sizes]).all() and 0 < saved.quantile < np.inf)


def _missing(name: str, fitted: list[str]) -> Violation:
    bare = name.partition("[")[0]
    choice = (
        f" The fit has one for each of its experiments ({', '.join(fitted[:6])}), and this is none of them."
        if fitted
        else ""
    )
    if bare.endswith("(0)"):
        state = bare.removesuffix("(0)")
        return Violation(
            f"initial.{state}", f'has no value.{choice} Give it under `initial`, or with --initial "{state}=VALUE".'
        )
    return Violation(f"parameters.{bare}", f"has no value.{choice} Give it one, as with --set {bare}=VALUE.")

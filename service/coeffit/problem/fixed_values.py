"""The values of the unknowns in a forward solve: given outright, or taken from a fit with their covariance."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from coeffit.model.field import FieldBasis
from coeffit.model.splines import DEGREE, GRID_STEPS, MOST_WEIGHTS, Splines
from coeffit.model.tanh_layer import COUNTS, TanhLayer
from coeffit.problem.unknowns import Unknowns, list_unknowns
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.errors import InputError, Violation
from coeffit_client.model.schema import spread_name
from coeffit_client.model.tree import Symbol
from coeffit_client.requests import ScoreRequest, SimulateRequest
from coeffit_client.result import Covariance, LocalCovariance


@dataclass(frozen=True)
class FixedValues:
    unknowns: Unknowns
    values: np.ndarray
    reaches: np.ndarray
    """(directions, unknowns): independent changes, each as long as half a 95% interval."""
    is_lognormal: np.ndarray
    """Whether each is drawn in its logarithm."""
    is_new: np.ndarray
    """Whether each belongs to an individual that no fit has seen."""

    def moved(self, steps: np.ndarray) -> np.ndarray:
        """The values after these first-order changes. A typical value's bounds do not hold for an individual."""
        moved = np.where(self.is_lognormal, self.values * np.exp(steps / self.values), self.values + steps)
        is_free = self.is_new | (self.values != self.values.clip(self.unknowns.lower, self.unknowns.upper))
        return np.asarray(np.where(is_free, moved, moved.clip(self.unknowns.lower, self.unknowns.upper)))


def gather_fixed_values(request: SimulateRequest, dataset: Dataset) -> FixedValues:
    fit = request.fit
    model = dataset.system.model
    saved = fit.covariance if fit else Covariance()
    if fit and not _is_sound(saved):
        raise InputError.at("fit.covariance", "is incomplete or damaged. Use a fit's result as it was saved.")
    domains = {}
    bases = {}
    counts = Counter(name.partition("#")[0] for name in saved.names if "#" in name)
    for name, field in model.fields.items():
        if not (fit and name in fit.fields and list(fit.fields[name].grid) == list(field.of)):
            raise InputError.at(
                f"fields.{name}", "is unknown. Write it as a formula under `define`, or predict from a fit of it."
            )
        axes = list(fit.fields[name].grid.values())
        if (basis := _saved_basis(axes, counts[name])) is None:
            raise InputError.at(
                f"fit.fields.{name}",
                f"has {counts[name]} saved weights, which do not go with its grid. Use a fit's result as it was saved.",
            )
        bases[name] = basis
        domains[name] = {argument: (axis.min(), axis.max()) for argument, axis in zip(field.of, axes, strict=True)}
    unknowns = list_unknowns(dataset, domains).with_bases(bases)

    estimates = {name: value for each in _blocks(saved) for name, value in zip(each.names, each.estimates, strict=True)}
    kinds: dict[str, list[str]] = {}
    for name in estimates:
        kinds.setdefault(name.partition("[")[0], []).append(name)
    needs_noise = request.noise is not None or isinstance(request, ScoreRequest)
    values = np.zeros(len(unknowns))
    is_new = np.zeros(len(unknowns), dtype=bool)
    varying = model.varying
    sources = {}
    faults = []
    for index, name in enumerate(unknowns.names):
        bare = name.partition("[")[0]
        fitted = kinds.get(bare, [])
        # An experiment that is run alone does not put its name on its initial values.
        qualified = f"{name}[{dataset.experiments[0].name}]" if len(dataset.experiments) == 1 else name
        per = request.model.parameters[bare].per if bare in request.model.parameters else None
        # One experiment's value will do for another, but not one label's for another label.
        is_new[index] = bare in varying and name not in estimates and name not in request.values
        fitted = [bare] if bare in varying and bare in estimates else fitted
        only = fitted if len(fitted) == 1 and not (per and name != bare and fitted != [bare]) else []
        if name in request.values or bare in request.values:
            values[index] = request.values[name if name in request.values else bare]
        elif found := [each for each in (name, qualified) if each in estimates] or only:
            sources[index] = found[0]
            values[index] = estimates[sources[index]]
        elif unknowns.is_noise_term[index] or (unknowns.is_noise[index] and not needs_noise):
            values[index] = 1.0
        else:
            faults.append(_missing(name, fitted, per))
    known = {*unknowns.names, *(name.partition("[")[0] for name in unknowns.names), *map(spread_name, varying)}
    faults += [
        Violation(f"values.{name}", "is not a parameter of this model and these experiments")
        for name in request.values
        if name not in known
    ]
    if isinstance(request, ScoreRequest):
        combined = (each.noise for each in dataset.system.observations if each.noise.kind == "combined")
        if {term.name for noise in combined for term in noise.terms} & {*unknowns.names} - estimates.keys():
            remedy = "Score a fit of it, or give them as in `noise: {sd: sqrt(0.1^2 + (0.05*y)^2)}`."
            faults.append(Violation("noise", f"the two levels of combined noise have no values. {remedy}"))
    if faults:
        raise InputError(*faults)

    reaches = np.zeros((0, len(unknowns)))
    if sources:
        rows = _factor_rows(saved, {*sources.values()})
        reaches = np.zeros((max(map(len, rows.values())), len(unknowns)))
        for index, name in sources.items():
            reaches[: len(rows[name]), index] = saved.quantile * rows[name]
    is_lognormal = unknowns.is_log.copy()
    for name, distribution in varying.items():
        is_lognormal[unknowns.parameters[Symbol(name)]] = distribution == "lognormal"
    fixed = FixedValues(unknowns, values, reaches, is_lognormal & (values > 0), is_new)
    return _with_variation(fixed, request) if is_new.any() else fixed


def _with_variation(fixed: FixedValues, request: SimulateRequest) -> FixedValues:
    """New individuals are drawn, or else their variation joins a prediction's band."""
    steps = np.zeros((len(request.model.varying), len(fixed.values)))
    for row, name in zip(steps, request.model.varying, strict=True):
        key = spread_name(name)
        fitted = request.fit.variation.get(name) if request.fit else None
        spread = request.values.get(key, fitted.estimate if fitted else None if request.individuals else 0.0)
        if spread is None or not 0 <= spread < np.inf:
            found = "has no value" if spread is None else f"is {spread}"
            raise InputError.at(key, f"{found}. Give one from 0 on, as with --set '{key}=0.3'.")
        columns = fixed.unknowns.parameters[Symbol(name)]
        if name in request.values and request.fit and not request.individuals and key not in request.values:
            spread = 0.0
        row[columns] = spread * np.where(fixed.is_lognormal, fixed.values, 1)[columns] * fixed.is_new[columns]
    if not request.individuals:
        quantile = request.fit.covariance.quantile if request.fit else ndtri(0.975)
        return replace(fixed, reaches=np.vstack([fixed.reaches, quantile * steps[steps.any(1)]]))
    # A stream of its own leaves the solver's and the noise's as they are.
    random = np.random.default_rng([request.options.seed, 1])
    with np.errstate(all="ignore"):
        drawn = fixed.moved(steps.sum(0) * random.standard_normal(len(fixed.values)))
        return replace(
            fixed, values=drawn, reaches=fixed.reaches * np.where(fixed.is_lognormal, drawn / fixed.values, 1)
        )


def _saved_basis(axes: list[np.ndarray], weights: int) -> FieldBasis | None:
    """The number of weights tells the basis, and a spline's knots are among the points of its grid."""
    if weights > MOST_WEIGHTS or not all(axis.size and 0 < np.ptp(axis) < np.inf for axis in axes):
        return None
    for count in COUNTS[len(axes)]:
        if weights == count ** len(axes):
            return TanhLayer(len(axes), count)
    if len(axes) > 1 or weights < COUNTS[1][0] or len(axes[0]) != GRID_STEPS * (weights - DEGREE) + 1:
        return None
    knots = 2 * (axes[0][::GRID_STEPS] - axes[0].min()) / np.ptp(axes[0]) - 1
    return Splines.plain(knots) if knots[0] == -1 and knots[-1] == 1 and (np.diff(knots) > 0).all() else None


def _factor_rows(saved: Covariance, wanted: set[str]) -> dict[str, np.ndarray]:
    """Rows of a factor of the covariance. No curve depends on two experiments, so local directions share columns."""
    kept = [index for index, name in enumerate(saved.names) if name in wanted]
    shared = np.reshape(saved.matrix, (len(saved.names),) * 2)[np.ix_(kept, kept)]
    # As correlations, since the unknowns' units may be decades apart.
    sizes = np.sqrt(np.diag(shared).clip(min=1e-300))
    common = _covariance_factor(shared / sizes / sizes[:, None])
    rows = {saved.names[index]: row for index, row in zip(kept, common * sizes[:, None], strict=True)}
    inverse = np.linalg.pinv(common, 1e-7).T / sizes[:, None]
    for each in (local for local in saved.by_experiment if not wanted.isdisjoint(local.names)):
        with_shared, local = np.split(np.array(each.matrix), [len(saved.names)], 1)
        sizes = np.sqrt(np.diag(local).clip(min=1e-300))[:, None]
        through = with_shared[:, kept] @ inverse / sizes
        conditional = _covariance_factor(local / sizes / sizes.T - through @ through.T)
        rows.update(zip(each.names, np.hstack([through, conditional]) * sizes, strict=True))
    return rows


def _covariance_factor(correlations: np.ndarray) -> np.ndarray:
    spectrum, vectors = np.linalg.eigh(correlations)
    return np.asarray(vectors * np.sqrt(spectrum.clip(min=0)))


def _blocks(saved: Covariance) -> tuple[Covariance | LocalCovariance, ...]:
    return saved, *saved.by_experiment


def _is_sound(saved: Covariance) -> bool:
    shared = np.zeros(0)
    for each in _blocks(saved):
        count = len(each.names)
        width = len(shared) + len(each.names)
        if {np.shape(each.estimates), (len(each.matrix),)} != {(count,)} or {*map(np.shape, each.matrix)} - {(width,)}:
            return False
        matrix = np.reshape(each.matrix, (count, width))
        with np.errstate(all="ignore"):
            sizes = np.sqrt(np.diag(matrix, len(shared)))
            is_bounded = (np.abs(matrix) <= 1.001 * np.outer(sizes, np.append(shared, sizes))).all()
        if not (is_bounded and np.isfinite([each.estimates, sizes]).all() and (count or each is saved)):
            return False
        shared = sizes if each is saved else shared
    return 0 < saved.quantile < np.inf


def _missing(name: str, fitted: list[str], per: str | None) -> Violation:
    bare = name.partition("[")[0]
    if per:
        known = f" The fit has {', '.join(fitted[:6])}." if fitted else ""
        remedy = f"Give the points a column {per} with a label that has one, or give --set '{name}=VALUE'."
        return Violation(f"parameters.{name}", f"has no value.{known} {remedy}")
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

"""How the estimates vary together, as the result reports it."""

import numpy as np

from coeffit.inference.uncertainty import Uncertainty
from coeffit.results.estimates import figure
from coeffit.settings.uncertainty import UNCERTAINTY
from coeffit_client.result import Covariance, LocalCovariance


def correlation(found: Uncertainty) -> dict[str, dict[str, float | None]]:
    unknowns = found.problem.unknowns
    sizes = np.where(found.is_null, np.nan, found.stderr)
    table: dict[str, dict[str, float | None]] = {name: {} for name in unknowns.names[: unknowns.parameter_count]}
    for group in _groups(found):
        chosen = np.sort(group[group < unknowns.parameter_count])
        with np.errstate(all="ignore"):
            unit = found.among(found.factor, chosen) / sizes[chosen, None]
        names = [unknowns.names[index] for index in chosen]
        for name, row in zip(names, (unit @ unit.T).clip(-1, 1).tolist(), strict=True):
            table[name].update(zip(names, map(figure, row), strict=True))
    return table


def covariance(found: Uncertainty) -> Covariance:
    def block(group: np.ndarray, first: int) -> dict[str, object]:
        factor = np.hstack(
            [
                found.among(found.factor, group),
                UNCERTAINTY.null_space_error * found.among(found.fisher.null_space, group),
            ]
        )
        names = tuple(found.problem.unknowns.names[index] for index in group[first:])
        factor, values = (found.problem.unknowns.as_saved(each, group) for each in (factor, found.values[group]))
        return {"names": names, "estimates": values[first:], "matrix": tuple(factor[first:] @ factor.T)}

    common, *others = _groups(found)
    local = [LocalCovariance.model_validate(block(group, len(common))) for group in others]
    return Covariance.model_validate({**block(common, 0), "quantile": found.quantile, "by_experiment": local})


def _groups(found: Uncertainty) -> list[np.ndarray]:
    """All the unknowns, or else the shared ones, and then those with each experiment's own after them."""
    unknowns = found.problem.unknowns
    if not found.fisher.compressed or len(unknowns) <= UNCERTAINTY.most_paired:
        inferred = [field.columns.start for field in unknowns.fields.values() if field.is_inferred]
        return [np.arange(min(inferred, default=len(unknowns)))]
    return [unknowns.shared, *(np.append(unknowns.shared, local) for local in unknowns.by_experiment)]

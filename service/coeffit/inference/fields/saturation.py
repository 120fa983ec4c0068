"""Whether a field under a Matérn prior needs more modes: the readings then have a say in its finest ones.

With the posterior covariance Σ, the readings decide the share (Σ·JᵀJ)ₖₖ of a weight.
"""

import numpy as np

from coeffit.inference.fields.proposal import most_weights
from coeffit.model.field import FieldBasis
from coeffit.model.tanh_layer import COUNTS, TanhLayer
from coeffit.multistart.outcome import Outcome
from coeffit.optimise.nested import posterior
from coeffit.settings.fields import FIELDS


def finer_layers(outcome: Outcome) -> tuple[dict[str, FieldBasis], list[str]]:
    """The next larger layer for each field that needs one, and the declared fields that need one and can have none.

    A declared field of one argument is left to the splines.
    """
    problem = outcome.problem
    found = posterior(outcome.best.alone.solver_state)
    bases: dict[str, FieldBasis] = {}
    capped = []
    for name, field in problem.unknowns.fields.items():
        basis = field.basis
        if not isinstance(basis, TanhLayer) or (basis.dimensions == 1 and not field.is_inferred):
            continue
        shares = np.vecdot(found.gain[field.columns], found.jacobian.T[field.columns])
        if shares[-round(FIELDS.finest_share * len(basis)) :].sum() > FIELDS.most_fine_freedom:
            larger = (TanhLayer(basis.dimensions, count) for count in COUNTS[basis.dimensions] if count > basis.count)
            if (finer := next(larger, None)) and len(finer) <= most_weights(problem, field):
                bases[name] = finer
            elif not field.is_inferred:
                capped.append(name)
    return bases, capped

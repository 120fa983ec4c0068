"""What is believed of the unknowns before the data: the user's priors, and the smoothness of fields."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from coeffit.problem.batched import Batched
from coeffit.problem.problem import Problem

# A field's level and tilt have no curvature. They are held, very loosely, to this many of its typical sizes.
FIELD_REACH = 100.0
# A field starts stiff, with a mean squared curvature of about 1/FIRST_SMOOTHNESS, until the data have their say.
FIRST_SMOOTHNESS = 1.0
SMOOTHNESS_RANGE = (1e-7, 1e3)


@dataclass(frozen=True)
class Priors(Batched):
    """One row for each unknown, (g(value) - centre)·stiffness, where g is the logarithm or nothing.

    Tensors are (members, unknowns), and the stiffness is 0 where there is no prior.
    """

    centre: Tensor
    base_stiffness: Tensor
    is_log: Tensor
    curvature: Tensor
    smoothness: Tensor
    fields: tuple[slice, ...]

    @classmethod
    def of(cls, problem: Problem, start: Tensor, scale: Tensor) -> Self:
        unknowns = problem.unknowns
        centre, stiffness, is_log, curvature = np.zeros((4, len(unknowns)))
        for index, prior in unknowns.priors.items():
            middle, sd = prior.normal or prior.lognormal or (0.0, math.inf)
            is_log[index] = prior.lognormal is not None
            centre[index], stiffness[index] = math.log(middle) if is_log[index] else middle, 1 / sd
        for field in unknowns.fields.values():
            curvature[field.columns] = field.curvature
        is_weight = torch.arange(len(unknowns), device=problem.device) >= unknowns.scalar_count
        return cls(
            centre=start.where(is_weight, problem.tensor(centre)),
            base_stiffness=(1 / (FIELD_REACH * scale)).where(is_weight, problem.tensor(stiffness)),
            is_log=(problem.tensor(is_log) > 0).expand_as(start),
            curvature=problem.tensor(curvature) / scale**2,
            smoothness=torch.full_like(start, FIRST_SMOOTHNESS),
            fields=tuple(field.columns for field in unknowns.fields.values()),
        )

    def rows(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The rows, and each one's slope in its own unknown."""
        stiffness = (self.base_stiffness**2 + self.smoothness * self.curvature).sqrt()
        # A lognormal density is normal in the logarithm, over the value: its peak lies sd² lower.
        logged = values.log() + stiffness**-2
        rows = (logged.where(self.is_log, values) - self.centre) * stiffness
        return rows, (stiffness / values).where(self.is_log, stiffness)

    def with_best_smoothness(self, values: Tensor, root: Tensor, reduced: Tensor, slope: Tensor) -> Self:
        """Maximise the marginal likelihood of the linearised problem ‖root·step + reduced‖², by MacKay's iteration.

        A field's smoothness becomes the number of its weights that the data determine, over its curvature energy.
        """
        scaled = root * slope[:, None, :]
        gram, gradient = scaled.mT @ scaled, (scaled.mT @ reduced[..., None])[..., 0]
        gram = gram + torch.diag_embed(1e-6 + 1e-13 * gram.diagonal(dim1=-2, dim2=-1))
        priors = self
        for _ in range(30):
            rows, stiffness = priors.rows(values)
            covariance = torch.linalg.inv_ex(gram + torch.diag_embed((stiffness * slope) ** 2)).inverse
            best = values - slope * (covariance @ (gradient + rows * stiffness * slope)[..., None])[..., 0]
            determined = 1 - covariance.diagonal(dim1=-2, dim2=-1) * (stiffness * slope) ** 2
            smoothness = priors.smoothness.clone()
            for columns in self.fields:
                count = (determined * (self.curvature > 0))[:, columns].sum(-1, keepdim=True)
                energy = (self.curvature * best**2)[:, columns].sum(-1, keepdim=True)
                smoothness[:, columns] = (count / energy).nan_to_num(FIRST_SMOOTHNESS).clamp(*SMOOTHNESS_RANGE)
            priors = replace(priors, smoothness=smoothness)
        return priors

"""A network whose weights a solver eliminates exactly, so that the optimiser sees no weights and no physics rows.

Its predictions are a function of the unknowns alone, with a dense Jacobian. It solves one problem.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from coeffit.linalg.block_arrow import ArrowPattern, BlockArrow
from coeffit.networks.network import LossResiduals, Network, Schedule
from coeffit.problem.problem import Problem


class ForwardSolver(Protocol):
    problem: Problem

    def predict(
        self, unknowns: np.ndarray, tolerances: np.ndarray, with_jacobian: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """From (elements, unknowns) to (elements, predictions), and (elements, predictions, unknowns) if it is wanted.

        An element whose equations could not be solved predicts NaN.
        """


S = TypeVar("S", bound=ForwardSolver)


class EliminatedNetwork(Network, Generic[S]):
    schedule = Schedule(first_weight=1e4, last_weight=1e13, steps_per_stage=14, is_exact=True)

    def __init__(self, solver: S, unknowns: Tensor, tolerances: np.ndarray) -> None:
        """`tolerances` is (elements,)."""
        super().__init__()
        self.solver = solver
        self.tolerances = tolerances
        self.weights = nn.Parameter(unknowns[:, :0], requires_grad=False)
        self.unknowns = nn.Parameter(unknowns, requires_grad=False)

    def constraints(self, unknowns: np.ndarray, elements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For these elements, any rows in the unknowns alone that enter the loss as they are, and their Jacobian."""
        return unknowns[:, :0], unknowns[:, None][:, :0]

    def forward(self, weights: Tensor, unknowns: Tensor) -> LossResiduals:
        values = unknowns.cpu().numpy()
        elements = np.arange(len(values)) * len(self.unknowns) // len(values)
        found = self.solver.predict(values, self.tolerances, False)[0], self.constraints(values, elements)[0]
        return _rows(*map(self.solver.problem.tensor, found))

    def linearise(self) -> "_Linearisation":
        values = self.unknowns.cpu().numpy()
        found = (
            *self.solver.predict(values, self.tolerances, with_jacobian=True),
            *self.constraints(values, np.arange(len(values))),
        )
        predictions, jacobian, rows, of_rows = map(self.solver.problem.tensor, found)
        return _Linearisation(_rows(predictions, rows), jacobian, of_rows)


def _rows(data: Tensor, constraints: Tensor) -> LossResiduals:
    return LossResiduals(data, data[:, :0], constraints)


@dataclass(frozen=True)
class _Linearisation:
    value: LossResiduals
    jacobian: Tensor
    """(elements, predictions, unknowns)"""
    of_constraints: Tensor

    def apply(self, weight_step: Tensor, unknown_step: Tensor) -> LossResiduals:
        steps = unknown_step.unflatten(0, (len(self.jacobian), -1))
        return _rows(*((steps @ each.mT).flatten(0, 1) for each in (self.jacobian, self.of_constraints)))

    def eliminate(self, data_weight: Tensor, physics_factor: Tensor, damping: Tensor) -> "_Elimination":
        return self.hold(data_weight, physics_factor)

    def hold(self, data_weight: Tensor, physics_factor: Tensor) -> "_Elimination":
        return _Elimination(torch.cat([self.jacobian * data_weight.unsqueeze(2), self.of_constraints], 1))


@dataclass(frozen=True)
class _Elimination:
    """There is nothing to eliminate."""

    weighted: Tensor

    @cached_property
    def factor(self) -> BlockArrow:
        count = self.weighted.shape[2]
        pattern = ArrowPattern.of(np.arange(count)[None], count, self.weighted.device)
        return BlockArrow(pattern, self.weighted.mT.unsqueeze(1))

    def reduce(self, rows: LossResiduals) -> tuple[Tensor, list[Tensor]]:
        return torch.cat([rows.data, rows.prior], 1), []

    def expand(self, unknown_step: Tensor, memo: list[Tensor] | None = None) -> Tensor:
        return unknown_step[:, :0]

    def covariance_factor(self) -> Tensor:
        return self.weighted[:, 0, :0]

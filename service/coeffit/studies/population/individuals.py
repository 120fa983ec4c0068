"""Each experiment's predictions at its own values, and their Taylor expansion there."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from coeffit.problem.problem import Problem, split_by_experiment
from coeffit.problem.watch import Watch
from coeffit.settings.studies import POPULATION
from coeffit.sizes import Kind
from coeffit.studies.batch_solver import batch_solver


@dataclass(frozen=True)
class Coordinates:
    """A value is unit·exp(z) where `is_log`, and otherwise unit·z. The last axis is that of the unknowns."""

    unit: np.ndarray
    is_log: np.ndarray

    def __getitem__(self, index: np.ndarray) -> "Coordinates":
        return Coordinates(self.unit[index], self.is_log[index])

    def values(self, z: np.ndarray) -> np.ndarray:
        return np.asarray(self.unit * np.where(self.is_log, np.exp(z), z))

    def derivative(self, z: np.ndarray) -> np.ndarray:
        return np.where(self.is_log, self.values(z), self.unit)

    def of(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.where(self.is_log, np.log((values / self.unit).clip(min=0)), values / self.unit))


@dataclass(frozen=True)
class Expansion:
    """Of every output, in its own experiment's coordinates."""

    centre: Tensor
    """(experiments, own)"""
    outputs: Tensor
    jacobian: Tensor
    """(outputs, own)"""
    curvature: Tensor | None = None
    """(outputs, own, own)"""

    def at(self, z: Tensor, experiment: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs and their Jacobian, for (elements, experiments, own)."""
        step = (z - self.centre)[:, experiment]
        if self.curvature is None:
            return self.outputs + (self.jacobian * step).sum(2), self.jacobian.expand_as(step)
        change = torch.einsum("opq,eoq->eop", self.curvature, step)
        return self.outputs + ((self.jacobian + change / 2) * step).sum(2), self.jacobian + change


class Individuals:
    def __init__(
        self,
        problem: Problem,
        kind: Kind,
        typical: dict[str, int],
        coordinates: Coordinates,
        start: np.ndarray,
        watch: Watch,
    ) -> None:
        """`typical` has the place of each parameter's typical value among `coordinates` and the values `start`."""
        self._watch = watch
        self.problem = problem
        parts = split_by_experiment(problem)
        self.names = [each.unknowns.names for each in parts]
        self.places = np.array(
            [[typical.get(name, typical.get(name.partition("[")[0])) for name in own] for own in self.names]
        )
        """(experiments, own)"""
        self.coordinates = coordinates[self.places]
        self._solvers = [batch_solver(kind, *each, watch) for each in zip(parts, start[self.places], strict=True)]
        self.is_compiled = self._solvers[0].is_compiled
        owners = problem.outputs.experiment
        self._outputs = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
        self.experiment = torch.as_tensor(owners, device=problem.device)

    def predict(self, z: Tensor, with_jacobian: bool = True, is_wanted: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """As `Expansion.at`, by solving the equations. Experiments that are not wanted are NaN."""
        values = self.coordinates.values(z.numpy())
        outputs = np.full((len(z), len(self.experiment)), np.nan)
        jacobian = np.zeros((*outputs.shape, z.shape[2] * with_jacobian))
        for index in range(z.shape[1]) if is_wanted is None else is_wanted.nonzero()[:, 0].tolist():
            self._watch.check()
            own = self._outputs[index]
            outputs[:, own], found = self._solvers[index].predict(values[:, index], with_jacobian)
            if with_jacobian:
                jacobian[:, own] = found
        if with_jacobian:
            jacobian *= self.coordinates.derivative(z.numpy())[:, self.problem.outputs.experiment]
        return torch.from_numpy(outputs), torch.from_numpy(jacobian)

    def curved(self, linear: Expansion) -> Expansion:
        """With second derivatives, by forward differences of the Jacobian."""
        steps = POPULATION.difference * torch.eye(linear.centre.shape[1], dtype=torch.float64, device="cpu")
        _, moved = self.predict(linear.centre + steps[:, None])
        curvature = ((moved - linear.jacobian) / POPULATION.difference).permute(1, 2, 0).nan_to_num(0, 0, 0)
        return Expansion(linear.centre, linear.outputs, linear.jacobian, (curvature + curvature.mT) / 2)

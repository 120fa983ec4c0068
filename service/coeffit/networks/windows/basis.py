"""The hidden layer of one window: 1, z and eight tanh units, drawn from the seed and then left as drawn.

The output weights are trained in the basis where each is the curve's value at one node: the window's left end, then
the right-Radau points at which the equations are imposed. As many points as weights, less one, leaves the equations
exactly solvable; more would bias the estimates at a large physics weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.polynomial import legendre
from torch import Tensor

from coeffit.problem.batched import Batched

NODES = 10
FRESH_POINTS = 14
# Centres reach past the window and units are shallow, which makes the span close to that of polynomials. Their
# steepness varies little: with centres closer in, or steepness from 0.4 to 0.6, the worst draws err 100 times more.
CENTRE_REACH, CENTRE_JITTER, STEEPNESS = 3.5, 0.1, (0.29, 0.31)


def _radau(count: int) -> tuple[np.ndarray, np.ndarray]:
    points = np.sort(legendre.legroots([0] * (count - 1) + [1, -1]).real)
    points[-1] = 1.0
    weights = np.linalg.solve(legendre.legvander(points, count - 1).T, np.eye(count)[0])
    return (points + 1) / 2, weights


def _gauss(count: int) -> tuple[np.ndarray, np.ndarray]:
    points, weights = legendre.leggauss(count)
    return (points + 1) / 2, weights / 2


# All on [0, 1], with weights that add up to 1.
COLLOCATION, COLLOCATION_WEIGHTS = _radau(NODES - 1)
NODE_POSITIONS = np.concatenate([[0.0], COLLOCATION])
FRESH, FRESH_WEIGHTS = _gauss(FRESH_POINTS)


def polynomials(positions: np.ndarray) -> np.ndarray:
    """(positions, collocation points): the polynomials that values at the collocation points can tell apart."""
    return legendre.legvander(2 * positions - 1, len(COLLOCATION) - 1)


COLLOCATION_TO_FRESH = polynomials(FRESH) @ np.linalg.inv(polynomials(COLLOCATION))


@dataclass(frozen=True)
class Basis(Batched):
    centres: Tensor
    steepness: Tensor
    """Both (members, units)."""

    @classmethod
    def drawn(cls, generators: Sequence[np.random.Generator], device: torch.device) -> Self:
        units = NODES - 2
        shares = np.array([random.random((2, units)) for random in generators])
        centres = np.linspace(-CENTRE_REACH, CENTRE_REACH, units) + CENTRE_JITTER * (2 * shares[:, 0] - 1)
        steepness = np.interp(shares[:, 1], (0, 1), STEEPNESS)
        return cls(torch.as_tensor(centres, device=device), torch.as_tensor(steepness, device=device))

    def values(self, positions: Tensor) -> Tensor:
        """(members, ..., nodes): what takes the nodes' values to the curve's, at positions (members or 1, ...)."""
        return self._in_nodal_basis(positions, is_slope=False)

    def slopes(self, positions: Tensor) -> Tensor:
        """Likewise for the curve's slope in the position."""
        return self._in_nodal_basis(positions, is_slope=True)

    def _in_nodal_basis(self, positions: Tensor, is_slope: bool) -> Tensor:
        at_nodes = self._features(torch.as_tensor(NODE_POSITIONS, device=positions.device)[None], is_slope=False)
        # Solving, and not multiplying by an inverse, keeps straight lines exact though the features are near-dependent.
        solved: Tensor = torch.linalg.solve_ex(
            at_nodes, self._features(positions.flatten(1), is_slope), left=False
        ).result
        return solved.reshape(len(at_nodes), *positions.shape[1:], NODES)

    def _features(self, positions: Tensor, is_slope: bool) -> Tensor:
        z = (2 * positions - 1).expand(len(self.centres), -1)[..., None]
        units = torch.tanh(self.steepness[:, None] * (z - self.centres[:, None]))
        if is_slope:
            return 2 * torch.cat(
                [torch.zeros_like(z), torch.ones_like(z), self.steepness[:, None] * (1 - units**2)], -1
            )
        return torch.cat([torch.ones_like(z), z, units], -1)

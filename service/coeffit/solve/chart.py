"""The coordinates in which unknowns take their steps."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from coeffit.problem.batched import Batched
from coeffit.problem.problem import Problem

# A scalar moves by factors above this share of its typical size, and by differences below it, so it can cross zero.
KNEE = 0.1
# The most that one step may change a coordinate: a factor of e² in a large unknown.
LONGEST_STEP = 2.0
# A step covers at most this share of the way to a bound, until it is within ARRIVAL of it. A rate that landed on 0 at
# once would often take with it the gradient that could bring it back.
APPROACH, ARRIVAL = 0.9, 0.01


@dataclass(frozen=True)
class Chart(Batched):
    """A scalar is knee·sinh(p), and a field weight is knee·p. Every tensor is (members, unknowns)."""

    knee: Tensor
    is_linear: Tensor
    is_coefficient: Tensor
    """False for an estimated initial value."""
    lower: Tensor
    upper: Tensor

    @classmethod
    def of(cls, problem: Problem, scale: Tensor) -> Self:
        unknowns = problem.unknowns
        index = torch.arange(len(unknowns), device=scale.device).expand_as(scale)
        is_linear = index >= unknowns.scalar_count
        lower, upper = (problem.tensor(bound).expand_as(scale) for bound in (unknowns.lower, unknowns.upper))
        return cls(
            scale.where(is_linear, KNEE * scale),
            is_linear,
            is_linear | (index < unknowns.parameter_count),
            lower,
            upper,
        )

    def coordinates(self, values: Tensor) -> Tensor:
        ratio = values / self.knee
        return ratio.where(self.is_linear, ratio.asinh())

    def values(self, coordinates: Tensor) -> Tensor:
        return self.knee * coordinates.where(self.is_linear, coordinates.sinh())

    def slope(self, values: Tensor) -> Tensor:
        """The change of each value for a unit step."""
        return self.knee.where(self.is_linear, torch.hypot(values, self.knee))

    def moved(self, values: Tensor, step: Tensor) -> Tensor:
        """Values after a step. One that does not move keeps every digit, and one that reaches a bound is on it."""
        moved = self.values(self.coordinates(values) + step).where(step != 0, values)
        moved = self.lower.where(moved <= self.lower + 1e-12 * self.slope(moved), moved)
        return self.upper.where(moved >= self.upper - 1e-12 * self.slope(moved), moved)

    def step_limits(self, values: Tensor) -> tuple[Tensor, Tensor]:
        room = self.coordinates(torch.stack([self.lower, self.upper])) - self.coordinates(values)
        room = room.where(room.abs() < ARRIVAL, APPROACH * room).clamp(-LONGEST_STEP, LONGEST_STEP)
        return room[0], room[1]

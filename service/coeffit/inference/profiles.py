"""Profile likelihoods: hold one parameter away from its estimate, refit the rest, and see how much is lost.

Both sides of every wanted parameter advance together, as members of one batch.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from coeffit.inference.curvature import Curvature
from coeffit.networks.network import Stage
from coeffit.solve.continuation import FINE_TOLERANCE, Finished
from coeffit.solve.levenberg import Goal, carry, minimise
from coeffit.solve.population import Population
from coeffit.solve.watch import Watch

ROUNDS, STEPS = 24, 8
# In the chart's coordinates: the longest stride, and how far without a limit counts as infinity (a factor of 400).
LONGEST_STRIDE, FAR = 1.0, 6.0
# An end is found when the root of the deviance is within this share of the threshold's; the rest is interpolated.
NEAR_ENOUGH = 0.08
# A full profile rises in steps of this share of the threshold's root, to this multiple of it.
TRACE_STEP, TRACE_REACH = 0.25, 1.3


@dataclass
class Side:
    """One parameter's profile in one direction, in the chart's coordinates."""

    index: int
    sign: int
    origin: float
    room: float
    """The distance to the bound."""
    threshold: float
    """The root of the deviance at the end of the interval."""
    first_stride: float
    is_traced: bool
    distances: list[float] = field(default_factory=lambda: [0.0])
    roots: list[float] = field(default_factory=lambda: [0.0])
    farthest: np.ndarray | None = None
    """Every unknown's coordinate at the farthest point inside the interval."""

    def note(self, distance: float, deviance: float, coordinates: np.ndarray) -> None:
        root = math.sqrt(max(deviance, 0.0))
        if root <= self.threshold and distance > self._inside()[0]:
            self.farthest = coordinates
        self.distances.append(distance)
        self.roots.append(root)

    def next_distance(self) -> float | None:
        """None once there is nothing more to learn."""
        (inside, low), beyond = self._inside(), self._beyond()
        if self.is_traced and max(self.roots) < TRACE_REACH * self.threshold:
            inside, low = self.distances[-1], self.roots[-1]
            goal = low + TRACE_STEP * self.threshold
        elif any(abs(root / self.threshold - 1) < NEAR_ENOUGH for root in self.roots) and not self._is_levelling():
            return None
        elif beyond:
            share = np.clip((self.threshold - low) / (beyond[1] - low), 0.1, 0.9)
            return None if beyond[0] - inside < 0.03 * inside else inside + share * (beyond[0] - inside)
        else:
            goal = self.threshold
        if inside >= self.room or self.is_open:
            return None
        stride = self.first_stride * goal / self.threshold if not inside else inside * (goal / max(low, 1e-9) - 1)
        least = 0.5 * inside if self._is_levelling() else 0.0
        return min(inside + min(max(stride, least), LONGEST_STRIDE), self.room)

    @property
    def is_open(self) -> bool:
        """Whether the profile stays inside the threshold toward infinity."""
        outward = self.sign * self.origin + self._inside()[0] - max(self.sign * self.origin, 0)
        return math.isinf(self.room) and outward >= FAR and not self._beyond()

    @property
    def end(self) -> float:
        """The coordinate at which the interval ends."""
        (inside, low), beyond = self._inside(), self._beyond()
        if beyond:
            distance = inside + (beyond[0] - inside) * (self.threshold - low) / (beyond[1] - low)
        elif self.is_open:
            distance = math.inf
        else:
            # Cut short by the bound, by being near enough, or by refits that would not converge.
            distance = inside * self.threshold / low if low > 1e-9 else math.inf if inside else self.first_stride
        return self.origin + self.sign * min(distance, self.room)

    def _inside(self) -> tuple[float, float]:
        return max(point for point in zip(self.distances, self.roots, strict=True) if point[1] <= self.threshold)

    def _beyond(self) -> tuple[float, float] | None:
        inside = self._inside()[0]
        return min((point for point in zip(self.distances, self.roots, strict=True) if point[0] > inside), default=None)

    def _is_levelling(self) -> bool:
        """A profile that has bent far from a parabola may never reach the threshold, however near it comes."""
        return not self._beyond() and self._inside()[0] > 1.5 * self.first_stride


def profile(
    best: Finished, curvature: Curvature, reaches: Mapping[int, float], is_traced: bool, watch: Watch
) -> dict[int, tuple[Side, Side]]:
    """The lower and upper side of each parameter in `reaches`, which gives its threshold in textbook standard errors."""
    member = _loosened(best, curvature)
    chart, unknowns = member.chart, member.network.unknowns
    origin, lower, upper = (chart.coordinates(values)[0].tolist() for values in (unknowns, chart.lower, chart.upper))
    errors = np.linalg.norm(curvature.determined, axis=1)
    sides = [
        Side(index, sign, origin[index], room, reach, reach * errors[index] / curvature.slope[index], is_traced)
        for index, reach in reaches.items()
        for sign, room in ((-1, origin[index] - lower[index]), (1, upper[index] - origin[index]))
    ]
    minimise(member, Goal(STEPS), watch)
    _march(member, sides, float(_loss(member)[0]), watch)
    return {low.index: (low, high) for low, high in zip(sides[::2], sides[1::2], strict=True)}


def _loosened(best: Finished, curvature: Curvature) -> Population:
    """A copy at the weight where steps are long and the equations all but hold, with unbiased noise levels."""
    member = best.population.select(best.population.fit.new_zeros(1))
    sd = member.likelihood.sd.clone()
    sd[0, : len(curvature.correction)] *= sd.new_tensor(np.sqrt(curvature.correction))
    member.likelihood = replace(member.likelihood, sd=sd)
    member.physics_weight = torch.minimum(3 * best.record.settled_weight, member.physics_weight)
    member.ridge, member.damping = torch.zeros_like(member.ridge), torch.full_like(member.damping, 1e-2)
    return member


def _loss(population: Population) -> Tensor:
    """The physics penalty counts twice: once as it stands, and once for what a limitless weight would add."""
    network = population.network
    rows = network.forward(network.weights, network.unknowns)
    penalty = (rows.physics * population.physics_factor[:, None]).square().sum(1)
    priors = population.priors.rows(network.unknowns)[0].square().sum(1) + rows.prior.square().sum(1)
    return population.likelihood.misfit(rows.data).deviance + priors + penalty * (1 + network.schedule.is_exact)


def _march(member: Population, sides: list[Side], least: float, watch: Watch) -> None:
    goals = [side.next_distance() for side in sides]
    population = member.select(member.fit.new_zeros(len(sides)))
    held = torch.nn.functional.one_hot(member.fit.new_tensor([side.index for side in sides]), member.anchor.shape[1])
    population.is_fixed = population.is_fixed | (held > 0)
    tries = [0] * len(sides)
    for _ in range(ROUNDS):
        going = [row for row, goal in enumerate(goals) if goal is not None]
        if not going:
            return
        if len(going) < len(sides):
            population, held = population.select(member.fit.new_tensor(going)), held[going]
            sides, goals, tries = ([each[row] for row in going] for each in (sides, goals, tries))
        network, chart = population.network, population.chart
        wanted = network.unknowns.new_tensor([s.origin + s.sign * g for s, g in zip(sides, goals, strict=True)])
        carry(population, (wanted[:, None] - chart.coordinates(network.unknowns)) * held)
        is_done = minimise(population, Goal(STEPS, absolute=0.02), watch)
        deviances, coordinates = (_loss(population) - least).tolist(), chart.coordinates(network.unknowns).cpu().numpy()
        tolerance = FINE_TOLERANCE / population.likelihood.signal_to_noise
        is_done &= ~network.adapt(Stage(population.physics_weight, tolerance))
        for row, side in enumerate(sides):
            tries[row] += 1
            # An unfinished refit overstates the loss, so it is believed at once only if it is inside all the same.
            is_inside = deviances[row] < (0.8 * side.threshold) ** 2 and not side.is_traced
            if math.isfinite(deviances[row]) and (is_done[row] or is_inside or tries[row] > 3):
                side.note(goals[row], deviances[row], coordinates[row])
                goals[row], tries[row] = side.next_distance(), 0
            elif tries[row] > 3:
                goals[row] = None

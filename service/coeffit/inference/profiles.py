"""Profile likelihoods: hold one parameter away from its estimate, refit the rest, and see how much is lost.

Both sides of every wanted parameter advance together, as members of one batch.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from coeffit.inference.curvature import Curvature
from coeffit.networks.network import Stage
from coeffit.problem.watch import Watch
from coeffit.solve.levenberg import Goal, carry, minimise
from coeffit.solve.population import Population
from coeffit.solve.record import FINE_TOLERANCE, Finished

ROUNDS, STEPS = 40, 10
# In the chart's coordinates: the longest stride, and how far without a limit counts as infinity (a factor of 400).
LONGEST_STRIDE, FAR = 1.0, 6.0
# An end is found when the root of the deviance is within this share of the threshold's; the rest is interpolated.
NEAR_ENOUGH = 0.08
# A refit that ends beyond this multiple of the threshold's root may have lost the valley, and is tried again nearer.
BELIEVED = 1.4
# Strides this short, as a share of the way gone, have met a wall.
WALL = 0.02
# A full profile rises in steps of this share of the threshold's root, to this multiple of it.
TRACE_STEP, TRACE_REACH = 0.25, 1.3
# Profiles are found at this multiple of the weight at which the fit settled: more would make steps short.
FIRMNESS = 30.0
# Each refit starts with this damping, which keeps it from sliding far along a valley in one step.
DAMPING = 0.5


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
    parabola: float
    """The distance at which the quadratic approximation puts that end."""
    is_traced: bool
    distances: list[float] = field(default_factory=lambda: [0.0])
    """Rising."""
    roots: list[float] = field(default_factory=lambda: [0.0])
    longest: float = LONGEST_STRIDE
    farthest: np.ndarray | None = None
    """Every unknown's coordinate at the farthest point inside the interval."""

    def next_distance(self) -> float | None:
        """None once there is nothing more to learn."""
        distance, root = self.distances[-1], self.roots[-1]
        # A profile that has bent far from a parabola may never reach the threshold, however near it comes.
        is_levelling = distance > 1.5 * self.parabola
        enough = TRACE_REACH if self.is_traced else 1 if is_levelling else 1 - NEAR_ENOUGH
        is_walled = self.longest < WALL * (distance or min(self.parabola, WALL))
        if root >= enough * self.threshold or distance >= self.room or is_walled or self._is_far():
            return None
        rise = (
            TRACE_STEP * self.threshold if self.is_traced else (1 + NEAR_ENOUGH * is_levelling) * self.threshold - root
        )
        slope = self.threshold / self.parabola
        if distance:
            slope = (root - self.roots[-2]) / (distance - self.distances[-2])
        return min(distance + min(rise / max(slope, 1e-12), self.longest), self.room)

    def accepts(self, distance: float, deviance: float, is_converged: bool, coordinates: np.ndarray) -> bool:
        """An unfinished refit overstates the loss, so it counts only if it is inside the interval all the same."""
        root, stride = math.sqrt(max(deviance, 0.0)), distance - self.distances[-1]
        if not (math.isfinite(deviance) and root < (BELIEVED if is_converged else 0.8) * self.threshold):
            share = (
                (self.threshold - self.roots[-1]) / (root - self.roots[-1])
                if is_converged and not self.is_traced
                else 0
            )
            self.longest = stride * max(1 / 3, min(share, 0.8))
            return False
        self.distances.append(distance)
        self.roots.append(root)
        self.longest = min(max(self.longest, 1.7 * stride), LONGEST_STRIDE)
        if root <= self.threshold:
            self.farthest = coordinates
        return True

    @property
    def end(self) -> float:
        """The coordinate at which the interval ends."""
        crossing = next((step for step, root in enumerate(self.roots) if root >= self.threshold), None)
        distance, root = self.distances[-1], self.roots[-1]
        if crossing:
            pair = slice(crossing - 1, crossing + 1)
            distance = float(np.interp(self.threshold, self.roots[pair], self.distances[pair]))
        elif root >= (1 - NEAR_ENOUGH) * self.threshold and not self._is_far():
            distance *= self.threshold / root
        elif self._is_far() or (math.isinf(self.room) and distance > FAR / 2):
            # Refits can give out far along a valley, but nothing then shows that it ends.
            distance = math.inf
        elif not (distance and self.longest < WALL * distance):
            distance = max(distance, self.parabola)
        return self.origin + self.sign * min(distance, self.room)

    def _is_far(self) -> bool:
        return math.isinf(self.room) and self.distances[-1] + min(self.sign * self.origin, 0) >= FAR


def profile(
    best: Finished, curvature: Curvature, reaches: Mapping[int, float], is_traced: bool, watch: Watch
) -> dict[int, tuple[Side, Side]]:
    """Both sides of each parameter in `reaches`, which gives its threshold in textbook standard errors."""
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
    _march(member, sides, float(member.loss()[0]), watch)
    return {low.index: (low, high) for low, high in zip(sides[::2], sides[1::2], strict=True)}


def _loosened(best: Finished, curvature: Curvature) -> Population:
    """A copy at the weight where steps are long and the equations all but hold, with unbiased noise levels."""
    member = best.population.select(best.population.fit.new_zeros(1))
    sd = member.likelihood.sd.clone()
    sd[0, : len(curvature.correction)] *= sd.new_tensor(np.sqrt(curvature.correction))
    member.likelihood = replace(member.likelihood, sd=sd)
    member.physics_weight = torch.minimum(FIRMNESS * best.record.settled_weight, member.physics_weight)
    member.ridge, member.damping = torch.zeros_like(member.ridge), torch.full_like(member.damping, DAMPING)
    return member


def _march(member: Population, sides: list[Side], least: float, watch: Watch) -> None:
    population = member.select(member.fit.new_zeros(len(sides)))
    held = torch.nn.functional.one_hot(member.fit.new_tensor([side.index for side in sides]), member.anchor.shape[1])
    population.is_fixed = population.is_fixed | (held > 0)
    for _ in range(ROUNDS):
        goals = {row: goal for row, side in enumerate(sides) if (goal := side.next_distance()) is not None}
        if not goals:
            return
        if len(goals) < len(sides):
            going = member.fit.new_tensor(list(goals))
            population, held, sides = population.select(going), held[going], [sides[row] for row in goals]
        network, chart = population.network, population.chart
        weights, unknowns = network.weights.clone(), network.unknowns.clone()
        strides = [side.sign * (goal - side.distances[-1]) for side, goal in zip(sides, goals.values(), strict=True)]
        population.damping = member.damping.expand(len(sides)).clone()
        carry(population, unknowns.new_tensor(strides)[:, None] * held)
        is_converged = minimise(population, Goal(STEPS, absolute=0.03, is_strict=True), watch).tolist()
        deviances, coordinates = (population.loss() - least).tolist(), chart.coordinates(network.unknowns).cpu().numpy()
        for row, (side, goal) in enumerate(zip(sides, goals.values(), strict=True)):
            if not side.accepts(goal, deviances[row], is_converged[row], coordinates[row]):
                network.weights[row], network.unknowns[row] = weights[row], unknowns[row]
        network.adapt(Stage(population.physics_weight, FINE_TOLERANCE / population.likelihood.signal_to_noise))

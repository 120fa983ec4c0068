"""Profile likelihoods: hold one parameter away from its estimate, refit the rest, and see how much is lost.

Both sides of every wanted parameter advance together, as members of one batch, and so do those of other fits.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from coeffit.inference.curvature import Curvature
from coeffit.networks.network import Stage
from coeffit.problem.batched import stacked
from coeffit.problem.watch import Watch
from coeffit.solve.levenberg import Goal, carry, minimise
from coeffit.solve.population import Population
from coeffit.solve.record import FINE_TOLERANCE, Group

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

    member: int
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
    answers: Group,
    curvatures: Sequence[Curvature],
    reaches: Sequence[Mapping[int, float]],
    is_traced: bool,
    watch: Watch,
) -> list[dict[int, tuple[Side, Side]]]:
    """For each member, both sides of each parameter in `reaches`, which gives thresholds in textbook errors."""
    wanted = [member for member, own in enumerate(reaches) if own]
    loose = _loosened(answers.select(answers.population.fit.new_tensor(wanted)), [curvatures[m] for m in wanted])
    chart, sides = loose.chart, []
    found: list[dict[int, tuple[Side, Side]]] = [{} for _ in reaches]
    places = (chart.coordinates(values).tolist() for values in (loose.network.unknowns, chart.lower, chart.upper))
    for row, (member, origin, lower, upper) in enumerate(zip(wanted, *places, strict=True)):
        errors = np.linalg.norm(curvatures[member].determined, axis=1) / curvatures[member].slope
        for index, reach in reaches[member].items():
            low, high = (
                Side(row, index, sign, origin[index], room, reach, reach * errors[index], is_traced)
                for sign, room in ((-1, origin[index] - lower[index]), (1, upper[index] - origin[index]))
            )
            found[member][index] = low, high
            sides += [low, high]
    minimise(loose, Goal(STEPS), watch)
    _march(loose, sides, watch)
    return found


def _loosened(answers: Group, curvatures: Sequence[Curvature]) -> Population:
    """At the weight where steps are long and the equations all but hold, with unbiased noise levels."""
    loose, sd = answers.population, answers.population.likelihood.sd.clone()
    corrections = stacked([curvature.correction for curvature in curvatures], 1, sd.device)
    sd[:, : corrections.shape[1]] *= corrections.sqrt()
    loose.likelihood = replace(loose.likelihood, sd=sd)
    loose.physics_weight = torch.minimum(FIRMNESS * answers.record.settled_weight, loose.physics_weight)
    loose.ridge, loose.damping = torch.zeros_like(loose.ridge), torch.full_like(loose.damping, DAMPING)
    return loose


def _march(loose: Population, sides: list[Side], watch: Watch) -> None:
    least, dampings = loose.loss().tolist(), loose.damping.tolist()
    population = loose.select(loose.fit.new_tensor([side.member for side in sides]))
    held = torch.nn.functional.one_hot(loose.fit.new_tensor([side.index for side in sides]), loose.anchor.shape[1])
    population.is_fixed = population.is_fixed | (held > 0)
    for rounds in range(ROUNDS):
        goals = {row: goal for row, side in enumerate(sides) if (goal := side.next_distance()) is not None}
        if not goals:
            return
        if len(goals) < len(sides):
            going = loose.fit.new_tensor(list(goals))
            population, held, sides = population.select(going), held[going], [sides[row] for row in goals]
        network, chart = population.network, population.chart
        if rounds:
            network.adapt(Stage(population.physics_weight, FINE_TOLERANCE / population.likelihood.signal_to_noise))
        weights, unknowns = network.weights.clone(), network.unknowns.clone()
        strides = [side.sign * (goal - side.distances[-1]) for side, goal in zip(sides, goals.values(), strict=True)]
        population.damping = unknowns.new_tensor([dampings[side.member] for side in sides])
        carry(population, unknowns.new_tensor(strides)[:, None] * held)
        is_converged = minimise(population, Goal(STEPS, absolute=0.03, is_strict=True), watch).tolist()
        losses, coordinates = population.loss().tolist(), chart.coordinates(network.unknowns).cpu().numpy()
        for row, (side, goal) in enumerate(zip(sides, goals.values(), strict=True)):
            if not side.accepts(goal, losses[row] - least[side.member], is_converged[row], coordinates[row]):
                network.weights[row], network.unknowns[row] = weights[row], unknowns[row]

"""Levenberg-Marquardt steps on weights and unknowns together, for every member at once.

At a large physics weight the loss is a narrow curved valley, and a straight step along it climbs the wall. So a step
that gains less than it promised is solved again, with the same factors, for the part of the rows that the Jacobian
missed. That bends it along the valley.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from coeffit.networks.network import Rows
from coeffit.problem.watch import Watch
from coeffit.solve.bounded import BoundedStep
from coeffit.solve.population import Population

GOOD_GAIN = 0.75
CORRECTIONS = 5
# Damping is in units of deviance for a step of 1. At LIGHT it no longer hides any direction that the data determine.
LEAST_DAMPING, LIGHT_DAMPING, MOST_DAMPING = 1e-4, 1.0, 1e40
# Members that have converged leave the batch once that saves this many weights' worth of work in each step.
WORTH_LEAVING = 1500


@dataclass(frozen=True)
class Goal:
    """A member has converged when a step promises less than `absolute`·(deviance per reading) + `relative`·penalty."""

    steps: int
    absolute: float = 1e-3
    relative: float = 0.02
    is_strict: Tensor | bool = False
    """Whether, for each member, that must hold under light damping, which a stalled member cannot fake."""
    holds_weights: bool = False
    holds_coefficients: bool = False


class Point(NamedTuple):
    weights: Tensor
    unknowns: Tensor
    loss: Tensor


def minimise(population: Population, goal: Goal, watch: Watch) -> Tensor:
    """Train the population in place. Returns (members,): whether each has converged."""
    network = population.network
    is_converged = torch.zeros_like(population.fit, dtype=torch.bool)
    is_moving = ~is_converged
    is_strict = is_converged | goal.is_strict
    for taken in range(1, goal.steps + 1):
        watch.check()
        step = _Step(population, goal)
        point, gain = step.best_point(is_moving)
        is_better = is_moving & (point.loss < step.loss)
        network.weights.copy_(point.weights.where(is_better[:, None], network.weights))
        network.unknowns.copy_(point.unknowns.where(is_better[:, None], network.unknowns))
        is_converged |= (
            is_moving & step.is_last(gain) & (~is_strict | (population.damping <= LIGHT_DAMPING * step.unit))
        )
        population.damping = step.next_damping(gain).where(is_moving, population.damping)
        is_moving = ~is_converged & step.loss.isfinite() & (population.damping < MOST_DAMPING)
        # The factors are the largest thing in memory, so these go before the next are made.
        del step
        moving = is_moving.nonzero()[:, 0]
        if not len(moving):
            break
        idle = len(population) - len(moving)
        if 3 * idle >= len(population) and idle * network.weights.shape[1] >= WORTH_LEAVING:
            rest = population.select(moving)
            left = replace(goal, steps=goal.steps - taken, is_strict=is_strict[moving])
            is_converged[moving] = minimise(rest, left, watch)
            network.weights[moving], network.unknowns[moving] = rest.network.weights, rest.network.unknowns
            population.damping[moving] = rest.damping
            break
    return is_converged


def carry(population: Population, shift: Tensor) -> None:
    """Move fixed unknowns by `shift`, in the chart's coordinates, and let all else follow along the valley."""
    network = population.network
    point, _ = _Step(population, Goal(steps=1), shift).best_point(torch.ones_like(population.fit, dtype=torch.bool))
    is_sound = point.loss.isfinite()[:, None]
    network.unknowns.copy_(point.unknowns.where(is_sound, population.chart.moved(network.unknowns, shift)))
    network.weights.copy_(point.weights.where(is_sound, network.weights))


class _Step:
    """One linearisation, its factors, and the steps that they give."""

    def __init__(self, population: Population, goal: Goal, shift: Tensor | float = 0.0) -> None:
        self._population, network, chart = population, population.network, population.chart
        self._factor = population.physics_factor[:, None]
        self._linear = network.linearise()
        misfit = population.likelihood.misfit(self._linear.value.data)
        self._data_slope, self._slope = misfit.slope, chart.slope(network.unknowns)
        self._rows = Rows(misfit.rows, self._linear.value.physics * self._factor, self._linear.value.prior)
        own_rows, own_slopes = population.unknown_rows(network.unknowns)
        penalty = _squared(self._rows.physics)
        self.loss = misfit.deviance + penalty + _squared(self._rows.prior) + _squared(own_rows)
        self.unit = (misfit.deviance / population.likelihood.count).clamp(min=0.1)

        damping = population.damping
        weight_damping = torch.full_like(damping, MOST_DAMPING) if goal.holds_weights else damping
        self._elimination = self._linear.eliminate(misfit.slope, self._factor[:, 0], weight_damping)
        # Priors, ridge and damping each act on one unknown alone, so together they are one row for it.
        diagonal = (own_slopes.square().sum(1) + damping[:, None]).sqrt()
        self._diagonal_rows = (own_rows * own_slopes).sum(1) / diagonal
        matrix = torch.cat([self._elimination.root * self._slope[:, None, :], torch.diag_embed(diagonal)], 1)
        is_free = ~(population.is_fixed | (goal.holds_coefficients & chart.is_coefficient))
        lowest, highest = (limit * is_free + shift for limit in chart.step_limits(network.unknowns))
        reduced, memo = self._elimination.reduce(self._rows)
        self._bounded = BoundedStep(matrix, torch.cat([reduced, self._diagonal_rows], 1), lowest, highest)
        self._advance(self._bounded.step, memo)

        self._length = _squared(self._bounded.step)
        changes = (self._change.data * misfit.slope, self._change.physics * self._factor, self._change.prior)
        change = torch.cat([*changes, (own_slopes * self._bounded.step[:, None, :]).flatten(1)], 1)
        self._effect = _squared(change)
        self._promise = -2 * (change * torch.cat([*self._rows, own_rows.flatten(1)], 1)).sum(1) - self._effect
        # A step that is small only because it is damped says little of how far there is to go.
        relative = goal.relative * (self._effect / self._promise).nan_to_num(1.0).clamp(0.1, 1) ** 2
        self._tolerance = goal.absolute * self.unit + relative * _squared(self._rows.physics + changes[1])

    def is_last(self, gain: Tensor) -> Tensor:
        """Whether this step was too small to matter, or leaves too little for the next.

        What it leaves is what its quadratic model got wrong, and what damping held back: the promise less the effect.
        """
        left = (1 - gain).abs() * self._promise + (self._promise - self._effect).abs()
        return (self._promise.abs() < self._tolerance) | ((gain > GOOD_GAIN) & (left < self._tolerance))

    def best_point(self, is_moving: Tensor) -> tuple[Point, Tensor]:
        """The best of the step and its corrections, and the share of the promise that it keeps."""
        best, found = self._try()
        wants_more = is_moving & (self._promise.abs() > 1e-6 * self.unit)
        latest, is_stiff = best, self._population.network.schedule.is_stiff
        for _ in range(CORRECTIONS):
            wants_more &= best.loss - self.loss + self._promise > (1 - GOOD_GAIN) * self._promise.abs()
            wants_more &= latest.loss.isfinite()
            if not wants_more.any():
                break
            if is_stiff:
                self._refit(latest, wants_more.nonzero()[:, 0])
            else:
                self._correct(found)
            before, (latest, found) = latest, self._try()
            is_better = wants_more & (latest.loss < best.loss)
            best = Point(
                latest.weights.where(is_better[:, None], best.weights),
                latest.unknowns.where(is_better[:, None], best.unknowns),
                latest.loss.where(is_better, best.loss),
            )
            # Corrections that converge at least halve what is still missing from the promise.
            wants_more &= latest.loss - self.loss + self._promise < 0.5 * (before.loss - self.loss + self._promise)
            if is_stiff:
                # New factors cost as much as a new step, so any gain at all will do.
                wants_more &= best.loss > self.loss
        return best, ((self.loss - best.loss) / self._promise.abs()).nan_to_num(-1.0)

    def next_damping(self, gain: Tensor) -> Tensor:
        damping = self._population.damping
        # After a refusal, go straight to the damping that would about halve the step.
        halving = (self._promise.abs() / self._length).nan_to_num(0.0).clamp(4 * damping, 1e3 * damping)
        eased = damping * (1 - (2 * gain.clamp(0, 1) - 1) ** 3).clamp(min=0.1)
        updated = eased.where(gain > 0, halving)
        if not self._population.network.schedule.is_exact:
            # A hidden layer bends the valley all the way, so the damping that works changes only slowly.
            updated = updated.clamp(damping / 2, 4 * damping)
        # A step too small to matter is also too small to judge: rounding decides its gain.
        updated = (0.03 * damping).where(self._promise.abs() < 1e-4 * self.unit, updated)
        return updated.clamp(LEAST_DAMPING, MOST_DAMPING)

    def _advance(self, step: Tensor, memo: list[Tensor]) -> None:
        self._step = step
        self._weight_step = self._elimination.expand(step * self._slope, memo)
        self._change = self._linear.apply(self._weight_step, step * self._slope)

    def _correct(self, found: Rows) -> None:
        value = self._linear.value
        missed = (found.data - value.data - self._change.data) * self._data_slope
        physics = (found.physics - self._change.physics) * self._factor
        rows = Rows(self._rows.data + missed, physics, found.prior - self._change.prior)
        reduced, memo = self._elimination.reduce(rows)
        self._advance(self._bounded.again(torch.cat([reduced, self._diagonal_rows], 1)), memo)

    def _refit(self, point: Point, members: Tensor) -> None:
        """Solve for these members' weights again, with the unknowns held and new factors: variable projection."""
        trial = self._population.select(members)
        trial.network.weights.copy_(point.weights[members])
        trial.network.unknowns.copy_(point.unknowns[members])
        linear, factor = trial.network.linearise(), trial.physics_factor
        misfit = trial.likelihood.misfit(linear.value.data)
        elimination = linear.eliminate(misfit.slope, factor, trial.damping)
        memo = elimination.reduce(Rows(misfit.rows, linear.value.physics * factor[:, None], linear.value.prior))[1]
        self._weight_step[members] += elimination.expand(torch.zeros_like(trial.network.unknowns), memo)

    def _try(self) -> tuple[Point, Rows]:
        population, network = self._population, self._population.network
        weights = network.weights + self._weight_step
        unknowns = population.chart.moved(network.unknowns, self._step)
        found = network.forward(weights, unknowns)
        loss = population.likelihood.misfit(found.data).deviance + _squared(found.physics * self._factor)
        loss = loss + _squared(found.prior) + _squared(population.unknown_rows(unknowns)[0])
        return Point(weights, unknowns, loss.nan_to_num(math.inf, math.inf)), found


def _squared(rows: Tensor) -> Tensor:
    return rows.square().flatten(1).sum(1)

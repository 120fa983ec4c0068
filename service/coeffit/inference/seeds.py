"""Where the seeds of one fit ended, and which of them is the answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coeffit.problem.problem import Problem
from coeffit.solve.exact import NEAR_PENALTY
from coeffit.solve.record import Finished

# Optima whose log-likelihoods differ by less than this fit equally well: neither is excluded at about 95%.
EQUALLY_GOOD = 2.5
# Seeds whose unknowns differ by less than this share are at one place.
BESIDE = 0.02
# An alias shows in nearly every series, so only this many are looked at.
ALIAS_SERIES = 4
# Seeds that reach one optimum differ in log-likelihood by their discretisation errors: this, and this for each reading.
SAME_SCORE, SAME_SCORE_PER_READING = 0.1, 2e-4


@dataclass(frozen=True, eq=False)
class Seed:
    number: int
    unknowns: np.ndarray
    sizes: np.ndarray
    """What counts as a large change in each."""
    score: float
    """Log-likelihood, with priors."""
    is_converged: bool
    is_near: bool
    """Whether the equations all but hold, so that the score means something."""
    group: Finished
    row: int

    def is_beside(self, other: "Seed") -> bool:
        return bool((np.abs(self.unknowns - other.unknowns) <= BESIDE * self.sizes).all())

    @cached_property
    def alone(self) -> Finished:
        """As a population of one, for one problem."""
        alone = self.group.select(self.group.population.fit.new_tensor([self.row]))
        alone.population.fit = alone.population.fit * 0
        return alone


def gather(groups: Sequence[Finished], fits: int, first_number: int = 0) -> list[list[Seed]]:
    """Each fit's seeds, in the order in which they were drawn."""
    found: list[list[Seed]] = [[] for _ in range(fits)]
    for group in groups:
        population, record = group.population, group.record
        unknowns = population.network.unknowns.cpu().numpy()
        sizes = population.chart.slope(population.network.unknowns).cpu().numpy()
        columns = (population.fit, population.identity, record.log_posterior, record.is_converged, record.penalty)
        for row, (fit, number, score, is_done, penalty) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
            is_near = is_done or (penalty < NEAR_PENALTY and bool(record.is_fine[row]))
            found[fit].append(
                Seed(first_number + number, unknowns[row], sizes[row], score, is_done, is_near, group, row)
            )
    return [sorted(seeds, key=lambda seed: seed.number) for seeds in found]


def agrees(one: Seed, other: Seed, problem: Problem) -> bool:
    """Whether two seeds are as good as each other, to the accuracy of the solver."""
    if not one.group.population.network.schedule.is_exact:
        return abs(one.score - other.score) < EQUALLY_GOOD + math.sqrt(len(problem.readings)) / 2
    allowed = SAME_SCORE + SAME_SCORE_PER_READING * len(problem.readings) + EQUALLY_GOOD * bool(problem.unknowns.fields)
    return abs(one.score - other.score) < allowed or np.allclose(one.unknowns, other.unknowns, rtol=1e-4, atol=0)


def contenders(seeds: Sequence[Seed], problem: Problem) -> list[Seed]:
    """The converged seeds that fit as well as any, with the answer first. Empty if the best has not converged."""
    near = sorted((seed for seed in seeds if seed.is_near), key=lambda seed: -seed.score)
    good = [
        s for s in near if s.is_converged and (near[0].score - s.score < EQUALLY_GOOD or agrees(s, near[0], problem))
    ]
    if not all(seed.is_beside(good[0]) for seed in good):
        good = [seed for seed in good if not is_alias(seed, problem)] or good
        # Between exact twins, such as w and -w, rounding must not choose: take the positive, then the oftener found.
        tied = [seed for seed in good if good[0].score - seed.score < 1e-2]
        signs = [np.sign(seed.unknowns[: problem.unknowns.parameter_count]).sum() for seed in tied]
        company = [sum(map(seed.is_beside, tied)) for seed in tied]
        first = tied[max(range(len(tied)), key=lambda index: (signs[index], company[index], -tied[index].number))]
        good = [first, *(seed for seed in good if seed is not first)]
    return good


def is_alias(seed: Seed, problem: Problem) -> bool:
    """Whether an ODE's observed curve swings faster than half the sampling rate, so that it turns unseen."""
    if problem.system.model.space:
        return False
    network = seed.alone.population.network
    for run in problem.readings.runs[:ALIAS_SERIES]:
        grid, read_at = network.grid(run.experiment), np.unique(run.series.points[problem.system.time])
        curve = network.curves(run.experiment, grid, network.weights, network.unknowns)[1][0, :, run.observation]
        times, steps = grid[problem.system.time], np.diff(curve.cpu().numpy())
        moves = np.abs(steps) > 1e-4 * np.abs(steps).max()
        turns = times[1:][moves][1:][np.diff(np.sign(steps[moves])) != 0]
        if len(turns) > 3 and len(read_at) > 1 and np.median(np.diff(turns)) < np.median(np.diff(read_at)):
            return not problem.dataset.experiments[run.experiment].inputs
    return False

"""Rival optima that seeds find only by luck, tried on purpose: two parameters changing places, or one its sign."""

from itertools import combinations

import numpy as np
import torch

from coeffit.inference.outcome import Outcome
from coeffit.inference.seeds import gather
from coeffit.problem.draws import guesses
from coeffit.problem.outline import Outline
from coeffit.problem.problem import Problem
from coeffit.problem.watch import Watch
from coeffit.solve.continuation import walk
from coeffit.solve.levenberg import Goal, minimise
from coeffit.solve.record import NOISE_WEIGHT
from coeffit_client.model.tree import Symbol

# Parameters may change places if balancing the equations makes them alike in size, within this factor.
ALIKE, MOST_TRIALS = 5.0, 12
# A trial is followed up if, after so many steps of all else, the loss is up by less than this share.
STEPS, SLACK = 12, 0.5


def try_twins(outcome: Outcome, relaxed_weight: float | None, watch: Watch) -> None:
    """For an ODE. Where every state is observed, the curves cannot change, so only an exact symmetry is looked for."""
    problem, best = outcome.problem, outcome.best
    if problem.system.model.space or not (outcome.contenders and best.group.population.network.schedule.is_exact):
        return
    seen = {observation.expression for observation in problem.observations}
    has_hidden = any(Symbol(state) not in seen for state in problem.system.orders)
    outline = Outline(problem)
    trials = [*(_swaps(outline, best.unknowns) if has_hidden else ()), *_flips(problem, best.unknowns)]
    trials = [each for each in trials if ((problem.unknowns.lower <= each) & (each <= problem.unknowns.upper)).all()]
    if not trials:
        return
    member, values = best.alone.population, problem.tensor(trials[:MOST_TRIALS])
    population = member.select(member.fit.new_zeros(len(values)))
    population.network.unknowns.copy_(values)
    population.restart(NOISE_WEIGHT)
    if has_hidden:
        population.is_fixed = member.is_fixed | (values != member.network.unknowns)
        # Twins share their levels, and by now a switch is too sharp to be found again were it to wander.
        for symbol in outline.levels:
            population.is_fixed[:, problem.unknowns.parameters[symbol].tolist()] = True
        minimise(population, Goal(STEPS, absolute=0.1), watch)
        population.is_fixed = member.is_fixed.expand_as(values)
    least = member.loss()
    (promising,) = torch.where(population.loss() < least + SLACK * (least + member.likelihood.count))
    if len(promising):
        groups = walk(population.select(promising), watch, relaxed_weight, to_beat=problem.tensor([best.score]))
        found = gather(groups, 1, len(outcome.seeds))[0]
        outcome.rank(outcome.seeds, [new for new in found if not any(map(new.is_beside, outcome.seeds))])


def _swaps(outline: Outline, values: np.ndarray) -> list[np.ndarray]:
    sizes, swapped = outline.sizes({}), []
    for (one, here), (other, there) in combinations(outline.problem.unknowns.parameters.items(), 2):
        if 1 / ALIKE < sizes[one.name] / sizes[other.name] < ALIKE:
            swapped.append(values.copy())
            swapped[-1][here], swapped[-1][there] = values[there], values[here]
    return swapped


def _flips(problem: Problem, values: np.ndarray) -> list[np.ndarray]:
    """A guess settles the sign."""
    guessed, everything = guesses(problem), np.arange(len(values))
    unsigned = [columns for symbol, columns in problem.unknowns.parameters.items() if symbol not in guessed]
    return [np.where(np.isin(everything, columns), -values, values) for columns in unsigned]

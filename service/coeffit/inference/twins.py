"""Rival optima that seeds find only by luck, tried on purpose: a slip, two parameters' places, or one's sign."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch

from coeffit.inference.outcome import Outcome, Panel, panels
from coeffit.inference.seeds import gather
from coeffit.inference.slips import slips
from coeffit.problem.draws import guesses
from coeffit.problem.outline import Outline
from coeffit.problem.problem import Problem
from coeffit.problem.watch import Watch
from coeffit.solve.continuation import walk
from coeffit.solve.levenberg import minimise
from coeffit.solve.record import NOISE_WEIGHT
from coeffit.solve.step import Goal
from coeffit_client.model.tree import Symbol

# Parameters may change places if balancing the equations makes them alike in size, within this factor.
ALIKE, MOST_TRIALS = 5.0, 12
# A trial is followed up if, after so many steps of all else, the loss is up by less than this share.
STEPS, SLACK = 12, 0.5
# Slips are tried again from one that proved better, up to this many times in all.
MOST_SLIPS = 4


class _Trial(NamedTuple):
    unknowns: np.ndarray
    is_held: np.ndarray
    """While the curves find their new places."""


def try_twins(outcomes: Sequence[Outcome], relaxed_weight: float | None, watch: Watch) -> None:
    """Where every state is observed, the curves cannot change, so only an exact symmetry is looked for."""
    problem = outcomes[0].problem
    slipping = [outcome for outcome in outcomes if outcome.contenders]
    for _ in range(MOST_SLIPS):
        before = {outcome: outcome.best for outcome in slipping}
        trials = {o: [_Trial(slip, slip != o.best.unknowns) for slip in slips(o)] for o in slipping}
        _follow_up_all(trials, True, relaxed_weight, watch)
        slipping = [outcome for outcome in slipping if outcome.contenders and outcome.best is not before[outcome]]
    seen = {observation.expression for observation in problem.observations}
    has_hidden = any(Symbol(state) not in seen for state in problem.system.orders)
    trials = {outcome: _trials(outcome, has_hidden) for outcome in outcomes if outcome.contenders}
    _follow_up_all(trials, has_hidden, relaxed_weight, watch)


def _follow_up_all(
    trials: dict[Outcome, list[_Trial]], moves_curves: bool, relaxed_weight: float | None, watch: Watch
) -> None:
    for panel in panels(outcome for outcome, own in trials.items() if own):
        _follow_up(panel, [trials[outcome] for outcome in panel.outcomes], moves_curves, relaxed_weight, watch)


def _trials(outcome: Outcome, has_hidden: bool) -> list[_Trial]:
    problem, values, outline = outcome.problem, outcome.best.unknowns, Outline(outcome.problem)
    lower, upper, is_level = problem.unknowns.lower, problem.unknowns.upper, np.zeros(len(values), dtype=bool)
    # Twins share their levels, and by now a switch is too sharp to be found again were it to wander.
    for symbol in outline.levels if has_hidden else ():
        is_level[problem.unknowns.parameters[symbol]] = True
    twins = [*(_swaps(outline, values) if has_hidden else ()), *_flips(problem, values)]
    allowed = [twin for twin in twins if ((lower <= twin) & (twin <= upper)).all()]
    return [_Trial(twin, is_level | (twin != values)) for twin in allowed[:MOST_TRIALS]]


def _follow_up(
    panel: Panel, trials: list[list[_Trial]], moves_curves: bool, relaxed_weight: float | None, watch: Watch
) -> None:
    answers, tensor = panel.population, panel.problems[0].tensor
    population = answers.select(answers.fit.new_tensor([fit for fit, own in enumerate(trials) for _ in own]))
    values, is_held = map(tensor, zip(*(trial for own in trials for trial in own), strict=True))
    population.network.unknowns.copy_(values)
    population.restart(NOISE_WEIGHT)
    if moves_curves:
        is_fixed, population.is_fixed = population.is_fixed, population.is_fixed | (is_held > 0)
        minimise(population, Goal(STEPS, absolute=0.1), watch)
        population.is_fixed = is_fixed
    least = answers.loss()
    (promising,) = torch.where(population.loss() < (least + SLACK * (least + answers.likelihood.count))[population.fit])
    if len(promising):
        to_beat = tensor([outcome.best.score for outcome in panel.outcomes])
        groups = walk(population.select(promising), watch, relaxed_weight, to_beat=to_beat)
        for outcome, found in zip(panel.outcomes, gather(groups, len(trials)), strict=True):
            outcome.admit(found)


def _swaps(outline: Outline, values: np.ndarray) -> list[np.ndarray]:
    sizes, swapped = outline.sizes({}), []
    for (one, here), (other, there) in combinations(outline.problem.unknowns.parameters.items(), 2):
        if 1 / ALIKE < sizes[one.name] / sizes[other.name] < ALIKE:
            swapped.append(values.copy())
            swapped[-1][here], swapped[-1][there] = values[there], values[here]
    return swapped


def _flips(problem: Problem, values: np.ndarray) -> list[np.ndarray]:
    """A guess settles the sign."""
    guessed, flipped = guesses(problem), []
    for symbol, columns in problem.unknowns.parameters.items():
        if symbol not in guessed:
            flipped.append(values.copy())
            flipped[-1][columns] = -values[columns]
    return flipped

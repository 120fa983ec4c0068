"""Running seeds until enough of them agree, and looking for rival optima."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
import torch

from coeffit.inference.outcome import Outcome
from coeffit.inference.seeds import agrees, gather, is_alias
from coeffit.networks.network import Start
from coeffit.problem.outline import Outline
from coeffit.problem.problem import Problem
from coeffit.problem.watch import Watch
from coeffit.solve.continuation import walk, warm_up
from coeffit.solve.levenberg import Goal, minimise
from coeffit.solve.population import Population
from coeffit.solve.record import NOISE_WEIGHT
from coeffit_client.model.tree import Symbol
from coeffit_client.requests import FitOptions

Starter = Callable[[Sequence[Problem], Sequence[Sequence[np.random.Generator]], bool], Start]
"""Draws a network for each problem's generators. The flag asks for bolder starts, after a round that left doubt."""

# Further rounds of seeds are run while fewer than this many agree on the best, or as many as were asked for.
AGREEING, MOST_ROUNDS = 3, 4
# A long log nearly always has a pattern in its residuals. If they are under this share of the signal, that alone is
# no reason for another round.
MANY_READINGS, CLOSE = 300, 0.1
# In further rounds, seeds take these first weights in turn. A stiffer start does better on sparse or very noisy data.
BOLD_WEIGHTS = (1.0, 1.0, 30.0, 30.0, 1000.0, 1000.0, 0.1, 0.1)
# Parameters may change places if balancing the equations makes them alike in size, within this factor.
ALIKE, MOST_SWAPS = 5.0, 10
# A swap is followed up if, after so many steps of all else, the loss is up by less than this share.
SWAP_STEPS, SWAP_SLACK = 9, 0.5


def search(
    problems: Sequence[Problem], starter: Starter, seeds: int, options: FitOptions, watch: Watch
) -> list[Outcome]:
    """The problems share a model, and are trained as one batch."""
    outcomes = doubtful = [Outcome(problem) for problem in problems]
    for rounds in range(MOST_ROUNDS):
        _run_round(doubtful, starter, range(rounds * seeds, (rounds + 1) * seeds), options, watch)
        if not (doubtful := [outcome for outcome in doubtful if _wants_more(outcome, seeds, rounds + 1)]):
            break
    for outcome in outcomes:
        _try_swaps(outcome, options, watch)
    return outcomes


def _run_round(outcomes: list[Outcome], starter: Starter, numbers: range, options: FitOptions, watch: Watch) -> None:
    problems, is_bold = [outcome.problem for outcome in outcomes], numbers.start > 0
    start = starter(problems, [[np.random.default_rng([options.seed, n]) for n in numbers] for _ in problems], is_bold)
    members = torch.arange(len(problems) * len(numbers), device=problems[0].device)
    population = Population.of(problems, members // len(numbers), start)
    population.identity = members % len(numbers)
    if is_bold and start.network.schedule.is_exact:
        factors = problems[0].tensor(BOLD_WEIGHTS)[(population.identity + numbers.start) % len(BOLD_WEIGHTS)]
        population.physics_weight = population.physics_weight * factors
    warm_up(population, start.has_curves, watch)
    to_beat = problems[0].tensor([o.contenders[0].score if o.contenders else -math.inf for o in outcomes])
    groups = walk(population, watch, options.physics_weight, to_beat=to_beat)
    for outcome, seeds in zip(outcomes, gather(groups, len(problems), numbers.start), strict=True):
        outcome.rank([*outcome.seeds, *seeds])


def _wants_more(outcome: Outcome, seeds: int, rounds: int) -> bool:
    problem = outcome.problem
    # A PDE's seeds are dear, and its optima few, so it gets one more round and only if it has no answer.
    if problem.system.model.space or not outcome.best.group.population.network.schedule.is_exact:
        return rounds == 1 and not outcome.contenders
    if sum(agrees(seed, outcome.best, problem) for seed in outcome.contenders) < min(AGREEING, seeds):
        return True
    # Every seed can fall into the same wrong optimum. That leaves a pattern in the residuals, or an alias.
    if rounds > 1:
        return False
    residuals = outcome.residuals
    is_close = len(residuals.sd) > MANY_READINGS and all(
        np.std(run.series.values - residuals.fitted[run.span]) < CLOSE * np.std(run.series.values)
        for run in problem.readings.runs
    )
    return (residuals.is_serial() and not is_close) or is_alias(outcome.best, problem)


def _try_swaps(outcome: Outcome, options: FitOptions, watch: Watch) -> None:
    """Two rates of a hidden chain can often change places. Seeds find that only by luck, so it is tried on purpose."""
    problem, values = outcome.problem, outcome.best.unknowns
    unknowns, seen = problem.unknowns, {observation.expression for observation in problem.observations}
    is_exact = outcome.best.group.population.network.schedule.is_exact and not problem.system.model.space
    if not (outcome.contenders and is_exact) or all(Symbol(state) in seen for state in problem.system.orders):
        return
    member, sizes = outcome.best.alone.population, Outline(problem).sizes({})
    size = {int(index): sizes[symbol.name] for symbol, columns in unknowns.parameters.items() for index in columns}
    swaps = [
        (one, other)
        for one, other in combinations(range(unknowns.parameter_count), 2)
        if unknowns.lower[one] < values[other] < unknowns.upper[one]
        and unknowns.lower[other] < values[one] < unknowns.upper[other]
        and 1 / ALIKE < size[one] / size[other] < ALIKE
    ][:MOST_SWAPS]
    if not swaps:
        return
    population = member.select(member.fit.new_zeros(len(swaps)))
    for row, (one, other) in enumerate(swaps):
        population.network.unknowns[row, [one, other]] = population.network.unknowns[row, [other, one]]
    population.restart(NOISE_WEIGHT)
    population.is_fixed, is_fixed = population.is_fixed.clone(), population.is_fixed
    for row, pair in enumerate(swaps):
        population.is_fixed[row, list(pair)] = True
    minimise(population, Goal(SWAP_STEPS, absolute=0.1), watch)
    promising = (population.loss() < member.loss() + SWAP_SLACK * (member.loss() + member.likelihood.count)).nonzero()[
        :, 0
    ]
    if not len(promising):
        return
    population.is_fixed = is_fixed
    population = population.select(promising)
    groups = walk(population, watch, options.physics_weight, to_beat=problem.tensor([outcome.best.score]))
    swapped = gather(groups, 1, len(outcome.seeds))[0]
    outcome.rank(outcome.seeds, [new for new in swapped if not any(new.is_beside(old) for old in outcome.seeds)])

"""Multistart single shooting: hundreds of cheap starts, of which the best few become seeds."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch

from coeffit.multistart.driver import Multistart
from coeffit.multistart.outcome import Outcome, Shots
from coeffit.multistart.seeds import Seed, gather
from coeffit.multistart.shooting.pool import End, Pool
from coeffit.multistart.shooting.sampling import Sampler
from coeffit.networks.network import Start
from coeffit.networks.radau.network import RadauNetwork
from coeffit.optimise.record import STOP_REASONS
from coeffit.optimise.state import SolverState
from coeffit.optimise.trust_region import TrustRegion, descend, finished
from coeffit.problem.initial_guess import InitialGuess
from coeffit.problem.watch import OutOfTimeError, Watch
from coeffit.settings.search import SEARCH
from coeffit.settings.shooting import MANY_STARTS, TRUST_REGION

if TYPE_CHECKING:
    from coeffit.networks.radau.solver import RadauSolver


def search_by_shooting(outcome: Outcome, multistart: Multistart, seeds: int) -> None:
    """Its best starts join the outcome's seeds, unless those have done better. If time runs out, it ends at once."""
    # Numba takes a quarter of a second to import, which other fits do not pay.
    from coeffit.networks.radau.solver import RadauSolver

    problem = outcome.problem
    effort = multistart.options.effort or 1.0
    solver = RadauSolver(problem, MANY_STARTS.work * effort)
    initial_guess = InitialGuess([problem])
    random = np.random.default_rng(multistart.options.seed)
    sampler = Sampler(initial_guess, random)

    def batch(values: np.ndarray, tolerances: np.ndarray, scale: np.ndarray) -> SolverState:
        network = RadauNetwork(solver, multistart.solver, problem.tensor(values), tolerances)
        scale, noise = (np.tile(each, (len(values), 1)) for each in (scale, initial_guess.noise))
        fits = torch.zeros(len(values), dtype=torch.long, device=problem.device)
        return SolverState.of([problem], fits, Start(network, problem.tensor(scale), problem.tensor(noise), False))

    places = batch(
        np.tile(sampler.first, (MANY_STARTS.most_places, 1)),
        np.full(MANY_STARTS.most_places, MANY_STARTS.coarse_tolerance),
        sampler.scale,
    )
    region = TrustRegion(places, refits_noise=True)
    pool = Pool(region, sampler, random)
    with suppress(OutOfTimeError):
        solver.compile(multistart.watch)
        _run(pool, region, solver, effort, multistart.watch)
        _polish(pool.ends, partial(batch, scale=sampler.scale), multistart.watch)
    pool.interrupt()

    ends = pool.ends
    chosen = _worth_keeping(ends, seeds)
    found: list[Seed] = []
    if chosen:
        tolerances = np.array([min(ends[index].tolerance, TRUST_REGION.fine_tolerance) for index in chosen])
        kept = batch(np.array([ends[index].values for index in chosen]), tolerances, sampler.sizes)
        stopped = np.array([STOP_REASONS.index(ends[index].stopped) for index in chosen])
        (found,) = gather([finished(kept, stopped)], 1)
        for index, seed in zip(chosen, found, strict=True):
            ends[index] = ends[index]._replace(score=seed.score, stopped=seed.stopped)
        _admit(outcome, found, [ends[index].is_independent for index in chosen])
    outcome.shots = Shots(
        scores=np.array([end.score for end in ends]),
        stopped=[end.stopped for end in ends],
        is_independent=np.array([end.is_independent for end in ends], dtype=bool),
        is_agreed=pool.is_agreed,
        group=found[0].group if found else None,
    )


def _run(pool: Pool, region: TrustRegion, solver: "RadauSolver", effort: float, watch: Watch) -> None:
    """Starts that are under way when the budget is spent go on to their ends."""
    _, predictions, unknowns = region.jacobian.shape
    of_step = MANY_STARTS.step_overhead + (predictions / 2 + 10 * unknowns) * unknowns**2 + 30 * predictions * unknowns
    most_starts = effort * max(MANY_STARTS.starts_per_pair * unknowns**2, MANY_STARTS.least_starts)
    steps = 0
    spent = 0.0
    while taken := pool.advance(may_start=spent < 1):
        steps += taken
        spent = max((solver.work + steps * of_step) / solver.budget, len(pool.ends) / most_starts)
        watch.check()
        watch.report("fitting", 0.8 * min(math.sqrt(spent), 1))


def _polish(ends: list[End], batch: Callable[[np.ndarray, np.ndarray], SolverState], watch: Watch) -> None:
    """The best goes on along any valley, so that its place and its error bars depend little on where it came from."""
    if not (fine := [index for index, end in enumerate(ends) if end.is_fine and math.isfinite(end.score)]):
        return
    best = max(fine, key=lambda index: ends[index].score)
    region = TrustRegion(batch(ends[best].values[None], np.array([ends[best].tolerance])), refits_noise=True)
    descend(region, MANY_STARTS.polishing_steps, MANY_STARTS.polishing_gain, watch)
    stopped = "converged" if region.score[0] - ends[best].score < SEARCH.same_score else ends[best].stopped
    ends[best] = ends[best]._replace(values=region.values[0], score=float(region.score[0]), stopped=stopped)


def _worth_keeping(ends: list[End], seeds: int) -> list[int]:
    """The best independent starts, as many as were asked for, and examples of each optimum that fits as well as any."""
    order = sorted((i for i, end in enumerate(ends) if math.isfinite(end.score)), key=lambda index: -ends[index].score)
    kept = set([index for index in order if ends[index].is_independent][:seeds])
    best = max((ends[index].score for index in order if ends[index].is_fine), default=math.inf)
    close = [index for index in order if ends[index].is_fine and ends[index].score > best - SEARCH.equally_good]
    counts: Counter[float] = Counter()
    # Starts that agree in their score can lie at symmetric optima, and the independent ones sample those fairly.
    for index in sorted(
        close, key=lambda i: ((best - ends[i].score) // SEARCH.same_score, not ends[i].is_independent, i)
    ):
        level = (best - ends[index].score) // SEARCH.same_score
        counts[level] += 1
        if counts[level] <= MANY_STARTS.kept_alike and len(kept) < MANY_STARTS.most_kept + seeds:
            kept.add(index)
    return sorted(kept.union(order[:1]))


def _admit(outcome: Outcome, found: list[Seed], is_independent: list[bool]) -> None:
    if outcome.contenders and max(seed.score for seed in found) < outcome.best.score - SEARCH.same_score:
        return
    found = [replace(seed, number=len(outcome.starts) + seed.number) for seed in found]
    drawn = [seed for seed, is_drawn in zip(found, is_independent, strict=True) if is_drawn]
    perturbed = [seed for seed in found if seed not in drawn]
    earlier = [seed for seed in outcome.contenders if seed not in outcome.seeds]
    outcome.restarts += perturbed
    outcome.rank([*outcome.seeds, *drawn], [*earlier, *perturbed])

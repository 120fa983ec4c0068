"""How each fit stands: its seeds, and the answer that they give."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from coeffit.inference.residuals import Residuals
from coeffit.inference.seeds import Seed, contenders, together
from coeffit.problem.problem import Problem
from coeffit.solve.record import Group


class Outcome:
    best: Seed
    """The answer. Until it is confirmed, that is the first contender, or the least bad seed if there is none."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.seeds: list[Seed] = []
        self.contenders: list[Seed] = []
        """The converged seeds that fit as well as any."""
        self.is_condensed = False
        """Whether the seeds saw a condensed few of the readings, so their scores are not the answer's."""
        self.fault: str | None = None
        self.equation_residual = math.nan
        self.known_residuals: Residuals | None = None

    def rank(self, seeds: list[Seed], others: Sequence[Seed] = ()) -> None:
        """`others` may contend, but were not drawn as seeds and do not count toward the spread."""
        self.seeds, self.contenders = seeds, contenders([*seeds, *others], self.problem)
        self.adopt(self.contenders[0] if self.contenders else max(seeds, key=lambda seed: (seed.is_near, seed.score)))

    def admit(self, found: Sequence[Seed]) -> None:
        """Let those contend that ended anywhere new, from starts that were tried on purpose."""
        earlier = [seed for seed in self.contenders if seed not in self.seeds]
        known = [*(seed for seed in self.seeds if seed.is_converged), *earlier]
        if new := [seed for seed in found if not any(map(seed.is_beside, known))]:
            self.rank(self.seeds, [*earlier, *(replace(seed, number=len(self.seeds) + seed.number) for seed in new)])

    def adopt(self, best: Seed) -> None:
        if best is not vars(self).get("best"):
            self.best, self.known_residuals = best, None

    @property
    def residuals(self) -> Residuals:
        return self.known_residuals or Panel([self]).residuals()[0]


class Panel:
    """Fits whose answers ended in one group, so that they can be examined as one batch, with a member for each."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self.outcomes, self.problems = outcomes, [outcome.problem for outcome in outcomes]
        self.answers: Group = together([each.best for each in outcomes]) if outcomes[1:] else outcomes[0].best.alone
        self.population = self.answers.population

    def residuals(self) -> list[Residuals]:
        if not all(outcome.known_residuals for outcome in self.outcomes):
            network = self.population.network
            predictions = network.forward(network.weights, network.unknowns).data
            found = Residuals.of(self.problems, self.population.likelihood, predictions)
            for outcome, residuals in zip(self.outcomes, found, strict=True):
                outcome.known_residuals = outcome.known_residuals or residuals
        return [outcome.residuals for outcome in self.outcomes]


def panels(outcomes: Iterable[Outcome]) -> list[Panel]:
    by_group: dict[int, list[Outcome]] = {}
    for outcome in outcomes:
        by_group.setdefault(id(outcome.best.group), []).append(outcome)
    return [Panel(each) for each in by_group.values()]

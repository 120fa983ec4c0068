"""How one fit stands: its seeds, and the answer that they give."""

import math
from collections.abc import Sequence

from coeffit.inference.residuals import Residuals
from coeffit.inference.seeds import Seed, contenders
from coeffit.problem.problem import Problem


class Outcome:
    best: Seed
    """The answer. Until it is confirmed, that is the first contender, or the least bad seed if there is none."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.seeds: list[Seed] = []
        self.contenders: list[Seed] = []
        """The converged seeds that fit as well as any."""
        self.fault: str | None = None
        self.equation_residual = math.nan
        self._residuals: Residuals | None = None

    def rank(self, seeds: list[Seed], others: Sequence[Seed] = ()) -> None:
        """`others` may contend, but were not drawn as seeds and do not count toward the spread."""
        self.seeds, self.contenders = seeds, contenders([*seeds, *others], self.problem)
        self.adopt(self.contenders[0] if self.contenders else max(seeds, key=lambda seed: (seed.is_near, seed.score)))

    def adopt(self, best: Seed) -> None:
        if best is not vars(self).get("best"):
            self.best, self._residuals = best, None

    @property
    def residuals(self) -> Residuals:
        if self._residuals is None:
            member = self.best.alone.population
            predictions = member.network.forward(member.network.weights, member.network.unknowns).data
            self._residuals = Residuals.of(self.problem, member.likelihood, predictions)
        return self._residuals

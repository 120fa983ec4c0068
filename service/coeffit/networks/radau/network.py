"""Single shooting by the compiled integrator, on the host."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from coeffit.networks.eliminated import EliminatedNetwork
from coeffit.networks.network import Audit, Grid, Network, Stage
from coeffit.networks.windows.curves import times_to_draw
from coeffit.problem.problem import Problem
from coeffit.problem.watch import GaveUpError, OutOfTimeError
from coeffit.settings.check import CHECK

if TYPE_CHECKING:
    from coeffit.networks.radau.solver import RadauSolver

# The tolerance of a step, as a share of the error that can be ignored in a state, and the least that rounding allows.
TOLERANCE_SHARE = 0.1
LEAST_TOLERANCE = 1e-10


class RadauNetwork(EliminatedNetwork["RadauSolver"]):
    def __init__(
        self,
        solver: "RadauSolver",
        solve_afresh: Callable[[Problem, Tensor], Network],
        unknowns: Tensor,
        tolerances: np.ndarray,
    ) -> None:
        """`solve_afresh` is a forward solve, which the audit compares with. `tolerances` is (elements,)."""
        super().__init__(solver, unknowns, tolerances)
        self._solve_afresh = solve_afresh
        self._afresh: dict[tuple[float, ...], Network] = {}

    def select(self, elements: Tensor) -> Self:
        chosen = type(self)(
            self.solver, self._solve_afresh, self.unknowns[elements], self.tolerances[elements.tolist()]
        )
        chosen._afresh = self._afresh
        return chosen

    def with_fields(self, problem: Problem, unknowns: Tensor) -> Self:
        raise NotImplementedError("A problem with fields is not searched by shooting.")

    def with_readings(self, problem: Problem) -> Self:
        solver = type(self.solver)(problem, self.solver.budget)
        return type(self)(solver, self._solve_afresh, self.unknowns.clone(), self.tolerances.copy())

    def adapt(self, stage: Stage) -> Tensor:
        self.tolerances = (TOLERANCE_SHARE * stage.tolerance).clamp(min=LEAST_TOLERANCE).cpu().numpy()
        return torch.zeros_like(stage.tolerance, dtype=torch.bool)

    def grids(self, experiment: int) -> list[Grid]:
        """Evenly between the readings, which lie closest where the curves change fastest."""
        problem = self.solver.problem
        run = problem.dataset.experiments[experiment]
        read_at = problem.readings.points[problem.system.time][problem.readings.spans[experiment]]
        edges = np.concatenate([[run.start, run.end], read_at, [event.time for event in run.events]])
        return [{problem.system.time: times_to_draw(edges, run)}] * len(self.unknowns)

    def curves(self, experiment: int, grids: Sequence[Grid], weights: Tensor, unknowns: Tensor) -> Tensor:
        """To first order about each element's own unknowns."""
        problem = self.solver.problem
        times = grids[0][problem.system.time]
        own = self.unknowns.cpu().numpy()
        changes = unknowns.cpu().numpy().reshape(len(own), -1, own.shape[1]) - own[:, None]
        values, jacobian = self.solver.curves(experiment, times, own, self.tolerances, bool(changes.any()))
        moved = values[:, None] + changes[..., : jacobian.shape[2]] @ jacobian.mT
        return problem.tensor(moved.reshape(len(unknowns), len(times), -1))

    def equation_residuals(self, experiment: int, grids: Sequence[Grid]) -> Tensor:
        """Those of the forward solve, or NaN where there is none."""
        problem = self.solver.problem
        shape = (len(grids), len(grids[0][problem.system.time]), len(problem.system.orders))
        residuals = self.unknowns.new_full(shape, torch.nan)
        for element, grid in enumerate(grids):
            with suppress(GaveUpError):
                residuals[element] = self._solved_afresh(element).equation_residuals(experiment, [grid])[0]
        return residuals

    def audit(self, sd: Tensor) -> list[Audit]:
        """A forward solve with `windows` must give the same readings, and pass its own audit."""
        predictions = self.forward(self.weights, self.unknowns).data
        return [
            self._audit(element, row, noise) for element, (row, noise) in enumerate(zip(predictions, sd, strict=True))
        ]

    def _audit(self, element: int, predictions: Tensor, sd: Tensor) -> Audit:
        try:
            afresh = self._solved_afresh(element)
        except OutOfTimeError:
            raise
        except GaveUpError as error:
            return Audit(torch.nan, f"The answer could not be confirmed by solving the equations afresh. {error}")
        (audit,) = afresh.audit(sd[None])
        gap = (afresh.forward(afresh.weights, afresh.unknowns).data[0] - predictions) / sd
        if gap.square().mean().sqrt() <= CHECK.most_ode_gap:
            return audit
        return Audit(audit.equation_residual, "Solved afresh from the estimates, the equations give another curve.")

    def _solved_afresh(self, element: int) -> Network:
        values = tuple(self.unknowns[element].tolist())
        if values not in self._afresh:
            self._afresh[values] = self._solve_afresh(self.solver.problem, self.unknowns[element, None].clone())
        return self._afresh[values]

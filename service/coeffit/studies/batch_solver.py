"""One problem's solutions for many sets of unknowns, by the quickest solver that can take it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from coeffit.choice import solve_forward
from coeffit.multistart.shooting.suitability import is_compilable
from coeffit.networks.galerkin.network import GalerkinNetwork
from coeffit.networks.galerkin.start import solve as solve_weak_form
from coeffit.networks.galerkin.terms import NoWeakFormError
from coeffit.networks.network import Grid, Network
from coeffit.problem.problem import Problem
from coeffit.problem.unsteady import NoSteadyStateError
from coeffit.problem.watch import GaveUpError, OutOfTimeError, Watch
from coeffit.results.prediction import following
from coeffit.sizes import Kind

TOLERANCE = 1e-6


class BatchSolver(ABC):
    """`values` is (elements, unknowns). An element whose equations have no solution is NaN."""

    is_compiled = False
    is_quick = True
    """Whether it keeps its mesh or its code from one solve to the next."""

    @abstractmethod
    def predict(self, values: np.ndarray, with_jacobian: bool) -> tuple[np.ndarray, np.ndarray]:
        """(elements, outputs), and (elements, outputs, unknowns) if it is wanted."""

    @abstractmethod
    def curves(self, experiment: int, grid: Grid, values: np.ndarray) -> np.ndarray:
        """(elements, points, curves), as in `Network.curves`."""


class _Compiled(BatchSolver):
    is_compiled = True

    def __init__(self, problem: Problem, tolerance: float) -> None:
        from coeffit.networks.radau.solver import RadauSolver

        self._solver = RadauSolver(problem, np.inf)
        self._tolerance = tolerance

    def predict(self, values: np.ndarray, with_jacobian: bool) -> tuple[np.ndarray, np.ndarray]:
        return self._solver.predict(values, np.full(len(values), self._tolerance), with_jacobian)

    def curves(self, experiment: int, grid: Grid, values: np.ndarray) -> np.ndarray:
        (times,) = grid.values()
        found, _ = self._solver.curves(experiment, times, values, np.full(len(values), self._tolerance), False)
        return found.reshape(len(values), len(times), -1)


class _WeakForm(BatchSolver):
    def __init__(self, solved: GalerkinNetwork) -> None:
        self._solved = solved

    def predict(self, values: np.ndarray, with_jacobian: bool) -> tuple[np.ndarray, np.ndarray]:
        return self._solved.solver.predict(values, self._solved.tolerances, with_jacobian)

    def curves(self, experiment: int, grid: Grid, values: np.ndarray) -> np.ndarray:
        each = GalerkinNetwork(self._solved.solver, self._solved.problem.tensor(values))
        return each.curves(experiment, [grid], each.weights, each.unknowns).cpu().numpy()


class _OneByOne(BatchSolver):
    is_quick = False

    def __init__(self, problem: Problem, solve: Callable[..., Network]) -> None:
        self._problem = problem
        self._solve = solve

    def _solved(self, values: np.ndarray) -> Network | None:
        try:
            return self._solve(unknowns=self._problem.tensor(values)[None])
        except OutOfTimeError:
            raise
        except (GaveUpError, NoSteadyStateError):
            return None

    def predict(self, values: np.ndarray, with_jacobian: bool) -> tuple[np.ndarray, np.ndarray]:
        predictions = np.full((len(values), len(self._problem.outputs)), np.nan)
        jacobian = np.zeros((*predictions.shape, values.shape[1] * with_jacobian))
        steps = self._problem.tensor(np.eye(values.shape[1]))
        for index, network in enumerate(map(self._solved, values)):
            if network is not None:
                linear = network.linearise()
                predictions[index] = linear.value.data[0].cpu().numpy()
                if with_jacobian:
                    jacobian[index] = linear.apply(following(linear, steps), steps).data.T.cpu().numpy()
        return predictions, jacobian

    def curves(self, experiment: int, grid: Grid, values: np.ndarray) -> np.ndarray:
        count = len(self._problem.system.orders) + len(self._problem.observations)
        found = np.full((len(values), len(next(iter(grid.values()))), count), np.nan)
        for index, network in enumerate(map(self._solved, values)):
            if network is not None:
                found[index] = network.curves(experiment, [grid], network.weights, network.unknowns)[0].cpu().numpy()
        return found


def batch_solver(
    kind: Kind, problem: Problem, near: np.ndarray, watch: Watch, tolerance: float = TOLERANCE
) -> BatchSolver:
    """A PDE's mesh is made for the values `near`."""
    random = np.random.default_rng(0)
    if is_compilable(problem):
        return _Compiled(problem, tolerance)
    if problem.system.model.space and kind != "mlp":
        with suppress(NoWeakFormError):
            return _WeakForm(solve_weak_form(problem, problem.tensor(near)[None], random, watch))
    return _OneByOne(problem, partial(solve_forward, kind, problem, random=random, watch=watch))

"""One problem's predictions and their Jacobian, for many sets of unknowns, and the work that they have taken."""

from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from coeffit.linalg.sparse_lu import analyse
from coeffit.networks.radau.integrator import Plan, shoot
from coeffit.networks.radau.plans import Planner, Wanted
from coeffit.networks.radau.steps import Workspace
from coeffit.problem.problem import Problem
from coeffit.problem.watch import Watch


class RadauSolver:
    def __init__(self, problem: Problem, budget: float) -> None:
        """`budget` is in arithmetic operations."""
        self.budget = budget
        self.problem = problem
        self._planner = planner = Planner(problem)
        self._reported = len(planner.dynamics.model.reported)
        self._curves = self._reported + len(problem.observations)
        outputs = problem.outputs
        wanted = []
        for index in range(len(problem.dataset.experiments)):
            (mine,) = np.nonzero(outputs.experiment == index)
            times = outputs.points[problem.system.time][mine]
            cells = {symbol: each[mine] for symbol, each in outputs.columns.items()}
            wanted.append(Wanted(index, times, self._reported + outputs.observation[mine], mine, cells))
        self._readings = planner.plan(wanted)

        states = len(planner.dynamics.states)
        estimated = self._readings.estimated
        columns = np.zeros(self._readings.sources.shape[1], dtype=np.uint64)
        columns[estimated] = np.arange(len(estimated))
        entries = planner.code.entries[: planner.code.starts[planner.rate_count, 2], :2].tolist()
        pattern = analyse(((row, column if column < states else row) for row, column in entries), states)
        self._workspaces = [Workspace.of(states, count, pattern, columns) for count in (0, len(estimated))]

        self._counts = np.zeros(2, dtype=np.int64)
        instructions = int(planner.code.starts[1, 0]) - int(planner.code.starts[0, 3])
        substitution = 9 * len(pattern.substitutions)
        of_step = (substitution + 3 * len(entries)) * (len(estimated) / 2 + 4)
        of_iteration = 12 * instructions + 27 * len(pattern.eliminations) + 2 * substitution + 100 * states
        self._operations = np.array([of_step, of_iteration])

    @property
    def work(self) -> float:
        """About how many arithmetic operations its solves have taken."""
        return float(self._counts @ self._operations)

    def compile(self, watch: Watch) -> None:
        """The first solve after an installation takes seconds, during which the watch is still heeded."""
        pool = ThreadPoolExecutor(1)
        first = pool.submit(self.predict, np.ones((1, len(self.problem.unknowns))), np.ones(1), False)
        pool.shutdown(wait=False)
        while not wait([first], timeout=0.1).done:
            watch.check()
        first.result()

    def predict(
        self, unknowns: np.ndarray, tolerances: np.ndarray, with_jacobian: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._solve(self._readings, unknowns, tolerances, with_jacobian)

    def curves(
        self, experiment: int, times: np.ndarray, unknowns: np.ndarray, tolerances: np.ndarray, with_jacobian: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same for the reported states and the observations, with predictions laid out as (times, curves)."""
        places = np.arange(len(times) * self._curves)
        plan = self._planner.plan([Wanted(experiment, times.repeat(self._curves), places % self._curves, places)])
        return self._solve(plan, unknowns, tolerances, with_jacobian)

    def _solve(
        self, plan: Plan, unknowns: np.ndarray, tolerances: np.ndarray, with_jacobian: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        predictions = np.full((len(unknowns), len(plan.predicted)), np.nan)
        jacobian = np.zeros((*predictions.shape, unknowns.shape[1] * with_jacobian))
        work = self._workspaces[with_jacobian]
        for values, tolerance, row, matrix in zip(
            np.ascontiguousarray(unknowns), tolerances.tolist(), predictions, jacobian, strict=True
        ):
            if not shoot(self._planner.code, plan, work, tolerance, values, row, matrix, self._counts):
                row.fill(np.nan)
        return predictions, jacobian

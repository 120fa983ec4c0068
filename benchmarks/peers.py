"""Other ways to fit an ODE, written as a practised user would write them. Each returns the misfit of every start."""

import time

import casadi
import numpy as np
from problems import Problem
from scipy.optimize import least_squares

# The problems' rates call NumPy on CasADi's symbols.
casadi.GlobalOptions.setNumpyMode(-1)

STARTS = 8
# A start that has not converged after this long is counted as a miss, and its time is left out.
STALL_SECONDS = 20.0


def first_guesses(problem: Problem) -> np.ndarray:
    """(starts, parameters): within a factor of 2 of the model's guess or, where it has none, of 10 of the truth."""
    declared = problem.model["parameters"]
    centres = [entry.get("guess", problem.truth.values[name]) for name, entry in declared.items()]
    spreads = np.array([2.0 if "guess" in entry else 10.0 for entry in declared.values()])
    return centres * spreads ** np.random.default_rng(0).uniform(-1, 1, (STARTS, len(declared)))


def first_states(problem: Problem, times: np.ndarray) -> np.ndarray:
    """(states, times): the data, their slope for a velocity, and otherwise zero."""
    truth = problem.truth
    states = np.zeros((len(truth.initial(truth.vector)), len(times)))
    for column, state in enumerate(truth.columns.values()):
        states[state] = np.interp(times, truth.times, problem.readings[:, column])
    if "''" in problem.model["equations"][0]:
        states[1] = np.interp(times, truth.times, np.gradient(problem.readings[:, 0], truth.times))
    return states


class Collocation:
    """Radau collocation of degree 3 on the data's grid, scaled, solved by IPOPT with exact Hessians."""

    def __init__(self, problem: Problem, is_log: bool) -> None:
        truth, count = problem.truth, len(problem.model["parameters"])
        self._problem, self._is_logged = (
            problem,
            np.array([is_log and n in truth.positive for n in truth.values][:count]),
        )
        edges = np.union1d(truth.start, truth.times)
        points = casadi.collocation_points(3, "radau")
        self._times = np.append(edges[0], edges[:-1, None] + np.diff(edges)[:, None] * points)
        self._scale = np.abs(first_states(problem, self._times)).max(1)
        self._scale[self._scale == 0] = 1
        self._size = np.exp(np.log(first_guesses(problem)).mean(0))
        states, intervals = len(self._scale), len(edges) - 1

        left, inner, length = casadi.SX.sym("left", states), casadi.SX.sym("inner", states, 3), casadi.SX.sym("length")
        raw = casadi.SX.sym("raw", count)
        values = [size * (casadi.exp(raw[i]) if self._is_logged[i] else raw[i]) for i, size in enumerate(self._size)]
        rates = [casadi.vertcat(*truth.rates(inner[:, j] * self._scale, values)) / self._scale for j in range(3)]
        defect = casadi.horzcat(left, inner) @ casadi.collocation_coeff(points)[0] - length * casadi.horzcat(*rates)
        step = casadi.Function("step", [left, inner, length, raw], [defect])

        nodes, unknowns = casadi.MX.sym("nodes", states, len(self._times)), casadi.MX.sym("unknowns", count)
        readings = casadi.MX.sym("readings", *problem.readings.shape)
        constraints = [casadi.vec(step.map(intervals)(nodes[:, :-1:3], nodes[:, 1:], np.diff(edges)[None], unknowns))]
        if count == len(truth.values):
            constraints.append(nodes[:, 0] - truth.initial(truth.vector) / self._scale)
        seen, read = list(truth.columns.values()), (3 * np.searchsorted(edges, truth.times)).tolist()
        residuals = (nodes[seen, read].T @ np.diag(self._scale[seen]) - readings) @ np.diag(1 / problem.sd)
        program = {
            "x": casadi.veccat(unknowns, nodes),
            "p": casadi.vec(readings),
            "f": casadi.sumsqr(residuals),
            "g": casadi.vertcat(*constraints),
        }
        ipopt = {"print_level": 0, "sb": "yes", "max_cpu_time": STALL_SECONDS}
        options = {"ipopt": ipopt, "print_time": False, "show_eval_warnings": False, "expand": intervals <= 300}
        self._solver = casadi.nlpsol("fit", "ipopt", program, options)
        is_bounded = np.array([name in truth.positive for name in truth.values][:count]) & ~self._is_logged
        self._lower = np.append(np.where(is_bounded, 0, -np.inf), np.full(nodes.numel(), -np.inf))
        self.stalled_seconds = 0.0

    def fit(self, problem: Problem) -> list[float]:
        states, misfits = (first_states(problem, self._times).T / self._scale).ravel(), []
        for guess in first_guesses(problem) / self._size:
            before, start = time.process_time(), np.append(np.where(self._is_logged, np.log(guess), guess), states)
            found = self._solver(x0=start, p=problem.readings.T.ravel(), lbx=self._lower, lbg=0, ubg=0)
            status = self._solver.stats()
            misfits.append(float(found["f"]) if status["success"] else np.inf)
            if status["return_status"].startswith("Maximum"):
                self.stalled_seconds += time.process_time() - before
        return misfits


def shooting(problem: Problem) -> list[float]:
    """SciPy's `odeint` inside `least_squares`."""
    truth, misfits = problem.truth, []
    lower = [0 if name in truth.positive else -np.inf for name in truth.values]
    unknown_states = first_states(problem, truth.times[:1])[: len(truth.values) - len(problem.model["parameters"]), 0]
    for guess in first_guesses(problem):
        start = np.append(guess, unknown_states)
        found = least_squares(
            lambda p: ((truth.solve(p, rtol=1e-8) - problem.readings) / problem.sd).ravel(),
            start,
            bounds=(lower, np.inf),
            x_scale="jac",
            diff_step=1e-5,
            max_nfev=100,
        )
        misfits.append(2 * found.cost)
    return misfits

"""Which problems are searched by single shooting. Nothing here imports the compiled integrator."""

import numpy as np

from coeffit.networks.radau.operations import OPERATIONS
from coeffit.networks.windows.dynamics import Dynamics
from coeffit.problem.problem import Problem
from coeffit.settings.odes import SHOOTING
from coeffit.settings.shooting import MANY_STARTS
from coeffit_client.model.tree import Call, walk


def shoots_first(problem: Problem) -> bool:
    """Whether the relaxed network would be slow, and no more likely to find the best optimum."""
    states = len(problem.system.orders)
    parameters = len(problem.unknowns.parameters)
    if states + parameters < MANY_STARTS.large_model or (
        states >= SHOOTING.many_states and parameters < MANY_STARTS.many_parameters
    ):
        return False
    return (_is_sparse(problem) or _hidden(problem) >= MANY_STARTS.many_hidden) and can_shoot(problem)


def shoots_in_doubt(problem: Problem) -> bool:
    """Whether it is worth trying where the seeds have not agreed."""
    return _hidden(problem) > 0 and can_shoot(problem)


def can_shoot(problem: Problem) -> bool:
    runs = problem.dataset.experiments
    stops = sum(len(run.events) + sum(len(each.times) for each in run.inputs.values()) for run in runs)
    is_small = stops + len(problem.readings) <= MANY_STARTS.most_stops
    return is_small and len(problem.unknowns) <= MANY_STARTS.most_unknowns and is_compilable(problem)


def is_compilable(problem: Problem) -> bool:
    """Whether the compiled integrator can solve it."""
    if problem.system.model.space or problem.unknowns.fields or problem.dataset.lags or not len(problem.unknowns):
        return False
    dynamics = Dynamics([problem])
    settling = (part for each in dynamics.steady_states for part in (each.rates, each.after))
    parts = (dynamics.rates, dynamics.observed, dynamics.reported, *dynamics.transitions, *settling)
    calls = (node for node in walk(*(each for part in parts for each in part.expressions)) if isinstance(node, Call))
    return not (dynamics.model.switches or dynamics.algebraic) and all(node.function in OPERATIONS for node in calls)


def _hidden(problem: Problem) -> float:
    """The states, less the expressions that an average experiment observes."""
    seen = {(run.experiment, run.series.observation.expression) for run in problem.readings.runs}
    return len(problem.system.orders) - len(seen) / len(problem.dataset.experiments)


def _is_sparse(problem: Problem) -> bool:
    """Replicates count once."""
    times = sum(len(np.unique(run.series.points[problem.system.time])) for run in problem.readings.runs)
    return times < MANY_STARTS.many_readings * len(problem.system.orders) * len(problem.dataset.experiments)

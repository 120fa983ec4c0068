"""What a solved forward problem shows at the requested points: curves, bands and trial readings."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from coeffit.inference.information import LEAST_DAMPING
from coeffit.networks.network import Linearisation, Network
from coeffit.problem.fixed_values import FixedValues
from coeffit.problem.problem import Problem
from coeffit.problem.watch import GaveUpError
from coeffit.results.bands import Directions, Drawer
from coeffit.settings.fields import FIELDS
from coeffit.settings.optimiser import FORWARD
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.errors import InputError
from coeffit_client.result import Trajectory

Redraw = Callable[[Sequence[Trajectory], Drawer], tuple[Trajectory, ...]]
"""Improves on first-order bands."""


def predict(
    network: Network, problem: Problem, points: Dataset, fixed_values: FixedValues, redraw: Redraw | None = None
) -> tuple[tuple[Trajectory, ...], float]:
    """The curves at every experiment's points, with their bands, and the equation residual."""
    steps = problem.tensor(fixed_values.reaches)
    residual, weights = checked_response(network, problem, steps)
    drawer = Drawer([problem], network, Directions(weights[None], steps[None]), ())
    trajectories = tuple(
        drawer.trajectories(index, [experiment.requested])[0] for index, experiment in enumerate(points.experiments)
    )
    _require_fitted_domains(problem, trajectories)
    return redraw(trajectories, drawer) if redraw else trajectories, residual


def checked_response(network: Network, problem: Problem, steps: Tensor) -> tuple[float, Tensor]:
    """The equation residual of a solution that passes its audit, and how its weights follow each of the steps."""
    linear = network.linearise()
    sizes = linear.value.data[0].abs().nan_to_num(0.0)
    columns = torch.as_tensor(problem.outputs.observation, device=sizes.device)
    largest = sizes.new_zeros(len(problem.predicted)).scatter_reduce(0, columns, sizes, "amax")
    (audit,) = network.audit(largest.where(largest > 0, 1)[None, columns] / FORWARD.signal_to_noise)
    if audit.fault:
        raise GaveUpError(audit.fault)
    return audit.equation_residual, following(linear, steps) if len(steps) else network.weights[:0]


def following(linear: Linearisation, steps: Tensor) -> Tensor:
    """The changes of the weights that keep the equations solved."""
    one = steps.new_ones(1)
    no_readings = torch.zeros_like(linear.value.data)
    return linear.eliminate(no_readings, FORWARD.signal_to_noise * one, LEAST_DAMPING * one).expand(steps)


def _require_fitted_domains(problem: Problem, trajectories: tuple[Trajectory, ...]) -> None:
    """Beyond the range that its fit saw, a field could be anything, and no band can say how much that matters."""
    system = problem.system
    experiments = problem.dataset.experiments
    reached = {name: np.array(ends) for name, ends in system.model.space.items()}
    reached[system.time] = np.array([(run.start, run.end) for run in experiments])
    reached.update(
        (name, np.concatenate([each.states[name].estimate for each in trajectories])) for name in system.orders
    )
    for name, field in problem.unknowns.fields.items():
        for argument, (low, high) in field.domain.items():
            least = reached[argument].min()
            most = reached[argument].max()
            margin = FIELDS.overreach * (high - low) * (1 if argument in system.orders else 1e-6)
            if least < low - margin or most > high + margin:
                raise InputError.at(
                    f"fields.{name}",
                    f"was fitted for {argument} from {low:.4g} to {high:.4g}, but is now needed from {least:.4g} to "
                    f"{most:.4g}. Stay in that range, or say what it does beyond, under `define` in a changed model.",
                )

"""One experiment's weak form on one mesh: its solution, what that predicts, and how far off that is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from coeffit.networks.collocation.points import Points, scalars_in
from coeffit.networks.collocation.scales import Scales
from coeffit.networks.collocation.statement import Statement
from coeffit.networks.galerkin.basis import Windows, cardinal
from coeffit.networks.galerkin.march import Columns, March, Path
from coeffit.networks.galerkin.mesh import Mesh
from coeffit.networks.galerkin.operator import Operator
from coeffit.networks.galerkin.readout import Readout, Wanted
from coeffit.networks.galerkin.space import Space
from coeffit.networks.galerkin.terms import BODY
from coeffit.networks.galerkin.weak_form import WeakForm
from coeffit.problem.problem import Problem
from coeffit.problem.watch import Watch
from coeffit.settings.galerkin import GALERKIN
from coeffit.sizes import at_once
from coeffit_client.model.tree import Symbol


@dataclass(frozen=True, eq=False)
class Setting:
    """What all the meshes of one problem share."""

    statement: Statement
    form: WeakForm
    scales: Scales
    watch: Watch
    spaces: WeakValueDictionary[object, Space] = field(default_factory=WeakValueDictionary)

    @property
    def problem(self) -> Problem:
        return self.statement.problem


class Solution(NamedTuple):
    starts: list[Path]
    path: Path

    @property
    def start(self) -> Tensor:
        return self.starts[0].weights if self.starts else torch.zeros_like(self.path.weights[..., :1])


class Discretisation:
    def __init__(self, setting: Setting, experiment: int, mesh: Mesh, is_fitted: bool = True) -> None:
        """One that only estimates an error is never asked for a Jacobian."""
        problem = setting.problem
        form = setting.form
        run = problem.dataset.experiments[experiment]
        self.setting = setting
        self.experiment = experiment
        self.mesh = mesh
        axes = [mesh.axes[name] for name in problem.system.model.space]
        constants = tuple(run.constants.items()) if form.curved_tests else ()
        key = constants, *((axis.nodes, axis.edges.tobytes()) for axis in axes)
        self.space = space = setting.spaces.get(key) or Space(problem, form, axes, run.constants, setting.scales.scale)
        setting.spaces[key] = space
        time = mesh.axes.get(problem.system.time)
        self.windows = Windows(time) if time else Windows.instant(0.0)

        scales = setting.scales
        blocks = (*form.states, *form.scalars)
        sizes = np.array([scales.scale.get(name, np.inf) for name in blocks])[space.block_of]
        self._emphasis = np.where(space.block_of < len(form.states), space.shares, 1) / sizes**2
        self._middle = problem.tensor([scales.offset.get(name, 0.0) for name in blocks])[space.block_of].view(
            -1, 1, 1, 1
        )
        spans = [self.windows, *[Windows.instant(run.start)] * len(form.starts)]
        self.march, *self._starts = (
            March(
                Operator(problem, experiment, space, terms),
                windows,
                self._emphasis,
                is_fitted and len(problem.unknowns) > GALERKIN.many_unknowns,
                setting.watch,
            )
            for terms, windows in zip((form.terms, *form.starts), spans, strict=True)
        )
        self._is_started = (
            problem.tensor([name in form.started for name in blocks])[space.block_of].view(-1, 1, 1, 1) > 0
        )

    @cached_property
    def readings(self) -> tuple[np.ndarray, Wanted]:
        """Which of the problem's outputs are this experiment's, in the order in which they are wanted."""
        outputs = self.setting.problem.outputs
        points = Points(outputs.points, outputs.experiment, outputs.columns)
        observed = self.setting.statement.observations
        is_own = outputs.experiment == self.experiment
        groups = {
            expression: np.flatnonzero(
                is_own & np.array([each == expression for each in observed])[outputs.observation]
            )
            for expression in observed
        }
        return np.concatenate(list(groups.values())), [(e, points[rows]) for e, rows in groups.items() if len(rows)]

    def readout(self, wanted: Wanted, unknowns: Tensor) -> Readout:
        scalars = scalars_in(self.setting.problem, unknowns[0], self.experiment)
        return Readout(self.setting.statement, self.space, self.windows, wanted, scalars)

    def at_readings(self, unknowns: Tensor) -> Readout:
        if self.setting.form.stretches or "_at_readings" not in vars(self):
            self._at_readings = self.readout(self.readings[1], unknowns)
        return self._at_readings

    def parts(self, unknowns: Tensor, columns: int) -> Sequence[Tensor]:
        """The elements that are solved together. A moving wall gives each one points of its own."""
        numbers = max(self.march.numbers_per_element(), self.march.operator.sites * self.windows.stages * columns)
        return torch.split(unknowns, 1 if self.setting.form.stretches else at_once(numbers, unknowns.device.type))

    def solve(self, unknowns: Tensor, tolerance: float) -> Solution:
        starts = [each.solve(unknowns, (), self._middle, tolerance) for each in self._starts]
        guess = starts[0].weights.where(self._is_started, self._middle) if starts else self._middle
        path = self.march.solve(unknowns, [each.weights for each in starts], guess, tolerance)
        for stretch in self.setting.form.stretches:
            if not (
                np.diff(stretch.places_at(scalars_in(self.setting.problem, unknowns[0], self.experiment))) > 0
            ).all():
                path.weights.fill_(torch.nan)
        return Solution(starts, path)

    def failed_window(self, solution: Solution) -> set[int]:
        """The first in which the only element has no value, if there is one."""
        is_failed = solution.path.weights.isnan().flatten(0, 2).any(0).cpu().numpy()
        return set((np.flatnonzero(is_failed)[:1] // self.windows.stages).tolist())

    def values(self, readout: Readout, solution: Solution) -> Tensor:
        return readout.values(solution.start, solution.path.weights, solution.path.unknowns)

    @cached_property
    def columns(self) -> tuple[np.ndarray, Columns]:
        """The unknowns on which its solution depends."""
        unknowns = self.setting.problem.unknowns
        indices = {symbol: each[self.experiment, None] for symbol, each in unknowns.parameters.items()}
        indices = {symbol: own for symbol, own in indices.items() if not unknowns.is_noise[own]}
        for name, each in unknowns.fields.items():
            indices[Symbol(name)] = np.arange(len(unknowns))[each.columns]
        ends = np.cumsum([0, *map(len, indices.values())]).tolist()
        places = {symbol: slice(*ends[index : index + 2]) for index, symbol in enumerate(indices)}
        return np.concatenate([np.zeros(0, dtype=int), *indices.values()]), Columns(ends[-1], places)

    def jacobian(self, readout: Readout, solution: Solution, tolerance: float) -> Tensor:
        indices, columns = self.columns
        path = solution.path
        starts = [
            next(march.sensitivities(start, (), columns, tolerance))[1]
            for march, start in zip(self._starts if columns.count else (), solution.starts, strict=False)
        ]
        first = starts[0] if starts else path.weights.new_zeros(*path.weights.shape[:2], columns.count, 1)
        changes = self.march.sensitivities(path, starts, columns, tolerance) if columns.count else ()
        return readout.jacobian(solution.start, path.weights, path.unknowns, indices, first, changes)

    def indicators(self, name: str, solution: Solution, finer: "Discretisation", better: Solution) -> np.ndarray:
        """Along the coordinate in which `finer` has more features, each interval's error as a share of the largest.

        In time that is the part of the better solution that a window's own features cannot hold. In space it is the
        energy ∫(∂e/∂x)² of the difference e, which spreads, or that times the width squared, which a sensor there sees.
        """
        weights = better.path.weights
        if finer.space is self.space:
            seed = self.windows.axis.seed
            own = self.windows.nodes
            more = finer.windows.nodes
            loss = np.eye(len(more)) - cardinal(own, seed, more) @ cardinal(more, seed, own)
            nodes = torch.cat([better.start, weights], 3)[:, 0, 0].unfold(1, len(more), len(more) - 1)
            squares = (nodes @ nodes.new_tensor(loss.T)).square().sum(2).nan_to_num(0.0, 0.0).cpu().numpy()
            is_counted = self._is_started.flatten().cpu().numpy()[:, None] | (np.arange(squares.shape[1]) > 0)
            return _relative(self._emphasis @ (squares * is_counted))
        space = finer.space
        error = (weights - self.space.prolongation(space) @ solution.path.weights)[:, 0, 0].nan_to_num(0.0, 0.0, 0.0)
        error *= error.new_tensor(self._time_weights()).sqrt()
        parts = space.sites(BODY)
        energy = np.concatenate([np.zeros(len(each.weights)) for each in parts])
        for state in space.form.states:
            gradient = space.trial(BODY, Symbol(state, (name,)))
            for part in error.split(at_once(len(energy), error.device.type), 1):
                energy += (gradient @ part).square_().sum(1).cpu().numpy() / self.setting.scales.scale[state] ** 2
        axis = self.mesh.axes[name]
        cells = np.concatenate([each.cells[:, space.names.index(name)] for each in parts])
        sums = np.bincount(cells, energy * np.concatenate([each.weights for each in parts]), len(axis))
        return np.asarray(np.maximum(_relative(sums), _relative(sums * axis.widths**2)))

    def _time_weights(self) -> np.ndarray:
        """For each stage. The first instants of a quench count for little, until the readings begin."""
        problem = self.setting.problem
        times = problem.readings.points.get(problem.system.time, np.zeros(len(problem.readings)))
        times = times[problem.readings.spans[self.experiment]]
        first = times[times > self.windows.axis.edges[0]].min(initial=np.inf)
        return np.asarray(self.windows.axis.collocation()[1] * np.where(self.windows.times.ravel() < first, 0.01, 1))


def _relative(values: np.ndarray) -> np.ndarray:
    return np.asarray((values + 1e-300) / (values.max() + 1e-300))

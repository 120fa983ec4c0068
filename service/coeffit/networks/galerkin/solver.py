"""A problem's predictions and their Jacobian on one mesh for each experiment, and the choice of finer meshes.

The error is estimated by solving again with more features along each coordinate in turn. The intervals with the largest
indicators are halved.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from coeffit.networks.collocation.points import scalars_in
from coeffit.networks.galerkin.discretisation import Discretisation, Setting, Solution
from coeffit.networks.galerkin.mesh import Mesh, followed
from coeffit.settings.galerkin import GALERKIN
from coeffit.sizes import at_once
from coeffit_client.errors import InputError
from coeffit_client.model.body import is_in_body

Excess = Callable[[np.ndarray], float]
"""From an error in each output to how many times too large that is."""


@dataclass
class _Known:
    tolerance: float
    predictions: np.ndarray
    jacobian: np.ndarray | None


@dataclass(frozen=True)
class Errors:
    """Of one element."""

    gaps: np.ndarray
    """(coordinates, outputs): what more features change."""
    indicators: list[list[np.ndarray]]
    """For each coordinate and each experiment."""
    failures: list[set[int]]
    """For each experiment, the windows in which a solve with more features failed."""


class GalerkinSolver:
    def __init__(self, setting: Setting, parts: Sequence[Discretisation]) -> None:
        self.setting = setting
        self.problem = setting.problem
        self.parts = parts
        self._known: dict[bytes, _Known] = {}
        self._errors: dict[bytes, Errors] = {}
        self._last: dict[int, tuple[bytes, float, Solution]] = {}

    @classmethod
    def on(cls, setting: Setting, meshes: Sequence[Mesh], unknowns: Tensor) -> "GalerkinSolver":
        """With the meshes made to follow what is known at these unknowns. One that is too large is refused."""
        parts = []
        for index, mesh in enumerate(meshes):
            mesh = followed(setting.statement, index, setting.form, mesh, scalars_in(setting.problem, unknowns, index))
            if not _has_room(setting, mesh):
                counts = " by ".join(f"{len(axis):,} in {name}" for name, axis in mesh.axes.items())
                raise InputError.at(
                    "space",
                    f"to follow its switches, inputs and narrow sources, the mesh would need intervals {counts}, which"
                    " is too many for the memory. Coarsen the coordinate with the most: use a symmetry, merge thin"
                    " features, or thin a held input or give it `between: linear`.",
                )
            parts.append(Discretisation(setting, index, mesh))
        return cls(setting, parts)

    @property
    def meshes(self) -> list[Mesh]:
        return [part.mesh for part in self.parts]

    def predict(
        self, unknowns: np.ndarray, tolerances: np.ndarray, with_jacobian: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        tolerance = float(tolerances.min())
        known = {row.tobytes(): self._known.pop(row.tobytes(), None) for row in unknowns}
        if missing := [
            key
            for key, each in known.items()
            if not each or each.tolerance > tolerance or (with_jacobian and each.jacobian is None)
        ]:
            values = self.problem.tensor([np.frombuffer(key) for key in missing])
            predictions, jacobians = self._solve(values, tolerance, with_jacobian)
            for key, row, matrix in zip(missing, predictions, jacobians, strict=True):
                known[key] = _Known(tolerance, row, matrix if with_jacobian else None)
        found = {key: each for key, each in known.items() if each}
        room = 4 * at_once(len(self.problem.outputs) * (1 + unknowns.shape[1]), "cpu")
        self._known = dict(list(self._known.items())[-min(room, 64) :]) | found
        rows = [found[row.tobytes()] for row in unknowns]
        return np.array([each.predictions for each in rows]), np.array(
            [each.jacobian if with_jacobian else () for each in rows]
        )

    def solution(self, experiment: int, unknowns: Tensor, tolerance: float = GALERKIN.fine_tolerance) -> Solution:
        """Each experiment's last is kept, where they all fit in the working memory."""
        key = unknowns.cpu().numpy().tobytes()
        last = self._last.get(experiment)
        if last and last[0] == key and last[1] <= tolerance:
            return last[2]
        part = self.parts[experiment]
        if len(self._last) >= at_once(part.march.numbers_per_element() * len(unknowns), unknowns.device.type):
            self._last.clear()
        self._last[experiment] = key, tolerance, part.solve(unknowns, tolerance)
        return self._last[experiment][2]

    def errors(self, values: np.ndarray) -> Errors:
        """A gap is NaN where either solve failed."""
        if values.tobytes() not in self._errors:
            unknowns = self.problem.tensor(values[None])
            (predictions,), _ = self.predict(values[None], np.array([GALERKIN.fine_tolerance]), False)
            names = self.problem.dataset.coordinates
            errors = Errors(np.zeros((len(names), len(predictions))), [[] for _ in names], [set() for _ in self.parts])
            for index, part in enumerate(self.parts):
                rows, _ = part.readings
                for axis, name in enumerate(names):
                    finer = Discretisation(self.setting, index, part.mesh.enriched(name), is_fitted=False)
                    better = finer.solve(unknowns, GALERKIN.fine_tolerance)
                    found = finer.values(finer.at_readings(unknowns), better)[0].cpu().numpy()
                    errors.gaps[axis, rows] = found - predictions[rows]
                    errors.failures[index].update(finer.failed_window(better))
                    errors.indicators[axis].append(part.indicators(name, self.solution(index, unknowns), finer, better))
            errors.gaps[:, ~self.is_in_body] = 0
            self._errors = {values.tobytes(): errors}
        return self._errors[values.tobytes()]

    @cached_property
    def is_in_body(self) -> np.ndarray:
        """For each output. A forward solve may be asked for points in a hole."""
        problem = self.problem
        has_place = np.array([each.has_place for each in problem.predicted])[problem.outputs.observation]
        return np.asarray(~has_place | is_in_body(problem.system, problem.outputs.points))

    def resolved(self, values: np.ndarray, excess: Excess) -> "GalerkinSolver":
        """On meshes that are fine enough for these unknowns, or as fine as there is room for. It may be this one."""
        solver = self._following(values)
        share = GALERKIN.marked_share
        before = np.inf
        rescues = 0
        for _ in range(GALERKIN.most_refinements):
            failures = solver._failures(values)
            if any(failures):
                rescues += 1
                meshes = solver._rescued(failures) if rescues <= GALERKIN.most_rescues else solver.meshes
            else:
                errors = solver.errors(values)
                total = excess(errors.gaps.sum(0))
                if total <= 1:
                    break
                # Indicators measure the error everywhere, so they can keep to a corner that the readings do not see.
                share = GALERKIN.marked_share if total < 0.7 * before else share / 4
                before = total
                meshes = solver._marked(errors, excess, share)
            if (finer := solver._with_meshes(meshes)) is solver:
                break
            solver = finer
        return solver

    def _solve(self, unknowns: Tensor, tolerance: float, with_jacobian: bool) -> tuple[np.ndarray, np.ndarray]:
        predictions = np.zeros((len(unknowns), len(self.problem.outputs)))
        jacobians = np.zeros((*predictions.shape, unknowns.shape[1] * with_jacobian))
        for index, part in enumerate(self.parts):
            rows, _ = part.readings
            first = 0
            for some in part.parts(unknowns, part.columns[1].count * with_jacobian):
                elements = slice(first, first + len(some))
                first = elements.stop
                solution = self.solution(index, some, tolerance)
                readout = part.at_readings(some)
                predictions[elements, rows] = part.values(readout, solution).cpu().numpy()
                if with_jacobian:
                    jacobians[elements, rows] = part.jacobian(readout, solution, tolerance).cpu().numpy()
        return predictions, jacobians

    def _following(self, values: np.ndarray) -> "GalerkinSolver":
        setting = self.setting
        unknowns = torch.as_tensor(values)
        return self._with_meshes(
            [
                followed(setting.statement, index, setting.form, mesh, scalars_in(self.problem, unknowns, index))
                for index, mesh in enumerate(self.meshes)
            ]
        )

    def _failures(self, values: np.ndarray) -> list[set[int]]:
        """As in `Errors`, or those of the solve itself."""
        unknowns = self.problem.tensor(values[None])
        own = [part.failed_window(self.solution(index, unknowns)) for index, part in enumerate(self.parts)]
        return own if any(own) else self.errors(values).failures

    def _rescued(self, failures: Sequence[set[int]]) -> list[Mesh]:
        """With the window that failed halved, and later ones as wide. A steady mesh is halved throughout."""
        meshes = []
        time = self.problem.system.time
        for mesh, failed in zip(self.meshes, failures, strict=True):
            if failed and time in mesh.axes:
                first = min(failed)
                later = np.arange(first, len(mesh.axes[time]))
                later = later[mesh.axes[time].widths[later] >= mesh.axes[time].widths[first] / 2][
                    : GALERKIN.most_rescued_windows
                ]
                mesh = mesh.halved({time: later})
            elif failed and mesh.nodes(self.setting.form) < GALERKIN.most_dense_with_fields:
                mesh = mesh.halved({name: np.arange(len(axis)) for name, axis in mesh.axes.items()})
            meshes.append(mesh)
        return meshes

    def _marked(self, errors: Errors, excess: Excess, share: float) -> list[Mesh]:
        """Along the coordinates, and in the experiments, whose own error matters: worst first, while there is room."""
        experiments = self.problem.outputs.experiment
        runs = range(len(self.parts))
        sizes = np.array([[excess(np.where(experiments == index, gap, 0)) for index in runs] for gap in errors.gaps])
        meshes = self.meshes
        for axis, index in sorted(
            np.argwhere(sizes >= GALERKIN.marked_share * sizes.max()), key=lambda at: -sizes[*at]
        ):
            marked = {self.problem.dataset.coordinates[axis]: np.flatnonzero(errors.indicators[axis][index] >= share)}
            if _has_room(self.setting, finer := meshes[index].halved(marked), self.parts[index].march.is_diagonalised):
                meshes[index] = finer
            elif sizes[axis, index] == sizes.max():
                break
        return meshes

    def _with_meshes(self, meshes: Sequence[Mesh]) -> "GalerkinSolver":
        parts = [
            Discretisation(self.setting, index, mesh)
            if mesh.weights(self.setting.form) > part.mesh.weights(self.setting.form) and _has_room(self.setting, mesh)
            else part
            for index, (part, mesh) in enumerate(zip(self.parts, meshes, strict=True))
        ]
        return self if parts == list(self.parts) else GalerkinSolver(self.setting, parts)


def _has_room(setting: Setting, mesh: Mesh, is_diagonalised: bool = True) -> bool:
    dimensions = len(setting.problem.system.model.space)
    most = GALERKIN.most_nodes[dimensions - 1] if is_diagonalised or dimensions < 3 else GALERKIN.most_factored_nodes
    return mesh.nodes(setting.form) <= most and mesh.weights(setting.form) <= GALERKIN.most_weights


def error_excess(allowed: np.ndarray, shifts: np.ndarray | None, gap: np.ndarray) -> float:
    """An `Excess`, given each output's allowed error, and a matrix from the gaps to shifts of which 1 is allowed."""
    sizes = [np.sqrt(np.mean((gap / allowed) ** 2)), *(() if shifts is None else np.abs(shifts @ gap))]
    return float(np.nan_to_num(np.max(sizes), nan=np.inf, posinf=np.inf))

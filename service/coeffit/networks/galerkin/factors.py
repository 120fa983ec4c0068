"""Ways to solve (Σ λᵏ·Jₖ)·x = r, where Jₖ is the frozen Jacobian in the weights' kth derivative in time.

Each works in coordinates of its own, where vectors are (elements, weights, columns).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import reduce
from itertools import product
from operator import add

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor

from coeffit.linalg.csr import Csr, kron
from coeffit.networks.galerkin.operator import Linear, Operator, assembled
from coeffit.settings.galerkin import GALERKIN

Solve = Callable[[Tensor], Tensor]
"""For right-hand sides (shifts, elements, weights, columns)."""


class Factors(ABC):
    is_exact = True
    """Whether it solves the frozen equations, and is not only a preconditioner for them."""

    def inward(self, rows: Tensor) -> Tensor:
        return rows

    def outward(self, solution: Tensor, rows: Tensor) -> Tensor:
        """The weights, given the right-hand sides as they were before `inward`."""
        return solution

    @abstractmethod
    def times(self, order: int, vectors: Tensor) -> Tensor: ...

    @abstractmethod
    def factor(self, shifts: np.ndarray) -> Solve: ...


class DiagonalFactors(Factors):
    """For a lumped mass matrix."""

    def __init__(self, operator: Operator, linear: Linear) -> None:
        ones = linear.residual.new_ones(len(operator.space), 1, 1, 1)
        self._diagonal = linear.times([ones])[..., 0].transpose(0, 1)

    def times(self, order: int, vectors: Tensor) -> Tensor:
        return torch.zeros_like(vectors)

    def factor(self, shifts: np.ndarray) -> Solve:
        return lambda rows: rows / self._diagonal


class DenseFactors(Factors):
    """LU with equilibrated rows, for all the elements and shifts as one batch."""

    def __init__(self, operator: Operator, linear: Linear) -> None:
        size, elements = linear.residual.shape[:2]
        self._matrices = linear.residual.new_zeros(operator.orders, elements, size, size)
        for order, matrix in enumerate(self._matrices):
            entries = linear.frozen(order).entries
            if operator.space.has_cut_cells:
                matrix += matrix.new_tensor(np.array([each.toarray() for each in assembled(entries, elements, size)]))
                matrix.diagonal(dim1=1, dim2=2).mul_(1 + GALERKIN.cut_shift)
                continue
            for test, coefficient, trial, _ in entries:
                matrix += (test @ (coefficient[..., 0] * trial.dense[:, None])).transpose(0, 1)

    def times(self, order: int, vectors: Tensor) -> Tensor:
        return self._matrices[order] @ vectors

    def factor(self, shifts: np.ndarray) -> Solve:
        matrices = _combined(self._matrices, shifts)
        sizes = torch.einsum("sk,kei->sei", _powers(np.abs(shifts), self._matrices), self._matrices.abs().sum(3))
        scale = sizes.clamp(min=1e-300).reciprocal().unsqueeze(3)
        lu, pivots, _ = torch.linalg.lu_factor_ex(matrices.mul_(scale))
        return lambda rows: torch.linalg.lu_solve(lu, pivots, rows * scale)


class SparseFactors(Factors):
    """SuperLU, on the host."""

    def __init__(self, operator: Operator, linear: Linear) -> None:
        size, elements = linear.residual.shape[:2]
        self._blocks = [assembled(linear.frozen(order).entries, elements, size) for order in range(operator.orders)]
        self._products = [
            Csr(sparse.block_diag(each, format="csr"), operator.space.device) for each in self._blocks[1:]
        ]
        self._shift = GALERKIN.cut_shift * operator.space.has_cut_cells

    def times(self, order: int, vectors: Tensor) -> Tensor:
        return (self._products[order - 1] @ vectors.flatten(0, 1)).view(vectors.shape)

    def factor(self, shifts: np.ndarray) -> Solve:
        solvers = [
            _sparse_lu(reduce(add, (shift**order * block for order, block in enumerate(blocks))), self._shift)
            for shift in shifts
            for blocks in zip(*self._blocks, strict=True)
        ]

        def solve(rows: Tensor) -> Tensor:
            found = [each(own) for each, own in zip(solvers, rows.flatten(0, 1).cpu().numpy(), strict=True)]
            return torch.as_tensor(np.array(found), device=rows.device).view(rows.shape)

        return solve


class Projections:
    """What fast diagonalisation needs of an operator, whatever its coefficients are. Lists run over the axes."""

    def __init__(self, operator: Operator) -> None:
        space = operator.space
        (numbering,) = space.numbering.values()
        is_held = operator.is_held.reshape(space.shape(space.form.states[0]))
        self.masses = [np.bincount(own.ravel(), space.nodes(index)[1].ravel()) for index, own in enumerate(numbering)]
        self.is_free = [
            np.asarray(~np.moveaxis(is_held, a, 0).reshape(len(m), -1).all(1)) for a, m in enumerate(self.masses)
        ]
        profiles = []
        for mass, is_free in zip(self.masses, self.is_free, strict=True):
            share = (mass.cumsum() - mass / 2) / mass.sum()
            profile = is_free * (1 if is_free[0] else share) * (1 if is_free[-1] else 1 - share)
            profiles.append(profile[:, None] / np.sqrt(profile**2 @ mass))
        self._functions = [
            kron([np.eye(len(each)) if axis == index else each for axis, each in enumerate(profiles)])
            for index in range(len(profiles) + 1)
        ]
        held_axes = reduce(np.add.outer, [~each * 1 for each in self.is_free])
        across = reduce(np.multiply.outer, [np.where(f, m, 1) for f, m in zip(self.is_free, self.masses, strict=True)])
        self.is_held = torch.as_tensor(is_held.reshape(-1, 1) * 1.0, device=space.device)
        self.lift = torch.as_tensor(
            np.select([held_axes == 0, held_axes == 1], [1, across]).reshape(-1, 1), device=space.device
        )
        """A held node on one face acts on the inside through its share of that face, and one on an edge not at all."""
        self._units: dict[tuple[int, Csr, Csr], Tensor] = {}

    def along(self, index: int, linear: Linear) -> Tensor:
        """(elements, nodes, nodes), for frozen entries. An index past the last axis has the profiles alone."""
        functions = self._functions[index]
        total = linear.residual.new_zeros(linear.residual.shape[1], functions.shape[1], functions.shape[1])
        for test, coefficient, trial, _ in linear.entries:
            if len(coefficient) > 1:
                vectors = total.new_tensor(functions.toarray())
                total += torch.einsum("ni,nej->eij", vectors, test @ (coefficient[..., 0] * (trial @ vectors)[:, None]))
                continue
            if (index, test, trial) not in self._units:
                self._units[index, test, trial] = total.new_tensor(
                    ((functions.T @ test.host) @ (trial.host @ functions)).toarray()
                )
            total += coefficient[0] * self._units[index, test, trial]
        return total.nan_to_num_(0.0, 0.0, 0.0)


class FastDiagonalisation(Factors):
    """For one state on the whole box. J₀ is taken as Σ M ⊗ … ⊗ Kₐ ⊗ … ⊗ M, and the others as multiples of the mass.

    The eigenvectors of each pencil (Kₐ, Mₐ) then make every matrix diagonal, so a solve is a few small dense products
    along each axis. Kₐ is J₀ projected on the functions that have a fixed profile along the other axes. That is exact
    for constant coefficients, and otherwise a preconditioner.
    """

    is_exact = False

    def __init__(self, projections: Projections, operator: Operator, linear: Linear) -> None:
        self._projections = projections
        dimensions = len(projections.masses)
        frozen = [linear.frozen(order) for order in range(operator.orders)]
        self._masses = [projections.along(dimensions, each) for each in frozen]
        self._inward = []
        self._outward = []
        # Each axis's projection holds the others' mean effect, which must count once.
        spectrum = (1 - dimensions) * self._masses[0][:, 0]
        for index, (mass, is_free) in enumerate(zip(projections.masses, projections.is_free, strict=True)):
            units = spectrum.new_tensor(np.diag(mass**-0.5)[:, is_free])
            stiffness = projections.along(index, frozen[0])
            scaled = units.T @ stiffness @ units
            values, vectors = torch.linalg.eigh((scaled + scaled.mT) / 2)
            self._outward.append(units @ vectors)
            self._inward.append(
                self._outward[-1].mT - self._outward[-1].mT @ stiffness * spectrum.new_tensor(~is_free * 1.0)
            )
            spectrum = (spectrum[:, :, None] + values[:, None]).flatten(1)
        masses = (each.expand(-1, spectrum.shape[1], 1) for each in self._masses[1:])
        self._spectra = torch.stack([spectrum[..., None], *masses])

    def inward(self, rows: Tensor) -> Tensor:
        return _along_each_axis(self._inward, rows * self._projections.lift)

    def outward(self, solution: Tensor, rows: Tensor) -> Tensor:
        return _along_each_axis(self._outward, solution).addcmul_(self._projections.is_held, rows)

    def times(self, order: int, vectors: Tensor) -> Tensor:
        return self._masses[order] * vectors

    def factor(self, shifts: np.ndarray) -> Solve:
        return _combined(self._spectra, shifts).reciprocal().mul


def solve_coupled(operator: Operator, linear: Linear, derivative: np.ndarray, rows: Tensor) -> Tensor:
    """One window with nothing frozen, by sparse factors of all its stages at once, given its Radau matrix."""
    size, elements, columns, stages = rows.shape
    matrices = [sparse.csr_array((size * stages,) * 2)] * elements
    for order, stage in product(range(operator.orders), range(stages)):
        entries = [
            e._replace(coefficient=e.coefficient.expand(-1, -1, -1, stages)[..., stage, None])
            for e in linear.entries
            if e.order == order
        ]
        in_time = np.linalg.matrix_power(derivative, order) * (np.arange(stages) == stage)[:, None]
        matrices = [
            total + kron([each, in_time])
            for total, each in zip(matrices, assembled(entries, elements, size), strict=True)
        ]
    shift = GALERKIN.cut_shift * operator.space.has_cut_cells
    sides = rows.permute(1, 0, 3, 2).reshape(elements, -1, columns).cpu().numpy()
    found = rows.new_tensor(
        np.array([_sparse_lu(matrix, shift)(own) for matrix, own in zip(matrices, sides, strict=True)])
    )
    return found.view(elements, size, stages, columns).permute(1, 0, 3, 2).contiguous()


def _sparse_lu(matrix: sparse.csr_array, shift: float) -> Callable[[np.ndarray], np.ndarray]:
    scale = 1 / abs(matrix).sum(1).clip(1e-300)
    matrix = matrix + shift * sparse.diags_array(matrix.diagonal())
    try:
        factors = splu(
            sparse.csc_array(sparse.diags_array(scale) @ matrix),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=1e-3,
            options={"SymmetricMode": True},
        )
    except RuntimeError:
        # It is singular, or has no value.
        return lambda rows: np.full_like(rows, np.nan)
    return lambda rows: factors.solve(rows * scale[:, None])


def _along_each_axis(matrices: list[Tensor], vectors: Tensor) -> Tensor:
    elements, _, columns = vectors.shape
    done = 1
    for matrix in matrices:
        vectors = matrix.unsqueeze(1) @ vectors.reshape(elements, done, matrix.shape[2], -1)
        done *= matrix.shape[1]
    return vectors.view(elements, done, columns)


def _powers(shifts: np.ndarray, by_order: Tensor) -> Tensor:
    return torch.as_tensor(shifts[:, None] ** np.arange(len(by_order)), device=by_order.device)


def _combined(by_order: Tensor, shifts: np.ndarray) -> Tensor:
    """Σ λᵏ·by_order[k] for each shift λ."""
    powers = _powers(shifts, by_order)
    return (powers @ by_order.flatten(1).to(powers.dtype)).view(len(shifts), *by_order.shape[1:])

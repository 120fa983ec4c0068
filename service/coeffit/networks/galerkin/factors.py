"""Ways to solve (Σ λᵏ·Jₖ)·x = r, where Jₖ is the frozen Jacobian in the weights' kth derivative in time.

Each works in coordinates of its own, where vectors are (elements, weights, columns).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import reduce

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor

from coeffit.linalg.csr import Csr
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
            self._solver(sum(shift**order * block for order, block in enumerate(blocks)))
            for shift in shifts
            for blocks in zip(*self._blocks, strict=True)
        ]

        def solve(rows: Tensor) -> Tensor:
            found = [each(own) for each, own in zip(solvers, rows.flatten(0, 1).cpu().numpy(), strict=True)]
            return torch.as_tensor(np.array(found), device=rows.device).view(rows.shape)

        return solve

    def _solver(self, matrix: sparse.csr_array) -> Callable[[np.ndarray], np.ndarray]:
        scale = 1 / abs(matrix).sum(1).clip(1e-300)
        matrix = matrix + self._shift * sparse.diags_array(matrix.diagonal())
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


class FastDiagonalisation(Factors):
    """For one state on the whole box. J₀ is taken as Σ M ⊗ … ⊗ Kₐ ⊗ … ⊗ M, and the others as multiples of the mass.

    The eigenvectors of each pencil (Kₐ, Mₐ) then make every matrix diagonal, so a solve is a few small dense products
    along each axis. Kₐ is J₀ projected on the functions that have a fixed profile along the other axes. That is exact
    for constant coefficients, and otherwise a preconditioner.
    """

    is_exact = False

    def __init__(self, operator: Operator, linear: Linear) -> None:
        space = operator.space
        (numbering,) = space.numbering.values()
        self._shape = space.shape(space.form.states[0])
        tensor = linear.residual.new_tensor
        is_held = operator.is_held.reshape(self._shape)
        self._is_held = tensor(is_held.reshape(-1, 1) * 1.0)
        masses, profiles, free = [], [], []
        for index, own in enumerate(numbering):
            masses.append(np.bincount(own.ravel(), space.nodes(index)[1].ravel()))
            free.append(~np.moveaxis(is_held, index, 0).reshape(len(masses[-1]), -1).all(1))
            share = (masses[-1].cumsum() - masses[-1] / 2) / masses[-1].sum()
            profile = free[-1] * (1 if free[-1][0] else share) * (1 if free[-1][-1] else 1 - share)
            profiles.append(profile / np.sqrt(profile**2 @ masses[-1]))

        def projected(order: int, factors: list[np.ndarray]) -> Tensor:
            vectors = tensor(reduce(np.kron, factors))
            images = linear.frozen(order).times([vectors[:, None, :, None]])[..., 0]
            return torch.einsum("ni,nej->eij", vectors, images).nan_to_num_(0.0, 0.0, 0.0)

        columns = [profile[:, None] for profile in profiles]
        self._masses = [projected(order, columns) for order in range(operator.orders)]
        self._vectors = []
        # Each axis's projection holds the others' mean effect, which must count once.
        spectrum = (1 - len(numbering)) * self._masses[0][:, 0]
        for index, mass in enumerate(masses):
            units = np.diag(mass**-0.5)[:, free[index]]
            stiffness = projected(0, [*columns[:index], units, *columns[index + 1 :]])
            values, vectors = torch.linalg.eigh((stiffness + stiffness.mT) / 2)
            self._vectors.append(tensor(units) @ vectors)
            spectrum = (spectrum[:, :, None] + values[:, None]).flatten(1)
        self._spectra = torch.stack(
            [spectrum[..., None], *(m.expand(-1, spectrum.shape[1], 1) for m in self._masses[1:])]
        )

    def inward(self, rows: Tensor) -> Tensor:
        return _along_each_axis([vectors.mT for vectors in self._vectors], rows)

    def outward(self, solution: Tensor, rows: Tensor) -> Tensor:
        return _along_each_axis(self._vectors, solution).addcmul_(self._is_held, rows)

    def times(self, order: int, vectors: Tensor) -> Tensor:
        return self._masses[order] * vectors

    def factor(self, shifts: np.ndarray) -> Solve:
        return _combined(self._spectra, shifts).reciprocal().mul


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

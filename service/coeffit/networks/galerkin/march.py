"""Exact elimination of the weights, one window after another, and their derivatives in the unknowns.

A window's stages are coupled by the Radau matrix D. In its eigenvectors, with the Jacobian frozen over the window, they
part into systems of the size of the space. That solves linear equations with constant coefficients outright, for many
windows at once. For any others it preconditions a Newton–Krylov iteration.

Source: Hairer and Wanner, J. Comput. Appl. Math. 111 (1999) 93–111.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from coeffit.linalg.gcr import gcr
from coeffit.networks.galerkin.basis import Windows
from coeffit.networks.galerkin.factors import (
    DenseFactors,
    DiagonalFactors,
    Factors,
    FastDiagonalisation,
    Projections,
    Solve,
    SparseFactors,
    solve_coupled,
)
from coeffit.networks.galerkin.operator import Linear, Operator
from coeffit.problem.watch import Watch
from coeffit.settings.galerkin import GALERKIN
from coeffit.sizes import at_once
from coeffit_client.model.tree import Symbol

# The factors of this many widths of window are kept.
MOST_WIDTHS = 16


class _PoorPreconditionerError(Exception):
    """Fast diagonalisation has been given up, and the solve must start over."""


@dataclass
class Frozen:
    factors: Factors
    by_width: dict[float, Solve] = field(default_factory=dict)


@dataclass
class Path:
    """A solution for each element. Tensors are as in `operator`."""

    unknowns: Tensor
    starts: Sequence[Tensor]
    """The stack at the start."""
    weights: Tensor
    """NaN from the window in which an element failed."""
    frozen: Frozen | None = None
    """Where one Jacobian serves every window."""


@dataclass(frozen=True)
class Columns:
    """The unknowns whose derivatives are wanted."""

    count: int
    places: dict[Symbol, slice]
    """Of each parameter, and of each field's weights, among them."""


class March:
    def __init__(
        self, operator: Operator, windows: Windows, emphasis: np.ndarray, has_many_columns: bool, watch: Watch
    ) -> None:
        """A sum of squared weights times `emphasis` is about 1 where the states move by their whole scales."""
        self.operator = operator
        self.windows = windows
        self._watch = watch
        space = operator.space
        tensor = partial(torch.as_tensor, device=space.device)
        self._emphasis = tensor(emphasis).view(-1, 1, 1, 1)
        self._derivative = tensor(windows.derivative.T)
        self._widths = windows.axis.widths
        self._rates = tensor(2 / self._widths[:, None])
        self._shifts, left, right = windows.eigensystem
        self._left = tensor(left)
        self._right = tensor(right)
        self._shift_tensor = tensor(self._shifts).view(-1, 1, 1, 1)
        dimensions = len(space.axes)
        is_plain = len(space) == np.prod(space.shape(space.form.states[0])) and not space.has_cut_cells
        is_plain &= all((own[1:, 0] == own[:-1, -1]).all() for own in space.numbering[space.form.states[0]])
        is_uniform = operator.coefficients_use.isdisjoint(space.names)
        self.is_diagonalised = bool(
            is_plain and dimensions > 1 and (is_uniform or len(space) > GALERKIN.nodes_worth_iterating[dimensions - 1])
        )
        most = max(
            GALERKIN.most_dense_nodes[space.device.type],
            GALERKIN.most_dense_with_fields * has_many_columns * (dimensions > 1),
        )
        self._direct = DenseFactors if len(space) <= most else SparseFactors

    def numbers_per_element(self) -> int:
        size = len(self.operator.space)
        is_dense = self._direct is DenseFactors and not self.is_diagonalised
        return max(self.operator.sites * self.windows.stages, size * self.windows.times.size, is_dense * 8 * size**2)

    def solve(self, unknowns: Tensor, starts: Sequence[Tensor], guess: Tensor, tolerance: float) -> Path:
        """`guess` is where Newton's method begins, in the first window."""
        try:
            return self._solve(unknowns, starts, guess, tolerance)
        except _PoorPreconditionerError:
            return self._solve(unknowns, starts, guess, tolerance)

    def sensitivities(
        self, path: Path, starts: Sequence[Tensor], columns: Columns, tolerance: float
    ) -> Iterator[tuple[range, Tensor]]:
        """For some windows at a time, the weights' derivatives. `starts` are those of the stack at the start."""
        own = path.starts
        stages = self.windows.stages
        for span in self._spans(len(path.unknowns) * columns.count):
            weights = path.weights[..., span.start * stages : span.stop * stages].nan_to_num(0.0)
            stack = self._stack(weights, own, span)
            linear = self.operator.linearise(stack, path.unknowns, self._times(span), with_sources=True)
            rows = weights.new_zeros(*weights.shape[:2], columns.count, weights.shape[3])
            for test, coefficient, symbol, features in linear.sources:
                if place := columns.places.get(Symbol(symbol.name)):
                    values = coefficient if features is None else coefficient * features
                    rows[:, :, place] -= test @ values.expand(test.host.shape[1], -1, -1, -1)
            self._take_off_starts(rows, linear, starts, span)
            try:
                found = self._linear_solve(linear, path.frozen or self._freeze(linear), rows, span, tolerance)
            except _PoorPreconditionerError:
                path.frozen = path.frozen and self._freeze(linear)
                found = self._linear_solve(linear, path.frozen or self._freeze(linear), rows, span, tolerance)
            yield span, found
            own = [each[..., -1:] for each in stack[:-1]]
            starts = self._ends(found, starts, span)

    def _solve(self, unknowns: Tensor, starts: Sequence[Tensor], guess: Tensor, tolerance: float) -> Path:
        operator = self.operator
        stages = self.windows.stages
        path = Path(
            unknowns,
            starts,
            unknowns.new_full((len(operator.space), len(unknowns), 1, self.windows.times.size), torch.nan),
        )
        for span in self._spans(len(unknowns)):
            if operator.is_linear:
                linear = operator.linearise([], unknowns, self._times(span))
                frozen = path.frozen or self._freeze(linear)
                path.frozen = frozen if operator.is_time_invariant else None
                rows = -linear.residual
                self._take_off_starts(rows, linear, starts, span)
                weights = self._linear_solve(linear, frozen, rows, span, tolerance)
            else:
                guess = guess.expand(-1, len(unknowns), 1, stages)
                weights = self._newton(unknowns, starts, guess, span, tolerance)
                if stages > 1 and len(unknowns) == 1 and weights.isnan().any():
                    weights = self._by_continuation(unknowns, starts, guess, span, tolerance)
                if weights.isnan().any(0).all():
                    break
                guess = weights[..., -1:]
            path.weights[..., span.start * stages : span.stop * stages] = weights
            starts = self._ends(weights, starts, span)
        return path

    def _spans(self, columns: int) -> Iterator[range]:
        operator = self.operator
        count = len(self.windows.axis)
        numbers = operator.sites * self.windows.stages * columns
        size = at_once(numbers, operator.space.device.type) if operator.is_time_invariant else 1
        for first in range(0, count, size):
            self._watch.check()
            yield range(first, min(first + size, count))

    def _times(self, span: range) -> np.ndarray:
        return self.windows.times[span.start : span.stop].ravel()

    def _stack(self, weights: Tensor, starts: Sequence[Tensor], span: range) -> list[Tensor]:
        """With no starts, they are 0."""
        stack = [weights]
        for order in range(self.operator.orders - 1):
            by_window = stack[-1].unflatten(3, (len(span), -1))
            changes = by_window.clone()
            changes[..., 1:, :] -= by_window[..., :-1, -1:]
            if starts:
                changes[..., 0, :] -= starts[order]
            stack.append((changes @ self._derivative).mul_(self._rates[span.start : span.stop]).flatten(3))
        return stack

    def _ends(self, weights: Tensor, starts: Sequence[Tensor], span: range) -> list[Tensor]:
        """The starts of the next window."""
        stack = self._stack(weights, starts, span) if self.operator.orders > 2 else [weights, weights]
        return [each[..., -1:] for each in stack[: self.operator.orders - 1]]

    def _take_off_starts(self, rows: Tensor, linear: Linear, starts: Sequence[Tensor], span: range) -> None:
        """A start enters the kth derivative in the first k windows."""
        if starts:
            first = span[: self.operator.orders - 1]
            reached = rows[..., : len(first) * self.windows.stages]
            stack = self._stack(torch.zeros_like(reached), starts, first)
            reached -= Linear(linear.residual, [entry for entry in linear.entries if entry.order], []).times(stack)

    def _freeze(self, linear: Linear) -> Frozen:
        if self.operator.is_diagonal:
            return Frozen(DiagonalFactors(self.operator, linear))
        if not self.is_diagonalised:
            return Frozen(self._direct(self.operator, linear))
        frozen = Frozen(FastDiagonalisation(self._projections, self.operator, linear))
        if self.operator.is_time_invariant:
            frozen.factors.is_exact = self._is_separable(linear, frozen)
        return frozen

    @cached_property
    def _projections(self) -> Projections:
        return Projections(self.operator)

    def _is_separable(self, linear: Linear, frozen: Frozen) -> bool:
        """Whether fast diagonalisation gives some weights back from their rows, in the last window."""
        span = range(len(self.windows.axis))[-1:]
        size = len(linear.residual)
        weights = linear.residual.new_tensor(np.random.default_rng(0).random((size, 1, 1, self.windows.stages)))
        miss = self._sweep(frozen, linear.times(self._stack(weights, (), span)), span) - weights
        return not (self._dot(miss, miss) > GALERKIN.fine_tolerance**2 * self._dot(weights, weights)).any()

    def _sweep(self, frozen: Frozen, rows: Tensor, span: range) -> Tensor:
        """Solve the frozen equations from starts of 0, by forward substitution over the windows."""
        factors = frozen.factors
        size, elements, columns, _ = rows.shape
        flat = rows.transpose(0, 1).reshape(elements, size, -1)
        by_stage = factors.inward(flat).unflatten(2, (columns, len(span), -1)).permute(3, 4, 0, 1, 2)
        modes = (self._left @ by_stage.flatten(2).to(self._left.dtype)).unflatten(2, by_stage.shape[2:])
        ones = self._left.sum(1).view(-1, 1, 1, 1)
        ends: list[Tensor] = []
        for window, own in zip(span, modes, strict=True):
            width = float(f"{self._widths[window]:.10g}")
            if width not in frozen.by_width:
                if len(frozen.by_width) >= MOST_WIDTHS:
                    frozen.by_width.pop(next(iter(frozen.by_width)))
                frozen.by_width[width] = factors.factor(self._shifts * 2 / width)
            shifts = self._shift_tensor * (2 / width)
            for lower, end in enumerate(ends):
                for order in range(lower + 1, self.operator.orders):
                    own += ones * shifts ** (order - lower) * factors.times(order, end)
            own.copy_(frozen.by_width[width](own))
            if window + 1 < span.stop:
                stack = [own]
                for lower in range(self.operator.orders - 2):
                    stack.append(shifts * (stack[-1] - ones * ends[lower] if ends else stack[-1]))
                ends = [
                    (self._right[-1] @ each.flatten(1)).real.view(own.shape[1:])
                    for each in stack[: self.operator.orders - 1]
                ]
        found = (self._right @ modes.flatten(2)).real.unflatten(2, by_stage.shape[2:]).permute(2, 3, 4, 0, 1)
        return factors.outward(found.flatten(2), flat).view(elements, size, columns, -1).transpose(0, 1).contiguous()

    def _dot(self, one: Tensor, other: Tensor) -> Tensor:
        return (one * other).mean(3, keepdim=True).mul_(self._emphasis).sum(0, keepdim=True)

    def _linear_solve(self, linear: Linear, frozen: Frozen, rows: Tensor, span: range, tolerance: float) -> Tensor:
        first = self._sweep(frozen, rows, span)
        if frozen.factors.is_exact and (self.operator.is_time_invariant or self.windows.stages == 1):
            return first
        return self._iterated(linear, frozen, rows, first, span, tolerance)

    def _iterated(
        self, linear: Linear, frozen: Frozen, rows: Tensor, first: Tensor, span: range, tolerance: float
    ) -> Tensor:
        """`first` is the preconditioned rows, and the first iterate. Where the iteration is slow, factors take over."""

        def times(vectors: Tensor) -> Tensor:
            return self._sweep(frozen, linear.times(self._stack(vectors, (), span)), span)

        space = self.operator.space
        may_factor = len(space.axes) < 3 or len(space) <= GALERKIN.most_factored_nodes
        most = GALERKIN.most_iterations * (1 if may_factor else GALERKIN.patience_without_factors)
        rest, is_converged = gcr(times, first - times(first), self._dot, tolerance**2 * self._dot(first, first), most)
        if is_converged.all() or not may_factor:
            return rest.add_(first).where(is_converged, torch.nan)
        if self.is_diagonalised:
            self.is_diagonalised = False
            raise _PoorPreconditionerError
        return solve_coupled(self.operator, linear, self.windows.derivative * 2 / self._widths[span.start], rows)

    def _newton(
        self, unknowns: Tensor, starts: Sequence[Tensor], guess: Tensor, span: range, tolerance: float
    ) -> Tensor:
        """A step is halved until the next one, under the same factors, would be shorter (natural monotonicity)."""
        weights = best = guess
        step = torch.zeros_like(guess)
        least = torch.full_like(guess[:1, :, :, :1], torch.inf)
        damping = torch.ones_like(least)
        is_going = guess.isfinite().all(0, keepdim=True).all(3, keepdim=True)
        is_solved = torch.zeros_like(is_going)
        frozen = None
        for _ in range(GALERKIN.most_newton_steps):
            linear = self.operator.linearise(self._stack(weights, starts, span), unknowns, self._times(span))
            if frozen:
                correction = self._sweep(frozen, -linear.residual, span)
                size = self._dot(correction, correction)
                has_arrived = is_going & (size <= tolerance**2 * self._extent(weights))
                best = (weights + correction).where(has_arrived, best)
                is_solved |= has_arrived
                is_going &= ~has_arrived
                is_worse = is_going & ~(size < least)
                damping = (damping / 3).where(is_worse, damping)
                is_going &= damping > 1e-4
                if not is_going.any():
                    break
                if is_worse.any():
                    weights = (best + damping * step).where(is_worse, weights)
                    continue
                frozen = None if (is_going & (size > 0.01 * least)).any() else frozen
            if not frozen:
                frozen = self._freeze(linear)
                correction = self._sweep(frozen, -linear.residual, span)
            correction = correction.where(is_going, 0)
            least = self._dot(correction, correction)
            best = weights.where(is_going, best)
            step = self._iterated(
                linear, frozen, -linear.residual.where(is_going, 0), correction, span, GALERKIN.forcing_term
            )
            damping = (9 * damping).clamp(max=1)
            weights = best + damping * step
        return best.where(is_solved, torch.nan)

    def _by_continuation(
        self, unknowns: Tensor, starts: Sequence[Tensor], guess: Tensor, span: range, tolerance: float
    ) -> Tensor:
        """In the window's width, for a front that crosses more nodes in it than Newton's method can follow."""
        done = 0.0
        length = 0.25
        while length >= GALERKIN.least_continuation_step:
            share = min(done + length, 1.0)
            shorter = copy.copy(self)
            shorter._widths = share * self._widths
            shorter._rates = self._rates / share
            found = shorter._newton(
                unknowns, starts, guess, span, tolerance if share == 1 else GALERKIN.forcing_term**2
            )
            if found.isnan().any():
                length /= 3
            elif share == 1:
                break
            else:
                guess = found
                done = share
                length *= 1.5
        return found

    def _extent(self, weights: Tensor) -> Tensor:
        """The square of what a tolerance is a share of: the weights' size, but no more than the states' scales."""
        size = self._dot(weights, weights)
        return size.clamp(max=1) + 1e-8 * size

"""Least squares along a chain of windows, by orthogonal cyclic reduction.

A window's rows touch its own nodes, the right end of the window before it, and the unknowns. One QR factorisation for
each window eliminates all its nodes but the right end. Neighbours are then merged in pairs, eliminating the end that
they share, until only the unknowns are left. No normal equations are formed, so the physics weight can be raised until
the equations hold exactly, and the last triangle still gives the error bars.

Leading axes are (members, experiments, windows). Right-hand sides are columns, so many can be solved at once.
"""

import torch
from torch import Tensor


class _Level:
    """The elimination of the first `count` columns of a batch of matrices."""

    def __init__(self, matrix: Tensor, count: int) -> None:
        self.count = count
        self._reflectors, self._factors = torch.geqrf(matrix)
        self._height = min(matrix.shape[-2:])
        self._triangle = self._reflectors[..., :count, :count]
        self._coupling = self._reflectors[..., :count, count:]
        self.rest = self._reflectors[..., count : self._height, count:].triu()

    def reduce(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        rotated = torch.ormqr(self._reflectors, self._factors, rows, transpose=True)
        return rotated[..., : self.count, :], rotated[..., self.count : self._height, :]

    def solve(self, rows: Tensor | None, kept: Tensor) -> Tensor:
        known = self._coupling @ kept
        solved: Tensor = torch.linalg.solve_triangular(
            self._triangle, known if rows is None else known + rows, upper=True
        )
        return -solved


class Chain:
    def __init__(self, matrix: Tensor, nodes: int, states: int) -> None:
        """The columns are: each state at each of the window's nodes, each state at the end before, the unknowns."""
        self._states = s = states
        self._levels = [_Level(matrix, (nodes - 1) * s)]
        self._lengths = [matrix.shape[2]]
        # A segment is a run of windows, as rows in its right end, the end before it, and the unknowns.
        segments = self._levels[0].rest
        while segments.shape[2] > 1:
            length, height, width = segments.shape[2:]
            merged = segments.new_zeros(*segments.shape[:2], (length + 1) // 2, 2, height, width + s)
            first, second = segments[:, :, 0::2], segments[:, :, 1::2]
            merged[:, :, :, 0, :, :s], merged[:, :, :, 0, :, 2 * s :] = first[..., :s], first[..., s:]
            paired = merged[:, :, : length // 2, 1]
            paired[..., :s], paired[..., s : 2 * s] = second[..., s : 2 * s], second[..., :s]
            paired[..., 3 * s :] = second[..., 2 * s :]
            if length % 2:
                # The odd one out is paired with a copy of its own end, tied about as firmly as that end is held.
                tie = torch.diag_embed(first[:, :, -1, :, :s].abs().amax(-2))
                merged[:, :, -1, 1, :s, :s], merged[:, :, -1, 1, :s, s : 2 * s] = -tie, tie
            self._levels.append(_Level(merged.flatten(3, 4), s))
            segments = self._levels[-1].rest
            self._lengths.append(segments.shape[2])
        self._end = segments[..., :s, :]
        self.root = segments[:, :, 0, s:, 2 * s :]
        """(members, experiments, rows, unknowns)"""

    def reduce(self, rows: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The rows that go with `root`, and those set aside for `expand` at each level."""
        aside, rows = self._levels[0].reduce(rows)
        memo = [aside]
        for level in self._levels[1:]:
            even = torch.nn.functional.pad(rows, (0, 0, 0, 0, 0, rows.shape[2] % 2))
            aside, rows = level.reduce(even.reshape(*rows.shape[:2], -1, 2 * rows.shape[3], rows.shape[4]))
            memo.append(aside)
        return rows[:, :, 0, self._states :], [*memo, rows[..., : self._states, :]]

    def expand(self, unknowns: Tensor, memo: list[Tensor] | None) -> Tensor:
        """From (members, experiments, unknowns, columns) to (members, experiments, windows, nodes·states, columns)."""
        s, unknowns = self._states, unknowns[:, :, None]
        known = self._end[..., 2 * s :] @ unknowns
        right = -torch.linalg.solve_triangular(self._end[..., :s], known + memo[-1] if memo else known, upper=True)
        for depth in reversed(range(len(self._levels))):
            before = torch.nn.functional.pad(right[:, :, :-1], (0, 0, 0, 0, 1, 0))
            kept = torch.cat([right, before, unknowns.expand(-1, -1, right.shape[2], -1, -1)], 3)
            inner = self._levels[depth].solve(memo[depth] if memo else None, kept)
            if depth:
                right = torch.stack([inner, right], 3).flatten(2, 3)[:, :, : self._lengths[depth - 1]]
        return torch.cat([inner, right], 3)

    def spread(self) -> Tensor:
        """Columns whose outer product is each window's own covariance, with the unknowns held still.

        A window depends on one elimination at each level, so all those of a level can share a set of columns.
        """
        counts = [level.count for level in self._levels] + [self._states]
        identity = torch.eye(sum(counts), dtype=self.root.dtype, device=self.root.device)
        still = identity.new_zeros(*self.root.shape[:2], self.root.shape[3], len(identity))
        return self.expand(still, list(identity.split(counts)))

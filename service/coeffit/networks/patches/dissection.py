"""Cholesky factors of a sum of small matrices, one for each patch of a grid, by nested dissection.

Neighbouring boxes of patches are merged in pairs, level by level. A weight is eliminated as soon as one box holds all
the patches that use it. Each level is one batch of dense factorisations, padded to a common size, so the work grows as
patches^1.5 on a square grid, and linearly on a long thin one, with no Python loop over patches.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Indices = NDArray[np.int64]


class Level(NamedTuple):
    eliminated: Tensor
    """(boxes, e): the weights that go at this level. Padding points at one spare weight past the last."""
    kept: Tensor
    """(boxes, k): the weights that each box still shares with others."""
    corner: Tensor
    """(earlier boxes, their k, 1): where each row handed up from the level below starts in this level's matrices."""
    column: Tensor
    """(earlier boxes, 1, their k): and the column of each."""


def plan_levels(weights: Indices, cells: Indices, cut_sizes: tuple[int, int], device: torch.device) -> list[Level]:
    """The order of elimination.

    `weights`, (patches, local), lists each patch's weights, and `cells`, (patches, 3), its grid and its place along the
    two axes. `cut_sizes` is the number of weights that two patches share across a cut of each axis.
    """
    spare = int(weights.max()) + 1
    levels = []
    handed_up, earlier = weights, np.arange(len(weights))
    for boxes in _merge(cells, cut_sizes):
        parent = np.zeros(len(handed_up), dtype=np.int64)
        parent[earlier] = boxes
        is_real = handed_up < spare
        keys, entry = np.unique((parent[:, None] * spare + handed_up)[is_real], return_inverse=True)
        box, weight = np.divmod(keys, spare)
        goes = np.bincount(weight)[weight] == 1
        place = np.zeros(len(keys), dtype=np.int64)
        eliminated, place[goes] = pack(box[goes], weight[goes], boxes.max() + 1, spare)
        kept, place[~goes] = pack(box[~goes], weight[~goes], boxes.max() + 1, spare)
        place[~goes] += eliminated.shape[1]
        size = eliminated.shape[1] + kept.shape[1]
        places = np.zeros_like(handed_up)
        places[is_real] = place[entry]
        parts = eliminated, kept, ((parent[:, None] * size + places) * size)[:, :, None], places[:, None, :]
        levels.append(Level(*(torch.as_tensor(part, device=device) for part in parts)))
        handed_up, earlier = kept, boxes
    return levels


def _merge(cells: Indices, cut_sizes: tuple[int, int]) -> Iterator[Indices]:
    """Each patch's box at each level. Boxes join along their longer side, and stay of nearly equal size."""
    counts = np.zeros((cells[:, 0].max() + 1, 2), dtype=np.int64)
    np.maximum.at(counts, cells[:, 0], cells[:, 1:] + 1)
    slots = 2 ** np.ceil(np.log2(counts.max(axis=0))).astype(np.int64)
    while True:
        place = cells[:, 1:] * slots // counts[cells[:, 0]]
        yield np.unique((cells[:, 0] * slots[0] + place[:, 0]) * slots[1] + place[:, 1], return_inverse=True)[1]
        if slots.max() == 1:
            return
        cuts = np.array(cut_sizes) * (counts.max(axis=0) / slots)[::-1]
        slots[np.argmax(np.where(slots > 1, cuts, -1))] //= 2


def pack(owner: Indices, items: Indices, owners: int, padding: int) -> tuple[Indices, Indices]:
    """Items sorted by owner as a padded table with a row for each owner, and each item's column."""
    column = np.arange(len(owner)) - np.searchsorted(owner, owner)
    table = np.full((owners, column.max(initial=-1) + 1), padding)
    table[owner, column] = items
    return table, column


class Factor:
    """L·Lᵀ = the sum of the patches' matrices plus a diagonal, for each member. A member that has none gets NaN."""

    def __init__(self, levels: list[Level], matrices: Iterable[Tensor], diagonal: Tensor) -> None:
        """`diagonal` is (members, weights). `matrices` gives (members, patches, local, local), in groups of members."""
        diagonal = torch.nn.functional.pad(diagonal, (0, 1), value=1.0)
        self.steps: list[tuple[Level, Tensor, Tensor]] = []
        for level in levels:
            shape = (len(diagonal), *level.eliminated.shape)
            lower, coupling = (diagonal.new_empty(*shape, part.shape[1]) for part in (level.eliminated, level.kept))
            self.steps.append((level, lower, coupling))
        done = 0
        for some in matrices:
            self._factor(slice(done, done + len(some)), some, diagonal)
            done += len(some)

    def _factor(self, members: slice, matrices: Tensor, diagonal: Tensor) -> None:
        for level, lowers, couplings in self.steps:
            boxes, count = level.eliminated.shape
            size = count + level.kept.shape[1]
            target = (level.corner + level.column).view(1, -1).expand(len(matrices), -1)
            fronts = matrices.new_zeros(len(matrices), boxes * size * size)
            fronts = fronts.scatter_add_(1, target, matrices.flatten(1)).view(-1, boxes, size, size)
            pivot = fronts[..., :count, :count]
            pivot.diagonal(dim1=-2, dim2=-1).add_(diagonal[members, level.eliminated])
            lower, failure = torch.linalg.cholesky_ex(pivot)
            lower.diagonal(dim1=-2, dim2=-1).masked_fill_(failure[..., None] > 0, torch.nan)
            coupling = torch.linalg.solve_triangular(lower, fronts[..., count:, :count].mT, upper=False)
            lowers[members], couplings[members] = lower, coupling
            matrices = coupling.mT @ coupling
            torch.sub(fronts[..., count:, count:], matrices, out=matrices)

    def solve(self, right: Tensor) -> Tensor:
        """(L·Lᵀ)⁻¹·right, both (members, weights, columns)."""
        work = torch.nn.functional.pad(right, (0, 0, 0, 1))
        for level, lower, coupling in self.steps:
            part = torch.linalg.solve_triangular(lower, work[:, level.eliminated], upper=False)
            work[:, level.eliminated] = part
            work.index_add_(1, level.kept.flatten(), (coupling.mT @ part).flatten(1, 2), alpha=-1)
        return self.solve_upper(work[:, :-1])

    def solve_upper(self, right: Tensor) -> Tensor:
        """L⁻ᵀ·right, which turns white noise into draws with the inverse matrix as their covariance."""
        work = torch.nn.functional.pad(right, (0, 0, 0, 1))
        for level, lower, coupling in reversed(self.steps):
            part = work[:, level.eliminated] - coupling @ work[:, level.kept]
            work[:, level.eliminated] = torch.linalg.solve_triangular(lower.mT, part, upper=True)
        return work[:, :-1]

"""The small least-squares problem that is left for the unknowns, inside a box."""

import torch
from torch import Tensor

from coeffit.problem.triangle import Level

# Each round holds or frees some unknowns and lowers the loss, so stopping early still leaves a step that descends.
ROUNDS = 6


class BoundedStep:
    """Minimises ‖(matrix·step, diagonal·step) + rows‖² inside limits, by the primal active-set method.

    The diagonal is positive. Limits are (members, 2, unknowns): the lowest step and the highest.
    """

    def __init__(self, matrix: Tensor, diagonal: Tensor, rows: Tensor, limits: Tensor) -> None:
        self._rows = rows
        self._lowest, self._highest = lowest, highest = limits.unbind(1)
        columns = torch.cat([matrix.mT, torch.diag_embed(diagonal)], 2)
        is_pinned = is_held = lowest == highest
        step = lowest * is_pinned
        for _ in range(ROUNDS):
            move = self._factor(columns, torch.baddbmm(rows.unsqueeze(1), step.unsqueeze(1), columns), is_held)
            whole = step + move
            if is_held is is_pinned and torch.equal(whole.clamp(lowest, highest), whole):
                step = whole
                break
            room = ((highest.where(move > 0, lowest) - step) / move).where(move != 0, 1).clamp(0, 1)
            share = room.amin(1, keepdim=True)
            step = (step + share * move).clamp(lowest, highest)
            is_blocking = (room <= share + 1e-9) & (room < 1)
            # After a whole move, an unknown that the gradient pulls back inside is let go.
            gradient = (torch.baddbmm(rows.unsqueeze(1), step.unsqueeze(1), columns) @ columns.mT)[:, 0]
            is_freed = is_held & ~is_pinned & (share == 1) & ((gradient < 0) == (step - lowest < highest - step))
            if not (is_blocking | is_freed).any():
                break
            is_held = (is_held | is_blocking) & ~is_freed
        self.step = step

    def again(self, rows: Tensor) -> Tensor:
        """The step for slightly different rows, with the same unknowns held."""
        move = self._move(self._level.reduce(rows - self._rows)[0])
        return (self.step + move).clamp(self._lowest, self._highest)

    def _factor(self, columns: Tensor, rows: Tensor, is_held: Tensor) -> Tensor:
        """The best move. A held unknown keeps only its diagonal entry, which parts it from the others."""
        matrix, count = torch.cat([columns, rows], 1), columns.shape[1]
        matrix[:, :count, : columns.shape[2] - count].masked_fill_(is_held.unsqueeze(2), 0)
        self._level, self._is_held = Level(matrix, count), is_held
        return self._move(self._level.aside)

    def _move(self, aside: Tensor) -> Tensor:
        return self._level.solve(aside).squeeze(1).masked_fill_(self._is_held, 0)

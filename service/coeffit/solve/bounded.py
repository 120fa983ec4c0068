"""The small least-squares problem that is left for the unknowns, inside a box."""

import torch
from torch import Tensor

# Each round holds or frees some unknowns and lowers the loss, so stopping early still leaves a step that descends.
ROUNDS = 6


class BoundedStep:
    """Minimises ‖matrix·step + rows‖² with lowest ≤ step ≤ highest, by the primal active-set method."""

    def __init__(self, matrix: Tensor, rows: Tensor, lowest: Tensor, highest: Tensor) -> None:
        self._rows, self._lowest, self._highest = rows, lowest, highest
        is_pinned = is_held = lowest == highest
        step = lowest.where(is_pinned, 0)
        for _ in range(ROUNDS):
            self._factor(matrix, is_held)
            move = self._solve(rows + (matrix @ step[..., None])[..., 0])
            room = ((highest.where(move > 0, lowest) - step) / move).where(move != 0, 1).clamp(0, 1)
            share = torch.nn.functional.pad(room, (0, 1), value=1).amin(1, keepdim=True)
            step = (step + share * move).clamp(lowest, highest)
            is_blocking = (room <= share + 1e-9) & (room < 1)
            if not (is_blocking | (is_held & ~is_pinned)).any():
                break
            # After a whole move, an unknown that the gradient pulls back inside is let go.
            gradient = ((rows + (matrix @ step[..., None])[..., 0])[:, None, :] @ matrix)[:, 0]
            is_freed = is_held & ~is_pinned & (share == 1) & ((gradient < 0) == (step - lowest < highest - step))
            if not (is_blocking | is_freed).any():
                break
            is_held = (is_held | is_blocking) & ~is_freed
        self.step = step

    def again(self, rows: Tensor) -> Tensor:
        """The step for slightly different rows, with the same unknowns held."""
        return (self.step + self._solve(rows - self._rows)).clamp(self._lowest, self._highest)

    def _factor(self, matrix: Tensor, is_held: Tensor) -> None:
        padded = torch.cat([matrix * ~is_held[:, None, :], torch.diag_embed(is_held.to(matrix.dtype))], 1)
        orthogonal, self._triangle = torch.linalg.qr(padded)
        self._orthogonal, self._is_held = orthogonal[:, : matrix.shape[1]], is_held

    def _solve(self, rows: Tensor) -> Tensor:
        solved: Tensor = torch.linalg.solve_triangular(
            self._triangle, self._orthogonal.mT @ rows[..., None], upper=True
        )
        return (-solved[..., 0]).where(~self._is_held, 0)

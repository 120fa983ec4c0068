"""The small least-squares problem that is left for the unknowns, inside a box."""

import torch
from torch import Tensor

# Rounds of holding, at their limits, the unknowns whose steps cross them. What still crosses after that is clipped.
ROUNDS = 3


class BoundedStep:
    """Minimises ‖matrix·step + rows‖² with lowest ≤ step ≤ highest, by an active set that only grows."""

    def __init__(self, matrix: Tensor, rows: Tensor, lowest: Tensor, highest: Tensor) -> None:
        self._matrix, self._lowest, self._highest = matrix, lowest, highest
        gradient = (rows[:, None, :] @ matrix)[:, 0]
        self._is_held = ((lowest >= 0) & (gradient >= 0)) | ((highest <= 0) & (gradient <= 0)) | (lowest == highest)
        self._held = lowest.where(lowest == highest, 0)
        for remaining in reversed(range(ROUNDS)):
            free = matrix * ~self._is_held[:, None, :]
            padded = torch.cat([free, torch.diag_embed(self._is_held.to(matrix.dtype))], 1)
            orthogonal, self._triangle = torch.linalg.qr(padded)
            self._orthogonal = orthogonal[:, : matrix.shape[1]]
            wanted = self._unclipped(rows)
            self.step = wanted.clamp(lowest, highest)
            crosses = (wanted < lowest) | (wanted > highest)
            if not remaining or not crosses.any():
                break
            self._is_held, self._held = self._is_held | crosses, self.step.where(crosses, self._held)

    def again(self, rows: Tensor) -> Tensor:
        """The step for other rows, with the same unknowns held."""
        return self._unclipped(rows).clamp(self._lowest, self._highest)

    def _unclipped(self, rows: Tensor) -> Tensor:
        target = self._orthogonal.mT @ (rows[..., None] + self._matrix @ self._held[..., None])
        return self._held.where(
            self._is_held, -torch.linalg.solve_triangular(self._triangle, target, upper=True)[..., 0]
        )

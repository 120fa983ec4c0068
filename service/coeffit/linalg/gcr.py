"""The generalised conjugate residual method, for many systems at once. Like GMRES, it minimises the residual."""

from collections.abc import Callable

import torch
from torch import Tensor


def gcr(
    times: Callable[[Tensor], Tensor],
    residual: Tensor,
    dot: Callable[[Tensor, Tensor], Tensor],
    allowed: Tensor,
    most_iterations: int,
) -> tuple[Tensor, Tensor]:
    """Solve times(x) = residual from x = 0. Also returns whether each system has converged, or has no value.

    `dot` gives an inner product for each system, which broadcasts. `allowed` is that of a residual small enough.
    """
    solution = torch.zeros_like(residual)
    earlier: list[tuple[Tensor, Tensor]] = []
    while (is_open := dot(residual, residual) > allowed).any() and len(earlier) < most_iterations:
        direction = residual
        image = times(direction)
        for old_direction, old_image in earlier:
            overlap = dot(image, old_image)
            direction = direction.addcmul(overlap, old_direction, value=-1)
            image = image.addcmul_(overlap, old_image, value=-1)
        scale = dot(image, image).rsqrt().nan_to_num_(0.0, 0.0) * is_open
        earlier.append((direction * scale, image * scale))
        length = dot(residual, earlier[-1][1])
        solution.addcmul_(length, earlier[-1][0])
        residual = residual.addcmul(length, earlier[-1][1], value=-1)
    return solution, ~is_open

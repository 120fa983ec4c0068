"""Records whose tensors all have one row for each member."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor


class Batched:
    """Mix into a dataclass to take a subset of its members."""

    __dataclass_fields__: Any

    def select(self, members: Tensor) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        taken = {
            name: value[members] if isinstance(value, Tensor) else value.select(members)
            for name, value in values.items()
            if isinstance(value, Tensor) or hasattr(value, "select")
        }
        return replace(self, **taken)  # type: ignore[type-var]


def stacked(rows: Sequence[np.ndarray], fill: float, device: torch.device) -> Tensor:
    """Arrays of unequal shapes as one tensor, each filled out at the end of every axis."""
    shape = np.max([row.shape for row in rows], axis=0)
    block = np.full((len(rows), *shape), fill, dtype=rows[0].dtype)
    for target, row in zip(block, rows, strict=True):
        target[tuple(map(slice, row.shape))] = row
    return torch.from_numpy(block).to(device)

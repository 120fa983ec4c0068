"""A sparse matrix that is built with SciPy and multiplies tensors on any device."""

from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np
import torch
from scipy import sparse
from scipy.sparse import csr_array
from torch import Tensor

# A matrix with more than this share of nonzeros is quicker to multiply as a dense one.
DENSE_SHARE = 0.15


class Csr:
    def __init__(self, matrix: csr_array, device: torch.device) -> None:
        self.host = matrix
        self._device = device

    @cached_property
    def dense(self) -> Tensor:
        return torch.as_tensor(self.host.toarray(), device=self._device)

    @cached_property
    def _parts(self) -> tuple[Tensor, ...]:
        parts = self.host.indices.astype(np.int64), self.host.indptr[:-1].astype(np.int64), self.host.data
        return tuple(torch.as_tensor(part, device=self._device) for part in parts)

    def __matmul__(self, other: Tensor) -> Tensor:
        """Along the first dimension of `other`."""
        rows, columns = self.host.shape
        flat = other.reshape(columns, -1)
        if self.host.nnz > DENSE_SHARE * rows * columns:
            return (self.dense @ flat).view(rows, *other.shape[1:])
        indices, offsets, values = self._parts
        product = torch.nn.functional.embedding_bag(
            indices, flat.contiguous(), offsets, mode="sum", per_sample_weights=values
        )
        return product.view(rows, *other.shape[1:])


def kron(factors: Sequence[np.ndarray | csr_array]) -> csr_array:
    return reduce(lambda left, right: csr_array(sparse.kron(left, right, format="csr")), map(csr_array, factors))

"""A field's first basis: one tanh layer with a linear skip for each argument, multiplied out over the arguments.

The hidden layer is fixed, and the output weights are expressed in the basis where the curvature penalty is diagonal.
Saved fits hold those weights, so the basis for a given count must never change.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import Tensor

from coeffit.model.tanh import tanh_features

# Features for each argument, by the number of arguments. A field starts with the first count. The last is only ever
# tried, to see whether the one before it is enough.
COUNTS = {1: (32,), 2: (11, 16, 22, 30), 3: (6, 8, 10), 4: (4, 5)}
# The first count for a start or a boundary that the model leaves out, of which there can be many.
INFERRED_COUNTS = {1: 12, 2: 7, 3: 5}
# Points along each axis of the reported grid, at the first count.
GRID_POINTS = {1: 101, 2: 41, 3: 15, 4: 7}
# A unit's width in spacings of the centres: wide enough to be smooth, narrow enough for sound whitening.
UNIT_WIDTH = 2.0


@dataclass(frozen=True)
class TanhLayer:
    """On [-1, 1] in each argument."""

    dimensions: int
    count: int
    kept: int | None = None
    """If given, it has only so many of its modes, the smoothest."""

    @classmethod
    def first(cls, dimensions: int) -> "TanhLayer":
        return cls(dimensions, COUNTS[dimensions][0])

    def __len__(self) -> int:
        return self.kept or int(self.count**self.dimensions)

    @property
    def curvature(self) -> np.ndarray:
        """Each weight's mean squared curvature, rising from 0 for the constant and the planes."""
        return _modes(self.dimensions, self.count)[0][: self.kept]

    @property
    def knots(self) -> np.ndarray:
        """As a spline's. The first layer is too smooth for a mesh to need them."""
        return np.linspace(-1, 1, 2 if self.count == COUNTS[self.dimensions][0] else self.count - 4)

    @property
    def samples(self) -> np.ndarray:
        """Along each axis, points whose values fix the weights."""
        return np.linspace(-1, 1, 3 * self.count // 2)

    @property
    def axis(self) -> np.ndarray:
        """Of the reported grid."""
        return np.linspace(-1, 1, 1 + (GRID_POINTS[self.dimensions] - 1) * self.count // COUNTS[self.dimensions][0])

    def covariance(self, length: float) -> np.ndarray:
        """Of the weights of a Gaussian process with the kernel exp(−r²/(2·length²))."""
        z = _midpoints()
        features = _axis_features(z, self.count, 0).numpy() / len(z)
        along = (
            features.T
            @ np.exp(-0.5 * np.minimum(np.subtract.outer(z.numpy(), z.numpy()) ** 2 / length**2, 200))
            @ features
        )
        modes = _modes(self.dimensions, self.count)[1]
        return np.asarray(modes.T @ reduce(np.kron, [along] * self.dimensions) @ modes)

    def features(self, points: Sequence[Tensor], orders: Sequence[int]) -> Tensor:
        """(..., weights), differentiated so many times in each argument."""
        factors = (_axis_features(z, self.count, order) for z, order in zip(points, orders, strict=True))
        product = reduce(lambda a, b: (a[..., :, None] * b[..., None, :]).flatten(-2), factors)
        return product @ torch.as_tensor(_modes(self.dimensions, self.count)[1][:, : self.kept], device=product.device)


def _units(z: Tensor, count: int, order: int) -> Tensor:
    """The `order`th derivative of 1, z and the tanh units, whose centres reach just past both ends.

    Beyond -1 and 1 they are straight lines, since a state may stray there and no penalty holds them.
    """
    spacing = 2 / max(count - 5, 1)
    centres = spacing * (torch.arange(count - 2, dtype=z.dtype, device=z.device) - (count - 3) / 2)
    steepness = 1 / (UNIT_WIDTH * spacing)
    inside = z.clamp(-1, 1)[..., None]
    beyond = z[..., None] - inside
    features = tanh_features(inside, centres, steepness, order)
    if order == 0:
        features[..., 1] = z
        units = features[..., 2:]
        units.addcmul_(units.square().sub_(1), beyond, value=-steepness)
    return features if order < 2 else features.mul_(beyond.abs() < 1e-9)


def _axis_features(z: Tensor, count: int, order: int) -> Tensor:
    """Orthonormal on [-1, 1]."""
    return _units(z, count, order) @ torch.as_tensor(_whitening(count), device=z.device)


def _midpoints() -> Tensor:
    return (torch.arange(400, dtype=torch.float64, device="cpu") + 0.5) / 200 - 1


@cache
def _whitening(count: int) -> np.ndarray:
    triangle = np.linalg.qr(_units(_midpoints(), count, 0).numpy() / math.sqrt(len(_midpoints())), mode="r")
    return np.linalg.inv(triangle * np.sign(np.diag(triangle))[:, None])


@cache
def _modes(dimensions: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and vectors of the thin-plate energy. The constant comes first, and then the planes."""
    samples = [_axis_features(_midpoints(), count, order).numpy() for order in range(3)]
    grams = [sample.T @ sample / len(sample) for sample in samples]
    energy = np.zeros((count**dimensions,) * 2)
    for pair in combinations_with_replacement(range(dimensions), 2):
        energy += len(set(pair)) * reduce(np.kron, [grams[pair.count(axis)] for axis in range(dimensions)])
    flat = [0, *(count**axis for axis in range(dimensions))]
    curved = np.setdiff1d(np.arange(len(energy)), flat)
    # A saved fit's weights must mean the same with any LAPACK: split the repeated eigenvalues, by breaking the
    # symmetry between the axes a little, and fix each vector's sign.
    values, vectors = np.linalg.eigh(energy[np.ix_(curved, curved)] * (1 + 1e-4 * np.diag(curved / len(energy))))
    vectors *= np.sign(np.cos(np.arange(len(curved))) @ vectors)
    identity = np.eye(len(energy))
    return np.pad(values, (len(flat), 0)), np.hstack([identity[:, flat], identity[:, curved] @ vectors])

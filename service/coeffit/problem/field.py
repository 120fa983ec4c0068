"""The second network, which stands for an unknown function.

It is one tanh layer with a linear skip for each argument, multiplied out over the arguments. The hidden layer is fixed,
so the raw output is linear in the output weights, which are trained with the other unknowns. They are expressed in
the basis where the curvature penalty is diagonal. A transform of the raw output keeps the bounds everywhere.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, reduce
from itertools import combinations_with_replacement

import numpy as np
import torch
from numpy.polynomial import Polynomial
from torch import Tensor

from coeffit_client.model.calculus import ONE, ZERO, add, call, differentiate, mul
from coeffit_client.model.tree import Expression, Number, Symbol

# Features for each argument, and points of the reported grid, by the number of arguments. The penalty, and not the
# count, is what limits a field's detail.
FEATURES = {1: 32, 2: 11, 3: 6, 4: 4}
GRID_POINTS = {1: 101, 2: 41, 3: 15, 4: 7}
# A unit's width in spacings of the centres: wide enough to be smooth, narrow enough for sound whitening.
UNIT_WIDTH = 2.0


@dataclass(frozen=True)
class Field:
    name: str
    domain: Mapping[str, tuple[float, float]]
    lower: float
    upper: float
    columns: slice
    """Where its weights lie among the unknowns."""

    @staticmethod
    def size(arguments: int) -> int:
        return int(FEATURES[arguments] ** arguments)

    @property
    def curvature(self) -> np.ndarray:
        """Each weight's mean squared curvature over the domain, rising from 0 for the constant and the planes."""
        return _modes(len(self.domain))[0]

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.lower) or math.isfinite(self.upper)

    def expression(self, by: tuple[str, ...] = ()) -> Expression:
        """The field, or a derivative of it, where the field's symbols now stand for the raw output."""
        value: Expression = Symbol(self.name)
        if math.isfinite(self.lower) and math.isfinite(self.upper):
            rise = mul(Number((self.upper - self.lower) / 2), add(ONE, call("tanh", mul(Number(0.5), value))))
            value = add(Number(self.lower), rise)
        elif math.isfinite(self.lower):
            value = add(Number(self.lower), call("exp", value))
        elif math.isfinite(self.upper):
            value = call("sub", Number(self.upper), call("exp", value))
        for argument in by:
            value = differentiate(value, lambda raw, argument=argument: self.slope(raw, argument))  # type: ignore[misc]
        return value

    def slope(self, raw: Symbol, argument: str) -> Expression:
        return raw.derived(argument) if argument in self.domain else ZERO

    def level(self, value: float) -> np.ndarray:
        """The weights of a constant field, moved inside the bounds if need be."""
        above, below = value - self.lower, self.upper - value
        if math.isfinite(above) and math.isfinite(below):
            share = min(max(above / (above + below), 1e-9), 0.9) if above > 0 else 0.1
            value = math.log(share / (1 - share))
        elif self.is_bounded:
            value = math.log(abs(min(above, below)) or abs(value) or 1.0)
        return np.asarray(value * np.eye(len(self.curvature))[0])

    def features(self, points: Mapping[str, Tensor], by: tuple[str, ...] = ()) -> Tensor:
        """(..., weights): times the weights, this gives the raw output or its derivative."""
        dimensions = len(self.domain)
        factors = []
        for argument, (low, high) in self.domain.items():
            order, half = by.count(argument), (high - low) / 2
            factors.append(
                _axis_features((points[argument] - low) / half - 1, FEATURES[dimensions], order) / half**order
            )
        product = reduce(lambda a, b: (a[..., :, None] * b[..., None, :]).flatten(-2), factors)
        return product @ torch.as_tensor(_modes(dimensions)[1], device=product.device)

    def grid(self) -> dict[str, np.ndarray]:
        axes = [np.linspace(low, high, GRID_POINTS[len(self.domain)]) for low, high in self.domain.values()]
        return {name: axis.ravel() for name, axis in zip(self.domain, np.meshgrid(*axes, indexing="ij"), strict=True)}


def _units(z: Tensor, count: int, order: int) -> Tensor:
    """The `order`th derivative of 1, z and the tanh units, whose centres reach just past both ends.

    Beyond -1 and 1 they are straight lines, since a state may stray there and no penalty holds them.
    """
    spacing, inside = 2 / max(count - 5, 1), z.clamp(-1, 1)[..., None]
    centres = spacing * (torch.arange(count - 2, dtype=z.dtype, device=z.device) - (count - 3) / 2)
    steepness, beyond = 1 / (UNIT_WIDTH * spacing), z[..., None] - inside
    unit = (inside - centres).mul_(steepness).tanh_()
    if order == 0:
        hidden = unit.addcmul_(unit.square().sub_(1), beyond, value=-steepness)
    else:
        hidden = torch.zeros_like(unit)
        for coefficient in _in_tanh(order):
            hidden.mul_(unit).add_(coefficient * steepness**order)
        hidden = hidden if order == 1 else hidden.mul_(beyond.abs() < 1e-9)
    skip = [torch.full_like(z, order == 0), z if order == 0 else torch.full_like(z, order == 1)]
    return torch.cat([torch.stack(skip, -1), hidden], -1)


@cache
def _in_tanh(order: int) -> list[float]:
    """A derivative of tanh as a polynomial in tanh, from its highest power down."""
    polynomial = Polynomial([0, 1])
    for _ in range(order):
        polynomial = polynomial.deriv() * Polynomial([1, 0, -1])
    return list(map(float, polynomial.coef[::-1]))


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
def _modes(dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and vectors of the thin-plate energy. The constant comes first, and then the planes."""
    count = FEATURES[dimensions]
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

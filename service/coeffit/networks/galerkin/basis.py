"""The tanh features of one interval, recombined so that each output weight is the value at a node.

In space the nodes are Gauss–Lobatto's, and also serve for quadrature, so the mass matrix is diagonal. In time they are
a window's start and its Radau nodes.
"""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
from numpy.polynomial import legendre
from scipy.special import roots_jacobi

from coeffit.model.quadrature import radau
from coeffit.networks.patches.axis import Axis, Layer


@cache
def lobatto(degree: int, power: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [-1, 1] for the weight function (1 + z)^power, as beside the axis of a cylinder."""
    nodes = np.concatenate([[-1], roots_jacobi(degree - 1, 1, 1 + power)[0], [1]])
    points, weights = roots_jacobi(degree + 1, 0, power)
    return nodes, np.linalg.solve(legendre.legvander(nodes, degree).T, weights @ legendre.legvander(points, degree))


def cardinal(nodes: np.ndarray, seed: int, z: np.ndarray, derivative: int = 0) -> np.ndarray:
    """(points, nodes): the functions that are 1 at one node and 0 at the others."""
    distinct, back = np.unique(z, return_inverse=True)
    values = Layer(len(nodes) - 1, 1, seed).features(distinct, derivative) @ _inverse(tuple(nodes), seed)
    # The recombination loses digits, and a constant must come out exactly.
    values -= (values.sum(1, keepdims=True) - (derivative == 0)) / len(nodes)
    return np.asarray(values[back])


@lru_cache(maxsize=256)
def _inverse(nodes: tuple[float, ...], seed: int) -> np.ndarray:
    return np.linalg.inv(Layer(len(nodes) - 1, 1, seed).features(np.array(nodes)))


@dataclass(frozen=True, eq=False)
class Windows:
    """The windows of time. With one stage it is an instant, as in a steady problem or at the start."""

    axis: Axis

    @classmethod
    def instant(cls, time: float) -> "Windows":
        return cls(Axis(np.array([time, time + 2.0]), 1, 0, is_time=True))

    @property
    def stages(self) -> int:
        return self.axis.nodes

    @cached_property
    def times(self) -> np.ndarray:
        """(windows, stages)"""
        return self.axis.collocation()[0].reshape(-1, self.stages) if self.stages > 1 else self.axis.edges[:1, None]

    @cached_property
    def nodes(self) -> np.ndarray:
        return np.append(-1.0, radau(self.stages)[0])

    @cached_property
    def derivative(self) -> np.ndarray:
        """D, such that du/dz at the stages is D·(u at the stages − u at the window's start)."""
        return cardinal(self.nodes, self.axis.seed, self.nodes[1:], 1)[:, 1:] if self.stages > 1 else np.zeros((1, 1))

    @cached_property
    def eigensystem(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of D: one eigenvalue of each conjugate pair, and L and R such that a real x is Re(R·L·x)."""
        if self.stages == 1:
            return np.zeros(1), np.ones((1, 1)), np.ones((1, 1))
        values, vectors = np.linalg.eig(self.derivative)
        is_kept = values.imag > 0
        assert 2 * is_kept.sum() == self.stages
        return values[is_kept], np.linalg.inv(vectors)[is_kept], 2 * vectors[:, is_kept]

    def interpolation(self, times: np.ndarray, order: int, has_start: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each time's window, and the weights there of its start and its stages in a derivative of this order.

        The first window leaves its start out, since a quench breaks away from that at once.
        """
        if self.stages == 1:
            return np.zeros(len(times), dtype=int), np.tile([0.0, float(not order)], (len(times), 1))
        window = self.axis.interval(times)
        half = self.axis.widths[window] / 2
        z = (times - self.axis.edges[window]) / half - 1
        weights = cardinal(self.nodes, self.axis.seed, z, order)
        is_first = (window == 0) & ~((times == self.axis.edges[0]) & (has_start and not order))
        if is_first.any():
            weights[is_first] = np.pad(cardinal(self.nodes[1:], self.axis.seed, z[is_first], order), ((0, 0), (1, 0)))
        return window, weights / half[:, None] ** order

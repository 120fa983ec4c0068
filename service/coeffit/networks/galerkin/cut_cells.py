"""Quadrature on a box that level sets cut, by dimension reduction.

Along an axis on which every level set is a graph, each line of the box is divided at its roots, with Gauss points on
each piece. The lines stand on a quadrature of the box's base, which is divided likewise where a level set leaves
through the top or the bottom. A box with no such axis is bisected.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from coeffit.model.quadrature import gauss

LevelSet = Callable[[np.ndarray], np.ndarray]
"""From (..., dimensions) to its values there."""

# Along each axis of a box, a level set is looked at in this many places.
SAMPLES = 9
# A level set is a graph over an axis that has at least this share of its gradient.
LEAST_SLOPE = 0.25
MOST_BISECTIONS = 3
# A root's bracket is narrowed SAMPLES - 1 times in each round, and ends with a secant step.
ROUNDS = 5
# Samples lie this share of the box inside it, so that a level set that only touches a face does not count.
INSET = 1e-9


class Quadrature(NamedTuple):
    points: np.ndarray
    """(points, dimensions)"""
    weights: np.ndarray
    normals: np.ndarray
    """For a surface: the unit gradient of its level set."""

    @classmethod
    def joined(cls, parts: Sequence["Quadrature"], dimensions: int) -> "Quadrature":
        empty = cls(np.zeros((0, dimensions)), np.zeros(0), np.zeros((0, dimensions)))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))


def samples(low: np.ndarray, high: np.ndarray, free: Sequence[int]) -> np.ndarray:
    """From boxes, (..., dimensions), to a grid in each along the `free` axes, (..., samples, dimensions)."""
    shares = np.zeros((SAMPLES ** len(free), low.shape[-1]))
    shares[:, free] = list(product(np.linspace(INSET, 1 - INSET, SAMPLES), repeat=len(free)))
    return np.asarray(low[..., None, :] + (high - low)[..., None, :] * shares)


def changes_sign(values: np.ndarray) -> np.ndarray:
    return np.asarray((values.min(-1) < 0) & (values.max(-1) >= 0))


def cut_quadrature(
    level_sets: Sequence[LevelSet], low: np.ndarray, high: np.ndarray, free: Sequence[int], count: int, depth: int = 0
) -> tuple[Quadrature, Quadrature]:
    """For the whole box, on both sides of every level set, and for the level sets themselves."""
    nothing = Quadrature.joined([], len(low))
    if not free:
        return Quadrature(low[None], np.ones(1), np.zeros((1, len(low)))), nothing
    grid = samples(low, high, free)
    active = [each for each in level_sets if changes_sign(each(grid))]
    slopes = np.min([np.ones(len(free)), *(_slopes(each(grid), len(free)) for each in active)], axis=0)
    # Two level sets may meet in a corner, which only bisection resolves.
    if len(free) > 1 and depth < MOST_BISECTIONS and (slopes.max() < LEAST_SLOPE or len(active) > 1):
        parts = []
        half = (high - low) / 2
        for corner in product((0, 1), repeat=len(free)):
            start = low.copy()
            start[free] += half[free] * corner
            parts.append(cut_quadrature(active, start, start + half, free, count, depth + 1))
        volume, surface = (Quadrature.joined(each, len(low)) for each in zip(*parts, strict=True))
        return volume, surface

    axis = free[int(slopes.argmax())]
    inset = INSET * (high[axis] - low[axis])
    on_ends = [_held(each, axis, end) for each in active for end in (low[axis] + inset, high[axis] - inset)]
    base, _ = cut_quadrature(on_ends, low, high, [each for each in free if each != axis], count, depth)
    breaks = [np.full((len(base.weights), 2), (low[axis], high[axis]))]
    surfaces = []
    for level_set in active:
        line, piece, roots = _roots(level_set, base.points, axis, low[axis] + inset, high[axis] - inset)
        breaks.append(np.full((len(base.weights), SAMPLES - 1), high[axis]))
        breaks[-1][line, piece] = roots[:, axis]
        normals = _normals(level_set, roots, high - low)
        surfaces.append(Quadrature(roots, base.weights[line] / np.abs(normals[:, axis]).clip(1e-3), normals))
    edges = np.sort(np.hstack(breaks), axis=1)
    line, piece = np.nonzero(np.diff(edges) > 0)
    lengths = np.diff(edges)[line, piece, None]
    z, weights = gauss(count)
    points = base.points[line].repeat(count, 0)
    points[:, axis] = (edges[line, piece, None] + lengths * (z + 1) / 2).ravel()
    volume = Quadrature(points, (base.weights[line, None] * lengths * weights).ravel(), np.zeros_like(points))
    return volume, Quadrature.joined(surfaces, len(low))


def _slopes(values: np.ndarray, dimensions: int) -> np.ndarray:
    """For each axis, its least share of the gradient near the level set, or 0 if that changes sign."""
    gradient = np.reshape(np.gradient(values.reshape((SAMPLES,) * dimensions), edge_order=2), (dimensions, -1))
    sizes = np.linalg.norm(gradient, axis=0).clip(1e-300)
    shares = (gradient / sizes)[:, np.abs(values) <= sizes]
    return np.asarray(np.maximum(shares.min(1, initial=1), -shares.max(1, initial=-1)).clip(0))


def _held(level_set: LevelSet, axis: int, place: float) -> LevelSet:
    def on_plane(points: np.ndarray) -> np.ndarray:
        moved = points.copy()
        moved[..., axis] = place
        return level_set(moved)

    return on_plane


def _roots(
    level_set: LevelSet, bases: np.ndarray, axis: int, low: float, high: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """On the lines through `bases`: each root's line, which stretch between samples it is in, and the point."""

    def along(points: np.ndarray, starts: np.ndarray, step: float) -> np.ndarray:
        moved = points[:, None].repeat(SAMPLES, 1)
        moved[..., axis] = starts[:, None] + step * np.arange(SAMPLES)
        return level_set(moved)

    step = (high - low) / (SAMPLES - 1)
    line, piece = np.nonzero(np.diff(along(bases, np.full(len(bases), low), step) >= 0))
    roots = bases[line]
    starts = low + step * piece
    rows = np.arange(len(line))
    for _ in range(ROUNDS):
        step /= SAMPLES - 1
        values = along(roots, starts, step)
        first = np.diff(values >= 0).argmax(1)
        starts = starts + step * first
    before, after = values[rows, first], values[rows, first + 1]
    roots[:, axis] = starts + step * np.nan_to_num(before / (before - after)).clip(0, 1)
    return line, piece, roots


def _normals(level_set: LevelSet, points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    steps = np.diag(1e-6 * np.where(sizes > 0, sizes, sizes.max()))
    gradient = (level_set(points[:, None] + steps) - level_set(points[:, None] - steps)) / np.diag(steps)
    return np.asarray(gradient / np.linalg.norm(gradient, axis=1, keepdims=True).clip(1e-300))

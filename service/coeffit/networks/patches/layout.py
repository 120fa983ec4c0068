"""Tensor-product trial functions on patches: u(t, x) = Σᵢⱼ wᵢⱼ·φᵢ(t)·ψⱼ(x), with fixed features along each axis.

Source: Dong and Li, Comput. Methods Appl. Mech. Engrg. 387 (2021) 114129.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from coeffit.linalg.nested_dissection import DissectionLevel, Factor, gathered, pack, plan_levels, scattered
from coeffit.networks.collocation.formula import Jets
from coeffit.networks.collocation.layout import CollocationLayout, Pullback
from coeffit.networks.collocation.points import Points
from coeffit.networks.collocation.scales import Scales
from coeffit.networks.collocation.statement import Rule, Statement, dynamic_faces, nonlinear_diffusivities
from coeffit.networks.patches.axis import Axis
from coeffit.networks.patches.impulses import IMPULSE
from coeffit.settings.pdes import PATCHES
from coeffit_client.model.tree import Symbol, symbols

Mesh = tuple[Axis, Axis]
"""Time and space. A steady problem's time axis has one interval and one node."""


class PatchLayout(CollocationLayout):
    """Weights run over experiments, then outputs, then time, then space, and are in units of the output's scale."""

    def __init__(self, statement: Statement, scales: Scales, meshes: Sequence[Mesh]) -> None:
        self.statement = statement
        self.scales = scales
        self.meshes = tuple(meshes)
        system = statement.problem.system
        self.names = (system.time, *system.model.space)
        self.orders = {name: tuple(statement.order(name, by) for by in self.names) for name in statement.outputs}
        self._first_patch = np.cumsum([0, *(len(time) * len(space) for time, space in meshes)])
        masses = [
            np.outer(time.mass(in_time), space.mass(in_space)).ravel() / len(meshes)
            for time, space in meshes
            for in_time, in_space in self.orders.values()
        ]
        self._counts = [len(mass) for mass in masses]
        self.owners = np.repeat(np.arange(len(masses)) // len(self.orders), self._counts)
        fluxes = system.layers.fluxes if system.layers else {}
        is_state = np.tile([Symbol(name) not in fluxes for name in self.orders], len(meshes))
        self.mass = statement.problem.tensor(np.concatenate(masses) * np.repeat(is_state, self._counts))
        """(weights,): the mean square, over the box, of the function that each multiplies. A flux counts for none."""
        self.metric = torch.full_like(self.mass, 1 / len(self.mass))

    @cached_property
    def cells(self) -> np.ndarray:
        """(patches, 3): each one's experiment, and its interval in time and in space."""
        parts = [np.indices((1, *map(len, mesh))).reshape(3, -1).T for mesh in self.meshes]
        return np.concatenate([part + np.array([index, 0, 0]) for index, part in enumerate(parts)])

    @cached_property
    def patch_weights(self) -> dict[str, np.ndarray]:
        """For each output, (patches, features)."""
        firsts = iter(np.cumsum([0, *self._counts]))
        parts: dict[str, list[np.ndarray]] = {name: [] for name in self.orders}
        for time, space in self.meshes:
            for name, (in_time, in_space) in self.orders.items():
                grid = time.weights(in_time)[:, None, :, None] * space.size(in_space) + space.weights(in_space)[:, None]
                parts[name].append(next(firsts) + grid.reshape(len(time) * len(space), -1))
        return {name: np.concatenate(part) for name, part in parts.items()}

    @property
    def entries(self) -> int:
        """In all the patches' matrices, for one element."""
        features = sum(weights.shape[1] for weights in self.patch_weights.values())
        return len(self.cells) * features**2

    @cached_property
    def levels(self) -> list[DissectionLevel]:
        time, space = self.meshes[0]
        in_time, in_space = np.sum(list(self.orders.values()), axis=0)
        weights = np.hstack(list(self.patch_weights.values()))
        return plan_levels(weights, self.cells, (in_time * space.nodes, in_space * time.nodes), self.metric.device)

    def places(self, points: Points) -> list[np.ndarray]:
        return [points.coordinates.get(name, np.zeros(len(points))) for name in self.names]

    def probe(self, points: Points, jets: tuple[Symbol, ...]) -> "PatchProbe":
        patch = np.zeros(len(points), dtype=np.int64)
        bases = {jet: np.zeros((len(points), self.patch_weights[jet.name].shape[1])) for jet in jets}
        for index in np.unique(points.experiment):
            here = points.experiment == index
            (time, space) = self.meshes[index]
            times, positions = (values[here] for values in self.places(points))
            patch[here] = self._first_patch[index] + time.interval(times) * len(space) + space.interval(positions)
            for jet, basis in bases.items():
                (in_time, in_space) = self.orders[jet.name]
                (by_time, by_space) = map(jet.by.count, self.names)
                product = time.basis(in_time, times, by_time)[..., None] * self.scales.scale[jet.name]
                basis[here] = (product * space.basis(in_space, positions, by_space)[:, None]).reshape(len(times), -1)
        return PatchProbe(self, patch, bases)

    def collocate(self, rule: Rule) -> tuple[Points, np.ndarray]:
        parts = []
        shares = []
        dynamic = dynamic_faces(self.statement.problem) if rule.role == "initial" else {}
        first_side = min((side for (_, side), states in dynamic.items() if rule.state in states), default=0)
        for index, mesh in enumerate(self.meshes):
            along = [axis.collocation() for axis in mesh]
            if rule.state is not None:
                rim = mesh[1].rim(self.orders[rule.state][1], first_side)
                along[1] = (
                    rim if rule.role == "rim" else (np.append(along[1][0], rim[0]), np.append(along[1][1], rim[1]))
                )
            if rule.face is not None:
                held = self.names.index(rule.face[0])
                along[held] = mesh[held].edges[[-rule.face[1]]], np.ones(1)
            axes = dict(zip(self.names, (points for points, _ in along), strict=True))
            points = Points.product(index, {name: axes[name] for name in self.statement.problem.dataset.coordinates})
            if IMPULSE in symbols(*rule.expressions):
                impulse = mesh[0].impulse(points.coordinates[self.names[0]])
                points = replace(points, coordinates={**points.coordinates, IMPULSE.name: impulse})
            parts.append(points)
            emphasis = self._emphasis(mesh, along[0][0], along[1][0]) if rule.role != "prior" else 1.0
            shares.append((np.outer(along[0][1], along[1][1]) * emphasis).ravel() / len(self.meshes))
        return Points.joined(parts), np.concatenate(shares)

    def _emphasis(self, mesh: Mesh, times: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Where patches are small both ways the solution is all but singular, and its rows would swamp the rest.

        So they count for less, but for no less than what they do to the solution: what leaks from a patch lasts. They
        fade further only beside a held face, which soon takes up a leak, and inside a body whose diffusivity depends on
        the state, where the patches at a jump may have no solution at all.
        """
        time, space = mesh
        smallness = np.maximum.outer(time.fineness(times), space.fineness(places) ** 2)
        depth = np.ones(len(places))
        for side in self._held_sides:
            depth = np.minimum(depth, space.depth(places, side))
        if self._is_quasilinear:
            depth *= np.any([np.zeros(len(places)), *(space.depth(places, s) < 1 for s in self._open_sides)], axis=0)
        return np.asarray(
            smallness**PATCHES.small_patch_power * np.maximum(smallness, depth**2) ** PATCHES.fading_power
        )

    @cached_property
    def _open_sides(self) -> set[int]:
        """The faces with a condition on a gradient or a rate."""
        conditions = self.statement.problem.system.conditions
        return {c.side for c in conditions if any(jet.by for jet in symbols(c.equation.left, c.equation.right))}

    @cached_property
    def _held_sides(self) -> Collection[int]:
        return {condition.side for condition in self.statement.problem.system.conditions} - self._open_sides

    @cached_property
    def _is_quasilinear(self) -> bool:
        return bool(nonlinear_diffusivities(self.statement.problem.system))

    @cached_property
    def probes(self) -> list["PatchProbe"]:
        return [block.probe for block in self.blocks if isinstance(block.probe, PatchProbe)]

    @cached_property
    def row_patches(self) -> np.ndarray:
        pairs = zip(self.probes, self.blocks, strict=True)
        return np.concatenate([np.repeat(probe.patch, block.rows // len(probe.patch)) for probe, block in pairs])

    @cached_property
    def fade(self) -> tuple[Tensor, Tensor]:
        """With no readings the system is square, so weighting its rows leaves Newton's step alone.

        Where small errors grow, as they do ahead of a front, the plain normal equations lose every digit. Making each
        interval of time count for far less than the one before solves them in turn, as time stepping would.
        """
        if self.scales.has_data:
            return super().fade
        by_patch = (
            max(PATCHES.time_decay, PATCHES.least_time_weight ** (1 / (1 + self.cells[:, 1].max()))) ** self.cells[:, 1]
        )
        by_weight = np.zeros(len(self.metric))
        np.maximum.at(by_weight, np.hstack(list(self.patch_weights.values())), by_patch[:, None])
        return self.statement.problem.tensor(by_patch[self.row_patches]), self.statement.problem.tensor(by_weight)

    def jacobian(self, parts: Sequence[Tensor]) -> "PatchJacobian":
        return PatchJacobian(self, parts)

    def with_meshes(self, meshes: Sequence[Mesh]) -> Self:
        return type(self)(self.statement, self.scales, meshes)

    @cached_property
    def enriched(self) -> dict[int, Self]:
        """For each axis that is a coordinate, the layout with more nodes and features in all its intervals."""

        def richer(axis: Axis) -> Axis:
            return replace(axis, nodes=axis.nodes + PATCHES.extra_nodes)

        layouts = {1: self.with_meshes([(time, richer(space)) for time, space in self.meshes])}
        if self.names[0] in self.statement.problem.dataset.coordinates:
            layouts[0] = self.with_meshes([(richer(time), space) for time, space in self.meshes])
        return layouts

    def interpolate(self, function: Callable[[str, Points], Tensor]) -> Tensor:
        """The weights, (1, weights), that draw a function of each output's name and of points."""
        parts = []
        coordinates = self.statement.problem.dataset.coordinates
        for index, mesh in enumerate(self.meshes):
            for output, orders in self.orders.items():
                axes = {name: axis.samples(order) for name, axis, order in zip(self.names, mesh, orders, strict=True)}
                values = function(output, Points.product(index, {name: axes[name] for name in coordinates}))
                grid = ((values - self.scales.offset[output]) / self.scales.scale[output]).view(
                    *map(len, axes.values())
                )
                parts.append(mesh[0].fit(orders[0], mesh[1].fit(orders[1], grid).T).T.flatten())
        return torch.cat(parts)[None]

    def prolong(self, weights: Tensor, target: "PatchLayout") -> Tensor:
        """The weights that draw the same functions in another layout."""
        parts = []
        pieces = iter(weights.split(self._counts, 1))
        for old, new in zip(self.meshes, target.meshes, strict=True):
            for orders in self.orders.values():
                grid = next(pieces).unflatten(1, (old[0].size(orders[0]), -1))
                for before, after, order in zip(old, new, orders, strict=True):
                    grid = grid.mT
                    if after is not before:
                        grid = after.fit(order, before.evaluate(order, grid, after.samples(order)))
                parts.append(grid.flatten(1))
        return torch.cat(parts, 1)


class PatchProbe:
    """Points are packed into chunks of one length, each within one patch, so that all work is batched products."""

    def __init__(self, layout: PatchLayout, patch: np.ndarray, bases: dict[Symbol, np.ndarray]) -> None:
        problem = layout.statement.problem
        by_patch = np.argsort(patch, kind="stable")
        counts = np.bincount(patch)
        length = int(np.ceil(1.5 * len(patch) / np.count_nonzero(counts)).clip(max=counts.max()))
        chunks = -(-counts // length)
        rank = np.arange(len(patch)) - (np.cumsum(counts) - counts)[patch[by_patch]]
        chunk = (np.cumsum(chunks) - chunks)[patch[by_patch]] + rank // length
        table, column = pack(chunk, by_patch, chunks.sum(), -1)
        table = np.where(table < 0, table[:, :1], table)
        self.order = table.ravel()
        self.slots = np.empty_like(by_patch)
        self.slots[by_patch] = chunk * length + column
        self.patch = patch[table[:, 0]]
        self.patch_index = torch.as_tensor(self.patch, device=problem.device)
        by_output = [weights[self.patch] for weights in layout.patch_weights.values()]
        self.weights = torch.as_tensor(np.hstack(by_output), device=problem.device)
        """(chunks, every output's features)"""
        ends = np.cumsum([0, *(weights.shape[1] for weights in by_output)]).tolist()
        self._columns = dict(zip(layout.orders, map(slice, ends, ends[1:]), strict=True))
        self._bases = {jet: torch.as_tensor(basis[table], device=problem.device) for jet, basis in bases.items()}
        self._offsets = layout.scales.offset

    def jets(self, weights: Tensor) -> Jets:
        local = gathered(weights[None], self.weights)[0]
        jets = {}
        for jet, basis in self._bases.items():
            values = (local[..., self._columns[jet.name]] @ basis.mT).transpose(0, 1).flatten(1)
            jets[jet] = values if jet.by else values + self._offsets[jet.name]
        return jets

    def linearise(self, weights: Tensor) -> tuple[Jets, Pullback]:
        return self.jets(weights), self._pull_back

    def _pull_back(self, derivatives: Jets) -> Tensor:
        """(elements, chunks, rows, features)"""
        chunked = {
            jet: derivative.unflatten(1, (len(self.patch), -1))[..., None] for jet, derivative in derivatives.items()
        }
        first = next(iter(chunked.values()))
        rows: Tensor = first.new_zeros(*first.shape[:-1], self.weights.shape[1])
        for jet, derivative in chunked.items():
            rows[..., self._columns[jet.name]].addcmul_(derivative, self._bases[jet][:, :, None, :])
        return rows.flatten(2, 3)


@dataclass(frozen=True, eq=False)
class PatchJacobian:
    layout: PatchLayout
    parts: Sequence[Tensor]

    def times(self, steps: Tensor) -> Tensor:
        steps = steps.mT.contiguous()
        pairs = zip(self.layout.probes, self.parts, strict=True)
        return torch.cat([(gathered(steps, probe.weights) @ part.mT).mT.flatten(1, 2) for probe, part in pairs], 1)

    def transposed_times(self, rows: Tensor) -> Tensor:
        total = rows.new_zeros(len(self.parts[0]), rows.shape[2], len(self.layout.metric))
        for probe, part, piece in zip(self.layout.probes, self.parts, self._pieces(rows), strict=True):
            total.scatter_add_(*scattered(probe.weights, piece.mT.contiguous() @ part))
        return total.mT

    def factor(self, row_scale: Tensor, diagonal: Tensor) -> Factor:
        return Factor(self.layout.levels, partial(self._grams, self._pieces(row_scale[..., None])), diagonal)

    def _grams(self, scales: list[Tensor], elements: slice, patches: slice) -> Tensor:
        some = self.parts[0][elements]
        features = self.parts[0].shape[-1]
        matrices = some.new_zeros(len(some), patches.stop - patches.start, features, features)
        for probe, part, scale in zip(self.layout.probes, self.parts, scales, strict=True):
            chunks = slice(*np.searchsorted(probe.patch, [patches.start, patches.stop]))
            scaled = part[elements, chunks] * scale[elements, chunks]
            matrices.index_add_(1, probe.patch_index[chunks] - patches.start, scaled.mT @ scaled)
        matrices.diagonal(dim1=-2, dim2=-1).mul_(1 + PATCHES.diagonal_shift)
        return matrices

    def _pieces(self, rows: Tensor) -> list[Tensor]:
        pieces = rows.split([part.shape[1] * part.shape[2] for part in self.parts], 1)
        return [piece.unflatten(1, part.shape[1:3]) for piece, part in zip(pieces, self.parts, strict=True)]

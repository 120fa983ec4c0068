"""The Jacobian of a chain of windows, kept as a small dense block for each window.

A block's columns are each state at each node, each state at the end before, and the experiment's own unknowns. Its rows
are the link and the equations of one state after another, and then the slots of one observation after another.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from coeffit.networks.network import Blocks, Rows
from coeffit.networks.windows.basis import NODES
from coeffit.networks.windows.chain import Chain
from coeffit.networks.windows.dynamics import Dynamics
from coeffit.networks.windows.mesh import Mesh
from coeffit.networks.windows.scales import Weighting
from coeffit.networks.windows.terms import Entries
from coeffit.problem.triangle import Level

# From this many unknowns that belong to one experiment each, they are worth eliminating block by block.
MANY_UNKNOWNS = 30


def block_shape(mesh: Mesh, dynamics: Dynamics) -> tuple[int, int]:
    own, slots = NODES * len(dynamics.states), mesh.slots.from_nodes.shape[4]
    return own + dynamics.columns.shape[1], own + len(dynamics.observed.expressions) * slots


def jacobian_of(mesh: Mesh, dynamics: Dynamics, rates: Tensor, links: Sequence[Tensor], observed: Tensor) -> Tensor:
    """(members, experiments, windows, columns, rows), unweighted, from the slopes that each `Terms` gives."""
    s, lead, width = len(dynamics.states), rates.shape[:3], observed.shape[4]
    shape = block_shape(mesh, dynamics)
    of_states, of_unknowns = observed.tensor_split((sum(column < s for _, column in dynamics.observed.entries),), 3)
    parts = (
        rates * -mesh.lengths[..., None, None],
        -torch.cat(list(links), 3),
        of_states.unsqueeze(4) * mesh.slots.from_nodes.unsqueeze(3),
        of_unknowns,
    )
    of_links = tuple(entry for link in dynamics.links for entry in link.entries)
    all_places = _places(s, shape[1], width, dynamics.rates.entries, of_links, dynamics.observed.entries, rates.device)
    jacobian = rates.new_zeros(lead.numel(), shape[0] * shape[1])
    # Each state's own block, by node and row, starts as the basis's frame.
    by_window, height = jacobian.shape[1], shape[1]
    strides = (lead[1] * lead[2] * by_window, by_window, height + NODES, s * height, 1)
    jacobian.as_strided((lead[0], lead[1] * lead[2], s, NODES, NODES), strides).copy_(mesh.basis.frame[:, None, None])
    for part, places in zip(parts, all_places, strict=True):
        if places.numel():
            jacobian.scatter_add_(1, places.expand(lead.numel(), -1), part.reshape(lead.numel(), -1))
    return jacobian.view(*lead, *shape)


@lru_cache(maxsize=64)
def _places(
    s: int, height: int, width: int, rates: Entries, links: Entries, observed: Entries, device: torch.device
) -> list[Tensor]:
    """Where in a block each number of each of the parts belongs."""
    own, node, slot = NODES * s, np.arange(NODES), np.arange(width)
    places = (
        [np.where(c < s, node[1:] * s + c, own + c) * height + row * NODES + node[1:] for row, c in rates],
        [(own + c) * height + row * NODES for row, c in links],
        [(node[:, None] * s + c) * height + own + row * width + slot for row, c in observed if c < s],
        [(own + c) * height + own + row * width + slot for row, c in observed if c >= s],
    )
    return [torch.as_tensor(np.array(each, dtype=np.int64).ravel(), device=device) for each in places]


@dataclass(frozen=True)
class WindowsLinearisation:
    value: Rows
    mesh: Mesh
    dynamics: Dynamics
    weighting: Weighting
    jacobian: Tensor

    def apply(self, weight_step: Tensor, unknown_step: Tensor) -> Rows:
        (members, runs, windows, _, height), s = self.jacobian.shape, len(self.dynamics.states)
        nodes = weight_step.view(members, -1, runs, windows, s, NODES).movedim(1, 3)
        start, own = (
            part.unflatten(0, (members, -1)).transpose(1, 2).unsqueeze(2) for part in self.dynamics.own(unknown_step)
        )
        before = torch.cat([start, nodes[:, :, :-1, :, :, -1]], 2)
        steps = torch.cat([nodes.mT.flatten(4), before, own.expand(-1, -1, windows, -1, -1)], 4)
        change = (steps @ self.jacobian).movedim(3, 1)
        physics, data = change.split_with_sizes((NODES * s, height - NODES * s), 4)
        physics = (physics * self.weighting.rows.flatten(3).unsqueeze(1)).reshape(len(weight_step), -1)
        places = self.mesh.slots.of_readings.unsqueeze(1).expand(-1, change.shape[1], -1)
        return Rows(data.flatten(2).gather(2, places).flatten(0, 1), physics, physics[:, :0])

    def eliminate(self, data_slope: Tensor, physics_factor: Tensor, damping: Tensor) -> "WindowsElimination":
        return WindowsElimination(self, self._row_weights(data_slope, physics_factor), damping)

    def hold(self, data_slope: Tensor, physics_factor: Tensor) -> "HeldWindows":
        return HeldWindows(self, self._row_weights(data_slope, physics_factor))

    def by_window(self, physics: Tensor, data: Tensor) -> Tensor:
        """(members, experiments, windows, rows of a block)"""
        by_slot = torch.constant_pad_nd(data, (1, 0)).gather(1, self.mesh.slots.readings)
        lead = self.jacobian.shape[:3]
        return torch.cat([physics.reshape(*lead, -1), by_slot.view(*lead, -1)], 3)

    def root_of(self, rest: Tensor) -> Tensor:
        """From (chains, start + own unknowns + 1, rows) to (members, rows, unknowns)."""
        (members, runs), columns = self.jacobian.shape[:2], self.dynamics.columns
        own = rest.view(members, runs, *rest.shape[1:])[:, :, :-1].mT
        everywhere = own.new_zeros(members, runs, own.shape[2], self.dynamics.unknown_count + 1)
        return everywhere.scatter_(3, columns.unsqueeze(1).expand_as(own), own).flatten(1, 2)[..., :-1]

    def blocks_of(self, rest: Tensor) -> Blocks | None:
        """The same by experiment."""
        columns, count = self.dynamics.columns, self.dynamics.unknown_count
        if self.dynamics.private_count < MANY_UNKNOWNS:
            return None
        is_own = columns[0] != columns[-1]
        is_shared, by_run = ~is_own & (columns[0] < count), rest[:, :-1].unflatten(0, self.jacobian.shape[:2])
        ordered = torch.cat([by_run[:, :, is_own], by_run[:, :, is_shared]], 2)
        return Blocks(ordered, columns[:, is_own], columns[0, is_shared])

    def _row_weights(self, data_slope: Tensor, physics_factor: Tensor) -> Tensor:
        physics = self.weighting.rows * physics_factor.view(-1, 1, 1, 1, 1)
        return self.by_window(physics, data_slope).unsqueeze(3)


class WindowsElimination:
    """The factors are made on first use, so that the first rows to be reduced are rotated along with them."""

    def __init__(self, linear: WindowsLinearisation, row_weights: Tensor, damping: Tensor) -> None:
        self._linear, self._s = linear, len(linear.dynamics.states)
        self._members, self._runs, windows, columns, height = linear.jacobian.shape
        own = NODES * self._s
        self._matrix = row_weights.new_zeros(self._members, self._runs, windows, columns + 1, height + own)
        torch.mul(linear.jacobian, row_weights, out=self._matrix[..., :columns, :height])
        damped = self._matrix.diagonal(height, 3, 4).unflatten(3, (NODES, self._s))
        damped.copy_((linear.weighting.damping * damping.sqrt().view(-1, 1, 1, 1)).unsqueeze(3))

    @cached_property
    def _chain(self) -> Chain:
        return Chain(self._matrix.flatten(0, 1), NODES, self._s)

    @cached_property
    def root(self) -> Tensor:
        return self._linear.root_of(self._chain.rest)

    @property
    def blocks(self) -> Blocks | None:
        return self._linear.blocks_of(self._chain.rest)

    def reduce(self, rows: Rows) -> tuple[Tensor, list[Tensor]]:
        by_window = self._linear.by_window(rows.physics, rows.data)
        if "_chain" in vars(self):
            reduced, memo = self._chain.reduce(torch.constant_pad_nd(by_window, (0, NODES * self._s)).flatten(0, 1))
        else:
            self._matrix[..., -1, : by_window.shape[3]] = by_window
            reduced, memo = self._chain.rest[:, -1], self._chain.memo
        return reduced.reshape(self._members, -1), memo

    def expand(self, unknown_step: Tensor, memo: list[Tensor] | None = None) -> Tensor:
        own = self._linear.dynamics.gathered(unknown_step).unflatten(0, (self._members, -1)).transpose(1, 2)
        return self._as_weights(self._chain.expand(own.flatten(0, 1), memo))

    def spread(self) -> Tensor:
        return self._as_weights(self._chain.spread())

    def _as_weights(self, steps: Tensor) -> Tensor:
        by_member = steps.view(self._members, self._runs, *steps.shape[1:3], NODES, self._s)
        return by_member.permute(0, 3, 1, 2, 5, 4).reshape(self._members * steps.shape[2], -1)


class HeldWindows:
    """With the weights held, only the unknowns' columns are left, and all of an experiment's rows are one matrix."""

    def __init__(self, linear: WindowsLinearisation, row_weights: Tensor) -> None:
        self._linear, s = linear, len(linear.dynamics.states)
        blocks = linear.jacobian[..., NODES * s :, :] * row_weights
        blocks[:, :, 1:, :s] = 0
        matrix = torch.constant_pad_nd(blocks, (0, 0, 0, 1)).transpose(2, 3).flatten(3).flatten(0, 1)
        self._level = Level(matrix.contiguous(), 0)

    @property
    def root(self) -> Tensor:
        return self._linear.root_of(self._level.rest())

    @property
    def blocks(self) -> Blocks | None:
        return self._linear.blocks_of(self._level.rest())

    def reduce(self, rows: Rows) -> tuple[Tensor, list[Tensor]]:
        by_chain = self._linear.by_window(rows.physics, rows.data).flatten(2).flatten(0, 1)
        return self._level.reduce(by_chain)[1].reshape(len(rows.data), -1), []

    def expand(self, unknown_step: Tensor, memo: list[Tensor] | None = None) -> Tensor:
        return torch.zeros_like(self._linear.value.physics)

    def spread(self) -> Tensor:
        return self._linear.value.physics[:0]

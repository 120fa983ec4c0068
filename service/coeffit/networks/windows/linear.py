"""The Jacobian of a chain of windows, kept as its small blocks."""

from dataclasses import dataclass

import torch
from torch import Tensor

from coeffit.networks.network import Rows
from coeffit.networks.windows.basis import NODES
from coeffit.networks.windows.chain import Chain
from coeffit.networks.windows.dynamics import Dynamics
from coeffit.networks.windows.mesh import Mesh


@dataclass(frozen=True)
class Weighting:
    """Leading axes are (members, experiments, windows)."""

    rows: Tensor
    """(..., nodes, states): for the link to the window before, and then for each collocation point."""
    damping: Tensor
    """(..., states)"""


def assemble(mesh: Mesh, weighting: Weighting, nodes: Tensor, linked: Tensor, rates: Tensor, observed: Tensor) -> Rows:
    """The rows, from node values and what the expressions give. It is linear, so it serves for changes too."""
    # Differences from the left end keep a large offset, such as 300 K, from adding rounding to the slopes.
    equations = mesh.slopes @ (nodes - nodes[..., :1, :]) - mesh.lengths[..., None, None] * rates
    physics = (torch.cat([nodes[..., :1, :] - linked, equations], 3) * weighting.rows).flatten(1)
    data = observed.flatten(1).gather(1, mesh.slots.of_readings.expand(len(nodes), -1))
    return Rows(data, physics, physics[:, :0])


def ends_before(nodes: Tensor) -> Tensor:
    """(..., windows, 1, states): the right end of each window's predecessor, and zeros for the first."""
    return torch.nn.functional.pad(nodes[:, :, :-1, -1:], (0, 0, 0, 0, 1, 0))


@dataclass(frozen=True)
class WindowsLinearisation:
    """Each Jacobian is (members, experiments, windows, points, expressions, states + own unknowns)."""

    value: Rows
    mesh: Mesh
    dynamics: Dynamics
    weighting: Weighting
    linked: Tensor
    rates: Tensor
    observed: Tensor

    def apply(self, weight_step: Tensor, unknown_step: Tensor) -> Rows:
        nodes = weight_step.view(len(weight_step), *self.weighting.rows.shape[1:])
        own = unknown_step[:, self.dynamics.columns][:, :, None, None]

        def change(jacobian: Tensor, states: Tensor) -> Tensor:
            both = torch.cat([states, own.expand(*states.shape[:-1], -1)], -1)
            if len(both) == len(jacobian):
                return (jacobian * both[..., None, :]).sum(-1)
            return (jacobian[0] @ both.movedim(0, -1)).movedim(-1, 0)

        linked, rates = change(self.linked, ends_before(nodes)), change(self.rates, nodes[..., 1:, :])
        observed = change(self.observed, self.mesh.slots.from_nodes @ nodes)
        return assemble(self.mesh, self.weighting, nodes, linked, rates, observed)

    def eliminate(self, data_slope: Tensor, physics_factor: Tensor, damping: Tensor) -> "WindowsElimination":
        mesh, s = self.mesh, len(self.dynamics.states)
        own, lead = NODES * s, self.rates.shape[:3]
        readings = self.observed.shape[3] * self.observed.shape[4]
        weights = self.weighting.rows * physics_factor[:, None, None, None, None]
        # Built column by column, as LAPACK wants it. The heaviest rows come first, which keeps reflections accurate.
        matrix = weights.new_zeros(*lead, own + self.rates.shape[-1], 2 * own + readings).mT
        physics = matrix[..., :own, :].unflatten(3, (NODES, s))
        on_nodes = physics[..., :own].unflatten(5, (NODES, s))
        on_own_state = on_nodes.diagonal(dim1=4, dim2=6)
        on_own_state[..., 0, 0, :] = weights[..., 0, :]
        on_own_state[..., 1:, :, :] = mesh.slopes[..., None] * weights[..., 1:, None, :]
        physics[..., :1, :, own:] = -weights[..., :1, :, None] * self.linked
        rates = (weights[..., 1:, :] * -mesh.lengths[..., None, None])[..., None] * self.rates
        on_nodes[..., 1:, :, 1:, :].diagonal(dim1=3, dim2=5).add_(rates[..., :s].movedim(3, -1))
        physics[..., 1:, :, own + s :] = rates[..., s:]

        data = matrix[..., own : own + readings, :].unflatten(3, self.observed.shape[3:5])
        slope = _by_slot(mesh, data_slope).view(*self.observed.shape[:5], 1)
        observed = (self.observed * slope).where(slope != 0, 0)
        from_nodes = mesh.slots.from_nodes[..., None, :, None]
        torch.mul(from_nodes, observed[..., None, :s], out=data[..., :own].unflatten(5, (NODES, s)))
        data[..., own + s :] = observed[..., s:]

        damped = matrix[..., own + readings :, :own].diagonal(dim1=3, dim2=4).unflatten(3, (NODES, s))
        damped.copy_((self.weighting.damping * damping.sqrt()[:, None, None, None])[..., None, :])
        return WindowsElimination(Chain(matrix, NODES, s), mesh, self.dynamics)


def _by_slot(mesh: Mesh, by_reading: Tensor) -> Tensor:
    return torch.nn.functional.pad(by_reading, (1, 0)).gather(1, mesh.slots.readings)


class WindowsElimination:
    def __init__(self, chain: Chain, mesh: Mesh, dynamics: Dynamics) -> None:
        self._chain, self._mesh, self._columns = chain, mesh, dynamics.columns
        everywhere = chain.root.new_zeros(*chain.root.shape[:3], dynamics.unknown_count)
        self.root = everywhere.scatter(3, self._columns[None, :, None].expand_as(chain.root), chain.root).flatten(1, 2)

    def reduce(self, rows: Rows) -> tuple[Tensor, list[Tensor]]:
        lead = self._mesh.lengths.shape
        physics, data = rows.physics.view(*lead, -1), _by_slot(self._mesh, rows.data).view(*lead, -1)
        reduced, memo = self._chain.reduce(torch.cat([physics, data, torch.zeros_like(physics)], 3)[..., None])
        return reduced.flatten(1), memo

    def expand(self, unknown_step: Tensor, memo: list[Tensor] | None = None) -> Tensor:
        own = unknown_step[:, self._columns]
        if len(own) == len(self.root):
            return self._chain.expand(own[..., None], memo).flatten(1)
        return self._chain.expand(own.movedim(0, -1)[None], memo).flatten(0, 3).T.contiguous()

    def spread(self) -> Tensor:
        return self._chain.spread().flatten(0, 3).T.contiguous()

"""The `windows` network for ODEs: a small tanh network for each window of time, joined end to end."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from coeffit.networks.network import Audit, Grid, Network, Rows, Schedule, Stage
from coeffit.networks.windows.basis import COLLOCATION_TO_FRESH, FRESH_WEIGHTS, NODES
from coeffit.networks.windows.check import contradiction
from coeffit.networks.windows.dynamics import Context, Dynamics, width_symbol
from coeffit.networks.windows.linear import WindowsLinearisation, assemble, ends_before
from coeffit.networks.windows.mesh import Mesh, Moments
from coeffit.networks.windows.scales import Scales
from coeffit.problem.problem import Problem

# A curve is drawn with at least this many points, and this many in each window, up to the most.
LEAST_GRID_POINTS, GRID_POINTS_PER_WINDOW, MOST_GRID_POINTS = 200, 12, 20_000
# Halving a window cuts its error some hundred times, so it costs little to hold it to this share of the tolerance.
# Not so where an input has many corners: its error falls slowly, and is as random as the noise that it comes from.
STRICTNESS, ROUGH_CORNERS = 0.2, 4
# A window whose error is this many tolerances is cut in four, and not in two.
FAR_OFF = 300.0
# A switch is a ramp over ±RAMP_REACH widths. A window that meets it may span no more than RAMP_STEP of them.
RAMP_REACH, RAMP_STEP = 4.0, 3.0
# Windows are halved at most this many times at once, and for their readings only if they hold more than this many.
MOST_HALVINGS, FULL_WINDOW = 12, 50


class Windows(Network):
    schedule = Schedule(first_weight=0.01, last_weight=1e13, steps_per_stage=14, is_exact=True)

    def __init__(
        self,
        problems: Sequence[Problem],
        dynamics: Dynamics,
        mesh: Mesh,
        scales: Scales,
        nodes: Tensor,
        unknowns: Tensor,
    ) -> None:
        """There is a problem for each member. `nodes` is (members, experiments, windows, nodes, states)."""
        super().__init__()
        self.problems, self.dynamics, self.mesh, self.scales = problems, dynamics, mesh, scales
        self.weights = nn.Parameter(nodes.flatten(1), requires_grad=False)
        self.unknowns = nn.Parameter(unknowns, requires_grad=False)

    def forward(self, weights: Tensor, unknowns: Tensor) -> Rows:
        mesh, dynamics, nodes, own = self.mesh, self.dynamics, self._nodes(weights), unknowns[:, self.dynamics.columns]
        rates = dynamics.rates(self._with_widths(mesh.contexts[0]), nodes[..., 1:, :], own)
        observed = dynamics.observed(self._with_widths(mesh.slots.context), mesh.slots.from_nodes @ nodes, own)
        kinds, context = mesh.links
        linked = before = ends_before(nodes)
        for kind, event in enumerate(dynamics.events, 1):
            linked = event(context, before, own).where(kinds[..., None] == kind, linked)
        linked[:, :, :1] = dynamics.initial(_first_window(context), before[:, :, :1], own)
        return assemble(mesh, self.scales.weighting, nodes, linked, rates, observed)

    def linearise(self) -> WindowsLinearisation:
        mesh, dynamics, nodes, own = self.mesh, self.dynamics, self._nodes(self.weights), self._own
        rates, of_rates = dynamics.rates.linearise(self._with_widths(mesh.contexts[0]), nodes[..., 1:, :], own)
        at_slots = self._with_widths(mesh.slots.context)
        observed, of_observed = dynamics.observed.linearise(at_slots, mesh.slots.from_nodes @ nodes, own)
        kinds, context = mesh.links
        linked = before = ends_before(nodes)
        of_linked = torch.eye(*of_rates.shape[-2:], dtype=nodes.dtype, device=nodes.device).repeat(
            *before.shape[:4], 1, 1
        )
        for kind, event in enumerate(dynamics.events, 1):
            after, of_after = event.linearise(context, before, own)
            linked = after.where(kinds[..., None] == kind, linked)
            of_linked = of_after.where(kinds[..., None, None] == kind, of_linked)
        first = dynamics.initial.linearise(_first_window(context), before[:, :, :1], own)
        linked[:, :, :1], of_linked[:, :, :1] = first
        weighting = self.scales.weighting
        value = assemble(mesh, weighting, nodes, linked, rates, observed)
        return WindowsLinearisation(value, mesh, dynamics, weighting, of_linked, of_rates, of_observed)

    def select(self, members: Tensor) -> Self:
        problems = [self.problems[member] for member in members.tolist()]
        mesh, scales, nodes = self.mesh.select(members), self.scales.select(members), self._nodes(self.weights)
        return type(self)(problems, self.dynamics, mesh, scales, nodes[members], self.unknowns[members])

    def reading(self, problem: Problem) -> Self:
        """The only member's curves, set to predict all the readings that its own were merged from."""
        mesh = replace(self.mesh, moments=Moments.of([problem]))
        scales = self.scales.for_readings(len(problem.readings))
        network = type(self)(
            [problem], self.dynamics, mesh, scales, self._nodes(self.weights).clone(), self.unknowns.clone()
        )
        # Every window has room for as many readings as the fullest, so the fullest are cut to keep memory in bounds.
        for _ in range(MOST_HALVINGS):
            counts = network.mesh.counts
            if counts.max() * counts.numel() < 2 * counts.sum() + FULL_WINDOW * counts.numel():
                break
            network._split(1 + (2 * counts > counts.max()).long())
        network._reweigh()
        return network

    def adapt(self, stage: Stage) -> Tensor:
        before, self.scales = self.scales, self.scales.following(self._nodes(self.weights), stage.physics_weight)
        is_rescaled = (before.local > 5 * self.scales.local).flatten(1).any(1)
        first, last = self.mesh.forcing.corners_inside(self.mesh.edges)
        errors = self._errors() / (
            torch.where(last - first < ROUGH_CORNERS, STRICTNESS, 1) * stage.tolerance[:, None, None]
        )
        is_coarse = is_rescaled | self._split(1 + (errors > 1) + 2 * (errors > FAR_OFF))
        if self.dynamics.switches.expressions:
            self.scales, is_wide = self.scales.sharper(self._switch_tests(), stage)
            is_coarse |= is_wide
            self._resolve_switches()
        self._reweigh()
        return is_coarse

    def prepare(self, softness: float) -> None:
        """Suit the scales, ramps and windows to the first curves."""
        first = torch.full_like(self.scales.softness, self.schedule.first_weight)
        following = self.scales.following(self._nodes(self.weights), first)
        self.scales = replace(self.scales, local=following.local / following.overall[:, None, None] * self.scales.local)
        if self.dynamics.switches.expressions:
            self.scales = self.scales.with_ramps(self._switch_tests(), torch.full_like(first, softness))
            self._resolve_switches()
        self._reweigh()

    def _reweigh(self) -> None:
        """Fix the rows' weights for the coming stage."""
        jacobian = self.dynamics.rates.linearise(
            self._with_widths(self.mesh.contexts[0]), self._nodes(self.weights)[..., 1:, :], self._own
        )[1]
        self.scales = self.scales.with_stiffness(self.mesh.lengths, jacobian.diagonal(dim1=-2, dim2=-1))

    def _resolve_switches(self) -> None:
        """Cut windows until each switch's ramp is sampled, so that moving it changes the rows smoothly."""
        for _ in range(MOST_HALVINGS):
            is_skipped = skips_ramp(self._switch_tests() / self.scales.widths[:, None, None, None])
            if not self._split(1 + is_skipped.long()).any():
                break

    def grid(self, experiment: int) -> Grid:
        edges = np.unique(self.mesh.edges[0, experiment].cpu().numpy())
        windows = len(edges) - 1
        each = max(math.ceil(LEAST_GRID_POINTS / windows), min(GRID_POINTS_PER_WINDOW, MOST_GRID_POINTS // windows), 1)
        times = np.interp(np.arange(windows * each + 1) / each, np.arange(windows + 1), edges)
        events = [event.time for event in self.problems[0].dataset.experiments[experiment].events]
        return {self.dynamics.time.name: np.union1d(times, np.nextafter(events, np.inf))}

    def curves(self, experiment: int, grid: Grid, weights: Tensor, unknowns: Tensor) -> tuple[Tensor, Tensor]:
        mesh, times = self._along(experiment, grid)
        states = self._interpolate(mesh, self._nodes(weights)[:, experiment, None], times, is_slope=False)
        own = unknowns[:, self.dynamics.columns[experiment, None]]
        observed = self.dynamics.observed(self._with_widths(mesh.forcing.at(times[..., None])), states, own)
        return states[:, 0, :, 0, self.dynamics.reported], observed[:, 0, :, 0]

    def equation_residuals(self, experiment: int, grid: Grid) -> Tensor:
        mesh, times = self._along(experiment, grid)
        nodes, own = self._nodes(self.weights)[:, experiment, None], self._own[:, experiment, None]
        states, slopes = (self._interpolate(mesh, nodes, times, is_slope) for is_slope in (False, True))
        just_before = torch.maximum(times.nextafter(times - 1), mesh.edges[..., :1])
        rates = self.dynamics.rates(self._with_widths(mesh.forcing.at(just_before[..., None])), states, own)
        shares = (slopes - rates).nan_to_num(0.0)[0, 0, :, 0] / self._typical(rates.square().mean((1, 2, 3)))[0]
        # A state's own equation is the one for its highest derivative, which comes last among its rows.
        return shares[:, [index - 1 for index in (*self.dynamics.reported[1:], len(self.dynamics.states))]]

    def audit(self, sd: Tensor) -> Audit:
        slopes, rates = self._fresh()
        lengths = self.mesh.lengths[..., None, None]
        shares = (slopes / lengths - rates) / self._typical(self._mean_over_windows(rates.square()))[
            :, None, None, None
        ]
        residual = float(self._mean_over_windows(shares.square()).mean().sqrt())
        return Audit(residual, contradiction(self, sd))

    def states_at(self, experiment: int, times: np.ndarray) -> np.ndarray:
        """(times, states) for the only member, lower derivatives included."""
        mesh, at = self._along(experiment, {self.dynamics.time.name: times})
        states = self._interpolate(mesh, self._nodes(self.weights)[:, experiment, None], at, is_slope=False)
        return states[0, 0, :, 0].cpu().numpy()

    @property
    def _own(self) -> Tensor:
        return self.unknowns[:, self.dynamics.columns]

    def _nodes(self, weights: Tensor) -> Tensor:
        return weights.view(len(weights), *self.mesh.lengths.shape[1:], NODES, -1)

    def _with_widths(self, context: Context) -> Context:
        widths = self.scales.widths[:, None, None, None].unbind(-1)
        return {**context, **{width_symbol(index): width for index, width in enumerate(widths)}}

    def _along(self, experiment: int, grid: Grid) -> tuple[Mesh, Tensor]:
        mesh = self.mesh.experiment(experiment)
        return mesh, mesh.tensor(np.array(grid[self.dynamics.time.name])).expand(len(mesh.edges), 1, -1)

    @staticmethod
    def _interpolate(mesh: Mesh, nodes: Tensor, times: Tensor, is_slope: bool) -> Tensor:
        windows = mesh.window_of(times)
        positions = mesh.positions(windows, times[..., None])
        if is_slope:
            from_nodes = mesh.basis.slopes(positions) / mesh.lengths.gather(2, windows)[..., None, None]
        else:
            from_nodes = mesh.basis.values(positions)
        # A weighted sum of each point's own nodes, for every row of weights at once, without copying them out first.
        members, count, states = len(times), nodes.shape[2], nodes.shape[4]
        table = nodes.reshape(members, -1, count * NODES, states).transpose(1, 2).reshape(members * count * NODES, -1)
        first = (windows + count * torch.arange(members, device=times.device)[:, None, None]) * NODES
        index = first.view(-1, 1) + torch.arange(NODES, device=times.device)
        sums = nn.functional.embedding_bag(index, table, per_sample_weights=from_nodes.reshape(-1, NODES), mode="sum")
        return sums.view(members, times.shape[2], -1, states).transpose(1, 2).reshape(len(nodes), 1, -1, 1, states)

    def _switch_tests(self) -> Tensor:
        """(members, experiments, windows, nodes, switches)"""
        known = self.mesh.forcing.at(self.mesh.node_times())
        return self.dynamics.switches(known, self._nodes(self.weights), self._own)

    def _fresh(self) -> tuple[Tensor, Tensor]:
        """At the fresh points: the curves' slopes in the position, and the rates that the equations ask for."""
        nodes, (values, slopes) = self._nodes(self.weights), self.mesh.to_fresh
        rates = self.dynamics.rates(self._with_widths(self.mesh.contexts[1]), values @ nodes, self._own)
        return slopes @ (nodes - nodes[..., :1, :]), rates

    def _mean_over_windows(self, at_fresh: Tensor) -> Tensor:
        is_real = self.mesh.lengths[..., None] > 0
        means = (self.mesh.tensor(FRESH_WEIGHTS) @ at_fresh).where(is_real, 0)
        return means.sum((1, 2)) / is_real.sum((1, 2))

    def _typical(self, mean_square: Tensor) -> Tensor:
        """The size of each state's rate: at least what would cross its scale once in the whole time."""
        slowest = self.scales.overall / self.mesh.lengths.sum(2).amax(1, keepdim=True)
        return torch.maximum(mean_square.sqrt(), slowest)

    def _errors(self) -> Tensor:
        """(members, experiments, windows): the largest discretisation error, as a share of the state's scale.

        The residual at the collocation points is a trade with the data, which a larger physics weight removes. What is
        left at fresh points, once its interpolant is taken off, is what only shorter windows can remove.
        """
        mesh, nodes = self.mesh, self._nodes(self.weights)
        lengths = mesh.lengths[..., None, None]
        rates = self.dynamics.rates(self._with_widths(mesh.contexts[0]), nodes[..., 1:, :], self._own)
        traded = mesh.slopes @ (nodes - nodes[..., :1, :]) - lengths * rates
        slopes, fresh_rates = self._fresh()
        missed = slopes - lengths * fresh_rates - mesh.tensor(COLLOCATION_TO_FRESH) @ traded
        running = (missed * mesh.tensor(FRESH_WEIGHTS)[:, None]).cumsum(3).abs()
        # What is left at the window's end is carried into every later reading, so many readings make it matter more.
        carried = running[..., -1, :] * (self.scales.readings.sqrt() / 6)[:, None, None, None]
        errors = torch.maximum(running.amax(3), carried) / (self.scales.local * self.scales.stiffness)
        return errors.amax(-1).nan_to_num(0.0)

    def _split(self, pieces: Tensor) -> Tensor:
        """Returns which members gained windows. One that has used up its allowance gains none."""
        counts = (self.mesh.lengths > 0).sum(2)
        pieces = pieces.where((counts < self.scales.most_windows[:, None])[..., None], 1)
        if not (pieces > 1).any():
            return torch.zeros_like(counts[:, 0], dtype=torch.bool)
        mesh, parents = self.mesh.split(pieces)
        from_nodes = mesh.basis.values(self.mesh.positions(parents, mesh.node_times()))
        nodes = from_nodes @ self._nodes(self.weights).take_along_dim(parents[..., None, None], 2)
        self.mesh, self.scales = mesh, self.scales.inherited(parents)
        self.weights = nn.Parameter(nodes.flatten(1), requires_grad=False)
        return ((mesh.lengths > 0).sum(2) > counts).any(1)


def skips_ramp(tests: Tensor) -> Tensor:
    """By window, for its switches' tests at its nodes, (..., nodes, switches), in units of their ramps' widths."""
    low, high = tests.amin(-2), tests.amax(-2)
    return ((low < RAMP_REACH) & (high > -RAMP_REACH) & (high - low > RAMP_STEP)).any(-1)


def _first_window(context: Context) -> Context:
    return {symbol: values[:, :, :1] for symbol, values in context.items()}

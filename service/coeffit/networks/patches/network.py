"""The `windows` network for a PDE in one space dimension: local extreme learning machines on an adaptive grid.

Each round halves the fewest intervals whose error indicators add up to a set share of the whole (bulk marking).

Source: Dong and Li, Comput. Methods Appl. Mech. Engrg. 387 (2021) 114129.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from coeffit.networks.collocation.network import CollocatedNetwork
from coeffit.networks.collocation.points import scalars_in
from coeffit.networks.collocation.rates import is_mapped
from coeffit.networks.collocation.scales import Scales
from coeffit.networks.collocation.start import quenched_faces
from coeffit.networks.collocation.statement import Statement, state_rules
from coeffit.networks.network import WITH_FACTORS, Curves, Schedule, Stage
from coeffit.networks.patches.closure import close
from coeffit.networks.patches.error import Error, Tolerance, estimate_errors, smoothing_error
from coeffit.networks.patches.following import followed, with_edges
from coeffit.networks.patches.layout import PatchLayout
from coeffit.networks.patches.mesh import first_meshes
from coeffit.networks.patches.switches import Smoothing
from coeffit.problem.problem import Problem
from coeffit.settings.check import CHECK
from coeffit.settings.pdes import PATCHES
from coeffit.sizes import at_once
from coeffit_client.model.tree import Symbol


class PatchNetwork(CollocatedNetwork[PatchLayout]):
    schedule = Schedule(first_weight=10.0, last_weight=1e6, steps_per_stage=10, is_exact=True, is_stiff=True)
    start_tolerance = 0.01

    def __init__(
        self,
        problem: Problem,
        scales: Scales,
        guessed: Mapping[Symbol, float],
        unknowns: Tensor,
        generators: Sequence[np.random.Generator],
    ) -> None:
        statement, scales = close(state_rules(problem), scales)
        self._cleared: tuple[PatchLayout, Tensor, float] | None = None
        self._aim: tuple[Tensor, Tensor] | None = None
        self._smoothing = Smoothing(statement, scales, guessed, PATCHES.place_widths if scales.has_data else ())
        statement = self._smoothing.statement
        meshes = first_meshes(
            statement, scales, quenched_faces(problem, scales, guessed), int(generators[0].integers(2**31))
        )
        self._plan = followed(
            statement, meshes, [guessed] * len(meshes) if scales.has_data else _scalars(problem, unknowns[0])
        )
        if scales.has_data and is_mapped(problem):
            self.schedule = self.schedule._replace(first_weight=PATCHES.mapped_first_weight)
        layout = PatchLayout(statement, scales, self._plan)
        super().__init__(layout, unknowns.new_zeros(len(unknowns), len(layout.metric)), unknowns)

    @property
    def written(self) -> Statement:
        return self._smoothing.sharp

    def elements_at_once(self) -> int:
        return at_once(WITH_FACTORS * self.layout.entries, self.weights.device.type)

    def with_fields(self, problem: Problem, unknowns: Tensor) -> Self:
        network = self.select(torch.arange(len(unknowns)))
        network._smoothing = replace(self._smoothing, sharp=replace(self._smoothing.sharp, problem=problem))
        statement = network._smoothing.statement
        network.problem = problem
        network.unknowns = nn.Parameter(unknowns, requires_grad=False)
        meshes = followed(statement, self.layout.meshes, _scalars(problem, unknowns[0]))
        layout = PatchLayout(statement, self.layout.scales, meshes)
        network.install(layout, self.layout.prolong(self.weights, layout))
        return network

    def with_solution(self, solved: Self) -> Self:
        self.unknowns.copy_(solved.unknowns)
        self.start_from(solved)
        return self

    def aim_at(self, noise: Tensor, sensitivities: Tensor) -> None:
        """In a forward solve, cut patches only as far as a fit with this noise and these sensitivities would."""
        self._aim = noise, sensitivities

    def edges(self) -> list[tuple[np.ndarray, ...]]:
        return [(time.edges, space.edges) for time, space in self.layout.meshes]

    def start_from(self, curves: Curves) -> None:
        """Take these as the first guess, and their mesh too if they have one."""
        meshes = self._plan
        if edges := curves.edges():
            pairs = zip(meshes, edges, strict=True)
            meshes = [(with_edges(time, t), with_edges(space, x)) for (time, space), (t, x) in pairs]
        layout = self.layout.with_meshes(meshes)
        self.install(layout, layout.interpolate(lambda name, at: curves.output_at(name, at.experiment, at.coordinates)))

    def reach(self, horizon: float) -> None:
        """Past its last edge, a solution stays as it was there, which is the first guess for what comes next."""
        meshes = []
        for (planned, _), (time, space) in zip(self._plan, self.layout.meshes, strict=True):
            start, end = planned.edges[[0, -1]]
            edges = np.array([start, end if horizon == 1 else start + horizon * (end - start)])
            meshes.append((with_edges(replace(time, edges=edges), np.append(time.edges, planned.edges)), space))
        layout = self.layout.with_meshes(meshes)
        self.install(layout, self.layout.prolong(self.weights, layout))

    def adapt(self, stage: Stage) -> Tensor:
        """The element that fits best decides the patches for all."""
        self.install(self.layout, self.weights)
        rows = self.forward(self.weights, self.unknowns)
        extent = self.reading_range()
        misfit = ((rows.data - self.problem.tensor(self.problem.outputs.values)) / extent).nan_to_num(0.0)
        misfit = misfit[:, : len(self.problem.readings)]
        penalty = stage.physics_weight * rows.physics.square().sum(1)
        loss = misfit.square().sum(1) + penalty
        leader = loss.nan_to_num(torch.inf).argmin()[None]
        # The error at a switch on a state falls so slowly that a forward solve aims only at what its audit asks for.
        is_slow = self._smoothing.has_state_switch and not self.layout.scales.has_data
        noise = max(
            float(stage.tolerance[leader]) / PATCHES.tolerance, CHECK.forward_noise if is_slow else CHECK.least_noise
        )
        factor = CHECK.physics_weight**0.5 / noise
        tolerance = Tolerance(noise * extent, PATCHES.tolerance, max(noise, PATCHES.least_overall_error), factor)
        if self._aim:
            tolerance = replace(
                tolerance, noise=self._aim[0], overall=CHECK.most_overall_error, sensitivities=self._aim[1]
            )
        layout = self._following(leader)
        trial = self.select(leader)
        if layout is not self.layout:
            trial.install(layout, self.layout.prolong(trial.weights, layout))
        trial._sample_ramps()
        # Patches that have not solved their own equations give no sound estimate, and cutting them only adds work.
        is_stalled = stage.physics_weight[leader] >= PATCHES.stalled_weight and 2 * penalty[leader] > loss[leader]
        for _ in range(0 if is_stalled or trial._is_cleared(noise) else PATCHES.rounds_per_stage):
            finer = _halved(trial.layout, trial._errors(tolerance))
            if finer is trial.layout:
                self._cleared = finer, trial.weights.clone(), noise
                break
            trial.install(finer, self.layout.prolong(self.weights[leader], finer))
        may_narrow = not is_stalled and self._smoothing.state_width > PATCHES.least_ramp_width
        if may_narrow and trial._smoothing_error(tolerance) > PATCHES.ramp_error:
            self._smoothing = trial._smoothing = self._smoothing.narrowed()
            trial.layout = PatchLayout(self._smoothing.statement, self.layout.scales, trial.layout.meshes)
            trial._sample_ramps()
        is_coarse = trial.layout is not self.layout
        if is_coarse:
            self.install(trial.layout, self.layout.prolong(self.weights, trial.layout))
        return torch.full_like(loss, is_coarse, dtype=torch.bool)

    def find_fault(self, sd: Tensor) -> str | None:
        extent = self.reading_range()
        is_forward = not self.layout.scales.has_data
        noise = torch.maximum(sd, (CHECK.forward_noise if is_forward else CHECK.least_noise) * extent)
        share = float((noise / extent).mean())
        tolerance = Tolerance(
            noise,
            CHECK.most_patch_error,
            max(5 * share, CHECK.most_overall_error),
            CHECK.physics_weight**0.5 / share,
            is_forward,
        )
        errors = self._errors(tolerance)
        excess = sum(error.size for error in errors.values()) ** 0.5
        if excess <= 1:
            return self._blunt_switch(tolerance)
        cause = "The solution may have a front too sharp to resolve, or may not exist."
        if (
            _halved(self.layout, errors) is self.layout
            and PATCHES.most_entries * len(self.layout.meshes) > PATCHES.most_entries_in_all
        ):
            cause = f"The {len(self.layout.meshes)} experiments leave no room for finer patches: fit fewer at a time."
        return (
            f"Solving the equations again with more features changes the answer by {excess:.2g} times what the noise"
            f" allows. {cause}"
        )

    def _sample_ramps(self) -> None:
        if (layout := self._smoothing.sampled(self.layout, self.weights, self.unknowns)) is not self.layout:
            self.install(layout, self.layout.prolong(self.weights, layout))

    def _blunt_switch(self, tolerance: Tolerance) -> str | None:
        excess = self._smoothing_error(tolerance) ** 0.5
        fault = (
            f"A switch on a state could not be made sharp: its ramp changes the answer by {excess:.2g} times what the"
            " noise allows. Write it as a smooth switch, such as (1 + tanh(z/width))/2."
        )
        return None if excess <= 1 else fault

    def _is_cleared(self, noise: float) -> bool:
        """Whether the only element's curves are, within the noise, those that last needed no cut."""
        if self._cleared is None:
            return False
        layout, weights, cleared_noise = self._cleared
        is_alike = layout is self.layout and noise > 0.9 * cleared_noise
        return is_alike and float((self.weights - weights).square()[0] @ layout.mass) < noise**2

    def _following(self, leader: Tensor) -> PatchLayout:
        """With switches one step sharper, and patches cut to follow the functions in which parameters take part."""
        layout = self.layout
        statement = self.layout.statement
        if not layout.scales.has_data:
            return layout
        self._smoothing = self._smoothing.at_next_place_width()
        if self._smoothing.statement.rules != statement.rules:
            statement = self._smoothing.statement
        meshes = followed(statement, layout.meshes, _scalars(self.problem, self.unknowns[leader][0]))
        is_same = statement is layout.statement and tuple(meshes) == layout.meshes
        return layout if is_same else PatchLayout(statement, layout.scales, meshes)

    def _smoothing_error(self, tolerance: Tolerance) -> float:
        if not self._smoothing.has_state_switch:
            return 0.0
        return smoothing_error(self.layout, self._smoothing, self.weights, self.unknowns, self.sizes, tolerance)

    def _errors(self, tolerance: Tolerance) -> dict[int, Error]:
        return estimate_errors(self.layout, self.weights, self.unknowns, self.sizes, tolerance)


def _scalars(problem: Problem, unknowns: Tensor) -> list[dict[Symbol, float]]:
    return [scalars_in(problem, unknowns, index) for index in range(len(problem.dataset.experiments))]


def _halved(layout: PatchLayout, errors: dict[int, Error]) -> PatchLayout:
    """With the worst intervals cut in two, if the error is too large and there is room. Otherwise the same layout."""
    total = sum(error.indicator.sum() for error in errors.values())
    if total <= 1:
        return layout
    strips = []
    indicators = []
    for axis, error in errors.items():
        found, strip = np.unique(layout.cells[:, [0, 1 + axis]], axis=0, return_inverse=True)
        strips.append(np.insert(found, 1, axis, axis=1))
        indicators.append(np.bincount(strip.ravel(), error.indicator))
    indicator = np.concatenate(indicators)
    worst = np.argsort(-indicator)
    chosen = np.concatenate(strips)[
        worst[: 1 + np.searchsorted(indicator[worst].cumsum(), PATCHES.marked_share * total)]
    ]
    meshes = [list(mesh) for mesh in layout.meshes]
    for index, axis in np.unique(chosen[:, :2], axis=0):
        old = meshes[index][axis]
        meshes[index][axis] = with_edges(old, old.cuts(chosen[(chosen[:, 0] == index) & (chosen[:, 1] == axis), 2]))
    finer = layout.with_meshes([(time, space) for time, space in meshes])
    return (
        finer
        if layout.entries < finer.entries <= min(PATCHES.most_entries * len(meshes), PATCHES.most_entries_in_all)
        else layout
    )

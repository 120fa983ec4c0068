"""Expressions of a solution at any points, and their derivatives in the unknowns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from coeffit.linalg.csr import Csr
from coeffit.networks.collocation.formula import Formula
from coeffit.networks.collocation.points import Points
from coeffit.networks.collocation.statement import Statement
from coeffit.networks.galerkin.basis import Windows
from coeffit.networks.galerkin.space import Space
from coeffit.networks.galerkin.walls import at_fixed_place
from coeffit_client.model.body import moved_inside
from coeffit_client.model.tree import Expression, Symbol, symbols

Wanted = Sequence[tuple[Expression, Points]]
"""The outputs are each expression at its points, end to end."""


class Readout:
    def __init__(
        self, statement: Statement, space: Space, windows: Windows, wanted: Wanted, scalars: Mapping[Symbol, float]
    ) -> None:
        """`scalars` place any moving walls. An output is NaN at a point outside the body."""
        problem = statement.problem
        form = space.form
        table = np.arange(len(problem.unknowns))[None]
        self._parts: list[tuple[Formula, _Probe]] = []
        self._outside: list[Tensor | float] = []
        probes: dict[int, _Probe] = {}
        system = problem.system
        spread = {*form.states, *system.model.space}
        for expression, points in wanted:
            fixed = dict(points.coordinates)
            columns = dict(points.columns)
            for stretch in form.stretches:
                expression = at_fixed_place(expression, stretch, form.states)
                name = stretch.coordinate
                fixed[name] = columns[stretch.reference] = np.interp(
                    fixed[name], stretch.places_at(scalars), stretch.edges
                )
            if id(points) not in probes:
                probes[id(points)] = _Probe(statement, space, windows, fixed)
            # What is the same everywhere has a value even where its stand-in for a place is in a hole.
            is_placed = any(symbol.name in spread for symbol in symbols(expression))
            self._outside.append(probes[id(points)].outside if is_placed else 0.0)
            formula = Formula(statement, (expression,), replace(points, columns=columns), table)
            self._parts.append((formula, probes[id(points)]))
        self._probes = list(probes.values())
        for formula, probe in self._parts:
            probe.jets.update(dict.fromkeys(formula.jets))

    def values(self, start: Tensor, weights: Tensor, unknowns: Tensor) -> Tensor:
        """(elements, outputs)"""
        jets = self._jets(start, weights)
        parts = (formula.values(jets[probe], unknowns)[..., 0] for formula, probe in self._parts)
        return torch.cat([part + outside for part, outside in zip(parts, self._outside, strict=True)], 1)

    def jacobian(
        self,
        start: Tensor,
        weights: Tensor,
        unknowns: Tensor,
        columns: np.ndarray,
        first: Tensor,
        changes: Iterable[tuple[range, Tensor]],
    ) -> Tensor:
        """(elements, outputs, unknowns), from the derivatives in these columns of the start and of the weights."""
        moved = {probe: probe.empty(first) for probe in self._probes}
        for span, change in changes:
            for probe, found in moved.items():
                probe.fill(found, first, change, span)
            first = change[..., -1:]
        jets = self._jets(start, weights)
        places = torch.as_tensor(columns, device=unknowns.device)
        parts = []
        for formula, probe in self._parts:
            partials = formula.derivatives(jets[probe], unknowns)
            through = sum(factor * moved[probe][jet].transpose(0, 1) for jet, factor in partials.by_jet.items())
            assert isinstance(through, Tensor)
            parts.append(partials.by_unknown[:, :, 0].index_add_(2, places, through))
        return torch.cat(parts, 1)

    def _jets(self, start: Tensor, weights: Tensor) -> dict["_Probe", dict[Symbol, Tensor]]:
        jets = {}
        for probe in self._probes:
            found = probe.empty(start)
            probe.fill(found, start, weights, range(len(probe.windows.axis)))
            jets[probe] = {jet: values[..., 0].T for jet, values in found.items()}
        return jets


class _Probe:
    """Interpolation at points: in space at the distinct places of each window, and then in time."""

    def __init__(self, statement: Statement, space: Space, windows: Windows, points: Mapping[str, np.ndarray]) -> None:
        problem = statement.problem
        self.jets: dict[Symbol, None] = {}
        self.windows = windows
        self._space = space
        self._time = problem.system.time
        distinct, self._place = Points.of(0, points).distinct(space.names)
        within = np.column_stack(list(moved_inside(problem.system, distinct).values()))
        self._sites = space.locate(np.column_stack(list(distinct.values())), np.nan_to_num(within))
        self.outside = problem.tensor(within[self._place, 0] * 0)
        """NaN outside the body, and otherwise 0."""
        self._times = points.get(self._time, np.zeros(len(self._place)))
        self._plans: dict[Symbol, dict[int, tuple[Csr, Tensor, Tensor, Tensor]]] = {}

    def empty(self, start: Tensor) -> dict[Symbol, Tensor]:
        """(points, elements, columns) for each jet."""
        return {jet: start.new_empty(len(self._place), *start.shape[1:3]) for jet in self.jets}

    def fill(self, found: Mapping[Symbol, Tensor], start: Tensor, weights: Tensor, span: range) -> None:
        stages = self.windows.stages
        nodes = torch.cat([start, weights], 3)
        for jet, values in found.items():
            for window, (matrix, rows, places, in_time) in self._plan(jet).items():
                if window in span:
                    first = (window - span.start) * stages
                    in_space = matrix @ nodes[..., first : first + stages + 1]
                    values[rows] = (in_space[places].flatten(1, 2) @ in_time).view(len(rows), *values.shape[1:])

    def _plan(self, jet: Symbol) -> dict[int, tuple[Csr, Tensor, Tensor, Tensor]]:
        if jet not in self._plans:
            device = self._space.device
            whole = Csr(self._space.interpolation(self._sites, jet), device)
            owners, in_time = self.windows.interpolation(
                self._times, jet.by.count(self._time), jet.name in self._space.form.started
            )
            order = np.argsort(owners, kind="stable")
            windows, firsts = np.unique(owners[order], return_index=True)
            self._plans[jet] = {}
            for window, rows in zip(windows.tolist(), np.split(order, firsts[1:]), strict=True):
                places, back = np.unique(self._place[rows], return_inverse=True)
                matrix = whole if len(places) == whole.host.shape[0] else Csr(whole.host[places], device)
                indices = (torch.as_tensor(each, device=device) for each in (rows, back, in_time[rows, :, None]))
                self._plans[jet][window] = matrix, next(indices), next(indices), next(indices)
        return self._plans[jet]

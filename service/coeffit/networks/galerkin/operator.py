"""The residual of a weak form on a space, and its derivatives, for many sets of unknowns and many times at once.

Tensors are (weights or sites, elements, columns, times), and any of them may be 1. Only derivatives have
columns. A `stack` is the weights, and then their derivatives in time.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from coeffit.linalg.csr import Csr
from coeffit.model.expressions import compile_expressions
from coeffit.model.guards import all_guarded
from coeffit.networks.collocation.points import Points, known_at
from coeffit.networks.galerkin.space import Space
from coeffit.networks.galerkin.terms import BODY, FINENESS, Term, floor_of, normal_along
from coeffit.problem.problem import Problem
from coeffit.problem.signals import signal_at
from coeffit.settings.galerkin import GALERKIN
from coeffit_client.model.tree import Expression, Symbol, symbols


class Entry(NamedTuple):
    """Part of the Jacobian in the weights' derivative of this order: test·diag(coefficient)·trial."""

    test: Csr
    coefficient: Tensor
    trial: Csr
    order: int


class Source(NamedTuple):
    """Part of the derivative in an unknown: test·coefficient, times the features if it is a field."""

    test: Csr
    coefficient: Tensor
    symbol: Symbol
    features: Tensor | None


@dataclass(frozen=True)
class Linear:
    residual: Tensor
    entries: list[Entry]
    sources: list[Source]

    def times(self, stack: Sequence[Tensor]) -> Tensor:
        jets: dict[tuple[Csr, int], Tensor] = {}
        rows: dict[Csr, Tensor] = {}
        for test, coefficient, trial, order in (entry for entry in self.entries if entry.order < len(stack)):
            if (trial, order) not in jets:
                jets[trial, order] = trial @ stack[order]
            part = coefficient * jets[trial, order]
            rows[test] = rows[test] + part if test in rows else part
        total = stack[0].new_zeros(len(stack[0]), max(self.residual.shape[1], stack[0].shape[1]), *stack[0].shape[2:])
        for test, values in rows.items():
            total += test @ values
        return total

    def frozen(self, order: int) -> "Linear":
        """The entries of one order as those of order 0, with their coefficients averaged over the times."""
        entries = (entry for entry in self.entries if entry.order == order)
        averaged = [e._replace(coefficient=e.coefficient.mean(3, keepdim=True), order=0) for e in entries]
        return Linear(self.residual, averaged, [])


class Operator:
    def __init__(self, problem: Problem, experiment: int, space: Space, terms: Sequence[Term]) -> None:
        self.space = space
        tests = {(term.region, row): space.test(term.region, row) for term in terms for row in term.rows}
        totals = np.zeros(len(space))
        for (_, row), test in tests.items():
            totals += abs(test).sum(1) if row.replaces else 0
        self.is_held = totals > 0
        """Whether each row is that of a Dirichlet condition."""
        for (_, row), test in tests.items():
            factors = 1 / np.where(self.is_held, totals, np.inf) if row.replaces else ~self.is_held
            test.data *= np.repeat(factors, np.diff(test.indptr))
        self._parts = [
            _Part(problem, experiment, space, term, [Csr(tests[term.region, row], space.device) for row in term.rows])
            for term in terms
            if sum(len(each.weights) for each in space.sites(term.region))
        ]
        self._problem = problem
        self.orders = 1 + max(order for part in self._parts for _, order in part.trials.values())
        self.is_diagonal = not (space.has_cut_cells or space.form.scalars) and all(
            term.region == BODY
            and not row.test.by
            and [row.test] == [s for s in symbols(row.expression) if s.name in problem.system.orders]
            for term in terms
            for row in term.rows
        )
        """Whether its Jacobian is a lumped mass matrix, as that of a start is."""
        self.sites = sum(part.count * (len(part.trials) + len(part.tests)) for part in self._parts)
        """The numbers that it holds for each element, column and time."""

    @cached_property
    def coefficients_use(self) -> set[str]:
        """The names on which the Jacobian in the weights depends, with the arguments of any fields."""
        used = {symbol.name for part in self._parts for symbol in symbols(*part.coefficients)}
        return used.union(*(field.domain for name, field in self._problem.unknowns.fields.items() if name in used))

    @cached_property
    def is_linear(self) -> bool:
        return self.coefficients_use.isdisjoint((*self.space.form.states, *self.space.form.scalars))

    @cached_property
    def is_time_invariant(self) -> bool:
        system = self._problem.system
        return self.is_linear and self.coefficients_use.isdisjoint((system.time, *system.model.inputs))

    def linearise(
        self, stack: Sequence[Tensor], unknowns: Tensor, times: np.ndarray, with_sources: bool = False
    ) -> Linear:
        """An empty stack stands for weights of 0."""
        residual = unknowns.new_zeros(len(self.space), len(unknowns), 1, len(times))
        linear = Linear(residual, [], [])
        for part in self._parts:
            part.add_to(linear, stack, unknowns, times, with_sources)
        return linear


class _Part:
    """One term."""

    def __init__(self, problem: Problem, experiment: int, space: Space, term: Term, tests: list[Csr]) -> None:
        self._problem = problem
        self._run = problem.dataset.experiments[experiment]
        self.tests = tests
        time = problem.system.time
        fields = problem.unknowns.fields
        expressions = all_guarded(tuple(problem.with_raw_fields(row.expression) for row in term.rows))
        used = symbols(*expressions)
        used += [Symbol(name) for symbol in used if symbol.name in fields for name in fields[symbol.name].domain]
        jets = tuple(dict.fromkeys(s for s in used if s.name in (*space.form.states, *space.form.scalars)))
        self.trials = {
            jet: (space.trial(term.region, Symbol(jet.name, tuple(b for b in jet.by if b != time))), jet.by.count(time))
            for jet in jets
        }
        self._columns = {s: int(each[experiment]) for s, each in problem.unknowns.parameters.items() if s in used}
        forms = problem.unknowns.field_forms
        self._compiled = [compile_expressions(expressions, each, forms) for each in (jets, (*jets, *self._columns))]
        self.count = tests[0].host.shape[1]
        self._known = {
            s: problem.tensor(v).view(-1, 1, 1, 1) for s, v in _known(problem, experiment, space, term, used)
        }
        self._features: dict[tuple[Symbol, bytes], Tensor] = {}

    @property
    def coefficients(self) -> list[Expression]:
        return [entry for (_, by), entry in self._compiled[0].derivatives.items() if isinstance(by, int)]

    def add_to(
        self, linear: Linear, stack: Sequence[Tensor], unknowns: Tensor, times: np.ndarray, with_sources: bool
    ) -> None:
        problem = self._problem
        compiled = self._compiled[with_sources]
        program = compiled.program(problem.device, with_derivatives=True)
        values = dict(self._known)
        zero = unknowns.new_zeros(1, 1, 1, 1)
        values.update((jet, trial @ stack[order] if stack else zero) for jet, (trial, order) in self.trials.items())
        values.update((symbol, unknowns[:, column].view(1, -1, 1, 1)) for symbol, column in self._columns.items())
        values[Symbol(problem.system.time)] = problem.tensor(times).view(1, 1, 1, -1)
        features = {}
        for symbol in program.symbols:
            if symbol.name in self._run.inputs:
                values[symbol] = problem.tensor(signal_at(self._run.inputs[symbol.name], times)).view(1, 1, 1, -1)
            elif field := problem.unknowns.fields.get(symbol.name):
                features[symbol] = found = self._features_of(symbol, values, times)
                weights = unknowns[:, field.columns]
                values[symbol] = torch.einsum("pewt,ew->pet", found, weights).unsqueeze(2)
        outputs = (output if output.dim() else output.view(1, 1, 1, 1) for output in program(values))
        for test, output in zip(self.tests, outputs, strict=False):
            linear.residual.add_(test @ output.expand(self.count, -1, -1, -1))
        for (row, by), output in zip(compiled.derivatives, outputs, strict=True):
            symbol = compiled.variables[by] if isinstance(by, int) else by
            # An infinite derivative, as of a root at 0, must not spoil every other row.
            coefficient = output.nan_to_num(0.0, 0.0, 0.0)
            if symbol in self.trials:
                linear.entries.append(Entry(self.tests[row], coefficient, *self.trials[symbol]))
            elif with_sources:
                linear.sources.append(Source(self.tests[row], coefficient, symbol, features.get(symbol)))

    def _features_of(self, symbol: Symbol, values: Mapping[Symbol, Tensor], times: np.ndarray) -> Tensor:
        """(sites, elements, weights, times). Those of coordinates alone are kept."""
        system = self._problem.system
        field = self._problem.unknowns.fields[symbol.name]
        key = symbol, times.tobytes() if system.time in field.domain else b""
        if key in self._features:
            return self._features[key]
        found = field.features({name: values[Symbol(name)][:, :, 0] for name in field.domain}, symbol.by).movedim(3, 2)
        if system.orders.keys().isdisjoint(field.domain):
            self._features[key] = found.contiguous()
        return found


def _known(
    problem: Problem, experiment: int, space: Space, term: Term, used: Sequence[Symbol]
) -> Iterator[tuple[Symbol, np.ndarray]]:
    """What does not change with time."""
    run = problem.dataset.experiments[experiment]
    parts = space.sites(term.region)
    coordinates = {name: np.concatenate([space.coordinates(each)[name] for each in parts]) for name in space.names}
    points = Points.of(experiment, coordinates)
    for symbol, values in known_at(problem, points, [s for s in used if s.name not in run.inputs]).items():
        if symbol in used:
            yield symbol, values if np.ptp(values) else values[:1]
    for state in (state for state in space.form.states if floor_of(state) in used):
        spacings = np.concatenate([space.widths(each) for each in parts]) / [
            a.nodes * np.ptp(a.edges) for a in space.axes
        ]
        yield floor_of(state), GALERKIN.viscosity * space.scales[state] * spacings.max(1)
    if term.region.kind == "cut":
        (sites,) = parts
        yield from zip(map(normal_along, space.names), sites.normals.T, strict=True)
        yield FINENESS, np.abs(sites.normals) / space.widths(sites) @ [axis.nodes**2 for axis in space.axes]


def assembled(entries: Sequence[Entry], elements: int, size: int) -> list[sparse.csr_array]:
    """The matrix of frozen entries for each element, on the host."""
    if not entries:
        return [sparse.csr_array((size, size))] * elements
    tests = sparse.hstack([entry.test.host for entry in entries], format="csr")
    trials = sparse.vstack([entry.trial.host for entry in entries], format="csr")
    coefficients = (
        torch.cat([entry.coefficient[..., 0, 0].expand(entry.trial.host.shape[0], elements) for entry in entries])
        .T.cpu()
        .numpy()
    )
    return [
        sparse.csr_array((tests.data * row[tests.indices], tests.indices, tests.indptr), tests.shape) @ trials
        for row in coefficients
    ]

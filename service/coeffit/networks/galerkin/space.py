"""The trial functions in space: products of each axis's features on a grid of cells, and quadrature for them.

Cells that the body's edge or a curved switch passes through keep their features, and get a quadrature of their own (the
finite cell method).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product

import numpy as np
from scipy import sparse

from coeffit.linalg.csr import Csr, kron
from coeffit.model.program import evaluate
from coeffit.model.switches import switch_tests
from coeffit.networks.galerkin.basis import cardinal, lobatto
from coeffit.networks.galerkin.cut_cells import INSET, LevelSet, Quadrature, changes_sign, cut_quadrature, samples
from coeffit.networks.galerkin.terms import ACROSS, BODY, Plane, Region, Row
from coeffit.networks.galerkin.walls import POWERS
from coeffit.networks.galerkin.weak_form import WeakForm
from coeffit.networks.patches.axis import Axis
from coeffit.problem.problem import Problem
from coeffit_client.model.body import holds
from coeffit_client.model.tree import Expression, Symbol, symbols


@dataclass(frozen=True, eq=False)
class Sites:
    """Points with the cells that they count in. Arrays are (points, dimensions), but for the weights."""

    cells: np.ndarray
    z: np.ndarray
    """From -1 to 1 across the cell."""
    weights: np.ndarray
    normals: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Sites":
        return Sites(self.cells[chosen], self.z[chosen], self.weights[chosen], self.normals[chosen])


class Space:
    """The weights are those of one state after another, less any that the body does not reach, and then the scalars."""

    def __init__(
        self,
        problem: Problem,
        form: WeakForm,
        axes: Sequence[Axis],
        constants: Mapping[str, float],
        scales: Mapping[str, float],
    ) -> None:
        system = problem.system
        self.form = form
        self.scales = scales
        self.axes = tuple(axes)
        self.names = tuple(system.model.space)
        self.device = problem.device
        self._system = system
        self._constants = {Symbol(name): value for name, value in constants.items()}
        self._powers = [POWERS[system.geometry] * (name == system.radius) for name in self.names]
        self._sites: dict[Region, list[Sites]] = {}
        self._matrices: dict[tuple[Region, Symbol], Csr] = {}

        self.numbering = {state: [self._numbered(state, index) for index in range(len(axes))] for state in form.states}
        """For each state and axis, (intervals, nodes): each node's number along the axis."""
        counts = [math.prod(self.shape(state)) for state in form.states] + [1] * len(form.scalars)
        self._first = dict(zip((*form.states, *form.scalars), np.cumsum([0, *counts]).tolist(), strict=False))
        is_kept = np.full(sum(counts), system.inside is None)
        is_kept[len(is_kept) - len(form.scalars) :] = True
        for state in form.states if system.inside else ():
            cells = np.unique(np.concatenate([each.cells for each in self.sites(BODY)]), axis=0)
            is_kept[self._columns(state, [own[cells[:, a]] for a, own in enumerate(self.numbering[state])])] = True
        self.kept = np.flatnonzero(is_kept)
        self.block_of = np.repeat(np.arange(len(counts)), counts)[self.kept]
        """Each weight's index among the states and then the scalars."""
        self._whole_size = len(is_kept)

    def __len__(self) -> int:
        return len(self.kept)

    def shape(self, state: str) -> list[int]:
        return [int(each.max()) + 1 for each in self.numbering[state]]

    @property
    def has_cut_cells(self) -> bool:
        return len(self.sites(BODY)) > 1

    def nodes(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Along one axis, (intervals, nodes): their z, and their weights with the geometry's."""
        axis = self.axes[index]
        power = self._powers[index]
        half = axis.widths[:, None] / 2
        z, weights = (np.tile(each, (len(axis), 1)) for each in lobatto(axis.nodes))
        weights = weights * half * (axis.edges[:-1, None] + half * (z + 1)) ** power
        if power and axis.edges[0] == 0:
            z[0], on_axis = lobatto(axis.nodes, power)
            weights[0] = on_axis * half[0] ** (power + 1)
        return z, weights

    def sites(self, region: Region) -> list[Sites]:
        """Those of whole cells, and then any of cut cells."""
        if region not in self._sites:
            if region.kind == "lumped":
                origin = np.zeros((1, len(self.axes)))
                found = [Sites(origin.astype(int), origin, np.ones(1), origin)]
            else:
                found = self._on_cut() if region.kind == "cut" else self._in_body(region.planes)
            self._sites[region] = [each for index, each in enumerate(found) if len(each.weights) or not index]
        return self._sites[region]

    def coordinates(self, sites: Sites, nudge: np.ndarray | float = 0.0) -> dict[str, np.ndarray]:
        """Just inside their cells, so that each sees a switch on an edge from its own side."""
        z = sites.z.clip(INSET - 1, 1 - INSET) + nudge
        return {
            name: axis.edges[cells] + axis.widths[cells] * (own + 1) / 2
            for name, axis, cells, own in zip(self.names, self.axes, sites.cells.T, z.T, strict=True)
        }

    def widths(self, sites: Sites) -> np.ndarray:
        return np.column_stack([axis.widths[cells] for axis, cells in zip(self.axes, sites.cells.T, strict=True)])

    def locate(self, points: np.ndarray, within: np.ndarray) -> Sites:
        """Points, each in the cell of a neighbour that is `within` the body."""
        cells = np.column_stack([axis.interval(own) for axis, own in zip(self.axes, within.T, strict=True)])
        return self._in_cells(cells, Quadrature(points, np.ones(len(points)), np.zeros_like(points)))

    def trial(self, region: Region, jet: Symbol) -> Csr:
        """From the weights to a derivative in space at the region's sites."""
        if (region, jet) not in self._matrices:
            parts = self.sites(region)
            if ACROSS in jet.by:
                (plane,) = region.planes
                parts = self.sites(Region((plane._replace(side=1 - plane.side),)))
            matrix = sparse.vstack([self.interpolation(each, jet) for each in parts], format="csr")
            self._matrices[region, jet] = Csr(matrix, self.device)
        return self._matrices[region, jet]

    def test(self, region: Region, row: Row) -> sparse.csr_array:
        """From values at the region's sites to their integrals against each test function."""
        weights = np.concatenate([each.weights for each in self.sites(region)])
        matrix = self.trial(region, row.test).host.copy()
        matrix.data *= np.repeat(weights, np.diff(matrix.indptr))
        return sparse.csr_array(matrix.T)

    def interpolation(self, sites: Sites, jet: Symbol) -> sparse.csr_array:
        count = len(sites.weights)
        if jet.name not in self.numbering:
            values = np.ones((count, 1))
            columns = np.full((count, 1), self._first[jet.name])
        else:
            factors = [self._along(index, sites, jet.by.count(name)) for index, name in enumerate(self.names)]
            values = reduce(lambda a, b: _outer(a, b, np.multiply), [each for each, _ in factors])
            pairs = zip(self.numbering[jet.name], sites.cells.T, factors, strict=True)
            columns = self._columns(jet.name, [own[cells[:, None], nodes] for own, cells, (_, nodes) in pairs])
        starts = np.arange(count + 1) * values.shape[1]
        matrix = sparse.csr_array((values.ravel(), columns.ravel(), starts), (count, self._whole_size))
        return matrix if len(self) == self._whole_size else matrix[:, self.kept]

    def prolongation(self, finer: "Space") -> Csr:
        """To the weights of a space with the same cells and more features."""
        blocks = []
        for state in self.form.states:
            factors = []
            for index, (own, other) in enumerate(zip(self.numbering[state], finer.numbering[state], strict=True)):
                cells = np.arange(len(own)).repeat(other.shape[1])
                matrix = np.zeros((other.max() + 1, own.max() + 1))
                matrix[other.reshape(-1, 1), own[cells]] = self._features(
                    index, cells, finer.nodes(index)[0].ravel(), 0
                )
                factors.append(np.where(np.abs(matrix) > 1e-8, matrix, 0))
            blocks.append(kron(factors))
        whole = sparse.block_diag([*blocks, *[np.ones((1, 1))] * len(self.form.scalars)], format="csr")
        return Csr(sparse.csr_array(whole)[finer.kept][:, self.kept], self.device)

    @cached_property
    def shares(self) -> np.ndarray:
        """Of its state's body, for each weight whose node is in it. They are 0 for the scalars."""
        shares = []
        for state in self.form.states:
            masses, places = [], []
            for index, (axis, own) in enumerate(zip(self.axes, self.numbering[state], strict=True)):
                z, weights = self.nodes(index)
                masses.append(np.bincount(own.ravel(), weights.ravel()))
                places.append(np.zeros(len(masses[-1])))
                places[-1][own] = axis.edges[:-1, None] + axis.widths[:, None] * (z + 1) / 2
            mass = reduce(np.multiply.outer, masses)
            if self._system.inside:
                grid = np.meshgrid(*places, indexing="ij", sparse=True)
                mass = mass * holds(self._system.inside, dict(zip(self.names, grid, strict=True)))
            shares.append(mass.ravel() / (mass.sum() or 1))
        return np.concatenate([*shares, np.zeros(len(self.form.scalars))])[self.kept]

    def _numbered(self, state: str, index: int) -> np.ndarray:
        """Neighbours share the node on their edge, unless a contact lies there."""
        axis = self.axes[index]
        numbers = np.arange(len(axis))[:, None] * axis.nodes + np.arange(axis.nodes + 1)
        for contact in self._system.contacts:
            if (contact.state, contact.coordinate) == (state, self.names[index]):
                numbers[np.abs(axis.edges - contact.place).argmin() :] += 1
        return np.asarray(numbers % numbers.max() if axis.is_periodic else numbers)

    def _columns(self, state: str, numbers: Sequence[np.ndarray]) -> np.ndarray:
        shape = self.shape(state)
        strided = [own * math.prod(shape[index + 1 :]) for index, own in enumerate(numbers)]
        return np.asarray(self._first[state] + reduce(lambda a, b: _outer(a, b, np.add), strided))

    def _along(self, index: int, sites: Sites, derivative: int) -> tuple[np.ndarray, np.ndarray]:
        """One axis's features that are not zero at each site, and their nodes."""
        cells = sites.cells[:, index]
        z = sites.z[:, index]
        if not derivative and (is_node := z[:, None] == self.nodes(index)[0][cells]).any(1).all():
            return np.ones((len(z), 1)), is_node.argmax(1)[:, None]
        return self._features(index, cells, z, derivative), np.arange(self.axes[index].nodes + 1)[None]

    def _features(self, index: int, cells: np.ndarray, z: np.ndarray, derivative: int) -> np.ndarray:
        axis = self.axes[index]
        values = cardinal(lobatto(axis.nodes)[0], axis.seed, z, derivative)
        if self._powers[index] and axis.edges[0] == 0:
            values[cells == 0] = cardinal(self.nodes(index)[0][0], axis.seed, z[cells == 0], derivative)
        return np.asarray(values * (2 / axis.widths[cells, None]) ** derivative)

    def _in_body(self, planes: Sequence[Plane]) -> list[Sites]:
        whole, cut, _ = self._on_planes(planes) if planes else self._in_box
        if self._system.inside is None:
            return [whole, cut]
        return [each[holds(self._system.inside, self.coordinates(each))] for each in (whole, cut)]

    def _on_cut(self) -> list[Sites]:
        """Wherever the body is on one side only: on a curved level set, or on an edge of the mesh."""
        inside = self._system.inside
        assert inside
        candidates = [self._in_box[2]]
        straight = {symbols(test)[0].name for test in switch_tests(inside) if len(symbols(test)) == 1}
        for index, (name, axis) in enumerate(zip(self.names, self.axes, strict=True)):
            for place, side in product(axis.edges[1:-1] if name in straight else (), (0, 1)):
                for sites in self._on_planes([Plane(name, place, side)])[:2]:
                    sites.normals[:, index] = 2 * side - 1
                    candidates.append(sites)
        parts = []
        for number, sites in enumerate(candidates):
            widths = self.widths(sites)
            step = 1e3 * INSET * sites.normals * widths.min(1, keepdims=True) / widths
            before, beyond = (holds(inside, self.coordinates(sites, sign * step)) for sign in (-1, 1))
            sites.normals[beyond] *= -1
            parts.append(sites[(before != beyond) & (before | (number == 0))])
        return [Sites(*(np.concatenate([vars(each)[key] for each in parts]) for key in vars(parts[0])))]

    @cached_property
    def _in_box(self) -> tuple[Sites, Sites, Sites]:
        return self._on_planes(())

    def _on_planes(self, planes: Sequence[Plane]) -> tuple[Sites, Sites, Sites]:
        """In the whole box, or where these planes meet it: whole cells, cut cells, and the level sets in those."""
        held = {self.names.index(plane.coordinate): plane for plane in planes}
        free = [index for index in range(len(self.axes)) if index not in held]
        tables = [
            self._at(index, held[index]) if index in held else (np.arange(len(axis)), *self.nodes(index))
            for index, axis in enumerate(self.axes)
        ]
        rows = np.array(list(product(*(range(len(table[0])) for table in tables))))
        cells = np.column_stack([table[0][own] for table, own in zip(tables, rows.T, strict=True)])
        low, high = (
            np.column_stack([axis.edges[own + end] for axis, own in zip(self.axes, cells.T, strict=True)])
            for end in (0, 1)
        )
        for index, plane in held.items():
            low[:, index] = high[:, index] = plane.place
        level_sets = [self._level_set(test) for test in self.form.curved_tests if free]
        is_cut = np.any(
            [np.zeros(len(cells), dtype=bool), *(changes_sign(each(samples(low, high, free))) for each in level_sets)],
            axis=0,
        )

        nodes = np.array(list(product(*(range(table[1].shape[1]) for table in tables))))
        z, weights = (
            np.stack([table[part][rows[~is_cut, a, None], nodes[:, a]].ravel() for a, table in enumerate(tables)], 1)
            for part in (1, 2)
        )
        found = [Sites(cells[~is_cut].repeat(len(nodes), 0), z, weights.prod(1), np.zeros_like(z))]
        rules = [
            cut_quadrature(level_sets, low[cell], high[cell], free, 1 + max(axis.nodes for axis in self.axes))
            for cell in np.flatnonzero(is_cut)
        ]
        for part in (0, 1):
            rule = Quadrature.joined([each[part] for each in rules], len(self.axes))
            owners = cells[is_cut].repeat([len(each[part].weights) for each in rules], 0)
            found.append(
                self._in_cells(owners, rule._replace(weights=rule.weights * (rule.points**self._powers).prod(1)))
            )
            for index in held:
                found[-1].z[:, index] = tables[index][1][0, 0]
        return found[0], found[1], found[2]

    def _at(self, index: int, plane: Plane) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A plane as an axis of one interval and one node: its cell, its z, and the geometry's weight."""
        axis = self.axes[index]
        nearest = axis.edges[np.abs(axis.edges - plane.place).argmin()]
        place = nearest if abs(nearest - plane.place) < 1e-6 * np.ptp(axis.edges) else plane.place
        cell = np.clip(np.searchsorted(axis.edges, [place], "left" if plane.side else "right") - 1, 0, len(axis) - 1)
        z = 2 * (place - axis.edges[cell]) / axis.widths[cell] - 1
        return cell, z[:, None], np.array([[(place or 1.0) ** self._powers[index]]])

    def _in_cells(self, cells: np.ndarray, rule: Quadrature) -> Sites:
        pairs = zip(self.axes, cells.T, rule.points.T, strict=True)
        z = np.column_stack([2 * (at - axis.edges[own]) / axis.widths[own] - 1 for axis, own, at in pairs])
        return Sites(cells, z, rule.weights, rule.normals)

    def _level_set(self, test: Expression) -> LevelSet:
        def values(points: np.ndarray) -> np.ndarray:
            known = {Symbol(name): points[..., index] for index, name in enumerate(self.names)}
            return evaluate(test, {**self._constants, **known})

        return values


def _outer(one: np.ndarray, other: np.ndarray, operation: np.ufunc) -> np.ndarray:
    """Of each pair of rows."""
    return np.asarray(operation(one[:, :, None], other[:, None, :]).reshape(len(one), one.shape[1] * other.shape[1]))

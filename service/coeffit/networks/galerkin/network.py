"""`windows` in weak form: a Galerkin method on products of tanh features, whose weights are eliminated exactly.

It takes PDEs in two and three dimensions, and those in one that have shapes, contacts, integrals, waves or fronts.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from scipy.linalg.lapack import dtrtri
from torch import Tensor, nn

from coeffit.model.guards import domain_fault, outside_domain
from coeffit.networks.collocation.points import Points, drawing_grid, scatter
from coeffit.networks.collocation.statement import state_rules
from coeffit.networks.eliminated import EliminatedNetwork
from coeffit.networks.galerkin.field_conditions import FieldConditions
from coeffit.networks.galerkin.solver import GalerkinSolver
from coeffit.networks.network import Audit, Grid, Stage
from coeffit.networks.shifts import largest_shift
from coeffit.problem.problem import Problem
from coeffit.settings.check import CHECK
from coeffit.settings.galerkin import GALERKIN
from coeffit.settings.pdes import PDE
from coeffit_client.model import calculus
from coeffit_client.model.body import is_in_body
from coeffit_client.model.tree import Expression, Symbol

Place = tuple[tuple[str, float], ...]

# Unknowns that differ by less than this share are drawn to first order about one of them.
NEAR = 1e-2


class GalerkinNetwork(EliminatedNetwork[GalerkinSolver]):
    def __init__(self, solver: GalerkinSolver, unknowns: Tensor) -> None:
        super().__init__(solver, unknowns, np.full(len(unknowns), GALERKIN.fine_tolerance))
        self.problem = solver.problem
        self.conditions = FieldConditions(solver.setting)
        self.prior_factors: list[dict[str, np.ndarray]] = [{} for _ in unknowns]
        """For each element, by field: L, where L·Lᵀ is the prior covariance of its weights but the level."""
        self._drawn: dict[tuple[GalerkinSolver, int], tuple[Grid, Tensor, Tensor, Tensor]] = {}

    def constraints(self, unknowns: np.ndarray, elements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The conditions on fields alone, and then their priors."""
        rows, jacobian = self.conditions.rows(unknowns)
        for name in self.prior_factors[0]:
            columns = self.problem.unknowns.fields[name].columns
            whitening = np.zeros((len(unknowns), columns.stop - columns.start - 1, unknowns.shape[1]))
            whitening[..., columns.start + 1 : columns.stop] = [
                dtrtri(self.prior_factors[each][name], lower=1)[0] for each in elements
            ]
            rows = np.hstack([rows, np.matvec(whitening, unknowns)])
            jacobian = np.hstack([jacobian, whitening])
        return rows, jacobian

    def select(self, elements: Tensor) -> Self:
        chosen = copy.copy(self)
        # A shallow copy of a module shares the dictionary that holds its parameters.
        nn.Module.__init__(chosen)
        EliminatedNetwork.__init__(chosen, self.solver, self.unknowns[elements], self.tolerances[elements.tolist()])
        chosen.prior_factors = [self.prior_factors[each] for each in elements.tolist()]
        return chosen

    def with_fields(self, problem: Problem, unknowns: Tensor) -> Self:
        setting = self.solver.setting
        setting = replace(setting, statement=replace(state_rules(problem), outputs=setting.statement.outputs))
        return type(self)(GalerkinSolver.on(setting, self.solver.meshes, unknowns[0]), unknowns)

    def with_readings(self, problem: Problem) -> Self:
        return self.with_fields(problem, self.unknowns.clone())

    def with_solution(self, solved: Self) -> Self:
        self.unknowns.copy_(solved.unknowns)
        return self

    def integrated(self, unknowns: Tensor, sd: Tensor) -> Tensor:
        return self.forward(self.weights, unknowns).data[:, : sd.shape[1]]

    def adapt(self, stage: Stage) -> Tensor:
        """Profiles keep the answer's mesh."""
        return torch.zeros_like(stage.tolerance, dtype=torch.bool)

    def grids(self, experiment: int) -> list[Grid]:
        return [drawing_grid(self.problem, experiment)] * len(self.unknowns)

    def curves(self, experiment: int, grids: Sequence[Grid], weights: Tensor, unknowns: Tensor) -> Tensor:
        """To first order about each element's own unknowns, or about the last that were drawn, if those are near."""
        rows = []
        for own, moved in zip(self.unknowns, unknowns.unflatten(0, (len(self.unknowns), -1)), strict=True):
            grid, centre, values, jacobian = self._drawn.get((self.solver, experiment), (None, own, own, own))
            is_near = self._is_alike(own, centre)
            if not (is_near and grid is not None and all(map(np.array_equal, grid.values(), grids[0].values()))):
                centre = own.clone()
                values, jacobian = self._draw(experiment, grids[0], own[None], not torch.equal(moved, own[None]))
                if jacobian.shape[1]:
                    self._drawn.clear()
                    self._drawn[self.solver, experiment] = grids[0], centre, values, jacobian
            rows.append(values + (moved - centre)[:, : jacobian.shape[1]] @ jacobian.T)
        return torch.cat(rows).view(len(unknowns), -1, len(next(iter(grids[0].values())))).mT

    def equation_residuals(self, experiment: int, grids: Sequence[Grid]) -> Tensor:
        points = Points.of(experiment, grids[0])
        return torch.stack([self._residuals(own[None], points) for own in self.unknowns])

    def audit(self, sd: Tensor) -> list[Audit]:
        points = scatter(self.problem, PDE.audit_points, None, np.random.default_rng(0))
        parts = [points[points.experiment == index] for index in range(len(self.solver.parts))]
        squares = torch.cat([self._residuals(self.unknowns, each) for each in parts]).square()
        fault = next(filter(None, map(self._outside_domain, parts)), None) or self._too_coarse(sd[0].cpu().numpy())
        return [Audit(float(squares.nanmean().sqrt()), fault)]

    def noise_floor(self, predictions: np.ndarray) -> np.ndarray:
        """(outputs,): errors are judged against at least this much noise. In a forward solve there is no other."""
        problem = self.problem
        scales = self.solver.setting.scales
        readings = problem.readings
        values = readings.values if scales.has_data else np.nan_to_num(predictions[: len(readings)])
        extent = np.ones(len(readings))
        for index, observation in enumerate(problem.observations):
            own = values[readings.observation == index]
            # A forward solve may be asked for a few points where nothing has happened yet.
            state = observation.expression
            whole = scales.of(state) if isinstance(state, Symbol) and state.name in scales.scale else 0
            least = max(1e-3 * np.abs(own).max(), GALERKIN.least_range * whole * (not scales.has_data))
            is_relative = scales.has_data and problem.is_relative[index]
            extent[readings.observation == index] = own if is_relative else max(np.ptp(own), least) or 1.0
        return np.asarray(
            (CHECK.least_noise if scales.has_data else CHECK.forward_noise) * extent[problem.outputs.reading]
        )

    def _is_alike(self, one: Tensor, other: Tensor) -> bool:
        """A field's weights are judged together."""
        unknowns = self.problem.unknowns
        parts = [
            *(slice(i, i + 1) for i in range(unknowns.scalar_count)),
            *(f.columns for f in unknowns.fields.values()),
        ]
        gaps = (one - other).cpu().numpy()
        sizes = other.cpu().numpy()
        return all(np.linalg.norm(gaps[part]) <= NEAR * np.linalg.norm(sizes[part]) for part in parts)

    def _draw(self, experiment: int, grid: Grid, unknowns: Tensor, with_jacobian: bool) -> tuple[Tensor, Tensor]:
        statement = self.solver.setting.statement
        places: dict[Place, Points] = {}
        curves: list[tuple[Expression, Place]] = [(state, ()) for state in statement.states]
        curves += [
            (e, tuple(each.at.items()))
            for each, e in zip(self.problem.observations, statement.observations, strict=False)
        ]
        count = len(next(iter(grid.values())))
        for _, at in curves:
            places.setdefault(
                at, Points.of(experiment, {**grid, **{name: np.full(count, place) for name, place in at}})
            )
        distinct = list(dict.fromkeys(curves))
        part = self.solver.parts[experiment]
        readout = part.readout([(expression, places[at]) for expression, at in distinct], unknowns)
        solution = self.solver.solution(experiment, unknowns)
        order = [distinct.index(curve) for curve in curves]
        values = part.values(readout, solution).view(len(distinct), count)[order].flatten()
        if not with_jacobian:
            return values, values.new_zeros(len(values), 0)
        jacobian = part.jacobian(readout, solution, GALERKIN.fine_tolerance)
        return values, jacobian.view(len(distinct), count, -1)[order].flatten(0, 1)

    def _evaluate(self, unknowns: Tensor, points: Points, expressions: Sequence[Expression]) -> Tensor:
        """(points, expressions), in one experiment."""
        experiment = int(points.experiment[0])
        part = self.solver.parts[experiment]
        readout = part.readout([(expression, points) for expression in expressions], unknowns)
        return part.values(readout, self.solver.solution(experiment, unknowns)).view(len(expressions), -1).T

    def _residuals(self, unknowns: Tensor, points: Points) -> Tensor:
        """(points, equations): as written, over the root mean square of the terms that the states bring to each."""
        statement = self.solver.setting.statement
        system = self.problem.system
        equations = [self.problem.with_raw_fields(calculus.call("sub", e.left, e.right)) for e in system.equations]
        sizes = [
            calculus.add(
                *(calculus.call("abs", calculus.mul(calculus.partial(each, jet), jet)) for jet in statement.jets(each))
            )
            for each in equations
        ]
        if radius := system.radius:
            floor = 1e-3 * system.model.space[radius][1]
            points = replace(points, coordinates={**points.coordinates, radius: points.coordinates[radius].clip(floor)})
        found = self._evaluate(unknowns, points, [*equations, *sizes])
        return found[:, : len(equations)] / found[:, len(equations) :].square().nanmean(0).sqrt().clamp(min=1e-300)

    def _outside_domain(self, points: Points) -> str | None:
        setting = self.solver.setting

        def evaluate(expressions: Sequence[Expression]) -> np.ndarray:
            found = self._evaluate(self.unknowns, points, expressions).cpu().numpy()
            return found[is_in_body(self.problem.system, points.coordinates)]

        # A diffusivity that was held at 0 is checked as the argument of a root is.
        held = [self.problem.with_raw_fields(calculus.call("sqrt", each)) for each in setting.form.diffusivities]
        for expressions in (setting.statement.rules[0].expressions, held):
            is_outside = outside_domain(expressions, evaluate)
            if is_outside is not None and is_outside.any():
                first = points[is_in_body(self.problem.system, points.coordinates)][
                    np.nonzero(is_outside)[0]
                ].coordinates
                place = ", ".join(f"{name} = {values[0]:.3g}" for name, values in first.items())
                if expressions is held:
                    return f"At {place}, a diffusivity is negative, so there is no solution. Bound its parameters."
                return domain_fault(place)
        return None

    def _too_coarse(self, sd: np.ndarray) -> str | None:
        values = self.unknowns.cpu().numpy()
        has_data = self.solver.setting.scales.has_data
        (predictions,), jacobian = self.solver.predict(values, self.tolerances, with_jacobian=has_data)
        noise = np.maximum(sd * has_data, self.noise_floor(predictions))
        gap = self.solver.errors(values[0]).gaps.sum(0) / noise
        excess = float(np.sqrt(np.mean(gap**2))) / (CHECK.most_pde_gap if has_data else CHECK.most_patch_error)
        if has_data and np.isfinite(excess) and not self.problem.unknowns.fields:
            sensitivities = jacobian[0] / noise[:, None]
            shift = largest_shift(torch.as_tensor(sensitivities, device="cpu"), torch.as_tensor(gap, device="cpu"))
            excess = max(excess, shift / GALERKIN.most_shift)
        if excess <= 1:
            return None
        cause = "The solution may have a front or a corner too sharp to resolve, or may not exist."
        if np.isnan(excess):
            return f"The equations could not be solved again with more features. {cause}"
        return (
            f"Solving the equations again with more features changes the answer by {excess:.2g} times what the noise"
            f" allows. {cause}"
        )

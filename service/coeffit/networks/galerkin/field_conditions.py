"""Conditions on a field alone, such as a known conductivity along an edge, as rows of the loss."""

import numpy as np
import torch

from coeffit.networks.collocation.formula import Formula
from coeffit.networks.collocation.points import Points, box_of, scatter
from coeffit.networks.galerkin.discretisation import Setting
from coeffit.settings.galerkin import GALERKIN
from coeffit.settings.pdes import PDE
from coeffit_client.model.calculus import add, call, mul, partial
from coeffit_client.model.tree import Expression, Number, symbols


class FieldConditions:
    """Each is divided by what a change of the field's raw output by its typical size would do to it."""

    def __init__(self, setting: Setting) -> None:
        problem = setting.problem
        self._problem = problem
        fields = problem.unknowns.fields
        box = box_of(problem, 0)
        groups: dict[Expression, list[Points]] = {}
        for term in setting.form.field_conditions:
            ((name, _, side),) = term.region.planes
            miss = problem.with_raw_fields(term.rows[0].expression)
            reach = []
            for raw in (symbol for symbol in symbols(miss) if symbol.name in fields):
                size = (
                    1.0
                    if fields[raw.name].is_bounded
                    else problem.system.model.fields[raw.name].guess or setting.scales.sizes[raw.name]
                )
                size /= np.prod([np.ptp(box[by]) for by in raw.by if by in box])
                reach.append(call("abs", mul(partial(miss, raw), Number(float(size) * GALERKIN.field_condition_error))))
            points = scatter(problem, PDE.face_points, (name, side), np.random.default_rng(0))
            groups.setdefault(call("div", miss, add(*reach)), []).append(points)
        table = np.arange(len(problem.unknowns))[None]
        self._formulas = [
            Formula(setting.statement, (row,), Points.joined(parts), table) for row, parts in groups.items()
        ]

    def rows(self, unknowns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """And their Jacobian."""
        values = self._problem.tensor(unknowns)
        found = [each.derivatives(dict.fromkeys(each.jets, values.new_zeros(())), values) for each in self._formulas]
        rows = torch.cat([values[:, :0], *(each.values[..., 0] for each in found)], 1)
        jacobian = torch.cat([values[:, None][:, :0], *(each.by_unknown[:, :, 0] for each in found)], 1)
        return rows.cpu().numpy(), jacobian.cpu().numpy()

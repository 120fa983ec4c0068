"""The second network, which stands for an unknown function.

Its hidden layer, the basis, is fixed, so the raw output is linear in the output weights, which are trained with the
other unknowns. A transform of the raw output keeps the bounds everywhere.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.interpolate import CubicHermiteSpline
from torch import Tensor

from coeffit.model.splines import Splines
from coeffit.model.tanh_layer import TanhLayer
from coeffit_client.model.calculus import ONE, ZERO, add, call, differentiate, mul, substitute
from coeffit_client.model.tree import Expression, Number, Symbol, symbols

FieldBasis = TanhLayer | Splines
Domain = Mapping[str, tuple[float, float]]

# A table has this many steps for each of the reported grid, which leaves an error of about 1e-9 of the field's detail.
TABLE_STEPS = 16


class FieldForm(NamedTuple):
    """What the model itself says of a field, before data give it a domain and a basis."""

    name: str
    arguments: tuple[str, ...]
    lower: float
    upper: float

    def expression(self, by: tuple[str, ...] = ()) -> Expression:
        """The field, or a derivative of it, where the field's symbols now stand for the raw output."""
        value: Expression = Symbol(self.name)
        if math.isfinite(self.lower) and math.isfinite(self.upper):
            rise = mul(Number((self.upper - self.lower) / 2), add(ONE, call("tanh", mul(Number(0.5), value))))
            value = add(Number(self.lower), rise)
        elif math.isfinite(self.lower):
            value = add(Number(self.lower), call("exp", value))
        elif math.isfinite(self.upper):
            value = call("sub", Number(self.upper), call("exp", value))
        for argument in by:
            value = differentiate(value, partial(self._derivative, argument))
        return value

    def _derivative(self, argument: str, raw: Symbol) -> Expression:
        return raw.derived(argument) if argument in self.arguments else ZERO


def with_raw_fields(expression: Expression, fields: Iterable[FieldForm]) -> Expression:
    """The same expression, where each field's symbols now stand for its network's raw output."""
    forms = {field.name: field for field in fields}
    used = [symbol for symbol in symbols(expression) if symbol.name in forms]
    return substitute(expression, {s: forms[s.name].expression(s.by) for s in used}) if used else expression


@dataclass(frozen=True)
class Field:
    name: str
    domain: Domain
    lower: float
    upper: float
    columns: slice
    """Where its weights lie among the unknowns."""
    basis: FieldBasis

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.lower) or math.isfinite(self.upper)

    @property
    def is_inferred(self) -> bool:
        """Whether it stands for a start or a boundary that the model leaves out. Results do not show it."""
        return " " in self.name

    @property
    def form(self) -> FieldForm:
        return FieldForm(self.name, tuple(self.domain), self.lower, self.upper)

    def level(self, value: float) -> np.ndarray:
        """The weights of a constant field, moved inside the bounds if need be."""
        above, below = value - self.lower, self.upper - value
        if math.isfinite(above) and math.isfinite(below):
            share = min(max(above / (above + below), 1e-9), 0.9) if above > 0 else 0.1
            value = math.log(share / (1 - share))
        elif self.is_bounded:
            value = math.log(abs(min(above, below)) or abs(value) or 1.0)
        return np.asarray(value * np.eye(1, len(self.basis))[0])

    def features(self, points: Mapping[str, Tensor], by: tuple[str, ...] = ()) -> Tensor:
        """(..., weights): times the weights, this gives the raw output or its derivative."""
        scaled, orders, stretch = [], [], 1.0
        for argument, (low, high) in self.domain.items():
            half = (high - low) / 2
            scaled.append((points[argument] - low) / half - 1)
            orders.append(by.count(argument))
            stretch *= half ** orders[-1]
        features = self.basis.features(scaled, orders)
        return features / stretch if by else features

    def function(self, weights: Tensor, by: tuple[str, ...] = ()) -> Callable[..., float]:
        """The raw output or its derivative on plain floats, for an integrator that asks at one point after another.

        A field of one argument is read from a table of its values and slopes, in a tenth of the time.
        """

        def exact(*point: float) -> float:
            return float(self.features(dict(zip(self.domain, weights.new_tensor(point), strict=True)), by) @ weights)

        if by or len(self.domain) > 1:
            return exact
        (argument,) = self.domain
        axis = self.places(argument, self.basis.axis)
        inside = np.interp(np.arange(TABLE_STEPS * (len(axis) - 1) + 1) / TABLE_STEPS, np.arange(len(axis)), axis)
        # One more point on either side carries on the straight line that the field is there.
        points = np.pad(inside, 1, "reflect", reflect_type="odd")
        values, slopes = (
            self.features({argument: weights.new_tensor(points)}, each) @ weights for each in ((), (argument,))
        )
        table = CubicHermiteSpline(points, values.cpu().numpy(), slopes.cpu().numpy())
        return lambda at: float(table(at))

    def knots(self, argument: str) -> np.ndarray:
        """Those inside the domain. A mesh along this argument must not pass over more than a few at a time."""
        return self.places(argument, self.basis.knots[1:-1]) if argument in self.domain else np.zeros(0)

    def places(self, argument: str, scaled: np.ndarray) -> np.ndarray:
        """From [-1, 1] to the argument's own units."""
        return np.asarray(np.interp(scaled, (-1, 1), self.domain[argument]))

    def grid(self) -> dict[str, np.ndarray]:
        axes = [self.places(argument, self.basis.axis) for argument in self.domain]
        return {name: axis.ravel() for name, axis in zip(self.domain, np.meshgrid(*axes, indexing="ij"), strict=True)}


def change_of_basis(old: Field, new: Field) -> np.ndarray:
    """(new weights, old weights): the least-squares fit of each old feature at the new basis's samples."""
    if old.basis is new.basis and old.domain == new.domain:
        return np.eye(len(new.basis))
    axes = np.meshgrid(*(new.places(argument, new.basis.samples) for argument in new.domain), indexing="ij")
    points = {name: torch.as_tensor(axis.ravel(), device="cpu") for name, axis in zip(new.domain, axes, strict=True)}
    return np.asarray(torch.linalg.lstsq(new.features(points), old.features(points), driver="gels").solution.numpy())

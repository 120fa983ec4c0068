"""A population's typical values, spreads and individuals, with their error bars, as the result reports them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import chdtri, stdtrit

from coeffit.model.program import evaluate
from coeffit.problem.unknowns import Unknowns
from coeffit.results.estimates import figure
from coeffit.settings.studies import POPULATION
from coeffit.studies.population.individuals import Coordinates
from coeffit.studies.population.laplace import Laplace
from coeffit.studies.population.newton import Maximum
from coeffit_client.model.calculus import partial
from coeffit_client.model.tree import Symbol, symbols
from coeffit_client.model.wording import listed
from coeffit_client.result import Covariance, Estimate, FitWarning, Individual, LocalCovariance


class Estimates:
    """The covariance of θ is twice the inverse Hessian of the deviance.

    Maximum likelihood spends one degree of freedom of the N experiments on each mean. So variances are raised by
    N/(N - 1), and intervals take Student's t with N - 1 degrees of freedom.
    """

    def __init__(self, laplace: Laplace, found: Maximum, typical: Unknowns, coordinates: Coordinates) -> None:
        self._laplace = laplace
        self._found = found
        self._typical = typical
        self._coordinates = coordinates
        self._system = laplace.individuals.problem.system
        self._size = len(laplace.individuals.places)
        self._quantile = float(stdtrit(self._size - 1, 0.975))
        spectrum, vectors = np.linalg.eigh(found.hessian)
        # On a bound the Hessian need not be positive, and the size of its curvature is all that it gives.
        self._factor = vectors * np.sqrt(2 / np.abs(spectrum).clip(min=1e-4) * self._size / (self._size - 1))
        modes = found.modes
        self._z = modes.theta.numpy()[: laplace.count]
        self._values = coordinates.values(self._z).clip(typical.lower, typical.upper)
        self._rows = self._factor[: laplace.count] * coordinates.derivative(self._z)[:, None]
        self._spreads = laplace.spreads(modes.theta).abs().numpy()
        linear = modes.expansion.outputs[None], modes.expansion.jacobian[None]
        self._information = laplace.information(laplace.likelihood(modes.theta[None]), *linear)[0].numpy()
        self._posterior = np.linalg.inv(
            np.eye(len(self._spreads)) + self._information * np.outer(self._spreads, self._spreads)
        )
        """(experiments, varying, varying): the covariance of η."""
        self._is_zero = (1 - self._posterior.diagonal(axis1=1, axis2=2)).sum(0) < POPULATION.least_evidence

    def fields(self) -> dict[str, Any]:
        """Those of a `Result`."""
        parameters = dict(self._parameters())
        variation = dict(self._variation())
        count = self._typical.parameter_count
        unit = self._rows[:count] / np.linalg.norm(self._rows[:count], axis=1, keepdims=True)
        individuals, blocks = self._individuals()
        return {
            "warnings": tuple(self._doubts(parameters, variation)),
            "parameters": parameters,
            "variation": variation,
            "individuals": individuals,
            "derived": dict(self._derived()),
            "correlation": {
                name: dict(zip(parameters, map(figure, row), strict=True))
                for name, row in zip(parameters, (unit @ unit.T).clip(-1, 1), strict=True)
            },
            "covariance": Covariance(
                names=self._typical.names,
                estimates=self._values,
                matrix=tuple(self._rows @ self._rows.T),
                quantile=self._quantile,
                by_experiment=blocks,
            ),
        }

    def _parameters(self) -> Iterator[tuple[str, Estimate]]:
        reach = self._quantile * np.linalg.norm(self._factor[: len(self._z)], axis=1)
        ends = self._coordinates.values(np.array([self._z - reach, self._z + reach]))
        ends = ends.clip(self._typical.lower, self._typical.upper)
        is_open = reach > POPULATION.open_reach * np.where(self._coordinates.is_log, 1, 10)
        for index, name in enumerate(self._typical.names[: self._typical.parameter_count]):
            stderr = float(np.linalg.norm(self._rows[index]))
            found = Estimate(
                estimate=self._values[index], stderr=stderr, stderr_iid=stderr, interval=tuple(ends[:, index])
            )
            yield name, Estimate(estimate=found.estimate, identifiable=False) if is_open[index] else found

    def _variation(self) -> Iterator[tuple[str, Estimate]]:
        """The interval is exact for a balanced linear design, where N·(ω² + s²) has a scaled χ² distribution.

        There s² is the variance of one experiment's own estimate. It is taken here as what gives ω² its standard error.
        """
        laplace, size = self._laplace, self._size
        places = slice(laplace.count, laplace.count + len(self._spreads))
        slopes = POPULATION.spread_knee * np.cosh(self._found.modes.theta.numpy()[places])
        observed = 2 * self._spreads * slopes * np.linalg.norm(self._factor[places], axis=1) * math.sqrt(1 - 1 / size)
        scaled = self._information * self._spreads
        marginal = (self._information - scaled @ self._posterior @ scaled.mT).diagonal(axis1=1, axis2=2)
        expected = np.sqrt(2 / np.square(marginal).sum(0))
        totals = np.maximum(np.where(self._is_zero, 0, observed), expected) * math.sqrt(size / 2)
        units = laplace.individuals.coordinates[np.array(0)][np.array(laplace.varying)]
        for index, name in enumerate(self._system.model.varying):
            variance = 0.0 if self._is_zero[index] else self._spreads[index] ** 2
            total = max(totals[index], variance)
            ends = np.sqrt((variance + total * (size / chdtri(size - 1, [0.025, 0.975]) - 1)).clip(min=0))
            unit = 1.0 if units.is_log[index] else units.unit[index]
            is_known = bool(ends[1] < 10 * POPULATION.open_reach)
            stderr = unit * min(total / math.sqrt(2 * size * variance), ends[1] / 2) if variance and is_known else None
            interval = (unit * ends[0], unit * ends[1] if is_known else None)
            yield (
                name,
                Estimate(
                    estimate=unit * math.sqrt(variance),
                    stderr=stderr,
                    stderr_iid=stderr,
                    interval=interval,
                    identifiable=is_known,
                ),
            )

    def _individuals(self) -> tuple[dict[str, Individual], tuple[LocalCovariance, ...]]:
        """Their error bars include what the uncertainty of θ does to their modes."""
        individuals, varying = self._laplace.individuals, self._laplace.varying
        centre = self._found.modes.expansion.centre.numpy()
        values, slopes = (
            each(centre)[:, varying] for each in (individuals.coordinates.values, individuals.coordinates.derivative)
        )
        rows = self._found.response[..., varying].transpose(1, 2, 0) @ self._factor * slopes[..., None]
        sizes = slopes * self._spreads
        own = rows @ rows.mT + self._posterior * sizes[..., None] * sizes[:, None]
        found, blocks = {}, []
        for index, every in enumerate(individuals.names):
            names = tuple(every[place] for place in varying)
            for k, name in enumerate(names):
                found[name] = Individual(
                    estimate=values[index, k],
                    stderr=math.sqrt(own[index, k, k]),
                    shrinkage=self._posterior[index, k, k],
                )
            matrix = np.hstack([rows[index] @ self._rows.T, own[index]])
            blocks.append(LocalCovariance(names=names, estimates=values[index], matrix=tuple(matrix)))
        return found, tuple(blocks)

    def _derived(self) -> Iterator[tuple[str, Estimate]]:
        """At the typical values, to first order. One that reads a column or a label has no typical value."""
        places = {Symbol(name): index for index, name in enumerate(self._typical.names)}
        known = {symbol: self._values[index] for symbol, index in places.items()}
        for name, expression in self._system.derived.items():
            if places.keys() >= {*symbols(expression)}:
                value = float(evaluate(expression, known))
                gradient = np.array([evaluate(partial(expression, symbol), known) for symbol in places])
                stderr = float(np.linalg.norm(gradient @ self._rows))
                interval = figure(value - self._quantile * stderr), figure(value + self._quantile * stderr)
                yield (
                    name,
                    Estimate(
                        estimate=figure(value), stderr=figure(stderr), stderr_iid=figure(stderr), interval=interval
                    ),
                )

    def _doubts(self, parameters: dict[str, Estimate], variation: dict[str, Estimate]) -> Iterator[FitWarning]:
        unknown = [name for name, each in parameters.items() if not each.identifiable]
        if unknown := unknown + [f"the spread of {name}" for name, each in variation.items() if not each.identifiable]:
            message = f"The readings do not fix {listed(unknown)}. Give a known value or a prior, or observe more."
            yield FitWarning(code="unidentifiable", message=message)
        if zero := [name for name, each in variation.items() if not each.estimate and each.identifiable]:
            message = f"The readings show no variation in {listed(zero)}: the spread is 0. Take out `varies`."
            yield FitWarning(code="at_bound", message=message)
        typical = self._typical
        is_held = np.isclose(self._values, [typical.lower, typical.upper], rtol=1e-9, atol=0).sum(0)
        if held := [name for name, flag in zip(parameters, is_held, strict=False) if flag]:
            message = f"The typical value of {listed(held)} lies on its bound. Widen that, or check the model."
            yield FitWarning(code="at_bound", message=message)

"""Synthetic ODE problems with known truth, and the independent SciPy fit that the studies compare with."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.integrate import ODEintWarning, odeint
from scipy.optimize import least_squares


@dataclass(frozen=True)
class Truth:
    rates: Callable
    """(states, unknowns) -> rates. It uses only arithmetic and NumPy's functions, so CasADi can trace it too."""
    initial: Callable
    """unknowns -> states"""
    values: Mapping[str, float]
    """Parameters, and then unknown initial values."""
    columns: Mapping[str, int]
    """The state that each column observes."""
    times: np.ndarray
    positive: Sequence[str] = ()
    is_log: bool = False
    start: float = 0.0

    @property
    def vector(self) -> np.ndarray:
        return np.array(list(self.values.values()), dtype=float)

    def solve(self, unknowns: np.ndarray | None = None, rtol: float = 1e-10) -> np.ndarray:
        """(times, columns), as logarithms where the noise is lognormal."""
        p = (self.vector if unknowns is None else unknowns).tolist()
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", ODEintWarning)
            times = np.concatenate([[self.start], self.times])
            states = odeint(
                lambda y, _: self.rates(y, p), self.initial(p), times, mxstep=5000, rtol=rtol, atol=1e-3 * rtol
            )
            seen = states[1:, list(self.columns.values())]
            return np.nan_to_num(np.log(seen) if self.is_log else seen, nan=1e9).clip(-1e9, 1e9)

    def table(self, readings: np.ndarray) -> dict[str, np.ndarray]:
        values = np.exp(readings) if self.is_log else readings
        return {"t": self.times, **dict(zip(self.columns, values.T, strict=True))}

    def jacobian(self) -> np.ndarray:
        """(readings, unknowns) at the truth, by central differences."""
        steps = np.diag(1e-5 * np.where(self.vector != 0, np.abs(self.vector), 1))
        slopes = [(self.solve(self.vector + s) - self.solve(self.vector - s)).ravel() / (2 * s.sum()) for s in steps]
        return np.array(slopes).T

    def refit(self, readings: np.ndarray) -> np.ndarray:
        """Maximum likelihood from the true values, with a noise level for each column."""
        lower = [0 if name in self.positive else -np.inf for name in self.values]
        unknowns, size = self.vector, np.where(self.vector != 0, np.abs(self.vector), 1)
        for _ in range(4 if len(self.columns) > 1 else 1):
            sd = np.sqrt(np.mean((self.solve(unknowns) - readings) ** 2, 0))
            unknowns = least_squares(
                lambda p, sd=sd: ((self.solve(p) - readings) / sd).ravel(),
                unknowns,
                bounds=(lower, np.inf),
                x_scale=size,
                diff_step=1e-6,
                max_nfev=60,
            ).x
        return unknowns


def deviance(residuals: np.ndarray) -> float:
    """-2 log-likelihood of (times, columns), less a constant, with each column's noise level at its best."""
    return float(len(residuals) * np.log(np.mean(residuals**2, 0)).sum())


def spring(readings: int = 25) -> tuple[dict, Truth]:
    model = {
        "states": ["u"],
        "equations": ["m*u'' + c*u' + k*u = 0"],
        "constants": {"m": 1, "c": 0.4},
        "parameters": {"k": {"guess": 1, "min": 0}},
    }
    rates, values = lambda y, p: [y[1], -0.4 * y[1] - p[0] * y[0]], {"k": 4, "u": 1, "v": 0}
    return model, Truth(rates, lambda p: p[1:], values, {"u": 0}, np.linspace(0, 10, readings), ["k"])


def fitzhugh_nagumo() -> tuple[dict, Truth]:
    model = {
        "states": ["V", "R"],
        "equations": ["V' = c*(V - V^3/3 + R)", "R' = -(V - a + b*R)/c"],
        "parameters": {"a": {"guess": 1}, "b": {"guess": 1}, "c": {"guess": 1, "min": 0}},
    }
    return model, Truth(
        lambda y, p: [p[2] * (y[0] - y[0] ** 3 / 3 + y[1]), -(y[0] - p[0] + p[1] * y[1]) / p[2]],
        lambda p: p[3:],
        {"a": 0.2, "b": 0.2, "c": 3, "V": -1, "R": 1},
        {"V": 0},
        np.linspace(0, 20, 201),
        ["c"],
    )


def epidemic() -> tuple[dict, Truth]:
    model = {
        "states": ["S", "I"],
        "equations": ["S' = -beta*S*I/N", "I' = beta*S*I/N - gamma*I"],
        "constants": {"N": 5e6},
        "parameters": {"beta": {"min": 0}, "gamma": {"min": 0}, "I0": {"min": 0}},
        "initial": {"S": "N - I0", "I": "I0"},
        "noise": {"kind": "lognormal"},
    }
    return model, Truth(
        lambda y, p: [-p[0] * y[0] * y[1] / 5e6, p[0] * y[0] * y[1] / 5e6 - p[1] * y[1]],
        lambda p: [5e6 - p[2], p[2]],
        {"beta": 0.42, "gamma": 0.25, "I0": 20},
        {"I": 1},
        np.arange(141.0),
        ["beta", "gamma", "I0"],
        is_log=True,
    )

"""Eight synthetic ODE problems of different kinds, each with its model, its truth and one noisy data set."""

from dataclasses import dataclass

import numpy as np
from synthetic import Truth, fitzhugh_nagumo, spring

POSITIVE = {"min": 0}


@dataclass(frozen=True)
class Problem:
    model: dict
    truth: Truth
    sd: np.ndarray
    """Of each column. Every fitter is told the ratios."""
    readings: np.ndarray

    def misfit(self, fitted: np.ndarray) -> float:
        return float(np.sum(((fitted - self.readings) / self.sd) ** 2))


def noisy(model: dict, truth: Truth, sd: float | list[float], seed: int = 0) -> Problem:
    exact = truth.solve()
    noise = np.array(sd) * np.random.default_rng(seed).normal(size=exact.shape)
    return Problem(model, truth, np.broadcast_to(sd, len(truth.columns)), exact + noise)


def lorenz() -> Problem:
    model = {
        "states": ["x", "y", "z"],
        "equations": ["x' = sigma*(y - x)", "y' = x*(rho - z) - y", "z' = x*y - beta*z"],
        "parameters": {name: {"guess": 1, "min": 0} for name in ("sigma", "rho", "beta")},
        "noise": {"pooled": True},
    }
    truth = Truth(
        lambda y, p: [p[0] * (y[1] - y[0]), y[0] * (p[1] - y[2]) - y[1], y[0] * y[1] - p[2] * y[2]],
        lambda p: p[3:],
        {"sigma": 10, "rho": 28, "beta": 8 / 3, "x": -8, "y": 7, "z": 27},
        {"x": 0, "y": 1, "z": 2},
        np.linspace(0, 5, 101),
        ["sigma", "rho", "beta"],
    )
    return noisy(model, truth, 1.0)


def robertson() -> Problem:
    sd = [0.01, 5e-7, 0.01]
    model = {
        "states": ["A", "B", "C"],
        "equations": ["A' = -k1*A + k3*B*C", "B' = k1*A - k3*B*C - k2*B^2", "C' = k2*B^2"],
        "parameters": {name: {"guess": guess, "min": 0} for name, guess in (("k1", 1), ("k2", 1e6), ("k3", 1e3))},
        "time": {"start": 0},
        "initial": {"A": 1, "B": 0, "C": 0},
        "observe": {name: {"of": name, "noise": {"sd": level}} for name, level in zip("ABC", sd, strict=True)},
    }

    def rates(y, p):
        made, lost = p[0] * y[0] - p[2] * y[1] * y[2], p[1] * y[1] ** 2
        return [-made, made - lost, lost]

    values = {"k1": 0.04, "k2": 3e7, "k3": 1e4}
    truth = Truth(rates, lambda p: [1, 0, 0], values, {"A": 0, "B": 1, "C": 2}, np.logspace(-4, 4, 41), list(values))
    return noisy(model, truth, sd)


def long_ringing() -> Problem:
    model = {"states": ["x"], "equations": ["x'' + c*x' + k*x = 0"], "parameters": {"k": {}, "c": {}}}
    values, times = {"k": 900, "c": 0.6, "x": 1, "v": 0}, np.linspace(0, 10, 1001)
    return noisy(
        model, Truth(lambda y, p: [y[1], -p[1] * y[1] - p[0] * y[0]], lambda p: p[2:], values, {"x": 0}, times), 0.02
    )


def lynx_hare() -> Problem:
    values = {"alpha": 0.48, "beta": 0.025, "gamma": 0.93, "delta": 0.028, "H": 35, "L": 3.9}
    model = {
        "states": ["H", "L"],
        "equations": ["H' = (alpha - beta*L)*H", "L' = (delta*H - gamma)*L"],
        "parameters": dict.fromkeys(list(values)[:4], POSITIVE),
        "noise": {"pooled": True},
    }
    truth = Truth(
        lambda y, p: [(p[0] - p[1] * y[1]) * y[0], (p[3] * y[0] - p[2]) * y[1]],
        lambda p: p[4:],
        values,
        {"H": 0, "L": 1},
        np.arange(21.0),
        list(values)[:4],
    )
    return noisy(model, truth, 4.0)


def pinene() -> Problem:
    values, states = {"k1": 5.9e-5, "k2": 3e-5, "k3": 2e-5, "k4": 2.7e-4, "k5": 4e-5}, ["a", "b", "c", "d", "e"]
    model = {
        "states": states,
        "equations": [
            "a' = -(k1 + k2)*a",
            "b' = k1*a",
            "c' = k2*a - (k3 + k4)*c + k5*e",
            "d' = k3*c",
            "e' = k4*c - k5*e",
        ],
        "parameters": dict.fromkeys(values, POSITIVE),
        "time": {"start": 0},
        "initial": dict(zip(states, [100, 0, 0, 0, 0], strict=True)),
        "noise": {"pooled": True},
    }

    def rates(y, p):
        dimerising = p[3] * y[2] - p[4] * y[4]
        return [-(p[0] + p[1]) * y[0], p[0] * y[0], p[1] * y[0] - p[2] * y[2] - dimerising, p[2] * y[2], dimerising]

    columns, times = {name: index for index, name in enumerate(states)}, np.geomspace(1200, 36000, 8)
    return noisy(model, Truth(rates, lambda p: [100, 0, 0, 0, 0], values, columns, times, list(values)), 0.7)


def pendulum() -> Problem:
    model = {"states": ["a"], "equations": ["a'' = w2*sin(a) - c*a'"], "parameters": {"w2": POSITIVE, "c": POSITIVE}}
    truth = Truth(
        lambda y, p: [y[1], p[0] * np.sin(y[0]) - p[1] * y[1]],
        lambda p: p[2:],
        {"w2": 64, "c": 0.055, "a": 1.5, "v": 1.8},
        {"a": 0},
        np.linspace(0, 55, 5501),
        ["w2", "c"],
    )
    return noisy(model, truth, 0.028)


PROBLEMS = {
    "spring": lambda: noisy(*spring(), 0.05),
    "fitzhugh-nagumo": lambda: noisy(*fitzhugh_nagumo(), 0.2),
    "lorenz": lorenz,
    "robertson": robertson,
    "long-ringing": long_ringing,
    "lynx-hare": lynx_hare,
    "pinene": pinene,
    "pendulum": pendulum,
}

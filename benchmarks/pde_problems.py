"""Synthetic PDE problems with known answers, from closed forms or a fine method-of-lines solve."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy import exp, pi, sin
from scipy.integrate import solve_ivp
from scipy.interpolate import RectBivariateSpline


@dataclass
class Case:
    model: dict
    points: dict
    exact: Callable
    """The state at points."""
    noise: float
    truth: dict = field(default_factory=dict)
    """A number for each parameter, and a function of the grid for each field."""
    scored: tuple = (-np.inf, np.inf)
    """The range of a field's arguments over which it is scored."""

    def data(self, seed=0):
        values = self.exact(**self.points)
        return {**self.points, "u": values + self.noise * np.random.default_rng(seed).normal(size=values.shape)}

    def field_score(self, name, found):
        """The relative error, and the share of points at which the band holds the truth."""
        inside = np.all([(axis >= self.scored[0]) & (axis <= self.scored[1]) for axis in found.grid.values()], axis=0)
        true = self.truth[name](**found.grid)
        error = np.linalg.norm((found.estimate - true)[inside]) / np.linalg.norm(true[inside])
        return error, np.mean(((found.lower <= true) & (true <= found.upper))[inside])


def grid(**axes):
    return dict(zip(axes, (axis.ravel() for axis in np.meshgrid(*axes.values(), indexing="ij")), strict=True))


def scattered(count, **box):
    random = np.random.default_rng(1)
    return {name: random.uniform(*ends, count) for name, ends in box.items()}


def pde(equation, space, initial=None, boundary=(), **keys):
    start = {"time": {"start": 0}, "initial": {"u": initial}} if initial is not None else {}
    return {"states": ["u"], "equations": [equation], "space": space, "boundary": list(boundary), **start, **keys}


def held(value, at="all"):
    return {"at": at, "holds": f"u = {value}"}


def warmed_rod(diffusivity):
    """A rod on [0, 1] whose left end rises from 0 to 1, for a diffusivity of x and u."""
    x, t = np.linspace(0, 1, 401), 4 * np.linspace(0, 1, 201) ** 2

    def whole(time, inner):
        return np.concatenate([[1 - exp(-10 * time)], inner, [0]])

    def rates(time, inner):
        u = whole(time, inner)
        return np.diff(diffusivity((x[1:] + x[:-1]) / 2, (u[1:] + u[:-1]) / 2) * np.diff(u)) / x[1] ** 2

    solved = solve_ivp(rates, (0, 4), np.zeros(399), "LSODA", t, lband=1, uband=1, rtol=1e-8, atol=1e-10)
    surface = RectBivariateSpline(t, x, [whole(*pair) for pair in zip(t, solved.y.T, strict=True)])
    return lambda t, x: surface.ev(t, x)


def rod_with_field(argument, diffusivity):
    ends = [held("1 - exp(-10*t)", {"x": 0}), held(0, {"x": 1})]
    model = pde("u_t = diff(D*u_x, x)", {"x": [0, 1]}, 0, ends, fields={"D": {"of": [argument], "min": 0}})
    exact = warmed_rod(lambda x, u: diffusivity(**{argument: x if argument == "x" else u}))
    points = grid(t=np.linspace(0.1, 4, 40), x=np.linspace(0.1, 0.9, 9))
    return Case(model, points, exact, 0.01, {"D": diffusivity}, (0.1, 0.9))


def cooling_bar(t, x):
    return sum(4 / (pi * n) * sin(n * pi * x) * exp(-0.08 * (n * pi) ** 2 * t) for n in range(1, 200, 2))


def quench(names, points):
    box = {name: [0, 1] for name in names}
    model = pde("u_t = D*laplacian(u)", box, 1, [held(0)], parameters={"D": {"min": 0}})
    return Case(model, points, lambda t, **at: np.prod([cooling_bar(t, x) for x in at.values()], 0), 0.005, {"D": 0.08})


def sine_mode(names):
    box, profile = {name: [0, 1] for name in names}, "*".join(f"sin(pi*{name})" for name in names)
    model = pde("u_t = D*laplacian(u)", box, profile, [held(0)], parameters={"D": {"min": 0}})

    def exact(t, **at):
        return exp(-0.05 * len(at) * pi**2 * t) * np.prod([sin(pi * x) for x in at.values()], 0)

    return Case(model, scattered(1500, t=(0, 1), **box), exact, 0.02, {"D": 0.05})


def burgers():
    """A shock forms from -sin(πx). The exact solution is Cole and Hopf's, and the model is told no condition."""
    viscosity, (nodes, weights) = 0.01 / pi, np.polynomial.hermite.hermgauss(100)

    def exact(t, x):
        origin = x[:, None] - np.sqrt(4 * viscosity * t)[:, None] * nodes
        kernel = weights * exp(-np.cos(pi * origin) / (2 * pi * viscosity))
        return -(sin(pi * origin) * kernel).sum(1) / kernel.sum(1)

    model = pde("u_t + a*u*u_x = nu*u_xx", {"x": [-1, 1]}, parameters={"a": {}, "nu": {"min": 0}})
    return Case(model, scattered(2000, t=(0, 1), x=(-1, 1)), exact, 0.006, {"a": 1, "nu": viscosity})


def fisher_front(duration):
    front = "1/(1 + exp((x - 5*t/sqrt(6))/sqrt(6)))^2"
    parameters = {"D": {"min": 0}, "r": {"min": 0}}
    model = pde("u_t = D*u_xx + r*u*(1 - u)", {"x": [-10, 60]}, front, [held(front)], parameters=parameters)
    points = grid(t=np.linspace(0.25, duration, 30), x=np.linspace(-5, 2 * duration, 8))
    return Case(model, points, lambda t, x: (1 + exp(x / 6**0.5 - 5 * t / 6)) ** -2.0, 0.02, {"D": 1, "r": 1})


def soil():
    """Ten days of daily and weekly waves at four depths, with neither end nor the start given."""

    def exact(t, x):
        waves = ((5, 2 * pi / 24), (2, 2 * pi / 168))
        return 12 + sum(a * exp(-x * (w / 50) ** 0.5) * sin(w * t - x * (w / 50) ** 0.5) for a, w in waves)

    model = pde("u_t = D*u_xx", {"x": [5, 30]}, parameters={"D": {"min": 0}})
    return Case(model, grid(t=np.arange(0, 240, 0.5), x=[5.0, 10, 20, 30]), exact, 0.05, {"D": 25})


def plate_field():
    """A source that makes exp(-t)·sin(πx)·sin(πy) the solution where the conductivity is 2 + sin(πx)·sin(πy)."""
    define = {"s": "sin(pi*x)*sin(pi*y)", "f": "-exp(-t)*(s + div((2 + s)*grad(s)))"}
    box, edge = {"x": [-1, 1], "y": [-1, 1]}, [{"at": "all", "holds": "a = 2"}]
    fields = {"a": {"of": ["x", "y"], "min": 0}}
    model = pde("u_t = div(a*grad(u)) + f", box, None, edge, define=define, fields=fields)
    truth = {"a": lambda x, y: 2 + sin(pi * x) * sin(pi * y)}
    return Case(
        model, scattered(2500, t=(0, 1), **box), lambda t, x, y: exp(-t) * sin(pi * x) * sin(pi * y), 0.1, truth
    )


FITS = {
    "heat-field": lambda: rod_with_field("x", lambda x: 0.05 * (1 + 0.6 * sin(2 * pi * x))),
    "moisture": lambda: rod_with_field("u", lambda u: 0.02 * exp(1.5 * u)),
    "quench": lambda: quench("x", grid(t=np.linspace(0.02, 2, 100), x=[0.1, 0.3, 0.5])),
    "fisher": lambda: fisher_front(6),
    "burgers": burgers,
    "soil": soil,
    "quench-2d": lambda: quench("xy", scattered(800, t=(0.02, 1), x=(0, 1), y=(0, 1))),
    "field-2d": plate_field,
    "heat-3d": lambda: sine_mode("xyz"),
}
FORWARD = {
    **{f"heat-{len(names)}d": lambda names=names: sine_mode(names) for names in ("x", "xy", "xyz")},
    **{name: FITS[name] for name in ("quench", "quench-2d")},
    "fisher": lambda: fisher_front(15),
}

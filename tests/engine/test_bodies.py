"""PDEs that only the weak form takes, against closed forms from the textbooks. All readings are synthetic."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
from numpy import cos, exp, log, pi, sin, sqrt
from scipy.linalg import expm
from scipy.optimize import brentq, least_squares
from scipy.special import i0, i0e, i1e, j0, j1, jn_zeros

import coeffit
from coeffit_client.errors import InputError
from coeffit_client.prepare import fit_request
from truth import noisy

SQUARE = {"x": [0, 1], "y": [0, 1]}
CENTRED = {"x": [-1, 1], "y": [-1, 1]}
START = {"time": {"start": 0}}
ODD = np.arange(1, 400, 2)[:, None]


@dataclass
class Case:
    model: dict
    points: dict
    exact: object
    truth: dict
    noise: float = 0.003
    bounds: dict = field(default_factory=dict)

    @property
    def whole(self):
        parameters = {name: self.bounds.get(name, {"min": 0}) for name in self.truth}
        return {"states": ["u"], "parameters": parameters, **self.model}

    def at(self, values):
        return self.exact(**self.points, **dict(zip(self.truth, values, strict=True)))


def scattered(count, keep=None, **box):
    random = np.random.default_rng(0)
    points = {name: random.uniform(*ends, count) for name, ends in box.items()}
    return {name: values[keep(**points)] for name, values in points.items()} if keep else points


def holds(text, **at):
    return {"at": at or "all", "holds": text}


def cut(text):
    return {"at": "cut", "holds": text}


def disc_cooling(t, x, y, D):
    roots = jn_zeros(0, 200)[:, None]
    return (2 * j0(roots * np.hypot(x, y) / 0.9) / (roots * j1(roots)) * exp(-D * (roots / 0.9) ** 2 * t)).sum(0)


def inclusion(x, y, k):
    """Maxwell's cylinder of conductivity k, in a uniform gradient."""
    share = (1 - k) / (1 + k)
    return np.where(x**2 + y**2 < 0.16, x * (1 + share), x * (1 + share * 0.16 / (x**2 + y**2)))


def barenblatt(t, x, D):
    scaled = (1 + D * t) ** (-1 / 3)
    return scaled * (1 - (x * scaled) ** 2 / 6).clip(0)


def coupled(t, x, y, D, r):
    matrix = np.array([[-2 * pi**2 * D - r, 0], [r, -2 * pi**2 * 0.02]])
    return np.array([expm(matrix * each)[1, 0] for each in t]) * sin(pi * x) * sin(pi * y)


def stirred_bath(t, D):
    """Crank, The Mathematics of Diffusion, section 4.3.5, with a bath of the sheet's own capacity."""
    roots = np.array([brentq(lambda q: sin(q) + q * cos(q), (n + 0.5) * pi, (n + 1) * pi) for n in range(200)])[:, None]
    return 0.5 + (2 / (2 + roots**2) * exp(-D * roots**2 * t)).sum(0)


def slow_thermocouple(t, D, lag):
    rate = 2 * pi**2 * D
    return (exp(-rate * t) - exp(-t / lag)) / (1 - rate * lag)


def two_layers(x, y, k, s):
    """The mode cos(πy) through a wall at x = s, with a conductivity of 1 before it and k after."""
    ratio = np.tanh(pi * (1 - s)) / k
    at_wall = 1 / (np.cosh(pi * s) + np.sinh(pi * s) / ratio)
    before = at_wall * (np.cosh(pi * (s - x)) + np.sinh(pi * (s - x)) / ratio)
    return cos(pi * y) * np.where(x < s, before, at_wall * np.sinh(pi * (1 - x)) / np.sinh(pi * (1 - s)))


def with_contact(x, y, R):
    """The same mode, with one conductivity and a contact at x = 0.4."""
    beyond, flux = np.sinh(0.6 * pi), 2 * pi * np.cosh(0.6 * pi)

    def before(x):
        return (beyond + R * flux) * np.cosh(pi * (0.4 - x)) + flux / (2 * pi) * np.sinh(pi * (0.4 - x))

    return cos(pi * y) * np.where(x < 0.4, before(x), np.sinh(pi * (1 - x))) / before(0)


CASES = {
    "a pipe's wall, held on both curved edges": Case(
        {
            "space": CENTRED,
            "inside": "0.04 < x^2 + y^2 < 0.81",
            "equations": ["laplacian(u) + q = 0"],
            "boundary": [cut("u = where(x^2 + y^2 < 0.25, inner, 0)")],
        },
        scattered(120, lambda x, y: abs(np.hypot(x, y) - 0.55) < 0.35, **CENTRED),
        lambda x, y, q, inner: (
            q * (0.81 - x**2 - y**2) / 4 + (inner - q * 0.77 / 4) * log((x**2 + y**2) / 0.81) / log(0.04 / 0.81)
        ),
        {"q": 3.0, "inner": 1.0},
    ),
    "a quenched disc": Case(
        {
            **START,
            "space": CENTRED,
            "inside": "x^2 + y^2 < 0.81",
            "equations": ["u_t = D*laplacian(u)"],
            "initial": {"u": 1},
            "boundary": [cut("u = 0")],
        },
        scattered(150, lambda t, x, y: np.hypot(x, y) < 0.9, t=(0.1, 1), **CENTRED),
        disc_cooling,
        {"D": 0.2},
        0.01,
    ),
    "a notch with a film": Case(
        {
            "space": SQUARE,
            "inside": "not (x > 0.6 and y > 0.3)",
            "equations": ["laplacian(u) = 2*u"],
            "boundary": [holds("u = exp(x + y)"), cut("u_n = h*(u - exp(x + y)/2)")],
        },
        scattered(60, lambda x, y: (x < 0.6) | (y < 0.3), **SQUARE),
        lambda x, y: exp(x + y),
        {},
    ),
    "a round inclusion": Case(
        {
            "space": CENTRED,
            "equations": ["div(where(x^2 + y^2 < 0.16, k, 1)*grad(u)) = 0"],
            "boundary": [holds("u = x*(1 + (1 - k)/(1 + k)*0.16/(x^2 + y^2))")],
        },
        scattered(80, **CENTRED),
        inclusion,
        {"k": 3.0},
        0.02,
    ),
    "a conductivity that rises with temperature": Case(
        {
            "space": SQUARE,
            "equations": ["div((1 + b*u)*grad(u)) = 0"],
            "boundary": [holds("u + b*u^2/2 = sin(pi*y)*sinh(pi*x)/3")],
        },
        scattered(60, **SQUARE),
        lambda x, y, b: (sqrt(1 + 2 * b * sin(pi * y) * np.sinh(pi * x) / 3) - 1) / b,
        {"b": 2.0},
    ),
    "Fisher's front, at an angle": Case(
        {
            **START,
            "space": {"x": [-5, 10], "y": [0, 6]},
            "define": {"front": "1/(1 + exp((0.8*x + 0.6*y)*sqrt(r/6/D) - 5*r*t/6))^2"},
            "equations": ["u_t = D*laplacian(u) + r*u*(1 - u)"],
            "initial": {"u": "front"},
            "boundary": [holds("u = front")],
        },
        scattered(150, t=(0, 3), x=(-5, 10), y=(0, 6)),
        lambda t, x, y, D, r: (1 + exp((0.8 * x + 0.6 * y) * sqrt(r / 6 / D) - 5 * r * t / 6)) ** -2.0,
        {"D": 0.7, "r": 1.2},
        0.01,
    ),
    "the porous medium": Case(
        {
            **START,
            "space": {"x": [0, 6]},
            "equations": ["u_t = diff(D*u*u_x, x)"],
            "initial": {"u": "max(1 - x^2/6, 0)"},
            "boundary": [holds("u_x = 0")],
        },
        scattered(200, t=(0, 4), x=(0, 6)),
        barenblatt,
        {"D": 1.5},
    ),
    "a hidden reactant": Case(
        {
            **START,
            "states": ["a", "u"],
            "space": SQUARE,
            "equations": ["u_t = 0.02*laplacian(u) + r*a", "a_t = D*laplacian(a) - r*a"],
            "initial": {"a": "sin(pi*x)*sin(pi*y)", "u": 0},
            "boundary": [holds("u = 0"), holds("a = 0")],
        },
        scattered(100, t=(0, 2), **SQUARE),
        coupled,
        {"D": 0.05, "r": 2.0},
    ),
    "a drum": Case(
        {
            **START,
            "space": SQUARE,
            "equations": ["u_tt + g*u_t = c^2*laplacian(u)"],
            "initial": {"u": 0, "u'": "sin(pi*x)*sin(2*pi*y)"},
            "boundary": [holds("u = 0")],
        },
        scattered(300, t=(0, 2), **SQUARE),
        lambda t, x, y, c, g: (
            exp(-g * t / 2) * np.sinc(sqrt(5 * (pi * c) ** 2 - g**2 / 4) * t / pi) * t * sin(pi * x) * sin(2 * pi * y)
        ),
        {"c": 1.3, "g": 0.6},
    ),
    "a drift around a ring": Case(
        {
            **START,
            "space": SQUARE,
            "equations": ["u_t + v*u_x = D*laplacian(u)"],
            "initial": {"u": "sin(2*pi*x)*cos(pi*y)"},
            "boundary": [{"periodic": "x"}, holds("u_n = 0")],
        },
        scattered(150, t=(0, 1), **SQUARE),
        lambda t, x, y, v, D: exp(-5 * pi**2 * D * t) * sin(2 * pi * (x - v * t)) * cos(pi * y),
        {"v": 0.7, "D": 0.02},
    ),
    "a rod with a heated rim, in r and z": Case(
        {
            "space": {"z": [0, 2], "r": [0, 1]},
            "geometry": "cylinder",
            "equations": ["laplacian(u) = 0"],
            "boundary": [holds("u = 0", z=0), holds("u = 0", z=2), holds("u_r = h*(sin(pi*z/2) - u)", r=1)],
        },
        scattered(50, z=(0, 2), r=(0, 1)),
        lambda z, r, h: h * i0(pi * r / 2) * sin(pi * z / 2) / exp(pi / 2) / (h * i0e(pi / 2) + pi / 2 * i1e(pi / 2)),
        {"h": 2.0},
    ),
    "a wall at an unknown depth": Case(
        {
            "space": SQUARE,
            "equations": ["div(where(x < s, 1, k)*grad(u)) = 0"],
            "boundary": [
                holds("u = cos(pi*y)", x=0),
                holds("u = 0", x=1),
                holds("u_y = 0", y=0),
                holds("u_y = 0", y=1),
            ],
        },
        scattered(80, **SQUARE),
        two_layers,
        {"k": 0.2, "s": 0.35},
        0.001,
    ),
    "a contact across a plate": Case(
        {
            "space": SQUARE,
            "equations": ["-div(2*grad(u))/7 = 0"],
            "boundary": [
                holds("u = cos(pi*y)", x=0),
                holds("u = 0", x=1),
                holds("u_y = 0", y=0),
                holds("u_y = 0", y=1),
            ],
            "contacts": [{"at": {"x": 0.4}, "state": "u", "resistance": "R"}],
        },
        scattered(60, **SQUARE),
        with_contact,
        {"R": 0.1},
    ),
    "the uptake of a ball": Case(
        {
            **START,
            "states": ["c"],
            "space": {"r": [0, 2]},
            "geometry": "sphere",
            "equations": ["c_t = D*laplacian(c)"],
            "initial": {"c": 0},
            "boundary": [holds("c = 1")],
            "observe": {"u": "integral(c)"},
        },
        {"t": np.linspace(0, 3, 40)},
        lambda t, D: (
            (t > 0)
            * 32
            * pi
            / 3
            * (1 - 6 * (exp(-D * ((ODD + 1) * pi / 4) ** 2 * t) / ((ODD + 1) * pi / 2) ** 2).sum(0))
        ),
        {"D": 0.3},
        0.1,
    ),
    "a bleached spot": Case(
        {
            **START,
            "states": ["c"],
            "space": {"r": [0, 12]},
            "geometry": "cylinder",
            "equations": ["c_t = D*laplacian(c)"],
            "initial": {"c": "where(r < 1, 0, 1)"},
            "boundary": [holds("c = 1")],
            "observe": {"u": "mean(c, r < 1)"},
        },
        {"t": np.linspace(0.05, 4, 60)},
        lambda t, D: i0e(1 / (2 * D * t)) + i1e(1 / (2 * D * t)),
        {"D": 0.6},
    ),
    "a stirred bath": Case(
        {
            **START,
            "states": ["c", "u"],
            "lumped": ["u"],
            "space": {"x": [0, 1]},
            "equations": ["c_t = D*c_xx", "u' = -D*at(c_x, x, 1)"],
            "initial": {"c": 0, "u": 1},
            "boundary": [holds("c_x = 0", x=0), holds("c = u", x=1)],
            "observe": {"u": "u"},
        },
        {"t": np.linspace(0.02, 2, 50)},
        stirred_bath,
        {"D": 0.4},
        0.001,
    ),
    "a slow thermocouple": Case(
        {
            **START,
            "states": ["T", "u"],
            "lumped": ["u"],
            "space": SQUARE,
            "equations": ["lag*u' = at(T, x, 0.5, y, 0.5) - u", "T_t = D*laplacian(T)"],
            "initial": {"T": "sin(pi*x)*sin(pi*y)", "u": 0},
            "boundary": [holds("T = 0")],
            "observe": {"u": "u"},
        },
        {"t": np.linspace(0, 3, 50)},
        slow_thermocouple,
        {"D": 0.05, "lag": 0.2},
    ),
    "the heat through a face": Case(
        {
            **START,
            "states": ["T"],
            "space": SQUARE,
            "equations": ["T_t = D*laplacian(T)"],
            "initial": {"T": "sin(pi*x)*sin(pi*y)"},
            "boundary": [holds("T = 0")],
            "observe": {"u": "integral(at(D*T_x, x, 0))"},
        },
        {"t": np.linspace(0.1, 2, 30)},
        lambda t, D: 2 * D * exp(-2 * pi**2 * D * t),
        {"D": 0.05},
        0.001,
    ),
}
CASES["a notch with a film"].model["constants"] = {"h": 2}
FITTED = [name for name, case in CASES.items() if case.truth]


@pytest.mark.parametrize("name", FITTED)
def test_a_fit_with_no_guesses_is_the_least_squares_fit_of_the_closed_form(name):
    case = CASES[name]
    readings = noisy(case.at(case.truth.values()), case.noise)
    expected = least_squares(lambda values: case.at(values) - readings, list(case.truth.values()), jac="3-point")
    variance = 2 * expected.cost / (len(readings) - len(case.truth))
    errors = sqrt(variance * np.diag(np.linalg.inv(expected.jac.T @ expected.jac)))
    fit = coeffit.fit(case.whole, {**case.points, "u": readings}, seeds=3)
    assert (fit.verdict, fit.provenance.network) == ("ok", "windows"), fit.warnings
    for found, estimate, error in zip(fit.parameters.values(), expected.x, errors, strict=True):
        assert found.estimate == pytest.approx(estimate, abs=0.2 * error)
        assert found.stderr_iid == pytest.approx(error, rel=0.05)


@pytest.mark.parametrize("name", [name for name in CASES if name != "a round inclusion"])
def test_a_forward_solve_is_the_closed_form(name):
    case = CASES[name]
    exact = case.at(case.truth.values())
    solved = coeffit.simulate(case.whole, case.points, values=case.truth)
    assert solved.verdict == "ok", solved.warnings
    error = (
        solved.trajectories[0].observed["u"].estimate
        - exact[np.argsort(case.points.get("t", 0 * exact), kind="stable")]
    )
    assert sqrt(np.mean(error**2)) < 5e-4 * np.ptp(exact)


PLATE = CASES["a pipe's wall, held on both curved edges"]
ROD = CASES["a stirred bath"].whole
LAYERS = CASES["a contact across a plate"].whole


@pytest.mark.parametrize(
    ("model", "changes", "words"),
    [
        (PLATE.whole, {"inside": "x^2 + y^2 < -1"}, "the body is empty"),
        (PLATE.whole, {"inside": "x > q"}, "coordinates and numbers only"),
        (PLATE.whole, {"inside": None}, "nothing is cut"),
        (PLATE.whole, {"observe": {"u": {"of": "u", "at": {"x": 0, "y": 0.1}}}}, "x = 0, y = 0.1 is in a hole"),
        (PLATE.whole, {"inside": "0.3 < x^2 + y^2 < 0.81"}, "its position is in a hole"),
        (PLATE.whole, {"boundary": [], "parameters": ["q"]}, "nothing says what holds for u on the edge"),
        (PLATE.whole, {"equations": ["laplacian(u) + q*step(u) = 0"]}, "switches on a state"),
        (PLATE.whole, {"equations": ["laplacian(u) + q*u_n = 0"]}, "only a condition"),
        (PLATE.whole, {"observe": {"u": "at(u, x, 0.5)"}}, "is not one value"),
        (PLATE.whole, {"units": {"Q": "W"}}, "Did you mean `q`"),
        (LAYERS, {"contacts": [{"at": {"x": 1.4}, "state": "u", "resistance": "R"}]}, "x = 1.4 is outside the box"),
        (LAYERS, {"contacts": [{"at": {"x": 1}, "state": "u", "resistance": "R"}]}, "is a face"),
        (LAYERS, {"equations": ["2*laplacian(u) = 0"]}, "a contact needs the flux of u"),
        (ROD, {"equations": ["c_t = D*c_xx", "u' = -D*c_x"]}, "take the other states with at"),
        (ROD, {"lumped": ["b"]}, "is not a state"),
    ],
)
def test_a_model_that_makes_no_sense_is_refused_by_name(model, changes, words):
    points = CASES["a contact across a plate"].points if model is LAYERS else PLATE.points
    with pytest.raises(InputError, match=words):
        coeffit.fit({**model, **changes}, {**points, "u": points["x"]})


def test_a_mesh_too_large_for_the_memory_is_refused_with_what_to_coarsen():
    stripes = " + ".join(f"step(sin(200*{name}))" for name in "xyz")
    model = {"states": ["u"], "space": {**SQUARE, "z": [0, 1]}, "equations": [f"laplacian(u) + {stripes} = 0"]}
    with pytest.raises(InputError, match=r"in x by .* too many for the memory\. Coarsen"):
        coeffit.simulate({**model, "boundary": [holds("u = 0")]}, {"x": [0.5], "y": [0.5], "z": [0.5]})


def test_a_prediction_is_empty_in_a_hole_and_has_the_band_of_the_closed_form():
    fit = coeffit.fit(PLATE.whole, {**PLATE.points, "u": noisy(PLATE.at([3, 1]), 0.01)}, seeds=1)
    band = coeffit.predict(fit, {"x": [0.0, 0.5], "y": [0.1, 0.0]}).trajectories[0].states["u"]
    gradient = np.array([PLATE.exact(0.5, 0, *unit) for unit in np.eye(2)])
    reach = fit.covariance.quantile * sqrt(gradient @ np.array(fit.covariance.matrix) @ gradient)
    assert np.isnan(band.estimate[0])
    assert band.upper[1] - band.estimate[1] == pytest.approx(reach, rel=0.01)
    assert {"map", "sensors"} <= coeffit.plots(fit).keys()


@pytest.mark.parametrize("width", [0.05, 0.012, 0.002])
def test_a_narrow_source_gives_its_whole_heat(width):
    source = f"exp(-((x - 0.31)^2 + (y - 0.57)^2)/{width}^2)/(pi*{width}^2)"
    model = {**START, "states": ["u"], "space": SQUARE, "equations": [f"u_t = laplacian(u) + {source}"]}
    model |= {"initial": {"u": 0}, "boundary": [holds("u_n = 0")], "observe": {"heat": "integral(u)"}}
    (found,) = coeffit.simulate(model, {"t": [0.5, 1]}).trajectories
    assert found.observed["heat"].estimate == pytest.approx([0.5, 1], rel=1e-3)


def test_a_boundary_that_is_left_out_is_inferred_from_the_readings():
    points = scattered(200, **SQUARE)
    readings = noisy(
        exp(0.6 * points["x"] + 0.8 * points["y"]) * cos(points["x"] * 0.8 - 0.6 * points["y"]) + 2 * points["x"] ** 2,
        0.003,
    )
    model = {"states": ["u"], "space": SQUARE, "equations": ["laplacian(u) = q"], "parameters": ["q"]}
    fit = coeffit.fit(model, {**points, "u": readings}, seeds=2)
    assert (fit.verdict, fit.provenance.network, fit.fields) == ("ok", "windows", {})
    assert fit.parameters["q"].estimate == pytest.approx(4, abs=3 * fit.parameters["q"].stderr)
    assert fit.parameters["q"].stderr < 0.05


def test_experiments_with_their_own_inputs_and_rates_share_a_fit():
    model = {**START, "states": ["u"], "space": SQUARE, "inputs": ["q"], "initial": {"u": 0}}
    model |= {"equations": ["u_t = D*laplacian(u) + g*q*sin(pi*x)*sin(pi*y)"], "boundary": [holds("u = 0")]}
    model |= {
        "parameters": {"D": {"min": 0, "per_experiment": True}, "g": {}},
        "observe": {"u": {"of": "u", "at": {"x": 0.5, "y": 0.5}}},
    }
    t = np.linspace(0, 3, 61)

    def ramp(rate):
        return 2 * (t / rate - (1 - exp(-rate * t)) / rate**2)

    tables = {
        name: {"t": t, "q": t, "u": noisy(ramp(2 * pi**2 * D), 1e-3, seed)}
        for seed, (name, D) in enumerate({"a": 0.05, "b": 0.2}.items())
    }
    fit = coeffit.fit(model, tables, seeds=2)
    for found, truth in zip(fit.parameters.values(), (0.05, 0.2, 2), strict=True):
        assert found.estimate == pytest.approx(truth, abs=3 * found.stderr)
        assert found.stderr < 0.01 * truth


def test_a_product_that_alone_is_fixed_is_called_unidentifiable():
    case = CASES["a rod with a heated rim, in r and z"]
    rim = holds("k*u_r = h*(sin(pi*z/2) - u)", r=1)
    model = {
        **case.whole,
        "boundary": [*case.model["boundary"][:2], rim],
        "parameters": {"k": {"min": 0}, "h": {"min": 0}},
    }
    fit = coeffit.fit(model, {**case.points, "u": noisy(case.at([2]), 0.003)}, seeds=2)
    assert [each.identifiable for each in fit.parameters.values()] == [False, False]
    assert fit.parameters["h"].estimate / fit.parameters["k"].estimate == pytest.approx(2, rel=0.03)


def test_a_hole_in_three_dimensions():
    space = {**CENTRED, "z": [0, 1]}
    model = {"states": ["u"], "space": space, "inside": "x^2 + y^2 > 0.16", "equations": ["laplacian(u) = 0"]}
    model |= {"boundary": [holds("u = z + x*(1 + 0.16/(x^2 + y^2))"), cut("u_n = 0")]}
    points = scattered(60, lambda x, y, z: x**2 + y**2 > 0.16, **space)
    (found,) = coeffit.simulate(model, points).trajectories
    exact = points["z"] + points["x"] * (1 + 0.16 / (points["x"] ** 2 + points["y"] ** 2))
    assert found.states["u"].estimate == pytest.approx(exact, abs=3e-3)


def test_a_level_that_nothing_fixes_is_said():
    model = {"states": ["p"], "space": SQUARE, "equations": ["laplacian(p) = q"], "parameters": ["q"]}
    data = {"x": [0.1, 0.4, 0.7], "y": [0.2, 0.9, 0.5], "v": [1.0, 2, 3]}
    assert "Nothing fixes the level of p" in fit_request({**model, "observe": {"v": "-p_x"}}, data).bind().notes[-1]
    assert "level" not in str(fit_request({**model, "observe": {"v": "p"}}, data).bind().notes)


def test_a_tiny_disc_acts_as_a_point_source():
    model = {"states": ["u"], "space": SQUARE, "boundary": [holds("u = 0")]}
    model |= {"equations": ["laplacian(u) + where((x - 0.43)^2 + (y - 0.52)^2 < 1e-5, 1/(pi*1e-5), 0) = 0"]}
    x = np.array([0.2, 0.5])
    n = pi * np.arange(1, 60)[:, None]
    green = (2 * sin(n * x) * sin(n * 0.43) * np.sinh(n * 0.3) * np.sinh(n * 0.48) / (n * np.sinh(n))).sum(0)
    (found,) = coeffit.simulate(model, {"x": x, "y": [0.3, 0.3]}).trajectories
    # A forward solve holds to 0.1% of the range, which is 0.8 at the disc.
    assert found.states["u"].estimate == pytest.approx(green, abs=8e-4)


def test_the_weak_form_keeps_to_one_thread_since_a_batched_lu_can_hang_on_more(monkeypatch):
    threads, factor = [], torch.linalg.lu_factor_ex
    monkeypatch.setattr(torch.linalg, "lu_factor_ex", lambda a: threads.append(torch.get_num_threads()) or factor(a))
    model = {"states": ["u"], "space": SQUARE, "boundary": [holds("u = 0")], "time": {"start": 0}, "initial": {"u": 0}}
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        coeffit.simulate(
            model | {"equations": ["u_t = (1 + x*y*t)*laplacian(u) + 1"]}, {"t": [1], "x": [0.5], "y": [0.5]}
        )
    finally:
        torch.set_num_threads(before)
    assert set(threads) == {1}

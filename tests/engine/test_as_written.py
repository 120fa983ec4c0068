"""Models that a ramp, a guard or a coarse mesh could change, against closed forms. The readings are synthetic."""

import numpy as np
import pytest
import torch
from numpy import exp, pi, sin
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.special import erf

import coeffit
from coeffit.choice import solve_forward
from coeffit.networks.collocation.start import start_fit
from coeffit.networks.mlp.network import MlpNetwork
from coeffit.networks.patches.network import PatchNetwork
from coeffit.optimise.afresh import contradiction
from coeffit.problem.problem import pose
from coeffit.problem.watch import Watch
from coeffit_client.dataset.bind import bind
from coeffit_client.model.load import load_model
from coeffit_client.tables.read import read_table
from pde_truth import POSITIVE, SENSORS, STEPPED_ROD, grid, pde, stepped_rod
from truth import assert_matches, noisy, reference

T = np.linspace(0, 10, 41)
LATE = np.maximum(T - 5, 0)
HELD = [("all", "u = 0")]


def ode(*equations, initial, **keys):
    return {"states": list(initial), "equations": list(equations), "initial": initial, "time": {"start": 0}, **keys}


def solve(model, points, state="y", **options):
    solved = coeffit.simulate(model, points, **options)
    assert solved.verdict == "ok", solved.warnings
    return solved.trajectories[0].states[state].estimate


def fault(model, points, **options):
    solved = coeffit.simulate(model, points, **options)
    assert solved.verdict == "failed"
    return solved.warnings[0].message


def check(model, data, column, solution, truth, sd):
    values = noisy(solution(*truth.values()), sd)
    result = coeffit.fit({**model, "parameters": dict.fromkeys(truth, POSITIVE)}, {**data, column: values}, seeds=2)
    is_read = np.isfinite(values)
    found = reference(lambda p: (solution(*p) - values)[is_read], list(truth.values()))
    assert_matches(result, list(truth), *found[:2], within=0.2)
    return result


@pytest.mark.parametrize(
    "pulse",
    [
        "exp(-((t - c)/1e-4)^2)/(1e-4*sqrt(pi))",
        "where(abs(t - 4.33) < 1e-4, 5e3, 0)",
        "where(abs(t - c) < 1e-3, 500, 0)",
        "2500*(tanh((t - 4.3299)/2e-5) - tanh((t - 4.3301)/2e-5))",
        "spike(t)",
    ],
)
def test_a_short_pulse_is_not_stepped_over(pulse):
    spike = {"x": [0, 4.3299, 4.33, 4.3301, 10], "y": [0, 0, 1e4, 0, 0]}
    model = ode(f"y' = {pulse} - y*c/4.33", initial={"y": 0}, parameters={"c": {}}, tables={"spike": spike})
    assert solve(model, {"t": T}, values={"c": 4.33}) == pytest.approx(exp(4.33 - T) * (T > 4.33), abs=1e-5)


def test_the_size_of_a_short_pulse_is_fitted():
    model = ode("y' = A*exp(-((t - 4.33)/1e-4)^2)/(1e-4*sqrt(pi)) - k*y", initial={"y": 1})
    check(
        model, {"t": T}, "y", lambda a, k: exp(-k * T) * (1 + a * exp(4.33 * k) * (T > 4.33)), {"A": 1, "k": 0.3}, 0.01
    )


@pytest.mark.parametrize(("rate", "start"), [("where(a > 0, 1, 0)", 0), ("where(a > 20, 1, 0)", 20), ("sign(a)", 0)])
def test_a_state_that_rests_on_a_threshold_takes_the_branch_that_was_written(rate, start):
    model = ode("a' = step(t - 5)", f"y' = {rate}", initial={"a": start, "y": 0})
    assert solve(model, {"t": T}) == pytest.approx(LATE, abs=1e-4)


def test_a_solution_may_slide_along_a_switch():
    model = ode("y' = where(y < 2, 1, 0) - 0.2*y", initial={"y": 0})
    assert solve(model, {"t": T}) == pytest.approx(np.minimum(5 * (1 - exp(-0.2 * T)), 2), abs=1e-4)


def test_a_ramp_that_hides_a_low_threshold_is_found_out():
    assert "another curve" in fault(ode("y' = where(y < 1e-7, 1, 2)*y", initial={"y": 1e-8}), {"t": T})


@pytest.mark.parametrize(
    "model",
    [
        ode("y' = -0.1*(y - 20)^1.25", initial={"y": 5}),
        ode("a' = -1", "y' = log(a)", initial={"a": 5, "y": 0}),
        ode("y' = -1", initial={"y": 5}, observe={"z": "sqrt(y)"}),
    ],
)
def test_a_root_of_a_negative_number_is_not_taken_for_zero(model):
    assert "of a negative number" in fault(model, {"t": T})


@pytest.mark.parametrize("root", ["sqrt(max(5 - t, 0))", "where(t < 5, sqrt(5 - t), 0)"])
def test_a_root_may_be_guarded_by_hand(root):
    exact = (5**1.5 - np.maximum(5 - T, 0) ** 1.5) / 1.5
    assert solve(ode(f"y' = {root}", initial={"y": 0}), {"t": T}) == pytest.approx(exact, abs=1e-5)


def test_a_ripple_that_is_squared_is_not_averaged_away():
    """Projected on the windows, it leaves the curve within 15% of the noise, and still moves the gain."""
    count = 8000
    t = np.arange(count) * 10 / count
    current = 1 + 0.05 * (-1) ** np.arange(count) + 0.3 * sin(t)

    def solution(k, gain):
        kept = exp(-k * t[1])
        return np.where(np.arange(count) % 2, np.nan, lfilter([0, gain * (1 - kept) / k], [1, -kept], current**2))

    model = ode("y' = A*I^2 - k*y", initial={"y": 0}, inputs={"I": {"between": "hold"}})
    check(model, {"t": t, "I": current}, "y", solution, {"k": 1, "A": 1}, 0.02)


def test_a_pde_does_not_miss_a_source_that_is_small_both_ways():
    points = grid(t=[1, 2.0], x=[0.2, 0.5])
    n = np.arange(1, 40)[:, None]
    t, x = points.values()
    modes = 2 * sin(n * pi * 0.43) * sin(n * pi * x) * exp(-((n * pi) ** 2) * (0.1 * (t - 0.83) + 0.01**2 / 4))
    source = "exp(-((t - 0.83)/1e-3)^2 - ((x - 0.43)/0.01)^2)/(1e-5*pi)"
    model = pde(f"u_t = 0.1*u_xx + {source}", {"u": 0}, HELD)
    assert solve(model, points, "u") == pytest.approx(modes.sum(0), abs=2e-3)


def test_a_pde_does_not_miss_a_spike_in_a_log():
    t = np.arange(2001) / 1000
    model = pde("u_t = 0.1*u_xx + q*sin(pi*x)", {"u": 0}, HELD, inputs={"q": {"between": "linear"}})
    exact = exp(-0.1 * pi**2 * (t - 0.777)) * np.heaviside(np.arange(2001) - 777, 0.5)
    assert solve(model, {"t": t, "x": 0 * t + 0.5, "q": 1e3 * (np.arange(2001) == 777)}, "u") == pytest.approx(
        exact, abs=2e-3
    )


def test_a_narrow_slug_is_followed_as_it_thins_out():
    points = grid(t=[0.5, 2], x=np.linspace(-1, 1, 5))
    reach = np.sqrt(0.4 * points["t"])
    exact = (erf((points["x"] - 0.129) / reach) - erf((points["x"] - 0.131) / reach)) / 2
    model = pde("u_t = 0.1*u_xx", {"u": "where(abs(x - 0.13) < 1e-3, 1, 0)"}, HELD, {"x": [-4, 4]})
    assert solve(model, points, "u") == pytest.approx(exact, abs=1e-3 * exact.max())


def test_the_perceptron_fails_on_a_source_too_small_for_it():
    source = "20*sin(pi*x)*sin(pi*y) + where((x - 0.43)^2 + (y - 0.52)^2 < 1e-5, 3e4, 0)"
    model = pde(f"laplacian(u) + {source} = 0", None, HELD, {"x": [0, 1], "y": [0, 1]})
    assert "x = 0.43, y = 0.52 is too narrow" in fault(model, grid(x=[0.2, 0.5], y=[0.3]), network="mlp")


def bath(t, diffusivity, partition):
    """Crank's plane sheet of depth 1 in a stirred bath of depth 2: what is left in the bath."""
    ratio = 2 / partition
    roots = [brentq(lambda q: sin(q) + ratio * q * np.cos(q), (n - 0.5) * pi, n * pi) for n in range(1, 60)]
    return ratio / (1 + ratio) + sum(
        2 * ratio / (1 + ratio + (ratio * q) ** 2) * exp(-diffusivity * q * q * t) for q in roots
    )


BATH = pde(
    "u_t = D*u_xx",
    {"u": "where(x <= 0, K, 0)"},
    [(0, "2*u_t/K = D*u_x"), (1, "u_x = 0")],
    parameters={"D": POSITIVE, "K": POSITIVE},
    observe={"bath": {"of": "u/K", "at": {"x": 0}}},
)


def test_a_bath_starts_full_beside_an_empty_sheet():
    """The start on the face lay on no node, so the fit shrank K until no equation held, and a prediction drew zero."""
    data = {"t": T[1:]}
    result = check(BATH, data, "bath", lambda d, k: bath(T[1:], d, k), {"D": 0.1, "K": 2}, 0.003)
    exact = bath(T[1:], *(found.estimate for found in result.parameters.values()))
    assert coeffit.predict(result, data).trajectories[0].observed["bath"].estimate == pytest.approx(exact, abs=1e-4)


def test_a_bath_on_the_far_face_of_a_layered_sheet():
    """The far layer is half a plain sheet squeezed to half its depth, with the same capacity and resistance."""
    equation = "where(x < -0.5, 2, 1)*u_t = diff(where(x < -0.5, 0.05, 0.1)*u_x, x)"
    ends = [(0, "u_t = -0.1*u_x"), (-0.75, "u_x = 0")]
    model = pde(equation, {"u": "where(x >= 0, 2, 0)"}, ends, {"x": [-0.75, 0]})
    assert solve(model, {"t": T[1:], "x": 0 * T[1:]}, "u") == pytest.approx(2 * bath(T[1:], 0.1, 2), abs=2e-4)


def test_a_start_that_a_network_cannot_hold_fails():
    model = pde("u_tt = u_xx", {"u": "where(x <= 0, 1, 0)", "u_t": 0}, [(0, "u_tt = u_x"), (1, "u = 0")])
    assert "cannot hold the start" in fault(model, grid(t=[0.5], x=[0.2]))


@pytest.mark.parametrize("build", [PatchNetwork, MlpNetwork])
def test_curves_that_the_estimates_do_not_give_are_contradicted(build):
    data = {**SENSORS, "u": stepped_rod(**SENSORS)}
    problem = pose(bind(load_model(STEPPED_ROD), (read_table(data),)), torch.device("cpu"))
    network = start_fit(build, problem, [np.random.default_rng(0)]).network
    assert "another curve" in contradiction(network, problem.tensor(np.full((1, 120), 0.01)), Watch())


def test_a_gap_far_under_the_noise_is_contradicted_if_it_would_move_an_estimate():
    data = {**SENSORS, "u": stepped_rod(**SENSORS)}
    problem = pose(bind(load_model(STEPPED_ROD), (read_table(data),)), torch.device("cpu"))
    solved = solve_forward("windows", problem, problem.tensor([[0.05]]), np.random.default_rng(0), Watch())
    network = start_fit(PatchNetwork, problem, [np.random.default_rng(0)]).network
    network.start_from(solved)
    sd = problem.tensor(np.full((1, 120), 0.01))
    network.unknowns.fill_(0.05)
    assert contradiction(network, sd, Watch()) is None
    network.unknowns.fill_(0.0507)
    assert "would move an estimate" in contradiction(network, sd, Watch())


@pytest.mark.parametrize(("diffusivity", "is_front"), [("max(u - 0.5, 0)", True), ("1 + u^2", False)])
def test_the_perceptron_is_not_trusted_where_the_diffusivity_vanishes(diffusivity, is_front):
    model = {**STEPPED_ROD, "equations": [f"u_t = D*diff(({diffusivity})*u_x, x)"]}
    problem = pose(
        bind(load_model(model), (read_table({**SENSORS, "u": stepped_rod(**SENSORS)}),)), torch.device("cpu")
    )
    network = start_fit(MlpNetwork, problem, [np.random.default_rng(0)]).network
    network.weights *= 3
    assert ("front with a corner" in network.find_fault(problem.tensor(np.full(120, 1e-3)))) == is_front

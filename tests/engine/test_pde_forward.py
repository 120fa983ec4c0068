import numpy as np
import pytest

import coeffit
from coeffit_client.errors import InputError
from pde_truth import STEPPED_ROD, grid, pde, sine_mode, sine_model, stepped_rod
from truth import ringing

TIMES = np.linspace(0, 1, 5)


def solve(model, points, **options):
    solved = coeffit.simulate(model, points, **options)
    assert solved.verdict == "ok"
    return solved.trajectories[0].states["u"].estimate


@pytest.mark.parametrize(("names", "error"), [("x", 1e-4), ("xy", 1e-2), ("xyz", 1e-2)])
def test_the_heat_equation(names, error):
    points = grid(t=TIMES, **dict.fromkeys(names, np.linspace(0, 1, 5)))
    assert solve(sine_model(names), points, values={"D": 0.05}) == pytest.approx(sine_mode(**points), abs=error)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_perceptron_does_not_collapse_to_zero(seed):
    model = {"states": ["u"], "equations": ["u'' + 0.4*u' + 4*u = 0"], "initial": {"u": 1, "u'": 0}}
    t = np.linspace(0, 10, 101)
    assert solve(model, {"t": t}, network="mlp", seed=seed) == pytest.approx(ringing(t), abs=1e-3)


def test_the_perceptron_follows_growth_from_a_small_seed():
    model, t = {"states": ["u"], "equations": ["u' = u*(1 - u)"], "initial": {"u": 0.01}}, np.linspace(0, 12, 25)
    assert solve(model, {"t": t}, network="mlp") == pytest.approx(1 / (1 + 99 * np.exp(-t)), abs=1e-3)


def test_a_front_that_runs_into_an_unstable_state():
    """Errors ahead of it grow by e¹⁵, which once hid a wrong solution from both the solver and its audit."""
    front = "1/(1 + exp((x - 5*t/sqrt(6))/sqrt(6)))^2"
    model = pde("u_t = u_xx + u*(1 - u)", {"u": front}, [("all", f"u = {front}")], {"x": [-10, 60]})
    points = grid(t=15 * TIMES, x=np.linspace(-10, 60, 36))
    assert solve(model, points) == pytest.approx(
        (1 + np.exp(points["x"] / 6**0.5 - 5 * points["t"] / 6)) ** -2, abs=1e-3
    )


def test_states_come_back_at_the_places_asked_for_and_not_at_a_sensor():
    points, model = grid(t=TIMES, x=[0.1, 0.4]), {**STEPPED_ROD, "observe": {"far": {"of": "u", "at": {"x": 0.9}}}}
    assert solve(model, points, values={"D": 0.05}) == pytest.approx(stepped_rod(**points), abs=1e-3)


def test_a_solution_that_blows_up_fails():
    model = pde("u_t = 0.01*u_xx + u^2", {"u": 1}, [("all", "u_x = 0")])
    solved = coeffit.simulate(model, grid(t=2 * TIMES, x=[0.5]))
    assert solved.verdict == "failed"
    assert "past 50%" in solved.warnings[0].message


@pytest.mark.parametrize(("key", "words"), [("initial", "initial.u"), ("boundary", "take 2 conditions along x")])
def test_what_only_a_fit_can_infer_is_asked_for(key, words):
    model = {name: value for name, value in STEPPED_ROD.items() if name != key}
    with pytest.raises(InputError, match=words):
        coeffit.simulate(model, grid(t=TIMES, x=[0.5]), values={"D": 0.05})

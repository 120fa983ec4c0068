import numpy as np
import pytest
import torch
from numpy import pi, sin

import coeffit
from coeffit.networks.patches.network import PatchNetwork
from coeffit_client.errors import InputError
from pde_truth import POSITIVE, SENSORS, STEPPED_ROD, grid, pde, scattered, sine_mode, sine_model, stepped_rod
from truth import DECAY, SPRING, assert_matches, noisy, reference, ringing, spring_data

SQUARE = {"x": [0, 1], "y": [0, 1]}


def test_an_ode_gets_the_estimate_and_error_bar_of_its_closed_form():
    data = spring_data()
    result = coeffit.fit(SPRING, data, network="mlp", seeds=1)
    estimates, errors = reference(lambda p: ringing(data["t"], *p) - data["u"], [4, 1, 0])[:2]
    assert result.verdict == "ok"
    assert_matches(result, ["k"], estimates[:1], errors[:1], within=0.1)


def test_the_perceptron_fits_two_dimensions():
    points = scattered(200, t=(0, 1), **SQUARE)
    values = noisy(sine_mode(**points), 0.01)
    result = coeffit.fit(sine_model("xy"), {**points, "u": values}, seeds=1, network="mlp")
    (estimate,), (error,) = reference(lambda p: sine_mode(diffusivity=p[0], **points) - values, [0.05])[:2]
    assert (result.verdict, result.provenance.network) == ("ok", "mlp")
    assert result.parameters["D"].estimate == pytest.approx(estimate, abs=0.3 * error)
    assert 0.95 < result.parameters["D"].stderr / error < 1.25


def test_a_condition_on_a_field_is_no_evidence_that_it_is_flat():
    """Counted as evidence, `a = 2` on the edge once flattened the whole field, with a thin band around it."""
    model = pde("div(a*grad(u)) = f", None, [("all", "a = 2"), ("all", "u = x + y")], SQUARE)
    model["define"] = {"f": "div((2 + sin(pi*x)*sin(pi*y))*grad(x + y))"}
    model["fields"] = {"a": {"of": ["x", "y"], **POSITIVE}}
    points = scattered(150, **SQUARE)
    found = coeffit.fit(model, {**points, "u": noisy(points["x"] + points["y"], 0.004)}, seeds=1).fields["a"]
    true = 2 + sin(pi * found.grid["x"]) * sin(pi * found.grid["y"])
    assert np.linalg.norm(found.estimate - true) < 0.03 * np.linalg.norm(true)


@pytest.mark.parametrize("network", ["windows", "mlp"])
def test_a_pde_fit_repeats_and_takes_its_device_from_the_problem(network):
    data = {**SENSORS, "u": noisy(stepped_rod(**SENSORS), 0.02)}
    first = coeffit.fit(STEPPED_ROD, data, network=network, seeds=1, device="cpu")
    with torch.device("meta"):
        again = coeffit.fit(STEPPED_ROD, data, network=network, seeds=1, device="cpu")
        predicted = coeffit.predict(again, data, device="cpu")
    assert again.parameters == first.parameters
    assert first.parameters["D"].estimate == pytest.approx(0.05, rel=0.03)
    assert predicted.trajectories[0].states["u"].estimate == pytest.approx(stepped_rod(**SENSORS), abs=0.01)


def test_a_network_refuses_what_it_cannot_draw():
    plate = {**sine_model("xy"), "equations": ["u_t = -D*laplacian(laplacian(u))"]}
    with pytest.raises(InputError, match="more than second order"):
        coeffit.fit(plate, scattered(9, t=(0, 1), u=(0, 1), **SQUARE), network="windows")
    dosed = {**DECAY, "events": [{"at": 0.5, "add": {"y": 1}}]}
    with pytest.raises(InputError, match="cannot jump"):
        coeffit.fit(dosed, scattered(9, t=(0, 1), y=(0, 1)), network="mlp")


def test_the_perceptron_stands_in_with_warnings_where_patches_fail(monkeypatch):
    monkeypatch.setattr(PatchNetwork, "find_fault", lambda *_: "The patches are made to fail.")
    points = grid(t=np.linspace(0.1, 1, 10), x=np.linspace(0.1, 0.9, 5))
    data = {**points, "u": noisy(np.sin(np.pi * points["x"]) * np.exp(-0.1 * np.pi**2 * points["t"]), 0.02)}
    result = coeffit.fit(sine_model("x"), data, seeds=1)
    assert (result.verdict, result.provenance.network) == ("caution", "mlp")
    assert [warning.code for warning in result.warnings] == ["search_incomplete", "relaxed_physics"]
    assert result.parameters["D"].estimate == pytest.approx(0.1, abs=3 * result.parameters["D"].stderr)


def test_the_band_is_that_of_the_closed_form():
    t = np.linspace(0, 5, 20)
    data = {"t": t, "y": noisy(np.exp(-0.3 * t), 0.01)}
    (drawn,) = coeffit.fit({**DECAY, "noise": {"sd": 0.01}}, data, network="mlp", seeds=1).trajectories

    def slopes(at):
        return np.array([-at, np.ones_like(at)]) * np.exp(-0.3 * at)

    along = slopes(drawn.grid["t"])
    reach = 1.96 * 0.01 * np.sqrt(np.sum(along * np.linalg.solve(slopes(t) @ slopes(t).T, along), 0))
    assert drawn.states["y"].upper - drawn.states["y"].estimate == pytest.approx(reach, rel=0.1)

"""Fields that are monotone or made of steps, and fields of two coordinates. All readings are synthetic."""

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid

import coeffit
from coeffit_client.errors import InputError
from truth import noisy

T = np.linspace(0, 10, 120)
FINE = np.linspace(0, 10, 20_001)


def decay(rate, shape, noise=0.01, **bounds):
    model = {"states": ["y"], "equations": ["y' = -k(t)*y"], "fields": {"k": {"of": ["t"], "shape": shape, **bounds}}}
    exact = 5 * np.exp(-np.interp(T, FINE, cumulative_trapezoid(rate(FINE), FINE, initial=0)))
    return coeffit.fit(model, {"t": T, "y": noisy(exact, noise)}, seeds=2)


def coverage(field, truth):
    (grid,) = field.grid.values()
    even = np.linspace(grid[0], grid[-1], 500)
    return np.mean(
        (np.interp(even, grid, field.lower) <= truth(even)) & (truth(even) <= np.interp(even, grid, field.upper))
    )


def test_steps_come_out_as_jumps_whose_band_holds_both_sides():
    def rate(t):
        return np.select([t < 3.1, t < 6.4], [0.05, 0.4], 0.15)

    fit = decay(rate, "steps", min=0)
    assert fit.verdict == "ok"
    truth = {"k_level1": 0.05, "k_place1": 3.1, "k_level2": 0.4, "k_place2": 6.4, "k_level3": 0.15}
    assert list(fit.parameters) == list(truth)
    for name, found in fit.parameters.items():
        assert found.estimate == pytest.approx(truth[name], abs=3 * found.stderr)
    field = fit.fields["k"]
    assert len(np.unique(field.estimate)) == 3
    at_jump = np.abs(field.grid["t"] - fit.parameters["k_place1"].estimate).argmin()
    assert field.lower[at_jump] < 0.051 < 0.39 < field.upper[at_jump]
    assert coeffit.predict(fit, grid={"t": T}).trajectories[0].states["y"].estimate == pytest.approx(
        fit.residuals[0].fitted, abs=2e-3
    )


def test_a_constant_has_no_jump_and_a_ramp_is_not_passed_off_as_steps():
    assert list(decay(lambda t: 0.2 + 0 * t, "steps", min=0).parameters) == ["k_level1"]
    assert decay(lambda t: 0.03 * t, "steps", noise=0.003).warnings[0].code == "unresolved_field"


def test_layers_of_unknown_number_are_found_in_a_rod():
    x = np.linspace(0.02, 0.98, 40)
    model = {"states": ["u"], "space": {"x": [0, 1]}, "equations": ["diff(k*u_x, x) = 0"]}
    model |= {"boundary": [{"at": 0, "holds": "u = 0"}, {"at": 1, "holds": "k*u_x = 1"}]}
    model |= {"fields": {"k": {"of": ["x"], "min": 0, "shape": "steps"}}}
    fit = coeffit.fit(model, {"x": x, "u": noisy(np.where(x < 0.37, x / 2, 0.185 + 2 * (x - 0.37)), 0.002)}, seeds=2)
    assert [each.estimate for each in fit.parameters.values()] == pytest.approx([2, 0.37, 0.5], rel=0.02)


@pytest.mark.parametrize(
    ("shape", "sign", "bounds"), [("increasing", 1, {"min": 0}), ("decreasing", -1, {}), ("increasing", 1, {"max": 1})]
)
def test_a_monotone_field_is_monotone_in_what_it_predicts_too(shape, sign, bounds):
    def rate(t):
        return 0.2 + sign * 0.12 * np.tanh(2 * (t - 4))

    fit = decay(rate, shape, **bounds)
    field = fit.fields["k"]
    assert fit.verdict != "failed"
    assert np.abs(field.estimate - rate(field.grid["t"])).mean() < 0.006
    assert coverage(field, rate) > 0.85
    implied = -np.diff(np.log(fit.residuals[0].fitted)) / T[1]
    assert (sign * np.diff(implied)).min() > -1e-4


def test_readings_that_contradict_the_shape_are_not_ok():
    assert decay(lambda t: 0.2 + 0.1 * np.sin(t), "increasing", min=0).verdict != "ok"


def test_a_shape_needs_one_argument_and_steps_need_a_place():
    model = {"states": ["u"], "space": {"x": [0, 1]}, "equations": ["u_t = diff(D*u_x, x)"]}
    data = {"t": T, "x": T / 10, "u": T}
    with pytest.raises(InputError, match="one argument"):
        coeffit.fit({**model, "fields": {"D": {"of": ["x", "t"], "shape": "steps"}}}, data)
    with pytest.raises(InputError, match="with a jump in D"):
        coeffit.fit({**model, "fields": {"D": {"of": ["u"], "shape": "steps"}}}, data)


def test_a_field_of_two_coordinates_and_its_noise_do_not_depend_on_the_seed():
    """With K = exp(x·y), the flow down a head that is level along y is not, unless a source makes up for it."""
    x, y = (axis.ravel() for axis in np.meshgrid(*[np.linspace(0.06, 0.94, 9)] * 2))
    model = {"states": ["h"], "space": {"x": [0, 1], "y": [0, 1]}, "fields": {"K": {"of": ["x", "y"], "min": 0}}}
    model |= {"equations": ["div(K*grad(h)) = y*exp(x*y)"]}
    faces = [({"x": 0}, "K*h_x = 1"), ({"x": 1}, "h = 1"), ({"y": 0}, "h_y = 0"), ({"y": 1}, "h_y = 0")]
    model |= {"boundary": [{"at": at, "holds": holds} for at, holds in faces]}
    one, other = (coeffit.fit(model, {"x": x, "y": y, "h": noisy(x, 0.002)}, seed=seed, seeds=2) for seed in (0, 1))
    field = one.fields["K"]
    truth = np.exp(field.grid["x"] * field.grid["y"])
    assert (one.verdict, one.noise["h"].sd) == ("ok", pytest.approx(0.002, rel=0.2))
    assert np.median(np.abs(field.estimate / truth - 1)) < 0.02
    assert np.mean((field.lower <= truth) & (truth <= field.upper)) > 0.85
    assert np.abs(other.fields["K"].estimate - field.estimate).max() < 0.1 * (field.upper - field.lower).min()

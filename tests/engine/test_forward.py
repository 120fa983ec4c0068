import numpy as np
import pytest

import coeffit
from coeffit_client.errors import InputError
from truth import COOLING, DECAY, SPRING, cooling, integrate, noisy, ringing

T = np.linspace(0, 10, 101)
KNOWN_SPRING = {**SPRING, "initial": {"u": 1, "u'": 0}}


@pytest.mark.parametrize("seed", range(20))
def test_a_spring_is_solved_to_a_millionth(seed):
    solved = coeffit.simulate(KNOWN_SPRING, grid={"t": T}, values={"k": 4}, seed=seed, network="windows")
    assert solved.trajectories[0].states["u"].estimate == pytest.approx(ringing(T), abs=1e-6)


def test_a_stiff_relaxation_oscillation():
    model = {"states": ["x"], "equations": ["x'' = 30*(1 - x^2)*x' - x"], "initial": {"x": 2, "x'": 0}}
    exact = integrate(lambda _, y: [y[1], 30 * (1 - y[0] ** 2) * y[1] - y[0]], [2, 0], 4 * T, method="LSODA")[0]
    assert coeffit.simulate(model, grid={"t": 4 * T}).trajectories[0].states["x"].estimate == pytest.approx(
        exact, abs=1e-5
    )


def test_a_solution_that_blows_up_fails_and_says_when():
    solved = coeffit.simulate({"states": ["u"], "equations": ["u' = u^2"], "initial": {"u": 0.5}}, grid={"t": T})
    assert solved.verdict == "failed"
    assert "t = 2" in solved.warnings[0].message


def test_trial_noise_has_the_level_asked_for_and_follows_the_seed():
    t = np.linspace(0, 10, 2000)
    first, again, other = (
        coeffit.simulate(KNOWN_SPRING, grid={"t": t}, values={"k": 4}, noise=0.1, seed=s).readings["u"]
        for s in (1, 1, 2)
    )
    assert np.std(first - ringing(t)) == pytest.approx(0.1, rel=0.06)
    assert (first == again).all()
    assert np.std(first - other) > 0.1


def test_what_is_not_known_is_asked_for():
    with pytest.raises(InputError, match=r"(?s)parameters\.k: has no value.*initial\.u: has no value"):
        coeffit.simulate(SPRING, grid={"t": T})


def test_a_prediction_carries_the_fits_errors_to_a_longer_time_and_a_new_start():
    fit = coeffit.fit(COOLING, {"t": T[:40], "T": noisy(cooling(T[:40]), 0.5)})
    (k, ambient), covariance = (p.estimate for p in fit.parameters.values()), np.array(fit.covariance.matrix)[:2, :2]
    band = coeffit.predict(fit, grid={"t": 3 * T}, initial={"T": 5}).trajectories[0].states["T"]
    decay = np.exp(-k * 3 * T)
    gradient = np.array([-(5 - ambient) * 3 * T * decay, 1 - decay])
    assert band.estimate == pytest.approx(cooling(3 * T, k, ambient, 5), abs=1e-6)
    reach = fit.covariance.quantile * np.sqrt(np.sum(gradient * (covariance @ gradient), 0))
    # So wide a band comes from draws, and is first order only in its width.
    assert (band.upper - band.lower) / 2 == pytest.approx(reach, rel=5e-3, abs=1e-6)


def test_one_of_a_fits_experiments_can_be_predicted_alone():
    seen = noisy(np.outer([2, 5], np.exp(-0.5 * T)), 0.01)
    table = {"run": np.repeat(["a", "b"], len(T)), "t": np.tile(T, 2), "y": seen.ravel()}
    fit = coeffit.fit({**DECAY, "experiments": {"by": "run"}}, table, seeds=2)
    (drawn,) = coeffit.predict(fit, {"run": ["b", "b"], "t": [0, 2]}).trajectories
    assert drawn.states["y"].estimate == pytest.approx([5, 5 * np.exp(-1)], abs=0.02)


def test_a_prediction_under_new_doses():
    model = {**DECAY, "initial": {"y": 0}, "events": [{"column": "dose", "add": "y"}]}
    fit = coeffit.fit(
        model, {"t": T, "dose": np.where(T == 0, 2, np.nan), "y": noisy(2 * np.exp(-0.5 * T) * (T > 0), 0.01)}
    )
    k = fit.parameters["k"].estimate
    found = coeffit.predict(fit, {"t": [0, 1, 3, 6], "dose": [np.nan, 5, 1, np.nan]}).trajectories[0].states["y"]
    assert found.estimate == pytest.approx([0, 0, 5 * np.exp(-2 * k), 5 * np.exp(-5 * k) + np.exp(-3 * k)], abs=1e-7)


@pytest.mark.parametrize("entry", [np.inf, -1.0, np.nan])
def test_a_damaged_covariance_is_refused(entry):
    fit = coeffit.fit(DECAY, {"t": T, "y": noisy(np.exp(-T), 0.01)}, seeds=1)
    damaged = fit.covariance.model_copy(update={"matrix": (np.array([entry, 0]), np.array([0.0, 1]))})
    with pytest.raises(InputError, match=r"fit\.covariance"):
        coeffit.predict(fit.model_copy(update={"covariance": damaged}))


def test_a_field_is_not_predicted_beyond_where_it_was_fitted():
    model = {"states": ["y"], "equations": ["y' = -k*y"], "fields": {"k": {"of": ["t"], "min": 0}}}
    fit = coeffit.fit(model, {"t": T, "y": noisy(np.exp(-T / 3), 0.01)}, seeds=1)
    with pytest.raises(InputError, match=r"fields\.k: was fitted for t from 0 to 10, but is now needed from 0 to 20"):
        coeffit.predict(fit, until=20)


@pytest.mark.parametrize("length", [4, 0.01])
def test_a_pulse_into_an_empty_vessel_between_times_that_are_parameters(length):
    model = {
        **DECAY,
        "equations": ["y' = step(t - on)*step(off - t) - k*y"],
        "parameters": ["k", "on", "off"],
        "initial": {"y": 0},
    }
    solved = coeffit.simulate(model, grid={"t": T}, values={"k": 0.5, "on": 3.05, "off": 3.05 + length})
    exact = 2 * (np.exp(-(T - 3.05 - length).clip(min=0) / 2) - np.exp(-(T - 3.05).clip(min=0) / 2))
    assert solved.trajectories[0].states["y"].estimate == pytest.approx(exact, abs=1e-6)

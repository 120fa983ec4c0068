"""Delay equations and doses of unknown timing, on synthetic data, against closed forms and SciPy."""

import math

import numpy as np
import pytest

import coeffit
from coeffit_client.errors import InputError
from delay_truth import DOSES, SAMPLES, dead_time, hutchinson, infused, oral_lag, steps_response, zero_order
from stand_in_gpu import stand_in_gpu
from truth import assert_matches, codes, noisy, reference

FEEDBACK = {"states": "x", "equations": "x' = -a*delay(x, lag)", "parameters": ["a", "lag"], "initial": {"x": 1}}
T = np.linspace(0, 6, 25)


def feedback(t, a, lag):
    """The method of steps in closed form."""
    return sum((-a * (t - (k - 1) * lag).clip(min=0)) ** k / math.factorial(k) for k in range(80))


def curve(simulation, name):
    assert simulation.verdict == "ok", simulation.warnings
    return simulation.trajectories[0].observed[name]


@pytest.mark.parametrize("lag", [0, 0.003, 1, 10])
def test_a_state_is_level_before_the_start(lag):
    found = curve(coeffit.simulate(FEEDBACK, {"t": T}, values={"a": 0.8, "lag": lag}), "x")
    assert found.estimate == pytest.approx(feedback(T, 0.8, lag), abs=1e-7)


def test_a_history_gives_the_past_its_rates_and_the_initial_values():
    model = {"states": "x", "equations": "x'' = delay(x', pi/2)*2 + 3*delay(delay(x, pi/4), 3*pi/4)"}
    found = curve(coeffit.simulate(model | {"history": {"x": "sin(t)"}}, {"t": T}), "x")
    assert found.estimate == pytest.approx(np.sin(T), abs=1e-6)


def test_an_input_is_read_from_before_the_start_unless_it_has_a_history():
    model = {
        "states": "y",
        "equations": "y' = delay(u, 2)",
        "inputs": {"u": {"between": "linear"}},
        "initial": {"y": 0},
        "observe": {"y": "y", "late": "delay(y + u*t, 1)"},
    }
    log = {"t": [-4, -1, 0, 6], "u": [-4, -1, 0, 6]}
    logged = coeffit.simulate(model, {"t": T}, inputs=log)
    assert curve(logged, "y").estimate == pytest.approx(T**2 / 2 - 2 * T, abs=1e-7)
    since = (T - 1).clip(min=0)
    assert curve(logged, "late").estimate == pytest.approx(since**2 / 2 - 2 * since + (T - 1) ** 2, abs=1e-7)
    given = coeffit.simulate(model | {"history": {"u": 3}}, {"t": T}, inputs=log)
    assert curve(given, "y").estimate == pytest.approx(3 * T.clip(max=2) + (T - 2).clip(min=0) ** 2 / 2, abs=1e-7)


def test_a_relay_with_a_delay_swings_in_straight_lines():
    model = {"states": "x", "equations": "x' = -sign(delay(x, 0.5))", "initial": {"x": 0.5}}
    found = curve(coeffit.simulate(model, {"t": T}), "x")
    assert found.estimate == pytest.approx(np.abs(T % 2 - 1) - 0.5, abs=1e-4)


def test_a_solution_that_blows_up_is_given_up_there():
    model = {"states": "x", "equations": "x' = x^2*delay(x, 3)", "initial": {"x": 1}}
    simulation = coeffit.simulate(model, {"t": T})
    assert simulation.verdict == "failed"
    assert "past t = 1" in simulation.warnings[0].message


@pytest.mark.parametrize(
    "case", [dead_time(400, 2, 2, 57.3), hutchinson(50), oral_lag()], ids=["input", "state", "dose"]
)
def test_a_lag_with_no_guess_is_found(case):
    data = case.data()
    result = coeffit.fit(case.model, data, seeds=3)
    assert result.verdict == "ok", result.warnings
    assert_matches(result, case.truth, *case.reference(data))


def test_a_prediction_s_band_carries_the_lag_s_error(client):
    data = {"t": T, "x": noisy(feedback(T, 1.1, 0.9), 0.02)}
    fit = client.fit(FEEDBACK | {"initial": {}, "history": {"x": 1}}, data, seeds=2)
    assert_matches(fit, ["a", "lag"], *reference(lambda values: feedback(T, *values) - data["x"], [1.1, 0.9]))
    later, values = np.array([3.0, 7, 9]), np.array(fit.covariance.estimates)
    jacobian = np.array(
        [feedback(later, *values + step) - feedback(later, *values - step) for step in 1e-6 * np.eye(2)]
    )
    errors = np.sqrt(np.diag(jacobian.T @ np.array(fit.covariance.matrix) @ jacobian)) / 2e-6
    found = curve(coeffit.predict(fit, {"t": later}), "x")
    assert found.estimate == pytest.approx(feedback(later, *values), abs=1e-6)
    # So near zero the band comes from draws, and is first order only in its width.
    assert (found.upper - found.lower) / 2 == pytest.approx(fit.covariance.quantile * errors, rel=0.02)


def test_a_batch_gives_each_file_its_own_lag():
    tables = {str(lag): {"t": T[:n], "x": noisy(feedback(T[:n], 1, lag), 0.005)} for lag, n in ((0.4, 25), (1.2, 20))}
    with stand_in_gpu():
        summary = coeffit.batch(FEEDBACK, tables, seeds=2, device="cuda")
    assert summary["lag"].tolist() == pytest.approx([0.4, 1.2], abs=0.02)


def test_readings_that_lead_their_input_leave_the_lag_on_its_bound():
    case = dead_time(60, 10, 4, -0.7)
    result = coeffit.fit(case.model | {"parameters": ["K", "tau", "theta"]}, case.data(), seeds=2)
    assert result.parameters["theta"].estimate == 0
    assert "at_bound" in codes(result)


RECORDS = {
    "TIME": np.append(0, SAMPLES),
    **{name: np.append(first, 0 * SAMPLES) for name, first in (("AMT", 100), ("ADDL", 4), ("II", 12))},
}
INFUSED = {key: value for key, value in zero_order().model.items() if key not in ("events", "parameters", "time")} | {
    "time": {"column": "TIME"},
    "parameters": ["D", "lag"],
    "constants": {"CL": 3, "V": 20},
}


@pytest.mark.parametrize(
    ("timing", "columns"),
    [
        ({"duration": "D", "lag": "lag"}, {}),
        ({"duration": "D", "lag": "lag"}, {"RATE": -2}),
        ({"rate": "100/D", "lag": "lag"}, {"RATE": -1}),
        ({"duration": "D*amount/100", "lag": {"column": "ALAG"}}, {"ALAG": 0.6}),
        ({"duration": {"column": "TINF"}, "lag": "lag"}, {"TINF": 17}),
        ({"lag": "lag"}, {"RATE": 100 / 17}),
        ({"rate": {"column": "R"}, "lag": 0.6}, {"R": 100 / 17}),
    ],
)
def test_repeated_infusions_that_overlap_are_one_curve_however_they_are_written(timing, columns):
    values = {
        name: value for name, value in (("D", 17), ("lag", 0.6)) if name in str([*timing.values()]).replace("ALAG", "")
    }
    model = INFUSED | {"events": {"column": "AMT", "add": "A", **timing}, "parameters": list(values)}
    table = RECORDS | {name: np.append(first, 0 * SAMPLES) for name, first in columns.items()}
    found = curve(coeffit.simulate(model, table, values=values), "C")
    assert found.estimate[1:] == pytest.approx(infused([(1 / 20, 3 / 20)], 17, 0.6), abs=1e-6)


def test_a_duration_of_nothing_is_a_bolus():
    model = INFUSED | {"events": {"at": DOSES.tolist(), "add": {"A": 100}, "duration": "D", "lag": "lag"}}
    found = curve(coeffit.simulate(model, RECORDS, values={"D": 0, "lag": 0.6}), "C")
    exact = steps_response(SAMPLES, DOSES + 0.6, np.full(5, 5.0), lambda since: np.exp(-0.15 * since) * (since > 0))
    assert found.estimate[1:] == pytest.approx(exact, abs=1e-4)


def test_subjects_with_doses_of_different_sizes_share_an_unknown_rate():
    t = np.array([0.5, 1, 2, 3, 4, 6, 8, 11, 14])
    regimens = [((0, 100), (7, 40)), ((0, 60),)]

    def level(rate, lag):
        parts = [
            sum(steps_response(t, at + lag + np.array([0, amount / rate]), [rate, -rate], rise) for at, amount in doses)
            for doses in regimens
        ]
        return np.concatenate(parts)

    def rise(since):
        return (1 - np.exp(-0.15 * since)) / 3

    seen = noisy(level(45, 0.3), 0.03)
    tables = [
        {
            "TIME": [*t, *(at for at, _ in doses)],
            "AMT": [*(0 * t), *(amount for _, amount in doses)],
            "C": [*own, *[0] * len(doses)],
        }
        for doses, own in zip(regimens, np.split(seen, 2), strict=True)
    ]
    model = INFUSED | {"events": {"column": "AMT", "add": "A", "rate": "R", "lag": "lag"}, "parameters": ["R", "lag"]}
    result = coeffit.fit(model, tables, seeds=3)
    assert_matches(result, ["R", "lag"], *reference(lambda values: level(*values) - seen, [45, 0.3]))


DOSED = {"equations": "x' = -a*x"}


@pytest.mark.parametrize(
    ("keys", "options", "words"),
    [
        ({"equations": "x' = -a*lag*delay(x, -2)"}, {}, r"equations\[1\].*lag is negative \(-2\)"),
        ({"parameters": {"a": {}, "lag": {"min": -1}}}, {}, "parameters.lag.min.*cannot be negative"),
        ({"parameters": ["a"], "constants": {"lag": {"column": "early"}}}, {}, r"lag is negative \(-1\)"),
        (DOSED | {"events": {"at": 1, "add": {"x": "lag"}, "lag": -1}}, {}, r"events\[1\].lag.*negative"),
        (
            DOSED | {"events": {"column": "early", "add": {"x": "lag"}, "lag": {"column": "early"}}},
            {},
            "early.*negative",
        ),
        (DOSED | {"events": {"at": 1, "add": {"x": "x"}, "duration": "lag"}}, {}, "uses the state `x`"),
        (DOSED | {"events": {"at": 1, "set": {"x": 1}, "rate": "lag"}}, {}, "only what is added"),
        ({"equations": "x' = -a*delay(x, lag*x)"}, {}, "lag cannot change in time"),
        ({"equations": "x' = -a*delay(x', lag)"}, {}, "Neutral"),
        ({"equations": "x' = -a*delay(F, lag)", "fields": {"F": {"of": "x"}}}, {}, "field `F` cannot be delayed"),
        ({"events": {"at": 1, "add": {"x": "delay(x, 1)"}}}, {}, "only in `equations` and `observe`"),
        ({"history": {"x": "x"}}, {}, "history.x.*uses the state"),
        ({"space": {"z": [0, 1]}}, {}, "only an ODE can have a delay"),
        ({}, {"network": "mlp"}, "`mlp` has no delays"),
        ({}, {"physics_weight": 10}, "physics_weight.*cannot be relaxed"),
    ],
)
def test_what_has_no_meaning_or_no_support_is_refused_by_name(keys, options, words):
    with pytest.raises(InputError, match=words):
        coeffit.fit(FEEDBACK | keys, {"t": T, "x": np.cos(T), "early": 0 * T - 1}, **options)


def test_a_negative_lag_is_refused_in_a_forward_solve():
    with pytest.raises(InputError, match="the lag `lag` is -1, and a lag cannot be negative"):
        coeffit.simulate(FEEDBACK, {"t": T}, values={"a": 1, "lag": -1})


def test_a_declared_name_wins_over_the_function():
    model = FEEDBACK | {"equations": "x' = -delay(a)*lag*x", "tables": {"delay": {"x": [0, 2], "y": [0, 1]}}}
    found = curve(coeffit.simulate(model, {"t": T}, values={"a": 1, "lag": 1}), "x")
    assert found.estimate == pytest.approx(np.exp(-T / 2), abs=1e-7)

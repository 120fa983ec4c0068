import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq, minimize

import coeffit
from truth import (
    COOLING,
    DECAY,
    SPRING,
    assert_matches,
    codes,
    cooling,
    message,
    noisy,
    reference,
    spring_data,
)

T = np.linspace(0, 10, 60)


def most_likely(negative_log, start):
    return minimize(negative_log, start, method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-11, "maxfev": 9000})


def test_lognormal_noise_over_six_decades():
    seen = np.exp(noisy(np.log(50) - 1.4 * T, 0.2))
    result = coeffit.fit({**DECAY, "noise": {"kind": "lognormal"}}, {"t": T, "y": seen})
    assert_matches(result, ["k", "y"], *reference(lambda p: np.log(p[1] / seen) - p[0] * T, [1.4, 50]))
    assert result.verdict == "ok"


def test_counts_with_zeros_and_a_lognormal_prior():
    counts = np.random.default_rng(0).poisson(30 * np.exp(-0.6 * T))
    parameters = {"k": {"min": 0, "prior": {"lognormal": [0.5, 0.1]}}}
    result = coeffit.fit({**DECAY, "parameters": parameters, "noise": {"kind": "poisson"}}, {"t": T, "y": counts})

    def log_likelihood(p):
        return stats.poisson.logpmf(counts, p[1] * np.exp(-p[0] * T)).sum()

    best = most_likely(lambda p: -log_likelihood(p) - stats.lognorm.logpdf(p[0], 0.1, scale=0.5), [0.6, 30]).x
    assert result.parameters["k"].estimate == pytest.approx(best[0], rel=1e-3)
    assert result.log_likelihood == pytest.approx(log_likelihood(best), abs=0.02)


@pytest.mark.parametrize(("kind", "law"), [("normal", stats.norm), ("student", stats.t(4))])
def test_readings_under_a_detection_limit(kind, law):
    seen = 5 * np.exp(-0.5 * T) + 0.2 * law.rvs(len(T), random_state=1)
    result = coeffit.fit({**DECAY, "noise": {"kind": kind, "limit": 0.5}}, {"t": T, "y": seen})

    def negative_log(p):
        z = (np.maximum(seen, 0.5) - p[1] * np.exp(-p[0] * T)) / p[2]
        return -np.where(seen < 0.5, law.logcdf(z), law.logpdf(z) - np.log(p[2])).sum()

    best, k = most_likely(negative_log, [0.5, 5, 0.2]), result.parameters["k"]
    assert k.estimate == pytest.approx(best.x[0], abs=0.05 * k.stderr)
    assert result.log_likelihood == pytest.approx(-best.fun, abs=0.02)


def test_counts_under_a_detection_limit():
    counts = np.random.default_rng(0).poisson(30 * np.exp(-0.4 * T))
    result = coeffit.fit({**DECAY, "noise": {"kind": "poisson", "limit": 5}}, {"t": T, "y": counts})

    def negative_log(p):
        law = stats.poisson(p[1] * np.exp(-p[0] * T))
        return -np.where(counts < 5, law.logcdf(4), law.logpmf(counts)).sum()

    best, k = most_likely(negative_log, [0.4, 30]), result.parameters["k"]
    assert k.estimate == pytest.approx(best.x[0], abs=0.05 * k.stderr)
    assert result.log_likelihood == pytest.approx(-best.fun, abs=0.02)


def test_each_reading_with_its_own_stated_noise():
    sd = np.linspace(2, 0.1, len(T))
    seen = noisy(cooling(T), sd)
    result = coeffit.fit({**COOLING, "noise": {"sd": {"column": "error"}}}, {"t": T, "T": seen, "error": sd})
    assert_matches(
        result, ["k", "Ta"], *reference(lambda p: (cooling(T, *p) - seen) / sd, [0.3, 20, 80], is_scaled=True)
    )


def test_noise_stated_too_small_widens_the_error_bar_and_is_a_misfit():
    data = {"t": T, "T": noisy(cooling(T), 1.0)}
    stated, free = coeffit.fit({**COOLING, "noise": {"sd": 0.2}}, data), coeffit.fit(COOLING, data)
    assert codes(stated) == {"model_misfit"}
    assert stated.parameters["k"].stderr == pytest.approx(free.parameters["k"].stderr, rel=0.01)


def test_correlated_noise_on_irregular_times_gets_the_right_error_bar():
    random = np.random.default_rng(3)
    t = np.sort(np.append(0, random.uniform(0, 10, 599)))
    covariance = np.exp(-np.abs(t - t[:, None]) / 0.1)
    seen = cooling(t) + np.linalg.cholesky(covariance) @ random.normal(size=len(t))
    result = coeffit.fit(COOLING, {"t": t, "T": seen}, seeds=3)
    decay = np.exp(-0.3 * t)
    influence = np.linalg.pinv(np.column_stack([-60 * t * decay, 1 - decay, decay]))[0]
    k = result.parameters["k"]
    assert "correlated_residuals" in codes(result)
    assert k.stderr == pytest.approx(np.sqrt(influence @ covariance @ influence), rel=0.3)
    assert k.stderr > 2.5 * k.stderr_iid


def test_three_sensors_that_share_their_noise_count_as_one():
    common = noisy(cooling(T), 1.0)
    columns = {name: noisy(common, 0.1, seed) for seed, name in enumerate("abc", 1)}
    three = coeffit.fit({**COOLING, "observe": dict.fromkeys(columns, "T")}, {"t": T, **columns})
    one = coeffit.fit(COOLING, {"t": T, "T": common})
    assert three.parameters["k"].stderr == pytest.approx(one.parameters["k"].stderr, rel=0.1)


def test_only_ratios_of_a_free_mass_are_known_and_derived_ratios_keep_their_error_bars():
    parameters = {name: {"guess": 1, "min": 0} for name in "mck"}
    model = {**SPRING, "constants": {}, "parameters": parameters, "derived": {"w2": "k/m", "heft": "k*m"}}
    result, fixed = coeffit.fit(model, spring_data()), coeffit.fit("damped-oscillator", spring_data())
    assert codes(result) == {"unidentifiable"}
    assert "only c/m and k/m" in message(result, "unidentifiable")
    assert [(p.identifiable, p.stderr, p.interval) for p in result.parameters.values()] == [
        (False, None, (0, None))
    ] * 3
    assert result.derived["w2"].estimate == pytest.approx(fixed.parameters["k"].estimate, rel=1e-4)
    assert result.derived["w2"].stderr == pytest.approx(fixed.parameters["k"].stderr, rel=1e-3)
    assert not result.derived["heft"].identifiable


def test_a_difference_is_named_and_the_bystander_keeps_its_error_bar():
    model = {
        **COOLING,
        "equations": ["T' = (a - b)*(T - Ta)"],
        "parameters": {"a": {"guess": 1}, "b": {"guess": 2}, "Ta": {}},
    }
    data = {"t": T, "T": noisy(cooling(T), 0.5)}
    result = coeffit.fit(model, data)
    assert "only a - b" in message(result, "unidentifiable")
    assert result.parameters["Ta"].identifiable
    assert result.parameters["Ta"].stderr == pytest.approx(coeffit.fit(COOLING, data).parameters["Ta"].stderr, rel=1e-3)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_saturation_that_the_data_never_reach_leaves_an_open_interval(seed):
    result = coeffit.fit("michaelis-menten", {"t": T, "S": noisy(np.exp(-0.4 * T), 0.02, seed)})
    assert [(p.identifiable, p.interval[1]) for p in result.parameters.values()] == [(False, None)] * 2
    assert result.derived["efficiency"].estimate == pytest.approx(0.4, rel=0.15)


def test_a_lopsided_interval_follows_the_profile_likelihood():
    t = np.linspace(0, 10, 12)
    seen = noisy(3 * np.exp(-t / 2.5), 0.4, seed=4)
    model = {**DECAY, "equations": ["y' = -y/tau"], "parameters": {"tau": {"min": 0}}}
    plain, traced = (coeffit.fit(model, {"t": t, "y": seen}, profiles=is_traced) for is_traced in (False, True))

    def deviance(tau):
        shape = np.exp(-t / tau)
        return (seen @ seen - (shape @ seen) ** 2 / (shape @ shape) - plain.rss) / (plain.rss / 10)

    tau, threshold = plain.parameters["tau"], stats.t.ppf(0.975, 10) ** 2
    ends = [brentq(lambda value: deviance(value) - threshold, tau.estimate, far) for far in (0.1, 100)]
    assert ends[1] - tau.estimate > 1.3 * (tau.estimate - ends[0])
    assert tau.interval == pytest.approx(ends, rel=0.02)
    profile = traced.profiles["tau"]
    assert not plain.profiles
    assert len(profile.values) > 8
    assert profile.deviance == pytest.approx([deviance(value) for value in profile.values], rel=0.03, abs=0.03)


def test_an_estimate_on_its_bound():
    result = coeffit.fit(
        {**COOLING, "parameters": {"k": {"max": 0.298}, "Ta": {}}}, {"t": T, "T": noisy(cooling(T, 0.305), 0.5)}
    )
    k = result.parameters["k"]
    assert "k is on its max of 0.298" in message(result, "at_bound")
    assert k.estimate == k.interval[1] == 0.298


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_rates_that_can_change_places_are_listed_and_not_averaged(seed):
    seen = noisy(np.exp(-0.2 * T) - np.exp(-2 * T), 0.01)
    model = {
        "states": ["A", "B"],
        "equations": ["A' = -a*A", "B' = a*A - b*B"],
        "parameters": {"a": {"min": 0}, "b": {"min": 0}},
        "initial": {"B": 0},
    }
    result = coeffit.fit(model, {"t": T, "B": seen}, seed=seed)
    assert codes(result) == {"multiple_optima"}
    assert sorted(optimum.parameters["a"] for optimum in result.optima[:2]) == pytest.approx([0.2, 2], rel=0.05)
    assert result.parameters["a"].estimate == result.optima[0].parameters["a"]


@pytest.mark.parametrize(("readings", "rows"), [(12, [5]), (200, [30, 90, 91])])
def test_outliers_are_named_by_their_lines(readings, rows, tmp_path):
    t = np.linspace(0, 10, readings)
    seen = noisy(cooling(t), 0.1)
    seen[rows] += 5
    np.savetxt(tmp_path / "run.csv", np.column_stack([t, seen]), delimiter=",", header="t,T", comments="")
    said = message(coeffit.fit(COOLING, tmp_path / "run.csv"), "outliers")
    assert ("line 7." if len(rows) == 1 else "lines 32, 92 and 93.") in said


def test_the_wrong_law_is_a_misfit_and_relaxed_physics_shows_where():
    data = {"t": T, "y": noisy(np.exp(-0.3 * T) * np.where(T < 6, 1, np.exp(-(T - 6))), 0.002)}
    strict, relaxed = coeffit.fit(DECAY, data), coeffit.fit(DECAY, data, physics_weight=0.01)
    assert "model_misfit" in codes(strict)
    assert "relaxed_physics" in codes(relaxed)
    assert relaxed.provenance.physics_weight == 0.01
    assert relaxed.rss < 0.05 * strict.rss
    (trajectory,) = relaxed.trajectories
    assert 5.5 < trajectory.grid["t"][np.abs(trajectory.equation_residual["y"]).argmax()] < 7


def test_a_column_that_can_be_fitted_exactly_has_no_noise_level():
    data = {"t": T, "A": noisy(np.exp(-0.4 * T), 0.05), "B": np.where(np.arange(len(T)) == 20, 0.3, np.nan)}
    result = coeffit.fit("consecutive-reactions", data, seeds=3)
    assert result.verdict == "failed"
    assert "column B has so few readings" in message(result, "not_converged")


def test_a_model_with_nothing_to_fit_is_still_judged():
    model = {"states": ["y"], "equations": ["y' = -0.2*y"], "initial": {"y": 1}}
    seen = noisy(np.exp(-0.4 * T), 0.005)
    result = coeffit.fit(model, {"t": T, "y": seen})
    assert codes(result) == {"model_misfit", "correlated_residuals"}
    assert result.rss == pytest.approx(np.sum((seen - np.exp(-0.2 * T)) ** 2), rel=1e-4)


@pytest.mark.parametrize(("declared", "expected"), [({}, {"multiple_optima"}), ({"guess": 1.5}, set())])
def test_a_squared_parameter_has_two_signs_unless_a_guess_settles_it(declared, expected):
    model = {"states": ["u"], "equations": ["u'' = -w^2*u"], "parameters": {"w": declared}}
    result = coeffit.fit(model, {"t": T, "u": noisy(np.cos(2 * T), 0.05, seed=1)})
    assert codes(result) == expected
    assert result.parameters["w"].estimate == pytest.approx(2, rel=0.01)

"""Fits that share tensors, and fits of many experiments. All data are synthetic."""

import numpy as np
import pytest
from scipy.optimize import brentq

import coeffit
from coeffit.engine import run_fit, run_fits
from coeffit.inference import correlated
from coeffit.networks.windows import network
from coeffit.solve import continuation
from coeffit_client.errors import InputError
from coeffit_client.prepare import fit_request
from truth import DECAY, SPRING, assert_matches, codes, noisy, reference, ringing, spring_data

ORAL = {
    "states": ["A", "C"],
    "equations": ["A' = -ka*A", "C' = ka*A/V - ke*C"],
    "parameters": {name: {"min": 0} for name in ("ka", "ke", "V")},
    "time": {"start": 0},
    "initial": {"A": 1, "C": 0},
}
RELAXING = {
    "states": ["y"],
    "equations": ["y' = -k*(y - b)"],
    "parameters": {"k": {"min": 0, "per_experiment": True}, "b": {}},
    "noise": {"sd": 0.3},
}
TIMES = np.array([0, 1, 2, 3, 4, 6, 9, 14])


def test_a_fit_in_a_batch_does_not_depend_on_its_neighbours():
    tables = [spring_data(seed, readings) for seed, readings in enumerate((25, 17, 31, 20))]
    tables[1]["t"] = tables[1]["t"] * 0.7
    tables[2]["u"] = np.exp(tables[2]["t"] ** 2)
    requests = [fit_request(SPRING, table, seeds=3) for table in (*tables, {"t": [0, 1], "u": [1, 2]})]
    together = dict(run_fits(requests))
    assert isinstance(together[4], InputError)
    assert together[2].verdict != "ok"
    for index in (0, 1, 3):
        alone, found = run_fit(requests[index]).parameters["k"], together[index].parameters["k"]
        assert found.seed_estimates == pytest.approx(alone.seed_estimates, rel=1e-8)
        assert found.stderr == pytest.approx(alone.stderr, rel=1e-6)


def test_twins_profiles_and_bands_in_a_batch_are_those_of_each_fit_alone():
    requests = []
    for seed, (ka, readings) in enumerate([(1.5, 11), (0.8, 9), (3.0, 14)]):
        t = np.geomspace(0.2, 24, readings)
        exact = ka / (ka - 0.1) * (np.exp(-0.1 * t) - np.exp(-ka * t))
        requests.append(fit_request(ORAL, {"t": t, "C": noisy(exact, 0.05, seed)}, seeds=3))
    for index, found in run_fits(requests):
        alone = run_fit(requests[index])
        assert codes(found) == codes(alone) == {"multiple_optima"}
        for name, expected in alone.parameters.items():
            assert found.parameters[name].interval == pytest.approx(expected.interval, rel=1e-6)
        for name, band in alone.trajectories[0].curves.items():
            for part, values in band:
                assert getattr(found.trajectories[0].curves[name], part) == pytest.approx(values, abs=1e-6)
        departure = alone.trajectories[0].equation_residual["C"]
        assert found.trajectories[0].equation_residual["C"] == pytest.approx(departure, abs=1e-7)


def test_a_batch_that_is_split_by_size_and_for_memory_gives_the_same_estimates(monkeypatch):
    t = np.linspace(0, 10, 120)
    requests = [fit_request(SPRING, {"t": t, "u": noisy(ringing(t, k), 0.02)}, seeds=3) for k in (1, 4, 150)]
    whole = dict(run_fits(requests))
    monkeypatch.setitem(network.ENTRIES_AT_ONCE, "cpu", 1)
    monkeypatch.setattr(continuation, "WORTH_PARTING", 1)
    for index, found in run_fits(requests):
        assert found.parameters["k"].estimate == pytest.approx((1, 4, 150)[index], rel=0.02)
        assert found.parameters["k"].seed_estimates == pytest.approx(whole[index].parameters["k"].seed_estimates, 1e-8)


def relaxing(t, k, first, level):
    return level + (first - level) * np.exp(-k * t)


def test_many_experiments_with_their_own_rates_match_a_fit_of_the_closed_form():
    rates = 0.4 * np.exp(noisy(np.zeros(20), 0.2))
    seen = noisy(relaxing(TIMES, rates[:, None], 5, 1), 0.3, seed=1)
    result = coeffit.fit(RELAXING, [{"t": TIMES, "y": row} for row in seen], seeds=3)

    def curves(p, t=TIMES):
        return relaxing(t, p[:20, None], p[21:, None], p[20])

    def residuals(p):
        return (curves(p) - seen).ravel() / 0.3

    best, errors = reference(residuals, np.array([*rates, 1, *[5] * 20]), is_scaled=True)
    assert_matches(result, [*result.parameters, *result.initial], best, errors)

    def excess(k):
        rest = reference(lambda p: residuals(np.insert(p, 3, k)), np.delete(best, 3))[0]
        return np.sum(residuals(np.insert(rest, 3, k)) ** 2) - np.sum(residuals(best) ** 2) - 1.96**2

    ends = [brentq(excess, best[3], best[3] + reach * errors[3], xtol=1e-4) for reach in (-3, 4)]
    assert (ends[1] - best[3]) / (best[3] - ends[0]) > 1.15
    assert result.parameters["k[data4]"].interval == pytest.approx(ends, abs=0.05 * errors[3])

    def slopes(function):
        return np.array([(function(best + step) - function(best - step)) / 2e-6 for step in 1e-6 * np.eye(41)])

    drawn, jacobian = result.trajectories[7], slopes(residuals)
    along = slopes(lambda p: curves(p, drawn.grid["t"])[7])
    reach = 1.96 * np.sqrt(np.sum(along * np.linalg.solve(jacobian @ jacobian.T, along), 0))
    assert drawn.states["y"].upper - drawn.states["y"].estimate == pytest.approx(reach, rel=0.01)


def test_many_short_experiments_do_not_pass_for_correlated_noise():
    """Fitting two unknowns to each four readings makes neighbours strongly anticorrelated, and that is expected."""
    seen = noisy(relaxing(TIMES[:4], np.full((120, 1), 0.5), 5, 0), 0.02)
    model = {**RELAXING, "parameters": {"k": {"min": 0, "per_experiment": True}}, "constants": {"b": 0}, "noise": {}}
    result = coeffit.fit(model, [{"t": TIMES[:4], "y": row} for row in seen], seeds=3)
    assert codes(result) == set()
    assert len(result.parameters["k[data1]"].seed_estimates) == 3


def test_the_memory_of_the_noise_is_found_from_some_of_many_experiments(monkeypatch):
    t = np.linspace(0, 6, 40)
    covariance = 0.05**2 * 0.8 ** np.abs(np.subtract.outer(range(40), range(40)))
    seen = relaxing(t, 0.5, 5, 0) + np.random.default_rng(0).multivariate_normal(0 * t, covariance, (6, 30))
    monkeypatch.setattr(correlated, "MOST_DIRECTIONS", 20)
    found = [coeffit.fit(DECAY, [{"t": t, "y": row} for row in rows], seeds=2).parameters["k"] for rows in seen]
    slopes = np.linalg.pinv(np.column_stack([-5 * t, 1 + 0 * t]) * np.exp(-t / 2)[:, None])[0]
    # One data set's widening scatters by about 12%.
    assert np.mean([k.stderr for k in found]) == pytest.approx(np.sqrt(slopes @ covariance @ slopes / 30), rel=0.12)
    assert all(k.stderr > 1.5 * k.stderr_iid for k in found)

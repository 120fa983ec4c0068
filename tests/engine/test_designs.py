"""Designs against published optima and closed forms, and bands from draws. The readings are synthetic."""

from itertools import combinations

import numpy as np
import pytest
from scipy.special import lambertw

import coeffit

DECAY = {
    "states": ["y"],
    "equations": ["y' = -k*y"],
    "parameters": {"k": {"min": 0}, "a": {}},
    "time": {"start": 0},
    "initial": {"y": "a"},
}
GUESSES = {"k": 0.5, "a": 4}
ROD = {
    "states": ["u"],
    "space": {"x": [0, 1]},
    "time": {"start": 0},
    "initial": {"u": "sin(pi*x)"},
    "boundary": [{"at": "all", "holds": "u = 0"}],
}


def times(design):
    return [pick["t"] for pick in design.picks]


def slopes(t, k=0.5, a=4):
    t = np.asarray(t)
    return np.column_stack([-a * t * np.exp(-k * t), np.exp(-k * t)])


def early_fit(sd=0.1):
    t = np.linspace(0, 0.5, 8)
    return coeffit.fit(DECAY, {"t": t, "y": 4 * np.exp(-0.5 * t) + np.random.default_rng(0).normal(0, sd, 8)}), t


def test_two_reactions_in_series_are_read_at_box_and_lucas_s_times():
    model = {"states": ["A", "B"], "equations": ["A' = -a*A", "B' = a*A - b*B"], "initial": {"A": 1, "B": 0}}
    model |= {"parameters": {"a": {"guess": 0.7}, "b": {"guess": 0.2}}, "observe": {"y": "B"}, "time": {"start": 0}}
    assert times(coeffit.design(model, grid={"t": np.arange(1200) / 100}, pick=2, noise=1)) == pytest.approx(
        [1.23, 6.86]
    )


@pytest.mark.parametrize("target", [None, "k"])
def test_the_exchange_finds_the_best_of_all_subsets(target):
    t = np.sort(np.random.default_rng(0).uniform(0, 8, 14))

    def covariance(chosen):
        return 0.01 * np.linalg.inv(slopes(chosen).T @ slopes(chosen))

    best = min(
        combinations(t, 4), key=lambda each: covariance(each)[0, 0] if target else np.linalg.det(covariance(each))
    )
    design = coeffit.design(DECAY, grid={"t": t}, pick=4, noise=0.1, guesses=GUESSES, target=target)
    assert times(design) == pytest.approx(best)
    assert list(design.stderr.values()) == pytest.approx(np.sqrt(np.diag(covariance(best))), rel=1e-3)


def test_the_best_second_time_for_a_rate_solves_its_closed_form():
    design = coeffit.design(
        DECAY, grid={"t": [0, *np.arange(100, 400) / 100]}, pick=2, noise=1, guesses=GUESSES, target="k"
    )
    assert times(design) == pytest.approx([0, 2 * (1 + lambertw(np.exp(-2) * 2).real / 2)], abs=0.01)


@pytest.mark.parametrize("noise", ["lognormal", "proportional"])
def test_relative_noise_is_read_at_the_ends(noise):
    design = coeffit.design(DECAY | {"noise": noise}, grid={"t": np.arange(9)}, pick=2, noise=0.1, guesses=GUESSES)
    assert (times(design), design.stderr["k"]) == ([0, 8], pytest.approx(0.1 * np.sqrt(2) / 8, rel=1e-3))


def test_a_fit_s_readings_count_too_here_and_on_a_server(client, tmp_path):
    fit, t = early_fit()
    for design in (each.design(fit, grid={"t": np.arange(41) / 4}, pick=3) for each in (coeffit, client)):
        rows = slopes([*t, *times(design)], *(each.estimate for each in fit.parameters.values()))
        assert list(design.stderr.values()) == pytest.approx(
            fit.noise["y"].sd * np.sqrt(np.diag(np.linalg.inv(rows.T @ rows))), rel=0.02
        )
        assert design.stderr_before["k"] == pytest.approx(fit.parameters["k"].stderr)
    assert "Sensitivities" in coeffit.save(design, tmp_path).read_text()


def test_what_no_candidate_can_fix_is_named():
    model = DECAY | {"equations": ["y' = -k*c*y"], "parameters": ["k", "c", "a"]}
    design = coeffit.design(model, grid={"t": np.arange(9)}, pick=4, noise=0.1, guesses=GUESSES | {"c": 1})
    assert [each is None for each in design.stderr.values()] == [True, True, False]
    assert "No readings at these candidates can fix k and c" in design.warnings[0].message.replace("k, c", "k and c")
    few = coeffit.design(DECAY, grid={"t": np.arange(1, 9)}, pick=1, noise=0.1, guesses=GUESSES)
    assert "Pick more" in few.warnings[0].message
    t = np.arange(9.0)
    fit = coeffit.fit(model, {"t": t, "y": 4 * np.exp(-0.5 * t) + np.random.default_rng(0).normal(0, 0.1, 9)})
    assert coeffit.design(fit, grid={"t": t}, pick=3).stderr["k"] is None


@pytest.mark.parametrize("sensors", [False, True])
def test_a_rod_is_read_at_its_middle_after_one_time_constant(sensors, tmp_path):
    model = ROD | {"equations": ["u_t = D*u_xx"], "parameters": {"D": {"guess": 1 / np.pi**2}}}
    t = np.arange(1, 13) / 4
    design = coeffit.design(model, grid={"t": t, "x": np.arange(1, 10) / 10}, pick=1, noise=0.01, sensors=sensors)
    assert design.picks == ({"x": 0.5} if sensors else {"t": 1, "x": 0.5},)
    slope = np.linalg.norm(t * np.exp(-t)) if sensors else np.exp(-1)
    assert design.stderr["D"] == pytest.approx(0.01 / (np.pi**2 * slope), rel=0.005)
    assert coeffit.save(design, tmp_path).with_suffix(".png").exists()


def test_a_field_s_band_shrinks_most_where_there_were_no_readings():
    model = {"states": ["y"], "equations": ["y' = f - 5*y"], "fields": {"f": {"of": ["t"]}}, "initial": {"y": 0}}
    t = np.r_[0:3:30j, 6:9:30j]
    exact = (5 * np.sin(t) - np.cos(t) + np.exp(-5 * t)) / 26
    fit = coeffit.fit(model, {"t": t, "y": exact + np.random.default_rng(0).normal(0, 0.005, 60)})
    design = coeffit.design(fit, grid={"t": np.arange(91) / 10}, pick=3, target="f")
    assert all(3 < each < 6 for each in times(design))
    assert 0.1 < design.band_share["f"] < 0.9


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"guesses": {"k": 1}}, "--guess a="),
        ({"noise": None}, "--noise"),
        ({"pick": 4}, "the candidates are 3"),
        ({"pick": 0}, "from 1 to"),
        ({"target": "K"}, "no unknown `K`"),
        ({"sensors": True}, "`space`"),
    ],
)
def test_what_cannot_be_designed_is_refused(changes, words):
    with pytest.raises(coeffit.InputError, match=words):
        coeffit.design(DECAY, **{"grid": {"t": [1, 2, 3]}, "pick": 2, "noise": 1, "guesses": GUESSES} | changes)


def test_a_wide_band_of_a_concentration_is_that_of_draws_and_stays_positive():
    fit, _ = early_fit()
    t = np.array([0.25, 5, 10, 20])
    band = coeffit.predict(fit, grid={"t": t}).trajectories[0].states["y"]
    saved = fit.covariance
    k, a = (
        np.random.default_rng(0)
        .multivariate_normal(saved.estimates, np.array(saved.matrix) * (saved.quantile / 1.96) ** 2, 100_000)
        .T
    )
    ends = np.quantile(a[:, None] * np.exp(-k[:, None] * t), [0.025, 0.975], axis=0)
    assert np.log([band.lower, band.upper]) == pytest.approx(np.log(ends), abs=0.1)

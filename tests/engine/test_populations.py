"""Populations of synthetic subjects, against closed forms and quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp

import coeffit

COMMON = {"time": {"start": 0}, "experiments": {"by": "id"}}
LEVEL = COMMON | {
    "states": ["y"],
    "equations": ["y' = 0"],
    "initial": {"y": "m"},
    "parameters": {"m": {"varies": "normal"}},
}
RATE = {"k": {"varies": "lognormal"}, "a": {"min": 0}}
DECAY = COMMON | {"states": ["y"], "equations": ["y' = -k*y"], "initial": {"y": "a"}, "parameters": RATE}
TIMES = np.array([0.3, 0.6, 1, 1.5, 2, 3.0])


def table(readings, times=TIMES):
    return pd.DataFrame(
        {"id": np.arange(len(readings)).repeat(len(times)), "t": np.tile(times, len(readings)), "y": readings.ravel()}
    )


def rates(count=15):
    return 0.8 * np.exp(0.3 * np.random.default_rng(0).normal(size=(count, 1)))


def decays(sd=0.15):
    return 5 * np.exp(-rates() * TIMES) + np.random.default_rng(1).normal(0, sd, (15, 6))


def by_quadrature(log_density, start):
    """The maximum of the marginal likelihood over log k, log ω and the logarithms of the rest."""
    effects = np.linspace(-6, 6, 1201)

    def deviance(logs):
        k, spread, *rest = np.exp(logs)
        each = log_density(k * np.exp(spread * effects)[:, None, None], *rest).sum(2)
        return -2 * logsumexp(each + stats.norm.logpdf(effects)[:, None] + np.log(0.01), 0).sum()

    found = optimize.minimize(deviance, np.log(start))
    return np.exp(found.x), -found.fun / 2


@pytest.fixture(scope="module")
def fitted():
    return coeffit.fit(DECAY, table(decays()))


def test_a_balanced_one_way_layout_gives_the_analysis_of_variance():
    random = np.random.default_rng(0)
    readings = random.normal(-3, 2, (10, 1)) + random.normal(0, 1, (10, 6))
    means, within = readings.mean(1), readings.var(1, ddof=1).mean()
    result = coeffit.fit(LEVEL, table(readings))
    assert result.parameters["m"].interval == pytest.approx(stats.ttest_1samp(means, 0).confidence_interval(), abs=0.01)
    assert result.variation["m"].estimate == pytest.approx(np.sqrt(means.var() - within / 6), rel=0.01)
    ends = 10 * means.var() / stats.chi2(9).ppf([0.975, 0.025]) - within / 6
    assert result.variation["m"].interval == pytest.approx(np.sqrt(ends), rel=0.02)
    shrinkage = within / 6 / means.var()
    own = result.individuals_frame()
    assert own.shrinkage.to_numpy() == pytest.approx(shrinkage, rel=0.03)
    assert own.estimate.to_numpy() == pytest.approx(means - shrinkage * (means - means.mean()), abs=0.01)


def test_a_spread_that_the_readings_drive_to_zero_is_at_its_bound():
    noise = np.random.default_rng(0).normal(size=(10, 6))
    result = coeffit.fit(LEVEL, table(4 + noise - 0.7 * noise.mean(1, keepdims=True)))
    assert [each.code for each in result.warnings] == ["at_bound"]
    assert result.variation["m"].estimate == 0 == result.variation["m"].interval[0] < result.variation["m"].interval[1]


def test_the_marginal_likelihood_is_that_of_quadrature(fitted):
    (k, spread, a, sd), best = by_quadrature(
        lambda k, a, sd: stats.norm.logpdf(decays(), a * np.exp(-k * TIMES), sd), [1, 0.3, 5, 0.2]
    )
    assert fitted.verdict == "ok"
    assert fitted.log_likelihood == pytest.approx(best, abs=0.15)
    found = [fitted.estimates[name].estimate for name in ("k", "sd(k)", "a")]
    assert [*found, fitted.noise["y"].sd] == pytest.approx([k, spread, a, sd], rel=0.01)


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ("lognormal", lambda m, sd: stats.lognorm(sd, scale=m)),
        ("proportional", lambda m, sd: stats.norm(m, sd * m)),
        ("poisson", lambda m, _: stats.poisson(m)),
    ],
)
def test_other_kinds_of_noise(noise, law):
    readings = law(200 * np.exp(-rates() * TIMES), 0.1).rvs(random_state=0)
    density = "logpmf" if noise == "poisson" else "logpdf"
    (k, spread, *_), best = by_quadrature(
        lambda k, a, sd: getattr(law(a * np.exp(-k * TIMES), sd), density)(readings), [1, 0.3, 200, 0.1]
    )
    result = coeffit.fit(DECAY | {"noise": noise}, table(readings))
    assert result.log_likelihood == pytest.approx(best, abs=0.2)
    assert [result.parameters["k"].estimate, result.variation["k"].estimate] == pytest.approx([k, spread], rel=0.01)


@pytest.mark.parametrize(
    "changes",
    [
        {"equations": ["y' = -k*where(y > -1, y, 0)"]},
        {
            "space": {"x": [0, np.pi]},
            "equations": ["y_t = k*y_xx"],
            "initial": {"y": "a*sin(x)"},
            "boundary": [{"at": "all", "holds": "y = 0"}],
            "observe": {"y": {"of": "y", "at": np.pi / 2}},
        },
    ],
    ids=["a switch", "a PDE"],
)
def test_the_other_solvers_agree(changes):
    data = table(decays()[:4])
    result, plain = (coeffit.fit(model, data, seeds=2) for model in (DECAY | changes, DECAY))
    assert result.log_likelihood == pytest.approx(plain.log_likelihood, abs=0.05)
    assert result.variation["k"].estimate == pytest.approx(plain.variation["k"].estimate, rel=0.02)


def test_a_covariate_and_a_label_explain_their_share_of_the_spread():
    random = np.random.default_rng(0)
    weight, is_treated = random.uniform(0.4, 2, (40, 1)), np.arange(40)[:, None] % 2
    data = table((5 + 2 * is_treated) * np.exp(-rates(40) * weight**0.75 * TIMES) + random.normal(0, 0.05, (40, 6)))
    data = data.assign(W=weight.repeat(6), arm=np.where(is_treated.repeat(6), "drug", "control"))
    model = DECAY | {"equations": ["y' = -k*W^p*y"], "constants": {"W": {"column": "W"}}}
    result = coeffit.fit(model | {"parameters": RATE | {"a": {"per": "arm"}, "p": {}}}, data)
    slope = stats.linregress(np.log(weight[:, 0]), np.log(rates(40) * weight**0.75)[:, 0])
    assert result.parameters["p"].estimate == pytest.approx(slope.slope, abs=0.02)
    assert result.parameters["p"].stderr == pytest.approx(slope.stderr, rel=0.05)
    assert [result.parameters[f"a[{arm}]"].estimate for arm in ("control", "drug")] == pytest.approx([5, 7], abs=0.08)


def test_subjects_that_ring_at_their_own_frequencies_do_not_slip_a_cycle():
    t = np.linspace(0.2, 20, 60)
    omega = 2 * np.exp(0.1 * np.random.default_rng(0).normal(size=(8, 1)))
    model = COMMON | {"states": ["y"], "equations": ["y'' = -w^2*y"], "initial": {"y": 1, "y'": 0}}
    data = table(np.cos(omega * t) + np.random.default_rng(1).normal(0, 0.1, (8, 60)), t)
    result = coeffit.fit(model | {"parameters": {"w": {"varies": "lognormal"}}}, data)
    assert result.individuals_frame().estimate.to_numpy() == pytest.approx(omega[:, 0], abs=0.01)


def test_a_known_subject_is_predicted_as_itself_and_a_new_one_as_any(fitted):
    curves = coeffit.predict(fitted, {"id": ["3", "new"], "t": [2, 2]}).trajectories_frame()
    a, k, spread = (fitted.estimates[name].estimate for name in ("a", "k", "sd(k)"))
    assert curves.y.to_numpy() == pytest.approx(
        a * np.exp(-2 * np.array([fitted.individuals["k[3]"].estimate, k])), rel=1e-3
    )
    reach = stats.t(14).ppf(0.975) * np.hypot(spread, fitted.parameters["k"].stderr / k)
    assert [curves.y_low[1], curves.y_high[1]] == pytest.approx(a * np.exp(-2 * k * np.exp([reach, -reach])), rel=0.1)
    assert curves.y_high[0] - curves.y_low[0] < 0.5


def test_drawn_individuals_have_the_population_s_spread_and_can_be_fitted(fitted):
    values = {"k": 0.8, "a": 5, "sd(k)": 0.3}
    drawn = coeffit.simulate(DECAY, grid={"t": [1]}, values=values, individuals=300).trajectories_frame()
    assert stats.kstest(np.log(-np.log(drawn.y / 5) / 0.8) / 0.3, "norm").pvalue > 0.01
    drawn = coeffit.predict(fitted, grid={"t": [1]}, individuals=200).trajectories_frame()
    assert np.log(-np.log(drawn.y / 5)).std() == pytest.approx(fitted.variation["k"].estimate, rel=0.2)
    exact, noisy = (
        coeffit.trial_data(DECAY, grid={"t": TIMES}, values=values, noise=sd, individuals=30) for sd in (0, 0.1)
    )
    own = coeffit.fit(DECAY, noisy).individuals_frame().estimate.to_numpy()
    assert own == pytest.approx(-np.log(exact.y[exact.t == 1].to_numpy() / 5), rel=0.12)


def test_it_is_compared_saved_and_served(fitted, client, tmp_path):
    pooled = DECAY | {"parameters": {"k": {"min": 0}, "a": {"min": 0}}}
    comparison = client.compare({"pooled": pooled, "varying": DECAY}, table(decays()))
    assert (comparison.best, comparison.models["varying"].log_likelihood) == (
        "varying",
        pytest.approx(fitted.log_likelihood),
    )
    assert "Individuals" in coeffit.save(fitted, tmp_path).read_text()
    assert len(pd.read_csv(tmp_path / "individuals.csv")) == 15
    assert len(client.predict(coeffit.load_result(tmp_path), grid={"t": [1]}, individuals=3).trajectories) == 3


def test_two_rates_that_can_swap_are_two_optima():
    model = DECAY | {"states": ["x", "y"], "equations": ["x' = -p*x", "y' = a*x - q*y"], "initial": {"x": 1, "y": 0}}
    model["parameters"] = {"a": {"varies": "lognormal"}, "p": {"min": 0}, "q": {"min": 0}}
    readings = 5 * rates() * (np.exp(-0.4 * TIMES) - np.exp(-2 * TIMES)) + np.random.default_rng(1).normal(
        0, 0.05, (15, 6)
    )
    assert [each.code for each in coeffit.fit(model, table(readings)).warnings] == ["multiple_optima"]


def test_a_shared_misfit_is_named():
    readings = decays(0.05) + 0.3 * np.array([1, -1, 1, -1, 1, -1])
    assert "model_misfit" in [each.code for each in coeffit.fit(DECAY, table(readings)).warnings]


def test_a_population_out_of_time_has_failed():
    assert coeffit.fit(DECAY, table(decays()), time_limit=1e-3).verdict == "failed"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"noise": "laplace"}, "smooth likelihood"),
        ({"experiments": None}, "needs several experiments"),
        ({"initial": {}, "parameters": {"k": RATE["k"]}}, "initial.y"),
        ({"parameters": RATE | {"a": {"per_experiment": True}}}, "Give it `varies`"),
        ({"parameters": RATE | {"a": {"varies": "normal", "per": "id"}}}, "Keep one"),
        ({"parameters": RATE | {"a": {"varies": "lognormal", "max": 0}}}, "positive values"),
    ],
)
def test_what_is_no_population_is_refused(changes, words):
    with pytest.raises(coeffit.InputError, match=words):
        coeffit.fit(DECAY | changes, table(decays()))

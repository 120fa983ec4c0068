"""The choice of terms on synthetic readings, against every subset tried in turn and against SciPy's solutions."""

from itertools import compress, product

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.special import lambertw

import coeffit
from coeffit.studies.selection.quadratic import Quadratic


def optional(*names):
    return {name: {"optional": True} for name in names}


def noisy(exact, sd, seed=0):
    return exact + np.random.default_rng(seed).normal(0, sd, np.shape(exact))


@pytest.mark.parametrize("seed", range(4))
def test_a_linear_model_gets_the_best_of_all_subsets_in_any_units(seed):
    random = np.random.default_rng(seed)
    t, units = np.linspace(0, 3, 40), 10.0 ** random.integers(-4, 5, 5)
    design = np.column_stack([t, t**2 / 2, np.sin(t), np.sin(3 * t) / 3, 1 - np.exp(-t)])
    y = noisy(design @ (random.normal(size=5) * [1, 0, 0, 1, 1]), 0.05, seed)
    terms = ("1", "t", "cos(t)", "cos(3*t)", "exp(-t)")
    rate = " + ".join(f"{name}*{unit:g}*{term}" for name, unit, term in zip("abcde", units, terms, strict=True))
    model = {"states": ["y"], "equations": [f"y' = {rate}"], "initial": {"y": 0}, "parameters": optional(*"abcde")}

    def bic(mask):
        part = design[:, list(mask)]
        return 40 * np.log(np.sum((y - part @ np.linalg.lstsq(part, y)[0]) ** 2)) + sum(mask) * np.log(40)

    ranked = sorted(product([False, True], repeat=5), key=bic)
    result = coeffit.select(model, {"t": t, "y": y})
    first, second, *_ = result.selection.candidates
    assert [first.kept, second.kept] == [tuple(compress("abcde", mask)) for mask in ranked[:2]]
    assert [first.bic, second.bic - first.bic] == pytest.approx([result.bic, bic(ranked[1]) - bic(ranked[0])], abs=0.05)


def test_the_path_meets_the_lasso_s_optimality_conditions():
    random = np.random.default_rng(0)
    design, y = random.normal(size=(30, 6)) + random.normal(size=(30, 1)), random.normal(size=30)
    design /= np.linalg.norm(design, axis=0)
    shares, path = Quadratic.of(np.zeros(6), design, -y).lasso_path(np.ones(6, dtype=bool), is_adaptive=False)
    for share, values in zip(shares[1:], path[1:], strict=True):
        slopes = design.T @ (y - design @ values) / (share * np.abs(design.T @ y).max())
        assert slopes[values != 0] == pytest.approx(np.sign(values[values != 0]), abs=1e-3)
        assert np.abs(slopes).max() < 1.001


def test_van_der_pol_is_found_from_its_position_alone(client, tmp_path):
    t = np.linspace(0, 15, 150)
    x = solve_ivp(lambda _, s: [s[1], 0.8 * (1 - s[0] ** 2) * s[1] - s[0]], (0, 15), [0.3, 0], t_eval=t, rtol=1e-9).y[0]
    model = {"states": ["x", "v"], "equations": ["x' = v", "v' = a + b*x + c*v + d*x^3 + e*x^2*v + f*v^3"]}
    result = client.select(model | {"parameters": optional(*"abcdef")}, {"t": t, "x": noisy(x, 0.05)})
    assert (result.selection.kept, result.selection.dropped) == (("b", "c", "e"), ("a", "d", "f"))
    assert [each.estimate for each in result.parameters.values()] == pytest.approx([-1, 0.8, -0.8], abs=0.05)
    assert "given the choice" in coeffit.save(result, tmp_path).read_text()
    assert coeffit.predict(result, until=20).verdict == "ok"


@pytest.mark.parametrize("is_closed", [True, False], ids=["given conditions", "inferred conditions"])
def test_a_pde_keeps_diffusion_and_decay(is_closed):
    t, x = (each.ravel() for each in np.meshgrid(np.linspace(0.05, 1, 20), np.linspace(0.1, 0.9, 9)))
    u = sum(np.exp(-(0.05 * (n * np.pi) ** 2 + 0.7) * t) * np.sin(n * np.pi * x) for n in (1, 2))
    model = {
        "states": ["u"],
        "space": {"x": [0, 1]},
        "equations": ["u_t = D*u_xx - v*u_x - k*u + s"],
        "time": {"start": 0},
    }
    model |= {"parameters": {"D": {"min": 0}} | optional(*"vks"), "boundary": [{"at": "all", "holds": "u = 0"}]}
    model |= {"initial": {"u": "sin(pi*x) + sin(2*pi*x)"}} if is_closed else {}
    result = coeffit.select(model, pd.DataFrame({"t": t, "x": x, "u": noisy(u, 0.005)}), seeds=2)
    assert result.selection.kept == ("k",)
    assert result.parameters["k"].estimate == pytest.approx(0.7, abs=0.05)


def test_terms_that_the_readings_cannot_tell_apart_are_in_doubt():
    t = np.linspace(0, 0.3, 20)
    model = {"states": ["y"], "equations": ["y' = -a*y - b*y^2"], "initial": {"y": 1}, "parameters": optional("a", "b")}
    result = coeffit.select(model, {"t": t, "y": noisy(np.exp(-t), 0.03)})
    assert "indistinguishable" in [each.code for each in result.warnings]


def test_no_set_fits_worse_than_its_own_subset():
    t = np.linspace(0.2, 12, 30)
    model = {
        "states": ["S"],
        "equations": ["S' = -V*S/(K + S) - a*S - b*S^2 + c"],
        "time": {"start": 0},
        "initial": {"S": 10},
    }
    model["parameters"] = {"V": {"min": 0}, "K": {"min": 0}} | optional(*"abc")
    readings = noisy(3 * lambertw(10 / 3 * np.exp((10 - 2 * t) / 3)).real, 0.1, seed=2)
    best, *others = coeffit.select(model, {"t": t, "S": readings}).selection.candidates
    assert best.kept == ()
    assert min(each.log_likelihood for each in others) > best.log_likelihood - 0.1


def test_every_term_may_go_and_some_must_be_optional():
    data = {"t": np.arange(30.0), "y": noisy(np.ones(30), 0.1, seed=1)}
    model = {"states": ["y"], "equations": ["y' = a"], "parameters": optional("a")}
    assert coeffit.select(model, data).selection.kept == ()
    assert "a" in coeffit.fit(model, data).parameters
    with pytest.raises(coeffit.InputError, match="none is `optional`"):
        coeffit.select(model | {"parameters": ["a"]}, data)

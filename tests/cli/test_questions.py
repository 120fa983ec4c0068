"""`compare`, `select` and `design` as commands, on synthetic decays."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import coeffit
from cli import decay

LINE = {"states": ["u"], "equations": ["u' = -b"], "parameters": ["b"]}
OFFSET = {"states": ["u"], "equations": ["u' = s - k*u"], "parameters": {"k": {"min": 0}, "s": {"optional": True}}}


@pytest.fixture(autouse=True)
def models(in_a_lab_folder):
    Path("line.yaml").write_text(json.dumps(LINE))
    Path("offset.yaml").write_text(json.dumps(OFFSET))


def test_models_are_ranked_by_the_corrected_criterion(server):
    readings = decay.readings()["u"]
    (first, k), _ = decay.least_squares(decay.readings())
    errors = {"decay": readings - first * np.exp(-k * decay.TIMES), "line": signal.detrend(readings)}
    arguments = ("compare", "run.csv", "--model", "line.yaml", "--model", "decay.yaml")
    assert decay.coeffit(*arguments, "--out", "out").out.startswith("ok: The readings clearly favour decay.")
    assert list(pd.read_csv("out/comparison.csv").model) == ["decay", "line"]
    assert "data:image/png" in Path("out/comparison.html").read_text()
    served = decay.coeffit(*arguments, "--json", "--server", server.address).out
    for found in map(json.loads, (Path("out/comparison.json").read_text(), served)):
        for name, each in errors.items():
            log_likelihood = stats.norm(0, np.sqrt(np.mean(each**2))).logpdf(each).sum()
            assert found["models"][name]["aicc"] == pytest.approx(
                6 - 2 * log_likelihood + 24 / (len(each) - 4), abs=0.02
            )


def test_a_nested_rival_cannot_be_told_apart():
    found = coeffit.compare(["decay.yaml", "offset.yaml"], "run.csv")
    assert [each.code for each in found.warnings] == ["indistinguishable"]
    one, other = found.models.values()
    assert one.weight == pytest.approx(1 / (1 + np.exp((one.aicc - other.aicc) / 2)))


def test_correlated_residuals_temper_the_ranking():
    t = np.linspace(0, 5, 300)
    noise = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(0, 0.01, 300))
    found = coeffit.compare(["decay.yaml", "offset.yaml"], {"t": t, "u": 2 * np.exp(-0.7 * t) + noise})
    assert any("looks surer than it is" in each.message for each in found.warnings)


def test_other_readings_are_refused_before_and_after_fitting():
    models = {"all": decay.MODEL, "some": decay.MODEL | {"rows": "t < 3"}}
    for given in (models, {name: coeffit.fit(model, "run.csv") for name, model in models.items()}):
        with pytest.raises(coeffit.InputError, match="not the same ones"):
            coeffit.compare(given, "run.csv")
    assert "from 2 to" in decay.coeffit("compare", "run.csv", "--model", "line.yaml").err
    with pytest.raises(coeffit.InputError, match=r"second: .*`?w"):
        coeffit.compare({"first": LINE, "second": LINE | {"observe": {"w": "u"}}}, "run.csv")


def test_stored_fits_are_compared_and_designed_for_by_their_ids(server, client):
    ids = {name: client.submit(f"{name}.yaml", "run.csv").id for name in ("line", "decay")}
    fits = {name: client.wait(each) for name, each in ids.items()}
    response = server.call("Compare", fits=[{"name": name, "fit_id": each} for name, each in ids.items()])
    assert (response.best, response.models[0].aic) == ("decay", fits["decay"].aic)
    ended = decay.coeffit(
        "design", ids["decay"], "--grid", "t=0:5:11", "--pick", "2", "--json", "--server", server.address
    )
    assert json.loads(ended.out)["picks"] == list(
        coeffit.design(fits["decay"], grid={"t": np.arange(11) / 2}, pick=2).picks
    )


def test_select_drops_a_needless_term():
    ended = decay.coeffit("select", "offset.yaml", "run.csv", "--out", "out")
    assert "given the choice" in ended.out
    assert coeffit.load_result("out").selection.dropped == ("s",)
    assert Path("out/selection.png").exists()


def test_design_takes_guesses_and_known_values():
    arguments = ("--guess", "k=0.5", "--initial", "u=2", "--set", "s=0", "--noise", "0.1", "--grid", "t=0:5:11")
    ended = decay.coeffit("design", "offset.yaml", *arguments, "--pick", "1", "--out", "out")
    assert ended.status == 0
    assert pd.read_csv("out/design.csv").to_dict("list") == {"t": [2]}
    assert json.loads(Path("out/design.json").read_text())["stderr"] == {"k": pytest.approx(0.1 * np.e / 4, rel=1e-3)}


def test_the_tutorial_works_as_written():
    text = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
    for name, content in re.findall(r"as `(\w+\.\w+)`.*?```\w+\n(.*?)```", text, re.DOTALL):
        Path(name).write_text(content)
    for command in re.findall(r"^coeffit (.*)", text, re.MULTILINE):
        assert decay.coeffit(*command.split()).status == 0
    assert [coeffit.load_result(name).verdict for name in ("one", "two")] == ["caution", "ok"]
    assert json.loads(Path("two/comparison.json").read_text())["models"]["two"]["weight"] > 0.999
    design = json.loads(Path("two/design.json").read_text())
    assert design["stderr"]["k"] < 0.8 * design["stderr_before"]["k"]

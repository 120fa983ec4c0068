"""The examples run, and find the values that their data were made from."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import coeffit

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Drawing has its own tests, and would take longer than these fits.
    monkeypatch.setattr(coeffit, "save", lambda _, folder: Path(folder).mkdir(parents=True))
    return lambda name: runpy.run_path(EXAMPLES / f"{name}.py")


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("demo", {"c": 0.4, "k": 4}),
        ("pendulum", {"g": 9.81, "c": 0.3}),
        ("doses", {"ka": 1.3, "ke": 0.15, "V": 35}),
        ("house", {"C": 6, "H": 0.16}),
        ("epidemic", {"R0": 2.5, "I0": 3}),
        ("patients", {"ka": 1.3, "CL": 4, "V": 35, "sd(ka)": 0.4, "sd(CL)": 0.25}),
        ("terms", {"spring": 1, "stiffening": 0.5, "drag": 0.2}),
    ],
)
def test_single_fits(run, name, truth):
    result = run(name)["result"]
    assert result.verdict == "ok"
    for key, value in truth.items():
        assert result.estimates[key].estimate == pytest.approx(value, abs=3 * result.estimates[key].stderr)


def test_plate(run):
    summary = run("plate")["summary"].set_index("name")
    assert summary.verdict[summary.verdict != "ok"].to_dict() == {"A3": "failed", "B2": "caution"}
    assert list(summary.r[["A1", "A2", "B3", "B4"]]) == pytest.approx([0.7, 0.55, 0.4, 0.3], rel=0.1)


def test_rod(run):
    field = run("rod")["field"].query("0.1 <= x <= 0.9")
    assert field.D.to_numpy() == pytest.approx(0.1 - 0.06 * np.exp(-(((field.x - 0.55) / 0.15) ** 2)), rel=0.1)


def test_aquifer(run):
    field = run("aquifer")["result"].fields_frame()
    truth = np.exp(np.exp(-((field.x - 30) ** 2 + (field.y - 65) ** 2) / 25**2))
    assert np.median(np.abs(field.K / truth - 1)) < 0.05

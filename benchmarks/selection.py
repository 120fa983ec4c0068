"""How often `select` finds exactly the true terms, beside PySINDy: python benchmarks/selection.py [--count N]

Each system has two states, whose rates are a few of the six monomials up to second degree. It is run from three starts,
and read 100 times in each with noise of 5% of a state's standard deviation. The readings are synthetic, from SciPy.
In every other system y is hidden. Its starts are then known, and so is its coefficient in x', which fixes its scale.

PySINDy smooths the readings, and is given the best of its thresholds for each system. It cannot take a hidden state.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import coeffit

TERMS = ("1", "x", "y", "x^2", "x*y", "y^2")
NAMES = np.array([[f"{row}{index}" for index in range(len(TERMS))] for row in "ab"])
TIMES = np.linspace(0, 8, 100)


def monomials(x, y):
    return np.array([np.ones_like(x), x, y, x * x, x * y, y * y])


def draw(random):
    """Coefficients, starts and curves, of a system that stays bounded and in which every term matters."""

    def escapes(t, state):
        return np.abs(state).max() - 5

    escapes.terminal = True
    while True:
        is_kept = np.array([random.permutation(6) < random.integers(1, 4) for _ in range(2)])
        coefficients = is_kept * random.choice([-1, 1], (2, 6)) * random.uniform(0.3, 1.5, (2, 6))
        coefficients[0, 2] = 1
        starts = random.uniform(-1.5, 1.5, (3, 2)).round(3)
        runs = [
            solve_ivp(
                lambda t, s, c=coefficients: c @ monomials(*s),
                TIMES[[0, -1]],
                start,
                "DOP853",
                TIMES,
                events=escapes,
                rtol=1e-9,
                atol=1e-9,
            )
            for start in starts
        ]
        if any(run.status for run in runs) or not coefficients[1, [1, 3, 4]].any():
            continue
        curves = np.array([run.y for run in runs])
        sizes = np.abs(coefficients) * np.sqrt((monomials(*curves.transpose(1, 0, 2)) ** 2).mean((1, 2)))
        if (sizes > 0.15 * sizes.max(1, keepdims=True))[coefficients != 0].all():
            return coefficients, starts, curves


def ours(starts, readings, is_hidden):
    """The terms that were kept, and the verdict."""
    rates = (" + ".join(f"{name}*{term}" for name, term in zip(row, TERMS, strict=True)) for row in NAMES)
    model = {"states": ["x", "y"], "equations": [f"{state}' = {rate}" for state, rate in zip("xy", rates, strict=True)]}
    model["parameters"] = {str(name): {"optional": True} for name in NAMES.flat}
    tables = [pd.DataFrame({"t": TIMES, "x": x, "y": y}) for x, y in readings]
    if is_hidden:
        del model["parameters"]["a2"]
        model |= {"constants": {"a2": 1, "y0": {"column": "y0"}}, "initial": {"y": "y0"}, "observe": {"x": "x"}}
        tables = [table.drop(columns="y").assign(y0=start[1]) for table, start in zip(tables, starts, strict=True)]
    result = coeffit.select(model, tables)
    kept = [*(result.selection.kept if result.selection else ()), *["a2"] * is_hidden]
    return np.isin(NAMES, kept), result.verdict


def sindy(readings):
    """The terms that were kept, at each threshold."""
    import pysindy

    for threshold in (0.05, 0.1, 0.15, 0.2, 0.25):
        smoothing = pysindy.SmoothedFiniteDifference(smoother_kws={"window_length": 11, "polyorder": 3})
        model = pysindy.SINDy(pysindy.STLSQ(threshold), pysindy.PolynomialLibrary(2), smoothing)
        with warnings.catch_warnings(action="ignore"):
            yield model.fit([each.T for each in readings], t=TIMES[1]).coefficients() != 0


def main(count):
    rows = []
    for seed in range(count):
        random = np.random.default_rng(seed)
        coefficients, starts, curves = draw(random)
        readings = curves + 0.05 * curves.std((0, 2))[:, None] * random.normal(size=curves.shape)
        truth, is_hidden = coefficients != 0, bool(seed % 2)
        before = time.process_time()
        kept, verdict = ours(starts, readings, is_hidden)
        row = {"hidden": is_hidden, "seconds": time.process_time() - before, "exact": (kept == truth).all()}
        row |= {"extra terms only": (kept >= truth).all() and not row["exact"], "failed": verdict == "failed"}
        row["lacks a term, and ok"] = (kept < truth).any() and verdict == "ok"
        row["PySINDy exact"] = not is_hidden and any((each == truth).all() for each in sindy(readings))
        rows.append(row)
        print(seed, verdict, NAMES[truth], NAMES[kept], f"{row['seconds']:.1f} s", flush=True)
    groups = pd.DataFrame(rows).groupby("hidden")
    print(groups.sum().assign(seconds=groups.seconds.median().round(1)).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    main(parser.parse_args().count)

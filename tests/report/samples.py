"""Results of every shape, built from closed forms, so that reports can be tested without waiting for fits."""

import numpy as np

from coeffit_client.model.load import load_model
from coeffit_client.result import (
    Band,
    Estimate,
    FieldEstimate,
    FitWarning,
    NoiseLevel,
    Optimum,
    Profile,
    Provenance,
    Residuals,
    Result,
    Trajectory,
)

NOISE = 0.02
ODD = "=<img src=x onerror=alert(1)> $\\nosuch{$ [bold]温度\x1b[31m"
"""A name that is a formula, HTML, broken TeX, rich markup and a terminal escape."""


def estimate(value, stderr):
    seeds = tuple(value + stderr * 1e-3 * np.sin(np.arange(8)))
    interval = (value - 1.96 * stderr, value + 1.96 * stderr)
    spread = np.std(seeds, ddof=1)
    return Estimate(
        estimate=value, stderr=stderr, stderr_iid=stderr, interval=interval, seed_spread=spread, seed_estimates=seeds
    )


def band(values, half_width=NOISE):
    return {"estimate": values, "lower": values - half_width, "upper": values + half_width, "seed_spread": 0 * values}


def mesh(**axes):
    return {name: values.ravel() for name, values in zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True)}


def readings(experiment, column, grid, truth):
    noise = np.random.default_rng(0).standard_normal(len(truth))
    return Residuals(
        experiment=experiment,
        column=column,
        grid=grid,
        lines=range(2, len(truth) + 2),
        observed=truth + NOISE * noise,
        fitted=truth,
        residual=NOISE * noise,
        standardised=noise,
    )


def result(model, **parts):
    ran = Provenance(
        model=load_model(model),
        data_sha256="ab" * 32,
        seed=7,
        seeds=8,
        network="windows",
        device="cpu",
        version="1.2.3",
    )
    count = sum(len(series.observed) for series in parts.get("residuals", ()))
    return Result(**{"verdict": "ok", "readings": count, "seconds": 0.25, "provenance": ran} | parts)


def ringing(t):
    return np.exp(-0.2 * t) * np.cos(2 * t)


def spring(name="run", column="position", count=60):
    t, grid = np.linspace(0, 10, count), np.linspace(0, 10, 201)
    curve = Band(**band(ringing(grid)))
    model = {
        "states": ["u"],
        "equations": ["u'' + c*u' + k*u = 0"],
        "parameters": {"c": {"min": 0}, "k": {"min": 0}},
        "observe": {column: "u"},
    }
    return result(
        model,
        parameters={"c": estimate(0.40123, 0.01234), "k": estimate(4.04321, 0.0521)},
        initial={"u": estimate(1.003, 0.011)},
        trajectories=[Trajectory(experiment=name, grid={"t": grid}, states={"u": curve}, observed={column: curve})],
        residuals=[readings(name, column, {"t": t}, ringing(t))],
        noise={column: NoiseLevel(kind="normal", sd=NOISE, estimated=True)},
        correlation={"c": {"c": 1, "k": -0.31}, "k": {"c": -0.31, "k": 1}},
        rss=count * NOISE**2,
    )


def doubtful(name="run", column="position"):
    plain = spring(name, column)
    (trajectory,) = plain.trajectories
    values = np.linspace(3.85, 4.25, 15)
    return plain.model_copy(
        update={
            "verdict": "caution",
            "warnings": (FitWarning(code="outliers", message=f"Line 7 of {column} lies far out."),),
            "parameters": plain.parameters | {"c": Estimate(estimate=0.4, identifiable=False, interval=(0, None))},
            "trajectories": (
                trajectory.model_copy(update={"equation_residual": {"u": 0.03 * np.sin(trajectory.grid["t"])}}),
            ),
            "optima": tuple(Optimum(parameters={"c": 0.4, "k": k}, log_likelihood=-k, seeds=4) for k in (4, 5)),
            "profiles": {"k": Profile(values=values, deviance=((values - 4.04) / 0.052) ** 2, threshold=3.84)},
            "provenance": plain.provenance.model_copy(update={"physics_weight": 10.0}),
        }
    )


def failed(has_curves):
    parts = {
        "verdict": "failed",
        "warnings": [FitWarning(code="not_converged", message="The equations do not hold.")],
        "parameters": {"c": Estimate(estimate=None, seed_estimates=(None, None)), "k": Estimate(estimate=1e300)},
    }
    if has_curves:
        t = np.linspace(0, 10, 20)
        lost = Band(**band(np.where(t < 3, 1, np.nan), np.inf))
        series = readings("run", "u", {"t": t}, ringing(t))
        parts |= {
            "trajectories": [
                Trajectory(
                    experiment="run",
                    grid={"t": t},
                    states={"u": lost},
                    observed={"u": lost},
                    equation_residual={"u": t * np.nan},
                )
            ],
            "residuals": [series.model_copy(update=dict.fromkeys(("fitted", "residual", "standardised"), t * np.nan))],
            "correlation": {name: {"c": None, "k": None} for name in "ck"},
        }
    return result("damped-oscillator", **parts)


def heat(dimensions, is_steady=False, is_scattered=False):
    space = "xyz"[:dimensions]

    def solution(grid):
        return np.exp(-grid.get("t", 0)) * np.prod([np.sin(np.pi * grid[name]) for name in space], axis=0)

    def points(times, places):
        return mesh(**({} if is_steady else {"t": np.linspace(0, 1, times)}), **dict.fromkeys(space, places))

    grid, sensors = points(11, np.linspace(0, 1, 15)), points(20, np.array([0.2, 0.4, 0.8]))
    if is_scattered:
        sensors = {name: np.random.default_rng(seed).random(300) for seed, name in enumerate(sensors)}
    domain = mesh(**dict.fromkeys(space, np.linspace(0, 1, 15)))
    model = {
        "states": ["u"],
        "space": {name: [0, 1] for name in space},
        "equations": [f"{'-1' if is_steady else 'u_t'} = div(D*grad(u))"],
        "fields": {"D": {"of": list(space)}},
    }
    field = band(1 + 0.5 * np.sin(5 * sum(domain.values())), 0.05 + (domain["x"] - 0.45) ** 2)
    return result(
        model,
        fields={"D": FieldEstimate(grid=domain, **field)},
        trajectories=[Trajectory(experiment="rod", grid=grid, states={"u": Band(**band(solution(grid)))})],
        residuals=[readings("rod", "u", sensors, solution(sensors))],
    )

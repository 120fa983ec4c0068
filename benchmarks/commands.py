"""Every command on a small and a large input, through each interface: python benchmarks/commands.py

The readings are synthetic: a substrate that an enzyme uses up. Times are seconds by the clock. Python's are
after imports, and the server is on loopback, with its workers started.
"""

import json
import subprocess
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from batches import COMMAND, timed_command
from scipy.special import lambertw

import coeffit

ADDRESS = "127.0.0.1:50977"
BASE = {"states": ["S"], "time": {"start": 0}, "initial": {"S": 10}}
RATES = {"V": {"min": 0}, "K": {"min": 0}}
MODELS = {
    "enzyme": BASE | {"equations": ["S' = -V*S/(K + S)"], "parameters": RATES},
    "linear": BASE | {"equations": ["S' = -k*S"], "parameters": {"k": {"min": 0}}},
    "terms": BASE
    | {
        "equations": ["S' = -V*S/(K + S) - a*S - b*S^2 + c"],
        "parameters": RATES | {name: {"optional": True} for name in "abc"},
    },
    "wells": BASE
    | {
        "equations": ["S' = -V*S/(K + S)"],
        "parameters": RATES | {"V": {"varies": "lognormal"}},
        "experiments": {"by": "well"},
    },
}
SIZES = {"small": (30, 8), "large": (50_000, 300)}


def readings(random, count, rate=2.0):
    t = np.linspace(0.2, 12, count)
    return pd.DataFrame(
        {"t": t, "S": 3 * lambertw(10 / 3 * np.exp((10 - rate * t) / 3)).real + random.normal(0, 0.1, count)}
    )


def jobs(count):
    """By name: the command's arguments, and the call."""
    axis, grid = f"t=0:12:{count}", {"t": np.linspace(0, 12, count)}
    return {
        "fit": ("fit enzyme.yaml run.csv", lambda: coeffit.fit("enzyme.yaml", "run.csv")),
        "fit a population": ("fit wells.yaml wells.csv", lambda: coeffit.fit("wells.yaml", "wells.csv")),
        "batch": (
            "batch enzyme.yaml wells.csv --by well --out {}",
            lambda: coeffit.batch("enzyme.yaml", "wells.csv", by="well"),
        ),
        "simulate": (
            f"simulate enzyme.yaml --set V=2 --set K=3 --grid {axis}",
            lambda: coeffit.simulate("enzyme.yaml", grid=grid, values={"V": 2, "K": 3}),
        ),
        "predict": (f"predict fit --grid {axis}", lambda: coeffit.predict("fit", grid=grid)),
        "score": ("score fit run.csv", lambda: coeffit.score("fit", "run.csv")),
        "compare": (
            "compare run.csv --model enzyme.yaml --model linear.yaml",
            lambda: coeffit.compare(["enzyme.yaml", "linear.yaml"], "run.csv"),
        ),
        "select": ("select terms.yaml run.csv", lambda: coeffit.select("terms.yaml", "run.csv")),
        "design": (f"design fit --grid {axis} --pick 10", lambda: coeffit.design("fit", grid=grid, pick=10)),
        "report": ("report fit --out {}", lambda: coeffit.save(coeffit.load_result("fit"), "saved")),
        "check": ("check enzyme.yaml run.csv", None),
    }


def clocked(call):
    before = time.perf_counter()
    call()
    return time.perf_counter() - before


def measure(count, wells):
    random = np.random.default_rng(0)
    readings(random, count).to_csv("run.csv", index=False)
    plate = (readings(random, 12, 2 * np.exp(0.2 * random.normal())).assign(well=well) for well in range(wells))
    pd.concat(plate).to_csv("wells.csv", index=False)
    coeffit.save(coeffit.fit("enzyme.yaml", "run.csv"), "fit")
    for name, (command, call) in jobs(count).items():
        local, served = (
            timed_command(".", *command.format(f"{name}{count}-{len(more)}").split(), *more)[0]
            if call or not more
            else np.nan
            for more in ([], ["--server", ADDRESS])
        )
        here = min(clocked(call) for _ in range(1 + (count < 100))) if call else np.nan
        print(f"| {name} | {here:.2f} | {local:.1f} | {served:.1f} |".replace("nan", ""), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, model in MODELS.items():
            Path(f"{name}.yaml").write_text(json.dumps(model))
        with subprocess.Popen(
            [COMMAND, "serve", "--listen", ADDRESS, "--data-dir", "store"],
            stderr=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        ) as server:
            try:
                for size, (count, wells) in SIZES.items():
                    print(f"{size}: {count} readings, or {wells} wells of 12\n| | Python | command | with --server |")
                    measure(count, wells)
            finally:
                server.terminate()

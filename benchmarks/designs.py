"""The error bars that `design` promises, beside the scatter of refits: python benchmarks/designs.py

Each design is read 200 times, with synthetic noise on a closed form, and each set of readings is fitted with no guess.
"""

import numpy as np
import pandas as pd
from scipy.special import erfc

import coeffit

REFITS = 200
CHAIN = {
    "states": ["A", "B"],
    "equations": ["A' = -k1*A", "B' = k1*A - k2*B"],
    "parameters": {"k1": {"min": 0}, "k2": {"min": 0}},
    "time": {"start": 0},
    "initial": {"A": 1, "B": 0},
    "observe": {"y": "B"},
    "noise": {"sd": 0.01},
}
WALL = {
    "states": ["T"],
    "space": {"x": [0, 6]},
    "equations": ["T_t = D*T_xx"],
    "parameters": {"D": {"min": 0}, "Ts": {}},
    "time": {"start": 0},
    "initial": {"T": 0},
    "boundary": [{"at": {"x": 0}, "holds": "T = Ts"}, {"at": {"x": 6}, "holds": "T_x = 0"}],
    "observe": {"y": "T"},
    "noise": {"sd": 0.3},
}
STUDIES = {
    "two reactions in series, 6 of 100 times": (
        CHAIN,
        {"k1": 1.0, "k2": 0.25},
        {"t": np.linspace(0.2, 20, 100)},
        6,
        lambda t, k1, k2: k1 / (k1 - k2) * (np.exp(-k2 * t) - np.exp(-k1 * t)),
    ),
    "a heated wall, 8 of 200 times and depths": (
        WALL,
        {"D": 0.2, "Ts": 50.0},
        {"t": np.linspace(0.2, 4, 20), "x": np.linspace(0.2, 2, 10)},
        8,
        lambda t, x, D, Ts: Ts * erfc(x / np.sqrt(4 * D * t)),
    ),
}

if __name__ == "__main__":
    print("| design | unknown | promised | scatter | ratio |\n|---|---|---|---|---|")
    for name, (model, truth, grid, count, exact) in STUDIES.items():
        design = coeffit.design(model, grid=grid, pick=count, guesses=truth)
        picks = design.picks_frame()
        random = np.random.default_rng(0)
        tables = [
            picks.assign(y=exact(**picks, **truth) + random.normal(0, model["noise"]["sd"], count))
            for _ in range(REFITS)
        ]
        fits = pd.DataFrame(
            {key: each.estimate for key, each in coeffit.fit(model, table).parameters.items()} for table in tables
        )
        for key, promised in design.stderr.items():
            print(
                f"| {name} | {key} | {promised:.3g} | {fits[key].std():.3g} | {fits[key].std() / promised:.2f} |",
                flush=True,
            )

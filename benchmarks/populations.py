"""How often a population's intervals hold, and how its time grows: python benchmarks/populations.py [--count N]

The readings are synthetic, from closed forms. Times are CPU seconds on one thread, after imports.
"""

import argparse
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd

import coeffit

LOGNORMAL = {"min": 0, "varies": "lognormal"}


@dataclass(frozen=True)
class Family:
    model: dict
    curve: object
    typical: dict
    spreads: dict
    times: np.ndarray
    sd: float

    def data(self, random, subjects, readings):
        """A sparse design gives each subject one time from each stretch of the schedule."""
        frames = []
        for subject in range(subjects):
            own = dict(self.typical)
            for name, spread in self.spreads.items():
                effect = spread * random.normal()
                is_log = self.model["parameters"][name]["varies"] == "lognormal"
                own[name] = own[name] * np.exp(effect) if is_log else own[name] + effect
            t = np.array([random.choice(part) for part in np.array_split(self.times, readings)])
            exact = self.curve(t, **own)
            size = exact if self.model.get("noise") == "proportional" else 1
            frames.append(pd.DataFrame({"id": subject, "t": t, "y": exact + size * random.normal(0, self.sd, len(t))}))
        return pd.concat(frames)


COMMON = {"time": {"start": 0}, "experiments": {"by": "id"}}
ORAL = Family(
    COMMON
    | {
        "states": ["A", "C"],
        "equations": ["A' = -ka*A", "C' = (ka*A - CL*C)/V"],
        "initial": {"A": 100, "C": 0},
        "observe": {"y": "C"},
        "noise": "proportional",
        "parameters": {"ka": LOGNORMAL | {"min": 0.5}, "CL": LOGNORMAL, "V": LOGNORMAL},
    },
    lambda t, ka, CL, V: 100 * ka / (V * ka - CL) * (np.exp(-CL / V * t) - np.exp(-ka * t)),
    {"ka": 1.5, "CL": 2.0, "V": 20.0},
    {"ka": 0.4, "CL": 0.3, "V": 0.2},
    np.array([0.25, 0.5, 1, 2, 3, 5, 8, 12, 18, 24]),
    0.1,
)
GROWTH = Family(
    COMMON
    | {
        "states": ["y"],
        "equations": ["y' = r*y*(1 - y/K)"],
        "initial": {"y": "y0"},
        "parameters": {"r": LOGNORMAL, "K": {"varies": "normal"}, "y0": {"min": 0}},
    },
    lambda t, r, K, y0: K / (1 + (K / y0 - 1) * np.exp(-r * t)),
    {"r": 0.6, "K": 10.0, "y0": 0.5},
    {"r": 0.2, "K": 1.5},
    np.array([1, 2, 3, 4, 5, 6, 8, 10, 13, 16.0]),
    0.3,
)
DESIGNS = {
    "oral dose, 12 subjects with 10 readings": (ORAL, 12, 10),
    "oral dose, 60 with 3": (ORAL, 60, 3),
    "growth, 12 wells with 10 readings": (GROWTH, 12, 10),
    "growth, 60 with 3": (GROWTH, 60, 3),
}


def holds(found, truth):
    low, high = found.interval
    return (low is None or low <= truth) and (high is None or truth <= high)


def coverage(count):
    print(
        "| population | `failed` | typical values covered | spreads covered | median seconds |\n|---|---|---|---|---|"
    )
    for name, (family, *size) in DESIGNS.items():
        results = [
            coeffit.fit(family.model, family.data(np.random.default_rng(seed), *size))
            for seed in range(count // len(DESIGNS))
        ]
        sound = [each for each in results if each.verdict != "failed"]
        typical = np.mean(
            [holds(each.parameters[key], value) for each in sound for key, value in family.typical.items()]
        )
        spreads = np.mean(
            [holds(each.variation[key], value) for each in sound for key, value in family.spreads.items()]
        )
        seconds = np.median([each.seconds for each in results])
        print(f"| {name} | {len(results) - len(sound)} | {typical:.1%} | {spreads:.1%} | {seconds:.1f} |", flush=True)
        print(pd.Series([one.code for each in results for one in each.warnings]).value_counts().to_dict(), flush=True)


def scaling():
    for subjects in (12, 100, 1000):
        data = ORAL.data(np.random.default_rng(0), subjects, 10)
        before = time.process_time()
        result = coeffit.fit(ORAL.model, data)
        print(f"{subjects} subjects: {result.verdict} in {time.process_time() - before:.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    count = parser.parse_args().count
    scaling()
    coverage(count)

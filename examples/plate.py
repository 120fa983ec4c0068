"""Microbiology: a growth rate for each well of a plate, one of them unreadable. The data are synthetic."""

import numpy as np
import pandas as pd

import coeffit

model = {
    "states": ["N"],
    "equations": ["N' = r*N*(1 - N/K)"],
    "parameters": {"r": {"min": 0}, "K": {"min": 0}},
    "derived": {"doubling_time": "log(2)/r"},
    "time": {"column": "hours"},
    "observe": {"OD": "N"},
}

noise, hours = np.random.default_rng(2), np.arange(0, 24.5, 0.5)
plate = pd.DataFrame({"hours": hours})
for row, K in {"A": 1.2, "B": 0.8}.items():
    for column, r in enumerate([0.7, 0.55, 0.4, 0.3], start=1):
        plate[f"{row}{column}"] = K / (1 + (K / 0.03 - 1) * np.exp(-r * hours)) + noise.normal(0, 0.02, len(hours))
plate.loc[20, "B2"] += 0.5  # A bubble.
plate["A3"] = plate["A3"].astype(object).where(hours < 22, "OVRFLW")

summary = coeffit.batch(model, plate, each="[AB]*", out="demo-output/plate")
print(summary[["name", "verdict", "r", "r_stderr", "K", "K_stderr", "warnings"]].to_string(index=False))

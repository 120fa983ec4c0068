"""Pharmacology: fit two doses of a drug, and predict the levels under a longer course. The data are synthetic."""

import numpy as np
import pandas as pd

import coeffit

model = {
    "states": ["gut", "body"],
    "equations": ["gut' = -ka*gut", "body' = ka*gut - ke*body"],
    "parameters": {"ka": {"min": 0.5}, "ke": {"min": 0, "max": 0.5}, "V": {"min": 0}},
    "derived": {"half_life": "log(2)/ke"},
    "time": {"column": "hours"},
    "initial": {"gut": 0, "body": 0},
    "events": [{"column": "mg", "add": "gut"}],
    "observe": {"level": "body/V"},
    "noise": {"kind": "lognormal"},
}


def schedule(hours, doses):
    return pd.DataFrame({"hours": hours, "mg": [doses.get(hour) for hour in hours]})


sampled = schedule([0, 0.25, 0.5, 1, 2, 3, 5, 8, 12, 12.5, 13, 14, 16, 20, 24, 30], {0: 200, 12: 100})
data = coeffit.trial_data(model, sampled, values={"ka": 1.3, "ke": 0.15, "V": 35}, noise=0.08)
data.loc[0, "level"] = None  # No blood is drawn before the first dose.

result = coeffit.fit(model, data)
print(result)
coeffit.save(result, "demo-output/doses")

course = coeffit.predict(result, schedule(np.arange(0, 72.25, 0.25), dict.fromkeys(range(0, 56, 8), 150)))
coeffit.plots(course)["curves"].savefig("demo-output/doses/course.png")
curves = course.trajectories_frame()
peak = curves.loc[curves.level.idxmax()]
print(f"\n150 mg every 8 hours peaks at {peak.level:.2f} mg/L (95%: {peak.level_low:.2f} to {peak.level_high:.2f})")

"""Pharmacology: how much clearance and absorption vary among 24 patients. The data are synthetic."""

import coeffit

model = {
    "states": ["gut", "body"],
    "equations": ["gut' = -ka*gut", "body' = ka*gut - CL/V*body"],
    "parameters": {"ka": {"min": 0.4, "varies": "lognormal"}, "CL": {"varies": "lognormal"}, "V": {"min": 0}},
    "time": {"start": 0},
    "initial": {"gut": 200, "body": 0},
    "experiments": {"by": "patient"},
    "observe": {"level": "body/V"},
    "noise": {"kind": "proportional"},
}

truth = {"ka": 1.3, "CL": 4, "V": 35, "sd(ka)": 0.4, "sd(CL)": 0.25}
data = coeffit.trial_data(model, grid={"t": [0.5, 1, 3, 8, 20]}, values=truth, noise=0.1, individuals=24)

result = coeffit.fit(model, data)
print(result)
coeffit.save(result, "demo-output/patients")

trough = coeffit.predict(result, grid={"t": [12]}).trajectories_frame().iloc[0]
print(f"\nAfter 12 hours, 19 new patients in 20 have from {trough.level_low:.2f} to {trough.level_high:.2f} mg/L")

"""Epidemiology: R0 and the unseen susceptibles, from daily counts of the sick. The data are synthetic."""

import coeffit

model = {
    "states": ["S", "I"],
    "equations": ["S' = -beta*S*I/N", "I' = beta*S*I/N - gamma*I"],
    "constants": {"N": 900},
    "parameters": {"beta": {"min": 0}, "gamma": {"min": 0}, "I0": {"min": 0}},
    "derived": {"R0": "beta/gamma"},
    "time": {"column": "day"},
    "initial": {"S": "N - I0", "I": "I0"},
    "observe": {"sick": "I"},
    "noise": {"kind": "poisson"},
}

data = coeffit.trial_data(model, {"day": range(21)}, values={"beta": 0.7, "gamma": 0.28, "I0": 3}, noise=1)

result = coeffit.fit(model, data)
print(result)
coeffit.save(result, "demo-output/epidemic")

last = coeffit.predict(result, until=60).trajectories_frame().iloc[-1]
print(f"\nBy day 60, {last.S:.0f} of 900 have escaped it (95%: {last.S_low:.0f} to {last.S_high:.0f})")

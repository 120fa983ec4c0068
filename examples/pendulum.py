"""Mechanics: g from a pendulum that swings far too wide for the small-angle formula. The data are synthetic."""

import numpy as np

import coeffit

model = {
    "states": ["theta"],
    "equations": ["theta'' + c*theta' + g/L*sin(theta) = 0"],
    "constants": {"L": 0.8},
    "parameters": {"g": {}, "c": {"min": 0}},
    "derived": {"period": "2*pi*sqrt(L/g)"},
}

released = coeffit.override_model(coeffit.load_model(model), initial={"theta": 2.6, "theta'": 0})
data = coeffit.trial_data(released, grid={"t": np.linspace(0, 12, 120)}, values={"g": 9.81, "c": 0.3}, noise=0.08)

# The fit is told neither g nor how the pendulum was released.
result = coeffit.fit(model, data)
print(result)
coeffit.save(result, "demo-output/pendulum")

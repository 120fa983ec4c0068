"""Dynamics: which of seven forces act on an oscillator, from its position alone. The data are synthetic."""

import numpy as np

import coeffit

forces = {"push": "1", "spring": "x", "skew": "x^2", "stiffening": "x^3", "drag": "x'", "air": "x'^3", "edge": "x^2*x'"}
model = {
    "states": ["x"],
    "equations": ["x'' = -" + " - ".join(f"{name}*{term}" for name, term in forces.items())],
    "parameters": {name: {"optional": True} for name in forces},
}

truth = dict.fromkeys(forces, 0) | {"spring": 1, "stiffening": 0.5, "drag": 0.2}
released = model | {"initial": {"x": 2, "x'": 0}}
data = coeffit.trial_data(released, grid={"t": np.linspace(0, 20, 200)}, values=truth, noise=0.04)

result = coeffit.select(model, data)
print(result)
coeffit.save(result, "demo-output/terms")

"""Buildings: a house's heat loss and capacity, from its logged heater and the weather. The data are synthetic."""

import numpy as np

import coeffit

model = {
    "states": ["T"],
    "equations": ["C*T' = H*(outside - T) + heater"],
    "parameters": {"C": {"min": 0}, "H": {"min": 0}},  # kWh/K and kW/K
    "derived": {"time_constant": "C/H"},
    "time": {"column": "hours"},
    "inputs": {"outside": {"between": "linear"}, "heater": {"between": "hold"}},
    "observe": {"inside": "T"},
}

hours = np.arange(0, 72.5, 0.5)
log = {
    "hours": hours,
    "outside": 4 - 4 * np.cos(2 * np.pi * (hours - 3) / 24) - hours / 30,
    "heater": np.where((abs(hours % 24 - 7.5) < 2) | (abs(hours % 24 - 19) < 3), 7.0, 0.0),
}
house = coeffit.override_model(coeffit.load_model(model), initial={"T": 19})
data = coeffit.trial_data(house, log, values={"C": 6, "H": 0.16}, noise=0.15)

result = coeffit.fit(model, data)
print(result)
coeffit.save(result, "demo-output/house")

"""Hydrology: a conductivity K(x, y) from the heads in 81 wells, and where to drill next. The data are synthetic."""

import numpy as np

import coeffit

aquifer = {
    "states": ["h"],
    "space": {"x": [0, 100], "y": [0, 100]},
    "equations": ["div(K*grad(h)) + 0.002 = 0"],
    "boundary": [{"at": "all", "holds": "h = 0"}],
    "units": {"x": "m", "y": "m", "h": "m", "K": "m²/day"},
}

lens = aquifer | {"define": {"K": "exp(exp(-((x - 30)^2 + (y - 65)^2)/25^2))"}}
wells = np.arange(10, 100, 10)
data = coeffit.trial_data(lens, grid={"x": wells, "y": wells}, noise=0.003)

result = coeffit.fit(aquifer | {"fields": {"K": {"of": ["x", "y"], "min": 0}}}, data)
print(result)
coeffit.save(result, "demo-output/aquifer")

sites = np.arange(2.5, 100, 5)
design = coeffit.design(result, grid={"x": sites, "y": sites}, pick=10, target="K")
print(f"\nTen more wells would leave the band {design.band_share['K']:.0%} as wide:\n{design.picks_frame()}")

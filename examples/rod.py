"""Materials: find a poorly conducting stretch in a rod, as a diffusivity D(x) with a band. The data are synthetic."""

import numpy as np

import coeffit

rod = {
    "states": ["u"],
    "space": {"x": [0, 1]},
    "equations": ["u_t = diff(D*u_x, x)"],
    "time": {"start": 0},
    "initial": {"u": 0},
    "boundary": [{"at": {"x": 0}, "holds": "u = 1 - exp(-5*t)"}, {"at": {"x": 1}, "holds": "u = 0"}],
}

flawed = rod | {"define": {"D": "0.1 - 0.06*exp(-((x - 0.55)/0.15)^2)"}}
data = coeffit.trial_data(flawed, grid={"t": np.arange(1, 41) / 8, "x": np.arange(1, 10) / 10}, noise=0.005)

result = coeffit.fit(rod | {"fields": {"D": {"of": ["x"], "min": 0}}}, data)
print(result)
coeffit.save(result, "demo-output/rod")

field = result.fields_frame()
weakest = field.loc[field.D.idxmin()]
print(f"\nD is least at x = {weakest.x:.2f}: {weakest.D_low:.3f} to {weakest.D_high:.3f}. In truth, 0.04 at x = 0.55.")

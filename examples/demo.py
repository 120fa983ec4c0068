"""A first fit: the damping and stiffness of a spring, from 40 noisy synthetic readings."""

import numpy as np

import coeffit

c, k = 0.4, 4.0
t = np.linspace(0, 10, 40)
u = np.exp(-c / 2 * t) * np.cos(np.sqrt(k - c**2 / 4) * t) + np.random.default_rng(1).normal(0, 0.04, len(t))

result = coeffit.fit("damped-oscillator", {"spring": {"t": t, "u": u}})
print(result)
print(f"\nThe true values are c = {c} and k = {k}. Open {coeffit.save(result, 'demo-output/spring')}")

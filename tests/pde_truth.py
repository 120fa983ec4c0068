"""Closed-form solutions of PDEs, and the models and synthetic readings that go with them."""

import numpy as np
from numpy import exp, pi, sin
from scipy.special import erfc

POSITIVE = {"min": 0}
UNIT = {"x": [0, 1]}


def grid(**axes):
    return dict(zip(axes, (axis.ravel() for axis in np.meshgrid(*axes.values(), indexing="ij")), strict=True))


def scattered(count, **box):
    random = np.random.default_rng(1)
    return {name: random.uniform(*ends, count) for name, ends in box.items()}


def pde(equation, initial=None, boundary=(), space=UNIT, **keys):
    """`boundary` holds (place, condition) pairs, where a place is a value of the first coordinate, or "all"."""
    faces = [{"at": at if at == "all" else {next(iter(space)): at}, "holds": holds} for at, holds in boundary]
    start = {} if initial is None else {"initial": initial, "time": {"start": 0}}
    return {"states": ["u"], "equations": [equation], "space": space, "boundary": faces, **start, **keys}


def stepped_rod(t, x, diffusivity=0.05):
    """On [0, 1], from 0, with the left end raised to 1 at t = 0."""
    depth = np.sqrt(4 * diffusivity * np.maximum(t, 1e-300))
    return (t > 0) * sum(erfc((2 * n + x) / depth) - erfc((2 * n + 2 - x) / depth) for n in range(6))


def sine_mode(t, diffusivity=0.05, **places):
    return exp(-diffusivity * len(places) * pi**2 * t) * np.prod([sin(pi * x) for x in places.values()], 0)


def sine_model(names="x"):
    profile, box = "*".join(f"sin(pi*{name})" for name in names), {name: [0, 1] for name in names}
    return pde("u_t = D*laplacian(u)", {"u": profile}, [("all", "u = 0")], box, parameters={"D": POSITIVE})


STEPPED_ROD = pde("u_t = D*u_xx", {"u": 0}, [(0, "u = 1"), (1, "u = 0")], parameters={"D": POSITIVE})
SENSORS = grid(t=np.linspace(0.1, 4, 40), x=[0.1, 0.3, 0.5])

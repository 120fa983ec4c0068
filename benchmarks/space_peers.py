"""Classical fits in two dimensions, by finite volumes and SciPy. They share no code with coeffit."""

import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import least_squares, minimize
from scipy.sparse.linalg import splu


def fit_bar(body, readings, cells):
    """Levenberg–Marquardt on log k and log h. Cells are graded toward the faces, and steps are Crank–Nicolson's.

    `cells` lie across the shorter side, and the time between readings takes a step for each 16 of them.
    """
    shortest = min(body.lengths.values())
    edges = [
        length * np.sin(np.linspace(0, 1.25, 1 + round(cells * (length / shortest) ** 0.5))) / np.sin(1.25)
        for length in body.lengths.values()
    ]
    centres = [(each[1:] + each[:-1]) / 2 for each in edges]
    times = np.unique(body.points["t"])
    sensors = len(readings) // len(times)
    along = [
        CubicSpline(c, np.eye(len(c)))(body.points[name][:sensors])
        for c, name in zip(centres, body.lengths, strict=True)
    ]
    probes = np.einsum("si,sj->sij", *along).reshape(sensors, -1)
    substeps = -(-cells // 16)
    step = times[0] / substeps

    def residuals(logs):
        k, h = np.exp(logs)
        operators = []
        for own, middles in zip(edges, centres, strict=True):
            inner = k / np.diff(middles)
            outer = np.append(0, inner) + np.append(inner, 1 / (1 / h + (own[-1] - middles[-1]) / k))
            operators.append(
                sparse.diags_array(1 / np.diff(own)) @ sparse.diags_array([-inner, outer, -inner], offsets=[-1, 0, 1])
            )
        rates = sparse.kronsum(*operators[::-1], format="csc") / body.capacity
        half_step = splu(
            sparse.eye_array(rates.shape[0], format="csc") + step / 2 * rates, permc_spec="MMD_AT_PLUS_A"
        ).solve
        excess = np.full(rates.shape[0], float(body.drive))
        found = []
        for number in range(len(times) * substeps):
            # The first step is two of backward Euler, which damp the quench (Rannacher's start).
            excess = 2 * half_step(excess) - excess if number else half_step(half_step(excess))
            if (number + 1) % substeps == 0:
                found.append(probes @ excess)
        return body.outside + np.ravel(found) - readings

    start = np.log(list(body.truth.values())) + np.log([1.8, 0.6])
    return np.exp(least_squares(residuals, start, method="lm", xtol=1e-6, ftol=1e-6).x)


class Aquifer:
    """div(K·grad h) + 0.002 = 0 on a square of 100, with an inflow of 0.1 at x = 0 and h = 10 at x = 100."""

    def __init__(self, cells, wells):
        width = 100 / cells
        middles = width * (np.arange(cells) + 0.5)
        x, y = (each.ravel() for each in np.meshgrid(middles, middles, indexing="ij"))
        self.centres = {"x": x, "y": y}
        line = sparse.eye_array(cells)
        steps = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(cells - 1, cells))
        outlet = sparse.kron(sparse.eye_array(1, cells, k=cells - 1), line)
        self._across = sparse.vstack([sparse.kron(steps, line), sparse.kron(line, steps), outlet], format="csr")
        self._sources = 0.002 * width**2 + 0.1 * width * (x < width)
        along = [CubicSpline(middles, np.eye(cells))(wells[name]) for name in "xy"]
        self._probes = np.einsum("si,sj->sij", *along).reshape(len(along[0]), -1)

    def solve(self, logs):
        """The heads at the wells, and their Jacobian in log K by the adjoint method."""
        resistances = abs(self._across) @ sparse.diags_array(np.exp(-logs) / 2)
        conductance = 1 / resistances.sum(1)
        factors = splu(
            (self._across.T @ sparse.diags_array(conductance) @ self._across).tocsc(), permc_spec="MMD_AT_PLUS_A"
        )
        heads = factors.solve(self._sources)
        adjoint = self._across @ factors.solve(self._probes.T)
        return 10 + self._probes @ heads, -(
            resistances.T @ (adjoint * (conductance**2 * (self._across @ heads))[:, None])
        ).T


def fit_aquifer(wells, heads, cells=25):
    """Gauss–Newton on log K in each cell, under a Matérn 5/2 prior with a free level.

    The prior's size and length and the noise maximise the marginal likelihood at each step. Returns the cells' centres,
    the estimate, and its 95% band.
    """
    aquifer = Aquifer(cells, wells)
    x, y = aquifer.centres.values()
    distances, back = np.unique(np.hypot(x[:, None] - x, y[:, None] - y).round(9), return_inverse=True)
    logs = np.zeros(len(x))
    point = np.log([0.5, 30, 0.1])

    def prior(point):
        r = 5**0.5 * distances / np.exp(point[1])
        return (100 + np.exp(2 * point[0]) * (1 + r + r**2 / 3) * np.exp(-r))[back]

    def factored(point, jacobian):
        gain = jacobian @ prior(point)
        return gain, cho_factor(gain @ jacobian.T + np.exp(2 * point[2]) * np.eye(len(heads)))

    def deviance(point, jacobian, response):
        factor = factored(point, jacobian)[1]
        return response @ cho_solve(factor, response) + 2 * np.log(np.diag(factor[0])).sum()

    for _ in range(20):
        predicted, jacobian = aquifer.solve(logs)
        response = heads - predicted + jacobian @ logs
        bounds = [(-4, 2), (1.5, 5.5), (-7, 1)]
        point = minimize(deviance, point, (jacobian, response), bounds=bounds, options={"ftol": 1e-4, "eps": 1e-4}).x
        gain, factor = factored(point, jacobian)
        change = cho_solve(factor, response) @ gain - logs
        logs += change / max(1, np.abs(change).max())
        if np.abs(change).max() < 0.01:
            break
    reach = 1.96 * np.sqrt(100 + np.exp(2 * point[0]) - (gain * cho_solve(factor, gain)).sum(0))
    return aquifer.centres, np.exp(logs), np.exp(logs - reach), np.exp(logs + reach)

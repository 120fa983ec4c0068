"""Fits of random PDEs in one to three dimensions, against SciPy's fits of their closed forms, on synthetic readings.

python benchmarks/closed_forms.py [--count 100] [--first 0] [--each]

A slab, plate, block, rod, can or ball starts uniform, and each face is insulated, held or cooled through a film. Some
also lose heat throughout. Every fourth is steady, with a uniform source. The units are random, and nothing is guessed.
"""

import argparse
import time
from dataclasses import dataclass
from functools import reduce

import numpy as np
from measure import ready
from scipy.optimize import least_squares
from scipy.special import j0, j1, jn_zeros
from walls import LOOSEST, WRONG, between

TERMS = 60
SHAPES = [
    ("slab", "x"),
    ("slab", "xy"),
    ("slab", "xyz"),
    ("cylinder", "rz"),
    ("slab", "xy"),
    ("cylinder", "r"),
    ("sphere", "r"),
]


def bisected(function, low, high):
    sign = np.sign(function(low))
    for _ in range(55):
        middle = (low + high) / 2
        is_below = np.sign(function(middle)) == sign
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return low


def modes(geometry, low, high, places):
    """On [0, 1] with these Biot numbers: the roots μ, and (places, terms) of the series that adds up to 1."""
    turns = np.pi * np.arange(TERMS)
    if geometry == "slab":
        roots = bisected(
            lambda m: m - np.arctan2(low, m) - np.arctan2(high, m) - turns, turns + 1e-12, turns + np.pi + 1e-9
        )
        first, last = np.arctan2(low, roots), np.arctan2(high, roots)
        norm = 0.5 + (np.sin(2 * first) + np.sin(2 * last)) / (4 * roots)
        mean = (np.sin(roots - first) + np.sin(first)) / roots
        return roots, mean / norm * np.cos(np.outer(places, roots) - first)
    high = min(high, 1e12)
    if geometry == "cylinder":
        brackets = np.append(1e-12, jn_zeros(1, TERMS - 1)), jn_zeros(0, TERMS) + 1e-9
        roots = bisected(lambda m: m * j1(m) - high * j0(m), *brackets)
        return roots, 2 * j1(roots) / roots / (j0(roots) ** 2 + j1(roots) ** 2) * j0(np.outer(places, roots))
    roots = bisected(lambda m: m * np.cos(m) + (high - 1) * np.sin(m), turns + 1e-6, turns + np.pi + 1e-9)
    amounts = 4 * (np.sin(roots) - roots * np.cos(roots)) / (2 * roots - np.sin(2 * roots))
    return roots, amounts * np.sinc(np.outer(places, roots) / np.pi)


@dataclass(frozen=True)
class Body:
    geometry: str
    lengths: dict
    faces: dict
    """By coordinate, the kind of condition at each end."""
    capacity: float
    outside: float
    drive: float
    """How far the start is above the outside, or the source of a steady one."""
    points: dict
    truth: dict

    def exact(self, k, h=0.0, loss=0.0):
        series = []
        for name, length in self.lengths.items():
            biots = ({"insulated": 0, "held": np.inf, "film": h * length / k}[kind] for kind in self.faces[name])
            roots, terms = modes(self.geometry if name == "r" else "slab", *biots, self.points[name] / length)
            series.append((k * (roots / length) ** 2, terms))
        if "t" in self.points:
            t = self.points["t"][:, None] / self.capacity
            shares = [(terms * np.exp(-rates * t)).sum(1) for rates, terms in series]
            return self.outside + self.drive * np.prod(shares, 0) * np.exp(-loss * t[:, 0])
        # The steady state is the integral over time of the transient, by the trapezoidal rule in log t. A series cut
        # short cannot show the first instants, in which a point inside has not yet felt any face.
        slowest = sum(rates[0] for rates, _ in series) + loss
        logs = np.arange(-30, 4, 0.2)
        t = np.exp(logs) / slowest
        shares = [np.where(rates[-1] * t > 25, terms @ np.exp(-np.outer(rates, t)), 1) for rates, terms in series]
        return self.outside + self.drive * (reduce(np.multiply, shares) * np.exp(-loss * t)) @ (0.2 * t)

    def model(self):
        texts = {"insulated": "T_n = 0", "held": f"T = {self.outside!r}", "film": f"-k*T_n = h*(T - {self.outside!r})"}
        right = "div(k*grad(T))" + (f" - loss*(T - {self.outside!r})" if "loss" in self.truth else "")
        model = {
            "states": ["T"],
            "space": {name: [0, length] for name, length in self.lengths.items()},
            "geometry": self.geometry,
            "equations": [
                f"{self.capacity!r}*T_t = {right}" if "t" in self.points else f"{right} + {self.drive!r} = 0"
            ],
            "parameters": {name: {"min": 0} for name in self.truth},
            "boundary": [
                {"at": {name: side * self.lengths[name]}, "holds": texts[kind]}
                for name, kinds in self.faces.items()
                for side, kind in enumerate(kinds)
            ],
        }
        start = {"time": {"start": 0}, "initial": {"T": self.outside + self.drive}}
        return model | start if "t" in self.points else model


def draw_body(random, geometry, names, is_steady):
    size, k, capacity, span = between(random, [1e-4, 1e-3, 1e-2, 1e-3], [1e2, 1e3, 1e7, 1e3]).tolist()
    lengths = {name: size * float(between(random, 1, 3)) for name in names}
    faces = {
        name: (
            "insulated" if name == "r" else random.choice(["insulated", "held", "film"]),
            random.choice(["held", "film"]),
        )
        for name in names
    }
    truth = {"k": k}
    if any("film" in kinds for kinds in faces.values()):
        truth["h"] = k / size * between(random, 0.3, 20)
    if random.random() < 0.3:
        truth["loss"] = k / size**2 * between(random, 0.5, 5)
    sensors = 40 if is_steady else random.integers(3, 9)
    points = {name: length * random.uniform(0.12, 0.88, sensors) for name, length in lengths.items()}
    if not is_steady:
        times = np.arange(1, 41) / 40 * capacity * size**2 / k * between(random, 0.2, 2)
        points = {"t": times.repeat(sensors), **{name: np.tile(each, len(times)) for name, each in points.items()}}
    drive = span * (k / size**2 if is_steady else 1) * float(random.choice([-1, 1]))
    return Body(geometry, lengths, faces, capacity, span * float(random.choice([0, 0.3, 10])), drive, points, truth)


def reference(body, readings):
    """The least-squares estimates, their standard errors for noise of 1, and the residuals."""
    truth = np.array(list(body.truth.values()))
    scale = np.ptp(readings)

    def residuals(logs):
        return (body.exact(**dict(zip(body.truth, truth * np.exp(logs - 1), strict=True))) - readings) / scale

    found = least_squares(
        residuals, np.ones(len(truth)), jac="3-point", diff_step=1e-4, xtol=1e-12, ftol=1e-12, gtol=None
    )
    estimates = truth * np.exp(found.x - 1)
    _, values, directions = np.linalg.svd(found.jac * scale, full_matrices=False)
    return estimates, estimates * np.linalg.norm(directions.T / values.clip(1e-100), axis=1), found.fun * scale


def draw_case(number):
    random = np.random.default_rng(number)
    while True:
        body = draw_body(random, *SHAPES[number % len(SHAPES)], number % 4 == 3)
        exact = body.exact(**body.truth)
        noise = between(random, 1e-3, 3e-2) * np.ptp(exact)
        estimates, errors, _ = reference(body, exact)
        if (noise * errors < LOOSEST * estimates).all():
            return body, exact + noise * random.normal(size=len(exact))


def measure(number):
    """The dimensions, the verdict, the worst error in standard errors, that of the error bars, and the seconds."""
    body, readings = draw_case(number)
    estimates, errors, residuals = reference(body, readings)
    errors *= np.linalg.norm(residuals) / np.sqrt(len(readings) - len(errors))
    coeffit = ready()
    started = time.process_time()
    result = coeffit.fit(body.model(), {**body.points, "T": readings})
    seconds = time.process_time() - started
    if result.verdict == "failed":
        return len(body.lengths), "failed", np.nan, np.nan, seconds
    found = [result.parameters[name] for name in body.truth]
    shift = np.abs(([each.estimate for each in found] - estimates) / errors).max()
    bars = np.abs([each.stderr_iid or np.inf for each in found] / errors - 1).max()
    return len(body.lengths), result.verdict, shift, bars, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--each", action="store_true", help="print a line for each problem")
    options = parser.parse_args()
    rows = {1: [], 2: [], 3: []}
    for number in range(options.first, options.first + options.count):
        dimensions, verdict, *figures = measure(number)
        rows[dimensions].append((verdict, *figures))
        if options.each:
            print(number, f"{dimensions}-D", verdict, *(f"{figure:.2g}" for figure in figures), flush=True)
    print(
        f"| problems | `ok` | `caution` | `failed` | off by {WRONG} se | worst estimate | worst error bar | seconds |"
    )
    print("|---" * 8 + "|")
    for dimensions, found in (pair for pair in rows.items() if pair[1]):
        verdicts, shifts, bars, seconds = zip(*found, strict=True)
        counts = " | ".join(str(verdicts.count(each)) for each in ("ok", "caution", "failed"))
        print(
            f"| {len(found)} in {dimensions}-D | {counts} | {np.sum(np.greater(shifts, WRONG))} "
            f"| {np.nanmax(shifts):.2f} se | {np.nanmax(bars):.1%} | "
            f"{np.median(seconds):.1f}, at most {max(seconds):.1f} |"
        )


if __name__ == "__main__":
    main()

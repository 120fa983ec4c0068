"""How often a fit with no guesses reaches the optimum, over random synthetic problems from the ODE templates.

python benchmarks/reliability.py [--problems 300] [--first 0] [--gaps]

True values, units, sampling and noise are random. The optimum is what SciPy finds from the true values.
With --gaps, only the oscillators are drawn, and about half their readings are missing.
"""

import argparse
import time
from collections import Counter
from dataclasses import replace

import numpy as np
from synthetic import Truth, deviance

import coeffit

# A fit has reached the optimum if its -2 log-likelihood is within this of SciPy's, or below it.
REACHED = 0.2


def between(random, low, high):
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def sample(random, span, period=None):
    """Even or jittered times from 0: 12 to 200 of them, or 2.5 to 30 in each period."""
    count = between(random, 12, 200) if period is None else np.clip(between(random, 2.5, 30) * span / period, 12, 400)
    times = np.linspace(0, span, int(np.ceil(count)) + 1)
    times[1:] += random.uniform(-0.4, 0.4, len(times) - 1) * times[1] * (random.random() < 0.3)
    return times


def oscillator(random):
    c, angle = 2 * between(random, 0.005, 0.3), random.uniform(0, 2 * np.pi)
    times = sample(random, min(2 * np.pi * between(random, 2, 25), 8 / c), 2 * np.pi)
    values = {"c": c, "k": 1, "u": np.cos(angle), "v": np.sin(angle)}
    return Truth(lambda y, p: [y[1], -p[0] * y[1] - p[1] * y[0]], lambda p: p[2:], values, {"u": 0}, times, ["c", "k"])


def pendulum(random):
    values = {"w2": 1, "c": between(random, 0.005, 0.3), "theta": random.uniform(0.2, 2.8), "v": 0}
    times = sample(random, min(2 * np.pi * between(random, 2, 15), 8 / values["c"]), 2 * np.pi)
    rates = lambda y, p: [y[1], -p[0] * np.sin(y[0]) - p[1] * y[1]]  # noqa: E731
    return Truth(rates, lambda p: p[2:], values, {"theta": 0}, times, ["w2", "c"])


def cooling(random):
    values = {"k": 1, "Ta": random.choice([-1, 1]) * between(random, 0.05, 20)}
    values["T"] = values["Ta"] + random.choice([-1, 1])
    times = sample(random, between(random, 1, 10))
    return Truth(lambda y, p: [-p[0] * (y[0] - p[1])], lambda p: p[2:], values, {"T": 0}, times, ["k"])


def rc_circuit(random):
    values = {"tau": 1, "Vs": random.uniform(-1, 1)}
    values["V"] = values["Vs"] + random.choice([-1, 1])
    times = sample(random, between(random, 1, 10))
    return Truth(lambda y, p: [(p[1] - y[0]) / p[0]], lambda p: p[2:], values, {"V": 0}, times, ["tau"])


def logistic(random):
    values = {"r": 1, "K": 1, "N": between(random, 1e-4, 0.3)}
    times = sample(random, -np.log(values["N"]) + random.uniform(2, 8))
    return Truth(lambda y, p: [p[0] * y[0] * (1 - y[0] / p[1])], lambda p: p[2:], values, {"N": 0}, times, ["r", "K"])


def michaelis_menten(random):
    values = {"Vmax": 1, "Km": between(random, 0.05, 2), "S": 1}
    times = sample(random, (1 + 3 * values["Km"]) * random.uniform(0.8, 2))
    return Truth(lambda y, p: [-p[0] * y[0] / (p[1] + y[0])], lambda p: p[2:], values, {"S": 0}, times, ["Vmax", "Km"])


def consecutive(random):
    values = {"k1": 1, "k2": between(random, 0.1, 10), "A": 1}
    columns = [{"A": 0, "B": 1, "C": 2}, {"A": 0, "B": 1}, {"B": 1}, {"B": 1, "C": 2}][random.integers(4)]
    times = sample(random, random.uniform(2, 5) / min(1, values["k2"]))
    rates = lambda y, p: [-p[0] * y[0], p[0] * y[0] - p[1] * y[1], p[1] * y[1]]  # noqa: E731
    return Truth(rates, lambda p: [p[2], 0, 0], values, columns, times, ["k1", "k2"])


def oral_dose(random):
    values = {"ke": 1, "lead": between(random, 1, 20), "V": 1}
    times = sample(random, 1) ** 2 * random.uniform(2, 5)
    rates = lambda y, p: [-p[0] * (1 + p[1]) * y[0], p[0] * (1 + p[1]) * y[0] / p[2] - p[0] * y[1]]  # noqa: E731
    return Truth(rates, lambda p: [1, 0], values, {"C": 1}, times, list(values))


def sir(random):
    values = {"beta": between(random, 1.5, 8), "gamma": 1, "N": 1, "I0": between(random, 1e-5, 1e-2)}
    columns = [{"I": 1}, {"I": 1, "R": 2}, {"S": 0, "I": 1, "R": 2}][random.integers(3)]
    times = sample(random, -np.log(values["I0"]) / (values["beta"] - 1) + random.uniform(3, 6))
    rates = lambda y, p: [-p[0] * y[0] * y[1] / p[2], (p[0] * y[0] / p[2] - p[1]) * y[1], p[1] * y[1]]  # noqa: E731
    return Truth(rates, lambda p: [p[2] - p[3], p[3], 0], values, columns, times, list(values))


def lotka_volterra(random):
    gamma, size = between(random, 0.4, 2.5), between(random, 0.1, 10)
    values = {"alpha": 1, "beta": 1 / size, "gamma": gamma, "delta": gamma}
    values |= {"prey": between(random, 1.3, 3), "predator": size * between(random, 0.5, 2)}
    period = 2 * np.pi / gamma**0.5
    times = sample(random, period * between(random, 1.5, 6), period)
    rates = lambda y, p: [(p[0] - p[1] * y[1]) * y[0], (p[3] * y[0] - p[2]) * y[1]]  # noqa: E731
    return Truth(rates, lambda p: p[4:], values, {"prey": 0, "predator": 1}, times, list(values)[:4])


TEMPLATES = {
    "damped-oscillator": oscillator,
    "pendulum": pendulum,
    "cooling": cooling,
    "rc-circuit": rc_circuit,
    "logistic": logistic,
    "michaelis-menten": michaelis_menten,
    "consecutive-reactions": consecutive,
    "oral-dose": oral_dose,
    "sir": sir,
    "lotka-volterra": lotka_volterra,
}
OSCILLATORS = ["damped-oscillator", "pendulum", "lotka-volterra"]


def with_gaps(times, random):
    """With one long gap, in bursts, or a random few. At least 10 are left."""
    share, kind = times / times[-1], random.integers(3)
    if kind == 0:
        is_kept = (share < random.uniform(0.1, 0.25)) | (share > random.uniform(0.75, 0.9))
    elif kind == 1:
        is_kept = share * random.uniform(2, 8) % 1 < random.uniform(0.3, 0.5)
    else:
        is_kept = (share == 0) | (random.random(len(times)) < 0.5)
    return times[is_kept] if is_kept.sum() >= 10 else times


def draw(number, has_gaps=False):
    """The template, the table in its random units, the data's unit, the optimum's deviance, and the noise's share."""
    random, names = np.random.default_rng(number), OSCILLATORS if has_gaps else list(TEMPLATES)
    template = names[number % len(names)]
    truth = TEMPLATES[template](random)
    if has_gaps:
        truth = replace(truth, times=with_gaps(truth.times, random))
    exact, noise = truth.solve(), between(random, 1e-3, 0.2)
    readings = exact + noise * np.ptp(exact, axis=0) * random.normal(size=exact.shape)
    unit = 1.0 if template == "pendulum" else between(random, 1e-6, 1e6)
    table = truth.table(readings * unit) | {"t": truth.times * between(random, 1e-6, 1e6)}
    return template, table, unit, deviance(truth.solve(truth.refit(readings)) - readings), noise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=300)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--gaps", action="store_true")
    options = parser.parse_args()
    outcomes, seconds = Counter(), []
    for number in range(options.first, options.first + options.problems):
        template, table, unit, optimum, noise = draw(number, options.gaps)
        before = time.process_time()
        result = coeffit.fit(template, table)
        seconds.append(time.process_time() - before)
        gap = deviance(np.array([each.residual for each in result.residuals]).T / unit) - optimum
        has_reached = result.verdict != "failed" and gap < REACHED
        outcomes["reached" if has_reached else "missed", result.verdict] += 1
        if not has_reached or seconds[-1] > 5:
            codes = " ".join(warning.code for warning in result.warnings)
            about = f"{template}, {len(table['t'])} times, noise {noise:.1%}, {seconds[-1]:.1f} s"
            print(f"{number}: {about}: {result.verdict} {codes}, {gap:+.2f} from the optimum", flush=True)
    for (outcome, verdict), count in sorted(outcomes.items()):
        print(f"{outcome} the optimum, {verdict}: {count}")
    print(f"CPU seconds for each: median {np.median(seconds):.2f}, most {max(seconds):.1f}")


if __name__ == "__main__":
    main()

"""Fits in two and three dimensions beside classical ones, on synthetic readings.

python benchmarks/space.py [--only bar block aquifer aquifers]

The classical fits are in `space_peers.py`. Each has the coarsest grid that is as accurate as ours must be, and starts
within a factor of 2 of the truth. Ours has no guess. Times are CPU seconds on one thread, after imports.
"""

import argparse
import time

import numpy as np
from closed_forms import Body, reference
from measure import alone, in_turns, peak_megabytes, ready
from pde_problems import grid
from space_peers import Aquifer, fit_aquifer, fit_bar
from walls import WRONG

AQUIFERS = 40
AQUIFER = {
    "states": ["h"],
    "space": {"x": [0, 100], "y": [0, 100]},
    "equations": ["div(K*grad(h)) + 0.002 = 0"],
    "fields": {"K": {"of": ["x", "y"], "min": 0}},
    "boundary": [
        {"at": {"x": 0}, "holds": "-K*h_x = 0.1"},
        {"at": {"x": 100}, "holds": "h = 10"},
        *({"at": {"y": side}, "holds": "h_y = 0"} for side in (0, 100)),
    ],
}
WELLS = grid(x=np.linspace(6, 94, 8), y=np.linspace(6, 94, 8))


def timed(work, *arguments, **options):
    started = time.process_time()
    found = work(*arguments, **options)
    return time.process_time() - started, found


def quenched(names):
    """A quarter of a steel bar or an eighth of a block, four thermocouples, the exact estimates, and their errors."""
    lengths = dict(zip(names, (0.05, 0.025, 0.03), strict=False))
    shares = np.array([[0, 0.7, 0.3, 0.9], [0, 0.3, 0.8, 0.85], [0, 0.5, 0.9, 0.2]])
    times = np.arange(1.0, 151)
    points = {"t": times.repeat(4)} | {
        n: np.tile(lengths[n] * row, len(times)) for n, row in zip(names, shares, strict=False)
    }
    body = Body(
        "slab", lengths, dict.fromkeys(names, ("insulated", "film")), 4e6, 50, 800, points, {"k": 30, "h": 1500}
    )
    readings = body.exact(**body.truth) + np.random.default_rng(0).normal(size=4 * len(times))
    estimates, errors, _ = reference(body, readings)
    return body, readings, estimates, errors


def ours_quenched(names, seeds):
    body, readings, estimates, errors = quenched(names)
    seconds, result = timed(ready().fit, body.model(), {**body.points, "T": readings}, seeds=seeds)
    found = [each.estimate for each in result.parameters.values()]
    return seconds, np.abs((found - estimates) / errors).max(), peak_megabytes()


def peer_bar(cells):
    body, readings, estimates, errors = quenched("xy")
    seconds, found = timed(fit_bar, body, readings, cells)
    return seconds, np.abs((found - estimates) / errors).max()


def bar():
    cells = next(each for each in (8, 12, 16, 24, 32, 48, 64) if alone(peer_bar, each)[1] < WRONG)
    one, eight, peer = in_turns([(ours_quenched, "xy", 1), (ours_quenched, "xy", None), (peer_bar, cells)], 3)
    print(f"A bar. One start: {one[0]:.2f} s, {one[1]:.2f} se from the exact fit. Eight: {eight[0]:.2f} s.")
    print(
        f"Finite volumes, {cells} across: {peer[0]:.2f} s and {peer[1]:.2f} se, {peer[0] / one[0]:.1f} times as long."
    )


def block():
    print(
        "A block, eight starts: {:.1f} s, {:.2f} se from the exact fit, {:.0f} MB.".format(
            *alone(ours_quenched, "xyz", None)
        )
    )


def draw_aquifer(number):
    """Two to four Gaussian lenses, each up to 3.3 times more or less conductive, and noise of 0.5 to 3 cm."""
    random = np.random.default_rng(number)
    lenses = random.uniform([15, 15, 12, -1.2], [85, 85, 25, 1.2], (random.integers(2, 5), 4))

    def conductivity(x, y):
        return 2 * np.exp(sum(a * np.exp(-((x - u) ** 2 + (y - v) ** 2) / (2 * w**2)) for u, v, w, a in lenses))

    fine = Aquifer(160, WELLS)
    heads = fine.solve(np.log(conductivity(**fine.centres)))[0]
    return conductivity, heads + random.uniform(0.005, 0.03) * random.normal(size=len(heads))


def scored(conductivity, points, estimate, lower, upper):
    inside = (np.abs(points["x"] - 50) <= 45) & (np.abs(points["y"] - 50) <= 45)
    true = conductivity(**points)
    error = np.linalg.norm((estimate - true)[inside]) / np.linalg.norm(true[inside])
    return error, np.mean(((lower <= true) & (true <= upper))[inside])


def ours_aquifer(number, seeds=1):
    conductivity, heads = draw_aquifer(number)
    seconds, result = timed(ready().fit, AQUIFER, {**WELLS, "h": heads}, seeds=seeds)
    found = result.fields["K"]
    return seconds, *scored(conductivity, found.grid, found.estimate, found.lower, found.upper), result.verdict == "ok"


def peer_aquifer(number):
    conductivity, heads = draw_aquifer(number)
    seconds, found = timed(fit_aquifer, WELLS, heads)
    return seconds, *scored(conductivity, *found), np.nan


def aquifer():
    ours, peer = in_turns([(ours_aquifer, 0), (peer_aquifer, 0)], 3)
    print(
        f"An aquifer, one start: {ours[0]:.2f} s and off by {ours[1]:.1%}. "
        f"Classical: {peer[0]:.2f} s and {peer[1]:.1%}."
    )


def all_of(work, *arguments):
    return np.array([work(number, *arguments) for number in range(AQUIFERS)])


def aquifers():
    print(
        f"| {AQUIFERS} aquifers | median error | worst | truth in the band | `ok` | median seconds |\n"
        + "|---" * 6
        + "|"
    )
    for name, job in (("coeffit, eight starts", (ours_aquifer, None)), ("classical, one start", (peer_aquifer,))):
        seconds, errors, covered, is_ok = alone(all_of, *job).T
        print(
            f"| {name} | {np.median(errors):.1%} | {errors.max():.1%} | {covered.mean():.1%} "
            f"| {is_ok.sum():.0f} | {np.median(seconds):.2f} |"
        )


if __name__ == "__main__":
    studies = {each.__name__: each for each in (bar, block, aquifer, aquifers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=list(studies), choices=list(studies))
    for chosen in parser.parse_args().only:
        studies[chosen]()

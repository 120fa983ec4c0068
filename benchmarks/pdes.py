"""PDE fits, forward solves, the coverage of a field's band, and DeepXDE beside us, on synthetic problems.

python benchmarks/pdes.py [--only fits forward coverage deepxde] [--problems NAME ...]

Every measurement runs in a process of its own, on one thread. Times are CPU seconds and memory is the peak.
"""

import argparse
import time

import numpy as np
from measure import alone, peak_megabytes, ready
from pde_peer import deepxde_errors
from pde_problems import FITS, FORWARD

DATA_SETS, OSCILLATOR_SEEDS = 40, 20
# The error in D(x) that counts as solved, the loss weights that DeepXDE tries, and its time for each.
TOLERANCE, DATA_WEIGHTS, PEER_SECONDS = 0.04, (0.3, 3.0), 100


def timed(work, *arguments, **options):
    started = time.process_time()
    return work(*arguments, **options), time.process_time() - started


def fit_row(name):
    case = FITS[name]()
    result, seconds = timed(ready().fit, case.model, case.data())
    if result.verdict == "failed":
        return f"| {name} | {result.provenance.network} | failed | | {seconds:.1f} | {peak_megabytes():.0f} |"
    errors = [
        f"{p} {(found.estimate - case.truth[p]) / found.stderr:+.1f} se" for p, found in result.parameters.items()
    ]
    errors += [f"{f} {case.field_score(f, found)[0]:.1%}" for f, found in result.fields.items()]
    cells = name, result.provenance.network, result.verdict, ", ".join(errors), f"{seconds:.1f}"
    return f"| {' | '.join(cells)} | {peak_megabytes():.0f} |"


def forward_row(name):
    case = FORWARD[name]()
    solved, seconds = timed(ready().simulate, case.model, case.points, values=case.truth)
    (curves,) = solved.trajectories
    exact = case.exact(**curves.grid)
    error = np.abs(curves.states["u"].estimate - exact).max() / np.abs(exact).max()
    return f"| {name} | {solved.network} | {error:.0e} | {seconds:.1f} |"


def oscillator_row(network):
    model = {"states": ["u"], "equations": ["u'' + 0.4*u' + 4*u = 0"], "initial": {"u": 1, "u'": 0}}
    t, rate, coeffit = np.linspace(0, 10, 501), np.sqrt(3.96), ready()
    exact = np.exp(-0.2 * t) * (np.cos(rate * t) + 0.2 / rate * np.sin(rate * t))
    runs = [timed(coeffit.simulate, model, {"t": t}, network=network, seed=seed) for seed in range(OSCILLATOR_SEEDS)]
    error = max(np.abs(solved.trajectories[0].states["u"].estimate - exact).max() for solved, _ in runs)
    return f"| oscillator, worst of {len(runs)} seeds | {network} | {error:.0e} | {max(s for _, s in runs):.1f} |"


def coverage():
    case, coeffit = FITS["heat-field"](), ready()
    results = [coeffit.fit(case.model, case.data(seed), seeds=2) for seed in range(DATA_SETS)]
    errors, covered = np.transpose([case.field_score("D", result.fields["D"]) for result in results])
    return (
        f"Over {DATA_SETS} data sets of heat-field, the band covers {covered.mean():.1%} of points. D is off by "
        f"{np.median(errors):.1%} (median) and {errors.max():.1%} (worst). "
        f"{sum(result.verdict == 'ok' for result in results)} are ok."
    )


def one_seed():
    case = FITS["heat-field"]()
    result, seconds = timed(ready().fit, case.model, case.data(), seeds=1)
    return seconds, case.field_score("D", result.fields["D"])[0]


def peer(data_weight):
    case = FITS["heat-field"]()
    return deepxde_errors(case.data(), case.truth["D"], data_weight, PEER_SECONDS)


def beside_deepxde():
    # Ours is so short that one slow spell would decide it, so it is run before, between and after the peer's.
    runs, histories = [alone(one_seed) for _ in range(3)], {}
    for data_weight in DATA_WEIGHTS:
        histories[data_weight] = alone(peer, data_weight)
        runs += [alone(one_seed) for _ in range(3)]
    ours, error = sorted(runs)[len(runs) // 2]
    print(f"coeffit, one seed, band included: D within {error:.1%} in {ours:.2f} s")
    for data_weight, history in histories.items():
        first = next((seconds for seconds, error in history if error < TOLERANCE), None)
        reached = f"first within {TOLERANCE:.0%} at {first:.0f} s, {first / ours:.0f} times ours" if first else "never"
        print(
            f"DeepXDE, data weight {data_weight}: {reached}; {history[-1][1]:.1%} at {history[-1][0]:.0f} s", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=["fits", "forward", "coverage", "deepxde"])
    parser.add_argument("--problems", nargs="+", default=list(FITS), choices=list(FITS))
    options = parser.parse_args()
    if "fits" in options.only:
        print("| problem | network | verdict | error | seconds | MB |\n|---|---|---|---|---|---|")
        for name in options.problems:
            print(alone(fit_row, name), flush=True)
    if "forward" in options.only:
        print("| problem | network | largest error | seconds |\n|---|---|---|---|")
        for work, names in ((oscillator_row, ("windows", "mlp")), (forward_row, FORWARD)):
            for name in names:
                print(alone(work, name), flush=True)
    if "coverage" in options.only:
        print(alone(coverage))
    if "deepxde" in options.only:
        beside_deepxde()


if __name__ == "__main__":
    main()

"""Whether 95% intervals hold the truth 95% of the time, over synthetic data sets.

python benchmarks/calibration.py [--sets 400] [STUDY ...]
"""

import argparse

import numpy as np
from scipy.linalg import toeplitz
from synthetic import epidemic, fitzhugh_nagumo, spring

from coeffit.engine import run_fits
from coeffit_client.prepare import fit_request

# The problem, its noise level, and the correlation of neighbouring readings' noise.
STUDIES = {
    "spring": (spring(), 0.05, 0.0),
    "fitzhugh-nagumo": (fitzhugh_nagumo(), 0.2, 0.0),
    "epidemic": (epidemic(), 0.1, 0.0),
    "spring-ar1": (spring(500), 0.05, 0.9),
}


def study(name, sets):
    (model, truth), sd, correlation = STUDIES[name]
    covariance = sd**2 * toeplitz(correlation ** np.arange(len(truth.times)))
    noise = np.random.default_rng(0).normal(size=(sets, len(truth.times))) @ np.linalg.cholesky(covariance).T
    exact, jacobian = truth.solve(), truth.jacobian()
    results = [r for _, r in run_fits([fit_request(model, truth.table(exact + each[:, None])) for each in noise])]
    # The Cramér-Rao bound, and the true error of least squares, which is the same unless the noise is correlated.
    bound = np.sqrt(np.diag(np.linalg.inv(jacobian.T @ np.linalg.solve(covariance, jacobian))))
    influence = np.linalg.pinv(jacobian)
    right = np.sqrt(np.diag(influence @ covariance @ influence.T))
    share_ok = np.mean([result.verdict == "ok" for result in results])
    for index, parameter in enumerate(model["parameters"]):
        found, value = [result.parameters[parameter] for result in results], truth.values[parameter]
        low, high = np.array([each.interval for each in found], dtype=float).T
        error = np.sqrt(np.mean([(each.estimate - value) ** 2 for each in found]))
        covers, width = np.mean((low <= value) & (value <= high)), np.nanmedian(high - low) / (2 * 1.96 * right[index])
        print(
            f"| {name} | {parameter} | {covers:.1%} | {width:.2f} | {error / bound[index]:.2f} | {share_ok:.1%} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--sets", type=int, default=400)
    options = parser.parse_args()
    print("| study | parameter | covered | median width over the right one | RMS error over the bound | `ok` |")
    print("|---|---|---|---|---|---|")
    for name in options.studies:
        study(name, options.sets)


if __name__ == "__main__":
    main()

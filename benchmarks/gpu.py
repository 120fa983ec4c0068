"""A batch of synthetic springs on the GPU, beside one CPU thread: python benchmarks/gpu.py"""

import time

import numpy as np
import torch
from synthetic import spring

from coeffit.engine import run_fits
from coeffit_client.prepare import fit_request

FITS = {"cpu": 500, "cuda": 10_000}


def main():
    model, truth = spring()
    exact, rates, estimates = truth.solve(), {}, {}
    tables = [
        truth.table(exact + 0.05 * np.random.default_rng(n).normal(size=exact.shape)) for n in range(FITS["cuda"])
    ]
    for device, count in FITS.items():
        requests = [fit_request(model, table, device=device) for table in tables[:count]]
        list(run_fits(requests[:2]))
        before = time.perf_counter()
        estimates[device] = {index: result.parameters["k"] for index, result in run_fits(requests)}
        rates[device] = count / (time.perf_counter() - before)
    worst = max(abs(estimates["cuda"][n].estimate - k.estimate) / k.stderr for n, k in estimates["cpu"].items())
    print(f"{torch.cuda.get_device_name()}: {rates['cuda']:.0f} fits a second; one CPU thread: {rates['cpu']:.0f}")
    print(f"The estimates differ by at most {worst:.1g} standard errors.")


if __name__ == "__main__":
    main()

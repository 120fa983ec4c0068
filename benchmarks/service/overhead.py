"""What the server adds to a spring fit: a call's wall time less the fit's own `seconds`, beside a local call's."""

import time

import numpy as np
from harness import conclude, scratch

from coeffit.local import Local
from serving import Server, spring

FITS = 50
TARGET_MS = 20


def beyond_the_fit(backend, request):
    start = time.perf_counter()
    result = backend.run_fit(request)
    return 1000 * (time.perf_counter() - start - result.seconds)


def main():
    with scratch() as folder, Server(folder) as server, server.client() as client:
        times = [[beyond_the_fit(backend, spring(seed)) for backend in (client, Local())] for seed in range(FITS + 1)]
    remote, local = np.median(times[1:], axis=0)
    print(f"median over {FITS} fits: {remote:.1f} ms through the server, {local:.1f} ms locally")
    conclude(remote - local < TARGET_MS)


if __name__ == "__main__":
    main()

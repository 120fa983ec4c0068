"""How soon a cancel or a time limit frees a worker, a single fit's wait behind a batch, and a million readings."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from harness import conclude, scratch

from coeffit_client.client import ServerError
from serving import SPRING, Server, slow_fit, spring, spring_data, until

TARGET_SECONDS = 2
TIME_LIMIT = 3


def cancelling(server, client):
    """Until the worker is idle or dead."""
    handle = client.create(slow_fit())
    time.sleep(TIME_LIMIT)
    (worker,) = server.workers()
    start = time.perf_counter()
    handle.cancel()
    until(lambda: not worker.is_running() or worker.cpu_percent(0.1) == 0)
    return time.perf_counter() - start


def overrunning(client):
    start = time.perf_counter()
    with suppress(ServerError):
        client.run_fit(slow_fit(time_limit=TIME_LIMIT))
    return time.perf_counter() - start - TIME_LIMIT


def waiting_behind_a_batch(server, client):
    requests = [spring(seed) for seed in range(1000)]
    with server.client() as other, ThreadPoolExecutor() as threads:
        batch = threads.submit(list, other.run_fits(requests))
        waits = []
        while not batch.done():
            start = time.perf_counter()
            seconds = client.run_fit(spring()).seconds
            waits.append(time.perf_counter() - start - seconds)
    return max(waits)


def main():
    with scratch() as folder, Server(folder) as server, server.client() as client:
        client.run_fit(spring())
        cancel = cancelling(server, client)
        client.run_fit(spring())
        overrun = overrunning(client)
        client.run_fit(spring())
        print(f"a worker stops {cancel:.2f} s after a cancel, and {overrun:.2f} s after the time limit")
        print(f"beside a batch of 1,000, a single fit waits at most {waiting_behind_a_batch(server, client):.1f} s")
        start = time.perf_counter()
        result = client.fit(SPRING, spring_data(readings=10**6))
        beyond = time.perf_counter() - start - result.seconds
        print(f"{result.readings:,} readings: {result.verdict} in {result.seconds:.0f} s, and {beyond:.1f} s besides")
    conclude(max(cancel, overrun) < TARGET_SECONDS and result.verdict != "failed")


if __name__ == "__main__":
    main()

"""Get and health with every worker busy and 50 clients polling, each on its own connection, ten times a second."""

import asyncio
import os
import random
import time
from collections import defaultdict

import grpc
import numpy as np
from harness import conclude, scratch

from coeffit_client.v1 import fit_pb2
from serving import Server, slow_fit, spring, until

CLIENTS = 50
PAUSE = 0.1
SECONDS = 20
TARGET_MS = 100


async def poll(address, calls, times, rng):
    async with grpc.aio.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        await channel.channel_ready()
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            await asyncio.sleep(rng.uniform(0, 2 * PAUSE))
            name, (method, payload) = rng.choice(list(calls.items()))
            start = time.perf_counter()
            await channel.unary_unary(method)(payload, timeout=30)
            times[name].append(1000 * (time.perf_counter() - start))


async def poll_all(address, calls):
    times = defaultdict(list)
    await asyncio.gather(*(poll(address, calls, times, random.Random(seed)) for seed in range(CLIENTS)))
    return times


def get(handle):
    return "/coeffit.v1.FitService/GetFit", fit_pb2.GetFitRequest(id=handle.id).SerializeToString()


def main():
    workers = os.cpu_count()
    with scratch() as folder, Server(folder, "--workers", workers) as server, server.client() as client:
        done = client.create(spring())
        done.wait()
        busy = [client.create(slow_fit()) for _ in range(4 * workers)]
        until(lambda: len(list(client.list("running"))) == workers)
        calls = {"get, running": get(busy[0]), "get, done": get(done), "health": ("/grpc.health.v1.Health/Check", b"")}
        times = asyncio.run(poll_all(server.address, calls))
        was_busy = len(list(client.list("running"))) == workers
    for name, found in sorted(times.items()):
        median, tail = np.percentile(found, [50, 99])
        print(f"{name}: median {median:.1f} ms, 99th percentile {tail:.1f} ms, over {len(found)} calls")
    conclude(was_busy and all(np.percentile(found, 99) < TARGET_MS for found in times.values()))


if __name__ == "__main__":
    main()

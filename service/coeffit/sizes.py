"""How much work is done at once: the one memory policy. A batch is cut up by it before torch is imported."""

import os
from typing import Literal

Kind = Literal["windows", "galerkin", "mlp"]
"""`galerkin` is `windows` in weak form."""
NETWORKS: dict[Kind, Literal["windows", "mlp"]] = {"windows": "windows", "galerkin": "windows", "mlp": "mlp"}
"""The names that users know them by."""

DEFAULT_SEEDS: dict[Kind, int] = {"windows": 8, "galerkin": 8, "mlp": 3}
# With fewer readings than this in a batch, `windows` is mostly launches of small kernels, which a CPU does sooner.
GPU_READINGS = 20_000
# A worker finds in this variable of its environment how many processes may be using its GPU.
GPU_SHARERS = "COEFFIT_GPU_SHARERS"

# The float64 numbers in one piece of batched work: 36 MB on a CPU, where more only misses the cache, and 4 GB on a GPU.
WORKING_NUMBERS = {"cpu": 4_500_000, "cuda": 500_000_000}
# The same for one array that an inner loop passes over many times.
CACHED_NUMBERS = {"cpu": 200_000, "cuda": 50_000_000}
# What a fit holds for each reading of each seed.
NUMBERS_PER_READING = 250


def at_once(numbers: int, device: str, in_cache: bool = False) -> int:
    """How many items of so many numbers each to work on together, on this type of device. At least one."""
    room = (CACHED_NUMBERS if in_cache else WORKING_NUMBERS)[device] // (1 if device == "cpu" else gpu_sharers())
    return max(room // max(numbers, 1), 1)


def gpu_sharers() -> int:
    return int(os.environ.get(GPU_SHARERS, 1))

"""CPU time to load a model and to bind it to small and large synthetic tables: python benchmarks/binding.py"""

import time
from collections.abc import Callable

import numpy as np

from coeffit_client.dataset.bind import bind
from coeffit_client.model.load import load_model
from coeffit_client.tables.read import read_table


def report(title: str, work: Callable[[], object], repeats: int = 1) -> None:
    before = time.process_time()
    for _ in range(repeats):
        work()
    print(f"{title:<45}{(time.process_time() - before) / repeats * 1e3:9.2f} ms")


def main() -> None:
    report("first model, with building the grammar", lambda: load_model("damped-oscillator"))
    model, rng = load_model("damped-oscillator"), np.random.default_rng(0)
    for rows, repeats in ((25, 2000), (1_000_000, 3)):
        table = read_table({"t": rng.permutation(rows) / rows, "u": rng.normal(size=rows)})
        report(f"bind {rows:,} unsorted rows", lambda table=table: bind(model, [table]), repeats)


if __name__ == "__main__":
    main()

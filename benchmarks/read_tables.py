"""CPU time and peak memory of reading synthetic files of several kinds and sizes.

python benchmarks/read_tables.py
"""

import multiprocessing
import resource
import tempfile
import time
from datetime import datetime, timedelta
from math import cos
from pathlib import Path

import pandas  # noqa: F401  (so that its import is not timed with the timestamps)

from coeffit_client.model.schema import Time
from coeffit_client.tables.read import read_table
from coeffit_client.tables.times import times_of

START = datetime(2026, 1, 5)
LAYOUTS = {
    "comma": ("t,u", lambda row: f"{row / 1000:.3f},{cos(row):.10g}"),
    "semicolon, decimal comma": ("t;u", lambda row: f"{row / 1000:.3f};{cos(row):.10g}".replace(".", ",")),
    "aligned spaces": ("         t             u", lambda row: f"{row / 1000:10.3f}{cos(row):14.8f}"),
    "timestamps": ("t,u", lambda row: f"{START + timedelta(seconds=row)},{cos(row):.10g}"),
}
RUNS = [("comma", 25), ("comma", 100_000), *((layout, 1_000_000) for layout in LAYOUTS)]


def measure(layout: str, rows: int) -> None:
    header, spell_row = LAYOUTS[layout]
    repeats = max(1, 10_000 // rows)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        with path.open("w") as file:
            print(header, file=file)
            file.writelines(spell_row(row) + "\n" for row in range(rows))
        before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        for _ in range(repeats):
            table = read_table(path)
            times = times_of(table, table.columns[0], Time(unit="s"))
        seconds = (time.process_time() - start) / repeats
    assert len(times.values) == rows
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    print(f"| {layout} | {rows:,} | {seconds:.2g} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    print("| file | rows | CPU seconds | added peak memory, MB |\n|---|---|---|---|", flush=True)
    for run in RUNS:
        # A process for each, so that each has a peak of its own.
        process = multiprocessing.get_context("spawn").Process(target=measure, args=run)
        process.start()
        process.join()

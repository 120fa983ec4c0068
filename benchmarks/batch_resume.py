"""Kill a batch of spring files half-way, run it again, and compare it with a batch that was left alone.

    python benchmarks/batch_resume.py [--files 1000] [--broken 10]

Exits with 1 unless every estimate agrees, every broken file has a clear error, and nothing saved was fitted twice.
The data are synthetic.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

MODEL = "states: [u]\nequations:\n  - u'' + 0.4*u' + k*u = 0\nparameters: {k: {guess: 1, min: 0}}\n"
FAULTS = ("", "t,u\n", "t,v\n0,1\n1,2\n2,3\n", "t,u\n0,1\n1,oops\n2,1\n3,0\n4,1\n", "t,u\n0,1\n1,0.5\n")
AGREEMENT = 1e-6
"""In standard errors. A fit's neighbours in the engine's tensors change on resuming, and with them its rounding."""


def write_files(folder: Path, files: int, broken: int) -> set[str]:
    noise, t = np.random.default_rng(0), np.linspace(0, 10, 25)
    faulty = noise.choice(files, broken, replace=False).tolist()
    for index in range(files):
        path = folder / f"spring{index:05}.csv"
        if index in faulty:
            path.write_text(FAULTS[faulty.index(index) % len(FAULTS)])
        else:
            u = np.exp(-0.2 * t) * np.cos(np.sqrt(noise.uniform(3, 5) - 0.04) * t) + noise.normal(0, 0.05, len(t))
            np.savetxt(path, np.column_stack([t, u]), "%.8g", ",", header="t,u", comments="")
    return {f"spring{index:05}" for index in faulty}


def start(folder: Path, out: str) -> subprocess.Popen[bytes]:
    command = [Path(sys.executable).with_name("coeffit"), "batch", "spring.yaml", "data", "--out", out]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def finish(folder: Path, out: str) -> tuple[int, pd.DataFrame]:
    began = time.perf_counter()
    _, status, used = os.wait4(start(folder, out).pid, 0)
    wall, cpu = time.perf_counter() - began, used.ru_utime + used.ru_stime
    print(f"{out}: {wall:.1f} s, {cpu:.1f} CPU s, {used.ru_maxrss / 1024:.0f} MB")
    return os.waitstatus_to_exitcode(status), pd.read_csv(folder / out / "summary.csv", index_col="name")


def saved(out: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in out.glob("fits/*.json")}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--broken", type=int, default=10)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "spring.yaml").write_text(MODEL)
        (folder / "data").mkdir()
        broken = write_files(folder / "data", given.files, given.broken)
        _, whole = finish(folder, "uninterrupted")
        doomed = start(folder, "resumed")
        while doomed.poll() is None and len(saved(folder / "resumed")) < given.files // 2:
            time.sleep(0.05)
        doomed.kill()
        was_killed, before = doomed.wait() < 0, saved(folder / "resumed")
        status, resumed = finish(folder, "resumed")
        is_reused = before.items() <= saved(folder / "resumed").items()
    gaps = ((resumed.k - whole.k) / whole.k_stderr).abs()
    errors = resumed.error.dropna()
    print(f"{(gaps == 0).sum()} estimates are identical; the widest gap is {gaps.max():.1e} standard errors")
    checks = {
        f"killed with {len(before)} results saved": was_killed,
        "none of them was fitted again": is_reused,
        f"{(gaps <= AGREEMENT).sum()} estimates agree": (gaps <= AGREEMENT).sum() == given.files - given.broken,
        f"{len(errors)} errors, for the broken files": set(errors.index) == broken,
        f"exit status {status}": status == bool(broken),
    }
    for words, holds in checks.items():
        print("pass" if holds else "FAIL", words)
    for name, error in errors.items():
        print(f"  {name}: {error}")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())

"""What the service benchmarks share. Run each from the repository's root, with PYTHONPATH=tests."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def conclude(holds):
    """Other work on the machine inflates every time, so the load goes with the figures."""
    print(f"{'pass' if holds else 'FAIL'}; load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    sys.exit(not holds)

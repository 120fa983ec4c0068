"""Synthetic readings of u = 2 exp(-k t), their least-squares fit by SciPy, and the command run in this process."""

import contextlib
import io
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import curve_fit

from coeffit.cli import main

MODEL = {"states": ["u"], "equations": ["u' = -k*u"], "parameters": {"k": {}}}
TIMES = np.linspace(0, 4, 21)


def readings(k=0.7, seed=0):
    return {"t": TIMES, "u": 2 * np.exp(-k * TIMES) + np.random.default_rng(seed).normal(0, 0.02, len(TIMES))}


def least_squares(data):
    """u(0) and k, and their covariance."""
    return curve_fit(lambda t, first, k: first * np.exp(-k * t), data["t"], data["u"], p0=(2, 0.5))


def write(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.column_stack(list(data.values())), "%.17g", ",", header=",".join(data), comments="")


def coeffit(*arguments, entry=main):
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as ended:
        entry([str(argument) for argument in arguments])
    return SimpleNamespace(
        status=ended.value.code, out=out.buffer.getvalue().decode(), err=err.buffer.getvalue().decode()
    )

"""NumPy's general routines take longer to read their arguments than to work on the few readings of a small fit."""

import numpy as np


def median(values: np.ndarray) -> float:
    """Of a flat array with no NaN."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2 if len(values) else np.nan


def rms(values: np.ndarray) -> float:
    """Of a flat array."""
    return float(np.sqrt(values @ values / len(values)))

"""The triangular factor of a QR factorisation, in NumPy."""

import numpy as np


def triangular_factor(matrices: np.ndarray) -> np.ndarray:
    """R, where RᵀR = AᵀA, with no more rows than columns."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))

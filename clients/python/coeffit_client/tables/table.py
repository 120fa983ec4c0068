"""Columns of cells: what a file or a DataFrame becomes, and what a request carries."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    numbers: NDArray[np.float64]
    """One for each row: NaN where the cell is empty or is not a number."""
    texts: tuple[str, ...] = ()
    """Each cell as written, or nothing at all if every cell is a number or empty."""


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    """The file's name, for messages and as the default name of its experiment. It is never opened."""
    columns: tuple[Column, ...]
    lines: NDArray[np.int64]
    """Each row's line in its file, counted from 1."""
    notes: tuple[str, ...] = ()
    """How the file was read, and what was passed over."""

"""Columns of cells: what a file or a DataFrame becomes, and what a request carries."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

QUOTED_CHARACTERS = 60


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    numbers: Floats
    """One for each row: NaN where the cell is empty or is not a number."""
    texts: tuple[str, ...] = ()
    """Each cell as text, or nothing at all where the numbers say everything."""


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    """The file's name, for messages and as the default name of its experiment. It is never opened."""
    columns: tuple[Column, ...]
    lines: NDArray[np.int64]
    """Each row's line in its file, counted from 1."""
    notes: tuple[str, ...] = ()
    """How the file was read, and what was passed over."""


def unnamed(index: int) -> str:
    """What a column with no name is called."""
    return f"column {index + 1}"


def quote(text: str) -> str:
    """A piece of a file as messages show it: short, and with no control characters."""
    return repr(text if len(text) <= QUOTED_CHARACTERS else text[:QUOTED_CHARACTERS] + "…")

"""A whole file or sheet as a rectangle of cells, before the table in it is known."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from coeffit_client.tables.cells import Kinds, kinds_of
from coeffit_client.tables.table import Rows, check_size, quote

Cells = np.ndarray[Any, StringDType]

# Cells are packed a batch at a time: as Python strings they take four times the memory.
CELLS_PER_BATCH = 2**16
SPANS_SHOWN = 8


@dataclass(frozen=True, eq=False)
class Grid:
    cells: Cells
    """(rows, columns), without spaces around them. Short rows are filled with empty cells."""
    kinds: Kinds
    widths: NDArray[np.int64]
    """The number of cells that each row was written with."""
    lines: NDArray[np.int64]
    delimiter: str = ""
    """A space stands for any run of spaces. A sheet has none."""
    open_ended: bool = False
    """The last line has no line end, as when a file is copied while it is being written."""


def pack(rows: Iterable[tuple[int, Sequence[str]]], where: str) -> Grid:
    """Make a grid of (line, cells) pairs."""
    batches = list(_batches(rows, where))
    widths = np.concatenate([batch.widths for batch in batches])
    lines = np.concatenate([batch.lines for batch in batches])
    shape = len(widths), int(widths.max(initial=1))
    grid = Grid(np.empty(shape, StringDType()), np.zeros(shape, np.int8), widths, lines)
    end = len(widths)
    while batches:
        batch = batches.pop()
        start = end - len(batch.widths)
        written = np.arange(shape[1]) < batch.widths[:, None]
        grid.cells[start:end][written], grid.kinds[start:end][written] = batch.cells, batch.kinds
        end = start
    return grid


def _batches(rows: Iterable[tuple[int, Sequence[str]]], where: str) -> Iterator[Grid]:
    """Runs of rows, each with its cells in one flat array."""
    remaining = iter(rows)
    height = width = 0
    ended = False
    while not ended:
        cells: list[str] = []
        widths, lines = [], []
        for line, row in remaining:
            cells += row
            widths.append(len(row))
            lines.append(line)
            if len(cells) >= CELLS_PER_BATCH:
                break
        else:
            ended = True
        height, width = height + len(widths), max(width, *widths, 0)
        check_size(where, height, width)
        cells = list(map(str.strip, cells))
        yield Grid(np.array(cells, StringDType()), kinds_of(cells), np.array(widths, int), np.array(lines, int))


def describe_rows(grid: Grid, rows: Rows) -> str:
    """Lines for a note: `line 4 ('sensor off')`, `lines 1-3, 9`."""
    lines = grid.lines[rows]
    if len(lines) == 1:
        return (
            f"line {lines[0]} ({quote((grid.delimiter or ' ').join(grid.cells[rows[0]]).strip(grid.delimiter + ' '))})"
        )
    starts = np.flatnonzero(np.diff(lines, prepend=-1) > 1)
    spans = zip(lines[starts[:SPANS_SHOWN]], lines[np.append(starts[1:], 0) - 1], strict=False)
    listed = ", ".join(f"{first}-{last}" if first < last else str(first) for first, last in spans)
    return f"lines {listed}" + (f" and more ({len(lines)} in all)" if len(starts) > SPANS_SHOWN else "")

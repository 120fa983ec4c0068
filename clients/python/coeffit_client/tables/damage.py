"""Rows that were cut short, run together or given a cell too many, so that their values stand in the wrong columns."""

import numpy as np

from coeffit_client.errors import InputError
from coeffit_client.tables.cells import Kind, shape_of
from coeffit_client.tables.grid import describe_rows
from coeffit_client.tables.roles import Roles
from coeffit_client.tables.table import Rows

# With this share of short rows, the writer leaves closing empty cells out. With less, a row has lost a cell.
HABIT_SHARE = 0.1
# A last number is compared with this many before it, to tell whether it is cut off.
CELLS_COMPARED = 200


def check_rows(roles: Roles, rows: Rows, named: int | None, where: str) -> tuple[Rows, list[str]]:
    """The rows that are whole, with notes on the others. `named` is the number of names in the header."""
    grid, last_measured = roles.grid, int(roles.measured[-1])
    widths = grid.widths[rows]
    counts = np.bincount(widths)
    usual = len(counts) - 1 - int(np.argmax(counts[::-1]))
    if named is not None and named <= last_measured and usual > named:
        raise InputError.at(
            where,
            f"the header has {named} names, but {describe_rows(grid, rows[widths == usual][:1])} has {usual} cells; "
            "name every column with read.columns or, if commas are also the decimal sign, save with another delimiter",
        )
    width = max(usual, named or 0)
    short = (widths < usual) & (grid.kinds[rows, last_measured] < Kind.STAMP)
    # The header of aligned columns may be wider than the rows only if the closing columns are the empty ones.
    long = (widths > width) & (grid.kinds[rows, last_measured + 1 : width + 1] >= Kind.STAMP).any(axis=1)
    notes = []
    kept = np.ones(len(rows), dtype=np.bool_)
    if grid.delimiter != " " and np.count_nonzero(short) >= max(2, HABIT_SHARE * len(rows)):
        notes.append(f"Cells left out at the end of {describe_rows(grid, rows[short])} were taken as empty.")
        kept[-1] = not (short[-1] and _is_open(roles, rows[-1]))
        short[:] = False
    if len(rows) > 1 and (short[-1] or not kept[-1] or _ends_in_cut_number(roles, rows)):
        notes.append(f"The last row, {describe_rows(grid, rows[-1:])}, looks cut off and was left out.")
        kept[-1] = short[-1] = False
    if (lone := short & (widths == 1) & (grid.delimiter != " ")).any():
        notes.append(f"Left out, with one cell where {usual} belong: {describe_rows(grid, rows[lone])}.")
        kept &= ~lone
    for row in rows[(short | long) & kept][:1]:
        raise InputError.at(
            f"{where}, line {grid.lines[row]}",
            f"this row has {grid.widths[row]} cells and the others have {usual}, so its values cannot be placed; "
            "correct it, or put # before it to leave it out",
        )
    return rows[kept], notes


def _is_open(roles: Roles, row: int) -> bool:
    return roles.grid.open_ended and row == len(roles.grid.lines) - 1


def _ends_in_cut_number(roles: Roles, rows: Rows) -> bool:
    """Whether the file stops in a cell that begins like the one above it, and is shorter than any in its column."""
    if not _is_open(roles, rows[-1]):
        return False
    grid = roles.grid
    column = grid.widths[rows[-1]] - 1
    *others, last = (shape_of(cell).lstrip("+-") for cell in grid.cells[rows[-CELLS_COMPARED:], column].tolist())
    if grid.kinds[rows[-2], column] < Kind.STAMP or last in others or not others[-1].startswith(last):
        return False
    # One digit less is a dropped closing zero or a falling count, unless it is an exponent's.
    return bool(last) and (
        min(map(len, filter(None, others))) > len(last) + 1 or "e" in last.lower() or not last.endswith("0")
    )

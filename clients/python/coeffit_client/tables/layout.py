"""Finding the table in a grid: its header, its rows, and what stands around and between them."""

import re
from dataclasses import dataclass

import numpy as np

from coeffit_client.errors import InputError
from coeffit_client.tables.cells import Kind
from coeffit_client.tables.header import find_header
from coeffit_client.tables.roles import SMALLEST_TABLE, Roles
from coeffit_client.tables.table import Rows

# A table with other names and less than this share of the rows is a side table, such as a calibration.
SIDE_TABLE_SHARE = 0.25
TABLES_SHOWN = 5

_SUMMARY = re.compile(
    r"(?:(?:grand |sub)?totals?|sum(?:me)?|mean|average|avg|median|min(?:imum)?|max(?:imum)?|sd|sem|std|stdev|count"
    r"|mittelwert|r2)\b",
    re.IGNORECASE,
)


@dataclass
class Block:
    """Rows that form one table."""

    header: int | None
    first: int
    """The first row of data, which orders the rows that follow."""
    parts: list[Rows]

    @property
    def last(self) -> int:
        return int(self.parts[-1][-1])


def find_table(roles: Roles, where: str, first_table: bool) -> tuple[int | None, Rows]:
    """The header row, if there is one, and the data rows. Damaged rows are among them."""
    blocks = _blocks(roles)
    if not blocks:
        raise InputError.at(where, "no row of numbers was found; check read.delimiter and read.skip")
    sizes = [sum(np.count_nonzero(roles.values[part] >= roles.full) for part in block.parts) for block in blocks]
    if first_table:
        chosen = next(
            block for block, size in zip(blocks, sizes, strict=True) if size >= min(SMALLEST_TABLE, max(sizes))
        )
    else:
        # Of equals, the last is taken: settings come before readings.
        chosen = blocks[len(sizes) - 1 - int(np.argmax(sizes[::-1]))]
        _refuse_rivals(roles, where, chosen, blocks, sizes)
    rows = np.concatenate([_damaged_before(roles, chosen), *chosen.parts, _damaged_after(roles, chosen)])
    return chosen.header, _without_footer(roles, rows)


def _blocks(roles: Roles) -> list[Block]:
    """Runs of data rows, joined across the remarks, repeated headers and damaged rows between them."""
    rows = np.flatnonzero(roles.written)
    is_data = roles.data[rows]
    edges = np.flatnonzero(np.diff(is_data, prepend=False, append=False)).reshape(-1, 2).tolist()
    blocks: list[Block] = []
    done = 0
    for start, end in edges:
        between, run, done = rows[done:start], rows[start:end], end
        header = find_header(roles, between)
        if blocks and _continues(roles, blocks[-1], header, between, run):
            blocks[-1].parts += [_damaged(roles, blocks[-1], between), run]
        else:
            blocks.append(Block(header, int(run[0]), [run]))
    return blocks


def _continues(roles: Roles, block: Block, header: int | None, between: Rows, run: Rows) -> bool:
    grid, start = roles.grid, int(run[0])
    repeated = header is not None and block.header is not None and _same_names(roles, header, block.header)
    if header is not None and not repeated and not roles.comment[header]:
        # Other names start another table, unless the order runs on through them: then they are a damaged row.
        if block.header is None or grid.widths[start] != grid.widths[block.last]:
            return False
        if (
            roles.values[header]
            and len(between) == np.count_nonzero(roles.values[between])
            and _adjoins(roles, block, start)
        ):
            return True
        return roles.key_at(block.first) <= roles.key_at(block.last) < roles.key_at(start) or bool(
            grid.kinds[start, roles.key] == grid.kinds[block.last, roles.key] == Kind.STAMP and block.first < block.last
        )
    if block.header is None and block.first == block.last and roles.values[block.first] < roles.full:
        return False
    if not repeated and roles.values[between[~roles.comment[between]]].any():
        return True
    return not _restarts(roles, block, start)


def _adjoins(roles: Roles, block: Block, start: int) -> bool:
    return bool(roles.written[block.last : start].all() and roles.values[block.last] >= roles.full)


def _restarts(roles: Roles, block: Block, start: int) -> bool:
    """Whether the order begins again, with no label in the rows to tell the two runs apart."""
    cells, kinds = roles.grid.cells, roles.grid.kinds
    labels = (kinds[start] == Kind.TEXT) & (kinds[block.last] == Kind.TEXT)
    if (cells[start, labels] != cells[block.last, labels]).any():
        return False
    first, last, following = cells[[block.first, block.last, start], roles.key].tolist()
    return bool(first == following != last) or roles.key_at(start) <= roles.key_at(block.first) < roles.key_at(
        block.last
    )


def _same_names(roles: Roles, row: int, other: int) -> bool:
    names, other_names = (" ".join(roles.grid.cells[at].tolist()).strip("\ufeff ").casefold() for at in (row, other))
    return names == other_names


def _damaged(roles: Roles, block: Block, rows: Rows) -> Rows:
    """Those of the rows that have values but text in the key column. They are kept, to be refused if that is used."""
    kept = [
        row
        for row in rows[(roles.values[rows] > 0) & ~roles.comment[rows]].tolist()
        if not _is_summary(roles, row) and (block.header is None or not _same_names(roles, row, block.header))
    ]
    return np.array(kept, dtype=np.intp)


def _damaged_before(roles: Roles, block: Block) -> Rows:
    rows = _damaged(roles, block, np.arange(block.first if block.header is None else block.header + 1, block.first))
    # A row of units may hold a 1.
    return rows[2 * roles.values[rows] >= (roles.grid.kinds[rows][:, roles.measured] > Kind.MISSING).sum(axis=1)]


def _damaged_after(roles: Roles, block: Block) -> Rows:
    """Rows right below the last whose key is a spoilt number, or is not where a footer has its label."""
    grid, end = roles.grid, block.last + 1
    while end < len(grid.lines) and roles.values[end] and grid.widths[end] == grid.widths[block.last]:
        if roles.key == roles.measured[0] and not re.search(r"\d|^#|^-?inf", grid.cells[end, roles.key], re.IGNORECASE):
            break
        end += 1
    return _damaged(roles, block, np.arange(block.last + 1, end))


def _is_summary(roles: Roles, row: int) -> bool:
    texts = roles.grid.cells[row, : roles.key + 1][roles.grid.kinds[row, : roles.key + 1] == Kind.TEXT]
    return any(_SUMMARY.match(text) for text in texts.tolist())


def _without_footer(roles: Roles, rows: Rows) -> Rows:
    """Leave out closing rows that sum the table up, or that stand apart from it with a single value."""
    grid, end = roles.grid, len(rows)
    while end > 1 and _is_summary(roles, rows[end - 1]) and len(rows) - end < len(rows) // 2:
        end -= 1
    if end > 1 and end < len(rows) and (grid.cells[rows[end - 1], 0] == grid.cells[rows[end], 0] != ""):
        end = len(rows)
    full = np.flatnonzero(roles.values[rows[:end]] >= roles.full)
    tail = rows[full[-1] if len(full) else end : end]
    apart = np.flatnonzero(np.diff(tail) > 1)
    if len(apart) and len(tail) < end / 2:
        end -= len(tail) - int(apart[0]) - 1
    return rows[:end]


def _refuse_rivals(roles: Roles, where: str, chosen: Block, blocks: list[Block], sizes: list[int]) -> None:
    def is_rival(block: Block, size: int) -> bool:
        if block.header is None:
            return block.first > chosen.first and size > 1 or size >= max(SMALLEST_TABLE, SIDE_TABLE_SHARE * max(sizes))
        if chosen.header is not None and _same_names(roles, block.header, chosen.header):
            return True
        return size >= max(SMALLEST_TABLE, SIDE_TABLE_SHARE * max(sizes))

    tables = [block for block, size in zip(blocks, sizes, strict=True) if block is chosen or is_rival(block, size)]
    if len(tables) > 1:
        lines = roles.grid.lines
        spans = [(lines[block.first if block.header is None else block.header], lines[block.last]) for block in tables]
        choices = ", ".join(f"{first - 1} for lines {first}-{last}" for first, last in spans[:TABLES_SHOWN])
        raise InputError.at(where, f"it holds {len(tables)} tables; choose one with read.skip: {choices}")

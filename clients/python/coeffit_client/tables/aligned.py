"""Splitting lines whose cells are separated, or lined up, by spaces."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from coeffit_client.tables.cells import CLOCK, DATE, ZONE, count_values

Span = tuple[int, int]

# Enough lines to show where the columns stand, sparse ones included.
LINES_SAMPLED = 300

# A quoted text, a timestamp, `< 0.1` and a name with its unit in brackets are one cell each.
_CELL = re.compile(
    rf'"[^"]{{0,200}}"|(?:{DATE}(?: {{1,2}}{CLOCK}{ZONE})?|{CLOCK})(?!\S)|< \d\S*'
    r"|[^\s(\[]\S*(?: [(\[][^()\[\]]{1,20}[)\]])?|\S+",
    re.IGNORECASE,
)
_PHRASE = re.compile(r"\S+(?: \S+)*")


def words_of(line: str) -> list[str]:
    return [word.strip('"') for word in _CELL.findall(line)]


def split_aligned(lines: list[str]) -> Iterator[list[str]]:
    """Each line's cells. Where the columns line up, a gap in a row is an empty cell and a name may hold spaces."""
    sample = [line for line in lines[:: len(lines) // LINES_SAMPLED + 1] if line.strip()]
    runs = [list(run) for is_row, run in groupby(sample, _is_row) if is_row]
    rows = max(runs, key=len, default=[""])
    usual_width = Counter(len(words_of(row)) for row in rows).most_common(1)[0][0]
    columns = _columns_of(rows)
    width = max(usual_width, len(columns))
    plain = all(row.split() == words_of(row) for row in rows)
    for line in lines:
        if plain and len(cells := line.split()) == width and line.lstrip()[:1] in "0123456789+-.":
            yield cells
            continue
        cells = words_of(line)
        if len(cells) > width == len(phrases := _PHRASE.findall(line)) and not _is_row(line):
            cells = phrases
        elif len(cells) != width == len(columns):
            cells = _place(line, columns, _CELL if _is_row(line) else _PHRASE) or cells
        yield cells


def _is_row(line: str) -> bool:
    words = words_of(line)
    return count_values(words) > 1 or 2 * count_values(words) >= len(words) > 0


def _columns_of(rows: list[str]) -> list[Span]:
    """The stretches of characters that some row writes in."""
    columns: list[Span] = []
    for start, end in sorted({cell.span() for row in rows for cell in _CELL.finditer(row.expandtabs())}):
        if columns and start <= columns[-1][1]:
            columns[-1] = columns[-1][0], max(end, columns[-1][1])
        else:
            columns.append((start, end))
    return columns


def _place(line: str, columns: list[Span], pattern: re.Pattern[str]) -> list[str] | None:
    """Put each cell in the column that it stands under, if it stands under exactly one and has it to itself."""
    cells = [""] * len(columns)
    for cell in pattern.finditer(line.expandtabs()):
        under = [index for index, (start, end) in enumerate(columns) if start < cell.end() and cell.start() < end]
        if len(under) != 1 or cells[under[0]]:
            return None
        cells[under[0]] = cell[0].strip('"')
    return cells

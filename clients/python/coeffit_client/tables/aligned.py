"""Splitting lines whose cells are separated, or lined up, by spaces."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from coeffit_client.tables.cells import CLOCK, DATE, count_values

Span = tuple[int, int]

# Enough lines to get past a long preamble and show where the columns stand.
LINES_SAMPLED = 1000

# Stricter than in a delimited cell: after a time and a space, -6 is the next reading.
_ZONE = r"(?:Z| UTC|[-+]\d\d(?:\d\d)?| ?[-+]\d\d:\d\d)?"
# A quoted text, a timestamp, `< 0.1` and a name with its unit in brackets are one cell each.
_CELL, _CELL_WITH_DATE_APART = (
    re.compile(
        rf'"[^"]{{0,200}}"|(?:{stamp}|{CLOCK})(?!\S)|< \d\S*|[^\s(\[]\S*(?: [(\[][^()\[\]]{{1,20}}[)\]])?|\S+',
        re.IGNORECASE,
    )
    for stamp in (rf"{DATE}(?: {{1,2}}{CLOCK}{_ZONE})?", DATE)
)
_DATE_AND_TIME_NAMES = re.compile(r"\b(?:date|datum) +(?:time|zeit|uhrzeit)\b", re.IGNORECASE)
_PHRASE = re.compile(r"\S+(?: \S+)*")


def words_of(line: str, pattern: re.Pattern[str] = _CELL) -> list[str]:
    return [word.strip('"') for word in pattern.findall(line)]


def split_aligned(lines: Sequence[str]) -> Iterator[list[str]]:
    """Each line's cells. Where the columns line up, a gap in a row is an empty cell and a name may hold spaces."""
    sample = [line for line in lines[:LINES_SAMPLED] if line.strip()]
    rows = max((list(run) for is_row, run in groupby(sample, _is_row) if is_row), key=len, default=[""])
    cell = _CELL_WITH_DATE_APART if any(map(_DATE_AND_TIME_NAMES.search, sample)) else _CELL
    width = Counter(len(words_of(row, cell)) for row in rows).most_common(1)[0][0]
    columns = _columns_of(rows, cell)
    widths = {len(pattern.findall(line)) for line in sample for pattern in (cell, _PHRASE)}
    lined_up = len(columns) >= width and len(columns) in widths and any("  " in row.expandtabs() for row in rows)
    width = len(columns) if lined_up else width
    plain = all(row.split() == words_of(row, cell) for row in rows)
    for line in lines:
        if plain and len(cells := line.split()) == width and cells and cells[-1][-1].isdigit():
            yield cells
            continue
        cells = words_of(line, cell)
        if len(cells) > width == len(phrases := _PHRASE.findall(line)) and not _is_row(line):
            cells = phrases
        elif lined_up and len(cells) < width:
            cells = _place(line, columns, cell) or cells
        yield cells


def _is_row(line: str) -> bool:
    words = words_of(line)
    return count_values(words) > 1 or 2 * count_values(words) >= len(words) > 0


def _columns_of(rows: list[str], pattern: re.Pattern[str]) -> list[Span]:
    """The stretches of characters that some row writes in."""
    columns: list[Span] = []
    for start, end in sorted({cell.span() for row in rows for cell in pattern.finditer(row.expandtabs())}):
        if columns and start <= columns[-1][1]:
            columns[-1] = columns[-1][0], max(end, columns[-1][1])
        else:
            columns.append((start, end))
    return columns


def _place(line: str, columns: list[Span], pattern: re.Pattern[str]) -> list[str] | None:
    """Put each cell in the column that it stands under, if it stands under exactly one and has it to itself."""
    cells = [""] * len(columns)
    for cell in pattern.finditer(line.expandtabs()):
        first = bisect_right(columns, cell.start(), key=lambda column: column[1])
        if bisect_left(columns, cell.end(), key=lambda column: column[0]) != first + 1 or cells[first]:
            return None
        cells[first] = cell[0].strip('"')
    return cells

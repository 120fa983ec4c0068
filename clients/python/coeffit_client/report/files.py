"""Writing files so that a crash leaves no half of one, an input is never lost and a spreadsheet runs nothing."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from coeffit_client.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_whole(path: Path, content: bytes) -> None:
    """Whenever the process dies, `path` holds what it held before or all of `content`."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_outputs(folder: Path, names: Iterable[str], inputs: Iterable[Path]) -> None:
    """Make `folder`, and refuse now, before the work, what would go wrong in writing `names` there after it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError.at(str(folder), f"cannot be written to ({error.strerror}); choose another folder") from None
    present = [folder / name for name in names if (folder / name).exists()]
    sources = [source for source in inputs if source.exists()] if present else []
    for path in present:
        if not path.is_file():
            raise InputError.at(str(path), "is in the way of a file of that name; choose another place for the output")
        if any(path.samefile(source) for source in sources):
            raise InputError.at(str(path), "is an input, and would be overwritten; choose another place for the output")


def _inert(cell: object) -> object:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def csv_text(frame: "DataFrame") -> str:
    safe = frame.rename(columns=_inert)
    for name in safe.select_dtypes(exclude="number"):
        safe[name] = safe[name].map({cell: _inert(cell) for cell in safe[name].dropna().unique()})
    return safe.to_csv(index=False, lineterminator="\r\n")


def write_csv(path: Path, frame: "DataFrame") -> None:
    content = csv_text(frame)
    # Excel reads UTF-8 only after a byte order mark, which plain text is better without.
    write_whole(path, content.encode("utf-8" if content.isascii() else "utf-8-sig", "backslashreplace"))

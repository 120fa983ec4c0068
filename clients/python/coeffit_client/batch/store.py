"""A batch's folder. Each result is a file named after all that decides it, so a file that is there is a fit done."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from coeffit_client.errors import InputError
from coeffit_client.report.files import check_outputs, write_whole
from coeffit_client.report.folder import PAGE, load_result
from coeffit_client.requests import FitRequest
from coeffit_client.result import Result
from coeffit_client.tables.digest import digest
from coeffit_client.version import __version__

SUMMARY, FITS = "summary.csv", "fits"
MARKER = ".coeffit-batch"
"""An empty file, by which a later batch tells our output from data."""
LONGEST_STEM = 40
"""Characters of up to four bytes, which leaves room for the rest within a file name's 255."""


def is_saved_batch(path: Path) -> bool:
    """Whether `path` is one of the files that a batch wrote."""
    if path.name in (SUMMARY, PAGE):
        return (path.parent / MARKER).exists()
    return path.parent.name == FITS and path.suffix in (".json", ".html") and (path.parent.parent / MARKER).exists()


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _fingerprint(request: FitRequest) -> str:
    # A result quotes its tables' names and line numbers, which the digest of their contents leaves out.
    places = [(table.name, table.lines.tolist()) for table in request.tables]
    settings = request.model.model_dump_json(), request.options.model_dump_json()
    return _hash(__version__, settings, digest(request.tables), places)


class Store:
    def __init__(self, folder: Path, inputs: Iterable[Path]) -> None:
        check_outputs(folder, (SUMMARY, PAGE), inputs)
        check_outputs(folder / FITS, (), ())
        (folder / MARKER).touch()
        # Left in place, an earlier summary would pass for that of a run that is then interrupted.
        for name in (SUMMARY, PAGE):
            (folder / name).unlink(missing_ok=True)
        self.folder = folder
        self._earlier: dict[str, list[Path]] = defaultdict(list)
        for path in (folder / FITS).iterdir():
            self._earlier[path.name.partition(".")[0]].append(path)

    def path_for(self, name: str, request: FitRequest) -> Path:
        """The name's own hash keeps apart names that differ only in case, or in what a file name cannot hold."""
        stem = re.sub(r"[^\w-]+", "_", name)[-LONGEST_STEM:].lstrip("-")
        return self.folder / FITS / f"{stem}_{_hash(name)[:8]}.{_fingerprint(request)[:16]}.json"

    @staticmethod
    def find(path: Path) -> Result | None:
        try:
            return load_result(path) if path.exists() else None
        except InputError:
            # A power cut can leave a file empty. Its fit is run again.
            return None

    def keep(self, path: Path, result: Result) -> None:
        """Save a result in place of those from other data, models or options under the same name."""
        write_whole(path, result.model_dump_json().encode())
        for earlier in self._earlier.pop(path.name.partition(".")[0], ()):
            if earlier != path:
                earlier.unlink(missing_ok=True)

"""Running a batch: files are read, fitted and saved a chunk at a time, so memory does not grow with their number."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Unpack

from coeffit_client.batch.members import Member, Splitter
from coeffit_client.batch.sources import find_sources
from coeffit_client.batch.store import FITS, Store
from coeffit_client.batch.summary import Row, Summary
from coeffit_client.errors import CoeffitError, InputError
from coeffit_client.model.load import load_model
from coeffit_client.model.wording import counted
from coeffit_client.prepare import Data, FitKeywords, ModelSource, checked_options
from coeffit_client.report.folder import write_page
from coeffit_client.report.sketch import sketch
from coeffit_client.requests import FitOptions, FitRequest, OnProgress, Progress
from coeffit_client.result import Result

RunFits = Callable[[Sequence[FitRequest]], Iterator[tuple[int, Result | CoeffitError]]]

FITS_PER_CHUNK = 256
"""Enough to fill the engine's shared tensors, or a server's workers."""
ROWS_PER_CHUNK = 200_000
"""Long files fill a chunk sooner."""


@dataclass(frozen=True, eq=False)
class _Task:
    index: int
    member: Member
    request: FitRequest
    file: Path | None
    """Where its result is saved, if the batch has a folder."""


class _Ledger:
    """The rows of a batch as they come in, in any order."""

    def __init__(self, store: Store | None, pages: bool, on_progress: OnProgress) -> None:
        self._store, self._pages, self._on_progress = store, pages, on_progress
        self._fraction = 0.0
        self.rows: dict[int, Row] = {}

    def pending(self, members: Iterable[Member]) -> Iterator[_Task]:
        """The members that need fitting. The others get their rows on the way."""
        for index, member in enumerate(members):
            if isinstance(member.request, InputError):
                self._enter(index, member, Row.of(member.name, member.source, member.request))
                continue
            file = self._store.path_for(member.name, member.request) if self._store else None
            task = _Task(index, member, member.request, file)
            if file and (earlier := Store.find(file)):
                self.finish(task, earlier, is_reused=True)
            else:
                yield task

    def finish(self, task: _Task, outcome: Result | CoeffitError, is_reused: bool = False) -> None:
        row = Row.of(task.member.name, task.member.source, outcome)
        if self._store and task.file and isinstance(outcome, Result):
            if not is_reused:
                self._store.keep(task.file, outcome)
            page = task.file.with_suffix(".html")
            if self._pages and not page.exists():
                write_page(page, outcome, row.name)
            row = replace(
                row,
                is_reused=is_reused,
                file=f"{FITS}/{task.file.name}",
                page=f"{FITS}/{page.name}" if self._pages else "",
                sketch=sketch(outcome),
            )
        self._enter(task.index, task.member, row)

    def _enter(self, index: int, member: Member, row: Row) -> None:
        self.rows[index] = row
        self._fraction = min(self._fraction + member.share, 1.0)
        if self._on_progress:
            self._on_progress(Progress(counted(len(self.rows), "fit"), self._fraction))


def _chunks(tasks: Iterable[_Task]) -> Iterator[list[_Task]]:
    chunk, rows = [], 0
    for task in tasks:
        chunk.append(task)
        rows += sum(len(table.lines) for table in task.request.tables)
        if len(chunk) >= FITS_PER_CHUNK or rows >= ROWS_PER_CHUNK:
            yield chunk
            chunk, rows = [], 0
    if chunk:
        yield chunk


def run_batch(
    run_fits: RunFits,
    model: ModelSource,
    data: Data,
    *,
    by: str | None = None,
    each: str | None = None,
    out: str | PathLike[str] | None = None,
    pages: bool = False,
    on_progress: OnProgress = None,
    **options: Unpack[FitKeywords],
) -> Summary:
    splitter = Splitter(load_model(model), checked_options(FitOptions, options), by, each)
    if pages and out is None:
        raise InputError.at("pages", "needs a folder to write to; give it as `out`")
    sources, passed_over = find_sources(data)
    store = None if out is None else Store(Path(out), [source.path for source in sources if source.path])
    ledger = _Ledger(store, pages, on_progress)
    for chunk in _chunks(ledger.pending(splitter.members(sources))):
        for place, outcome in run_fits([task.request for task in chunk]):
            ledger.finish(chunk[place], outcome)
    summary = Summary(splitter.model, splitter.options, [row for _, row in sorted(ledger.rows.items())], passed_over)
    if store:
        summary.save(store.folder)
    return summary

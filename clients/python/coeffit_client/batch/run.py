"""Running a batch: files are read, fitted and saved a chunk at a time, so memory does not grow with their number."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Unpack

from coeffit_client.batch.members import Member, Splitter
from coeffit_client.batch.sources import find_sources
from coeffit_client.batch.store import Store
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


class _Ledger:
    """The rows of a batch as they come in, in any order."""

    def __init__(self, store: Store | None, pages: bool, on_progress: OnProgress) -> None:
        self.store, self.pages, self.on_progress = store, pages, on_progress
        self.rows: dict[int, Row] = {}
        self.fraction = 0.0

    def pending(self, members: Iterable[Member]) -> Iterator[tuple[int, Member, FitRequest]]:
        """The members that need fitting. The others get their rows on the way."""
        for index, member in enumerate(members):
            if isinstance(member.request, InputError):
                self.enter(index, member, member.request)
            elif self.store and (earlier := self.store.find(self.store.path_for(member.name, member.request))):
                self.enter(index, member, earlier, is_reused=True)
            else:
                yield index, member, member.request

    def enter(self, index: int, member: Member, outcome: Result | CoeffitError, is_reused: bool = False) -> None:
        if isinstance(outcome, Result):
            self.rows[index] = self._saved(member, outcome, is_reused)
        else:
            is_bad_input = isinstance(outcome, InputError)
            self.rows[index] = Row(member.name, member.source, error=str(outcome), is_bad_input=is_bad_input)
        self.fraction = min(self.fraction + member.share, 1.0)
        if self.on_progress:
            self.on_progress(Progress(counted(len(self.rows), "fit"), self.fraction))

    def _saved(self, member: Member, result: Result, is_reused: bool) -> Row:
        row = Row.of(member.name, member.source, result)
        if self.store is None or isinstance(member.request, InputError):
            return row
        path = self.store.path_for(member.name, member.request)
        if not is_reused:
            self.store.keep(path, result)
        page = path.with_suffix(".html")
        if self.pages and not page.exists():
            write_page(page, result, member.name)
        return replace(
            row,
            is_reused=is_reused,
            file=path.relative_to(self.store.folder).as_posix(),
            page=page.relative_to(self.store.folder).as_posix() if self.pages else "",
            sketch=sketch(result),
        )


def _chunks(pending: Iterable[tuple[int, Member, FitRequest]]) -> Iterator[list[tuple[int, Member, FitRequest]]]:
    chunk, rows = [], 0
    for item in pending:
        chunk.append(item)
        rows += sum(len(table.lines) for table in item[2].tables)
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
        for place, outcome in run_fits([request for _, _, request in chunk]):
            index, member, _ = chunk[place]
            ledger.enter(index, member, outcome)
    summary = Summary(splitter.model, splitter.options, [row for _, row in sorted(ledger.rows.items())], passed_over)
    if store:
        summary.save(store.folder)
    return summary

"""The job store: one SQLite file that holds every fit that the server has acknowledged, and every result.

A fit is stored as queued until it ends. That it is running is known only in memory, so a restart needs no repair.
"""

import logging
import os
import sqlite3
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from coeffit.server.logs import log
from coeffit.server.metrics import STORE_ERRORS
from coeffit_client.errors import InputError
from coeffit_client.tables.table import quote
from coeffit_client.v1 import fit_pb2
from coeffit_client.wire.status import ExhaustedError, NotFoundError

FILE_NAME = "fits.sqlite"
COPY_PREFIX = "fits.sqlite.copying-"
MIGRATIONS = (
    """
    CREATE TABLE fits (
        sequence INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        request_id TEXT UNIQUE,
        digest BLOB NOT NULL,
        lane TEXT NOT NULL,
        is_batched INTEGER NOT NULL,
        time_limit REAL,
        state INTEGER NOT NULL,
        summary BLOB NOT NULL  -- a Fit without its result
    );
    CREATE INDEX fits_by_state ON fits (state, sequence);
    CREATE TABLE specs (id TEXT PRIMARY KEY REFERENCES fits (id) ON DELETE CASCADE, spec BLOB NOT NULL);
    CREATE TABLE results (id TEXT PRIMARY KEY REFERENCES fits (id) ON DELETE CASCADE, result BLOB NOT NULL);
    """,
)
"""Script N takes the format from version N to N + 1. Add to the list, and never edit what has been released."""

_PRAGMAS = (
    # Exclusive locking also keeps a second server out.
    "locking_mode = EXCLUSIVE",
    # Deleting fits gives their space back.
    "auto_vacuum = FULL",
    "journal_mode = WAL",
    f"journal_size_limit = {32 * 2**20}",
    "synchronous = FULL",
    "foreign_keys = ON",
)
# 4 MiB at a time, between which the server's own reads and writes get their turn.
BACKUP_PAGES = 1024


@dataclass(frozen=True)
class Row:
    """What the queue needs to know of a fit."""

    fit: fit_pb2.Fit
    lane: str
    is_batched: bool
    time_limit: float | None


@dataclass(frozen=True)
class NewRow(Row):
    request_id: str
    digest: bytes
    spec: bytes


class Store:
    """Its methods block. Call them from one thread at a time; only `open_copy` may run beside the others."""

    def __init__(self, directory: Path, migrations: Sequence[str] = MIGRATIONS) -> None:
        self._directory = directory
        path = directory / FILE_NAME
        try:
            _make_private(directory)
            # SQLite gives its log the permissions of this file.
            path.touch(0o600)
        except OSError as error:
            raise InputError.at(str(directory), f"cannot be the data directory: {error.strerror}") from None
        self._db = sqlite3.connect(path, timeout=0, check_same_thread=False)
        try:
            for pragma in _PRAGMAS:
                self._db.execute(f"PRAGMA {pragma}")
            self._migrate(path, migrations)
        except sqlite3.DatabaseError as error:
            self._db.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise InputError.at(
                    str(directory), "is in use by a running server; stop it, or reach it with --server"
                ) from None
            raise InputError.at(str(path), f"cannot be opened, and has been left as it is: {error}") from None
        for abandoned in directory.glob(f"{COPY_PREFIX}*"):
            abandoned.unlink()

    def close(self) -> None:
        self._db.close()

    def _migrate(self, path: Path, migrations: Sequence[str]) -> None:
        (found,) = self._db.execute("PRAGMA user_version").fetchone()
        if found > len(migrations):
            self._db.close()
            raise InputError.at(
                str(path), f"has format {found}, and this coeffit reads up to {len(migrations)}; upgrade it"
            )
        steps = ";".join(migrations[found:])
        # One transaction for all the steps, so that a failure leaves the old format whole.
        self._db.executescript(f"BEGIN EXCLUSIVE; {steps}; PRAGMA user_version = {len(migrations)}; COMMIT")

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._db:
                yield self._db
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise
            STORE_ERRORS.inc()
            log("disk_refused", logging.ERROR, reason=str(error))
            raise ExhaustedError(f"the server's disk is full or failing ({error}); free some space on it") from None

    def add(self, rows: Iterable[NewRow]) -> None:
        with self._transaction() as db:
            for row in rows:
                db.execute(
                    "INSERT INTO fits VALUES (NULL, ?, NULLIF(?, ''), ?, ?, ?, ?, ?, ?)",
                    (row.fit.id, row.request_id, row.digest, row.lane, row.is_batched, row.time_limit, *_of(row.fit)),
                )
                db.execute("INSERT INTO specs VALUES (?, ?)", (row.fit.id, row.spec))

    def update(self, changes: Iterable[tuple[fit_pb2.Fit, bytes | None]]) -> None:
        """Replace fits' summaries, and add the results that they have come to."""
        with self._transaction() as db:
            for fit, result in changes:
                db.execute("UPDATE fits SET state = ?, summary = ? WHERE id = ?", (*_of(fit), fit.id))
                if result is not None:
                    db.execute("INSERT INTO results VALUES (?, ?)", (fit.id, result))

    def delete(self, fit_id: str) -> None:
        with self._transaction() as db:
            if not db.execute("DELETE FROM fits WHERE id = ?", (fit_id,)).rowcount:
                raise _not_found(fit_id)

    def requested(self, request_ids: Iterable[str]) -> dict[str, tuple[bytes, fit_pb2.Fit]]:
        """By request id, the digest and the fit of those that have been seen before."""
        query = "SELECT request_id, digest, summary FROM fits WHERE request_id = ?"
        rows = [row for request_id in request_ids for row in self._select(query, request_id)]
        return {request_id: (digest, fit_pb2.Fit.FromString(summary)) for request_id, digest, summary in rows}

    def summary(self, fit_id: str) -> fit_pb2.Fit:
        return fit_pb2.Fit.FromString(self._find("SELECT summary FROM fits WHERE id = ?", fit_id))

    def whole(self, fit_id: str) -> bytes:
        """The serialised Fit, with its result if it has one."""
        results = self._select("SELECT result FROM results WHERE id = ?", fit_id)
        return b"".join([self.summary(fit_id).SerializeToString(), *(result for (result,) in results)])

    def specs(self, fit_ids: Iterable[str]) -> list[bytes]:
        return [self._find("SELECT spec FROM specs WHERE id = ?", fit_id) for fit_id in fit_ids]

    def unfinished(self) -> list[Row]:
        query = "SELECT summary, lane, is_batched, time_limit FROM fits WHERE state = ? ORDER BY sequence"
        return [Row(fit_pb2.Fit.FromString(fit), *rest) for fit, *rest in self._select(query, fit_pb2.FIT_STATE_QUEUED)]

    def page(self, state: int | None, before: int, size: int) -> list[tuple[int, fit_pb2.Fit]]:
        """Newest first, with their places in the sequence."""
        condition = "state = ?" if state else "? IS NULL"
        query = f"SELECT sequence, summary FROM fits WHERE {condition} AND sequence < ? ORDER BY sequence DESC LIMIT ?"
        return [(sequence, fit_pb2.Fit.FromString(fit)) for sequence, fit in self._select(query, state, before, size)]

    def open_copy(self) -> BinaryIO:
        """A consistent copy, in a file that is gone once it is closed."""
        with tempfile.NamedTemporaryFile(prefix=COPY_PREFIX, dir=self._directory) as file:
            try:
                with closing(sqlite3.connect(file.name)) as copy:
                    self._db.backup(copy, pages=BACKUP_PAGES, sleep=0.01)
            except sqlite3.OperationalError as error:
                raise ExhaustedError(
                    f"the store was not copied ({error}); a backup needs its size in free space"
                ) from None
            return open(file.name, "rb")

    def _find(self, query: str, fit_id: str) -> bytes:
        for (found,) in self._select(query, fit_id):
            return bytes(found)
        raise _not_found(fit_id)

    def _select(self, query: str, *values: object) -> list[Any]:
        with self._transaction() as db:
            return db.execute(query, values).fetchall()


def _of(fit: fit_pb2.Fit) -> tuple[int, bytes]:
    return fit.state, fit.SerializeToString()


def _not_found(fit_id: str) -> NotFoundError:
    return NotFoundError(f"there is no fit {quote(fit_id)} on this server; `coeffit jobs list` shows those that it has")


def _make_private(directory: Path) -> None:
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = directory.stat()
    if status.st_uid != os.geteuid() or status.st_mode & stat.S_ISVTX:
        raise InputError.at(str(directory), "is shared, or belongs to another user; name a new folder inside it")
    directory.chmod(0o700)

"""One SQLite file, for any number of threads."""

import errno
import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from jitterscope.events.errors import FutureVersionError

log = logging.getLogger(__name__)

VERSION = 1
_SETTINGS = """
    PRAGMA page_size = 8192;
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA wal_autocheckpoint = 64;
    PRAGMA journal_size_limit = 524288;
"""


class Database:
    """Every failure is an OSError. A file that is found damaged is set aside, and begun anew."""

    def __init__(self, path: Path | None, schema: str) -> None:
        """With no `path`, it is a temporary file that goes with the process. Raises FutureVersionError."""
        self.path, self._schema = path, schema
        self.times_damaged = 0
        self._lock, self._closed = threading.Lock(), False
        self._writer: sqlite3.Connection | None = None
        if path and path.exists():
            with suppress(sqlite3.Error), closing(self._connect()) as connection:
                if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
                    raise FutureVersionError(str(path), version, VERSION)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction. It outlives the process at once, and the machine after `sync`."""
        with self._locked() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A file's readers have connections of their own, so that they hold up no writer."""
        if not (self.path and self._writer):
            with self._locked() as connection:
                yield connection
            return
        times_damaged = self.times_damaged
        try:
            with closing(self._connect()) as connection:
                connection.execute("PRAGMA query_only = 1")
                yield connection
        except sqlite3.Error as error:
            if _is_damage(error):
                with self._lock:
                    if self.times_damaged == times_damaged:
                        self._set_aside(self.path)
            raise self._failure(error) from None

    def sync(self) -> None:
        with self._locked() as connection:
            # In WAL mode, a commit under FULL syncs all that came before it too.
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute(f"PRAGMA user_version = {VERSION}")
            connection.execute("PRAGMA synchronous = NORMAL")

    def used_bytes(self) -> int:
        with self._locked() as connection:
            pages, free, size = (
                int(connection.execute(f"PRAGMA {name}").fetchone()[0])
                for name in ("page_count", "freelist_count", "page_size")
            )
        return (pages - free) * size

    def shrink(self) -> None:
        """Gives some free pages back to the disk."""
        with self._locked() as connection:
            connection.executescript("PRAGMA incremental_vacuum(2048)")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._disconnect()

    @contextmanager
    def _locked(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._closed:  # or a late thread would open the files of a folder that is no longer locked
                raise OSError(errno.EBADF, "the history is closed")
            try:
                yield self._writer or self._open()
            except sqlite3.Error as error:
                if self.path and _is_damage(error):
                    self._set_aside(self.path)
                raise self._failure(error) from None

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path or "", isolation_level=None, check_same_thread=False)

    def _open(self) -> sqlite3.Connection:
        connection = self._connect()
        try:
            connection.executescript(_SETTINGS)
            if not connection.execute("PRAGMA user_version").fetchone()[0]:
                connection.executescript(f"BEGIN; {self._schema}; PRAGMA user_version = {VERSION}; COMMIT")
        except sqlite3.Error:
            connection.close()
            raise
        self._writer = connection
        return connection

    def _disconnect(self) -> None:
        connection, self._writer = self._writer, None
        if connection:
            connection.close()

    def _set_aside(self, path: Path) -> None:
        self._disconnect()
        path.replace(aside := path.with_suffix(".damaged"))
        for suffix in ("-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        self.times_damaged += 1
        log.error("%s is damaged; it is now %s, and a new one is begun", path, aside)

    def _failure(self, error: sqlite3.Error) -> OSError:
        return OSError(errno.EIO, f"{self.path.name if self.path else 'the temporary history'}: {error}")


def _is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

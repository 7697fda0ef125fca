"""An SQLite file of CUPTI's records, as Nsight Systems and nvprof write them. It is never changed."""

import itertools
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.timeline import Category, Names, Rows, between, small
from jitterscope.events.table import NO_TIME, Ints, pack_dims

Columns = dict[str, Ints]
PIECE_ROWS = 2**15
THREAD_BITS = 2**24 - 1
"""Nsight's global ids have a process's above these bits of a thread's."""
_MAGIC = b"SQLite format 3\0"
_INTEGER = f"CASE WHEN typeof({{0}}) IN ('integer', 'real') THEN CAST({{0}} AS INTEGER) ELSE {NO_TIME} END"
_COPY_KINDS = ("", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP")
_UNIFIED_KINDS = ("HtoD (Unified)", "DtoH (Unified)", "DtoD (Unified)")
_COPY_NAMES = [f"Memcpy {kind}".strip() for kind in (*_COPY_KINDS, *_UNIFIED_KINDS)]
_SIDES = [f"{shape}{axis}" for shape in ("grid", "block") for axis in "XYZ"]


class Database:
    def __init__(self, connection: sqlite3.Connection, file: TraceFile) -> None:
        self._connection, self._file = connection, file
        # Not views: one can be made to run for ever.
        self.tables = {
            name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type='table'")
        }

    def select(
        self, table: str, *columns: str, template: str = "{}", **equal: int | str
    ) -> Iterator[tuple[Any, ...]]:
        """The rows with the `equal` values, and NULL for a missing column. It stops at damage."""
        about = self._connection.execute(f"PRAGMA table_info({table})") if table in self.tables else ()
        have = {row[1].lower() for row in about}
        if not have or any(column.lower() not in have for column in equal):
            return
        where = " AND ".join(f"{column} = {value!r}" for column, value in equal.items()) or "1"
        terms = [template.format(f"[{column}]" if column.lower() in have else "NULL") for column in columns]
        # An index would give its own order, and readers pair the rows of several selects.
        yield from self._query(f"SELECT {', '.join(terms)} FROM {table} NOT INDEXED WHERE {where}")

    def _query(self, sql: str) -> Iterator[tuple[Any, ...]]:
        try:
            # Not from the cursor itself, which a reader that stops early would close after its database.
            yield from itertools.chain(self._connection.execute(sql))
        except sqlite3.DatabaseError:
            self._file.cut_off = True

    def integers(self, table: str, *columns: str) -> Columns:
        """With NO_TIME for what is missing or is no number."""
        return _as_columns(self.select(table, *columns, template=_INTEGER), columns)

    def pieces(self, table: str, *columns: str) -> Iterator[Columns]:
        """As `integers`, up to PIECE_ROWS at a time. None is empty."""
        records = self.select(table, *columns, template=_INTEGER)
        while len((found := _as_columns(itertools.islice(records, PIECE_ROWS), columns))[columns[0]]):
            yield found

    def strings(
        self, table: str, key: str, ids: Ints, column: str = "value"
    ) -> tuple[Ints, list[str | None]]:
        """Each id's index into the texts. Only these are fetched: others hold the job's environment."""
        distinct, places = np.unique(ids, return_inverse=True)
        found: dict[int, str] = {}
        for begin in range(0, len(distinct) if table in self.tables else 0, 10_000):
            wanted = ",".join(map(str, distinct[begin : begin + 10_000].tolist()))
            sql = f"SELECT {key}, CAST({column} AS TEXT) FROM {table} WHERE {key} IN ({wanted})"
            found.update((code, text) for code, text in self._query(sql))
        return places, [found.get(code) for code in distinct.tolist()]

    def gpu_work(self, table: str, category: Category, *more: str) -> Iterator[tuple[Rows, Columns]]:
        """Pieces of the rows, still without names, each with its columns. `thread` is the process's global id."""
        common = ("start", "end", "deviceId", "streamId", "correlationId", "globalPid")
        for found in self.pieces(
            table, *common, *(_SIDES if category is Category.KERNEL else ["bytes"]), *more
        ):
            rows = Rows(
                **between(found["start"], found["end"]),
                category=category,
                gpu=small(found["deviceId"]),
                stream=small(found["streamId"]),
                correlation=np.maximum(found["correlationId"], 0),
                thread=np.maximum(found["globalPid"], 0) & ~THREAD_BITS,
            )
            if category is Category.KERNEL:
                for shape in ("grid", "block"):
                    rows.set(**{shape: pack_dims(*(found[shape + axis] for axis in "XYZ"))})
            else:
                rows.set(bytes=np.maximum(found["bytes"], 0))
            yield rows, found

    def copies(self, names: Names) -> Iterator[Rows]:
        for table in ("CUPTI_ACTIVITY_KIND_MEMCPY", "CUPTI_ACTIVITY_KIND_MEMCPY2"):
            for rows, found in self.gpu_work(table, Category.COPY, "copyKind"):
                rows.set(name=named(found["copyKind"], _COPY_NAMES, names))
                yield rows
        for rows, _ in self.gpu_work("CUPTI_ACTIVITY_KIND_MEMSET", Category.COPY):
            rows.set(name=names.code("Memset"))
            yield rows


def named(kinds: Ints, texts: Sequence[str], names: Names) -> NDArray[np.int32]:
    """Each kind's name. One that is not known gets the first."""
    return names.codes(texts)[np.where((kinds > 0) & (kinds < len(texts)), kinds, 0)]


def _as_columns(records: Iterable[tuple[int, ...]], columns: Sequence[str]) -> Columns:
    cells = np.fromiter(itertools.chain.from_iterable(records), np.int64)
    return dict(zip(columns, cells.reshape(-1, len(columns)).T, strict=True))


@contextmanager
def opened(file: TraceFile) -> Iterator[Database]:
    with file.unzipped() as path:
        uri = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.text_factory = lambda text: text.decode(errors="replace")
            # Without this, SQLite reads nothing of a file that is cut off.
            connection.execute("PRAGMA writable_schema=ON")
            yield Database(connection, file)


def tables_of(file: TraceFile) -> set[str]:
    if not file.head.startswith(_MAGIC):
        return set()
    with opened(file) as database:
        return database.tables

"""Parquet files. pyarrow's reader is imported late, as most traces do not need it."""

import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.events.errors import InputError

ROW_ALLOWANCE = 2**22
MAX_ROWS_PER_BYTE = 20
UNPACKED_ALLOWANCE_BYTES = 64 * 2**20
MAX_UNPACKED_RATIO = 1000
_MAX_VALUES_IN_A_CELL = 8


def schema(file: TraceFile) -> pa.Schema | None:
    """None if it is no Parquet file."""
    if not file.head.startswith(b"PAR1"):
        return None
    from pyarrow import parquet

    with file.unzipped() as path, path.open("rb") as stream:
        return parquet.read_schema(stream)


def metadata(file: TraceFile) -> dict[bytes, bytes]:
    return getattr(schema(file), "metadata", None) or {}


class Columns:
    """Reads each column of some row groups from its beginning, and only once it is asked for."""

    def __init__(self, stream: pa.NativeFile, about: Any, groups: Sequence[int], batch_rows: int) -> None:
        from pyarrow import parquet

        every = range(about.num_columns)
        self._source = parquet.ParquetFile(
            stream, metadata=about, read_dictionary=every, pre_buffer=False, buffer_size=2**20
        )
        self.names: list[str] = self._source.schema_arrow.names
        self._groups, self._batch_rows = groups, batch_rows
        self._most_bytes = UNPACKED_ALLOWANCE_BYTES + MAX_UNPACKED_RATIO * stream.size()
        self._unpacked_bytes = 0
        self._batches: dict[int, Iterator[pa.Array]] = {}
        self._held: dict[int, tuple[int, pa.ChunkedArray]] = {}
        """Each column's cells from some row on."""

    def cells(self, index: int, begin: int, end: int) -> pa.ChunkedArray:
        """`begin` may never go back."""
        if index not in self._held:
            self._batches[index] = self._open(index)
        first, held = self._held.get(index, (0, None))
        chunks = held.chunks if held else []
        reached = first + sum(map(len, chunks))
        while reached < end:
            if (batch := next(self._batches[index], None)) is None:
                raise InputError("it is cut off or corrupt: a column has too few rows")
            if reached <= begin:
                first, chunks = reached, []
            chunks.append(batch)
            reached += len(batch)
        held = pa.chunked_array(chunks, None if chunks else self._source.schema_arrow.field(index).type)
        self._held[index] = begin, held[begin - first :]
        return held[begin - first : end - first]

    def _open(self, index: int) -> Iterator[pa.Array]:
        about, fields = self._source.metadata, self._source.schema_arrow
        first = sum(_leaves(fields.field(before).type) for before in range(index))
        leaves = list(range(first, first + _leaves(fields.field(index).type)))
        for leaf, group in itertools.product(leaves, map(about.row_group, self._groups)):
            chunk = group.column(leaf)
            self._unpacked_bytes += max(
                chunk.total_uncompressed_size, chunk.num_values * about.schema.column(leaf).length
            )
            if chunk.num_values * len(leaves) > _MAX_VALUES_IN_A_CELL * max(group.num_rows, 1024):
                raise InputError(
                    f"the column {fields.names[index][:40]} has over the limit of "
                    f"{_MAX_VALUES_IN_A_CELL} values in a cell"
                )
        if self._unpacked_bytes > self._most_bytes:
            raise InputError(
                f"with the column {fields.names[index][:40]} it unpacks to over {MAX_UNPACKED_RATIO:,} times its "
                "size, which is the limit for Parquet; if you trust it, write it without compression"
            )
        # By position, which the public method cannot do: names may repeat.
        return map(_checked, self._source.reader.iter_batches(self._batch_rows, self._groups, leaves, False))


def _leaves(kind: pa.DataType) -> int:
    """How many of Parquet's columns hold a column of this type."""
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaves(kind.field(index).type) for index in range(kind.num_fields)) or 1


def _checked(batch: pa.RecordBatch) -> pa.Array:
    batch.validate(full=True)
    return batch.column(0)


class Piece(NamedTuple):
    """Some rows of a table. Its cells can be had until those of the next piece are."""

    source: Columns
    begin: int
    num_rows: int

    def column(self, index: int) -> pa.ChunkedArray:
        return self.source.cells(index, self.begin, self.begin + self.num_rows)


def pieces(file: TraceFile, rows: int | None) -> Iterator[Piece]:
    """Of at most so many rows, or the whole. There is always one."""
    from pyarrow import parquet

    with file.unzipped() as path:  # an open file outlasts its name
        stream = pa.OSFile(os.fsencode(path))
    about = parquet.read_metadata(stream)
    sizes = [max(about.row_group(index).num_rows, 0) for index in range(about.num_row_groups)]
    total = sum(sizes)
    if (claimed := max(about.num_rows, total)) > ROW_ALLOWANCE + MAX_ROWS_PER_BYTE * stream.size():
        raise InputError(f"it claims {claimed:,} rows, over the limit of {MAX_ROWS_PER_BYTE} for each byte")
    rows = max(min(rows or total, total), 1)
    columns = Columns(stream, about, range(about.num_row_groups), rows)
    # Each row group has a dictionary of its own.
    edges = sorted({*range(0, total, rows), *itertools.accumulate(sizes)}) if total > rows else [0, total]
    for begin, end in itertools.pairwise(edges):
        yield Piece(columns, begin, end - begin)

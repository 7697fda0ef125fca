"""A CSV or Parquet file of any size, as parts that can be read independently."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from jitterscope.analysis.variability.cells import Cells, Excerpt
from jitterscope.analysis.variability.header import find_header, titles
from jitterscope.collectors.reading.delimited import Header, column_key, read_cells
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.parquet import MAX_ROWS_PER_BYTE, Columns, Piece, schema
from jitterscope.events.errors import InputError

PAGE_ROWS = 2**17
PAGE_BYTES = 2**22


@dataclass(frozen=True)
class TextPart:
    path: Path
    header: Header
    title: bytes
    begin: int
    end: int
    rows: int

    def read(self, most: int = PAGE_ROWS) -> Iterator[tuple[Cells, TraceFile]]:
        with self.path.open("rb") as stream:
            stream.seek(self.begin)
            data = stream.read(self.end - self.begin)
        if most < PAGE_ROWS:
            data = b"".join(data[: 2**19].splitlines(keepends=True)[:most])
        file = Excerpt(self.path, self.title + data)
        table = read_cells(file, replace(self.header, line=0))
        yield Cells(file, table, self.header.columns, self.header.delimiter), file


@dataclass(frozen=True)
class ParquetPart:
    path: Path
    groups: list[int]
    rows: int

    def read(self, most: int = PAGE_ROWS) -> Iterator[tuple[Cells, TraceFile]]:
        from pyarrow import parquet

        stream = pa.OSFile(os.fsencode(self.path))
        columns = Columns(stream, parquet.read_metadata(stream), self.groups, most)
        for begin in range(0, self.rows, most):
            file, piece = TraceFile(self.path), Piece(columns, begin, min(most, self.rows - begin))
            yield Cells(file, piece, [*map(column_key, columns.names)], ""), file


class TableFile:
    def __init__(self, path: Path, columns: list[str], header: Header | None) -> None:
        self.file, self.columns, self._header = TraceFile(path), columns, header

    @classmethod
    def at(cls, path: Path, target: str | None) -> "TableFile | None":
        """None if the file is no table."""
        file = TraceFile(path)
        if (fields := schema(file)) is not None:
            return cls(path, [field.name for field in fields if not pa.types.is_nested(field.type)], None)
        text = file.text_head
        if text.count(0) > 8 or text.lstrip()[:1] in b"{[" or not (header := find_header(file.head, target)):
            return None
        return cls(path, titles(text.splitlines()[header.line], header), header)

    def parts(self, scratch: Path) -> Sequence[TextPart | ParquetPart]:
        """Zipped files and UTF-16 cannot be read from the middle, so they get a plain copy in `scratch`."""
        path = self.file.path.absolute()
        if self.file.zipped or (self._header and self.file.text_head != self.file.head):
            with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
                copy.writelines(self.file.text_chunks() if self._header else self.file.chunks())
            path = Path(copy.name)
        return list(_text_parts(path, self._header, self.file.cut_off) if self._header else _row_groups(path))


def _row_groups(path: Path) -> Iterator[ParquetPart]:
    from pyarrow import parquet

    with path.open("rb") as stream:
        metadata = parquet.read_metadata(stream)
    sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    if sum(sizes) > 2**25 + MAX_ROWS_PER_BYTE * path.stat().st_size:
        raise InputError(f"it claims {sum(sizes):,} rows, over the limit of {MAX_ROWS_PER_BYTE} a byte")
    groups, rows = [], 0
    for group, size in enumerate(sizes):
        groups.append(group)
        rows += size
        if rows >= PAGE_ROWS or group == len(sizes) - 1:
            yield ParquetPart(path, groups, rows)
            groups, rows = [], 0


def _text_parts(path: Path, header: Header, cut_off: bool) -> Iterator[TextPart]:
    with path.open("rb") as stream:
        lines = stream.read(2**17).splitlines(keepends=True)[: header.line + 1]
        begin, title = sum(map(len, lines)), lines[-1].rstrip(b"\r\n") + b"\n"
        newline = b"\r" if lines[-1].endswith(b"\r") else b"\n"
        while stream.seek(begin) and (block := stream.read(PAGE_BYTES)):
            size = _whole_rows(block, newline) if len(block) == PAGE_BYTES or cut_off else len(block)
            if not size and len(block) == PAGE_BYTES:
                raise InputError(f"a row is over the limit of {PAGE_BYTES >> 20} MiB")
            if not size:
                return
            rows = int(np.count_nonzero(np.frombuffer(block, np.uint8, size) == newline[0])) + 1
            yield TextPart(path, header, title, begin, begin + size, rows)
            begin += size


def _whole_rows(block: bytes, newline: bytes) -> int:
    """The end of the last line outside quotes. If a stray quote leaves none, the end of the last line."""
    end = last = block.rfind(newline) + 1
    quotes = block.count(b'"', 0, end) if b'"' in block else 0
    while quotes % 2 and end > max(last - 2**16, 0):
        before = block.rfind(newline, 0, end - 1) + 1
        quotes, end = quotes - block.count(b'"', before, end), before
    return last if quotes % 2 or not end else end

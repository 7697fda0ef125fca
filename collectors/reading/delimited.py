"""CSV as programs, spreadsheets and people write it."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from jitterscope.collectors.reading.file import TraceFile, as_utf8
from jitterscope.events.errors import InputError

MAX_TITLE_LINES = 50
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_BLOCK_BYTES = 2**24
_ROW_TOO_LONG = f"a row is over the limit of {_BLOCK_BYTES >> 20} MiB; is a quote unclosed?"


@dataclass(frozen=True)
class Header:
    columns: tuple[str, ...]
    delimiter: str
    line: int


class _OddRow(NamedTuple):
    place: int
    """How many rows with the right number of cells come before it."""
    text: str


def column_key(title: str) -> str:
    """
    >>> column_key(" Start (µs) "), column_key("DURATION_NS"), column_key("startNs")
    ('start_us', 'duration_ns', 'start_ns')
    """
    title = re.sub(r"(?<=[a-z])(?=(Ns|Us|Ms)$)", "_", title.strip())
    return re.sub(r"[\W_]+", "_", re.sub("[µμ]", "u", title.lower())).strip("_")


@lru_cache(maxsize=4)
def headers(head: bytes) -> list[Header]:
    """Every way to read one of the first lines as a header, the likeliest first."""
    head = b"".join(as_utf8(head, [head]))
    if re.match(rb'\s*(\[\s*)?\{\s*"', head):  # a line of JSON may look like one
        return []
    found = []
    for number, line in enumerate(_LINE.findall(head)[:MAX_TITLE_LINES]):
        text = line.decode(_encoding([line]), "replace").strip("\r\n")
        if len(text) >= 2**13 or "\0" in text:
            continue
        delimiters = [delimiter for delimiter in ",;\t| " if delimiter in text]
        found += [Header(tuple(map(column_key, _split(text, each))), each, number) for each in delimiters]
        if delimiters in ([], [" "]):  # one column, whose commas are then those of its numbers
            found.append(Header((column_key(text),), "\t", number))
    # A title may name the columns too.
    return sorted(found, key=lambda header: (len(header.columns) < 2, header.delimiter == " "))


def read_cells(file: TraceFile, header: Header) -> pa.Table:
    """The rows under the header, as strings, in columns that are named by position."""
    (whole,) = cells_in_pieces(file, header, None)
    return whole


def cells_in_pieces(file: TraceFile, header: Header, size: int | None) -> Iterator[pa.Table]:
    """Those of about `size` bytes at a time, or of the whole. There is always one piece."""
    encoding = None
    for place, (data, last) in enumerate(_whole_rows(file.text_chunks(), size)):
        if not data.isascii():
            is_whole = last and not place
            encoding = encoding or _encoding([data] if is_whole else TraceFile(file.path).text_chunks())
            data = data.decode(encoding, "replace").encode()
            if header.delimiter != " ":  # a pasted name must equal a typed one
                data = data.replace("\N{NO-BREAK SPACE}".encode(), b" ")
        above = zip(range(0 if place else header.line + 1), _LINE.finditer(data), strict=False)
        yield _cells(data, max((line.end() for _, line in above), default=0), header, file, last)


def _whole_rows(chunks: Iterator[bytes], size: int | None) -> Iterator[tuple[bytes, bool]]:
    """Pieces that end with a line which is outside quotes, and whether each is the last."""
    held, length = list[bytes](), 0
    for chunk in chunks:
        if size and length >= size:
            data = b"".join(held)
            end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
            # A stray quote must not make the rest of the file one piece.
            if end and (data.count(b'"', 0, end) % 2 == 0 or length > size + _BLOCK_BYTES):
                held, length, data = [data[end:]], length - end, data[:end]
                yield data, False
            elif length > size + _BLOCK_BYTES:
                raise InputError(_ROW_TOO_LONG)
        held.append(chunk)
        length += len(chunk)
    data, held = b"".join(held), []
    yield data, True


def _encoding(chunks: Iterable[bytes]) -> str:
    try:
        for _ in codecs.iterdecode(chunks, "utf-8"):
            pass
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def _cells(data: bytes, begin: int, header: Header, file: TraceFile, last: bool) -> pa.Table:
    end, open_ended = len(data), last and not data.endswith((b"\n", b"\r"))
    if file.cut_off and open_ended:
        end = max(data.rfind(b"\n") + 1, begin)
        file.skip("cut_off")
    body = memoryview(data)[begin:end]
    if header.delimiter == " ":
        body = memoryview(re.sub(rb"(?m)^ +| +(?= |\r?$)", b"", body))
    table, odd = _parse(body, header)
    if odd and open_ended and _is_cut(odd[-1].text, data, header):
        odd.pop()
        file.skip("cut_off")
    mended = [(row.place, cells) for row in odd for cells in _mend(row.text, header, file)]
    return _inserted(table, mended, header) if mended else table


def _parse(body: memoryview, header: Header) -> tuple[pa.Table, list[_OddRow]]:
    """The rows with the right number of cells, and the others."""
    from pyarrow import csv as arrow_csv

    odd: list[_OddRow] = []

    def set_aside(row: Any) -> str:
        odd.append(_OddRow(row.number - 1 - len(odd), row.text))
        return "skip"

    names = [str(index) for index in range(len(header.columns))]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(body or b"\n")),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            arrow_csv.ParseOptions(
                delimiter=header.delimiter, newlines_in_values=True, invalid_row_handler=set_aside
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        if "straddl" not in str(error):
            raise
        raise InputError(_ROW_TOO_LONG) from None
    return table, odd


def _inserted(table: pa.Table, rows: list[tuple[int, list[str]]], header: Header) -> pa.Table:
    """With each of the rows before the row at its place. They go through CSV, as pa.array imports pandas."""
    text = io.StringIO()
    csv.writer(text, delimiter=header.delimiter, quoting=csv.QUOTE_ALL).writerows(cells for _, cells in rows)
    whole = pa.concat_tables([table, _parse(memoryview(text.getvalue().encode()), header)[0]])
    order = np.insert(np.arange(len(table)), [place for place, _ in rows], np.arange(len(table), len(whole)))
    return whole.take(pa.Array.from_buffers(pa.int64(), len(order), [None, pa.py_buffer(order)]))


def _is_cut(row: str, data: bytes, header: Header) -> bool:
    short = len(_split(row.splitlines()[-1], header.delimiter)) < len(header.columns)
    return short and "\n" not in row and bool(row.strip()) and data.endswith(row.encode())


def _mend(row: str, header: Header, file: TraceFile) -> Iterator[list[str]]:
    """Rows that leave out their last cells, add empty ones, or have a C++ name with no quotes around it."""
    width = len(header.columns)
    for line in re.split(r"[\r\n]+", row):  # a stray quote joins lines
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        cells = _split(line.replace('"', "") if line.count('"') % 2 else line, header.delimiter)
        if len(cells) > width and any(bracket in line for bracket in "<([{"):
            cells = _rejoin(line.split(header.delimiter) if '"' not in line else cells, header.delimiter)
        if "".join(cells[width:]).strip():
            file.skip("malformed")
        else:
            yield (cells + [""] * width)[:width]


def _rejoin(cells: list[str], delimiter: str) -> list[str]:
    joined: list[list[str]] = []
    depth = 0
    for cell in cells:
        if depth <= 0:
            joined.append([])
            depth = 0
        joined[-1].append(cell)
        depth += sum(map(cell.count, "<([{")) - sum(map(cell.count, ">)]}"))
    return cells if depth > 0 else [delimiter.join(parts) for parts in joined]


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return line.split(delimiter)

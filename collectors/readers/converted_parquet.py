"""The Parquet that `convert` writes: a kernels table, with further columns for all else in a trace."""

import json
from collections.abc import Iterator

from jitterscope.collectors.reading import manifest, parquet
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.sheet import Sheet, sheets
from jitterscope.collectors.reading.timeline import COLUMNS, Category, Names, Rows, Timeline

_PIECE_ROWS = 2**16
_INTEGERS = ("thread", "correlation", "awaited", "bytes", "step", "launch_ns", "context")


def recognises(file: TraceFile) -> bool:
    return manifest.KEY.encode() in parquet.metadata(file)


def read(file: TraceFile) -> Iterator[Timeline]:
    about = manifest.Manifest.of(json.loads(parquet.metadata(file)[manifest.KEY.encode()]))
    names = Names()
    pieces = (
        (_rows(sheet, names), sheet.integers("capture", 0)) for sheet in sheets(file, bool, _PIECE_ROWS)
    )
    yield from about.timelines(pieces, names, file)


def _rows(sheet: Sheet, names: Names) -> Rows:
    rows = Rows(
        start_ns=sheet.times("start"),
        duration_ns=sheet.times("duration"),
        category=sheet.mapped("category", lambda text: Category[text.upper() or "HOST"]),
        value=sheet.floats("value"),
        **{column: sheet.integers(column, COLUMNS[column][1]) for column in _INTEGERS},
        **{column: sheet.ids(column) for column in ("gpu", "stream", "peer", "depth", "tokens", "prefill")},
        **{column: sheet.shapes(column) for column in ("grid", "block")},
    )
    rows.set(name=sheet.mapped("name", names.code))
    for column in ("operator", "communicator"):
        rows.set(**{column: sheet.mapped(column, lambda text: names.code(text) if text else -1)})
    return rows

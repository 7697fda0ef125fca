"""Writes events as Parquet: a kernels table, with further columns for all else."""

import itertools
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import msgspec
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from jitterscope.analysis.trace.events import GPU_WORK
from jitterscope.collectors.reading import manifest

_DERIVED = ["end_ns", "exclusive_ns", "parent", "launcher"]
_LABELS = pa.dictionary(pa.int32(), pa.string())


def write(pieces: Iterable[pd.DataFrame], captures: Sequence[manifest.About], out: BinaryIO) -> None:
    """There must be a piece, and each becomes a row group."""
    tables = (_table(events, captures) for events in pieces)
    first = next(tables)
    about = msgspec.json.encode(manifest.Manifest(manifest.VERSION, captures))
    # pandas gives each piece's labels the narrowest codes that fit.
    fields = [
        field.with_type(_LABELS) if pa.types.is_dictionary(field.type) else field for field in first.schema
    ]
    schema = pa.schema(fields, {**first.schema.metadata, manifest.KEY: about})
    with parquet.ParquetWriter(out, schema, compression="zstd") as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table.cast(schema))


def _table(events: pd.DataFrame, captures: Sequence[manifest.About]) -> pa.Table:
    events = events.drop(columns=_DERIVED)
    classes = {name: name if name in GPU_WORK else "host" for name in events["category"].cat.categories}
    groups = {capture: about.group for capture, about in enumerate(captures)}
    events["class"] = events["category"].map(classes).astype("category")
    events["group"] = events["capture"].map(groups).astype("category")
    return pa.Table.from_pandas(events, preserve_index=False, nthreads=1)

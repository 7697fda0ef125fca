"""Columns of integers as byte planes, which is how a batch's rows are sent and stored."""

from collections.abc import Mapping
from typing import Annotated, Any, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from jitterscope.compiled import compiled
from jitterscope.events.kinds import Kind
from jitterscope.events.table import COLUMNS, NO_TIME, OPTIONAL_COLUMNS, Events, Ints

TYPES = {
    name: np.dtype(kind).str[1:]
    for name, kind in ({name: kind for name, (kind, _) in COLUMNS.items()} | OPTIONAL_COLUMNS).items()
}
"""Of each column, in numpy's letters."""


class Column(msgspec.Struct, array_like=True, gc=False):
    """Integers as offsets from their least, byte plane by byte plane: zstd packs that far better."""

    least: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
    planes: bytes


class PackedRows(Protocol):
    """One row or more. Each column has up to eight planes of that length."""

    rows: int
    origin_ns: int
    first: int
    stop: int
    columns: dict[str, Column]


def pack_columns(events: Events, origin_ns: int, first: int) -> dict[str, Column]:
    """Starts and records are differences from the row before; the first row's are from these two."""
    held = {name: getattr(events, name) for name in TYPES}
    values = {name: array.astype(np.int64, copy=False) for name, array in held.items() if array is not None}
    values["start_ns"] = np.diff(events.start_ns, prepend=origin_ns)
    values["record"] = np.diff(events.record, prepend=first)
    # The delay, doubled so that an odd number is free to mean "unknown".
    values["launch_ns"] = np.where(events.launch_ns == NO_TIME, -1, (events.start_ns - events.launch_ns) * 2)
    return {name: _pack(column) for name, column in values.items()}


@compiled
def unpack_columns(batches: list[PackedRows], types: dict[str, str]) -> list[NDArray[Any]]:
    """The rows of all the batches, in these columns and types. `start_ns` must come first."""
    parts = [_unpack(batch, types).values() for batch in batches]
    return [
        np.concatenate(column).astype(kind, copy=False)
        for column, kind in zip(zip(*parts, strict=True), types.values(), strict=True)
    ]


@compiled
def first_outside(batch: PackedRows, bounds: dict[str, tuple[int, int]]) -> str | None:
    """The first column with a value outside its least and most. `start_ns` must come before `launch_ns`.

    Only a sample may have the most `record`, as it alone takes no position.
    """
    for name, values in _unpack(batch, bounds).items():
        least, most = bounds[name]
        if name == "record":
            values += (values == most) & (_add_planes(batch.columns["kind"], batch.rows) != Kind.SAMPLE.value)
        if values.min() < least or values.max() > most:
            return name
    return None


def _pack(values: Ints) -> Column:
    least, most = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    width = ((most - least).bit_length() + 7) // 8
    offsets = (values - least).astype("<i8", copy=False)
    return Column(least, offsets.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes())


def _unpack(batch: PackedRows, names: Mapping[str, object]) -> dict[str, Ints]:
    columns = {name: _add_planes(batch.columns[name], batch.rows) for name in names if name in batch.columns}
    for name, origin in (("start_ns", batch.origin_ns), ("record", batch.first)):
        if name in columns:
            columns[name] = columns[name].cumsum() + origin
    if (delay := columns.get("launch_ns")) is not None:
        columns["launch_ns"] = np.where(delay & 1, NO_TIME, columns["start_ns"] - (delay >> 1))
    return columns


def _add_planes(column: Column, rows: int) -> Ints:
    planes, octets = np.frombuffer(column.planes, np.uint8).reshape(-1, rows), np.zeros((rows, 8), np.uint8)
    for place, plane in enumerate(planes):
        octets[:, place] = plane
    values: Ints = octets.view("<i8")[:, 0] + column.least
    return values

"""Records as bytes, for HTTP, the log and Kafka. `decode` distrusts its input.

The format is in docs/architecture.md.
"""

import struct
import zlib
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa

from jitterscope.events.errors import FutureVersionError, InputError
from jitterscope.events.kinds import Kind
from jitterscope.events.records import Accept, Batch, Heartbeat, Members, Natural, Record, Tick, Time
from jitterscope.events.source import Label, Source
from jitterscope.events.table import (
    COLUMNS,
    MAX_DURATION_NS,
    MAX_STEP,
    MAX_TIME_NS,
    NO_TIME,
    OPTIONAL_COLUMNS,
    Events,
    Ints,
)

VERSION = 2
"""Version 2 added the optional columns. A record with none is written as version 1, which any daemon reads."""
CONTENT_TYPE = "application/vnd.jitterscope.batch"
MAX_EVENTS = 2**17
MAX_UNPACKED_BYTES = 32 * 2**20

_MAGIC = b"JSCP"
_ENVELOPE = struct.Struct("<4sHII")  # magic, version, unpacked size, CRC-32 of the packed body
_DELTA_CODED = ("start_ns", "record")
_BOUNDS = {
    "duration_ns": (0, MAX_DURATION_NS),
    "kind": (0, max(Kind).value),
    "stream": (-1, 2**31 - 1),
    "step": (-1, MAX_STEP - 1),
    **dict.fromkeys(("peer", "tokens", "prefill"), (-1, 2**31 - 1)),
    "context": (-1, 2**53),
}
_TYPES = {column: dtype for column, (dtype, _) in COLUMNS.items()} | OPTIONAL_COLUMNS
_UNSIGNED = [np.min_scalar_type(256**width - 1) for width in range(9)]


class BadRecordError(InputError):
    """The bytes are no valid record."""


class _Column(msgspec.Struct, array_like=True):
    """Integers as offsets from their least, byte plane by byte plane: zstd packs that far better."""

    least: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
    planes: bytes


class _Batch(msgspec.Struct, tag="batch", omit_defaults=True):
    source: Source
    capture: Label
    first: Natural
    stop: Natural
    watermark_ns: Time
    rows: Annotated[int, msgspec.Meta(ge=0, le=MAX_EVENTS)]
    names: Annotated[list[str], msgspec.Meta(max_length=2 * MAX_EVENTS)]
    origin_ns: Time
    columns: dict[str, _Column]
    heartbeat: Heartbeat | None = None
    ends_capture: bool = False
    ends_source: bool = False
    members: Members = {}


_DECODER = msgspec.msgpack.Decoder(_Batch | Tick | Accept)


def encode(record: Record) -> bytes:
    flat = _flatten(record) if isinstance(record, Batch) else record
    version = VERSION if isinstance(flat, _Batch) and len(flat.columns) > len(COLUMNS) else 1
    body = msgspec.msgpack.encode(flat)
    packed: bytes = pa.compress(body, "zstd", asbytes=True)
    return _ENVELOPE.pack(_MAGIC, version, len(body), zlib.crc32(packed)) + packed


def decode(data: bytes) -> Record:
    """Raises BadRecordError, or FutureVersionError for a later release's format."""
    if len(data) < _ENVELOPE.size or not data.startswith(_MAGIC):
        raise BadRecordError("not a jitterscope record")
    _, version, size, checksum = _ENVELOPE.unpack_from(data)
    if version > VERSION:
        raise FutureVersionError("the record", version, VERSION)
    if size > MAX_UNPACKED_BYTES:
        raise BadRecordError(f"the record unpacks to {size} bytes, over the limit of {MAX_UNPACKED_BYTES}")
    packed = memoryview(data)[_ENVELOPE.size :]
    if not version or zlib.crc32(packed) != checksum:
        raise BadRecordError("the record is cut short or corrupt: its checksum is wrong")
    try:
        record: _Batch | Tick | Accept = _DECODER.decode(pa.decompress(packed, size, "zstd"))
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise BadRecordError(f"the record is malformed: {error}") from None
    return _inflate(record) if isinstance(record, _Batch) else record


def _flatten(batch: Batch) -> _Batch:
    events = batch.events
    held = {column: getattr(events, column) for column in _TYPES}
    values = {
        column: array.astype(np.int64, copy=False) for column, array in held.items() if array is not None
    }
    origin_ns = int(events.start_ns[0]) if len(events) else 0
    for column, origin in zip(_DELTA_CODED, (origin_ns, batch.first), strict=True):
        values[column] = np.diff(values[column], prepend=origin)
    # The delay, doubled so that an odd number is free to mean "unknown".
    values["launch_ns"] = np.where(events.launch_ns == NO_TIME, -1, (events.start_ns - events.launch_ns) * 2)
    fields = msgspec.structs.asdict(batch)
    del fields["events"]
    columns = {column: _pack(column_values) for column, column_values in values.items()}
    return _Batch(**fields, rows=len(events), names=list(events.names), origin_ns=origin_ns, columns=columns)


def _inflate(flat: _Batch) -> Batch:
    if not COLUMNS.keys() <= flat.columns.keys() <= _TYPES.keys():
        raise BadRecordError(
            f"a batch needs the columns {', '.join(COLUMNS)}, and may add only {', '.join(OPTIONAL_COLUMNS)}"
        )
    if flat.stop < flat.first:
        raise BadRecordError("the batch's records stop before they begin")
    last = len(flat.names) - 1
    bounds = _BOUNDS | {"name": (0, last), "operator": (-1, last), "communicator": (-1, last)}
    values = {
        name: _unpack(name, column, flat.rows, bounds.get(name)) for name, column in flat.columns.items()
    }
    for column, origin in zip(_DELTA_CODED, (flat.origin_ns, flat.first), strict=True):
        values[column][:1] += origin
        values[column].cumsum(out=values[column])
    delay = values["launch_ns"]
    values["launch_ns"] = values["start_ns"] - (delay >> 1)
    values["launch_ns"][(delay & 1).astype(bool)] = NO_TIME
    events = Events(flat.names, **values)
    for column, allowed in (
        ("start_ns", (NO_TIME + 1, MAX_TIME_NS - MAX_DURATION_NS)),
        ("launch_ns", (NO_TIME, MAX_TIME_NS)),
        ("record", (flat.first, flat.stop)),
    ):
        if flat.rows:
            _check(column, int(values[column].min()), int(values[column].max()), allowed)
    if (events.kind[events.record == flat.stop] != int(Kind.SAMPLE)).any():
        raise BadRecordError("the batch holds a record that it does not cover")
    fields = {field: getattr(flat, field) for field in Batch.__struct_fields__ if field != "events"}
    return Batch(**fields, events=events)


def _check(column: str, least: int, most: int, allowed: tuple[int, int]) -> None:
    if least < allowed[0] or most > allowed[1]:
        raise BadRecordError(f"the batch's column {column} has a value outside {allowed[0]} to {allowed[1]}")


def _pack(values: Ints) -> _Column:
    least, most = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    width = ((most - least).bit_length() + 7) // 8
    offsets = (values - least).astype("<i8", copy=False)
    return _Column(least, offsets.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes())


def _unpack(name: str, column: _Column, rows: int, allowed: tuple[int, int] | None) -> Any:
    width, dtype = len(column.planes) // max(rows, 1), _TYPES[name]
    if width > 8 or width * rows != len(column.planes):
        raise BadRecordError(f"the batch's column {name} does not have {rows} rows")
    if not rows:
        return np.zeros(0, dtype)
    # The planes are joined and checked in as few bytes as hold them, and only then widened.
    planes = np.frombuffer(column.planes, np.uint8).reshape(width, rows)
    offsets = planes[-1].astype(_UNSIGNED[width]) if width else np.zeros(1, np.uint8)
    for plane in planes[-2::-1]:
        offsets <<= 8
        offsets |= plane.astype(offsets.dtype)
    if allowed:
        _check(name, column.least, column.least + int(offsets.max()), allowed)
    if not width:
        return np.full(rows, column.least, dtype)
    values = offsets.astype(dtype)
    if column.least:
        values += column.least
    return values

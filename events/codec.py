"""Records as bytes, for HTTP, the log and Kafka. `read` and `decode` distrust their input.

The format is in docs/architecture.md.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any

import msgspec
import numpy as np

from jitterscope.events.envelope import ZstdEnvelope, decode_body
from jitterscope.events.errors import BadRecordError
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

_ENVELOPE = ZstdEnvelope(b"JSCP", "II")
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
_MATRIX_ORDER = tuple(dict.fromkeys([*_DELTA_CODED, "launch_ns", *_TYPES]))
_STARTS = (NO_TIME + 1, MAX_TIME_NS - MAX_DURATION_NS)
_BYTES = bytes(range(256))
_NO_EVENTS = Events.of()


class _Column(msgspec.Struct, array_like=True):
    """Integers as offsets from their least, byte plane by byte plane: zstd packs that far better."""

    least: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
    planes: bytes


class Packed(msgspec.Struct, tag="batch", omit_defaults=True):
    """A batch whose rows are still byte planes, in a fifth of the memory."""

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

    def as_batch(self, events: Events = _NO_EVENTS) -> Batch:
        return Batch(
            self.source,
            self.capture,
            self.first,
            self.stop,
            self.watermark_ns,
            events,
            self.heartbeat,
            self.ends_capture,
            self.ends_source,
            self.members,
        )


_DECODER = msgspec.msgpack.Decoder(Packed | Tick | Accept)


def encode(record: Record | Packed) -> bytes:
    flat = _flatten(record) if isinstance(record, Batch) else record
    version = VERSION if isinstance(flat, Packed) and len(flat.columns) > len(COLUMNS) else 1
    return _ENVELOPE.pack(version, msgspec.msgpack.encode(flat))


def decode(data: bytes) -> Record:
    """Raises BadRecordError, or FutureVersionError for a later release's format."""
    record = read(data)
    return unpack([record]) if isinstance(record, Packed) else record


def read(data: bytes) -> Packed | Tick | Accept:
    """Checks all that `decode` does, and leaves a batch's rows packed."""
    _, body = _ENVELOPE.unpack(data, "the record", VERSION, MAX_UNPACKED_BYTES)
    record: Packed | Tick | Accept = decode_body(_DECODER, body, "the record")
    if isinstance(record, Packed):
        _check_batch(record)
    return record


def unpack(batches: Sequence[Packed]) -> Batch:
    """Batches from `read`, each of which continues the one before, as one."""
    filled = [batch for batch in batches if batch.rows]
    if not filled:
        events = msgspec.structs.replace(_NO_EVENTS, names=batches[-1].names)
    elif all(
        (one.names, one.columns.keys()) == (filled[0].names, filled[0].columns.keys()) for one in filled
    ):
        events = _events(filled)
    else:
        events = Events.join([_events([batch]) for batch in filled])
    return msgspec.structs.replace(batches[-1].as_batch(events), first=batches[0].first)


def _flatten(batch: Batch) -> Packed:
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
    return Packed(**fields, rows=len(events), names=list(events.names), origin_ns=origin_ns, columns=columns)


def _events(batches: Sequence[Packed]) -> Events:
    """All columns are unpacked as one matrix, as a small batch's cost is in the number of calls to numpy."""
    order = [name for name in _MATRIX_ORDER if name in batches[0].columns]
    octets = np.zeros((len(order), sum(batch.rows for batch in batches), 8), np.uint8)
    matrix, begin = octets.view("<i8")[..., 0], 0
    for batch in batches:
        columns, rows = [batch.columns[name] for name in order], slice(begin, begin := begin + batch.rows)
        place, octet = _places(tuple([len(column.planes) // batch.rows for column in columns]))
        planes = np.frombuffer(b"".join([column.planes for column in columns]), np.uint8)
        octets[place, rows, octet] = planes.reshape(-1, batch.rows)
        matrix[:, rows] += np.array([column.least for column in columns])[:, None]
        deltas = matrix[: len(_DELTA_CODED), rows]
        deltas[:, 0] += (batch.origin_ns, batch.first)
        deltas.cumsum(axis=1, out=deltas)
    values = {name: row.astype(_TYPES[name], copy=False) for name, row in zip(order, matrix, strict=True)}
    launch_ns = values["launch_ns"]
    is_unknown = (launch_ns & 1).astype(bool)
    np.subtract(values["start_ns"], launch_ns >> 1, out=launch_ns)
    launch_ns[is_unknown] = NO_TIME
    return Events(batches[0].names, **values)


@lru_cache(256)
def _places(widths: tuple[int, ...]) -> tuple[Any, ...]:
    """For each plane of columns of these widths: its column, and its byte in that."""
    return np.nonzero(np.arange(8) < np.array(widths)[:, None])


def _check_batch(batch: Packed) -> None:
    columns, rows = batch.columns, batch.rows
    if not COLUMNS.keys() <= columns.keys() <= _TYPES.keys():
        raise BadRecordError(
            f"a batch needs the columns {', '.join(COLUMNS)}, and may add only {', '.join(OPTIONAL_COLUMNS)}"
        )
    if batch.stop < batch.first:
        raise BadRecordError("the batch's records stop before they begin")
    for name, column in columns.items():
        if len(column.planes) > 8 * rows or len(column.planes) % (rows or 1):
            raise BadRecordError(f"the batch's column {name} does not have {rows} rows")
    if not rows:
        return
    last = len(batch.names) - 1
    bounds = _BOUNDS | {"name": (0, last), "operator": (-1, last), "communicator": (-1, last)}
    for name, (least, most) in bounds.items():
        if name in columns and (columns[name].least < least or _exceeds(columns[name], rows, most)):
            raise _outside(name, least, most)
    _check_times(batch)
    _check_records(batch)


def _exceeds(column: _Column, rows: int, most: int) -> bool:
    if _ceiling(column, rows) <= most:
        return False
    if len(column.planes) == rows and column.least <= most:
        return bool(column.planes.translate(None, _BYTES[: most - column.least + 1]))
    return column.least + int(_offsets(column, rows).max()) > most


def _check_times(batch: Packed) -> None:
    """The widths of the columns alone nearly always show that no time can be out of range."""
    start, delay = (batch.columns[name] for name in ("start_ns", "launch_ns"))
    step_ns, delay_ns = (max(-column.least, _ceiling(column, batch.rows)) for column in (start, delay))
    if abs(batch.origin_ns) + batch.rows * step_ns + delay_ns > _STARTS[1]:
        events = _events([batch])
        _check("start_ns", events.start_ns, *_STARTS)
        _check("launch_ns", events.launch_ns, NO_TIME, MAX_TIME_NS)


def _check_records(batch: Packed) -> None:
    column, kind = batch.columns["record"], batch.columns["kind"]
    records = _offsets(column, batch.rows).astype(np.int64)
    records += column.least
    records.cumsum(out=records)
    count = batch.stop - batch.first
    if (most := int(records.view(np.uint64).max())) > count:  # a negative one is then large too
        raise _outside("record", batch.first, batch.stop)
    if most == count and (_offsets(kind, batch.rows)[records == count] != Kind.SAMPLE - kind.least).any():
        raise BadRecordError("the batch holds a record that it does not cover")


def _check(column: str, values: Ints, least: int, most: int) -> None:
    if values.min() < least or values.max() > most:
        raise _outside(column, least, most)


def _outside(column: str, least: int, most: int) -> BadRecordError:
    return BadRecordError(f"the batch's column {column} has a value outside {least} to {most}")


def _pack(values: Ints) -> _Column:
    least, most = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    width = ((most - least).bit_length() + 7) // 8
    offsets = (values - least).astype("<i8", copy=False)
    return _Column(least, offsets.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes())


def _ceiling(column: _Column, rows: int) -> int:
    """The most that a column of its width can hold."""
    return column.least + (1 << 8 * len(column.planes) // rows) - 1


def _offsets(column: _Column, rows: int) -> Any:
    """From the column's least, in as few bytes as hold them."""
    planes = np.frombuffer(column.planes or bytes(rows), np.uint8).reshape(-1, rows)
    offsets = planes[-1].astype(_UNSIGNED[len(planes)])
    for plane in planes[-2::-1]:
        offsets <<= 8
        offsets |= plane
    return offsets

"""Records as bytes, for HTTP, the log and Kafka. `read` and `decode` distrust their input.

The format is in docs/architecture.md.
"""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from jitterscope.events.envelope import ZstdEnvelope, decode_body
from jitterscope.events.errors import BadRecordError
from jitterscope.events.kinds import Kind
from jitterscope.events.planes import TYPES, Column, first_outside, pack_columns, unpack_columns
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
)

VERSION = 2
"""Version 2 added the optional columns. A record with none is written as version 1, which any daemon reads."""
CONTENT_TYPE = "application/vnd.jitterscope.batch"
MAX_EVENTS = 2**17
MAX_UNPACKED_BYTES = 32 * 2**20

_ENVELOPE = ZstdEnvelope(b"JSCP", "II")
_BOUNDS = {
    "duration_ns": (0, MAX_DURATION_NS),
    "kind": (0, max(Kind).value),
    "stream": (-1, 2**31 - 1),
    "step": (-1, MAX_STEP - 1),
    **dict.fromkeys(("peer", "tokens", "prefill"), (-1, 2**31 - 1)),
    "context": (-1, 2**53),
    "start_ns": (NO_TIME + 1, MAX_TIME_NS - MAX_DURATION_NS),
    "launch_ns": (NO_TIME, MAX_TIME_NS),
}
_NO_EVENTS = Events.of()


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
    columns: dict[str, Column]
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
    fields, events = msgspec.structs.asdict(batch), batch.events
    del fields["events"]
    origin_ns = int(events.start_ns[0]) if len(events) else 0
    columns = pack_columns(events, origin_ns, batch.first)
    return Packed(**fields, rows=len(events), names=list(events.names), origin_ns=origin_ns, columns=columns)


def _events(batches: Sequence[Packed]) -> Events:
    types = {name: kind for name, kind in TYPES.items() if name in batches[0].columns}
    return Events(batches[0].names, **dict(zip(types, unpack_columns([*batches], types), strict=True)))


def _check_batch(batch: Packed) -> None:
    columns, rows = batch.columns, batch.rows
    if not COLUMNS.keys() <= columns.keys() <= TYPES.keys():
        raise BadRecordError(
            f"a batch needs the columns {', '.join(COLUMNS)}, and may add only {', '.join(OPTIONAL_COLUMNS)}"
        )
    if batch.stop < batch.first:
        raise BadRecordError("the batch's records stop before they begin")
    for name, column in columns.items():
        if (size := len(column.planes)) > 8 * rows or size % (rows or 1):
            raise BadRecordError(f"the batch's column {name} does not have {rows} rows")
    last = len(batch.names) - 1
    bounds = _BOUNDS | {"name": (0, last), "operator": (-1, last), "communicator": (-1, last)}
    bounds["record"] = batch.first, batch.stop
    if rows and (outside := first_outside(batch, bounds)):
        least, most = bounds[outside]
        what = "a position that the batch does not cover, of" if outside == "record" else "a value outside"
        raise BadRecordError(f"the batch's column {outside} has {what} {least} to {most}")

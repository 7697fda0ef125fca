"""A finding's events as they are stored: a list of batches in the codec's own format."""

import itertools
from collections.abc import Sequence

import msgspec

from jitterscope.events import codec
from jitterscope.events.capture import Capture
from jitterscope.events.envelope import decode_body
from jitterscope.events.records import Batch
from jitterscope.events.table import Events


def pack(captures: Sequence[Capture]) -> bytes:
    batches = (batch for capture in captures for batch in capture.batches(codec.MAX_EVENTS))
    return msgspec.msgpack.encode(list(map(codec.encode, batches)))


def unpack(data: bytes) -> list[Capture]:
    """Raises InputError."""
    records = map(codec.decode, decode_body(msgspec.msgpack.Decoder(list[bytes]), data, "the stored trace"))
    batches, captures = (record for record in records if isinstance(record, Batch)), []
    for (source, name), group in itertools.groupby(batches, lambda batch: (batch.source, batch.capture)):
        own = list(group)
        captures.append(Capture(source, name, Events.join([batch.events for batch in own]), own[0].members))
    return captures

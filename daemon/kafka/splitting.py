"""Cuts a batch that is too large for one message."""

from collections.abc import Iterator

from msgspec.structs import replace

from jitterscope.daemon.kafka.topics import PORTABLE_VALUE_BYTES
from jitterscope.events import codec
from jitterscope.events.records import Batch


def split(batch: Batch, encoded: bytes | None = None) -> Iterator[bytes]:
    """The batch as messages that any broker takes. Only a single record that is too large stays so."""
    encoded = encoded or codec.encode(batch)
    if len(encoded) <= PORTABLE_VALUE_BYTES or batch.stop - batch.first <= 1:
        yield encoded
        return
    middle = (batch.first + batch.stop) // 2
    is_early = batch.events.record < middle
    early, late = batch.events[is_early].compact(), batch.events[~is_early].compact()
    watermark_ns = int(late.start_ns.min(initial=batch.watermark_ns))
    yield from split(
        Batch(batch.source, batch.capture, batch.first, middle, watermark_ns, early, members=batch.members)
    )
    yield from split(replace(batch, first=middle, events=late, members={}))

"""Notices that a source's clock has stepped back, after which all its rows would be late."""

from jitterscope.events.records import Batch
from jitterscope.events.table import NO_TIME, Events, Mask
from jitterscope.processors.settings import SECOND

_DISORDER_NS = SECOND
"""How far a collector's rows and heartbeats may be out of order. A smaller step passes by itself."""


def rows_after_step_back(batch: Batch, events: Events, watermark_ns: int) -> Mask | None:
    """None unless the clock now lies before the watermark, by the heartbeat or else by the newest rows."""
    limit_ns = watermark_ns - _DISORDER_NS
    if batch.heartbeat and batch.heartbeat.time_ns > 0:
        stepped = batch.heartbeat.time_ns < limit_ns
    else:
        stepped = len(events) > 1 and bool(events.start_ns[-2:].max() < limit_ns)
        stepped = stepped and not NO_TIME < watermark_ns < batch.watermark_ns
    return events.start_ns < limit_ns if stepped else None


def stuck_watermark(batch: Batch, events: Events) -> int:
    """The batch's watermark if it is still on the clock as it was before the step, or else NO_TIME."""
    return batch.watermark_ns if batch.watermark_ns > _now_ns(batch, events) + _DISORDER_NS else NO_TIME


def usable_watermark(batch: Batch, events: Events, stuck_ns: int) -> int:
    """The batch's own, unless that is stuck or lies ahead of the sender's clock."""
    heartbeat = batch.heartbeat
    ahead = heartbeat is not None and 0 < heartbeat.time_ns < batch.watermark_ns - _DISORDER_NS
    if not ahead and batch.watermark_ns != stuck_ns:
        return batch.watermark_ns
    finished_ns = int(events.start_ns[events.start_ns <= _now_ns(batch, events)].max(initial=NO_TIME))
    return max(finished_ns - _DISORDER_NS, NO_TIME) if batch.watermark_ns != NO_TIME else NO_TIME


def _now_ns(batch: Batch, events: Events) -> int:
    return batch.heartbeat.time_ns if batch.heartbeat else int(events.start_ns.max(initial=NO_TIME))

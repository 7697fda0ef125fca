"""Reads a folder's rings as the agent would."""

from types import SimpleNamespace

from jitterscope.collectors.cupti.batcher import RingBatcher
from jitterscope.collectors.cupti.ring import Phase, Ring
from jitterscope.events import codec
from jitterscope.events.table import Events
from tests.collectors.cupti.double import until


def live_ring(folder):
    ring = Ring(until(lambda: next(folder.glob("*.ring"), None)))
    until(lambda: ring.state().phase != Phase.OPENING)
    return ring


def batches_of(ring, batcher=None):
    """All that is there now. Each batch passes the daemon's own checks, and the ring moves on."""
    batcher, state, batches = batcher or RingBatcher(ring, "node"), ring.state(), []
    while not batches or ring.tail < state.head:
        batch, garbled = batcher.cut(state, ring.tail, ring.garbled, ended=state.phase == Phase.CLOSED)
        batches.append(codec.decode(codec.encode(batch)))
        ring.release(batch.stop, garbled)
    return batches


def drained(folder):
    """Each ring's contents, by rank."""
    found = []
    for path in folder.glob("*.ring"):
        with Ring(path) as ring:
            batches = batches_of(ring)
            lost = {reason: count for reason, count in ring.state().lost.items() if count}
        events = Events.join([batch.events for batch in batches])
        found.append(SimpleNamespace(source=batches[0].source, batches=batches, events=events, lost=lost))
    return sorted(found, key=lambda one: one.source.key)


def column(events, name):
    values = getattr(events, name).tolist()
    return [events.names[v] if v >= 0 else None for v in values] if name in ("name", "operator") else values

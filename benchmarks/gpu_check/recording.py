"""What `jitterscope run` sent for one job. It is stored as each batch's size in 4 bytes, then the batch."""

from collections.abc import Iterator

import numpy as np

from jitterscope.events import codec
from jitterscope.events.records import Batch, Heartbeat
from jitterscope.events.source import Source
from jitterscope.events.table import NO_TIME, Events

KEPT_BYTES = 8 * 10**6


class Recording:
    """Only the first `kept_bytes` of batches are kept. The counts cover them all."""

    def __init__(self, kept_bytes: int = KEPT_BYTES) -> None:
        self.stored = bytearray()
        self.sources: set[Source] = set()
        self.heartbeats: list[Heartbeat] = []
        self.kernels = self.late = self.longest_ns = 0
        self.last_start_ns = NO_TIME
        self.step_starts_ns: dict[int, int] = {}
        self._room = kept_bytes
        self._seen: dict[str, tuple[int, int]] = {}  # by capture: the next position, and the watermark

    def add(self, body: bytes) -> None:
        batch = codec.decode(body)
        position, watermark_ns = self._seen.get(batch.capture, (0, NO_TIME))
        self._seen[batch.capture] = max(position, batch.stop), max(watermark_ns, batch.watermark_ns)
        self.sources.add(batch.source)
        self.heartbeats += [batch.heartbeat] if batch.heartbeat else []
        self._room -= 4 + len(body)
        if self._room >= 0:
            self.stored += len(body).to_bytes(4, "little") + body

        work = batch.events[batch.events.are_work & (batch.events.record >= position)]
        self.kernels += int(work.are_kernels.sum())
        self.late += int((work.start_ns < watermark_ns).sum())
        self.longest_ns = int(work.duration_ns.max(initial=self.longest_ns))
        self.last_start_ns = int(work.start_ns.max(initial=self.last_start_ns))
        steps, first = np.unique(work.step, return_index=True)
        for step, start_ns in zip(steps.tolist(), work.start_ns[first].tolist(), strict=True):
            self.step_starts_ns[step] = min(start_ns, self.step_starts_ns.get(step, start_ns))

    @property
    def dropped(self) -> int:
        return max((beat.dropped for beat in self.heartbeats), default=0)

    @property
    def stopped(self) -> str:
        return next((beat.stopped for beat in self.heartbeats if beat.stopped), "")

    def events(self) -> Events:
        return Events.join([batch.events for batch in batches(self.stored)])


def batches(stored: bytes | bytearray) -> Iterator[Batch]:
    at = 0
    while at < len(stored):
        size = int.from_bytes(stored[at : at + 4], "little")
        yield codec.decode(bytes(stored[at + 4 : at + 4 + size]))
        at += 4 + size


def named(events: Events, name: str) -> Events:
    """The rows of that name, in order of start."""
    rows = events[events.name == (events.names.index(name) if name in events.names else -1)]
    return rows[np.argsort(rows.start_ns, kind="stable")]

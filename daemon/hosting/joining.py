"""Joins a live source's small batches, as the core's cost is mostly for each call and not for each event.

What comes out is a function of the records that went in: no clock is read, and only ticks end a wait.
"""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import msgspec

from jitterscope.daemon.hosting.host import read_batch
from jitterscope.events.codec import Packed, unpack
from jitterscope.events.records import Batch, Heartbeat
from jitterscope.events.source import Source, SourceKey
from jitterscope.processors.settings import SECOND

JOIN_NS = 5 * SECOND
"""The longest that a batch waits. Each job has its own second of this period, which spreads the core's work."""
_ROW_BYTES, _BATCH_BYTES = 120, 4096
_SOURCE_BYTES = 2**20
"""About 8,000 events, past which joining gains little."""
_ALL_BYTES = 256 * 2**20
_STALL_NS = 10 * SECOND

Reread = Callable[[], bytes]
"""Gives a record as it was encoded. It may raise OSError."""


class Part(NamedTuple):
    batch: Packed
    data: bytes
    reread: Reread


class _Position(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """Where a source's last batch ended."""

    source: Source
    capture: str
    stop: int
    watermark_ns: int
    heartbeat: Heartbeat


class SavedSource(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    position: _Position
    batches: list[bytes]


class Saved(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    tick_ns: int | None = None
    sources: list[SavedSource] = []


@dataclass
class _Queue:
    position: _Position
    parts: list[Part] = field(default_factory=list)
    size_bytes: int = 0


class Joiner:
    """`add` and `tick` return groups of batches. Give each to the core, in order, as the one batch `join` makes.

    A batch waits only if it has a heartbeat and plainly continues the one before. Any other goes on at once and
    alone, after those that waited: a source's first and last, a repeat, one after a gap or a step of the clock,
    and one whose heartbeat tells of new losses, a stopped collector, or the beginning or end of a stall.
    """

    def __init__(self, saved: Saved | None = None) -> None:
        """Raises InputError if a saved batch cannot be read."""
        saved = saved or Saved()
        self._tick_ns = saved.tick_ns
        self._queues: dict[SourceKey, _Queue] = {}
        self._size_bytes = 0
        for source in saved.sources:
            queue = self._queues[source.position.source.key] = _Queue(source.position)
            for data in source.batches:
                self._hold(queue, Part(read_batch(data), data, partial(bytes, data)))

    def add(self, part: Part) -> list[list[Part]]:
        batch, key = part.batch, part.batch.source.key
        queue = self._queues.get(key)
        if batch.heartbeat is None or batch.ends_capture or batch.ends_source:
            return [*self._release(self._queues.pop(key, None)), [part]]
        position = _Position(batch.source, batch.capture, batch.stop, batch.watermark_ns, batch.heartbeat)
        if queue is None:
            self._queues[key] = _Queue(position)
            return [[part]]
        before, queue.position = queue.position, position
        if before.capture == batch.capture:  # so that the rest of a repeat is not joined to new records
            position.stop = max(before.stop, batch.stop)
        if not _continues(before, batch, batch.heartbeat) or _size_bytes(batch) >= _SOURCE_BYTES:
            return [*self._release(queue), [part]]
        self._hold(queue, part)
        is_full = queue.size_bytes >= _SOURCE_BYTES or self._size_bytes >= _ALL_BYTES
        return self._release(queue) if is_full else []

    def tick(self, now_ns: int) -> list[list[Part]]:
        """Releases the jobs whose second has come, and forgets their sources that have sent nothing."""
        before_ns, self._tick_ns = self._tick_ns, now_ns
        due = [
            before_ns is None or (before_ns - shift_ns) // JOIN_NS != (now_ns - shift_ns) // JOIN_NS
            for shift_ns in range(0, JOIN_NS, SECOND)
        ]
        groups = []
        for key, queue in list(self._queues.items()):
            if due[zlib.crc32(key[0].encode(errors="replace")) % len(due)]:
                if not queue.parts:
                    del self._queues[key]
                groups += self._release(queue)
        return groups

    def release_all(self) -> list[list[Part]]:
        queues, self._queues = self._queues, {}
        return [group for queue in queues.values() for group in self._release(queue)]

    def save(self) -> Saved:
        """From here on the waiting batches are reread from memory, as the log that held them may go."""
        for queue in self._queues.values():
            queue.parts = [part._replace(reread=partial(bytes, part.data)) for part in queue.parts]
        sources = [
            SavedSource(one.position, [part.data for part in one.parts]) for one in self._queues.values()
        ]
        return Saved(self._tick_ns, sources)

    def _hold(self, queue: _Queue, part: Part) -> None:
        if queue.parts and (names := queue.parts[-1].batch.names) == part.batch.names:
            part.batch.names = names  # one copy waits, and `unpack` need not compare them again
        queue.parts.append(part)
        queue.size_bytes += (size := _size_bytes(part.batch))
        self._size_bytes += size

    def _release(self, queue: _Queue | None) -> list[list[Part]]:
        if queue is None or not queue.parts:
            return []
        self._size_bytes -= queue.size_bytes
        parts, queue.parts, queue.size_bytes = queue.parts, [], 0
        return [parts]


def join(group: Iterable[Part]) -> Batch:
    return unpack([part.batch for part in group])


def rejoin(encoded: Iterable[bytes]) -> Batch:
    return unpack([read_batch(data) for data in encoded])


def _continues(before: _Position, batch: Packed, now: Heartbeat) -> bool:
    then = before.heartbeat
    return (
        (batch.source, batch.capture, batch.first) == (before.source, before.capture, before.stop)
        and not batch.members
        and batch.watermark_ns >= before.watermark_ns
        and 0 <= now.time_ns - then.time_ns < _STALL_NS
        and (now.dropped, now.stopped) == (then.dropped, then.stopped)
        and (now.outstanding_ns >= _STALL_NS) == (then.outstanding_ns >= _STALL_NS)
    )


def _size_bytes(batch: Packed) -> int:
    """Roughly, once unpacked. A change here would make a replay join other batches than were joined."""
    return _BATCH_BYTES + _ROW_BYTES * batch.rows + 64 * len(batch.names) + sum(map(len, batch.names))

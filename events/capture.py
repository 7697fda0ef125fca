"""A whole recording of one source, and how it is cut into batches."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import msgspec
import numpy as np

from jitterscope.events.codec import MAX_EVENTS, MAX_UNPACKED_BYTES
from jitterscope.events.kinds import Kind
from jitterscope.events.records import Batch, Members
from jitterscope.events.source import Source, SourceKey
from jitterscope.events.table import NO_TIME, Events, Ints, Mask

BATCH_EVENTS = 8192
LARGE_BATCH_EVENTS = 32_768
"""Cheaper for each event, where no limit as low as Kafka's applies to a message."""


@dataclass(frozen=True)
class Capture:
    source: Source
    id: str
    events: Events
    """In order of start, with `record` set."""
    members: Members = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        source: Source,
        id: str,
        events: Events,
        members: Members | None = None,
        unnumbered: Mask | None = None,
    ) -> Self:
        """Sorts and numbers the rows.

        A sample takes the number of the row after it, so that a capture's records are the same with and
        without its telemetry. So does an `unnumbered` row, which some numbered row must follow.
        """
        numbered = ~events.are(Kind.SAMPLE) if unnumbered is None else ~(events.are(Kind.SAMPLE) | unnumbered)
        if (events.start_ns[1:] < events.start_ns[:-1]).any():
            order = np.argsort(events.start_ns, kind="stable")
            events, numbered = events[order], numbered[order]
        record = np.zeros(len(events), np.int64)
        record[1:] = numbered[:-1]
        return cls(
            source, id, msgspec.structs.replace(events, record=record.cumsum(out=record)), members or {}
        )

    def _records_before(self, row: int) -> int:
        if row < len(self.events):
            return int(self.events.record[row])
        return int(self.events.record[-1]) + int(self.events.kind[-1] != Kind.SAMPLE) if row else 0

    def _held_back(self, row: int) -> Ints:
        """The rows before this one that belong to its record. But for samples, a record is sent whole."""
        if row >= len(self.events):
            return np.zeros(0, np.int64)
        first = int(np.searchsorted(self.events.record, self.events.record[row]))
        return first + np.flatnonzero(self.events.kind[first:row] != int(Kind.SAMPLE))

    @property
    def start_ns(self) -> int:
        return int(self.events.start_ns[0]) if len(self.events) else NO_TIME

    def batch(self, begin: int, end: int, *, last: bool = True) -> Batch:
        """The batch of rows `begin` up to `end`; `last` says that the source has no later capture."""
        events, done = self.events, end >= len(self.events)
        earlier, later = self._held_back(begin), self._held_back(end)
        rows: slice | Ints = slice(begin, end)
        if len(earlier) or len(later):
            rows = np.setdiff1d(np.append(earlier, np.arange(begin, min(end, len(events)))), later)
        return Batch(
            self.source,
            self.id,
            first=self._records_before(begin),
            stop=self._records_before(end),
            watermark_ns=NO_TIME if done else int(events.start_ns[later.min(initial=end)]),
            events=events[rows].compact(),
            ends_capture=done,
            ends_source=done and last,
            members={} if begin else self.members,
        )

    def batches(self, size: int = BATCH_EVENTS, *, last: bool = True) -> Iterator[Batch]:
        begin, total = 0, len(self.events)
        while True:
            end = min(begin + min(size, MAX_EVENTS), total)
            batch = self.batch(begin, end, last=last)
            while end - begin > 1 and _too_large(batch.events):
                end = (begin + end) // 2
                batch = self.batch(begin, end, last=last)
            yield batch
            if end == total:
                return
            begin = end


def _too_large(events: Events) -> bool:
    return len(events) > MAX_EVENTS or sum(map(len, events.names)) > MAX_UNPACKED_BYTES // 8


def batches(captures: Sequence[Capture], size: int = BATCH_EVENTS) -> Iterator[Batch]:
    """Every batch of a run. Sources advance abreast, so that stage 2 holds little while it waits."""
    by_source: dict[SourceKey, list[Capture]] = defaultdict(list)
    for capture in sorted(captures, key=lambda capture: (capture.source.key, capture.start_ns, capture.id)):
        by_source[capture.source.key].append(capture)

    def with_progress(own: list[Capture]) -> Iterator[tuple[float, Batch]]:
        total, done = max(sum(len(capture.events) for capture in own), 1), 0
        for capture in own:
            for batch in capture.batches(size, last=capture is own[-1]):
                yield done / total, batch
                done += len(batch.events)

    for _, batch in heapq.merge(*map(with_progress, by_source.values()), key=lambda pair: pair[0]):
        yield batch

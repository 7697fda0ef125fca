"""A whole recording of one source, and how it is cut into batches."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, Self

import msgspec
import numpy as np

from jitterscope.events.codec import MAX_EVENTS, MAX_UNPACKED_BYTES
from jitterscope.events.kinds import Kind
from jitterscope.events.records import Batch, Members
from jitterscope.events.source import Source, SourceKey
from jitterscope.events.table import MAX_TIME_NS, NO_TIME, Events, Ints, Mask

BATCH_EVENTS = 8192
LARGE_BATCH_EVENTS = 32_768
"""Cheaper for each event, where no limit as low as Kafka's applies to a message."""
_EVENTS_ABREAST, _LEAST_PIECE_EVENTS = 2**19, 2048
"""Rows that are read for all sources together, and for each at least, where they are not held."""


class Pieces(Protocol):
    """The rows of a capture that is too large to hold."""

    @property
    def start_ns(self) -> int: ...

    @property
    def labelled(self) -> bool:
        """Whether a row may have a communicator."""

    def __len__(self) -> int: ...

    def read(self, size: int) -> Iterator[tuple[Events, Mask, int]]:
        """About `size` rows at a time, those of them that get no record number, and a time before which no
        later row starts: MAX_TIME_NS at the end. No piece ends with a row that has no number."""


@dataclass(frozen=True)
class Capture:
    source: Source
    id: str
    rows: Events | Pieces
    members: Members = field(default_factory=dict)

    @cached_property
    def events(self) -> Events:
        """In order of start, with `record` set. It holds them all, which `pieces` and `batches` do not."""
        return Events.join(list(self.pieces()))

    def pieces(self) -> Iterator[Events]:
        if isinstance(self.rows, Events):
            yield self.rows
        else:
            yield from (batch.events for batch in self.batches(LARGE_BATCH_EVENTS))

    @property
    def labelled(self) -> bool:
        """Whether a row may have a communicator."""
        return self.rows.communicator is not None if isinstance(self.rows, Events) else self.rows.labelled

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
        if not isinstance(self.rows, Events):
            return self.rows.start_ns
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
        if not isinstance(self.rows, Events):
            yield from self._read(self.rows, size, last)
            return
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

    def _read(self, rows: Pieces, size: int, last: bool) -> Iterator[Batch]:
        """Each piece is cut as a capture of its own, and its records follow those before."""
        first, replace = 0, msgspec.structs.replace
        for events, unnumbered, until_ns in rows.read(size):
            piece = Capture.of(self.source, self.id, events, None if first else self.members, unnumbered)
            for batch in piece.batches(_even_size(len(events), size), last=last):
                if batch.ends_capture and until_ns < MAX_TIME_NS:
                    batch = replace(batch, watermark_ns=until_ns, ends_capture=False, ends_source=False)
                numbered = replace(batch.events, record=batch.events.record + first)
                yield replace(batch, first=batch.first + first, stop=batch.stop + first, events=numbered)
            first += batch.stop


def _even_size(rows: int, most: int) -> int:
    return math.ceil(rows / math.ceil(rows / most))


def _too_large(events: Events) -> bool:
    return len(events) > MAX_EVENTS or sum(map(len, events.names)) > MAX_UNPACKED_BYTES // 8


def batches(captures: Sequence[Capture], size: int = BATCH_EVENTS) -> Iterator[Batch]:
    """Every batch of a run. Sources advance abreast, so that stage 2 holds little while it waits."""
    by_source: dict[SourceKey, list[Capture]] = defaultdict(list)
    for capture in sorted(captures, key=lambda capture: (capture.source.key, capture.start_ns, capture.id)):
        by_source[capture.source.key].append(capture)
    read_size = min(size, max(_EVENTS_ABREAST // max(len(by_source), 1), _LEAST_PIECE_EVENTS))

    def with_progress(own: list[Capture]) -> Iterator[tuple[float, Batch]]:
        total, done = max(sum(len(capture.rows) for capture in own), 1), 0
        for capture in own:
            for batch in capture.batches(
                size if isinstance(capture.rows, Events) else read_size, last=capture is own[-1]
            ):
                yield done / total, batch
                done += len(batch.events)

    for _, batch in heapq.merge(*map(with_progress, by_source.values()), key=lambda pair: pair[0]):
        yield batch

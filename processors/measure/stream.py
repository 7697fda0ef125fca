"""Stage 1's work on one source: puts its rows in order, and measures them."""

from typing import Self

import msgspec
import numpy as np

from jitterscope.events.kinds import FAULT_GAUGES, Kind
from jitterscope.events.records import Heartbeat
from jitterscope.events.source import Source
from jitterscope.events.table import MAX_TIME_NS, NO_TIME, Events
from jitterscope.processors.drops import DropReason, Drops, count
from jitterscope.processors.measure.names import Names
from jitterscope.processors.measure.segmenter import Segmenter
from jitterscope.processors.measure.shapes import kernel_rows
from jitterscope.processors.measure.stall import StallWatch
from jitterscope.processors.measure.stats.backend import Backend
from jitterscope.processors.measure.stats.cells import Cells
from jitterscope.processors.measure.stats.histograms import Histograms
from jitterscope.processors.measure.stats.windows import Windows
from jitterscope.processors.measure.totals import TimeCounter
from jitterscope.processors.settings import Settings
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import Stall, Summary

MOST_WAITING_ROWS = 2**19
"""With more rows waiting, the watermark is forced forward, and rows from before it then count as late."""
_TEXT_CHARS = 2048
_RANKS_PER_WINDOW, _MOST_WINDOWS_AT_ONCE = 2048, 5


class SourceStream(Stored):
    source: Source
    windows: Windows
    capture: str = ""
    heard_ns: int = 0
    names: Names = msgspec.field(default_factory=Names)
    announced: int = 0
    counter: TimeCounter = msgspec.field(default_factory=TimeCounter)
    segmenter: Segmenter = msgspec.field(default_factory=Segmenter)
    watermark_ns: int = NO_TIME
    waiting: Events = msgspec.field(default_factory=lambda: Events.of([]))
    """Rows that start at the watermark or later."""
    stuck_watermark_ns: int = NO_TIME
    """After the clock stepped back, 0.1.0's collector repeats this watermark until the clock passes it again."""
    stalls: StallWatch = msgspec.field(default_factory=StallWatch)

    @classmethod
    def new(cls, source: Source, backend: Backend) -> Self:
        return cls(source, Windows(backend(Cells.empty())))

    def advance(
        self,
        events: Events,
        watermark_ns: int,
        heartbeat: Heartbeat | None,
        settings: Settings,
        drops: Drops,
    ) -> Summary:
        """Takes new rows. A watermark of MAX_TIME_NS ends the capture."""
        events, unnamed = self.names.reindex(events)
        count(drops, DropReason.UNNAMED, unnamed)
        rows = kernel_rows(events)
        self.counter.count(*rows[1:])
        ready = self._release(events, watermark_ns, drops)
        if len(ready):
            count(drops, DropReason.OVERRUN, self.counter.extend(ready, self.names))
        final = watermark_ns == MAX_TIME_NS
        steps = self.segmenter.feed(ready, self.source, self.names, settings, drops, final)
        stall = self._stall(events, heartbeat)
        closed: Cells | None
        if final:
            closed = self.windows.flush(rows)
            self.counter.end_capture()
            self.capture, self.watermark_ns, self.stalls = "", NO_TIME, StallWatch()
        else:
            closed = self.windows.advance(
                rows, self.watermark_ns, settings.window_ns * self._windows_at_once()
            )
        histograms = None
        if closed and len(closed.key):
            histograms = Histograms.of(closed, self.names.texts).heaviest(settings.summary_names)
        texts, operators = self._new_names(events)
        totals = self.counter.totals()
        return Summary(
            self.source,
            totals,
            self.segmenter.by,
            steps,
            histograms,
            texts,
            operators,
            self._faults(events),
            stall,
            heartbeat.stopped if heartbeat else "",
        )

    def _windows_at_once(self) -> int:
        """Large runs use longer windows: one stage 2 merges all their histograms, about half of its work."""
        return min(1 + max(self.source.world, self.source.roster) // _RANKS_PER_WINDOW, _MOST_WINDOWS_AT_ONCE)

    def _release(self, events: Events, watermark_ns: int, drops: Drops) -> Events:
        """The rows that the watermark has passed, in order of start."""
        if len(events) and events.start_ns.min() < self.watermark_ns:
            before_watermark = events.start_ns < self.watermark_ns
            late_ns = events.start_ns[before_watermark & events.are_work]
            count(drops, DropReason.LATE, len(late_ns))
            if len(late_ns):
                self.segmenter.damage(int(late_ns.min()), int(late_ns.max()))
            # Host ranges and samples are written when they end, so keep their part after the watermark.
            start_ns = np.maximum(events.start_ns, self.watermark_ns)
            moved = msgspec.structs.replace(
                events, start_ns=start_ns, duration_ns=np.maximum(events.end_ns - start_ns, 0)
            )
            events = moved[~(before_watermark & events.are_work)]
        if len(self.waiting):
            events = Events.join([self.waiting, events])
        if np.count_nonzero(events.start_ns[1:] < events.start_ns[:-1]):
            events = events[np.argsort(events.start_ns, kind="stable")]
        self.watermark_ns = max(self.watermark_ns, watermark_ns)
        passed = int(events.start_ns.searchsorted(self.watermark_ns))
        if len(events) - passed > MOST_WAITING_ROWS:
            passed = len(events) - MOST_WAITING_ROWS // 2
            self.watermark_ns = int(events.start_ns[passed])
        self.waiting = events[passed:].copy()
        return events[:passed]

    def _stall(self, events: Events, heartbeat: Heartbeat | None) -> Stall | None:
        self.stalls.note(events)
        if not heartbeat or not self.stalls.is_stalled(heartbeat):
            return None
        cutter = self.segmenter.cutter
        usual = cutter.last_step[:, : None if cutter.held and not self.segmenter.serves else 0]
        return self.stalls.stall(heartbeat, usual, [*cutter.held, self.waiting], self.names)

    def _new_names(self, events: Events) -> tuple[dict[int, str], dict[int, int]]:
        known, ids = self.announced, self.names.ids
        if known == len(ids):
            return {}, {}
        self.announced = len(ids)
        texts = dict(
            zip(ids[known:].tolist(), (text[:_TEXT_CHARS] for text in self.names.texts[known:]), strict=True)
        )
        new = np.flatnonzero(events.name >= known)
        new = new[np.unique(events.name[new], return_index=True)[1]]
        new = new[events.operator[new] >= 0]
        return texts, dict(
            zip(ids[events.name[new]].tolist(), ids[events.operator[new]].tolist(), strict=True)
        )

    def _faults(self, events: Events) -> dict[str, int]:
        faults: dict[str, int] = {}
        for gauge in FAULT_GAUGES:
            if (place := self.names.place(gauge)) >= 0:
                values = events.value[(events.name == place) & events.are(Kind.SAMPLE)][:16]
                for value in values.clip(0, 2**32).tolist():  # so that their sum can still be saved
                    count(faults, f"Xid {value}" if gauge == "xid" else gauge, 1 if gauge == "xid" else value)
        return faults

"""The history's part in the embedded daemon."""

import time
from collections.abc import Callable
from typing import Self

from jitterscope.daemon.history.entries import Entry, FindingEntry
from jitterscope.daemon.history.query import FindingsQuery
from jitterscope.daemon.history.recorder import Recorder, split
from jitterscope.daemon.history.store import History
from jitterscope.processors.core import Core
from jitterscope.processors.finding import Finding
from jitterscope.processors.measure.stats.backend import Backend, NumpyAccumulator
from jitterscope.processors.settings import Settings


class RecordedCore(Core):
    stage2: Recorder

    def save(self) -> bytes:
        return self.stage2.appended_to(super().save())

    @classmethod
    def load(cls, data: bytes, settings: Settings, backend: Backend = NumpyAccumulator) -> Self:
        core_state, own = split(data)
        core = super().load(core_state, settings, backend)
        core.stage2 = Recorder(core.stage2, own)
        return core


class HistoryWriter:
    """Holds the core's entries until the records that gave them are durable. Writing may raise OSError.

    What a crash loses of the history is given again by the replay, provided that `sync` precedes each snapshot.
    """

    def __init__(self, history: History, core_findings: Callable[[], list[Finding]]) -> None:
        self.history, self._core_findings = history, core_findings
        self.waiting: list[Entry] = []
        self._seeded_at: int | None = None
        """`times_damaged` when the history last had a chance to take in the core's findings."""

    def write(self) -> None:
        damaged = self.history.times_damaged
        try:
            self._write()
        except OSError:
            if self.history.times_damaged == damaged:
                raise
            self.write()  # to the new file

    def sync(self) -> None:
        self.write()
        self.history.sync()

    def _write(self) -> None:
        history, now_ns, seed = self.history, time.time_ns(), []
        damaged = history.times_damaged
        if damaged != self._seeded_at and not history.page(FindingsQuery(), 1).bodies:
            seed = list(map(FindingEntry, self._core_findings()))
        if self.waiting or seed:
            history.put([(entry, now_ns) for entry in (*self.waiting, *seed)])
        self.waiting, self._seeded_at = [], damaged

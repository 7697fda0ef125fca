"""One GPU's work, with its host's rows and its telemetry, as a capture."""

from collections.abc import Iterator, Sequence

import numpy as np

from jitterscope.collectors.reading.communicators import communicators_in
from jitterscope.collectors.reading.process import Process
from jitterscope.collectors.reading.table import Table
from jitterscope.collectors.reading.timeline import Category, Rows
from jitterscope.events.capture import Capture
from jitterscope.events.kinds import Kind
from jitterscope.events.source import Source
from jitterscope.events.table import OPTIONAL_COLUMNS, Events, Mask

_SHARED_COLUMNS = (
    "start_ns",
    "duration_ns",
    "name",
    "stream",
    "grid",
    "block",
    "step",
    "launch_ns",
    "operator",
)


def capture_of(source: Source, id: str, process: Process, work: Table, samples: Sequence[Events]) -> Capture:
    known = process.about.members
    used = communicators_in(work, process.vocabulary) if known else []
    members = {name: known[name] for name in used if name in known}
    pieces = _Pieces(process, work, samples)
    if work.spool:
        return Capture(source, id, pieces, members)
    ((events, unnumbered, _),) = pieces.read(len(pieces))
    return Capture.of(source, id, events, members, unnumbered)


class _Pieces:
    def __init__(self, process: Process, work: Table, samples: Sequence[Events]) -> None:
        self._vocabulary, last_ns = process.vocabulary, work.outline.last_start_ns
        # A row with no number needs one with a number after it.
        host = process.host.changed(lambda rows: rows[~self._over_gaps(rows) | (rows.start_ns < last_ns)])
        self._table, joined = Table.join(work, host), Events.join(samples)
        self._samples = joined[np.argsort(joined.start_ns, kind="stable")]
        self.start_ns = int(joined.start_ns.min(initial=self._table.outline.first_start_ns))
        self.labelled = "communicator" in work.outline.columns

    def __len__(self) -> int:
        return len(self._table) + len(self._samples)

    def read(self, size: int) -> Iterator[tuple[Events, Mask, int]]:
        waiting, begin = Rows(), 0
        for fresh, until_ns in self._table.pieces(size):
            rows = Rows.join([waiting, fresh])
            unnumbered = self._over_gaps(rows)
            cut = 0 if unnumbered.all() else len(rows) - int(unnumbered[::-1].argmin())
            if len(waiting := rows[cut:]):
                until_ns = int(waiting.start_ns[0])
            if cut:
                end = int(np.searchsorted(self._samples.start_ns, until_ns))
                samples = [self._samples[begin:end].compact()] if end > begin else []
                events = Events.join([self._as_events(rows[:cut]), *samples])
                yield events, np.append(unnumbered[:cut], np.zeros(end - begin, bool)), until_ns
                begin = end

    def _over_gaps(self, rows: Rows) -> Mask:
        """The ranges that are carried only because they lie over gaps.

        A daemon may hold this capture from release 0.1.0, which did not carry them. To number them would
        move every later row, and some would count twice.
        """
        found: Mask = rows.category == Category.RANGE.value
        if found.any():
            found[found] = self._vocabulary.kinds(rows[found]) == Kind.RANGE.value
        return found

    def _as_events(self, rows: Rows) -> Events:
        columns = {column: getattr(rows, column) for column in _SHARED_COLUMNS}
        columns |= {column: getattr(rows, column) for column in OPTIONAL_COLUMNS if column in rows.given}
        kinds = self._vocabulary.kinds(rows)
        return Events.of(self._vocabulary.texts, kind=kinds, value=rows.bytes, **columns).compact()

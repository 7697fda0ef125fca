"""Cuts a source's planned events out of its recent batches."""

import numpy as np

from jitterscope.daemon.evidence.plan import Wanted
from jitterscope.events.capture import Capture
from jitterscope.events.records import Batch, Members
from jitterscope.events.table import Events, Ints, Mask

_SHARES = (0.45, 0.4, 0.15)
"""Of the limit on events: for before the onset, for after it, and for a separate span at the detection."""


class Excerpt:
    """Takes batches from the newest to the oldest. They may repeat, and may have been cut anew."""

    def __init__(self, wanted: Wanted, most_events: int) -> None:
        self._wanted, self._most_events = wanted, most_events
        self._parts: dict[str, list[Events]] = {}
        """By capture."""
        self._members: Members = {}
        self._held = 0
        self._reached = False
        self.is_whole = False
        """Whether older batches can add nothing."""

    def add(self, batch: Batch) -> None:
        wanted, events = self._wanted, batch.events
        if batch.source.key != wanted.source.key or not len(events):
            return
        self._members |= batch.members
        inside = np.zeros(len(events), bool)
        for begin_ns, end_ns in wanted.spans:
            inside |= (events.start_ns >= begin_ns) & (events.start_ns < end_ns)
        if count := int(inside.sum()):
            self._parts.setdefault(batch.capture, []).append(events[inside].compact())
            self._held += count
        if self._held > 2 * self._most_events:
            self._reduce()
        # A sender that began again may be at the beginning, with all that we want in older batches.
        self._reached |= int(events.end_ns.max()) >= wanted.detected_ns - 2 * wanted.step_ns
        self.is_whole = self._reached and int(events.start_ns.min()) <= wanted.begin_ns

    def captures(self) -> list[Capture]:
        """One for each span of each capture, as the time between them is not idle time."""
        self._reduce()
        found = []
        for name, (events,) in self._parts.items():
            for number, (begin_ns, end_ns) in enumerate(self._wanted.spans):
                own = events[(events.start_ns >= begin_ns) & (events.start_ns < end_ns)]
                if own.are_work.any():
                    own = own[_whole_steps(own.step, own.are_work)].compact()
                    found.append(
                        Capture.of(self._wanted.source, f"{name[:200]}/{number}", own, self._members)
                    )
        return sorted(found, key=lambda capture: capture.start_ns)

    def _reduce(self) -> None:
        """Drops repeats, and past the limit those events that are furthest from the onset or the detection."""
        joined = {name: _distinct(Events.join(parts)) for name, parts in self._parts.items()}
        kept = self._nearest(
            np.concatenate([np.zeros(0, np.int64), *(one.start_ns for one in joined.values())])
        )
        ends = np.cumsum([len(one) for one in joined.values()], dtype=np.int64)
        self._parts = {
            name: [events[own].compact()]
            for (name, events), own in zip(joined.items(), np.split(kept, ends), strict=False)
        }
        self._held = int(kept.sum())

    def _nearest(self, start_ns: Ints) -> Mask:
        kept, wanted = np.ones(len(start_ns), bool), self._wanted
        if len(start_ns) > self._most_events:
            part = np.searchsorted([wanted.onset_ns, wanted.spans[0][1]], start_ns, "right")
            away_ns = np.abs(start_ns - np.where(part == 2, wanted.detected_ns, wanted.onset_ns))
            for number, share in enumerate(_SHARES):
                rows = np.flatnonzero(part == number)
                kept[rows[np.argsort(away_ns[rows], kind="stable")[int(share * self._most_events) :]]] = False
        return kept


def _distinct(events: Events) -> Events:
    """In order of start. A sample shares its record's number with another row."""
    keys = np.array([events.name, events.kind, events.record, events.start_ns], np.int64)
    order = np.lexsort(keys)
    is_new = np.ones(len(events), bool)
    is_new[1:] = np.diff(keys[:, order]).any(0)
    return events[order[is_new]]


def _whole_steps(step: Ints, are_work: Mask) -> Mask:
    """Leaves out a first marked step that the span has cut. A last one may be where the job hangs."""
    numbers, counts = np.unique(step[are_work & (step >= 0)], return_counts=True)
    is_cut = len(numbers) > 2 and counts[0] < counts[1]
    kept: Mask = step != (numbers[0] if is_cut else -2)
    return kept

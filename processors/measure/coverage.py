"""Tracks which records of a capture have arrived, so that each is counted once."""

from jitterscope.events.records import Batch
from jitterscope.events.table import Events
from jitterscope.processors.drops import DropReason, Drops, count
from jitterscope.processors.stored import Stored

MAX_HOLES = 64
_NO_EVENTS = Events.of()


class Coverage(Stored, array_like=True):
    stop: int = 0
    holes: list[tuple[int, int]] = []
    """Ranges of record numbers that were skipped. Records that arrive for them later count as late."""
    dropped: int = 0
    ended: bool = False

    def take(self, batch: Batch, drops: Drops) -> tuple[Events, Events]:
        """The batch's new rows, and those that fill a hole."""
        events = batch.events
        if batch.heartbeat and batch.heartbeat.dropped > self.dropped:
            count(drops, DropReason.DROPPED, batch.heartbeat.dropped - self.dropped)
            self.dropped = batch.heartbeat.dropped
        if batch.first > self.stop:
            count(drops, DropReason.LOST, batch.first - self.stop)
            self.holes = [*self.holes[1 - MAX_HOLES :], (self.stop, batch.first)]
        seen, self.stop = self.stop, max(self.stop, batch.stop)
        if batch.first >= seen:
            return events, _NO_EVENTS

        fills, holes, repeated = [], [], min(batch.stop, seen) - batch.first
        for begin, end in self.holes:
            low, high = max(begin, batch.first), min(end, batch.stop)
            if low < high:
                fills.append(events[(events.record >= low) & (events.record < high)])
                holes += [hole for hole in ((begin, low), (high, end)) if hole[0] < hole[1]]
                repeated -= high - low
            else:
                holes.append((begin, end))
        self.holes = holes[-MAX_HOLES:]
        count(drops, DropReason.DUPLICATE, repeated)
        return events[events.record >= seen] if batch.stop > seen else events[:0], Events.join(fills)

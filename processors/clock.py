"""Time as the core knows it: from ticks alone."""

from jitterscope.events.records import Tick
from jitterscope.processors.settings import SECOND
from jitterscope.processors.stored import Stored

LONGEST_TICK_NS = 5 * SECOND
"""A longer gap between ticks is the host's own downtime, which must not count as a source's silence."""


class Clock(Stored):
    elapsed_ns: int = 0
    tick_ns: int | None = None

    def advance(self, tick: Tick) -> None:
        if self.tick_ns is not None:
            self.elapsed_ns += min(max(tick.now_ns - self.tick_ns, 0), LONGEST_TICK_NS)
        self.tick_ns = tick.now_ns

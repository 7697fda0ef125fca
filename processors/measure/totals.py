"""Where one source's time goes: exact interval unions, carried from batch to batch."""

import msgspec
import numpy as np

from jitterscope.events.kinds import Kind
from jitterscope.events.table import MAX_TIME_NS, NO_TIME, Events, Ints
from jitterscope.processors.measure.kernel_names import copies_in
from jitterscope.processors.measure.names import Names
from jitterscope.processors.measure.sweep import UNIONS, sweep
from jitterscope.processors.stored import Stored, StoredValue

PARTS = ("compute", "comm", "copy", "input", "launch", "idle")
_MOST_LOADER_RANGES = 256


class Totals(StoredValue, frozen=True):
    """A source's figures so far. All but `breakdown` count kernels only."""

    kernels: int
    kernel_ns: int
    span_ns: int
    busy_ns: int
    compute_ns: int
    comm_ns: int
    overlap_ns: int
    breakdown: dict[str, int]


class TimeCounter(Stored):
    kernels: int = 0
    kernel_ns: int = 0
    first_ns: int = MAX_TIME_NS
    last_ns: int = NO_TIME
    unions_ns: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(UNIONS, 0))
    gaps_ns: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(PARTS[3:], 0))
    # The rest belongs to the current capture.
    frontiers_ns: dict[str, int] = {}
    now_ns: int = NO_TIME
    step: int = -1
    loader: Ints = msgspec.field(default_factory=lambda: np.zeros((2, 0), np.int64))
    previous: Ints = msgspec.field(default_factory=lambda: np.zeros((3, 0), np.int64))
    """Start, end and stream of the last compute kernel."""

    def count(self, duration_ns: Ints, end_ns: Ints) -> None:
        """Takes kernels, in any order."""
        if len(end_ns):
            self.kernels += len(end_ns)
            self.kernel_ns += int(duration_ns.sum())
            self.first_ns = min(self.first_ns, int((end_ns - duration_ns).min()))
            self.last_ns = max(self.last_ns, int(end_ns.max()))

    def extend(self, events: Events, names: Names) -> int:
        """Takes the next rows in order of start, and returns how many kernels overrun."""
        loading = events.are(Kind.LOADER).nonzero()[0]
        start_ns = events.start_ns[loading]
        loader = np.concatenate([self.loader, [start_ns, start_ns + events.duration_ns[loading]]], axis=1)
        carried_ns = [self.frontiers_ns.get(name, NO_TIME) for name in UNIONS]
        swept_ns, gaps_ns, self.step, self.previous, overrun = sweep(
            events, carried_ns, self.step, loader, self.previous, lambda name: copies_in(names.texts[name])
        )
        for name, frontier_ns, added_ns in zip(UNIONS, *swept_ns.tolist(), strict=True):
            self.frontiers_ns[name] = frontier_ns
            self.unions_ns[name] += added_ns
        for part, gap_ns in zip(PARTS[3:], gaps_ns, strict=True):
            self.gaps_ns[part] += gap_ns
        self.now_ns = int(events.start_ns[-1])
        self.loader = loader[:, loader[1] > self.frontiers_ns["working"]][:, -_MOST_LOADER_RANGES:]
        return overrun

    def end_capture(self) -> None:
        """The time until the next capture is not idle time."""
        self.frontiers_ns, self.step = {}, -1
        self.loader, self.previous = self.loader[:, :0], self.previous[:, :0]

    def totals(self) -> Totals:
        # Leave out the time after `now_ns`: later work may overlap it, and a total must never decrease.
        done = {
            name: total_ns - max(self.frontiers_ns.get(name, NO_TIME) - self.now_ns, 0)
            for name, total_ns in self.unions_ns.items()
        }
        breakdown = {
            "compute": done["computing"],
            "comm": done["running"] - done["computing"],
            "copy": done["working"] - done["running"],
            **self.gaps_ns,
        }
        span_ns = self.last_ns - self.first_ns if self.kernels else 0
        overlap_ns = done["compute"] + done["comm"] - done["busy"]
        return Totals(
            self.kernels,
            self.kernel_ns,
            span_ns,
            done["busy"],
            done["compute"],
            done["comm"],
            overlap_ns,
            breakdown,
        )


def bottleneck(breakdown: dict[str, int]) -> str:
    """The largest part other than compute, if it takes a fifth of the time.

    >>> bottleneck(dict.fromkeys(PARTS, 0) | {"compute": 80, "input": 20})
    'input'
    """
    part = max(PARTS[1:], key=lambda part: breakdown[part])
    return part if breakdown[part] * 5 >= max(sum(breakdown.values()), 1) else "compute"

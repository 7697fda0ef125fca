"""When a GPU stood idle, and which of the program's ranges were open then."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jitterscope.collectors.reading.table import Table
from jitterscope.collectors.reading.timeline import Rows, groups
from jitterscope.events.table import NO_TIME, Ints, Mask

LONG_GAP_NS = 500_000
RANGES_PER_GAP = 8


class GapFinder:
    """Takes the pieces of one GPU's work in order of start."""

    def __init__(self, least_ns: int) -> None:
        self._least_ns, self._busy_until_ns = least_ns, NO_TIME

    def before(self, work: Rows) -> tuple[Ints, Ints]:
        """The rows that end a gap of the least length or more, and when each of those gaps began."""
        reach_ns = np.maximum.accumulate(np.append(self._busy_until_ns, work.end_ns))
        idle_from_ns, self._busy_until_ns = reach_ns[:-1], int(reach_ns[-1])
        rows = np.flatnonzero((work.start_ns - idle_from_ns >= self._least_ns) & (idle_from_ns > NO_TIME))
        return rows, idle_from_ns[rows]


class Intervals(NamedTuple):
    """In order, and with no overlaps."""

    start_ns: Ints
    end_ns: Ints

    def covered_until(self, time_ns: Ints) -> Ints:
        """How much of them lies before each time."""
        begun = np.searchsorted(self.start_ns, time_ns, "right")
        lengths_ns = np.cumsum(np.append(0, self.end_ns - self.start_ns))
        covered_ns: Ints = lengths_ns[begun] - (
            np.maximum(np.append(NO_TIME, self.end_ns)[begun], time_ns) - time_ns
        )
        return covered_ns


def over_long_gaps(
    ranges: Table, eligible: Callable[[Rows], Mask], work: Table
) -> Iterator[tuple[Rows, Mask]]:
    """Each piece of the ranges, and those of its eligible rows that hold LONG_GAP_NS or more of one GPU's long gaps.

    There are at most RANGES_PER_GAP for each gap: those that are idle for most of their time.
    """

    def long(rows: Rows) -> Mask:
        return (rows.duration_ns >= LONG_GAP_NS) & eligible(rows)

    gaps = _long_gaps(work) if any(long(rows).any() for rows in ranges) else []
    chosen = np.unique(np.concatenate([np.zeros(0, np.int64), *(_idlest(ranges, long, own) for own in gaps)]))
    done = 0
    for rows in ranges:
        found = np.zeros(len(rows), bool)
        found[chosen[slice(*np.searchsorted(chosen, [done, done + len(rows)]))] - done] = True
        done += len(rows)
        yield rows, found


def _long_gaps(work: Table) -> list[Intervals]:
    """For each GPU that has any."""
    edges: dict[int, list[Ints]] = defaultdict(list)
    finders: dict[int, GapFinder] = defaultdict(lambda: GapFinder(LONG_GAP_NS))
    for rows in work:
        for gpu, own in groups(rows.gpu):
            mine = rows.only("start_ns", "duration_ns")[own]
            at, begin_ns = finders[gpu].before(mine)
            if len(at):
                edges[gpu].append(np.array([begin_ns, mine.start_ns[at]]))
    return [Intervals(*np.concatenate(own, axis=1)) for own in edges.values()]


def _idlest(ranges: Table, wanted: Callable[[Rows], Mask], gaps: Intervals) -> Ints:
    """By their places in the table."""
    places, ratios, done = [], [], 0
    for rows in ranges:
        own = np.flatnonzero(wanted(rows))
        idle_ns = gaps.covered_until(rows.end_ns[own]) - gaps.covered_until(rows.start_ns[own])
        over = idle_ns >= LONG_GAP_NS
        places.append(own[over] + done)
        ratios.append(rows.duration_ns[own[over]] / idle_ns[over])
        done += len(rows)
    idlest_first = np.argsort(np.concatenate(ratios), kind="stable")
    return np.concatenate(places)[idlest_first[: RANGES_PER_GAP * len(gaps.start_ns)]]

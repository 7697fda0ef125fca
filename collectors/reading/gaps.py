"""When a GPU stood idle, and which of the program's ranges were open then."""

from collections import defaultdict
from collections.abc import Callable, Iterator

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


class _LongGaps:
    """Those of one GPU."""

    def __init__(self, edges: list[Ints]) -> None:
        self._begins, self._ends = np.concatenate(edges, axis=1)
        self._sums = np.cumsum(self._ends - self._begins)

    def __len__(self) -> int:
        return len(self._begins)

    def idle_before(self, time_ns: Ints) -> Ints:
        gap = np.maximum(np.searchsorted(self._begins, time_ns, "right") - 1, 0)
        idle_ns: Ints = self._sums[gap] - (self._ends[gap] - time_ns.clip(self._begins[gap], self._ends[gap]))
        return idle_ns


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


def _long_gaps(work: Table) -> list[_LongGaps]:
    """For each GPU that has any."""
    edges: dict[int, list[Ints]] = defaultdict(list)
    finders: dict[int, GapFinder] = defaultdict(lambda: GapFinder(LONG_GAP_NS))
    for rows in work:
        for gpu, own in groups(rows.gpu):
            mine = rows.only("start_ns", "duration_ns")[own]
            at, begin_ns = finders[gpu].before(mine)
            if len(at):
                edges[gpu].append(np.array([begin_ns, mine.start_ns[at]]))
    return [*map(_LongGaps, edges.values())]


def _idlest(ranges: Table, wanted: Callable[[Rows], Mask], gaps: _LongGaps) -> Ints:
    """By their places in the table."""
    places, ratios, done = [], [], 0
    for rows in ranges:
        own = np.flatnonzero(wanted(rows))
        idle_ns = gaps.idle_before(rows.end_ns[own]) - gaps.idle_before(rows.start_ns[own])
        over = idle_ns >= LONG_GAP_NS
        places.append(own[over] + done)
        ratios.append(rows.duration_ns[own[over]] / idle_ns[over])
        done += len(rows)
    return np.concatenate(places)[
        np.argsort(np.concatenate(ratios), kind="stable")[: RANGES_PER_GAP * len(gaps)]
    ]

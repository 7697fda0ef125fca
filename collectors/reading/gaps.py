"""Which of the program's ranges were open while a GPU stood idle."""

import numpy as np

from jitterscope.collectors.reading.timeline import Rows, groups
from jitterscope.events.table import Ints, Mask

LONG_GAP_NS = 500_000
RANGES_PER_GAP = 8


def over_long_gaps(ranges: Rows, work: Rows) -> Mask:
    """The ranges that hold LONG_GAP_NS or more of one GPU's long gaps.

    There are at most RANGES_PER_GAP for each gap: those that are idle for most of their time.
    """
    found = np.zeros(len(ranges), bool)
    rows = np.flatnonzero(ranges.duration_ns >= LONG_GAP_NS)
    start_ns, duration_ns = ranges.start_ns[rows], ranges.duration_ns[rows]
    for _, own in groups(work.gpu) if len(rows) else ():
        begins, ends = _long_gaps(work.start_ns[own], work.duration_ns[own])
        if len(begins):
            idle_ns = _idle_before(start_ns + duration_ns, begins, ends) - _idle_before(
                start_ns, begins, ends
            )
            over = np.flatnonzero(idle_ns >= LONG_GAP_NS)
            idlest = np.argsort(duration_ns[over] / idle_ns[over], kind="stable")
            found[rows[over[idlest[: RANGES_PER_GAP * len(begins)]]]] = True
    return found


def _long_gaps(start_ns: Ints, duration_ns: Ints) -> tuple[Ints, Ints]:
    if (start_ns[1:] < start_ns[:-1]).any():
        order = np.argsort(start_ns, kind="stable")
        start_ns, duration_ns = start_ns[order], duration_ns[order]
    busy_until = np.maximum.accumulate(start_ns + duration_ns)[:-1]
    long = start_ns[1:] - busy_until >= LONG_GAP_NS
    return busy_until[long], start_ns[1:][long]


def _idle_before(time_ns: Ints, begins: Ints, ends: Ints) -> Ints:
    gap = np.maximum(np.searchsorted(begins, time_ns, "right") - 1, 0)
    idle_ns: Ints = np.cumsum(ends - begins)[gap] - (ends[gap] - time_ns.clip(begins[gap], ends[gap]))
    return idle_ns

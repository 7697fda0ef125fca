"""Unions of intervals that are in order of start."""

import numpy as np

from jitterscope.events.table import Ints, Mask

_OVERRUN_NS = 1_000_000


def frontiers(end_ns: Ints, carried_ns: int) -> Ints:
    """The latest end before each interval, and then after the last."""
    latest_ns = np.empty(len(end_ns) + 1, np.int64)
    latest_ns[0], latest_ns[1:] = carried_ns, end_ns
    return np.maximum.accumulate(latest_ns, out=latest_ns)


def advances(start_ns: Ints, frontier_ns: Ints) -> Ints:
    """The time that each interval adds to the union.

    >>> advances(np.array([0, 5, 20]), frontiers(np.array([10, 12, 21]), 0)).tolist()
    [10, 2, 1]
    """
    return np.maximum(frontier_ns[1:] - np.maximum(frontier_ns[:-1], start_ns), 0)


def covered(start_ns: Ints, end_ns: Ints, begin_ns: Ints, until_ns: Ints) -> Ints:
    """How much of each span from `begin_ns` to `until_ns` lies in the union. The spans are in order too.

    >>> covered(np.array([0, 20]), np.array([10, 30]), np.array([5, 12]), np.array([25, 15])).tolist()
    [10, 0]
    """
    covered_ns = np.zeros(len(begin_ns), np.int64)
    if not len(start_ns):
        return covered_ns
    frontier_ns = frontiers(end_ns, int(start_ns[0]))
    total_ns = np.concatenate([[0], np.cumsum(advances(start_ns, frontier_ns))])

    def before(time_ns: Ints) -> Ints:
        started = np.searchsorted(start_ns, time_ns)
        so_far_ns: Ints = total_ns[started] - np.maximum(frontier_ns[started] - time_ns, 0) * (started > 0)
        return so_far_ns

    # The intervals are usually few, so only the spans that they touch are computed.
    stop = begin_ns.searchsorted(frontier_ns[1:])
    first = np.maximum(until_ns.searchsorted(start_ns, "right"), frontiers(stop, 0)[:-1])
    sizes = np.maximum(stop - first, 0)
    rows = np.arange(sizes.sum()) + (first - sizes.cumsum() + sizes).repeat(sizes)
    covered_ns[rows] = before(until_ns[rows]) - before(begin_ns[rows])
    return covered_ns


def overruns(start_ns: Ints, end_ns: Ints, stream: Ints) -> Mask:
    """For all kernels but the last: does most of it lie after the next one began on its stream?

    Profilers sometimes write corrupt records of this form, with durations of seconds.
    """
    beyond_ns = end_ns[:-1] - start_ns[1:]
    found: Mask = beyond_ns > _OVERRUN_NS
    if found.any():
        found &= (stream[:-1] == stream[1:]) & (stream[1:] >= 0)
        # A kernel that started early to wait for its predecessor ends after it, so that pair is valid.
        found &= (beyond_ns > (end_ns - start_ns)[:-1] // 2) & (end_ns[:-1] > end_ns[1:])
    return found

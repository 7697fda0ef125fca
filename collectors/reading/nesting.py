"""Which range lies inside which, with no Python per range."""

import numpy as np

from jitterscope.collectors.reading.timeline import Rows, groups
from jitterscope.events.table import Ints


def enclosing(reach: Ints) -> Ints:
    """For each row, the nearest earlier one that reaches as far or further; -1 if there is none.

    >>> enclosing(np.array([9, 4, 3, 8, 12])).tolist()
    [-1, 0, 1, 0, -1]
    """
    parent = np.arange(-1, len(reach) - 1)
    parent[1:][reach[1:] > np.maximum.accumulate(reach)[:-1]] = -1
    rows = np.flatnonzero(parent >= 0)
    while len(rows := rows[reach[parent[rows]] < reach[rows]]):
        parent[rows] = parent[parent[rows]]
    return parent


def innermost(ranges: Rows, thread: Ints, time_ns: Ints) -> Ints:
    """The row of the innermost range that is open on each thread at each time, or -1."""
    found, end_ns = np.full(len(time_ns), -1), ranges.end_ns
    asked = dict(groups(thread))
    for key, own in groups(ranges.thread):
        if key not in asked:
            continue
        queries = np.arange(len(time_ns))[asked[key]]
        queries = queries[np.argsort(time_ns[queries], kind="stable")]
        start, end = ranges.start_ns[own], end_ns[own]
        # A stretch of time at once, as the working arrays would outweigh a large trace itself.
        for block in np.array_split(queries, min(len(queries) // 2**16 + 1, 16)):
            times = time_ns[block]
            rows = np.flatnonzero((start <= times[-1]) & (end > times[0]))
            rows = rows[np.lexsort((-end[rows], start[rows]))]
            places = np.append(rows if isinstance(own, slice) else own[rows], -1)
            found[block] = places[_open_at(start[rows], end[rows], times)]
    return found


def innermost_over(ranges: Rows, thread: Ints, start_ns: Ints, end_ns: Ints) -> Ints:
    """The row of the innermost range that is open on each thread for half of each span or more, or -1."""
    found, asked = np.full(len(thread), -1), dict(groups(thread))
    for key, own in groups(ranges.thread):
        if key not in asked:
            continue
        rows = np.arange(len(ranges))[own]
        rows = rows[np.lexsort((-ranges.duration_ns[rows], ranges.start_ns[rows]))]
        start, end = ranges.start_ns[rows], ranges.start_ns[rows] + ranges.duration_ns[rows]
        begin, length = start_ns[asked[key]], (end_ns - start_ns)[asked[key]]
        parent, best = enclosing(end), _open_at(start, end, begin + length // 2)
        spans = np.arange(len(best))
        while len(spans := spans[best[spans] >= 0]):
            held = np.minimum(end[best[spans]] - begin[spans], length[spans])
            held -= np.maximum(start[best[spans]] - begin[spans], 0)
            spans = spans[2 * held < length[spans]]
            best[spans] = parent[best[spans]]
        found[asked[key]] = np.append(rows, -1)[best]
    return found


def _open_at(start_ns: Ints, end_ns: Ints, time_ns: Ints) -> Ints:
    parent, best = enclosing(end_ns), np.searchsorted(start_ns, time_ns, "right") - 1
    rows = np.flatnonzero(best >= 0)
    while len(rows := rows[(best[rows] >= 0) & (end_ns[best[rows]] <= time_ns[rows])]):
        best[rows] = parent[best[rows]]
    return best

"""Finds the named host range that the GPU waited for in a step's longest gap."""

import numpy as np

from jitterscope.events.table import Events, Floats, Ints
from jitterscope.processors.summary import StepField

_MOST_NESTED = 8


def range_over_gap(ranges: Events, figures: Floats, cut_ns: Ints, name_ids: Ints) -> Floats:
    """For each step, RANGE_GAP and RANGE.

    The range must cover half of the gap, and end within it. One that goes on, such as `forward`, only says
    where in the step the gap was. Of several, the shortest is named.
    """
    gap_ns = figures[:, StepField.TOP_GAP].astype(np.int64)
    until_ns = cut_ns[:-1] + figures[:, StepField.TOP_GAP_END].astype(np.int64)
    # A range may launch the kernel that ends the gap, and return just after.
    slack_ns = gap_ns // 20
    long = np.flatnonzero(2 * ranges.duration_ns >= max(gap_ns.min(), 1))
    if not len(long):
        return np.array([[0, np.nan]])
    order = long[np.argsort(ranges.end_ns[long], kind="stable")]
    end_ns = ranges.end_ns[order]
    first = end_ns.searchsorted(until_ns - gap_ns // 2)
    stop = end_ns.searchsorted(until_ns + slack_ns, "right")
    found = np.tile([0, np.nan], (len(gap_ns), 1))
    for step in np.flatnonzero(stop > first).tolist():
        rows = order[first[step] : stop[step]]
        rows = rows[np.argsort(ranges.start_ns[rows], kind="stable")[:_MOST_NESTED]]
        begin_ns = np.maximum(ranges.start_ns[rows], until_ns[step] - gap_ns[step])
        under_ns = np.minimum(ranges.start_ns[rows] + ranges.duration_ns[rows], until_ns[step]) - begin_ns
        # A range as long as the step marks the step itself, and so explains no gap.
        fit = (2 * under_ns >= gap_ns[step]) & (
            ranges.duration_ns[rows] < 0.95 * figures[step, StepField.TIME]
        )
        if fit.any():
            best = np.flatnonzero(fit)[ranges.duration_ns[rows[fit]].argmin()]
            found[step] = under_ns[best], name_ids[ranges.name[rows[best]]]
    return found

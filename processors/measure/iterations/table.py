"""Measures each of a server's iterations."""

from enum import IntEnum

import numpy as np

from jitterscope.events.kinds import Kind
from jitterscope.events.table import NO_TIME, Events, Floats, Ints
from jitterscope.processors.measure.intervals import frontiers
from jitterscope.processors.measure.iterations.layout import Layout

_PAUSE_NS = 10_000_000
"""No launch takes so long, even with no CUDA graph."""


class IterationField(IntEnum):
    SIZE = 0
    CONTEXT = 1
    """-1 unless it was declared, as is PREFILL."""
    PREFILL = 2
    KERNELS = 3
    LEAD = 4
    """The idle time since the last kernel of the iteration before."""
    BUSY = 5
    """From its first work to its last."""
    GAPS = 6
    PAUSES = 7
    """The gaps inside it that are too long to be launches."""


def measure_iterations(work: Events, starts: Ints, layout: Layout, frontier_ns: int) -> tuple[Floats, int]:
    """A row for each iteration of `work`, and when their last kernel ended. The first begins at row 0."""
    table, field = np.zeros((len(starts), len(IterationField))), IterationField
    # Copies follow the traffic, and may run between iterations or beside them, so they count as idle time.
    kernel = ~work.are(Kind.COPY)
    end_ns = np.where(kernel, work.end_ns, NO_TIME)
    frontier = frontiers(end_ns, frontier_ns if frontier_ns != NO_TIME else int(work.start_ns[0]))
    gap_ns = np.maximum(work.start_ns - frontier[:-1], 0) * kernel
    first = np.flatnonzero(np.append(kernel, True))
    first = np.minimum(first[first.searchsorted(starts)], np.append(starts[1:], len(work)) - 1)
    table[:, field.LEAD], gap_ns[first] = gap_ns[first], 0
    table[:, field.BUSY] = np.maximum(
        frontier[np.append(starts[1:], len(work))] - np.maximum(work.start_ns[first], frontier[starts]), 0
    )
    table[:, field.PAUSES] = np.add.reduceat(gap_ns * (gap_ns > _PAUSE_NS), starts)
    table[:, field.GAPS] = np.add.reduceat(gap_ns, starts) - table[:, field.PAUSES]
    table[:, field.SIZE] = layout.sizes(work, starts)
    table[:, field.KERNELS] = np.add.reduceat(kernel, starts, dtype=int)
    for column, declared in ((field.CONTEXT, work.context), (field.PREFILL, work.prefill)):
        table[:, column] = -1 if declared is None else np.maximum.reduceat(declared, starts)
    return table, int(frontier[-1])


def time_by_name(work: Events, starts: Ints, column: Ints, columns: int) -> Floats:
    """For each iteration, each column's time. Communication counts as its shortest instance each time, as the
    rest of its duration is a wait for other ranks."""
    cell = np.arange(len(starts)).repeat(np.diff(starts, append=len(work))) * columns + column
    total_ns = np.bincount(cell, work.duration_ns * ~work.are(Kind.COPY), len(starts) * columns).astype(float)
    if len(comm := np.flatnonzero(work.are(Kind.COLLECTIVE, Kind.P2P))):
        least_ns = np.full(len(total_ns), np.inf)
        np.minimum.at(least_ns, cell[comm], work.duration_ns[comm].astype(float))
        counts = np.bincount(cell[comm], minlength=len(total_ns))
        total_ns[counts > 0] = least_ns[counts > 0] * counts[counts > 0]
    return total_ns.reshape(len(starts), columns)

"""Splits each step's time into work, waits for communication, and the kinds of gap."""

import numpy as np

from jitterscope.compiled import compiled
from jitterscope.events.kinds import Kind
from jitterscope.events.table import NO_TIME, Events, Floats, Ints, Mask
from jitterscope.processors.measure.intervals import advances, covered, frontiers, overruns
from jitterscope.processors.summary import StepField

_SLACK_NS = 10_000
"""How far the timestamps of two dependent events may disagree."""
_LONG_NS = 1_000_000


@compiled
def split_time(
    events: Events, cuts: Ints, context: Events, frontier_ns: int, name_ids: Ints
) -> tuple[Floats, Ints, Mask, int]:
    """The figures of time for the steps between `cuts`, with NaN for the others.

    `context` has the communication and host ranges that may touch them, and `frontier_ns` is when the work
    before them ended. Also returns each step's end, whether it has a corrupt record, and the next frontier.
    """
    figures = np.full((len(cuts) - 1, len(StepField)), np.nan)
    own = events.are(Kind.COMPUTE, Kind.COPY, Kind.GRAPH)
    duration_ns = events.duration_ns * own
    own[cuts] = True  # a cut splits the gap that it lies in, whatever its kind
    rows = np.flatnonzero(own)
    first = np.searchsorted(rows, cuts)
    sizes = np.diff(first)
    start_ns, kind, stream = events.start_ns[rows], events.kind[rows], events.stream[rows].astype(np.int64)
    cut_ns = start_ns[first]
    end_ns = start_ns + duration_ns[rows]

    def by_step(values: Ints | Mask) -> Ints:
        return np.add.reduceat(values[: first[-1]], first[:-1], dtype=np.int64)

    computing = (kind == Kind.COMPUTE) | (kind == Kind.GRAPH)
    corrupt = by_step(overruns(start_ns, end_ns, np.where(kind == Kind.COMPUTE, stream, -1))) > 0
    end_ns[:-1] = np.minimum(end_ns[:-1], cut_ns[1:].repeat(sizes))
    frontier = frontiers(end_ns, int(start_ns[0]) if frontier_ns == NO_TIME else frontier_ns)
    idle_from_ns = frontier[:-1]
    gap_ns = np.maximum(start_ns - idle_from_ns, 0)
    if frontier_ns == NO_TIME:
        # The gap before a capture's first step is unknown, so assume that it equals the next step's.
        idle_from_ns[0] -= gap_ns[first[1]]
        gap_ns[0] = gap_ns[first[1]]
    same_stream = np.zeros(len(rows), bool)
    same_stream[1:] = computing[1:] & computing[:-1] & (stream[1:] == stream[:-1]) & (stream[1:] >= 0)
    same_stream[first] = False
    gap_ns -= _waits(context, idle_from_ns, gap_ns, same_stream)

    lead_ns = gap_ns[first]
    figures[:, StepField.PERIOD] = np.diff(cut_ns)
    figures[:, StepField.TIME] = np.diff(cut_ns - lead_ns)
    figures[:, StepField.KERNELS] = by_step(computing)
    compute_frontier = frontiers(np.where(computing, end_ns, start_ns), int(start_ns[0]))
    figures[:, StepField.COMPUTE] = by_step(advances(start_ns, compute_frontier))
    working_ns = by_step(advances(start_ns, frontier))
    figures[:, StepField.COPY] = working_ns - figures[:, StepField.COMPUTE]
    figures[:, StepField.WAIT] = figures[:, StepField.TIME] - working_ns - by_step(gap_ns)

    def gap_under(host: Kind) -> Ints:
        ranges = context.are(host)
        return covered(context.start_ns[ranges], context.end_ns[ranges], start_ns - gap_ns, start_ns)

    allocating_ns = gap_under(Kind.ALLOCATOR)
    loading_ns = np.minimum(gap_under(Kind.LOADER), gap_ns - allocating_ns)
    gap_ns, loading_ns = (gap_ns - allocating_ns)[:-1], loading_ns[:-1]
    all_ns = by_step(gap_ns)
    least_long_ns = np.minimum(0.3 * all_ns, np.maximum(10 * all_ns / sizes, _LONG_NS))
    long = (gap_ns > least_long_ns.repeat(sizes)) | (2 * loading_ns > gap_ns)
    figures[:, StepField.ALLOCATOR_GAPS] = by_step(allocating_ns)
    figures[:, StepField.LOADER_GAPS] = by_step(loading_ns)
    figures[:, StepField.LONG_GAPS] = by_step(gap_ns * long)
    figures[:, StepField.SHORT_GAPS] = all_ns - figures[:, StepField.LONG_GAPS]
    launch_ns = events.launch_ns[rows[:-1]]
    known = launch_ns != NO_TIME
    # A launch takes some microseconds to reach the GPU, so one made just before the gap is not queued yet.
    queued_ns = (gap_ns - loading_ns) * (known & (launch_ns < idle_from_ns[:-1] - 3 * _SLACK_NS))
    figures[:, StepField.QUEUED_GAPS] = np.where(by_step(known), by_step(queued_ns), np.nan)
    figures[:, StepField.QUEUED_LONG_GAPS] = by_step(queued_ns * long)

    top_ns = np.maximum.reduceat(gap_ns, first[:-1])
    tops = np.flatnonzero(gap_ns == top_ns.repeat(sizes))
    top = tops[np.searchsorted(tops, first[:-1])]
    operator = events.operator[rows[top]]
    figures[:, StepField.TOP_GAP] = top_ns
    figures[:, StepField.TOP_GAP_END] = start_ns[top] - cut_ns[:-1]
    figures[:, StepField.TOP_GAP_PLACE] = (top - first[:-1]) / sizes
    figures[:, StepField.TOP_GAP_BEFORE] = name_ids[np.where(operator < 0, events.name[rows[top]], operator)]
    return figures, (cut_ns - lead_ns)[1:], corrupt, int(idle_from_ns[-1])


def _waits(context: Events, idle_from_ns: Ints, gap_ns: Ints, same_stream: Mask) -> Ints:
    """The part of each gap that was a wait for communication.

    Where two kernels follow each other on one stream while communication runs on past them both, the gap
    between them was no wait for it. Anywhere else, a gap under communication counts as a wait.
    """
    waits_ns = np.zeros(len(gap_ns), np.int64)
    comm = context[context.are_kernels]
    if len(comm):
        ends_ns = np.sort(comm.end_ns)
        # Of the many short gaps, only the last that begins before a collective's end can have waited for it.
        may_wait = ~same_stream | (gap_ns > _LONG_NS)
        may_wait[np.maximum(np.searchsorted(idle_from_ns, ends_ns) - 1, 0)] = True
        may_wait[np.maximum(np.searchsorted(idle_from_ns, ends_ns - _SLACK_NS) - 1, 0)] = True
        rows = np.flatnonzero(may_wait & (gap_ns > 0))
        begin_ns = idle_from_ns[rows]
        until_ns = begin_ns + gap_ns[rows]
        ended = np.searchsorted(
            ends_ns, until_ns + _SLACK_NS + (gap_ns[rows] > _LONG_NS) * gap_ns[rows] // 20, side="right"
        )
        last_end_ns = np.clip(np.concatenate([[NO_TIME], ends_ns])[ended], begin_ns, until_ns)
        waits_ns[rows] = covered(
            comm.start_ns, comm.end_ns, begin_ns, np.where(same_stream[rows], last_end_ns, until_ns)
        )
    return waits_ns

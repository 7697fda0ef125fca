"""Turns the events between cuts into the figures of each step."""

import msgspec
import numpy as np

from jitterscope.compiled import compiled
from jitterscope.events.kinds import Kind
from jitterscope.events.table import NO_TIME, Events, Ints, Mask, Singles
from jitterscope.processors.measure.names import Names
from jitterscope.processors.measure.shapes import NAME_SHIFT, SIZE_MASK, shapes
from jitterscope.processors.measure.steps.gaps import split_time
from jitterscope.processors.measure.steps.gauges import GAUGE_FIGURES, read_gauges
from jitterscope.processors.measure.steps.ranges import range_over_gap
from jitterscope.processors.measure.steps.transfers import measure_transfers, sends
from jitterscope.processors.measure.stretches import stretch_sizes, stretch_starts
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import NO_TRANSFERS, Series, StepField, Steps

MOST_SHAPES = 1024
"""A step reports no more than its heaviest shapes."""
_MOST_CARRIED = 1024
_STEP_SHIFT = NAME_SHIFT + 16
_RANGE_FIGURES = np.array([StepField.RANGE_GAP, StepField.RANGE])
_COMM_FIGURES = np.array([StepField.COLLECTIVE, StepField.COMM, StepField.COMM_BYTES])


class Meter(Stored):
    """Measures steps, and keeps the events that continue past the last cut for the next call."""

    frontier_ns: int = NO_TIME
    context: Events = msgspec.field(default_factory=lambda: Events.of([]))
    """Communication and host ranges that had not ended, and each gauge's last sample."""

    def measure(
        self, events: Events, cuts: Ints, number: Ints, series: Series, names: Names, rank: int
    ) -> tuple[Steps, Mask]:
        """The steps between `cuts`, and which are corrupt. `events` runs from the first cut to the last."""
        inside = events[:-1]
        context_rows = (~inside.are(Kind.COMPUTE, Kind.COPY, Kind.GRAPH)).nonzero()[0]
        new = inside[context_rows]
        context = Events.join([self.context, new])
        figures, end_ns, corrupt, self.frontier_ns = split_time(
            events, cuts, context, self.frontier_ns, names.ids
        )
        comm = new.are_kernels.nonzero()[0]
        figures[:, _COMM_FIGURES] = _communication(new, context_rows.searchsorted(cuts)) if len(comm) else 0
        for field, declared in ((StepField.TOKENS, inside.tokens), (StepField.CONTEXT, inside.context)):
            if declared is not None:
                most = np.maximum.reduceat(
                    np.where(inside.are_work, declared, -1), np.minimum(cuts[:-1], len(inside) - 1)
                )
                figures[:, field] = np.where(most >= 0, most, np.nan)
        cut_ns, sampled = events.start_ns[cuts], context.are(Kind.SAMPLE)
        kept = ~sampled & (context.end_ns > self.frontier_ns)
        if np.count_nonzero(ranges := context.are(Kind.RANGE)):
            figures[:, _RANGE_FIGURES] = range_over_gap(context[ranges], figures, cut_ns, names.ids)
        if np.count_nonzero(sampled):
            figures[:, GAUGE_FIGURES], latest = read_gauges(context, cut_ns, names)
            kept |= latest
        self.context = context[kept.nonzero()[0][-_MOST_CARRIED:]]
        transfers = NO_TRANSFERS
        if len(comm):
            transfers = measure_transfers(
                new[comm], cuts.searchsorted(context_rows[comm], "right") - 1, rank, names.ids
            )
            if new.are(Kind.P2P).any():
                figures[:, [StepField.SENDS, StepField.BEFORE_SENDS]] = sends(inside, cuts)
        by_shape = _by_shape(inside, cuts, names)
        return Steps(series, number, cut_ns[:-1], end_ns, figures, *by_shape, None, transfers), corrupt


def _communication(events: Events, cuts: Ints) -> Ints:
    """A row of the _COMM_FIGURES for each step."""
    comm, sums = events.are_kernels, np.zeros((len(events) + 1, 3), np.int64)
    sums[1:, 0] = events.duration_ns * events.are(Kind.COLLECTIVE)
    sums[1:, 1], sums[1:, 2] = events.duration_ns * comm, events.value * comm
    before: Ints = sums.cumsum(0)[cuts]
    return before[1:] - before[:-1]


@compiled
def sum_shapes(events: Events, cuts: Ints) -> Ints:
    """Three rows, in order of the first: step << _STEP_SHIFT | shape, the count, and the time."""
    key = np.arange(len(cuts) - 1).repeat(np.diff(cuts)) << _STEP_SHIFT | shapes(events)
    rows = np.flatnonzero(events.are_kernels | events.are(Kind.GRAPH))
    rows = rows[np.argsort(key[rows])]
    first = stretch_starts(key[rows])
    return np.array(
        [key[rows[first]], stretch_sizes(first, len(rows)), np.add.reduceat(events.duration_ns[rows], first)]
    )


def _by_shape(events: Events, cuts: Ints, names: Names) -> tuple[Ints, Ints, Singles, Singles]:
    key, count, total_ns = sum_shapes(events, cuts)
    step, steps = key >> _STEP_SHIFT, np.arange(len(cuts))
    shape = names.ids[key >> NAME_SHIFT & 0xFFFF] << NAME_SHIFT | key & SIZE_MASK
    offsets = step.searchsorted(steps)
    if len(key) > MOST_SHAPES and np.diff(offsets).max() > MOST_SHAPES:
        order = np.lexsort((shape, -total_ns, step))
        order = order[np.arange(len(order)) - offsets[step] < MOST_SHAPES]
        shape, total_ns, count = shape[order], total_ns[order], count[order]
        offsets = step[order].searchsorted(steps)
    return offsets, shape, total_ns.astype(np.float32), count.astype(np.float32)

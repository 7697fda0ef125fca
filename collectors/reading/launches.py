"""Ties GPU work to the call, the operator and the step that launched it."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from jitterscope.collectors.reading.marks import StepMarks
from jitterscope.collectors.reading.nesting import innermost
from jitterscope.collectors.reading.table import Table
from jitterscope.collectors.reading.timeline import Rows, groups
from jitterscope.events.engine_marks import DeclaredWork
from jitterscope.events.table import NO_TIME, Ints, Mask


class Launches:
    """For each row of some work: whether its call is `known`, and that call's `start_ns` and `thread`."""

    def __init__(self, work: Rows, calls: Table, ranges: Table) -> None:
        near = calls.with_correlation(work.correlation)
        call = launching_calls(work, near)
        self.known: Mask = call >= 0
        self.ranges = ranges.open_at(near.start_ns[call[self.known]])
        """Those around the calls, and perhaps others."""
        self._calls, self._call = near, call

    @cached_property
    def start_ns(self) -> Ints:
        return np.append(self._calls.start_ns, NO_TIME)[self._call]

    @cached_property
    def thread(self) -> Ints:
        return np.append(self._calls.thread, 0)[self._call]

    def inside(self, ranges: Rows, wanted: Mask) -> tuple[Ints, Rows]:
        """The wanted rows of the work that were launched in one of these ranges, and the innermost for each."""
        rows = np.flatnonzero(wanted & self.known)
        around = innermost(ranges, self.thread[rows], self.start_ns[rows])
        return rows[around >= 0], ranges[around[around >= 0]]

    def label(self, work: Rows, communicates: Mask) -> None:
        """Gives communication kernels with no communicator that of the range that launched them."""
        labelled = self.ranges[self.ranges.communicator >= 0]
        rows, around = self.inside(labelled, communicates & (work.communicator < 0))
        for column in ("communicator", "peer", "bytes") if len(rows) else ():
            values = getattr(work, column).copy()
            values[rows] = getattr(around, column)
            work.set(**{column: values})


class Linker:
    """Takes the pieces of a process's work in order of start."""

    def __init__(self, work: Iterable[Rows], calls: Table, ranges: Table, marks: StepMarks) -> None:
        """It reads `work` only if there are calls."""
        self.calls, self._ranges, self._marks = calls, ranges, marks
        self._any_launch = bool(calls) and any(
            np.isin(
                rows.correlation[rows.correlation > 0], calls.with_correlation(rows.correlation).correlation
            ).any()
            for rows in work
        )
        self._last_steps: dict[int, int] = {}
        """By GPU and stream."""

    def link(self, work: Rows) -> Launches:
        """Sets `launch_ns`, `operator`, `step` and the step's declared work, where the reader has not."""
        launches = Launches(work, self.calls, self._ranges)
        if "launch_ns" in work.given:
            return launches
        if self._any_launch:
            rows, around = launches.inside(launches.ranges, launches.known)
            operator = np.full(len(work), -1, np.int32)
            # A step's own name is no operator: there would be one for every step.
            operator[rows] = np.where(self._marks.among(around), -1, around.name)
            work.set(launch_ns=launches.start_ns, operator=operator)
        if self._marks and "step" not in work.given:
            known = launches.known
            step = self._steps_by_launch(work, known) if self._any_launch else self._marks.at(work.start_ns)
            work.set(step=step)
            for column, values in zip(DeclaredWork._fields, self._marks.declared.T, strict=True):
                if values.max(initial=-1) >= 0 and column not in work.given:
                    work.set(**{column: np.append(values, -1)[step]})
        return launches

    def _steps_by_launch(self, work: Rows, known: Mask) -> Ints:
        """Work whose launch was not recorded takes the step of the work before it on its stream."""
        step = self._marks.at(work.launch_ns)
        for stream, own in groups(work.gpu.astype(np.int64) << 32 | work.stream.astype(np.uint32)):
            steps = np.append(self._last_steps.get(stream, -1), step[own])
            step[own] = steps[np.maximum.accumulate(known[own] * np.arange(1, len(steps)))]
            self._last_steps[stream] = int(step[own][-1])
        return step


def usual_thread(host: Table) -> int:
    """The one with the most rows."""
    counts: Counter[int] = Counter()
    for rows in host:
        threads, own = np.unique(rows.thread, return_counts=True)
        counts.update(dict(zip(threads.tolist(), own.tolist(), strict=True)))
    return max(sorted(counts), key=counts.__getitem__)


def launching_calls(work: Rows, calls: Rows) -> Ints:
    """Each row's call, or -1. Where ids repeat, as in joined recordings, it is the latest before the row."""
    usable = np.flatnonzero(calls.correlation > 0)
    if not len(usable):
        return np.full(len(work), -1)
    usable = usable[np.lexsort((calls.start_ns[usable], calls.correlation[usable]))]
    ids = calls.correlation[usable]
    low, high = np.searchsorted(ids, work.correlation), np.searchsorted(ids, work.correlation, "right")
    found = low < high
    rows = np.arange(len(work))
    while len(rows := rows[high[rows] - low[rows] > 1]):
        middle = (low[rows] + high[rows]) // 2
        before = calls.start_ns[usable[middle]] <= work.start_ns[rows]
        low[rows[before]], high[rows[~before]] = middle[before], middle[~before]
    return np.where(found, usable[np.minimum(low, len(usable) - 1)], -1)

"""Ties GPU work to the call, the operator and the step that launched it."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from jitterscope.collectors.reading.nesting import innermost
from jitterscope.collectors.reading.timeline import Rows, distinct, groups
from jitterscope.events.engine_marks import DeclaredWork, declared_work
from jitterscope.events.table import MAX_STEP, NO_TIME, Ints, Mask

_PROFILER_STEP = re.compile(r"()ProfilerStep#([0-9]{1,12})")
_NUMBERED = re.compile(
    r"\W*((?:train|training|global)?[\s_-]?(?:step|iter|iteration|batch))[\s_#:=(\[-]*([0-9]{1,12})\W*",
    re.IGNORECASE,
)


class StepMarks:
    """The ranges that number a process's steps. A step lasts until the next begins."""

    def __init__(self, ranges: Rows, names: Sequence[str]) -> None:
        self.rows, self.declared = _find_iterations(ranges, names)
        """For each of an engine's iterations, a row of DeclaredWork."""
        numbers = np.arange(len(self.rows))
        if not len(self.rows):
            self.rows, numbers = _find_marks(ranges, names)
        self._start_ns, self._numbers = ranges.start_ns[self.rows], np.append(numbers, -1)

    def at(self, time_ns: Ints) -> Ints:
        return self._numbers.take(np.searchsorted(self._start_ns, time_ns, "right") - 1)


def link(work: Rows, calls: Rows, ranges: Rows, marks: StepMarks) -> None:
    """Sets `launch_ns`, `operator`, `step` and the step's declared work, where the reader has not."""
    if "launch_ns" in work.given or not len(work):
        return
    call = launching_calls(work, calls)
    known = call >= 0
    if known.any():
        call = call[known]
        launch_ns, operator = np.full(len(work), NO_TIME), np.full(len(work), -1, np.int32)
        launch_ns[known] = calls.start_ns[call]
        if len(ranges):
            around = innermost(ranges, calls.thread[call], calls.start_ns[call])
            # A step's own name is no operator: there would be one for every step.
            operator[known] = np.where((around < 0) | np.isin(around, marks.rows), -1, ranges.name[around])
        work.set(launch_ns=launch_ns, operator=operator)
    if len(marks.rows) and "step" not in work.given:
        step = marks.at(work.launch_ns if known.any() else work.start_ns)
        if known.any() and not known.all():
            _follow_stream(step, work, known)
        work.set(step=step)
        for column, values in zip(DeclaredWork._fields, marks.declared.T, strict=True):
            if values.max(initial=-1) >= 0 and column not in work.given:
                work.set(**{column: np.append(values, -1)[step]})


def label(work: Rows, calls: Rows, ranges: Rows, communicates: Mask) -> None:
    """Gives communication kernels with no communicator that of the range that launched them."""
    rows = np.flatnonzero(communicates & (work.communicator < 0))
    call = launching_calls(work[rows], calls)
    rows, call = rows[call >= 0], call[call >= 0]
    ranges = ranges[ranges.communicator >= 0]
    around = innermost(ranges, calls.thread[call], calls.start_ns[call])
    rows, around = rows[around >= 0], around[around >= 0]
    for column in ("communicator", "peer", "bytes") if len(rows) else ():
        values = getattr(work, column).copy()
        values[rows] = getattr(ranges, column)[around]
        work.set(**{column: values})


def launching_threads(work: Rows, calls: Rows, host: Rows) -> Ints:
    """Where the launch is unknown, the thread with the most calls, or else with the most `host` rows."""
    threads, counts = np.unique((calls if len(calls) else host).thread, return_counts=True)
    usual = threads[counts.argmax()]
    if len(threads) == 1 or not len(calls):
        return np.asarray(usual)
    return np.append(calls.thread, usual)[launching_calls(work, calls)]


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


def _find_iterations(ranges: Rows, names: Sequence[str]) -> tuple[Ints, Ints]:
    """The rows that are an engine's marks and lie in no other, in order of start, and their work."""
    marks = {code: work for code in distinct(ranges.name, len(names)) if (work := declared_work(names[code]))}
    rows = np.flatnonzero(np.isin(ranges.name, list(marks))) if marks else np.zeros(0, np.int64)
    rows = rows[np.lexsort((-ranges.duration_ns[rows], ranges.start_ns[rows]))]
    end_ns = ranges.start_ns[rows] + ranges.duration_ns[rows]
    rows = rows[np.diff(np.maximum.accumulate(end_ns), prepend=NO_TIME) > 0]
    declared = np.array([marks[code] for code in ranges.name[rows].tolist()], np.int64)
    return rows, declared.reshape(-1, len(DeclaredWork._fields))


def _find_marks(ranges: Rows, names: Sequence[str]) -> tuple[Ints, Ints]:
    """The rows that mark steps, in order of start, and their numbers."""
    used = distinct(ranges.name, len(names))
    for pattern in (_PROFILER_STEP, _NUMBERED):
        families: dict[str, dict[int, int]] = defaultdict(dict)
        for code in used:
            if (match := pattern.fullmatch(names[code])) and int(match[2]) < MAX_STEP:
                families[match[1]][code] = int(match[2])
        # Batches may be the parts of a step, so they come last.
        for _, family in sorted(families.items(), key=lambda item: ("batch" in item[0].lower(), item[0])):
            rows = np.flatnonzero(np.isin(np.arange(len(names)), list(family))[ranges.name])
            rows = rows[np.argsort(ranges.start_ns[rows], kind="stable")]
            numbers = np.array([family[code] for code in ranges.name[rows].tolist()], np.int64)
            in_turn = (np.diff(numbers) > 0) & (ranges.end_ns[rows[:-1]] <= ranges.start_ns[rows[1:]])
            if pattern is _PROFILER_STEP or (len(rows) > 1 and in_turn.all()):
                return rows, numbers
    return np.zeros(0, np.int64), np.zeros(0, np.int64)


def _follow_stream(step: Ints, work: Rows, known: np.ndarray) -> None:
    """Work whose launch was not recorded takes the step of the work before it on its stream."""
    for _, own in groups(work.gpu.astype(np.int64) << 32 | work.stream.astype(np.uint32)):
        rows = np.arange(len(work))[own]
        rows = rows[np.argsort(work.start_ns[rows], kind="stable")]
        step[rows] = step[rows[np.maximum.accumulate(np.where(known[rows], np.arange(len(rows)), 0))]]

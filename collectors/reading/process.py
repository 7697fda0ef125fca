"""A reader's timeline, checked, sorted into tables and linked."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.gaps import over_long_gaps
from jitterscope.collectors.reading.host_activity import long_enough
from jitterscope.collectors.reading.launches import Linker, usual_thread
from jitterscope.collectors.reading.marks import StepMarks
from jitterscope.collectors.reading.products import ProductSums
from jitterscope.collectors.reading.sorting import USES, Use, checked
from jitterscope.collectors.reading.spool import Spool
from jitterscope.collectors.reading.table import Table
from jitterscope.collectors.reading.timeline import Category, Names, Rows, Timeline
from jitterscope.collectors.reading.vocabulary import Vocabulary as Vocabulary
from jitterscope.events.kinds import Kind
from jitterscope.events.table import MAX_DURATION_NS, MAX_STEP, NO_TIME, Mask


class Process:
    """What one file holds of one process. Times are absolute, and within the bounds of `Events`."""

    def __init__(
        self,
        path: Path,
        about: Timeline,
        vocabulary: Vocabulary,
        work: Table | Rows,
        gauges: Rows,
        host: Table | Rows,
        rank: int = -1,
    ) -> None:
        self.path, self.vocabulary, self.gauges, self.rank = path, vocabulary, gauges, rank
        self.about = about
        """With its rows and names taken out."""
        self.work = work if isinstance(work, Table) else Table(None, [work])
        self.host = host if isinstance(host, Table) else Table(None, [host])
        """All else, or with no `detail` the ranges that a capture carries."""
        self.activity = Table()
        """With no `detail`, the host rows that could explain a gap. The work's `thread` is then its launcher's."""
        self.products = ProductSums()
        self.content = ""
        """The file's hash, and which of its processes this is."""
        self.format = ""

    @property
    def only_telemetry(self) -> bool:
        return bool(len(self.gauges)) and not self.work and not self.host


def finish(timeline: Timeline, file: TraceFile, vocabulary: Vocabulary, spool: Spool | None) -> Process:
    """Of a timeline whose rows are in its `tables`. The process's own tables get this spool."""
    if timeline.rank is not None and not 0 <= timeline.rank < 2**31:
        timeline.rank = None
    calls, ranges, gauges, other = (
        Table(timeline.tables[use].spool, checked(timeline, use, file))
        for use in (Use.CALLS, Use.RANGES, Use.GAUGES, Use.OTHER)
    )
    if file.detail:
        calls, ranges = _of_use(other, Use.CALLS), _of_use(other, Use.RANGES)
    marks = StepMarks(ranges, vocabulary.texts)
    server = timeline.server or bool(len(marks.declared))
    about = dataclasses.replace(timeline, names=Names(), tables={}, server=server)
    process = Process(file.path, about, vocabulary, Table(spool), gauges.whole(), Table(spool))
    if not file.detail:
        process.activity = Table(spool, _activity(calls, ranges, other, marks))
    work: Iterable[Rows] = checked(timeline, Use.WORK, file)
    if calls:  # the linker must read it twice
        work = Table(calls.spool, work)
    _add_work(process, work, Linker(work, calls, ranges, marks), detail=file.detail)
    for rows in other if file.detail else _carried(process.work, calls, ranges, marks, vocabulary):
        if marks and "step" not in rows.given:
            rows.set(step=np.where(rows.category < Category.COUNTER, marks.at(rows.start_ns), -1))
        _bound(rows)
        process.host.add(rows)
    return process


def _of_use(host: Table, use: Use) -> Table:
    return host.changed(lambda rows: rows[USES[rows.category] == use])


def _add_work(process: Process, work: Iterable[Rows], linker: Linker, *, detail: bool) -> None:
    vocabulary = process.vocabulary
    thread = usual_thread(linker.calls or process.activity) if process.activity else None
    for rows in work:
        launches = linker.link(rows)
        if "communicator" in launches.ranges.given:
            launches.label(rows, np.isin(vocabulary.kinds(rows), (Kind.COLLECTIVE, Kind.P2P)))
        if not detail:
            process.products.add(rows, launches, vocabulary.texts)
            rows.given.pop("correlation", None)
        if thread is not None:
            rows.set(thread=np.where(launches.known, launches.thread, thread))
        _bound(rows)
        process.work.add(rows.shrunk())


def _activity(calls: Table, ranges: Table, other: Table, marks: StepMarks) -> Iterator[Rows]:
    """A step's own range says nothing of what the host did."""

    def part(rows: Rows, wanted: Mask) -> Rows:
        return rows.only("start_ns", "duration_ns", "name", "category", "thread")[wanted]

    yield from (part(rows, long_enough(rows)) for rows in calls)
    yield from (part(rows, long_enough(rows) & ~marks.among(rows)) for rows in ranges)
    yield from (part(rows, long_enough(rows) & (rows.category == Category.FUNCTION)) for rows in other)


def _carried(
    work: Table, calls: Table, ranges: Table, marks: StepMarks, vocabulary: Vocabulary
) -> Iterator[Rows]:
    """The host rows that the core is given."""

    def only_named(rows: Rows) -> Mask:
        plain: Mask = (rows.category == Category.RANGE) & (vocabulary.kinds(rows) == Kind.RANGE)
        return plain & ~marks.among(rows)

    yield from (rows[vocabulary.kinds(rows) != Kind.RANGE] for rows in calls)
    for rows, over_gaps in over_long_gaps(ranges, only_named, work):
        for column in ("communicator", "peer"):
            rows.given.pop(column, None)
        yield rows[over_gaps | (rows.category == Category.HOST) | (vocabulary.kinds(rows) != Kind.RANGE)]


def _bound(rows: Rows) -> None:
    """Optional values that cannot be right become unknown."""
    if not len(rows):
        return
    if "launch_ns" in rows.given:
        delay = rows.start_ns - rows.launch_ns
        if (impossible := (delay < -MAX_DURATION_NS) | (delay > MAX_DURATION_NS)).any():
            rows.set(launch_ns=np.where(impossible, NO_TIME, rows.launch_ns))
    if "step" in rows.given and (rows.step.min() < -1 or rows.step.max() >= MAX_STEP):
        rows.set(step=np.where((rows.step >= 0) & (rows.step < MAX_STEP), rows.step, -1))
    if "bytes" in rows.given and rows.bytes.min() < 0:
        rows.set(bytes=np.maximum(rows.bytes, 0))

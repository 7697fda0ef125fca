"""A reader's timeline, checked, sorted into tables and linked."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path

import numpy as np

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.gaps import over_long_gaps
from jitterscope.collectors.reading.host_activity import long_enough
from jitterscope.collectors.reading.launches import StepMarks, label, launching_threads, link
from jitterscope.collectors.reading.products import Products, products_of
from jitterscope.collectors.reading.spool import Blocks, in_order
from jitterscope.collectors.reading.spooled_work import Outline, SpooledWork
from jitterscope.collectors.reading.timeline import Category, Names, Rows, Timeline, distinct, groups
from jitterscope.events.kinds import Kind, comm_kind, gpu_kind, host_kind
from jitterscope.events.table import MAX_DURATION_NS, MAX_STEP, MAX_TIME_NS, NO_TIME, Ints

_YEAR_NS = 365 * 86_400 * 10**9
_WORK, _CALLS, _RANGES, _GAUGES, _OTHER = range(5)
_TABLES = np.full(256, _OTHER, np.uint8)
_TABLES[: Category.GRAPH + 1] = _WORK
_TABLES[[Category.RUNTIME, Category.GAUGE]] = _CALLS, _GAUGES
_TABLES[[Category.OPERATOR, Category.RANGE, Category.HOST]] = _RANGES


class Vocabulary:
    """A file's names, and the kind of event that each one stands for."""

    def __init__(self, names: Names, comm_patterns: Sequence[str]) -> None:
        self.texts = names.texts()
        self._patterns = comm_patterns
        self._kinds: dict[int, Kind] = {}
        self._added: dict[str, int] = {}

    def code(self, text: str) -> int:
        """Adds a name that the file does not hold."""
        if text not in self._added:
            self._added[text] = len(self.texts)
            self.texts.append(text)
        return self._added[text]

    def kinds(self, rows: Rows) -> np.ndarray:
        pairs, lookup = rows.name.astype(np.intp), np.zeros(len(self.texts) << 4, np.uint8)
        pairs <<= 4
        pairs |= rows.category
        for pair in distinct(pairs, len(lookup)):
            if pair not in self._kinds:
                self._kinds[pair] = self._kind(self.texts[pair >> 4], Category(pair & 15))
            lookup[pair] = self._kinds[pair]
        return lookup.take(pairs)

    def _kind(self, name: str, category: Category) -> Kind:
        if category is Category.KERNEL:
            kind = gpu_kind(name, self._patterns)
            return Kind.COMPUTE if kind is Kind.COPY else kind
        if category is Category.COMM:
            return comm_kind(name)
        if category in (Category.RUNTIME, Category.OPERATOR, Category.RANGE, Category.HOST):
            return host_kind(name)
        return Kind.RANGE if category > Category.GRAPH else Kind[category.name]


@dataclass
class Process:
    """What one file holds of one process. Times are absolute, and within the bounds of `Events`."""

    path: Path
    about: Timeline
    """With its rows and names taken out."""
    vocabulary: Vocabulary
    work: Rows
    gauges: Rows
    host: Rows
    """All else, or with no `detail` the ranges that a capture carries."""
    content: str = ""
    """The file's hash, and which of its processes this is."""
    rank: int = -1
    format: str = ""
    activity: Rows = field(default_factory=Rows)
    """With no `detail`, the host rows that could explain a gap. The work's `thread` is then its launcher's."""
    products: dict[str, Products] = field(default_factory=dict)
    spooled: dict[int, SpooledWork] = field(default_factory=dict)
    """By GPU, in the place of `work`."""

    @cached_property
    def outline(self) -> Outline:
        """Of its work."""
        return reduce(Outline.joined, (own.outline for own in self.spooled.values()), Outline.of(self.work))

    def work_in_pieces(self, *columns: str) -> Iterator[Rows]:
        """As it was read, with these columns at least."""
        yield self.work
        for own in self.spooled.values():
            yield from own.blocks.runs(*columns)

    def change_work(self, change: Callable[[Rows], None]) -> None:
        """The change must leave each row's time and GPU alone."""
        change(self.work)
        for own in self.spooled.values():
            own.changes.append(change)

    @property
    def only_telemetry(self) -> bool:
        return bool(len(self.gauges)) and not self.outline.rows and not len(self.host)


def finish(timeline: Timeline, file: TraceFile, vocabulary: Vocabulary) -> Process:
    # In detail the host's rows stay in one table, as their order tells which call is inside which.
    table_of = np.where(np.isin(_TABLES, (_CALLS, _RANGES)), _OTHER, _TABLES) if file.detail else _TABLES
    parts: dict[int, list[Rows]] = defaultdict(list)
    timeline.rows.reverse()
    while timeline.rows:
        rows = timeline.rows.pop()
        for table, own in groups(table_of.take(rows.category)):
            parts[table].append(rows[own])
    work, calls, ranges, gauges, other = (
        _checked(Rows.join(parts.pop(table, [])), timeline.origin_ns, file, timed=table == _WORK)
        for table in range(5)
    )
    if file.detail:
        calls, ranges = (other[_TABLES[other.category] == table] for table in (_CALLS, _RANGES))
    marks = StepMarks(ranges, vocabulary.texts)
    link(work, calls, ranges, marks)
    timeline.server |= bool(len(marks.declared))
    if "communicator" in ranges.given and len(work):
        label(work, calls, ranges, np.isin(vocabulary.kinds(work), (Kind.COLLECTIVE, Kind.P2P)))
    host = other if file.detail else _carried(work, calls, ranges, marks, vocabulary)
    if len(marks.rows) and "step" not in host.given:
        host.set(step=np.where(host.category < Category.COUNTER, marks.at(host.start_ns), -1))
    activity, products = Rows(), {}
    if not file.detail:
        activity = _activity(calls, ranges, other, marks)
        products = products_of(work, calls, ranges, vocabulary.texts)
        if len(activity) and len(work):
            work.set(thread=launching_threads(work, calls, activity))
        work.set(correlation=0)
    _bound(work)
    _bound(host)
    if timeline.rank is not None and not 0 <= timeline.rank < 2**31:
        timeline.rank = None
    about = dataclasses.replace(timeline, names=Names(), spooled=None)
    process = Process(file.path, about, vocabulary, work, gauges, host, activity=activity, products=products)
    if timeline.spooled:
        process.spooled = _sorted_by_gpu(timeline.spooled, timeline.origin_ns, file, marks)
    return process


def _sorted_by_gpu(work: Blocks, origin_ns: int, file: TraceFile, marks: StepMarks) -> dict[int, SpooledWork]:
    """Does to spooled work, a run at a time, what `finish` and `targets_of` do to work in memory."""
    stride, done, sample = _stride(work.count), 0, []
    for rows in work.runs("start_ns"):
        sample.append(rows.start_ns[-done % stride :: stride].copy())
        done += len(rows)
    by_gpu: dict[int, SpooledWork] = {}

    def good(runs: Iterator[Rows], counting: TraceFile) -> Iterator[Rows]:
        return (
            _checked(rows, origin_ns, counting, timed=True, sample=np.concatenate(sample)) for rows in runs
        )

    named = {
        gpu
        for rows in good(work.runs("gpu", "duration_ns", "name"), TraceFile(file.path))
        for gpu, _ in groups(rows.gpu[rows.gpu >= 0])
    }
    for rows in good(work.runs(), file):
        link(rows, Rows(), Rows(), marks)
        _bound(rows)
        for gpu, own in groups(np.full(len(rows), min(named)) if len(named) == 1 else rows.gpu):
            by_gpu.setdefault(gpu, SpooledWork(Blocks(work.spool))).add(in_order(rows[own]))
    for spooled in by_gpu.values():
        spooled.blocks = spooled.blocks.untangled()
    return dict(sorted(by_gpu.items()))


def _activity(calls: Rows, ranges: Rows, other: Rows, marks: StepMarks) -> Rows:
    """A step's own range says nothing of what the host did."""
    named = long_enough(ranges)
    named[marks.rows] = False
    frames = long_enough(other) & (other.category == Category.FUNCTION)
    parts = calls[long_enough(calls)], ranges[named], other[frames]
    columns = ("start_ns", "duration_ns", "name", "category", "thread")
    return Rows.join([Rows(**{column: getattr(part, column) for column in columns}) for part in parts])


def _carried(work: Rows, calls: Rows, ranges: Rows, marks: StepMarks, vocabulary: Vocabulary) -> Rows:
    """The host rows that the core is given."""
    wanted = (ranges.category == Category.HOST) | (vocabulary.kinds(ranges) != Kind.RANGE)
    named = ~wanted & (ranges.category == Category.RANGE)
    named[marks.rows] = False
    wanted[named] = over_long_gaps(ranges[named], work)
    host = Rows.join([calls[vocabulary.kinds(calls) != Kind.RANGE], ranges[wanted]])
    for column in ("communicator", "peer"):
        host.given.pop(column, None)
    return host


def _stride(rows: int) -> int:
    return rows // 1000 + 1


def _checked(rows: Rows, origin_ns: int, file: TraceFile, *, timed: bool, sample: Ints | None = None) -> Rows:
    """`sample` has some starts of the whole, if the rows are a part."""
    start, duration = rows.start_ns, rows.duration_ns
    sample = start[:: _stride(len(start))] if sample is None else sample
    sample = np.sort(sample[(sample != 0) & (sample > NO_TIME) & (sample < MAX_TIME_NS - origin_ns)])
    typical = int(sample[len(sample) // 2]) if len(sample) else 0
    least = max(typical - _YEAR_NS, NO_TIME + MAX_DURATION_NS)
    most = min(typical + _YEAR_NS, MAX_TIME_NS - 2 * MAX_DURATION_NS - origin_ns)
    plainly_good = not len(rows) or (
        max(least, 1) <= start.min() <= start.max() <= most
        and duration.view(np.uint64).max() <= MAX_DURATION_NS
        and rows.name.min() >= 0
    )
    if not plainly_good:
        faults = {
            "missing_field": (start == NO_TIME) | (duration == NO_TIME) | (rows.name < 0),
            "untimed": (start == 0) & (((duration == 0) & timed) | (typical > MAX_DURATION_NS)),
            "negative_duration": duration < 0,
            "impossible_duration": duration > MAX_DURATION_NS,
            "impossible_start": (start < least) | (start > most),
        }
        good = np.ones(len(rows), bool)
        for reason, faulty in faults.items():
            file.skip(reason, int(np.count_nonzero(good & faulty)))
            good &= ~faulty
        rows.keep(good)
    if origin_ns:
        rows.set(start_ns=rows.start_ns + origin_ns)
        if "launch_ns" in rows.given:
            rows.set(launch_ns=np.where(rows.launch_ns == NO_TIME, NO_TIME, rows.launch_ns + origin_ns))
    return rows


def _bound(rows: Rows) -> None:
    """Optional values that cannot be right become unknown."""
    if not len(rows):
        return
    if "launch_ns" in rows.given:
        delay = rows.start_ns - rows.launch_ns
        if delay.min() < -MAX_DURATION_NS or delay.max() > MAX_DURATION_NS:
            rows.set(
                launch_ns=np.where(
                    (delay >= -MAX_DURATION_NS) & (delay <= MAX_DURATION_NS), rows.launch_ns, NO_TIME
                )
            )
    if "step" in rows.given and (rows.step.min() < -1 or rows.step.max() >= MAX_STEP):
        rows.set(step=np.where((rows.step >= 0) & (rows.step < MAX_STEP), rows.step, -1))
    if "bytes" in rows.given and rows.bytes.min() < 0:
        rows.set(bytes=np.maximum(rows.bytes, 0))

"""From what was read to the table of events. docs/trace.md describes its columns."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitterscope.analysis.trace.events import with_exclusive_time
from jitterscope.collectors.reading import telemetry
from jitterscope.collectors.reading.gather import Outcome
from jitterscope.collectors.reading.launches import launching_calls
from jitterscope.collectors.reading.manifest import About
from jitterscope.collectors.reading.nesting import enclosing
from jitterscope.collectors.reading.process import Process
from jitterscope.collectors.reading.table import Table
from jitterscope.collectors.reading.timeline import Category, Names, Rows, distinct, groups
from jitterscope.events.kinds import Kind
from jitterscope.events.table import NO_TIME, Ints, Mask, unpack_dims

LAUNCHER_COLUMNS = ["gpu", "thread", "start_ns"]
_PIECE_ROWS = 2**15
_CATEGORIES = [category.name.lower() for category in Category]


class Piece(NamedTuple):
    """Some events, in their order. Only in a whole table are `parent` and `exclusive_ns` known."""

    events: pd.DataFrame
    launchers: pd.DataFrame
    """The `gpu`, `thread` and `start_ns` of the calls, by the ids in the events' `launcher`."""


class JobEvents:
    """The events of all processes, to be had whole or in pieces. It takes the processes' tables."""

    def __init__(self, outcome: Outcome) -> None:
        gauges, names = _gauges(outcome), Names()
        self._processes = sorted(outcome.processes, key=lambda process: (process.rank < 0, process.rank))
        self.captures = [*map(_about, self._processes)]
        self._tables = [_all_rows(process, gauges[id(process)]) for process in self._processes]
        self._codes = [np.append(names.codes(process.vocabulary.texts), -1) for process in self._processes]
        self._texts = pd.Index(names.texts(), dtype=str)

    def __len__(self) -> int:
        return sum(map(len, self._tables))

    def whole(self) -> pd.DataFrame:
        tables, parents, launchers, size = [], [], [], 0
        for capture, table in enumerate(self._tables):
            rows, parent = _nested(self._named(table.whole(), capture), _depths_are_told(table))
            launcher = _launchers(rows, rows)
            parents.append(np.where(parent < 0, -1, parent + size))
            launchers.append(np.where(launcher < 0, -1, launcher + size))
            tables.append(rows)
            size += len(rows)
        captures = np.repeat(np.arange(len(tables)), [len(rows) for rows in tables])
        parent, launcher = (np.concatenate([np.zeros(0, np.int64), *parts]) for parts in (parents, launchers))
        return with_exclusive_time(self._frame(Rows.join(tables), captures, parent, launcher))

    def pieces(self, *, launchers: bool) -> Iterator[Piece]:
        done = 0
        for capture, table in enumerate(self._tables):
            for rows in _nested_pieces(table):
                ids = rows.correlation[rows.category <= Category.GRAPH]
                near = self._processes[capture].host.with_correlation(ids) if launchers else Rows()
                links = np.full(len(rows), capture), np.full(len(rows), -1), _launchers(rows, near)
                events = self._frame(self._named(rows, capture), *links)
                events.index += done
                done += len(events)
                yield Piece(
                    events, pd.DataFrame({column: getattr(near, column) for column in LAUNCHER_COLUMNS})
                )

    def spans(self) -> pd.DataFrame:
        """A row for each GPU of each capture, with the capture's rank and the times of all its events."""
        rows = [
            (capture, process.rank, gpu, table.outline.first_start_ns, table.outline.end_ns)
            for capture, (process, table) in enumerate(zip(self._processes, self._tables, strict=True))
            for gpu in table.outline.gpus
        ]
        return pd.DataFrame(rows, columns=["capture", "rank", "gpu", "start_ns", "end_ns"])

    def _named(self, rows: Rows, capture: int) -> Rows:
        """With the job's codes for names, and with kernels told apart by theirs."""
        rows.set(category=_categories(rows, self._processes[capture]))
        for column in ("name", "operator", "communicator"):
            rows.set(**{column: self._codes[capture][rows.stored(column)]})
        return rows

    def _frame(self, rows: Rows, capture: Ints, parent: Ints, launcher: Ints) -> pd.DataFrame:
        events = pd.DataFrame(
            {
                "name": self._categorical(rows.name),
                "category": pd.Categorical.from_codes(rows.category.astype(np.int8), pd.Index(_CATEGORIES)),
                "rank": np.array([process.rank for process in self._processes], np.int64)[capture],
                "start_ns": rows.start_ns,
                "end_ns": rows.end_ns,
                "duration_ns": rows.duration_ns,
                "exclusive_ns": 0,
                "step": rows.step,
                "thread": rows.thread,
                "depth": rows.depth,
                "parent": parent,
                "gpu": rows.gpu,
                "stream": rows.stream,
                "grid": _shapes(rows.grid),
                "block": _shapes(rows.block),
                "launch_ns": pd.arrays.IntegerArray(rows.launch_ns.copy(), rows.launch_ns == NO_TIME),
                "launcher": launcher,
                "operator": self._categorical(rows.operator),
                "bytes": rows.bytes,
                "peer": rows.peer,
                "value": np.where(rows.category >= Category.COUNTER, rows.value, np.nan),
                "correlation": rows.correlation,
                "awaited": rows.awaited,
                "capture": capture,
                "communicator": self._categorical(rows.communicator),
                "tokens": rows.tokens,
                "context": rows.context,
                "prefill": rows.prefill,
                "host": _labels([about.host for about in self.captures], capture),
                "replica": _labels([about.replica for about in self.captures], capture),
            }
        )
        events["category"] = events["category"].cat.remove_categories("kernel")
        return events

    def _categorical(self, codes: np.ndarray) -> "pd.Categorical[str]":
        used = np.array(distinct(codes[codes >= 0], len(self._texts)), np.int64)
        places = np.full(len(self._texts) + 1, -1)
        places[used] = np.arange(len(used))
        return pd.Categorical.from_codes(places[codes], self._texts[used])


def as_piece(events: pd.DataFrame) -> Piece:
    return Piece(events, events.loc[events.index.isin(events["launcher"]), LAUNCHER_COLUMNS])


def build(outcome: Outcome) -> tuple[pd.DataFrame, list[About]]:
    events = JobEvents(outcome)
    return events.whole(), events.captures


def _all_rows(process: Process, gauges: Sequence[tuple[Process, Rows]]) -> Table:
    table = Table.join(process.work, process.host)
    for source, readings in gauges:
        codes, places = np.unique(readings.name, return_inverse=True)
        own = [process.vocabulary.code(source.vocabulary.texts[code]) for code in codes.tolist()]
        readings.set(name=np.array(own, np.int32)[places])
        table.add(readings)
    process.work = Table()
    return table


def _launchers(rows: Rows, host: Rows) -> Ints:
    """Each row's call among the host's rows, or -1."""
    calls = np.flatnonzero(host.category == Category.RUNTIME)
    return np.where(
        rows.category == Category.RUNTIME, -1, np.append(calls, -1)[launching_calls(rows, host[calls])]
    )


def _gauges(outcome: Outcome) -> dict[int, list[tuple[Process, Rows]]]:
    """For each process, the telemetry that describes it, with the process that it was read as."""
    found: dict[int, list[tuple[Process, Rows]]] = {id(process): [] for process in outcome.processes}
    if not any(len(process.gauges) for process in outcome.processes):
        return found  # the targets may be copies of all the work
    targets = [target for process in outcome.processes for target in telemetry.targets_of(process)]
    for process in outcome.processes:
        for target, rows in telemetry.place(process, targets, outcome.losses):
            if target:
                rows.set(gpu=target.index)
            found[id(target.process if target else process)].append((process, rows))
    return found


def _categories(rows: Rows, process: Process) -> np.ndarray:
    if not (unknown := rows.category == Category.KERNEL).any():
        return rows.category
    by_name = np.where(process.vocabulary.kinds(rows) == Kind.COMPUTE, Category.COMPUTE, Category.COMM)
    return np.where(unknown, by_name, rows.category)


def _nests(rows: Rows) -> Mask:
    return (rows.category >= Category.RUNTIME) & (rows.category <= Category.LOOP)


def _depths_are_told(table: Table) -> bool:
    return all((rows.depth[_nests(rows)] >= 0).all() for rows in table)


def _nested_pieces(table: Table) -> Iterator[Rows]:
    """As `_nested`. Each piece is nested behind the call stacks with which the one before it ended."""
    told, stacks, waiting = _depths_are_told(table), Rows(), Rows()
    for fresh, until_ns in table.pieces(_PIECE_ROWS):
        rows = Rows.join([waiting, fresh])
        cut = np.searchsorted(rows.start_ns, until_ns)  # calls that start together are sorted together
        waiting, earlier = rows[cut:], len(stacks)
        rows = Rows.join([stacks, rows[:cut]])
        nested, parent = _nested(rows[:], told)
        calls, kept = np.flatnonzero(_nests(nested)), np.zeros(len(nested), bool)
        above = np.array([calls[own][-1] for _, own in groups(nested.thread[calls])], np.int64)
        while len(above := above[above >= 0]):
            kept[above], above = True, parent[above]
        stacks = nested[kept]
        if told:  # the next piece is compared with the depths as they were told, which may skip levels
            stacks.set(depth=rows.depth[_nests(rows)][kept[calls]])
        for begin in range(earlier, len(nested), 2 * _PIECE_ROWS):
            yield nested[begin : begin + 2 * _PIECE_ROWS]


def _nested(rows: Rows, told: bool) -> tuple[Rows, Ints]:
    """The rows in order of start, callers first, with their depths; and their parents."""
    nests = _nests(rows)
    order = np.lexsort((np.where(nests & (not told), -rows.end_ns, 0), nests, rows.start_ns))
    rows.keep(order)
    nests, parent = nests[order], np.full(len(rows), -1)
    calls, end_ns = np.flatnonzero(nests), rows.end_ns
    for _, own in groups(rows.thread[calls]):
        thread = calls[own]
        reach = (
            np.arange(len(thread)) - rows.depth[thread] * np.int64(len(thread)) if told else end_ns[thread]
        )
        parent[thread] = np.append(thread, -1)[enclosing(reach)]
    depth, above = np.append((parent >= 0).astype(np.int64), 0), np.append(parent, -1)
    while (above >= 0).any():
        depth, above = depth + depth[above], above[above]
    rows.set(depth=np.where(nests, depth[:-1], -1))
    return rows, parent


def _labels(texts: Sequence[str], places: Ints) -> "pd.Categorical[str]":
    codes, distinct = pd.factorize(pd.Index([text or None for text in texts], dtype=object))
    return pd.Categorical.from_codes(codes[places], pd.Index(distinct, dtype=str))


def _shapes(packed: Ints) -> "pd.Categorical[str]":
    codes, distinct = pd.factorize(np.append(0, packed))
    texts = ["x".join(map(str, unpack_dims(shape))) for shape in distinct[1:].tolist()]
    return pd.Categorical.from_codes(codes[1:] - 1, pd.Index(texts, dtype=str))


def _about(process: Process) -> About:
    fields: dict[str, Any] = {field: getattr(process.about, field) for field in About.__struct_fields__}
    fields["rank"] = process.rank if process.rank >= 0 else None
    return About(**fields)

"""From what was read to the table of events. docs/trace.md describes its columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jitterscope.analysis.trace.events import with_exclusive_time
from jitterscope.collectors.reading import telemetry
from jitterscope.collectors.reading.gather import Outcome
from jitterscope.collectors.reading.launches import launching_calls
from jitterscope.collectors.reading.manifest import About
from jitterscope.collectors.reading.nesting import enclosing
from jitterscope.collectors.reading.process import Process
from jitterscope.collectors.reading.timeline import Category, Names, Rows, groups
from jitterscope.events.kinds import Kind
from jitterscope.events.table import NO_TIME, Ints, unpack_dims

_CATEGORIES = [category.name.lower() for category in Category]


def build(outcome: Outcome) -> tuple[pd.DataFrame, list[About]]:
    processes = sorted(outcome.processes, key=lambda process: (process.rank < 0, process.rank))
    names, gauges = Names(), _gauges(outcome)
    tables, parents, launchers, size = [], [], [], 0
    for process in processes:
        codes = np.append(names.codes(process.vocabulary.texts), -1)
        for rows in (process.work, process.host):
            rows.set(category=_categories(rows, process))
        rows = Rows.join([process.work[:], process.host[:]])
        rows.set(name=codes[rows.name], operator=codes[rows.operator])
        if "communicator" in rows.given:
            rows.set(communicator=codes[rows.communicator])
        for source, readings in gauges[id(process)]:
            readings.set(name=names.codes(source.vocabulary.texts)[readings.name])
            rows = Rows.join([rows, readings])
        rows, parent = _nested(rows)
        calls = np.flatnonzero(rows.category == Category.RUNTIME)
        launcher = np.append(calls, -1)[launching_calls(rows, rows[calls])]
        launcher[calls] = -1
        parents.append(np.where(parent < 0, -1, parent + size))
        launchers.append(np.where(launcher < 0, -1, launcher + size))
        tables.append(rows)
        size += len(rows)
    capture = np.repeat(np.arange(len(tables)), [len(rows) for rows in tables])
    links = {"parent": parents, "launcher": launchers}
    columns = {column: np.concatenate([np.zeros(0, np.int64), *parts]) for column, parts in links.items()}
    columns |= {"capture": capture, "rank": np.array([p.rank for p in processes], np.int64)[capture]}
    captures = [*map(_about, processes)]
    return _frame(Rows.join(tables), names.texts(), columns, captures), captures


def _gauges(outcome: Outcome) -> dict[int, list[tuple[Process, Rows]]]:
    """For each process, the telemetry that describes it, with the process that it was read as."""
    found: dict[int, list[tuple[Process, Rows]]] = {id(process): [] for process in outcome.processes}
    targets = [target for process in outcome.processes for target, _ in telemetry.targets_of(process)]
    for process in outcome.processes:
        for target, rows in telemetry.place(process, targets, outcome.losses) if len(process.gauges) else ():
            if target:
                rows.set(gpu=target.index)
            found[id(target.process if target else process)].append((process, rows))
    return found


def _categories(rows: Rows, process: Process) -> np.ndarray:
    if not (unknown := rows.category == Category.KERNEL).any():
        return rows.category
    by_name = np.where(process.vocabulary.kinds(rows) == Kind.COMPUTE, Category.COMPUTE, Category.COMM)
    return np.where(unknown, by_name, rows.category)


def _nested(rows: Rows) -> tuple[Rows, Ints]:
    """The rows in order of start, callers first, with their depths; and their parents."""
    nests = (rows.category >= Category.RUNTIME) & (rows.category <= Category.LOOP)
    told = bool((rows.depth[nests] >= 0).all())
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


def _frame(
    rows: Rows, names: Sequence[str], links: dict[str, Ints], captures: Sequence[About]
) -> pd.DataFrame:
    codes, texts = pd.factorize(pd.Index(names, dtype=str))  # names that were clipped may now be equal
    codes = np.append(codes, -1)
    events = pd.DataFrame(
        {
            "name": pd.Categorical.from_codes(codes[rows.name], texts).remove_unused_categories(),
            "category": pd.Categorical.from_codes(rows.category.astype(np.int8), pd.Index(_CATEGORIES)),
            "rank": links["rank"],
            "start_ns": rows.start_ns,
            "end_ns": rows.end_ns,
            "duration_ns": rows.duration_ns,
            "exclusive_ns": 0,
            "step": rows.step,
            "thread": rows.thread,
            "depth": rows.depth,
            "parent": links["parent"],
            "gpu": rows.gpu,
            "stream": rows.stream,
            "grid": _shapes(rows.grid),
            "block": _shapes(rows.block),
            "launch_ns": pd.arrays.IntegerArray(rows.launch_ns.copy(), rows.launch_ns == NO_TIME),
            "launcher": links["launcher"],
            "operator": pd.Categorical.from_codes(codes[rows.operator], texts).remove_unused_categories(),
            "bytes": rows.bytes,
            "peer": rows.peer,
            "value": np.where(rows.category >= Category.COUNTER, rows.value, np.nan),
            "correlation": rows.correlation,
            "awaited": rows.awaited,
            "capture": links["capture"],
            "communicator": pd.Categorical.from_codes(
                codes[rows.communicator], texts
            ).remove_unused_categories(),
            "tokens": rows.tokens,
            "context": rows.context,
            "prefill": rows.prefill,
            "host": _labels([about.host for about in captures], links["capture"]),
            "replica": _labels([about.replica for about in captures], links["capture"]),
        }
    )
    events["category"] = events["category"].cat.remove_categories("kernel")
    return with_exclusive_time(events)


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

"""Our own kernels table, in CSV or Parquet."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from jitterscope.collectors.reading.delimited import column_key
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.sheet import Sheet, has_table, is_nothing, sheets, time_column
from jitterscope.collectors.reading.table import Table
from jitterscope.collectors.reading.timeline import Category, Names, Rows, Timeline, groups, small
from jitterscope.events.errors import InputError
from jitterscope.events.kinds import Kind, gpu_kind, host_kind
from jitterscope.events.source import MAX_LABEL_CHARS
from jitterscope.events.table import MAX_DURATION_NS, NO_TIME, Ints, Mask

LAST = True
_CLASSES = {
    "": Category.KERNEL,
    "compute": Category.COMPUTE,
    "comm": Category.COMM,
    "copy": Category.COPY,
    "host": Category.HOST,
    "graph": Category.GRAPH,
}
_Owner = tuple[int, str, str]
"""A rank or -1, a replica and a host."""
_ONLY_OF_KERNELS = ("stream", "grid", "block", "communicator", "peer")
_PIECE_ROWS = 2**17
_TOTAL = re.compile(r"((grand )?total|sum):?", re.IGNORECASE)
_PLAINLY_LOADER = re.compile(r"enumerate\(DataLoader\)|data[\s_-]?loader$", re.IGNORECASE)


def _parts(columns: Collection[str]) -> dict[str, bool]:
    return {
        "name": "name" in columns,
        "start_ns": bool(time_column(columns, "start")),
        "duration_ns": bool(time_column(columns, "duration")),
    }


def _fits(columns: Collection[str]) -> bool:
    return all(_parts(columns).values()) or _of_steps(columns)


def _of_steps(columns: Collection[str]) -> bool:
    """A log of steps' times with their work needs no names and no starts."""
    parts = _parts(columns)
    declared = "tokens" in columns or "context" in columns
    of_kernels = all(parts.values()) or any(column in columns for column in _ONLY_OF_KERNELS)
    return parts["duration_ns"] and declared and not of_kernels


def _nearly_fits(columns: Collection[str]) -> bool:
    return sum(_parts(columns).values()) == 2 or {"name", "start", "duration"} <= set(columns)


def recognises(file: TraceFile) -> bool:
    return has_table(file, lambda columns: _fits(columns) or _nearly_fits(columns))


def read(file: TraceFile) -> Iterator[Timeline]:
    if not has_table(file, _fits):
        parts = _parts(next(sheets(file, _nearly_fits, _PIECE_ROWS)).columns)
        lacking = " and ".join(column for column, there in parts.items() if not there)
        raise InputError(f"a kernels table needs name, start_ns and duration_ns; it lacks {lacking}")
    names, columns = Names(), set[str]()
    timelines: dict[_Owner, Timeline] = {}
    in_groups: dict[_Owner, Counter[str]] = defaultdict(Counter)
    of_steps, count, total_ns = has_table(file, _of_steps), 0, 0
    for sheet in sheets(file, _fits, None if of_steps else _PIECE_ROWS):
        columns.update(sheet.columns)
        rows, whole = _rows(sheet, names, count, total_ns)
        rows.keep(sheet.whole_rows(whole))
        count, total_ns = count + len(sheet), total_ns + int(rows.duration_ns.sum())
        kept = slice(None) if whole.all() else whole
        group, group_texts = sheet.labels("group")
        group = group[kept]
        for owner, own in _owners(sheet, kept):
            rank, replica, host = owner
            timeline = timelines.setdefault(
                owner, Timeline(names, rank=rank if rank >= 0 else None, replica=replica, host=host)
            )
            if "group" in sheet.columns:
                sizes = np.bincount(group[own]).tolist()
                in_groups[owner].update(dict(zip(group_texts, sizes, strict=False)))
            timeline.rows.append(rows[own].shrunk())
        if not of_steps:
            file.make_room(timelines.values())
    for owner, counts in in_groups.items():
        timelines[owner].group = counts.most_common(1)[0][0]
    for timeline in _complete(timelines, file):
        if _of_steps(columns):
            _as_steps(timeline, timed=_parts(columns)["start_ns"])
        yield timeline


def _owners(sheet: Sheet, kept: slice | Mask) -> Iterator[tuple[_Owner, slice | Ints]]:
    ranks = groups(small(sheet.integers("rank", -1))[kept])
    if "replica" not in sheet.columns and "host" not in sheet.columns:
        yield from (((rank, "", ""), own) for rank, own in ranks)
        return
    (replica, replicas), (host, hosts) = sheet.labels("replica"), sheet.labels("host")
    place = (replica * len(hosts) + host)[kept]
    for rank, own in ranks:
        for code, some in groups(place[own]):
            rows = some if isinstance(own, slice) else own[some]
            yield (rank, replicas[code // len(hosts)], hosts[code % len(hosts)]), rows


def _complete(timelines: dict[_Owner, Timeline], file: TraceFile) -> Iterator[Timeline]:
    """Rows that leave the replica or the host empty join the rest of their rank, if it has only one."""
    ranked = any(rank >= 0 for rank, _, _ in timelines)
    for rank, owners in itertools.groupby(sorted(timelines), key=lambda owner: owner[0]):
        first, *rest = own = [timelines[owner] for owner in owners]
        replicas, hosts = {t.replica for t in own} - {""}, {t.host for t in own} - {""}
        if ranked and rank < 0:
            file.skip("missing_field", sum(len(rows) for timeline in own for rows in timeline.pieces()))
        elif len(replicas) > 1 or len(hosts) > 1:
            yield from own
        else:
            first.replica, first.host = "".join(replicas), "".join(hosts)
            first.group = max(timeline.group for timeline in own)
            first.rows += [rows for timeline in rest for rows in timeline.rows]
            if spooled := [timeline.tables for timeline in own if timeline.tables]:
                first.tables = {use: Table.join(*(tables[use] for tables in spooled)) for use in spooled[0]}
            yield first


def _as_steps(timeline: Timeline, *, timed: bool) -> None:
    """Each row is a step. With no starts, they are laid end to end."""
    rows = Rows.join(timeline.rows)
    if timed or (rows.step >= 0).all():
        rows.keep(np.argsort(rows.start_ns if timed else rows.step, kind="stable"))
    if not timed:
        usable_ns = np.where(rows.duration_ns.view(np.uint64) <= MAX_DURATION_NS, rows.duration_ns, 0)
        rows.set(start_ns=np.cumsum(usable_ns) - usable_ns + 1)
    if "step" not in rows.given:
        rows.set(step=np.arange(len(rows)))
    timeline.rows = [rows]


def _rows(sheet: Sheet, names: Names, earlier: int, earlier_ns: int) -> tuple[Rows, Mask]:
    """All rows, and which of them are whole. A row of totals also sums the `earlier` pieces' rows."""
    name, texts = sheet.labels("name")
    if "name" not in sheet.columns:
        texts = ["step", ""]
    timed = time_column(sheet.columns, "start")
    rows = Rows(
        start_ns=sheet.times("start", instants=True) if timed else np.zeros(len(sheet), np.int64),
        duration_ns=sheet.times("duration"),
        name=names.codes(texts).take(name),
        category=_categories(sheet, name, texts),
    )
    _add_optional_columns(rows, sheet, names)
    whole = (rows.start_ns != NO_TIME) & (rows.duration_ns != NO_TIME) & (name != texts.index(""))
    several = len(rows) > 0 and earlier + len(rows) > 1
    if several and (_TOTAL.fullmatch(texts[name[-1]]) or ("name" not in sheet.columns and len(rows) > 3)):
        whole[-1] &= rows.duration_ns[-1] != earlier_ns + int(rows.duration_ns[:-1][whole[:-1]].sum())
    return rows, whole


def _add_optional_columns(rows: Rows, sheet: Sheet, names: Names) -> None:
    if time_column(sheet.columns, "launch"):
        rows.set(launch_ns=sheet.times("launch", instants=True))
    for column in {"stream", "gpu"}.intersection(sheet.columns):
        rows.set(**{column: sheet.ids(column)})
    for column in {"grid", "block"}.intersection(sheet.columns):
        rows.set(**{column: sheet.shapes(column)})
    for column, missing in (("step", -1), ("bytes", 0)):
        if column in sheet.columns:
            rows.set(**{column: sheet.integers(column, missing)})
    for column in {"peer", "tokens", "prefill"}.intersection(sheet.columns):
        rows.set(**{column: small(sheet.integers(column, -1))})
    if "context" in sheet.columns:
        rows.set(context=np.maximum(sheet.integers("context", -1), -1))
    if "communicator" in sheet.columns:
        codes = sheet.mapped(
            "communicator", lambda t: -1 if is_nothing(t) else names.code(t[:MAX_LABEL_CHARS])
        )
        rows.set(communicator=codes)
        # Only a communication kernel has one, whatever its name.
        unknown = (rows.communicator >= 0) & (rows.category == Category.KERNEL)
        rows.set(category=np.where(unknown, np.uint8(Category.COMM), rows.category))


def _categories(sheet: Sheet, name: Ints, names: list[str]) -> np.ndarray:
    codes, classes = sheet.labels("class")
    for text in classes:
        if column_key(text) not in (*_CLASSES, "class"):
            raise InputError(f"the class {text[:40]!r} is not one of compute, comm, copy and host")
    given = np.array([_CLASSES.get(column_key(text), Category.KERNEL) for text in classes], np.uint8)
    told = (given != Category.KERNEL).take(codes) if given.any() else np.False_
    if told.all():
        return given.take(codes)
    by_name = np.array([*map(_by_name, names)], np.uint8).take(name)
    return np.where(told, given.take(codes), by_name) if told.any() else by_name


def _by_name(name: str) -> Category:
    if host_kind(name) is Kind.ALLOCATOR or _PLAINLY_LOADER.match(name):
        return Category.HOST
    return Category.COPY if gpu_kind(name, ()) is Kind.COPY else Category.KERNEL

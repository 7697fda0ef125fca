"""Pipit's table of Enter and Leave events."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.sheet import Sheet, has_table, sheet_of, time_column
from jitterscope.collectors.reading.stacks import CallStacks
from jitterscope.collectors.reading.timeline import Category, Names, Rows, Timeline, groups, small
from jitterscope.events.errors import InputError
from jitterscope.events.table import MAX_TIME_NS, NO_TIME, Ints

_ENTER, _LEAVE, _INSTANT, _UNKNOWN = range(4)
_TYPES = {"enter": _ENTER, "entry": _ENTER, "leave": _LEAVE, "exit": _LEAVE, "instant": _INSTANT}
_TYPES |= {"loop enter": _ENTER, "loop leave": _LEAVE}
_ORIGINS = {"gpu_trace": Category.KERNEL, "cuda_api": Category.RUNTIME, "nvtx": Category.RANGE}
_PEER = re.compile(r"(receiver|sender)\W+([0-9]{1,9})")
_LENGTH = re.compile(r"msg_length\W+([0-9]{1,18})")


def _fits(columns: Collection[str]) -> bool:
    return "event_type" in columns and "name" in columns and any(c.startswith("timestamp") for c in columns)


def recognises(file: TraceFile) -> bool:
    return has_table(file, _fits)


def read(file: TraceFile) -> Iterator[Timeline]:
    sheet, names = sheet_of(file, _fits), Names()
    if not time_column(sheet.columns, "timestamp"):
        raise InputError("the column Timestamp has no unit; name it Timestamp (ns), (us), (ms) or (s)")
    (name, texts), (codes, types) = sheet.labels("name"), sheet.labels("event_type")
    kind = np.array([_TYPES.get(text.lower(), _UNKNOWN) for text in types])[codes]
    loops = np.array(["loop" in text.lower() for text in types])[codes]
    events = Rows(
        start_ns=sheet.times("timestamp", instants=True).clip(NO_TIME, MAX_TIME_NS - 1),
        name=names.codes(texts)[name],
        category=np.where(loops, Category.LOOP, _categories(sheet)),
        thread=np.maximum(sheet.ids("thread"), 0),
        stream=sheet.ids("streamid"),
        bytes=sheet.integers("bytes", 0),
    )
    _add_messages(events, sheet, kind)
    whole = sheet.whole_rows((events.start_ns != NO_TIME) & (kind != _UNKNOWN) & (name != texts.index("")))
    order = np.flatnonzero(whole)[np.argsort(events.start_ns[whole], kind="stable")]
    for rank, own in groups(sheet.ids("process")[order]):
        rows, kinds = events[order[own]], kind[order[own]]
        tables = [rows[kinds == _INSTANT], _calls(rows[kinds != _INSTANT], kinds[kinds != _INSTANT], file)]
        yield Timeline(names, tables, rank=rank if rank >= 0 else None)


def _categories(sheet: Sheet) -> Ints:
    """Pipit's reader of Nsight files adds where each event came from."""
    category = sheet.mapped("trace_type", lambda text: _ORIGINS.get(text, Category.FUNCTION))
    copies = sheet.mapped("type", lambda text: "mem" in text.lower())
    return np.where((category == Category.KERNEL) & copies, Category.COPY, category)


def _message(attributes: str) -> tuple[int, int, int]:
    """Its category, its peer or -1, and its size."""
    peer, length = _PEER.search(attributes), _LENGTH.search(attributes)
    if not peer or not length:
        return 0, -1, 0
    return Category.SEND if peer[1] == "receiver" else Category.RECEIVE, int(peer[2]), int(length[1])


def _add_messages(events: Rows, sheet: Sheet, kind: Ints) -> None:
    categories, peers, sizes = sheet.mapped("attributes", _message).T
    message = (kind == _INSTANT) & (peers >= 0)
    events.set(
        category=np.where(message, categories, events.category),
        peer=small(np.where(message, peers, -1)),
        bytes=np.where(message, sizes, events.bytes),
    )


def _calls(events: Rows, kinds: Ints, file: TraceFile) -> Rows:
    # GPU work does not nest, so each name on each stream is paired by itself.
    on_gpu = events.category <= Category.GRAPH
    lanes = np.where(on_gpu, -1 - ((events.stream + np.int64(1)) << 31 | events.name), events.thread)
    stacks = CallStacks()
    for lane, time_ns, name, kind in zip(
        *(c.tolist() for c in (lanes, events.start_ns, events.name, kinds)), strict=True
    ):
        (stacks.enter if kind == _ENTER else stacks.leave)(lane, time_ns, name)
    file.skip("unmatched", stacks.unmatched)
    paired, calls = stacks.rows(), events[kinds == _ENTER]
    on_gpu = on_gpu[kinds == _ENTER]
    never_left = on_gpu & np.isin(np.arange(len(calls)), stacks.never_left)
    calls.set(
        duration_ns=np.where(never_left, NO_TIME, paired.duration_ns),
        depth=np.where(on_gpu, -1, paired.depth),
    )
    return calls

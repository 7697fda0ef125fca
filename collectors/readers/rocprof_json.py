"""rocprofv3's JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import astuple

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.jsonstream import ArrayStream, readable_fields
from jitterscope.collectors.reading.rocm import copy_name, shapes
from jitterscope.collectors.reading.timeline import Category, Gpu, Names, Rows, Timeline, between, small
from jitterscope.events.table import MAX_TIME_NS, NO_TIME, Ints

_SECTION = re.compile(
    rb'"(agents|buffer_records|kernel_symbols|kernel_dispatch|memory_copy|hip_api|marker_api)"\s*:\s*\['
)
_FIRST_KEYS = rb"size|kind|key|arch_vgpr_count|accum_vgpr_count|correlation_id"
_GPU_AGENT = 2
Id = Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)]


class _Handle(msgspec.Struct, frozen=True, gc=False):
    handle: Id = 0
    internal: Id = 0


class _Sides(msgspec.Struct, frozen=True, gc=False):
    x: Id = 0
    y: Id = 1
    z: Id = 1


class _Dispatch(msgspec.Struct, frozen=True, gc=False):
    agent_id: _Handle = _Handle()
    queue_id: _Handle = _Handle()
    kernel_id: Id = 0
    workgroup_size: _Sides = _Sides()
    grid_size: _Sides = _Sides()


class _Record(msgspec.Struct, gc=False):
    """The fields that we use, of the records of every section."""

    start_timestamp: int = NO_TIME
    end_timestamp: int = NO_TIME
    kind: Id | str = 0
    operation: Id = 0
    thread_id: Id = 0
    correlation_id: _Handle = _Handle()
    stream_id: _Handle = _Handle()
    dispatch_info: _Dispatch = _Dispatch()
    src_agent_id: _Handle = _Handle()
    dst_agent_id: _Handle = _Handle()
    bytes: Id = 0
    id: _Handle = _Handle()
    type: int = 0
    product_name: str = ""
    kernel_id: int = 0
    kernel_name: str = ""
    formatted_kernel_name: str = ""
    operations: list[str] | None = None
    key: int | None = None
    value: str = ""


class _Process:
    def __init__(self) -> None:
        self.lists: dict[bytes, list[_Record]] = defaultdict(list)
        self.sections: set[bytes] = set()
        self.timed: list[tuple[bytes, Rows, Ints]] = []
        """Each table with its rows' keys: a kernel or an operation, and two agents."""

    def add(self, section: bytes, records: list[_Record]) -> None:
        if section in (b"agents", b"buffer_records", b"kernel_symbols"):
            self.lists[section] += records
            return
        self.lists[b"messages"] += [record for record in records if record.key is not None]
        if records := [record for record in records if record.key is None]:
            self.timed.append((section, *_rows(section, records)))

    def timeline(self) -> Timeline:
        agents = [agent for agent in self.lists[b"agents"] if agent.type == _GPU_AGENT]
        index = {agent.id.handle: place for place, agent in enumerate(agents)}
        timeline = Timeline(Names(), gpus={index[a.id.handle]: Gpu(model=a.product_name) for a in agents})
        kernels = {
            s.kernel_id: s.formatted_kernel_name or s.kernel_name for s in self.lists[b"kernel_symbols"]
        }
        messages = {record.key: record.value for record in self.lists[b"messages"]}
        operations = {
            _operation(kind, number): name
            for kind, listed in enumerate(self.lists[b"buffer_records"])
            for number, name in enumerate(listed.operations or ())
        }
        for section, rows, table in self.timed:
            keys, targets, sources = table.T.tolist()
            if section == b"kernel_dispatch":
                texts = [kernels.get(key) or f"kernel {key}" for key in keys]
            elif section == b"memory_copy":
                texts = [copy_name(operations.get(key, "")) for key in keys]
            else:
                marked = messages if section == b"marker_api" else {}
                calls = zip(rows.correlation.tolist(), keys, strict=True)
                texts = [marked.get(call) or operations.get(key, "unknown call") for call, key in calls]
            rows.set(name=timeline.names.codes(texts))
            if section in (b"kernel_dispatch", b"memory_copy"):
                rows.set(
                    gpu=[index.get(to, index.get(of, -1)) for to, of in zip(targets, sources, strict=True)]
                )
            timeline.rows.append(rows)
        return timeline


def recognises(file: TraceFile) -> bool:
    return bool(re.match(rb'\s*\{\s*"rocprofiler-sdk-tool"', file.text_head))


def read(file: TraceFile) -> Iterator[Timeline]:
    chunks, data, process = file.text_chunks(), b"", _Process()
    while True:
        if not (found := _SECTION.search(data)):
            if (chunk := next(chunks, None)) is None:
                file.cut_off |= not re.search(rb"\]\s*\}\s*\Z", data[-256:])
                break
            data = data[-256:] + chunk
            continue
        if found[1] in process.sections and process.timed:  # the list goes on to another process
            yield process.timeline()
            process = _Process()
        process.sections |= {found[1]} - {b"marker_api"}  # each has two of that name
        stream = ArrayStream(_Record, _FIRST_KEYS, _salvage, file)
        for records in stream.read(data[found.end() :], chunks):
            process.add(found[1], records)
        data = stream.rest if stream.closed else b""
    yield process.timeline()


def _salvage(text: bytes) -> list[_Record]:
    fields = readable_fields(text, _Record)
    return [_Record(**fields)] if fields else []


def _operation(kind: int | str, number: int) -> int:
    return (kind & 0xFFFF) << 16 | number & 0xFFFF if isinstance(kind, int) else -1


def _rows(section: bytes, records: list[_Record]) -> tuple[Rows, Ints]:
    times = [(record.start_timestamp, record.end_timestamp) for record in records]
    rows = Rows(
        **between(*np.array(times, object).clip(NO_TIME, MAX_TIME_NS).astype(np.int64).T),
        correlation=[record.correlation_id.internal for record in records],
    )
    keys = [(_operation(r.kind, r.operation), r.dst_agent_id.handle, r.src_agent_id.handle) for r in records]
    if section == b"kernel_dispatch":
        infos = [record.dispatch_info for record in records]
        keys = [(info.kernel_id, info.agent_id.handle, 0) for info in infos]
        sides = np.array([(*astuple(info.grid_size), *astuple(info.workgroup_size)) for info in infos]).T
        streams = [record.stream_id.handle or record.dispatch_info.queue_id.handle for record in records]
        rows.set(stream=small(streams), **shapes([*sides[:3]], [*sides[3:]]))
    elif section == b"memory_copy":
        streams = [record.stream_id.handle for record in records]
        rows.set(category=Category.COPY, stream=small(streams), bytes=[record.bytes for record in records])
    else:
        category = Category.RANGE if section == b"marker_api" else Category.RUNTIME
        rows.set(category=category, thread=[record.thread_id for record in records])
    return rows, np.array(keys, np.int64)

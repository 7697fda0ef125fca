"""PyTorch profiler traces, and other Chrome JSON."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any

import msgspec
import numpy as np

from jitterscope.collectors.reading.chrome import ChromeFile, Event, Int, durations_ns, ids, starts_ns
from jitterscope.collectors.reading.chrome_extras import Extras
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.host_activity import LARGE_GAP_NS, long_enough, own_frame
from jitterscope.collectors.reading.jsonstream import BROKEN, MAX_DEPTH, member, readable_fields
from jitterscope.collectors.reading.process_groups import group_label, listed_ranks
from jitterscope.collectors.reading.products import FIRST_MATRIX, flops
from jitterscope.collectors.reading.timeline import Category, Gpu, Names, Rows, Timeline, small
from jitterscope.events.errors import InputError
from jitterscope.events.source import MAX_LABEL_CHARS
from jitterscope.events.table import pack_dims

LAST = True
_CATEGORIES = {
    "kernel": Category.KERNEL,
    "gpu_memcpy": Category.COPY,
    "gpu_memset": Category.COPY,
    "memcpy": Category.COPY,
    "memset": Category.COPY,
    "cuda_sync": Category.SYNC,
    "cuda_runtime": Category.RUNTIME,
    "cuda_driver": Category.RUNTIME,
    "runtime": Category.RUNTIME,
    "cpu_op": Category.OPERATOR,
    "operator": Category.OPERATOR,
    "user_annotation": Category.RANGE,
    # Counters, the profiler's own span, and its copies of host ranges on the GPU's rows.
    "cuda_profiler_range": None,
    "trace": None,
    "gpu_user_annotation": None,
}
_ITEM_BYTES = {"Double": 8, "Long": 8, "Float": 4, "Int": 4, "Half": 2, "BFloat16": 2, "Short": 2}
_VERSIONS = {
    "cuda": "cuda_runtime_version",
    "cuda_driver": "cuda_driver_version",
    "cupti": "cupti_version",
    "hip": "hip_runtime_version",
    "nccl": "nccl_version",
}
_SIGNS = re.compile(rb'"(traceEvents|schemaVersion|deviceProperties|distributedInfo)"\s*:|"ph"\s*:\s*"')
_AFTER_A_LOG = re.compile(rb'\n\{\s*"(traceEvents|schemaVersion)"\s*:')
_Items = Annotated[int, msgspec.Meta(ge=0, le=2**56)]


class _Args(msgspec.Struct, gc=False):
    device: Int = -1
    stream: Int = -1
    correlation: Int = 0
    grid: tuple[Int, Int, Int] = (0, 1, 1)
    block: tuple[Int, Int, Int] = (0, 1, 1)
    bytes: Int = 0
    items: _Items = msgspec.field(default=0, name="In msg nelems")
    out_items: _Items = msgspec.field(default=0, name="Out msg nelems")
    dtype: str = ""
    group: str | int | None = msgspec.field(default=None, name="Process Group Name")
    group_id: str | int | None = msgspec.field(default=None, name="Process Group ID")
    description: str = msgspec.field(default="", name="Process Group Description")
    ranks: str | list[int] = msgspec.field(default="", name="Process Group Ranks")
    group_size: Int = msgspec.field(default=0, name="Group size")
    source: Int = msgspec.field(default=-1, name="Src Rank")
    destination: Int = msgspec.field(default=-1, name="Dst Rank")
    wait_on_stream: Int = -1
    wait_on_cuda_event_record_corr_id: Int = 0

    @property
    def size(self) -> int:
        """In bytes. As in nccl-tests, that of a gather or a scatter is the whole, not one rank's part."""
        return self.bytes or max(self.items, self.out_items) * _ITEM_BYTES.get(self.dtype, 1)


class _Shown(msgspec.Struct):
    """What an operator has if it was recorded with shapes, or with its stack."""

    shapes: Any = msgspec.field(default=None, name="Input Dims")
    stack: str = msgspec.field(default="", name="Call stack")


_SHOWN = msgspec.json.Decoder(_Shown)
_ARGS = msgspec.json.Decoder(_Args, strict=False)


def recognises(file: TraceFile) -> bool:
    head = file.text_head.lstrip()
    if head.startswith(b"[" * MAX_DEPTH):
        raise RecursionError
    if head.startswith((b"{", b"[")):
        return bool(_SIGNS.search(head))
    return bool(_AFTER_A_LOG.search(head[:4096]))


def read(file: TraceFile) -> Iterator[Timeline]:
    chrome, timeline = ChromeFile(file), Timeline(Names())
    extras, gpus_of_kernels = Extras(timeline.names), set[int]()
    for events in chrome.events():
        for rows in _tables(events, timeline, file):
            timeline.rows.append(rows)
            if rows.stored("category") == Category.KERNEL:
                gpus_of_kernels.update(np.unique(rows.stored("gpu")).tolist())
        if file.detail:
            timeline.rows += extras.add(events)
        file.make_room([timeline])
    timeline.rows += extras.tables(timeline.pieces(), file)
    if isinstance(about := member(chrome.metadata, "jitterscope"), dict) and "pids" in about:
        # Read as one process, its ranks would be taken for GPUs.
        raise InputError('it comes from `convert`, but its key "jitterscope" was moved; put that first')
    _describe(timeline, chrome.metadata, sorted(gpus_of_kernels))
    yield timeline


def _tables(events: list[Event], timeline: Timeline, file: TraceFile) -> Iterator[Rows]:
    by_cat: dict[str | None, list[Event]] = defaultdict(list)
    for event in events:
        if event.ph == "X" or not event.ph:
            by_cat[event.cat].append(event)
    for cat, found in by_cat.items():
        category = _CATEGORIES.get((cat or "").lower(), Category.FUNCTION)
        if cat == "python_function" and not file.detail:
            found = [e for e in found if (e.dur or 0) >= LARGE_GAP_NS / 2000 and e.ts is not None and e.name]
        elif category in (Category.FUNCTION, Category.SYNC) and not file.detail:
            continue
        if category is None:
            continue
        whole = [e for e in found if e.ts is not None and e.dur is not None and e.name is not None]
        file.skip("missing_field", len(found) - len(whole))
        if not whole:
            continue
        rows = Rows(
            start_ns=starts_ns(whole),
            duration_ns=durations_ns(whole),
            name=timeline.names.codes([event.name or "" for event in whole]),
            category=category,
        )
        if category <= Category.SYNC:
            _add_gpu_columns(rows, whole, category, timeline)
        else:
            rows.set(thread=ids([event.tid for event in whole]))
        if category is Category.RUNTIME:
            rows.set(correlation=[_args(event).correlation for event in whole])
        elif category is Category.OPERATOR:
            calls = {at: _args(e) for at, e in enumerate(whole) if e.name == "record_param_comms"}
            _add_communicators(rows, calls, timeline)
            if not file.detail:
                _add_flops(rows, whole)
                yield _callers(rows, whole, timeline.names)
        yield rows.shrunk()


def _add_flops(rows: Rows, events: Sequence[Event]) -> None:
    value = np.zeros(len(rows))
    for row, event in enumerate(events):
        if event.name in FIRST_MATRIX:
            value[row] = flops(event.name, _shown(event).shapes)
    if value.any():
        rows.set(value=value)


def _callers(operators: Rows, events: Sequence[Event], names: Names) -> Rows:
    """Old releases record no Python calls, but give each operator its stack, the innermost frame first."""
    frames = {}
    for row in np.flatnonzero(long_enough(operators)).tolist():
        stack = _shown(events[row]).stack if b'"Call stack"' in bytes(events[row].args) else ""
        if frame := next(filter(own_frame, stack.split(";")), None):
            frames[row] = frame
    rows = operators[np.array(list(frames), np.int64)]
    rows.set(name=names.codes(frames.values()), category=Category.FUNCTION)
    return rows


def _shown(event: Event) -> _Shown:
    try:
        return _SHOWN.decode(event.args)
    except BROKEN:
        return _Shown()


def _add_gpu_columns(rows: Rows, events: Sequence[Event], category: Category, timeline: Timeline) -> None:
    args = [_args(event) for event in events]
    device, stream = small([a.device for a in args]), small([a.stream for a in args])
    rows.set(
        gpu=np.where(device >= 0, device, small(ids([event.pid for event in events]))),
        stream=np.where(stream >= 0, stream, small(ids([event.tid for event in events]))),
        correlation=[a.correlation for a in args],
    )
    if category is Category.SYNC:
        rows.set(
            peer=small([a.wait_on_stream for a in args]),
            awaited=[a.wait_on_cuda_event_record_corr_id for a in args],
        )
        return
    rows.set(bytes=[a.size if a.dtype or a.items else a.bytes for a in args])
    if category is Category.KERNEL:
        rows.set(
            grid=pack_dims(*np.array([a.grid for a in args]).T),
            block=pack_dims(*np.array([a.block for a in args]).T),
        )
        _add_communicators(rows, {at: a for at, a in enumerate(args) if a.group is not None}, timeline)


def _add_communicators(rows: Rows, by_row: dict[int, _Args], timeline: Timeline) -> None:
    """A kernel may lack what the operator that launched it has, so both are labelled."""
    if not by_row:
        return
    communicator, peer, size = np.full(len(rows), -1), np.full(len(rows), -1), rows.bytes.copy()
    for row, args in by_row.items():
        if (group := args.group_id if args.group is None else args.group) is None or group == "":
            continue
        name = group_label(group, args.description)[:MAX_LABEL_CHARS].encode(errors="replace").decode()
        if not timeline.members.get(name):
            timeline.members[name] = listed_ranks(args.ranks, args.group_size)
        communicator[row], size[row] = timeline.names.code(name), args.size
        peer[row] = max(args.source, args.destination)
    rows.set(communicator=communicator, peer=small(peer), bytes=size)


def _args(event: Event) -> _Args:
    try:
        return _ARGS.decode(event.args)
    except BROKEN:
        text = bytes(event.args)
    fields = readable_fields(text, _Args)
    for shape in {"grid", "block"} - fields.keys():  # it may have more or fewer than three sides
        if isinstance(sides := member(text, shape), list):
            with suppress(*BROKEN):
                fields[shape] = msgspec.convert([*sides, 1, 1][:3], tuple[Int, Int, Int], strict=False)
    return _Args(**fields)


def _describe(timeline: Timeline, metadata: bytes, gpus_of_kernels: Iterable[int]) -> None:
    # By text, not as an object: its pg_config has been written as broken JSON.
    distributed = metadata.partition(b'"distributedInfo"')[2]
    timeline.rank = _natural(member(distributed, "rank"), 2**31)
    timeline.rank_advice = "it has no distributedInfo"
    timeline.world = _natural(member(distributed, "world_size"), 2**31) or 0
    timeline.origin_ns = _natural(member(metadata, "baseTimeNanoseconds"), 2**62) or 0
    timeline.host = str(member(metadata, "host_name") or "")
    timeline.versions = {
        name: str(value) for name, key in _VERSIONS.items() if (value := member(metadata, key))
    }
    _list_members(timeline, member(distributed, "pg_config"))
    devices = member(metadata, "deviceProperties")
    for device in devices if isinstance(devices, list) else ():
        if isinstance(device, dict) and isinstance(device.get("id"), int):
            timeline.gpus[device["id"]] = Gpu(str(device.get("uuid") or ""), _model(device))
    # ROCm numbers a kernel's GPU after the host's CPUs, so it may be none of those listed.
    if len(models := {gpu.model for gpu in timeline.gpus.values()}) == 1:
        for index in gpus_of_kernels:
            timeline.gpus.setdefault(index, Gpu(model=min(models)))


def _model(device: dict[str, Any]) -> str:
    """ROCm may give no name. What it does give still tells models apart."""
    major, minor, units = (device.get(key) for key in ("computeMajor", "computeMinor", "numSms"))
    return str(
        device.get("name") or (f"unnamed (architecture {major}.{minor}, {units} SMs)" if units else "")
    )


def _list_members(timeline: Timeline, groups: Any) -> None:
    """From the file's head, for the groups whose events gave too few of their ranks."""
    for group in groups if isinstance(groups, list) else ():
        if isinstance(group, dict):
            name = group_label(group.get("pg_name"), group.get("pg_desc"))
            if timeline.members.get(name) == []:
                timeline.members[name] = listed_ranks(group.get("ranks"), group.get("pg_size"))
    timeline.members = {name: ranks for name, ranks in timeline.members.items() if ranks}


def _natural(value: Any, limit: int) -> int | None:
    return int(value) if re.fullmatch(r"[0-9]{1,19}", str(value)) and int(value) < limit else None

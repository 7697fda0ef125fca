"""The CSV of `nsys stats`: cuda_gpu_trace, and cuda_api_trace and nvtx_pushpop_trace with it or alone."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.nvidia import call_name, range_name
from jitterscope.collectors.reading.sheet import Sheet, has_table, sheet_of, time_column
from jitterscope.collectors.reading.timeline import Category, Gpu, Names, Rows, Timeline, groups, small
from jitterscope.events.kinds import Kind, gpu_kind
from jitterscope.events.table import NO_TIME, Ints, pack_dims

_HOST_REPORT = re.compile("nvtx_pushpop_trace|cuda_api_trace")
_BYTES = {"b": 1, "byte": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def _column(columns: Collection[str], key: str) -> str:
    """A title such as CorrId, also if it was retyped as two words."""
    return next((column for column in columns if column.replace("_", "") == key), key)


def _fits(columns: Collection[str]) -> bool:
    timed = time_column(columns, "start") and time_column(columns, "duration") and "name" in columns
    return bool(timed) and any(_column(columns, key) in columns for key in ("corrid", "strm", "rangeid"))


def recognises(file: TraceFile) -> bool:
    return has_table(file, _fits)


def belongs(file: TraceFile, other: Path) -> bool:
    return (
        _HOST_REPORT.sub("cuda_gpu_trace", other.name) == file.path.name and other.parent == file.path.parent
    )


def read(file: TraceFile) -> Iterator[Timeline]:
    timeline, work = Timeline(Names()), Rows()
    hosts: dict[int, list[Rows]] = defaultdict(list)
    for part in file.parts(recognises):
        sheet = sheet_of(part, _fits)
        name, texts = sheet.labels("name")
        rows = Rows(
            start_ns=sheet.times("start", instants=True),
            duration_ns=sheet.times("duration"),
            correlation=sheet.integers(_column(sheet.columns, "corrid"), 0),
        )
        whole = (rows.start_ns != NO_TIME) & (rows.duration_ns != NO_TIME) & (name != texts.index(""))
        is_range = _column(sheet.columns, "rangeid") in sheet.columns
        if is_range or "tid" in sheet.columns:
            texts = [range_name(text.removeprefix(":")) if is_range else call_name(text) for text in texts]
            rows.set(
                thread=sheet.integers("tid", 0), category=Category.RANGE if is_range else Category.RUNTIME
            )
        else:
            copies = np.array([gpu_kind(text, ()) is Kind.COPY for text in texts])
            rows.set(
                category=np.where(copies[name], Category.COPY, Category.KERNEL), gpu=_gpus(sheet, timeline)
            )
            _add_gpu_columns(rows, sheet)
        rows.set(name=timeline.names.codes(texts)[name])
        rows.keep(sheet.whole_rows(whole))
        if "gpu" in rows.given:
            work = Rows.join([work, rows])
        else:
            for pid, own in groups(sheet.integers("pid", 0)[whole]):
                hosts[pid].append(rows[own])
    yield from _by_gpu(timeline, work, [Rows.join(hosts[pid]) for pid in sorted(hosts)], file)


def _by_gpu(whole: Timeline, work: Rows, hosts: list[Rows], file: TraceFile) -> Iterator[Timeline]:
    """The report of GPU work names no process, so each GPU is taken as a rank."""
    gpus = np.unique(work.gpu[work.gpu >= 0]).tolist()
    if len(gpus) < 2:
        yield replace(whole, rows=[work, *hosts])
        return
    parts = [work[own] for _, own in groups(np.maximum(work.gpu, gpus[0]))]
    if len(hosts) == 1:
        hosts = _shared(hosts[0], parts)
    # Launchers start their workers, and give them the GPUs, in order of rank.
    paired = len(hosts) == len(parts)
    for place, part in enumerate(parts):
        yield replace(whole, rows=[part, hosts[place]] if paired else [part])
    if hosts and not paired:
        file.warn(
            f"its {len(hosts)} processes cannot be tied to its {len(gpus)} GPUs; read the SQLite export"
        )
        yield from (replace(whole, rows=[host]) for host in hosts)


def _shared(host: Rows, parts: list[Rows]) -> list[Rows]:
    """Of one process on several GPUs. Each gets its launches and all ranges; the first, the other calls."""
    owner = np.zeros(len(host), np.int64)
    for place, part in enumerate(parts):
        owner[np.isin(host.correlation, part.correlation[part.correlation > 0])] = place
    return [host[(owner == place) | (host.category == Category.RANGE)] for place in range(len(parts))]


def _add_gpu_columns(rows: Rows, sheet: Sheet) -> None:
    rows.set(
        stream=small(sheet.integers("strm", -1)),
        grid=pack_dims(*(sheet.integers(_column(sheet.columns, f"grd{axis}"), 0) for axis in "xyz")),
        block=pack_dims(*(sheet.integers(_column(sheet.columns, f"blk{axis}"), 0) for axis in "xyz")),
    )
    for unit, size in _BYTES.items():
        if f"bytes_{unit}" in sheet.columns:
            rows.set(bytes=sheet.integers(f"bytes_{unit}", 0, size))


def _gpus(sheet: Sheet, timeline: Timeline) -> Ints:
    codes, devices = sheet.labels("device")
    indices = []
    for device in devices:  # as in "NVIDIA A100 (0)"
        number = re.search(r"^([0-9]{1,4})$| ?\(([0-9]{1,4})\)$", device)
        indices.append(int(number[1] or number[2]) if number else -1)
        if device:
            timeline.gpus[indices[-1]] = Gpu(model=device[: number.start()] if number else device)
    return np.array(indices)[codes]

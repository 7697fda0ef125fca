"""rocprofv3's CSV: the kernel trace, with the traces of copies, calls and markers beside it."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.rocm import call_category, copy_name, shapes
from jitterscope.collectors.reading.sheet import Sheet, has_table, sheet_of
from jitterscope.collectors.reading.timeline import Category, Gpu, Names, Rows, Timeline, between, small
from jitterscope.events.table import NO_TIME

_TITLES = ("kernel_name", "direction", "function")
_SIBLING = re.compile("memory_copy_trace|(hip|hsa|rccl|marker|rocdecode|rocjpeg)_api_trace|agent_info")


def _fits(columns: Collection[str]) -> bool:
    timed = "start_timestamp" in columns and "end_timestamp" in columns
    # The table of counters repeats each dispatch once for every counter.
    return timed and any(title in columns for title in _TITLES) and "counter_name" not in columns


def _lists_agents(columns: Collection[str]) -> bool:
    return "agent_type" in columns and "node_id" in columns


def recognises(file: TraceFile) -> bool:
    return has_table(file, _fits)


def belongs(file: TraceFile, other: Path) -> bool:
    return _SIBLING.sub("kernel_trace", other.name) == file.path.name and other.parent == file.path.parent


def read(file: TraceFile) -> Iterator[Timeline]:
    timeline = Timeline(Names())
    for part in file.parts(lambda part: recognises(part) or has_table(part, _lists_agents)):
        if recognises(part):
            timeline.rows.append(_rows(sheet_of(part, _fits), timeline.names))
        else:
            agents = sheet_of(part, _lists_agents)
            gpus = agents.mapped("product_name", lambda model: Gpu(model=model))
            column = "logical_node_id" if "logical_node_id" in agents.columns else "node_id"
            nodes = agents.integers(column, -1).tolist()
            timeline.gpus = dict(zip(nodes, gpus, strict=True))
    yield timeline


def _rows(sheet: Sheet, names: Names) -> Rows:
    title = next(title for title in _TITLES if title in sheet.columns)
    name, texts = sheet.labels(title)
    times = between(*(sheet.times(f"{edge}_timestamp", instants=True) for edge in ("start", "end")))
    rows = Rows(**times, correlation=sheet.integers("correlation_id", 0))
    whole = (rows.duration_ns != NO_TIME) & (name != texts.index(""))
    if title == "kernel_name":
        stream, queue = sheet.integers("stream_id", 0), sheet.integers("queue_id", -1)
        sides = [[sheet.integers(f"{of}_size_{axis}", 0) for axis in "xyz"] for of in ("grid", "workgroup")]
        rows.set(gpu=sheet.ids("agent_id"), stream=small(stream if stream.any() else queue), **shapes(*sides))
    elif title == "direction":
        texts = [*map(copy_name, texts)]
        leaves_gpu = np.array([text == "Memcpy DtoH" for text in texts])[name]
        gpu = np.where(leaves_gpu, sheet.ids("source_agent_id"), sheet.ids("destination_agent_id"))
        rows.set(category=Category.COPY, gpu=gpu, stream=sheet.ids("stream_id"))
    else:
        rows.set(category=sheet.mapped("domain", call_category), thread=sheet.integers("thread_id", 0))
    rows.set(name=names.codes(texts)[name])
    return rows[sheet.whole_rows(whole)]

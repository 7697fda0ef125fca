"""Nsight Systems' SQLite export."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jitterscope.collectors.reading.database import Database, opened, tables_of
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.nccl_payloads import label_ranges
from jitterscope.collectors.reading.nvidia import call_name, range_name
from jitterscope.collectors.reading.timeline import (
    Category,
    Gpu,
    Names,
    Place,
    Rows,
    Timeline,
    between,
    groups,
    small,
)
from jitterscope.events.table import NO_TIME, Ints

_Found = Iterator[tuple[Rows, Ints]]
"""Tables, each with its rows' global ids: a process's number above 24 bits of a thread's."""

_THREAD_BITS = 2**24 - 1
_NVTX_MARK, _NVTX_THREAD_NAME, _NVTX_RANGES = 34, 39, (59, 60, 70, 71)
_SYNC_NAMES = ("Sync", "Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync")


def recognises(file: TraceFile) -> bool:
    return not tables_of(file).isdisjoint({"StringIds", "TARGET_INFO_SESSION_START_TIME", "NVTX_EVENTS"})


def belongs(file: TraceFile, other: Path) -> bool:
    return other.suffix in (".nsys-rep", ".qdrep") and other.with_suffix(".sqlite") == file.path


def read(file: TraceFile) -> Iterator[Timeline]:
    names = Names()
    tables: dict[int, list[Rows]] = defaultdict(list)
    with opened(file) as database:
        ranges, places = _nvtx(database, names)
        found = [_gpu_work(database, names), _calls(database, names), ranges]
        if file.detail:
            found += [_waits(database, names), _system_calls(database, names), _mpi(database, names)]
        for rows, ids in (table for some in found for table in some):
            for process, own in groups(np.maximum(ids, 0) >> 24):
                tables[process].append(rows[own])
        origin = database.integers("TARGET_INFO_SESSION_START_TIME", "utcEpochNs")["utcEpochNs"]
        ranks, host = _mpi_ranks(database), _host(database)
        for process in sorted(tables, key=lambda process: (_first_gpu(tables[process]), process)):
            yield Timeline(
                names,
                tables[process],
                rank=ranks.get(process),
                origin_ns=int(origin[0]) if len(origin) and 0 < origin[0] < 2**62 else 0,
                host=host,
                places=places.get(process, {}),
                gpus=_gpus(database, process & _THREAD_BITS),
            )


def _first_gpu(tables: list[Rows]) -> int:
    """Launchers give their workers the GPUs in order of rank."""
    return min((int(rows.gpu.min()) for rows in tables if rows.category[0] <= Category.GRAPH), default=2**31)


def _gpu_work(database: Database, names: Names) -> _Found:
    titles = ("demangledName", "shortName", "mangledName")
    rows, found = database.gpu_work("CUPTI_ACTIVITY_KIND_KERNEL", Category.KERNEL, "globalPid", *titles)
    ids = np.select(
        [found[title] != NO_TIME for title in titles], [found[title] for title in titles], NO_TIME
    )
    places, texts = database.strings("StringIds", "id", ids)
    rows.set(name=names.codes(texts)[places])
    yield rows, found["globalPid"]
    for rows, found in database.copies(names, "globalPid"):
        yield rows, found["globalPid"]
    rows, found = database.gpu_work("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", Category.GRAPH, "globalPid", "graphId")
    graphs, places = np.unique(np.maximum(found["graphId"], 0), return_inverse=True)
    rows.set(name=names.codes(f"CUDA graph {graph}" for graph in graphs)[places])
    yield rows, found["globalPid"]


def _host_rows(database: Database, table: str, names: Names, category: Category) -> tuple[Rows, Ints]:
    key = "textId" if table.startswith("MPI") else "nameId"
    found = database.integers(table, "start", "end", "globalTid", "correlationId", key)
    places, texts = database.strings("StringIds", "id", found[key])
    rows = Rows(
        **between(found["start"], found["end"]),
        name=names.codes(call_name(text or "unknown call") for text in texts)[places],
        category=category,
        thread=found["globalTid"] & _THREAD_BITS,
        correlation=np.maximum(found["correlationId"], 0),
    )
    return rows, found["globalTid"]


def _calls(database: Database, names: Names) -> _Found:
    rows, ids = _host_rows(database, "CUPTI_ACTIVITY_KIND_RUNTIME", names, Category.RUNTIME)
    # With backtraces on, a call is written twice, once inside itself.
    order = np.lexsort((rows.start_ns, rows.correlation, ids))
    rows.keep(order)
    ids = ids[order]
    again = np.zeros(len(rows), bool)
    again[1:] = (np.diff(rows.correlation) == 0) & (np.diff(rows.name) == 0) & (np.diff(ids) == 0)
    again[1:] &= rows.end_ns[1:] <= rows.end_ns[:-1]
    yield rows[~again], ids[~again]


def _system_calls(database: Database, names: Names) -> _Found:
    for table in ("OSRT_API", "CUBLAS_EVENTS", "CUDNN_EVENTS"):
        yield _host_rows(database, table, names, Category.FUNCTION)


def _mpi(database: Database, names: Names) -> _Found:
    for table in ("MPI_COLLECTIVES_EVENTS", "MPI_START_WAIT_EVENTS", "MPI_OTHER_EVENTS", "MPI_P2P_EVENTS"):
        calls, ids = _host_rows(database, table, names, Category.FUNCTION)
        yield calls, ids
    found = database.integers("MPI_P2P_EVENTS", "remoteRank", "size")
    sends = np.array(["send" in text.lower() for text in names.texts()], bool)[calls.name]
    messages = Rows(
        start_ns=np.where(sends, calls.start_ns, calls.end_ns),
        name=calls.name,
        category=np.where(sends, Category.SEND, Category.RECEIVE),
        thread=calls.thread,
        peer=small(found["remoteRank"]),
        bytes=np.maximum(found["size"], 0),
    )
    yield messages, ids


def _nvtx(database: Database, names: Names) -> tuple[_Found, dict[int, dict[str, Place]]]:
    found = database.integers("NVTX_EVENTS", "start", "end", "eventType", "globalTid", "textId")
    places, registered = database.strings("StringIds", "id", found["textId"])
    inline = (text for (text,) in database.select("NVTX_EVENTS", "text", template="CAST({} AS TEXT)"))
    start, end, marks = found["start"], found["end"], found["eventType"] == _NVTX_MARK
    last_ns = max(start.max(initial=0), end.max(initial=0))  # a range may be open when the recording stops
    rows = Rows(
        **between(start, np.where(marks, start, np.where(end == NO_TIME, last_ns, end))),
        name=names.codes(range_name(t or registered[at] or "") for t, at in zip(inline, places, strict=True)),
        category=Category.RANGE,
        thread=found["globalTid"] & _THREAD_BITS,
    )
    wanted = marks | np.isin(found["eventType"], _NVTX_RANGES)
    communicators = label_ranges(database, rows, names, found["globalTid"])
    return iter([(rows[wanted], found["globalTid"][wanted])]), communicators


def _waits(database: Database, names: Names) -> _Found:
    keys = ("globalPid", "eventId", "eventSyncId")
    rows, found = database.gpu_work("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", Category.SYNC, "syncType", *keys)
    kind = found["syncType"]
    rows.set(name=names.codes(_SYNC_NAMES)[np.where((kind > 0) & (kind < len(_SYNC_NAMES)), kind, 0)])
    recorded = database.integers("CUPTI_ACTIVITY_KIND_CUDA_EVENT", *keys, "correlationId", "streamId")
    events: dict[tuple[int, ...], list[tuple[int, int]]] = defaultdict(list)
    for *key, correlation, stream in sorted(
        zip(*(column.tolist() for column in recorded.values()), strict=True)
    ):
        events[tuple(key)].append((correlation, stream))
    awaited = np.tile([0, -1], (len(rows), 1))
    for row, event in enumerate(zip(*(found[key].tolist() for key in keys), strict=True)):
        if before := bisect_left(events[event], (rows.correlation[row], 0)):
            awaited[row] = events[event][before - 1]
    rows.set(awaited=awaited[:, 0], peer=small(awaited[:, 1]))
    yield rows, found["globalPid"]


def _host(database: Database) -> str:
    """No other row of its table is fetched: one holds the environment."""
    table = "TARGET_INFO_SYSTEM_ENV"
    if not {"name", "value"} <= database.columns(table):
        return ""
    return next(
        (str(row[0] or "") for row in database.query(f"SELECT value FROM {table} WHERE name = 'Hostname'")),
        "",
    )


def _mpi_ranks(database: Database) -> dict[int, int]:
    found = list(database.select("MPI_RANKS", "globalTid", "rank"))
    for kind, thread, text in database.select("NVTX_EVENTS", "eventType", "globalTid", "text"):
        if kind == _NVTX_THREAD_NAME and (named := re.fullmatch(r"MPI Rank ([0-9]+)", str(text))):
            found.append((thread, int(named[1])))
    return {t >> 24: rank for t, rank in found if isinstance(t, int) and isinstance(rank, int) and rank >= 0}


def _gpus(database: Database, pid: int) -> dict[int, Gpu]:
    """By CUDA's index. Where that cannot be tied to one device there is no UUID: it says what to drain."""
    devices = {
        row[0]: row[1:] for row in database.select("TARGET_INFO_GPU", "id", "cuDevice", "uuid", "name")
    }
    visible = database.select("TARGET_INFO_CUDA_DEVICE", "pid", "cudaId", "gpuId")
    certain = {index: device for process, index, device in visible if process == pid and device in devices}
    gpus = {}
    for index, device in (certain or {device: device for device in devices}).items():
        cuda_index, uuid, model = devices[device]
        known = uuid and (certain or cuda_index == index)
        gpus[index] = Gpu(f"GPU-{uuid}" if known else "", str(model or ""))
    return {index: gpu for index, gpu in gpus.items() if isinstance(index, int)}

"""Nsight Systems' SQLite export."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from jitterscope.collectors.reading.database import THREAD_BITS, Columns, Database, named, opened, tables_of
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.nccl_payloads import NcclRanges
from jitterscope.collectors.reading.nvidia import call_name, range_name
from jitterscope.collectors.reading.timeline import (
    Category,
    Gpu,
    Names,
    Rows,
    Timeline,
    between,
    groups,
    small,
)
from jitterscope.events.table import NO_TIME

REPORTS = (".nsys-rep", ".qdrep")
"""The suffixes of the files that are exported."""
_NEIGHBOURS = 256
_NVTX_MARK, _NVTX_THREAD_NAME, _NVTX_RANGES = 34, 39, (59, 60, 70, 71)
_SYNC_NAMES = ("Sync", "Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync")


def recognises(file: TraceFile) -> bool:
    return not tables_of(file).isdisjoint({"StringIds", "TARGET_INFO_SESSION_START_TIME", "NVTX_EVENTS"})


def belongs(file: TraceFile, other: Path) -> bool:
    return other.suffix in REPORTS and other.with_suffix(".sqlite") == file.path


def read(file: TraceFile) -> Iterator[Timeline]:
    """Until rows are given to their process, `thread` is a global id: the process's above 24 bits of a thread's."""
    names = Names()
    timelines: dict[int, Timeline] = defaultdict(lambda: Timeline(names))
    first_gpus: dict[int, int] = defaultdict(lambda: 2**31)
    with opened(file) as database:
        nccl = NcclRanges(database, names, file.spool)
        found = [_nvtx(database, names, nccl), _gpu_work(database, names), _calls(database, names)]
        if file.detail:
            found += [_waits(database, names), _library_calls(database, names)]
        for rows in itertools.chain(*found):
            for process, own in groups(np.maximum(rows.thread, 0) >> 24):
                part = rows[own]
                part.set(thread=part.thread & THREAD_BITS)
                timelines[process].rows.append(part.shrunk())
                if part.category[0] <= Category.GRAPH:
                    first_gpus[process] = min(first_gpus[process], int(part.gpu.min()))
            file.make_room(timelines.values())
        origin = database.integers("TARGET_INFO_SESSION_START_TIME", "utcEpochNs")["utcEpochNs"]
        # No other row of this table is fetched: one holds the environment.
        hosts = list(database.select("TARGET_INFO_SYSTEM_ENV", "value", name="Hostname"))
        ranks, host = _mpi_ranks(database), str(hosts[0][0] or "") if hosts else ""
        # Launchers give their workers the GPUs in order of rank.
        for process in sorted(timelines, key=lambda process: (first_gpus[process], process)):
            yield replace(
                timelines[process],
                rank=ranks.get(process),
                origin_ns=int(origin[0]) if len(origin) and 0 < origin[0] < 2**62 else 0,
                host=host,
                places=nccl.places.get(process, {}),
                gpus=_gpus(database, process & THREAD_BITS),
            )


def _gpu_work(database: Database, names: Names) -> Iterator[Rows]:
    titles = ("demangledName", "shortName", "mangledName")
    for rows, found in database.gpu_work("CUPTI_ACTIVITY_KIND_KERNEL", Category.KERNEL, *titles):
        ids = [found[title] for title in titles]
        places, texts = database.strings(
            "StringIds", "id", np.select([own != NO_TIME for own in ids], ids, NO_TIME)
        )
        rows.set(name=names.codes(texts)[places])
        yield rows
    yield from database.copies(names)
    for rows, found in database.gpu_work("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", Category.GRAPH, "graphId"):
        graphs, places = np.unique(np.maximum(found["graphId"], 0), return_inverse=True)
        rows.set(name=names.codes(f"CUDA graph {graph}" for graph in graphs)[places])
        yield rows


def _host_rows(
    database: Database, table: str, names: Names, category: Category, *more: str
) -> Iterator[tuple[Rows, Columns]]:
    key = "textId" if table.startswith("MPI") else "nameId"
    for found in database.pieces(table, "start", "end", "globalTid", "correlationId", key, *more):
        places, texts = database.strings("StringIds", "id", found[key])
        rows = Rows(
            **between(found["start"], found["end"]),
            name=names.codes(call_name(text or "unknown call") for text in texts)[places],
            category=category,
            thread=found["globalTid"],
            correlation=np.maximum(found["correlationId"], 0),
        )
        yield rows, found


def _calls(database: Database, names: Names) -> Iterator[Rows]:
    """With backtraces on, a call is written twice, once inside itself. The two may lie in neighbouring pieces."""
    waiting = Rows()
    for fresh, _ in _host_rows(database, "CUPTI_ACTIVITY_KIND_RUNTIME", names, Category.RUNTIME):
        rows = Rows.join([waiting, fresh])
        order = np.lexsort((rows.start_ns, rows.correlation, rows.thread))
        calls = rows[order]
        again = (np.diff(calls.correlation) == 0) & (np.diff(calls.name) == 0) & (np.diff(calls.thread) == 0)
        again &= calls.end_ns[1:] <= calls.end_ns[:-1]
        rows.keep(np.delete(np.arange(len(rows)), order[1:][again]))
        yield rows[:-_NEIGHBOURS]
        waiting = rows[-_NEIGHBOURS:]
    yield waiting


def _library_calls(database: Database, names: Names) -> Iterator[Rows]:
    """With the messages of those that send or receive."""
    mpi = ("MPI_COLLECTIVES_EVENTS", "MPI_START_WAIT_EVENTS", "MPI_OTHER_EVENTS")
    for table in ("OSRT_API", "CUBLAS_EVENTS", "CUDNN_EVENTS", *mpi):
        yield from (rows for rows, _ in _host_rows(database, table, names, Category.FUNCTION))
    for calls, found in _host_rows(
        database, "MPI_P2P_EVENTS", names, Category.FUNCTION, "remoteRank", "size"
    ):
        sends = np.array(["send" in text.lower() for text in names.texts()], bool)[calls.name]
        yield calls
        yield Rows(
            start_ns=np.where(sends, calls.start_ns, calls.end_ns),
            name=calls.name,
            category=np.where(sends, Category.SEND, Category.RECEIVE),
            thread=calls.thread,
            peer=small(found["remoteRank"]),
            bytes=np.maximum(found["size"], 0),
        )


def _nvtx(database: Database, names: Names, nccl: NcclRanges) -> Iterator[Rows]:
    @cache
    def last_ns() -> int:
        pieces = database.pieces("NVTX_EVENTS", "start", "end")
        return max(int(times.max(initial=0)) for found in pieces for times in found.values())

    inline = database.select("NVTX_EVENTS", "text", template="CAST({} AS TEXT)")
    for found in database.pieces("NVTX_EVENTS", "start", "end", "eventType", "globalTid", "textId"):
        places, registered = database.strings("StringIds", "id", found["textId"])
        own = zip(places.tolist(), itertools.islice(inline, len(places)), strict=True)
        start, marks = found["start"], found["eventType"] == _NVTX_MARK
        wanted, end = marks | np.isin(found["eventType"], _NVTX_RANGES), np.where(marks, start, found["end"])
        if (wanted & (end == NO_TIME)).any():  # a range may be open when the recording stops
            end[~marks & (end == NO_TIME)] = last_ns()
        rows = Rows(
            **between(start, end),
            name=names.codes(range_name(text or registered[at] or "") for at, (text,) in own),
            category=Category.RANGE,
            thread=found["globalTid"],
        )
        yield rows[wanted & ~nccl.take(rows, wanted)]
    yield from nccl.labelled()


def _waits(database: Database, names: Names) -> Iterator[Rows]:
    """A wait on an event is for the latest call before it that recorded the event."""
    keys = ("globalPid", "eventId", "eventSyncId")
    recorded = database.integers("CUPTI_ACTIVITY_KIND_CUDA_EVENT", *keys, "correlationId", "streamId")
    events = np.sort(np.rec.fromarrays([*recorded.values()], dtype=[(key, np.int64) for key in recorded]))
    del recorded
    for rows, found in database.gpu_work(
        "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", Category.SYNC, "syncType", *keys[1:]
    ):
        rows.set(name=named(found["syncType"], _SYNC_NAMES, names))
        if len(events):
            asked = [*(found[key] for key in keys), rows.correlation, np.full(len(rows), NO_TIME)]
            at = np.searchsorted(events, np.rec.fromarrays(asked, dtype=events.dtype)) - 1
            before = events[at]
            same = (at >= 0) & np.all([before[key] == found[key] for key in keys], axis=0)
            rows.set(
                awaited=np.where(same, before["correlationId"], 0),
                peer=small(np.where(same, before["streamId"], -1)),
            )
        yield rows


def _mpi_ranks(database: Database) -> dict[int, int]:
    found = list(database.select("MPI_RANKS", "globalTid", "rank"))
    for thread, text in database.select("NVTX_EVENTS", "globalTid", "text", eventType=_NVTX_THREAD_NAME):
        if rank := re.fullmatch(r"MPI Rank ([0-9]+)", str(text)):
            found.append((thread, int(rank[1])))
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

"""nvprof's SQLite file (.nvvp, .nvprof, .sql)."""

import itertools
import uuid
from collections.abc import Iterator

import numpy as np

from jitterscope.collectors.reading.database import Database, opened, tables_of
from jitterscope.collectors.reading.demangle import demangle
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.nvidia import range_name
from jitterscope.collectors.reading.timeline import Category, Gpu, Names, Rows, Timeline, between

_CALLS = {  # of CUPTI's runtime callback ids, those that analyses look for, and the commonest
    10: "cudaGetLastError",
    13: "cudaLaunch",
    16: "cudaSetDevice",
    17: "cudaGetDevice",
    20: "cudaMalloc",
    22: "cudaFree",
    25: "cudaMallocHost",
    26: "cudaFreeHost",
    27: "cudaHostAlloc",
    31: "cudaMemcpy",
    41: "cudaMemcpyAsync",
    49: "cudaMemset",
    51: "cudaMemsetAsync",
    131: "cudaStreamSynchronize",
    135: "cudaEventRecord",
    137: "cudaEventSynchronize",
    138: "cudaEventQuery",
    147: "cudaStreamWaitEvent",
    165: "cudaDeviceSynchronize",
    211: "cudaLaunchKernel",
}
_RANGE_START, _RANGE_END = 2, 4


def recognises(file: TraceFile) -> bool:
    return "StringTable" in tables_of(file)


def read(file: TraceFile) -> Iterator[Timeline]:
    timeline = Timeline(names := Names())
    with opened(file) as database:
        for rows in itertools.chain(
            _kernels(database, names), database.copies(names), _calls(database, names)
        ):
            timeline.rows.append(rows)
            file.make_room([timeline])
        timeline.rows.append(_ranges(database, names, file))
        for index, raw, name in database.select("CUPTI_ACTIVITY_KIND_DEVICE", "id", "uuid", "name"):
            if isinstance(index, int) and isinstance(name, int):
                model = database.strings("StringTable", "_id_", np.array([name]))[1][0] or ""
                known = isinstance(raw, bytes) and len(raw) == 16
                timeline.gpus[index] = Gpu(f"GPU-{uuid.UUID(bytes=raw)}" if known else "", model)
    yield timeline


def _kernels(database: Database, names: Names) -> Iterator[Rows]:
    for table in ("CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL", "CUPTI_ACTIVITY_KIND_KERNEL"):
        for rows, found in database.gpu_work(table, Category.KERNEL, "name"):
            places, texts = database.strings("StringTable", "_id_", found["name"])
            plain = zip(texts, demangle([text or "" for text in texts]), strict=True)
            rows.set(name=names.codes(text and name for text, name in plain)[places])
            yield rows


def _calls(database: Database, names: Names) -> Iterator[Rows]:
    for api, known in (("runtime", _CALLS), ("driver", {})):
        table = f"CUPTI_ACTIVITY_KIND_{api.upper()}"
        for found in database.pieces(table, "start", "end", "cbid", "threadId", "correlationId"):
            ids, places = np.unique(found["cbid"], return_inverse=True)
            yield Rows(
                **between(found["start"], found["end"]),
                name=names.codes(known.get(call, f"CUDA {api} call {call}") for call in ids.tolist())[places],
                category=Category.RUNTIME,
                thread=found["threadId"] & 0xFFFF_FFFF,
                correlation=np.maximum(found["correlationId"], 0),
            )


def _ranges(database: Database, names: Names, file: TraceFile) -> Rows:
    """An NVTX range is two markers with one id."""
    table = "CUPTI_ACTIVITY_KIND_MARKER"
    found = database.integers(table, "flags", "id", "timestamp", "name")
    owners = database.select(table, "objectId", template="CAST({} AS BLOB)")  # a pid and a tid, 4 bytes each
    thread = np.array([int.from_bytes((owner or b"")[4:8], "little") for (owner,) in owners], np.int64)
    starts, ends = (np.flatnonzero(found["flags"] & flag) for flag in (_RANGE_START, _RANGE_END))
    _, begun, ended = np.intersect1d(found["id"][starts], found["id"][ends], return_indices=True)
    file.skip("unmatched", len(ends) - len(ended))
    # A range may be open when the recording stops.
    end_ns = np.full(len(starts), found["timestamp"].max(initial=0))
    end_ns[begun] = found["timestamp"][ends[ended]]
    places, texts = database.strings("StringTable", "_id_", found["name"][starts])
    return Rows(
        **between(found["timestamp"][starts], end_ns),
        name=names.codes(range_name(text or "") for text in texts)[places],
        category=Category.RANGE,
        thread=thread[starts],
    )

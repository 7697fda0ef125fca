"""Large synthetic recordings of one program, in each format that streams.

A step has STEP_KERNELS kernels with 200 names. The host launches them 1 ms ahead of the GPU, the first half from its
main thread and the rest from a second one, and then leaves the GPU idle for 2 ms under a range.
"""

import gzip
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

STEP_KERNELS, TABLE_RANKS = 1000, 8
_NAMES, _LAYER_KERNELS, _GROUP_ROWS = 200, 50, 400_000
_KERNEL_US, _AHEAD_US, _IDLE_US = 20, 1000, 2000
_STEP_US = STEP_KERNELS * _KERNEL_US + _IDLE_US
_EPOCH_NS = 1_700_000_000 * 10**9
_KERNEL_NAME = (
    "void at::native::vectorized_elementwise_kernel<4, Functor%d<float>, at::detail::Array<char*, 3> >"
    "(int, at::detail::Array<char*, 3>)"
)
_HOST = (
    '{"ph": "X", "cat": "%s", "name": "%s", "pid": 9, "tid": %d, "ts": %d.125, "dur": %d.5, "args": {%s}},\n'
)
_KERNEL = (
    f'{{"ph": "X", "cat": "kernel", "name": "{_KERNEL_NAME}", "pid": 0, "tid": 7, "ts": %d.375, "dur": 18.25, '
    '"args": {"queued": 0, "device": 0, "context": 1, "stream": 7, "correlation": %d, '
    '"registers per thread": 32, "shared memory": 0, "grid": [%d, 1, 1], "block": [128, 1, 1]}},\n'
)
_FLOW = '{"ph": "%s", "id": %d, "pid": 9, "tid": 9, "ts": %d.125, "cat": "ac2g", "name": "ac2g"},\n'
_THREADS = 9, 10


def _launches(kernels: int, thread: int | None = None) -> Iterator[tuple[int, int, int]]:
    """Each kernel's number from 1, its thread, and the microsecond at which its operator begins."""
    for index in range(kernels):
        step, place = divmod(index, STEP_KERNELS)
        own = _THREADS[2 * place // STEP_KERNELS]
        if thread in (None, own):
            yield index + 1, own, 10**6 + step * _STEP_US + place * _KERNEL_US


def _ranges(kernels: int) -> Iterator[tuple[str, int, int, int]]:
    """Each one's name, thread, start and duration in microseconds."""
    for number, thread, at in _launches(kernels):
        step, place = divmod(number - 1, STEP_KERNELS)
        if place == 0:
            yield f"ProfilerStep#{step}", thread, at - 1, _STEP_US - 1
            yield "logging", thread, at + _STEP_US - _IDLE_US, _IDLE_US - 10
        if place % _LAYER_KERNELS == 0:
            yield f"layer {place // _LAYER_KERNELS}", thread, at, _LAYER_KERNELS * _KERNEL_US - 2


def write_pytorch(path: Path, kernels: int) -> None:
    """Each kernel has two operators, a launch and an arrow. Each kind, and each thread's operators, is a section."""
    with gzip.open(path, "wt", 1) if path.suffix == ".gz" else path.open("w") as out:
        out.write('{"distributedInfo": {"rank": 0}, "traceEvents": [\n')
        for own in reversed(_THREADS):
            for number, thread, at in _launches(kernels, own):
                args = f'"External id": {number}'
                out.write(_HOST % ("cpu_op", "aten::linear", thread, at + 1, 9, args))
                out.write(_HOST % ("cpu_op", "aten::addmm", thread, at + 2, 7, args))
        for number, _, at in _launches(kernels):
            out.write(_KERNEL % (number % _NAMES, at + _AHEAD_US, number, 1 + number % _NAMES))
        for number, thread, at in _launches(kernels):
            out.write(
                _HOST % ("cuda_runtime", "cudaLaunchKernel", thread, at + 3, 4, f'"correlation": {number}')
            )
        for number, _, at in _launches(kernels):
            out.write(_FLOW % ("s", number, at + 3) + _FLOW % ("f", number, at + _AHEAD_US))
        out.writelines(_HOST % ("user_annotation", *one, "") for one in _ranges(kernels))
        out.write(f'{{"ph": "i", "name": "Record Window End"}}], "baseTimeNanoseconds": {_EPOCH_NS}}}')


def write_nsight(path: Path, kernels: int) -> None:
    """Each kernel has a launch, and an NVTX range for its operator."""
    process = 1 << 48 | 200 << 24
    operators = ((f"aten::addmm, op_id = {n}", thread, at + 1, 9) for n, thread, at in _launches(kernels))
    tables = {
        "StringIds (id INTEGER PRIMARY KEY, value)": [
            *((code, _KERNEL_NAME % code) for code in range(_NAMES)),
            (_NAMES, "cudaLaunchKernel_v7000"),
        ],
        "TARGET_INFO_SESSION_START_TIME (utcEpochNs)": [(_EPOCH_NS,)],
        "CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, streamId, correlationId, globalPid, demangledName, gridX)": (
            (
                (at + _AHEAD_US) * 1000,
                (at + _AHEAD_US + 18) * 1000,
                0,
                7,
                n,
                process,
                n % _NAMES,
                1 + n % _NAMES,
            )
            for n, _, at in _launches(kernels)
        ),
        "CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId)": (
            ((at + 3) * 1000, (at + 7) * 1000, process + thread, n, _NAMES)
            for n, thread, at in _launches(kernels)
        ),
        "NVTX_EVENTS (start, end, eventType, text, globalTid)": (
            (at * 1000, (at + length) * 1000, 59, name, process + thread)
            for some in (operators, _ranges(kernels))
            for name, thread, at, length in some
        ),
    }
    with closing(sqlite3.connect(path)) as connection, connection:
        for table, records in tables.items():
            connection.execute(f"CREATE TABLE {table}")
            connection.executemany(
                f"INSERT INTO {table.split()[0]} VALUES (?{',?' * table.count(',')})", records
            )


def write_table(path: Path, kernels: int) -> None:
    """Of TABLE_RANKS ranks, interleaved, with the kernels alone."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    random, names = np.random.default_rng(0), pa.array([f"kernel_{index}" for index in range(_NAMES)])

    def groups() -> Iterator[pa.Table]:
        for begin in range(0, kernels, _GROUP_ROWS):
            place, rank = np.divmod(np.arange(begin, min(begin + _GROUP_ROWS, kernels)), TABLE_RANKS)
            start_ns = _EPOCH_NS + (place * _KERNEL_US + place // STEP_KERNELS * _IDLE_US) * 1000
            yield pa.table(
                {
                    "name": names.take(place % _NAMES),
                    "start_ns": start_ns,
                    "duration_ns": random.integers(18_000, 19_800, len(place)),
                    "launch_ns": start_ns - _AHEAD_US * 1000,
                    "rank": rank,
                    "stream": np.full(len(place), 7),
                    "grid": place % _NAMES + 1,
                    "step": place // STEP_KERNELS,
                }
            )

    kind = csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter
    with kind(path, next(groups()).schema) as writer:
        for group in groups():
            writer.write_table(group)


WRITERS: dict[str, Callable[[Path, int], None]] = {
    "parquet": write_table,
    "csv": write_table,
    "sqlite": write_nsight,
    "json": write_pytorch,
    "json.gz": write_pytorch,
}
"""By the end of the file's name."""

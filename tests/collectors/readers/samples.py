"""Small recordings in each format, written by hand, and plain views of what is read from them."""

import json
import sqlite3
import struct
from contextlib import closing
from pathlib import Path

from jitterscope.collectors.files import load
from jitterscope.events.kinds import Kind
from jitterscope.events.table import OPTIONAL_COLUMNS

DAMAGED = Path(__file__).with_name("damaged")
EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
EPOCH_NS = 1_718_000_000_000_000_000  # 2024-06-10 06:13:20 UTC


def column(capture, name):
    values = (
        capture.events.optional(name) if name in OPTIONAL_COLUMNS else getattr(capture.events, name)
    ).tolist()
    if name in ("name", "operator", "communicator"):
        return [capture.events.names[code] if code >= 0 else None for code in values]
    return [Kind(value).name for value in values] if name == "kind" else values


def rows_of(capture, *names):
    return list(zip(*(column(capture, name) for name in names), strict=True))


def rows(recording, *names):
    """Of every capture in turn."""
    return [row for capture in recording.captures for row in rows_of(capture, *names)]


def loaded(folder, content, name="file"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load([path])


def host(name, ts, dur, cat="cpu_op", tid=1, **args):
    return {"ph": "X", "cat": cat, "name": name, "pid": 9, "tid": tid, "ts": ts, "dur": dur, "args": args}


def launch(ts, correlation, tid=1, name="cudaLaunchKernel", dur=2):
    return host(name, ts, dur, "cuda_runtime", tid, correlation=correlation)


def kernel(name, ts, dur, correlation=0, cat="kernel", **args):
    args = {"device": 0, "stream": 7, "correlation": correlation, **args}
    return {"ph": "X", "cat": cat, "name": name, "pid": 0, "tid": 7, "ts": ts, "dur": dur, "args": args}


def kineto(*events, rank=0, **top):
    about = {} if rank is None else {"distributedInfo": {"rank": rank}}
    return json.dumps({"traceEvents": events, **about, **top})


def database(path, **tables):
    with closing(sqlite3.connect(path)) as connection, connection:
        for table, (columns, *records) in tables.items():
            connection.execute(f"CREATE TABLE {table} ({columns.replace(' ', ',')})")
            connection.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(records[0]))})", records)
    return path


def nsys(path, **more):
    """Two processes, of which the one with the higher pid has GPU 0."""
    first, second = 1 << 48 | 200 << 24, 1 << 48 | 100 << 24
    tables = {
        "StringIds": [
            "id value",
            (1, "gemm(float*)"),
            (2, "cudaLaunchKernel_v7000"),
            (3, "TOKEN=secret"),
            (4, "step 8"),
        ],
        "TARGET_INFO_SESSION_START_TIME": ["utcEpochNs", (EPOCH_NS,)],
        "TARGET_INFO_GPU": ["id cuDevice uuid name", (0, 1, "aa", "H100"), (1, 0, "bb", "H100")],
        "TARGET_INFO_CUDA_DEVICE": ["pid cudaId gpuId", (200, 0, 1)],
        "CUPTI_ACTIVITY_KIND_KERNEL": [
            "start end deviceId streamId correlationId globalPid demangledName gridX gridY gridZ",
            (300, 400, 0, 7, 1, first, 1, 8, 2, 1),
            (400, 450, 0, 7, 2, first, 1, 8, 2, 1),
            (310, 500, 1, 7, 1, second, 1, 8, 2, 1),
        ],
        "CUPTI_ACTIVITY_KIND_MEMCPY": [
            "start end deviceId globalPid bytes copyKind",
            (500, 600, 0, first, 64, 2),
        ],
        "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": ["start end deviceId globalPid graphId", (600, 900, 0, first, 4)],
        "CUPTI_ACTIVITY_KIND_RUNTIME": [
            "start end globalTid correlationId nameId",
            (120, 130, first + 5, 1, 2),
            (220, 230, first + 5, 2, 2),
            (150, 160, second + 5, 1, 2),
        ],
        "NVTX_EVENTS": [
            "start end eventType text textId globalTid",
            (100, 190, 59, "step 7", None, first + 5),
            (110, 140, 59, "aten::mm, op_id = 31", None, first + 5),
            (200, None, 59, None, 4, first + 5),
        ],
    }
    return database(path, **(tables | more))


def rocpd(path):
    tables = {
        "string": [
            "id string",
            (1, "MARKER_CORE_RANGE_API"),
            (2, "HIP_RUNTIME_API"),
            (3, "hipLaunchKernel"),
            (4, "MEMORY_COPY_DEVICE_TO_HOST"),
        ],
        "info_node": ["id hostname", (1, "node-a")],
        "info_agent": ["id type type_index product_name", (0, "CPU", 0, "EPYC"), (3, "GPU", 1, "MI300X")],
        "info_kernel_symbol": ["id kernel_name display_name", (1, "gemm.kd", None)],
        "event": [
            "id category_id stack_id extdata",
            (1, 1, 6, '{"message":"forward"}'),
            (2, 2, 7, "{}"),
            (3, None, 7, "{}"),
        ],
        "region": ["start end tid name_id event_id", (10, 40, 5, None, 1), (20, 25, 5, 3, 2)],
        "kernel_dispatch": [
            "start end agent_id kernel_id event_id grid_size_x workgroup_size_x",
            (50, 60, 3, 1, 3, 1024, 256),
        ],
        "memory_copy": ["start end name_id src_agent_id dst_agent_id size", (70, 80, 4, 3, 0, 64)],
    }
    return database(path, **{f"rocpd_{name}_0001": table for name, table in tables.items()})


def nsys_nccl(path):
    """The process of GPU 0 is the second of its communicator. It sends in a group, and then gathers."""
    first, second = (1 << 48 | 200 << 24) + 5, (1 << 48 | 100 << 24) + 5

    def payload(schema, layout, *values):
        data = struct.pack(f"<Q{layout}", 0xABC, *values)
        return struct.pack("<4Q", 1, schema, len(data), 32) + data

    fields = {
        1: [("No. of ranks", 5, 8), ("Rank", 5, 12)],
        2: [("Message size [bytes]", 22, 8)],
        3: [("Message size [bytes]", 22, 8), ("Peer rank", 5, 16)],
    }
    entries = [
        (schema, *field)
        for schema, own in fields.items()
        for field in [("NCCL communicator ID", 18, None), *own]
    ]
    ranges = [
        (1, 9, "ncclCommInitRank", first, payload(1, "ii", 2, 1)),
        (1, 9, "ncclCommInitRank", second, payload(1, "ii", 2, 0)),
        (100, 101, "ncclGroupStart", first, None),
        (102, 103, "ncclSend", first, payload(3, "Qi", 500, 0)),
        (110, 140, "ncclGroupEnd", first, None),
        (210, 240, "ncclAllGather", first, payload(2, "Q", 40)),
    ]
    return nsys(
        path,
        StringIds=["id value", (1, "ncclDevKernel"), (2, "cudaLaunchKernel")],
        TARGET_INFO_SYSTEM_ENV=["name value", ("DeviceEnvironment", "TOKEN=secret"), ("Hostname", "node-a")],
        NVTX_PAYLOAD_SCHEMA_ENTRIES=["schemaId name type offset", *entries],
        NVTX_EVENTS=["eventType start end text globalTid binaryData", *((59, *row) for row in ranges)],
    )


def nvprof(path):
    owner = bytes([9, 0, 0, 0, 255, 255, 255, 255])
    return database(
        path,
        StringTable=["_id_ value", (1, "_Z5saxpyPfi"), (2, "forward")],
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL=["start end name correlationId deviceId", (50, 60, 1, 4, 0)],
        CUPTI_ACTIVITY_KIND_RUNTIME=[
            "start end cbid threadId correlationId",
            (20, 25, 211, -1, 4),
            (1, 5, 20, -1, 3),
        ],
        CUPTI_ACTIVITY_KIND_MARKER=[
            "flags id timestamp name objectId",
            (2, 1, 10, 2, owner),
            (4, 1, 30, 0, owner),
        ],
    )


def rocprof_json(pids=(1,)):
    def timed(start, end, kind, operation, correlation, **more):
        ids = {
            "kind": kind,
            "operation": operation,
            "thread_id": 3,
            "correlation_id": {"internal": correlation},
        }
        return {"size": 1, **ids, "start_timestamp": start, "end_timestamp": end, **more}

    shape = {"workgroup_size": {"x": 128, "y": 1, "z": 1}, "grid_size": {"x": 8192, "y": 2, "z": 1}}
    dispatch = {"agent_id": {"handle": 72}, "queue_id": {"handle": 4}, "kernel_id": 5, **shape}
    kinds = [
        ("HIP", ["hipLaunchKernel"]),
        ("MARKER", ["roctxRangePushA"]),
        ("COPY", ["MEMORY_COPY_DEVICE_TO_HOST"]),
    ]
    processes = [
        {
            "metadata": {"pid": pid},
            "agents": [
                {"size": 1, "id": {"handle": handle}, "type": kind, "product_name": name}
                for handle, kind, name in ((70, 1, "EPYC"), (71, 2, "MI300"), (72, 2, "MI350"))
            ],
            "strings": {
                "buffer_records": [{"kind": kind, "operations": names} for kind, names in kinds],
                "marker_api": [{"key": 1, "value": "forward"}],
            },
            "kernel_symbols": [{"size": 1, "kernel_id": 5, "formatted_kernel_name": "gemm"}],
            "buffer_records": {
                "kernel_dispatch": [timed(300, 400 + pid, 11, 2, 2, dispatch_info=dispatch)],
                "hip_api": [timed(200, 210, 0, 0, 2)],
                "marker_api": [timed(100, 250, 1, 0, 1)],
                "memory_copy": [
                    timed(
                        500, 600, 2, 0, 3, src_agent_id={"handle": 72}, dst_agent_id={"handle": 70}, bytes=9
                    )
                ],
            },
        }
        for pid in pids
    ]
    return json.dumps({"rocprofiler-sdk-tool": processes})


NSYS_GPU_TRACE = """Generating SQLite file report.sqlite from report.nsys-rep
Processing [report.sqlite] with [cuda_gpu_trace.py]...

Start (us),Duration (us),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Bytes (MB),Device,Ctx,Strm,Name
10.001,2.500,5,,,,,,,4.194,NVIDIA A100-SXM4-80GB (1),1,13,[CUDA memcpy Host-to-Device]
20.000,7.072,6,64,2,1,256,1,1,,NVIDIA A100-SXM4-80GB (1),1,13,"void scale<int, 4>(int *)"
"""
NSYS_API_TRACE = "Start (ns),Duration (ns),Name,Result,CorrID,Pid,Tid\n15000,900,cudaLaunchKernel,0,6,53,53\n"
NSYS_NVTX_TRACE = (
    "Start (ns),End (ns),Duration (ns),Name,PID,TID,RangeId\n14000,17000,3000,:forward,53,53,1\n"
)
TEGRASTATS = "".join(
    f"06-10-2024 06:13:{second} RAM 2662/7607MB (lfb 5x4MB) CPU [16%@1728] EMC_FREQ 1%@2133 GR3D_FREQ 9%@[{mhz}] "
    "cpu@50.2C gpu@61.8C VDD_IN 6389mW/6389mW VDD_CPU_GPU_CV 1993mW/1900mW\n"
    for second, mhz in ((20, 1020), (20, 918), (21, 306))
)
DMON = """#Date       Time        gpu    pwr  gtemp  mtemp     sm   mclk   pclk  pviol  tviol
#YYYYMMDD   HH:MM:SS    Idx      W      C      C      %    MHz    MHz      %   bool
 20240610   06:13:20      0    640      -      -     99   2619   1980      0      0
 20240610   06:13:20      1    500     88      -     99   2619   1365     12      1
"""
PROJECTIONS = {
    "run.sts": 'PROJECTIONS_ID\nPROCESSORS 2\nCHARE 0 "Ping" -1\nENTRY CHARE 4 "recv(Msg* m)" 0 0\n'
    "EVENT 3 my phase\nEND\n",
    "run.0.log": "PROJECTIONS-RECORD 5\n6 100\n100 3 105 1 0\n100 3 108 1 0\n1 5 4 110 7 0 96 0\n7 200\n",
    "run.1.log": "PROJECTIONS-RECORD 6\n6 100\n14 101 1\n15 120 1\n2 5 4 120 7 0 96 0 0\n3 0 4 150 7 0 0 0\n7 200\n",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder

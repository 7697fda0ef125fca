"""A recording that is read in pieces and waits on disk gives what it gives when it is held whole."""

import gzip
import json
import os

import numpy as np
import pandas as pd
import pytest

from jitterscope import read
from jitterscope.analysis.analyze import analyze
from jitterscope.analysis.page import activity
from jitterscope.analysis.trace import building
from jitterscope.analysis.trace.conversion import Conversion
from jitterscope.cli.root import jitterscope
from jitterscope.collectors.files import load
from jitterscope.collectors.readers import converted_parquet, kernels_table, nsys_sqlite
from jitterscope.collectors.reading import database, file, gather, sheet, table
from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.events import codec
from jitterscope.events.errors import InputError
from jitterscope.events.kinds import COMM_PATTERNS
from jitterscope.events.table import COLUMNS, OPTIONAL_COLUMNS, Events
from tests.collectors.readers import samples
from tests.collectors.readers.samples import EPOCH_NS, EXAMPLES, host, kernel, kineto, launch, rows
from tests.jobs import simulate, write_table

ROWS = 600


def shrink(monkeypatch, scale=1):
    for module, name, value in (
        (file, "HELD_ROWS", 100),
        (table, "BLOCK_ROWS", 16),
        (table, "PIECE_ROWS", 40),
        (database, "PIECE_ROWS", 31),
        (kernels_table, "_PIECE_ROWS", 70),
        (converted_parquet, "_PIECE_ROWS", 70),
        (sheet, "PIECE_BYTES", 3000),
        (file, "CHUNK_BYTES", 1024),
    ):
        monkeypatch.setattr(module, name, value * scale)
    monkeypatch.setattr(gather, "HELD_ROWS", 0)
    monkeypatch.setattr(table, "MOST_OVERLAPS", 2)
    monkeypatch.setattr(nsys_sqlite, "_NEIGHBOURS", 2)
    monkeypatch.setattr("jitterscope.events.capture.LARGE_BATCH_EVENTS", 20 * scale)


def both(folder, monkeypatch, scale=1):
    whole = load([folder])
    shrink(monkeypatch, scale)
    spooled = load([folder], spooling=True)
    assert not any(isinstance(capture.rows, Events) for capture in spooled.captures)
    return whole, spooled


def assert_same(whole, spooled):
    for field in ("run", "skipped", "setup", "gaps", "products"):
        assert getattr(spooled, field) == getattr(whole, field)
    assert sorted(spooled.warnings) == sorted(whole.warnings)
    about = [
        [(c.id, c.source, c.members, c.start_ns, len(c.rows)) for c in one.captures]
        for one in (whole, spooled)
    ]
    assert about[0] == about[1]
    assert rows(spooled, *COLUMNS, *OPTIONAL_COLUMNS) == rows(whole, *COLUMNS, *OPTIONAL_COLUMNS)
    for capture in spooled.captures:
        first, watermark_ns, ends = 0, 0, []
        for batch in (codec.decode(codec.encode(batch)) for batch in capture.batches(25)):
            assert batch.first == first and batch.events.start_ns.min() >= watermark_ns
            first, watermark_ns, ends = batch.stop, batch.watermark_ns, [*ends, batch.ends_source]
        assert ends == [False] * (len(ends) - 1) + [True]


def kernels(shuffled):
    """Two replicas of two ranks, with tied starts, steps marked on the host, and rows that cannot be used."""
    random = np.random.default_rng(0)
    made = pd.DataFrame(
        {
            "name": random.choice(
                ["gemm<a, b>", "two\nlines", "µ", "ncclSend", "Memcpy HtoD", "cudaMalloc"], ROWS
            ),
            "start_ns": EPOCH_NS + np.sort(random.integers(0, 150, ROWS)) * 10**6,
            "duration_ns": random.integers(-5, 200, ROWS) * 1000,
            "rank": random.choice([0, 1, -1], ROWS, p=[0.49, 0.49, 0.02]),
            "replica": random.choice(["a", "b"], ROWS),
            "stream": random.integers(0, 3, ROWS),
            "group": np.where(np.arange(ROWS) < 100, "early", "late"),
            "class": "",
        }
    )
    made["communicator"] = np.where(made["name"] == "ncclSend", "pp", "")
    made["peer"] = np.where(made["name"] == "ncclSend", 1, -1)
    made["gpu"] = np.where(made["rank"] == 0, random.integers(-1, 1, ROWS), random.integers(2, 4, ROWS))
    marks = np.arange(5, ROWS, 37)
    made.loc[marks, ["name", "class", "duration_ns"]] = [[f"step {row}", "host", 1] for row in marks]
    made.loc[77, "start_ns"] = 5
    return made.sample(frac=1, random_state=0) if shuffled else made


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("name", ["k.parquet", "k.csv"])
def test_ids_records_and_losses_are_the_same(tmp_path, monkeypatch, shuffled, name):
    made = kernels(shuffled)
    (made.to_csv if name == "k.csv" else made.to_parquet)(tmp_path / name, index=False)
    whole, spooled = both(tmp_path, monkeypatch)
    assert len(whole.skipped) == 3 and len(whole.captures) == 6
    assert_same(whole, spooled)
    assert analyze(spooled).to_json() == analyze(whole).to_json()


def saved(late="k", gpus=("0",), mark="."):
    lines = [
        f"{'é' if n < 400 else late};{n + 1};{1 if n else f'0{mark}5'};{gpus[n * len(gpus) // ROWS]}"
        for n in range(ROWS)
    ]
    return "a title\r\nname;start_us;duration_us;gpu\r\n" + "".join(f"{line}     \r\n" for line in lines)


@pytest.mark.parametrize(
    "content",
    [
        saved().encode() + "è;900;1;0\n".encode("cp1252"),
        saved().encode("utf-16"),
        saved(gpus=("0", "zulu", "alpha", "7")).encode(),
        (saved(mark=",") + "k;900;1,500;0\n").encode(),
        (saved() + "Total;900;599.5;0\n").encode(),
        (saved(late='5" pipe') + "k;9").encode(),
        gzip.compress(saved().encode())[:-200],
    ],
    ids=["late cp1252", "utf-16", "words for GPUs", "decimal comma", "totals", "stray quotes", "cut gzip"],
)
def test_what_one_end_of_a_csv_file_shows_holds_for_the_other(tmp_path, monkeypatch, content):
    (tmp_path / "k.csv").write_bytes(content)
    assert_same(*both(tmp_path, monkeypatch))


def test_a_finding_is_the_same_with_telemetry_and_files_read_side_by_side(tmp_path, monkeypatch):
    captures = simulate(Fault("device", (1,), 0.3, 30), steps=60, ranks=2, layers=2)[1]
    for capture in captures:
        write_table([capture], tmp_path / f"part{capture.source.rank}")
    times_ns = captures[0].events.start_ns[::50]
    pd.DataFrame({"time_ns": times_ns, "rank": 0, "sm_mhz": 1500}).to_csv(tmp_path / "smi.csv", index=False)
    monkeypatch.setattr(gather, "_PARALLEL_BYTES", 0)
    whole, spooled = both(tmp_path, monkeypatch, scale=8)
    assert_same(whole, spooled)
    assert [finding.ranks for finding in analyze(whole).findings] == [[1]]
    assert analyze(spooled).to_json() == analyze(whole).to_json()


def test_a_full_disk_stops_the_reading_rather_than_skip_the_file(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "large.csv").write_text(saved())
    (tmp_path / "small.csv").write_text("name,start_ns,duration_ns\nk,1,1\n")
    shrink(monkeypatch)
    monkeypatch.setattr(os, "pwrite", full)
    with pytest.raises(InputError, match="No space left on device; set TMPDIR"):
        load([tmp_path], spooling=True)


def pytorch(path, shuffled=False):
    """Twelve steps on two threads, streams and GPUs. Each product has three kernels, and some launches are lost."""
    random, events, number = np.random.default_rng(1), [], 0
    group = {"Process Group Name": "3", "Process Group Ranks": "[0, 1]", "In msg nelems": 8, "dtype": "Float"}
    for step in range(12):
        at = 10**6 + step * 5000
        events += [
            host(f"ProfilerStep#{step}", at, 4990, "user_annotation"),
            host("log", at + 2500, 2400, "user_annotation"),
            host("train.py(7): log", at + 2510, 2300, "python_function"),
            launch(at + 2000, 0, name="cudaStreamSynchronize", dur=400),
            {"ph": "i", "name": "[memory]", "ts": at + 7, "tid": 1, "args": {"Total Allocated": 0.5 - step}},
        ]
        for place in range(7):
            begin, tid = at + 10 + place * 200, 1 + place % 2
            events.append(host("aten::linear", begin, 150, tid=tid))
            if place == 6:
                events.append(host("record_param_comms", begin, 90, tid=tid, **group))
            else:
                events.append(
                    host("aten::mm", begin, 90, tid=tid, **{"Input Dims": [[8, 4], [4, 2 + place]]})
                )
            for part in range(3):
                number += 1
                name, where = (
                    "ncclAllReduce" if place == 6 else "gemm",
                    {"stream": part % 2, "device": place // 5},
                )
                events.append(kernel(name, begin + 300 + part * 50, 40 + place, number, **where))
                events += [launch(begin + 5 + part * 9, number, tid)] * (random.random() > 0.2)
    events.append(kernel("lost", 0, 0))
    events.sort(key=lambda event: random.random() if shuffled else (event.get("cat", ""), event["tid"]))
    path.write_text(kineto(*events, baseTimeNanoseconds=EPOCH_NS))


def nsight(path):
    """Every call is written twice, the last range is left open, and each kernel waits for an event."""
    process, times = 1 << 48 | 200 << 24, [*enumerate(range(10**6, 91 * 10**6, 10**6), 1)]
    samples.nsys(
        path,
        CUPTI_ACTIVITY_KIND_KERNEL=[
            "start end correlationId globalPid demangledName",
            *((at + 5000, at + 6000 + n, n, process, 1) for n, at in times),
        ],
        CUPTI_ACTIVITY_KIND_RUNTIME=[
            "start end globalTid correlationId nameId",
            *((at + 100 + inner, at + 200 - inner, process + 5, n, 2) for n, at in times for inner in (1, 0)),
        ],
        NVTX_EVENTS=[
            "start end eventType text globalTid",
            *((at + 50, at + 900_000, 59, f"layer {n % 3}", process + 5) for n, at in times),
            *((at, at + 4_000_000 if n < 86 else None, 59, f"step {n}", process + 5) for n, at in times[::5]),
        ],
        CUPTI_ACTIVITY_KIND_CUDA_EVENT=[
            "globalPid eventId correlationId streamId",
            *((process, n % 4, 1000 + 2 * n, 9) for n, _ in times),
        ],
        CUPTI_ACTIVITY_KIND_SYNCHRONIZATION=[
            "start end globalPid eventId correlationId syncType",
            *((at + 300, at + 400, process, n % 4, 1001 + 2 * n, 2) for n, at in times),
        ],
    )


TRACES = {
    "PyTorch": pytorch,
    "shuffled PyTorch": lambda path: pytorch(path, shuffled=True),
    "Nsight": nsight,
    "NCCL's payloads": samples.nsys_nccl,
    "nvprof": samples.nvprof,
}


@pytest.mark.parametrize("write", TRACES.values(), ids=TRACES)
def test_launches_operators_gaps_and_communicators_are_the_same(tmp_path, monkeypatch, write):
    write(tmp_path / "trace")
    whole, spooled = both(tmp_path, monkeypatch)
    assert_same(whole, spooled)
    assert analyze(spooled).to_json() == analyze(whole).to_json()


def test_a_product_whose_kernels_lie_in_two_pieces_counts_once(tmp_path, monkeypatch):
    events = []
    for at in range(1, 100):
        events.append(host("aten::mm", at * 100, 50, **{"Input Dims": [[2, 3], [3, 5]]}))
        for part in range(3):
            events += [
                launch(at * 100 + part, 3 * at + part),
                kernel("gemm", at * 100 + 60 + part, 1, 3 * at + part),
            ]
    (tmp_path / "trace").write_text(kineto(*events))
    assert both(tmp_path, monkeypatch)[1].products == {"aten::mm": (99 * 60, 99 * 3000)}


def test_a_call_that_is_written_twice_is_launched_at_its_outer_start(tmp_path, monkeypatch):
    nsight(tmp_path / "trace")
    launches = [
        ns for name, ns in rows(both(tmp_path, monkeypatch)[1], "name", "launch_ns") if "gemm" in name
    ]
    assert launches == [EPOCH_NS + n * 10**6 + 100 for n in range(1, 91)]


def test_the_reports_activity_is_the_same(tmp_path, monkeypatch):
    pytorch(tmp_path / "trace")
    whole, spooled = both(tmp_path, monkeypatch)
    sources = analyze(whole).view.runs[0].sources
    monkeypatch.setattr(activity, "_MOST_EDGES", 100)
    monkeypatch.setattr(activity, "_MOST_GAPS", 30)
    assert activity.blocks(spooled, sources, []) == activity.blocks(whole, sources, [])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "write",
    [*TRACES.values(), lambda path: path.write_bytes((EXAMPLES / "solver.csv").read_bytes())],
    ids=[*TRACES, "told depths"],
)
def test_convert_writes_in_pieces_what_a_trace_writes_whole(tmp_path, monkeypatch, write):
    write(source := tmp_path / "trace")
    trace = read(source)
    trace.to_parquet(tmp_path / "whole.parquet")
    trace.to_chrome(tmp_path / "whole.json", findings=trace.findings())
    shrink(monkeypatch)
    monkeypatch.setattr(table, "BLOCK_ROWS", len(trace.events) // 12 + 1)
    monkeypatch.setattr(building, "_PIECE_ROWS", len(trace.events) // 6 + 1)
    for given in (source, tmp_path / "whole.parquet", tmp_path / "whole.json"):
        conversion = Conversion([given], COMM_PATTERNS)
        conversion.to_parquet(tmp_path / "out.parquet")
        conversion.to_chrome(tmp_path / "out.json")
        assert conversion.count == len(trace.events)
        tables = (pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("out", "whole"))
        pd.testing.assert_frame_equal(*tables, check_categorical=False)
        assert json.loads((tmp_path / "out.json").read_text()) == json.loads(
            (tmp_path / "whole.json").read_text()
        )


@pytest.mark.parametrize("command", [["analyze"], ["convert", "-o", "out.json"]])
def test_a_lack_of_memory_after_reading_is_one_error(tmp_path, monkeypatch, command):
    def starved(*_):
        raise MemoryError

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jitterscope.analysis.analyze.Stage1.feed", starved)
    with pytest.raises(InputError, match="training: it does not fit in memory"):
        jitterscope([*command, str(EXAMPLES / "training")], standalone_mode=False)
    assert not list(tmp_path.iterdir())

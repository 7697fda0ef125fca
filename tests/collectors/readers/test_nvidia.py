import gzip
import sqlite3
import sys
from contextlib import closing

import pytest

import jitterscope
from jitterscope.analysis.trace.front import open_trace
from jitterscope.collectors.files import load
from jitterscope.events.errors import InputError
from jitterscope.events.table import NO_TIME, pack_dims
from tests.collectors.readers import samples
from tests.collectors.readers.samples import EPOCH_NS, database, loaded, nsys, rows, rows_of, write


def test_each_process_of_an_nsight_file_is_a_rank_in_order_of_gpu(tmp_path):
    first, second = load([nsys(tmp_path / "a b?.sqlite")]).captures
    assert [(c.source.rank, c.source.gpu, c.source.model) for c in (first, second)] == [
        (0, "GPU-bb", "H100"),
        (1, "1", "H100"),
    ]
    assert rows_of(first, "name", "kind", "step", "operator", "grid", "value") == [
        ("gemm(float*)", "COMPUTE", 7, "aten::mm", pack_dims(8, 2), 0),
        ("gemm(float*)", "COMPUTE", 8, None, pack_dims(8, 2), 0),
        ("Memcpy DtoH", "COPY", -1, None, 0, 64),
        ("CUDA graph 4", "GRAPH", -1, None, 0, 0),
    ]
    assert rows_of(second, "start_ns", "duration_ns", "launch_ns") == [(EPOCH_NS + 310, 190, EPOCH_NS + 150)]


def test_the_file_is_left_untouched_and_its_environment_is_not_read(tmp_path):
    path = nsys(tmp_path / "report.sqlite")
    before = path.read_bytes()
    jitterscope.read(path).to_chrome(tmp_path / "out.json")
    assert b"secret" not in (tmp_path / "out.json").read_bytes()
    assert (path.read_bytes(), len(list(tmp_path.iterdir()))) == (before, 2)


def test_an_index_that_the_user_added_does_not_swap_the_names_of_ranges(tmp_path):
    marks = [(start, start + 5, 59, text, "x" * 99) for start, text in ((10, "zulu"), (20, "alpha"))]
    path = nsys(tmp_path / "report.sqlite", NVTX_EVENTS=["start end eventType text jsonText", *marks])
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE INDEX by_text ON NVTX_EVENTS (text)")
    ranges = open_trace([path], ()).filter(category="range").events
    assert ranges["name"].tolist() == ["zulu", "alpha"]


def test_mpi_ranks_and_messages(tmp_path):
    thread = 1 << 48 | 200 << 24 | 5
    path = nsys(
        tmp_path / "report.sqlite",
        StringIds=["id value", (1, "gemm"), (2, "cudaLaunchKernel"), (5, "MPI_Send")],
        MPI_RANKS=["globalTid rank", (thread, 3)],
        MPI_P2P_EVENTS=["start end globalTid textId remoteRank size", (240, 250, thread, 5, 0, 512)],
    )
    with pytest.warns(UserWarning, match="taken as rank 0"):
        assert jitterscope.read(path).comm_matrix().loc[3, 0] == 512


def test_a_zipped_or_cut_off_database_gives_what_it_holds(tmp_path):
    kernels = [(n * 10, n * 10 + 5, 1) for n in range(1, 2001)]
    tables = {
        "StringIds": ["id value", (1, "k")],
        "CUPTI_ACTIVITY_KIND_KERNEL": ["start end shortName", *kernels],
    }
    data = database(tmp_path / "whole", **tables).read_bytes()
    assert len(rows(loaded(tmp_path, gzip.compress(data)), "name")) == 2000
    recording = loaded(tmp_path, data[:-8192])
    found = rows(recording, "start_ns", "duration_ns")
    assert 500 < len(found) < 2000 and found == [(start, 5) for start, _, _ in kernels[: len(found)]]
    assert recording.skipped == {"cut_off": 1}


def test_a_report_is_exported_by_nsys_or_else_the_command_is_given(tmp_path, monkeypatch):
    report, tools = tmp_path / "my run.nsys-rep", tmp_path / ".tools"
    report.write_bytes(b"NVIDIA Tegra Profiler Report 2024")
    monkeypatch.setenv("PATH", str(tools))
    with pytest.raises(InputError, match=r"run: nsys export --type sqlite '.*my run.nsys-rep'"):
        load([report])
    export = nsys(tmp_path / ".export")
    double = f"#!{sys.executable}\nimport shutil, sys\n"
    double += f"shutil.copy({str(export)!r}, sys.argv[sys.argv.index('--output') + 1])\n"
    (write(tools, {"nsys": double}) / "nsys").chmod(0o755)
    assert rows(load([report]), "duration_ns") == rows(load([export]), "duration_ns")
    write(tools, {"nsys": f"#!{sys.executable}\nraise SystemExit('the report is too new')\n"})
    with pytest.raises(InputError, match="nsys export failed: the report is too new"):
        load([report])
    export.rename(tmp_path / "my run.sqlite")
    assert load([tmp_path]).warnings == []


def test_nsys_stats_reports_are_one_recording(tmp_path):
    reports = {
        "cuda_gpu": samples.NSYS_GPU_TRACE,
        "cuda_api": samples.NSYS_API_TRACE,
        "nvtx_pushpop": samples.NSYS_NVTX_TRACE,
    }
    recording = load([write(tmp_path, {f"r_{name}_trace.csv": text for name, text in reports.items()})])
    assert rows(recording, "kind", "start_ns", "duration_ns", "value", "grid", "launch_ns", "operator") == [
        ("COPY", 10_001, 2500, 4_194_000, 0, NO_TIME, None),
        ("COMPUTE", 20_000, 7072, 0, pack_dims(64, 2), 15_000, "forward"),
    ]
    source = recording.captures[0].source
    assert (source.gpu, source.model, recording.warnings) == ("1", "NVIDIA A100-SXM4-80GB", [])


def test_nvprof_names_are_demangled_and_markers_pair_up(tmp_path):
    assert rows(load([samples.nvprof(tmp_path / "run.nvvp")]), "name", "kind", "operator") == [
        ("cudaMalloc", "ALLOCATOR", None),
        ("saxpy(float*, int)", "COMPUTE", "forward"),
    ]


def test_an_nvprof_range_that_never_ends_is_kept_and_one_that_never_began_is_counted(tmp_path):
    path = samples.database(
        tmp_path / "run.nvvp",
        StringTable=["_id_ value", (1, "open"), (2, "closed")],
        CUPTI_ACTIVITY_KIND_MARKER=[
            "flags id timestamp name",
            (4, 9, 5, 0),
            (2, 1, 10, 1),
            (2, 2, 20, 2),
            (4, 2, 50, 0),
        ],
    )
    trace = open_trace([path], ())
    assert trace.events[["name", "duration_ns"]].to_numpy().tolist() == [["open", 40], ["closed", 30]]
    assert trace.skipped == {"unmatched": 1}


@pytest.mark.parametrize("pids", [(53, 54), (53, 53)])
def test_the_gpus_of_one_nsys_stats_report_are_ranks(tmp_path, pids):
    reports = {
        "r_cuda_gpu_trace.csv": "Start (ns),Duration (ns),CorrId,Device,Name\n50,5,1,A100 (0),k\n51,5,2,A100 (1),k",
        "r_cuda_api_trace.csv": "Start (ns),Duration (ns),CorrID,Pid,Tid,Name\n"
        + "10,1,1,{},1,cudaLaunchKernel\n20,1,2,{},1,cudaLaunchKernel".format(*pids),
    }
    recording = load([write(tmp_path, reports)])
    assert [(capture.source.rank, capture.source.gpu) for capture in recording.captures] == [
        (0, "0"),
        (1, "1"),
    ]
    assert (rows(recording, "launch_ns"), recording.warnings) == ([(10,), (20,)], [])


def test_nccl_s_payloads_label_the_kernels_that_their_calls_launch(tmp_path):
    capture = load([samples.nsys_nccl(tmp_path / "report.sqlite")]).captures[0]
    name = "0000000000000abc"
    assert samples.rows_of(capture, "communicator", "peer", "value")[:2] == [(name, 1, 500), (name, -1, 80)]
    assert (capture.members, capture.source.host) == ({name: [0, 1]}, "node-a")


def test_titles_that_were_retyped_as_words_keep_their_columns(tmp_path):
    text = samples.NSYS_GPU_TRACE.replace("CorrId", "Corr Id").replace("Grd", "Grd ").replace("Blk", "Blk ")
    samples.write(tmp_path, {"r_cuda_gpu_trace.csv": text, "r_cuda_api_trace.csv": samples.NSYS_API_TRACE})
    assert samples.rows(load([tmp_path]), "block", "launch_ns")[-1] == (256, 15000)

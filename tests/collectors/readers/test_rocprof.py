import jitterscope
from jitterscope.collectors.files import load
from jitterscope.events.table import pack_dims
from tests.collectors.readers.samples import DAMAGED, loaded, rocpd, rocprof_json, rows, rows_of, write


def test_json_gives_each_process_its_kernels_copies_and_markers(tmp_path):
    first, second = loaded(tmp_path, rocprof_json(pids=(1, 2))).captures
    assert rows_of(first, "name", "duration_ns", "grid", "block", "operator", "value") == [
        ("gemm", 101, pack_dims(64, 2), 128, "forward", 0),
        ("Memcpy DtoH", 100, 0, 0, None, 9),
    ]
    assert (first.source.gpu, first.source.model) == ("1", "MI350")
    assert (second.source.rank, rows_of(second, "duration_ns")[0]) == (1, (102,))


def test_json_that_is_cut_off_gives_what_came_before(tmp_path):
    text = rocprof_json()
    recording = loaded(tmp_path, text[: text.index('"hip_api"') + 30])
    assert (rows(recording, "name"), recording.skipped) == ([("gemm",)], {"cut_off": 1})


def test_csv_files_of_one_process_are_one_recording(tmp_path):
    times = "Correlation_Id,Start_Timestamp,End_Timestamp"
    files = {
        "7_kernel_trace.csv": (DAMAGED / "rocprof-backwards.csv").read_text(),
        "7_hip_api_trace.csv": f"Domain,Function,Thread_Id,{times}\n"
        "HIP,hipLaunchKernel,3,101,342005863990000,342005863991000",
        "7_memory_copy_trace.csv": f"Direction,Source_Agent_Id,Destination_Agent_Id,{times}\n"
        "MEMORY_COPY_HOST_TO_DEVICE,Agent 0,Agent 1,90,342005863000000,342005863000500",
        "7_agent_info.csv": "Node_Id,Agent_Type,Product_Name\n0,CPU,EPYC\n1,GPU,MI300X\n",
    }
    recording = load([write(tmp_path, files)])
    (capture,) = recording.captures
    assert rows_of(capture, "name", "grid")[:2] == [("Memcpy HtoD", 0), ("tile_matmul_f16", 64)]
    assert rows_of(capture, "launch_ns")[1] == (342005863990000,)
    assert (capture.source.model, recording.skipped) == ("MI300X", {"negative_duration": 1})


def test_hsa_and_rccl_calls_are_no_ranks(tmp_path):
    calls = "Domain,Function,Thread_Id,Start_Timestamp,End_Timestamp\n{0}_API,{0}_call,3,10,20"
    files = {f"7_{api.lower()}_api_trace.csv": calls.format(api) for api in ("HSA", "RCCL")}
    files["7_kernel_trace.csv"] = "Kernel_Name,Start_Timestamp,End_Timestamp\ngemm,30,40"
    events = jitterscope.read(write(tmp_path, files)).events
    assert (sorted(events["name"]), set(events["rank"])) == (["HSA_call", "RCCL_call", "gemm"], {0})


def test_sqlite_gives_kernels_copies_launches_and_markers(tmp_path):
    (capture,) = load([rocpd(tmp_path / "7_results.db")]).captures
    assert rows_of(capture, "name", "grid", "block", "operator", "value") == [
        ("gemm", 4, 256, "forward", 0),
        ("Memcpy DtoH", 0, 0, None, 64),
    ]
    assert (capture.source.host, capture.source.gpu, capture.source.model) == ("node-a", "1", "MI300X")

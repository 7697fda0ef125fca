"""What `analyze` says of gaps, operators and bottlenecks."""

import json

import pytest
from rich.console import Console

from jitterscope.analysis.analyze import analyze
from jitterscope.analysis.report import report
from jitterscope.collectors.files import Recording, load
from jitterscope.collectors.reading.host_activity import Frame, HostActivity
from tests.collectors.readers.samples import host, kernel, kineto, launch, loaded
from tests.jobs import MS, back_to_back, capture


def with_a_gap(tmp_path, *events, launched=10_990):
    """The GPU is idle from 1 to 11 ms."""
    work = launch(1, 1), kernel("a", 10, 990, 1), launch(launched, 2), kernel("b", 11_000, 1000, 2)
    return analyze(loaded(tmp_path, kineto(*work, *events)))


def frame(name, ts, dur, tid=1):
    return host(name, ts, dur, "python_function", tid)


def shown(analysis):
    with (console := Console(width=200)).capture() as captured:
        console.print(report(analysis))
    return captured.get()


def test_a_gap_is_named_by_the_innermost_of_what_holds_half_of_it(tmp_path):
    analysis = with_a_gap(
        tmp_path,
        host("ProfilerStep#1", 0.5, 13_000, "user_annotation"),
        frame("train.py(3): main", 0.5, 13_000),
        frame("tqdm/_monitor.py(60): run", 2000, 7000, tid=2),
        host("[red]log", 900, 9000, "user_annotation"),
        frame("my/metrics.py(41): flush", 1000, 8000),
        frame("torch/_tensor.py(9): item", 1100, 7000),
        frame("selectors.py(402): select", 1150, 6900),
        host("aten::item", 1200, 6500),
        frame("my/brief.py(1): helper", 5000, 2000),
    )
    activity = HostActivity("[red]log", "aten::item", frame=Frame("my/metrics.py", 41, "flush"))
    assert [(gap.start_ns, gap.duration_ns, gap.host) for gap in analysis.longest_gaps] == [
        (10**6, 10**7, activity)
    ]
    assert "[red]log > aten::item, at my/metrics.py:41 flush" in analysis.bottlenecks[0].figures
    assert shown(analysis).count("[red]log > aten::item") == 2
    assert json.loads(analysis.to_json())["gaps"][0]["host"]["frame"]["line"] == 41


@pytest.mark.parametrize(
    "event",
    [
        host("_compile.compile_inner (dynamo_timed)", 1000, 9000, "user_annotation"),
        launch(1000, 7, name="cuModuleLoadData", dur=9000),
        frame("triton/compiler/compiler.py(222): compile", 1000, 9000),
    ],
)
def test_a_compilation_is_called_one(tmp_path, event):
    analysis = with_a_gap(tmp_path, event)
    assert analysis.gaps[0].host.compilation == event["name"]
    assert "Warm up" in analysis.bottlenecks[0].advice


def test_the_host_is_not_blamed_for_a_gap_before_work_that_it_had_launched(tmp_path):
    analysis = with_a_gap(tmp_path, host("log", 900, 9000, "user_annotation"), launched=20)
    assert [gap.host for gap in analysis.gaps] == [HostActivity(queued=True)]


def test_with_no_record_of_the_host_it_says_how_to_get_one(tmp_path):
    analysis = with_a_gap(tmp_path)
    assert (analysis.gaps, analysis.bottlenecks[0].part) == ([], "idle")
    assert "with_stack=True" in analysis.bottlenecks[0].advice


def test_a_product_counts_once_over_all_its_kernels_and_only_with_shapes(tmp_path):
    shapes = {"Input Dims": [[4000], [1000, 2000], [2000, 4000], [], []]}
    trace = kineto(
        host("aten::addmm", 10, 20, **shapes),
        *(launch(11, 1), kernel("gemm", 100, 60, 1), launch(15, 2), kernel("split_k", 160, 20, 2)),
        *(host("aten::addmm", 40, 20), launch(41, 3), kernel("gemm", 180, 500, 3)),
        host("aten::addmm", 70, 20, **shapes),  # its kernel ran after the recording
        *(
            host("aten::mm", 100, 20, **{"Input Dims": [[2, "x"], 7]}),
            launch(101, 4),
            kernel("gemm", 700, 5, 4),
        ),
    )
    operators = analyze(loaded(tmp_path, trace)).operators
    assert [(one.name, one.kernels, one.total_ns, one.tflop_per_s) for one in operators] == [
        ("aten::addmm", 3, 580_000, pytest.approx(2 * 1000 * 2000 * 4000 / 80e-6 / 1e12)),
        ("aten::mm", 1, 5000, None),
    ]


def test_one_long_gap_is_not_given_as_the_reason_for_late_launches(tmp_path):
    late = [one for n in range(13, 25) for one in (launch(n * 1000, n), kernel(f"c{n}", n * 1000 + 5, 10, n))]
    analysis = with_a_gap(tmp_path, host("log", 900, 9000, "user_annotation"), *late)
    figures = {one.part: one.figures for one in analysis.bottlenecks}
    assert "the host was in log" in figures["idle"] and "log" not in figures["launch"]


def test_shares_of_kernels_hold_where_only_the_table_says_which_communicate(tmp_path):
    rows = "name,class,start_ns,duration_ns\nmatmul,compute,0,600\nexchange,comm,600,400\n"
    (compute, _) = sorted(
        analyze(loaded(tmp_path, rows, "kernels.csv")).bottlenecks, key=lambda one: -one.share
    )
    assert (
        compute.figures
        == "The heaviest kernel, matmul, has 60% of all kernel time, and the first 2 have 100%."
    )


def test_a_real_job_that_copies_is_told_how_much(corpus):
    (copy,) = analyze(load([corpus / "nsys/megatron-2-gpus"])).bottlenecks
    assert copy.part == "copy" and "Memcpy HtoD" in copy.figures and "25.5 GB" in copy.figures


def test_a_real_wait_for_a_loader_has_its_line_of_code(corpus):
    path = min((corpus / "kineto/resnet50-loader-0-workers").iterdir())
    activity = analyze(load([path])).gaps[0].host
    assert "DataLoader" in f"{activity.range} {activity.operator}"
    assert activity.frame == Frame("resnet50_profiler_api.py", 42, "<module>")


def test_a_job_that_is_taken_to_be_paced_is_told_how_to_say_otherwise():
    loop = capture(back_to_back([("a", 2 * MS), ("b", 3 * MS), (None, 45 * MS)] * 30))
    assert "set --pacing flat-out" in shown(analyze(Recording("job", "1", [loop], {}, [], {})))

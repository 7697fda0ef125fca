"""Known answers on public recordings from real GPUs."""

import json

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from jitterscope.analysis.analyze import analyze
from jitterscope.analysis.compare import compare
from jitterscope.analysis.comparison.sample import Sample
from jitterscope.collectors.files import load
from jitterscope.events.errors import InputError
from jitterscope.processors.settings import Settings
from tests.jobs import edited, findings, verdicts


def compared(base, new):
    return compare(Sample.of(load([base]), Settings()), Sample.of(load([new]), Settings()), Settings())


def test_every_profiler_file_gives_the_figures_of_a_separate_reader(corpus):
    expected = json.loads((corpus / "expected.json").read_text())
    assert sum(path.startswith("kineto/") for path in expected) == 26
    for path, figures in expected.items():
        if not figures["kernels"]:
            with pytest.raises(InputError, match="no GPU kernels"):
                load([corpus / path])
            continue
        result = json.loads(analyze(load([corpus / path])).to_json())
        gpus = [{key: source[key] for key in figures["gpus"][0]} for source in result["sources"]]
        assert sorted(gpus, key=str) == sorted(figures["gpus"], key=str), path
        heaviest, wanted = result["kernels"][0], figures["heaviest"]
        for key, value in wanted.items():
            if key != "name" or not path.startswith("nvprof"):  # its names are mangled there
                assert heaviest[key] == (pytest.approx(value, rel=0.02) if key[0] == "p" else value), (
                    path,
                    key,
                )
        assert sum(kernel["total_ns"] for kernel in result["kernels"]) == figures["kernel_ns"], path


def test_the_slow_worker_of_a_pipeline_is_blamed_and_no_other(corpus):
    captures = load([corpus / "tables/pipeline-slow-worker"]).captures
    for version in (captures, edited(captures, step=-1)):
        found = findings(version)
        assert verdicts(found) == [("straggler", "device", [0], "ended")]
        assert 1.9 <= 1 + found[0].slowdown <= 2.4


def test_uneven_sequences_blame_no_gpu_even_with_no_groups_or_marks(corpus, tmp_path):
    table = pq.read_table(corpus / "tables/pipeline-uneven-sequences/kernels.parquet")
    for dropped in ([], ["group"], ["group", "step"]):
        pq.write_table(table.drop_columns(dropped), tmp_path / "kernels.parquet")
        assert analyze(load([tmp_path])).findings == []


@pytest.mark.parametrize(
    "name",
    [
        "kineto/nanosecond-clock",
        "kineto/cuda-graphs",
        "kineto/recsys-2-of-128-ranks",
        "kineto/dlrm-8-ranks",
        "kineto/resnet50-loader-4-workers",
        "tables/jetson-quiet",
        "tables/jetson-disk-load",
    ],
)
def test_nothing_is_found_where_nothing_is_wrong_or_too_little_was_recorded(corpus, name):
    assert analyze(load([corpus / name])).findings == []


def test_a_loader_with_no_workers_is_the_bottleneck_and_the_cause_of_a_regression(corpus):
    fast, slow = (corpus / f"kineto/resnet50-loader-{workers}-workers" for workers in (4, 0))
    assert analyze(load([slow])).bottleneck == "input"
    result = compared(fast, slow)
    assert (result.verdict, result.cause, result.slowdown) == (
        "regression",
        "input",
        pytest.approx(0.30, abs=0.02),
    )
    assert compared(slow, fast).verdict == "improvement"
    first, second = sorted(fast.iterdir())
    assert {compared(first, second).verdict, compared(second, first).verdict} <= {"same", "inconclusive"}


def test_a_run_on_another_gpu_is_a_regression_that_says_so(corpus):
    result = compared(corpus / "kineto/diff-control", corpus / "kineto/diff-test")
    assert (result.verdict, result.slowdown) == ("regression", pytest.approx(0.40, abs=0.02))
    assert result.cause in ("device", "workload", "unexplained")
    differences = {each.name: (each.base, each.new) for each in result.differences}
    assert differences["world_size"] == ("8", "2")
    assert "A100" in differences["gpu_model"][0] and "V100" in differences["gpu_model"][1]


def test_memory_hogs_slow_a_fixed_rate_loop_and_disk_load_does_not(corpus):
    hogs = compared(corpus / "tables/jetson-quiet", corpus / "tables/jetson-memory-hogs")
    assert (hogs.verdict, hogs.cause) == ("regression", "unexplained")
    assert hogs.interval[0] <= 5289 / 4692 - 1 <= hogs.interval[1] < 0.135
    assert compared(corpus / "tables/jetson-baseline", corpus / "tables/jetson-disk-load").verdict == "same"


def test_memory_hogs_that_follow_a_quiet_run_give_one_finding_at_the_join(corpus, tmp_path):
    quiet, hogs = (
        pq.read_table(corpus / f"tables/jetson-{name}/kernels.parquet") for name in ("quiet", "memory-hogs")
    )
    join_ns = pc.max(quiet["start_ns"]).as_py() + 20_000_000
    shifted = pc.add(hogs["start_ns"], join_ns - pc.min(hogs["start_ns"]).as_py())
    hogs = hogs.set_column(hogs.column_names.index("start_ns"), "start_ns", shifted)
    pq.write_table(pa.concat_tables([quiet, hogs]), tmp_path / "kernels.parquet")
    (finding,) = analyze(load([tmp_path])).findings
    assert (finding.kind, finding.slowdown) == ("regression", pytest.approx(0.127, abs=0.005))
    assert abs(finding.start_ns - join_ns) < 10**9
    assert 0 < finding.detected_ns - join_ns < 5 * 10**9


def test_a_recording_too_short_for_a_finding_names_the_rank_that_the_others_wait_for(corpus):
    analysis = analyze(load([corpus / "kineto/nanogpt-8-ranks"]))
    assert (analysis.findings, analysis.waited_for.ranks, analysis.waited_for.part) == ([], [1], "launch")
    assert analysis.waited_for.share == pytest.approx(0.15, abs=0.01)
    assert analyze(load([corpus / "tables/pipeline-uneven-sequences"])).waited_for is None

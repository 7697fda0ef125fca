"""The check's own parts on recordings from real GPUs: through the collector, `run` and `serve` to a finding."""

import pytest

from benchmarks.gpu_check.parts import faults, profiler_counts

FAULTS = {fault.name: fault for fault in faults.FAULTS}
QWEN, GRAPHS = "kineto/qwen-h100/trace.json.gz", "kineto/cuda-graphs/rank0.json.gz"


@pytest.fixture
def replaying(on_doubles, double, corpus):
    return lambda **more: on_doubles("replayed", REPLAY=double.command[-1], **more)


@pytest.mark.parametrize(
    ("name", "found"),
    [("healthy", []), ("slow-loader", ["regression by input"]), ("stuck-kernel", ["hang by device"])],
)
def test_the_finding_is_the_truth(replaying, name, found):
    verdicts = list(faults.run(replaying(), FAULTS[name]))
    assert {verdict.status for verdict in verdicts} == {"ok", ""}, "\n".join(map(" ".join, verdicts))
    assert [text[7:].partition(";")[0] for _, text in verdicts if text.startswith("found: ")] == found


@pytest.mark.parametrize(("profiled", "statuses"), [(QWEN, {"ok"}), (GRAPHS, {"FAILED"})])
def test_counts_match_the_profiler_s_own_trace_and_no_other(replaying, profiled, statuses):
    verdicts = list(profiler_counts.run(replaying(TRACED=QWEN, PROFILED=profiled)))
    assert {verdict.status for verdict in verdicts[1:]} == statuses, verdicts

"""Wrong results must fail."""

import pytest

from benchmarks.gpu_check.parts import faults, overhead
from benchmarks.gpu_check.recording import Recording
from jitterscope.events import codec
from jitterscope.events.records import Batch, Heartbeat
from jitterscope.events.source import Source
from jitterscope.events.table import Events

FAULTS = {fault.name: fault for fault in faults.FAULTS}
RIGHT = {"kind": "regression", "cause": "input", "slowdown": 0.5, "detected_ns": 2000, "lost_ns": 1}
RIGHT |= {"summary": "", "evidence": {}}


def failures(name, findings, faulty_s=0.015):
    recording, truth = Recording(), {"onset_step": 100, "healthy_s": 0.01, "faulty_s": faulty_s}
    recording.step_starts_ns[99] = 1000
    verdicts = faults.judge(FAULTS[name], truth, [RIGHT | one for one in findings], recording)
    return [text for status, text in verdicts if status in ("FAILED", "skipped")]


@pytest.mark.parametrize(
    ("name", "findings", "expected"),
    [
        ("slow-loader", [{}], None),
        ("slow-loader", [], "0 after it"),
        ("slow-loader", [{}, {}], "2 after it"),
        ("slow-loader", [{"detected_ns": 900}, {}], "1 findings before"),
        ("slow-loader", [{"cause": "launch"}], "its cause"),
        ("slow-loader", [{"kind": "jitter"}], "its kind"),
        ("slow-loader", [{"slowdown": 0.15}], "its size"),
        ("healthy", [{}], "1 findings"),
        ("second-process", [{"evidence": {"untested": {"contention": ""}}}], None),
        ("second-process", [{}], "the host's processes are hidden"),
    ],
)
def test_a_finding_is_held_to_the_truth(name, findings, expected):
    assert [text[: len(expected or "")] for text in failures(name, findings)] == [expected] * bool(expected)


def test_a_fault_that_costs_nothing_is_no_pass():
    assert "costs too little" in failures("tf32-off", [], faulty_s=0.0101)[0]


@pytest.mark.parametrize(("job", "status"), [("compute-bound", "FAILED"), ("graph", "ok")])
def test_overhead_is_measured_through_drift_and_one_disturbed_round(job, status):
    costs = {"alone": 1, "collector": 1.02, "--launches": 1.1, "torch.profiler": 1.3}
    times = [{way: [drift * cost] * 2 for way, cost in costs.items()} for drift in (1, 1.1, 1.2)]
    times[0]["collector"][0] = 5
    verdict, beside = overhead.judge(job, times)
    assert (verdict.status, "+2.0%" in verdict.text) == (status, True)
    assert beside.text.startswith("+10.0% with --launches, +30.0% under torch.profiler")


@pytest.mark.parametrize(("traced_s", "status"), [(1.0, "skipped"), (1.06, "skipped"), (1.3, "FAILED")])
def test_noise_over_the_aim_is_no_pass_and_hides_no_large_overhead(traced_s, status):
    times = [{way: [traced_s] * 2 for way in overhead.WAYS} | {"alone": [0.95, 1.05]}]
    assert next(overhead.judge("graph", times)).status == status


def test_a_batch_counts_once_and_a_record_behind_the_watermark_is_late():
    def batch(first, start_ns, watermark_ns):
        events = Events.of(["k"], start_ns=start_ns, duration_ns=1, record=[first, first + 1])
        beat = Heartbeat(watermark_ns, dropped=first)
        return codec.encode(Batch(Source("j", "r", 0), "c", first, first + 2, watermark_ns, events, beat))

    first, second = batch(0, [10, 20], 30), batch(2, [29, 30], 40)
    recording = Recording(len(first) + 4)
    for body in (first, first, second):
        recording.add(body)
    assert (recording.kernels, recording.late, recording.dropped) == (4, 1, 2)
    assert recording.events().start_ns.tolist() == [10, 20]

"""`compare` passes no regression that lies outside the median step."""

import dataclasses
import gzip

import pytest
from msgspec.structs import replace
from rich.console import Console

from jitterscope.analysis.compare import compare
from jitterscope.analysis.comparison.report import report
from jitterscope.analysis.comparison.sample import Sample
from jitterscope.collectors.files import Recording, load
from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.events.capture import Capture
from jitterscope.processors.settings import Settings
from tests.analysis.test_compare import compared as compared_jobs
from tests.analysis.test_compare import sample as simulated
from tests.collectors.readers.samples import host, kernel, kineto, launch
from tests.command import jitterscope
from tests.jobs import MS, back_to_back, capture, edited

LAYER = [("norm", MS / 10), ("attention", MS / 2), ("mlp", MS / 2)]


def of_rows(kernels):
    return Sample.of(Recording("job", "1", [capture(back_to_back(kernels))], {}, [], {}), Settings())


def compared(base, new):
    return compare(base, new, Settings())


def a_pass(head_ms=1, gap_ms=0, layers=12, names=""):
    layer = [(name + names, ns) for name, ns in LAYER]
    return [("embed", MS / 10), *layer * layers, (None, gap_ms * MS), ("classify", head_ms * MS)]


def shown(comparison):
    with (console := Console(width=400)).capture() as captured:
        console.print(report(comparison))
    return captured.get()


def test_the_layers_of_one_pass_are_no_steps_and_repeated_passes_are():
    assert (of_rows(a_pass()).by, of_rows(a_pass()).steps) == ("windows", 0)
    assert (of_rows(a_pass() * 6).by, of_rows(a_pass() * 6).steps) == ("sequence", 5)


def test_one_pass_is_judged_only_where_the_difference_is_beyond_doubt():
    base = of_rows(a_pass())
    slow = compared(base, of_rows(a_pass(head_ms=20)))
    assert (slow.verdict, slow.cause, slow.kernels[0].name) == ("regression", "kernel", "classify")
    assert (slow.matched, sum(slow.ledger.values())) == (1, 19 * MS)
    assert compared(base, of_rows(a_pass(gap_ms=15))).verdict == "regression"
    assert {compared(base, of_rows(a_pass(head_ms=ms))).verdict for ms in (1, 3)} == {"inconclusive"}
    fast = compared(of_rows(a_pass(head_ms=20)), base)
    assert (fast.verdict, fast.cause, sum(fast.ledger.values())) == ("improvement", "kernel", -19 * MS)


@pytest.mark.parametrize(
    ("other", "says"),
    [(a_pass(layers=30), "2.5 times as often"), (a_pass(gap_ms=20, names="2"), "in common")],
)
def test_a_longer_pass_of_other_work_is_no_regression(other, says):
    result = compared(of_rows(a_pass()), of_rows(other))
    assert (result.verdict, result.slowdown) == ("inconclusive", None)
    assert says in result.summary and result.kernels


def steps(count, start_up_ms):
    step = [(name, 20 * ns) for name, ns in LAYER]
    return of_rows([("load", start_up_ms * MS), *step * count])


def test_equal_steps_are_not_the_same_if_the_time_outside_them_has_changed():
    result = compared(steps(100, 100), steps(100, 2000))
    assert (result.verdict, result.slowdown) == ("inconclusive", 0)
    assert "the time outside the steps went from" in result.summary
    assert compared(steps(100, 2000), steps(1000, 2000)).verdict == "same"


def test_a_slowdown_too_short_to_move_the_mean_is_named():
    result = compared_jobs(Fault("thermal", (2,), 0.3, 60, 75))
    assert (result.verdict, result.cause) == ("inconclusive", None)
    assert "for 15% of NEW, from step 60" in result.summary
    assert "rank 2: its GPU is thermally throttled" in result.summary


def test_a_slow_stretch_that_both_have_is_no_change():
    base, new = (simulated(Fault("device", (2,), 0.3, 0, 10), seed=seed) for seed in (1, 2))
    assert compared(base, new).verdict == "same"


def test_an_improvement_has_the_cause_that_it_removed_with_the_figures_in_order():
    result = compared(simulated(Fault("thermal", (2,), 0.3)), simulated(seed=1))
    assert (result.verdict, result.cause, result.ranks, result.advice) == (
        "improvement",
        "thermal",
        [2],
        None,
    )
    assert result.evidence["sm_mhz_before"] < result.evidence["sm_mhz"]


def test_a_paced_job_shows_the_time_that_was_compared():
    base, new = (of_rows([("a", 2 * MS), ("b", ms * MS), (None, (48 - ms) * MS)] * 200) for ms in (3, 5))
    text = shown(compared(base, new))
    assert (
        "typically 5 ms of GPU time every 50 ms" in text and "typically 7 ms of GPU time every 50 ms" in text
    )


def trace(path, wait_us=10):
    events = [host("ProfilerStep#1", 1, 20_000, "user_annotation"), launch(2, 1), kernel("a", 10, 5000, 1)]
    events += [host("log", 5010, wait_us - 5, "user_annotation"), launch(5006 + wait_us, 2)]
    path.write_text(kineto(*events, kernel("b", 5010 + wait_us, 5000, 2)))
    return path


def test_a_pass_that_a_gap_doubles_names_the_host_and_strict_fails_on_doubt(tmp_path):
    base, new = trace(tmp_path / "base.json"), trace(tmp_path / "new.json", 10_000)
    result = compared(*(Sample.of(load([path]), Settings()) for path in (base, new)))
    assert (result.verdict, result.cause) == ("regression", "host") and "the host in log" in result.summary
    assert f"base    {base}: one pass of 10 ms" in shown(result)
    assert jitterscope("compare", base, base, "--strict").returncode == 1
    assert jitterscope("compare", base, base, "--html", tmp_path / "report.html").returncode == 0
    assert "Base pass" in (tmp_path / "report.html").read_text()


def test_a_pass_that_is_cut_off_is_no_improvement_and_says_so(tmp_path):
    base, new = trace(tmp_path / "base.json"), tmp_path / "new.json.gz"
    new.write_bytes(gzip.compress(base.read_bytes().rpartition(b'"b"')[0]))
    result = compared(*(Sample.of(load([path]), Settings()) for path in (base, new)))
    assert result.verdict == "inconclusive" and "A file of NEW is cut off" in result.summary
    assert result.new.skipped["cut_off"] and "cut off." in shown(result)


@pytest.mark.parametrize("marked", [True, False])
def test_a_real_iteration_whose_one_kernel_takes_20_times_as_long_is_a_regression(corpus, marked):
    recording = load([corpus / "kineto/vllm-decode"])
    (one,) = recording.captures if marked else edited(recording.captures, step=-1)
    events, source = one.events, one.source if marked else replace(one.source, kind="")
    once = events.are_kernels & ([(events.name == name).sum() == 1 for name in events.name])
    row = int((events.duration_ns * once).argmax())
    start_ns, duration_ns = events.start_ns.copy(), events.duration_ns.copy()
    start_ns[row + 1 :] += 19 * duration_ns[row]
    duration_ns[row] *= 20
    base, new = (
        Sample.of(dataclasses.replace(recording, captures=[Capture.of(source, one.id, rows)]), Settings())
        for rows in (events, replace(events, start_ns=start_ns, duration_ns=duration_ns))
    )
    result = compared(base, new)
    assert (result.verdict, result.cause) == ("regression", "kernel")
    assert result.slowdown == pytest.approx(16 / 10.7 - 1, abs=0.02)


def test_real_passes_on_two_gpus_share_little(corpus):
    result = compared(
        *(Sample.of(load([corpus / f"kineto/qwen-{gpu}"]), Settings()) for gpu in ("h100", "mi300"))
    )
    assert result.verdict == "inconclusive" and result.matched < 0.5 and result.kernels

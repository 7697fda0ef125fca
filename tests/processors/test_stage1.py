"""Totals, windows and counting once, against plain computations."""

import math
import statistics

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitterscope.events.kinds import Kind
from jitterscope.events.records import Heartbeat, Tick
from jitterscope.processors.measure import names
from jitterscope.processors.measure.stats.histograms import Histograms
from jitterscope.processors.settings import SECOND, Settings
from jitterscope.processors.stage1 import Stage1
from tests.jobs import EPOCH, MS, back_to_back, capture

COMM = (Kind.COLLECTIVE, Kind.P2P)


def summaries(batches, **limits):
    stage = Stage1(Settings(**limits))
    return stage, [summary for batch in batches for summary in stage.feed(batch)]


def kernels_in(made):
    return Histograms.merge([summary.kernels for summary in made if summary.kernels]).stats()


@settings(max_examples=80)
@given(
    spans=st.lists(
        st.tuples(st.integers(0, 200), st.integers(0, 40), st.integers(0, Kind.GRAPH)),
        min_size=1,
        max_size=25,
    ),
    size=st.integers(1, 9),
)
def test_unions_and_the_breakdown_equal_a_count_of_nanoseconds(spans, size):
    def instants(*kinds):
        return {ns for start, length, kind in spans if kind in kinds for ns in range(start, start + length)}

    rows = [
        {"name": "k", "start_ns": start, "duration_ns": length, "kind": kind} for start, length, kind in spans
    ]
    made = summaries(capture(rows).batches(size))[1]
    totals, compute, comm = made[-1].totals, instants(Kind.COMPUTE), instants(*COMM)
    assert (totals.compute_ns, totals.comm_ns) == (len(compute), len(comm))
    assert (totals.busy_ns, totals.overlap_ns) == (len(compute | comm), len(compute & comm))
    compute |= instants(Kind.GRAPH)
    exposed = [len(compute), len(comm - compute), len(instants(Kind.COPY) - comm - compute)]
    assert [totals.breakdown[part] for part in ("compute", "comm", "copy")] == exposed
    assert sum(totals.breakdown.values()) == max(s + n for s, n, _ in spans) - min(s for s, _, _ in spans)
    for part in totals.breakdown:
        counter = [summary.totals.breakdown[part] for summary in made]
        assert counter == sorted(counter)


@settings(max_examples=60)
@given(
    durations=st.lists(st.integers(0, 10**4) | st.integers(0, 10**12), min_size=1, max_size=200),
    size=st.integers(1, 50),
)
def test_quantiles_are_nearest_rank_within_two_percent_and_the_rest_is_exact(durations, size):
    (stats,) = kernels_in(summaries(capture(back_to_back([("k", ns) for ns in durations])).batches(size))[1])
    ranked = sorted(durations)
    assert (stats.calls, stats.total_ns, stats.min_ns, stats.max_ns) == (
        len(ranked),
        sum(ranked),
        ranked[0],
        ranked[-1],
    )
    assert stats.p50_ns == pytest.approx(ranked[math.ceil(len(ranked) / 2) - 1], rel=0.02)
    assert stats.p99_ns == pytest.approx(ranked[math.ceil(len(ranked) * 99 / 100) - 1], rel=0.02)


def test_variability_is_the_spread_within_shapes_not_between_them():
    rng = np.random.default_rng(0)
    small, large = (rng.normal(mean, 300, 400).astype(int).tolist() for mean in (100_000, 900_000))
    rows = back_to_back([("k", ns, {"grid": 1}) for ns in small] + [("k", ns, {"grid": 9}) for ns in large])
    (stats,) = kernels_in(summaries(capture(rows).batches())[1])
    within = math.sqrt((statistics.pvariance(small) + statistics.pvariance(large)) / 2)
    assert stats.variability == pytest.approx(within / statistics.mean(small + large), rel=0.01)


def test_a_kernel_counts_in_the_window_where_it_ends_once_the_watermark_has_passed_it():
    rows = [
        {"name": name, "start_ns": at * MS, "duration_ns": ms * MS}
        for name, at, ms in (("a", 0, 5), ("b", 900, 1200))
    ]
    batch = msgspec.structs.replace(capture(rows).batch(0, 2), ends_capture=False, ends_source=False)
    stage, closed = Stage1(Settings()), []
    for watermark_ms in (999, 1000, 2999, 3000):
        (summary,) = stage.feed(msgspec.structs.replace(batch, watermark_ns=EPOCH + watermark_ms * MS))
        closed.append(summary.kernels.names if summary.kernels else [])
    assert closed == [[], ["a"], [], ["b"]]


@pytest.mark.parametrize(("world", "reports"), [(2047, 20), (2048, 10), (10_000, 4), (10**6, 4)])
def test_a_source_of_a_huge_run_reports_several_windows_at_once_and_loses_none(world, reports):
    rows = [{"name": "a", "start_ns": at * 100 * MS, "duration_ns": MS} for at in range(200)]
    stage = Stage1(Settings())
    summaries = [each for batch in capture(rows, world=world).batches(5) for each in stage.feed(batch)]
    calls = [int(summary.kernels.count.sum()) for summary in summaries if summary.kernels]
    assert calls == [200 // reports] * reports


def marked_steps(count):
    return capture(back_to_back([(name, MS, {"step": step}) for step in range(count) for name in "abcde"]))


def judged(made):
    return [number for summary in made for steps in summary.steps for number in steps.number.tolist()]


def test_a_hole_is_counted_its_steps_are_not_judged_and_sending_again_fills_it():
    sent = list(marked_steps(40).batches(12))
    stage, made = summaries(sent[:5] + sent[6:])
    assert (stage.tallies()["job", 0].kernels, stage.skipped["lost"]) == (188, 12)
    assert set(judged(made)).isdisjoint({12, 13, 14}) and {10, 18} <= set(judged(made))
    for batch in sent * 2:
        stage.feed(batch)
    assert (stage.tallies()["job", 0].kernels, stage.skipped["late"], stage.state.streams) == (200, 12, {})


def test_a_late_record_counts_in_the_totals_and_as_late():
    first, second = marked_steps(10).batches(25)
    stage, made = summaries(
        [msgspec.structs.replace(first, watermark_ns=int(second.events.start_ns[3])), second]
    )
    assert (made[-1].totals.kernels, stage.skipped["late"]) == (50, 3)
    assert sum(stats.calls for stats in kernels_in(made)) == 50


def test_what_the_collector_dropped_is_counted_once():
    sent = [
        msgspec.structs.replace(batch, heartbeat=Heartbeat(0, dropped=7))
        for batch in marked_steps(10).batches(10)
    ]
    assert summaries(sent)[0].skipped["dropped"] == 7


def test_the_time_between_captures_is_not_idle_time():
    first, second = (
        capture([{"name": "k", "start_ns": at, "duration_ns": MS}], id=str(at)) for at in (0, 60 * SECOND)
    )
    totals = summaries([*first.batches(last=False), *second.batches()])[1][-1].totals
    assert (totals.kernels, sum(totals.breakdown.values())) == (2, 2 * MS)


def test_a_capture_that_is_sent_again_in_another_run_counts_once():
    (batch,) = marked_steps(4).batches()
    again = msgspec.structs.replace(batch, source=msgspec.structs.replace(batch.source, run="other"))
    stage = summaries([batch, again])[0]
    assert (stage.tallies()["job", 0].kernels, stage.skipped) == (20, {"duplicate": 20})


def test_names_past_the_limit_are_counted_as_other(monkeypatch):
    monkeypatch.setattr(names, "MAX_NAMES", 4)
    stage, made = summaries(marked_steps(2).batches())
    assert {stats.name: stats.calls for stats in kernels_in(made)} == {"a": 2, "b": 2, "c": 2, "other": 4}
    assert stage.skipped == {"unnamed": 4}


def test_a_job_past_the_limit_is_refused_until_a_silent_one_is_forgotten():
    (batch,) = marked_steps(2).batches(last=False)
    other = msgspec.structs.replace(batch, source=msgspec.structs.replace(batch.source, job="other"))
    stage = summaries([batch, other], max_jobs=1, forget_ns=10 * SECOND)[0]
    assert (stage.refusal(other), stage.skipped) == ("the limit of 1 jobs is reached", {"refused": 10})
    stage.tick(Tick(0))
    stage.tick(Tick(3600 * SECOND))
    assert stage.refusal(other), "the host's own downtime is no silence"
    for second in range(3601, 3610):
        stage.tick(Tick(second * SECOND))
    assert stage.refusal(other) is None

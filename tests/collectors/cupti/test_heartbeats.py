"""The watermark and the outstanding time, on a simulated clock."""

import time
from itertools import pairwise

import numpy as np
import pytest

from jitterscope.collectors.cupti.batcher import RingBatcher
from jitterscope.events.kinds import Kind
from jitterscope.events.table import NO_TIME, Events
from tests.collectors.cupti.double import REAL_CUPTI, SECOND, T0, until, work
from tests.collectors.cupti.fixtures import built
from tests.collectors.cupti.rings import batches_of, drained, live_ring

BEGIN = [f"at {T0}", "lookup", "init", "name k", work(T0 - 5, T0)]


def move(job, ring, seconds, *script):
    """The state once the collector has seen that time."""
    now_ns = T0 + int(seconds * SECOND)
    job.do(f"at {now_ns}", *script)
    until(lambda: ring.state().time_ns == now_ns)
    return ring.state()


def stuck_for(double, folder, *script, **variables):
    with double.start(folder, **variables) as job:
        job.do(*BEGIN)
        with live_ring(folder) as ring:
            job.do(*script, work(T0, T0 + 999 * SECOND))
            states = [move(job, ring, second) for second in range(1, 8)]
            job.do("block 0")
            move(job, ring, 999)
            until(lambda: ring.state().watermark_ns == T0 + 998 * SECOND)
            assert ring.state().outstanding_ns == 0
    assert states[-1].watermark_ns <= T0
    return states[-1].outstanding_ns / SECOND


def test_unfinished_work_is_outstanding_even_while_the_flush_is_stuck(sanitized, tmp_path):
    assert 5 <= stuck_for(sanitized, tmp_path, "block 1") <= 7


@pytest.mark.parametrize("cuda", [12, 13])
@pytest.mark.parametrize("form", ["no-times", "no-kind", "all-ones"])
def test_nvidias_library_finds_the_unfinished_work_in_a_held_buffer(cuda, form, tmp_path, tmp_path_factory):
    double = built(tmp_path_factory, cuda)
    assert 5 <= stuck_for(double, tmp_path, REAL_CUPTI=REAL_CUPTI[cuda], DOUBLE_UNFINISHED=form) <= 7


@pytest.mark.parametrize("cuda", [12, 13])
def test_finished_work_that_another_profiler_kept_is_not_outstanding(cuda, tmp_path, tmp_path_factory):
    with built(tmp_path_factory, cuda).start(tmp_path, REAL_CUPTI=REAL_CUPTI[cuda]) as job:
        job.do(*BEGIN)
        with live_ring(tmp_path) as ring:
            job.do(work(T0, T0 + SECOND), work(T0, T0 + SECOND), "takeover 1")
            move(job, ring, 2)
            seconds = iter(range(3, 11))
            until(lambda: not move(job, ring, next(seconds)).outstanding_ns)


def test_an_idle_process_has_nothing_outstanding(sanitized, tmp_path):
    with sanitized.start(tmp_path) as job:
        job.do(*BEGIN)
        with live_ring(tmp_path) as ring:
            states = [move(job, ring, second) for second in (1, 2, 3, 100)]
    assert [state.outstanding_ns for state in states] == [0] * 4
    assert states[-1].watermark_ns == T0 + 99 * SECOND


def test_long_kernels_back_to_back_are_no_stall_though_their_buffer_never_returns(sanitized, tmp_path):
    with sanitized.start(tmp_path) as job:
        job.do(*BEGIN)
        with live_ring(tmp_path) as ring:
            job.do(work(T0, T0 + 3 * SECOND))
            queued = [work(T0 + (second + 2) * SECOND, T0 + (second + 3) * SECOND) for second in range(9)]
            states = [move(job, ring, second, queued[second]) for second in range(1, 9)]
    assert max(state.outstanding_ns for state in states) <= 2 * SECOND
    assert states[-1].watermark_ns <= T0


def test_a_suspended_process_has_not_hung(sanitized, tmp_path):
    with sanitized.start(tmp_path) as job:
        job.do(*BEGIN)
        with live_ring(tmp_path) as ring:
            job.do(work(T0, T0 + 9999 * SECOND))
            assert [move(job, ring, second) for second in (1, 2, 3600)][-1].outstanding_ns <= 4 * SECOND


def test_a_kernel_that_never_ends_does_not_hold_back_all_others(sanitized, tmp_path):
    with sanitized.start(tmp_path) as job:
        job.do(*BEGIN)
        with live_ring(tmp_path) as ring:
            job.do(work(T0, T0 + 9999 * SECOND), "burst 3000")
            move(job, ring, 30, "burst 3000")
            move(job, ring, 100)
            until(lambda: job.do("burst 300") and ring.state().watermark_ns > T0 + 90 * SECOND)
            assert ring.state().outstanding_ns == 0


@pytest.mark.parametrize(("form", "stopped"), [("launch-time", "buffers_held"), ("absent", "")])
def test_an_unfinished_record_of_another_form_ends_no_heartbeats_and_blames_no_profiler(
    double, tmp_path, capfd, form, stopped
):
    with double.start(tmp_path, DOUBLE_UNFINISHED=form) as job:
        job.do(*BEGIN)
        with live_ring(tmp_path) as ring:
            job.do(work(T0, T0 + 99 * SECOND))
            states = [move(job, ring, second) for second in range(2, 22, 2)]
            assert (states[-1].stopped, states[-1].outstanding_ns) == (stopped, 0)
            assert states[-1].watermark_ns <= T0
            move(job, ring, 100)
            until(lambda: ring.state().watermark_ns == T0 + 99 * SECOND and not ring.state().stopped)
    said = capfd.readouterr().err
    assert "profiler" not in said and said.count("\n") == bool(stopped)
    assert drained(tmp_path)[0].events.duration_ns.tolist() == [5, 99 * SECOND]


def test_a_takeover_that_was_not_intercepted_is_no_hang(sanitized, tmp_path):
    with sanitized.start(tmp_path) as job:
        job.do(*BEGIN)
        with live_ring(tmp_path) as ring:
            job.do(work(T0, T0 + SECOND), "takeover")
            seconds = iter(range(2, 999, 2))

            def not_judged():
                state = move(job, ring, next(seconds))
                assert state.outstanding_ns <= 2 * SECOND
                return state.stopped

            assert until(not_judged) == "buffers_held"


def test_a_profiler_that_was_not_intercepted_is_known_by_its_clock(sanitized, tmp_path, capfd):
    cycles = 3 * 10**15
    with sanitized.start(tmp_path) as job:
        job.do(*BEGIN)
        with live_ring(tmp_path) as ring:
            move(job, ring, 1)
            job.do(f"at {cycles}", "takeover", "push forward", "pop")
            until(lambda: ring.state().stopped == "other_profiler")
            until(lambda: T0 + SECOND < ring.state().time_ns < T0 + 999 * SECOND)
    assert "a profiler of its own" in capfd.readouterr().err
    assert drained(tmp_path)[0].events.start_ns.tolist() == [T0 - 5]


@pytest.mark.parametrize("times", [(0, 0), (T0 + 5, T0), (5, 9)], ids=["zeros", "backwards", "long ago"])
def test_tracing_stops_when_times_stay_bad_and_not_for_a_burst(double, tmp_path, capfd, times):
    bad = [work(*times)] * 600
    with double.start(tmp_path) as job:
        job.do(*BEGIN)
        with live_ring(tmp_path) as ring:

            def deliver(second, batches):
                job.do(f"at {T0 + second * SECOND}", *bad)
                until(lambda: ring.state().lost["untimed"] == 600 * batches)

            deliver(1, 1)
            deliver(2, 2)
            job.do("sleep 250", "burst 2000", "sleep 250")
            deliver(20, 3)
            assert not move(job, ring, 29, "sleep 250").stopped
            seconds = iter(range(31, 9999, 11))
            assert (
                until(lambda: job.do(f"at {T0 + next(seconds) * SECOND}", *bad) and ring.state().stopped)
                == "bad_times"
            )
            job.do("burst 10")
    [ring] = drained(tmp_path)
    assert (len(ring.events), list(ring.lost)) == (2001, ["untimed"])
    assert ring.batches[-1].heartbeat.stopped == "bad_times"
    assert capfd.readouterr().err.count("no longer gives kernels valid times") == 1


@pytest.mark.parametrize("offsets_s", [[-3600], [86_400, 0]], ids=["an hour back", "a day on and back"])
def test_setting_the_nodes_clock_changes_no_time(double, tmp_path, offsets_s):
    """On the real clocks, with CUPTI's default being the wall clock."""
    began_ns, batches = time.time_ns(), []
    with double.start(tmp_path) as job:
        job.do("init", "name k", "burst 100")
        with live_ring(tmp_path) as ring:
            batcher = RingBatcher(ring, "node")
            for offset_s in [0, *offsets_s]:
                job.do(f"wall {offset_s}", "push work", "burst 100", "pop")
                set_ns = time.time_ns()
                until(lambda set_ns=set_ns: ring.state().watermark_ns > set_ns - SECOND // 2)
                batches += batches_of(ring, batcher)
            assert not any(ring.state().lost.values())
    events = Events.join([batch.events for batch in batches])
    assert len(events) == 100 + 101 * (1 + len(offsets_s))
    times_ns = [*events.end_ns, *(batch.heartbeat.time_ns for batch in batches)]
    assert began_ns < min(times_ns) and max(times_ns) < time.time_ns()
    for before, batch in pairwise(batches):
        assert batch.events.start_ns.min() >= before.watermark_ns
        assert (batch.heartbeat.outstanding_ns < SECOND, batch.heartbeat.stopped) == (True, "")


def test_no_row_starts_before_an_earlier_watermark(sanitized, tmp_path):
    """The host runs three seconds ahead, under a range that lasts throughout, and the reader falls behind."""
    with sanitized.start(tmp_path) as job:
        job.do(*BEGIN, "push DataLoader")
        with live_ring(tmp_path) as ring:
            batcher, batches = RingBatcher(ring, "node"), []
            for second in range(1, 9):
                starts = T0 + (second + 3) * SECOND + np.arange(4000) * 200_000
                move(job, ring, second, *(work(start, start + 100_000) for start in starts))
                batches += batches_of(ring, batcher) if second < 3 else []
            move(job, ring, 13, "pop")
    batches += drained(tmp_path)[0].batches
    promised_ns = NO_TIME
    for batch in batches:
        assert (batch.events.start_ns >= promised_ns).all()
        promised_ns = max(promised_ns, batch.watermark_ns)
    assert max(batch.watermark_ns for batch in batches[:-1]) > T0
    events = Events.join([batch.events for batch in batches])
    assert np.count_nonzero(events.kind == Kind.COMPUTE) == 32001
    assert events.duration_ns[events.kind == Kind.LOADER].sum() == 13 * SECOND

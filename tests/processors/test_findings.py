"""Faults that the simulator injects, and the one finding that each must give."""

import numpy as np
import pytest

from jitterscope.collectors.simulator.scenario import CAUSES, Fault
from jitterscope.events.capture import Capture, batches
from jitterscope.events.kinds import Kind
from jitterscope.events.records import Accept
from jitterscope.processors.core import Core
from jitterscope.processors.settings import Settings
from tests.jobs import edited, findings, run, simulate, step_of, verdicts

WHOLE_JOB_ONLY = ("network", "overlap")


@pytest.mark.parametrize("marks", [True, False])
@pytest.mark.parametrize("ranks", [(2,), ()])
@pytest.mark.parametrize("cause", [cause for cause in CAUSES if cause != "pause"])
def test_a_fault_is_found_blamed_sized_and_closed(cause, ranks, marks):
    ranks = () if cause in WHOLE_JOB_ONLY else ranks
    cluster, captures = simulate(Fault(cause, ranks, 0.3, 50, 85), steps=110, marks=marks, skew_ns=60 * 10**9)
    steps = np.diff(cluster.ends_ns)
    slowdown = np.median(steps[50:84]) / np.median(steps[:49]) - 1

    (finding,) = findings(captures)

    assert verdicts([finding]) == [("straggler" if ranks else "regression", cause, list(ranks), "recovered")]
    assert finding.slowdown == pytest.approx(slowdown, rel=0.2)
    assert finding.lost_ns == pytest.approx(35 * slowdown * np.median(steps[:49]), rel=0.25)
    assert sum(finding.ledger.values()) == finding.lost_ns
    assert step_of(cluster, finding, finding.start_ns) in (49, 50, 51)
    assert step_of(cluster, finding, finding.detected_ns) <= 55
    assert step_of(cluster, finding, finding.end_ns) in (84, 85, 86)


@pytest.mark.parametrize("marks", [True, False])
def test_pauses_on_one_rank_are_jitter(marks):
    _, captures = simulate(Fault("pause", (1,), 0.4, 50), steps=170, marks=marks, checkpoint_every=20)
    assert verdicts(findings(captures)) == [("jitter", "pause", [1], "ended")]


def test_pauses_that_move_from_rank_to_rank_blame_no_rank():
    rng = np.random.default_rng(1)
    faults = [Fault("pause", (int(rng.integers(16)),), 0.5, step, step + 1) for step in range(50, 170)]
    assert verdicts(findings(simulate(*faults, steps=170, ranks=16)[1])) == [("jitter", "pause", [], "ended")]


def test_a_thermal_finding_says_who_where_and_how_far_the_clock_fell():
    cluster, captures = simulate(Fault("thermal", (5,), 0.25, 40), ranks=8, steps=70)
    (finding,) = findings(captures)
    assert finding.summary.startswith("Rank 5 on node-1 made each step 2")
    assert f"thermally throttled, 1980 to {finding.evidence['sm_mhz']} MHz" in finding.summary
    assert (finding.hosts, finding.gpus) == (["node-1"], [cluster.sources[5].gpu])
    assert finding.lost_gpu_ns == 8 * finding.lost_ns


def test_without_telemetry_a_throttled_gpu_is_a_slow_device_and_the_finding_says_what_was_untested():
    (finding,) = findings(simulate(Fault("thermal", (1,), 0.3, 40), steps=70, telemetry=False)[1])
    assert finding.cause == "device"
    assert "thermal, power and clock: no clock telemetry" in finding.evidence["untested"]


def test_a_kernel_finding_names_the_kernel_and_its_operator():
    (finding,) = findings(simulate(Fault("kernel", (), 0.3, 40), steps=70)[1])
    assert (finding.kernel, finding.evidence["operator"]) == ("flash_attention_backward", "AttentionBackward")


@pytest.mark.parametrize(
    "habit",
    [
        {"warm_up": 8},
        {"warm_up": 30},
        {"checkpoint_every": 10},
        {"checkpoint_every": 35},
        {"varied_lengths": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("marks", [True, False])
def test_a_healthy_habit_raises_nothing(habit, marks):
    assert findings(simulate(steps=300, layers=2, marks=marks, **habit)[1]) == []


@pytest.mark.parametrize("seed", range(12))
def test_a_minority_of_long_batches_raises_nothing(seed):
    long = np.flatnonzero(np.random.default_rng(seed).random(150) < 0.25).tolist()
    faults = [Fault("workload", (), 0.55, step, step + 1) for step in long]
    assert findings(simulate(*faults, steps=150, ranks=2, layers=1, seed=seed)[1]) == []


def test_a_slowdown_under_the_gate_raises_nothing_until_the_gate_is_lowered():
    _, captures = simulate(Fault("device", (1,), 0.07, 50))
    assert findings(captures) == []
    assert verdicts(findings(captures, gate=0.04)) == [("straggler", "device", [1], "ended")]


@pytest.mark.parametrize("cause", ["device", "workload", "input", "thermal"])
def test_a_rank_that_is_slow_from_the_start_is_told_by_its_peers(cause):
    (finding,) = findings(simulate(Fault(cause, (3,), 0.4), steps=40)[1])
    assert verdicts([finding]) == [("straggler", cause, [3], "ended")]
    assert finding.evidence["compared_with"] == "peers"
    assert finding.slowdown == pytest.approx(0.4, rel=0.2)


def test_a_five_step_profile_is_enough_to_tell_a_slow_rank():
    assert verdicts(findings(simulate(Fault("device", (0,), 0.5), steps=5)[1])) == [
        ("straggler", "device", [0], "ended")
    ]


def test_a_rank_that_was_slow_from_the_start_recovers_without_another_finding():
    _, captures = simulate(Fault("device", (3,), 0.5, 0, 60))
    assert verdicts(findings(captures)) == [("straggler", "device", [3], "recovered")]


@pytest.mark.parametrize("ranks", [(), (1,)])
def test_a_slow_drift_is_not_learned(ranks):
    _, captures = simulate(Fault("device", ranks, 0.25, 30, ramp=500), steps=530, layers=2)
    assert verdicts(findings(captures)) == [
        ("straggler" if ranks else "regression", "device", list(ranks), "ended")
    ]


def test_a_straggler_and_a_fault_of_the_whole_job_are_two_findings():
    _, captures = simulate(Fault("thermal", (1,), 0.3, 40, 100), Fault("input", (), 0.25, 60), ranks=8)
    found = findings(captures)
    assert sorted(verdicts(found)) == [
        ("regression", "input", [], "ended"),
        ("straggler", "thermal", [1], "recovered"),
    ]


def test_two_ranks_that_fall_behind_together_for_two_reasons_are_two_findings():
    _, captures = simulate(Fault("power", (1,), 0.3, 50), Fault("copy", (6,), 0.4, 50), ranks=8, steps=90)
    assert sorted(verdicts(findings(captures))) == [
        ("straggler", "copy", [6], "ended"),
        ("straggler", "power", [1], "ended"),
    ]


def test_two_causes_on_the_same_ranks_share_one_ledger():
    (finding,) = findings(simulate(Fault("kernel", (), 0.4, 50), Fault("input", (), 0.2, 50), steps=90)[1])
    assert finding.ledger["kernel"] / finding.lost_ns == pytest.approx(2 / 3, abs=0.07)
    assert finding.ledger["input"] / finding.lost_ns == pytest.approx(1 / 3, abs=0.07)


def test_a_whole_node_is_one_finding():
    (finding,) = findings(simulate(Fault("power", (4, 5, 6, 7), 0.3, 50), ranks=8, steps=80)[1])
    assert (finding.ranks, finding.hosts) == ([4, 5, 6, 7], ["node-1"])


@pytest.mark.parametrize(("cause", "ranks"), [("device", (2,)), ("kernel", ()), ("input", ())])
def test_varying_sequence_lengths_hide_no_fault(cause, ranks):
    cluster, captures = simulate(Fault(cause, ranks, 0.25, 70), varied_lengths=True)
    (finding,) = findings(captures)
    assert (finding.cause, finding.ranks) == (cause, list(ranks))
    assert step_of(cluster, finding, finding.detected_ns) <= 90


def test_a_job_that_got_faster_is_judged_against_its_new_speed():
    _, captures = simulate(Fault("device", (), 0.5, 0, 50), Fault("input", (), 0.25, 120), steps=150)
    assert verdicts(findings(captures)) == [("regression", "input", [], "ended")]


def test_a_barrier_that_was_not_recorded_does_not_hide_the_straggler():
    _, captures = simulate(Fault("device", (2,), 0.4, 50), steps=90)
    silent = [
        Capture.of(each.source, each.id, each.events[each.events.kind != Kind.COLLECTIVE])
        for each in captures
    ]
    assert verdicts(findings(silent)) == [("straggler", "device", [2], "ended")]


def test_a_wait_for_an_unseen_rank_is_not_called_the_network():
    _, captures = simulate(Fault("device", (3,), 0.4, 50), steps=90)
    seen = [Capture(each.source.__replace__(roster=2), each.id, each.events) for each in captures[:2]]
    (finding,) = findings(seen)
    assert (finding.cause, finding.ranks, finding.evidence["ranks_seen"]) == ("unexplained", [], "2 of 4")


def test_with_no_grid_sizes_larger_work_is_not_called_a_slow_device():
    _, captures = simulate(Fault("workload", (), 0.4, 50), steps=90)
    assert verdicts(findings(edited(captures, grid=0, block=0))) == [
        ("regression", "unexplained", [], "ended")
    ]


def test_a_kernel_that_falsely_lasts_seconds_is_counted_and_raises_nothing():
    _, captures = simulate(steps=120)
    events = captures[1].events
    events.duration_ns[np.flatnonzero(events.kind == Kind.COMPUTE)[2500]] = 3 * 10**9
    core = run(captures)
    assert (core.stage2.findings(), core.stage1.skipped) == ([], {"overrun": 1, "unjudged_steps": 1})


@pytest.mark.parametrize("fault", [Fault("device", (1,), 0.3, 30), Fault("input", (), 0.3, 30)], ids=str)
def test_an_accepted_finding_is_the_new_normal_and_a_later_fault_is_found_against_it(fault):
    core = Core(Settings())
    for batch in batches(simulate(fault, Fault("copy", (), 0.4, 130), steps=160)[1], 500):
        for finding in core.feed(batch):
            if finding.cause == fault.cause and finding.evidence["steps"] > 10:
                core.feed(Accept(finding.job, finding.id))
    first, second = core.stage2.findings()
    assert (first.cause, first.state, first.end_ns) == (fault.cause, "accepted", None)
    assert verdicts([second]) == [("regression", "copy", [], "ended")]
    assert second.slowdown == pytest.approx(0.4 / 1.3, rel=0.2)


def test_a_finding_that_stays_open_long_enough_is_adopted():
    found = findings(simulate(Fault("device", (), 0.3, 30))[1], adopt_ns=2 * 10**9)
    assert verdicts(found) == [("regression", "device", [], "accepted")]


def test_a_new_run_is_judged_against_the_last_healthy_one():
    core = run(simulate(steps=60, run="healthy")[1])
    for name, seed in (("slow", 1), ("still slow", 2)):
        run(
            simulate(
                Fault("kernel", (), 0.3), steps=60, run=name, seed=seed, start_ns=(1760 + seed) * 10**15
            )[1],
            core,
        )
    run(simulate(steps=60, run="mended", seed=3, warm_up=15)[1], core)
    found = core.stage2.findings()
    assert [(each.run, each.kind, each.cause) for each in found] == [
        ("slow", "regression", "kernel"),
        ("still slow", "regression", "kernel"),
    ]
    assert found[1].slowdown == pytest.approx(0.3, rel=0.2)
    assert found[1].evidence["compared_with"] == "last healthy run"


def test_a_run_on_more_ranks_is_not_judged_against_the_last():
    core = run(simulate(steps=60, run="small", ranks=2)[1])
    assert run(simulate(Fault("workload", (), 0.5), steps=60, run="large")[1], core).stage2.findings() == []


@pytest.mark.parametrize("ranks", [1, 4])
def test_a_paced_job_is_judged_by_its_gpu_time(ranks):
    _, captures = simulate(Fault("device", (), 0.3, 60), ranks=ranks, period_ns=70e6, marks=False)
    (finding,) = findings(captures)
    assert (finding.cause, finding.slowdown) == ("device", pytest.approx(0.3, rel=0.2))
    assert findings(captures, pacing="flat-out") == []


@pytest.mark.parametrize("onset", range(48, 56))
def test_a_rank_with_more_work_is_named_whichever_step_it_begins_at(onset):
    _, captures = simulate(Fault("workload", (2,), 0.4, onset), steps=75, layers=1)
    assert verdicts(findings(captures)) == [("straggler", "workload", [2], "ended")]


@pytest.mark.parametrize("seed", range(3))
def test_pauses_on_any_of_a_few_ranks_are_one_finding_for_the_job(seed):
    rng = np.random.default_rng(seed)
    faults = [Fault("pause", (int(rng.integers(4)),), 0.3, step, step + 1) for step in range(60, 300)]
    assert verdicts(findings(simulate(*faults, steps=300, layers=2, seed=seed)[1])) == [
        ("jitter", "pause", [], "ended")
    ]


def test_a_straggler_whose_records_stop_has_not_recovered():
    _, captures = simulate(Fault("device", (2,), 0.3, 40), steps=120)
    captures[2] = Capture.of(
        captures[2].source, captures[2].id, captures[2].events[: len(captures[2].events) // 2]
    )
    assert verdicts(findings(captures)) == [("straggler", "device", [2], "ended")]


def test_a_steady_drift_is_found_soon_after_it_passes_the_gate():
    cluster, captures = simulate(Fault("device", (), 0.4, 60, ramp=240), steps=200, layers=2)
    (finding,) = findings(captures)
    assert step_of(cluster, finding, finding.detected_ns) < 60 + 240 * 0.14 / 0.4


def test_a_fault_under_varying_sequence_lengths_recovers():
    _, captures = simulate(Fault("input", (), 0.4, 60, 100), steps=160, varied_lengths=True, layers=2)
    assert verdicts(findings(captures)) == [("regression", "input", [], "recovered")]


@pytest.mark.parametrize("stall_step", [60, 61, 62])
def test_one_stall_on_one_of_several_slow_ranks_does_not_part_it_from_the_rest(stall_step):
    slow, stall = Fault("device", (4, 5, 6), 0.2, 60), Fault("input", (5,), 3, stall_step, stall_step + 1)
    found = findings(simulate(slow, stall, ranks=16, steps=100)[1])
    assert verdicts(found) == [("straggler", "device", [4, 5, 6], "ended")]


@pytest.mark.parametrize("stall_step", [97, 100, 103])
def test_a_stall_on_one_of_several_recovering_ranks_does_not_clear_the_rest(stall_step):
    slow, stall = Fault("device", (4, 5, 6), 0.2, 60, 97), Fault("input", (5,), 3, stall_step, stall_step + 1)
    found = findings(simulate(slow, stall, ranks=16, steps=130)[1])
    assert verdicts(found) == [("straggler", "device", [4, 5, 6], "recovered")]


def test_a_stall_on_the_healthy_rank_at_the_onset_does_not_double_a_finding():
    slow, stall = Fault("allocator", (1,), 0.25, 69, 104), Fault("input", (0,), 10, 69, 70)
    found = findings(simulate(slow, stall, ranks=2, steps=134)[1])
    assert verdicts(found) == [("straggler", "allocator", [1], "recovered")]

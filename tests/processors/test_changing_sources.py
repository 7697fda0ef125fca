"""Clocks that are set, and sources that come and go, must not end the watch."""

import msgspec
import numpy as np
import pytest

from jitterscope.collectors.simulator.cluster import Cluster
from jitterscope.collectors.simulator.feeds import last_batch, live
from jitterscope.collectors.simulator.scenario import Fault, Scenario
from jitterscope.events.records import Heartbeat, Tick
from jitterscope.events.table import NO_TIME
from jitterscope.processors.align import roster
from jitterscope.processors.core import Core
from jitterscope.processors.settings import SECOND, Settings
from tests.jobs import MS, back_to_back, capture, findings, run, simulate, verdicts
from tests.processors.test_stage2 import stream, watch
from tests.processors.test_steps import STEP

HOUR = 3600 * SECOND
replace = msgspec.structs.replace


def with_clock(rounds, offset_at, ranks, heartbeats=True):
    """As 0.1.0's collector reports a clock that is set: its watermark never goes back."""
    watermarks = {}
    for now_ns, batches in rounds:
        for index in ranks:
            batch, offset = batches[index], offset_at(now_ns / SECOND)
            events = batch.events
            launch_ns = np.where(events.launch_ns == NO_TIME, NO_TIME, events.launch_ns + offset)
            watermarks[index] = max(watermarks.get(index, NO_TIME), batch.watermark_ns + offset)
            batches[index] = replace(
                batch,
                events=replace(events, start_ns=events.start_ns + offset, launch_ns=launch_ns),
                watermark_ns=watermarks[index],
                heartbeat=Heartbeat(batch.heartbeat.time_ns + offset) if heartbeats else None,
            )
        yield now_ns, batches


@pytest.mark.parametrize("marks", [True, False])
@pytest.mark.parametrize(("ranks", "heartbeats"), [([0, 1, 2, 3], True), ([1], True), ([0, 1, 2, 3], False)])
@pytest.mark.parametrize(
    "offset_at",
    [lambda s: -HOUR * (s > 30), lambda s: 24 * HOUR * (24 < s <= 30)],
    ids=["back", "forward and back"],
)
def test_judging_goes_on_after_a_clock_is_set(offset_at, ranks, heartbeats, marks):
    rounds = stream(Fault("device", (1,), 0.4, 110), seconds=80, marks=marks)
    core = watch(with_clock(rounds, offset_at, ranks, heartbeats))
    (finding,) = core.stage2.findings()
    assert (verdicts([finding]), finding.slowdown) == (
        [("straggler", "device", [1], "open")],
        pytest.approx(0.31, abs=0.02),
    )
    assert core.stage1.skipped["clock_steps"] == len(ranks) and core.stage1.skipped.get("late", 0) < 20


@pytest.mark.parametrize("slow", [0, 5])
def test_days_between_the_hosts_clocks_accept_nothing(slow):
    faults = Fault("device", (slow,), 0.3, 40), Fault("device", (5 - slow,), 0.3, 46)
    _, captures = simulate(*faults, ranks=8, layers=1, skew_ns=200 * HOUR)
    assert verdicts(findings(captures)) == [("straggler", "device", [0, 5], "ended")]


@pytest.mark.parametrize("marks", [True, False])
@pytest.mark.parametrize("guest", ["no steps", "other pace", "same pace"])
def test_a_source_that_comes_and_goes_costs_the_rest_nothing_and_leaves(guest, marks):
    compute_ns = {"no steps": 60e9, "other pace": 50e6, "same pace": 620e6}[guest]
    scenario = Scenario(ranks=1, layers=2, compute_ns=compute_ns, marks=marks, seed=7)
    visitor, core, opened = live(Cluster(scenario), 2 * SECOND), Core(Settings()), None
    for now_ns, batches in stream(Fault("device", (), 0.5, 50, 380), seconds=320, marks=marks):
        if 60 < now_ns / SECOND <= 90:
            (batch,) = next(visitor)[1]
            batch = replace(
                batch, source=replace(batch.source, rank=9, gpu="other", world=0, roster=0), capture="guest"
            )
            batches += [batch, last_batch(batch)][: 1 + (now_ns == 90 * SECOND)]
        for record in [*batches, Tick(now_ns)]:
            core.feed(record)
        if now_ns == 60 * SECOND:
            (opened,) = core.stage2.findings()
        if now_ns in (80 * SECOND, 240 * SECOND):
            core = Core.load(core.save(), Settings())
            assert [(each.id, each.state) for each in core.stage2.findings()] == [(opened.id, "open")]
    (finding,) = core.stage2.findings()
    assert (finding.id, finding.state, finding.slowdown) == (
        opened.id,
        "recovered",
        pytest.approx(0.41, abs=0.02),
    )
    assert [source.rank for source in core.stage2.jobs()[0].runs[0].sources] == [0, 1, 2, 3]


def test_a_rank_that_joins_late_is_judged_by_its_peers():
    rounds = stream(Fault("device", (3,), 0.4, 160), seconds=100)
    core = watch(rounds, lambda now_ns, batch: batch.source.rank != 3 or now_ns > 60 * SECOND)
    assert verdicts(core.stage2.findings()) == [("straggler", "device", [3], "open")]


def test_a_collector_that_gave_way_is_silent_for_that_reason_and_never_hung():
    def gave_way(now_ns, batch):
        if now_ns < 20 * SECOND:
            return batch
        heartbeat = Heartbeat(batch.heartbeat.time_ns, stopped="other_profiler")
        return replace(batch, events=batch.events[:0], heartbeat=heartbeat)

    rounds = stream(Fault("hang", (2,), 500, 60, 61), seconds=200)
    core = watch((now_ns, [gave_way(now_ns, batch) for batch in batches]) for now_ns, batches in rounds)
    view = core.stage2.jobs()[0].runs[0]
    assert {(source.state, source.reason) for source in view.sources} == {("silent", "other_profiler")}
    assert (core.stage2.findings(), view.state) == ([], "silent") and "other_profiler" in view.unjudged


def test_rounds_of_other_work_and_names_past_the_limit_are_counted(monkeypatch):
    monkeypatch.setattr(roster, "MOST_TEXTS", 6)
    evaluation = [("embed", MS), ("gemm_inference", 200 * MS), ("argmax", MS)]
    steps = [STEP] * 60 + [evaluation] * 20 + [STEP] * 30
    rows = back_to_back(
        [(name, ns, {"step": label}) for label, step in enumerate(steps) for name, ns in step]
    )
    assert run([capture(rows)]).stage2.skipped == {"other_work": 20, "forgotten_names": 3}

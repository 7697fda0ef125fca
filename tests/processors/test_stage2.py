"""Live jobs: hangs, silence, ranks that never show, and the limits on what is kept."""

import msgspec
import pytest

from jitterscope.collectors.simulator.cluster import Cluster
from jitterscope.collectors.simulator.feeds import live
from jitterscope.collectors.simulator.scenario import Fault, Scenario
from jitterscope.events.errors import FutureVersionError, InputError
from jitterscope.events.records import Tick
from jitterscope.processors import stage2
from jitterscope.processors.core import Core
from jitterscope.processors.settings import SECOND, Settings
from tests.jobs import run, simulate, verdicts


def stream(*faults, seconds, **scenario):
    scenario = Scenario(faults=faults, ranks=4, layers=1, compute_ns=400e6, **scenario)
    for now_ns, batches in live(Cluster(scenario), 2 * SECOND):
        if now_ns > seconds * SECOND:
            return
        yield int(now_ns), batches


def watch(rounds, heard=lambda now_ns, batch: True):
    core = Core(Settings())
    for now_ns, batches in rounds:
        for record in [*(batch for batch in batches if heard(now_ns, batch)), Tick(now_ns)]:
            core.feed(record)
    return core


def test_a_hang_names_the_rank_that_never_entered_the_collective():
    hang = Fault("hang", (2,), 100, 30, 31)
    assert watch(stream(hang, seconds=70)).stage2.findings() == []
    (hung,) = watch(stream(hang, seconds=80)).stage2.findings()
    assert verdicts([hung]) == [("hang", "host", [2], "open")]
    assert hung.detected_ns - hung.start_ns == 60 * SECOND
    assert "rank 2 on node-0 stopped on the host" in hung.summary
    (over,) = watch(stream(hang, seconds=150)).stage2.findings()
    assert (over.id, over.state, over.lost_ns) == (
        hung.id,
        "recovered",
        pytest.approx(100 * SECOND, rel=0.03),
    )


def test_a_hang_is_the_same_when_the_sources_come_one_after_another():
    rounds = list(stream(Fault("hang", (2,), 100, 30, 31), seconds=150))
    core = Core(Settings())
    for rank in (2, 0, 3, 1):
        for _, batches in rounds:
            core.feed(batches[rank])
    (replayed,), (seen_live,) = core.stage2.findings(), watch(rounds).stage2.findings()
    assert msgspec.structs.replace(replayed, revision=seen_live.revision) == seen_live


def test_a_job_that_only_idles_has_not_hung():
    assert watch(stream(Fault("input", (), 400, 30, 31), seconds=200)).stage2.findings() == []


def test_a_rank_that_falls_silent_while_the_rest_wait_is_named():
    rounds = stream(Fault("hang", (2,), 500, 30, 31), seconds=200)
    (finding,) = watch(
        rounds, lambda now_ns, batch: batch.source.rank != 2 or now_ns < 16 * SECOND
    ).stage2.findings()
    assert (finding.kind, finding.ranks, finding.evidence["not_reporting"]) == ("hang", [2], "rank 2")


def test_a_dead_agent_is_silent_and_the_rest_are_still_judged():
    rounds = stream(Fault("device", (1,), 0.3, 100), seconds=200)
    core = watch(rounds, lambda now_ns, batch: batch.source.rank != 3 or now_ns < 30 * SECOND)
    assert verdicts(core.stage2.findings()) == [("straggler", "device", [1], "open")]
    assert [source.state for source in core.stage2.jobs()[0].runs[0].sources] == ["live"] * 3 + ["silent"]


def test_a_rank_that_never_shows_is_waited_for_only_so_long():
    core = watch(stream(Fault("device", (1,), 0.3, 40), seconds=50), lambda _, batch: batch.source.rank != 3)
    (finding,) = core.stage2.findings()
    assert (finding.ranks, finding.evidence["ranks_seen"]) == ([1], "3 of 4")


def test_a_run_does_not_fill_the_memory_while_it_waits_for_a_rank():
    core = Core(Settings(max_waiting_bytes=50_000))
    for now_ns, batches in stream(Fault("device", (1,), 0.3, 60), seconds=50):
        for batch in batches[: 4 if now_ns < 15 * SECOND else 3]:
            core.feed(batch)
    assert verdicts(core.stage2.findings()) == [("straggler", "device", [1], "open")]


def test_lost_gpu_time_is_counted_by_cause_and_by_gpu():
    core = watch(stream(Fault("thermal", (1,), 0.3, 40, 80), seconds=60))
    (finding,), (job,) = core.stage2.findings(), core.stage2.jobs()
    assert sum(job.lost_gpu_ns.values()) == finding.lost_gpu_ns == job.blamed_gpu_ns[finding.gpus[0]]
    assert job.lost_gpu_ns["thermal"] > 0.9 * finding.lost_gpu_ns


def test_old_closed_findings_make_room_and_are_counted(monkeypatch):
    monkeypatch.setattr(stage2, "MOST_FINDINGS", 2)
    faults = [Fault("device", (rank,), 0.4, 30 + 40 * rank, 50 + 40 * rank) for rank in range(3)]
    core = run(simulate(*faults, steps=150, layers=1)[1])
    assert [finding.ranks for finding in core.stage2.findings()] == [[1], [2]]
    assert core.stage2.skipped == {"forgotten_findings": 1}


def test_saved_state_that_is_damaged_or_from_a_later_release_is_refused():
    saved = run(simulate(steps=20)[1]).save()
    with pytest.raises(InputError, match="corrupt"):
        Core.load(saved[:-1], Settings())
    with pytest.raises(FutureVersionError):
        Core.load(saved[:4] + b"\x63\x00" + saved[6:], Settings())

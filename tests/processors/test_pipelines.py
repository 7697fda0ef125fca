"""Slow links are placed, stages are told apart, and a hang names the rank that the rest wait for."""

import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from jitterscope.collectors.simulator.feeds import live, record
from jitterscope.collectors.simulator.pipeline import Pipeline, PipelineScenario
from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.events.records import Heartbeat, Operation
from jitterscope.processors.settings import SECOND
from tests.command import jitterscope
from tests.jobs import findings, run, verdicts
from tests.needs import FIELD
from tests.processors.test_stage2 import watch

ONSET = 40


def play(*faults, steps=64, **scenario):
    """24 ranks: 3 stages of 4 replicas of 2 shards, with 4 ranks to a host."""
    pipeline = Pipeline(PipelineScenario(faults=faults, **scenario))
    captures = record(pipeline, steps)
    lengths = np.diff(pipeline.ends_ns)
    return captures, np.median(lengths[ONSET + 1 : ONSET + 20]) / np.median(lengths[: ONSET - 2]) - 1


@pytest.mark.parametrize("labels", [True, False])
def test_a_heavier_last_stage_is_no_straggler_and_adds_no_skew(labels):
    core = run(play(labels=labels)[0])
    (view,) = core.stage2.jobs()[0].runs
    assert core.stage2.findings() == [] and view.skew < 0.05
    assert len({source.peers for source in view.sources}) == 3


def test_a_slower_rank_that_the_slack_hides_is_no_finding_and_takes_no_blame_for_a_later_fault():
    captures, _ = play(Fault("device", (2,), 0.12, 14), Fault("nic", (), 3, ONSET))
    assert verdicts(findings(captures)) == [("regression", "network", [], "ended")]


@pytest.mark.parametrize("labels", [True, False])
@pytest.mark.parametrize(
    ("cause", "ranks", "size"), [("device", (9,), 0.8), ("device", (20,), 0.4), ("input", (2, 3), 0.4)]
)
def test_a_slow_rank_is_one_finding_with_the_jobs_whole_loss(cause, ranks, size, labels):
    captures, slowdown = play(Fault(cause, ranks, size, ONSET), labels=labels)
    (finding,) = findings(captures)
    assert (finding.cause, finding.ranks, finding.slowdown) == (
        cause,
        list(ranks),
        pytest.approx(slowdown, rel=0.15),
    )


@pytest.mark.parametrize(
    ("fault", "link", "words"),
    [
        (Fault("nic", (9,), 4, ONSET), "nic", "the NIC of rank 9 on node-2 is slow"),
        (Fault("nic", (8, 9, 10, 11), 4, ONSET), "uplink", "the uplink of node-2 is slow"),
        (Fault("nvlink", (18, 19), 20, ONSET), "nvlink", "NVLink among ranks 18 and 19 on node-4 is slow"),
        (Fault("nic", (), 3, ONSET), "fabric", "the fabric between the hosts is slow"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_a_slow_link_is_placed_with_its_bandwidth(fault, link, words):
    captures, slowdown = play(fault)
    (finding,) = findings(captures)
    assert (finding.cause, finding.ranks, finding.evidence["link"]) == ("network", list(fault.ranks), link)
    assert words in finding.summary and finding.slowdown == pytest.approx(slowdown, rel=0.15)
    speeds = finding.evidence["bus_gb_per_s_before"] / finding.evidence["bus_gb_per_s"]
    assert speeds == pytest.approx(1 + fault.size, rel=0.15)


@pytest.mark.parametrize(
    "fault",
    [Fault("nic", (9,), 4, ONSET), Fault("nvlink", (18, 19), 20, ONSET), Fault("nic", (), 3, ONSET)],
    ids=str,
)
def test_with_no_communicators_a_slow_link_is_narrowed_to_a_few_ranks_that_hold_it(fault):
    (finding,) = findings(play(fault, labels=False)[0])
    assert finding.cause == "network" and set(fault.ranks) <= set(finding.ranks)
    assert len(finding.ranks) <= 8 * bool(fault.ranks)


def test_sends_with_no_peer_do_not_make_one_slow_nic_the_fabric():
    captures, _ = play(Fault("nic", (9,), 4, ONSET))
    captures = [replace(each, rows=msgspec.structs.replace(each.events, peer=None)) for each in captures]
    (finding,) = findings(captures)
    assert finding.evidence["link"] == "nic" and 9 in finding.ranks


def test_a_slow_nic_is_placed_when_each_stage_finds_its_own_steps():
    captures, _ = play(Fault("nic", (9,), 4, ONSET), steps=72)
    unmarked = [msgspec.structs.replace(each.events, step=np.full(len(each.events), -1)) for each in captures]
    (finding,) = findings([replace(each, rows=rows) for each, rows in zip(captures, unmarked, strict=True)])
    assert (finding.evidence["link"], finding.ranks) == ("nic", [9])


def test_in_one_data_parallel_group_a_slow_nic_cannot_be_told_from_the_fabric():
    (finding,) = findings(play(Fault("nic", (5,), 4, ONSET), stages=1, shards=1, replicas=8)[0])
    assert (finding.cause, finding.ranks) == ("network", [])


@pytest.mark.parametrize("labels", [True, False])
def test_pauses_on_many_ranks_are_not_the_network(labels):
    (finding,) = findings(play(Fault("pause", (), 0.2, ONSET), labels=labels, steps=90)[0])
    assert (finding.cause, finding.ranks) == ("pause", [])


def test_the_reported_case_of_garbage_collection_is_pauses():
    folder = FIELD / "gc-many-ranks"
    result = json.loads(jitterscope("compare", folder / "base", folder / "new", "--json").stdout)
    assert (result["verdict"], result["cause"], result["ranks"]) == ("regression", "pause", [])


def hung(cause, ranks, labels, seconds=100):
    # Unmarked steps are found after some seconds.
    step = 20 if labels else 150
    pipeline = Pipeline(
        PipelineScenario(faults=(Fault(f"hang-{cause}", ranks, 900, step, step + 1),), labels=labels)
    )
    for now_ns, batches in live(pipeline, 5 * SECOND):
        if now_ns > seconds * SECOND:
            return
        yield int(now_ns), batches


@pytest.mark.parametrize("labels", [True, False])
@pytest.mark.parametrize(
    ("cause", "last", "words"),
    [("host", "gemm", "on the host"), ("device", "layer_norm", "on the GPU in gemm")],
)
def test_a_hang_names_the_rank_its_host_the_step_and_its_last_kernel(cause, last, words, labels):
    (finding,) = watch(hung(cause, (11,), labels)).stage2.findings()
    assert (verdicts([finding]), finding.hosts) == ([("hang", cause, [11], "open")], ["node-2"])
    assert f"rank 11 on node-2 stopped {words}, after {last}; 23 ranks wait" in finding.summary
    assert finding.evidence["step"] == (20 if labels else pytest.approx(150, abs=3))
    assert finding.evidence.get("communicator") in (("tp-10", "dp-9") if labels else (None,))


@pytest.mark.parametrize("labels", [True, False])
def test_a_hang_in_a_transfer_blames_no_rank(labels):
    (finding,) = watch(hung("network", (10, 11), labels)).stage2.findings()
    assert (finding.cause, finding.ranks) == ("network", [])
    assert finding.evidence.get("communicator") == ("tp-10" if labels else None)


@pytest.mark.parametrize("labels", [True, False])
def test_a_hang_names_a_node_that_went_silent(labels):
    heard = lambda now_ns, batch: batch.source.host != "node-2" or now_ns <= 30 * SECOND  # noqa: E731
    (finding,) = watch(hung("host", (8, 9, 10, 11), labels, 170), heard).stage2.findings()
    assert (finding.cause, finding.ranks, finding.hosts) == ("unexplained", [8, 9, 10, 11], ["node-2"])


def test_what_the_collector_saw_counts_where_the_last_kernels_were_never_delivered():
    """They share a buffer with the unfinished one."""

    def as_collected(rounds):
        for now_ns, batches in rounds:
            for index, batch in enumerate(batches):
                beat, stuck = batch.heartbeat, batch.source.rank == 11
                if beat.outstanding_ns:
                    waits = (Operation("world", "AllReduce", 7),)
                    beat = Heartbeat(
                        beat.time_ns,
                        beat.outstanding_ns,
                        0,
                        "",
                        waits,
                        "gemm" if stuck else "ncclDevKernel_AllReduce",
                        "layer_norm",
                        20,
                    )
                batches[index] = msgspec.structs.replace(
                    batch, heartbeat=beat, events=batch.events[batch.events.step < 20]
                )
            yield now_ns, batches

    (finding,) = watch(as_collected(hung("device", (11,), True))).stage2.findings()
    assert (finding.cause, finding.ranks, finding.kernel) == ("device", [11], "gemm")

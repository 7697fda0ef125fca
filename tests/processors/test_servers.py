"""Servers are quiet under any traffic, and give one finding for each fault."""

from dataclasses import replace as changed
from functools import cache

import msgspec
import numpy as np
import pytest

from jitterscope.analysis.compare import compare
from jitterscope.analysis.comparison.sample import Sample
from jitterscope.collectors.files import Recording
from jitterscope.collectors.simulator.feeds import last_batch, live, record
from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.collectors.simulator.server import SERVER_CAUSES, Fleet, ServerScenario
from jitterscope.events.capture import Capture
from jitterscope.events.kinds import Kind
from jitterscope.events.records import Accept, Tick
from jitterscope.events.source import Source
from jitterscope.events.table import Events
from jitterscope.processors.baseline import cost_table
from jitterscope.processors.core import Core
from jitterscope.processors.measure.iterations.layout import Layout, _anchor
from jitterscope.processors.measure.kernel_names import trains
from jitterscope.processors.settings import SECOND, Settings
from tests.jobs import EPOCH, MS, findings, run, simulate, verdicts

TRAFFIC = {
    "rush": {"requests_per_s": lambda second: 2 if second < 18 else 25},
    "night": {"requests_per_s": lambda second: 9 if second < 18 else 0.4},
    "long prompts": {"prompt_tokens": lambda second: 200 if second < 18 else 3000},
    "bursts": {"requests_per_s": lambda second: 40 if second % 9 < 2 else 1},
}


def serve(*faults, seconds=36, **scenario):
    fleet = Fleet(ServerScenario(faults=faults, **scenario))
    return fleet, record(fleet, 4 * seconds)


def true_slowdown(fleet, replica, begin_s, end_s):
    second, took_ns, healthy_ns = np.array(fleet.replicas[replica].busy_ns).T
    during = (second >= begin_s) & (second < end_s)
    return took_ns[during].sum() / healthy_ns[during].sum() - 1


@pytest.mark.parametrize("traffic", TRAFFIC)
@pytest.mark.parametrize("record", [{}, {"declared": True}, {"grids": False}], ids=str)
def test_traffic_is_never_a_finding(traffic, record):
    core = run(serve(**TRAFFIC[traffic], **record)[1], kind="server" if "grids" in record else "auto")
    (view,) = core.stage2.jobs()[0].runs
    assert (core.stage2.findings(), view.kind, view.unjudged) == ([], "server", "")


@pytest.mark.parametrize("cause", SERVER_CAUSES)
def test_a_fault_is_one_finding_with_its_ranks_cause_and_size(cause):
    fleet, captures = serve(
        Fault(cause, (3,), 0.3, 20, 34), seconds=60 if cause == "pause" else 50, replicas=2, gpus=2
    )
    (finding,) = findings(captures)
    assert (finding.cause, finding.ranks) == (cause, [3] if cause in ("thermal", "device") else [2, 3])
    assert finding.slowdown == pytest.approx(
        true_slowdown(fleet, 1, 20, 34), rel=0.35 if cause == "pause" else 0.15
    )
    assert finding.advice.startswith("Take the replica out of rotation.")
    assert not any(word in finding.summary + finding.advice for word in ("loader", "batch size", "step"))
    if cause != "pause":
        assert finding.state == "recovered" and finding.detected_ns - fleet.scenario.start_ns < 25.1 * SECOND


def test_graphs_lost_just_after_the_batch_has_grown_are_found_and_stay_found():
    rush = {"requests_per_s": lambda second: min(max(second - 22, 2), 14)}
    (finding,) = findings(serve(Fault("launch", (), 0.4, 38), seconds=60, **rush)[1])
    assert (finding.cause, finding.state) == ("launch", "ended")


def test_a_kernel_that_is_replaced_on_all_replicas_is_one_finding_that_names_both():
    (finding,) = findings(serve(Fault("kernel", (), 0.3, 20), replicas=3, seconds=30)[1])
    assert (finding.kind, finding.ranks, finding.evidence["replicas"]) == ("regression", [], "3 of 3")
    assert "gemm_mlp_fallback has replaced gemm_mlp" in finding.summary


def test_a_replica_that_is_slow_from_its_start_is_told_by_its_peers():
    (finding,) = findings(serve(Fault("device", (1,), 0.25), replicas=3, seconds=24)[1])
    assert (finding.cause, finding.ranks, finding.evidence["compared_with"]) == ("device", [1], "peers")


def test_slower_gpus_of_another_model_are_no_finding():
    captures = serve(Fault("device", (1,), 0.25), replicas=3, seconds=24)[1]
    captures[1] = changed(captures[1], source=msgspec.structs.replace(captures[1].source, model="older"))
    assert findings(captures) == []


def test_a_slower_version_is_one_finding_as_a_live_rolling_upgrade_spreads_and_can_be_accepted():
    lives = ((0, 20), (0, 30), (16, 99), (26, 99))
    fleet = Fleet(ServerScenario(replicas=4, lifetimes_s=lives, faults=(Fault("kernel", (2, 3), 0.3),)))
    core = Core(Settings())
    for now_ns, batches in live(fleet, SECOND):
        for batch, (comes, goes) in zip(batches, lives, strict=True):
            # Each pod knows only itself, and is rank 0.
            source = msgspec.structs.replace(batch.source, rank=0, roster=1, replica=batch.source.host)
            batch = msgspec.structs.replace(batch, source=source)
            if comes < now_ns / SECOND <= goes:
                core.feed(batch)
                core.feed(last_batch(batch) if now_ns / SECOND == goes else batch)
        core.feed(Tick(int(now_ns)))
        if now_ns >= 50 * SECOND:
            break
    (finding,) = core.stage2.findings()
    assert (finding.cause, finding.hosts, finding.state) == ("kernel", ["pod-2", "pod-3"], "open")
    assert core.feed(Accept(finding.job, finding.id))[-1].state == "accepted"


def test_the_view_says_what_each_phase_costs_and_how_busy_the_gpus_are():
    fleet, captures = serve(Fault("host", (), 0.3, 20), seconds=32)
    (view,) = run(captures).stage2.jobs(history=True)[0].runs
    (replica,), (second, took_ns, _) = view.replicas, np.array(fleet.replicas[0].busy_ns).T
    assert replica.iterations == pytest.approx(len(second), abs=2) and replica.decode_ratio == pytest.approx(
        1.3, abs=0.04
    )
    assert view.sources[0].busy == pytest.approx(took_ns[second > 24].sum() / 8e9 / 1.4, abs=0.1)
    assert {size.phase for size in replica.sizes} == {"prefill", "decode"} and replica.history[
        -2
    ].cost_ratio > 1.2


def log(tokens, context, times_ns, rank=0, ranks=1):
    times_ns = times_ns.astype(np.int64)
    columns = {"step": np.arange(len(tokens)), "tokens": tokens, "context": context, "duration_ns": times_ns}
    events = Events.of(["step"], start_ns=EPOCH + times_ns.cumsum() - times_ns, **columns)
    return Capture.of(Source("job", "run", rank, roster=ranks), f"log-{rank}", events)


@pytest.mark.parametrize("by", [0, 0.2])
def test_a_log_of_iterations_is_judged_by_its_tokens_and_context(by):
    rng, place = np.random.default_rng(0), np.arange(9000)
    tokens = np.rint(24 + 20 * np.sin(place / 300)) * (1 + 3 * ((place > 3500) & (place < 4500)))
    context = tokens * (700 + place % 400)
    times_ns = (
        (9 * MS + 30e3 * tokens + 150 * context) * rng.lognormal(0, 0.04, 9000) * (1 + by * (place > 6000))
    )
    found = findings([log(tokens, context, times_ns)])
    assert [(each.cause, each.slowdown) for each in found] == [
        ("unexplained", pytest.approx(by, abs=0.03))
    ] * bool(by)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("by", [0, 0.25])
def test_a_log_whose_sizes_and_contexts_only_grow_is_still_judged(by, seed):
    """Each batch size is captured once, a few percent off the line, and the fault begins within a capture."""
    rng, place = np.random.default_rng(seed), np.arange(7 * 900)
    tokens = 4 << place // 900
    context = tokens * (rng.choice([128, 512, 1024], 7).repeat(900) + place % 900)
    offset = rng.uniform(0.94, 1.06, 7).repeat(900) * rng.lognormal(0, 0.07, len(place))
    times_ns = (12 * MS + 60e3 * tokens + 70 * context) * offset * (1 + by * (place > 3150))
    assert [each.kind for each in findings([log(tokens, context, times_ns)])] == ["regression"] * bool(by)


@pytest.mark.parametrize("long_batches", [0, 0.08])
def test_quick_training_steps_that_declare_their_work_are_no_server(long_batches):
    rng = np.random.default_rng(0)
    tokens = np.where(rng.random(300) < long_batches, rng.integers(9000, 16000, 300), 3000)
    (view,) = run([log(tokens, tokens**2 // 8, tokens * 50e3)]).stage2.jobs()[0].runs
    assert view.kind == "training"


def test_a_hadamard_transform_is_not_the_optimiser_adam():
    assert trains("multi_tensor_apply_kernel<AdamFunctor>") and not trains("fast_hadamard_transform_kernel")


def test_iterations_are_found_where_decodes_are_whole_graphs_and_prompts_are_not():
    names, rows = ["graph", "gemm", "norm", "sample"], []
    for iteration in range(60):
        rows += [1, 2] * 20 + [3] if iteration % 4 == 0 else [0, 3]
    kind = np.where(np.array(rows) == 0, Kind.GRAPH, Kind.COMPUTE)
    work = Events.of(names, name=rows, start_ns=EPOCH + MS * np.arange(len(rows)), duration_ns=MS, kind=kind)
    assert len(Layout(_anchor(work), -1).starts(work)) == 60


@pytest.mark.parametrize("by", [0, 0.15])
def test_training_is_judged_by_its_declared_tokens_however_they_vary_or_grow(by):
    rng, place = np.random.default_rng(1), np.arange(400)
    tokens = np.rint(rng.uniform(2000, 8000, 400) * (1 + 0.25 * (place > 150)))
    times_ns = (
        (100 * MS + 90e3 * tokens + 4 * tokens**2) * rng.lognormal(0, 0.01, 400) * (1 + by * (place > 300))
    )
    found = findings([log(tokens, -1, times_ns)])
    assert [(each.evidence["first_step"], each.slowdown) for each in found] == [
        (301, pytest.approx(by, abs=0.02))
    ] * bool(by)


def test_a_table_of_costs_stays_bounded_under_ever_new_sizes(monkeypatch):
    monkeypatch.setattr(cost_table, "MOST_CELLS", 40)
    rng = np.random.default_rng(0)
    tokens = np.rint(1.001 ** np.arange(6000)).repeat(2)
    core = run([log(tokens, tokens * rng.integers(1, 3, 12_000) * 500, 5 * MS + 20e3 * tokens)])
    (replica,) = core.stage2.state.jobs["job"].runs["run"].replicas.values()
    assert len(replica.judge.model.tables[0].costs.keys) == 40 and core.stage2.findings() == []


def test_the_user_may_say_what_a_job_is():
    captures = serve(seconds=12)[1]
    assert [run(captures, kind=kind).stage2.jobs()[0].runs[0].kind for kind in ("auto", "training")] == [
        "server",
        "training",
    ]
    assert verdicts(
        findings(simulate(Fault("device", (), 0.3, 600), steps=900, ranks=1, layers=1)[1], kind="server")
    ) == [("regression", "device", [], "ended")]


@cache
def sample(fault=None, rate=3, **scenario):
    captures = serve(
        *filter(None, [fault]), seconds=20, requests_per_s=lambda _: rate, seed=rate, **scenario
    )[1]
    return Sample.of(Recording("server", "1", captures, {}, [], {}), Settings())


def test_compare_calls_more_requests_the_same():
    result = compare(sample(), sample(rate=5), Settings())
    assert (
        result.verdict == "same"
        and result.matched > 0.6
        and "of the new work could be matched" in result.summary
    )


def test_compare_finds_a_slower_gpu_that_runs_off_peak_and_names_its_replica():
    result = compare(sample(replicas=3), sample(Fault("device", (1,), 0.25), rate=1, replicas=3), Settings())
    assert (result.verdict, result.cause, result.ranks) == ("regression", "device", [1])
    assert result.slowdown == pytest.approx(
        0.26, abs=0.03
    )  # kernels take 27.5% longer, and are 96% of the time


@pytest.mark.parametrize(("ranks", "where"), [((1,), " on rank 1"), ((), "")])
def test_compare_names_a_slowdown_that_is_too_brief_to_move_the_mean(ranks, where):
    base, new = sample(replicas=3), sample(Fault("device", ranks, 0.22, 10, 16), replicas=3)
    result = compare(base, new, Settings())
    assert (result.verdict, result.cause) == ("inconclusive", None)
    assert ", but for 3" in result.summary and f"longer{where}: " in result.summary
    assert "longer over the same kernels" in result.summary
    assert compare(new, new, Settings()).verdict == "same"

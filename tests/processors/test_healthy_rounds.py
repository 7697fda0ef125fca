"""Rounds that are judged many at a time must leave all as if each had been judged alone."""

import msgspec
import numpy as np
import pytest

from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.events.capture import Capture, batches
from jitterscope.processors import state
from jitterscope.processors.baseline.baseline import Baseline
from jitterscope.processors.core import Core
from jitterscope.processors.jobs.judge import Judge
from jitterscope.processors.jobs.replica import Replica
from jitterscope.processors.settings import Settings
from jitterscope.processors.stage1 import Stage1
from jitterscope.processors.stage2 import Stage2
from tests.jobs import simulate

STEPS = 420
"""Past a full baseline, the window's memory and the history's first thinning."""


def job(*faults, ranks=1, **options):
    return simulate(*faults, steps=STEPS, ranks=ranks, layers=2, **options)[1]


def with_events(captures, change):
    return [Capture.of(one.source, one.id, change(one.events, one.source.rank)) for one in captures]


def declared(events, rank):
    step_ns = np.bincount(events.step + 1, events.duration_ns * events.are_kernels)
    tokens = np.where(events.step < 0, -1, step_ns[events.step + 1] // 10**4)
    return msgspec.structs.replace(events, tokens=tokens.astype(np.int32))


JOBS = {
    "one GPU": lambda: job(Fault("thermal", (0,), 0.3, 300, 330)),
    "a straggler": lambda: job(Fault("device", (1,), 0.3, 70, 110), ranks=3),
    "found steps": lambda: job(ranks=2, marks=False),
    "varied work": lambda: job(ranks=2, varied_lengths=True),
    "declared work": lambda: with_events(job(ranks=2, varied_lengths=True), declared),
    "paced": lambda: job(period_ns=200e6),
    "checkpoints": lambda: job(checkpoint_every=20, warm_up=5),
    "gets faster": lambda: job(Fault("kernel", (), 0.3, 0, 300)),
    "a rank skips steps": lambda: with_events(
        job(ranks=2), lambda rows, rank: rows[rows.step % 50 != 99 - 70 * rank]
    ),
}


def judged(summaries):
    stage2 = Stage2(Settings())
    return [(stage2.feed(summary), state.dump(stage2.state)) for summary in summaries]


@pytest.mark.parametrize("name", JOBS)
def test_the_state_is_the_same_after_every_summary(name, monkeypatch):
    stage1, passed, pass_healthy = Stage1(Settings()), [], Judge.pass_healthy
    summaries = [summary for batch in batches(JOBS[name](), 1500) for summary in stage1.feed(batch)]
    monkeypatch.setattr(
        Judge, "pass_healthy", lambda *given: passed.append(pass_healthy(*given)) or passed[-1]
    )
    together = judged(summaries)
    assert sum(passed) > (0 if name == "varied work" else STEPS / 3)
    monkeypatch.setattr(Replica, "pass_healthy", lambda *given: None)
    assert judged(summaries) == together


def test_a_summary_that_completes_no_round_does_not_look_at_every_source(monkeypatch):
    looks, at_once, core = [], Judge.rounds_at_once.fget, Core(Settings())
    monkeypatch.setattr(Judge, "rounds_at_once", property(lambda judge: looks.append(1) or at_once(judge)))
    fed = [core.feed(batch) for batch in batches(simulate(steps=30, ranks=32, layers=2)[1], 25)]
    assert len(fed) > 32 * 30
    assert 0 < len(looks) <= 3 * 30


def test_few_rounds_are_scored_in_vain_where_many_are_slow(monkeypatch):
    scored, score = [], Baseline.score
    monkeypatch.setattr(
        Baseline,
        "score",
        lambda self, rounds, *rest: scored.append(len(rounds)) or score(self, rounds, *rest),
    )
    core = Core(Settings())
    for batch in batches(JOBS["varied work"](), 10**6):
        core.feed(batch)
    assert STEPS - 20 < sum(scored) < 2 * STEPS

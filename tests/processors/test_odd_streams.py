"""Whatever valid records come, in whatever order, the core raises nothing and counts every kernel."""

import random

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitterscope.collectors.simulator.scenario import CAUSES, Fault
from jitterscope.events import codec
from jitterscope.events.capture import Capture
from jitterscope.events.kinds import Kind
from jitterscope.events.records import Accept, Heartbeat, Tick
from jitterscope.events.table import NO_TIME
from jitterscope.processors.core import Core
from jitterscope.processors.settings import Settings
from tests import jobs
from tests.jobs import simulate

pytestmark = pytest.mark.filterwarnings("error")


def mangled(capture, rng):
    events, numbers = capture.events, np.random.default_rng(rng.getrandbits(32))
    size = len(events)
    edits = {
        "step": [
            np.full(size, -1),
            events.step % 5,
            events.step * 1000,
            numbers.integers(-1, 50, size),
            events.step * 0,
        ],
        "duration_ns": [events.duration_ns * 0, events.duration_ns * 50, numbers.integers(0, 10**9, size)],
        "start_ns": [
            events.start_ns * 0 + 5,
            events.start_ns // 10**8 * 10**8,
            (events.start_ns - events.start_ns[0]) * 900,
        ],
        "name": [events.name * 0, numbers.permutation(events.name)],
        "kind": [np.full_like(events.kind, rng.randrange(len(Kind))), numbers.permutation(events.kind)],
        "stream": [numbers.integers(-1, 3, size).astype(np.int32)],
        "value": [events.value * 0, -events.value],
    }
    for column in rng.sample(sorted(edits), rng.choice([0, 0, 0, 1, 1, 2])):
        values = np.where(
            np.arange(size) >= rng.choice([0, size // 2]), rng.choice(edits[column]), getattr(events, column)
        )
        events = msgspec.structs.replace(
            events, **{column: np.maximum(values, -1) if column == "step" else values}
        )
    events = (
        msgspec.structs.replace(events, launch_ns=np.full(size, NO_TIME)) if rng.random() < 0.5 else events
    )
    begin, end = sorted(rng.sample(range(size), 2))
    kept = rng.choice([slice(None)] * 4 + [slice(begin, None), slice(end), np.r_[:begin, end:size], slice(1)])
    source = msgspec.structs.replace(
        capture.source, roster=rng.choice([capture.source.roster] * 4 + [0, 1, 9])
    )
    return Capture.of(source, capture.id, events[kept])


def streams_of(rng):
    for run in range(rng.choice([1, 1, 2])):
        ranks = rng.randint(1, 4)
        faults = [
            Fault(
                rng.choice(CAUSES),
                tuple(rng.sample(range(ranks), rng.randint(0, 1))),
                rng.uniform(0.1, 3),
                start,
                start + rng.randint(1, 90),
            )
            for start in rng.choices([0, 0, 15, 30, 50], k=rng.randint(0, 3))
        ]
        options = {
            "marks": rng.random() < 0.6,
            "varied_lengths": rng.random() < 0.2,
            "run": str(run),
            "layers": 1,
        }
        steps, same = rng.choice([2, 5, 13, 100, 100]), rng.choice([None, rng.random()])
        for capture in simulate(*faults, steps=steps, ranks=ranks, seed=rng.getrandbits(32), **options)[1]:
            yield list(
                mangled(capture, rng if same is None else random.Random(same)).batches(
                    rng.choice([60, 300, 5000])
                )
            )


def play(seed):
    rng, now_ns, kernels = random.Random(seed), 0, 0
    limits = Settings(
        steps=rng.choice(["auto"] * 5 + ["windows", "sequence"]), window_ns=rng.choice([10**9, 5 * 10**7])
    )
    limits = msgspec.structs.replace(
        limits, period=rng.choice([0] * 8 + [13, 40]), silent_ns=20 * 10**9, forget_ns=10**12
    )
    core, streams, revisions = Core(limits), list(streams_of(rng)), {}
    while streams := [stream for stream in streams if stream]:
        batch = rng.choice(streams).pop(0)
        if rng.random() < 0.03:
            continue
        if rng.random() < 0.1 and len(batch.events):
            quiet_ns = rng.choice([0, 10**11])
            batch = msgspec.structs.replace(
                batch,
                heartbeat=Heartbeat(int(batch.events.end_ns.max()) + quiet_ns, rng.choice([0, quiet_ns])),
            )
        records = [codec.decode(codec.encode(batch))]
        kernels += int((batch.events.kind <= Kind.P2P).sum())
        records += [Tick(now_ns := now_ns + 5 * 10**9) for _ in range(rng.choice([0] * 9 + [1, 8]))]
        records += [Accept(found.job, found.id) for found in core.stage2.findings() if rng.random() < 0.05]
        for finding in (finding for record in records for finding in core.feed(record)):
            assert finding.revision > revisions.get(finding.id, 0)
            assert sum(finding.ledger.values()) == finding.lost_ns >= 0
            assert np.isfinite(finding.slowdown) and "nan" not in finding.summary
            revisions[finding.id] = finding.revision
        if rng.random() < 0.05:
            core = Core.load(core.save(), limits)
            msgspec.json.encode(core.stage2.jobs(history=True))
    assert sum(tally.kernels for tally in core.stage1.tallies().values()) == kernels
    for _ in range(410):
        core.feed(Tick(now_ns := now_ns + 5 * 10**9))
    assert (core.stage1.state.streams, core.stage2.jobs()) == ({}, [])
    assert all(finding.state != "open" for finding in core.stage2.findings())


@settings(max_examples=60)
@given(seed=st.integers(0, 2**32))
def test_odd_streams_are_counted_and_in_the_end_forgotten(seed):
    play(seed)


def test_steps_that_take_no_time_are_counted_and_raise_no_finding():
    rows = [{"name": "gemm", "start_ns": 0, "duration_ns": 0, "step": step} for step in range(40)]
    core = jobs.run([jobs.capture(rows)])
    assert (core.stage1.tallies()["job", 0].kernels, core.stage2.findings()) == (40, [])


def test_a_job_with_no_steps_may_speed_up_and_then_go_back_to_other_kernels():
    """The faster level that is on trial knows only the first name, and cannot measure the second."""
    phases = [(["a", "b"], 1000, 100), (["a"], 500, 20), (["b"], 500, 40)]
    kernels = [
        (name, duration_us * 1000)
        for names, duration_us, windows in phases
        for name in names * (windows * 10_000 // duration_us // len(names))
    ]
    capture = jobs.capture(jobs.back_to_back(kernels, gap_ns=0))
    assert jobs.findings([capture], steps="windows", window_ns=10 * jobs.MS) == []


def test_a_paced_job_whose_kernels_lose_their_durations_keeps_its_baseline():
    rows = [
        {"name": "gemm", "start_ns": step * 10 * jobs.MS, "duration_ns": jobs.MS * (step < 24), "step": step}
        for step in range(200)
    ]
    (job,) = jobs.run([jobs.capture(rows)], pacing="paced").stage2.jobs()
    assert job.runs[0].baseline_ns == jobs.MS


def test_absurd_error_counts_leave_the_state_savable():
    samples = [
        {"name": "ecc_errors", "kind": Kind.SAMPLE, "start_ns": at, "duration_ns": 0, "value": 2**62}
        for at in range(8)
    ]
    core = jobs.run([jobs.capture([*samples, {"name": "gemm", "start_ns": 9, "duration_ns": 5}])])
    assert Core.load(core.save(), Settings()).stage1.tallies()["job", 0].kernels == 1

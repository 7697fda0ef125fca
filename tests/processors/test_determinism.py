"""The same findings and totals, however events are cut, interleaved, repeated, saved and restored."""

import random
from functools import cache
from itertools import pairwise

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitterscope.collectors.simulator.feeds import record
from jitterscope.collectors.simulator.pipeline import Pipeline, PipelineScenario
from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.events import codec
from jitterscope.events.capture import Capture, batches
from jitterscope.processors.core import Core
from jitterscope.processors.measure.stats.histograms import Histograms
from jitterscope.processors.settings import Settings
from tests.jobs import simulate
from tests.processors.test_servers import serve
from tests.processors.test_steps import server

JOBS = ["marked", "found", "late rank", "from the start", "windows", "server", "pipeline"]


@cache
def captures_of(job):
    if job == "server":
        return serve(
            Fault("device", (1,), 0.3), Fault("host", (), 0.3, 18), seconds=25, replicas=3, layers=1
        )[1]
    if job == "pipeline":
        faults = (Fault("nic", (2,), 4, 20),)
        return record(
            Pipeline(PipelineScenario(faults=faults, stages=2, replicas=2, shards=1, per_host=1)), 30
        )
    if job == "windows":
        return server(50, lambda now: 1.3 if now > 30e9 else 1, lambda now: 0.3)
    if job == "from the start":
        return simulate(Fault("device", (0,), 0.5, 0, 40), steps=70, ranks=3, layers=2, varied_lengths=True)[
            1
        ]
    faults = (Fault("thermal", (1,), 0.3, 30, 60), Fault("pause", (), 0.4, 50))
    captures = simulate(*faults, steps=120, ranks=3, layers=8, marks=job == "marked", checkpoint_every=20)[1]
    if job == "late rank":
        captures[2] = Capture.of(captures[2].source, captures[2].id, captures[2].events[450:])
    return captures


def outcome(records, restore_at=()):
    """Every revision of every finding, and all that stage 1 reported."""
    limits = Settings(summary_names=100)
    core, revisions, totals, histograms = Core(limits), [], {}, []
    for index, batch in enumerate(records):
        if index in restore_at:
            core = Core.load(core.save(), limits)
        for summary in core.stage1.feed(batch):
            revisions += core.stage2.feed(summary)
            totals[summary.source.rank] = summary.totals
            histograms += [summary.kernels] * bool(summary.kernels)
    counts = {key: tally.kernels for key, tally in core.stage1.tallies().items()}
    kernels = [stats[:-1] for stats in Histograms.merge(histograms).stats()]
    return msgspec.to_builtins([revisions, core.stage2.findings()]), totals, counts, kernels


@cache
def expected(job):
    result = outcome(batches(captures_of(job), 10**6))
    assert result[0][1], "the job must have a finding for the comparison to mean anything"
    return result


def recut(capture, rng):
    size = len(capture.events)
    cuts = sorted(
        {0, size, *rng.sample(range(size), rng.randint(0, 25)), *range(rng.randrange(size), size)[:3]}
    )
    return [capture.batch(begin, end) for begin, end in pairwise(cuts)]


def interleave(streams, rng):
    turns = [index for index, stream in enumerate(streams) for _ in stream]
    if rng.random() < 0.7:
        rng.shuffle(turns)
    streams = [iter(stream) for stream in streams]
    return [next(streams[turn]) for turn in reversed(turns)]


@pytest.mark.parametrize("job", JOBS)
@settings(max_examples=6)
@given(seed=st.integers(0, 2**32))
def test_any_cuts_and_any_interleaving_give_the_same(job, seed):
    rng = random.Random(seed)
    assert outcome(interleave([recut(capture, rng) for capture in captures_of(job)], rng)) == expected(job)


@pytest.mark.parametrize("job", JOBS)
def test_a_save_and_restore_before_every_batch_changes_nothing(job):
    records = [
        codec.decode(codec.encode(batch))
        for batch in batches(captures_of(job), 4000 if job == "server" else 400)
    ]
    assert outcome(records, range(len(records))) == expected(job)


@pytest.mark.parametrize("job", JOBS[:2])
@settings(max_examples=5)
@given(seed=st.integers(0, 2**32))
def test_a_sender_that_starts_over_with_new_cuts_changes_nothing(job, seed):
    rng, streams = random.Random(seed), []
    for capture in captures_of(job):
        first = recut(capture, rng)
        streams.append(first[: rng.randint(0, len(first))] + recut(capture, rng) + recut(capture, rng))
    assert outcome(interleave(streams, rng)) == expected(job)


@settings(max_examples=5)
@given(seed=st.integers(0, 2**32))
def test_rows_may_come_in_any_order_that_the_watermark_allows(seed):
    rng, streams = random.Random(seed), []
    for capture in captures_of("marked"):
        events = capture.events
        # Rows with one start keep their order, which is all that tells them apart.
        order = np.argsort(events.start_ns + events.start_ns * seed % 9_000_000, kind="stable")
        shuffled = Capture(
            capture.source, capture.id, msgspec.structs.replace(events[order], record=np.arange(len(order)))
        )
        stream = []
        for begin in range(0, len(order), 700):
            batch = shuffled.batch(begin, min(begin + 700, len(order)))
            watermark_ns = int(shuffled.events.start_ns[begin + 700 :].min(initial=2**61))
            stream.append(
                msgspec.structs.replace(
                    batch, first=begin, stop=begin + len(batch.events), watermark_ns=watermark_ns
                )
            )
        streams.append(stream)
    assert outcome(interleave(streams, rng)) == expected("marked")

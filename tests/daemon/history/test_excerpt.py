import gzip
import json

import numpy as np
import pytest

from jitterscope.analysis.analyze import analyze
from jitterscope.collectors import files
from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.daemon.evidence import plan, stored
from jitterscope.daemon.evidence.chrome import render
from jitterscope.daemon.evidence.excerpt import Excerpt
from jitterscope.daemon.history.entries import Attachment
from jitterscope.events.capture import batches
from tests.daemon.history.test_recorder import feed, recorded
from tests.jobs import simulate


def planned(captures):
    core, sent = recorded(), list(batches(captures, 500))
    (entry,) = (one for one in feed(core, sent) if isinstance(one, Attachment) and one.kind == "traces")
    return core.stage2.findings()[0], plan.read_plan(entry), sent


def cut(wanted, sent, most_events=10**6):
    excerpt = Excerpt(wanted, most_events)
    for batch in reversed(sent):
        if not excerpt.is_whole:
            excerpt.add(batch)
    assert excerpt.is_whole
    return excerpt.captures()


@pytest.mark.parametrize("marks", [True, False])
def test_analyze_finds_the_same_fault_in_the_trace(tmp_path, marks):
    """The hosts' clocks are seconds apart, which is more than the trace is long."""
    _, captures = simulate(Fault("thermal", (5,), 0.3, start=100), ranks=8, steps=200, marks=marks)
    finding, sources, sent = planned(captures)
    kept = stored.unpack(stored.pack([capture for wanted in sources for capture in cut(wanted, sent)]))
    (path := tmp_path / "trace.json.gz").write_bytes(render(kept, finding))

    recording = files.load([path])
    assert (recording.skipped, [one.source.rank for one in recording.captures]) == ({}, [0, 5])
    for capture in recording.captures:
        whole, own = captures[capture.source.rank].events, capture.events
        start_ns = own.start_ns[own.are_kernels]
        inside = whole[whole.are_kernels & (whole.start_ns >= start_ns[0]) & (whole.start_ns <= start_ns[-1])]
        assert (start_ns == inside.start_ns).all() and len(own) < len(whole) / 5
        assert np.array_equal(np.sort(own.duration_ns[own.are_kernels]), np.sort(inside.duration_ns))
    (found,) = analyze(recording).findings
    assert (found.cause, found.ranks, found.hosts, found.gpus) == (
        "thermal",
        [5],
        finding.hosts,
        finding.gpus,
    )
    marked = [
        one
        for one in json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
        if one.get("cat") == "finding"
    ]
    assert [one["args"]["id"] for one in marked] == [finding.id]


def test_with_no_rank_to_blame_two_are_kept_and_of_many_only_some():
    for ranks, expected in [((), [0, 1]), (range(4, 16), [*range(4, 4 + plan.MOST_BLAMED), 0])]:
        _, captures = simulate(Fault("thermal", tuple(ranks), 0.4, start=40), ranks=32, steps=70, layers=1)
        assert [wanted.source.rank for wanted in planned(captures)[1]] == expected


def test_repeated_batches_count_once_however_they_are_cut():
    _, captures = simulate(Fault("device", (1,), 0.3, start=80))
    _, (wanted, _), sent = planned(captures)
    again = list(batches(captures, 333))
    (once,) = cut(wanted, sent)
    for share in (0.1, 0.55, 1):
        (twice,) = cut(wanted, sent + again[: int(share * len(again))])
        assert np.array_equal(twice.events.start_ns, once.events.start_ns)


def test_past_the_limit_the_events_nearest_the_onset_stay():
    _, captures = simulate(Fault("device", (1,), 0.3, start=80))
    _, (wanted, _), sent = planned(captures)
    (capture,) = cut(wanted, sent, most_events=500)
    assert 300 < len(capture.events) <= 500
    assert 0.3 < np.mean(capture.events.start_ns < wanted.onset_ns) < 0.7
    assert (np.diff(np.unique(capture.events.step[capture.events.are_kernels])) == 1).all()


def test_a_slowdown_that_grows_is_kept_at_its_detection_too():
    _, captures = simulate(Fault("device", (1,), 0.2, start=60, ramp=300), steps=400, layers=1)
    finding, (wanted, _), sent = planned(captures)
    first, last = cut(wanted, sent)
    assert first.start_ns < finding.start_ns < first.events.start_ns[-1] < last.start_ns < finding.detected_ns

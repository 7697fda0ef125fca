"""The recorder is a function of its records, as the core is."""

from itertools import pairwise

import msgspec
import pytest

from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.daemon.history import sampling
from jitterscope.daemon.history.embedded import RecordedCore
from jitterscope.daemon.history.entries import Attachment, FindingEntry, RunEntry
from jitterscope.daemon.history.sampling import StepSample
from jitterscope.events.capture import batches
from jitterscope.events.records import Tick
from jitterscope.processors.core import Core
from jitterscope.processors.settings import Settings
from tests.daemon.samples import MS, job_batches
from tests.jobs import EPOCH, simulate

SLOW = job_batches(slow_rank=2)


def recorded(saved=None, **settings):
    return RecordedCore.load(saved or Core(Settings()).save(), Settings(**settings))


def feed(core, records):
    entries = []
    for record in records:
        core.feed(record)
        entries += core.stage2.take_entries()
    return entries


def ticks(first_s, count):
    return [Tick(EPOCH + (first_s + 5 * number) * 10**9) for number in range(count)]


def runs(entries):
    return list({one.run.received_ns: one.run for one in entries if isinstance(one, RunEntry)}.values())


def last_sample(entries):
    *_, last = (one for one in entries if isinstance(one, Attachment) and one.kind == "samples")
    return StepSample.unpack(last.data).summaries()


def numbers(summary):
    return [number for part in summary.steps for number in part.number.tolist()]


def test_a_run_is_summed_up():
    (run,) = runs(feed(recorded(), [Tick(EPOCH), *job_batches()]))
    assert (run.job, run.run, run.state, run.received_ns) == ("train", "1", "ended", EPOCH)
    assert (run.ranks, run.gpus, run.hosts, run.steps_by) == (4, 4, 2, "marks")
    assert (run.steps, run.step_ns, run.end_ns - run.start_ns) == pytest.approx(
        (120, 45 * MS, 5400 * MS), rel=0.02
    )
    assert [(one.name, one.calls_per_step) for one in run.kernels[:2]] == [("gemm", 1), ("softmax", 1)]
    assert run.kernels[0].ns_per_step == pytest.approx(30 * MS, rel=0.01)


def test_saving_and_loading_anywhere_changes_no_entry():
    records = [one for number, batch in enumerate(SLOW) for one in (*ticks(5 * number, 1), batch)]
    core, entries = recorded(), []
    for record in records:
        entries += feed(core := recorded(core.save()), [record])
    assert entries == feed(recorded(), records)
    assert {type(one) for one in entries} == {Attachment, FindingEntry, RunEntry}


def test_a_state_with_no_recorder_is_taken_in_once():
    old = Core(Settings())
    for batch in [*job_batches("over", slow_rank=1), *SLOW[:-4]]:
        old.feed(batch)
    entries = feed(core := recorded(old.save()), ticks(0, 1))
    assert [one.finding for one in entries if isinstance(one, FindingEntry)] == old.stage2.findings()
    assert [(run.job, run.state, run.gpus) for run in runs(entries)] == [
        ("over", "ended", 4),
        ("train", "live", 4),
    ]
    entries += (later := feed(core := recorded(core.save()), SLOW[-4:]))
    assert {one.finding.job for one in later if isinstance(one, FindingEntry)} == {"train"}
    assert [(run.state, run.steps) for run in runs(entries)] == [("ended", runs(entries)[0].steps)] * 2
    lost = {one.job: one.lost_gpu_ns for one in core.stage2.findings()}
    assert core.stage2.blamed() == {
        ("over", "node0", "GPU-0001"): lost["over"],
        ("train", "node1", "GPU-0002"): lost["train"],
    }


def test_a_host_is_blamed_where_its_gpu_has_no_uuid():
    indexed = [
        msgspec.structs.replace(one, source=msgspec.structs.replace(one.source, gpu="0")) for one in SLOW
    ]
    feed(core := recorded(), indexed)
    assert core.stage2.blamed() == {("train", "node1", ""): core.stage2.findings()[0].lost_gpu_ns}


def test_a_silent_run_ends_and_then_nothing_of_it_is_held():
    core = recorded(forget_ns=100 * 10**9)
    assert [run.state for run in runs(feed(core, [*SLOW[:-4], *ticks(0, 15)]))] == ["live"]
    assert [run.state for run in runs(feed(core, ticks(75, 60)))] == ["ended"]
    assert len(core.stage2.appended_to(b"")) < 200


def test_a_name_that_is_used_again_is_another_run():
    again = [msgspec.structs.replace(one, capture=f"{one.capture} again") for one in job_batches(steps=30)]
    found = runs(feed(recorded(), [*ticks(0, 1), *SLOW, *ticks(5, 20), *again]))
    assert [(run.run, run.steps // 10) for run in found] == [("1", 11), ("1", 2)]


def test_a_long_runs_sample_is_bounded_spread_and_the_same_however_it_is_cut():
    fine, coarse = (last_sample(feed(recorded(), job_batches(steps=3000, size=size))) for size in (100, 8192))
    kept = numbers(fine[0])
    assert all(numbers(one) == kept for one in fine + coarse)
    size_bytes = 4 * len(kept) * fine[0].steps[0].between(0, 1).size_bytes
    assert 0.45 < size_bytes / sampling.MOST_BYTES <= 1  # it is halved whenever it is full
    assert max(after - before for before, after in pairwise([0, *kept, 3000])) < 3 * 3000 / len(kept)
    assert all(0.2 < sum(number % 4 == phase for number in kept) / len(kept) < 0.3 for phase in range(4))


def test_a_wide_runs_sample_is_of_its_lowest_ranks():
    _, captures = simulate(Fault("device", (99,), 0.3, start=30), steps=70, ranks=100, layers=1)
    entries = feed(recorded(), batches(captures[::-1]))
    sample = last_sample(entries)
    assert [one.source.rank for one in sample] == list(range(len(sample))) and 8 <= len(sample) <= 64
    assert min(len(numbers(one)) for one in sample) >= 30 and runs(entries)[0].gpus == 100

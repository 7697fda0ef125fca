"""What makes the counts exact, with no broker: orders of events that a real one gives only by chance."""

import random
import time

import msgspec
import pytest

from jitterscope.daemon.kafka import checkpoints, wire
from jitterscope.daemon.kafka.cluster_view import CompactedTopic
from jitterscope.daemon.kafka.lease import Lease
from jitterscope.daemon.kafka.partition import Partition
from jitterscope.daemon.kafka.stages import Stage1Adapter, Stage2Adapter, StageSetup
from jitterscope.daemon.kafka.topics import Topic, partition_of
from jitterscope.events import codec
from jitterscope.events.errors import FutureVersionError
from jitterscope.processors import state
from jitterscope.processors.core import Core
from jitterscope.processors.measure.stats.backend import NumpyAccumulator
from jitterscope.processors.settings import Settings
from jitterscope.processors.stage1 import Stage1
from tests.daemon.samples import job_batches

SETUP = StageSetup(0, 1, Settings(), NumpyAccumulator)
SLOW = job_batches(slow_rank=2)
LOG = [codec.encode(batch) for batch in SLOW]


def feed(partition, log):
    """From its offset on. Returns the pieces."""
    return [
        output[1]
        for offset in range(partition.offset, len(log))
        for output in partition.feed(offset, b"", log[offset])
        if isinstance(output, tuple)
    ]


def kernels(partition):
    return sum(tally.kernels for tally in partition.core.stage.tallies().values())


def bundled(pieces, version=state.VERSION):
    return [wire.encode(wire.SummaryBundle(version, [piece])) for piece in pieces]


@pytest.mark.parametrize("seed", range(5))
def test_stage_2_takes_each_summary_once_however_an_old_and_a_new_owner_interleave(seed, monkeypatch):
    monkeypatch.setattr(wire, "PIECE_BYTES", 700)
    old, pick = Partition(Stage1Adapter, "events", SETUP), random.Random(seed)
    delivered = feed(old, LOG[:9])
    new = Partition(Stage1Adapter, "events", SETUP, old.freeze())
    writers = [feed(old, LOG[:18])[:-1], feed(new, LOG)]
    assert max(piece.parts for piece in writers[0]) > 1
    while writers:
        writer = pick.choice(writers)
        delivered += [writer.pop(0)] * pick.choice([1, 1, 2])
        writers = [one for one in writers if one]
    judging, log = Partition(Stage2Adapter, "summaries", SETUP), bundled(delivered)
    feed(judging, log[: pick.randrange(len(log))])
    feed(judging := Partition(Stage2Adapter, "summaries", SETUP, judging.freeze()), log)
    core = Core(Settings())
    for batch in SLOW:
        core.feed(batch)
    assert judging.core.stage.findings() == core.stage2.findings() != []
    assert judging.core.stage.jobs(history=True) == core.stage2.jobs(history=True)


def test_a_message_out_of_turn_is_left_for_later():
    partition = Partition(Stage1Adapter, "events", SETUP)
    for offset in (0, 0, 2, 3):
        partition.feed(offset, b"", LOG[offset])
    assert (partition.offset, partition.early_offset, kernels(partition)) == (1, 2, 60)


def test_a_batch_in_another_partition_is_not_counted_there():
    elsewhere = 1 - partition_of(SLOW[0].source.route, 2)
    partition = Partition(Stage1Adapter, "events", SETUP._replace(partition=elsewhere, partitions=2))
    assert feed(partition, LOG[:1]) == []
    assert (kernels(partition), partition.dead_letters) == (0, {"wrong_partition": 1})


def test_a_failure_of_the_core_costs_one_batch_and_leaves_a_dead_letter(monkeypatch):
    real = Stage1.feed

    def failing(self, batch):
        summaries = real(self, batch)
        if (batch.source.rank, batch.first) == (1, 300):
            raise ZeroDivisionError
        return summaries

    monkeypatch.setattr(Stage1, "feed", failing)
    feed(partition := Partition(Stage1Adapter, "events", SETUP), LOG)
    assert kernels(partition) == 1440 - 60
    assert [(letter.reason, letter.value) for letter in partition.letters] == [("core_error", LOG[21])]
    assert partition.freeze().losses == {"core_error": 1}


def test_a_replay_follows_the_settings_in_the_topic_and_not_the_workers():
    log = [wire.encode(wire.TickMessage(0, Settings(steps="windows"))), *LOG]
    plain, other = (
        Partition(Stage1Adapter, "events", SETUP._replace(settings=Settings(period=n))) for n in (0, 7)
    )
    assert feed(plain, log) == feed(other, log) != feed(Partition(Stage1Adapter, "events", SETUP), log[1:])


def test_stage_2_stops_at_the_summaries_of_a_later_release():
    partition = Partition(Stage2Adapter, "summaries", SETUP)
    with pytest.raises(FutureVersionError):
        feed(partition, bundled(feed(Partition(Stage1Adapter, "events", SETUP), LOG[:1]), state.VERSION + 1))
    assert (partition.offset, partition.letters) == (0, [])


def test_the_latest_whole_checkpoint_wins_over_a_torn_one_and_a_late_old_one():
    def entries(offset, partition=3):
        return checkpoints.entries(partition, wire.Checkpoint(4, offset, {}, {}, bytes([offset]) * 2_000_000))

    torn, late = entries(100), entries(9)
    torn.popitem()
    table = entries(20) | torn | late | entries(50, partition=1) | {b"junk": b"", None: b""}
    assert max(map(len, table.values())) < 1_000_000
    assert [checkpoints.decode(data).offset for data in checkpoints.whole(table, 3)] == [20, 9]
    assert checkpoints.keys_before(table, 3, 20) == list(late)


def test_an_old_value_that_is_written_late_is_not_shown_and_is_written_over():
    compacted = CompactedTopic(Topic.FINDINGS, msgspec.json.decode)
    compacted.note(b"id", b"2", [("position", b"0:20")], offset=0)
    assert (
        list(compacted.changes(0, 20, {b"id": b"2"})) == list(compacted.changes(0, 10, {b"id": b"1"})) == []
    )
    compacted.note(b"id", b"1", [("position", b"0:10")], offset=1)
    assert compacted.values() == [2]
    ((key, value, headers),) = compacted.changes(0, 21, {b"id": b"2"})
    compacted.note(key, value, headers, offset=2)
    assert list(compacted.changes(0, 22, {b"id": b"2"})) == list(compacted.changes(1, 22, {})) == []
    assert [change[:2] for change in compacted.changes(0, 23, {})] == [(b"id", None)]


def test_a_lease_counts_from_the_request_and_only_within_its_generation():
    now = time.monotonic()
    lease = Lease(session_s=600)
    assert lease.assign(1)
    lease.renew(1, asked_at=now - 601)
    assert not lease.holds()
    assert not lease.assign(3)
    lease.renew(1, asked_at=now)
    assert not lease.holds()
    lease.renew(3, asked_at=now)
    assert lease.holds()


def test_a_compacted_topic_decodes_a_value_once_for_all_its_listings():
    decoded = []
    compacted = CompactedTopic("jobs", lambda data: decoded.append(data) or data, lambda value: value[:1])
    for offset, value in enumerate([b"old", b"new"]):
        compacted.note(b"key", value, [("position", f"0:{offset}".encode())], offset)
        assert compacted.briefs() == compacted.briefs() == [value[:1]]
    assert decoded == [b"old", b"new"]

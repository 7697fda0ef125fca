"""Small batches are joined in front of the core, in both modes, and nothing but the time of a finding changes."""

import random
from contextlib import closing
from functools import cache, partial
from itertools import islice

import pytest
from msgspec.structs import replace

from jitterscope.collectors.simulator.cluster import Cluster
from jitterscope.collectors.simulator.feeds import last_batch, live
from jitterscope.collectors.simulator.scenario import Fault, Scenario
from jitterscope.daemon.embedded.store import Store
from jitterscope.daemon.hosting.joining import Joiner, Part
from jitterscope.daemon.kafka import checkpoints, wire
from jitterscope.daemon.kafka.partition import Partition
from jitterscope.daemon.kafka.stages import Stage1Adapter
from jitterscope.events import codec
from jitterscope.events.records import Batch, Tick
from jitterscope.events.table import Events
from jitterscope.processors.core import Core
from jitterscope.processors.settings import SECOND, Settings
from tests.daemon.kafka.test_partition import SETUP, feed
from tests.jobs import verdicts

SLOW, HANG = Fault("device", (1,), 0.4, 60), Fault("hang", (1,), 200, 60, 61)


@cache
def records(fault=SLOW, seconds=40, end=True):
    """Two batches of each of three ranks, and then a tick, for each second."""
    cluster = Cluster(Scenario(ranks=3, faults=(fault,), layers=4, compute_ns=200e6))
    found = []
    for now_ns, batches in islice(live(cluster, SECOND / 2), 2 * seconds):
        found += batches + [Tick(int(now_ns))] * (now_ns % SECOND == 0)
    return found + [last_batch(batch) for batch in batches if end]


def opened(folder):
    return closing(Store(folder, Settings(), 2**30))


def kernels(stage1):
    return sum(tally.kernels for tally in stage1.tallies().values())


def part(batch):
    return Part(codec.read(data := codec.encode(batch)), data, partial(bytes, data))


@pytest.mark.parametrize(("fault", "seconds"), [(SLOW, 40), (HANG, 100)], ids=["slow", "hang"])
def test_a_finding_is_the_same_and_at_most_five_ticks_later(tmp_path, monkeypatch, fault, seconds):
    plain, calls, ticks, first_at = Core(Settings()), [], 0, {}
    with opened(tmp_path) as store:
        real = store.core.feed
        monkeypatch.setattr(store.core, "feed", lambda record: calls.append(record) or real(record))
        for record in records(fault, seconds, end=False):
            ticks += isinstance(record, Tick)
            for way, found in enumerate(
                [plain.feed(record), store.write(codec.read(data := codec.encode(record)), data)]
            ):
                if found:
                    first_at.setdefault(way, ticks)
        assert verdicts(store.core.stage2.findings()) == verdicts(plain.stage2.findings()) != []
    assert 0 <= first_at[1] - first_at[0] <= 5
    assert sum(isinstance(record, Batch) for record in calls) < 6 * seconds / 7


def test_crashes_snapshots_and_repeats_change_no_count_and_no_finding(tmp_path):
    plain, pick, rest, repeats = Core(Settings()), random.Random(0), records(), []
    for record in rest:
        plain.feed(record)
    while rest:
        with opened(tmp_path) as store:
            some, rest = rest[:43], rest[43:]
            for record in repeats + some:
                store.write(codec.read(data := codec.encode(record)), data)
                if pick.random() < 0.03:
                    store.snapshot()
            repeats = [record for record in some[-9:] if isinstance(record, Batch)]
    assert (kernels(store.core.stage1), list(store.core.stage1.skipped)) == (
        kernels(plain.stage1),
        ["duplicate"],
    )
    assert store.core.stage2.findings() == plain.stage2.findings() != []


def test_a_failure_on_joined_batches_costs_those_and_no_others(tmp_path, monkeypatch):
    real, lost = Core.feed, set()

    def fail(core, record):
        if isinstance(record, Batch) and record.source.rank == 2 and record.first <= 1500 < record.stop:
            lost.add(int(record.events.are_kernels.sum()))
            raise ZeroDivisionError
        return real(core, record)

    monkeypatch.setattr(Core, "feed", fail)
    with opened(tmp_path) as store:
        for number, record in enumerate(records()):
            store.write(codec.read(data := codec.encode(record)), data)
            if number == 30:
                store.snapshot()
    sent = sum(int(one.events.are_kernels.sum()) for one in records() if isinstance(one, Batch))
    assert (kernels(store.core.stage1), store.losses["core_error"]) == (sent - sum(lost), 1)


@pytest.mark.parametrize(
    "news",
    [{"stopped": "other_profiler"}, {"dropped": 1}, {"outstanding_ns": 10 * SECOND}, {"time_ns": 0}],
    ids=str,
)
def test_a_heartbeat_with_news_goes_on_at_once_behind_what_waited(news):
    first, second, third = [one for one in records() if isinstance(one, Batch) and one.source.rank == 0][:3]
    third = replace(third, stop=third.first, events=Events.of(), heartbeat=replace(third.heartbeat, **news))
    joiner = Joiner()
    first, second, third = map(part, (first, second, third))
    released = [joiner.add(one) for one in (first, second, third)]
    assert released == [[[first]], [], [[second], [third]]]


def messages(joins):
    return [
        wire.encode(wire.TickMessage(one.now_ns, Settings(), joins))
        if isinstance(one, Tick)
        else codec.encode(one)
        for one in records()
    ]


@pytest.mark.parametrize("offset", [5, 40, 101])
def test_a_worker_that_takes_over_gives_the_same_summaries_at_the_same_places(offset):
    log, whole, old = messages(True), *(Partition(Stage1Adapter, "events", SETUP) for _ in range(2))
    pieces, expected = feed(old, log[:offset]), feed(whole, log)
    new = Partition(Stage1Adapter, "events", SETUP, checkpoints.decode(wire.encode(old.freeze())))
    assert pieces + feed(new, log) == expected
    assert [piece.place for piece in expected] == sorted({piece.place for piece in expected})
    plain = Partition(Stage1Adapter, "events", SETUP)
    assert (
        len(feed(plain, messages(False)))
        == sum(isinstance(one, Batch) for one in records())
        > 5 * len(expected)
    )
    assert kernels(new.core.stage) == kernels(plain.core.stage)

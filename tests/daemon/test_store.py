"""Closing a Store saves nothing, so each reopening here is a restart after a crash."""

import errno
import os
import random
import tracemalloc
from contextlib import closing

import pytest

from jitterscope.daemon import frames
from jitterscope.daemon.embedded.store import Store
from jitterscope.daemon.hosting.host import CoreError, UnavailableError
from jitterscope.events import codec
from jitterscope.events.errors import InputError
from jitterscope.events.records import Batch, Tick
from jitterscope.processors.core import Core
from jitterscope.processors.settings import Settings
from tests.daemon.samples import job_batches
from tests.daemon.serving import until

TEN = job_batches(ranks=1, steps=200)  # of 60 kernels each


def opened(folder, max_bytes=2**30, **settings):
    return closing(Store(folder, Settings(**settings), max_bytes))


def write(store, records):
    for record in records:
        store.write(codec.read(data := codec.encode(record)), data)
    store.sync()


def kernels(store):
    return sum(tally.kernels for tally in store.core.stage1.tallies().values())


def newest(folder, part):
    return max(folder.glob(f"{part}-*"))


def flip(path, at=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if at is None else at] ^= 1
    path.write_bytes(data)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_torn_tail_loses_one_batch_which_can_be_sent_again(tmp_path, caplog):
    with opened(tmp_path) as store:
        write(store, TEN)
    log = newest(tmp_path, "log")
    os.truncate(log, log.stat().st_size - 5)
    with opened(tmp_path) as store:
        assert (kernels(store), store.losses["damaged_log"]) == (540, 1)
        write(store, TEN)
    with opened(tmp_path) as store:
        assert (kernels(store), store.losses["damaged_log"]) == (600, 1)
    assert caplog.text.count(f"{log} is torn or corrupt") == 1


def test_damage_in_the_middle_of_the_log_loses_one_batch(tmp_path):
    with opened(tmp_path) as store:
        write(store, TEN)
    flip(newest(tmp_path, "log"))
    with opened(tmp_path) as store:
        assert (kernels(store), store.losses["damaged_log"]) == (540, 1)
        assert store.core.stage1.skipped["lost"] == 60


@pytest.fixture
def three_generations(tmp_path):
    with opened(tmp_path) as store:
        for part in (TEN[:2], TEN[2:5]):
            write(store, part)
            store.snapshot()
        write(store, TEN[5:])
    assert len(list(tmp_path.glob("snapshot-*"))) == len(list(tmp_path.glob("log-*"))) == 2
    return tmp_path


@pytest.mark.parametrize("damage", [flip, lambda path: path.write_bytes(b"")])
def test_a_damaged_snapshot_loses_nothing(three_generations, damage, caplog):
    damage(path := newest(three_generations, "snapshot"))
    for _ in range(2):
        with opened(three_generations) as store:
            assert (kernels(store), store.losses["damaged_snapshot"]) == (600, 1)
    assert f"{path} is damaged" in caplog.text


def test_with_no_snapshot_left_the_logs_are_still_replayed(three_generations, caplog):
    for path in three_generations.glob("snapshot-*"):
        flip(path)
    with opened(three_generations) as store:
        assert (kernels(store), store.losses["damaged_snapshot"]) == (480, 2)
    assert "is lost" in caplog.text


@pytest.mark.parametrize(("part", "module"), [("log", frames), ("log", codec), ("snapshot", frames)])
def test_a_later_releases_folder_is_left_untouched(three_generations, monkeypatch, part, module):
    record = codec.encode(Tick(1))
    with monkeypatch.context() as patch:
        if module is codec:
            record = record[:4] + (99).to_bytes(2, "little") + record[6:]
        else:
            patch.setattr(frames, "VERSION", 99)
        newest(three_generations, part).write_bytes(frames.frame(record))
    before = contents(three_generations)
    for _ in range(2):  # the second would meet a lock that the first had kept
        with pytest.raises(InputError, match=r"left untouched.*version 99.*upgrade"):
            opened(three_generations)
    assert contents(three_generations) == before


def test_what_was_acknowledged_stands_under_other_settings(tmp_path):
    with opened(tmp_path) as store:
        write(store, job_batches("a", slow_rank=1)[:-4] + job_batches("b"))
        before = store.core.stage2.findings()
    with opened(tmp_path, max_jobs=1, gate=0.9, window_ns=7 * 10**9) as store:
        assert store.core.stage2.findings() == before != []
        assert store.core.refusal(job_batches("c")[0])
        write(store, job_batches("a", slow_rank=1)[-4:])
        assert kernels(store) == 2 * 1440


class Panic(BaseException):
    """As river raises from its parts in Rust."""


@pytest.mark.parametrize("failure", [ZeroDivisionError, Panic])
def test_a_record_on_which_the_core_fails_leaves_no_trace(tmp_path, monkeypatch, caplog, failure):
    feed = Core.feed

    def fail_after_applying(core, record):
        changed = feed(core, record)
        if isinstance(record, Batch) and record.source.job == "poison":
            raise failure
        return changed

    monkeypatch.setattr(Core, "feed", fail_after_applying)
    with opened(tmp_path) as store:
        write(store, TEN[:5])
        for batch in job_batches("poison")[:2]:
            with pytest.raises(CoreError, match="job poison"):
                write(store, [batch])
        write(store, TEN[5:])
        assert (kernels(store), store.losses["core_error"]) == (600, 2)
    assert caplog.text.count("please report") == 1
    with opened(tmp_path) as store:
        assert (kernels(store), store.losses["core_error"]) == (600, 2)


def test_a_log_that_changed_underfoot_stops_the_store_rather_than_lose_records(tmp_path, monkeypatch):
    with opened(tmp_path) as store:
        write(store, TEN[:5])
        flip(newest(tmp_path, "log"), 100)
        monkeypatch.setattr(store.core, "feed", lambda record: 1 / 0)
        with pytest.raises(OSError, match="no longer holds what was written"):
            write(store, TEN[5:])


def test_a_passing_fault_of_the_disk_is_not_blamed_on_a_record(tmp_path, monkeypatch):
    pread, faults = os.pread, [OSError(errno.EIO, "Input/output error")]

    def fail_once_on_the_first_record(descriptor, size, offset):
        if offset == 0 and faults:
            raise faults.pop()
        return pread(descriptor, size, offset)

    with opened(tmp_path) as store:
        write(store, TEN[:1])
        monkeypatch.setattr(os, "pread", fail_once_on_the_first_record)
        monkeypatch.setattr(store.core, "feed", lambda record: 1 / 0)
        with pytest.raises(OSError, match="Input/output error"):
            write(store, TEN[1:2])
    with opened(tmp_path) as store:
        assert kernels(store) == 120


def test_the_log_is_not_kept_in_memory_as_well(tmp_path):
    data = codec.encode(TEN[0])
    with opened(tmp_path) as store:
        tracemalloc.start()
        for _ in range(500):
            store.write(codec.read(data), bytes(bytearray(data)))
        held = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, __file__)])
        tracemalloc.stop()
    assert sum(trace.size for trace in held.traces) < 50 * len(data)


def test_a_record_that_makes_the_state_unsavable_is_found_and_skipped(tmp_path, monkeypatch):
    save = Core.save

    def fail_with_poison(core):
        if ("poison", 0) in core.stage1.tallies():
            raise OverflowError
        return save(core)

    monkeypatch.setattr(Core, "save", fail_with_poison)
    with opened(tmp_path) as store:
        write(store, [*TEN[:3], job_batches("poison")[0], *TEN[3:]])
    for _ in range(2):
        with opened(tmp_path) as store:
            assert (kernels(store), store.losses["core_error"]) == (600, 1)


def test_after_a_failed_sync_nothing_is_taken_until_a_snapshot_succeeds(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    with opened(tmp_path) as store:
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fail)
            for part in (TEN[:2], TEN[2:4]):
                with pytest.raises(UnavailableError, match="Input/output error"):
                    write(store, part)
                store.snapshot()
        until(lambda: store.maintain() or not store.trouble)
        write(store, TEN)
    with opened(tmp_path) as store:
        assert kernels(store) == 600


def test_the_folder_stays_under_its_limit_however_much_is_written(tmp_path):
    most = 200_000
    batches = job_batches(ranks=1, steps=3000, size=3000)
    with opened(tmp_path, most) as store:
        for batch in batches * 20:
            write(store, [batch])
            store.maintain()
            assert (
                sum(len(data) for name, data in contents(tmp_path).items() if ".sqlite" not in name) <= most
            )
        assert sum(len(codec.encode(batch)) for batch in batches) * 20 > 2 * most
    with opened(tmp_path, most) as store:
        assert kernels(store) == 9000


def test_state_that_outgrows_the_limit_refuses_batches_but_not_ticks(tmp_path):
    with opened(tmp_path, 20_000) as store:
        with pytest.raises(UnavailableError, match="--max-disk"):
            for number in range(1000):
                write(store, job_batches(random.Random(number).randbytes(100).hex(), ranks=1, steps=20))
        write(store, [Tick(1)])
        assert kernels(store) == 60 * number > 0


def test_a_folder_takes_one_daemon_at_a_time(tmp_path):
    with opened(tmp_path), pytest.raises(InputError, match="locked by another daemon"):
        opened(tmp_path)
    with pytest.raises(InputError, match="it is a file"):
        opened(tmp_path / "lock")


def test_a_failed_import_in_the_core_is_not_blamed_on_a_record(tmp_path, monkeypatch):
    def fail(record):
        raise OSError(errno.EMFILE, "Too many open files")

    with opened(tmp_path) as store:
        monkeypatch.setattr(store.core, "feed", fail)
        with pytest.raises(OSError, match="Too many"):
            write(store, TEN[:1])
    with opened(tmp_path) as store:
        assert (kernels(store), sum(store.losses.values())) == (60, 0)

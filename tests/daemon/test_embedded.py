import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from jitterscope.daemon.embedded.host import EmbeddedHost
from jitterscope.daemon.embedded.store import Store
from jitterscope.daemon.sending.client import RefusedError
from jitterscope.events import codec
from jitterscope.events.records import Batch, Tick
from jitterscope.processors.core import Core
from jitterscope.processors.settings import Settings
from tests.daemon.samples import job_batches
from tests.daemon.serving import call, embedded, post, send, total, until

FIRSTS = [job_batches(f"job{number}", ranks=1, steps=20)[0] for number in range(8)]  # of 60 kernels each
SIZES = [len(codec.encode(batch)) for batch in FIRSTS]


class HeldDisk:
    """Every fsync waits until `release`."""

    def __init__(self, monkeypatch):
        self.syncs, self._released, fsync = 0, threading.Event(), os.fsync
        self.release = self._released.set

        def held(descriptor):
            self.syncs += 1
            assert self._released.wait(60)
            fsync(descriptor)

        monkeypatch.setattr(os, "fsync", held)


def test_answers_wait_for_the_disk_and_share_a_sync(tmp_path, monkeypatch):
    monkeypatch.setattr("jitterscope.daemon.embedded.host._GROUP_S", 60)
    with embedded(tmp_path) as daemon, ThreadPoolExecutor(8) as pool:
        assert total(daemon.url) == 0
        disk = HeldDisk(monkeypatch)
        answers = [pool.submit(post, daemon.url, FIRSTS[0])]
        until(lambda: disk.syncs)
        answers += [pool.submit(post, daemon.url, batch) for batch in FIRSTS[1:]]
        until(lambda: total(daemon.url, "backlog_bytes") == sum(SIZES))
        assert call(f"{daemon.url}/healthz")[0] == 200
        assert not any(answer.done() for answer in answers)
        disk.release()
        assert [answer.result()[0] for answer in answers] == [204] * 8
        assert disk.syncs == 2
        until(lambda: total(daemon.url) == 480)


def test_a_daemon_that_is_behind_says_to_come_back(tmp_path, monkeypatch):
    with embedded(tmp_path, host_options={"max_backlog_bytes": 1}) as daemon, ThreadPoolExecutor(2) as pool:
        disk, waits = HeldDisk(monkeypatch), []
        first = pool.submit(post, daemon.url, FIRSTS[0])
        until(lambda: disk.syncs)
        status, headers, _ = post(daemon.url, FIRSTS[1])
        assert (status, headers["Retry-After"]) == (503, "1")
        rest = pool.submit(send, daemon.url, FIRSTS[1:], on_wait=waits.append)
        until(lambda: waits)
        disk.release()
        assert (first.result()[0], rest.result()) == (204, None)
        until(lambda: total(daemon.url) == 480)


def test_a_job_over_the_limit_is_refused_and_not_logged(tmp_path):
    running = [job_batches(f"job{number}", ranks=1, steps=40)[0] for number in range(3)]
    with embedded(tmp_path, Settings(max_jobs=2)) as daemon:
        with pytest.raises(RefusedError, match="job") as refusal:
            send(daemon.url, running)
        assert refusal.value.status == 429
        assert (total(daemon.url), total(daemon.url, "writes_total", result="over_limit")) == (120, 1)
        assert total(daemon.url, "job_refused_total", job_name="job2") == 1
    assert not any(codec.encode(running[2]) in path.read_bytes() for path in tmp_path.iterdir())


def test_the_daemon_outlives_a_failure_in_the_core(tmp_path, monkeypatch):
    feed = Core.feed
    monkeypatch.setattr(
        Core,
        "feed",
        lambda core, record: (
            1 / 0 if isinstance(record, Batch) and record.source.job == "job1" else feed(core, record)
        ),
    )
    with embedded(tmp_path) as daemon:
        assert [post(daemon.url, batch)[0] for batch in FIRSTS[:3]] == [204, 422, 204]
        assert (total(daemon.url), total(daemon.url, "losses_total", reason="core_error")) == (120, 1)


def test_a_failure_of_the_host_ends_the_daemon_and_frees_the_folder(tmp_path, monkeypatch):
    with embedded(tmp_path) as daemon, monkeypatch.context() as patch:
        send(daemon.url, FIRSTS)
        patch.setattr(Store, "maintain", lambda store: 1 / 0)
        until(lambda: not daemon.running())
    with embedded(tmp_path) as daemon:
        assert total(daemon.url) == 480


def test_an_idle_daemon_ticks(tmp_path, monkeypatch):
    fed = []
    monkeypatch.setattr(Core, "feed", lambda core, record: fed.append(record) or [])
    with embedded(tmp_path):
        until(lambda: len(fed) >= 2)
    assert all(isinstance(record, Tick) for record in fed)
    assert fed[0].now_ns < fed[1].now_ns


def test_once_many_send_at_a_time_small_batches_wait_for_each_other_and_a_read_does_not(
    tmp_path, monkeypatch
):
    for name in ("_GROUP_S", "_GATHER_S", "_MANY_FOR_S"):
        monkeypatch.setattr(f"jitterscope.daemon.embedded.host.{name}", 600)
    monkeypatch.setattr("jitterscope.daemon.embedded.host.until_tick_s", lambda: 600)
    host = EmbeddedHost(tmp_path, Settings())

    async def submit():
        await host.start()
        disk = HeldDisk(monkeypatch)
        early = [asyncio.create_task(host.submit(codec.encode(FIRSTS[0])))]
        await asyncio.to_thread(until, lambda: disk.syncs)
        early += [asyncio.create_task(host.submit(codec.encode(batch))) for batch in FIRSTS[1:5]]
        await asyncio.sleep(0)
        disk.release()
        await asyncio.gather(*early)
        late = []
        for batch in FIRSTS[5:]:
            await asyncio.sleep(0.1)
            late.append(asyncio.create_task(host.submit(codec.encode(batch))))
        await asyncio.sleep(0.1)
        assert (disk.syncs, any(task.done() for task in late)) == (2, False)
        assert len(await host.jobs()) == 8
        await asyncio.gather(*late)
        assert disk.syncs == 3
        await host.stop()

    asyncio.run(submit())

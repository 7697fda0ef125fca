"""The agent in this process, with real rings and the real core."""

import os
import struct
import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from jitterscope.collectors.cupti.ring import CHECK, HEADER_BYTES, ROW, VERSION
from jitterscope.collectors.telemetry.sampler import Sampler
from jitterscope.daemon.agent.agent import Agent
from jitterscope.daemon.agent.metrics import families as agent_families
from jitterscope.daemon.metrics.families import exposition
from jitterscope.daemon.sending.client import RefusedError, UnreachableError
from jitterscope.events import codec
from jitterscope.events.errors import InputError
from jitterscope.events.kinds import Kind
from jitterscope.processors.core import Core
from jitterscope.processors.settings import Settings
from tests.collectors.cupti.double import T0, until, work
from tests.collectors.cupti.rings import live_ring

WORK = ["init", "name k", "burst 1000"]


class Daemon:
    def __init__(self):
        self.core, self.batches, self.sizes = Core(Settings(steps="windows")), [], []
        self.answer = lambda batch: None

    def send(self, batch):
        data = codec.encode(batch)
        self.answer(batch)
        self.sizes.append(len(data))
        self.batches.append(codec.decode(data))
        self.core.feed(self.batches[-1])

    def flush(self):
        pass

    def kernels(self):
        return {job: tally.kernels for (job, _), tally in self.core.stage1.tallies().items()}


@contextmanager
def agent_on(folder, daemon=None, sampler=None):
    daemon = daemon or Daemon()
    with closing(Agent(folder, daemon, sampler or Sampler(makers=()), "node")) as agent:
        yield agent, daemon


def drain(agent):
    return agent.drain(5, threading.Event())


def nonzero(counter):
    return dict(+counter)


def patch(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


DAMAGE = {
    "empty": ("truncated", lambda path: os.truncate(path, 0)),
    "half": ("truncated", lambda path: os.truncate(path, 2**20)),
    "huge capacity": ("truncated", lambda path: patch(path, 32, b"\xff" * 8)),
    "no capacity": ("garbled", lambda path: patch(path, 32, bytes(8))),
    "head": ("garbled", lambda path: patch(path, 72, b"\x7f" * 8)),
    "tail": ("garbled", lambda path: patch(path, 192, b"\x01")),
    "other file": ("foreign", lambda path: path.write_text("dear diary")),
    "pipe": ("foreign", lambda path: (path.unlink(), os.mkfifo(path))),
    "hard link": ("foreign", lambda path: os.link(path, path.with_name("other"))),
    "link": ("unreadable", lambda path: path.symlink_to(path.rename(path.with_name("other")))),
    "folder": ("unreadable", lambda path: (path.unlink(), path.mkdir())),
    "later release": ("future", lambda path: patch(path, 8, struct.pack("<I", VERSION + 1))),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_ring_is_counted_once_and_the_others_flow(double, tmp_path, damage):
    reason, spoil = DAMAGE[damage]
    double.run(tmp_path, WORK)
    [path] = tmp_path.iterdir()
    spoil(path)
    double.run(tmp_path, WORK, JITTERSCOPE_JOB="good")
    with agent_on(tmp_path) as (agent, daemon):
        assert drain(agent) and drain(agent)
    assert (daemon.kernels(), nonzero(agent.counts.bad_rings)) == ({"good": 1000}, {reason: 1})
    assert os.path.lexists(path) == (reason not in ("truncated", "garbled"))


def test_a_ring_that_is_cut_short_while_it_is_read_is_counted(double, tmp_path):
    with double.start(tmp_path) as job, agent_on(tmp_path) as (agent, daemon):
        job.do(*WORK)
        until(lambda: agent.poll() and daemon.kernels() == {"replay": 1000})
        job.process.kill()
        job.process.wait()
        os.truncate(next(tmp_path.glob("*.ring")), 100)
        agent.poll()
    assert nonzero(agent.counts.bad_rings) == {"truncated": 1} and not list(tmp_path.iterdir())


def test_garbled_rows_are_left_out_and_reported(double, tmp_path):
    double.run(tmp_path, WORK)
    [path] = tmp_path.iterdir()
    patch(path, HEADER_BYTES + ROW.itemsize * 5, bytes(ROW.itemsize * 10))
    patch(path, HEADER_BYTES + ROW.itemsize * 20 + 9, b"\x55\xaa\x55")
    rows = np.fromfile(path, ROW, 6, offset=HEADER_BYTES + ROW.itemsize * 30)
    # These have the right checksum, and impossible values.
    for row, (field, value) in enumerate(
        [("name", 999), ("operator", 999), ("type", 9), ("end_ns", 1), ("start_ns", -5), ("launch_ns", 2**62)]
    ):
        rows[field][row], rows["check"][row] = value, 0
        rows["check"][row] = (CHECK * (31 + row) - int(rows[row : row + 1].view("<u4").sum())) % 2**32
    patch(path, HEADER_BYTES + ROW.itemsize * 30, rows.tobytes())
    with agent_on(tmp_path) as (agent, daemon):
        assert drain(agent)
    assert (daemon.kernels(), nonzero(agent.counts.dropped)) == ({"replay": 983}, {"garbled": 17})
    assert daemon.core.stage1.skipped["dropped"] == 17


def test_random_damage_never_stops_the_agent_or_makes_a_bad_batch(double, tmp_path):
    double.run(tmp_path, ["init", "name k", "burst 20"], JITTERSCOPE_RING_MB=1, RANK=1, WORLD_SIZE=2)
    [path] = tmp_path.iterdir()
    whole, random, read = np.fromfile(path, np.uint8), np.random.default_rng(3), 0
    for _ in range(150):
        data = whole.copy()
        for begin, end in (
            (0, 224),
            (256, 640),
            (HEADER_BYTES, HEADER_BYTES + 20 * ROW.itemsize),
            (2**20 * 3 // 4 - ROW.itemsize, 2**20 * 3 // 4 + 20),
        ):
            data[random.integers(begin, end, 2)] = random.integers(0, 256, 2)
        data.tofile(path)
        with agent_on(tmp_path) as (agent, daemon):
            assert drain(agent)
        assert daemon.batches or nonzero(agent.counts.bad_rings)
        read += bool(daemon.batches)
    assert 20 < read < 140


def test_a_lost_answer_doubles_nothing(double, tmp_path):
    double.run(tmp_path, ["init", "name k", "burst 30000"])
    daemon = Daemon()

    def vanish():
        daemon.flush = lambda: None
        raise UnreachableError("gone")

    daemon.flush = vanish
    with agent_on(tmp_path, daemon) as (agent, _):
        assert drain(agent)
    assert (daemon.kernels(), agent.counts.kernels) == ({"replay": 30000}, 30000)
    assert nonzero(agent.counts.failures) == {"unreachable": 1} and not list(tmp_path.iterdir())


def test_a_refused_job_keeps_its_ring_and_holds_up_no_other(double, tmp_path):
    for name in ("refused", "taken"):
        double.run(tmp_path, WORK, JITTERSCOPE_JOB=name)

    def answer(batch):
        if batch.source.job == "refused":
            raise RefusedError("the limit of jobs is reached", 429)

    with agent_on(tmp_path) as (agent, daemon):
        daemon.answer = answer
        assert not agent.drain(0.2, threading.Event())
    assert (daemon.kernels(), len(list(tmp_path.iterdir()))) == ({"taken": 1000}, 1)


def test_batches_stay_small_whatever_the_names(double, tmp_path):
    random = np.random.default_rng(1)
    names = [f"name {random.bytes(4000).hex()}" for _ in range(300)]
    double.run(tmp_path, ["init", *names, "burst 300"], JITTERSCOPE_RING_MB=16)
    with agent_on(tmp_path) as (agent, daemon):
        assert drain(agent)
    assert (
        daemon.kernels() == {"replay": 300} and sum(daemon.sizes) > 1_200_000 and max(daemon.sizes) < 900_000
    )


def test_an_idle_job_beats_a_frozen_one_does_not_and_a_killed_one_ends(double, tmp_path):
    with double.start(tmp_path) as job, agent_on(tmp_path) as (agent, daemon):
        job.do(*WORK)
        until(lambda: agent.poll() and not len(daemon.batches[-1].events))
        assert daemon.batches[-1].heartbeat.outstanding_ns == 0
        frozen_ns = time.time_ns()
        job.do(f"at {frozen_ns}")
        until(lambda: agent.poll() and daemon.batches[-1].heartbeat.time_ns == frozen_ns)
        job.do("sleep 900")
        assert not agent.poll()
        job.process.kill()
        until(lambda: agent.poll() and daemon.batches[-1].ends_source)
    assert nonzero(agent.counts.ended) == {"killed": 1} and not list(tmp_path.iterdir())


def test_processes_of_one_rank_follow_each_other_or_are_set_apart(double, tmp_path):
    same = {"JITTERSCOPE_RUN": "r", "RANK": 0, "WORLD_SIZE": 1, "JITTERSCOPE_RING_MB": 16}
    double.run(tmp_path, ["init", "name k", "burst 100000"], **same)
    daemon = Daemon()
    with double.start(tmp_path, **same) as one, double.start(tmp_path, **same) as two:
        with agent_on(tmp_path, daemon) as (agent, _):
            for job, kernels in ((one, 101000), (two, 102000)):
                job.do(*WORK)
                until(lambda kernels=kernels: agent.poll() and daemon.kernels() == {"replay": kernels})
        one.process.kill()
        two.do("burst 5")
    with agent_on(tmp_path, daemon) as (agent, _):
        assert drain(agent)
    captures = list(dict.fromkeys((batch.capture, batch.source.run[:2]) for batch in daemon.batches))
    assert [run for _, run in captures] == ["r", "r", "r+"]
    first = [batch.capture == captures[0][0] for batch in daemon.batches]
    assert first == sorted(first, reverse=True) and daemon.kernels() == {"replay": 102005}


def test_samples_join_their_gpu_on_its_clock(double, tmp_path):
    class Probe:
        def read(self, uuid):
            return [("sm_mhz", 1400)] if uuid.startswith("GPU-0000") else []

        def forget(self, uuid):
            pass

    with double.start(tmp_path) as job, agent_on(tmp_path, sampler=Sampler(0.05, [Probe])) as (agent, daemon):
        job.do(f"at {T0}", *WORK)
        live_ring(tmp_path).close()
        until(
            lambda: (
                job.do("burst 1") and agent.poll() and (daemon.batches[-1].events.kind == Kind.SAMPLE).any()
            )
        )
    batch = daemon.batches[-1]
    samples = batch.events[batch.events.kind == Kind.SAMPLE]
    assert {
        (samples.names[name], value) for name, value in zip(samples.name, samples.value, strict=True)
    } == {("sm_mhz", 1400)}
    assert (samples.record == batch.stop).all() and (abs(samples.start_ns - T0) < 60e9).all()


def test_a_process_that_is_not_traced_goes_on_beating_and_is_reported_once(double, tmp_path, caplog):
    with double.start(tmp_path, DOUBLE_UNDER_NSIGHT=1, RANK=5) as job, agent_on(tmp_path) as (agent, daemon):
        job.do("init", "name k", work(1, 2, device=2))
        until(lambda: agent.poll() and sum(bool(batch.heartbeat) for batch in daemon.batches) > 1)
        metrics = exposition(agent_families(agent)).decode()
    beats = [batch.heartbeat for batch in daemon.batches if batch.heartbeat]
    assert {(beat.stopped, beat.outstanding_ns) for beat in beats} == {("other_profiler", 0)}
    assert {(batch.source.rank, batch.source.gpu[:8]) for batch in daemon.batches} == {(5, "GPU-0202")}
    assert caplog.text.count("job replay, rank 5 is not traced (other_profiler)") == 1
    for name in ("stopped_rings", "stops_total"):
        assert f'jitterscope_agent_{name}{{reason="other_profiler"}} 1.0' in metrics


def test_rings_of_one_rank_keep_their_order_when_the_clock_is_set_back_between_them(double, tmp_path):
    same = {"JITTERSCOPE_RUN": "r", "RANK": 0}
    for offset_s, kernels in ((0, 1), (-3600, 2)):
        double.run(tmp_path, [f"wall {offset_s}", "init", "name k", f"burst {kernels}", "sleep 150"], **same)
    with agent_on(tmp_path) as (agent, daemon):
        assert drain(agent)
    assert [len(batch.events) for batch in daemon.batches] == [1, 2]


def test_a_second_agent_is_refused(tmp_path):
    with agent_on(tmp_path), pytest.raises(InputError, match="another agent"), agent_on(tmp_path):
        pass

"""What can go wrong in a cluster. Each fault strikes in the middle of a job of its own, and of a large one."""

import random
import signal
import time
from contextlib import closing

import msgspec
import numpy as np
from kafka import KafkaProducer

from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.events import codec
from jitterscope.events.capture import Capture
from jitterscope.events.kinds import Kind
from jitterscope.events.records import Heartbeat, Tick
from jitterscope.events.table import Events
from tests.command import jitterscope
from tests.daemon.kafka.rig import PARTITIONS, PATIENCE_S, make_job
from tests.daemon.serving import call, until
from tests.jobs import simulate

_CAUSES = ("kernel", "input", "device", "launch")


def large_job(seed):
    """Rank 0 begins with 2 MB of names that do not compress, so a batch, a summary and both states pass 1 MB."""
    first, *others = simulate(Fault("device", (9,), 0.3, 70, 120), ranks=16, steps=160, seed=seed)[1]
    pick, count = random.Random(seed), 2000
    names = [*first.events.names, *(pick.randbytes(1000).hex() for _ in range(count))]
    preamble = Events.of(
        names,
        name=np.arange(len(names) - count, len(names)),
        start_ns=first.start_ns - 1000 * np.arange(count, 0, -1),
        duration_ns=500,
        kind=Kind.COMPUTE,
        step=-1,
    )
    events = Events.join([preamble, msgspec.structs.replace(first.events, names=preamble.names)])
    return [Capture.of(first.source, first.id, events), *others]


def _heartbeat(batch):
    return Heartbeat(int(batch.events.end_ns.max()))


class Trial:
    def __init__(self, rig, strikes, seed=0):
        self.rig, self.random = rig, random.Random(seed)
        self.takeovers_s, self.controller_moves = [], 0
        self._struck, self._strikes = 0, strikes
        self.large = make_job(rig.folder / "large", large_job(seed))
        self._job = None
        for _ in range(2):
            rig.add_worker()
        rig.verify()

    def strike(self, fault):
        rig, pick = self.rig, self.random
        slow = Fault(pick.choice(_CAUSES), (pick.randrange(4),), 0.4, pick.randrange(50, 80))
        captures = simulate(slow, seed=pick.randrange(10**6))[1]
        self._job = job = make_job(rig.folder / f"job-{self._struck:03}", captures)
        assert job.findings
        if self._struck % 2:  # as an agent's, so that workers join them
            job.batches = [msgspec.structs.replace(one, heartbeat=_heartbeat(one)) for one in job.batches]
        large = self._next_of_large_job()
        self._struck += 1
        mixed = [(place / len(own), one) for own in (job.batches, large) for place, one in enumerate(own)]
        rig.stream([batch for _, batch in sorted(mixed, key=lambda pair: pair[0])], seconds=4)
        rig.finished += [job, self.large] if self._struck == self._strikes else [job]
        time.sleep(pick.uniform(1, 3))
        fault(self)

    def _next_of_large_job(self):
        """The same steps of every rank, so that none seems to have fallen silent however long a fault takes."""
        common, found = min(len(capture.events) for capture in self.large.captures), []
        for capture in self.large.captures:
            begin, end = (
                len(capture.events) - common + common * turn // self._strikes if turn else 0
                for turn in (self._struck, self._struck + 1)
            )
            found.append(capture.batch(begin, end))
        return found

    def _victim(self):
        """One of two or more workers that are all at work, so that the takeover can be timed."""
        while len(self.rig.workers) < 2:
            self.rig.add_worker()
        for worker in self.rig.workers:
            until(worker.ready, PATIENCE_S)
        return self.random.choice(self.rig.workers)

    def _time_takeover(self):
        began = time.monotonic()
        self.rig.wait_for_owners()
        self.takeovers_s.append(time.monotonic() - began)

    def kill_one_worker(self):
        self.rig.kill(self._victim())
        self._time_takeover()

    def add_a_worker(self):
        if len(self.rig.workers) > 2:
            self.rig.kill(self.random.choice(self.rig.workers))
        worker = self.rig.add_worker()
        again = self._job.batches  # so that the stream still runs when it joins
        self.rig.stream(again, seconds=3)
        until(worker.ready, PATIENCE_S)

    def pause_a_worker(self):
        (worker := self._victim()).pause(True)
        self._time_takeover()
        worker.pause(False)

    def kill_all_workers(self):
        for worker in list(self.rig.workers):
            self.rig.kill(worker)
        for _ in range(2):
            self.rig.add_worker()

    def stop_a_worker(self):
        worker = self._victim()
        worker.process.send_signal(signal.SIGTERM)
        assert worker.process.wait(PATIENCE_S) == 0, worker.log.read_text()
        self.rig.kill(worker)

    def kill_the_broker(self):
        urls = [until(lambda worker=worker: worker.url) for worker in self.rig.workers]
        self.rig.broker.kill()
        try:
            for url, worker in zip(urls, self.rig.workers, strict=True):
                until(lambda url=url: b"cannot reach the Kafka broker" in call(f"{url}/readyz")[2])
                assert (call(f"{url}/readyz")[0], call(f"{url}/healthz")[0]) == (503, 200)
                first = self.rig.broker.address.partition(",")[0]
                assert f"cannot reach the Kafka broker at {first}" in worker.log.read_text()
        finally:
            self.rig.broker.start()

    def kill_the_controller(self):
        """The other brokers elect a new one, and the work goes on before it is back."""
        quorum = self.rig.broker
        quorum.nodes[old := quorum.controller()].kill()
        self.rig.verify()
        assert quorum.controller() != old
        self.controller_moves += 1
        quorum.start()

    def kill_another_broker(self):
        quorum = self.rig.broker
        quorum.nodes[self.random.choice(sorted(quorum.nodes.keys() - {quorum.controller()}))].kill()
        self.rig.verify()
        quorum.start()

    def send_the_files_twice(self):
        """While the first copy is still on its way, and cut into other batches."""
        access = self.rig.access
        done = jitterscope(
            "send", self._job.folder, "--kafka", access.brokers, "--kafka-prefix", access.prefix
        )
        assert done.returncode == 0, done.stderr

    def send_poison(self):
        good, prefix = codec.encode(self._job.batches[0]), self.rig.access.prefix
        poisons = [None, b"", b"{}", good[:-9], good[:4] + b"\x63\0" + good[6:], codec.encode(Tick(2**61))]
        poisons += [self.random.randbytes(2_000_000), b"JSKF\x01\0\xc1"]
        aimed = [("events", value) for value in poisons] + [("summaries", value) for value in (good, None)]
        options = {"acks": "all", "max_request_size": 2**22}
        with closing(KafkaProducer(**self.rig.access.client_options(), **options)) as producer:
            for topic, value in aimed:
                partition = self.random.randrange(PARTITIONS)
                producer.send(f"{prefix}-{topic}", value, b"\xff", partition=partition).get(PATIENCE_S)
        self.rig.poisons += len(aimed)

    def leave_partitions_idle(self):
        """Nothing but ticks for a while, with the large job half sent."""
        self.rig.verify()
        time.sleep(6)


FAULTS = [
    Trial.kill_one_worker,
    Trial.add_a_worker,
    Trial.send_poison,
    Trial.pause_a_worker,
    Trial.send_the_files_twice,
    Trial.kill_the_broker,
    Trial.leave_partitions_idle,
    Trial.kill_all_workers,
    Trial.stop_a_worker,
]
QUORUM_FAULTS = [Trial.kill_the_controller, Trial.kill_another_broker]

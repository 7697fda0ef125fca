"""Real worker processes on a real broker, fed simulated jobs whose right answers come from `analyze`."""

import json
import queue
import re
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass

from jitterscope.analysis.analyze import analyze
from jitterscope.collectors.files import load
from jitterscope.daemon.kafka.sender import KafkaSender
from jitterscope.events.capture import batches
from jitterscope.events.kinds import Kind
from jitterscope.processors.settings import Settings
from tests.command import COMMAND
from tests.daemon.kafka.observer import Observer, counters, get, labelled
from tests.daemon.kafka.reading import messages
from tests.daemon.serving import until
from tests.jobs import write_table

PARTITIONS = 4
PATIENCE_S = 240
KEPT_S = Settings().forget_ns / 1e9 - 120
"""For at least this long after its last batch, a job has series. The workers' clock may be behind."""


@dataclass
class Job:
    name: str
    folder: object
    batches: list
    kernels: dict
    findings: list
    captures: list


def make_job(folder, captures, size=300):
    recording = load([write_table(captures, folder)])
    result = json.loads(analyze(recording).to_json())
    kernels = {(folder.name, source["rank"]): source["kernels"] for source in result["sources"]}
    return Job(
        folder.name,
        folder,
        list(batches(recording.captures, size)),
        kernels,
        result["findings"],
        recording.captures,
    )


class Worker:
    def __init__(self, access, log, *arguments):
        self.log, self.paused = log, False
        command = [*COMMAND, "serve", "--listen", "127.0.0.1:0", "--kafka", access.brokers]
        command += ["--kafka-prefix", access.prefix, "--kafka-partitions", str(PARTITIONS), *arguments]
        with log.open("w") as stderr:
            self.process = subprocess.Popen(command, stderr=stderr)

    @property
    def url(self):
        found = re.search(r"serving on (\S+)", self.log.read_text())
        return found and found[1]

    def ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.url and get(f"{self.url}/readyz")

    def pause(self, paused):
        self.paused = paused
        self.process.send_signal(signal.SIGSTOP if paused else signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Rig:
    def __init__(self, broker, access, folder):
        self.broker, self.access, self.folder = broker, access, folder
        self.workers, self._everyone = [], []
        self.finished = []
        """Jobs that have been sent whole."""
        self.poisons = 0
        self._kernels, self._sent = Counter(), set()
        self._sent_at, self._verified = {}, {}
        self._queue, self._failure = queue.Queue(), None
        self.observer = Observer(self.urls)

    def __enter__(self):
        threading.Thread(target=self._feed, daemon=True).start()
        self.observer.start()
        return self

    def __exit__(self, *_):
        self._queue.put(None)
        self.observer.stop()
        for worker in self._everyone:
            worker.kill()

    def urls(self):
        return [url for worker in list(self.workers) if not worker.paused and (url := worker.url)]

    def add_worker(self):
        worker = Worker(self.access, self.folder / f"worker-{len(self._everyone)}.log")
        self._everyone.append(worker)
        self.workers.append(worker)
        return worker

    def kill(self, worker):
        self.workers.remove(worker)
        worker.kill()

    def stream(self, some, seconds):
        """Sends the batches in the background, spread over some time."""
        for batch in some:
            self._queue.put((batch, seconds / len(some)))
            self._sent_at[batch.source.job] = time.monotonic()
            if (key := (batch.source.key, batch.capture, batch.first)) not in self._sent:
                self._sent.add(key)
                self._kernels[batch.source.job, batch.source.rank] += int(
                    (batch.events.kind <= Kind.P2P).sum()
                )

    def wait_for_owners(self):
        """Until every partition of both stages shows in the metrics of a worker that runs."""

        def owned():
            found = (
                labels for url in self.urls() for labels, _ in labelled(counters(url), "dead_letters_total")
            )
            return len({(labels["topic"], labels["partition"]) for labels in found})

        self._settles(owned, 2 * PARTITIONS)

    def verify(self):
        """Waits for all that was sent, and checks it on every worker and in the topics."""
        until(lambda: self._failure or not self._queue.unfinished_tasks, PATIENCE_S)
        assert not self._failure
        for worker in self.workers:
            until(worker.ready, PATIENCE_S)
        assert all(self._kernels[key] == count for job in self.finished for key, count in job.kernels.items())
        self._settles(self._counts, (dict(self._kernels), self.poisons, {}))
        self._verified = dict(self._kernels)
        names = {job.name for job in self.finished}
        expected = [
            finding for job in sorted(self.finished, key=lambda job: job.name) for finding in job.findings
        ]

        def of_finished(findings):
            return [finding for finding in findings if finding["job"] in names]

        for url in self.urls():
            self._settles(
                lambda url=url: of_finished(
                    json.loads(get(f"{url}/api/v1/findings") or "{}").get("findings", [])
                ),
                expected,
            )

        def latest():
            values = {message.key: message.value for message in messages(self.access, "findings")}
            return {one["id"]: one for one in of_finished(map(json.loads, filter(None, values.values())))}

        self._settles(latest, {finding["id"]: finding for finding in expected})
        assert self.observer.is_alive()
        assert self.observer.offences[:5] == []
        for worker in self._everyone:
            assert "Traceback" not in worker.log.read_text(), worker.log.read_text()

    def _counts(self):
        kernels, letters, lost = Counter(), 0, Counter()
        for scraped in map(counters, self.urls()):
            for labels, value in labelled(scraped, "kernels_total"):
                kernels[labels["job_name"], int(labels["rank"])] += value
            letters += sum(value for _, value in labelled(scraped, "dead_letters_total"))
            for labels, value in labelled(scraped, "skipped_total") + labelled(scraped, "losses_total"):
                if value and labels["reason"] != "duplicate":
                    lost[labels["reason"]] += value
        # The series of a job that ended long ago may be gone. Its counts were checked while it had them.
        old = {
            key: n for key, n in self._verified.items() if time.monotonic() - self._sent_at[key[0]] > KEPT_S
        }
        return old | dict(kernels), letters, dict(lost)

    def _settles(self, look, expected):
        deadline = time.monotonic() + PATIENCE_S
        while (found := look()) != expected:
            assert time.monotonic() < deadline, (
                f"expected {expected}\nand found {found}\nlogs are in {self.folder}"
            )
            time.sleep(0.2)

    def _feed(self):
        try:
            with closing(KafkaSender(self.access, patience_s=PATIENCE_S)) as sender:
                while item := self._queue.get():
                    sender.send(item[0])
                    time.sleep(item[1])
                    if self._queue.empty():
                        sender.flush()
                    self._queue.task_done()
        except Exception as error:
            self._failure = error

"""Jobs that start, restart and end, with ever-new shapes, while the daemon is scraped and killed.

Fails unless every kernel is counted once, and memory, disk, open files and series level off.
"""

import argparse
import random
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from prometheus_client.parser import text_string_to_metric_families

from jitterscope.collectors.simulator.cluster import Cluster
from jitterscope.collectors.simulator.feeds import last_batch, live
from jitterscope.collectors.simulator.scenario import CAUSES, Fault, Scenario
from jitterscope.daemon.kafka.access import Access
from jitterscope.daemon.kafka.broker import Broker
from jitterscope.daemon.kafka.sender import KafkaSender
from jitterscope.daemon.sending.sender import HttpSender
from jitterscope.events.kinds import Kind
from tests.command import COMMAND
from tests.daemon.kafka.observer import get

JOBS, KILL_EVERY_S, SCRAPE_EVERY_S = 4, 240, 10
GROWTH = 1.25
"""How far the last quarter's peak may pass all before it. What has ended is kept for 15 minutes.

A steady leak from nothing would pass it by a third. The log rises and falls, so one quarter alone may be low.
"""


def job(name: str, rng: random.Random):
    """For ever, each second's batches. Some runs end, and some just stop, as when a node dies."""
    for run in count():
        start = rng.randint(30, 100)
        fault = Fault(rng.choice(CAUSES), rng.choice([(), (1,)]), 0.3, start, start + rng.randint(20, 200))
        options = {"marks": rng.random() < 0.5, "seed": rng.getrandbits(32), "start_ns": time.time_ns()}
        seconds = live(Cluster(Scenario(name, str(run), 4, (fault,), compute_ns=200e6, **options)), 1e9)
        for second in range(rng.randint(20, 120)):
            batches = next(seconds)[1]
            for batch in batches:
                batch.events.grid[batch.events.name == 0] = run * 1000 + second
            yield batches
        if rng.random() < 0.8:
            yield [last_batch(batch) for batch in batches]


class Target:
    def __init__(self, folder: Path, arguments: list[str]) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.folder, self.arguments, self.process = folder, arguments, None
        self.restart()

    def restart(self) -> None:
        self.kill()
        with (self.folder / "stderr").open("a") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "serve", "--listen", self.address, *self.arguments], stderr=log
            )

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def scrape(self) -> tuple[Counter, int]:
        families = text_string_to_metric_families(get(f"http://{self.address}/metrics") or "")
        samples, kernels = [sample for family in families for sample in family.samples], Counter()
        for sample in samples:
            if sample.name == "jitterscope_kernels_total":
                kernels[sample.labels["job_name"], int(sample.labels["rank"])] += sample.value
        return kernels, len(samples)

    def levels(self) -> dict[str, float]:
        process = psutil.Process(self.process.pid)
        sizes = subprocess.run(
            ["du", "-sk", self.folder / "data"], capture_output=True, text=True
        ).stdout.split()
        return {
            "memory MB": process.memory_info().rss / 2**20,
            "disk MB": int(sizes[0]) / 1024 if sizes else 0,
            "open files": process.num_fds(),
            "series": self.scrape()[1],
        }


def soak(target: Target, sender, minutes: float, seed: int) -> bool:
    rng, sent, levels = random.Random(seed), Counter(), []
    jobs, began = [job(f"job-{index}", rng) for index in range(JOBS)], time.monotonic()
    for second in range(1, int(minutes * 60) + 1):
        time.sleep(max(began + second - time.monotonic(), 0))
        if second % KILL_EVERY_S == KILL_EVERY_S // 2:
            target.restart()
        for batch in (batch for each in jobs for batch in next(each)):
            sender.send(batch)
            sent[batch.source.job, batch.source.rank] += int((batch.events.kind <= Kind.P2P).sum())
        if second % SCRAPE_EVERY_S == 0:
            levels.append(target.levels())
    sender.flush()
    deadline = time.monotonic() + 120
    while (counted := target.scrape()[0]) != sent and time.monotonic() < deadline:
        time.sleep(1)
    clean = "Traceback" not in (target.folder / "stderr").read_text()
    print(
        f"{sent.total():,} kernels sent, {counted.total():,.0f} counted; {'no' if clean else 'A'} traceback"
    )
    level = True
    for name in levels[0]:
        size = len(levels) // 4
        peaks = [max(each[name] for each in levels[quarter * size :][:size]) for quarter in range(4)]
        level &= (steady := peaks[3] <= GROWTH * max(peaks[:3]))
        print(
            f"  {name}, peak by quarter: {', '.join(f'{peak:.0f}' for peak in peaks)}{'' if steady else ': GROWING'}"
        )
    return counted == sent and clean and level


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--kafka", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        if options.kafka:
            broker = stack.enter_context(
                Broker(folder / "data", properties={"log.retention.check.interval.ms": 30_000})
            )
            target = Target(
                folder, ["--kafka", broker.address, "--kafka-partitions", "4", "--kafka-retention", "5m"]
            )
            sender = KafkaSender(Access(broker.address), patience_s=240)
        else:
            # Old logs are kept for traces while there is room, so the limit must be one that the run reaches.
            target = Target(folder, ["--data-dir", str(folder / "data"), "--max-disk", "64MiB"])
            sender = HttpSender(f"http://{target.address}", patience_s=240)
        stack.callback(target.kill)
        stack.enter_context(closing(sender))
        print("Kafka mode:" if options.kafka else "Embedded:", end=" ")
        return soak(target, sender, options.minutes, options.seed)


if __name__ == "__main__":
    sys.exit(not main())

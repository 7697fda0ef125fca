"""One worker process behind a real local broker: its speed, the bytes on the wire, and its delay."""

import argparse
import re
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from jitterscope.collectors.simulator.cluster import Cluster
from jitterscope.collectors.simulator.feeds import record
from jitterscope.collectors.simulator.scenario import Fault, Scenario
from jitterscope.daemon.kafka.access import Access
from jitterscope.daemon.kafka.broker import Broker
from jitterscope.daemon.kafka.sender import KafkaSender
from jitterscope.daemon.kafka.stages import Stage1Adapter, Stage2Adapter, StageSetup
from jitterscope.daemon.sending.client import Client, UnreachableError
from jitterscope.events.capture import BATCH_EVENTS, batches
from jitterscope.events.kinds import Kind
from jitterscope.events.records import Batch
from jitterscope.events.source import Source
from jitterscope.events.table import Events
from jitterscope.processors.measure.stats.backend import NumpyAccumulator
from jitterscope.processors.settings import Settings

SPEED_TARGET, BYTES_TARGET = 500_000, 12
SECOND = 10**9


def total(client: Client, series: str) -> float:
    """Of the series that begin so."""
    lines = client.request("GET", "/metrics").decode().splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(series))


def wait(condition, pause_s: float = 0.1) -> None:
    deadline = time.monotonic() + 600
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("the worker has stalled")
        time.sleep(pause_s)


@contextmanager
def worker(access: Access, log: Path):
    def ready() -> bool:
        with suppress(UnreachableError):
            return bool(client.request("GET", "/readyz"))
        return False

    command = [
        sys.executable,
        "-m",
        "jitterscope",
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--kafka",
        access.brokers,
    ]
    with (
        log.open("w") as stderr,
        subprocess.Popen([*command, "--kafka-prefix", access.prefix], stderr=stderr) as process,
    ):
        try:
            wait(lambda: "serving on" in log.read_text())
            client = Client(re.search(r"serving on (\S+)", log.read_text())[1])
            wait(ready)
            yield client
        finally:
            process.send_signal(signal.SIGTERM)


def stored_bytes(folder: Path, topic: str) -> int:
    """A broker stores each batch of messages as it came, with Kafka's framing."""
    return sum(file.stat().st_size for file in folder.glob(f"data/{topic}-[0-9]*/*.log"))


def judging_rate(everything: list[Batch], rank_steps: int) -> float:
    """One worker judges a whole job, so this bounds a job's size."""
    setup = StageSetup(0, 1, Settings(), NumpyAccumulator)
    measuring, judging = Stage1Adapter(setup), Stage2Adapter(setup)
    outputs = [output for offset, batch in enumerate(everything) for output in measuring.apply(batch, offset)]
    began_s = time.process_time()
    for _, piece in outputs:
        judging.apply(piece, 0)
    return rank_steps / (time.process_time() - began_s)


def speed(access: Access, folder: Path, ranks: int, steps: int) -> None:
    slow = Fault("thermal", (3,), 0.3, steps // 2, steps * 3 // 4)
    captures = record(Cluster(Scenario(ranks=ranks, faults=(slow,), layers=64, compute_ns=80e6)), steps)
    events = sum(len(capture.events) for capture in captures)
    kernels = sum(int((capture.events.kind <= Kind.P2P).sum()) for capture in captures)
    everything, cpu = list(batches(captures)), "process_cpu_seconds_total"
    with worker(access, folder / "worker.log") as client, closing(KafkaSender(access)) as sender:
        idle_bytes, before_s = total(client, "process_resident_memory_bytes"), total(client, cpu)
        time.sleep(10)
        began_s, sending_s = total(client, cpu), time.process_time()
        for batch in everything:
            sender.send(batch)
        sender.flush()
        sending_s = time.process_time() - sending_s
        # Stage 2 adds to this count, so both stages are done.
        wait(lambda: total(client, "jitterscope_kernel_duration_seconds_count") >= kernels, 1.0)
        spent_s = total(client, cpu) - began_s
        grown_bytes = total(client, "process_resident_memory_bytes") - idle_bytes
        assert total(client, "jitterscope_kernels_total") == kernels
    rate = events / spent_s
    sizes = {
        topic: stored_bytes(folder, f"{access.prefix}-{topic}") / events
        for topic in ("events", "summaries", "stage1-changelog", "stage2-changelog", "jobs")
    }
    print(f"{ranks} simulated ranks, {events / 1e6:.1f}M events, {BATCH_EVENTS:,} a batch")
    print(f"  worker  {rate / 1e6:.2f}M events per CPU-second ({verdict(rate >= SPEED_TARGET)} 0.5M)")
    idle = f"{(began_s - before_s) / 10:.0%} of a core and {idle_bytes / 1e6:.0f} MB"
    print(f"          idle {idle}, then {grown_bytes / 1e6:+.0f} MB")
    print(f"  stage 2 {judging_rate(everything, ranks * steps):,.0f} steps of one rank per CPU-second")
    print(f"  sender  {events / sending_s / 1e6:.2f}M events per CPU-second")
    print(f"  wire    {sizes['events']:.1f} bytes an event ({verdict(sizes['events'] <= BYTES_TARGET)} 12)")
    print("          " + ", ".join(f"{topic} {size:.2f}" for topic, size in list(sizes.items())[1:]))


def delay(access: Access, folder: Path, windows: int) -> None:
    """A source sends each window's kernels as the window ends, and stage 2 counts them when it closes.

    The figure includes the scrape, and up to 50 ms between scrapes: faster ones would slow the worker.
    """
    source, delays_s, rows = Source("delay", "1", 0, roster=1), [], np.arange(BATCH_EVENTS)
    with worker(access, folder / "worker.log") as client, closing(KafkaSender(access)) as sender:
        end_ns = time.time_ns() // SECOND * SECOND
        for window in range(windows + 1):
            end_ns = max(end_ns, time.time_ns() // SECOND * SECOND) + SECOND
            first, stop = window * BATCH_EVENTS, (window + 1) * BATCH_EVENTS
            start_ns = end_ns - SECOND + rows * (SECOND // BATCH_EVENTS)
            events = Events.of(
                ["k"], name=0, start_ns=start_ns, duration_ns=50_000, kind=0, step=-1, record=first + rows
            )
            time.sleep(max(end_ns - time.time_ns(), 0) / SECOND)
            sender.send(Batch(source, "capture", first, stop, end_ns, events))
            wait(lambda stop=stop: total(client, "jitterscope_kernel_duration_seconds_count") >= stop, 0.05)
            delays_s.append((time.time_ns() - end_ns) / SECOND)
    median, most = np.quantile(delays_s[1:], [0.5, 1]) * 1000  # the first has the sender's connecting in it
    print(
        f"From a window's end to its metric: median {median:.0f} ms, at most {most:.0f} ms, of {windows} windows"
    )


def verdict(met: bool) -> str:
    return "meets" if met else "MISSES"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="*", default=[8, 128])
    parser.add_argument("--events", type=float, default=12e6, help="about how many in each job")
    parser.add_argument("--windows", type=int, default=30)
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary, Broker(Path(temporary)) as broker:
        for ranks in arguments.ranks:
            steps = max(round(arguments.events / ranks / 600), 8)
            speed(Access(broker.address, f"ranks{ranks}"), Path(temporary), ranks, steps)
        delay(Access(broker.address, "delay"), Path(temporary), arguments.windows)

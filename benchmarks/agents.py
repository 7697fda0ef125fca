"""Many live jobs, each sending a small batch every 0.75 s as an agent does: the cost of a batch, and of a scrape.

It sends in real time, as ticks decide which batches are joined. The figures are the daemon's own CPU time.
"""

import argparse
import multiprocessing
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import islice, pairwise
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from msgspec.structs import replace

from benchmarks.core import per_event_rate, verdict
from jitterscope.collectors.simulator.cluster import Cluster
from jitterscope.collectors.simulator.feeds import live, record
from jitterscope.collectors.simulator.scenario import Scenario
from jitterscope.daemon.embedded.store import Store
from jitterscope.daemon.hosting.joining import JOIN_NS
from jitterscope.daemon.kafka.access import Access
from jitterscope.daemon.kafka.broker import Broker
from jitterscope.daemon.sending.client import Client
from jitterscope.events import codec
from jitterscope.events.records import Batch, Tick
from jitterscope.events.table import Events
from jitterscope.processors.core import Core
from jitterscope.processors.settings import Settings
from tests.daemon.serving import call, serve_process, total, until

EVERY_S, GPUS_A_NODE = 0.75, 8
WARM_TURNS = 40
"""Until each job has its baseline."""
LEARNING_TURNS = 40
"""From then until that has all its 256 steps, and is no longer fitted anew."""
_SCRAPES = 3
SCENARIO = Scenario(ranks=1, layers=15, compute_ns=200e6)
"""About 600 kernels in 0.75 s."""

Round = list[tuple[str, bytes]]
"""A batch of each job, with its route."""


def encoded(batches: list[Batch], jobs: int) -> list[Round]:
    def of_job(batch: Batch, job: int) -> tuple[str, bytes]:
        source = replace(batch.source, job=f"job-{job}", gpu=f"GPU-{job:032}")
        return source.route, codec.encode(replace(batch, source=source))

    return [[of_job(batch, job) for job in range(jobs)] for batch in batches]


def heartbeats(last: Batch, count: int) -> Iterator[Batch]:
    for number in range(1, count + 1):
        heartbeat = replace(last.heartbeat, time_ns=last.heartbeat.time_ns + int(number * EVERY_S * 1e9))
        yield replace(last, first=last.stop, events=Events.of(), heartbeat=heartbeat)


def play(rounds: list[Round], senders: list[Callable[[str, bytes], object]]) -> None:
    """Each sender is a node's agent, and they take their turns evenly through the 0.75 s."""
    began = time.monotonic()

    def node(number: int) -> None:
        for turn, messages in enumerate(rounds):
            time.sleep(max(began + (turn + number / len(senders)) * EVERY_S - time.monotonic(), 0))
            for message in messages[number :: len(senders)]:
                senders[number](*message)

    threads = [threading.Thread(target=node, args=(number,)) for number in range(len(senders))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def over_http(url: str, stack: ExitStack) -> Callable[[str, bytes], object]:
    client = stack.enter_context(closing(Client(url, patience_s=60)))
    return lambda _, data: client.request("POST", "/api/v1/batches", data, codec.CONTENT_TYPE, expect=204)


def over_kafka(access: Access, stack: ExitStack) -> Callable[[str, bytes], object]:
    """It waits for the broker as an agent does, or the figures would leave out what was not yet sent."""
    from kafka import KafkaProducer

    producer = stack.enter_context(closing(KafkaProducer(**access.client_options(), batch_size=1)))
    return lambda route, data: producer.send(f"{access.prefix}-events", data, route.encode()).get(120)


def without_a_transport(jobs: int = 4, turns: int = 80) -> None:
    """Ticks follow the batches' own time here, so a busy machine joins as many as an idle one."""
    batches = [one for _, (one,) in islice(live(Cluster(SCENARIO), EVERY_S * 1e9), WARM_TURNS + turns)]
    plain, seconds, ticks = Core(Settings()), [0.0, 0.0], 0
    with TemporaryDirectory() as folder, closing(Store(Path(folder), Settings(), 2**30)) as store:
        ways = [lambda data: plain.feed(codec.decode(data)), lambda data: store.write(codec.read(data), data)]
        for turn, messages in enumerate(encoded(batches, jobs)):
            records = [data for _, data in messages]
            if turn * EVERY_S >= ticks:
                records.append(codec.encode(Tick((ticks := ticks + 1) * 10**9)))
            for way, feed in enumerate(ways):
                began = time.process_time()
                for data in records:
                    feed(data)
                seconds[way] += (time.process_time() - began) * (turn >= WARM_TURNS)
    alone, joined = (part / turns / jobs * 1e3 for part in seconds)
    print(
        f"no transport: a batch takes {alone:.2f} ms alone, and {joined:.2f} ms logged and joined", flush=True
    )


@contextmanager
def loop_rates() -> Iterator[list[tuple[float, float]]]:
    """Times the per-event loop every few seconds, in a process of its own, and at the end lists times and rates.

    A shared machine's speed changes within a minute, so the baseline must run when the daemon does.
    """
    rates: list[tuple[float, float]] = []
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    (process := context.Process(target=_time_the_loop, args=(theirs,), daemon=True)).start()
    ours.recv()
    try:
        yield rates
        ours.send("stop")
        rates += ours.recv()
    finally:
        process.kill()
        process.join()


def _time_the_loop(pipe: Connection) -> None:
    capture, rates = record(Cluster(SCENARIO), 500)[0], []
    pipe.send("ready")
    while not pipe.poll(2):
        rates.append((time.monotonic(), per_event_rate(capture)))
    pipe.send(rates)


def measure(jobs: int, turns: int, kafka: bool) -> bool:
    phases = {"while baselines are fitted": LEARNING_TURNS, "after that": turns}
    played = WARM_TURNS + LEARNING_TURNS + turns
    batches = [one for _, (one,) in islice(live(Cluster(SCENARIO), EVERY_S * 1e9), played + _SCRAPES)]
    kernels = [int(batch.events.are_kernels.sum()) for batch in batches]
    rounds = encoded([*batches, *heartbeats(batches[-1], 20)], jobs)
    nodes = -(-jobs // GPUS_A_NODE)
    with TemporaryDirectory() as folder, ExitStack() as stack:
        access = Access(stack.enter_context(Broker(Path(folder))).address) if kafka else None
        options = ["--kafka", access.brokers] if access else []
        daemon = stack.enter_context(serve_process(Path(folder, "state"), *options))
        until(lambda: call(f"{daemon.url}/readyz")[0] == 200, 240)
        process = psutil.Process(daemon.pid)
        if access:
            senders = [over_kafka(access, stack)] * nodes
        else:
            senders = [over_http(daemon.url, stack) for _ in range(nodes)]

        def cost_s(work: Callable[[], object]) -> float:
            began = sum(process.cpu_times()[:2])
            work()
            return sum(process.cpu_times()[:2]) - began

        costs_s, first = {}, WARM_TURNS
        with loop_rates() as rates:
            play(rounds[:first], senders)
            times_s = [time.monotonic()]
            for phase, count in phases.items():
                costs_s[phase] = (
                    cost_s(partial(play, rounds[first : (first := first + count)], senders)) / count / jobs
                )
                times_s.append(time.monotonic())
        until(lambda: call(f"{daemon.url}/metrics")[0] == 200)  # the first may come while the core is busy
        lag = total(daemon.url, "consumer_lag_records")

        def scrape_after(messages: Round) -> float:
            """Each job has new steps. The core may finish its part after the answer, so a pause counts too."""
            play([messages], senders)
            time.sleep(JOIN_NS / 1e9 + 2)
            scraping_s = cost_s(lambda: (call(f"{daemon.url}/metrics"), time.sleep(1)))
            return scraping_s - min(cost_s(lambda: time.sleep(1)) for _ in range(2))

        scrape_s = statistics.median(map(scrape_after, rounds[played:][:_SCRAPES]))
        heartbeat_s = cost_s(lambda: play(rounds[len(batches) :], senders)) / 20 / jobs
        until(lambda: time.sleep(1) or total(daemon.url) == jobs * sum(kernels), 240)
        lines = call(f"{daemon.url}/metrics")[2].count(b"\n")
        memory_mb = process.memory_info().rss / 1e6
    size, took_s = statistics.mean(kernels), times_s[-1] - times_s[0]
    sent_s, met = sum(phases.values()) * EVERY_S, []
    print(
        f"{'Kafka worker' if kafka else 'embedded'}, {jobs} jobs, {size:.0f} kernels a batch, {memory_mb:.0f} MB"
    )
    if took_s > 1.1 * sent_s or lag > 2 * jobs:
        print("  it fell behind, so these figures do not hold: try fewer --jobs, or an idle machine")
    print(f"  sent {sent_s:.0f} s of batches in {took_s:.0f} s, and {lag:.0f} then waited in Kafka")
    for (phase, batch_s), (begin_s, end_s) in zip(costs_s.items(), pairwise(times_s), strict=True):
        loop = statistics.harmonic_mean(rate for at_s, rate in rates if begin_s <= at_s <= end_s)
        met += [batch_s <= 0.75e-3, size / batch_s >= 4 * loop]
        print(f"  a batch, {phase}")
        print(
            f"               {batch_s * 1e3:.2f} ms ({verdict(met[-2])} 0.75): {EVERY_S / batch_s:,.0f} GPUs a core"
        )
        print(
            f"               {size / batch_s / loop:.1f} times the loop's {loop / 1e6:.2f}M ({verdict(met[-1])} 4)"
        )
    met.append(scrape_s <= 0.2)
    print(f"  a heartbeat  {heartbeat_s * 1e3:.2f} ms")
    print(f"  a scrape     {scrape_s:.2f} CPU-seconds ({verdict(met[-1])} 0.2), {lines:,} lines", flush=True)
    return all(met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument(
        "--turns", type=int, default=80, help="of 0.75 s each, that are measured once baselines are whole"
    )
    parser.add_argument("--modes", nargs="+", choices=["embedded", "kafka"], default=["embedded", "kafka"])
    asked = parser.parse_args()
    without_a_transport()
    results = [measure(asked.jobs, asked.turns, mode == "kafka") for mode in asked.modes]
    raise SystemExit(not all(results))

"""Servers: the core's speed at 150 iterations a second, stage 2 with 1,000 replicas, and memory under new sizes."""

import argparse
import time

import msgspec

from benchmarks.core import core_rate, per_event_rate, verdict
from jitterscope.collectors.simulator.feeds import live, record
from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.collectors.simulator.server import Fleet, ServerScenario
from jitterscope.events.capture import Capture
from jitterscope.processors import state
from jitterscope.processors.core import Core
from jitterscope.processors.settings import SECOND, Settings
from jitterscope.processors.stage1 import Stage1
from jitterscope.processors.stage2 import Stage2
from jitterscope.processors.summary import Summary


def speed(iterations_per_s: int = 150) -> None:
    """A busy server of 16 layers, with its clock scaled to that rate."""
    fleet = Fleet(ServerScenario(layers=16, requests_per_s=lambda _: 0.7))
    (capture,) = record(fleet, 4 * 400)
    events, scale = capture.events, len(fleet.replicas[0].busy_ns) / 400 / iterations_per_s
    start_ns = events.start_ns[0] + ((events.start_ns - events.start_ns[0]) * scale).astype(int)
    events = msgspec.structs.replace(
        events, start_ns=start_ns, duration_ns=(events.duration_ns * scale).astype(int)
    )
    captures = [Capture.of(capture.source, capture.id, events)]
    rate, loop = core_rate(captures, 8192)[0], per_event_rate(captures[0])
    print(
        f"a server at {iterations_per_s} iterations a second: {rate / 1e6:.2f}M events per CPU-second, ",
        end="",
    )
    print(f"{rate / loop:.1f} times the per-event loop; it {verdict(rate >= 1.5e6)} the target of 1.5M")


def many_replicas(replicas: int, seconds: int = 60, distinct: int = 8) -> None:
    """Stage 1 runs on a few replicas, and their summaries stand for all. One is slow, and is used once."""
    fleet = Fleet(
        ServerScenario(
            replicas=distinct, faults=(Fault("device", (0,), 0.3, 45),), requests_per_s=lambda _: 5
        )
    )
    stage1, stage2, cpu_s = Stage1(Settings()), Stage2(Settings()), 0.0
    sources = [
        msgspec.structs.replace(fleet.sources[0], host=f"pod-{pod}", replica=f"pod-{pod}", roster=1)
        for pod in range(replicas)
    ]
    for now_ns, batches in live(fleet, SECOND):
        made = [stage1.feed(batch)[0] for batch in batches]
        picks = (made[pod and 1 + pod % (distinct - 1)] for pod in range(replicas))
        messages = [
            state.dump(msgspec.structs.replace(pick, source=one))
            for pick, one in zip(picks, sources, strict=True)
        ]
        began = time.process_time()
        for message in messages:
            stage2.feed(state.load(message, Summary))
        cpu_s += time.process_time() - began
        if now_ns >= seconds * SECOND:
            break
    print(
        f"stage 2 with {replicas:,} replicas: {cpu_s / seconds:.2f} CPU-seconds a second, with decoding; ",
        end="",
    )
    print(f"it {verdict(cpu_s < seconds)} the target of 1")
    print(f"  pod-0 was slow; blamed: {[(finding.hosts, finding.cause) for finding in stage2.findings()]}")


def memory(seconds: int = 1200) -> None:
    """The prompts' lengths and the rate of requests wander for the whole run."""
    scenario = ServerScenario(
        declared=True, requests_per_s=lambda s: 1 + s % 97 / 12, prompt_tokens=lambda s: 50 + s % 131 * 12
    )
    core, sizes = Core(Settings()), []
    for now_ns, (batch,) in live(Fleet(scenario), 5 * SECOND):
        core.feed(batch)
        if now_ns % (seconds // 4 * SECOND) == 0:
            sizes.append(f"{len(state.dump(core.stage2.state)) / 1e3:.0f}")
        if now_ns >= seconds * SECOND:
            break
    print(
        f"saved stage 2 by quarter of {seconds} s: {', '.join(sizes)} kB; {len(core.stage2.findings())} findings"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicas", type=int, default=1000)
    arguments = parser.parse_args()
    speed()
    many_replicas(arguments.replicas)
    memory()

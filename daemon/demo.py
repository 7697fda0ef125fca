"""Plays a simulated job in real time into a running daemon, and tells what the daemon makes of it."""

import math
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from itertools import cycle

import msgspec

from jitterscope.collectors.simulator.cluster import Cluster
from jitterscope.collectors.simulator.feeds import last_batch, live
from jitterscope.collectors.simulator.scenario import Fault, Scenario
from jitterscope.collectors.simulator.server import Fleet, ServerScenario
from jitterscope.daemon.sending.client import Client
from jitterscope.daemon.sending.sender import Sender
from jitterscope.events.text import duration, ranks_phrase
from jitterscope.processors.finding import Finding
from jitterscope.processors.views import JobView

JOB, SERVER_JOB = "simulated-llm", "simulated-server"
_FIRST_STEP, _FAULT_STEPS, _CYCLE_STEPS, _CYCLES = 80, 800, 1200, 2000
_FAULTS = (("thermal", (5,)), ("input", ()), ("kernel", (2,)), ("network", ()), ("contention", (6, 7)))
_SERVER_FAULTS = (("host", (1,)), ("thermal", (2,)), ("kernel", ()), ("launch", (0,)))
_STATUS_EVERY_S = 5


class _Answer(msgspec.Struct):
    findings: list[Finding] = []
    jobs: list[JobView] = []


def scenario() -> Scenario:
    """A fault for most of each minute, and a recovery."""
    starts = range(_FIRST_STEP, _CYCLES * _CYCLE_STEPS, _CYCLE_STEPS)
    faults = (
        Fault(*fault, 0.25, start, start + _FAULT_STEPS) for start, fault in zip(starts, cycle(_FAULTS))
    )
    return Scenario(JOB, uuid.uuid4().hex[:8], faults=tuple(faults), start_ns=time.time_ns(), skew_ns=10**7)


def server_scenario() -> ServerScenario:
    """Three replicas whose traffic rises and falls fourfold, with a fault for half of each minute."""
    starts_s = range(20, _CYCLES * 60, 60)
    faults = (Fault(*fault, 0.3, start, start + 30) for start, fault in zip(starts_s, cycle(_SERVER_FAULTS)))
    return ServerScenario(
        *(SERVER_JOB, uuid.uuid4().hex[:8]),
        replicas=3,
        faults=tuple(faults),
        requests_per_s=lambda second: 5 + 3 * math.sin(second / 7),
        start_ns=time.time_ns(),
    )


def play(url: str, sender: Sender, go_on: Callable[[], bool], say: Callable[[str], None]) -> None:
    cluster, fleet = Cluster(scenario()), Fleet(server_scenario())
    server_faults = list(fleet.scenario.faults)
    faults, began_s, status_s = list(cluster.scenario.faults), time.monotonic(), 2.0
    states: dict[str, str] = {}

    def tell(text: str) -> None:
        say(f"{time.monotonic() - began_s:5.1f} s  {text}")

    with closing(Client(url)) as client:

        def get(path: str) -> _Answer:
            return msgspec.json.decode(client.request("GET", f"/api/v1/{path}"), type=_Answer)

        for (now_ns, trained), (_, served) in zip(live(cluster), live(fleet), strict=True):
            batches = trained + served
            time.sleep(max(began_s + now_ns / 1e9 - time.monotonic(), 0))
            for batch in batches:
                sender.send(batch)
            if not go_on():
                for batch in batches:
                    sender.send(last_batch(batch))
                sender.flush()
                return
            for job, coming, place in (
                (JOB, faults, len(cluster.ends_ns)),
                (SERVER_JOB, server_faults, now_ns / 1e9),
            ):
                if coming and place > coming[0].start:
                    fault = coming.pop(0)
                    struck = ranks_phrase(fault.ranks) if fault.ranks else "all ranks"
                    tell(f"The simulator injects a fault: {fault.cause}, on {struck} of {job}.")
            for finding in get("findings").findings:
                if finding.run in (cluster.run, fleet.run) and states.get(finding.id) != finding.state:
                    states[finding.id] = finding.state
                    tell(f"{finding.kind.upper()}, {finding.state}. {finding.summary}")
                    if finding.state == "open":
                        say(f"{'':9}Next: {finding.advice}")
            if now_ns / 1e9 >= status_s:
                status_s += _STATUS_EVERY_S
                for view in get("jobs").jobs:
                    if view.job in (JOB, SERVER_JOB) and (status := _status(view)):
                        tell(status)


def _status(job: JobView) -> str | None:
    run = job.runs[-1]
    if costs := [f"{replica.cost_ratio - 1:+z.0%}" for replica in run.replicas if replica.cost_ratio]:
        tokens = sum(replica.tokens_per_s or 0 for replica in run.replicas)
        return f"server: {tokens:,.0f} tokens a second, its replicas' cost against usual {' '.join(costs)}"
    if run.step_ns is None:
        return None
    kernels = sum(source.kernels for source in run.sources)
    lost = duration(sum(job.lost_gpu_ns.values()))
    return f"step {duration(run.step_ns)}, {kernels:,} kernels, open findings {job.open_findings}, GPU time lost {lost}"

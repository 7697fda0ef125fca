"""The core's speed, from encoded batches to findings, beside a loop that takes JSON events one by one."""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import msgspec
import numpy as np
from river import drift, stats

from jitterscope import compiled
from jitterscope.collectors.files import load
from jitterscope.collectors.simulator.cluster import Cluster
from jitterscope.collectors.simulator.feeds import record
from jitterscope.collectors.simulator.scenario import Fault, Scenario
from jitterscope.events import codec
from jitterscope.events.capture import Capture, batches
from jitterscope.events.table import NO_TIME, Events
from jitterscope.processors.core import Core
from jitterscope.processors.settings import Settings
from tests.needs import CORPUS

REAL_TRACE = CORPUS / "kineto" / "diff-control"


def verdict(met: bool) -> str:
    return "meets" if met else "MISSES"


def simulated(marks: bool) -> list[Capture]:
    faults = (Fault("thermal", (3,), 0.3, 200, 300),)
    return record(Cluster(Scenario(faults=faults, layers=64, compute_ns=80e6, marks=marks)), 400)


def tiled(path: Path, times: int = 200) -> list[Capture]:
    """A real recording laid end to end."""
    capture = load([path]).captures[0]
    events = capture.events
    span_ns, steps = (
        int(events.end_ns.max() - events.start_ns[0]),
        int(np.ptp(events.step[events.step >= 0])) + 1,
    )
    copies = [
        msgspec.structs.replace(
            events,
            start_ns=events.start_ns + copy * span_ns,
            launch_ns=np.where(events.launch_ns == NO_TIME, NO_TIME, events.launch_ns + copy * span_ns),
            step=np.where(events.step < 0, -1, events.step + copy * steps),
        )
        for copy in range(times)
    ]
    return [Capture.of(capture.source, capture.id, Events.join(copies))]


def core_rate(captures: list[Capture], size: int) -> tuple[float, float]:
    """Events per CPU-second, the best of three, and bytes an event."""
    messages = [codec.encode(batch) for batch in batches(captures, size)]
    events, seconds = sum(len(capture.events) for capture in captures), []
    for _ in range(3):
        core, began = Core(Settings()), time.process_time()
        for message in messages:
            core.feed(codec.decode(message))
        seconds.append(time.process_time() - began)
    return events / min(seconds), sum(map(len, messages)) / events


def per_event_rate(capture: Capture, most: int = 100_000) -> float:
    """Decodes each event from JSON, and updates a variance, a quantile and a drift test for its shape."""
    events = capture.events[:most]
    columns = ("name", "start_ns", "duration_ns", "stream", "grid", "block")
    rows = zip(*(getattr(events, column).tolist() for column in columns), strict=True)
    lines = [json.dumps(dict(zip(columns, (events.names[row[0]], *row[1:]), strict=True))) for row in rows]
    models = defaultdict(lambda: (stats.Var(), stats.Quantile(0.99), drift.PageHinkley()))
    began = time.process_time()
    for line in lines:
        event = json.loads(line)
        for model in models[event["name"], event["grid"], event["block"]]:
            model.update(event["duration_ns"])
    return len(lines) / (time.process_time() - began)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "traces", type=Path, nargs="*", help="marked traces to tile; by default, one of the corpus"
    )
    parser.add_argument("--batch", type=int, default=8192)
    arguments = parser.parse_args()
    jobs = {
        "simulated, marked steps": lambda: simulated(True),
        "simulated, found steps": lambda: simulated(False),
    }
    traces = arguments.traces or [REAL_TRACE] * REAL_TRACE.is_dir()
    jobs |= {f"{path.name}, tiled": lambda path=path: tiled(path) for path in traces}
    for name, make in jobs.items():
        captures = make()
        rate, size = core_rate(captures, arguments.batch)
        baseline = max(per_event_rate(captures[0]) for _ in range(3))
        with patch.object(compiled, "loops", None):
            in_numpy = core_rate(captures, arguments.batch)[0]
        print(
            f"{name}: {rate / 1e6:.2f}M events per CPU-second, {rate / baseline:.1f} times the per-event loop's "
            f"{baseline / 1e6:.2f}M; {in_numpy / 1e6:.2f}M with no compiled loops; {size:.1f} bytes each"
        )

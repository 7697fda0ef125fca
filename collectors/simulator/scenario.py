"""What a simulated job is like, and what goes wrong in it."""

import hashlib
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jitterscope.events.source import Source
from jitterscope.events.table import Floats, Ints

CAUSES = (
    "thermal", "power", "clock", "contention", "device", "kernel", "workload",
    "input", "launch", "pause", "allocator", "copy", "network", "overlap", "experts", "host",
)  # fmt: skip
"""`network` and `overlap` strike the whole job, and need two ranks or more. So does `experts`, which with no
ranks given overloads another one in each layer."""


@dataclass(frozen=True)
class Fault:
    cause: str
    """One of CAUSES, or "hang"."""
    ranks: tuple[int, ...] = ()
    """Empty strikes them all."""
    size: float = 0.3
    """Roughly the share by which a step grows. For a hang, its length in seconds."""
    start: int = 0
    stop: int = 2**62
    ramp: int = 0
    """Steps over which it grows to its size."""

    def size_at(self, step: int) -> float:
        if not self.start <= step < self.stop:
            return 0.0
        return self.size * min((step - self.start + 1) / (self.ramp + 1), 1)


def sizes(faults: Iterable[Fault], cause: str, step: int, ranks: Ints) -> Floats:
    """The summed size of one cause's faults on each of these ranks."""
    total = np.zeros(ranks.shape)
    for fault in faults:
        if fault.cause == cause:
            total += fault.size_at(step) * (np.isin(ranks, fault.ranks) if fault.ranks else 1)
    return total


@dataclass(frozen=True)
class Scenario:
    job: str = "simulated"
    run: str = "1"
    ranks: int = 8
    faults: tuple[Fault, ...] = ()
    seed: int = 0
    layers: int = 8
    compute_ns: float = 40e6
    marks: bool = True
    host_calls: bool = True
    """Whether launch times and loader and allocator ranges are recorded."""
    telemetry: bool = True
    start_ns: int = 1_750_000_000 * 10**9
    skew_ns: int = 2 * 10**9
    """Each host's clock is off by up to this."""
    # What healthy jobs do:
    warm_up: int = 0
    checkpoint_every: int = 0
    varied_lengths: bool = False
    period_ns: float = 0
    """Paces the job: a step starts no sooner than this after the last."""
    routing: Ints | None = field(default=None, compare=False)
    """Tokens by step, layer and expert, repeated as needed. Without it, routing is even."""

    @property
    def dispatches(self) -> bool:
        """Whether experts are spread over the ranks, so that each layer waits for an all-to-all."""
        return self.routing is not None or any(fault.cause == "experts" for fault in self.faults)


def source(job: str, run: str, rank: int, host: str, **more: Any) -> Source:
    gpu = f"GPU-{uuid.UUID(bytes=hashlib.sha256(str(rank).encode()).digest()[:16])}"
    return Source(job, run, rank, host, gpu, model="simulated", **more)


def training_sources(job: str, run: str, ranks: int, per_host: int) -> list[Source]:
    return [
        source(job, run, rank, f"node-{rank // per_host}", world=ranks, roster=ranks) for rank in range(ranks)
    ]

"""How telemetry finds the captures that it describes."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from jitterscope.collectors.reading.process import Process
from jitterscope.collectors.reading.skips import Losses
from jitterscope.collectors.reading.table import Table
from jitterscope.collectors.reading.timeline import Gpu, Rows, groups
from jitterscope.events.table import Events, Ints

MARGIN_NS = 5 * 10**9
"""A reading this near to a capture still describes it."""
_QUARTER_HOUR_NS = 900 * 10**9


@dataclass(eq=False)
class Target:
    """What one file holds of one process on one GPU."""

    process: Process
    index: int
    """The GPU's, or -1."""
    work: Table
    samples: list[Events] = field(default_factory=list)

    @property
    def content(self) -> str:
        return f"{self.process.content}/gpu{self.index}"

    @property
    def rank(self) -> int:
        return self.process.rank

    @property
    def gpu(self) -> Gpu:
        return self.process.about.gpus.get(self.index, Gpu())

    def distance_ns(self, time_ns: Ints) -> Ints:
        work = self.work.outline
        return np.maximum(np.maximum(work.first_start_ns - time_ns, time_ns - work.end_ns), 0)


def targets_of(process: Process) -> list[Target]:
    """One for each GPU. Work that names no GPU is on the only one that there is."""
    work, gpus = process.work, process.work.outline.gpus
    if len(gpus - {-1}) <= 1:
        return [Target(process, max(gpus), work)] if gpus else []
    targets = {index: Target(process, index, Table(work.spool)) for index in sorted(gpus)}
    for rows in work:
        for index, own in groups(rows.gpu):
            targets[index].work.add(rows[own])
    return list(targets.values())


def place(
    process: Process, targets: Sequence[Target], losses: Losses
) -> Iterator[tuple[Target | None, Rows]]:
    """The process's readings, on the kernels' clock, each with the nearest capture of its source, or None."""
    by_gpu = [
        (process.gauges[own], _owners(process, index, targets)) for index, own in groups(process.gauges.gpu)
    ]
    shift_ns = _zone_shift(process, by_gpu, losses) if by_gpu and process.about.local_time else 0
    for rows, owners in by_gpu:
        rows.set(start_ns=rows.start_ns - shift_ns)
        taken = np.zeros(len(rows), bool)
        for source in dict.fromkeys((target.rank, target.index) for target in owners):
            captures = [target for target in owners if (target.rank, target.index) == source]
            distances = np.array([target.distance_ns(rows.start_ns) for target in captures])
            near, nearest = distances.min(axis=0) <= MARGIN_NS, distances.argmin(axis=0)
            taken |= near
            for index, target in enumerate(captures):
                yield target, rows[near & (nearest == index)]
        yield None, rows[~taken]


def _owners(process: Process, index: int, targets: Sequence[Target]) -> list[Target]:
    uuid = process.about.gpus.get(index, Gpu()).uuid
    if same := [target for target in targets if uuid and target.gpu.uuid == uuid]:
        return same
    if process.rank >= 0:
        own = [target for target in targets if target.rank == process.rank]
        if index >= 0 and len(process.about.gpus) > 1:
            return [t for t in own if index == (t.rank if t.index < 0 else t.index)]
        several = len({target.index for target in own}) > 1
        return [t for t in own if index < 0 or t.index in (index, -1) or not several]
    own = [
        target
        for target in targets
        if not (uuid and target.gpu.uuid)
        and (index < 0 or index == (target.rank if target.index < 0 else target.index))
    ]
    # Each node has a GPU 0, and a reading on the wrong one would be a wrong blame.
    return own if len({(target.rank, target.index) for target in own}) == 1 else []


def _zone_shift(process: Process, by_gpu: Sequence[tuple[Rows, list[Target]]], losses: Losses) -> int:
    """How far ahead of UTC the log's clock is: this machine's zone, or UTC, or else what fits best."""

    def joined(shift_ns: int) -> int:
        return sum(
            int((t.distance_ns(rows.start_ns - shift_ns) <= MARGIN_NS).sum())
            for rows, owners in by_gpu
            for t in owners
        )

    here_ns = time.localtime(max(int(process.gauges.start_ns[0]), 0) // 10**9).tm_gmtoff * 10**9
    for shift_ns in (here_ns, 0):
        if joined(shift_ns):
            return shift_ns
    best = max(sorted(range(-48, 57), key=abs), key=lambda quarters: joined(quarters * _QUARTER_HOUR_NS))
    if best:
        losses.warn(
            process.path, f"its times have no zone; taken as UTC{best / 4:+g}, where they meet the kernels"
        )
    return best * _QUARTER_HOUR_NS

"""A simulated job as recordings, or as the batches that its agents would send."""

from collections.abc import Iterator
from itertools import count
from typing import Protocol

import msgspec
import numpy as np

from jitterscope.events.capture import Capture
from jitterscope.events.records import Batch, Heartbeat
from jitterscope.events.source import Source
from jitterscope.events.table import Events, Ints


class Simulation(Protocol):
    run: str
    names: list[str]
    sources: list[Source]
    origin_ns: Ints
    """Each rank's clock when the job began."""
    ends_ns: list[float]
    """When each step ended, since then."""

    def step(self) -> None: ...

    def drain(self) -> Iterator[Events]:
        """Each rank's events since the last time, in order of start."""

    def heartbeat(self, rank: int, now_ns: float) -> Heartbeat: ...


def record(cluster: Simulation, steps: int) -> list[Capture]:
    """A capture for each rank."""
    parts = []
    for step in range(steps):
        cluster.step()
        if step % 256 == 255 or step == steps - 1:
            parts.append(list(cluster.drain()))
    return [
        Capture.of(source, _capture_id(cluster, source.rank), Events.join(own))
        for source, own in zip(cluster.sources, zip(*parts, strict=True), strict=True)
    ]


def live(cluster: Simulation, every_ns: float = 250e6) -> Iterator[tuple[float, list[Batch]]]:
    """For ever: a time since the job began, and each rank's batch of what had finished by then."""
    pending = [Events.of(cluster.names)] * len(cluster.sources)
    positions = [0] * len(cluster.sources)
    for now_ns in count(every_ns, every_ns):
        if not cluster.ends_ns or cluster.ends_ns[-1] < now_ns:
            while not cluster.ends_ns or cluster.ends_ns[-1] < now_ns:
                cluster.step()
            pending = [Events.join(pair) for pair in zip(pending, cluster.drain(), strict=True)]
        batches = []
        for rank, (source, events) in enumerate(zip(cluster.sources, pending, strict=True)):
            time_ns = int(cluster.origin_ns[rank] + int(now_ns))
            finished = events.end_ns < time_ns
            sent, pending[rank] = events[finished], events[~finished]
            # The next step has not been played yet, and may start as soon as this rank is done.
            latest_ns = min(time_ns, int(events.end_ns.max(initial=time_ns - 10**9)))
            watermark_ns = int(pending[rank].start_ns.min(initial=latest_ns))
            first, positions[rank] = positions[rank], positions[rank] + len(sent)
            sent = msgspec.structs.replace(sent, record=np.arange(first, positions[rank])).compact()
            heartbeat = cluster.heartbeat(rank, now_ns)
            batches.append(
                Batch(
                    source, _capture_id(cluster, rank), first, positions[rank], watermark_ns, sent, heartbeat
                )
            )
        yield now_ns, batches


def last_batch(batch: Batch) -> Batch:
    """The batch that ends a source after this one."""
    return msgspec.structs.replace(
        batch, first=batch.stop, events=Events.of(), ends_capture=True, ends_source=True
    )


def _capture_id(cluster: Simulation, rank: int) -> str:
    return f"{cluster.run}/{rank}"[-256:]

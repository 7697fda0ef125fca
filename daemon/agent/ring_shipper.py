"""Sends one ring's batches to the daemon."""

import logging
import time
from collections import Counter
from dataclasses import dataclass, field

import msgspec
import numpy as np

from jitterscope.collectors.cupti.batcher import MOST_ROWS, RingBatcher
from jitterscope.collectors.cupti.ring import LOSSES, STOPS, Phase, State
from jitterscope.collectors.telemetry.sampler import Sample, Sampler
from jitterscope.daemon.sending.sender import Sender
from jitterscope.events.kinds import FAULT_GAUGES, GAUGES, Kind
from jitterscope.events.records import Batch
from jitterscope.events.table import Events

_EVERY_NS = 750_000_000
_MOST_BATCHES = 8
"""In one call of `ship`, so that one busy ring does not keep the others waiting."""
_MOST_SAMPLES = 512
_GAUGE_NAMES = (*GAUGES, *FAULT_GAUGES)
_WHY_STOPPED = {
    "other_profiler": "the job uses a profiler of its own",
    "bad_times": "CUPTI no longer gives its kernels valid times",
    "buffers_held": "CUPTI does not return its records",
    "no_cupti": "it found no libcupti",
    "refused": "CUPTI refused to start",
}
_log = logging.getLogger(__name__)


@dataclass
class Counts:
    """Since this agent started. A ring's losses count from its own start."""

    kernels: int = 0
    batches: int = 0
    dropped: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys((*LOSSES, "garbled"), 0)))
    ended: Counter[str] = field(default_factory=lambda: Counter(exited=0, killed=0, cut_short=0))
    stops: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(STOPS[1:], 0)))
    bad_rings: Counter[str] = field(
        default_factory=lambda: Counter(truncated=0, garbled=0, foreign=0, future=0, unreadable=0)
    )
    failures: Counter[str] = field(default_factory=lambda: Counter(unreachable=0, refused=0))


class RingShipper:
    def __init__(self, batcher: RingBatcher, sampler: Sampler, counts: Counts, *, log_stops: bool) -> None:
        self.batcher, self.ring = batcher, batcher.ring
        self.backlog = 0
        self.done = False
        self.stopped = ""
        self._reported_stops = {""}
        self.paused_until_ns = 0
        self._sampler, self._counts, self._log_stops = sampler, counts, log_stops
        self._lost: Counter[str] = Counter()
        self._sent_ns = self._beat_ns = 0
        sampler.watch(self.ring.capture, batcher.source.gpu)

    def close(self) -> None:
        self._sampler.unwatch(self.ring.capture)
        self.ring.close()

    def ship(self, sender: Sender, *, final: bool = False) -> bool:
        """Sends what is due, and says whether it sent anything. The ring moves on only after the answer."""
        ring, counts, now_ns = self.ring, self._counts, time.monotonic_ns()
        alive = ring.alive()  # first, so that the state of a dead ring is its last
        state = ring.state()
        ended = final or not alive or state.phase == Phase.CLOSED
        self.backlog = state.head - ring.tail
        counts.dropped.update(Counter(state.lost) - self._lost)
        self._lost |= Counter(state.lost)
        self._note_stop(state.stopped)
        plenty = min(MOST_ROWS, ring.capacity // 8 + 1)
        # No new heartbeat, no batch: a frozen collector must not seem alive.
        due = now_ns - self._sent_ns >= _EVERY_NS and bool(self.backlog or state.time_ns != self._beat_ns)
        if now_ns < self.paused_until_ns or not (ended or due or self.backlog >= plenty):
            return False

        stop, garbled, kernels, sent = ring.tail, ring.garbled, 0, 0
        samples, sampled_ns = self._sampler.waiting(ring.capture), 0
        while sent < _MOST_BATCHES and (not sent or state.head - stop >= (1 if ended or due else plenty)):
            batch, garbled = self.batcher.cut(state, stop, garbled, ended=ended)
            batch, taken = _with_samples(batch, samples, state, now_ns)
            sender.send(batch)
            if taken:
                sampled_ns, samples = samples[taken - 1].monotonic_ns, samples[taken:]
            stop, sent = batch.stop, sent + 1
            kernels += int(np.count_nonzero(batch.events.are_kernels))
        sender.flush()

        counts.kernels += kernels
        counts.batches += sent
        counts.dropped["garbled"] += garbled - ring.garbled
        self._sampler.delivered(ring.capture, sampled_ns)
        ring.release(stop, garbled)
        self.backlog, self._sent_ns, self._beat_ns = state.head - stop, now_ns, state.time_ns
        if ended and not self.backlog:
            self.done = True
            counts.ended["exited" if state.phase == Phase.CLOSED else "cut_short" if alive else "killed"] += 1
        return True

    def _note_stop(self, reason: str) -> None:
        self.stopped = reason
        if reason not in self._reported_stops:
            self._reported_stops.add(reason)
            self._counts.stops[reason] += 1
            if self._log_stops:
                source, why = self.batcher.source, _WHY_STOPPED[reason]
                _log.warning("job %s, rank %d is not traced (%s): %s", source.job, source.rank, reason, why)


def _with_samples(batch: Batch, samples: list[Sample], state: State, now_ns: int) -> tuple[Batch, int]:
    """Adds the samples that were taken by the batch's time, on the source's own clock, and says how many."""
    if not samples or not batch.heartbeat or not state.time_ns:
        return batch, 0
    time_ns = np.array([sample.monotonic_ns for sample in samples]) - now_ns + state.time_ns
    until_ns = min(batch.heartbeat.time_ns, int(time_ns[:_MOST_SAMPLES][-1]))
    if not (taken := samples[: np.searchsorted(time_ns, until_ns, "right")]):
        return batch, 0
    rows = Events.of(
        _GAUGE_NAMES,
        start_ns=time_ns[: len(taken)],
        name=[_GAUGE_NAMES.index(sample.gauge) for sample in taken],
        kind=Kind.SAMPLE,
        value=[sample.value for sample in taken],
        record=batch.stop,
    )
    return msgspec.structs.replace(batch, events=Events.join([batch.events, rows.compact()])), len(taken)

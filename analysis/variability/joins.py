"""What else ran around each kernel. Copies share no id with kernels, so the join is by GPU and time."""

from dataclasses import dataclass

import numpy as np

from jitterscope.collectors.reading.telemetry import MARGIN_NS
from jitterscope.collectors.reading.timeline import groups
from jitterscope.events.kinds import Kind
from jitterscope.events.table import NO_TIME, Events, Floats, Ints

TELEMETRY = ("sm_mhz", "mem_mhz", "temperature_c", "power_w", "processes")
_OVERLAPS = {
    "kernel_overlap": (Kind.COMPUTE, Kind.GRAPH),
    "comm_overlap": (Kind.COLLECTIVE, Kind.P2P),
    "copy_overlap": (Kind.COPY,),
}
CONTEXT = ("gap_ns", "stall_ns", "copied_bytes", "launch_delay_ns", *_OVERLAPS)


@dataclass(frozen=True)
class Surroundings:
    """What a sequence of kernels needs from the rest of its capture."""

    work: Events
    free_ns: Ints
    """For each kernel, when the GPU had finished the compute kernels that started before it."""
    readings: dict[str, tuple[Ints, Ints]]


class Context:
    def __init__(self, work: Events, events: Events) -> None:
        self._work, self._latest_end_ns = work, np.maximum.accumulate(work.end_ns)
        ends = np.where(work.are(*_OVERLAPS["kernel_overlap"]), work.end_ns, NO_TIME)
        free_ns = np.maximum.accumulate(np.append(NO_TIME, ends[:-1]))
        self._free_ns = np.where(free_ns == NO_TIME, work.start_ns[0], free_ns)
        samples = events[events.kind == Kind.SAMPLE]
        self._readings = {
            events.names[name]: (samples.start_ns[rows], samples.value[rows])
            for name, rows in groups(samples.name)
        }

    def around(self, rows: Ints, longest_ns: int) -> Surroundings:
        work, free_ns = self._work, self._free_ns[rows]
        begin_ns = min(free_ns[0], work.start_ns[rows[0]])
        end_ns = work.start_ns[rows[-1]] + longest_ns
        near = work[
            np.searchsorted(self._latest_end_ns, begin_ns) : np.searchsorted(work.start_ns, end_ns, "right")
        ]
        readings = {}
        for gauge, (time_ns, values) in self._readings.items():
            low, high = np.searchsorted(time_ns, [begin_ns - MARGIN_NS, end_ns + MARGIN_NS])
            readings[gauge] = time_ns[low:high], values[low:high]
        within = near.end_ns >= begin_ns
        return Surroundings(near if within.all() else near[within], free_ns, readings)


def join(kernels: Events, usual_ns: Floats, around: Surroundings) -> dict[str, Floats]:
    start_ns, work = kernels.start_ns, around.work
    free_ns = np.minimum(around.free_ns, start_ns)
    copies = work[work.kind == Kind.COPY]
    order = np.argsort(copies.end_ns, kind="stable")
    moved = np.append(0, np.cumsum(copies.value[order]))
    before, by_start = (moved[np.searchsorted(copies.end_ns[order], t, "right")] for t in (free_ns, start_ns))
    launched = kernels.launch_ns != NO_TIME
    found = {
        "gap_ns": start_ns - free_ns,
        "stall_ns": np.minimum(_busy_ns(copies, free_ns, start_ns), start_ns - free_ns),
        "copied_bytes": np.maximum(by_start - before, 0),
        "launch_delay_ns": np.where(launched, np.maximum(start_ns - kernels.launch_ns, 0), np.nan),
    }
    # Use the usual duration: with its own, a slow kernel would overlap more work just by being slow.
    window_ns = np.maximum(usual_ns, 1).astype(np.int64)
    end_ns = start_ns + window_ns
    for column, kinds in _OVERLAPS.items():
        others = work[work.are(*kinds)]
        busy_ns = _busy_ns(others, start_ns, end_ns)
        for stream, own in groups(kernels.stream):
            busy_ns[own] -= _busy_ns(others[others.stream == stream], start_ns[own], end_ns[own])
        found[column] = busy_ns / window_ns
    for gauge in TELEMETRY:
        found[gauge] = _nearest(*around.readings.get(gauge, (start_ns[:0], start_ns[:0])), start_ns)
    return {column: np.asarray(values, float) for column, values in found.items()}


def _busy_ns(work: Events, begin_ns: Ints, end_ns: Ints) -> Ints:
    """The work's time within each interval, summed. Sums may wrap around; their differences are exact."""
    total = np.zeros(len(begin_ns), np.int64)
    for sign, edges in ((1, work.start_ns), (-1, np.sort(work.end_ns))) if len(work) else ():
        sums = np.append(0, np.cumsum(edges))
        for side, time_ns in ((sign, end_ns), (-sign, begin_ns)):
            passed = np.searchsorted(edges, time_ns)
            total += side * (passed * time_ns - sums[passed])
    return total


def _nearest(time_ns: Ints, values: Ints, at_ns: Ints) -> Floats:
    if not len(time_ns):
        return np.full(len(at_ns), np.nan)
    index = np.searchsorted(time_ns[:-1] + np.diff(time_ns) // 2, at_ns)
    return np.where(np.abs(time_ns[index] - at_ns) <= MARGIN_NS, values[index], np.nan)

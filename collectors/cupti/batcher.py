"""Cuts a ring's rows into batches."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from jitterscope.collectors.cupti.identity import source_of
from jitterscope.collectors.cupti.ring import STOPS, RawRows, Ring, RowType, State, intact
from jitterscope.collectors.reading.demangle import LONGEST, demangle
from jitterscope.events.kinds import COMM_PATTERNS, Kind, gpu_kind, host_kind
from jitterscope.events.records import Batch, Heartbeat, Operation
from jitterscope.events.source import MAX_LABEL_CHARS
from jitterscope.events.table import MAX_DURATION_NS, MAX_TIME_NS, NO_TIME, Events, Ints, Mask, pack_dims

MOST_ROWS = 8192
_MOST_NAME_BYTES = 300_000
"""With MOST_ROWS rows of at most 72 bytes, a batch is under Kafka's limit even if nothing compresses."""


class Cut(NamedTuple):
    batch: Batch
    garbled: int
    """How many rows of the ring, up to the batch's end, could not be read."""


class RingBatcher:
    """A row needs no other to be understood, so a new RingBatcher can take up a ring anywhere."""

    def __init__(self, ring: Ring, host: str, comm_patterns: Sequence[str] = COMM_PATTERNS) -> None:
        gpu, model, variables = ring.about()
        self.ring = ring
        self.source = source_of(
            variables,
            host=host,
            device=ring.device,
            gpu=gpu,
            model=model,
            visible_gpus=ring.visible_gpus(),
            ring_version=ring.version,
        )
        if ring.apart:
            run = f"{self.source.run[:200]}+{ring.capture[:8]}"
            self.source = msgspec.structs.replace(self.source, run=run, world=0, roster=0)
        self._comm_patterns = comm_patterns
        self._names: list[str] = []
        self._names_bytes = 0
        self._kinds = np.zeros((0, RowType.HEARTBEAT), np.uint8)  # by name and type

    def cut(self, state: State, first: int, garbled: int, *, ended: bool) -> Cut:
        """The next batch from `first` on, given how many rows before it were garbled."""
        self._learn_names(state.names_bytes)
        size = min(state.head - first, MOST_ROWS)
        while True:
            rows = self.ring.rows(first, first + size)
            valid = self._valid(rows, first)
            beats = valid & (rows["type"] == RowType.HEARTBEAT)
            events = self._events(rows, valid & ~beats, first).compact()
            if size <= 1 or sum(len(name.encode()) + 3 for name in events.names) <= _MOST_NAME_BYTES:
                break
            size //= 2
        garbled += size - int(np.count_nonzero(valid))
        stop, last = first + size, first + size == state.head
        if last:
            told = state.watermark_ns, state.time_ns, state.outstanding_ns, sum(state.lost.values())
            stopped = state.stopped
        elif beats.any():
            beat = rows[beats][-1]
            told, stopped = beat.item()[:4], STOPS[beat["grid_x"]]
        else:
            told, stopped = (0, 0, 0, 0), ""
        watermark_ns, time_ns, outstanding_ns, lost = told
        done = ended and last
        is_current = last and not (done or stopped)
        heartbeat = Heartbeat(
            time_ns,
            0 if done or stopped else outstanding_ns,
            min(lost + garbled, MAX_TIME_NS),
            stopped,
            self._unfinished(state) if is_current else None,
            *(self._position(state) if is_current else ("", "", -1)),
        )
        batch = Batch(
            self.source,
            self.ring.capture,
            first,
            stop,
            watermark_ns or NO_TIME,
            events,
            heartbeat if time_ns or done else None,
            ends_capture=done,
            ends_source=done,
        )
        return Cut(batch, garbled)

    def _unfinished(self, state: State) -> tuple[Operation, ...] | None:
        """None unless every one can be read, as a list with one missing would mislead."""
        if state.unfinished is None:
            return None
        operations = []
        for number, *names in state.unfinished:
            if number > MAX_TIME_NS or not all(0 < name < len(self._names) for name in names):
                return None
            communicator, function = (self._names[name][:MAX_LABEL_CHARS] for name in names)
            operations.append(Operation(communicator, function, number))
        return tuple(operations)

    def _position(self, state: State) -> tuple[str, str, int]:
        *names, step = state.position
        if max(names) >= len(self._names) or step > 2**31:
            return "", "", -1
        running, last = (self._names[name][:MAX_LABEL_CHARS] if name else "" for name in names)
        return running, last, step - 1

    def _learn_names(self, names_bytes: int) -> None:
        if names_bytes <= self._names_bytes or len(self._names) >= 2**16:
            return
        names = demangle([name[:LONGEST] for name in self.ring.names(self._names_bytes, names_bytes)])
        kinds = np.zeros((len(names), RowType.HEARTBEAT), np.uint8)
        kinds[:, RowType.KERNEL] = [gpu_kind(name, self._comm_patterns) for name in names]
        kinds[kinds == Kind.COPY] = Kind.COMPUTE  # a kernel is one, whatever it is called
        kinds[:, RowType.COPY], kinds[:, RowType.GRAPH] = Kind.COPY, Kind.GRAPH
        kinds[:, RowType.RANGE] = [host_kind(name) for name in names]
        self._kinds = np.concatenate([self._kinds, kinds])
        self._names, self._names_bytes = self._names + names, names_bytes

    def _valid(self, rows: RawRows, first: int) -> Mask:
        """The daemon refuses a whole batch for one impossible row, so a right checksum is not enough."""
        # As unsigned numbers, negative ones are too large.
        start_ns, end_ns, launch_ns, size = rows.view("<u8").reshape(-1, rows.itemsize // 8)[:, :4].T.copy()
        kind = rows["type"].copy()
        within = np.maximum(np.maximum(start_ns, end_ns), np.maximum(launch_ns, size))
        event = (
            (kind >= RowType.KERNEL)
            & (kind < RowType.HEARTBEAT)
            & (end_ns - start_ns <= MAX_DURATION_NS)
            & (np.maximum(rows["name"], rows["operator"]).astype(np.int32) < len(self._names))
        )
        if "tokens" in (rows.dtype.names or ()):
            event &= (np.maximum(rows["tokens"], rows["prefill"]) <= 2**31) & (
                rows["communicator"].astype(np.int32) < len(self._names)
            )
        valid: Mask = (
            intact(rows, first)
            & (within < MAX_TIME_NS - MAX_DURATION_NS)
            & (event | ((kind == RowType.HEARTBEAT) & (rows["grid_x"] < len(STOPS))))
        )
        return valid

    def _events(self, rows: RawRows, wanted: Mask, first: int) -> Events:
        places = np.flatnonzero(wanted)
        rows = rows.take(places)
        start_ns, launch_ns, operator = rows["start_ns"].copy(), rows["launch_ns"], rows["operator"]
        name = rows["name"].astype(np.int32)
        sampled = (rows["type"] == RowType.RANGE) & (rows["bytes"] > 0)  # see jitterscope_sample
        return Events.of(
            self._names,
            start_ns=start_ns,
            duration_ns=rows["end_ns"] - start_ns,
            name=name,
            kind=np.where(sampled, np.uint8(Kind.SAMPLE), self._kinds[name, rows["type"]]),
            stream=np.maximum(rows["stream"], -1),
            grid=pack_dims(rows["grid_x"], rows["grid_y"], rows["grid_z"]),
            block=pack_dims(rows["block_x"], rows["block_y"], rows["block_z"]),
            step=np.maximum(rows["step"], -1),
            launch_ns=np.where(launch_ns, launch_ns, NO_TIME),
            operator=np.where(operator, operator.astype(np.int32), -1),
            value=rows["bytes"] - sampled,
            record=first + places,
            **_optional_columns(rows),
        )


def _optional_columns(rows: RawRows) -> dict[str, Ints]:
    if "tokens" not in (rows.dtype.names or ()):
        return {}
    communicator = rows["communicator"].astype(np.int64)
    return {
        "tokens": rows["tokens"].astype(np.int64) - 1,
        "prefill": rows["prefill"].astype(np.int64) - 1,
        "context": (rows["context_high"].astype(np.int64) << 32 | rows["context_low"]) - 1,
        "communicator": np.where(communicator, communicator, -1),
    }

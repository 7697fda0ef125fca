"""What a Chrome trace holds besides whole ranges: counters, and ranges given by their two ends."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from jitterscope.collectors.reading.chrome import Event, ids, starts_ns
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.jsonstream import BROKEN
from jitterscope.collectors.reading.stacks import CallStacks
from jitterscope.collectors.reading.timeline import Category, Names, Rows

_MEMORY_TOTALS = {"Total Allocated": "allocated_bytes", "Total Reserved": "reserved_bytes"}
_COUNTER = ("start_ns", "name", "value", "gpu", "operator")
_ARGS = msgspec.json.Decoder(dict[str, Any])


class Extras:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._ends: list[tuple[int, int, int | None]] = []
        self._of_kernels: list[Rows] = []

    def add(self, events: Sequence[Event]) -> list[Rows]:
        """Returns the rows that need no later event."""
        wanted = [
            event
            for event in events
            if (event.ph in ("B", "E", "C") or event.name == "[memory]" or event.cat == "cuda_profiler_range")
            and event.ts is not None
        ]
        if not wanted:
            return []
        counters = []
        times, threads = starts_ns(wanted).tolist(), ids([event.tid for event in wanted]).tolist()
        for event, time_ns, thread in zip(wanted, times, threads, strict=True):
            if event.ph in ("B", "E"):
                self._ends.append(
                    (time_ns, thread, self._names.code(event.name or "") if event.ph == "B" else None)
                )
            else:
                counters += self._counters(event, time_ns)
        rows = Rows.of_tuples(_COUNTER, counters)
        rows.set(category=Category.COUNTER)
        if (rows.operator >= 0).any():
            self._of_kernels.append(rows[rows.operator >= 0])
        return [rows[rows.operator < 0]]

    def _counters(self, event: Event, time_ns: int) -> list[tuple[int, int, float, int, int]]:
        try:
            args = _ARGS.decode(event.args)
        except BROKEN:
            return []
        values = {key: float(v) for key, v in args.items() if type(v) in (int, float) and abs(v) < 1e300}
        gpu, kernel = -1, -1
        if event.name == "[memory]":
            gpu = int(min(max(values.get("Device Id", -1), -1), 2**20))
            values = {name: values[key] for key, name in _MEMORY_TOTALS.items() if key in values}
        elif event.ph == "C":
            values = {
                f"{event.name} {key}" if len(values) > 1 else str(event.name): v for key, v in values.items()
            }
        else:
            kernel = self._names.code(event.name or "")
        return [(time_ns, self._names.code(name), v, gpu, kernel) for name, v in values.items()]

    def tables(self, others: Iterable[Rows], file: TraceFile) -> Iterator[Rows]:
        stacks = CallStacks()
        for time_ns, thread, name in sorted(self._ends, key=lambda end: end[0]):
            if name is None:
                stacks.leave(thread, time_ns)
            else:
                stacks.enter(thread, time_ns, name)
        file.skip("unmatched", stacks.unmatched)
        if len(counters := Rows.join(self._of_kernels)):
            self._tie_to_launches(counters, others)
        return iter([stacks.rows(), counters])

    def _tie_to_launches(self, counters: Rows, others: Iterable[Rows]) -> None:
        """CUPTI's counters carry no id, but there is one set for each launch, in the same order."""
        launches = np.array(["LaunchKernel" in name for name in self._names.texts()])
        calls = Rows.join(
            [rows[(rows.category == Category.RUNTIME) & launches[rows.name]] for rows in others]
        )
        times, places = np.unique(counters.start_ns, return_inverse=True)
        if len(times) == len(calls):
            counters.set(correlation=calls.correlation[np.argsort(calls.start_ns)][places])

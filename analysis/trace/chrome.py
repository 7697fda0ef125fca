"""Writes events as Chrome JSON, for Perfetto: a process for each rank's host, and one for each GPU."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import msgspec
import pandas as pd

from jitterscope.analysis.trace.building import LAUNCHER_COLUMNS, Piece, as_piece
from jitterscope.analysis.trace.events import GPU_WORK, NESTED
from jitterscope.collectors.reading import manifest
from jitterscope.collectors.reading.timeline import COLUMNS
from jitterscope.processors.finding import Finding

_Event = dict[str, Any]
_CATS = {category.name.lower(): cat for category, cat in manifest.CHROME_CATS.items()}
_UNSET = {column: COLUMNS[column][1] for column in ("thread", *manifest.SMALL_ARGS, *manifest.WIDE_ARGS)}
_BATCH = 10_000


class Writer:
    def __init__(
        self, events: pd.DataFrame, captures: Sequence[manifest.About], pieces: Iterable[Piece] | None = None
    ) -> None:
        """If the events come in `pieces`, `events` has only their spans."""
        self._events, self._captures, self._pieces = events, captures, pieces or [as_piece(events)]
        self._origin_ns = int(events["start_ns"].min()) if len(events) else 0
        places = events[["capture", "gpu"]].drop_duplicates().sort_values(["capture", "gpu"])
        self._pids = {
            (int(capture), int(gpu)): pid for pid, (capture, gpu) in enumerate(places.to_numpy(), 1)
        }
        self._tracks: dict[tuple[int, str], int] = {}
        self._lanes: dict[tuple[int, str], list[int]] = {}

    def write(self, out: BinaryIO, *overlays: Iterable[_Event]) -> None:
        about = manifest.Manifest(manifest.VERSION, self._captures, list(self._pids), self._origin_ns)
        head = {manifest.KEY: about, "displayTimeUnit": "ns", "baseTimeNanoseconds": self._origin_ns}
        out.write(msgspec.json.encode(head)[:-1] + b',"traceEvents":[')
        own = (event for piece in self._pieces for event in self._own(piece))
        lines, comma = map(msgspec.json.encode, itertools.chain(own, *overlays, self._titles())), b"\n"
        while batch := list(itertools.islice(lines, _BATCH)):
            out.write(comma + b",\n".join(batch))
            comma = b",\n"
        out.write(b"\n]}\n")

    def findings(self, findings: Sequence[Finding]) -> Iterator[_Event]:
        """A range from each one's onset, on the ranks that it blames, or on all."""
        spans = (
            self._events.groupby(["capture", "rank"]).agg({"start_ns": "min", "end_ns": "max"}).reset_index()
        )
        for finding in findings:
            for capture, rank, first_ns, last_ns in spans.to_numpy().tolist():
                start_ns, end_ns = max(finding.start_ns, first_ns), min(finding.end_ns or last_ns, last_ns)
                if start_ns <= end_ns and rank >= 0 and rank in (finding.ranks or [rank]):
                    name = f"{finding.kind} ({finding.cause}): {finding.summary}"
                    event = self._range(self._first_pid(capture), "findings", name, start_ns, end_ns)
                    yield event | {"cat": "finding", "args": msgspec.to_builtins(finding)}

    def path(self, pieces: pd.DataFrame) -> Iterator[_Event]:
        recorded = pieces.query("event >= 0")
        for label, name, start_ns, duration_ns in _tuples(
            recorded, "event", "name", "start_ns", "duration_ns"
        ):
            pid = self._first_pid(self._events["capture"][label])
            event = self._range(pid, "critical path", name, start_ns, start_ns + duration_ns)
            yield event | {"cat": "critical_path"}

    def series(self, table: pd.DataFrame, title: str, key: str, column: str) -> Iterator[_Event]:
        pids = {(self._captures[capture].rank, gpu): pid for (capture, gpu), pid in self._pids.items()}
        for rank, gpu, which, time_ns, value in _tuples(table, "rank", "gpu", key, "time_ns", column):
            place = {"pid": pids[rank, gpu], "tid": 0, "ts": _micros(time_ns - self._origin_ns)}
            yield {"ph": "C", "cat": "derived", "name": f"{title} {which}", **place, "args": {"value": value}}

    def _first_pid(self, capture: int) -> int:
        return next(pid for (own, _), pid in self._pids.items() if own == capture)

    def _own(self, piece: Piece) -> Iterator[_Event]:
        events, calls = piece
        launches = dict(zip(calls.index.tolist(), _tuples(calls, *LAUNCHER_COLUMNS), strict=True))
        columns = list(events.columns)
        for label, values in zip(events.index.tolist(), _tuples(events, *columns), strict=True):
            row = dict(zip(columns, values, strict=True))
            yield (event := self._event(row))
            if row["category"] in GPU_WORK and row["launcher"] in launches:
                gpu, thread, start_ns = launches[row["launcher"]]
                pid, arrow = self._pids[row["capture"], gpu], {"cat": "ac2g", "name": "launch", "id": label}
                ts = _micros(start_ns - self._origin_ns)
                yield {"ph": "s", **arrow, "pid": pid, "tid": self._track(pid, f"thread {thread}"), "ts": ts}
                yield {"ph": "f", **arrow, **{key: event[key] for key in ("pid", "tid", "ts")}, "bp": "e"}

    def _event(self, row: dict[str, Any]) -> _Event:
        category, pid, start_ns = row["category"], self._pids[row["capture"], row["gpu"]], row["start_ns"]
        args = {column: row[column] for column, unset in _UNSET.items() if row[column] != unset}
        args |= {
            column: row[column] for column in ("operator", "communicator") if isinstance(row[column], str)
        }
        event = {"ph": "X", "cat": _CATS.get(category, category), "name": row["name"], "pid": pid}
        event |= {"tid": 0, "ts": _micros(start_ns - self._origin_ns), "args": args}
        if category in (*GPU_WORK, "sync"):
            for shape in ("grid", "block"):
                if isinstance(row[shape], str):
                    args[shape] = [*map(int, row[shape].split("x"))]
            if category == "comm":
                args["comm"] = True
            if row["launch_ns"] is not pd.NA:
                args["launch_delay_ns"] = start_ns - int(row["launch_ns"])
            stream = f"stream {row['stream']}" if row["stream"] >= 0 else "GPU"
            title = "waits" if category == "sync" else stream
            return event | self._range(pid, title, row["name"], start_ns, row["end_ns"])
        if category in ("counter", "gauge") and "operator" not in args:  # Perfetto would plot every argument
            return event | {"ph": "C", "tid": row["thread"], "args": {"value": row["value"]}}
        event["tid"] = self._track(pid, f"thread {row['thread']}")
        if category in NESTED:
            return event | {"dur": _micros(row["duration_ns"])}
        args |= {"value": row["value"]} if category == "counter" else {}
        return event | {"ph": "i", "s": "t"}

    def _range(self, pid: int, title: str, name: str, start_ns: int, end_ns: int) -> _Event:
        """On the first track of that title that is free: Perfetto drops ranges that overlap without nesting."""
        ends = self._lanes.setdefault((pid, title), [])
        lane = next((index for index, end in enumerate(ends[:64]) if end <= start_ns), min(len(ends), 64))
        ends[lane : lane + 1] = [end_ns]
        tid = self._track(pid, f"{title} ({lane + 1})" if lane else title)
        times = {"ts": _micros(start_ns - self._origin_ns), "dur": _micros(end_ns - start_ns)}
        return {"ph": "X", "name": name, "pid": pid, "tid": tid, **times}

    def _track(self, pid: int, title: str) -> int:
        # Perfetto takes a thread whose id is a process's for that process's main thread.
        return self._tracks.setdefault((pid, title), len(self._pids) + 1 + len(self._tracks))

    def _titles(self) -> Iterator[_Event]:
        for (capture, gpu), pid in self._pids.items():
            rank = self._captures[capture].rank
            title = ("telemetry" if rank is None else f"rank {rank}") + (f" GPU {gpu}" if gpu >= 0 else "")
            yield {"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": {"name": title}}
            yield {"ph": "M", "name": "process_sort_index", "pid": pid, "tid": 0, "args": {"sort_index": pid}}
        for (pid, title), tid in self._tracks.items():
            yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": title}}


def _tuples(table: pd.DataFrame, *columns: str) -> Iterator[tuple[Any, ...]]:
    for begin in range(0, len(table), _BATCH):
        yield from zip(
            *(table[column].iloc[begin : begin + _BATCH].tolist() for column in columns), strict=True
        )


def _micros(ns: int) -> msgspec.Raw:
    return msgspec.Raw(b"%d.%03d" % divmod(ns, 1000))

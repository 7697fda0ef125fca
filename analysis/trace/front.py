"""`read` and `Trace`. The work is done in the modules beside this one."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from jitterscope.analysis.output import replacing
from jitterscope.analysis.text import counted
from jitterscope.analysis.trace import (
    chrome,
    critical,
    events,
    gpu,
    launches,
    messages,
    operators,
    parquet,
    patterns,
    plots,
    profiles,
    runs,
)
from jitterscope.analysis.trace.building import build
from jitterscope.analysis.trace.conversion import findings_in
from jitterscope.analysis.trace.events import View
from jitterscope.collectors.reading.gather import Progress, gather
from jitterscope.collectors.reading.manifest import About
from jitterscope.events.kinds import COMM_PATTERNS
from jitterscope.events.text import ranks_phrase
from jitterscope.processors.finding import Finding

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class _Origin:
    paths: Sequence[Path]
    comm_patterns: Sequence[str]
    captures: Sequence[About]
    skipped: dict[str, int]
    warnings: list[str]


def read(*paths: AnyPath | Iterable[AnyPath], comm: Sequence[str] = ()) -> "Trace":
    """Reads files and folders, in any of the formats, as one job.

    `comm` has further regular expressions for the names of kernels that communicate.
    """
    each = [one for path in paths for one in ([path] if isinstance(path, str | os.PathLike) else path)]
    trace = open_trace(
        [Path(path).expanduser() for path in each],
        (*COMM_PATTERNS, *([comm] if isinstance(comm, str) else comm)),
    )
    for line in trace.warnings:
        warnings.warn(line, stacklevel=2)
    return trace


def open_trace(
    paths: Sequence[Path], comm_patterns: Sequence[str], progress: Progress | None = None
) -> "Trace":
    outcome = gather(paths, comm_patterns, detail=True, progress=progress)
    table, captures = build(outcome)
    losses = outcome.losses
    return Trace(
        View(table, table), _Origin(paths, comm_patterns, captures, dict(losses.skipped), losses.warnings)
    )


class Trace:
    """The events of one job, from `jitterscope.read`. docs/trace.md describes the columns and the methods."""

    def __init__(self, view: View, origin: _Origin) -> None:
        self._view, self._origin = view, origin

    def __repr__(self) -> str:
        where = f" on {ranks_phrase(self.ranks)}" if self.ranks else ""
        return f"<Trace of {counted(len(self.events), 'event')}{where}>"

    @property
    def events(self) -> pd.DataFrame:
        """A row for each call, kernel, copy, message and reading."""
        return self._view.events

    @property
    def ranks(self) -> list[int]:
        return sorted(int(rank) for rank in self.events["rank"].unique() if rank >= 0)

    @property
    def skipped(self) -> dict[str, int]:
        """How many records or files could not be read, by reason."""
        return self._origin.skipped

    @property
    def warnings(self) -> list[str]:
        return self._origin.warnings

    def filter(self, where: "str | pd.Series[bool] | None" = None, /, **values: Any) -> "Trace":
        """The events that fit a pandas query or a mask, and have these values (or one of a list) in columns."""
        kept = self.events
        if where is not None:
            kept = kept.query(where, level=1) if isinstance(where, str) else kept[where]
        for column, value in values.items():
            if column not in kept:
                raise ValueError(f"events have no column {column!r}; they have {', '.join(kept.columns)}")
            kept = kept[kept[column].isin(value if pd.api.types.is_list_like(value) else [value])]
        return Trace(View(kept, self._view.whole), self._origin)

    def slice(self, start_ns: int | None = None, end_ns: int | None = None) -> "Trace":
        """The events from one time up to another, cut to fit."""
        return Trace(events.between(self._view, start_ns, end_ns), self._origin)

    def flat_profile(self, *, by_rank: bool = False) -> pd.DataFrame:
        """By name: count, inclusive and exclusive time, summed over ranks."""
        return profiles.flat_profile(self._view, by_rank)

    def time_profile(self, bins: int = 50) -> pd.DataFrame:
        """Exclusive time, with spans of time down and names across."""
        return profiles.time_profile(self._view, bins)

    def call_tree(self) -> pd.DataFrame:
        """The calling-context tree, depth first, with GPU work under the call that launched it."""
        return profiles.call_tree(self._view)

    def load_imbalance(self, top: int = 3) -> pd.DataFrame:
        """By name: the largest exclusive time of a rank over the mean, and the ranks with the most."""
        return profiles.load_imbalance(self._view, top)

    def idle_time(self, names: str | Sequence[str] = "Idle") -> "pd.Series[int]":
        """By rank: the time in calls of these names. For GPUs see `temporal_breakdown`."""
        return profiles.idle_time(self._view, [names] if isinstance(names, str) else names)

    def counter_by_call(self, counter: str) -> pd.DataFrame:
        """For each call: how much a cumulative counter grew, with and without the calls in it."""
        return profiles.counter_by_call(self._view, counter)

    def repeats(self, first: str | None = None) -> pd.DataFrame:
        """The turns of each rank's main loop, found from the order of names, or begun by the name given."""
        return patterns.repeats(self._view, first)

    def comm_matrix(self, unit: messages.Unit = "bytes") -> pd.DataFrame:
        """Bytes or messages, with senders down and receivers across."""
        return messages.comm_matrix(self._view, unit)

    def comm_by_rank(self) -> pd.DataFrame:
        """What each rank sent and was sent, and the bytes of its communication kernels."""
        return messages.comm_by_rank(self._view)

    def message_histogram(self, bins: int = 20) -> pd.DataFrame:
        """How many messages and communication kernels there are of each size."""
        return messages.message_histogram(self._view, bins)

    def comm_over_time(self, bins: int = 50) -> pd.DataFrame:
        """The bytes and the messages sent in each span of time."""
        return messages.comm_over_time(self._view, bins)

    def temporal_breakdown(self) -> pd.DataFrame:
        """By GPU: its span, split into compute, exposed communication, exposed copies and idle time."""
        return gpu.temporal_breakdown(self._view)

    def comm_overlap(self) -> pd.DataFrame:
        """By GPU: its communication time, and the share that is hidden behind compute."""
        return gpu.comm_overlap(self._view)

    def idle_breakdown(self, kernel_wait_ns: int = 30_000) -> pd.DataFrame:
        """By stream: gaps before work that was not yet launched, other gaps under the limit, and the rest."""
        return gpu.idle_breakdown(self._view, kernel_wait_ns)

    def kernel_breakdown(self, by: str | list[str] = "name") -> pd.DataFrame:
        """GPU time by any columns of `events`, such as "category" or ["rank", "name"]."""
        return gpu.totals(self._view.of(*events.GPU_WORK), by)

    def steps(self) -> pd.DataFrame:
        """By rank and marked step: its time on the GPU, up to the next step's first work, and its work."""
        return gpu.steps(self._view)

    def copy_bandwidth(self) -> pd.DataFrame:
        """The GB/s of each kind of copy, with a row for each time that it changes."""
        return gpu.copy_bandwidth(self._view)

    def copy_summary(self) -> pd.DataFrame:
        """By GPU and kind of copy: bytes, time and GB/s."""
        return gpu.copy_summary(self._view)

    def launch_stats(self) -> pd.DataFrame:
        """For each launch: the call's time, the GPU's time, and the delay between them."""
        return launches.launch_stats(self._view)

    def queue_length(self) -> pd.DataFrame:
        """How much work is launched and not begun on each stream, with a row for each change."""
        return launches.queue_length(self._view)

    def queue_summary(self) -> pd.DataFrame:
        """By stream: statistics of `queue_length`."""
        return launches.queue_summary(self._view)

    def full_queue_time(self, limit: int = 1024) -> "pd.Series[int]":
        """By rank: the host's time in launches that found a queue at its limit."""
        return launches.full_queue_time(self._view, limit)

    def kernels(self) -> pd.DataFrame:
        """All GPU work, with the innermost operator and the innermost marked range around its launch."""
        return operators.kernels(self._view)

    def kernels_by_operator(self, *, by_name: bool = False) -> pd.DataFrame:
        """GPU time by the operator that launched it."""
        return gpu.totals(self.kernels(), ["operator", "name"] if by_name else "operator")

    def kernels_by_range(self, *, by_name: bool = False) -> pd.DataFrame:
        """GPU time by the marked range that launched it."""
        return gpu.totals(self.kernels(), ["range", "name"] if by_name else "range")

    def kernel_sequences(self, operator: str, min_length: int = 2) -> pd.DataFrame:
        """The runs of kernels under operators whose name holds this text, commonest first."""
        return operators.kernel_sequences(self._view, operator, min_length)

    def kernel_counters(self) -> pd.DataFrame:
        """CUPTI's performance counters for each kernel, with its operator."""
        return operators.kernel_counters(self._view)

    def critical_path(self) -> pd.DataFrame:
        """The pieces of events, and the gaps, that set the trace's length, across all its ranks."""
        return critical.critical_path(self.events, self._origin.captures)

    def findings(self) -> list[Finding]:
        """What `jitterscope analyze` finds in the files, whatever has been filtered out since."""
        has_kernels = self._view.whole["category"].isin([*events.KERNELS, "graph"]).any()
        return findings_in(self._origin.paths, self._origin.comm_patterns) if has_kernels else []

    def diff(self, new: "Trace") -> pd.DataFrame:
        """By name: how the count and the time changed from this trace to the new one."""
        return runs.diff(self.flat_profile(), new.flat_profile())

    @staticmethod
    def side_by_side(
        traces: "Mapping[Any, Trace] | Sequence[Trace]", column: str = "exclusive_ns"
    ) -> pd.DataFrame:
        """A column of `flat_profile`, with runs down and names across."""
        named = traces if isinstance(traces, Mapping) else dict(enumerate(traces))
        return runs.side_by_side({run: trace.flat_profile() for run, trace in named.items()}, column)

    def plot_timeline(self, ax: "Axes | None" = None) -> "Axes":
        return plots.timeline(self.events, ax)

    def plot_flat_profile(self, top: int = 15, ax: "Axes | None" = None) -> "Axes":
        return plots.bars(self.flat_profile()["exclusive_ns"].head(top), "exclusive time", ax)

    def plot_time_profile(self, bins: int = 50, ax: "Axes | None" = None) -> "Axes":
        return plots.over_time(self.time_profile(bins), "exclusive time", ax)

    def plot_comm_matrix(self, unit: messages.Unit = "bytes", ax: "Axes | None" = None) -> "Axes":
        return plots.matrix(self.comm_matrix(unit), unit, ax)

    def plot_comm_over_time(self, bins: int = 50, ax: "Axes | None" = None) -> "Axes":
        return plots.over_time(self.comm_over_time(bins)[["bytes"]], "bytes sent", ax)

    def plot_message_histogram(self, bins: int = 20, ax: "Axes | None" = None) -> "Axes":
        return plots.histogram(self.message_histogram(bins), ax)

    def plot_diff(
        self, new: "Trace", top: int = 15, *, counts: bool = False, ax: "Axes | None" = None
    ) -> "Axes":
        changes = self.diff(new)["change_count" if counts else "change_ns"].sort_values(
            key=abs, ascending=False
        )
        return plots.bars(changes.head(top), f"change in {'count' if counts else 'time'}", ax)

    def to_parquet(self, path: AnyPath) -> None:
        """Writes the events, for `read` or any other tool."""
        with replacing(Path(path)) as out:
            parquet.write([self._view.standalone()], self._origin.captures, out)

    def to_chrome(
        self,
        path: AnyPath,
        *,
        findings: Sequence[Finding] = (),
        critical_path: bool = False,
        counters: bool = False,
    ) -> None:
        """Writes Chrome JSON for Perfetto, zipped if the name ends in .gz.

        It can also show findings, the critical path, and the counters of queue length and copy bandwidth.
        """
        writer = chrome.Writer(self._view.standalone(), self._origin.captures)
        overlays = [writer.findings(findings)]
        if critical_path:
            overlays.append(writer.path(self.critical_path()))
        if counters:
            overlays.append(writer.series(self.queue_length(), "queue of stream", "stream", "length"))
            overlays.append(writer.series(self.copy_bandwidth(), "GB/s of", "name", "gb_per_s"))
        with replacing(Path(path)) as out:
            writer.write(out, *overlays)

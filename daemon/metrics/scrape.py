"""The answer to /metrics, and the pipeline's own health. docs/metrics.md lists them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import get_args

from jitterscope import __version__
from jitterscope.daemon.hosting import refusals
from jitterscope.daemon.hosting.host import HostLoss, Reading
from jitterscope.daemon.metrics.deadlines import Deadlines
from jitterscope.daemon.metrics.families import Family, exposition, family, figure
from jitterscope.daemon.metrics.jobs import job_families
from jitterscope.processors import drops

# A counter that first appears at 1 shows no increase, so those that alerts watch start at 0.
_WRITES = ("ok", "unauthorized", "malformed", "too_large", "over_limit", "unavailable", "core_error")
_FILES = ("taken", "duplicate", "bad")


class Metrics:
    def __init__(
        self, deadlines_ns: Mapping[str, int] | None = None, kernel_series: int | None = None
    ) -> None:
        """`kernel_series` is how many of a job's kernels have series; None is all that the core keeps apart."""
        self._kernel_series = kernel_series
        self._deadlines = Deadlines(deadlines_ns or {})
        self.writes: Counter[str] = Counter(dict.fromkeys(_WRITES, 0))
        self.watched_files: Counter[str] = Counter(dict.fromkeys(_FILES, 0))
        self.watched_skipped: Counter[str] = Counter()
        self.history_families: Callable[[], Iterable[Family]] = tuple

    def render(self, reading: Reading, ready: bool) -> bytes:
        families = [
            *job_families(reading, self._kernel_series),
            *self._health(reading, ready),
            *self.history_families(),
            *reading.families,
        ]
        return exposition([*families, *self._deadlines.families(reading.jobs)])

    def _health(self, reading: Reading, ready: bool) -> Iterator[Family]:
        yield family("build_info", "The running release.", "version", {__version__: 1})
        yield figure("ready", "1 while the daemon takes batches.", ready)
        yield family("writes_total", "Write requests, by their result.", "result", self.writes)
        yield family("watched_files_total", "Files met in the watched folder.", "result", self.watched_files)
        yield family(
            "watched_skipped_total",
            "What could not be read in the watched files that were taken.",
            "reason",
            self.watched_skipped,
        )
        yield family(
            "skipped_total",
            "Records that the core left out or never got.",
            "reason",
            dict.fromkeys(drops.DropReason, 0) | reading.skipped,
        )
        yield family(
            "job_skipped_total",
            "A job's records that were left out or never came.",
            "job_name reason",
            reading.skipped_by_job,
        )
        yield family("job_refused_total", refusals.DOCUMENTATION, "job_name", reading.refused)
        yield family(
            "losses_total",
            "Damaged stretches of the log, damaged snapshots, and records on which the core failed.",
            "reason",
            dict.fromkeys(get_args(HostLoss), 0) | reading.losses,
        )
        yield figure("backlog_bytes", "Batches that wait for the core.", reading.backlog_bytes)
        yield figure("disk_bytes", "The size of the log and the snapshots.", reading.disk_bytes)

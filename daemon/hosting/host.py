"""What the HTTP routes, the metrics and the history's services need of whatever runs the core."""

import logging
import time
from collections import Counter
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

from jitterscope.daemon.history.entries import Entry
from jitterscope.daemon.history.store import History
from jitterscope.daemon.metrics.families import Family
from jitterscope.events import codec
from jitterscope.events.errors import BadRecordError
from jitterscope.events.records import Batch
from jitterscope.events.source import Source
from jitterscope.processors.finding import Finding
from jitterscope.processors.stage1 import Tally
from jitterscope.processors.views import JobView

log = logging.getLogger(__name__)

HostLoss = Literal[
    "damaged_log",  # a stretch of the log that could not be read
    "damaged_snapshot",  # a snapshot that could not be read
    "core_error",  # a record on which the core raised an exception
]


class UnavailableError(Exception):
    """The host cannot do it now, and may soon: it is behind, stopping, or out of disk."""


class OverLimitError(Exception):
    """The batch would pass the limit on jobs or sources."""


class CoreError(Exception):
    """The core raised an exception on the record, and is as it was before."""


@dataclass(frozen=True)
class Reading:
    """One consistent look at the part of the work that this host owns."""

    jobs: list[JobView] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    kernels: dict[tuple[str, int], int] = field(default_factory=dict)
    """By job and rank."""
    blamed_ns: dict[tuple[str, str, str], int] = field(default_factory=dict)
    """Lost GPU time by job, host and UUID."""
    skipped_by_job: dict[tuple[str, str], int] = field(default_factory=dict)
    """By job and reason, in stage 1."""
    skipped: dict[str, int] = field(default_factory=dict)
    """By reason, in both stages."""
    refused: dict[str, int] = field(default_factory=dict)
    """By job."""
    losses: dict[HostLoss, int] = field(default_factory=dict)
    backlog_bytes: int = 0
    disk_bytes: int = 0
    families: list[Family] = field(default_factory=list)
    """The host's own metrics. Each takes the place of a common one with its name."""


class Host(Protocol):
    """Called on one event loop, which no method may block. Any request may raise UnavailableError."""

    async def start(self) -> None:
        """Recovers the state, or raises InputError."""

    async def stop(self) -> None:
        """Finishes what it has taken on, and saves."""

    def alive(self) -> bool:
        """False once only a restart can help."""

    def trouble(self) -> str | None:
        """Why the host is not ready, or None."""

    async def submit(self, data: bytes) -> None:
        """Returns once the encoded batch is durable. Raises InputError, OverLimitError or CoreError."""

    async def accept(self, finding_id: str) -> Finding | None:
        """Accepts the finding if it is open, and returns it as it then is; None if there is none."""

    async def jobs(self, history: bool = False) -> list[JobView]: ...

    async def job(self, name: str) -> JobView | None:
        """With its history."""

    async def reading(self) -> Reading:
        """Answers promptly, with an earlier reading if need be."""

    def history(self) -> History: ...

    async def findings(self) -> list[Finding]:
        """Those that the core holds: all that are open, and the latest of the rest."""

    def owns(self, job: str) -> bool:
        """Whether it is for this daemon, and no other, to keep the job's traces and post its findings."""

    async def record(self, entry: Entry) -> None:
        """Returns once the entry is durable, and in `history`."""

    def recent_batches(self, source: Source, place: int) -> AsyncGenerator[list[bytes], None]:
        """Groups of encoded batches, the newest first, among which are the source's. See `Recorder.place`."""


def log_finding(finding: Finding) -> None:
    level = logging.WARNING if finding.state == "open" else logging.INFO
    log.log(level, "job %s, finding %s, %s: %s", finding.job, finding.id, finding.state, finding.summary)


def skipped_by_job(tallies: Mapping[tuple[str, int], Tally]) -> Counter[tuple[str, str]]:
    skipped: Counter[tuple[str, str]] = Counter()
    for (job, _), tally in tallies.items():
        for reason, count in tally.skipped.items():
            skipped[job, reason] += count
    return skipped


def until_tick_s() -> float:
    """Ticks come just after each whole second of the wall clock, so that five of them are five seconds."""
    return 1.002 - time.time() % 1


def read_batch(data: bytes) -> codec.Packed:
    """Ticks and accepts are the host's to write: a sender could move the core's clock with one."""
    record = codec.read(data)
    if not isinstance(record, codec.Packed):
        raise BadRecordError("the record is not a batch")
    return record


def decode_batch(data: bytes) -> Batch:
    return codec.unpack([read_batch(data)])

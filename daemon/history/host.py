"""What the history's routes and services need of whatever runs the core."""

from collections.abc import AsyncGenerator
from typing import Protocol

from jitterscope.daemon.history.entries import Entry
from jitterscope.daemon.history.store import History
from jitterscope.events.source import Source
from jitterscope.processors.finding import Finding


class HistoryHost(Protocol):
    """Called on one event loop, which no method may block. Each may raise UnavailableError."""

    def history(self) -> History: ...

    async def findings(self) -> list[Finding]:
        """Those that the core holds: all that are open, and the latest of the rest."""

    def owns(self, job: str) -> bool:
        """Whether it is for this daemon, and no other, to keep the job's traces and post its findings."""

    async def record(self, entry: Entry) -> None:
        """Returns once the entry is durable, and in `history`."""

    def recent_batches(self, source: Source, place: int) -> AsyncGenerator[list[bytes], None]:
        """Groups of encoded batches, the newest first, among which are the source's. See `Recorder.place`."""

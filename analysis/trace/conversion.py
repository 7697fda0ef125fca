"""Writes traces in another format, a piece at a time."""

from collections.abc import Sequence
from pathlib import Path

from jitterscope.analysis.output import replacing
from jitterscope.analysis.trace import chrome, parquet
from jitterscope.analysis.trace.building import JobEvents
from jitterscope.collectors.files import load
from jitterscope.collectors.reading.gather import Progress, gather
from jitterscope.processors.finding import Finding


class Conversion:
    def __init__(
        self, paths: Sequence[Path], comm_patterns: Sequence[str], progress: Progress | None = None
    ) -> None:
        outcome = gather(paths, comm_patterns, detail=True, progress=progress, spooling=True)
        self._paths, self._comm_patterns = paths, comm_patterns
        self._has_kernels = not all(process.work.outline.only_copies for process in outcome.processes)
        self._events = JobEvents(outcome)
        self.count, self.warnings = len(self._events), outcome.losses.warnings

    def to_parquet(self, path: Path) -> None:
        with replacing(path) as out:
            pieces = self._events.pieces(launchers=False)
            parquet.write((piece.events for piece in pieces), self._events.captures, out)

    def to_chrome(self, path: Path) -> list[Finding]:
        """Returns the findings that it has marked."""
        findings = findings_in(self._paths, self._comm_patterns) if self._has_kernels else []
        events = self._events
        writer = chrome.Writer(events.spans(), events.captures, events.pieces(launchers=True))
        with replacing(path) as out:
            writer.write(out, writer.findings(findings))
        return findings


def findings_in(paths: Sequence[Path], comm_patterns: Sequence[str]) -> list[Finding]:
    from jitterscope.analysis.analyze import analyze

    return analyze(load(paths, comm_patterns=comm_patterns, spooling=True)).findings

"""Reads the files that a command was given, with progress and warnings on stderr."""

from collections.abc import Sequence
from pathlib import Path

from jitterscope.cli import output
from jitterscope.cli.progress import progress
from jitterscope.collectors import files
from jitterscope.events.kinds import COMM_PATTERNS


def load(
    paths: Sequence[Path], job: str | None = None, comm_patterns: Sequence[str] = COMM_PATTERNS
) -> files.Recording:
    with progress("Reading") as show:
        recording = files.load(paths, job, comm_patterns=comm_patterns, progress=show, spooling=True)
    output.warn(*recording.warnings)
    return recording

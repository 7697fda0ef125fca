"""Reads the files that a command was given, with progress and warnings on stderr."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import click

from jitterscope.cli import output
from jitterscope.cli.progress import progress
from jitterscope.collectors import files
from jitterscope.collectors.reading.gather import Progress
from jitterscope.events.errors import InputError
from jitterscope.events.kinds import COMM_PATTERNS


def load(
    paths: Sequence[Path], job: str | None = None, comm_patterns: Sequence[str] = COMM_PATTERNS
) -> files.Recording:
    with reading(paths) as show:
        recording = files.load(paths, job, comm_patterns=comm_patterns, progress=show, spooling=True)
    output.warn(*recording.warnings)
    return recording


def reading(paths: Sequence[Path]) -> AbstractContextManager[Progress]:
    """Shows progress. From here to the command's end, a lack of memory is an error that names the input."""
    click.get_current_context().with_resource(_needing_memory(paths[0]))
    return progress("Reading")


@contextmanager
def _needing_memory(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(
            f"{path}: it does not fit in memory; allow more, or give fewer files at once"
        ) from None

"""Checks a command's files before the work, which may be long, begins."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jitterscope.events.errors import InputError

if TYPE_CHECKING:
    from jitterscope.collectors.reading.file import TraceFile


class FileKind(NamedTuple):
    """What a command writes. It replaces only a file of that kind, so that a forgotten name costs no trace."""

    name: str
    recognises: Callable[["TraceFile"], bool]


def _beginning(pattern: bytes) -> Callable[["TraceFile"], bool]:
    return lambda file: bool(re.match(pattern, file.head, re.IGNORECASE | re.DOTALL))


def _is_converted(file: "TraceFile") -> bool:
    from jitterscope.collectors.readers import converted_chrome, converted_parquet

    return converted_chrome.recognises(file) or converted_parquet.recognises(file)


def _parquet_with(*columns: str) -> Callable[["TraceFile"], bool]:
    """Or one with no footer, as a killed run leaves it."""

    def recognises(file: "TraceFile") -> bool:
        from jitterscope.collectors.reading import parquet

        try:
            schema = parquet.schema(file)
        except ValueError:
            schema = None
        return set(columns) <= set(schema.names) if schema is not None else file.head.startswith(b"PAR1")

    return recognises


REPORT = FileKind("an HTML report", _beginning(rb"\s*<(!doctype )?html"))
PLOT = FileKind("a plot", _beginning(rb"\x89PNG|%PDF|(<\?xml.{0,300})?<svg"))
MODEL = FileKind("a frequency model", _beginning(rb'\s*\{\s*"format":\s*"jitterscope-frequency-model"'))
SWEEP = FileKind("a table that `frequency profile` wrote", _beginning(rb"[\w,]*latency_ms,power_w\r?\n"))
CONVERTED = FileKind("a trace that `convert` wrote", _is_converted)
RECORDED = FileKind("a trace that `run` wrote", _parquet_with("name", "start_ns", "uuid", "launch_ns"))
RECORDED_TELEMETRY = FileKind("telemetry that `run` wrote", _parquet_with("time_ns", "rank"))


def check_paths(inputs: Sequence[Path], *outputs: tuple[Path | None, FileKind]) -> None:
    for path in inputs:
        try:
            path.exists()  # a missing file is for its reader to report
        except OSError as error:
            raise InputError(f"{path}: it cannot be read: {error.strerror}") from None
    for output, kind in outputs:
        try:
            if output and (reason := _obstacle(output, kind, inputs)):
                raise InputError(f"{output}: it cannot be written: {reason}")
        except OSError as error:
            raise InputError(f"{output}: it cannot be written: {error.strerror}") from None


def _obstacle(output: Path, kind: FileKind, inputs: Sequence[Path]) -> str | None:
    if output.is_dir():
        return "it is a folder"
    if not output.parent.is_dir():
        return "there is no such folder"
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        return "it is one of the inputs; name another file"
    if output.is_file() and output.stat().st_size and not _holds(output, kind):
        return f"it exists, and is not {kind.name}; name another file, or remove this one first"
    return None


def _holds(path: Path, kind: FileKind) -> bool:
    from jitterscope.collectors.reading.file import TraceFile

    try:
        return kind.recognises(TraceFile(path))
    except (InputError, ValueError):
        return False

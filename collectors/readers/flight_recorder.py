"""Says what a pickle or a Flight Recorder dump is, to the commands that need kernels."""

from collections.abc import Iterator

from jitterscope.collectors.flight_recorder import dump
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.timeline import Timeline
from jitterscope.events.errors import InputError


def recognises(file: TraceFile) -> bool:
    return dump.is_pickle(file) or dump.is_dump(file)


def read(file: TraceFile) -> Iterator[Timeline]:
    if dump.is_dump(file):
        raise InputError(
            "it is a Flight Recorder dump, which holds no kernels; `jitterscope analyze` reads it"
        )
    raise InputError("it is a pickle, but no Flight Recorder dump; it is refused, and nothing in it was run")

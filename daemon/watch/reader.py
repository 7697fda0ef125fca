"""Reads files in a process of its own.

Parsing a large trace holds the interpreter's lock for seconds, and may take more memory than there is.
Neither must reach the daemon.
"""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from jitterscope.collectors.reading.spool import SpoolError
from jitterscope.events import codec
from jitterscope.events.capture import batches
from jitterscope.events.errors import InputError
from jitterscope.events.text import printable


class _Request(msgspec.Struct):
    files: list[bytes]
    job: str
    comm_patterns: tuple[str, ...]


class Bad(msgspec.Struct, tag=True):
    """Files that were left out, by their place in the list."""

    files: list[int]
    reason: str


class Skipped(msgspec.Struct, tag=True):
    counts: dict[str, int]


class Note(msgspec.Struct, tag=True):
    warning: str


class _Failed(msgspec.Struct, tag=True):
    """For want of memory or disk, which is no fault of the files."""

    reason: str


Message = bytes | Note | Bad | Skipped
"""Bytes are an encoded batch."""


async def read(files: list[Path], job: str, comm_patterns: tuple[str, ...]) -> AsyncGenerator[Message]:
    """The files as one run. Close it to end the process early. Raises OSError if the process dies, or lacks room."""
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe, start_new_session=True
    )
    assert child.stdin and child.stdout
    try:
        child.stdin.write(msgspec.msgpack.encode(_Request(list(map(os.fsencode, files)), job, comm_patterns)))
        child.stdin.close()
        with suppress(asyncio.IncompleteReadError):
            while True:
                size = int.from_bytes(await child.stdout.readexactly(4))
                message = msgspec.msgpack.decode(await child.stdout.readexactly(size), type=Message | _Failed)
                if isinstance(message, _Failed):
                    raise ChildProcessError(message.reason)
                yield message
        if status := await child.wait():
            cause = f"was ended by signal {-status}" if status < 0 else "failed"
            hint = ", perhaps for its memory" if status == -signal.SIGKILL else ""
            raise ChildProcessError(f"the process that read them {cause}{hint}")
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            await child.communicate()


def _messages(request: _Request) -> Iterator[Message | _Failed]:
    try:
        yield from _read(request)
    except SpoolError as error:
        yield _Failed(_text(error))
    except MemoryError:
        yield _Failed("the process that read them ran out of memory")


def _read(request: _Request) -> Iterator[Message]:
    from jitterscope.collectors.files import load

    paths = [Path(os.fsdecode(name)) for name in request.files]
    try:
        recording = load(paths, request.job, comm_patterns=request.comm_patterns, spooling=True)
    except SpoolError:
        raise
    except InputError as error:
        yield Bad(list(range(len(paths))), _text(error))
        return
    places = {printable(str(path)): place for place, path in enumerate(paths)}
    for warning in recording.warnings:
        path, _, cause = warning.partition(": skipped: ")
        yield Bad([places[path]], _text(f"{path}: {cause}")) if path in places else Note(_text(warning))
    yield from map(codec.encode, batches(recording.captures))
    yield Skipped(recording.skipped)


def _text(what: object) -> str:
    return str(what).encode(errors="replace").decode()


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly if the daemon has been killed
    for message in _messages(msgspec.msgpack.decode(sys.stdin.buffer.read(), type=_Request)):
        data = msgspec.msgpack.encode(message)
        sys.stdout.buffer.write(len(data).to_bytes(4) + data)
    sys.stdout.buffer.flush()

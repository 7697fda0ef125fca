"""The watched files that have been dealt with, remembered across restarts."""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from jitterscope.daemon import durable, frames
from jitterscope.events.errors import explaining_os_error

log = logging.getLogger(__name__)

Stamp = tuple[int, int]
"""A file's size and time of change."""

_MAX_GONE = 10_000


class Entry(msgspec.Struct, frozen=True, array_like=True):
    stamp: Stamp
    digest: bytes = b""
    """Of the job's name and the first `size` bytes. Empty if nothing of the file was taken."""
    size: int = 0
    warned: bool = False
    """The file was left out as it now is, and a warning said so."""


class Seen:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: dict[bytes, Entry] = {}
        self.unsaved = False
        try:
            with explaining_os_error(f"cannot read {path}"), suppress(FileNotFoundError, NotADirectoryError):
                self._entries = msgspec.msgpack.decode(frames.read_one(path) or b"", type=dict[bytes, Entry])
        except msgspec.DecodeError:
            log.warning("%s is damaged, so the watched files will be read again", path)

    def get(self, file: Path) -> Entry | None:
        return self._entries.get(os.fsencode(file))

    def put(self, file: Path, entry: Entry) -> None:
        self._entries.pop(os.fsencode(file), None)  # newest last
        self._entries[os.fsencode(file)] = entry
        self.unsaved = True

    def digests(self) -> set[bytes]:
        return {entry.digest for entry in self._entries.values()}

    def save(self) -> None:
        """Forgets only files that are gone, and the oldest of them."""
        if len(self._entries) > _MAX_GONE:
            for name in [name for name in self._entries if not os.path.lexists(name)][:-_MAX_GONE]:
                del self._entries[name]
        durable.replace(self._path, frames.frame(msgspec.msgpack.encode(self._entries)))
        self.unsaved = False


def digest(file: Path, job: str, size: int) -> bytes:
    """Of the file's first `size` bytes. The same content in another job is another recording."""
    state = hashlib.sha256(job.encode() + b"\0")
    with file.open("rb") as stream:
        while size and (chunk := stream.read(min(size, 2**20))):
            state.update(chunk)
            size -= len(chunk)
    return state.digest()[:16]

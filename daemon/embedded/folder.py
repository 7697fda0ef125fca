"""The data folder. It holds numbered generations: `snapshot-N`, and in `log-N` the records after it.

A log that no replay needs becomes `recent-N`, from which findings' traces are cut while there is room for it.
"""

import fcntl
import os
import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal

from jitterscope.daemon import durable, frames
from jitterscope.events.errors import InputError

Part = Literal["snapshot", "log", "recent"]
_MOST_RECENT = 64


class DataFolder:
    """Locked from its making until `close`. After any OSError, `begin` must succeed before an `append`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = _lock(path)
        self._log: BinaryIO | None = None
        self.size_bytes = self._measure()
        """Of the snapshots and logs."""
        self.recent_bytes = 0
        self.log_bytes = 0
        """Of the current generation."""

    def file(self, part: Part, generation: int) -> Path:
        return self.path / f"{part}-{generation:010}"

    def generations(self, part: Part) -> list[int]:
        matches = (re.fullmatch(part + r"-([0-9]{10})", file.name) for file in self.path.iterdir())
        return sorted(int(match[1]) for match in matches if match)

    def free_bytes(self) -> int:
        try:
            return shutil.disk_usage(self.path).free
        except OSError:
            return 0

    def begin(self, snapshot: bytes) -> int:
        """Starts a generation, and returns its number. No log is ever reopened, so no tail needs mending."""
        self._close_log()
        generation = max([0, *self.generations("snapshot"), *self.generations("log")]) + 1
        path = self.file("snapshot", generation)
        durable.replace(path, frames.frame(snapshot))
        try:
            self._log = self.file("log", generation).open("x+b", buffering=0)
        except OSError:
            path.unlink()  # or each new try would leave one more
            raise
        durable.sync_folder(self.path)
        self.log_bytes, self.size_bytes = 0, self._measure()
        return generation

    def append(self, payload: bytes) -> Callable[[], bytes]:
        """The payload outlives the process from here on, and the machine after `sync`.

        Returns a way to read it back, which works until the next `begin`.
        """
        assert self._log
        data, written = memoryview(frames.frame(payload)), 0
        try:
            while written < len(data):
                written += self._log.write(data[written:])
        except OSError:
            self._log.truncate(self.log_bytes)  # half a frame would later be reported as damage
            raise
        reread = partial(frames.read_at, self._log, self.log_bytes, written)
        self.log_bytes += written
        self.size_bytes += written
        return reread

    def sync(self) -> None:
        assert self._log
        os.fsync(self._log.fileno())

    def drop_before(self, generation: int) -> None:
        for old in self.generations("snapshot"):
            if old < generation:
                self.file("snapshot", old).unlink(missing_ok=True)
        for old in self.generations("log"):
            if old < generation:
                self.file("log", old).replace(self.file("recent", old))
        self.size_bytes = self._measure()

    def trim_recent(self, most_bytes: int) -> None:
        """Keeps the newest that fit."""
        total = self.recent_bytes = 0
        for count, generation in enumerate(reversed(self.generations("recent"))):
            total += (path := self.file("recent", generation)).stat().st_size
            if total >= most_bytes or count >= _MOST_RECENT:
                path.unlink()
            else:
                self.recent_bytes = total

    def close(self) -> None:
        try:
            self._close_log()
        finally:
            self._lock.close()

    def _close_log(self) -> None:
        log, self._log = self._log, None
        if log:
            log.close()

    def _measure(self) -> int:
        parts: tuple[Part, ...] = ("snapshot", "log")
        return sum(self.file(part, n).stat().st_size for part in parts for n in self.generations(part))


def _lock(path: Path) -> BinaryIO:
    lock = None
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (path / "lock").open("ab")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if lock:
            lock.close()
        if isinstance(error, BlockingIOError):
            raise InputError(
                f"the data folder {path} is locked by another daemon; stop it, or give another --data-dir"
            ) from None
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"cannot use the data folder {path}: {cause}; give another --data-dir") from None
    return lock

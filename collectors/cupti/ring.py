"""Reads a ring's file, whose layout is in native/ring.h.

Any user's job may have written it, so nothing in it is trusted. It is never mapped: a job that cut a mapped
file short would kill the reader.
"""

import os
import stat
import struct
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from jitterscope.collectors.cupti.locks import locked
from jitterscope.events.errors import FutureVersionError, InputError
from jitterscope.events.table import MAX_TIME_NS

VERSION = 2
HEADER_BYTES = 8192
LOSSES = ("ring_full", "in_cupti", "untimed", "unreadable", "ranges")
"""In the order of `enum loss`."""
STOPS = ("", "other_profiler", "bad_times", "buffers_held", "no_cupti", "refused")
"""In the order of `enum stop`."""
CHECK = 0x9E3779B1
_FIELDS = [
    *((field, "<i8") for field in ("start_ns", "end_ns", "launch_ns", "bytes")),
    ("grid_x", "<u4"),
    *((field, "<u2") for field in ("grid_y", "grid_z", "block_x", "block_y", "block_z")),
    *((field, "<u2") for field in ("type", "name", "operator")),
    ("stream", "<i4"),
    ("step", "<i4"),
]
ROW = np.dtype(
    [
        *_FIELDS,
        *((field, "<u4") for field in ("tokens", "prefill", "context_low")),
        *((field, "<u2") for field in ("context_high", "communicator")),
        ("check", "<u4"),
    ]
)
_LAYOUTS = {1: (4096, np.dtype([*_FIELDS, ("check", "<u4")])), VERSION: (HEADER_BYTES, ROW)}
"""Each version's header size and row. Version 1 has zeros where version 2 has more in the first 4096 bytes."""
RawRows = NDArray[Any]

_MAGIC = b"JSCPRING"
_FIXED = struct.Struct("<8sII16sQQI4xQ")
_LIVE, _LIVE_AT = struct.Struct(f"<{7 + len(LOSSES)}Q"), 64
_AGENTS, _AGENTS_AT = struct.Struct("<4Q"), 192
_TEXTS, _TEXTS_AT = struct.Struct("64s192s3584s"), 256
_VISIBLE_GPUS_AT = 52
_UNFINISHED, _UNFINISHED_AT = struct.Struct("<2Q1024s"), 4096
_POSITION, _POSITION_AT = struct.Struct("<HHI"), _UNFINISHED_AT + _UNFINISHED.size
_OPERATION = struct.Struct("<QII")
_ALL_BITS = 2**64 - 1
_MOST_NAME_BYTES = 64 * 2**20


class RowType(IntEnum):
    KERNEL = 1
    COPY = 2
    GRAPH = 3
    RANGE = 4
    HEARTBEAT = 5


class Phase(IntEnum):
    OPENING = 0
    LIVE = 1
    CLOSED = 2


class BadRingError(InputError):
    def __init__(self, path: Path, reason: str, detail: str) -> None:
        super().__init__(f"the ring {path} is {reason}: {detail}")
        self.reason = reason


@dataclass(frozen=True)
class State:
    phase: int
    head: int
    names_bytes: int
    time_ns: int
    watermark_ns: int
    outstanding_ns: int
    lost: dict[str, int]
    stopped: str
    """One of STOPS."""
    unfinished: list[tuple[int, int, int]] | None
    """Each operation's number, and the names of its communicator and function. None if they are not counted."""
    position: tuple[int, int, int]
    """The names of the running and of the last kernel, and one more than their step. Each is 0 if unknown."""


class Ring:
    """Raises BadRingError, FutureVersionError or OSError, here and on every read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        about = os.fstat(self._file)
        # We write to it, perhaps as root, so it must not be another name for some other file.
        if not stat.S_ISREG(about.st_mode) or about.st_nlink > 1:
            raise BadRingError(self.path, "foreign", "it is no plain file")
        if not _MAGIC.startswith(os.pread(self._file, len(_MAGIC), 0)):
            raise BadRingError(self.path, "foreign", "no jitterscope collector wrote it")
        fixed = _FIXED.unpack(self._read(0, _FIXED.size))
        _, version, self.pid, capture, self.capacity, self._names_capacity, self.device = fixed[:-1]
        self.created_ns: int = fixed[-1]
        """On the node's monotonic clock; 0 in version 1."""
        if version > VERSION:
            raise FutureVersionError(f"the ring {self.path}", version, VERSION)
        self.version: int = version
        self.capture: str = capture.hex()
        if (
            not version
            or not self.capacity
            or self._names_capacity > _MOST_NAME_BYTES
            or self.device >= 2**16
        ):
            raise BadRingError(self.path, "garbled", "its header makes no sense")
        self._rows_at, self._row = _LAYOUTS[version]
        self._names_at = self._rows_at + self.capacity * self._row.itemsize
        if about.st_size < self._names_at + self._names_capacity:
            raise BadRingError(self.path, "truncated", f"only {about.st_size} bytes are left")
        tail, not_tail, garbled, apart = _AGENTS.unpack(self._read(_AGENTS_AT, _AGENTS.size))
        self.tail: int = tail
        self.garbled: int = min(garbled, tail)
        self.apart = bool(apart)
        """Whether it is a run of its own, as another process had its rank and GPU."""
        if tail and tail ^ not_tail != _ALL_BITS:
            raise BadRingError(self.path, "garbled", "it no longer says how far it was read")

    def set_apart(self) -> None:
        self.apart = True
        self.release(self.tail, self.garbled)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        os.close(self._file)

    def alive(self) -> bool:
        """Whether its process still runs."""
        return locked(self._file)

    def state(self) -> State:
        # These come first, so that `names_bytes` covers them.
        unfinished, position = self._unfinished(), self._position()
        # Their head was read after their watermark.
        values = _LIVE.unpack(self._read_settled(_LIVE_AT, _LIVE.size))
        phase, head, names_bytes, time_ns, watermark_ns, outstanding_ns, *lost, stopped = values
        sensible = (
            phase <= Phase.CLOSED
            and self.tail <= head <= self.tail + self.capacity
            and stopped < len(STOPS)
            and names_bytes <= self._names_capacity
            and max(*values, sum(lost) + head) < MAX_TIME_NS
        )
        if not sensible:
            raise BadRingError(self.path, "garbled", "its positions make no sense")
        losses = dict(zip(LOSSES, lost, strict=True))
        return State(
            phase,
            head,
            names_bytes,
            time_ns,
            watermark_ns,
            outstanding_ns,
            losses,
            STOPS[stopped],
            unfinished,
            position,
        )

    def _position(self) -> tuple[int, int, int]:
        if self._rows_at <= _POSITION_AT:
            return 0, 0, 0
        return _POSITION.unpack(self._read_settled(_POSITION_AT, _POSITION.size))

    def _unfinished(self) -> list[tuple[int, int, int]] | None:
        if self._rows_at <= _UNFINISHED_AT:
            return None
        revision, count, listed = _UNFINISHED.unpack(self._read_settled(_UNFINISHED_AT, _UNFINISHED.size))
        return list(_OPERATION.iter_unpack(listed))[:count] if revision and not revision % 2 else None

    def about(self) -> tuple[str, str, dict[str, str]]:
        """The GPU's UUID and model, which are empty while it is opening, and the process's variables."""
        gpu, model, identity = (
            text.decode(errors="replace") for text in _TEXTS.unpack(self._read(_TEXTS_AT, _TEXTS.size))
        )
        variables = dict(entry.split("=", 1) for entry in identity.split("\0") if "=" in entry)
        return gpu.partition("\0")[0], model.partition("\0")[0], variables

    def visible_gpus(self) -> int:
        """How many its process sees; 0 while it is opening, and in version 1."""
        return int.from_bytes(self._read(_VISIBLE_GPUS_AT, 4), "little")

    def names(self, begin: int, end: int) -> list[str]:
        """Those between two values of `State.names_bytes`."""
        return (
            self._read(self._names_at + begin, end - begin).decode(errors="replace").split("\0", 2**16)[:-1]
        )

    def rows(self, first: int, stop: int) -> RawRows:
        """In the ring's own version of ROW."""
        slot, size = first % self.capacity, self._row.itemsize
        ahead = min(stop - first, self.capacity - slot)
        data = self._read(self._rows_at + slot * size, ahead * size)
        if ahead < stop - first:
            data += self._read(self._rows_at, (stop - first - ahead) * size)
        return np.frombuffer(data, self._row)

    def release(self, tail: int, garbled: int) -> None:
        """Lets the collector write over the rows before `tail`, and a later agent start there."""
        os.pwrite(self._file, _AGENTS.pack(tail, tail ^ _ALL_BITS, garbled, self.apart), _AGENTS_AT)
        self.tail, self.garbled = tail, garbled

    def _read_settled(self, offset: int, size: int) -> bytes:
        """Two reads that agree are not torn."""
        data = b""
        for _ in range(100):
            data, before = self._read(offset, size), data
            if data == before:
                break
        return data

    def _read(self, offset: int, size: int) -> bytes:
        data = os.pread(self._file, size, offset)
        if len(data) < size:
            raise BadRingError(self.path, "truncated", f"it ends before byte {offset + size}")
        return data


def intact(rows: RawRows, first: int) -> NDArray[np.bool_]:
    """Which rows are as the collector wrote them, at these very positions."""
    sums = np.einsum("ij->i", rows.view("<u4").reshape(-1, rows.itemsize // 4))
    due = np.arange(first + 1, first + 1 + len(rows)).astype(np.uint32) * np.uint32(CHECK)
    good: NDArray[np.bool_] = sums == due
    return good

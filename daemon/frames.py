"""Checksummed frames: the one format of every file in the data folder."""

import errno
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from jitterscope.events.errors import FutureVersionError

VERSION = 1

_MAGIC = b"JSFR"
# Magic, version, the payload's size and CRC-32, then a CRC-32 of those. Every version must keep this header:
# its own checksum is what tells a later version from a flipped bit.
_FIELDS = struct.Struct("<4sHQI")
_HEADER_BYTES = _FIELDS.size + 4


@dataclass(frozen=True)
class Damage:
    """A stretch of a file that holds no whole frame."""

    offset: int
    size: int


def frame(payload: bytes) -> bytes:
    fields = _FIELDS.pack(_MAGIC, VERSION, len(payload), zlib.crc32(payload))
    return fields + _checksum(fields) + payload


def read(path: Path) -> Iterator[bytes | Damage]:
    """Every payload that is whole, and the damage between them."""
    data = path.read_bytes()
    good = at = 0
    while (at := data.find(_MAGIC, at)) >= 0:
        payload = _payload_at(data, at, path)
        if payload is None:
            at += 1
            continue
        if at > good:
            yield Damage(good, at - good)
        yield payload
        good = at = at + _HEADER_BYTES + len(payload)
    if good < len(data):
        yield Damage(good, len(data) - good)


def read_one(path: Path) -> bytes | None:
    """What `replace` wrote, or None if it is damaged."""
    return next((part for part in read(path) if isinstance(part, bytes)), None)


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    """The payload of a frame that was written there. Raises OSError."""
    payload = _payload_at(os.pread(file.fileno(), size, offset), 0, Path(file.name))
    if payload is None:
        raise OSError(errno.EIO, "it no longer holds what was written", file.name)
    return payload


def read_next(file: BinaryIO, offset: int) -> tuple[bytes, int] | None:
    """The payload of the frame there and where the next begins, or None if no whole frame is there."""
    header = os.pread(file.fileno(), _HEADER_BYTES, offset)
    if header[_FIELDS.size :] != _checksum(header[: _FIELDS.size]):
        return None
    size = _HEADER_BYTES + _FIELDS.unpack_from(header)[2]
    payload = _payload_at(os.pread(file.fileno(), size, offset), 0, Path(file.name))
    return None if payload is None else (payload, offset + size)


def replace(path: Path, payload: bytes) -> None:
    """Writes a file of one frame. After a crash it is either the old file or the new one."""
    draft = path.with_name("draft-" + path.name.partition("-")[0])
    try:
        with draft.open("wb") as file:
            file.write(frame(payload))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _checksum(fields: bytes) -> bytes:
    return zlib.crc32(fields).to_bytes(4, "little")


def _payload_at(data: bytes, at: int, path: Path) -> bytes | None:
    fields, begin = data[at : at + _FIELDS.size], at + _HEADER_BYTES
    if data[at + _FIELDS.size : begin] != _checksum(fields):
        return None
    _, version, size, checksum = _FIELDS.unpack(fields)
    if version > VERSION:
        raise FutureVersionError(str(path), version, VERSION)
    payload = data[begin : begin + size]
    return payload if len(payload) == size and zlib.crc32(payload) == checksum else None

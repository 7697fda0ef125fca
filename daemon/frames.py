"""Checksummed frames: the one format of every file in the data folder."""

import errno
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from jitterscope.events.envelope import Envelope

VERSION = 1

# Magic, version, the payload's size and CRC-32, then a CRC-32 of those. Every version must keep this header:
# its own checksum is what tells a later version from a flipped bit.
_ENVELOPE = Envelope(b"JSFR", "QI")
_HEADER_BYTES = _ENVELOPE.size + 4


@dataclass(frozen=True)
class Damage:
    """A stretch of a file that holds no whole frame."""

    offset: int
    size: int


def frame(payload: bytes) -> bytes:
    fields = _ENVELOPE.head(VERSION, len(payload), zlib.crc32(payload))
    return fields + _checksum(fields) + payload


def read(path: Path) -> Iterator[bytes | Damage]:
    """Every payload that is whole, and the damage between them."""
    data = path.read_bytes()
    good = at = 0
    while (at := data.find(_ENVELOPE.magic, at)) >= 0:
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
    """The payload of a file of one frame, or None if it is damaged."""
    return next((part for part in read(path) if isinstance(part, bytes)), None)


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    """The payload of a frame that was written there. Raises OSError."""
    payload = _payload_at(os.pread(file.fileno(), size, offset), 0, Path(file.name))
    if payload is None:
        raise OSError(errno.EIO, "it no longer holds what was written", file.name)
    return payload


def read_next(file: BinaryIO, offset: int) -> tuple[bytes, int] | None:
    """The payload of the frame there and where the next begins, or None if no whole frame is there."""
    if not (fields := _fields_at(os.pread(file.fileno(), _HEADER_BYTES, offset), 0, Path(file.name))):
        return None
    size = _HEADER_BYTES + fields[1]
    payload = _payload_at(os.pread(file.fileno(), size, offset), 0, Path(file.name))
    return None if payload is None else (payload, offset + size)


def _checksum(fields: bytes) -> bytes:
    return zlib.crc32(fields).to_bytes(4, "little")


def _fields_at(data: bytes, at: int, path: Path) -> tuple[int, ...] | None:
    fields = data[at : at + _ENVELOPE.size]
    is_whole = data[at + _ENVELOPE.size : at + _HEADER_BYTES] == _checksum(fields)
    return _ENVELOPE.read_head(fields, str(path), VERSION) if is_whole else None


def _payload_at(data: bytes, at: int, path: Path) -> bytes | None:
    if not (fields := _fields_at(data, at, path)):
        return None
    _, size, checksum = fields
    payload = data[at + _HEADER_BYTES : at + _HEADER_BYTES + size]
    return payload if len(payload) == size and zlib.crc32(payload) == checksum else None

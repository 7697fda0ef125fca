"""What workers write for each other: `JSKF`, a 16-bit version, and MessagePack."""

import zlib
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from jitterscope.daemon.hosting.joining import Saved
from jitterscope.daemon.kafka.topics import PORTABLE_VALUE_BYTES
from jitterscope.events.envelope import Envelope, decode_body
from jitterscope.events.records import Accept, Natural, Time
from jitterscope.processors.settings import Settings

VERSION = 2
"""Version 2 added the waiting batches of a checkpoint. All else is written as version 1."""
MAGIC = b"JSKF"
PIECE_BYTES = PORTABLE_VALUE_BYTES
_ENVELOPE = Envelope(MAGIC)

T = TypeVar("T")


class TickMessage(msgspec.Struct, frozen=True, tag="beat"):
    """A tick, and the settings from here on: a worker with other options then replays a partition alike."""

    now_ns: Time
    settings: Settings
    joins: bool = False
    """Whether small batches are joined from here on. 0.1.0 joined none, and a replay must do as it did."""


class SummaryPart(msgspec.Struct, frozen=True, array_like=True):
    """A summary, or a part of a large one. A replay gives it the same origin and place."""

    origin: Natural
    """The partition of the events topic."""
    place: tuple[Natural, Natural]
    """The offset of the message that gave it, and a number that rises among that message's summaries."""
    checksum: int
    """Of the whole, as two releases may pack one summary differently."""
    part: Natural
    parts: Natural
    data: bytes


class SummaryBundle(msgspec.Struct, frozen=True, tag="bundle"):
    state_version: int
    """The format of the summaries."""
    pieces: list[SummaryPart]


class Progress(msgspec.Struct, frozen=True, tag="progress"):
    """By partition of the events topic, the latest tick before which all summaries have been delivered."""

    ticks_ns: dict[int, Time] = msgspec.field(name="beats_ns")
    offsets: dict[int, Natural] = {}
    """Likewise, the offset."""
    judged_ns: dict[int, Time] = {}
    """By partition of the summaries topic, the latest tick that stage 2 has had."""
    refused: dict[str, str] = {}
    """The jobs that this worker has refused since it last wrote, and why."""


class Checkpoint(msgspec.Struct, frozen=True, tag="checkpoint"):
    partitions: int
    offset: int
    """The first that the state does not cover."""
    dead_letters: dict[str, int]
    losses: dict[str, int]
    state: bytes
    waiting: Saved | None = None
    """Batches before `offset` that wait to be joined; None while none are joined."""
    refused: dict[str, int] = {}


def encode(message: TickMessage | SummaryBundle | Accept | Progress | Checkpoint) -> bytes:
    version = VERSION if isinstance(message, Checkpoint) and message.waiting else 1
    return _ENVELOPE.head(version) + msgspec.msgpack.encode(message)


def decode(data: bytes, decoder: msgspec.msgpack.Decoder[T]) -> T:
    """Raises BadRecordError, or FutureVersionError for a later release's format."""
    _ENVELOPE.read_head(data, "a worker's message", VERSION)
    return decode_body(decoder, memoryview(data)[_ENVELOPE.size :], "a worker's message")


def cut(data: bytes) -> list[bytes]:
    return [data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES)]


def pieces(origin: int, place: tuple[int, int], data: bytes) -> Iterator[SummaryPart]:
    parts, checksum = cut(data), zlib.crc32(data)
    for number, part in enumerate(parts):
        yield SummaryPart(origin, place, checksum, number, len(parts), part)

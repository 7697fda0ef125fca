"""The history's part in a worker. Its topics hold the entries, and each worker keeps a copy of them in SQLite."""

import asyncio
import logging
import re
import time
import zlib
from collections.abc import AsyncGenerator, Iterable
from typing import Any, NamedTuple

import msgspec
from aiokafka import TopicPartition

from jitterscope.daemon.history.entries import Entry, FindingEntry, Notice, RunEntry, finding_key, run_key
from jitterscope.daemon.history.retention import Retention
from jitterscope.daemon.history.store import History
from jitterscope.daemon.kafka import wire
from jitterscope.daemon.kafka.access import Access
from jitterscope.events.errors import FutureVersionError

log = logging.getLogger(__name__)

VERSION = 1
TOPICS = ("history", "traces", "samples")
_PART = re.compile(rb"([0-9]{1,10}):([0-9]{1,2})/([0-9]{1,2})")
_MOST_UNFINISHED = 32
_DECODER: msgspec.msgpack.Decoder[Entry] = msgspec.msgpack.Decoder(Entry)
_REQUEST_S = 20.0
_AHEAD = 256
"""Messages past a source's place that are read too, for the steps that stage 2 had not seen."""
_MOST_SCANNED_BYTES = 2**30


class Message(NamedTuple):
    topic: str
    key: bytes
    value: bytes
    headers: list[tuple[str, bytes]]
    final: bool


def messages_of(entry: Entry) -> list[Message]:
    """A large entry is cut into parts, each with a key of its own.

    A last revision has its own keys too. Compaction keeps what was written last, and a replay or a worker
    that has been replaced may write an earlier revision after it.
    """
    topic = "history"
    if isinstance(entry, FindingEntry):
        key, final = f"finding/{finding_key(entry.finding)}", entry.finding.state != "open"
    elif isinstance(entry, RunEntry):
        key, final = f"run/{run_key(entry.run)}", entry.run.state == "ended"
    elif isinstance(entry, Notice):
        key, final = f"notice/{entry.posted}/{finding_key(entry.finding)}", True
    else:
        topic, key, final = entry.kind, entry.key, entry.final
    key += "/final" if final else "/draft"
    whole = msgspec.msgpack.encode(entry)
    parts, checksum = wire.cut(whole), zlib.crc32(whole)
    return [
        Message(
            topic,
            f"{key}/{number}".encode(errors="replace"),
            part,
            [("schema", b"%d" % VERSION), ("part", b"%d:%d/%d" % (checksum, number, len(parts)))],
            final,
        )
        for number, part in enumerate(parts, 1)
    ]


class HistoryCopy:
    """It outlives each membership of the group, and reads on where it was."""

    def __init__(self, retention: Retention) -> None:
        self.history = History(None, retention)
        self._positions: dict[TopicPartition, int] = {}
        self._unfinished: dict[bytes, dict[int, bytes]] = {}
        """The parts so far of large entries, by checksum. Compaction leaves some that never become whole."""
        self.whole = False
        """Whether it has once read all that there was."""
        self.current = False
        """The same for this membership."""

    async def follow(self, access: Access) -> None:
        """Raises FutureVersionError, OSError, or the client's errors."""
        self.current = False
        partitions = [TopicPartition(f"{access.prefix}-{name}", 0) for name in TOPICS]
        async with access.reader() as consumer:
            consumer.assign(partitions)
            for partition, offset in self._positions.items():
                consumer.seek(partition, offset)
            ends = await consumer.end_offsets(partitions)
            while True:
                if not self.current:
                    self.current = all([await consumer.position(one) >= end for one, end in ends.items()])
                    self.whole |= self.current
                if fetched := await consumer.getmany(timeout_ms=1000 if self.current else 100):
                    await asyncio.to_thread(self._put, [one for own in fetched.values() for one in own])
                    self._positions |= {partition: own[-1].offset + 1 for partition, own in fetched.items()}

    def _put(self, messages: Iterable[Any]) -> None:
        entries = []
        for message in messages:
            version = dict(message.headers).get("schema") or b""
            if version.isdigit() and len(version) < 9 and int(version) > VERSION:
                raise FutureVersionError("an entry of the history", int(version), VERSION)
            try:
                if (whole := self._joined(message)) is not None:
                    entries.append((_DECODER.decode(whole), message.timestamp * 10**6))
            except (ValueError, RecursionError, msgspec.DecodeError) as error:
                log.warning("skipped a malformed message of %s: %s", message.topic, error)
        self.history.put(entries)
        self.history.prune(time.time_ns())

    def _joined(self, message: Any) -> bytes | None:
        if not (match := _PART.fullmatch(dict(message.headers).get("part") or b"")):
            raise ValueError("it does not say which part it is")
        parts = self._unfinished.setdefault(match[1], {})
        parts[int(match[2])] = message.value or b""
        if len(parts) >= int(match[3]):
            return b"".join(part for _, part in sorted(self._unfinished.pop(match[1]).items()))
        if len(self._unfinished) > _MOST_UNFINISHED:
            del self._unfinished[next(iter(self._unfinished))]
        return None


async def recent_values(
    access: Access, partition: TopicPartition, key: bytes, place: int
) -> AsyncGenerator[list[bytes], None]:
    """The values with that key, from about the offset `place` backwards. Raises the client's errors."""
    async with access.reader() as consumer:
        consumer.assign([partition])
        first = (await consumer.beginning_offsets([partition]))[partition]
        stop = min(place + _AHEAD, (await consumer.end_offsets([partition]))[partition])
        scanned_bytes, count = 0, 2 * _AHEAD
        while stop > first and scanned_bytes < _MOST_SCANNED_BYTES:
            begin, values = max(stop - count, first), []
            consumer.seek(partition, begin)
            # A broker that has deleted some of them since moves the position past those.
            while await consumer.position(partition) < stop:
                async with asyncio.timeout(_REQUEST_S):
                    message = await consumer.getone()
                scanned_bytes += len(message.value or b"") + 100
                if message.key == key and message.offset < stop and message.value:
                    values.append(message.value)
            yield values[::-1]
            stop = begin

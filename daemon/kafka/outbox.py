"""Delivers what the partitions give out, in order and with no holes."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from itertools import groupby
from typing import Any

from jitterscope.daemon.history.kafka import Message, messages_of
from jitterscope.daemon.kafka import wire
from jitterscope.daemon.kafka.partition import Partition
from jitterscope.daemon.kafka.stages import Output
from jitterscope.daemon.kafka.topics import PORTABLE_VALUE_BYTES, Topic
from jitterscope.daemon.kafka.wire import SummaryBundle, SummaryPart
from jitterscope.processors import state

Headers = list[tuple[str, bytes]]
Deliver = Callable[[Topic, int, bytes | None, bytes | None, Headers], Awaitable[int]]
"""Writes a key and value to a partition, however long it takes, and returns the offset."""

_MAX_WAITING_BYTES = 16 * 2**20
_PIECE_HEAD_BYTES = 64
_LINGER_S = 0.02


class Outbox:
    def __init__(self, deliver: Deliver) -> None:
        self._deliver = deliver
        self._pieces: dict[int, list[SummaryPart]] = defaultdict(list)
        self._letters: list[tuple[bytes | None, bytes, Headers]] = []
        self._entries: dict[tuple[str, bytes], Message] = {}
        self._waiting_bytes = 0
        self._wake = asyncio.Event()
        self._delivered = asyncio.Event()
        """Set when the next round has ended."""

    def put(self, partition: Partition[Any], outputs: list[Output]) -> None:
        """Takes the partition's dead letters too."""
        for output in outputs:
            if isinstance(output, tuple):
                self._pieces[output[0]].append(output[1])
                self._waiting_bytes += len(output[1].data)
            else:
                for message in messages_of(output):
                    self._entries[message.topic, message.key] = message
                    self._waiting_bytes += len(message.value)
        for letter in partition.letters:
            about = {
                "reason": letter.reason,
                "detail": letter.detail[:1000],
                "topic": partition.topic,
                "partition": partition.number,
                "offset": letter.offset,
            }
            headers = [(name, str(value).encode(errors="replace")) for name, value in about.items()]
            self._letters.append(
                (letter.key and letter.key[:4096], letter.value[:PORTABLE_VALUE_BYTES], headers)
            )
            self._waiting_bytes += len(letter.value) + 2**13
        partition.letters.clear()
        if self._waiting_bytes:
            self._wake.set()

    async def room(self) -> None:
        if self._waiting_bytes > _MAX_WAITING_BYTES:
            await self.flush()

    async def flush(self) -> None:
        """Returns once all that was put before has been acknowledged."""
        self._wake.set()
        await self._delivered.wait()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            await asyncio.sleep(_LINGER_S)
            self._wake.clear()
            pieces, letters, delivered = self._pieces, self._letters, self._delivered
            self._pieces, self._letters, self._delivered = defaultdict(list), [], asyncio.Event()
            entries, self._entries, self._waiting_bytes = list(self._entries.values()), {}, 0
            await asyncio.gather(
                self._send_entries(entries),
                *(self._send(destination, own) for destination, own in pieces.items()),
                *(self._deliver(Topic.DEAD_LETTERS, 0, *letter) for letter in letters),
            )
            delivered.set()

    async def _send_entries(self, messages: list[Message]) -> None:
        """Attachments first, so that they are there for whoever sees their finding or run; then the drafts."""

        def turn(message: Message) -> tuple[bool, bool]:
            return message.topic == Topic.HISTORY, message.final

        for _, group in groupby(sorted(messages, key=turn), turn):
            await asyncio.gather(
                *(self._deliver(Topic(one.topic), 0, one.key, one.value, one.headers) for one in group)
            )

    async def _send(self, destination: int, pieces: list[SummaryPart]) -> None:
        """One at a time: were a later message to arrive and an earlier one fail, stage 2 would miss it."""
        for bundle in _bundles(pieces):
            await self._deliver(
                Topic.SUMMARIES, destination, None, wire.encode(SummaryBundle(state.VERSION, bundle)), []
            )


def _bundles(pieces: list[SummaryPart]) -> Iterator[list[SummaryPart]]:
    bundle: list[SummaryPart] = []
    size = 0
    for piece in pieces:
        if bundle and size + len(piece.data) > wire.PIECE_BYTES:
            yield bundle
            bundle, size = [], 0
        bundle.append(piece)
        size += len(piece.data) + _PIECE_HEAD_BYTES
    yield bundle

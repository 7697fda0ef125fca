"""What all workers know: the findings, the jobs, and how far stage 1 is. Each reads those topics whole."""

import asyncio
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec
from aiokafka import TopicPartition

from jitterscope.daemon.kafka import wire
from jitterscope.daemon.kafka.access import Access
from jitterscope.daemon.kafka.outbox import Headers
from jitterscope.daemon.kafka.topics import PORTABLE_VALUE_BYTES, Topic
from jitterscope.events.errors import InputError
from jitterscope.processors import state
from jitterscope.processors.finding import Finding
from jitterscope.processors.views import JobView

T = TypeVar("T")
_POSITION = re.compile(rb"([0-9]{1,9}):([0-9]{1,19})")
_PROGRESS = msgspec.msgpack.Decoder(wire.Progress)


@dataclass
class _Entry:
    value: bytes
    partition: int
    position: int
    """Stage 2's offset when it was true."""
    offset: int
    overwritten: bool = False
    """A worker that had been replaced wrote an older value after it, which compaction would keep."""
    brief: Any = None


class CompactedTopic(Generic[T]):
    """One compacted topic. It never goes back to an older value."""

    def __init__(
        self, topic: Topic, decode: Callable[[bytes], T], shorten: Callable[[T], T] = lambda value: value
    ) -> None:
        self.topic, self._decode, self._shorten = topic, decode, shorten
        self._entries: dict[bytes, _Entry] = {}

    def get(self, key: bytes) -> T | None:
        if entry := self._entries.get(key):
            with suppress(InputError, ValueError, msgspec.DecodeError):
                return self._decode(entry.value)
        return None

    def values(self) -> list[T]:
        """From any thread, as is `get`."""
        return [value for key in list(self._entries) if (value := self.get(key))]

    def briefs(self) -> list[T]:
        """The values, shortened. Each is decoded once, however often it is asked for."""
        entries = self._entries.copy()
        for key, entry in entries.items():
            if entry.brief is None and (value := self.get(key)):
                entry.brief = self._shorten(value)
        return [entry.brief for entry in entries.values() if entry.brief]

    def note(self, key: bytes, value: bytes | None, headers: Headers, offset: int) -> None:
        if not (match := _POSITION.fullmatch(dict(headers).get("position") or b"")):
            return
        partition, position, known = int(match[1]), int(match[2]), self._entries.get(key)
        if known and position < known.position:
            known.overwritten |= offset > known.offset
        elif value is None:
            self._entries.pop(key, None)
        elif not known or position > known.position or offset > known.offset:
            self._entries[key] = _Entry(value, partition, position, offset)

    def changes(
        self, partition: int, position: int, wanted: Mapping[bytes, bytes]
    ) -> Iterator[tuple[bytes, bytes | None, Headers]]:
        """What must be written for the topic to show a partition's state."""
        headers = [("schema", b"1"), ("position", f"{partition}:{position}".encode())]
        own = {key: entry for key, entry in self._entries.items() if entry.partition == partition}
        for key in {**own, **wanted}:
            known = own.get(key)
            if not known or (
                known.position <= position and (known.overwritten or known.value != wanted.get(key))
            ):
                yield key, wanted.get(key), headers


class ClusterView:
    def __init__(self) -> None:
        self.findings = CompactedTopic(Topic.FINDINGS, msgspec.json.Decoder(Finding).decode)
        self.jobs = CompactedTopic(
            Topic.JOBS, lambda data: state.load(data, JobView, most_bytes=2**30), _without_history
        )
        self.ticks_ns: dict[int, int] = {}
        self.whole = False
        """Whether it has read all that there was when it began."""

    async def follow(self, access: Access) -> None:
        by_name: dict[str, CompactedTopic[Any]] = {
            one.topic.under(access.prefix): one for one in (self.findings, self.jobs)
        }
        stored = [TopicPartition(name, 0) for name in by_name]
        progress = TopicPartition(Topic.PROGRESS.under(access.prefix), 0)
        async with access.reader() as consumer:
            consumer.assign([*stored, progress])
            await consumer.seek_to_end(progress)
            ends = await consumer.end_offsets(stored)
            while True:
                if not self.whole:
                    self.whole = all([await consumer.position(one) >= end for one, end in ends.items()])
                for one, messages in (await consumer.getmany(timeout_ms=1000)).items():
                    for message in messages:
                        if one != progress:
                            by_name[one.topic].note(
                                message.key, message.value, message.headers, message.offset
                            )
                            continue
                        with suppress(InputError):
                            self.ticks_ns |= wire.decode(message.value or b"", _PROGRESS).ticks_ns
                await asyncio.sleep(0)


def job_key(name: str) -> bytes:
    return b"job/" + name.encode(errors="replace")


def pack_view(view: JobView) -> bytes:
    """A view that is too large for a message loses its history, and then its oldest runs."""
    if len(data := state.dump(view)) <= PORTABLE_VALUE_BYTES:
        return data
    view = _without_history(view)
    while len(data := state.dump(view)) > PORTABLE_VALUE_BYTES and len(view.runs) > 1:
        view = msgspec.structs.replace(view, runs=view.runs[1:])
    return data


def _without_history(view: JobView) -> JobView:
    return msgspec.structs.replace(view, runs=[msgspec.structs.replace(run, history=[]) for run in view.runs])

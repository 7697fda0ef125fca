"""Learns from the progress topic whether the workers took a job: the broker's answer says only that it is stored."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

import msgspec
from aiokafka import TopicPartition, errors

from jitterscope.daemon.kafka import wire
from jitterscope.daemon.kafka.access import Access
from jitterscope.daemon.kafka.topics import Topic
from jitterscope.daemon.sending.patience import RefusedError
from jitterscope.events.errors import InputError

_PROGRESS = msgspec.msgpack.Decoder(wire.Progress)
_SILENCE_S = 5.0
"""Workers write every second, so after this long none is running."""


class Receipt:
    def __init__(self, job: str, ends: Mapping[int, int], judged_in: int, since_ms: int) -> None:
        """The job's batches lie before `ends`, by partition, and the first was stored at `since_ms`."""
        self._job, self._unread, self._judged_in, self._since_ms = job, dict(ends), judged_in, since_ms
        self._measured_ns = 0

    def wait(self, access: Access, patience_s: float) -> bool:
        """False if no worker said in time, or this user may not read it. Raises RefusedError."""
        with suppress(errors.KafkaError, TimeoutError):
            return asyncio.run(asyncio.wait_for(self._follow(access), patience_s))
        return False

    def note(self, progress: wire.Progress) -> bool:
        """Whether both stages have now taken all of the job. Raises RefusedError."""
        if reason := progress.refused.get(self._job):
            raise RefusedError(f"the workers refused job {self._job}: {reason}", 429)
        for number, offset in progress.offsets.items():
            if offset >= self._unread.get(number, offset + 1):
                del self._unread[number]
                self._measured_ns = max(self._measured_ns, progress.ticks_ns.get(number, 0))
        # Stage 2 gets a later tick only after the summaries that came before it.
        return not self._unread and progress.judged_ns.get(self._judged_in, 0) > self._measured_ns

    async def _follow(self, access: Access) -> bool:
        topic, heard_at = TopicPartition(Topic.PROGRESS.under(access.prefix), 0), time.monotonic()
        async with access.reader() as consumer:
            consumer.assign([topic])
            if first := (await consumer.offsets_for_times({topic: self._since_ms}))[topic]:
                consumer.seek(topic, first.offset)
            else:
                consumer.seek(topic, max((await consumer.end_offsets([topic]))[topic] - 1, 0))
            while time.monotonic() - heard_at < _SILENCE_S:
                for message in (await consumer.getmany(timeout_ms=200)).get(topic, ()):
                    try:
                        progress = wire.decode(message.value or b"", _PROGRESS)
                    except InputError:
                        continue
                    if message.timestamp >= self._since_ms and self.note(progress):
                        return True
                    heard_at = time.monotonic()
        return False

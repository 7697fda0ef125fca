"""One membership of the group, from joining to the first failure: the Faust app, and the loops beside it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import islice
from typing import Any

from aiokafka import TopicPartition

from jitterscope.daemon.history.kafka import HistoryCopy
from jitterscope.daemon.hosting.host import until_tick_s
from jitterscope.daemon.kafka import wire
from jitterscope.daemon.kafka.app import KAFKA_ERRORS, explain
from jitterscope.daemon.kafka.cluster_view import ClusterView
from jitterscope.daemon.kafka.options import Options
from jitterscope.daemon.kafka.outbox import Headers
from jitterscope.daemon.kafka.owned import OwnedPartitions
from jitterscope.daemon.kafka.partition import Partition
from jitterscope.daemon.kafka.publisher import Publisher
from jitterscope.daemon.kafka.topics import Topic
from jitterscope.daemon.kafka.wire import Progress, TickMessage
from jitterscope.events.errors import InputError

log = logging.getLogger(__name__)

_BEHIND_S = 30
_MOST_REFUSED = 512
"""Of the jobs in one message of progress, so that it fits Kafka's limit."""
_STUCK_S = 30.0
_FINAL_SAVE_S = 10.0


class Worker:
    def __init__(
        self, options: Options, partitions: int, missed_once: set[object], copy: HistoryCopy
    ) -> None:
        self._copy = copy
        self._options, self.partitions = options, partitions
        self.cluster = ClusterView()
        self.owned = OwnedPartitions(options, partitions, self._deliver, missed_once)
        self.loop = asyncio.get_running_loop()
        self.was_ready = False
        """Whether it has once been up to date, and able to write."""
        self.stuck: dict[object, str] = {}
        """Why each write that is being tried again has failed."""
        self._has_ticked = False
        self.answered_at = self._renewed_at = time.monotonic()
        """When the broker last answered."""
        self._tick_ns: int | None = None
        self._ends_too_low = 0

    async def run(self, stopping: Callable[[], bool]) -> None:
        """Raises InputError if no new attempt could do better, or else whatever went wrong."""
        owned, publisher = self.owned, Publisher(self.owned, self.cluster, self.produce)
        loops = [owned.app.run(), owned.outbox.run(), self.cluster.follow(self._options.access)]
        loops += map(_repeat, [self._tick, self._save, self._refetch, publisher.findings, publisher.jobs])
        loops += [self._stay_member(), self._copy.follow(self._options.access)]
        tasks: list[asyncio.Future[None]] = [owned.failure, *map(asyncio.create_task, loops)]
        try:
            while not stopping():
                for task in (await asyncio.wait(tasks, timeout=0.1, return_when=asyncio.FIRST_COMPLETED))[0]:
                    task.result()
                self._check()
            if time.monotonic() - self.answered_at < _FINAL_SAVE_S:
                await asyncio.wait([asyncio.create_task(self._save(everything=True))], timeout=_FINAL_SAVE_S)
        finally:
            owned.held = {}
            for task in tasks:
                task.cancel()
            await owned.app.stop()

    async def produce(
        self, topic: Topic, partition: int, key: bytes | None, value: bytes | None, headers: Headers
    ) -> int:
        """One attempt. Raises one of KAFKA_ERRORS."""
        name = topic.under(self._options.access.prefix)
        offset = await self.owned.app.produce(name, partition, key, value, headers)
        self.answered_at = time.monotonic()
        return offset

    async def _deliver(
        self, topic: Topic, partition: int, key: bytes | None, value: bytes | None, headers: Headers
    ) -> int:
        deadline, write = time.monotonic() + _STUCK_S, object()
        try:
            while True:
                try:
                    return await self.produce(topic, partition, key, value, headers)
                except KAFKA_ERRORS as error:
                    if time.monotonic() > deadline:
                        raise
                    self.stuck[write] = f"Kafka does not take writes: {explain(error)}"
                await asyncio.sleep(0.5)
        finally:
            self.stuck.pop(write, None)

    def _check(self) -> None:
        owned = self.owned
        if (
            not self.was_ready
            and owned.loaded
            and self.cluster.whole
            and self._copy.current
            and (self._has_ticked or not owned.held)
        ):
            self.was_ready = len(owned.exportable(Topic.EVENTS, Topic.SUMMARIES)) == len(owned.held)
        # Ticks keep every partition moving, so a long silence means that Faust has hung.
        well_at = min(self._renewed_at, owned.fed_at) if owned.held else self._renewed_at
        if time.monotonic() - max(well_at, owned.app.recovering_at) > _STUCK_S + self._options.session_s:
            raise TimeoutError("the group of workers has made no progress")

    async def _stay_member(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.owned.changed.wait(), 0.5)
            self.owned.changed.clear()
            if (term := self.owned.lease.term) is not None:
                with suppress(*KAFKA_ERRORS):
                    await self._renew(term)

    async def _renew(self, term: int) -> None:
        """Commits what the checkpoints cover, which renews the lease, and measures the lag."""
        owned, asked_at = self.owned, time.monotonic()
        held = {TopicPartition(one.topic, one.number): one for one in owned.held.values()}
        offsets = {key: (one.saved_offset, one.offset) for key, one in held.items()}

        async def commit(consumer: Any) -> dict[TopicPartition, int]:
            if held:
                await consumer.commit({key: saved for key, (saved, _) in offsets.items()})
            # A worker with no partitions asks too, to learn that the broker is there.
            progress = TopicPartition(Topic.PROGRESS.under(self._options.access.prefix), 0)
            return dict(await consumer.end_offsets(list(held) or [progress]))

        ends = await owned.app.ask(commit)
        self.answered_at = time.monotonic()
        if held:
            owned.lease.renew(term, asked_at)
        if owned.loaded:
            self._renewed_at = time.monotonic()
        for key, partition in held.items():
            partition.note_end(ends[key])
        short = [key for key, (_, offset) in offsets.items() if ends[key] < offset]
        self._ends_too_low = self._ends_too_low + 1 if short else 0
        if self._ends_too_low > 5:  # a new leader's end can lag for a moment
            raise InputError(
                f"the topic {short[0].topic} has lost messages that were already counted, as if it had been "
                "deleted; start anew with another --kafka-prefix"
            )

    async def _tick(self) -> float:
        """Stage 1 gets the wall clock. Stage 2 gets the time of the slowest partition of stage 1, so that
        a source whose worker is away or behind does not seem to have fallen silent."""
        owned, settings = self.owned, self._options.settings
        if not owned.lease.holds():
            return 0.1
        ticks = {Topic.EVENTS: time.time_ns()}
        known = [self.cluster.ticks_ns.get(number) for number in range(self.partitions)]
        if None not in known and (slowest_ns := min(filter(None, known), default=0)) != self._tick_ns:
            ticks[Topic.SUMMARIES] = self._tick_ns = slowest_ns
        await asyncio.gather(
            *(
                self._deliver(
                    topic,
                    number,
                    None,
                    wire.encode(TickMessage(ticks[topic], settings, topic is Topic.EVENTS)),
                    [],
                )
                for topic, number in owned.held
                if topic in ticks
            )
        )
        self._has_ticked = True
        await self._report_progress()
        return until_tick_s()

    async def _report_progress(self) -> None:
        measuring, judging = map(self.owned.exportable, (Topic.EVENTS, Topic.SUMMARIES))
        if not (ticks_ns := _ticks_ns(measuring)):
            return
        if time.time_ns() - min(ticks_ns.values()) > _BEHIND_S * 1e9:
            log.warning("this worker is over %d s behind, so findings come late; add workers", _BEHIND_S)
        refused: dict[str, str] = {}
        for one in self.owned.held.values():
            refused |= one.newly_refused
            one.newly_refused.clear()
        offsets = {one.number: one.offset for one in measuring}
        progress = Progress(
            ticks_ns, offsets, _ticks_ns(judging), dict(islice(refused.items(), _MOST_REFUSED))
        )
        await self.owned.outbox.flush()
        await self._deliver(Topic.PROGRESS, 0, None, wire.encode(progress), [])

    async def _save(self, everything: bool = False) -> float:
        saving_s = sum(one.saving_s for one in self.owned.held.values())
        await asyncio.gather(
            *(
                self.owned.checkpoint(topic, one)
                for (topic, _), one in self.owned.held.items()
                if (one.offset > one.saved_offset if everything else one.wants_checkpoint(saving_s))
            )
        )
        return 0.25

    async def _refetch(self) -> float:
        """Goes back for messages that Faust left out, unless Kafka no longer has them."""
        for partition in self.owned.held.values():
            if partition.early_offset is not None and self.owned.loaded:
                key, wanted = TopicPartition(partition.topic, partition.number), partition.offset
                with suppress(*KAFKA_ERRORS):
                    async with asyncio.timeout(_FINAL_SAVE_S), self._options.access.reader() as consumer:
                        consumer.assign([key])
                        consumer.seek(key, wanted)
                        first = (await consumer.getone()).offset
                    if partition.offset == wanted < first:
                        partition.skip_to(first)
                    partition.early_offset = None
                    await self.owned.app.seek({key: partition.offset})
        return 0.25


def _ticks_ns(partitions: list[Partition[Any]]) -> dict[int, int]:
    ticks_ns = {one.number: one.core.stage.state.clock.tick_ns for one in partitions}
    return {number: ns for number, ns in ticks_ns.items() if ns is not None}


async def _repeat(action: Callable[[], Awaitable[float]]) -> None:
    """The action returns how long to pause."""
    while True:
        await asyncio.sleep(await action())

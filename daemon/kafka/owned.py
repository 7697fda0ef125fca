"""A worker's partitions: how they are loaded, fed, saved and given up."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from aiokafka import TopicPartition

from jitterscope.daemon.kafka import checkpoints
from jitterscope.daemon.kafka.app import CHANGELOGS, App
from jitterscope.daemon.kafka.lease import HANDOVER_S, Lease
from jitterscope.daemon.kafka.options import Options
from jitterscope.daemon.kafka.outbox import Deliver, Outbox
from jitterscope.daemon.kafka.partition import Partition
from jitterscope.daemon.kafka.stages import Stage1Adapter, Stage2Adapter, StageSetup
from jitterscope.daemon.kafka.topics import Topic
from jitterscope.events.errors import InputError, SchemaError

log = logging.getLogger(__name__)

_TURN_S = 0.005


class OwnedPartitions:
    """The Faust app's Listener."""

    def __init__(self, options: Options, partitions: int, deliver: Deliver, missed_once: set[object]) -> None:
        """`missed_once` outlives it, and holds the checkpoints that were once found missing."""
        self._options, self._count = options, partitions
        self._deliver, self._missed_once = deliver, missed_once
        self.app = App(options.access, partitions, options.session_s, self)
        self.lease = Lease(options.session_s)
        self.outbox = Outbox(deliver)
        self.held: dict[tuple[Topic, int], Partition[Any]] = {}
        """Replaced and never changed, so that other threads may read it."""
        self.loaded = False
        self.changed = asyncio.Event()
        self.fed_at = time.monotonic()
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._free_at = self._yield_at = 0.0
        self._announced: set[int] | None = None

    def exportable(self, *topics: Topic) -> list[Partition[Any]]:
        """The partitions that this worker, and no other, may now export and publish. From any thread."""
        held = self.held if self.lease.holds() else {}
        return [one for (topic, _), one in held.items() if topic in topics and one.caught_up()]

    def share(self) -> float:
        """Of all partitions; that of one if it has none."""
        return max(len(self.held) // len(CHANGELOGS), 1) / self._count

    def positions(self) -> Mapping[TopicPartition, int]:
        return {TopicPartition(one.topic, one.number): one.offset for one in self.held.values()}

    def on_revoked(self) -> None:
        self.lease.revoke()
        self.loaded = False

    def on_assigned(self, partitions: set[int], generation: int) -> None:
        kept = partitions if self.lease.assign(generation) else set()
        self.held = {key: one for key, one in self.held.items() if one.number in kept}
        self._free_at = time.monotonic() + (HANDOVER_S if generation > 1 else 0)
        self.changed.set()

    async def on_recovered(self, partitions: set[int], is_current: Callable[[], bool]) -> None:
        prefix = self._options.access.prefix
        new = [
            (topic, number)
            for topic in CHANGELOGS
            for number in partitions
            if (topic, number) not in self.held
        ]

        async def ask_committed(consumer: Any) -> list[int | None]:
            wanted = (TopicPartition(topic.under(prefix), number) for topic, number in new)
            return list(await asyncio.gather(*map(consumer.committed, wanted)))

        committed = await self.app.ask(ask_committed)
        if not is_current() or self.lease.term is None:
            return
        for topic in CHANGELOGS:
            table = self.app.table(topic)
            for key in [key for key in table if checkpoints.partition_of(key) not in partitions]:
                del table[key]
        loaded = {key: self._load(*key, offset or 0) for key, offset in zip(new, committed, strict=True)}
        self.held, self.loaded = self.held | loaded, True
        self.fed_at = time.monotonic()
        self.changed.set()
        if partitions != self._announced:
            self._announced = partitions
            log.info("working on %d of %d partitions: %s", len(partitions), self._count, sorted(partitions))

    async def on_message(self, topic: Topic, message: Any) -> None:
        await self.outbox.room()
        if time.monotonic() > self._yield_at:  # a backlog must not starve the checkpoints and the lease
            await asyncio.sleep(0)
            self._yield_at = time.monotonic() + _TURN_S
        if (partition := self.held.get((topic, message.partition))) and not self.failure.done():
            try:
                self.outbox.put(partition, partition.feed(message.offset, message.key, message.value or b""))
            except Exception as error:  # Faust would go on to the next message
                self.failure.set_exception(error)
            self.fed_at = time.monotonic()

    async def checkpoint(self, topic: Topic, partition: Partition[Any]) -> None:
        """The order is what makes a crash at any point safe."""
        table, changelog, number = self.app.table(topic), CHANGELOGS[topic], partition.number
        frozen = partition.freeze()
        self.outbox.put(partition, [])
        await self.outbox.flush()  # whoever loads the checkpoint will not give these outputs again
        for key, value in checkpoints.entries(number, frozen).items():
            await self._deliver(changelog, number, key, value, [])
            table[key] = value
        partition.saved_offset = max(partition.saved_offset, frozen.offset)
        old = checkpoints.keys_before(table, number, frozen.offset)
        await asyncio.gather(*(self._deliver(changelog, number, key, None, []) for key in old))
        for key in old:
            table.pop(key, None)

    def _load(self, topic: Topic, number: int, committed: int) -> Partition[Any]:
        options, name = self._options, topic.under(self._options.access.prefix)
        setup = StageSetup(number, self._count, options.settings, options.backend)
        kind: Any = Stage1Adapter if topic is Topic.EVENTS else Stage2Adapter
        partition: Partition[Any] | None = None
        for data in checkpoints.whole(self.app.table(topic), number):
            try:
                partition = Partition(kind, name, setup, checkpoint := checkpoints.decode(data))
            except SchemaError:
                raise
            except InputError:
                continue
            if checkpoint.partitions != self._count:
                raise InputError(
                    f"the topic {name} had {checkpoint.partitions} partitions, and now has {self._count}. "
                    "State is bound to its partition: start anew with another --kafka-prefix"
                )
            break
        partition = partition or Partition(kind, name, setup)
        if partition.offset < committed:
            # Only what a checkpoint covers is committed. Faust may have skipped a message, so look twice.
            if (name, number, committed) not in self._missed_once:
                self._missed_once.add((name, number, committed))
                raise LookupError(f"the checkpoint of {name}, partition {number}, was not recovered")
            log.error("the checkpoint of %s, partition %d, is damaged; reading the topic again", name, number)
            partition.losses["damaged_snapshot"] += 1
        partition.hide_until(self._free_at)
        return partition

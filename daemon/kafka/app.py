"""The Faust app: an agent and a table for each stage. All that depends on Faust's internals is here.

Faust assigns the partitions, delivers their messages and recovers the tables. It is kept from the offsets:
it would acknowledge a message whose outputs are not yet safe.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import faust
from aiokafka import TopicPartition, errors
from faust.exceptions import ProducerSendError
from faust.tables.manager import TableManager
from faust.tables.recovery import Recovery
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer
from faust.types import TP
from mode.threads import WorkerThread

from jitterscope.daemon.kafka.access import Access
from jitterscope.daemon.kafka.topics import MAX_MESSAGE_BYTES, Topic

T = TypeVar("T")

CHANGELOGS = {Topic.EVENTS: Topic.STAGE1, Topic.SUMMARIES: Topic.STAGE2}
KAFKA_ERRORS = (errors.KafkaError, ProducerSendError, TimeoutError)
_REQUEST_S = 10.0
_LEAVE_S = 2.0
_FETCH_BYTES, _FETCH_MS = 2**19, 100
"""The broker answers a fetch once it has so much, or after so long. A fetch costs as much as several batches."""
_FAUST_LOG = logging.getLogger("faust")  # or a subclass would log under our name


class Listener(Protocol):
    """Called on the app's loop."""

    def on_revoked(self) -> None: ...

    def on_assigned(self, partitions: set[int], generation: int) -> None: ...

    async def on_recovered(self, partitions: set[int], is_current: Callable[[], bool]) -> None:
        """The tables hold these partitions' changelogs, for as long as `is_current` says so."""

    def positions(self) -> Mapping[TopicPartition, int]:
        """Where to read on."""

    async def on_message(self, topic: Topic, message: Any) -> None:
        """Around a rebalance, messages may repeat or be left out."""


class App:
    def __init__(self, access: Access, partitions: int, session_s: float, listener: Listener) -> None:
        self.listener = listener
        self.inputs = {topic.under(access.prefix) for topic in CHANGELOGS}
        self.thread: _Thread | None = None
        """The consumer's, once Faust has made it."""
        self.recovering_at = 0.0
        """When a changelog's message last came."""
        app: Any = _App(
            f"{access.prefix}-workers",
            broker=[f"kafka://{server}" for server in access.servers()],
            broker_client_id="jitterscope",
            broker_credentials=_credentials(access.security()),
            broker_session_timeout=session_s,
            broker_heartbeat_interval=0.5,
            broker_request_timeout=max(session_s + 5, 20),
            broker_rebalance_timeout=max(session_s, 15),
            broker_max_poll_records=256,
            canonical_url="http://localhost",
            env_prefix="JITTERSCOPE_FAUST",  # or a BROKER_URL that is meant for another program would win
            key_serializer="raw",
            value_serializer="raw",
            producer_acks=-1,
            producer_linger=0,
            producer_max_batch_size=2**18,
            producer_max_request_size=MAX_MESSAGE_BYTES,
            producer_request_timeout=_REQUEST_S,
            store="memory://",
            stream_buffer_maxsize=2,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            topic_partitions=partitions,
            web_enabled=False,
            TableManager=_Tables,
        )
        self._app = app
        app.owner = self
        app.transport.Consumer = _Consumer
        self._tables = {topic: self._add_stage(access.prefix, topic) for topic in CHANGELOGS}
        app.on_partitions_revoked.connect(self._revoked)
        app.on_partitions_assigned.connect(self._assigned)

    def table(self, topic: Topic) -> dict[bytes, bytes]:
        """The entries of the stage that reads this topic. Who changes them must write the changelog."""
        entries: dict[bytes, bytes] = self._tables[topic].data.data
        return entries

    async def run(self) -> None:
        """Raises what made Faust crash, or what the group's coordinator refused."""
        starting = asyncio.create_task(self._app.start())
        try:
            while not self._app.crashed:
                if starting.done():
                    starting.result()
                if self.thread and (refusal := self.thread.refusal()):
                    raise refusal
                await asyncio.sleep(0.2)
        finally:
            starting.cancel()
        raise self._app.crash_reason

    async def stop(self) -> None:
        """Leaves the group if the broker is there, and lets go of all connections."""
        app = self._app
        if self.thread:
            app.consumer.stop_flow()
            await self.thread.end()
        if producer := app.producer._producer:
            await asyncio.wait([asyncio.create_task(producer.stop())], timeout=_LEAVE_S)
            await producer.client.close()

    async def produce(
        self, topic: str, partition: int, key: bytes | None, value: bytes | None, headers: Any
    ) -> int:
        """One attempt. Returns the offset, once all replicas have it."""
        sent = await self._app.producer.send_and_wait(topic, key, value, partition, None, headers)
        return int(sent.offset)

    async def ask(self, request: Callable[[Any], Awaitable[T]]) -> T:
        """Runs a request of the group's aiokafka consumer on its own thread.

        Faust's way there crashes on a failed commit, and has no timeout.
        """
        if not (thread := self.thread) or not (client := thread.client):
            raise TimeoutError("the consumer has not started")

        async def bounded() -> T:
            async with asyncio.timeout(_REQUEST_S):
                return await request(client)

        # Shielded, as a cancel cannot be passed to a loop that has closed.
        try:
            return await asyncio.shield(run_on(thread.thread_loop, bounded()))
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            # Faust cancels its thread's work when it crashes. That is a request with no answer, and the worker goes on.
            raise TimeoutError("the consumer stopped before it answered") from None

    async def seek(self, positions: Mapping[TopicPartition, int]) -> None:
        async def move(consumer: Any) -> None:
            for partition in consumer.assignment() & positions.keys():
                consumer.seek(partition, positions[partition])

        await self.ask(move)
        for partition in positions:
            self._app.consumer._read_offset.pop(partition, None)  # Faust drops whatever is below it

    def _add_stage(self, prefix: str, topic: Topic) -> Any:
        async def agent(stream: Any) -> None:
            events: AsyncIterator[Any] = stream.noack().events()
            async for event in events:
                for message in event.message.value:  # _Thread.getmany bundles them
                    await self.listener.on_message(topic, message)

        async def on_changelog_event(event: object) -> None:
            self.recovering_at = time.monotonic()

        raw = {"key_type": bytes, "value_type": bytes, "acks": False, "allow_empty": True}
        self._app.agent(self._app.topic(topic.under(prefix), **raw), name=f"{topic}-agent")(agent)
        return self._app.Table(
            f"{topic}-state",
            key_type=bytes,
            value_type=bytes,
            changelog_topic=self._app.topic(CHANGELOGS[topic].under(prefix), **raw),
            on_changelog_event=on_changelog_event,
            recovery_buffer_size=8,
        )

    async def _revoked(self, app: Any, revoked: object, **_: object) -> None:
        self.listener.on_revoked()

    async def _assigned(self, app: Any, assigned: Any, **_: object) -> None:
        self.listener.on_assigned({one.partition for one in assigned}, app.consumer_generation_id)


def log_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """An exception that no task awaited. Faust also leaves tasks unfinished at every stop, which is no error."""
    error = context.get("exception")
    _FAUST_LOG.log(logging.WARNING if error else logging.INFO, "%s", context["message"], exc_info=error)


def explain(error: Exception) -> str:
    return str(error) or type(error).__name__


def run_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
    """On another thread's loop. Raises RuntimeError if that has closed."""
    # A loop that stops drops the work that it has not begun. Started here, that work is not warned of.
    primed = _primed(work)
    primed.send(None)
    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(primed, loop))


async def _primed(work: Coroutine[Any, Any, T]) -> T:
    with closing(work):
        await asyncio.sleep(0)
        return await work


class _App(faust.App):
    logger = _FAUST_LOG

    def _create_directories(self) -> None:
        """The tables are in memory."""


class _Recovery(Recovery):
    logger = _FAUST_LOG
    app: Any

    async def on_recovery_completed(self, generation_id: int = 0) -> None:
        """Faust comes here after a recovery that a rebalance cut short, too."""

        def is_current() -> bool:
            return bool(generation_id == self.app.consumer_generation_id)

        self.flush_buffers()
        await self.app.owner.listener.on_recovered({one.partition for one in self.active_tps}, is_current)
        await super().on_recovery_completed(generation_id)


class _Tables(TableManager):
    logger = _FAUST_LOG

    @cached_property
    def recovery(self) -> Recovery:
        return _Recovery(self.app, self, beacon=self.beacon)


class _Consumer(Consumer):
    logger = _FAUST_LOG
    app: Any

    def _new_consumer_thread(self) -> Any:
        self.app.owner.thread = thread = _Thread(self, loop=self.loop, beacon=self.beacon)
        return thread

    async def perform_seek(self) -> None:
        """To where the state is, not to what was committed."""
        await self.app.owner.seek(self.app.owner.listener.positions())

    def on_buffer_full(self, tp: object) -> None:
        """Waiting for room is enough. Faust would pause the partition, and sleep a second."""

    async def verify_all_partitions_active(self) -> None:
        """It only logs, and crashes if it meets a rebalance."""


class _Background(WorkerThread):
    def start(self) -> None:
        self.daemon = True
        super().start()

    def run(self) -> None:
        try:
            super().run()
        except (Exception, asyncio.CancelledError) as error:  # the app has been told
            _FAUST_LOG.info("the consumer's thread ended", exc_info=error)


class _Thread(AIOKafkaConsumerThread):
    """Faust's own cannot be stopped while the broker is away."""

    logger = _FAUST_LOG
    Worker = _Background
    client: Any = None
    """The aiokafka consumer."""

    def _create_consumer(self, loop: asyncio.AbstractEventLoop) -> Any:
        loop.set_exception_handler(log_loop_error)
        self.client = consumer = super()._create_consumer(loop)
        consumer._fetch_min_bytes, consumer._fetch_max_wait_ms = _FETCH_BYTES, _FETCH_MS
        return consumer

    async def getmany(self, active_partitions: Any, timeout: float) -> Any:
        """Gives an agent all that was fetched for it as the value of one message.

        Faust spends more on passing a message to an agent than we do on a small batch.
        """
        app: Any = self.app
        fetched = dict(await super().getmany(active_partitions, timeout))
        bundles: dict[str, list[Any]] = defaultdict(list)
        for partition in [one for one in fetched if one.topic in app.owner.inputs]:
            bundles[partition.topic] += fetched.pop(partition)
        for messages in filter(None, bundles.values()):
            last = messages[-1]
            fetched[TP(last.topic, last.partition)] = [replace(last, value=messages)]
        return fetched

    def refusal(self) -> Exception | None:
        """aiokafka leaves the group alone until a poll has taken this error. Faust's polls go past it."""
        return getattr(self.client and self.client._coordinator, "_pending_exception", None)

    def on_crash(self, *_: object, **__: object) -> None:
        """Faust would print a traceback past the log. The worker logs the cause when it joins again."""

    async def on_thread_stop(self) -> None:
        if self.client:
            await asyncio.wait([asyncio.create_task(self.client.stop())], timeout=_LEAVE_S)
            await self.client._client.close()

    async def end(self) -> None:
        def cancel() -> None:
            if self._method_queue:
                self._method_queue._stopped.set()
            self._stopped.set()

        if self._thread and self._thread.is_alive():
            with suppress(RuntimeError):
                self.thread_loop.call_soon_threadsafe(cancel)
            await asyncio.to_thread(self._thread.join, 2 * _LEAVE_S)


def _credentials(security: dict[str, Any]) -> Any:
    context = security["ssl_context"]
    if "sasl_mechanism" not in security:
        return faust.SSLCredentials(context) if context else None
    return faust.SASLCredentials(
        username=security["sasl_plain_username"],
        password=security["sasl_plain_password"],
        mechanism=security["sasl_mechanism"],
        ssl_context=context,
    )

"""The host of a cluster: it keeps a worker running on a thread of its own, and answers HTTP requests from its state."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncGenerator, Coroutine
from concurrent.futures import Future
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any, TypeVar

from aiokafka import TopicPartition
from aiokafka.errors import MessageSizeTooLargeError

from jitterscope.daemon.history.entries import Entry
from jitterscope.daemon.history.kafka import HistoryCopy, messages_of, recent_values
from jitterscope.daemon.history.store import History
from jitterscope.daemon.hosting.host import Reading, UnavailableError, read_batch
from jitterscope.daemon.kafka import metrics, topics, wire
from jitterscope.daemon.kafka.app import KAFKA_ERRORS, explain, log_loop_error, run_on
from jitterscope.daemon.kafka.cluster_view import ClusterView, job_key
from jitterscope.daemon.kafka.options import Options
from jitterscope.daemon.kafka.outbox import Headers
from jitterscope.daemon.kafka.partition import Partition
from jitterscope.daemon.kafka.splitting import split
from jitterscope.daemon.kafka.topics import MAX_VALUE_BYTES, PORTABLE_VALUE_BYTES, Topic
from jitterscope.daemon.kafka.worker import Worker
from jitterscope.daemon.sending.patience import UnreachableError
from jitterscope.events.codec import unpack
from jitterscope.events.errors import InputError
from jitterscope.events.records import Accept
from jitterscope.events.source import Source
from jitterscope.processors.finding import Finding
from jitterscope.processors.views import JobView

log = logging.getLogger(__name__)
T = TypeVar("T")

_MAX_BACKLOG_BYTES = 16 * 2**20
_ANSWER_S = 20.0
_READING_S = 1.0
_SILENCE_S = 3.0
_RETRY_S = 1.0
_JOINING = "the worker is joining the others and catching up"


class KafkaHost:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._thread = threading.Thread(target=self._supervise, name="worker", daemon=True)
        self._checked: Future[None] = Future()
        self._stopping = threading.Event()
        self._worker: Worker | None = None
        self._last_cluster = ClusterView()
        self._copy = HistoryCopy(options.retention)
        self._fault: str | None = None
        self._joining = _JOINING
        self._backlog_bytes = 0
        self._figures: dict[Partition[Any], metrics.PartitionFigures] = {}
        self._taking_figures: asyncio.Future[None] | None = None

    async def start(self) -> None:
        """A refused login or an unfit topic is an error. An absent broker is only trouble."""
        self._thread.start()
        await asyncio.wrap_future(self._checked)

    async def stop(self) -> None:
        self._stopping.set()
        await asyncio.to_thread(self._thread.join, _ANSWER_S)
        await asyncio.to_thread(self._copy.history.close)

    def alive(self) -> bool:
        return self._thread.is_alive()

    def trouble(self) -> str | None:
        if self._stopping.is_set():
            return "the daemon is stopping"
        worker = self._worker
        return self._fault or (None if worker and worker.was_ready else self._joining)

    async def submit(self, data: bytes) -> None:
        if len(data) > MAX_VALUE_BYTES:
            raise InputError(f"the batch is over the events topic's limit of {MAX_VALUE_BYTES} bytes")
        if self._backlog_bytes and self._backlog_bytes + len(data) > _MAX_BACKLOG_BYTES:
            raise UnavailableError("the daemon is behind")
        self._backlog_bytes += len(data)
        try:
            batch, values = await asyncio.to_thread(read_batch, data), [data]
            if len(data) > PORTABLE_VALUE_BYTES:
                values = await asyncio.to_thread(lambda: list(split(unpack([batch]), data)))
            for value in values:
                await self._write(Topic.EVENTS, batch.source.route, value)
        finally:
            self._backlog_bytes -= len(data)

    async def accept(self, finding_id: str) -> Finding | None:
        history, deadline = self.history(), time.monotonic() + _ANSWER_S
        if (finding := await asyncio.to_thread(history.finding, finding_id)) and finding.state == "open":
            await self._write(Topic.SUMMARIES, finding.job, wire.encode(Accept(finding.job, finding.id)))
        while (finding := await asyncio.to_thread(history.finding, finding_id)) and finding.state == "open":
            if time.monotonic() > deadline:
                raise UnavailableError("the finding will be accepted once its job's worker has caught up")
            await asyncio.sleep(0.05)
        return finding

    async def findings(self) -> list[Finding]:
        found = await asyncio.to_thread(self._cluster().findings.briefs)
        return sorted(found, key=lambda finding: (finding.job, finding.detected_ns, finding.id))

    async def jobs(self, history: bool = False) -> list[JobView]:
        compacted = self._cluster().jobs
        views = await asyncio.to_thread(compacted.values if history else compacted.briefs)
        return sorted(views, key=lambda view: view.job)

    async def job(self, name: str) -> JobView | None:
        return await asyncio.to_thread(self._cluster().jobs.get, job_key(name))

    async def reading(self) -> Reading:
        if not (worker := self._worker):
            return metrics.reading({}, [], self._backlog_bytes)
        owned = worker.owned

        def exportable() -> list[Partition[Any]]:
            return owned.exportable(Topic.EVENTS, Topic.SUMMARIES)

        async def take_figures() -> None:
            self._figures = {one: metrics.figures_of(one) for one in exportable()}

        with suppress(UnavailableError):
            if not self._taking_figures or self._taking_figures.done():
                self._taking_figures = self._on_worker(worker, take_figures())
            await asyncio.wait([self._taking_figures], timeout=_READING_S)
        figures = self._figures
        held = owned.held.values() if owned.lease.holds() else []
        return metrics.reading(
            {one: figures[one] for one in exportable() if one in figures}, held, self._backlog_bytes
        )

    def history(self) -> History:
        if not self._copy.whole or self._stopping.is_set():
            raise UnavailableError(self.trouble() or _JOINING)
        return self._copy.history

    def owns(self, job: str) -> bool:
        if not (worker := self._worker) or self.trouble():
            return False
        number = topics.partition_of(job, worker.partitions)
        return any(one.number == number for one in worker.owned.exportable(Topic.SUMMARIES))

    async def record(self, entry: Entry) -> None:
        for one in messages_of(entry):
            await self._produce(self._writer(), Topic(one.topic), 0, one.key, one.value, one.headers)
        await asyncio.to_thread(self.history().put, [(entry, time.time_ns())])

    async def recent_batches(self, source: Source, place: int) -> AsyncGenerator[list[bytes], None]:
        access, number = self._options.access, topics.partition_of(source.route, self._writer().partitions)
        partition = TopicPartition(Topic.EVENTS.under(access.prefix), number)
        try:
            async with aclosing(recent_values(access, partition, source.route.encode(), place)) as groups:
                async for group in groups:
                    yield group
        except KAFKA_ERRORS as error:
            log.warning("cannot read a finding's events back from Kafka: %s; trying again", explain(error))
            raise UnavailableError(explain(error)) from None

    def _cluster(self) -> ClusterView:
        """While the broker is away, what was last known."""
        worker = self._worker
        if worker and worker.cluster.whole:
            self._last_cluster = worker.cluster
        if not self._last_cluster.whole:
            raise UnavailableError(self.trouble() or _JOINING)
        return self._last_cluster

    async def _write(self, topic: Topic, key: str, value: bytes) -> None:
        worker = self._writer()
        await self._produce(
            worker, topic, topics.partition_of(key, worker.partitions), key.encode(), value, []
        )

    def _writer(self) -> Worker:
        worker = self._worker
        if self._fault or not worker or (worker.owned.lease.term is None and not worker.was_ready):
            raise UnavailableError(self.trouble() or _JOINING)
        return worker

    async def _produce(
        self, worker: Worker, topic: Topic, partition: int, key: bytes, value: bytes, headers: Headers
    ) -> None:
        writing = self._on_worker(worker, worker.produce(topic, partition, key, value, headers))
        await asyncio.wait([writing], timeout=_ANSWER_S)
        if (
            writing.done()
            and not writing.cancelled()
            and isinstance(writing.exception(), MessageSizeTooLargeError)
        ):
            raise InputError("one record of the batch is over the topic's max.message.bytes")
        if writing.cancel() or writing.cancelled() or writing.exception():
            raise UnavailableError(self.trouble() or "Kafka has not acknowledged it")

    @staticmethod
    def _on_worker(worker: Worker, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        try:
            return run_on(worker.loop, work)
        except RuntimeError:
            raise UnavailableError(_JOINING) from None

    # All that follows runs on the worker's thread.

    def _supervise(self) -> None:
        missed_once: set[object] = set()
        layout = replace(self._options.layout, history=self._options.retention)
        while not self._stopping.is_set():
            try:
                partitions = topics.prepare(self._options.access, layout)
            except Exception as error:
                if not self._checked.done() and not isinstance(error, UnreachableError):
                    return self._checked.set_exception(error)
                self._report(str(error))
                partitions = 0
            if not self._checked.done():
                self._checked.set_result(None)
            try:
                if partitions:
                    self._report(None)
                    _run(self._run_worker(partitions, missed_once))
            except InputError as error:
                return log.error("stopping: %s", error)
            except Exception as error:
                expected = isinstance(error, (*KAFKA_ERRORS, OSError)) or type(error) is LookupError
                cause = explain(error)
                self._joining = f"{_JOINING}, after: {cause}"
                log.warning("joining the group again, after: %s", cause, exc_info=None if expected else error)
            self._stopping.wait(_RETRY_S)
        return None

    async def _run_worker(self, partitions: int, missed_once: set[object]) -> None:
        self._worker = worker = Worker(self._options, partitions, missed_once, self._copy)
        watching = asyncio.create_task(self._watch(worker))
        try:
            await worker.run(self._stopping.is_set)
        finally:
            watching.cancel()
            self._last_cluster = worker.cluster if worker.cluster.whole else self._last_cluster
            self._worker, self._taking_figures, self._figures = None, None, {}

    async def _watch(self, worker: Worker) -> None:
        """Silence may be a rebalance or a slow machine, so ask the broker before reporting that it is away."""
        while True:
            await asyncio.sleep(0.5)
            try:
                if time.monotonic() - worker.answered_at > _SILENCE_S:
                    await asyncio.to_thread(self._options.access.probe)
            except InputError as error:
                self._report(str(error))
            else:
                self._report(next(iter(worker.stuck.values()), None))

    def _report(self, fault: str | None) -> None:
        if fault and fault != self._fault:
            log.error("%s; trying again", fault)
        elif self._fault and not fault:
            log.info("Kafka answers again")
        self._fault = fault


def _run(work: Coroutine[Any, Any, None]) -> None:
    """As asyncio.run, which would wait for ever: some of Faust's tasks ignore a cancel."""
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    loop.set_exception_handler(log_loop_error)
    try:
        loop.run_until_complete(work)
    finally:
        for _ in range(20):
            if tasks := asyncio.all_tasks(loop):
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(tasks, timeout=0.1))
        loop.close()

"""Sends batches to the events topic."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kafka import KafkaProducer, errors

from jitterscope.daemon.kafka import topics
from jitterscope.daemon.kafka.access import Access
from jitterscope.daemon.kafka.receipt import Receipt
from jitterscope.daemon.kafka.splitting import split
from jitterscope.daemon.kafka.topics import MAX_MESSAGE_BYTES, MAX_VALUE_BYTES, Layout, Topic
from jitterscope.daemon.sending.patience import Patience, RefusedError, UnreachableError
from jitterscope.events.records import Batch

_MAX_PENDING_BYTES = 32 * 2**20
_ANSWER_S = 10.0
_POLL_S = 1.0


@dataclass
class _Pending:
    key: bytes
    value: bytes
    future: Any = None


class _Producer(KafkaProducer):  # type: ignore[misc]
    def flush(self, timeout: float | None = None) -> None:
        """`close` calls it, and would raise before it stops its thread if a batch were under way."""


class KafkaSender:
    """A Sender. A partition has one batch under way at a time, so no retry can change their order."""

    def __init__(
        self,
        access: Access,
        *,
        create_topics: bool = False,
        patience_s: float = 60.0,
        on_wait: Callable[[str], None] = lambda reason: None,
    ) -> None:
        """Without `create_topics` it waits for a worker to make them, with the layout that it was given."""
        self._access = access
        self._topic = Topic.EVENTS.under(access.prefix)
        self._create_topics = create_topics
        self._patience = Patience(patience_s, on_wait)
        self._producer: Any = None
        self._partitions = 0
        self.made_topics = False
        self._pending: dict[int, _Pending] = {}
        self._ends: dict[int, int] = {}
        self._since_ms = 0
        self.url = f"kafka://{','.join(access.servers())}/{self._topic}"

    def send(self, batch: Batch) -> None:
        for value in split(batch):
            self._send(batch.source.route, value)

    def _send(self, route: str, value: bytes) -> None:
        if len(value) > MAX_VALUE_BYTES:
            raise RefusedError(f"a batch of {len(value)} bytes is over the limit of {MAX_VALUE_BYTES}", 413)

        def attempt() -> None:
            partition = topics.partition_of(route, self._partitions)
            self._settle(partition)
            while sum(len(one.value) for one in self._pending.values()) + len(value) > _MAX_PENDING_BYTES:
                self._settle(next(iter(self._pending)))
            self._pending[partition] = self._post(partition, _Pending(route.encode(), value))

        self._persist(attempt)

    def flush(self) -> None:
        def attempt() -> None:
            for partition in list(self._pending):
                self._settle(partition)

        if self._pending:
            self._persist(attempt)

    def confirm(self, job: str) -> bool:
        """After `flush`: whether the workers say that they have taken the job. Raises RefusedError."""
        receipt = Receipt(job, self._ends, topics.partition_of(job, self._partitions), self._since_ms)
        return receipt.wait(self._access, self._patience.seconds)

    def interrupt(self) -> None:
        self._patience.interrupted.set()

    def close(self) -> None:
        if self._producer:
            self._producer.close(timeout=0)
        self._producer = None

    def _persist(self, attempt: Callable[[], None]) -> None:
        def connected() -> None:
            try:
                if not self._producer:
                    self._connect()
                attempt()
            except (
                errors.AuthorizationError,
                errors.MessageSizeTooLargeError,
                errors.InvalidRecordError,
            ) as error:
                self.close()
                self._pending.clear()
                raise RefusedError(f"{self.url} refused a batch: {error}", 403) from None
            except errors.KafkaError as error:
                self.close()
                raise UnreachableError(f"cannot write to {self.url}: {error}") from None
            except UnreachableError:
                self.close()
                raise

        self._patience.persist(connected)

    def _connect(self) -> None:
        self._partitions = topics.count_partitions(self._access)
        if not self._partitions and self._create_topics:
            self._partitions = topics.prepare(self._access, Layout())
            self.made_topics = True
        if not self._partitions:
            raise UnreachableError(f"there is no topic {self._topic}; `jitterscope serve --kafka` makes it")
        self._producer = _Producer(
            **self._access.client_options(),
            acks="all",
            enable_idempotence=False,  # the core counts a repeat once
            allow_auto_create_topics=False,
            max_request_size=MAX_MESSAGE_BYTES,
            max_block_ms=_ANSWER_S * 1000,
            bootstrap_timeout_ms=_ANSWER_S * 1000,
            reconnect_backoff_max_ms=1000,
            metrics_enabled=False,
        )
        for partition, pending in self._pending.items():
            self._post(partition, pending)

    def _post(self, partition: int, pending: _Pending) -> _Pending:
        pending.future = self._producer.send(self._topic, pending.value, pending.key, partition=partition)
        return pending

    def _settle(self, partition: int) -> None:
        if pending := self._pending.get(partition):
            deadline = time.monotonic() + _ANSWER_S
            while not pending.future.is_done:
                with suppress(errors.KafkaTimeoutError):
                    pending.future.get(_POLL_S)
                if not pending.future.is_done and (
                    self._patience.interrupted.is_set() or time.monotonic() > deadline
                ):
                    raise UnreachableError(f"cannot write to {self.url}: the broker does not answer")
            stored = pending.future.get()
            self._ends[partition] = stored.offset + 1
            self._since_ms = min(self._since_ms or stored.timestamp, stored.timestamp)
            del self._pending[partition]

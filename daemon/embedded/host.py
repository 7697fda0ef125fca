"""The host that needs nothing installed: one thread runs the core over a log on disk."""

import asyncio
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from jitterscope.daemon.embedded.store import Store
from jitterscope.daemon.history.entries import Entry
from jitterscope.daemon.history.retention import Retention
from jitterscope.daemon.history.store import History
from jitterscope.daemon.hosting.host import (
    CoreError,
    OverLimitError,
    Reading,
    UnavailableError,
    log_finding,
    read_batch,
    skipped_by_job,
    until_tick_s,
)
from jitterscope.daemon.hosting.refusals import Refusals
from jitterscope.events import codec
from jitterscope.events.errors import InputError
from jitterscope.events.records import Accept, Tick
from jitterscope.events.source import Source
from jitterscope.processors.finding import Finding
from jitterscope.processors.measure.stats.backend import Backend, NumpyAccumulator
from jitterscope.processors.settings import Settings
from jitterscope.processors.views import JobView

log = logging.getLogger(__name__)
T = TypeVar("T")

_GROUP_S = 0.05
_GATHER_S = 0.02
"""While many senders are at work, small batches wait this long for each other. They then share one fsync and one
change of thread, which cost more than a batch itself. An agent of eight GPUs waits 0.16 s in each 0.75 s."""
_MANY_SENDERS, _MANY_FOR_S = 4, 2.0
_SMALL_BYTES = 32 * 2**10
_READING_S = 0.5
_MAX_WAITING = 4096
_BEHIND = "the daemon is behind"
_MORE_CPU = "give it a faster core, or run several workers with --kafka"
_LOAD_S, _MOST_LOAD = 30.0, 0.95


@dataclass
class _Task:
    work: Callable[[], Any]
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None

    def run(self, *expected: type[Exception]) -> None:
        try:
            self.result = None if self.future.cancelled() else self.work()
        except expected as error:
            self.error = error


class EmbeddedHost:
    def __init__(
        self,
        data_dir: Path,
        settings: Settings,
        *,
        backend: Backend = NumpyAccumulator,
        max_disk_bytes: int = 2**30,
        max_backlog_bytes: int = 16 * 2**20,
        retention: Retention | None = None,
    ) -> None:
        self._open = lambda: Store(data_dir, settings, max_disk_bytes, backend, retention)
        self._max_backlog_bytes = max_backlog_bytes
        self._backlog_bytes = 0
        self._writes: deque[_Task] = deque()
        self._reads: deque[_Task] = deque()
        self._wake = threading.Event()
        self._gathering = self._stopping = False
        self._thread = threading.Thread(target=self._run, name="core", daemon=True)
        self._refusals = Refusals()
        self._announced: set[str] = set()
        self._reading: Reading | None = None
        self._next_reading: asyncio.Future[None] | None = None

    async def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._store = await asyncio.to_thread(self._open)
        self._thread.start()

    async def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        await asyncio.to_thread(self._thread.join)

    def alive(self) -> bool:
        return self._thread.is_alive()

    def trouble(self) -> str | None:
        return "the daemon is stopping" if self._stopping else self._store.trouble

    async def submit(self, data: bytes) -> None:
        if self._backlog_bytes and self._backlog_bytes + len(data) > self._max_backlog_bytes:
            log.warning("%s, and tells senders to come back; %s", _BEHIND, _MORE_CPU)
            raise UnavailableError(_BEHIND)
        self._backlog_bytes += len(data)
        try:
            await self._ask(self._writes, lambda: self._take_batch(data), may_wait=len(data) < _SMALL_BYTES)
        finally:
            self._backlog_bytes -= len(data)

    async def accept(self, finding_id: str) -> Finding | None:
        return await self._ask(self._writes, lambda: self._accept(finding_id))

    async def findings(self) -> list[Finding]:
        return await self._ask(self._reads, lambda: self._store.core.stage2.findings())

    async def jobs(self, history: bool = False) -> list[JobView]:
        return await self._ask(self._reads, lambda: self._store.core.stage2.jobs(history))

    async def job(self, name: str) -> JobView | None:
        return await self._ask(self._reads, lambda: self._store.core.stage2.job(name, history=True))

    async def reading(self) -> Reading:
        if not self._next_reading or self._next_reading.done():
            self._next_reading = self._ask(self._reads, self._take_reading)
        # Shielded, so that a reading that comes too late for this scrape is there for the next.
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(self._next_reading), _READING_S)
        if not self._reading:
            raise UnavailableError(_BEHIND)  # zeros would look like a reset of every counter
        return replace(self._reading, backlog_bytes=self._backlog_bytes, disk_bytes=self._store.size_bytes)

    def history(self) -> History:
        if self._stopping:
            raise UnavailableError(self.trouble())
        return self._store.history

    def owns(self, job: str) -> bool:
        return True

    async def record(self, entry: Entry) -> None:
        history = self.history()
        await asyncio.to_thread(history.put, [(entry, time.time_ns())])
        await asyncio.to_thread(history.sync)

    def recent_batches(self, source: Source, place: int) -> AsyncGenerator[list[bytes], None]:
        return self._store.recent.batches(source.key)

    def _ask(self, queue: deque[_Task], work: Callable[[], T], may_wait: bool = False) -> asyncio.Future[T]:
        if self._stopping or len(queue) >= _MAX_WAITING:
            raise UnavailableError(self.trouble() or _BEHIND)
        queue.append(task := _Task(work, self._loop.create_future()))
        if not (may_wait and self._gathering):
            self._wake.set()
        return task.future

    # All that follows runs on the core's thread.

    def _run(self) -> None:
        try:
            self._serve()
            self._store.snapshot()
        except Exception:
            log.exception("stopping on an error; the log holds all that was acknowledged")
        finally:
            self._stopping = True
            self._store.close()
            self._answer([*self._writes, *self._reads], UnavailableError(self.trouble()))

    def _serve(self) -> None:
        tick_at = measured_at = time.monotonic()
        idle_s, gather_until, is_behind = 0.0, 0.0, False
        while not self._stopping or self._writes or self._reads:
            began = time.monotonic()
            self._gathering = began < gather_until
            if not self._reads and (not self._writes or (self._gathering and not is_behind)):
                self._wake.wait(min(tick_at - began, _GATHER_S if self._gathering else 1.0))
                self._wake.clear()
                idle_s += time.monotonic() - began
            if (now := time.monotonic()) >= tick_at:
                tick_at = now + until_tick_s()
                with suppress(UnavailableError, CoreError):
                    self._write(Tick(time.time_ns()))
            if now - measured_at >= _LOAD_S:
                if 1 - idle_s / (now - measured_at) > _MOST_LOAD:
                    log.warning(
                        "the daemon is fully busy, so senders wait and findings come late; %s", _MORE_CPU
                    )
                measured_at, idle_s = now, 0.0
            if len(self._writes) >= _MANY_SENDERS:  # a sender has one request under way at a time
                gather_until = now + _MANY_FOR_S
            is_behind = self._commit_group()
            self._answer_reads()
            self._store.maintain()

    def _commit_group(self) -> bool:
        """Logs and applies what is waiting, syncs once, and only then answers. Returns whether time ran out."""
        tasks: list[_Task] = []
        deadline, is_durable = time.monotonic() + _GROUP_S, False
        try:
            while self._writes and time.monotonic() < deadline:
                tasks.append(task := self._writes.popleft())
                task.run(InputError, OverLimitError, CoreError, UnavailableError)
            if any(task.error is None for task in tasks):
                with suppress(UnavailableError):
                    self._store.sync()
                    is_durable = True
        finally:
            self._answer(
                tasks, None if is_durable else UnavailableError(self.trouble() or "the daemon is stopping")
            )
        return time.monotonic() >= deadline

    def _answer_reads(self) -> None:
        for _ in range(len(self._reads)):
            (task := self._reads.popleft()).run(Exception)
            self._answer([task])

    def _answer(self, tasks: list[_Task], failure: Exception | None = None) -> None:
        """`failure` is the answer to all that have no error of their own."""

        def settle() -> None:
            for task in tasks:
                if task.future.cancelled():
                    continue
                if error := task.error or failure:
                    task.future.set_exception(error)
                else:
                    task.future.set_result(task.result)

        if tasks:
            self._loop.call_soon_threadsafe(settle)

    def _take_batch(self, data: bytes) -> None:
        batch = read_batch(data)
        core = self._store.core
        if refusal := core.refusal(batch.as_batch()):
            self._refusals.add(batch.source.job, refusal)
            raise OverLimitError(refusal)
        self._write(batch, data)

    def _accept(self, finding_id: str) -> Finding | None:
        def find() -> Finding | None:
            return next((one for one in self._store.core.stage2.findings() if one.id == finding_id), None)

        if (finding := find()) and finding.state == "open":
            self._write(Accept(finding.job, finding.id))
        return find()

    def _write(self, record: codec.Packed | Tick | Accept, data: bytes | None = None) -> None:
        for finding in self._store.write(record, data or codec.encode(record)):
            is_open = finding.state == "open"
            if is_open and finding.id in self._announced:
                continue
            (self._announced.add if is_open else self._announced.discard)(finding.id)
            log_finding(finding)

    def _take_reading(self) -> None:
        core = self._store.core
        tallies = core.stage1.tallies()
        self._reading = Reading(
            jobs=core.stage2.jobs(),
            findings=core.stage2.findings(),
            kernels={key: tally.kernels for key, tally in tallies.items()},
            blamed_ns=core.stage2.blamed(),
            skipped_by_job=skipped_by_job(tallies),
            skipped=Counter(core.stage1.skipped) + Counter(core.stage2.skipped),
            refused=dict(self._refusals.counts),
            losses=dict(self._store.losses),
        )

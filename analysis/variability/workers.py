"""Runs tasks in this process, in local processes or on a Dask cluster. Results keep the tasks' order."""

import logging
import operator
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from typing import Any, TypeVar

from jitterscope.collectors.reading.pool import process_pool
from jitterscope.events.errors import InputError

T = TypeVar("T")
MOST_BY_DEFAULT = 4
"""Each worker takes some 150 MB."""
CONNECT_S, PATIENCE_S = 10, 60


class Local:
    def __init__(self, count: int | None) -> None:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        self.count = count or min(cores, MOST_BY_DEFAULT)

    def run(self, tasks: Sequence[Callable[[], T]]) -> Iterator[T]:
        count = min(self.count, len(tasks))
        if count < 2:
            yield from (task() for task in tasks)
            return
        pool = process_pool(count)
        try:
            yield from (future.result() for future in _prefetched(map(pool.submit, tasks), 3 * count))
        except futures.BrokenExecutor:
            raise InputError("a worker was killed, perhaps for want of memory; try fewer --workers") from None
        finally:
            pool.shutdown(cancel_futures=True)


class Cluster:
    """Tasks have no side effects, so the scheduler may rerun those of a dead worker on another."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address

    def run(self, tasks: Sequence[Callable[[], T]]) -> Iterator[T]:
        submitted = (self._client.submit(operator.call, task, pure=False) for task in tasks)
        try:
            for future in _prefetched(submitted, 3 * max(self._threads(), 2)):
                yield self._result(future)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"the Dask cluster at {self._address} failed: {type(error).__name__}: {str(error)[:300]}; "
                "its workers need the same version of jitterscope, and memory for a shard"
            ) from None

    def _threads(self) -> int:
        return sum(self._client.nthreads().values())

    def _result(self, future: Any) -> Any:
        worker_seen = time.monotonic()
        while True:
            try:
                return future.result(timeout=1)
            except TimeoutError:
                if future.status == "error":
                    raise
                if self._threads():
                    worker_seen = time.monotonic()
                elif time.monotonic() - worker_seen > PATIENCE_S:
                    raise InputError(
                        f"the Dask cluster at {self._address} has had no worker for {PATIENCE_S} s"
                    ) from None


Workers = Local | Cluster


@contextmanager
def connected(address: str | None, local: Local) -> Iterator[Workers]:
    if address is None:
        yield local
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'jitterscope[dask]'") from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address!r} ({error}); start one with `dask scheduler`, "
            "and give its address as tcp://HOST:PORT"
        ) from None
    with client:
        yield Cluster(client, address)


def _prefetched(items: Iterable[T], count: int) -> Iterator[T]:
    """Takes at most `count` items in advance, which bounds the results that wait in memory."""
    drawn: deque[T] = deque()
    for item in items:
        drawn.append(item)
        if len(drawn) > count:
            yield drawn.popleft()
    while drawn:
        yield drawn.popleft()

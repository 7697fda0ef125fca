"""The daemon: a host behind HTTP, on a thread of its own."""

import asyncio
import logging
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from typing import Self

from aiohttp import web
from aiohttp.http import HttpProcessingError

from jitterscope.daemon.history.services import HistoryServices
from jitterscope.daemon.hosting.host import Host
from jitterscope.daemon.metrics.scrape import Metrics
from jitterscope.daemon.notify.webhook import Webhook
from jitterscope.daemon.security import read_token, server_tls
from jitterscope.daemon.watch.watcher import Watcher
from jitterscope.daemon.web.connections import Connections, connection_limit
from jitterscope.daemon.web.endpoint import Endpoint
from jitterscope.daemon.web.routes import Routes
from jitterscope.daemon.web.small_batches import SmallBatches

log = logging.getLogger(__name__)
# aiohttp logs a traceback for each request that is not HTTP. The client has its 400, and that is enough.
_http_log = log.getChild("http")
_http_log.addFilter(lambda line: not (line.exc_info and isinstance(line.exc_info[1], HttpProcessingError)))


class Daemon:
    """Serves from `start` to `stop`, or within a `with`:

    with Daemon(EmbeddedHost(folder, Settings()), Endpoint("127.0.0.1:0")) as daemon:
        HttpSender(daemon.url).send(batch)
    """

    url: str

    def __init__(
        self,
        host: Host,
        endpoint: Endpoint,
        watcher: Watcher | None = None,
        deadlines_ns: Mapping[str, int] | None = None,
        kernel_series: int | None = None,
        webhook: Webhook | None = None,
    ) -> None:
        self._webhook = webhook
        self._metrics = Metrics(deadlines_ns, kernel_series)
        self._host = host
        self._endpoint = endpoint
        self._watcher = watcher
        self._started: Future[str] = Future()
        self._stop: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), name="http", daemon=True)

    def start(self) -> None:
        """Returns once the state is recovered and `url` answers. Raises InputError."""
        # Once glibc has seen a block this large freed, it stops handing each batch's memory back to the kernel.
        bytes(8 * 2**20)
        self._thread.start()
        self.url = self._started.result()

    def running(self) -> bool:
        """False after `stop`, or after a failure that has been logged."""
        return self._thread.is_alive()

    def stop(self) -> None:
        """Answers the requests under way, saves, and releases the port and the data folder."""
        if not self._stop.done():
            self._stop.set_result(None)
        self._thread.join()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def _run(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                self._started.set_result(await self._open(stack))
                stop = asyncio.wrap_future(self._stop)
                while self._host.alive() and not stop.done():
                    await asyncio.wait([stop], timeout=0.5)
        except Exception as error:
            if self._started.done():
                raise
            self._started.set_exception(error)

    async def _open(self, stack: AsyncExitStack) -> str:
        """What is cheap to check comes first, so that a mistake in it touches no data."""
        endpoint, metrics = self._endpoint, self._metrics
        token = read_token(endpoint.token_file) if endpoint.token_file else None
        tls = server_tls(endpoint.tls_cert, endpoint.tls_key) if endpoint.tls_cert else None
        listener = stack.enter_context(endpoint.bind())
        if self._watcher:
            self._watcher.open()
        await self._host.start()
        stack.push_async_callback(self._host.stop)
        connections = Connections(connection_limit())
        app = Routes(self._host, metrics, connections, token, endpoint.max_request_bytes).application()
        runner = web.AppRunner(
            app,
            access_log=None,
            logger=_http_log,
            auto_decompress=False,
            shutdown_timeout=5.0,
            read_bufsize=2**16,
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        assert runner.server
        small = SmallBatches(
            self._host, connections, runner.server, metrics.writes, token, endpoint.max_request_bytes
        )
        stack.push_async_callback(small.close)
        stack.callback(listener.close)  # first, so that no client waits in its queue while the daemon saves
        services = HistoryServices(self._host, self._webhook, endpoint.page_url(listener.getsockname()[1]))
        metrics.history_families = services.families
        loops = [*services.loops(), connections.accept(listener, small.protocol, tls)]
        loops += [connections.expire(), small.expire()]
        if self._watcher:
            loops.append(self._watcher.run(self._host, metrics))
        for task in map(asyncio.create_task, loops):
            stack.push_async_callback(_cancel, task)
        return endpoint.url(listener.getsockname()[1])


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task

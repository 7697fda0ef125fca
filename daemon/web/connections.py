"""Accepts connections, limits their number, and closes those whose peer says nothing."""

import asyncio
import logging
import resource
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 16_384
_RESERVED_FILES = 256
"""For the log, snapshots, late imports, Kafka and the watcher's reader."""
_FIRST_REQUEST_S = 20.0
_IDLE_S = 120.0


def connection_limit() -> int:
    """Raises the process's limit on open files as far as is needed and allowed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_CONNECTIONS + _RESERVED_FILES
    files = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < files:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
        except (OSError, ValueError):
            files = soft
    return files - min(_RESERVED_FILES, files // 2)


class _Socket(socket.socket):
    on_close: Callable[[int], None]

    def close(self) -> None:
        self.on_close(self.fileno())
        super().close()


class Connections:
    """At the limit, the connection whose peer has been silent longest makes room for a new one.

    A connection is known by its file descriptor.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._sockets: dict[int, _Socket] = {}
        self._deadlines: dict[int, float] = {}
        """Of the connections that wait for their peer, the longest silent first."""
        self._handshakes: set[asyncio.Task[None]] = set()

    def waits_for_peer(self, descriptor: int, patience_s: float = _IDLE_S) -> None:
        self._deadlines.pop(descriptor, None)
        if descriptor in self._sockets:
            self._deadlines[descriptor] = time.monotonic() + patience_s

    def waits_for_answer(self, descriptor: int) -> None:
        """It is not closed until it next waits for its peer."""
        self._deadlines.pop(descriptor, None)

    async def accept(
        self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None
    ) -> None:
        """Until cancelled."""
        loop = asyncio.get_running_loop()
        listener.setblocking(False)

        async def serve(link: _Socket) -> None:
            try:
                await loop.connect_accepted_socket(protocol, link, ssl=tls)
            except OSError as error:
                log.debug("a connection failed before its first request: %s", error)
                link.close()

        while True:
            try:
                accepted, _ = await loop.sock_accept(listener)
            except OSError as error:
                log.warning("cannot accept a connection: %s", error.strerror)
                await asyncio.sleep(0.1)
                continue
            with accepted:
                await self._make_room()
                link = _Socket(fileno=accepted.detach())
            link.on_close = self._forget
            self._sockets[link.fileno()] = link
            self.waits_for_peer(link.fileno(), _FIRST_REQUEST_S)
            self._handshakes.add(task := asyncio.create_task(serve(link)))
            task.add_done_callback(self._handshakes.discard)
            await asyncio.sleep(0)

    async def expire(self) -> None:
        """Until cancelled."""
        while True:
            await asyncio.sleep(1)
            now = time.monotonic()
            for descriptor in [one for one, deadline in self._deadlines.items() if deadline < now]:
                self._hang_up(descriptor)

    async def _make_room(self) -> None:
        while len(self._sockets) >= self._limit:
            log.warning(
                "%d connections are open, which is the limit; closing the longest silent. "
                "If they are all wanted, raise the limit on open files",
                self._limit,
            )
            if self._deadlines:
                self._hang_up(next(iter(self._deadlines)))
            await asyncio.sleep(0.002)

    def _hang_up(self, descriptor: int) -> None:
        """The socket's transport then sees the end of the stream, and closes it."""
        del self._deadlines[descriptor]
        with suppress(OSError):
            self._sockets[descriptor].shutdown(socket.SHUT_RDWR)

    def _forget(self, descriptor: int) -> None:
        self._sockets.pop(descriptor, None)
        self._deadlines.pop(descriptor, None)

"""Takes agents' small batches without aiohttp, whose work on each would be a fifth of the daemon's.

Only the plainest form of that one request is read here. At anything else, or at a request that is slow to
arrive, aiohttp gets the connection with all that has not been answered, and keeps it.
"""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from typing import cast

from jitterscope.daemon.hosting.host import Host
from jitterscope.daemon.web.answers import failure_of, is_authorized, write_result
from jitterscope.daemon.web.connections import Connections
from jitterscope.events import codec

_START = b"POST /api/v1/batches HTTP/1.1\r\n"
_HEADER = re.compile(rb"([A-Za-z0-9-]+): ([ -~]*)")
_SPECIAL = {"content-length", "content-encoding", "expect", "transfer-encoding", "upgrade"}
_LENGTH = re.compile(rb"(?i)\r\ncontent-length: ([0-9]{1,6})(?=\r\n|\Z)")
_HEAD_BYTES, _BODY_BYTES = 2048, 64 * 2**10
_UNFINISHED = 64
"""So many requests may have arrived in part, which bounds their memory."""
_PATIENCE_S, _SHUTDOWN_S = 1.0, 5.0


@dataclass
class SmallBatches:
    host: Host
    connections: Connections
    other_requests: Callable[[], asyncio.Protocol]
    writes: Counter[str]
    token: str | None
    most_bytes: int
    links: set["_Link"] = field(default_factory=set)
    unfinished: dict["_Link", float] = field(default_factory=dict)
    """When each such request began to arrive, the oldest first."""

    def protocol(self) -> asyncio.Protocol:
        return _Link(self)

    async def expire(self) -> None:
        """Until cancelled."""
        while True:
            await asyncio.sleep(_PATIENCE_S)
            for link, began in list(self.unfinished.items()):
                if time.monotonic() - began > _PATIENCE_S:
                    link.hand_over()

    async def close(self) -> None:
        """Answers the requests under way first."""
        for link in self.links:
            link.transport.pause_reading()
            link.received = b""
        if answering := [link.answering for link in self.links if link.answering]:
            await asyncio.wait(answering, timeout=_SHUTDOWN_S)
        for link in list(self.links):
            link.transport.close()


class _Link(asyncio.Protocol):
    def __init__(self, shared: SmallBatches) -> None:
        self._shared = shared
        self._plain_head: bytes | None = None
        """The last that was found plain, without its length."""
        self.received = b""
        self.answering: asyncio.Task[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._descriptor = int(transport.get_extra_info("socket").fileno())
        self._shared.links.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._shared.links.discard(self)
        self._shared.unfinished.pop(self, None)

    def pause_writing(self) -> None:
        """The peer has left hundreds of answers unread."""
        self.transport.abort()

    def data_received(self, data: bytes) -> None:
        shared, self.received = self._shared, self.received + data
        if self.answering:
            return self.transport.pause_reading()
        head, ended, body = self.received.partition(b"\r\n\r\n")
        if len(head) > _HEAD_BYTES or not _START.startswith(head[: len(_START)]):
            return self.hand_over()
        length = self._plain_length(head) if ended else _BODY_BYTES
        if length is None or len(body) > length:
            return self.hand_over()
        if len(body) == length:
            shared.unfinished.pop(self, None)
            shared.connections.waits_for_answer(self._descriptor)
            self.received, self.answering = b"", asyncio.create_task(self._answer(body))
        else:
            if ended:
                shared.connections.waits_for_peer(self._descriptor)
            shared.unfinished.setdefault(self, time.monotonic())
            if len(shared.unfinished) > _UNFINISHED:
                next(iter(shared.unfinished)).hand_over()
        return None

    def hand_over(self) -> None:
        self.connection_lost(None)
        self.transport.set_protocol(protocol := self._shared.other_requests())
        protocol.connection_made(self.transport)
        self.transport.resume_reading()
        protocol.data_received(self.received)

    def _plain_length(self, head: bytes) -> int | None:
        """Of the body; None unless the request is small and allowed, and no header is odd, repeated or special."""
        if not (found := _LENGTH.search(head)) or int(found[1]) > min(self._shared.most_bytes, _BODY_BYTES):
            return None
        if (rest := head[: found.start()] + head[found.end() :]) != self._plain_head:
            lines = [_HEADER.fullmatch(line) for line in rest.split(b"\r\n")[1:]]
            headers = {line[1].decode().lower(): line[2].decode() for line in lines if line}
            if (
                len(headers) < len(lines)
                or "host" not in headers
                or not _SPECIAL.isdisjoint(headers)
                or headers.get("connection", "keep-alive").lower() != "keep-alive"
                or headers.get("content-type") != codec.CONTENT_TYPE
                or not is_authorized(headers.get("authorization", ""), self._shared.token)
            ):
                return None
            self._plain_head = rest
        return int(found[1])

    async def _answer(self, batch: bytes) -> None:
        shared, status, headers, body = self._shared, 204, "", b""
        try:
            await shared.host.submit(batch)
        except Exception as error:
            failure = failure_of(error, "a batch")
            status, body = failure.status, failure.body
            fields = failure.headers | {"Content-Length": str(len(body))}
            headers = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        shared.writes[write_result(status)] += 1
        self.answering = None
        if not self.transport.is_closing():
            self.transport.write(_head(status, headers, int(time.time())) + body)
            shared.connections.waits_for_peer(self._descriptor)
            if self.received:
                self.hand_over()


@lru_cache(1)
def _head(status: int, headers: str, now_s: int) -> bytes:
    common = f"Date: {formatdate(now_s, usegmt=True)}\r\nX-Content-Type-Options: nosniff\r\n"
    return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{common}{headers}\r\n".encode()

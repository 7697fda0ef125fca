"""Reads the bodies of requests, within one budget of memory for all of them."""

import asyncio
from collections.abc import Callable

from aiohttp import StreamReader

_BODY_S = 60.0
_BUDGET_BYTES = 32 * 2**20


class TooLargeError(Exception):
    pass


class Uploads:
    """Past the budget, the uploads that have been silent longest time out at once."""

    def __init__(self, most_bytes: int) -> None:
        """`most_bytes` is the limit of one body."""
        self.most_bytes = most_bytes
        self.held_bytes = 0
        self._budget_bytes = max(_BUDGET_BYTES, 2 * most_bytes)
        self._bodies: dict[asyncio.Timeout, bytearray] = {}
        """The longest silent first."""

    async def read(self, content: StreamReader, on_progress: Callable[[], None]) -> bytes:
        """Raises TooLargeError, TimeoutError, or what the stream does."""
        if content.is_eof() and content.total_bytes <= self.most_bytes:  # a small batch has arrived whole
            return content.read_nowait()
        async with asyncio.timeout(_BODY_S) as timeout:
            self._bodies[timeout] = body = bytearray()
            try:
                on_progress()
                while chunk := await content.readany():
                    if timeout not in self._bodies:
                        break
                    if len(body) + len(chunk) > self.most_bytes:
                        raise TooLargeError
                    body += chunk
                    self.held_bytes += len(chunk)
                    del chunk
                    self._bodies[timeout] = self._bodies.pop(timeout)
                    self._keep_budget()
                    on_progress()
                if timeout not in self._bodies:
                    raise TimeoutError
                return bytes(body)
            finally:
                self._release(timeout)

    def _keep_budget(self) -> None:
        while self.held_bytes > self._budget_bytes:
            self._release(timeout := next(iter(self._bodies)))
            if not timeout.expired():
                timeout.reschedule(0)

    def _release(self, timeout: asyncio.Timeout) -> None:
        body = self._bodies.pop(timeout, bytearray())
        self.held_bytes -= len(body)
        body.clear()

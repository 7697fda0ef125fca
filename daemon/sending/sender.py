"""How batches leave for a daemon."""

from typing import Any, Protocol

from jitterscope.daemon.sending.client import Client
from jitterscope.events import codec
from jitterscope.events.records import Batch


class Sender(Protocol):
    """Delivers batches in order, at least once. The core counts each record once.

    `send` and `flush` raise UnreachableError when patience runs out, and RefusedError when the other end
    says no. The sender stays usable; send again all that was given since the last `flush` that returned.
    """

    def send(self, batch: Batch) -> None:
        """Blocks while the other end is behind. It may return before the batch is safe."""

    def flush(self) -> None:
        """Returns once every batch given so far is on the other end's disk."""

    def interrupt(self) -> None:
        """From any thread: stop waiting for an absent daemon, now and from now on."""

    def close(self) -> None:
        """Closes the connection, without flushing."""


class HttpSender(Client):
    """Posts each batch and waits for its acknowledgement."""

    def __init__(self, url: str, *, patience_s: float = 60.0, **options: Any) -> None:
        super().__init__(url, patience_s=patience_s, **options)

    def send(self, batch: Batch) -> None:
        # 204 exactly: a web server that says 200 to everything has not stored the batch.
        self.request("POST", "/api/v1/batches", codec.encode(batch), codec.CONTENT_TYPE, expect=204)

    def flush(self) -> None:
        """Nothing is ever pending."""

"""How a sender waits for a daemon or a broker that is away or busy."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from jitterscope.events.errors import InputError

T = TypeVar("T")

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 2.0


class UnreachableError(InputError):
    """The other end was away or busy for as long as we would wait. The same request may succeed later."""

    def __init__(self, reason: str, hint: str = "", retry_after_s: float = 0) -> None:
        super().__init__(reason + hint)
        self.reason, self.retry_after_s = reason, retry_after_s


class RefusedError(InputError):
    """The other end answered, and the answer was no."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Patience:
    def __init__(self, seconds: float, on_wait: Callable[[str], None]) -> None:
        """`on_wait` hears the reason when an attempt first has to be repeated."""
        self.seconds, self._on_wait = seconds, on_wait
        self.interrupted = threading.Event()
        """Once it is set, from any thread, no attempt is repeated."""

    def persist(self, attempt: Callable[[], T]) -> T:
        """Repeats an attempt that raises UnreachableError, and raises the last one when time runs out."""
        deadline, pause_s = time.monotonic() + self.seconds, _FIRST_PAUSE_S
        while True:
            try:
                return attempt()
            except UnreachableError as error:
                left_s = deadline - time.monotonic()
                if left_s > 0 and pause_s == _FIRST_PAUSE_S:
                    self._on_wait(error.reason)
                wait_s = min(max(pause_s, error.retry_after_s), _LONGEST_PAUSE_S, left_s)
                if left_s <= 0 or self.interrupted.wait(wait_s):
                    raise
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

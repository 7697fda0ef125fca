"""Progress on stderr, shown only if the work takes long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_AFTER_S = 1.0
_EVERY_S = 0.1
_EVERY_S_IN_A_LOG = 5.0


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    terminal, shown = sys.stderr.isatty(), False
    due = time.monotonic() + (_AFTER_S if terminal else _EVERY_S_IN_A_LOG)

    def show(done: int, total: int) -> None:
        nonlocal due, shown
        if time.monotonic() >= due:
            due, shown = time.monotonic() + (_EVERY_S if terminal else _EVERY_S_IN_A_LOG), True
            line = f"{label}: {done / max(total, 1):.0%}"
            print(line, end="\r" if terminal else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if shown and terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)

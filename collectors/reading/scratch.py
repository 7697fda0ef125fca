"""Temporary files and folders, removed even when the process is told to end. They may hold gigabytes."""

import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_ENDING = (signal.SIGTERM, signal.SIGHUP)
_in_use: dict[Path, int] = {}
"""Each path, and the process that made it: a forked worker must leave its parent's alone."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with temporary(Path(tempfile.mkdtemp(prefix="jitterscope-"))) as folder:
        yield folder


@contextmanager
def temporary(path: Path) -> Iterator[Path]:
    """Removes whatever is then at the path. A signal that the program handles or ignores is left to it."""
    in_main = threading.current_thread() is threading.main_thread()
    unhandled = [number for number in _ENDING if in_main and signal.getsignal(number) == signal.SIG_DFL]
    pid, others = os.getpid(), multiprocessing.active_children()

    def end(number: int, frame: object) -> None:
        for worker in multiprocessing.active_children():  # or they would wait for tasks for ever
            if worker not in others:
                worker.terminate()
                worker.join(5)
        for made, maker in list(_in_use.items()):
            if maker == os.getpid():
                _remove(made)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    _in_use[path] = pid
    for number in unhandled:
        signal.signal(number, end)
    try:
        yield path
    finally:
        _remove(path)
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
        _in_use.pop(path, None)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()

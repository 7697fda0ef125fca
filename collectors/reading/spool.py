"""The temporary file in which the rows of a large trace wait."""

import fcntl
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jitterscope.events.errors import InputError


class SpoolError(InputError):
    """The temporary folder failed, which is no fault of the file that was being read."""


@contextmanager
def writing_temporary() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SpoolError(
            f"{tempfile.tempdir or 'the temporary folder'}: a large trace cannot be kept there while it is read: "
            f"{error.strerror}; set TMPDIR to a folder with room"
        ) from None


class Spool:
    """It has no name, so that nothing is left however the process ends. Forked workers share it."""

    def __init__(self) -> None:
        self._descriptor, path = tempfile.mkstemp(prefix="jitterscope-")
        os.unlink(path)  # noqa: PTH108
        self.processes = 1
        """About how many of the job's processes have rows here."""
        self._lock = threading.Lock()
        weakref.finalize(self, os.close, self._descriptor)
        _open[self._descriptor] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherited, (self._descriptor,)

    def write(self, data: bytes) -> int:
        """Returns where it lies."""
        with self._lock, writing_temporary():
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
            try:
                offset, done = os.fstat(self._descriptor).st_size, 0
                while done < len(data):
                    done += os.pwrite(self._descriptor, data[done:], offset + done)
            finally:
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN)
        return offset

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, offset)


_open: "weakref.WeakValueDictionary[int, Spool]" = weakref.WeakValueDictionary()


def _inherited(descriptor: int) -> Spool:
    return _open[descriptor]

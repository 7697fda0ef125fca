"""Results go to stdout, and all else to stderr."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from jitterscope.events.errors import InputError
from jitterscope.events.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

_WIDTH_IN_A_PIPE = 120


@contextmanager
def stdout() -> Iterator[TextIO]:
    """A failure to write must not end in status 1, which from `compare` means a regression."""
    try:
        yield sys.stdout
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it ends
        if isinstance(error, BrokenPipeError):
            sys.exit(128 + signal.SIGPIPE)
        raise InputError(f"cannot write to stdout: {error.strerror}") from None


def write(data: bytes) -> None:
    with stdout() as out:
        out.buffer.writelines([data, b"\n"])


def say(text: str) -> None:
    write(text.encode(sys.stdout.encoding, "replace"))


def show(report: "RenderableType") -> None:
    from rich.console import Console

    console = Console(width=None if sys.stdout.isatty() else _WIDTH_IN_A_PIPE)
    with stdout(), console.capture() as captured:
        console.print(report)
    say("\n".join(line.rstrip() for line in captured.get().rstrip().splitlines()))


def tell(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def warn(*texts: str) -> None:
    for text in texts:
        tell(f"warning: {text}")

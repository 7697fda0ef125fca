"""Signals end a command by an exception, but never between making a change and arranging to undo it."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class Stopped(BaseException):
    """A signal asked the command to end. Its argument is the signal's number."""


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """The first signal raises Stopped. Later ones are ignored, so that none cuts the restoring short."""

    def stop(number: int, _: object) -> None:
        for each in _SIGNALS:
            signal.signal(each, signal.SIG_IGN)
        raise Stopped(number)

    # Under nohup, a hangup is to be ignored.
    heeded = [each for each in _SIGNALS if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN]
    with _handled(heeded, stop):
        yield


@contextmanager
def signals_held() -> Iterator[None]:
    """A mask would not do: another thread would take the signal, and Python would run its handler here."""
    came: list[int] = []
    heeded = [each for each in _SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
    with _handled(heeded, lambda number, _: came.append(number)):
        yield
    for number in came[:1]:
        signal.raise_signal(number)


@contextmanager
def _handled(signals: list[signal.Signals], handler: Callable[[int, object], None]) -> Iterator[None]:
    before = {each: signal.signal(each, handler) for each in signals}
    try:
        yield
    finally:
        for each, old in before.items():
            signal.signal(each, old)

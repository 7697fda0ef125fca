"""Makes each record all or nothing, whatever the core does with it."""

import logging
from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

from jitterscope.daemon.history.embedded import RecordedCore
from jitterscope.daemon.history.entries import Entry
from jitterscope.daemon.hosting.host import CoreError
from jitterscope.daemon.hosting.joining import Reread, rejoin
from jitterscope.events import codec
from jitterscope.events.records import Batch, Record
from jitterscope.processors.core import Core
from jitterscope.processors.finding import Finding
from jitterscope.processors.measure.stats.backend import Backend
from jitterscope.processors.settings import Settings

log = logging.getLogger(__name__)

_NOT_THE_RECORDS_FAULT = (KeyboardInterrupt, SystemExit, OSError, ImportError)
"""The core does no I/O but late imports, so with these the machine failed, and the record must be kept.
All else is the core's failure. That includes a panic of river's parts in Rust, which is no Exception."""


class _Saves(Protocol):
    def save(self) -> bytes: ...


C = TypeVar("C", bound=_Saves)
R = TypeVar("R")
T = TypeVar("T")


class Guard(Generic[C, R]):
    """A core, or one stage, with its last saved state and the records since, from which it can be made again.

    Those records stay in memory until the next `save`, in whatever form `replay` takes.
    """

    def __init__(
        self,
        state: bytes,
        load: Callable[[bytes], C],
        replay: Callable[[C, R], object],
        on_skip: Callable[[R], str],
    ) -> None:
        """`on_skip` hears of a record on which the core failed, and returns some words that name it."""
        self._state, self._load, self._replay, self._on_skip = state, load, replay, on_skip
        self.core = load(state)
        self._since: list[R] = []
        self._last_message = ""

    def attempt(self, record: R, work: Callable[[C], T]) -> T:
        """`work` does what `replay` would with the record. Raises CoreError; after any other error, load anew."""
        try:
            result = work(self.core)
        except _NOT_THE_RECORDS_FAULT:
            raise
        except BaseException as error:
            message = self._skip(record, error)
        else:
            self._since.append(record)
            return result
        self._rebuild()
        raise CoreError(message)

    def save(self) -> bytes:
        """If some record has left the core unable to save, it is found and skipped."""
        if self._since:
            try:
                self._state, self._since = self.core.save(), []
            except Exception:
                self._rebuild()
        return self._state

    def _rebuild(self) -> None:
        self._advance(self._since)
        self.core, self._since = self._load(self._state), []

    def _advance(self, records: list[R]) -> None:
        """Moves the saved state past the records, by halves if they fail together."""
        if not records:
            return
        core = self._load(self._state)
        try:
            for record in records:
                self._replay(core, record)
            self._state = core.save()
            return
        except _NOT_THE_RECORDS_FAULT:
            raise
        except BaseException as error:
            if len(records) == 1:
                self._skip(records[0], error)
                return
        del core
        self._advance(records[: len(records) // 2])
        self._advance(records[len(records) // 2 :])

    def _skip(self, record: R, error: BaseException) -> str:
        message = f"skipped {self._on_skip(record)}, on which jitterscope failed with {type(error).__name__}"
        if message != self._last_message:
            log.error("%s; please report this bug", message, exc_info=error)
        self._last_message = message
        return message


class GuardedCore(Guard[RecordedCore, Sequence[Reread]]):
    """Its records are kept as the ways to reread them: several where batches were joined."""

    def __init__(
        self, settings: Settings, backend: Backend, state: bytes | None, on_skip: Callable[[], None]
    ) -> None:
        def skip(rereads: Sequence[Reread]) -> str:
            record = _reread(rereads)
            on_skip()
            return f"a batch of job {record.source.job}" if isinstance(record, Batch) else "a control record"

        self.settings = settings
        super().__init__(
            Core(settings).save() if state is None else state,
            lambda saved: RecordedCore.load(saved, settings, backend),
            lambda core, rereads: core.feed(_reread(rereads)),
            skip,
        )

    def feed(self, record: Record, rereads: Sequence[Reread]) -> tuple[list[Finding], list[Entry]]:
        """The findings that changed, and the entries for the history. Raises CoreError."""
        return self.attempt(rereads, lambda core: (core.feed(record), core.stage2.take_entries()))


def _reread(rereads: Sequence[Reread]) -> Record:
    return codec.decode(rereads[0]()) if len(rereads) == 1 else rejoin(reread() for reread in rereads)

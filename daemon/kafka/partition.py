"""One partition that a worker owns: its stage, its place in the topic, and what it could not take."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from jitterscope.daemon.hosting.guard import Guard
from jitterscope.daemon.hosting.host import CoreError
from jitterscope.daemon.hosting.joining import Joiner, Part, join, rejoin
from jitterscope.daemon.hosting.refusals import Refusals
from jitterscope.daemon.kafka.stages import MisroutedError, Output, Stage1Adapter, Stage2Adapter, StageSetup
from jitterscope.daemon.kafka.wire import Checkpoint, TickMessage
from jitterscope.events.codec import Packed
from jitterscope.events.errors import FutureVersionError, InputError
from jitterscope.events.records import Batch

log = logging.getLogger(__name__)

REASONS = ("malformed", "future_version", "wrong_partition", "core_error")
_BUSY_S, _IDLE_S = 5.0, 60.0
_MAX_UNSAVED_BYTES = 32 * 2**20

S = TypeVar("S", Stage1Adapter, Stage2Adapter)


class DeadLetter(NamedTuple):
    """A message that could not be taken."""

    offset: int
    key: bytes | None
    value: bytes
    reason: str
    detail: str


class _ReplayRecord(NamedTuple):
    """A record as the guard keeps it."""

    offset: int
    key: bytes | None
    values: list[bytes]
    """The message, or the batches that were joined at it."""
    number: int = 0
    """Which of the message's records."""


class Partition(Generic[S]):
    """Its state is a function of the messages before `offset`, whichever worker fed them."""

    def __init__(
        self, kind: type[S], topic: str, setup: StageSetup, checkpoint: Checkpoint | None = None
    ) -> None:
        """Raises InputError if the checkpoint's state cannot be read."""
        saved = checkpoint or Checkpoint(setup.partitions, 0, {}, {}, kind(setup).save())
        self.topic, self.number, self._partitions = topic, setup.partition, setup.partitions
        self.offset = self.saved_offset = saved.offset
        self.dead_letters, self.losses = Counter(saved.dead_letters), Counter(saved.losses)
        self.refusals = Refusals(saved.refused)
        self.newly_refused: dict[str, str] = {}
        """Why, by job; the worker reports and clears them."""
        self.letters: list[DeadLetter] = []
        """The worker sends and clears them."""
        self._guard: Guard[S, _ReplayRecord] = Guard(
            saved.state, lambda data: kind(setup, data), _replay, self._fail
        )
        self._unsaved_bytes, self._busy = 0, False
        self._joiner = Joiner(saved.waiting) if saved.waiting else None
        self._saved_at = time.monotonic()
        self.saving_s = 0.0
        """The CPU time of its last checkpoint."""

        self.end: int | None = None
        """The topic's end, when last asked."""
        self.early_offset: int | None = None
        """An offset that came while earlier ones were missing."""
        self._end_at_takeover: int | None = None
        self._hidden_until = 0.0

    @property
    def core(self) -> S:
        return self._guard.core

    def feed(self, offset: int, key: bytes | None, value: bytes) -> list[Output]:
        """Takes the next message, and no other. Raises FutureVersionError if a later worker wrote it."""
        if offset != self.offset:
            if offset > self.offset and self.early_offset is None:
                self.early_offset = offset
            return []
        outputs: list[Output] = []
        try:
            records: list[Any] = self.core.read(value)
        except InputError as error:
            future = isinstance(error, FutureVersionError)
            if future and isinstance(self.core, Stage2Adapter):
                raise
            reason = "wrong_partition" if isinstance(error, MisroutedError) else "malformed"
            self._reject(DeadLetter(offset, key, value, "future_version" if future else reason, str(error)))
            records, self._busy = [], True
        self._busy |= not all(isinstance(record, TickMessage) for record in records)
        for turn, (record, kept) in enumerate(self._joined(records, _ReplayRecord(offset, key, [value]))):
            self._busy |= not isinstance(record, TickMessage)
            with suppress(CoreError):
                outputs += self._guard.attempt(kept, lambda core: core.apply(record, offset, turn))  # noqa: B023
            if refusal := self.core.take_refusal():
                self.refusals.add(*refusal)
                self.newly_refused.update([refusal])
        self.offset, self.early_offset = offset + 1, None
        self._unsaved_bytes += len(value)
        return outputs

    def skip_to(self, offset: int) -> None:
        """The topic holds nothing between here and there."""
        log.error(
            "lost %d messages of %s, partition %d, which Kafka deleted before they were read; "
            "raise the topic's retention, or add workers",
            *(offset - self.offset, self.topic, self.number),
        )
        self.losses["expired"] += offset - self.offset
        self.offset, self._busy = offset, True

    def hide_until(self, until: float) -> None:
        """Another worker may have shown more of it, and may go on showing it until then."""
        self._hidden_until = until

    def note_end(self, end: int) -> None:
        self.end, self._end_at_takeover = end, end if self._end_at_takeover is None else self._end_at_takeover

    def caught_up(self) -> bool:
        """Whether it is as far as any earlier owner can have been."""
        return (
            self._end_at_takeover is not None
            and self.offset >= self._end_at_takeover
            and time.monotonic() >= self._hidden_until
        )

    def wants_checkpoint(self, saving_s: float) -> bool:
        """`saving_s` is the cost of saving all the worker's partitions, which may take a fortieth of its time."""
        pause_s = max(_BUSY_S if self._busy else _IDLE_S, 40 * saving_s)
        due = time.monotonic() - self._saved_at >= pause_s
        return self.offset > self.saved_offset and (due or self._unsaved_bytes > _MAX_UNSAVED_BYTES)

    def freeze(self) -> Checkpoint:
        began = time.thread_time()
        state, waiting = self._guard.save(), self._joiner.save() if self._joiner else None
        self.saving_s = time.thread_time() - began
        self._saved_at, self._unsaved_bytes, self._busy = time.monotonic(), 0, False
        return Checkpoint(
            self._partitions,
            self.offset,
            dict(self.dead_letters),
            dict(self.losses),
            state,
            waiting,
            dict(self.refusals.counts),
        )

    def _joined(self, records: list[Any], message: _ReplayRecord) -> Iterator[tuple[Any, _ReplayRecord]]:
        """The records to apply at this message: its own, or for stage 1 the batches that it releases."""
        for number, record in enumerate(records):
            if isinstance(record, Packed) and self._joiner:
                (value,) = message.values
                yield from _batches(self._joiner.add(Part(record, value, partial(bytes, value))), message)
                continue
            if isinstance(record, TickMessage) and record.joins:
                self._joiner = self._joiner or Joiner()
                yield from _batches(self._joiner.tick(record.now_ns), message)
            elif isinstance(record, TickMessage) and self._joiner:
                yield from _batches(self._joiner.release_all(), message)
                self._joiner = None
            yield record, message._replace(number=number)

    def _fail(self, kept: _ReplayRecord) -> str:
        self.losses["core_error"] += 1
        detail = f"jitterscope failed on record {kept.number} of it"
        for value in kept.values:
            self._reject(DeadLetter(kept.offset, kept.key, value, "core_error", detail))
        return f"a message of {self.topic}"

    def _reject(self, letter: DeadLetter) -> None:
        self.dead_letters[letter.reason] += 1
        self.letters.append(letter)
        if (count := self.dead_letters.total()).bit_count() == 1:  # a flood must not fill the log
            log.warning(
                "dead letter %d of %s, partition %d, at offset %d: %s",
                *(count, self.topic, self.number, letter.offset, letter.detail),
            )


def _batches(groups: list[list[Part]], message: _ReplayRecord) -> Iterator[tuple[Batch, _ReplayRecord]]:
    for group in groups:
        batch = join(group)
        yield batch, _ReplayRecord(message.offset, batch.source.route.encode(), [part.data for part in group])


def _replay(core: Any, kept: _ReplayRecord) -> None:
    record = core.read(kept.values[0])[kept.number] if len(kept.values) == 1 else rejoin(kept.values)
    core.apply(record, kept.offset)

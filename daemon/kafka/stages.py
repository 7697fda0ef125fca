"""Each stage of the core as a pure function of one partition's messages."""

from typing import NamedTuple

import msgspec

from jitterscope.daemon.history.entries import Entry
from jitterscope.daemon.history.recorder import Recorder, split
from jitterscope.daemon.hosting.host import read_batch
from jitterscope.daemon.kafka import wire
from jitterscope.daemon.kafka.topics import partition_of
from jitterscope.daemon.kafka.wire import SummaryBundle, SummaryPart, TickMessage
from jitterscope.events.codec import Packed, unpack
from jitterscope.events.errors import BadRecordError, FutureVersionError
from jitterscope.events.records import Accept, Batch, Tick
from jitterscope.processors import state
from jitterscope.processors.measure.stats.backend import Backend
from jitterscope.processors.settings import Settings
from jitterscope.processors.stage1 import Stage1, Stage1State
from jitterscope.processors.stage2 import Stage2, Stage2State
from jitterscope.processors.summary import Summary

_MAX_SUMMARY_BYTES = 2**30
_TICK = msgspec.msgpack.Decoder(TickMessage)
_FOR_STAGE2: msgspec.msgpack.Decoder[TickMessage | SummaryBundle | Accept] = msgspec.msgpack.Decoder(
    TickMessage | SummaryBundle | Accept
)

Output = tuple[int, SummaryPart] | Entry
"""A piece with its partition of the summaries topic, or an entry of the history."""


class StageSetup(NamedTuple):
    partition: int
    partitions: int
    settings: Settings
    """For a stage with no state yet."""
    backend: Backend


class MisroutedError(BadRecordError):
    """Taking the batch could count it twice, as another partition holds its source."""


class _Refusing:
    _refusal: tuple[str, str] | None = None

    def take_refusal(self) -> tuple[str, str] | None:
        """The job and the reason, if the last record was past a limit."""
        refusal, self._refusal = self._refusal, None
        return refusal


class Stage1Adapter(_Refusing):
    """Stage 1, on the events topic."""

    def __init__(self, setup: StageSetup, saved: bytes | None = None) -> None:
        self._setup = setup
        self.stage = Stage1(self._widened(setup.settings), backend=setup.backend)
        if saved is not None:
            self.stage.settings, self.stage.state = state.load(
                saved, tuple[Settings, Stage1State], setup.backend
            )

    def save(self) -> bytes:
        return state.dump((self.stage.settings, self.stage.state))

    def _widened(self, settings: Settings) -> Settings:
        """It may see a part of every job that any stage 2 takes, and must not refuse some ranks of one."""
        count = self._setup.partitions
        return msgspec.structs.replace(
            settings, max_jobs=settings.max_jobs * count, max_sources=settings.max_sources * count
        )

    def read(self, value: bytes) -> list[Packed | TickMessage]:
        """A message's records. Raises InputError, and changes nothing."""
        if value.startswith(wire.MAGIC):
            return [wire.decode(value, _TICK)]
        batch = read_batch(value)
        if (home := partition_of(batch.source.route, self._setup.partitions)) != self._setup.partition:
            raise MisroutedError(f"the batch belongs in partition {home}, by the key JOB/RANK")
        return [batch]

    def apply(self, record: Packed | Batch | TickMessage, offset: int, turn: int = 0) -> list[Output]:
        """`turn` counts the records that were applied at this offset before."""
        if isinstance(record, TickMessage):
            self.stage.settings = self._widened(record.settings)
            summaries = self.stage.tick(Tick(record.now_ns))
        else:
            batch = unpack([record]) if isinstance(record, Packed) else record
            if reason := self.stage.refusal(batch):
                self._refusal = batch.source.job, reason
            summaries = self.stage.feed(batch)
        return [
            (partition_of(summary.source.job, self._setup.partitions), piece)
            for number, summary in enumerate(summaries, turn << 32)
            for piece in wire.pieces(self._setup.partition, (offset, number), state.dump(summary))
        ]


class _Reassembly(msgspec.Struct):
    """What has come from one partition of the events topic."""

    place: tuple[int, int] = (-1, 0)
    unfinished: dict[int, list[bytes]] = {}
    """The first parts of the next summary, by its checksum."""

    def take(self, piece: SummaryPart) -> bytes | None:
        """Each summary once.

        Every writer, be it a replay or a worker that was paused and replaced, begins at a summary that has
        been delivered and leaves none out. So whatever is not past the last place is a repeat.
        """
        if piece.place <= self.place:
            return None
        parts = self.unfinished.setdefault(piece.checksum, [])
        if piece.part == len(parts):
            parts.append(piece.data)
        if len(parts) < piece.parts:
            return None
        self.place, self.unfinished = piece.place, {}
        return b"".join(parts)


class Stage2Adapter(_Refusing):
    """Stage 2, on the summaries topic."""

    def __init__(self, setup: StageSetup, saved: bytes | None = None) -> None:
        stage, recorded = Stage2(setup.settings), b""
        self._reassemblies: dict[int, _Reassembly] = {}
        if saved is not None:
            saved, recorded = split(saved)
            stage.settings, stage.state, self._reassemblies = state.load(
                saved, tuple[Settings, Stage2State, dict[int, _Reassembly]]
            )
        self.stage = Recorder(stage, recorded)

    def save(self) -> bytes:
        return self.stage.appended_to(state.dump((self.stage.settings, self.stage.state, self._reassemblies)))

    def read(self, value: bytes) -> list[TickMessage | Accept | SummaryPart]:
        record = wire.decode(value, _FOR_STAGE2)
        if not isinstance(record, SummaryBundle):
            return [record]
        if record.state_version > state.VERSION:
            raise FutureVersionError("a summary", record.state_version, state.VERSION)
        return list(record.pieces)

    def apply(self, record: TickMessage | Accept | SummaryPart, offset: int, turn: int = 0) -> list[Output]:
        """The findings topic is published from the state, so that a replay repeats nothing there."""
        if isinstance(record, TickMessage):
            self.stage.settings = record.settings
            self.stage.tick(Tick(record.now_ns))
        elif isinstance(record, Accept):
            self.stage.accept(record)
        elif data := self._reassemblies.setdefault(record.origin, _Reassembly()).take(record):
            summary = state.load(data, Summary, most_bytes=_MAX_SUMMARY_BYTES)
            if reason := self.stage.refusal(summary.source):
                self._refusal = summary.source.job, reason
            self.stage.place = record.place[0]
            self.stage.feed(summary)
        return list(self.stage.take_entries())

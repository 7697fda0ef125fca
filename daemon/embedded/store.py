"""The core made durable: records go through the log, and snapshots keep the log short."""

import logging
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from jitterscope.daemon import frames
from jitterscope.daemon.embedded.folder import DataFolder
from jitterscope.daemon.evidence.logs import RecentLogs
from jitterscope.daemon.history.embedded import HistoryWriter, RecordedCore
from jitterscope.daemon.history.retention import Retention
from jitterscope.daemon.history.store import History
from jitterscope.daemon.hosting.guard import GuardedCore
from jitterscope.daemon.hosting.host import CoreError, HostLoss, UnavailableError
from jitterscope.daemon.hosting.joining import Joiner, Part, Reread, Saved, join
from jitterscope.events import codec
from jitterscope.events.codec import Packed
from jitterscope.events.errors import BadRecordError, FutureVersionError, InputError, SchemaError
from jitterscope.events.records import Accept, Record, Tick
from jitterscope.processors.finding import Finding
from jitterscope.processors.measure.stats.backend import Backend, NumpyAccumulator
from jitterscope.processors.settings import Settings

log = logging.getLogger(__name__)

_LOG_BYTES = 32 * 2**20
_LEAST_LOG_BYTES = 2**14
_REPLAY_S = 10.0
_WORK_A_SNAPSHOT = 20
"""A large state is saved less often, so that saving costs a twentieth of the core's work at most."""
_RECHECK_S = 10.0
_SNAPSHOT_EVERY_S = 600.0


class _Snapshot(msgspec.Struct):
    settings: Settings
    """Those under which the log that follows was written."""
    losses: dict[HostLoss, int]
    core: bytes
    waiting: Saved = Saved()
    """Batches that were acknowledged, and that the core has not had yet."""


class Store:
    """For one thread at a time. When the disk fails it refuses records until a snapshot succeeds."""

    _guarded: GuardedCore

    def __init__(
        self,
        path: Path,
        settings: Settings,
        max_bytes: int,
        backend: Backend = NumpyAccumulator,
        retention: Retention | None = None,
    ) -> None:
        self.losses: dict[HostLoss, int] = {}
        self.trouble: str | None = None
        self._max_bytes = max_bytes
        self._backend = backend
        self._broken = False
        self._joiner = Joiner()
        self._generation = self._snapshot_bytes = 0
        self._work_s = self._snapshot_s = self._snapshot_cpu_s = self._snapshot_at = 0.0
        self._folder = DataFolder(path)
        self.recent = RecentLogs(self._folder)
        try:
            self.history = History(path, retention or Retention())
            self._history_writer = HistoryWriter(self.history, lambda: self.core.stage2.findings())
            self._recover(settings)
        except BaseException as error:
            self._folder.close()
            if isinstance(error, FutureVersionError):
                raise _untouched(path, error) from None
            if isinstance(error, OSError):
                raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None
            raise
        self.snapshot()

    @property
    def core(self) -> RecordedCore:
        return self._guarded.core

    @property
    def size_bytes(self) -> int:
        return self._folder.size_bytes + self._folder.recent_bytes

    def write(self, record: Packed | Tick | Accept, data: bytes) -> list[Finding]:
        """Logs a record, which is durable after `sync`, and applies it now or joined to later ones.

        Raises UnavailableError or CoreError.
        """
        if isinstance(record, Packed) and not self._broken:  # ticks go on: they let ended jobs be forgotten
            self._make_room(len(data))
        if not self._broken:
            try:
                offset, reread = self._folder.log_bytes, self._folder.append(data)
            except OSError as error:
                self._break(error)
        if self._broken:
            raise UnavailableError(self.trouble)
        if isinstance(record, Packed):
            self.recent.note(record.source.key, offset)
        return self._feed(record, data, reread)

    def sync(self) -> None:
        if not self._broken:
            try:
                self._folder.sync()
                return self._history_writer.write()
            except OSError as error:
                self._break(error)
        raise UnavailableError(self.trouble)

    def maintain(self) -> None:
        """Takes a snapshot if one is due. Call it often."""
        if self._history_writer.waiting:  # from a tick
            with suppress(UnavailableError):
                self.sync()
        age_s = time.monotonic() - self._snapshot_at
        if self._broken:
            due = age_s > max(0.5, 5 * self._snapshot_s)
        else:
            # A log that filled its disk would leave no room for the snapshot that frees it.
            room = max(min(self._max_bytes, self._folder.free_bytes()) // 4, _LEAST_LOG_BYTES)
            is_long = (
                self._folder.log_bytes > max(_LOG_BYTES, self._snapshot_bytes) or self._work_s > _REPLAY_S
            )
            due = (
                self._folder.log_bytes > room
                or (is_long and self._work_s > _WORK_A_SNAPSHOT * self._snapshot_cpu_s)
                or age_s > _SNAPSHOT_EVERY_S
            )
        if due:
            self.snapshot()
        elif self.trouble and not self._broken and age_s > _RECHECK_S:  # an unready daemon gets no batches
            with suppress(UnavailableError):
                self._make_room(0)

    def snapshot(self) -> None:
        """Keeps the generation before it too, so that one damaged snapshot loses nothing."""
        began, began_cpu = time.monotonic(), time.thread_time()
        core = self._guarded.save()
        data = msgspec.msgpack.encode(
            _Snapshot(self._guarded.settings, self.losses, core, self._joiner.save())
        )
        try:
            self._history_writer.sync()
            previous, self._generation = self._generation, self._folder.begin(data)
            self.recent.begin(self._generation)
            self._folder.drop_before(previous)
            self._folder.trim_recent(self._room_for_recent(len(data)))
        except OSError as error:
            self._break(error)
        else:
            self._snapshot_bytes, self._work_s = len(data), 0.0
            if self._broken:
                self._broken = False
                self._report(None)
        self._snapshot_at = time.monotonic()
        self._snapshot_s, self._snapshot_cpu_s = self._snapshot_at - began, time.thread_time() - began_cpu

    def close(self) -> None:
        self.history.close()
        self._folder.close()

    def _recover(self, settings: Settings) -> None:
        """Only reads, so that a later release's folder is left as it was."""
        self._restore(settings)
        for generation in self._folder.generations("log"):
            if generation >= self._generation:
                self._replay(self._folder.file("log", generation))
        # Replay ran under the old settings, so what was acknowledged and reported then still stands.
        if self._guarded.settings != settings:
            self._guard(settings, self._guarded.save())

    def _restore(self, settings: Settings) -> None:
        damaged = 0
        for generation in reversed(self._folder.generations("snapshot")):
            path = self._folder.file("snapshot", generation)
            try:
                snapshot = msgspec.msgpack.decode(frames.read_one(path) or b"", type=_Snapshot)
                self._guard(snapshot.settings, snapshot.core)
                self._joiner = Joiner(snapshot.waiting)
            except (SchemaError, msgspec.ValidationError) as error:
                raise _untouched(self._folder.path, error) from None
            except (InputError, msgspec.DecodeError):
                log.warning("%s is damaged; going back to what came before it", path)
                damaged += 1
            else:
                self._generation, self.losses = generation, snapshot.losses
                break
        else:
            self._guard(settings, None)
            if (first := min(self._folder.generations("log"), default=1)) > 1:
                log.error(
                    "no snapshot is left: all that came before %s is lost", self._folder.file("log", first)
                )
                damaged = max(damaged, 1)
        self._count("damaged_snapshot", damaged)

    def _guard(self, settings: Settings, state: bytes | None) -> None:
        self._guarded = GuardedCore(settings, self._backend, state, on_skip=lambda: self._count("core_error"))

    def _replay(self, path: Path) -> None:
        try:
            for part in frames.read(path):
                if isinstance(part, frames.Damage):
                    log.warning(
                        "%s is torn or corrupt: skipped %d damaged bytes at offset %d",
                        *(path, part.size, part.offset),
                    )
                    self._count("damaged_log")
                    continue
                try:
                    with suppress(CoreError):
                        self._feed(codec.read(part), part, partial(bytes, part))
                except BadRecordError as error:
                    log.warning("%s: skipped a damaged record: %s", path, error)
                    self._count("damaged_log")
        except FutureVersionError as error:
            raise _untouched(self._folder.path, error) from None

    def _feed(self, record: Packed | Tick | Accept, data: bytes, reread: Reread) -> list[Finding]:
        """Raises CoreError only if the core failed on this record alone."""
        groups, alone = [], True
        if isinstance(record, Tick):
            groups = self._joiner.tick(record.now_ns)
        elif isinstance(record, Packed):
            if not (groups := self._joiner.add(part := Part(record, data, reread))):
                return []
            if alone := groups[-1][0] is part:
                groups.pop()
        began, findings = time.thread_time(), []
        try:
            for group in groups:
                with suppress(CoreError):  # the guard has reported and counted it
                    findings += self._apply(join(group), [part.reread for part in group])
            if alone:
                findings += self._apply(
                    codec.unpack([record]) if isinstance(record, Packed) else record, [reread]
                )
            return findings
        finally:
            self._work_s += time.thread_time() - began

    def _apply(self, record: Record, rereads: list[Reread]) -> list[Finding]:
        findings, entries = self._guarded.feed(record, rereads)
        self._history_writer.waiting += entries
        return findings

    def _room_for_recent(self, snapshot_bytes: int) -> int:
        """What is left once the next log and snapshot have all that they may need."""
        folder = self._folder
        left = self._max_bytes * 3 // 4 - folder.size_bytes - 2 * snapshot_bytes
        return min(left, self._max_bytes // 2, (folder.free_bytes() + folder.recent_bytes) // 4)

    def _make_room(self, size: int) -> None:
        def fits() -> bool:  # with the next snapshot, which is written before an old one goes
            return self._folder.size_bytes + size + self._snapshot_bytes <= self._max_bytes

        if not fits() and self._folder.log_bytes:
            self.snapshot()
        if not fits() and not self._broken:
            with suppress(OSError):
                self._folder.drop_before(self._generation)
                self._folder.trim_recent(0)
        if self._broken:
            return
        if not fits():
            self._report(f"the data folder has reached its limit of {self._max_bytes} bytes (--max-disk)")
            raise UnavailableError(self.trouble)
        self._report(None)

    def _break(self, error: OSError) -> None:
        self._broken = True
        with suppress(OSError):
            self._folder.trim_recent(0)
        self._report(f"cannot write to the data folder {self._folder.path}: {error.strerror}")

    def _report(self, trouble: str | None) -> None:
        if trouble and trouble != self.trouble:
            log.error("%s; refusing batches until that is mended", trouble)
        elif self.trouble and not trouble:
            log.info("taking batches again")
        self.trouble = trouble

    def _count(self, loss: HostLoss, count: int = 1) -> None:
        self.losses[loss] = self.losses.get(loss, 0) + count


def _untouched(folder: Path, error: Exception) -> InputError:
    who = "a later" if isinstance(error, FutureVersionError) else "an unknown"
    return InputError(f"{who} release wrote the data folder {folder}, which is left untouched: {error}")

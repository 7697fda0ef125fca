"""Finds a folder's rings, and ships each one."""

import logging
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from jitterscope.collectors.cupti.batcher import RingBatcher
from jitterscope.collectors.cupti.locks import in_use
from jitterscope.collectors.cupti.ring import BadRingError, Phase, Ring
from jitterscope.collectors.telemetry.sampler import Sampler
from jitterscope.daemon.agent.claim import FolderClaim
from jitterscope.daemon.agent.ring_shipper import Counts, RingShipper
from jitterscope.daemon.sending.patience import RefusedError
from jitterscope.daemon.sending.sender import Sender
from jitterscope.events.errors import FutureVersionError, InputError
from jitterscope.events.kinds import COMM_PATTERNS

MOST_RINGS = 512
"""Open at once; any others wait until one ends."""
_PAUSE_S = 0.1
_RETRY_NS = 10**9
_RETRY_BAD_S = 10
_DRAFT_S = 60
_log = logging.getLogger(__name__)


class Agent:
    """Its only state is in the rings, so it may be killed at any moment."""

    def __init__(
        self,
        folder: Path,
        sender: Sender,
        sampler: Sampler,
        host: str,
        comm_patterns: Sequence[str] = COMM_PATTERNS,
        *,
        log_stops: bool = True,
    ) -> None:
        """Without `log_stops` it is left to the collector to say that a process is not traced."""
        self._claim, self._log_stops = FolderClaim(folder), log_stops
        self.folder, self.sampler, self.counts = folder, sampler, Counts()
        self.shippers: dict[str, RingShipper] = {}
        self.send_error = ""
        """Why the last attempt to send failed; empty if it did not."""
        self.polled_s = time.monotonic()
        self._sender, self._host, self._comm_patterns = sender, host, comm_patterns
        self._retry_at_s: dict[str, float] = {}  # by name, when to look at it again
        self._waiting = False
        self._warned_s = -float("inf")

    def close(self) -> None:
        for shipper in self.shippers.values():
            shipper.close()
        self.sampler.close()
        self._claim.close()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.poll()
            behind = (shipper.backlog > shipper.ring.capacity // 8 for shipper in self.shippers.values())
            if self.send_error or not any(behind):
                stop.wait(_PAUSE_S)

    def drain(self, patience_s: float, stop: threading.Event, *, end_all: bool = False) -> bool:
        """Ships the rings of ended processes, or of all, and says whether it got through."""
        deadline_s = time.monotonic() + patience_s
        while not stop.is_set():
            moved = self.poll(end_all=end_all)
            ending = (end_all or not shipper.ring.alive() for shipper in self.shippers.values())
            if not self._waiting and not any(ending):
                return not self.send_error
            if moved:
                deadline_s = time.monotonic() + patience_s
            elif time.monotonic() > deadline_s:
                break
            else:
                stop.wait(_PAUSE_S)
        return False

    def poll(self, *, end_all: bool = False) -> bool:
        """Ships what is due in each ring, and says whether anything was sent."""
        self._claim.announce()
        self._scan(end_all)
        moved = False
        for name, shipper in list(self.shippers.items()):
            self.polled_s = time.monotonic()
            try:
                if shipper.ship(self._sender, final=end_all):
                    moved = True
                    self._recovered()
            except (BadRingError, OSError) as error:
                self.shippers.pop(name).close()
                self._skip_bad_ring(name, error)
            except InputError as error:
                # A refusal may be of this source alone. An absent daemon is absent for all.
                refused = isinstance(error, RefusedError)
                self._failed(error, "refused" if refused else "unreachable")
                for paused in [shipper] if refused else self.shippers.values():
                    paused.paused_until_ns = time.monotonic_ns() + _RETRY_NS
            if shipper.done:
                self.shippers.pop(name).close()
                self._remove(name)
        self.polled_s = time.monotonic()
        return moved

    def _failed(self, error: InputError, reason: str) -> None:
        self.counts.failures[reason] += 1
        self.send_error = str(error)
        if time.monotonic() > self._warned_s + 60:
            self._warned_s = time.monotonic()
            _log.warning("%s; the kernels wait in their rings", error)

    def _recovered(self) -> None:
        paused = (shipper.paused_until_ns > time.monotonic_ns() for shipper in self.shippers.values())
        if self.send_error and not any(paused):
            self.send_error, self._warned_s = "", -float("inf")
            _log.info("sending again")

    def _scan(self, end_all: bool) -> None:
        try:
            names = set(os.listdir(self.folder))  # noqa: PTH208
        except OSError:
            # systemd may empty /dev/shm at a logout. Jobs make the folder again.
            names = set()
        now_s = time.monotonic()
        self._retry_at_s = {name: when for name, when in self._retry_at_s.items() if name in names}
        ours = (name for name in names - self.shippers.keys() if name.endswith((".ring", ".draft")))
        new = [name for name in ours if self._retry_at_s.get(name, 0) <= now_s]
        self._waiting = False
        for name in sorted(new, key=self._order):
            if name.endswith(".draft"):  # a ring that is being made, or whose process was killed at it
                seen, self._retry_at_s[name] = name in self._retry_at_s, now_s + _DRAFT_S
                if seen:
                    self._remove(name, unless_in_use=True)
            else:
                try:
                    self._waiting |= len(self.shippers) >= MOST_RINGS or not self._open_ring(name, end_all)
                except (InputError, OSError) as error:
                    self._skip_bad_ring(name, error)

    def _order(self, name: str) -> tuple[bool, int, int]:
        """Of two rings of one source, the one that an agent has begun goes first, else the older.

        Only rings of version 1 are compared by the wall clock, which may have been set in between.
        """
        with suppress(InputError, OSError), Ring(self.folder / name) as ring:
            return not ring.tail, ring.created_ns, ring.state().time_ns
        return True, 0, 0

    def _open_ring(self, name: str, end_all: bool) -> bool:
        ring, opened = Ring(self.folder / name), False
        try:
            if ring.alive() and ring.state().phase == Phase.OPENING and not end_all:
                return False
            batcher = RingBatcher(ring, self._host, self._comm_patterns)
            by_source = {shipper.batcher.source.key: shipper for shipper in self.shippers.values()}
            if other := by_source.get(batcher.source.key):
                # A source's captures must follow one another. A second process at once is a run of its own.
                if ring.apart or not other.ring.alive() or other.ring.state().phase == Phase.CLOSED:
                    return False
                ring.set_apart()
                batcher = RingBatcher(ring, self._host, self._comm_patterns)
            self.shippers[name] = RingShipper(batcher, self.sampler, self.counts, log_stops=self._log_stops)
            opened = True
            self._retry_at_s.pop(name, None)
            source = batcher.source
            _log.info(
                "watching job %s, run %s, rank %d on GPU %s", source.job, source.run, source.rank, source.gpu
            )
            return True
        finally:
            if not opened:
                ring.close()

    def _skip_bad_ring(self, name: str, error: Exception) -> None:
        if isinstance(error, FileNotFoundError):
            return
        reason = "future" if isinstance(error, FutureVersionError) else getattr(error, "reason", "unreadable")
        if name not in self._retry_at_s:
            self.counts.bad_rings[reason] += 1
            cause = getattr(error, "strerror", None)
            _log.warning("%s", f"cannot read the ring {self.folder / name}: {cause}" if cause else error)
        self._retry_at_s[name] = time.monotonic() + _RETRY_BAD_S
        if reason in ("truncated", "garbled"):  # ours, and of no more use to anyone
            self._remove(name, unless_in_use=True)

    def _remove(self, name: str, *, unless_in_use: bool = False) -> None:
        path = self.folder / name
        try:
            if not (unless_in_use and in_use(path)):
                path.unlink()
        except FileNotFoundError:
            pass
        except OSError as error:
            _log.warning(
                "cannot remove the ring %s: %s; the agent's user must own the folder", path, error.strerror
            )
            self._retry_at_s[name] = float("inf")

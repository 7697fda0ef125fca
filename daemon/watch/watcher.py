"""Feeds each folder's new files to a host, as one run of the job that the folder names."""

import asyncio
import logging
import os
import time
from contextlib import aclosing, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from jitterscope.analysis.text import counted
from jitterscope.daemon.hosting.host import CoreError, Host, OverLimitError, UnavailableError
from jitterscope.daemon.metrics.scrape import Metrics
from jitterscope.daemon.watch import reader
from jitterscope.daemon.watch.seen import Entry, Seen, Stamp, digest
from jitterscope.daemon.watch.settling import Settling, scan
from jitterscope.events.errors import InputError, explaining_os_error
from jitterscope.events.kinds import COMM_PATTERNS
from jitterscope.events.source import MAX_LABEL_CHARS

log = logging.getLogger(__name__)

_RETRY_S, _LONGEST_RETRY_S = 15.0, 3600.0


class _Retry(NamedTuple):
    stamp: Stamp
    pause_s: float
    at: float


class Watcher:
    def __init__(
        self,
        folder: Path,
        data_dir: Path,
        *,
        settle_s: float = 3.0,
        comm_patterns: tuple[str, ...] = COMM_PATTERNS,
    ) -> None:
        self._folder = folder.resolve()
        self._data_dir = data_dir.resolve()
        self._settling = Settling(settle_s)
        self._poll_s = min(1.0, max(0.05, settle_s / 4))
        self._comm_patterns = comm_patterns
        self._retries: dict[Path, _Retry] = {}
        """Of the files that were not taken. The cause may have been the machine's, so none is given up."""

    def open(self) -> None:
        """Raises InputError."""
        with explaining_os_error(f"cannot watch the folder {self._folder}"):
            os.scandir(self._folder).close()
        if self._folder == self._data_dir:
            raise InputError(f"cannot watch {self._folder}: it is the data folder; give another --data-dir")
        self._seen = Seen(self._data_dir / "watched")

    async def run(self, host: Host, metrics: Metrics) -> None:
        """Until cancelled. Files are remembered only once they are durable; taking them twice is harmless."""
        self._host, self._counts, self._skipped = host, metrics.watched_files, metrics.watched_skipped
        while True:
            began = time.monotonic()
            runs = await asyncio.to_thread(self._settled)
            pause_s = max(self._poll_s, 10 * (time.monotonic() - began))  # a large tree is walked seldom
            for files in runs:
                folder = next(iter(files)).parent
                try:
                    await self._take(folder, files)
                except (OverLimitError, OSError) as error:
                    log.warning("cannot take the files in %s yet: %s", folder, error)
                except Exception:
                    log.exception("failed on the files in %s; please report this bug", folder)
                self._schedule_retries(files)
                await self._save()
            await self._save()
            await asyncio.sleep(pause_s)

    def _settled(self) -> list[dict[Path, Stamp]]:
        found, now = scan(self._folder, self._data_dir), time.monotonic()
        self._retries = {path: one for path, one in self._retries.items() if found.get(path) == one.stamp}
        new = {
            path: stamp
            for path, stamp in found.items()
            if not self._is_taken(path, stamp) and not ((retry := self._retries.get(path)) and retry.at > now)
        }
        return self._settling.runs(new, now)

    def _is_taken(self, path: Path, stamp: Stamp) -> bool:
        entry = self._seen.get(path)
        return entry is not None and entry.stamp == stamp and not entry.warned

    def _schedule_retries(self, files: dict[Path, Stamp]) -> None:
        """The files share one time, so that a run's ranks are tried together."""
        left = {path: stamp for path, stamp in files.items() if not self._is_taken(path, stamp)}
        pauses_s = [2 * self._retries[path].pause_s if path in self._retries else _RETRY_S for path in left]
        pause_s, now = min([*pauses_s, _LONGEST_RETRY_S]), time.monotonic()
        self._retries |= {path: _Retry(stamp, pause_s, now + pause_s) for path, stamp in left.items()}

    async def _take(self, folder: Path, files: dict[Path, Stamp]) -> None:
        job = (folder.name or "/").encode(errors="replace").decode()[:MAX_LABEL_CHARS]
        fresh = await self._fresh(files, job)
        if not fresh:
            return
        paths = list(fresh)
        async with aclosing(reader.read(paths, job, self._comm_patterns)) as messages:
            async for message in messages:
                if isinstance(message, bytes):
                    await self._submit(message)
                elif isinstance(message, reader.Note):
                    log.warning("%s", message.warning)
                elif isinstance(message, reader.Skipped):
                    self._skipped.update(message.counts)
                else:
                    bad = [paths[place] for place in message.files if paths[place] in fresh]
                    self._refuse({path: fresh.pop(path).stamp for path in bad}, message.reason)
        for path, entry in fresh.items():
            self._seen.put(path, entry)
        if fresh:
            self._counts["taken"] += len(fresh)
            log.info("took %s from %s as job %s", counted(len(fresh), "file"), folder, job)

    async def _fresh(self, files: dict[Path, Stamp], job: str) -> dict[Path, Entry]:
        """The files whose content is new. The others are dealt with here."""
        fresh, known = {}, self._seen.digests()
        for path, stamp in files.items():
            old = self._seen.get(path)
            try:
                entry = Entry(stamp, await asyncio.to_thread(digest, path, job, stamp[0]), stamp[0])
                if entry.digest in known:
                    self._counts["duplicate"] += 1
                    self._seen.put(path, entry)
                elif (
                    old and old.digest and old.digest == await asyncio.to_thread(digest, path, job, old.size)
                ):
                    reason = f"{path} has grown since it was taken, and its first rows would count twice"
                    self._refuse({path: stamp}, f"{reason}; raise --watch-settle, or write to a new file")
                else:
                    fresh[path] = entry
            except OSError as error:
                self._refuse({path: stamp}, f"cannot read {path}: {error.strerror}")
        return fresh

    async def _submit(self, data: bytes) -> None:
        with suppress(CoreError):  # the host has reported and counted it
            while True:
                with suppress(UnavailableError):
                    return await self._host.submit(data)
                await asyncio.sleep(self._poll_s)

    def _refuse(self, files: dict[Path, Stamp], reason: str) -> None:
        """Each is tried again, but warned of once."""
        unwarned = 0
        for path, stamp in files.items():
            old = self._seen.get(path) or Entry(stamp)
            unwarned += not old.warned
            self._seen.put(path, replace(old, stamp=stamp, warned=True))
        if unwarned:
            self._counts["bad"] += unwarned
            log.warning("left out %s: %s", counted(len(files), "file"), reason)

    async def _save(self) -> None:
        if self._seen.unsaved:
            with suppress(OSError):  # the disk is full, which the host reports; the next round tries again
                await asyncio.to_thread(self._seen.save)

"""From paths to processes: finds the files, and reads them side by side."""

import os
import sqlite3
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec
import pyarrow as pa

from jitterscope.collectors.reading import communicators, ranks
from jitterscope.collectors.reading.file import HELD_ROWS, TraceFile
from jitterscope.collectors.reading.formats import reader_of, readers_in_turn
from jitterscope.collectors.reading.jsonstream import MAX_DEPTH
from jitterscope.collectors.reading.pool import process_pool
from jitterscope.collectors.reading.process import Process, finish
from jitterscope.collectors.reading.skips import Losses
from jitterscope.collectors.reading.sorting import Use, sort_into_tables
from jitterscope.collectors.reading.spool import Spool, SpoolError
from jitterscope.collectors.reading.timeline import Timeline
from jitterscope.collectors.reading.vocabulary import Vocabulary
from jitterscope.events.errors import InputError
from jitterscope.events.text import listed

Progress = Callable[[int, int], None]
MAX_WORKERS = 8
_PARALLEL_BYTES = 16 * 2**20
_TYPICAL_GZIP_RATIO = 20
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, struct.error, sqlite3.Error)


@dataclass
class Outcome:
    processes: list[Process] = field(default_factory=list)
    losses: Losses = field(default_factory=Losses)
    refusals: list[str] = field(default_factory=list)
    """For each file that could not be read at all, its path and why."""

    @contextmanager
    def guarding(self, path: Path) -> Iterator[None]:
        """Whatever a bad file does to a parser ends here."""
        try:
            yield
            return
        except SpoolError:
            raise
        except InputError as error:
            cause = str(error)
        except RecursionError:
            cause = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
        except MemoryError:
            cause = "it does not fit in memory"
        except OSError as error:
            cause = f"it cannot be read: {error.strerror or error}"
        except (*_DAMAGE, pa.ArrowException, msgspec.MsgspecError) as error:
            cause = f"it is cut off or corrupt: {str(error)[:200]}"
        self.losses.skip_file(path, "unreadable_file", cause)
        self.refusals.append(f"{path}: {cause}")

    def refusal(self) -> str:
        more = len(self.refusals) - 3
        return "; ".join(self.refusals[:3]) + (f"; and {more} more" if more > 0 else "")


def gather(
    paths: Sequence[Path],
    comm_patterns: Sequence[str],
    *,
    detail: bool,
    progress: Progress | None = None,
    spooling: bool = False,
) -> Outcome:
    """Raises InputError if no file can be read. With `spooling`, the rows of large files wait on disk."""
    whole = Outcome(losses=Losses(warnings=list(readers_in_turn()[1])))
    recordings = _recordings(walk(paths, whole))
    spool = None
    with suppress(OSError):  # with no temporary folder, what fits in memory can still be read
        spool = Spool() if spooling else None
    read = partial(
        _read, comm_patterns=tuple(comm_patterns), detail=detail, spool=spool, files=len(recordings)
    )
    for outcome in _read_all(recordings, read, progress or (lambda done, total: None)):
        whole.processes += outcome.processes
        whole.losses.add(outcome.losses)
        whole.refusals += outcome.refusals
    if whole.refusals and not whole.processes:
        raise InputError(whole.refusal())
    whole.processes = ranks.number(whole.processes, whole.losses)
    communicators.number_peers(whole.processes)
    communicators.number_over_replicas(whole.processes, whole.losses)
    communicators.tell_apart(whole.processes)
    return whole


def walk(paths: Sequence[Path], outcome: Outcome) -> list[Path]:
    def unlistable(error: OSError) -> None:
        with outcome.guarding(Path(error.filename)):
            raise error

    found: dict[str, Path] = {}
    entered = set()
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110, as Path.exists raises on a name that is too long
            raise InputError(f"{path}: no such file or folder")
        if not path.is_dir():
            if not path.is_file():
                raise InputError(f"{path}: it is a pipe or a device; save it as a file first")
            found.setdefault(os.path.abspath(path), path)  # noqa: PTH100
            continue
        for folder, folders, files in os.walk(path, onerror=unlistable, followlinks=True):
            fresh = os.path.realpath(folder) not in entered
            entered.add(os.path.realpath(folder))
            folders[:] = sorted(name for name in folders if fresh and not name.startswith("."))
            for file in (Path(folder, name) for name in files if fresh and not name.startswith(".")):
                if file.is_file() or not file.exists():
                    found.setdefault(os.path.abspath(file), file)  # noqa: PTH100
    if not found and not outcome.refusals:
        raise InputError(
            f"{listed([*map(str, paths)])}: the folder is empty" if paths else "no path was given"
        )
    return [found[key] for key in sorted(found)]


def _recordings(paths: list[Path]) -> list[list[Path]]:
    """Each recording's main file, then its companions."""
    found: dict[Path, list[Path]] = {}
    claimed: set[Path] = set()
    for path in paths if len(paths) > 1 else ():
        with suppress(Exception):  # it will be reported when it is read
            file = TraceFile(path)
            if path not in claimed and (belongs := getattr(reader_of(file), "belongs", None)):
                found[path] = [other for other in paths if other != path and belongs(file, other)]
                claimed.update(found[path])
    return [[path, *found.get(path, [])] for path in paths if path not in claimed]


def _read_all(
    recordings: list[list[Path]], read: Callable[..., Outcome], progress: Progress
) -> Iterator[Outcome]:
    sizes = [sum(path.stat().st_size for path in paths if path.is_file()) for paths in recordings]
    total, done = sum(sizes), 0
    efforts = [
        size * (_TYPICAL_GZIP_RATIO if paths[0].suffix == ".gz" else 1)
        for size, paths in zip(sizes, recordings, strict=True)
    ]
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    workers = min(cores, len(recordings), MAX_WORKERS)
    if workers < 2 or sum(efforts) - max(efforts) < _PARALLEL_BYTES:
        for paths, size in zip(recordings, sizes, strict=True):
            yield read(paths, on_read=lambda at: progress(done + at, total))
            progress(done := done + size, total)
        return
    pool = process_pool(workers)
    try:
        pending = [pool.submit(read, paths) for paths in recordings]
        for future, size in zip(pending, sizes, strict=True):
            yield future.result()
            progress(done := done + size, total)
    except futures.BrokenExecutor:
        raise InputError("a process that read the files was killed, perhaps for want of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _read(
    paths: list[Path],
    comm_patterns: Sequence[str],
    detail: bool,
    spool: Spool | None,
    files: int,
    on_read: Callable[[int], None] | None = None,
) -> Outcome:
    outcome = Outcome()
    file, *file.companions = [TraceFile(path, detail=detail) for path in paths]
    file.on_read, file.spool = on_read or file.on_read, spool
    with outcome.guarding(file.path):
        reader = reader_of(file)
        timelines = list(reader.read(file))
        spool = _sort_and_choose_spool(timelines, file, files)
        shared = {id(timeline.names): timeline.names for timeline in timelines}
        vocabularies = {key: Vocabulary(names, comm_patterns) for key, names in shared.items()}
        processes = [
            finish(timeline, file, vocabularies[id(timeline.names)], spool) for timeline in timelines
        ]
        digest = file.digest()
        for index, process in enumerate(processes):
            process.content, process.format = f"{digest}/{index}", getattr(reader, "__name__", "")
        outcome.processes = processes
        for part in (file, *file.companions):
            note_losses(part, outcome.losses)
    return outcome


def _sort_and_choose_spool(timelines: Sequence[Timeline], file: TraceFile, files: int) -> Spool | None:
    """Sorts all rows into tables. Returns the spool if what is to be kept of them is over this file's share."""
    if file.spool:
        file.spool.processes = files * max(len(timelines), 1)
    spool = file.spool if any(timeline.tables for timeline in timelines) else None
    for timeline in timelines:
        sort_into_tables(timeline, spool, detail=file.detail)
    uses = (Use.WORK, Use.OTHER) if file.detail else (Use.WORK,)
    kept = sum(len(timeline.tables[use]) for timeline in timelines for use in uses)
    return file.spool if kept > HELD_ROWS // files else spool


def note_losses(file: TraceFile, losses: Losses) -> None:
    if file.cut_off and not file.skipped["cut_off"]:
        losses.skipped["cut_off"] += 1
        losses.warn(file.path, "the file is cut off or corrupt; what comes before that was read")
    for reason, count in file.skipped.items():
        losses.skip_records(file.path, reason, count)
    for warning in file.warnings:
        losses.warn(file.path, warning)

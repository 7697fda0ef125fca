"""The dumps of one job, among the files that a user gave."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jitterscope.collectors.flight_recorder import dump
from jitterscope.collectors.flight_recorder.dump import Dump
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.gather import Outcome, Progress, walk
from jitterscope.collectors.reading.skips import Losses
from jitterscope.events.errors import InputError
from jitterscope.events.records import Members


@dataclass(frozen=True)
class Dumps:
    by_rank: dict[int, Dump]
    members: Members
    unreadable: list[int]
    """The ranks whose only dump is cut off, corrupt or refused."""
    losses: Losses


def separate(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The dumps and the other files. A file named like a dump counts as one, however damaged it is."""
    files, stems = walk(paths, Outcome()), set()
    for path in files:
        with suppress(OSError, InputError):  # it will be reported when it is read
            if dump.is_dump(TraceFile(path)):
                stems.add(_stem(path))
    return [p for p in files if _stem(p) in stems], [p for p in files if _stem(p) not in stems]


def _stem(path: Path) -> tuple[Path, str]:
    return path.absolute().parent, re.sub("[0-9]+", "0", path.name)


def load(paths: Sequence[Path], progress: Progress | None = None) -> Dumps:
    """Raises InputError if none can be read."""
    outcome = Outcome()
    by_rank: dict[int, Dump] = {}
    members: Members = {}
    named = {path: dump.rank_of(path) for path in paths}
    for done, path in enumerate(paths, 1):
        with outcome.guarding(path):
            found = dump.read(TraceFile(path))
            del named[path]
            members |= found.members
            found.members.clear()  # each rank lists the whole job
            if (other := by_rank.setdefault(found.rank, found)) is not found:
                older, by_rank[found.rank] = sorted((found, other), key=_latest_ns)
                cause = f"{by_rank[found.rank].path} is a dump of the same rank, and no older"
                outcome.losses.skip_file(older.path, "duplicate_file", cause)
        if progress:
            progress(done, len(paths))
    if not by_rank:
        raise InputError(outcome.refusal())
    unreadable = {rank for rank in named.values() if rank is not None} - by_rank.keys()
    return Dumps(dict(sorted(by_rank.items())), members, sorted(unreadable), outcome.losses)


def _latest_ns(found: Dump) -> int:
    return found.last.time_created_ns if found.last else 0

"""Which rank each process is, where its file does not say."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from jitterscope.collectors.reading.process import Process
from jitterscope.collectors.reading.skips import Losses

_NAMED = [
    re.compile(rf"(?<![a-z]){word}[-_=. ]?([0-9]{{1,7}})(?![0-9])", re.IGNORECASE)
    for word in ("(?<!local.)(?<!node.)rank", "worker")
]
_CAPTURE_TIME = re.compile(r"[._-][0-9]{10,19}(?=\.pt\.trace)|\.gz$")


def rank_in_name(path: Path) -> int | None:
    """
    >>> [rank_in_name(Path(name)) for name in ("rank-3.json", "rank_2/t.json", "8-ranks/worker5_step_1")]
    [3, 2, 5]
    """
    for pattern in _NAMED:
        if found := pattern.search(path.name) or pattern.fullmatch(path.absolute().parent.name):
            return int(found[1])
    return None


def number(processes: Sequence[Process], losses: Losses) -> list[Process]:
    """Sets each one's rank, and leaves out those that were given twice. Telemetry may stay without one."""
    working = Counter(process.path for process in processes if process.work)
    for process in processes:
        rank = process.about.rank
        if rank is None and working[process.path] <= 1:
            rank = rank_in_name(process.path)
        if rank is not None:
            process.rank, process.content = rank, f"{process.content}/rank{rank}"
    processes = _distinct(processes, losses)
    _give_ranks([process for process in processes if not process.only_telemetry], working, losses)
    return processes


def _distinct(processes: Sequence[Process], losses: Losses) -> list[Process]:
    """Also without the same recording in another format, such as an export that lies beside its original."""
    by_content: dict[str, Process] = {}
    by_work: dict[tuple[int, ...], list[Process]] = defaultdict(list)
    repeats: dict[Path, Path] = {}
    for process in sorted(processes, key=lambda process: "launch_ns" not in process.work.outline.columns):
        first, work = by_content.get(process.content), process.work.outline
        if first is None and work.rows > 1:
            alike = by_work[work.rows, work.duration_ns, work.last_start_ns - work.first_start_ns]
            first = next((other for other in alike if _same_recording(process, other)), None)
            alike += [] if first else [process]
        if first is None:
            by_content[process.content] = process
        else:
            repeats[process.path] = first.path
    for path, original in repeats.items():
        losses.skip_file(path, "duplicate_file", f"it holds the same recording as {original}")
    return [process for process in processes if by_content.get(process.content) is process]


def _same_recording(one: Process, other: Process) -> bool:
    """Of two with the same amount of work. Formats differ in where their time starts."""
    if one.format != other.format:
        return one.rank == other.rank or min(one.rank, other.rank) < 0
    if one.rank < 0 or one.rank != other.rank or one.path == other.path:
        return False
    places = {(p.about.host, max(p.work.outline.gpus), p.work.outline.first_start_ns) for p in (one, other)}
    return len(places) == 1


def _give_ranks(processes: Sequence[Process], working: Counter[Path], losses: Losses) -> None:
    taken = {process.rank for process in processes}
    free = (rank for rank in itertools.count() if rank not in taken)
    workers: dict[tuple[Path, str, int], list[Process]] = {}
    place: Counter[Path] = Counter()
    for process in processes:
        if process.rank < 0:
            # TensorBoard's handler names a worker's captures WORKER.TIME.pt.trace.json.
            path = process.path.absolute()
            worker = path.parent, _CAPTURE_TIME.sub("", path.name), place[path]
            workers.setdefault(worker, []).append(process)
            place[path] += working[process.path] > 1  # a lone worker's helper processes share its rank
    alone = len({worker[:2] for worker in workers}) == 1 and taken == {-1}
    in_turn = sorted(workers, key=lambda key: (not any(process.work for process in workers[key]), key))
    for worker, rank in zip(in_turn, free, strict=False):
        for process in workers[worker]:
            process.rank = rank
        if not alone or process.about.rank_advice:
            cause = process.about.rank_advice or "it gives no rank"
            losses.warn(
                process.path, f"taken as rank {rank}: {cause}, and its name has none (as in rank-3.json)"
            )

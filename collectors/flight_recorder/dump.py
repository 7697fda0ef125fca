"""One rank's dump, as pickle or JSON."""

import itertools
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from jitterscope.collectors.flight_recorder import plain_pickle
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.process_groups import group_label, listed_ranks
from jitterscope.collectors.reading.ranks import rank_in_name
from jitterscope.events.errors import InputError
from jitterscope.events.records import Natural
from jitterscope.events.source import MAX_LABEL_CHARS

MAX_BYTES = 128 * 2**20
MAX_ENTRIES = 2**18
MAX_GROUPS = 4096
_MAX_GROUP_CHARS = 2**24
_MOST_FRAMES = 64
_MOST_TRANSFERS_OVERTAKING = 64
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_PICKLE_SIGNS = re.compile(rb"pg_config|pg_status|profiling_name|seq_id")
_JSON_SIGNS = re.compile(rb'"(profiling_name|pg_status|time_created_ns|collective_seq_id)"\s*:')
_TRANSFER = re.compile(r"(send|recv) ([0-9]{1,9}) ?(?:->|<-) ?([0-9]{1,9})")
_SAME_SIZE = re.compile(r"_?(all_?reduce|broadcast|reduce|all_?gather_base|reduce_scatter_base)")
_Text = Annotated[str, msgspec.Meta(max_length=4096)]


class Entry(msgspec.Struct):
    """One launched operation. Fields of any size are left as they came, and read only where needed."""

    process_group: Any = ""
    """A name and a description; before PyTorch 2.4, a name or a number."""
    pg_id: int = -1
    collective_seq_id: Natural | None = None
    seq_id: Natural = 0
    """Before PyTorch 2.4, one count for collectives, sends and receives."""
    p2p_seq_id: Natural = 0
    profiling_name: _Text = ""
    time_created_ns: Natural = 0
    time_discovered_completed_ns: Natural | None = None
    state: _Text = ""
    retired: bool = False
    is_p2p: bool = False
    input_sizes: Any = None
    input_dtypes: Any = None
    frames: Any = None
    group: str = ""
    """The label of `process_group`."""

    @property
    def operation(self) -> str:
        return self.profiling_name.rpartition(":")[2] or "operation"

    @property
    def transfers(self) -> bool:
        return self.is_p2p or self.operation.startswith(("send", "recv"))

    @property
    def number(self) -> int:
        """From 1."""
        if self.collective_seq_id is None:
            return self.seq_id
        return self.p2p_seq_id if self.transfers else self.collective_seq_id

    @property
    def on_host(self) -> bool:
        """Gloo has no GPU events: its entries stay `scheduled`, and are retired when they end or fail."""
        return self.profiling_name.startswith("gloo:")

    @property
    def finished(self) -> bool:
        return self.state == "completed" or (self.retired and (self.on_host or not self.state))

    def title(self) -> str:
        """With its size and type, where all members must give the same."""
        if transfer := _TRANSFER.match(self.operation):
            return transfer[1]
        name = self.operation.strip("_").removesuffix("_base")[:64]
        match self.input_sizes, self.input_dtypes:
            case [list(sides)], [str(dtype)] if _SAME_SIZE.fullmatch(self.operation) and len(sides) <= 16:
                if all(type(side) is int for side in sides):
                    return f"{name} of {math.prod(sides):,} {dtype[:32]}"[:MAX_LABEL_CHARS]
        return name

    def peer(self, members: list[int]) -> int:
        """Over the whole job, or -1. The entry counts within its group."""
        transfer = _TRANSFER.match(self.operation)
        return members[int(transfer[3])] if transfer and int(transfer[3]) < len(members) else -1

    def stack(self) -> list[str]:
        """The Python frames that launched it, the innermost first."""
        lines = []
        for frame in self.frames[:_MOST_FRAMES] if isinstance(self.frames, list) else ():
            match frame:
                case {"name": str(name), "filename": str(file), "line": int(line)}:
                    lines.append(f"{name[:100]} ({file[-200:]}:{line})")
        return lines


class _Group(msgspec.Struct):
    desc: _Text = ""
    ranks: Any = None


class _Status(msgspec.Struct):
    last_enqueued_collective: int = -1
    last_completed_collective: int = -1


class _Content(msgspec.Struct):
    entries: list[Entry] = []
    pg_config: dict[str | int, _Group] = {}
    pg_status: dict[int, _Status] = {}


@dataclass(frozen=True)
class Dump:
    """What matters of a dump."""

    path: Path
    rank: int
    members: dict[str, list[int]]
    unfinished: list[Entry]
    """The oldest first."""
    last: Entry | None
    """The latest launch."""
    finished: dict[str, Entry]
    """The latest finished collective of each group."""
    idle_counts: dict[str, int]
    """For groups with nothing unfinished, their status's count. It may be that of sends and receives."""
    timed: bool
    """Whether the starts of operations were recorded."""
    progressing: bool
    """Whether an operation finished just before the dump, too late for the watchdog to retire it."""


def is_pickle(file: TraceFile) -> bool:
    return bool(_PICKLE.match(file.head))


def is_dump(file: TraceFile) -> bool:
    if is_pickle(file):
        return bool(_PICKLE_SIGNS.search(file.head))
    head = file.text_head.lstrip()
    return head.startswith(b"{") and bool(_JSON_SIGNS.search(head)) and b'"traceEvents"' not in head


def rank_of(path: Path) -> int | None:
    """PyTorch names a dump by a prefix and the rank.

    >>> [rank_of(Path(name)) for name in ("nccl_trace_rank_3", "job7/_dump_12.pkl.gz", "dump")]
    [3, 12, None]
    """
    last = re.search(r"(?<![0-9])([0-9]{1,7})(\.[A-Za-z]+)*$", path.name)
    named = rank_in_name(path)
    return int(last[1]) if named is None and last else named


def read(file: TraceFile) -> Dump:
    content = _content(file)
    listed = [group.ranks for group in content.pg_config.values() if isinstance(group.ranks, str | list)]
    if sum(map(len, listed)) > _MAX_GROUP_CHARS:
        raise InputError(f"its groups' lists of ranks are over {_MAX_GROUP_CHARS:,} long, which is the limit")
    labels = {str(name): _label(name, group.desc) for name, group in content.pg_config.items()}
    members = {labels[str(name)]: listed_ranks(group.ranks) for name, group in content.pg_config.items()}
    entries = content.entries
    for entry in entries:
        match entry.process_group:
            case [str(name), str(description)]:
                entry.group = _label(name, description)
            case str() | int() as bare:
                entry.group = labels.get(str(bare)) or _label(bare, "")
            case _:
                raise InputError("an entry's process_group is no name")
    finished = {entry.group: entry for entry in entries if entry.finished and not entry.transfers}
    unfinished = _unfinished(entries, finished, content.pg_status)
    last = msgspec.structs.replace(entries[-1]) if entries else None
    for entry in (*finished.values(), *unfinished[1:]):
        entry.frames = None  # thousands of dumps are held at once
    return Dump(
        file.path,
        _rank(file.path, members),
        {name: ranks for name, ranks in members.items() if ranks},
        unfinished,
        last,
        finished,
        _idle_counts(content, labels),
        timed=any(entry.state == "started" for entry in entries),
        progressing=any(
            not entry.retired and 0 < (entry.time_discovered_completed_ns or 0) < last.time_created_ns + 10**9
            for entry in entries
            if last
        ),
    )


def _label(name: str | int, description: str) -> str:
    return group_label(str(name)[:100], description[:150])


def _content(file: TraceFile) -> _Content:
    pieces, size = [], 0
    for piece in file.chunks() if is_pickle(file) else file.text_chunks():
        pieces.append(piece)
        if (size := size + len(piece)) > MAX_BYTES:
            raise InputError(f"it is over {MAX_BYTES >> 20} MiB, which is the limit for a dump")
    if not size:
        raise InputError("the file is empty")
    data = (plain_pickle.loads if is_pickle(file) else msgspec.json.decode)(b"".join(pieces))
    data = {"entries": data} if isinstance(data, list) and is_dump(file) else data  # before PyTorch 2.3
    if not isinstance(data, dict) or data.keys().isdisjoint(_Content.__struct_fields__):
        raise InputError("it is no Flight Recorder dump: it has no entries, pg_config or pg_status")
    for key, limit in (("entries", MAX_ENTRIES), ("pg_config", MAX_GROUPS), ("pg_status", MAX_GROUPS)):
        part = data.get(key) or []
        records = part.values() if isinstance(part, dict) else part
        if len(records) > limit or any(len(record) > 64 for record in records):
            raise InputError(f"its {key} has over {limit:,} records or 64 fields in one, which is the limit")
    return msgspec.convert(data, _Content, strict=False, str_keys=True)


def _rank(path: Path, members: dict[str, list[int]]) -> int:
    """By its name, unless its groups rule that out: a rank lists only groups that it is in."""
    named = rank_of(path)
    groups = sorted((ranks for name, ranks in members.items() if ranks and name), key=len)
    possible = set(groups[0]).intersection(*groups[1:]) if groups else set()
    if named is not None and (named in possible or not possible):
        return named
    if len(possible) != 1:
        raise InputError("its name must end in its rank over the whole job, as in nccl_trace_rank_3")
    return possible.pop()


def _unfinished(entries: list[Entry], finished: dict[str, Entry], status: dict[int, _Status]) -> list[Entry]:
    """Operations that were coalesced never finish themselves: the `coalesced` entry after them does."""
    found: list[Entry] = []
    coalescing = {entry.group for entry in entries if entry.operation == "coalesced" and entry.transfers}
    runs = [[*run] for _, run in itertools.groupby(entries, lambda e: (e.group, e.transfers, e.number))]
    coalescing |= {run[0].group for run in runs if run[0].transfers and len(run) > 1}
    for run, following in zip(runs, [*runs[1:], []], strict=False):
        first, closing = run[0], run[-1]
        if following and following[0].operation == "coalesced" and following[0].group == first.group:
            closing = closing if closing.operation == "coalesced" or closing.retired else following[0]
        if closing.finished or (first.operation == "coalesced" and found and found[-1].group == first.group):
            continue
        if first.transfers:
            # A dump of only the unfinished entries leaves out the `coalesced` one that has finished.
            latest = status.get(first.pg_id, _Status()).last_completed_collective
            closed = closing.operation == "coalesced"
            if not closed and (
                first.group in coalescing or latest > first.number + _MOST_TRANSFERS_OVERTAKING
            ):
                continue
        elif not first.on_host and first.group in finished and finished[first.group].number >= first.number:
            continue
        parts = [entry for entry in run if entry.operation != "coalesced"] or run
        found += [
            msgspec.structs.replace(e, state=closing.state) for e in (parts if first.transfers else parts[:1])
        ]
    return found


def _idle_counts(content: _Content, labels: dict[str, str]) -> dict[str, int]:
    """`pg_status` goes by a local id. Ids and numbered names both rise in the order of creation."""
    if len(labels) != len(content.pg_status) or not all(re.fullmatch("[0-9]{1,9}", name) for name in labels):
        return {}
    by_id = dict(
        zip(sorted(content.pg_status), (labels[name] for name in sorted(labels, key=int)), strict=True)
    )
    if any(by_id.get(entry.pg_id) != entry.group for entry in content.entries):
        return {}
    return {
        by_id[key]: max(status.last_completed_collective, 0)
        for key, status in content.pg_status.items()
        if status.last_enqueued_collective == status.last_completed_collective
    }

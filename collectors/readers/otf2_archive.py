"""OTF2 archives, as Score-P and TAU write them."""

import io
from collections import defaultdict
from collections.abc import Iterator
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.stacks import CallStacks
from jitterscope.collectors.reading.timeline import Category, Names, Rows, Timeline
from jitterscope.events.errors import InputError

_MESSAGES = {"MpiSend": Category.SEND, "MpiIsend": Category.SEND}
_MESSAGES |= {"MpiRecv": Category.RECEIVE, "MpiIrecv": Category.RECEIVE}


def recognises(file: TraceFile) -> bool:
    return file.head[2:7] == b"OTF2\0"


def belongs(file: TraceFile, other: Path) -> bool:
    stem = file.path.with_suffix("")
    return other.parent == stem or (
        other.with_suffix("") == stem and other.suffix in (".def", ".marker", ".thumb")
    )


def read(file: TraceFile) -> list[Timeline]:
    try:
        import _otf2
        import otf2
    except ImportError:
        raise InputError("reading OTF2 needs a further package: pip install 'jitterscope[otf2]'") from None
    archive = None
    try:
        # The package prints a traceback for each bad definition before it raises.
        with redirect_stderr(io.StringIO()), otf2.reader.open(str(file.path)) as trace:
            archive = _Archive(trace)
            for location, event in trace.events:
                archive.add(location, event)
    except (_otf2.Error, otf2.error.Error) as error:
        if archive is None or not archive.events:
            raise InputError(f"the OTF2 archive is incomplete or corrupt: {error}") from None
        file.cut_off = True
    return list(archive.timelines(file))


class _Archive:
    def __init__(self, trace: Any) -> None:
        self._clock = trace.definitions.clock_properties
        self._names = Names()
        self._places: dict[Any, tuple[int, int]] = {}
        """Each location's rank and thread."""
        self._hosts: dict[int, str] = {}
        processes: dict[Any, list[Any]] = defaultdict(list)
        for location in trace.definitions.locations:  # a GPU is a group of its own, made by a process
            maker = getattr(location.group, "creating_location_group", None)
            processes[maker or location.group].append(location)
        for rank, (group, locations) in enumerate(sorted(processes.items(), key=lambda item: item[0]._ref)):
            self._places |= {location: (rank, thread) for thread, location in enumerate(locations)}
            self._hosts[rank] = getattr(group.system_tree_parent, "name", "")
        self._stacks: dict[int, CallStacks] = defaultdict(CallStacks)
        self._messages: dict[int, list[tuple[Any, ...]]] = defaultdict(list)
        self._counters: dict[int, list[tuple[Any, ...]]] = defaultdict(list)
        self.events = 0

    def add(self, location: Any, event: Any) -> None:
        (rank, thread), kind, code = self._places[location], type(event).__name__, self._names.code
        time_ns = (event.time - self._clock.global_offset) * 10**9 // self._clock.timer_resolution
        self.events += 1
        if kind == "Enter":
            self._stacks[rank].enter(
                thread, time_ns, code(event.region.name), _category(location, event.region)
            )
        elif kind == "Leave":
            self._stacks[rank].leave(thread, time_ns, code(event.region.name))
        elif (category := _MESSAGES.get(kind)) is not None:
            peer = self._world_rank(
                event.communicator, event.receiver if category is Category.SEND else event.sender
            )
            self._messages[rank].append((time_ns, code(kind), thread, category, peer, event.msg_length))
        elif kind == "Metric":
            members = getattr(event.metric, "metric_class", event.metric).members
            for member, value in zip(members, event.values, strict=False):
                self._counters[rank].append((time_ns, code(member.name), thread, Category.COUNTER, value))

    def _world_rank(self, communicator: Any, rank: int) -> int:
        members = getattr(getattr(communicator, "group", None), "members", ())
        return self._places[members[rank]][0] if rank < len(members) else -1

    def timelines(self, file: TraceFile) -> Iterator[Timeline]:
        shared = ("start_ns", "name", "thread", "category")
        for rank, host in self._hosts.items():
            calls = self._stacks[rank].rows()
            file.skip("unmatched", self._stacks[rank].unmatched)
            on_gpu = calls.category <= Category.GRAPH
            work = calls[on_gpu]
            work.set(stream=work.thread, thread=0, depth=-1)
            tables = [
                calls[~on_gpu],
                work,
                Rows.of_tuples((*shared, "peer", "bytes"), self._messages[rank]),
                Rows.of_tuples((*shared, "value"), self._counters[rank]),
            ]
            yield Timeline(self._names, tables, rank=rank, host=host, world=len(self._hosts))


def _category(location: Any, region: Any) -> Category:
    """On a GPU's stream, Score-P also enters regions of its own making, such as COMPUTE IDLE."""
    on_gpu = str(location.type).endswith(("GPU", "ACCELERATOR_STREAM"))
    artificial = str(region.region_role).endswith("ARTIFICIAL")
    return Category.KERNEL if on_gpu and not artificial else Category.FUNCTION

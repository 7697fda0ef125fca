"""Each communicator's time, waiting and bus bandwidth.

Every instance of an operation has a last arriver, who waits for no one. So a transfer's own time is the
shortest duration of that kernel at that size, over the members and the instances, and the rest is waiting.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np

from jitterscope.analysis import text
from jitterscope.events.capture import Capture
from jitterscope.events.collectives import bus_factor, operation_of
from jitterscope.events.kinds import Kind
from jitterscope.events.table import Events
from jitterscope.events.text import duration, printable, ranks_phrase

MOST_LISTED = 4096
MOST_SHOWN = 10
_MOST_TABLES = 256


class OperationFigures(msgspec.Struct, frozen=True):
    name: str
    count: int
    time_ns: int
    wait_ns: int
    bytes: int
    bus_gb_per_s: float | None
    """Bytes times the bus factor, over the transfers' own time. None without sizes or a known operation."""


class CommunicatorFigures(msgspec.Struct, frozen=True):
    """Counts, times and bytes are sums over the members that were recorded."""

    name: str
    members: list[int]
    recorded: int
    """How many of the members there are records of. With few, some waiting may pass for transfer."""
    count: int
    time_ns: int
    wait_ns: int
    bytes: int
    bus_gb_per_s: float | None
    operations: list[OperationFigures]
    """The longest first."""


class _Sums(NamedTuple):
    calls: int
    time_ns: int
    own_ns: int
    bytes: int
    sized_ns: int


@dataclass
class _Keys:
    """Numbers for the job's communicators, and for its pairs of a kernel and its operation."""

    communicators: dict[str, int] = field(default_factory=dict)
    kernels: dict[tuple[str, str], int] = field(default_factory=dict)


def communicators(captures: Sequence[Capture]) -> list[CommunicatorFigures]:
    """The MOST_LISTED that took the most time, the longest first."""
    keys, tables = _Keys(), []
    listed: dict[str, list[int]] = {}
    recorded: dict[int, set[int]] = defaultdict(set)
    for capture in captures:
        for events in capture.pieces() if capture.labelled else ():
            tables.append(table := _reduced(_rows(events, capture.source.rank, keys)))
            listed |= capture.members
            for code in np.unique(table[0]).tolist():
                recorded[code].add(capture.source.rank)
            if len(tables) > _MOST_TABLES:
                tables = [_reduced(np.concatenate(tables, axis=1))]
    if not tables:
        return []
    sums = _sums(_reduced(np.concatenate(tables, axis=1)), [operation for _, operation in keys.kernels])
    names = list(keys.communicators)
    longest = sorted(sums, key=lambda code: (-sum(s.time_ns for s in sums[code].values()), names[code]))
    return [
        _figures(
            names[code], listed.get(names[code]) or sorted(recorded[code]), len(recorded[code]), sums[code]
        )
        for code in longest[:MOST_LISTED]
    ]


def _rows(events: Events, rank: int, keys: _Keys) -> np.ndarray:
    """A column for each kernel: communicator, kernel, bytes, pair of ranks; count, time and shortest time."""
    rows = np.flatnonzero(events.are(Kind.COLLECTIVE, Kind.P2P) & (events.optional("communicator") >= 0))
    names, peer = [*events.names, ""], events.optional("peer")[rows].astype(np.int64)
    used, communicator = np.unique(events.optional("communicator")[rows], return_inverse=True)
    codes = [keys.communicators.setdefault(names[code], len(keys.communicators)) for code in used.tolist()]
    pairs, kernel = np.unique(
        events.name[rows].astype(np.int64) << 32 | events.operator[rows] + 1, return_inverse=True
    )
    kernels = [
        keys.kernels.setdefault((name, operation_of(name, names[(pair & 2**32 - 1) - 1])), len(keys.kernels))
        for pair in pairs.tolist()
        for name in [names[pair >> 32]]
    ]
    link = np.where(peer < 0, -1, np.minimum(peer, rank) << 32 | np.maximum(peer, rank))
    took = events.duration_ns[rows]
    columns = np.take(codes, communicator), np.take(kernels, kernel), events.value[rows], link
    return np.array([*columns, np.ones_like(took), took, took], np.int64)


def _reduced(table: np.ndarray) -> np.ndarray:
    if not table.size:
        return table
    varying = [key for key in table[:4] if key.min() < key.max()]
    table = table[:, np.lexsort(varying)] if varying else table
    starts = np.flatnonzero(np.append(True, (table[:4, 1:] != table[:4, :-1]).any(axis=0)))
    sums, shortest = np.add.reduceat(table[4:6], starts, axis=1), np.minimum.reduceat(table[6], starts)
    return np.vstack([table[:4, starts], sums, shortest])


def _sums(table: np.ndarray, operations: Sequence[str]) -> dict[int, dict[str, _Sums]]:
    communicator, kernel, size, _, count, time_ns, shortest_ns = table
    titles, operation = np.unique(operations, return_inverse=True)
    pairs, places = np.unique(communicator << 32 | operation[kernel], return_inverse=True)
    own_ns = count * shortest_ns
    weights = count, time_ns, own_ns, count * size.astype(float), own_ns * (size > 0)
    totals = zip(*(np.bincount(places, column).tolist() for column in weights), strict=True)
    sums: dict[int, dict[str, _Sums]] = defaultdict(dict)
    for pair, figures in zip(pairs.tolist(), totals, strict=True):
        sums[pair >> 32][str(titles[pair & 2**32 - 1])] = _Sums(*map(round, figures))
    return sums


def _figures(name: str, members: list[int], recorded: int, sums: dict[str, _Sums]) -> CommunicatorFigures:
    operations, bus_bytes, bus_ns = [], 0.0, 0
    for operation, own in sorted(sums.items(), key=lambda item: (-item[1].time_ns, item[0])):
        speed = None
        if (factor := bus_factor(operation, len(members))) and own.sized_ns:
            speed = round(own.bytes * factor / own.sized_ns, 6)
            bus_bytes, bus_ns = bus_bytes + own.bytes * factor, bus_ns + own.sized_ns
        wait_ns = own.time_ns - own.own_ns
        operations.append(OperationFigures(operation, own.calls, own.time_ns, wait_ns, own.bytes, speed))
    totals = (sum(getattr(o, key) for o in operations) for key in ("count", "time_ns", "wait_ns", "bytes"))
    count, time_ns, wait_ns, size = totals
    speed = round(bus_bytes / bus_ns, 6) if bus_ns else None
    return CommunicatorFigures(name, members, recorded, count, time_ns, wait_ns, size, speed, operations)


def table(figures: Sequence[CommunicatorFigures]) -> text.Table:
    """Those whose members spend the longest in them."""
    shown = sorted(figures, key=lambda own: -own.time_ns / own.recorded)[:MOST_SHOWN]
    rows = [
        [
            printable(own.name),
            ranks_phrase(own.members).partition(" ")[2],
            own.operations[0].name,
            f"{round(own.count / own.recorded):,}",
            duration(own.time_ns / own.recorded),
            f"{own.wait_ns / max(own.time_ns, 1):.0%}",
            "-" if own.bus_gb_per_s is None else f"{own.bus_gb_per_s:.{1 if own.bus_gb_per_s >= 1 else 3}f}",
        ]
        for own in shown
    ]
    some = f"{len(shown)} of {len(figures):,}{' or more' * (len(figures) == MOST_LISTED)}, "
    title = f"Communicators ({some * (len(shown) < len(figures))}per rank)"
    return text.Table(title, ["name", "ranks", "mostly", "calls", "time", "waiting", "bus GB/s"], rows)

"""The one schema that every reader ends in."""

import ctypes
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from jitterscope.events.table import MAX_TIME_NS, NO_TIME, Floats, Ints, Mask

if TYPE_CHECKING:
    from jitterscope.collectors.reading.table import Table

MAX_NAME_CHARS = 2**16


class Category(IntEnum):
    KERNEL = 0
    """A kernel whose name decides between COMPUTE and COMM."""
    COMPUTE = 1
    COMM = 2
    COPY = 3
    GRAPH = 4
    """Those up to here are GPU work."""
    SYNC = 5
    """A wait, as the GPU saw it."""
    RUNTIME = 6
    """A call to CUDA or HIP."""
    OPERATOR = 7
    RANGE = 8
    """A range that the program marked."""
    HOST = 9
    """A range that a table gave, and so is always carried to the core."""
    FUNCTION = 10
    LOOP = 11
    SEND = 12
    RECEIVE = 13
    COUNTER = 14
    GAUGE = 15
    """Telemetry, named as in GAUGES."""


COLUMNS: dict[str, tuple[type[np.generic], int]] = {  # name: (type, value when not given)
    "start_ns": (np.int64, 0),
    "duration_ns": (np.int64, 0),
    "name": (np.int32, 0),
    "category": (np.uint8, 0),
    "thread": (np.int64, 0),
    "depth": (np.int32, -1),
    "gpu": (np.int32, -1),
    "stream": (np.int32, -1),
    "grid": (np.int64, 0),
    "block": (np.int64, 0),
    "correlation": (np.int64, 0),
    "awaited": (np.int64, 0),
    "bytes": (np.int64, 0),
    "peer": (np.int32, -1),
    "value": (np.float64, 0),
    "step": (np.int64, -1),
    "launch_ns": (np.int64, NO_TIME),
    "operator": (np.int32, -1),
    "communicator": (np.int32, -1),
    "tokens": (np.int32, -1),
    "context": (np.int64, -1),
    "prefill": (np.int32, -1),
}
_DEFAULTS = {column: np.asarray(default, dtype) for column, (dtype, default) in COLUMNS.items()}


class Rows:
    """Columns of one length. A column that is left out, or is given as one value, takes no memory.

    >>> Rows(start_ns=[10, 30], duration_ns=5).end_ns.tolist()
    [15, 35]
    """

    start_ns: Ints
    duration_ns: Ints
    name: NDArray[np.int32]
    """From `Names`. Likewise `operator`, which may be -1."""
    category: NDArray[np.uint8]
    thread: Ints
    depth: NDArray[np.int32]
    """How many calls of its thread enclose it, where the format says so."""
    gpu: NDArray[np.int32]
    stream: NDArray[np.int32]
    grid: Ints
    block: Ints
    correlation: Ints
    """Shared by a RUNTIME call and what it launched, or by a COUNTER and its kernel; 0 for none."""
    awaited: Ints
    """For a SYNC on an event, the correlation of the call that recorded the event."""
    bytes: Ints
    peer: NDArray[np.int32]
    """The rank at a message's other end. For a SYNC on an event, the stream that it waits for."""
    value: Floats
    step: Ints
    launch_ns: Ints
    operator: NDArray[np.int32]
    communicator: NDArray[np.int32]
    """From `Names`. A host range that has one passes it, with `peer` and `bytes`, to the kernels it launches."""
    tokens: NDArray[np.int32]
    """The declared work of the row's step, as in `Events`. Likewise `context` and `prefill`."""
    context: Ints
    prefill: NDArray[np.int32]

    def __init__(self, **columns: ArrayLike) -> None:
        self.given: dict[str, NDArray[Any]] = {"start_ns": np.zeros(0, np.int64)}
        self.set(**columns)

    @classmethod
    def of_tuples(cls, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> "Rows":
        return cls(**dict(zip(columns, zip(*rows, strict=True), strict=False)))

    def set(self, **columns: ArrayLike) -> None:
        self.given |= {column: np.asarray(values, COLUMNS[column][0]) for column, values in columns.items()}

    def __getattr__(self, column: str) -> NDArray[Any]:
        if column not in COLUMNS:
            raise AttributeError(column)
        values = self.stored(column)
        return values if values.ndim else np.broadcast_to(values, len(self))

    def stored(self, column: str) -> NDArray[Any]:
        """The column, or the one value that stands for it."""
        return self.given.get(column, _DEFAULTS[column])

    def only(self, *columns: str) -> "Rows":
        return Rows(**{column: self.stored(column) for column in columns})

    def __len__(self) -> int:
        return len(self.given["start_ns"])

    def __getitem__(self, rows: slice | Mask | Ints) -> "Rows":
        part = Rows()
        part.given = {column: v[rows] if v.ndim else v for column, v in self.given.items()}
        return part

    def keep(self, rows: Mask | Ints) -> None:
        """Selects in place, a column at a time, so that a large table is never held twice."""
        if rows.dtype != bool or not rows.all():
            for column, values in self.given.items():
                self.given[column] = values[rows] if values.ndim else values

    def shrunk(self) -> "Rows":
        """Stores each column that has one value throughout as that value."""
        for column, values in self.given.items():
            same_ends = column != "start_ns" and values.ndim and len(values) and values[0] == values[-1]
            if same_ends and (values == values[0]).all():
                self.given[column] = np.asarray(values[0])
        return self

    @property
    def end_ns(self) -> Ints:
        return self.start_ns + self.duration_ns

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        """The rows of all the parts in turn. The parts are used up."""
        parts = [part for part in parts if len(part)]
        if len(parts) <= 1:
            return parts[0] if parts else cls()
        whole = cls()
        for column in reversed(COLUMNS):  # start_ns gives the length, so it goes last
            if not any(column in part.given for part in parts):
                continue
            first = parts[0].stored(column)
            single = all(not (own := part.stored(column)).ndim and own == first for part in parts)
            whole.given[column] = first if single else np.concatenate([getattr(p, column) for p in parts])
            for part in parts:
                part.given.pop(column, None)
            if whole.given[column].size > 2**20:
                del first
                _return_memory()
        return whole


def _return_memory() -> None:
    """Arrow and glibc keep the small arrays that were freed, so that a joined table would cost twice its size."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class Names:
    """A file's strings, each stored once."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}

    def code(self, text: str) -> int:
        return self._codes.setdefault(text, len(self._codes))

    def codes(self, texts: Iterable[str | None]) -> NDArray[np.int32]:
        """-1 stands for None."""
        known = self._codes
        return np.array(
            [-1 if text is None else known.setdefault(text, len(known)) for text in texts], np.int32
        )

    def texts(self) -> list[str]:
        return [text[:MAX_NAME_CHARS].encode(errors="replace").decode() for text in self._codes]


@dataclass(frozen=True)
class Gpu:
    uuid: str = ""
    model: str = ""


class Place(NamedTuple):
    """A process's rank within a communicator, and how many ranks that has."""

    rank: int
    size: int


@dataclass
class Timeline:
    """What one file holds of one process."""

    names: Names
    rows: list[Rows] = field(default_factory=list)
    """Any number of tables, of any categories, in any order."""
    rank: int | None = None
    origin_ns: int = 0
    """What the rows' times count from."""
    local_time: bool = False
    """Whether times are those of a wall clock in an unknown zone, read as if it were UTC."""
    host: str = ""
    group: str = ""
    world: int = 0
    gpus: dict[int, Gpu] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    rank_advice: str = ""
    """If a file of this format ought to give its rank, how to make it."""
    replica: str = ""
    server: bool = False
    """Whether an inference engine marked its iterations."""
    members: dict[str, list[int]] = field(default_factory=dict)
    """The ranks of each communicator, where the file lists them."""
    places: dict[str, Place] | None = None
    """By communicator, where known, if the kernels' peers are numbered within it and not over the job."""
    tables: "dict[int, Table]" = field(default_factory=dict)
    """The rows that have been moved out of `rows`, by `sorting.Use`."""

    def pieces(self) -> Iterator[Rows]:
        """All its rows so far, wherever they are."""
        return itertools.chain(*self.tables.values(), self.rows)


def groups(keys: NDArray[Any]) -> Iterator[tuple[int, slice | Ints]]:
    """Each distinct key, ascending, with its rows in their order."""
    if not len(keys):
        return
    least, most = int(keys.min()), int(keys.max())
    if least == most:
        yield least, slice(None)
        return
    # numpy sorts 16-bit keys by radix.
    order = np.argsort((keys - least).astype(np.uint16) if most - least < 2**16 else keys, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield int(keys[rows[0]]), rows


def distinct(codes: NDArray[Any], limit: int) -> list[int]:
    """Those that occur, of codes from 0 up to the limit."""
    seen = np.zeros(limit, bool)
    seen[codes] = True
    return list(map(int, np.flatnonzero(seen)))


def between(start_ns: Ints, end_ns: Ints) -> dict[str, Ints]:
    """The columns `start_ns` and `duration_ns`. Where either time is NO_TIME, so is the duration."""
    duration = end_ns.clip(NO_TIME, MAX_TIME_NS - 1) - start_ns.clip(NO_TIME, MAX_TIME_NS - 1)
    missing = (start_ns == NO_TIME) | (end_ns == NO_TIME)
    return {"start_ns": start_ns.copy(), "duration_ns": np.where(missing, NO_TIME, np.maximum(duration, -1))}


def small(values: ArrayLike) -> Ints:
    """Ids for a 32-bit column, with -1 for those that do not fit."""
    wide = np.asarray(values, np.int64)
    if not wide.size or (wide.min() >= -1 and wide.max() < 2**31):
        return wide
    return np.where((wide >= 0) & (wide < 2**31), wide, -1)

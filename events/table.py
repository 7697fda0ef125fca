"""Events as columns. No Python object is made per event."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from jitterscope.events.kinds import Kind

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Mask = NDArray[np.bool_]

NO_TIME = -(2**62)
MAX_TIME_NS = 2**62
"""Times lie strictly between NO_TIME and this, so that their differences fit in 64 bits."""
MAX_DURATION_NS = 7 * 86_400 * 10**9
MAX_STEP = 2**40

COLUMNS: dict[str, tuple[type[np.integer[Any]], int]] = {  # name: (type, value when not given)
    "start_ns": (np.int64, 0),
    "duration_ns": (np.int64, 0),
    "name": (np.int32, 0),
    "kind": (np.uint8, 0),
    "stream": (np.int32, -1),
    "grid": (np.int64, 0),
    "block": (np.int64, 0),
    "step": (np.int64, -1),
    "launch_ns": (np.int64, NO_TIME),
    "operator": (np.int32, -1),
    "value": (np.int64, 0),
    "record": (np.int64, 0),
}
OPTIONAL_COLUMNS: dict[str, type[np.integer[Any]]] = {
    "communicator": np.int32,
    "peer": np.int32,
    "tokens": np.int32,
    "context": np.int64,
    "prefill": np.int32,
}
"""Few sources have these, so a table holds None for one that it lacks. In a row, -1 is unknown."""
_columns = attrgetter(*COLUMNS)
_optional = attrgetter(*OPTIONAL_COLUMNS)


class Events(msgspec.Struct, frozen=True, eq=False):
    """Rows of GPU work, host ranges and telemetry of one source. Build one with `Events.of`."""

    names: Sequence[str]
    start_ns: Ints
    duration_ns: Ints
    name: NDArray[np.int32]
    """An index into `names`."""
    kind: NDArray[np.uint8]
    stream: NDArray[np.int32]
    """-1 if unknown."""
    grid: Ints
    """From `pack_dims`; 0 if unknown. Likewise `block`."""
    block: Ints
    step: Ints
    """The marked step that launched the work, or -1."""
    launch_ns: Ints
    """When the host launched the work, or NO_TIME."""
    operator: NDArray[np.int32]
    """The operator or range that launched the work, as an index into `names`, or -1."""
    value: Ints
    """Bytes moved, or a sample's reading."""
    record: Ints
    """The row's position in its capture, by which it is counted once. Rows may share one."""
    communicator: NDArray[np.int32] | None = None
    """The group of a communication kernel, as an index into `names`."""
    peer: NDArray[np.int32] | None = None
    """The other rank of a send or receive, numbered over the whole job."""
    tokens: NDArray[np.int32] | None = None
    """The tokens that the row's step computed, as the program gave them."""
    context: Ints | None = None
    """The tokens that the row's step attended to."""
    prefill: NDArray[np.int32] | None = None
    """How many of `tokens` belong to prompts; 0 in a step that only decodes."""

    @classmethod
    def of(cls, names: Sequence[str] = (), **given: ArrayLike) -> Self:
        """A table from some of its columns; a scalar fills its column.

        >>> Events.of(["gemm"], start_ns=[10, 30], duration_ns=5).end_ns.tolist()
        [15, 35]
        """
        size = np.size(given.get("start_ns", ()))
        columns: dict[str, Any] = {}
        for column, (dtype, default) in COLUMNS.items():
            values = np.asarray(given.pop(column, default), dtype)
            columns[column] = values if values.ndim else np.full(size, values)
        for column, dtype in OPTIONAL_COLUMNS.items():
            values = np.asarray(given.pop(column, -1), dtype)
            if values.max(initial=-1) >= 0:
                columns[column] = values if values.ndim else np.full(size, values)
        if given:
            raise TypeError(f"no such column: {', '.join(given)}")
        return cls(names, **columns)

    @classmethod
    def join(cls, parts: Sequence["Events"]) -> "Events":
        """The rows of all the parts in turn, under one string table."""
        if len(parts) <= 1:
            return parts[0] if parts else cls.of()
        names = parts[0].names
        if any(part.names is not names and part.names != names for part in parts):
            names = list(dict.fromkeys(text for part in parts for text in part.names))
            place = {text: index for index, text in enumerate(names)}
            parts = [part.renamed(names, [place[text] for text in part.names]) for part in parts]
        optional: list[Any] = [None] * len(OPTIONAL_COLUMNS)
        for part in parts:
            for index, (column, held) in enumerate(zip(OPTIONAL_COLUMNS, _optional(part), strict=True)):
                if held is not None and optional[index] is None:
                    optional[index] = np.concatenate([each.optional(column) for each in parts])
        return cls(names, *map(np.concatenate, zip(*map(_columns, parts), strict=True)), *optional)

    def optional(self, column: str) -> NDArray[Any]:
        """One of the OPTIONAL_COLUMNS, as -1 throughout if the table lacks it."""
        values: NDArray[Any] | None = getattr(self, column)
        return np.full(len(self), -1, OPTIONAL_COLUMNS[column]) if values is None else values

    def __len__(self) -> int:
        return len(self.start_ns)

    def __getitem__(self, rows: slice | Mask | Ints) -> "Events":
        optional = [None if column is None else column[rows] for column in _optional(self)]
        return Events(self.names, *[column[rows] for column in _columns(self)], *optional)

    def copy(self) -> "Events":
        """Of a slice, it lets the whole be freed."""
        optional = [None if column is None else column.copy() for column in _optional(self)]
        return Events(self.names, *[column.copy() for column in _columns(self)], *optional)

    def are(self, kind: Kind, *others: Kind) -> Mask:
        """Which rows are of these kinds. numpy is five times as quick with a plain int as with a Kind."""
        found: Mask = self.kind == int(kind)
        for other in others:
            found |= self.kind == int(other)
        return found

    @property
    def are_kernels(self) -> Mask:
        return self.kind <= int(Kind.P2P)

    @property
    def are_work(self) -> Mask:
        return self.kind <= int(Kind.GRAPH)

    @property
    def end_ns(self) -> Ints:
        return self.start_ns + self.duration_ns

    def renamed(self, names: Sequence[str], places: ArrayLike) -> "Events":
        """The same rows under another string table, in which our string i is at `places[i]`."""
        lookup = np.concatenate((places, [-1]), dtype=np.int32, casting="unsafe")
        operator = lookup.take(self.operator) if self._has_operators else self.operator
        communicator = None if self.communicator is None else lookup.take(self.communicator)
        return msgspec.structs.replace(
            self, names=names, name=lookup.take(self.name), operator=operator, communicator=communicator
        )

    def compact(self) -> "Events":
        """The same rows, with only the strings that they use."""
        used = np.zeros(len(self.names) + 1, bool)
        for column in (self.name, self.operator if self._has_operators else None, self.communicator):
            if column is not None:
                used[column.astype(np.intp)] = True
        kept = np.flatnonzero(used[:-1]).tolist()
        if len(kept) == len(self.names):
            return self
        return self.renamed([self.names[index] for index in kept], np.cumsum(used[:-1]) - 1)

    @property
    def _has_operators(self) -> bool:
        return bool(self.operator.max(initial=-1) >= 0)


def pack_dims(x: ArrayLike, y: ArrayLike = 1, z: ArrayLike = 1) -> Ints:
    """A grid or block as one integer, which is x itself for one dimension. CUDA's limits bound each.

    >>> unpack_dims(int(pack_dims(64, 2, 1)))
    (64, 2, 1)
    """
    wide, high, deep = (np.asarray(side, np.int64) for side in (x, y, z))
    packed: Ints = (
        np.clip(wide, 0, 2**31 - 1) | np.clip(high - 1, 0, 0xFFFF) << 31 | np.clip(deep - 1, 0, 0xFFFF) << 47
    )
    return packed


def unpack_dims(packed: int) -> tuple[int, int, int]:
    return packed & 2**31 - 1, (packed >> 31 & 0xFFFF) + 1, (packed >> 47) + 1

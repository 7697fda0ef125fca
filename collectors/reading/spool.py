"""Rows that wait on disk, so that a large table need not fit in memory."""

import fcntl
import itertools
import os
import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from jitterscope.collectors.reading.timeline import COLUMNS, Rows
from jitterscope.events.errors import InputError
from jitterscope.events.table import MAX_TIME_NS

HELD_ROWS = 2**18
"""So many rows of all the files together stay in memory."""
BLOCK_ROWS = 4096
RUN_ROWS = 2**18
"""Sorted at once."""
MOST_OVERLAPS = 32
"""Blocks that may span one moment. A merge holds them all."""
_Column = tuple[str, int, str, memoryview]
"""Its name and least value; the type of its offsets from that, or none if it has one value; and the offsets."""
_DECODER = msgspec.msgpack.Decoder(list[_Column])


class SpoolError(InputError):
    """The temporary folder failed, which is no fault of the file that was being read."""


class Spool:
    """A temporary file with no name, so that nothing is left however the process ends. Forked workers share it."""

    def __init__(self, files: int) -> None:
        self.held_rows = HELD_ROWS // files
        """Of each file."""
        self._descriptor, path = tempfile.mkstemp(prefix="jitterscope-")
        os.unlink(path)  # noqa: PTH108
        self._lock = threading.Lock()
        weakref.finalize(self, os.close, self._descriptor)
        _open[self._descriptor] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherited, (self._descriptor,)

    def write(self, data: bytes) -> int:
        """Returns where it lies."""
        with self._lock:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
            try:
                offset, done = os.fstat(self._descriptor).st_size, 0
                while done < len(data):
                    done += os.pwrite(self._descriptor, data[done:], offset + done)
            except OSError as error:
                raise SpoolError(
                    f"{tempfile.gettempdir()}: a large table's rows cannot be kept there: {error.strerror}; "
                    "set TMPDIR to a folder with room"
                ) from None
            finally:
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN)
        return offset

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, offset)


_open: "weakref.WeakValueDictionary[int, Spool]" = weakref.WeakValueDictionary()


def _inherited(descriptor: int) -> Spool:
    return _open[descriptor]


class Blocks:
    """Rows in a spool, in the order in which they were added. They have only columns of integers."""

    def __init__(self, spool: Spool) -> None:
        self.spool, self.count = spool, 0
        self._index = array("q")
        """For each block: its offset, its size, and its first and last start."""

    def add(self, rows: Rows) -> None:
        for begin in range(0, len(rows), BLOCK_ROWS):
            block = rows[begin : begin + BLOCK_ROWS]
            data = msgspec.msgpack.encode([_packed(*column) for column in block.given.items()])
            self._index.extend([self.spool.write(data), len(data), block.start_ns[0], block.start_ns[-1]])
        self.count += len(rows)

    def extend(self, other: "Blocks") -> None:
        self._index += other._index
        self.count += other.count

    def runs(self, *columns: str) -> Iterator[Rows]:
        """In pieces of about RUN_ROWS, with all columns or those named. `start_ns` is always there."""
        held, size = [], 0
        for block in range(len(self._index) // 4):
            held.append(self._load(block, columns))
            if (size := size + len(held[-1])) >= RUN_ROWS:
                yield Rows.join(held)
                held, size = [], 0
        if held:
            yield Rows.join(held)

    def merged(self, size: int, some: range | None = None) -> Iterator[tuple[Rows, int]]:
        """Of blocks that are each in order of start: all rows, or `some` blocks', in that order, with ties as
        they were added. Each piece has about `size` rows, and comes with a time before which no later one starts."""
        some = some or range(len(self._index) // 4)
        firsts = self._index[4 * some.start + 2 : 4 * some.stop : 4]
        in_turn = [some[place] for place in np.argsort(firsts, kind="stable")]
        held: dict[int, Rows] = {}
        loaded = 0
        for block, following in itertools.zip_longest(in_turn, in_turn[1:], fillvalue=-1):
            held[block] = self._load(block, ())
            if (loaded := loaded + len(held[block])) < size and following >= 0:
                continue
            until_ns, parts = self._index[4 * following + 2] if following >= 0 else MAX_TIME_NS, []
            for own, rows in sorted(held.items()):
                cut = int(np.searchsorted(rows.start_ns, until_ns, "right" if own < following else "left"))
                parts.append(rows[:cut])
                held[own] = rows[cut:]
            held, loaded = {own: rows for own, rows in held.items() if len(rows)}, 0
            if len(piece := Rows.join(parts)):
                yield in_order(piece), until_ns

    def untangled(self) -> "Blocks":
        """The same sorted blocks, merged in groups until no more than MOST_OVERLAPS span one moment."""
        blocks = self
        while True:
            firsts, lasts = (np.array(blocks._index[at::4]) for at in (2, 3))
            begun = np.arange(1, len(firsts) + 1)
            if (begun - np.searchsorted(np.sort(lasts), np.sort(firsts), "right")).max() <= MOST_OVERLAPS:
                return blocks
            edges = [0, *(np.flatnonzero(firsts[1:] < lasts[:-1]) + 1).tolist()][::MOST_OVERLAPS]
            fewer = Blocks(self.spool)
            for begin, end in itertools.pairwise([*edges, len(firsts)]):
                fewer.add_all(rows for rows, _ in blocks.merged(RUN_ROWS // 4, range(begin, end)))
            blocks = fewer

    def add_all(self, pieces: Iterable[Rows]) -> None:
        for rows in pieces:
            self.add(rows)

    def _load(self, block: int, columns: tuple[str, ...]) -> Rows:
        rows = Rows()
        for column, least, narrow, data in _DECODER.decode(
            self.spool.read(*self._index[4 * block : 4 * block + 2])
        ):
            if column == "start_ns" or column in columns or not columns:
                values = np.asarray(least, COLUMNS[column][0])
                rows.given[column] = (
                    np.frombuffer(data, narrow).astype(values.dtype) + values if narrow else values
                )
        return rows


def in_order(rows: Rows) -> Rows:
    """Sorts them by start, in place."""
    if (rows.start_ns[1:] < rows.start_ns[:-1]).any():
        rows.keep(np.argsort(rows.start_ns, kind="stable"))
    return rows


def _packed(column: str, values: np.ndarray) -> _Column:
    least, most = int(values.min()), int(values.max())
    if least == most and column != "start_ns":
        return column, least, "", memoryview(b"")
    narrow = np.min_scalar_type(most - least)
    return column, least, narrow.str, (values - values.dtype.type(least)).astype(narrow).data

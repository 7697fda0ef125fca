"""Any number of rows, read in order of start. They are held, or wait in a spool in sorted blocks.

Code that reads a table a piece at a time serves both, as a held table is one piece.
"""

import itertools
import math
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from jitterscope.collectors.reading.spool import Spool
from jitterscope.collectors.reading.timeline import COLUMNS, Category, Rows, groups
from jitterscope.events.table import MAX_TIME_NS, NO_TIME, Ints, Mask

BLOCK_ROWS = 2**14
_ROWS_ABREAST, _LEAST_BLOCK_ROWS = 2**18, 2048
"""A block of every process is held at once, so many processes get smaller ones."""
PIECE_ROWS = 2**16
MOST_OVERLAPS = 32
"""Blocks that may span one moment. A merge holds them all."""
_SAMPLED_ROWS, _SAMPLED_BLOCKS = 1000, 16
_OFFSET, _SIZE, _FIRST_START, _LAST_START, _END, _LEAST_CORRELATION, _MOST_CORRELATION = _FIELDS = range(7)
"""What is kept in memory of each block."""
_Column = tuple[str, int, str, memoryview]
"""Its name and least value; the type of its offsets from that, or none if it has one value; and the offsets."""
_DECODER = msgspec.msgpack.Decoder(list[_Column])


class Outline(NamedTuple):
    """What is known of a table without reading it."""

    rows: int = 0
    duration_ns: int = 0
    first_start_ns: int = MAX_TIME_NS
    last_start_ns: int = NO_TIME
    end_ns: int = NO_TIME
    only_copies: bool = True
    gpus: frozenset[int] = frozenset()
    columns: frozenset[str] = frozenset()
    """Those that some rows were given."""

    @classmethod
    def of(cls, rows: Rows) -> "Outline":
        times = rows.duration_ns.sum(), rows.start_ns.min(), rows.start_ns.max(), rows.end_ns.max()
        total_ns, first_ns, last_ns, end_ns = map(int, times)
        category, gpu = (np.atleast_1d(rows.stored(column)) for column in ("category", "gpu"))
        only_copies = bool((category == Category.COPY.value).all())
        gpus = frozenset(index for index, _ in groups(gpu))
        return cls(len(rows), total_ns, first_ns, last_ns, end_ns, only_copies, gpus, frozenset(rows.given))

    def joined(self, other: "Outline") -> "Outline":
        return Outline(
            self.rows + other.rows,
            self.duration_ns + other.duration_ns,
            min(self.first_start_ns, other.first_start_ns),
            max(self.last_start_ns, other.last_start_ns),
            max(self.end_ns, other.end_ns),
            self.only_copies and other.only_copies,
            self.gpus | other.gpus,
            self.columns | other.columns,
        )


class Table:
    """Rows with the same start stay in the order in which they were added.

    >>> Table(None, [Rows(start_ns=[30, 10]), Rows(start_ns=[20])]).whole().start_ns.tolist()
    [10, 20, 30]
    """

    def __init__(self, spool: Spool | None = None, pieces: Iterable[Rows] = ()) -> None:
        self.spool, self.outline = spool, Outline()
        self._held: list[Rows] = []
        self._index = array("q")
        for rows in pieces:
            self.add(rows)

    def __len__(self) -> int:
        return self.outline.rows

    def add(self, rows: Rows) -> None:
        if not len(rows):
            return
        self.outline = self.outline.joined(Outline.of(rows))
        if self.spool:
            self._index.frombytes(_written(in_order(rows[:]), self.spool).tobytes())
        else:
            self._held.append(rows[:])

    @classmethod
    def join(cls, *tables: "Table") -> "Table":
        """Of tables with the same spool, or with none."""
        whole = cls(tables[0].spool)
        for table in tables:
            assert table.spool is whole.spool
            whole.outline = whole.outline.joined(table.outline)
            whole._held += [rows[:] for rows in table._held]
            whole._index += table._index
        return whole

    def changed(self, change: Callable[[Rows], Rows]) -> "Table":
        return Table(self.spool, map(change, self))

    def whole(self) -> Rows:
        return Rows.join(list(self))

    def __iter__(self) -> Iterator[Rows]:
        return (rows for rows, _ in self.pieces(PIECE_ROWS))

    def pieces(self, size: int) -> Iterator[tuple[Rows, int]]:
        """About `size` rows at a time, with a time before which no later one starts: MAX_TIME_NS at the end."""
        if self._index:
            self._untangle()
            yield from self._merged(size, np.arange(len(self._blocks)))
        elif self._held:
            self._held = [in_order(Rows.join(self._held))]
            yield self._held[0][:], MAX_TIME_NS

    def some_starts(self) -> Ints:
        """Evenly spread over the rows."""
        if not self._index:
            return self.whole().start_ns[:: len(self) // _SAMPLED_ROWS + 1]
        blocks = range(0, len(self._blocks), len(self._blocks) // _SAMPLED_BLOCKS + 1)
        stride = len(self) * len(blocks) // len(self._blocks) // _SAMPLED_ROWS + 1
        return np.concatenate([self._load(at).start_ns[::stride].copy() for at in blocks])

    def open_at(self, time_ns: Ints) -> Rows:
        """The rows that are open at one of these times, and perhaps others."""
        return self._holding(time_ns, _FIRST_START, _END, lambda rows: (rows.start_ns, rows.end_ns))

    def with_correlation(self, ids: Ints) -> Rows:
        """The rows that have one of these ids, and perhaps others."""
        fields = _LEAST_CORRELATION, _MOST_CORRELATION
        return self._holding(ids[ids > 0], *fields, lambda rows: (rows.correlation, rows.correlation))

    def _holding(self, keys: Ints, low: int, high: int, bounds: Callable[[Rows], tuple[Ints, Ints]]) -> Rows:
        if not self._index:
            return self.whole()
        keys = np.sort(keys)

        def hold_a_key(least: Ints, most: Ints) -> Mask:
            return np.searchsorted(keys, least) < np.searchsorted(keys, most, "right")

        blocks = np.flatnonzero(hold_a_key(self._blocks[:, low], self._blocks[:, high]))
        return Rows.join([rows[hold_a_key(*bounds(rows))] for rows in map(self._load, blocks.tolist())])

    @property
    def _blocks(self) -> Ints:
        """A view, which must be gone before a block is added."""
        return np.frombuffer(self._index, np.int64).reshape(-1, len(_FIELDS))

    def _merged(self, size: int, blocks: Ints) -> Iterator[tuple[Rows, int]]:
        in_turn = blocks[np.argsort(self._blocks[blocks, _FIRST_START], kind="stable")]
        held: dict[int, Rows] = {}
        loaded = 0
        for block, following in itertools.zip_longest(map(int, in_turn), map(int, in_turn[1:]), fillvalue=-1):
            held[block] = self._load(block)
            loaded += len(held[block])
            if following >= 0 and loaded + len(held[block]) > size:  # the next would be too many
                until_ns, parts = int(self._blocks[following, _FIRST_START]), []
                for own, rows in sorted(held.items()):
                    cut = np.searchsorted(rows.start_ns, until_ns, "right" if own < following else "left")
                    parts.append(rows[:cut])
                    held[own] = rows[cut:]
                held, loaded = {own: rows for own, rows in held.items() if len(rows)}, 0
                if len(piece := Rows.join(parts)):
                    yield in_order(piece), until_ns
        yield in_order(Rows.join([held[own] for own in sorted(held)])), MAX_TIME_NS

    def _untangle(self) -> None:
        """Merges the blocks in groups until no more than MOST_OVERLAPS span one moment."""
        while True:
            firsts, lasts = self._blocks[:, [_FIRST_START, _LAST_START]].T
            begun = np.arange(1, len(firsts) + 1)
            if (begun - np.searchsorted(np.sort(lasts), np.sort(firsts), "right")).max() <= MOST_OVERLAPS:
                return
            edges = (np.flatnonzero(firsts[1:] < lasts[:-1]) + 1)[MOST_OVERLAPS - 1 :: MOST_OVERLAPS]
            some = np.split(np.arange(len(firsts)), edges)
            fewer = Table(self.spool, (rows for own in some for rows, _ in self._merged(PIECE_ROWS, own)))
            self._index = fewer._index

    def _load(self, block: int) -> Rows:
        assert self.spool
        rows, at = Rows(), block * len(_FIELDS)
        data = self.spool.read(self._index[at + _OFFSET], self._index[at + _SIZE])
        rows.given.update(itertools.starmap(_unpacked, _DECODER.decode(data)))
        return rows


def in_order(rows: Rows) -> Rows:
    """Sorts them by start, in place."""
    if (rows.start_ns[1:] < rows.start_ns[:-1]).any():
        rows.keep(np.argsort(rows.start_ns, kind="stable"))
    return rows


def _written(rows: Rows, spool: Spool) -> Ints:
    """Writes sorted rows as blocks of even size, and returns the _FIELDS of each."""
    most = min(BLOCK_ROWS, max(_ROWS_ABREAST // spool.processes, _LEAST_BLOCK_ROWS))
    size = math.ceil(len(rows) / math.ceil(len(rows) / most))
    begins = np.arange(0, len(rows), size)
    columns = [_packed(column, values, begins, size) for column, values in rows.given.items()]
    blocks = [msgspec.msgpack.encode(block) for block in zip(*columns, strict=True)]
    sizes, ids = np.array([*map(len, blocks)]), rows.correlation
    least_ids = most_ids = np.zeros_like(begins)
    if "correlation" in rows.given:
        least_ids = np.minimum.reduceat(np.where(ids > 0, ids, MAX_TIME_NS), begins)
        most_ids = np.maximum.reduceat(ids, begins)
    return np.column_stack(
        [
            spool.write(b"".join(blocks)) + np.cumsum(sizes) - sizes,
            sizes,
            rows.start_ns[begins],
            rows.start_ns[np.minimum(begins + size, len(rows)) - 1],
            np.maximum.reduceat(rows.end_ns, begins),
            least_ids,
            most_ids,
        ]
    )


def _packed(column: str, values: np.ndarray, begins: Ints, size: int) -> Iterator[_Column]:
    """For each block. Floats are packed as the integers with the same bits."""
    values = values.view(np.int64) if values.dtype.kind == "f" else values
    for begin in begins.tolist():
        own = values[begin : begin + size] if values.ndim else values
        least, most = int(own.min()), int(own.max())
        if least == most and column != "start_ns":
            yield column, least, "", memoryview(b"")
        else:
            narrow = np.min_scalar_type(most - least)
            offsets = np.subtract(own, least, out=np.empty(len(own), narrow), casting="unsafe")
            yield column, least, narrow.str, offsets.data


def _unpacked(column: str, least: int, narrow: str, data: memoryview) -> tuple[str, np.ndarray]:
    kind = COLUMNS[column][0]
    values: np.ndarray = np.asarray(least, np.int64 if kind is np.float64 else kind)
    if narrow:
        values = np.add(np.frombuffer(data, narrow), values, dtype=values.dtype, casting="unsafe")
    return column, values.view(kind)

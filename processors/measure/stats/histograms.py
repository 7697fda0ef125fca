"""Mergeable statistics by kernel name, made from the cells of closed windows."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from jitterscope.compiled import compiled
from jitterscope.events.table import Floats, Ints
from jitterscope.processors.measure.names import OTHER
from jitterscope.processors.measure.shapes import NAME_SHIFT
from jitterscope.processors.measure.stats.cells import BUCKET_BITS, Cells, fine_unit_ns
from jitterscope.processors.measure.stretches import stretch_sizes, stretch_starts
from jitterscope.processors.stored import StoredValue

_BUCKET_MASK = (1 << BUCKET_BITS) - 1


@compiled
def sum_names(names: list[str], key: Ints, count: Ints, total_ns: Ints) -> dict[str, tuple[int, int]]:
    first = key.searchsorted(np.arange(0, len(names) << BUCKET_BITS, 1 << BUCKET_BITS))
    calls, time_ns = np.add.reduceat(count, first), np.add.reduceat(total_ns, first)
    return dict(zip(names, zip(calls.tolist(), time_ns.tolist(), strict=True), strict=True))


class KernelStats(NamedTuple):
    name: str
    calls: int
    total_ns: int
    min_ns: int
    p50_ns: int
    p99_ns: int
    max_ns: int
    variability: float
    """Standard deviation within a shape, over the mean."""


class Histograms(StoredValue, frozen=True, eq=False):
    """A row for each name and bucket, in order of `key`."""

    names: list[str]
    key: Ints
    """index into names << BUCKET_BITS | bucket"""
    count: Ints
    total_ns: Ints
    min_ns: Ints
    max_ns: Ints
    squares: Floats
    """Squared distances from the mean of each kernel's own shape and window."""

    @classmethod
    def of(cls, cells: Cells, names: Sequence[str]) -> Self:
        bucket, shape = cells.key & _BUCKET_MASK, cells.key >> BUCKET_BITS
        first = stretch_starts(shape)
        shape_mean = np.add.reduceat(cells.total_ns, first) / np.add.reduceat(cells.count, first)
        between = cells.total_ns / cells.count - shape_mean.repeat(stretch_sizes(first, len(shape)))
        within = (cells.fine_squares - cells.fine.astype(float) ** 2 / cells.count) * fine_unit_ns(
            bucket
        ) ** 2
        name = shape >> NAME_SHIFT
        first = stretch_starts(name)
        place = np.arange(len(first)).repeat(stretch_sizes(first, len(name)))
        return cls._grouped(
            [names[index] for index in name[first].tolist()],
            place << BUCKET_BITS | bucket,
            [cells.count, cells.total_ns, cells.min_ns, cells.max_ns],
            np.maximum(within, 0) + cells.count * between**2,
        )

    @classmethod
    def merge(cls, parts: Sequence["Histograms"], keep: set[str] | None = None) -> Self:
        """The sum of the parts. Names that are not in `keep`, if it is given, become one."""
        if not parts:
            return cls.of(Cells.empty(), [])
        places: dict[str, int] = {}
        tables: dict[tuple[str, ...], Ints] = {}
        keys = []
        for part in parts:
            if (names := tuple(part.names)) not in tables:
                kept = names if keep is None else [name if name in keep else OTHER for name in names]
                tables[names] = np.array([places.setdefault(name, len(places)) for name in kept], np.int64)
            keys.append(tables[names][part.key >> BUCKET_BITS])
        buckets = np.concatenate([part.key for part in parts]) & _BUCKET_MASK
        key = np.concatenate(keys) << BUCKET_BITS | buckets
        *integers, squares = (
            np.concatenate([getattr(part, field) for part in parts]) for field in cls.__struct_fields__[2:]
        )
        return cls._grouped(list(places), key, integers, squares)

    @classmethod
    def _grouped(cls, names: list[str], key: Ints, integers: list[Ints], squares: Floats) -> Self:
        order = np.argsort(key, kind="stable")
        first = stretch_starts(key[order])
        count, total_ns, min_ns, max_ns = (
            reducer.reduceat(column[order], first)
            for reducer, column in zip((np.add, np.add, np.minimum, np.maximum), integers, strict=True)
        )
        return cls(
            names, key[order][first], count, total_ns, min_ns, max_ns, np.add.reduceat(squares[order], first)
        )

    def totals(self) -> dict[str, tuple[int, int]]:
        """Calls and time by name."""
        return sum_names(self.names, self.key, self.count, self.total_ns)

    def heaviest(self, most: int) -> "Histograms":
        if len(self.names) <= most:
            return self
        totals = self.totals()
        return self.merge([self], set(sorted(totals, key=lambda name: -totals[name][1])[:most]))

    def stats(self) -> list[KernelStats]:
        """Heaviest first. Quantiles are nearest-rank."""
        return sorted(self._each(), key=lambda stats: (-stats.total_ns, stats.name))

    def _each(self) -> Iterator[KernelStats]:
        if not len(self.key):
            return
        first = stretch_starts(self.key >> BUCKET_BITS)
        calls, below = np.add.reduceat(self.count, first), self.count.cumsum()
        before, middle = below[first] - self.count[first], (self.min_ns + self.max_ns) // 2
        p50, p99 = (middle[below.searchsorted(before - (-calls * share // 100))] for share in (50, 99))
        last = first + stretch_sizes(first, len(below)) - 1
        squares, cell_ns = np.add.reduceat(self.squares, first), self.total_ns.tolist()
        columns = first, last, calls, squares, self.min_ns[first], p50, p99, self.max_ns[last]
        for name, begin, end, count, own, least_ns, p50_ns, p99_ns, most_ns in zip(
            self.names, *(column.tolist() for column in columns), strict=False
        ):
            total_ns = sum(cell_ns[begin : end + 1])  # in Python, where it cannot overflow
            spread = math.sqrt(own * count) / max(total_ns, 1)
            yield KernelStats(name, count, total_ns, least_ns, p50_ns, p99_ns, most_ns, spread)

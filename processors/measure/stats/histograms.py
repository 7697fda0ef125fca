"""Mergeable statistics by kernel name, made from the cells of closed windows."""

import math
from collections.abc import Sequence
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
        return cls._of_table(*sum_buckets(cells, names))

    @classmethod
    def merge(cls, parts: Sequence["Histograms"], keep: set[str] | None = None) -> Self:
        """The sum of the parts. Names that are not in `keep`, if it is given, become one."""
        if not parts:
            return cls.of(Cells.empty(), [])
        return cls._of_table(*merge_buckets([*parts], sum([len(part.key) for part in parts]), keep, OTHER))

    @classmethod
    def _of_table(cls, names: list[str], table: Ints) -> Self:
        key, count, total_ns, min_ns, max_ns, squares = table
        return cls(names, key, count, total_ns, min_ns, max_ns, squares.view(float))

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
        each = [
            KernelStats(name, *figures) for name, figures in zip(self.names, name_stats(self), strict=False)
        ]
        return sorted(each, key=lambda stats: (-stats.total_ns, stats.name))


@compiled
def sum_buckets(cells: Cells, names: Sequence[str]) -> tuple[list[str], Ints]:
    """The fields of `Histograms`: its names, and a row for each of the others. The last has the bits of floats."""
    bucket, shape = cells.key & _BUCKET_MASK, cells.key >> BUCKET_BITS
    first = stretch_starts(shape)
    shape_mean = np.add.reduceat(cells.total_ns, first) / np.add.reduceat(cells.count, first)
    between = cells.total_ns / cells.count - shape_mean.repeat(stretch_sizes(first, len(shape)))
    within = (cells.fine_squares - cells.fine.astype(float) ** 2 / cells.count) * fine_unit_ns(bucket) ** 2
    name = shape >> NAME_SHIFT
    first = stretch_starts(name)
    place = np.arange(len(first)).repeat(stretch_sizes(first, len(name)))
    return [names[index] for index in name[first].tolist()], _grouped(
        place << BUCKET_BITS | bucket,
        [cells.count, cells.total_ns, cells.min_ns, cells.max_ns],
        np.maximum(within, 0) + cells.count * between**2,
    )


@compiled
def merge_buckets(
    parts: list[Histograms], rows: int, keep: set[str] | None, other: str
) -> tuple[list[str], Ints]:
    """Gives what `sum_buckets` does. `rows` is how many the parts have in all."""
    places: dict[str, int] = {}
    keys = []
    for part in parts:
        kept = part.names if keep is None else [name if name in keep else other for name in part.names]
        table = np.array([places.setdefault(name, len(places)) for name in kept], np.int64)
        keys.append(table[part.key >> BUCKET_BITS] << BUCKET_BITS | part.key & _BUCKET_MASK)
    *integers, squares = (
        np.concatenate([getattr(part, field) for part in parts]) for field in Histograms.__struct_fields__[2:]
    )
    return list(places), _grouped(np.concatenate(keys), integers, squares)


@compiled
def sum_names(names: list[str], key: Ints, count: Ints, total_ns: Ints) -> dict[str, tuple[int, int]]:
    first = key.searchsorted(np.arange(0, len(names) << BUCKET_BITS, 1 << BUCKET_BITS))
    calls, time_ns = np.add.reduceat(count, first), np.add.reduceat(total_ns, first)
    return dict(zip(names, zip(calls.tolist(), time_ns.tolist(), strict=True), strict=True))


@compiled
def name_stats(found: Histograms) -> list[tuple[int, int, int, int, int, int, float]]:
    """For each name, the fields of `KernelStats` after the first."""
    if not len(found.key):
        return []
    first = stretch_starts(found.key >> BUCKET_BITS)
    calls, below = np.add.reduceat(found.count, first), found.count.cumsum()
    before, middle = below[first] - found.count[first], (found.min_ns + found.max_ns) // 2
    p50, p99 = (middle[below.searchsorted(before - (-calls * share // 100))] for share in (50, 99))
    last = first + stretch_sizes(first, len(below)) - 1
    squares, cell_ns, stats = _sum_in_order(found.squares, first), found.total_ns.tolist(), []
    columns = first, last, calls, squares, found.min_ns[first], p50, p99, found.max_ns[last]
    for begin, end, count, own, least_ns, p50_ns, p99_ns, most_ns in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        total_ns = sum(cell_ns[begin : end + 1])  # in Python, where it cannot overflow
        stats.append(
            (count, total_ns, least_ns, p50_ns, p99_ns, most_ns, math.sqrt(own * count) / max(total_ns, 1))
        )
    return stats


def _grouped(key: Ints, integers: list[Ints], squares: Floats) -> Ints:
    order = np.argsort(key, kind="stable")
    first = stretch_starts(key[order])
    sums = (
        reducer.reduceat(column[order], first)
        for reducer, column in zip((np.add, np.add, np.minimum, np.maximum), integers, strict=True)
    )
    return np.array([key[order][first], *sums, _sum_in_order(squares[order], first).view(np.int64)])


def _sum_in_order(values: Floats, first: Ints) -> Floats:
    """Of each stretch. `reduceat` adds in pairs, and so rounds in another way than a plain loop."""
    return np.bincount(np.arange(len(first)).repeat(stretch_sizes(first, len(values))), values).astype(float)

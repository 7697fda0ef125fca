"""The arithmetic of matrix products, from the shapes that PyTorch recorded."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitterscope.collectors.reading.launches import Launches
from jitterscope.collectors.reading.timeline import Category, Rows, groups
from jitterscope.events.table import Ints

FIRST_MATRIX = {
    "aten::mm": 0,
    "aten::bmm": 0,
    "aten::_scaled_mm": 0,
    "aten::_int_mm": 0,
    "aten::addmm": 1,
    "aten::baddbmm": 1,
    "aten::_addmm_activation": 1,
}
"""For each operator, the place of its first matrix among its inputs. The second follows it."""
_MIXER = 0x5851_F42D_4C95_7F2D
"""A large odd number, by which a start and a thread make one key."""


class Products(NamedTuple):
    """Of an operator's calls with known shapes."""

    flops: float = 0
    kernel_ns: int = 0

    def joined(self, other: "Products") -> "Products":
        return Products(self.flops + other.flops, self.kernel_ns + other.kernel_ns)


def flops(operator: str, shapes: object) -> float:
    """Two for each multiplication; 0 if the shapes are no pair of matrices.

    >>> flops("aten::addmm", [[5], [2, 3], [3, 5], [], []]), flops("aten::mm", [[], []])
    (60.0, 0.0)
    """
    match shapes[FIRST_MATRIX[operator] :] if isinstance(shapes, list) else ():
        case [[*batch, rows, inner], [*_, same, columns], *_] if inner == same and len(batch) <= 1:
            sides = [*batch, rows, inner, columns]
            if all(type(side) is int and 0 < side < 2**40 for side in sides):
                return 2.0 * math.prod(sides)
    return 0.0


class ProductSums:
    """A range's `value` is its flops, which count once, and only if a kernel of it was recorded."""

    def __init__(self) -> None:
        self.by_operator: dict[str, Products] = {}
        self._counted: dict[int, Ints] = {}
        """By operator, the keys of its ranges in the latest piece, as their kernels may go on in the next."""

    def add(self, work: Rows, launches: Launches, names: Sequence[str]) -> None:
        if "value" not in launches.ranges.given:
            return
        ranges = launches.ranges[launches.ranges.value > 0]
        wanted = np.isin(work.operator, np.unique(ranges.name)) & (work.category < Category.COPY)
        rows, around = launches.inside(ranges, wanted)
        for code, own in groups(work.operator[rows]):
            keys, first = np.unique(around.start_ns[own] + around.thread[own] * _MIXER, return_index=True)
            fresh = first[~np.isin(keys, self._counted.get(code, keys[:0]))]
            self._counted[code] = keys
            found = Products(float(around.value[own][fresh].sum()), int(work.duration_ns[rows[own]].sum()))
            self.by_operator[names[code]] = found.joined(self.by_operator.get(names[code], Products()))

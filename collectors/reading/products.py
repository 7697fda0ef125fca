"""The arithmetic of matrix products, from the shapes that PyTorch recorded."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitterscope.collectors.reading.launches import launching_calls
from jitterscope.collectors.reading.nesting import innermost
from jitterscope.collectors.reading.timeline import Category, Rows, groups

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


class Products(NamedTuple):
    """Of an operator's calls with known shapes."""

    flops: float
    kernel_ns: int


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


def products_of(work: Rows, calls: Rows, ranges: Rows, names: Sequence[str]) -> dict[str, Products]:
    """By operator. A range's `value` is its flops, which count only if a kernel of it was recorded."""
    if "value" not in ranges.given:
        return {}
    ranges = ranges[ranges.value > 0]
    work = work[np.isin(work.operator, np.unique(ranges.name)) & (work.category < Category.COPY)]
    call = launching_calls(work, calls)
    work, call = work[call >= 0], call[call >= 0]
    around = innermost(ranges, calls.thread[call], calls.start_ns[call])
    work, around = work[around >= 0], around[around >= 0]
    return {
        names[code]: Products(
            float(ranges.value[np.unique(around[own])].sum()), int(work.duration_ns[own].sum())
        )
        for code, own in groups(work.operator)
    }

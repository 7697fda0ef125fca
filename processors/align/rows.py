"""Stage 2's arrays have a row for each source. When sources come or go, all are rearranged alike."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from jitterscope.events.table import Ints

NEW = -1
"""In an arrangement, which lists the old row of each new one: a source that had no row."""

Array = TypeVar("Array", bound=NDArray[Any])


def arranged(values: Array, order: Ints, fill: float = np.nan, axis: int = 0) -> Array:
    """
    >>> arranged(np.array([5.0, 6.0, 7.0]), np.array([2, NEW, 0])).tolist()
    [7.0, nan, 5.0]
    """
    blank = np.full(
        [1 if each == axis else size for each, size in enumerate(values.shape)], fill, values.dtype
    )
    moved: Any = np.concatenate([values, blank], axis).take(order, axis)
    return moved  # type: ignore[no-any-return]


def moved_rows(rows: tuple[int, ...], order: Ints) -> tuple[int, ...]:
    return tuple(np.flatnonzero(np.isin(order, rows)).tolist())

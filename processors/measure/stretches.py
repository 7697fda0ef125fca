"""Stretches of equal values. Sorting and then summing each stretch is how the core groups rows."""

import numpy as np

from jitterscope.events.table import Ints


def stretch_starts(values: Ints) -> Ints:
    """
    >>> starts = stretch_starts(np.array([4, 4, 7, 9, 9, 9]))
    >>> starts.tolist(), stretch_sizes(starts, 6).tolist()
    ([0, 2, 3], [2, 1, 3])
    """
    changes = np.empty(len(values), bool)
    changes[:1] = True
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return changes.nonzero()[0]


def stretch_sizes(starts: Ints, total: int) -> Ints:
    sizes = np.empty_like(starts)
    sizes[:-1], sizes[-1:] = starts[1:], total
    return sizes - starts

"""Durations grouped by shape and log bucket. All integers, so they merge exactly on any backend.

A duration's bucket is the exponent and top 5 mantissa bits of its float64, which keeps quantiles within
1.6%. The next 10 bits, its `fine` place in the bucket, give the spread with no risk of overflow.
"""

from typing import Self

import numpy as np

from jitterscope.compiled import compiled
from jitterscope.events.table import Floats, Ints
from jitterscope.processors.measure.stretches import stretch_sizes, stretch_starts
from jitterscope.processors.stored import StoredValue

BUCKET_BITS = 11
FINE_BITS = 10
_FIRST_BUCKET = (1023 << 5) - 1


def buckets(duration_ns: Ints) -> tuple[Ints, Ints]:
    """Each duration's bucket, and its fine place in it.

    >>> [part.tolist() for part in buckets(np.array([0, 1, 2, 64, 65]))]
    [[0, 1, 33, 193, 193], [0, 0, 0, 0, 512]]
    """
    bits = duration_ns.astype(np.float64).view(np.int64)
    return np.maximum((bits >> 47) - _FIRST_BUCKET, 0), bits >> 47 - FINE_BITS & (1 << FINE_BITS) - 1


def fine_unit_ns(bucket: Ints) -> Floats:
    return np.ldexp(1.0, (np.maximum(bucket - 1, 0) >> 5).astype(np.int32) - 5 - FINE_BITS)


@compiled
def sum_cells(shape: Ints, duration_ns: Ints) -> Ints:
    """The fields of `Cells`, as rows."""
    bucket, fine = buckets(duration_ns)
    key = shape << BUCKET_BITS | bucket
    order = np.argsort(key)
    key, duration_ns, fine = key[order], duration_ns[order], fine[order]
    first = stretch_starts(key)
    durations_ns = (reducer.reduceat(duration_ns, first) for reducer in (np.add, np.minimum, np.maximum))
    fines = (np.add.reduceat(values, first) for values in (fine, fine * fine))
    return np.array([key[first], stretch_sizes(first, len(key)), *durations_ns, *fines])


class Cells(StoredValue, frozen=True, eq=False):
    """A row for each shape and bucket, in order of `key`."""

    key: Ints
    """shape << BUCKET_BITS | bucket"""
    count: Ints
    total_ns: Ints
    min_ns: Ints
    max_ns: Ints
    fine: Ints
    fine_squares: Ints

    @classmethod
    def empty(cls) -> Self:
        return cls(*[np.zeros(0, np.int64)] * len(cls.__struct_fields__))

    @classmethod
    def of(cls, shape: Ints, duration_ns: Ints) -> Self:
        return cls(*sum_cells(shape, duration_ns))

    def __add__(self, other: "Cells") -> "Cells":
        if not len(self.key) or not len(other.key):
            return self if len(self.key) else other
        key = np.concatenate([self.key, other.key])
        order = np.argsort(key, kind="stable")
        first = stretch_starts(key[order])
        reducers = {"key": np.maximum, "min_ns": np.minimum, "max_ns": np.maximum}
        return Cells(
            *(
                reducers.get(field, np.add).reduceat(
                    np.concatenate([getattr(self, field), getattr(other, field)])[order], first
                )
                for field in self.__struct_fields__
            )
        )

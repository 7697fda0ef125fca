"""Consecutive rounds as one set of arrays. On a small job, a call to numpy costs the same for one round or many."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Self

import msgspec
import numpy as np

from jitterscope.events.table import Floats, Ints, Singles
from jitterscope.processors.align.round import Round
from jitterscope.processors.summary import NO_TRANSFERS, Series, Steps, TransferField

_BY_SOURCE = attrgetter("start_ns", "end_ns", "figures", "sizes")
_BY_SHAPE = attrgetter("shape", "shape_ns", "shape_count")


class Rounds(msgspec.Struct, frozen=True, eq=False):
    """The fields of `Round`. Those with a row for each source have an axis of rounds before that."""

    series: Series
    number: Ints
    start_ns: Ints
    end_ns: Ints
    figures: Floats
    sizes: Ints
    shape: Ints
    """By round, and then by source."""
    shape_ns: Singles
    shape_count: Singles
    transfers: Sequence[Floats]
    """For each round."""

    @classmethod
    def of(cls, rounds: Sequence[Round]) -> Self:
        """Without a server's costs."""
        number, transfers = np.array([one.number for one in rounds]), [one.transfers for one in rounds]
        if len(rounds) == 1:
            by_source, by_shape = [column[None] for column in _BY_SOURCE(rounds[0])], [*_BY_SHAPE(rounds[0])]
        else:
            by_source = list(map(np.array, zip(*map(_BY_SOURCE, rounds), strict=True)))
            by_shape = list(map(np.concatenate, zip(*map(_BY_SHAPE, rounds), strict=True)))
        start_ns, end_ns, figures, sizes, shape, shape_ns, shape_count = *by_source, *by_shape
        by_round = number, start_ns, end_ns, figures, sizes
        return cls(rounds[0].series, *by_round, shape, shape_ns, shape_count, transfers)

    @classmethod
    def of_sources(cls, number: Ints, sources: Sequence[Steps]) -> Self:
        """Each source has the steps of these rounds, and no others. The arrays are copies."""
        columns = [
            (one.start_ns, one.end_ns, one.figures, one.offsets[1:] - one.offsets[:-1]) for one in sources
        ]
        start_ns, end_ns, figures, sizes = (
            np.array(column).swapaxes(0, 1).copy() for column in zip(*columns, strict=True)
        )
        shape, shape_ns, shape_count = map(np.concatenate, zip(*map(_BY_SHAPE, sources), strict=True))
        if len(sources) > 1:
            order = np.tile(number, len(sources)).repeat(sizes.T.ravel()).argsort(kind="stable")
            shape, shape_ns, shape_count = shape[order], shape_ns[order], shape_count[order]
        by_shape, transfers = (shape, shape_ns, shape_count), _transfers(sources, len(number))
        return cls(sources[0].series, number, start_ns, end_ns, figures, sizes, *by_shape, transfers)

    def __len__(self) -> int:
        return len(self.number)

    def after(self, count: int) -> "Rounds":
        entries = slice(int(np.add.reduce(self.sizes[:count], None)), None)
        by_round = self.number[count:], self.start_ns[count:], self.end_ns[count:], self.figures[count:]
        by_shape = self.shape[entries], self.shape_ns[entries], self.shape_count[entries]
        return Rounds(self.series, *by_round, self.sizes[count:], *by_shape, self.transfers[count:])

    def split(self, first: int, stop: int) -> list[Round]:
        ends = [0, *accumulate(np.add.reduce(self.sizes, 1).tolist())] if stop > first else []
        return [
            Round(
                self.series,
                self.number.item(index),
                self.start_ns[index],
                self.end_ns[index],
                self.figures[index],
                self.sizes[index],
                self.shape[(entries := slice(ends[index], ends[index + 1]))],
                self.shape_ns[entries],
                self.shape_count[entries],
                [],
                self.transfers[index],
            )
            for index in range(first, stop)
        ]


def _transfers(sources: Sequence[Steps], rounds: int) -> list[Floats]:
    if not any(counts := [len(one.transfers) for one in sources]):
        return [NO_TRANSFERS] * rounds
    table = np.concatenate([one.transfers for one in sources])
    order = table[:, TransferField.ROW].argsort(kind="stable")
    table = table[order]
    ends = table[:, TransferField.ROW].searchsorted(np.arange(rounds + 1))
    table[:, TransferField.ROW] = np.arange(len(sources)).repeat(counts)[order]
    return [table[begin:end] for begin, end in pairwise(ends.tolist())]

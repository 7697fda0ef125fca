"""Figures by group, from one page or from any number of them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from jitterscope.events.table import Floats, Ints


@dataclass
class Tally:
    """
    >>> tally = Tally.of(np.array([0, 0, 1]), np.array([1.0, 3.0, 7.0]), "ab")
    >>> _ = tally.add(Tally.of(np.array([0]), np.array([5.0]), "a"))
    >>> tally.mean.tolist(), tally.sd.tolist()
    ([3.0, 7.0], [2.0, 0.0])
    """

    places: dict[Hashable, int] = field(default_factory=dict)
    figures: Floats = field(default_factory=lambda: np.zeros((5, 0)))
    """By group: rows, mean, sum of squares about it, median and mean magnitude."""

    @classmethod
    def of(cls, codes: Ints, values: Floats, names: Sequence[Hashable] | None = None) -> "Tally":
        if not len(codes):
            return cls()
        order = np.argsort(values)
        narrow = codes.astype(np.uint16) if codes.max() < 2**16 else codes  # numpy sorts 16 bits by radix
        order = order[np.argsort(narrow[order], kind="stable")]
        codes, values = codes[order], values[order]
        first = np.flatnonzero(np.diff(codes, prepend=-1))
        rows = np.diff(first, append=len(codes))
        mean = np.add.reduceat(values, first) / rows
        squares = np.add.reduceat((values - np.repeat(mean, rows)) ** 2, first)
        median = (values[first + (rows - 1) // 2] + values[first + rows // 2]) / 2
        magnitude = np.add.reduceat(np.abs(values), first) / rows
        keys = [code if names is None else names[code] for code in codes[first].tolist()]
        return cls(
            {key: at for at, key in enumerate(keys)}, np.array([rows, mean, squares, median, magnitude])
        )

    def add(self, other: "Tally") -> Ints:
        """Returns the indices here of the other's groups. The median becomes the mean of the pages' medians."""
        at = np.array([self.places.setdefault(key, len(self.places)) for key in other.places], np.int64)
        self.figures = np.pad(self.figures, ((0, 0), (0, len(self.places) - self.figures.shape[1])))
        ours, theirs = self.figures[:, at], other.figures
        share = theirs[0] / (ours[0] + theirs[0])
        merged = ours + (theirs - ours) * share
        merged[0] = ours[0] + theirs[0]
        merged[2] = ours[2] + theirs[2] + (theirs[1] - ours[1]) ** 2 * ours[0] * share
        self.figures[:, at] = merged
        return at

    @property
    def rows(self) -> Ints:
        return np.asarray(self.figures[0], np.int64)

    @property
    def mean(self) -> Floats:
        return np.asarray(self.figures[1])

    @property
    def sd(self) -> Floats:
        return np.asarray(np.sqrt(self.figures[2] / np.maximum(self.figures[0] - 1, 1)))

    @property
    def median(self) -> Floats:
        return np.asarray(self.figures[3])

    @property
    def magnitude(self) -> Floats:
        return np.asarray(self.figures[4])

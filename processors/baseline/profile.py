"""Rounds summed up, and the typical step that they show. Every comparison is between two typical steps."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Self

import numpy as np

from jitterscope.events.table import Floats, Ints, Mask, Singles
from jitterscope.processors.align.round import Round
from jitterscope.processors.align.rounds import Rounds
from jitterscope.processors.align.rows import arranged
from jitterscope.processors.baseline.transfers import Transfers
from jitterscope.processors.measure.shapes import COMM_FLAG, NAME_SHIFT, SIZED_FLAG
from jitterscope.processors.robust import or_zero
from jitterscope.processors.stored import StoredValue
from jitterscope.processors.summary import StepField

MOST_SHAPES = 2048
"""A profile keeps its heaviest shapes. Time in the others reads as new work."""


class DerivedField(IntEnum):
    """Figures that are derived from a whole round. They are stored apart from the measured ones."""

    TRANSFER = 0
    """The least time that any rank spent in collectives: the rest of a collective's duration is waiting."""
    STALL_LEAD = 1
    """How much more of long gaps the worst rank had than the mean rank."""
    COMPUTE_LEAD = 2
    PLACE_COS = 3
    """The longest gap as a vector: its length, turned by twice its place. Scattered places cancel out."""
    PLACE_SIN = 4


_LEADS = (DerivedField.STALL_LEAD, StepField.LONG_GAPS), (DerivedField.COMPUTE_LEAD, StepField.COMPUTE)


class Typical(StoredValue, frozen=True, eq=False):
    """The mean step of some ranks."""

    figures: Floats
    derived: Floats
    shape: Ints
    """In order."""
    shape_ns: Floats
    shape_count: Floats

    def __getitem__(self, field: StepField | DerivedField) -> float:
        return float((self.derived if isinstance(field, DerivedField) else self.figures)[field])

    @property
    def gap_place(self) -> complex:
        """Of length 1 if the longest gap is always in one place, and at an angle that tells the place."""
        vector = complex(self[DerivedField.PLACE_COS], self[DerivedField.PLACE_SIN])
        return vector / max(self[StepField.TOP_GAP], 1)

    @property
    def sized(self) -> bool:
        """Whether grids tell larger work from slower work."""
        return bool((self.shape & SIZED_FLAG).any())

    def by_name(self) -> dict[int, float]:
        """Compute time by name id."""
        computes = self.shape & COMM_FLAG == 0
        names, place = np.unique(self.shape[computes] >> NAME_SHIFT, return_inverse=True)
        return dict(zip(names.tolist(), np.bincount(place, self.shape_ns[computes]).tolist(), strict=True))

    def missing_from(self, shape: Ints) -> tuple[float, float]:
        """The share of our compute names that those shapes lack: by time, and by number."""
        there = set((shape >> NAME_SHIFT).tolist())
        if there.issuperset((self.shape >> NAME_SHIFT).tolist()):
            return 0, 0
        times = self.by_name()
        missing = [ns for name, ns in times.items() if name not in there]
        return sum(missing) / max(sum(times.values()), 1), len(missing) / max(len(times), 1)

    def speeds(self, rounds: Round | Rounds) -> tuple[Floats, Floats]:
        """For each source, the time that its compute took at shapes we know, and the time we would expect."""
        sizes, shape = rounds.sizes, rounds.shape
        if not len(self.shape):
            return np.zeros(sizes.shape), np.zeros(sizes.shape)
        place = np.minimum(self.shape.searchsorted(shape), len(self.shape) - 1)
        known = (self.shape[place] == shape) & (shape & COMM_FLAG == 0)
        expected_ns = rounds.shape_count * (self.shape_ns / self.shape_count)[place]
        step = np.arange(sizes.size).repeat(sizes.ravel())[known]
        actual, expected = (
            np.bincount(step, ns[known], sizes.size).astype(float).reshape(sizes.shape)
            for ns in (rounds.shape_ns, expected_ns)
        )
        return actual, expected


class Profile(StoredValue, frozen=True, eq=False):
    """Arrays have a row for each source."""

    sums: Floats
    known: Floats
    """How many rounds each sum has."""
    derived_sums: Floats
    shape: Ints
    shape_ns: Singles
    shape_count: Singles
    transfers: Transfers

    @classmethod
    def of(cls, rounds: Sequence[Round] | Rounds) -> Self:
        rounds = rounds if isinstance(rounds, Rounds) else Rounds.of(rounds)
        figures, sources = rounds.figures, rounds.sizes.shape[1]
        shape, place = np.unique(rounds.shape, return_inverse=True)
        row = (np.arange(rounds.sizes.size) % sources).repeat(rounds.sizes.ravel())
        by_shape = rounds.shape_ns, rounds.shape_count
        if len(shape) > MOST_SHAPES:
            kept = _heaviest(np.bincount(place, rounds.shape_ns, len(shape)).astype(float))
            used = kept[place]
            shape, place, row = shape[kept], (np.cumsum(kept) - 1)[place[used]], row[used]
            by_shape = rounds.shape_ns[used], rounds.shape_count[used]
        cell = row * len(shape) + place
        times_ns, counts = (
            np.bincount(cell, values, sources * len(shape)).astype(np.float32).reshape(sources, len(shape))
            for values in by_shape
        )
        sums = or_zero(figures).sum(0), np.isfinite(figures).sum(0, float), or_zero(_derived(figures)).sum(0)
        return cls(*sums, shape, times_ns, counts, Transfers.of(rounds.transfers))

    def __add__(self, other: "Profile") -> "Profile":
        sums = self.sums + other.sums, self.known + other.known, self.derived_sums + other.derived_sums
        if self.shape.tobytes() == other.shape.tobytes():
            shape = self.shape
            shape_ns, shape_count = self.shape_ns + other.shape_ns, self.shape_count + other.shape_count
        else:
            shape = np.union1d(self.shape, other.shape)
            shape_ns, shape_count = np.zeros((2, len(self.sums), len(shape)), np.float32)
            for part in (self, other):
                place = np.searchsorted(shape, part.shape)
                shape_ns[:, place] += part.shape_ns
                shape_count[:, place] += part.shape_count
            kept = _heaviest(shape_ns.sum(0, float))
            shape, shape_ns, shape_count = (
                shape[kept],
                shape_ns.compress(kept, 1),
                shape_count.compress(kept, 1),
            )
        return Profile(*sums, shape, shape_ns, shape_count, self.transfers + other.transfers)

    def arranged(self, order: Ints) -> "Profile":
        sums = (
            arranged(self.sums, order, 0),
            arranged(self.known, order, 0),
            arranged(self.derived_sums, order, 0),
        )
        return Profile(
            *sums,
            self.shape,
            arranged(self.shape_ns, order, 0),
            arranged(self.shape_count, order, 0),
            self.transfers.arranged(order),
        )

    def typical(self, rows: Sequence[int] | slice = slice(None)) -> Typical:
        known = np.add.reduce(self.known[rows])
        figures = np.add.reduce(self.sums[rows]) / np.where(known, known, np.nan)
        derived, shape_ns, shape_count = (
            np.add.reduce(values[rows], 0, float) / max(known.item(StepField.TIME), 1)
            for values in (self.derived_sums, self.shape_ns, self.shape_count)
        )
        seen = shape_count > 0
        return Typical(figures, derived, self.shape[seen], shape_ns[seen], shape_count[seen])


def _heaviest(total_ns: Floats) -> Mask:
    kept = np.zeros(len(total_ns), bool)
    kept[np.argsort(-total_ns, kind="stable")[:MOST_SHAPES]] = True
    return kept


def _derived(figures: Floats) -> Floats:
    """`figures` is by round, source and field."""
    present = np.isfinite(figures[..., StepField.TIME])
    derived = np.zeros((*present.shape, len(DerivedField)))
    derived[..., DerivedField.TRANSFER] = np.fmin.reduce(figures[..., StepField.COLLECTIVE], 1)[:, None]
    for lead, field in _LEADS if present.shape[1] > 1 else ():
        values = or_zero(figures[..., field])
        derived[..., lead] = (values.max(1) - values.sum(1) / np.maximum(present.sum(1), 1))[:, None]
    angle = 4 * np.pi * figures[..., StepField.TOP_GAP_PLACE]
    derived[..., DerivedField.PLACE_COS] = figures[..., StepField.TOP_GAP] * np.cos(angle)
    derived[..., DerivedField.PLACE_SIN] = figures[..., StepField.TOP_GAP] * np.sin(angle)
    derived[~present] = np.nan
    return derived

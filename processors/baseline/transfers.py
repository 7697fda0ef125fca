"""How quick each source's transfers have been at best, over some rounds."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from jitterscope.events.table import Floats, Ints
from jitterscope.processors.measure.stretches import stretch_starts
from jitterscope.processors.stored import StoredValue
from jitterscope.processors.summary import NO_TRANSFERS, TransferField, transfers_of

_MOST_KINDS = 64
"""For each source."""


class Transfers(StoredValue, frozen=True, eq=False):
    table: Floats
    """A row of TransferField for each source and key, in that order. COUNT and AMOUNT are those of a step."""
    blocks: Floats
    """How many sets of rounds each row is the mean of, so that one false record cannot set a pace for good."""

    @classmethod
    def of(cls, rounds: Sequence[Floats]) -> Self:
        """From each round's table. A slowdown may begin or end within one, so the outer two of four or more go."""
        rounds = rounds[1:-1] if len(rounds) > 3 else rounds
        if not any(map(len, rounds)):
            return cls(NO_TRANSFERS, np.ones(0))
        table, first = _sorted(np.concatenate(rounds))
        merged, amounts = table[first], [TransferField.COUNT, TransferField.AMOUNT]
        merged[:, amounts] = np.add.reduceat(table[:, amounts], first) / len(rounds)
        merged[:, TransferField.PACE] = np.minimum.reduceat(table[:, TransferField.PACE], first)
        return cls(merged, np.ones(len(merged)))

    def __add__(self, other: "Transfers") -> "Transfers":
        if not len(self.table) + len(other.table):
            return self
        parts = [np.column_stack([each.table, each.blocks]) for each in (self, other)]
        table, first = _sorted(np.concatenate(parts))
        merged, means = table[first], slice(TransferField.COUNT, -1)
        merged[:, -1] = np.add.reduceat(table[:, -1], first)
        merged[:, means] = np.add.reduceat(table[:, means] * table[:, -1:], first) / merged[:, -1:]
        rows = merged[:, TransferField.ROW]
        merged = merged[np.arange(len(rows)) - rows.searchsorted(rows) < _MOST_KINDS]
        return Transfers(merged[:, :-1].copy(), merged[:, -1].copy())

    def arranged(self, order: Ints) -> "Transfers":
        table = transfers_of(np.column_stack([self.table, self.blocks]), order)
        return Transfers(table[:, :-1].copy(), table[:, -1].copy())


def _sorted(table: Floats) -> tuple[Floats, Ints]:
    """By source and key, with the first row of each."""
    table = table[np.lexsort((table[:, TransferField.KEY], table[:, TransferField.ROW]))]
    return table, stretch_starts(entry_ids(table))


def entry_ids(table: Floats) -> Ints:
    """One number for a source and a key."""
    return (
        table[:, TransferField.KEY].astype(np.int64)
        + table[:, TransferField.ROW].astype(np.int64) * 0x2545F4914F6CDD1D
    )

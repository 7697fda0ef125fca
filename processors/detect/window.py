"""The recent rounds of a replica: their losses, and in full the last few that were slow."""

from typing import Self

import numpy as np

from jitterscope.events.table import Floats, Ints, Singles
from jitterscope.processors.align.round import Round, on_clock
from jitterscope.processors.align.rounds import Rounds
from jitterscope.processors.align.rows import arranged
from jitterscope.processors.baseline.model import JobLosses, Scored, Scores
from jitterscope.processors.stored import Stored

MEMORY = 256
_MOST_SLOW = 12


class LossWindow(Stored):
    """Arrays are rings of MEMORY rounds. A round's index is its place among all that were added."""

    ranks: Singles
    job: Singles
    """With a column for each field of JobLosses."""
    start_ns: Ints
    numbers: Ints
    end_ns: Ints
    """Of the latest round, by source."""
    rounds: int = 0
    since: int = 0
    """Earlier rounds were measured against another baseline."""
    slow: list[tuple[int, Round]] = []

    @classmethod
    def empty(cls, sources: int) -> Self:
        ranks, job = (np.zeros((MEMORY, size), np.float32) for size in (sources, len(JobLosses._fields)))
        start_ns, end_ns = np.zeros((MEMORY, sources), np.int64), np.zeros(sources, np.int64)
        return cls(ranks, job, start_ns, np.zeros(MEMORY, np.int64), end_ns)

    def add(self, scored: Scored, slow: bool) -> None:
        slot, round = self.rounds % MEMORY, scored.round
        self.ranks[slot], self.job[slot], self.end_ns = scored.ranks, scored.losses, round.end_ns
        self.start_ns[slot], self.numbers[slot] = round.start_ns, round.number
        if slow:
            self.slow = [*self.slow[1 - _MOST_SLOW :], (self.rounds, round)]
        else:
            self._forget_slow(self.rounds)
        self.rounds += 1

    def add_healthy(self, rounds: Rounds, parts: list[Scores]) -> None:
        """The first of the rounds, which the scores are of."""
        ranks, losses = (
            parts[0][:2]
            if len(parts) == 1
            else map(np.concatenate, zip(*(part[:2] for part in parts), strict=True))
        )
        count, first = len(ranks), self.rounds % MEMORY
        slots = (
            slice(first, first + count)
            if first + count <= MEMORY
            else np.arange(first, first + count) % MEMORY
        )
        self.ranks[slots], self.job[slots] = ranks, losses
        self.start_ns[slots], self.numbers[slots] = rounds.start_ns[:count], rounds.number[:count]
        self.end_ns = rounds.end_ns[count - 1].copy()
        for index in range(self.rounds, self.rounds + count) if self.slow else ():
            self._forget_slow(index)
        self.rounds += count

    def first(self, since: int = 0) -> int:
        """The oldest index from that one on that is remembered."""
        return max(since, self.rounds - MEMORY, self.since)

    def of_ranks(self, rows: list[int] | tuple[int, ...] | Ints, since: int = 0) -> Floats:
        return self.ranks[self._slots(since)[:, None], rows].astype(float)

    def of_job(self, field: str, since: int = 0) -> Floats:
        return np.asarray(self.job[self._slots(since), JobLosses._fields.index(field)], float)

    def began(self, index: int, row: int) -> tuple[int, int]:
        """A round's number, and when it began on a source's clock."""
        return int(self.numbers[index % MEMORY]), on_clock(self.start_ns[index % MEMORY], row)

    def arrange(self, order: Ints) -> None:
        self.ranks, self.start_ns = arranged(self.ranks, order, axis=1), arranged(self.start_ns, order, 0, 1)
        self.end_ns = arranged(self.end_ns, order, 0)
        self.slow = [(index, round.arranged(order)) for index, round in self.slow]

    def _forget_slow(self, index: int) -> None:
        if self.slow and self.slow[0][0] < index - MEMORY // 2:
            del self.slow[0]

    def _slots(self, since: int) -> Ints:
        return np.arange(self.first(since), self.rounds) % MEMORY

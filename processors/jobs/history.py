"""A run's step times, for people to look at."""

from collections.abc import Iterable, Sequence

import numpy as np

from jitterscope.events.kinds import ROUTING_UNIT
from jitterscope.events.table import MAX_STEP, Floats, Ints
from jitterscope.processors.align.round import on_clock
from jitterscope.processors.align.rounds import Rounds
from jitterscope.processors.align.rows import arranged
from jitterscope.processors.robust import medians, over_sources
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import StepField
from jitterscope.processors.views import Point

MOST_POINTS = 240
_NEWEST, _RECENT = 64, 9
_Sample = tuple[int, int, Floats]
"""A round's number, its end, and the job's step time followed by each source's own time."""


class History(Stored):
    rounds: int = 0
    recent: list[Floats] = []
    """The figures up to WAIT of the last rounds."""
    routed: list[Floats] = []
    """Their routing figures."""
    newest: list[_Sample] = []
    """Single rounds."""
    samples: list[_Sample] = []
    """One for each `stride` of the rounds before those."""
    stride: int = 1

    def add(self, rounds: Rounds, count: int, own_ns: Floats | None) -> None:
        """The first so many of them. `own_ns` is for a job in which some gaps are no part of the own time."""
        figures, end_ns = rounds.figures[:count], rounds.end_ns[:count]
        last = figures[-_RECENT:]
        recent = last[..., : StepField.WAIT + 1].copy()
        if own_ns is None:
            own_ns = figures[..., StepField.TIME] - figures[..., StepField.WAIT]
        else:
            recent[..., StepField.WAIT] = last[..., StepField.TIME] - own_ns[count - len(last) : count]
        self.recent = [*self.recent, *recent][-_RECENT:]
        routed = last[..., StepField.EXPERT_LOAD : StepField.EXPERT_GINI + 1].copy()
        self.routed = [*self.routed, *routed][-_RECENT:]
        times = np.empty((count, figures.shape[1] + 1))
        times[:, 0] = over_sources(figures[..., StepField.PERIOD])
        times[:, 1:] = own_ns[:count]
        ends_ns = end_ns[:, 0].tolist()
        if 0 in ends_ns:
            ends_ns = list(map(on_clock, end_ns))
        numbers: Iterable[int] = range(self.rounds + 1, self.rounds + count + 1)
        if rounds.series.by == "marks":
            numbers = [number % MAX_STEP for number in rounds.number[:count].tolist()]
        self.newest += zip(numbers, ends_ns, times, strict=True)
        self.rounds += count
        self._sample_oldest(max(len(self.newest) - _NEWEST, 0))

    def _sample_oldest(self, count: int) -> None:
        """They leave `newest`. A sample is the median of a few rounds from the one whose turn it is."""
        newest, passed = self.newest, self.rounds - count + 1
        place = -passed % self.stride
        while place < count:
            sample = newest[place]
            if self.stride > 1:
                alike = [times for _, _, times in newest[place : place + min(self.stride, _RECENT)]]
                sample = *sample[:2], medians(np.array(alike))
            self.samples.append(sample)
            if len(self.samples) >= MOST_POINTS - _NEWEST:
                self.samples, self.stride = self.samples[1::2], 2 * self.stride
            place += self.stride - (passed + place) % self.stride
        del newest[:count]

    def restate(self, own_ns: Sequence[Floats]) -> None:
        """Replaces the own times of the last rounds, which were added before those were known."""
        for age, own in zip(range(1, len(self.newest) + 1), reversed(own_ns), strict=False):
            number, end_ns, times = self.newest[-age]
            self.newest[-age] = number, end_ns, np.concatenate((times[:1], own))
            if age <= len(self.recent):
                figures = self.recent[-age] = self.recent[-age].copy()
                figures[:, StepField.WAIT] = figures[:, StepField.TIME] - own

    def arrange(self, order: Ints) -> None:
        self.recent, self.routed = (
            [arranged(each, order) for each in part] for part in (self.recent, self.routed)
        )
        self.newest, self.samples = (
            [
                (number, end_ns, np.append(times[0], arranged(times[1:], order)))
                for number, end_ns, times in part
            ]
            for part in (self.newest, self.samples)
        )

    def medians(self) -> tuple[Floats, Floats]:
        """Each source's step time and own time over the last rounds; NaN where it had none."""
        figures = np.array(self.recent)
        own_ns = figures[..., StepField.TIME] - figures[..., StepField.WAIT]
        return medians(figures[..., StepField.PERIOD]), medians(own_ns)

    def routing(self) -> tuple[list[float | None], float | None, float | None]:
        """Means over the last rounds: each source's expert load, and the job's rank max/mean and Gini."""
        figures = np.array(self.routed) / ROUTING_UNIT
        if not np.count_nonzero(is_known := figures == figures):
            return [], None, None
        sums, known = np.add.reduce(figures, 0, where=is_known), np.add.reduce(is_known, 0)
        (loads, *others), (load_counts, *counts) = sums.T.tolist(), known.T.tolist()
        rank_max_mean, gini = _means(map(sum, others), map(sum, counts))
        return _means(loads, load_counts), rank_max_mean, gini

    def points(self) -> list[Point]:
        kept = [*self.samples, *self.newest]
        rows = np.nan_to_num(np.array([times for _, _, times in kept])).astype(np.int64).tolist()
        return [
            Point(end_ns, row[0], row[1:], number)
            for (number, end_ns, _), row in zip(kept, rows, strict=True)
        ]


def _means(sums: Iterable[float], counts: Iterable[int]) -> list[float | None]:
    pairs = zip(sums, counts, strict=True)
    return [round(total / count, 3) if count else None for total, count in pairs]

"""Gathers the sources' steps into rounds. A round waits until every source has delivered it or ended,
so the rounds do not depend on how the sources interleave."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter

import numpy as np

from jitterscope.events.table import Ints
from jitterscope.processors.align.pairing import LOOKS, shift
from jitterscope.processors.align.queue import StepQueue
from jitterscope.processors.align.round import Round
from jitterscope.processors.align.rounds import Rounds
from jitterscope.processors.align.rows import NEW
from jitterscope.processors.drops import DropReason, Drops, count
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import Series, StepField, Steps, TransferField

_ABSENT = Steps(
    Series("windows"),
    number=np.zeros(1, np.int64),
    start_ns=np.zeros(1, np.int64),
    end_ns=np.zeros(1, np.int64),
    figures=np.full((1, len(StepField)), np.nan),
    offsets=np.zeros(2, np.int64),
    shape=np.zeros(0, np.int64),
    shape_ns=np.zeros(0, np.float32),
    shape_count=np.zeros(0, np.float32),
)
_COLUMNS = attrgetter("transfers", "start_ns", "end_ns", "figures", "shape", "shape_ns", "shape_count")
_NUMBERED = ("marks", "iterations")
"""Steps whose numbers do not depend on when their source began to report."""
_MOST_STEPS_AHEAD = 4096
"""Over all sources. It bounds the copy that `ahead` makes."""


class StepAligner(Stored):
    queues: list[StepQueue] = []
    number: int = 0
    """No earlier round can still be judged."""
    by: str = ""
    most_bytes: int = 0
    """The queues hold no more than this."""
    blocker: int = 0
    needed: int = 1
    """The queue that was last waited for, and for how many steps. It is asked first, which keeps the cost of
    a summary independent of the number of sources."""

    def is_ready(self) -> bool:
        """Whether it waits for no source. Unlike all that looks at every source, it may be asked at each summary."""
        for _ in self.queues:
            queue = self.queues[self.blocker]
            if queue.waiting < self.needed and queue.may_deliver:
                return False
            self.blocker = (self.blocker + 1) % len(self.queues)
        return True

    def rounds(self, drops: Drops) -> Iterator[Round]:
        while self.is_ready() and (queues := [queue for queue in self.queues if queue.waiting]):
            series = [queue.series for queue in queues]
            ways = {each.by for each in series}
            if len(ways) > 1:
                self._skip_minority(queues, drops)
            elif series == [queue.paired for queue in queues]:
                self.by, self.needed = ways.pop(), 1
                if (found := self._take(drops)) is not None:
                    yield found
            else:
                self._pair(queues)

    def ahead(self, most: int) -> Rounds | None:
        """Once it `is_ready`: its next rounds, if there are two or more with every source. They stay queued."""
        most = min(most, _MOST_STEPS_AHEAD // len(self.queues)) if self.needed == 1 else 0
        for queue in self.queues:
            if not queue.waiting or queue.series != queue.paired or queue.series.by != self.by:
                return None
            if (most := min(most, len(queue.parts[0]) - queue.taken)) < 2:
                return None
        parts = [queue.peek(most) for queue in self.queues]
        number, *others = (part.number + queue.offset for part, queue in zip(parts, self.queues, strict=True))
        listed = number.tolist()
        rises = all(before < after for before, after in pairwise([self.number - 1, *listed]))
        agree = all(other.tolist() == listed for other in others)
        return Rounds.of_sources(number, parts) if rises and agree else None

    def drop(self, ahead: Rounds, count: int) -> None:
        """The first of those rounds have been judged."""
        for queue in self.queues:
            queue.drop(count)
        self.number = ahead.number.item(count - 1) + 1

    def push(self, queue: StepQueue, steps: Steps, drops: Drops) -> None:
        if queue.skipped:
            if (
                self.by not in ("", steps.series.by)
                and steps.series.by != "iterations"
                and any(other.may_deliver for other in self.queues)
            ):
                count(drops, DropReason.UNJUDGED_STEPS, len(steps))
                return
            queue.skipped, queue.paired = False, queue.paired if steps.series.by in _NUMBERED else None
        queue.push(steps)
        self.most_bytes += steps.size_bytes

    def arrange(self, order: Ints) -> None:
        self.queues = [StepQueue() if row == NEW else self.queues[row] for row in order.tolist()]
        self.blocker = 0

    def holds_over(self, limit_bytes: int) -> bool:
        if self.most_bytes > limit_bytes:
            self.most_bytes = sum(steps.size_bytes for queue in self.queues for steps in queue.parts)
        return self.most_bytes > limit_bytes

    def stop_waiting(self) -> None:
        for queue in self.queues:
            queue.skipped |= queue.waiting < self.needed and not queue.ended

    def _skip_minority(self, queues: list[StepQueue], drops: Drops) -> None:
        votes = Counter(queue.series.by for queue in queues)
        self.by = max(votes, key=lambda by: (votes[by], by != "windows", by))
        for queue in queues:
            while queue.waiting and queue.series.by != self.by:
                queue.pop()
                queue.skipped = not queue.waiting
                count(drops, DropReason.UNJUDGED_STEPS)

    def _pair(self, queues: list[StepQueue]) -> None:
        new = [queue for queue in queues if queue.series != queue.paired]
        reference = next((queue for queue in queues if queue.series == queue.paired), None)
        by, shifts = new[0].series.by, [0] * len(new)
        if by == "sequence" and len(queues) > 1:
            if self.needed < LOOKS[0]:
                self.needed = LOOKS[0]
                return
            lengths = (reference or new[0]).periods(self.needed)
            found = [shift(lengths, queue.periods(self.needed)) for queue in new]
            if None in found[reference is None :] and self.needed < LOOKS[-1]:
                self.needed = LOOKS[-1]
                return
            shifts = [steps or 0 for steps in found]
        first = reference.number if reference else self.number - min(shifts)
        if by == "marks":
            # Marks already agree. They only move together, to come after any steps that were found before them.
            lowest = min(queue.own_number for queue in new)
            offset = reference.offset if reference else max(self.number - lowest, 0)
        elif by == "iterations":
            # Windows are numbered by the clock, which the ranks on one host share.
            shifts = [
                0 if abs(step := queue.own_number - (reference or new[0]).own_number) > LOOKS[0] / 4 else step
                for queue in new
            ]
            first = reference.number if reference else max(self.number - min(shifts), new[0].own_number)
        for queue, steps in zip(new, shifts, strict=True):
            queue.paired = queue.series
            queue.offset = offset if by == "marks" else first + steps - queue.own_number
        self.needed = 1

    def _take(self, drops: Drops) -> Round | None:
        numbers = [queue.number if queue.waiting else None for queue in self.queues]
        number = min(own for own in numbers if own is not None)
        taken = [
            queue.pop() if own == number else _ABSENT for queue, own in zip(self.queues, numbers, strict=True)
        ]
        if number < self.number:
            count(drops, DropReason.UNJUDGED_STEPS, numbers.count(number))
            for queue, own in zip(self.queues, numbers, strict=True):
                # The rest wait for a source that is nearly level with them, and not for one that is far behind.
                queue.skipped |= own == number and not queue.waiting and self.number - number > LOOKS[-1]
            return None
        self.number = number + 1

        parts = zip(*map(_COLUMNS, taken), strict=True)
        # A copy is several times as quick, which counts where every GPU is a job of its own.
        joined = map(np.concatenate, parts) if len(taken) > 1 else (one.copy() for (one,) in parts)
        transfers, start_ns, end_ns, figures, shape, shape_ns, shape_count = joined
        if len(transfers):
            counts = [len(step.transfers) for step in taken]
            transfers[:, TransferField.ROW] = np.arange(len(taken)).repeat(counts)
        series, sizes = taken[numbers.index(number)].series, np.array([len(step.shape) for step in taken])
        costs = [step.costs for step in taken] if self.by == "iterations" else []
        return Round(
            series, number, start_ns, end_ns, figures, sizes, shape, shape_ns, shape_count, costs, transfers
        )

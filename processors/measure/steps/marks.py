"""Steps by their marks. A step lasts from its first work to the next step's."""

import numpy as np

from jitterscope.compiled import compiled
from jitterscope.events.table import MAX_STEP, Events, Ints
from jitterscope.processors.measure.steps.cuts import Cuts
from jitterscope.processors.measure.stretches import stretch_starts
from jitterscope.processors.stored import Stored

_TRAILING_STEPS = 2
"""Work of this many earlier steps may still run. An older mark means that the numbering restarted."""


def marks_of(events: Events) -> Ints:
    """The step that each row is marked with; -1 for none, and for all that is no GPU work."""
    return np.where(events.are_work, events.step, -1)


@compiled
def new_marks(events: Events, label: int) -> list[tuple[int, int]]:
    """The row and mark at which each step begins, after the step with this one."""
    marks, found = marks_of(events), []
    changes = stretch_starts(marks)
    for row, mark in zip(changes.tolist(), marks[changes].tolist(), strict=True):
        if mark > label or 0 <= mark < label - _TRAILING_STEPS:
            found.append((row, label := mark))
    return found


class Marks(Stored):
    label: int = -1
    """The mark of the step in progress."""
    offset: int = 0
    """Added to marks, so that numbers keep rising when the marks start over."""

    def begin(self, label: int) -> None:
        if label <= self.label:
            self.offset += MAX_STEP
        self.label = label

    def cut(self, events: Events, held: int) -> Cuts:
        """The cuts in these new events. Their rows are offset by `held`, the number of older events."""
        cuts = Cuts("marks", [], [])
        for row, mark in new_marks(events, self.label):
            cuts.rows.append(held + row)
            cuts.numbers.append(self.label + self.offset)
            self.begin(mark)
        return cuts

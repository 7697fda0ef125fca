"""Steps by their marks. A step lasts from its first work to the next step's."""

import numpy as np

from jitterscope.events.table import MAX_STEP, Events, Ints
from jitterscope.processors.measure.intervals import frontiers
from jitterscope.processors.measure.steps.cuts import Cuts
from jitterscope.processors.measure.stretches import stretch_starts
from jitterscope.processors.stored import Stored

_TRAILING_STEPS = 2
"""Work of this many earlier steps may still run. An older mark means that the numbering restarted."""


def marks_of(events: Events) -> Ints:
    """The step that each row is marked with; -1 for none, and for all that is no GPU work."""
    return np.where(events.are_work, events.step, -1)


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
        marks = marks_of(events)
        changes = stretch_starts(marks)
        cuts, marks, done = Cuts("marks", [], []), marks[changes], 0
        while done < len(marks):
            rest = marks[done:]
            latest = frontiers(rest, self.label)[:-1]
            restarts = np.flatnonzero((rest >= 0) & (rest < latest - _TRAILING_STEPS))
            stop = int(restarts[0]) + 1 if len(restarts) else len(rest)
            for row in [*np.flatnonzero((rest > latest)[:stop]).tolist(), *restarts[:1].tolist()]:
                cuts.rows.append(held + changes.item(done + row))
                cuts.numbers.append(self.label + self.offset)
                self.begin(int(rest[row]))
            done += stop
        return cuts

"""Buffers a source's events until their step is complete, and returns the measured steps."""

from itertools import pairwise

import msgspec
import numpy as np

from jitterscope.events.table import MAX_TIME_NS, Events
from jitterscope.processors.drops import DropReason, Drops, count
from jitterscope.processors.measure.names import Names
from jitterscope.processors.measure.stall import Sequence32, sequence_of
from jitterscope.processors.measure.steps.cuts import NO_STEP, Cuts
from jitterscope.processors.measure.steps.marks import Marks, marks_of
from jitterscope.processors.measure.steps.measure import Meter
from jitterscope.processors.measure.steps.sequence import Sequence
from jitterscope.processors.settings import Settings
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import Series, Steps, StepsBy

MOST_STEP_ROWS = 2**20
_MOST_PARTS = 64


class Cutter(Stored):
    rank: int = 0
    by: StepsBy = "windows"
    held: list[Events] = []
    marked: bool = False
    """Whether the current capture has shown a mark."""
    overflowed: bool = False
    marks: Marks = msgspec.field(default_factory=Marks)
    sequence: Sequence = msgspec.field(default_factory=Sequence)
    meter: Meter = msgspec.field(default_factory=Meter)
    damage_ns: tuple[int, int] | None = None
    """Records are missing from this span, and steps that touch it are not judged."""
    last_step: Sequence32 = msgspec.field(default_factory=lambda: np.zeros((4, 0), np.int32))
    """The kernels of the last complete step, used to find where in its step a hung source stopped."""

    def damage(self, begin_ns: int, until_ns: int) -> None:
        known = self.damage_ns or (begin_ns, until_ns)
        self.damage_ns = (min(known[0], begin_ns), max(known[1], until_ns))

    def resume(self, time_ns: int) -> None:
        """Continues an ended capture from `time_ns`, which may be in the middle of the same marked step."""
        self.marks.label -= 1
        self.damage_ns = (time_ns, time_ns) if time_ns < MAX_TIME_NS else None

    def feed(self, events: Events, names: Names, settings: Settings, drops: Drops) -> list[Steps]:
        """Takes the next rows in order of start."""
        steps = []
        if not self.marked:
            marks = marks_of(events)
            first = int(np.argmax(marks >= 0))
            if marks[first] < 0 or settings.steps not in ("auto", "marks") or settings.period:
                return self._unmarked(events, names, settings, drops, final=False)
            steps = self._unmarked(events[:first], names, settings, drops, final=False)
            self.marks.begin(int(marks[first]))
            self.by, self.marked, self.held, self.meter = "marks", True, [], Meter()
            events = events[first:]
        cuts = self.marks.cut(events, self._rows())
        self._buffer(events)
        if cuts.rows:
            for index, (begin, end) in enumerate(pairwise([-self.overflowed * MOST_STEP_ROWS, *cuts.rows])):
                if end - begin >= MOST_STEP_ROWS:
                    cuts.numbers[index] = NO_STEP
                    count(drops, DropReason.UNJUDGED_STEPS)
            self.overflowed = False
            steps += self._measure(cuts, names, drops)
        if self._rows() > MOST_STEP_ROWS:
            self.held, self.overflowed = [events[-1:].copy()], True
        return steps

    def end_capture(self, names: Names, settings: Settings, drops: Drops) -> list[Steps]:
        """The last complete steps. The step that the end of the capture interrupts is left out."""
        steps = [] if self.marked else self._unmarked(Events.of([]), names, settings, drops, final=True)
        self.held, self.marked, self.overflowed, self.meter, self.damage_ns = [], False, False, Meter(), None
        self.sequence = Sequence(
            self.sequence.anchor, series=self.sequence.series + 1, unit=self.sequence.unit
        )
        return steps

    def _unmarked(
        self, events: Events, names: Names, settings: Settings, drops: Drops, final: bool
    ) -> list[Steps]:
        if settings.steps == "marks":
            return []
        self._buffer(events)
        steps = []
        while self.held and (final or self._rows() >= self.sequence.waits_for(settings)):
            self.held = [Events.join(self.held)]
            cuts = self.sequence.cut(self.held[0], names, settings, final)
            if cuts is None:
                break
            if cuts.rows and (cuts.by == "sequence" or settings.steps != "sequence"):
                self.by = cuts.by
                steps += self._measure(cuts, names, drops)
            elif cuts.rows:
                self.held = [self.held[0][cuts.rows[-1] :]]
        return steps

    def _rows(self) -> int:
        return sum(map(len, self.held))

    def _buffer(self, events: Events) -> None:
        if len(events):
            self.held.append(events)
        if len(self.held) > _MOST_PARTS:
            self.held[-_MOST_PARTS // 2 :] = [Events.join(self.held[-_MOST_PARTS // 2 :])]

    def _measure(self, cuts: Cuts, names: Names, drops: Drops) -> list[Steps]:
        held, last = Events.join(self.held), cuts.rows[-1]
        series = Series(cuts.by) if self.marked else Series(cuts.by, self.sequence.series, self.sequence.unit)
        steps, unusable = self.meter.measure(
            held[: last + 1], np.array([0, *cuts.rows]), np.array(cuts.numbers), series, names, self.rank
        )
        self.held = [held[last:].copy()]
        if cuts.numbers[-1] != NO_STEP and cuts.by != "windows":
            self.last_step = sequence_of(held[[0, *cuts.rows][-2] : last])
        if self.damage_ns:
            unusable |= (steps.end_ns >= self.damage_ns[0]) & (steps.start_ns <= self.damage_ns[1])
            if held.start_ns[last] > self.damage_ns[1]:
                self.damage_ns = None
                self.sequence.series += 1
        complete = steps.number != NO_STEP
        count(drops, DropReason.UNJUDGED_STEPS, int(np.count_nonzero(complete & unusable)))
        usable = np.count_nonzero(complete := complete & ~unusable)
        return [steps if usable == len(steps) else steps.only(complete)] if usable else []

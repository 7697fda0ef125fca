"""Passes a source's rows to the step finder, or to the iteration meter once the source is known to serve."""

import msgspec

from jitterscope.events.source import Source
from jitterscope.events.table import Events
from jitterscope.processors.drops import Drops
from jitterscope.processors.measure.iterations.meter import IterationMeter
from jitterscope.processors.measure.iterations.recognition import Recognizer
from jitterscope.processors.measure.names import Names
from jitterscope.processors.measure.steps.cutter import Cutter
from jitterscope.processors.settings import Settings
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import Steps, StepsBy


class Segmenter(Stored):
    cutter: Cutter = msgspec.field(default_factory=Cutter)
    recognizer: Recognizer | None = msgspec.field(default_factory=Recognizer)
    """None once the source is known to train, or to serve."""
    meter: IterationMeter | None = None
    serves: bool = False

    @property
    def by(self) -> StepsBy:
        return "iterations" if self.serves else self.cutter.by

    def damage(self, begin_ns: int, until_ns: int) -> None:
        """Records are missing from this span."""
        if self.meter:
            self.meter.damaged = True
        else:
            self.cutter.damage(begin_ns, until_ns)

    def feed(
        self, events: Events, source: Source, names: Names, settings: Settings, drops: Drops, final: bool
    ) -> list[Steps]:
        """Takes the next rows in order of start. `final` ends the capture."""
        self.cutter.rank = source.rank
        kind = source.kind if settings.kind == "auto" else settings.kind
        # To say how steps are found, or how they are paced, is to say that there are steps.
        if not kind and (settings.steps != "auto" or settings.period or settings.pacing != "auto"):
            kind = "training"
        if self.recognizer and (len(events) or final):
            if kind == "training":
                withheld = [] if self.recognizer.looks else self.recognizer.held
                events, self.recognizer, self.serves = Events.join([*withheld, events]), None, False
            else:
                self.recognizer.serves |= self.serves or kind == "server"
                events, layout, trains = self.recognizer.feed(events, names, drops, final)
                self.serves = self.recognizer.serves or bool(layout)
                if layout or trains:
                    self.recognizer, self.meter = None, IterationMeter(layout) if layout else None
        if self.meter:
            return self._serve(self.meter, events, names, drops, final)
        steps = self.cutter.feed(events, names, settings, drops) if len(events) and not self.serves else []
        return steps + self.cutter.end_capture(names, settings, drops) if final else steps

    def _serve(
        self, meter: IterationMeter, events: Events, names: Names, drops: Drops, final: bool
    ) -> list[Steps]:
        steps = meter.feed(events, names, drops, final) if len(events) or final else []
        if final:
            self.meter = IterationMeter(meter.layout, columns=meter.columns, roles=meter.roles)
        elif meter.lost:
            self.meter, self.recognizer = None, Recognizer([meter.held])
        return steps

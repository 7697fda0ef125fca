"""The sources of a run that step together, with their rounds and their judge. Most runs have one."""

from bisect import bisect
from collections.abc import Iterator

import msgspec
import numpy as np

from jitterscope.events.source import Source
from jitterscope.events.table import Ints
from jitterscope.processors.align.aligner import StepAligner
from jitterscope.processors.align.pairing import LOOKS
from jitterscope.processors.align.queue import StepQueue
from jitterscope.processors.align.round import Round
from jitterscope.processors.align.rows import NEW
from jitterscope.processors.baseline.learner import StepModel
from jitterscope.processors.baseline.previous_run import PreviousRun
from jitterscope.processors.detect.window import LossWindow
from jitterscope.processors.drops import Drops
from jitterscope.processors.incidents.hang import HangWatch
from jitterscope.processors.jobs.history import History
from jitterscope.processors.jobs.judge import Judge
from jitterscope.processors.robust import quantile
from jitterscope.processors.settings import Settings
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import StepField, Steps
from jitterscope.processors.thresholds import THRESHOLDS


class Replica(Stored, dict=True):
    sources: list[Source] = []
    """In rank order once judging has begun."""
    aligner: StepAligner = msgspec.field(default_factory=StepAligner)
    judge: Judge | None = None
    """None until all its sources have reported, or no new one has for a while."""
    hangs: HangWatch = msgspec.field(default_factory=HangWatch)
    history: History = msgspec.field(default_factory=History)
    joined_ns: int = 0
    advanced_ns: int = 0
    ended: bool = False

    def __post_init__(self) -> None:
        self.rows = {source.key: row for row, source in enumerate(self.sources)}

    @property
    def step_ns(self) -> float:
        return max(0, quantile(self.history.medians()[0])) if self.history.recent else 0

    @property
    def is_drained(self) -> bool:
        return all(queue.ended and not queue.waiting for queue in reversed(self.aligner.queues))

    def join(self, source: Source, now_ns: int) -> None:
        """Once judging has begun, a new source is not waited for until it has delivered."""
        self.joined_ns = now_ns
        if self.judge is None:
            self.rows[source.key] = len(self.sources)
            self.sources.append(source)
            self.aligner.queues.append(StepQueue())
        else:
            row = bisect(self.sources, source.key, key=lambda other: other.key)
            self._arrange(np.insert(np.arange(len(self.sources)), row, NEW), source)
            self.aligner.queues[row].skipped = True

    def remove(self, rows: list[int]) -> None:
        self._arrange(np.delete(np.arange(len(self.sources)), rows))

    def begin(self, previous: PreviousRun | None) -> None:
        self._arrange(np.array([row for _, row in sorted(self.rows.items())]))
        self.judge = Judge(StepModel(previous), LossWindow.empty(len(self.sources)))

    def keeps_step(self, steps: Steps) -> bool:
        """Whether a source that came late, and whose first steps these are, steps with the rest."""
        if not self.step_ns:
            return True
        if steps.series.by == "marks" and steps.number[0] > self.aligner.number + LOOKS[-1]:
            return False
        pace = quantile(steps.figures[:, StepField.PERIOD]) / self.step_ns
        alike = steps.figures[:, StepField.COMM].any() or abs(pace - 1) < THRESHOLDS.other_work
        return steps.series.by == self.aligner.by and bool(alike)

    def is_blamed(self, row: int) -> bool:
        incidents = self.judge.tracker.incidents if self.judge else []
        return any(row in incident.subject.rows for incident in incidents) or bool(self.hangs.finding)

    def time_out(self, now_ns: int, settings: Settings) -> None:
        # Peers finish a step together, so one that is two ahead is waiting for a source that is not coming.
        if not self.judge or all(queue.waiting <= self.aligner.needed for queue in self.aligner.queues):
            self.advanced_ns = now_ns
        elif now_ns - self.advanced_ns >= settings.silent_ns:
            self.aligner.stop_waiting()

    def rounds(self, now_ns: int, drops: Drops) -> Iterator[Round]:
        for round in self.aligner.rounds(drops) if self.judge else ():
            self.advanced_ns = now_ns
            self.history.add(round)
            self.hangs.pass_round()
            yield round

    def _arrange(self, order: Ints, new: Source | None = None) -> None:
        self.sources = [self.sources[row] if row != NEW or not new else new for row in order.tolist()]
        for part in (self.aligner, self.hangs, self.history, self.judge):
            if part:
                part.arrange(order)
        self.__post_init__()

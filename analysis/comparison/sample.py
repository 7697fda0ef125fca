"""The rounds of a recording, as one side of a comparison."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import count
from operator import add
from typing import Self

import msgspec
import numpy as np

from jitterscope.analysis.analyze import Progress, for_files, summarize
from jitterscope.analysis.whole import Whole
from jitterscope.collectors.files import Recording
from jitterscope.events.table import Floats
from jitterscope.processors.align.aligner import StepAligner
from jitterscope.processors.align.queue import StepQueue
from jitterscope.processors.align.roster import Roster, RunNames
from jitterscope.processors.align.round import Round
from jitterscope.processors.baseline.baseline import ordinary
from jitterscope.processors.baseline.metrics import AnyMetric, choose
from jitterscope.processors.baseline.profile import Profile
from jitterscope.processors.costs import Costs
from jitterscope.processors.robust import quantile
from jitterscope.processors.settings import Settings
from jitterscope.processors.stage1 import Stage1
from jitterscope.processors.summary import StepField, Summary

_SUMMED_ROUNDS = 256
_MOST_ROUNDS = 2048
"""A longer recording is sampled, at random so that no rhythm of the job can bias it."""


def profile_of(rounds: Sequence[Round]) -> Profile:
    """Summed in parts, as to sum them at once takes several times their size."""
    return reduce(
        add, (Profile.of(rounds[at : at + _SUMMED_ROUNDS]) for at in range(0, len(rounds), _SUMMED_ROUNDS))
    )


@dataclass(frozen=True)
class Sample:
    job: str
    setup: dict[str, str]
    roster: Roster
    by: str
    steps: int
    rounds: list[Round]
    settings: Settings
    windows: list[tuple[int, int, Costs, Floats]] = field(default_factory=list)
    """A server's, in the place of rounds: the place among its source's, that source's row, the costs and figures."""
    whole: Whole | None = None
    """None for a run of which only some steps were kept."""

    @classmethod
    def of(cls, recording: Recording, settings: Settings, progress: Progress | None = None) -> Self:
        sources = {capture.source.key: capture.source for capture in recording.captures}
        queues = {key: StepQueue() for key in sorted(sources)}
        roster = Roster([sources[key] for key in queues], RunNames())
        aligner = StepAligner(list(queues.values()))
        rounds: list[Round] = []
        windows: list[tuple[int, int, Costs, Floats]] = []
        rows, seen = {key: row for row, key in enumerate(queues)}, Counter[int]()
        steps, stride, chance = Counter[str](), 1, random.Random(0)
        totals, in_steps_ns = {}, defaultdict[str, float](float)
        for summary in summarize(recording.captures, Stage1(for_files(settings, recording)), progress):
            roster.names.note(summary, {})
            queue = queues[summary.source.key]
            queue.ended, totals[summary.source.key] = summary.ended, summary.totals
            for part in summary.steps:
                in_steps_ns[part.series.by] += float(np.nansum(part.figures[:, StepField.PERIOD]))
                if part.costs:
                    row = rows[summary.source.key]
                    steps["iterations"] += part.costs.iterations
                    windows += [(seen[row], row, part.costs, part.figures[0])] * (
                        chance.randrange(stride) == 0
                    )
                    seen[row] += 1
                else:
                    queue.push(part)
            if len(windows) >= 4 * _MOST_ROUNDS:
                windows, stride = [kept for kept in windows if chance.randrange(2)], 2 * stride
            for round in aligner.rounds({}):
                rounds += [round] * (chance.randrange(stride) == 0)
                steps[round.series.by] += 1
                if len(rounds) == _MOST_ROUNDS:
                    rounds, stride = [kept for kept in rounds if chance.randrange(2)], 2 * stride
        by = max(steps, key=lambda by: steps[by], default="windows")
        rounds = [round for round in rounds if round.series.by == by]
        whole = Whole.of(recording, totals.values(), in_steps_ns[by], steps["marks"])
        return cls(recording.job, recording.setup, roster, by, steps[by], rounds, settings, windows, whole)

    @classmethod
    def of_kept_steps(
        cls,
        job: str,
        setup: dict[str, str],
        kept: Sequence[Summary],
        ranks: int,
        by: str,
        steps: int,
        settings: Settings,
    ) -> Self:
        """From what a daemon keeps of a run of `ranks` ranks and `steps` steps: a summary each of some sources."""
        names, queues = RunNames(), [StepQueue() for _ in kept]
        windows: list[tuple[int, int, Costs, Floats]] = []
        for row, (summary, queue) in enumerate(zip(kept, queues, strict=True)):
            names.note(summary, {})
            queue.ended, places = True, count()
            for part in summary.steps:
                if part.costs:
                    windows.append((next(places), row, part.costs, part.figures[0]))
                else:
                    queue.push(part)
        rounds = [round for round in StepAligner(queues).rounds({}) if round.series.by == by]
        # With the whole run's size, no cause is named that a rank outside the sample could explain.
        sources = [msgspec.structs.replace(summary.source, world=ranks) for summary in kept]
        return cls(job, setup, Roster(sources, names), by, steps, rounds, settings, windows)

    @cached_property
    def metric(self) -> AnyMetric:
        return choose(self.rounds, self.settings.pacing)

    @property
    def paced(self) -> bool:
        return bool(self.rounds) and self.metric.terms.paced

    @cached_property
    def profile(self) -> Profile:
        times = np.array([quantile(round.figures[:, StepField.TIME]) for round in self.rounds])
        return profile_of(ordinary(self.rounds, times, times, self.settings.gate))

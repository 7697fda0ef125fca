"""The sources of a run that step together, with their rounds and their judge. Most runs have one."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping

import msgspec
import numpy as np

from jitterscope.events.source import Source
from jitterscope.events.table import Ints
from jitterscope.processors.align.aligner import StepAligner
from jitterscope.processors.align.pairing import LOOKS
from jitterscope.processors.align.queue import StepQueue
from jitterscope.processors.align.roster import Roster
from jitterscope.processors.align.round import Round
from jitterscope.processors.align.rounds import Rounds
from jitterscope.processors.align.rows import NEW
from jitterscope.processors.baseline.baseline import Baseline
from jitterscope.processors.baseline.cost_table import CostTable
from jitterscope.processors.baseline.learner import StepModel
from jitterscope.processors.baseline.previous_run import PreviousRun
from jitterscope.processors.baseline.server import ServerModel
from jitterscope.processors.detect.window import LossWindow
from jitterscope.processors.drops import DropReason, Drops, count
from jitterscope.processors.incidents.hang import HangWatch
from jitterscope.processors.incidents.report import Report
from jitterscope.processors.jobs.history import History
from jitterscope.processors.jobs.judge import Judge
from jitterscope.processors.jobs.server_history import ServerHistory
from jitterscope.processors.robust import quantile
from jitterscope.processors.settings import Settings
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import StepField, Steps, Summary, TransferField
from jitterscope.processors.thresholds import THRESHOLDS


class Replica(Stored, dict=True):
    sources: list[Source] = []
    """In rank order once judging has begun."""
    aligner: StepAligner = msgspec.field(default_factory=StepAligner)
    judge: Judge | None = None
    """None until all its sources have reported, or no new one has for a while."""
    hangs: HangWatch = msgspec.field(default_factory=HangWatch)
    history: History = msgspec.field(default_factory=History)
    costs: ServerHistory | None = None
    """In the place of `history`, once it is known to serve."""
    delivered_ns: int = 0
    drained: bool = False
    """Whether its sources have ended and all its rounds have been handed out. `ended` follows once they are judged."""
    joined_ns: int = 0
    advanced_ns: int = 0
    ended: bool = False

    def __post_init__(self) -> None:
        self.rows = {source.key: row for row, source in enumerate(self.sources)}

    @property
    def step_ns(self) -> float:
        return max(0, quantile(self.history.medians()[0])) if self.history.recent else 0

    @property
    def windows(self) -> int:
        return self.costs.windows if self.costs else 0

    @property
    def baseline(self) -> Baseline | None:
        return self.judge.model.baseline if self.judge and isinstance(self.judge.model, StepModel) else None

    @property
    def has_incidents(self) -> bool:
        return bool(self.judge and self.judge.tracker.incidents)

    @property
    def next_step(self) -> int:
        if self.costs:
            return self.costs.iterations
        if self.history.newest:
            return self.history.newest[-1][0] + 1
        return 0

    def communicators(self, texts: Mapping[int, str]) -> dict[str, list[int]]:
        """The ranks that have used each."""
        transfers, ranks = self.judge and self.judge.model.transfers(), defaultdict(set)
        columns = [TransferField.COMMUNICATOR, TransferField.ROW]
        for name, row in transfers.table[:, columns].astype(int).tolist() if transfers else ():
            ranks[texts.get(name, "")].add(self.sources[row].rank)
        return {name: sorted(members) for name, members in ranks.items() if name}

    def join(self, source: Source, now_ns: int) -> None:
        """Once judging has begun, a new source is not waited for until it has delivered."""
        self.joined_ns = self.delivered_ns = now_ns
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

    def take(self, summary: Summary, now_ns: int, drops: Drops) -> bool:
        """Returns whether there is news of a hang."""
        queue = self.aligner.queues[row := self.rows[summary.source.key]]
        queue.ended, self.drained, self.ended = summary.ended, False, False
        queue.skipped |= bool(summary.stopped)
        news = bool(summary.stall or not summary.ended) and self.hangs.note(row, summary.stall, queue.waiting)
        for steps in summary.steps:
            self.aligner.push(queue, steps, drops)
        if summary.steps:
            self.delivered_ns = now_ns
        return news

    def rounds(self, now_ns: int, drops: Drops) -> Iterator[Round | None]:
        """None comes after the last."""
        if not self.judge or self.drained:
            return
        for round in self.aligner.rounds(drops):
            self.advanced_ns = now_ns
            self.hangs.pass_round()
            yield round
        if all(queue.ended and not queue.waiting for queue in reversed(self.aligner.queues)):
            self.drained = True
            yield None

    def pass_healthy(self, roster: Roster, now_ns: int, settings: Settings) -> None:
        """Does as `rounds` and `observe` would, many rounds at a time, for as long as they are plainly healthy."""
        judge = self.judge
        while judge and not self.hangs.resumed and self.aligner.is_ready() and (most := judge.rounds_at_once):
            ahead = self.aligner.ahead(most)
            if not ahead or not (passed := judge.pass_healthy(ahead, roster, settings)):
                return
            self.aligner.drop(ahead, passed)
            self._add_history(ahead, passed)
            self.advanced_ns = now_ns
            if passed < len(ahead):
                return

    def observe(self, round: Round, roster: Roster, settings: Settings, drops: Drops) -> list[Report]:
        judge, reports = self.judge, []
        assert judge is not None
        if len(round.sizes) != len(self.sources):  # it waited for other replicas while a source came or went
            count(drops, DropReason.UNJUDGED_STEPS)
            return []
        if round.series.by == "iterations" and self.costs is None:
            model = ServerModel([CostTable() for _ in self.sources], settings.gate)
            reports = judge.switch(model, roster, settings)
            self.costs = ServerHistory.empty()
            self.history = History()
        elif round.series.by != "iterations" and self.costs:
            reports, self.costs = judge.switch(StepModel(), roster, settings), None
        gathered = self._gathered()
        reports += judge.observe(round, roster, settings, drops)
        if self.costs and isinstance(judge.model, ServerModel):
            self.costs.add(round, judge.model.latest)
        else:
            self._restate(gathered)
            self._add_history(Rounds.of([round]), 1)
        return reports

    def end(self, roster: Roster, settings: Settings, drops: Drops) -> list[Report]:
        self.ended = self.drained
        gathered = self._gathered()
        reports = self.judge.end(roster, settings, drops) if self.judge else []
        self._restate(gathered)
        return reports

    def _gathered(self) -> list[Round]:
        """The last rounds, while they wait for a baseline."""
        model = self.judge and self.judge.model
        return list(model.block) if isinstance(model, StepModel) and not model.baseline else []

    def _add_history(self, rounds: Rounds, count: int) -> None:
        own_ns = None
        if (baseline := self.baseline) and baseline.metric.leaves_out_gaps:
            own_ns = baseline.metric.read(rounds, baseline.usual).own
        self.history.add(rounds, count, own_ns)

    def _restate(self, rounds: list[Round]) -> None:
        """Gives the history the own times that are judged, which only the baseline's metric can tell."""
        if rounds and (baseline := self.baseline) and baseline.metric.leaves_out_gaps:
            self.history.restate([baseline.metric.read(round, baseline.usual).own for round in rounds])

    def _arrange(self, order: Ints, new: Source | None = None) -> None:
        self.sources = [self.sources[row] if row != NEW or not new else new for row in order.tolist()]
        for part in (self.aligner, self.hangs, self.history, self.judge):
            if part:
                part.arrange(order)
        self.__post_init__()

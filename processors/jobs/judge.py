"""Takes a replica's rounds through the stages in turn: baseline, detection, attribution and incidents."""

import msgspec

from jitterscope.events.table import Ints
from jitterscope.processors.align.roster import Roster
from jitterscope.processors.align.round import Round
from jitterscope.processors.align.rounds import Rounds
from jitterscope.processors.baseline.learner import StepModel
from jitterscope.processors.baseline.model import Scored
from jitterscope.processors.baseline.server import ServerModel
from jitterscope.processors.detect.scan import detect, is_slow
from jitterscope.processors.detect.subjects import WholeRun
from jitterscope.processors.detect.window import LossWindow
from jitterscope.processors.drops import Drops
from jitterscope.processors.finding import State
from jitterscope.processors.incidents.report import Report
from jitterscope.processors.incidents.tracker import IncidentTracker, Inputs
from jitterscope.processors.robust import quantile
from jitterscope.processors.settings import Settings
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS

_LEAST_AT_ONCE, _MOST_AT_ONCE = 12, 48
"""Rounds. These change only the speed, and no finding."""


class Judge(Stored):
    model: StepModel | ServerModel
    window: LossWindow
    tracker: IncidentTracker = msgspec.field(default_factory=IncidentTracker)

    def observe(self, round: Round, roster: Roster, settings: Settings, drops: Drops) -> list[Report]:
        scored = self.model.score(round, roster, settings, drops)
        if not scored:
            return self._start_over(roster, settings) if self.model.obsolete else []
        reports, tracker = [], self.tracker
        if self._add(scored, settings) or tracker.incidents:
            reports = self._judge(scored[-1], roster, settings)
        if not tracker.incidents and any(_was_slow_from_start(report) for report in reports):
            self._restart(None)  # the baseline was learned with that rank slow
        elif tracker.incidents and all(incident.accepted for incident in tracker.incidents):
            self._restart(tuple(row for incident in tracker.incidents for row in incident.subject.rows))
        elif len(scored) == 1:
            self.model.learn(
                scored[0] if all(each.subject == WholeRun() for each in tracker.incidents) else None,
                roster,
                settings,
            )
        return reports

    @property
    def rounds_at_once(self) -> int:
        """How many to give `pass_healthy`, or 0. Fewer where many are slow, as those after one are scored in vain."""
        window = self.window
        # From the slow round before the last, so that one alone costs nothing.
        since_slow = window.rounds - window.slow[-2][0] if len(window.slow) > 1 else _MOST_AT_ONCE
        if since_slow < _LEAST_AT_ONCE or self.tracker.incidents or not isinstance(self.model, StepModel):
            return 0
        return min(since_slow, _MOST_AT_ONCE) if self.model.is_steady else 0

    def pass_healthy(self, rounds: Rounds, roster: Roster, settings: Settings) -> int:
        """Does as `observe` would with the first rounds, while they are plainly healthy. Returns how many were."""
        assert isinstance(self.model, StepModel)
        parts = self.model.pass_healthy(rounds, roster, settings)
        if parts:
            self.window.add_healthy(rounds, parts)
        return sum(len(part.ranks) for part in parts)

    def accept(self, ids: list[str], roster: Roster, settings: Settings) -> list[Report]:
        return [
            report
            for incident in self.tracker.incidents
            if incident.id in ids and not incident.accepted
            for report in self.tracker.close(incident, "accepted", self._inputs(roster, settings))
        ]

    def switch(self, model: StepModel | ServerModel, roster: Roster, settings: Settings) -> list[Report]:
        """For a job that has turned out to be of the other kind."""
        reports, self.model = self._start_over(roster, settings), model
        return reports

    def end(self, roster: Roster, settings: Settings, drops: Drops) -> list[Report]:
        self._add(self.model.score(None, roster, settings, drops), settings)
        judged = self.model.normal and self.window.rounds > self.window.since
        reports = self._detect(self._inputs(roster, settings), last=True) if judged else []
        return reports + self._close_all("ended", roster, settings)

    def arrange(self, order: Ints) -> None:
        for part in (self.model, self.window, self.tracker):
            part.arrange(order)

    def _add(self, scored: list[Scored], settings: Settings) -> bool:
        """Whether the latest was slow."""
        slow = False
        for each in scored:
            self.window.add(each, slow := is_slow(each, settings.gate))
        return slow

    def _judge(self, latest: Scored, roster: Roster, settings: Settings) -> list[Report]:
        inputs = self._inputs(roster, settings)
        reports = self._detect(inputs, last=False) if is_slow(latest, settings.gate) else []
        # A clock that was set forward shows as one long step.
        longest_ns = max(settings.silent_ns, THRESHOLDS.stall_factor * latest.losses.step_ns)
        took_ns = min(quantile(latest.round.figures[:, StepField.PERIOD]), longest_ns)
        return reports + self.tracker.follow(round(took_ns), inputs)

    def _detect(self, inputs: Inputs, last: bool) -> list[Report]:
        covered = [incident.subject for incident in self.tracker.incidents]
        detection = detect(self.tracker.recent(inputs), covered, last)
        return self.tracker.open(detection, inputs) if detection else []

    def _close_all(self, state: State, roster: Roster, settings: Settings) -> list[Report]:
        return [
            report
            for incident in list(self.tracker.incidents)
            for report in self.tracker.close(incident, state, self._inputs(roster, settings))
        ]

    def _start_over(self, roster: Roster, settings: Settings) -> list[Report]:
        reports = self._close_all("ended", roster, settings)
        self._restart(None)
        return reports

    def _restart(self, accepted: tuple[int, ...] | None) -> None:
        self.model.restart(accepted)
        self.tracker.incidents = []
        self.window.since, self.window.slow = self.window.rounds, []

    def _inputs(self, roster: Roster, settings: Settings) -> Inputs:
        normal = self.model.normal
        assert normal is not None
        return Inputs(self.window, self.model, normal, roster, settings)


def _was_slow_from_start(report: Report) -> bool:
    return report.state == "recovered" and report.compared_with == "peers"

"""A replica's open incidents: opens them, keeps their accounts, and closes them."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from jitterscope.events.table import MAX_STEP, Floats, Ints
from jitterscope.processors.align.roster import Roster
from jitterscope.processors.align.round import on_clock
from jitterscope.processors.align.rows import moved_rows
from jitterscope.processors.attribute import ledger
from jitterscope.processors.attribute.attribution import Attribution
from jitterscope.processors.attribute.ledger import UNEXPLAINED
from jitterscope.processors.baseline.model import Model, Normal
from jitterscope.processors.baseline.noise import Noise, slow_bar
from jitterscope.processors.baseline.profile import Profile
from jitterscope.processors.detect.detectors import LossSeries, without_checkpoints
from jitterscope.processors.detect.scan import Detection, stragglers
from jitterscope.processors.detect.subjects import ExtraWork, Ranks, Recent, Subject, WholeJob, WholeRun
from jitterscope.processors.detect.window import MEMORY, LossWindow
from jitterscope.processors.finding import Evidence, State
from jitterscope.processors.incidents.incident import Incident
from jitterscope.processors.incidents.report import Reference, Report
from jitterscope.processors.robust import quantile
from jitterscope.processors.settings import SECOND, Settings
from jitterscope.processors.stored import Stored
from jitterscope.processors.thresholds import THRESHOLDS

_REVIEW_NS, _REVIEW_GROWTH = 10 * SECOND, 8
"""A finding is revised after this time, or once it has grown by an eighth."""
_MOST_APART = 32
"""So many sources that fall behind together are explained one by one; more are explained as one."""


@dataclass(frozen=True)
class Inputs:
    """What the earlier stages know as of the latest round. The tracker only reads it."""

    window: LossWindow
    model: Model
    normal: Normal
    roster: Roster
    settings: Settings


class IncidentTracker(Stored):
    incidents: list[Incident] = []
    reported: int = 0
    """Rounds before this index belong to incidents that have closed, and must raise no other."""

    def recent(self, inputs: Inputs) -> Recent:
        blamed = tuple(sorted({row for incident in self.incidents for row in incident.subject.rows}))
        return Recent(inputs.window, inputs.normal, blamed, inputs.settings.gate, self.reported)

    def open(self, detection: Detection, inputs: Inputs) -> list[Report]:
        """Opens an incident for each cause among the subject's sources, or widens one that began with it."""
        (subject, onset), window, reports = detection, inputs.window, []
        losses = subject.losses(self.recent(inputs), onset)
        # A stall among the first rounds would give the ranks that it struck a cause of their own.
        stall = THRESHOLDS.stall_factor * quantile(losses[losses > slow_bar(inputs.settings.gate)])
        attribution, _ = self._attribution(np.where(losses > stall, 0, losses), onset, subject, inputs)
        young = len(losses) < THRESHOLDS.other_work_rounds
        if young and isinstance(subject, WholeJob) and attribution and attribution.may_be_evaluation():
            return []
        for cause, part in self._by_cause(detection, attribution, inputs).items():
            if any(
                self._widens(incident, Detection(part, onset), cause, inputs) for incident in self.incidents
            ):
                continue
            number, clock = window.began(window.rounds - 1, 0)[0], _clock_row(part)
            id = inputs.roster.finding_id(number, sum(other.raised_at == number for other in self.incidents))
            times = *window.began(onset, clock), on_clock(window.end_ns, clock)
            incident = Incident(id, number, part, onset, *times, accounted=onset)
            self.incidents.append(incident)
            self._account(incident, inputs)
            if incident.slowdown:
                reports += self._review(incident, "open", inputs)
            else:  # over the gate only in its last rounds
                self.incidents.remove(incident)
        return reports

    def follow(self, took_ns: int, inputs: Inputs) -> list[Report]:
        """Takes the latest round, which took so long."""
        rounds, reports = inputs.window.rounds, []
        for incident in [incident for incident in self.incidents if incident.reviewed != rounds]:
            incident.age_ns += took_ns
            due = _REVIEW_GROWTH * (rounds - incident.reviewed + 1) > rounds - incident.onset
            due |= incident.age_ns - incident.reviewed_age_ns >= _REVIEW_NS
            if not due and (rounds - incident.accounted) % _quiet_rounds(incident, inputs.normal):
                continue
            if self._account(incident, inputs):
                reports += self.close(incident, "recovered", inputs)
            elif incident.age_ns >= inputs.settings.adopt_ns and not incident.accepted:
                reports += self.close(incident, "accepted", inputs)
            elif due:
                self._blame_anew(incident, inputs)
                reports += self._review(incident, "open", inputs)
        return reports

    def close(self, incident: Incident, state: State, inputs: Inputs) -> list[Report]:
        """An accepted incident stays, unreported, so that what it explains raises nothing else."""
        self._account(incident, inputs)
        reports = self._review(incident, state, inputs)
        if state == "accepted":
            incident.accepted = True
        else:
            self.incidents.remove(incident)
            self.reported = max(self.reported, incident.accounted)
        return reports

    def arrange(self, order: Ints) -> None:
        for incident in self.incidents:
            if incident.subject.rows:
                incident.subject = Ranks(moved_rows(incident.subject.rows, order))

    def _by_cause(
        self, detection: Detection, attribution: Attribution | None, inputs: Inputs
    ) -> dict[str, Subject]:
        (subject, onset), recent = detection, self.recent(inputs)
        apart = 0 < len(subject.rows) <= _MOST_APART
        rows: dict[str, tuple[int, ...]] = defaultdict(tuple)
        for part in [Ranks((row,)) for row in subject.rows] if apart else [subject]:
            losses = part.losses(recent, onset)
            slow = losses > slow_bar(recent.gate)
            lost_ns = max(0, quantile((losses * _step_ns(inputs.window, onset))[slow]))
            intermittent = bool(slow.mean() < THRESHOLDS.most)
            explanation = attribution and attribution.explain(part, lost_ns, intermittent)
            rows[explanation.cause if explanation else UNEXPLAINED] += part.rows
        return {cause: Ranks(own) if own else subject for cause, own in rows.items()}

    def _widens(self, incident: Incident, detection: Detection, cause: str, inputs: Inputs) -> bool:
        """Changes the incident's subject if the detection is of the same fault, and says whether it is."""
        old, (new, onset) = incident.subject, detection
        same_cause = incident.explanation.cause == cause
        together = incident.onset > onset - THRESHOLDS.other_work_rounds or (
            same_cause and incident.intermittent
        )
        if incident.accepted or not together or WholeRun() in (old, new):
            return False
        if old.rows and new.rows and same_cause:
            incident.subject = Ranks(tuple(sorted(old.rows + new.rows)))
        elif {old, new} == {WholeJob(), ExtraWork()} or (
            old.rows and not new.rows and same_cause and incident.intermittent
        ):
            incident.subject = WholeJob()
        elif not (new.rows and isinstance(old, WholeJob)):
            return False
        elif not self._blame_anew(incident, inputs):
            # A stall on another rank can keep these from standing out over the whole incident.
            recent = self.recent(inputs)
            rest = old.losses(recent._replace(blamed=recent.blamed + new.rows), incident.onset)
            if incident.intermittent or quantile(rest) > slow_bar(recent.gate):
                return False
            incident.subject = new
        incident.reviewed = 0
        return True

    def _blame_anew(self, incident: Incident, inputs: Inputs) -> bool:
        """Names the ranks behind the whole job's loss once they show, and drops ranks that have caught up."""
        recent, window, old = self.recent(inputs), inputs.window, incident.subject
        if isinstance(old, WholeJob) and (
            rows := stragglers(recent, old.losses(recent, incident.onset), incident.onset)
        ):
            incident.subject = Ranks(rows)
            if incident.onset >= window.first():
                incident.start_ns = window.began(incident.onset, rows[0])[1]
        elif len(old.rows) > 1 and incident.rounds >= THRESHOLDS.block_rounds:
            span = round(THRESHOLDS.block_rounds / incident.slow_share)
            losses = window.of_ranks(old.rows, max(window.rounds - span, incident.onset))
            # Capped, so that one stall does not make a rank that has recovered look slow beside the rest.
            means = np.minimum(losses, incident.typical_loss(recent.gate)).mean(0)
            if quantile(means, 1) >= recent.gate:
                incident.subject = Ranks(
                    tuple(np.array(old.rows)[~(means < slow_bar(recent.gate) / 2)].tolist())
                )
                if incident.subject != old:
                    self.reported = window.rounds
        return incident.subject != old

    def _series(self, incident: Incident, inputs: Inputs) -> LossSeries:
        """As far back as the window goes."""
        normal, subject = inputs.normal, incident.subject
        series = LossSeries(subject.losses(self.recent(inputs)), subject.noise(normal), inputs.settings.gate)
        usual = max(quantile(series.losses[-max(incident.rounds, THRESHOLDS.least_rounds) :]), 0)
        return without_checkpoints(series, inputs.window.of_job("loader"), usual)

    def _account(self, incident: Incident, inputs: Inputs) -> bool:
        """Brings the account up to date, and says whether the incident is over."""
        window, normal, series = inputs.window, inputs.normal, self._series(incident, inputs)
        later = series._replace(losses=series.losses[max(incident.accounted - window.first(), 0) :])
        step_ns = window.of_job("step_ns", incident.accounted)
        if incident.subject == WholeRun():
            step_ns[:] = normal.previous_ns
        incident.account(
            later,
            step_ns,
            window.of_job("steps", incident.accounted),
            in_full=not incident.rounds or len(step_ns) > MEMORY - 2 * THRESHOLDS.block_rounds,
        )
        if incident.subject == WholeJob() and normal.work_noise.sigma > 2 * series.noise.sigma:
            # Where work varies, a step at new shapes shows nothing of the loss, so a recovery takes more steps.
            series = series._replace(noise=Noise(normal.work_noise.sigma / 2))
        series = series._replace(quiet_rounds=_quiet_rounds(incident, normal))
        needed = incident.detector.quiet_rounds(series, incident.slow_rounds, incident.rounds)
        return window.rounds - incident.accounted >= needed

    def _review(self, incident: Incident, state: State, inputs: Inputs) -> list[Report]:
        window = inputs.window
        incident.reviewed = inputs.window.rounds
        incident.reviewed_age_ns = incident.age_ns
        losses = incident.subject.losses(self.recent(inputs))
        stall = THRESHOLDS.stall_factor * incident.typical_loss(inputs.settings.gate)
        losses[(losses != self._series(incident, inputs).losses) | (losses > stall)] = 0
        losses[max(incident.accounted - window.first(), 0) :] = 0
        since = window.first(incident.onset)
        attribution, lost_ns = self._attribution(
            losses[since - window.first() :], since, incident.subject, inputs
        )
        incident.book(
            attribution.explain(incident.subject, lost_ns, incident.intermittent) if attribution else None
        )
        if incident.accepted:
            return []
        incident.revision += 1
        return [_report(incident, state, inputs)]

    def _attribution(
        self, losses: Floats, since: int, subject: Subject, inputs: Inputs
    ) -> tuple[Attribution | None, float]:
        """Of the kept rounds in which these losses were slow, and the time that a step of them lost."""
        bar = slow_bar(inputs.settings.gate)
        slow = [
            (index - since, round) for index, round in inputs.window.slow if 0 <= index - since < len(losses)
        ]
        if not (slow := [(place, round) for place, round in slow if losses[place] > bar]):
            return None, 0.0
        rounds, blamed = [round for _, round in slow], frozenset(self.recent(inputs).blamed + subject.rows)
        attribution = Attribution(
            rounds, Profile.of(rounds), inputs.model, inputs.normal, inputs.roster, blamed
        )
        places, window = [place for place, _ in slow], inputs.window
        if subject == WholeRun():
            usual_ns = np.full(len(places), inputs.normal.previous_ns)
        else:
            usual_ns = window.of_job("step_ns", since)[places]
        return attribution, float(losses[places] @ usual_ns / window.of_job("steps", since)[places].sum())


def _quiet_rounds(incident: Incident, normal: Normal) -> int:
    """A server's window holds many iterations, so fewer tell as much, except of pauses, which a few may lack."""
    return THRESHOLDS.block_rounds // (
        2 if normal.terms.serves and incident.explanation.cause != "pause" else 1
    )


def _step_ns(window: LossWindow, since: int) -> Floats:
    return window.of_job("step_ns", since) / window.of_job("steps", since)


def _clock_row(subject: Subject) -> int:
    return min(subject.rows, default=0)


def _report(incident: Incident, state: State, inputs: Inputs) -> Report:
    window, normal, rows = inputs.window, inputs.normal, list(incident.subject.rows)
    reference: Reference = "last healthy run" if incident.subject == WholeRun() else "own past"
    reference = "peers" if normal.slow_from_start[rows or slice(None)].all() else reference
    evidence: Evidence = {
        "steps_by": normal.steps_by,
        "windows" if normal.terms.serves else "steps": incident.rounds,
    }
    if key := normal.terms.evidence_key:
        evidence |= {
            f"{key}_before": round(incident.step_ns),
            key: round(incident.step_ns * (1 + incident.slowdown)),
        }
    if normal.steps_by == "marks":
        evidence["first_step"] = incident.onset_step % MAX_STEP
    entries = ledger.split(round(incident.lost_ns), incident.ledger)
    evidence["compared_with"] = reference
    evidence |= ledger.evidence(entries, incident.reasons, incident.explanation.untested)
    held_up = inputs.roster.size if normal.coupled else len(rows or inputs.roster.sources)
    end_ns = window.began(min(incident.accounted, window.rounds - 1), _clock_row(incident.subject))[1]
    return Report(
        id=incident.id,
        state=state,
        revision=incident.revision,
        blamed=[inputs.roster.sources[row] for row in rows],
        terms=normal.terms,
        compared_with=reference,
        start_ns=incident.start_ns,
        detected_ns=incident.detected_ns,
        end_ns=end_ns if state == "recovered" else None,
        slowdown=incident.slowdown,
        rounds=incident.rounds,
        slow_share=incident.slow_share if incident.intermittent else None,
        ledger=entries,
        lost_gpu_ns=round(incident.lost_ns) * held_up,
        reasons=dict(incident.reasons),
        evidence=evidence,
    )

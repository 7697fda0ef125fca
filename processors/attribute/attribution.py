"""Chooses what to compare in order to explain a slowdown, and asks the ledger."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from jitterscope.processors.align.roster import Roster
from jitterscope.processors.align.round import Round
from jitterscope.processors.attribute.change import Change, Circumstances
from jitterscope.processors.attribute.ledger import CAUSES, Explanation, explain
from jitterscope.processors.attribute.links import slow_links
from jitterscope.processors.baseline.metrics import Terms
from jitterscope.processors.baseline.model import Model, Normal
from jitterscope.processors.baseline.profile import Profile, Typical
from jitterscope.processors.detect.subjects import ExtraWork, Subject, WholeJob, WholeRun
from jitterscope.processors.measure.shapes import COMM_FLAG, NAME_SHIFT
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS


@dataclass(frozen=True)
class Attribution:
    """Of some slow rounds."""

    rounds: list[Round]
    profile: Profile
    model: Model
    normal: Normal
    roster: Roster
    stragglers: frozenset[int]

    def explain(self, subject: Subject, lost_ns: float, intermittent: bool) -> Explanation | None:
        """None if the subject's sources have no step in these rounds."""
        everyone = range(len(self.roster.sources))
        rest = sorted(set(everyone) - self.stragglers - set(subject.rows))
        rows = list(subject.rows or rest or everyone)
        peers = self.model.peers_of(rows, rest) if subject.rows else []
        if (steps := self.model.steps(self.rounds, self.profile, rows, peers)) is None:
            return None
        known = circumstances(self.rounds, rows, self.roster, singled_out=bool(subject.rows))
        known = known._replace(
            spread_counts=not subject.rows and not self.stragglers,
            intermittent=intermittent,
            clock_share=self.normal.clock_share,
        )
        if isinstance(subject, WholeJob) and (usual := self.model.transfers()):
            links = slow_links(usual, self.profile.transfers, self.roster.sources, self.roster.names.texts)
            known = known._replace(links=links)
        before = (subject == WholeRun() and self.model.previous_step()) or steps.before
        control = None
        if subject.rows and rest and not self.normal.slow_from_start[rows].any():
            control = self.model.steps(self.rounds, self.profile, peers or rest, [])
        if subject.rows and (own_ns := _own_ns(steps.after) - _own_ns(before)) > lost_ns / 2:
            lost_ns = min(lost_ns, own_ns)  # the rest of their excess is time that the others have shed
        change, barred = Change(before, steps.after, known), self._barred(subject)
        return explain(change, lost_ns, control=control and Change(*control, known), barred=barred)

    def may_be_evaluation(self) -> bool:
        """Whether the ranks run other kernels than usual, or many more."""
        if self.normal.terms.serves or not self.normal.terms.evidence_key:
            return False
        steps = self.model.steps(self.rounds, self.profile, list(range(len(self.roster.sources))), [])
        return bool(steps and _has_other_kernels(*steps))

    def _barred(self, subject: Subject) -> list[str]:
        """The causes that the subject's loss leaves out by construction."""
        if subject == ExtraWork():
            return [cause.name for cause in CAUSES if cause.name not in ("workload", "experts")]
        return unmeasured(self.normal.terms) + ["workload"] * (
            subject == WholeJob() and self.normal.follows_work
        )


def unmeasured(terms: Terms) -> list[str]:
    """The causes that a metric cannot show."""
    return [cause.name for cause in CAUSES if cause.needs_steps and not terms.evidence_key]


def circumstances(rounds: list[Round], rows: list[int], roster: Roster, singled_out: bool) -> Circumstances:
    def commonest(field: StepField) -> int | None:
        names = Counter(
            name for round in rounds for name in round.figures[rows, field].tolist() if name == name
        )
        return int(names.most_common(1)[0][0]) if names else None

    present = np.isfinite(rounds[-1].figures[:, StepField.TIME]).tolist()
    ranks = {source.rank for source, there in zip(roster.sources, present, strict=True) if there}
    return Circumstances(
        roster.names.texts,
        roster.names.operators,
        sources=len(roster.sources),
        all_seen=len(ranks) >= (roster.world or roster.ranks_seen),
        singled_out=len(rows) * singled_out,
        spread_counts=not singled_out,
        serves=rounds[-1].series.by == "iterations",
        gap_before=commonest(StepField.TOP_GAP_BEFORE),
        gap_range=commonest(StepField.RANGE),
    )


def _own_ns(step: Typical) -> float:
    return step[StepField.TIME] - step[StepField.WAIT]


def _has_other_kernels(before: Typical, after: Typical) -> bool:
    computes = after.shape & COMM_FLAG == 0
    new = computes & ~np.isin(after.shape >> NAME_SHIFT, before.shape >> NAME_SHIFT)
    more = after[StepField.KERNELS] > (1 + THRESHOLDS.other_work) * before[StepField.KERNELS]
    return more or after.shape_ns[new].sum() > THRESHOLDS.least_idle * after.shape_ns[computes].sum()

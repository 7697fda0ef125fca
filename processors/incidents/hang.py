"""Opens and closes a hang: work that stays outstanding while the collectors still report."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from jitterscope.events.table import Ints
from jitterscope.events.text import duration
from jitterscope.processors.align.roster import Roster
from jitterscope.processors.attribute.hangs import blame_hang
from jitterscope.processors.finding import Finding, State
from jitterscope.processors.incidents import wording
from jitterscope.processors.incidents.hang_wording import describe_hang
from jitterscope.processors.settings import SECOND
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import Stall
from jitterscope.processors.thresholds import THRESHOLDS

_REVISE_NS = 30 * SECOND


class Hung(NamedTuple):
    """What a check needs to know of the replica."""

    live: list[int]
    """The sources that have neither ended nor fallen silent."""
    gone: list[int]
    """Those that have, and gave no reason."""
    step_ns: float
    step: int
    """The one in progress."""
    members: Callable[[], dict[str, list[int]]]


class HangWatch(Stored):
    stalls: dict[int, Stall] = {}
    """By source. One that has resumed stays until its next round, as its peers' records may lag."""
    resumed: dict[int, int] = {}
    """For those, how many of their steps were still waiting for a round."""
    finding: Finding | None = None
    clock: int = 0
    step_ns: float = 0.0

    def note(self, row: int, stall: Stall | None, waiting: int) -> bool:
        """Whether a check could now give something new. A check looks at every source, so it must be rare."""
        old = self.stalls.get(row)
        if stall and (old is None or row not in self.resumed or stall.quiet_ns > old.quiet_ns):
            self.stalls[row] = stall
            self.resumed.pop(row, None)
            if self.finding:
                return row == self.clock
            limit_ns = self._limit_ns()
            quiet_ns, outstanding_ns = (old.quiet_ns, old.outstanding_ns) if old else (0, 0)
            return quiet_ns < limit_ns <= stall.quiet_ns or outstanding_ns < limit_ns <= stall.outstanding_ns
        if old and row not in self.resumed:
            self.resumed[row] = waiting
            return self.finding is not None
        return False

    def _limit_ns(self) -> int:
        return round(max(THRESHOLDS.hang_ns, THRESHOLDS.hang_steps * self.step_ns))

    def arrange(self, rows: Ints) -> None:
        order = rows.tolist()
        self.clock = order.index(self.clock) if self.clock in order else 0
        self.stalls = {new: self.stalls[old] for new, old in enumerate(order) if old in self.stalls}
        self.resumed = {new: self.resumed[old] for new, old in enumerate(order) if old in self.resumed}

    def pass_round(self) -> None:
        if self.resumed and not self.finding:
            self.resumed = {row: waiting - 1 for row, waiting in self.resumed.items()}
            for row in [row for row, waiting in self.resumed.items() if waiting < 0]:
                del self.stalls[row], self.resumed[row]

    def check(self, hung: Hung, roster: Roster, run: wording.RunFacts) -> list[Finding]:
        live = hung.live
        if self.finding:
            if live and all(row in self.resumed for row in live if row in self.stalls):
                return self.close("recovered", roster)
            grown_ns = self.stalls[self.clock].quiet_ns - self.finding.lost_ns
            return self._revise("open", roster) if grown_ns >= _REVISE_NS else []
        self.step_ns = hung.step_ns
        limit_ns = self._limit_ns()
        if not all(row in self.stalls and self.stalls[row].quiet_ns >= limit_ns for row in live):
            return []
        if not any(self.stalls[row].outstanding_ns >= limit_ns for row in live):
            return []
        stalls = {row: self.stalls[row] for row in live}
        all_known = len(live) + len(hung.gone) >= roster.size
        blame = blame_hang(stalls, hung.gone, all_known, roster.sources, hung.members())
        self.clock = next((row for row in sorted(blame.reasons) if row in stalls), live[0])
        stall, sources = stalls[self.clock], [roster.sources[row] for row in blame.reasons]
        step = stall.step if stall.step >= 0 else hung.step
        because, evidence, advice = describe_hang(blame, stalls, roster.sources, run, step)
        evidence |= wording.run_evidence(run, sources)
        self.finding = Finding(
            id=roster.finding_id("hang", self.stalls[live[0]].since_ns),
            job=roster.sources[0].job,
            run=roster.sources[0].run,
            state="open",
            revision=0,
            kind="hang",
            cause=blame.cause,
            **wording.places(sources),
            kernel=str(evidence.get("stuck_in") or evidence.get("last_kernel") or "") or None,
            start_ns=stall.since_ns,
            detected_ns=stall.since_ns + limit_ns,
            end_ns=None,
            slowdown=0,
            lost_ns=0,
            ledger={},
            lost_gpu_ns=0,
            summary=f": {because}.",
            evidence=evidence,
            advice=advice,
        )
        return self._revise("open", roster)

    def close(self, state: State, roster: Roster) -> list[Finding]:
        """An accepted hang is followed on, unreported, until it is over."""
        findings = self._revise(state, roster)
        if state != "accepted":
            self.stalls, self.resumed, self.finding = {}, {}, None
        return findings

    def _revise(self, state: State, roster: Roster) -> list[Finding]:
        if not self.finding or self.finding.state != "open":
            return []
        lost_ns, start_ns = self.stalls[self.clock].quiet_ns, self.finding.start_ns
        verb = "has hung" if state == "open" else "hung"
        self.finding = msgspec.structs.replace(
            self.finding,
            state=state,
            revision=self.finding.revision + 1,
            end_ns=start_ns + lost_ns if state == "recovered" else None,
            slowdown=round(lost_ns / self.step_ns, 4) if self.step_ns else 0,
            lost_ns=lost_ns,
            ledger={self.finding.cause: lost_ns},
            lost_gpu_ns=lost_ns * roster.size,
            summary=f"The job {verb} for {duration(lost_ns)} from {wording.moment(start_ns)}: "
            + self.finding.summary.partition(": ")[2],
        )
        return [self.finding]

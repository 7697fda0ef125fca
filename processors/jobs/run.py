"""One run in stage 2: who reports, which replica each belongs to, and when it ends."""

import msgspec

from jitterscope.events.source import Source, SourceKey
from jitterscope.processors.align.aligner import StepAligner
from jitterscope.processors.align.roster import Roster, RunNames
from jitterscope.processors.baseline.previous_run import PreviousRun
from jitterscope.processors.drops import Drops
from jitterscope.processors.finding import Finding
from jitterscope.processors.incidents.report import Report
from jitterscope.processors.incidents.wording import RunFacts, describe
from jitterscope.processors.jobs.member import Member
from jitterscope.processors.jobs.replica import Replica
from jitterscope.processors.settings import Settings
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import Summary


class Run(Stored):
    previous: PreviousRun | None = None
    members: dict[SourceKey, Member] = {}
    replicas: dict[str, Replica] = {}
    """By name. The sources that name none are under the empty one, unless they do not keep step with it."""
    names: RunNames = msgspec.field(default_factory=RunNames)
    heard_ns: int = 0
    ended: bool = False

    def feed(self, summary: Summary, now_ns: int, settings: Settings, drops: Drops) -> list[Finding]:
        source, key = summary.source, summary.source.key
        member = self.members.get(key) or self._join(summary, source.replica, now_ns, settings)
        replica = self.replicas[member.replica]
        queue = replica.aligner.queues[replica.rows[key]]
        if (
            summary.steps
            and queue.skipped
            and not queue.delivered
            and not replica.keeps_step(summary.steps[0])
        ):
            replica.remove([replica.rows[key]])
            member = self._join(summary, own_replica(source), now_ns, settings)
            replica = self.replicas[member.replica]
            replica.begin(None)
            queue = replica.aligner.queues[0]
        member.note(summary, now_ns)
        if summary.texts:
            self.names.note(summary, drops)
        self.heard_ns, self.ended, replica.ended, queue.ended = now_ns, False, False, summary.ended
        queue.skipped |= bool(summary.stopped)
        news = bool(summary.stall or not summary.ended) and replica.hangs.note(
            replica.rows[key], summary.stall, queue.waiting
        )
        for steps in summary.steps:
            replica.aligner.push(queue, steps, drops)
        crowded = replica.aligner.holds_over(settings.max_waiting_bytes)
        findings = []
        if not replica.judge and (crowded or 0 < source.roster <= len(replica.sources)):
            replica.begin(self.previous)
        elif not replica.judge and source.roster == len(self.members):
            for name, other in self.replicas.items():
                if not other.judge:
                    other.begin(self.previous)
                    findings += self._advance(name, now_ns, settings, drops)
        findings += self._advance(member.replica, now_ns, settings, drops, news)
        if crowded and replica.aligner.holds_over(settings.max_waiting_bytes):
            replica.aligner.stop_waiting()
            findings += self._advance(member.replica, now_ns, settings, drops)
        return findings

    def tick(self, now_ns: int, settings: Settings, drops: Drops) -> list[Finding]:
        findings = []
        for name, replica in list(self.replicas.items()) if not self.ended else ():
            members = [self.members[source.key] for source in replica.sources]
            for queue, member in zip(replica.aligner.queues, members, strict=True):
                queue.ended = member.ended = member.ended or now_ns - member.heard_ns >= settings.forget_ns
            if not replica.judge and now_ns - replica.joined_ns >= settings.settle_ns:
                replica.begin(self.previous)
            replica.time_out(now_ns, settings)
            findings += self._advance(name, now_ns, settings, drops, bool(replica.hangs.stalls))
            self._remove_ended(name, members, settings)
        return findings

    def accept(self, finding_id: str, settings: Settings) -> list[Finding]:
        findings = []
        for name, replica in self.replicas.items():
            if replica.hangs.finding and replica.hangs.finding.id == finding_id:
                findings += replica.hangs.close("accepted", self._roster(name))
            elif replica.judge:
                findings += self._describe(replica.judge.accept(finding_id, self._roster(name), settings))
        return findings

    def as_previous(self, gate: float) -> PreviousRun | None:
        replica = self.replicas.get("")
        return replica.judge.model.as_previous(gate) if replica and replica.judge else None

    def _join(self, summary: Summary, name: str, now_ns: int, settings: Settings) -> Member:
        replica = self.replicas.get(name)
        if replica is None or replica.ended:
            # Its steps are numbered on from those of the replica that it replaces, so that ids stay apart.
            self.previous = self.as_previous(settings.gate) or self.previous
            for source in replica.sources if replica else ():
                del self.members[source.key]
            replica = self.replicas[name] = Replica(
                aligner=StepAligner(number=replica.aligner.number if replica else 0)
            )
        replica.join(summary.source, now_ns)
        member = self.members.setdefault(summary.source.key, Member(name, summary.totals, summary.steps_by))
        member.replica = name
        return member

    def _remove_ended(self, name: str, members: list[Member], settings: Settings) -> None:
        """Those that the run has outlived for a while."""
        replica = self.replicas[name]
        rows = [
            row
            for row, member in enumerate(members)
            if member.ended
            and self.heard_ns - member.heard_ns >= settings.silent_ns
            and not (self.ended or replica.aligner.queues[row].waiting or replica.is_blamed(row))
        ]
        for row in rows:
            del self.members[replica.sources[row].key]
        if len(rows) == len(members):
            del self.replicas[name]
        elif rows:
            replica.remove(rows)

    def _advance(
        self, name: str, now_ns: int, settings: Settings, drops: Drops, hang_news: bool = False
    ) -> list[Finding]:
        replica, findings = self.replicas[name], []
        if replica.ended or not (judge := replica.judge):
            return []
        for round in replica.rounds(now_ns, drops):
            findings += self._describe(judge.observe(round, self._roster(name), settings, drops))
        if hang_news:
            states = [self.members[source.key].state(now_ns, settings) for source in replica.sources]
            stalls = replica.hangs.stalls
            live = [
                row
                for row, state in enumerate(states)
                if state == "live" or (state == "ended" and row in stalls)
            ]
            findings += replica.hangs.check(live, replica.step_ns, self._roster(name), self._facts())
        if replica.is_drained:
            findings += replica.hangs.close("ended", self._roster(name))
            findings += self._describe(judge.end(self._roster(name), settings, drops))
            replica.ended = True
            self.ended = all(other.ended for other in reversed(self.replicas.values()))
        return findings

    def _describe(self, reports: list[Report]) -> list[Finding]:
        return [describe(report, self._facts()) for report in reports]

    def _roster(self, name: str) -> Roster:
        return Roster(self.replicas[name].sources, self.names, name)

    def _facts(self) -> RunFacts:
        sources = [source for replica in self.replicas.values() for source in replica.sources]
        errors = {
            key: member.hardware_errors for key, member in self.members.items() if member.hardware_errors
        }
        return RunFacts(sources, errors)


def own_replica(source: Source) -> str:
    """The name of a replica of one."""
    return "/".join(filter(None, [f"rank {source.rank}", source.host, source.gpu]))

"""One run in stage 2: who reports, which replica each belongs to, and when it ends."""

import msgspec

from jitterscope.events.source import Source, SourceKey
from jitterscope.processors.align.aligner import StepAligner
from jitterscope.processors.align.merge_order import MergeOrder
from jitterscope.processors.align.roster import Roster, RunNames
from jitterscope.processors.align.round import Round
from jitterscope.processors.baseline.learner import StepModel
from jitterscope.processors.baseline.previous_run import PreviousRun
from jitterscope.processors.baseline.server import ServerModel
from jitterscope.processors.drops import Drops
from jitterscope.processors.finding import Finding
from jitterscope.processors.incidents.hang import Hung
from jitterscope.processors.incidents.merging import IncidentMerger
from jitterscope.processors.incidents.report import Report
from jitterscope.processors.incidents.wording import RunFacts, describe
from jitterscope.processors.jobs.member import Member
from jitterscope.processors.jobs.peers import ReplicaCosts, compare_with_peers, costs_of
from jitterscope.processors.jobs.replica import Replica
from jitterscope.processors.settings import Settings
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import StepField, Summary


class Run(Stored):
    previous: PreviousRun | None = None
    retired: ReplicaCosts | None = None
    """The costs of the job's last replica that has gone."""
    members: dict[SourceKey, Member] = {}
    replicas: dict[str, Replica] = {}
    """By name, the oldest first. Sources that name none are under the empty one while they keep step."""
    names: RunNames = msgspec.field(default_factory=RunNames)
    order: MergeOrder | None = None
    """Set while the run is known to be a recording, all of whose sources have been announced."""
    merger: IncidentMerger = msgspec.field(default_factory=IncidentMerger)
    heard_ns: int = 0
    ended: bool = False

    def feed(self, summary: Summary, now_ns: int, settings: Settings, drops: Drops) -> list[Finding]:
        source, key = summary.source, summary.source.key
        findings = []
        if key in self.members and source.replica not in ("", self.members[key].replica):
            findings = self._dissolve(self.members[key].replica, settings, drops)  # a new pod on the same GPU
        is_new = key not in self.members
        member = self._join(summary, source.replica, now_ns, settings) if is_new else self.members[key]
        changed = [member.replica]
        if summary.steps and self._steps_alone(summary, member):
            self._leave(key)
            member = self._join(summary, own_replica(source), now_ns, settings)
            if self.order or not source.roster or len(self.members) >= source.roster:
                self.replicas[member.replica].begin(None)
            changed = [name for name in (*changed, member.replica) if name in self.replicas]
        replica = self.replicas[member.replica]
        member.note(summary, now_ns)
        if summary.texts:
            self.names.note(summary, drops)
        self.heard_ns, self.ended = now_ns, False
        hang_news = replica.take(summary, now_ns, drops)
        crowded = replica.aligner.holds_over(settings.max_waiting_bytes)
        if not replica.judge and (crowded or 0 < source.roster <= len(replica.sources)):
            replica.begin(self.previous)
        if is_new and source.roster == len(self.members):
            self.order, changed = self.order or MergeOrder(), list(self.replicas)
            for other in self.replicas.values():
                if not other.judge:
                    other.begin(self.previous)
        findings += self._advance(changed, now_ns, settings, drops)
        if crowded and replica.aligner.holds_over(settings.max_waiting_bytes):
            replica.aligner.stop_waiting()
            findings += self._advance(changed, now_ns, settings, drops)
        return findings + self._check_hang(member.replica, now_ns, settings) if hang_news else findings

    def tick(self, now_ns: int, settings: Settings, drops: Drops) -> list[Finding]:
        if self.ended:
            return []
        for replica in self.replicas.values():
            for source, queue in zip(replica.sources, replica.aligner.queues, strict=True):
                member = self.members[source.key]
                queue.ended = member.ended = member.ended or now_ns - member.heard_ns >= settings.forget_ns
            if not replica.judge and now_ns - replica.joined_ns >= settings.settle_ns:
                replica.begin(self.previous)
            replica.time_out(now_ns, settings)
        findings = self._advance(list(self.replicas), now_ns, settings, drops)
        for name, replica in list(self.replicas.items()):
            findings += self._check_hang(name, now_ns, settings) if replica.hangs.stalls else []
            self._remove_ended(name, settings)
        return findings

    def accept(self, finding_id: str, settings: Settings) -> list[Finding]:
        findings, parts = [], self.merger.part_ids(finding_id)
        for name, replica in self.replicas.items():
            if replica.hangs.finding and replica.hangs.finding.id == finding_id:
                findings += replica.hangs.close("accepted", self._roster(name))
            elif replica.judge:
                findings += self._describe(name, replica.judge.accept(parts, self._roster(name), settings))
        return findings

    def as_previous(self, gate: float) -> PreviousRun | None:
        model = judge.model if (replica := self.replicas.get("")) and (judge := replica.judge) else None
        return model.as_previous(gate) if isinstance(model, StepModel) else None

    def last_costs(self) -> ReplicaCosts | None:
        return next(filter(None, map(costs_of, self.replicas.values())), self.retired)

    def _steps_alone(self, summary: Summary, member: Member) -> bool:
        """Whether a source that names no replica turns out to be a replica of one."""
        if member.replica:
            return False
        replica, steps = self.replicas[""], summary.steps[0]
        if steps.series.by == "iterations":
            return not steps.figures[0, StepField.COMM] and not replica.has_incidents
        queue = replica.aligner.queues[replica.rows[summary.source.key]]
        return queue.skipped and not queue.delivered and not replica.keeps_step(steps)

    def _join(self, summary: Summary, name: str, now_ns: int, settings: Settings) -> Member:
        key, replica = summary.source.key, self.replicas.get(name)
        if self.order and key not in self.members:
            self.order.unordered = True  # more sources than were announced: these are live replicas
        if replica is None or replica.ended:
            # Its steps are numbered on from those of the replica that it replaces, so that ids stay apart.
            self.previous = self.as_previous(settings.gate) or self.previous
            for source in replica.sources if replica else ():
                del self.members[source.key]
            number = replica.aligner.number if replica else 0
            replica = self.replicas[name] = Replica(aligner=StepAligner(number=number))
        replica.join(summary.source, now_ns)
        member = self.members.setdefault(key, Member(name, summary.totals, summary.steps_by))
        member.replica = name
        return member

    def _leave(self, key: SourceKey) -> None:
        replica = self.replicas[name := self.members[key].replica]
        if len(replica.sources) > 1:
            replica.remove([replica.rows[key]])
        else:
            del self.replicas[name]
            if self.order:
                self.order.waiting.pop(name, None)

    def _dissolve(self, name: str, settings: Settings, drops: Drops) -> list[Finding]:
        """Its other sources join again with their next summaries."""
        findings = [] if self.replicas[name].ended else self._judge(name, None, settings, drops)
        self.retired = costs_of(self.replicas[name]) or self.retired
        for source in list(self.replicas[name].sources):
            self.members.pop(source.key)
        del self.replicas[name]
        if self.order:
            self.order.waiting.pop(name, None)
        return findings

    def _remove_ended(self, name: str, settings: Settings) -> None:
        """Those that the run has outlived for a while."""
        replica = self.replicas[name]
        rows = [
            row
            for row, source in enumerate(replica.sources)
            if (member := self.members[source.key]).ended
            and self.heard_ns - member.heard_ns >= settings.silent_ns
            and not (self.ended or replica.aligner.queues[row].waiting or replica.is_blamed(row))
        ]
        if len(rows) == len(replica.sources) and not replica.ended:
            return
        if len(rows) == len(replica.sources):
            self._dissolve(name, settings, {})
        elif rows:
            for row in rows:
                del self.members[replica.sources[row].key]
            replica.remove(rows)

    def _advance(self, names: list[str], now_ns: int, settings: Settings, drops: Drops) -> list[Finding]:
        findings, order = [], self.order
        ordered = order and (order.waiting or (len(self.replicas) > 1 and not order.unordered))
        for name in names:
            replica = self.replicas[name]
            if not replica.judge or not replica.aligner.is_ready():
                continue
            if order and ordered:
                for round in replica.rounds(now_ns, drops):
                    order.waiting.setdefault(name, []).append(round)
                continue
            replica.pass_healthy(roster := self._roster(name), now_ns, settings)
            for round in replica.rounds(now_ns, drops):
                findings += self._judge(name, round, settings, drops)
                replica.pass_healthy(roster, now_ns, settings)

        def awaited(name: str) -> bool:
            replica = self.replicas.get(name)
            if not order or order.unordered or not replica or replica.drained:
                return False
            return now_ns - replica.delivered_ns < settings.settle_ns

        for name, round in order.take(self.replicas, awaited) if order and ordered else ():
            findings += self._judge(name, round, settings, drops)
        return findings

    def _judge(self, name: str, round: Round | None, settings: Settings, drops: Drops) -> list[Finding]:
        """None ends the replica."""
        replica, roster = self.replicas[name], self._roster(name)
        if round is None:
            findings = replica.hangs.close("ended", roster)
            findings += self._describe(name, replica.end(roster, settings, drops))
            self.ended = all(other.ended for other in reversed(self.replicas.values()))
            return findings
        reports = replica.observe(round, roster, settings, drops)
        if replica.judge and isinstance(model := replica.judge.model, ServerModel) and model.wants_peers:
            compare_with_peers(replica, self.replicas.values(), self.retired)
        return self._describe(name, reports)

    def _check_hang(self, name: str, now_ns: int, settings: Settings) -> list[Finding]:
        replica = self.replicas[name]
        if replica.ended or not replica.judge:
            return []
        states = [self.members[source.key].state(now_ns, settings) for source in replica.sources]
        stalls = replica.hangs.stalls
        live = [
            row for row, state in enumerate(states) if state == "live" or (state == "ended" and row in stalls)
        ]
        gone = [
            row
            for row in set(range(len(states))).difference(live)
            if not self.members[replica.sources[row].key].stopped
        ]
        hung = Hung(
            live,
            sorted(gone),
            replica.step_ns,
            replica.next_step,
            lambda: replica.communicators(self.names.texts),
        )
        return replica.hangs.check(hung, self._roster(name), self._facts())

    def _describe(self, name: str, reports: list[Report]) -> list[Finding]:
        sources = self.replicas[name].sources
        merged = (self.merger.take(report, name, sources, len(self.replicas)) for report in reports)
        return [describe(report, self._facts()) for report in merged if report]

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

"""Follows one run through its summaries, and gives its entries for the history."""

from collections import Counter
from typing import Self

from jitterscope.daemon.history.entries import Attachment, Entry, RunEntry, RunSummary, run_key
from jitterscope.daemon.history.sampling import StepSample, count_steps
from jitterscope.events.source import Source, SourceKey
from jitterscope.processors.settings import SECOND, Settings
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import Summary
from jitterscope.processors.views import RunView

_LEAST_PAUSE_NS, _LONGEST_PAUSE_NS = 2 * SECOND, 600 * SECOND
_RESUMABLE_NS = 60 * SECOND
"""A run that is heard from later than this after its end is another run of the same name."""


class Member(Stored, array_like=True):
    source: Source
    steps: dict[str, int] = {}
    """By how they were found."""
    start_ns: int | None = None
    end_ns: int | None = None
    ended: bool = False
    place: int = 0
    """Where the host has the batch that gave its last summary, if the host says."""


class RunRecord(Stored, dict=True):
    """Times other than `received_ns` and the members' are on the recorder's clock."""

    received_ns: int
    began_ns: int
    members: dict[SourceKey, Member] = {}
    packed_sample: bytes = b""
    known_step_ns: int | None = None
    """For a run that began before there was a history."""
    heard_ns: int = 0
    published_ns: int = 0
    revision: int = 0
    ended: bool = False
    changed: bool = False
    sample_changed: bool = False

    def __post_init__(self) -> None:
        self._sample = StepSample.unpack(self.packed_sample) if self.packed_sample else StepSample()
        self._unended = sum(not member.ended for member in self.members.values())

    @classmethod
    def of_view(cls, job: str, view: RunView, received_ns: int, now_ns: int) -> Self:
        times_ns = [point.time_ns for point in view.history]
        members = [
            Member(
                Source(job, view.run, one.rank, one.host, one.gpu, one.group, one.model, view.world),
                {view.steps_by: view.steps},
                min(times_ns, default=None),
                max(times_ns, default=None),
                one.state == "ended",
            )
            for one in view.sources
        ]
        by_key = {member.source.key: member for member in members}
        ended = view.state == "ended"
        return cls(received_ns, now_ns, by_key, known_step_ns=view.step_ns, heard_ns=now_ns, ended=ended)

    def feed(self, summary: Summary, place: int, now_ns: int) -> list[Entry]:
        source = summary.source
        if (member := self.members.get(source.key)) is None:
            member = self.members[source.key] = Member(source, ended=True)
        self._unended += member.ended - summary.ended
        member.source, member.ended, member.place = source, summary.ended, place
        for part in filter(len, summary.steps):
            member.steps[part.series.by] = member.steps.get(part.series.by, 0) + count_steps(part)
            member.start_ns = part.start_ns.item(0) if member.start_ns is None else member.start_ns
            member.end_ns = part.end_ns.item(-1)
        self.sample_changed |= self._sample.add(summary)
        self.heard_ns, self.changed = now_ns, True
        was_ended, self.ended = self.ended, not self._unended and len(self.members) >= source.roster
        return self.publish(now_ns) if self.ended != was_ended or not self.revision else []

    def tick(self, now_ns: int, settings: Settings) -> list[Entry]:
        """A run's entries are renewed ever less often as it grows old."""
        patience_ns = settings.forget_ns if self._unended else settings.settle_ns
        if not self.ended and now_ns - self.heard_ns >= patience_ns:
            self.ended = True
            return self.publish(now_ns)
        pause_ns = min(max((now_ns - self.began_ns) // 2, _LEAST_PAUSE_NS), _LONGEST_PAUSE_NS)
        due = self.ended or now_ns - self.published_ns >= pause_ns
        return self.publish(now_ns) if self.changed and due else []

    def is_over(self, now_ns: int) -> bool:
        return self.ended and now_ns - self.published_ns >= _RESUMABLE_NS

    def pack(self) -> None:
        """Before it is saved."""
        self.packed_sample = self._sample.pack()

    def publish(self, now_ns: int) -> list[Entry]:
        self.revision += 1
        run = self._summary()
        entries: list[Entry] = [RunEntry(self.revision, run)]
        if self.sample_changed:
            sample = self._sample.pack()
            entries.insert(0, Attachment("samples", run_key(run), run.job, self.revision, self.ended, sample))
        self.published_ns, self.changed, self.sample_changed = now_ns, False, False
        return entries

    def _summary(self) -> RunSummary:
        members = [self.members[key] for key in sorted(self.members)]
        sources, steps = [member.source for member in members], Counter[str]()
        for member in members:
            steps |= Counter(member.steps)
        by = max(steps, key=lambda by: steps[by], default="")
        timed = next((member for member in members if member.start_ns is not None), members[0])
        return RunSummary(
            job=sources[0].job,
            run=sources[0].run,
            label=next(filter(None, (source.label for source in sources)), ""),
            state="ended" if self.ended else "live",
            received_ns=self.received_ns,
            start_ns=timed.start_ns,
            end_ns=timed.end_ns,
            ranks=max(len({source.rank for source in sources}), *(source.world for source in sources)),
            gpus=len(sources),
            hosts=len({source.host for source in sources} - {""}),
            steps_by=by,
            steps=steps[by],
            step_ns=self._sample.step_ns(by) or self.known_step_ns,
            kernels=self._sample.heaviest_kernels(by),
        )

"""Stage 2, with a record of what passes through it. It is as pure as the core, so a replay gives the same
entries, and its state is saved with the core's."""

import struct

import msgspec

from jitterscope.daemon.evidence.plan import plan_trace
from jitterscope.daemon.history.blame import Blamed, charge, uuid_of
from jitterscope.daemon.history.entries import Entry, FindingEntry
from jitterscope.daemon.history.runs import RunRecord
from jitterscope.events.errors import FutureVersionError, SchemaError
from jitterscope.events.records import Accept, Tick
from jitterscope.processors.clock import Clock
from jitterscope.processors.drops import DropReason
from jitterscope.processors.finding import Finding
from jitterscope.processors.stage2 import Stage2
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import Summary

VERSION = 1
"""Raise it, and read the old form, on any change to `_State` or to what it holds."""
_MAGIC = b"JSRC"
_TRAILER = struct.Struct("<QH4s")  # the size of our state, which comes before it; its version; the magic


class _JobBlame(Stored):
    blamed: Blamed = {}
    heard_ns: int = 0


class _State(Stored):
    runs: dict[tuple[str, str], RunRecord] = {}
    blame: dict[str, _JobBlame] = {}
    charged_ns: dict[str, int] = {}
    """By the id of each open finding."""
    received_ns: int = 0
    """Of the latest run. No two have the same."""
    clock: Clock = msgspec.field(default_factory=Clock)
    taken_in: bool = False
    """Whether all that stage 2 held before there was a recorder has been given as entries."""


def split(saved: bytes) -> tuple[bytes, bytes]:
    """The core's part and the recorder's, of what `Recorder.appended_to` gave. Release 0.1.0 had only the first."""
    size, version, magic = _TRAILER.unpack(saved[-_TRAILER.size :].rjust(_TRAILER.size))
    if magic != _MAGIC:
        return saved, b""
    if version > VERSION:
        raise FutureVersionError("the record of runs", version, VERSION)
    body = saved[: -_TRAILER.size]
    return body[:-size], body[-size:]


class Recorder(Stage2):
    place = 0
    """The host may set it before each summary, to where it has the batch that gave it."""

    def __init__(self, stage: Stage2, saved: bytes = b"") -> None:
        """Takes the place of `stage`. Raises SchemaError."""
        super().__init__(stage.settings, stage.state)
        try:
            self._own = msgspec.msgpack.decode(saved, type=_State) if saved else _State()
        except (ValueError, msgspec.DecodeError) as error:
            raise SchemaError(f"the record of runs is not what its version should hold: {error}") from None
        self._entries: list[Entry] = []

    def appended_to(self, core_state: bytes) -> bytes:
        for run in self._own.runs.values():
            run.pack()
        own = msgspec.msgpack.encode(self._own)
        return core_state + own + _TRAILER.pack(len(own), VERSION, _MAGIC)

    def take_entries(self) -> list[Entry]:
        """Call it after each record. They must be safe before a later state is."""
        entries, self._entries = self._entries, []
        return entries

    def blamed(self) -> dict[tuple[str, str, str], int]:
        """Lost GPU time by job, host and UUID. It only grows, until the job is forgotten."""
        return {(job, *place): ns for job, own in self._own.blame.items() for place, ns in own.blamed.items()}

    def feed(self, summary: Summary) -> list[Finding]:
        self.take_in()
        own, refused, source = self._own, self.skipped.get(DropReason.REFUSED), summary.source
        findings = super().feed(summary)
        if self.skipped.get(DropReason.REFUSED) == refused:
            if (run := own.runs.get((source.job, source.run))) is None:
                run = own.runs[source.job, source.run] = RunRecord(
                    self._next_received_ns(), own.clock.elapsed_ns
                )
            self._entries += run.feed(summary, self.place, own.clock.elapsed_ns)
        return self._record(findings)

    def tick(self, tick: Tick) -> list[Finding]:
        own = self._own
        own.clock.advance(tick)
        self.take_in()
        findings, now_ns = self._record(super().tick(tick)), own.clock.elapsed_ns
        for (job, name), run in list(own.runs.items()):
            self._entries += run.tick(now_ns, self.settings)
            if job in own.blame:
                own.blame[job].heard_ns = now_ns
            if run.is_over(now_ns):
                del own.runs[job, name]
        for job in [
            job for job, blame in own.blame.items() if now_ns - blame.heard_ns > self.settings.forget_ns
        ]:
            del own.blame[job]
        return findings

    def accept(self, accept: Accept) -> list[Finding]:
        self.take_in()
        return self._record(super().accept(accept))

    def take_in(self) -> None:
        """Gives entries for the findings and runs of a state that was saved with no recorder."""
        own, now_ns = self._own, self._own.clock.elapsed_ns
        if own.taken_in:
            return
        own.taken_in = True
        own.received_ns = self.state.clock.tick_ns or 0
        for finding in self.findings():
            self._entries.append(FindingEntry(finding))
            if finding.state == "open":
                own.charged_ns[finding.id] = finding.lost_gpu_ns
        for job in self.jobs(history=True):
            hosts = {uuid_of(source.gpu): source.host for view in job.runs for source in view.sources}
            blamed = {(hosts.get(uuid, ""), uuid): ns for uuid, ns in job.blamed_gpu_ns.items()}
            own.blame[job.job] = _JobBlame(blamed, now_ns)
            for view in job.runs:
                run = RunRecord.of_view(job.job, view, self._next_received_ns(), now_ns)
                own.runs[job.job, view.run] = run
                self._entries += run.publish(now_ns)

    def _next_received_ns(self) -> int:
        self._own.received_ns = max(self._own.clock.tick_ns or 0, self._own.received_ns + 1)
        return self._own.received_ns

    def _record(self, findings: list[Finding]) -> list[Finding]:
        own = self._own
        for finding in findings:
            run, charged_ns = own.runs.get((finding.job, finding.run)), own.charged_ns.pop(finding.id, None)
            if run and charged_ns is None:
                self._entries += plan_trace(finding, self.job(finding.job), run)
            if run and finding.ranks:
                blame = own.blame.setdefault(finding.job, _JobBlame(heard_ns=own.clock.elapsed_ns))
                sources = (member.source for member in run.members.values())
                charge(blame.blamed, finding, sources, max(finding.lost_gpu_ns - (charged_ns or 0), 0))
            if finding.state == "open":
                own.charged_ns[finding.id] = finding.lost_gpu_ns
            self._entries.append(FindingEntry(finding))
        return findings

"""Stage 2 judges: summaries in, findings out. Different jobs need not share one."""

import copy
from collections.abc import Mapping

import msgspec

from jitterscope.events.records import Accept, Tick
from jitterscope.events.source import Source
from jitterscope.processors.attribute.ledger import split
from jitterscope.processors.baseline.previous_run import PreviousRun
from jitterscope.processors.clock import Clock
from jitterscope.processors.drops import DropReason, Drops, count
from jitterscope.processors.finding import Finding
from jitterscope.processors.jobs.kernels import JobKernels
from jitterscope.processors.jobs.peers import ReplicaCosts
from jitterscope.processors.jobs.run import Run
from jitterscope.processors.jobs.run_view import run_view
from jitterscope.processors.settings import Settings
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import Summary
from jitterscope.processors.views import JobView

MOST_FINDINGS = 100
"""Of one job. Open ones are never forgotten."""
MOST_ENDED_RUNS = 8


class Job(Stored):
    """A job outlives its runs, for its findings and its last healthy run."""

    runs: dict[str, Run] = {}
    findings: dict[str, Finding] = {}
    previous: PreviousRun | None = None
    retired: ReplicaCosts | None = None
    kernels: JobKernels = msgspec.field(default_factory=JobKernels)
    lost_gpu_ns: dict[str, int] = {}
    blamed_gpu_ns: dict[str, int] = {}
    heard_ns: int = 0

    def remember(self, gate: float) -> None:
        """What its last healthy run was like. One that crashed may not have ended yet when the next one starts."""
        runs = list(reversed(self.runs.values()))
        self.previous = next(filter(None, (run.as_previous(gate) for run in runs)), self.previous)
        self.retired = copy.deepcopy(next(filter(None, (run.last_costs() for run in runs)), self.retired))


class Stage2State(Stored):
    jobs: dict[str, Job] = {}
    skipped: Drops = {}
    clock: Clock = msgspec.field(default_factory=Clock)


class Stage2:
    def __init__(self, settings: Settings, state: Stage2State | None = None) -> None:
        self.settings, self.state = settings, state or Stage2State()

    @property
    def skipped(self) -> Mapping[str, int]:
        return self.state.skipped

    def refusal(self, source: Source) -> str | None:
        """Why the source's summaries would be refused, if they would. A run is taken whole or not at all."""
        jobs, settings = self.state.jobs, self.settings
        job = jobs.get(source.job)
        run = job.runs.get(source.run) if job else None
        is_live = run is not None and not run.ended
        if run and is_live and (source.key in run.members or _expected(run)):
            return None
        if (
            job is None
            and len(jobs) >= settings.max_jobs
            and sum(map(_is_live, jobs.values())) >= settings.max_jobs
        ):
            return f"the limit of {settings.max_jobs} jobs is reached"
        needed = 1 if is_live else max(source.roster or source.world, 1)
        live = [other for one in jobs.values() for other in one.runs.values() if not other.ended]
        excess = needed + sum(len(other.members) + _expected(other) for other in live) - settings.max_sources
        if excess > 0 and excess > sum(member.ended for other in live for member in other.members.values()):
            return f"the limit of {settings.max_sources} sources leaves no room for {needed} more"
        return None

    def feed(self, summary: Summary) -> list[Finding]:
        """Returns the findings that changed, as `tick` and `accept` do."""
        state, source, now_ns = self.state, summary.source, self.state.clock.elapsed_ns
        if self.refusal(source):
            count(state.skipped, DropReason.REFUSED)
            return []
        job = state.jobs.get(source.job) or self._new_job(source.job)
        run = job.runs.get(source.run)
        if not (run and source.key in run.members):
            self._forget_ended_runs(but=run)
        if run is None:
            job.remember(self.settings.gate)
            for name in [name for name, old in job.runs.items() if old.ended][:-MOST_ENDED_RUNS]:
                del job.runs[name]
            run = job.runs[source.run] = Run(job.previous, job.retired)
        job.heard_ns = now_ns
        if summary.kernels:
            job.kernels.add(summary.kernels, len(run.members))
        findings = run.feed(summary, now_ns, self.settings, state.skipped)
        return self._keep(job, findings) if findings else findings

    def tick(self, tick: Tick) -> list[Finding]:
        self.state.clock.advance(tick)
        now_ns, findings = self.state.clock.elapsed_ns, []
        for job in self.state.jobs.values():
            for name, run in list(job.runs.items()):
                findings += self._keep(job, run.tick(now_ns, self.settings, self.state.skipped))
                if run.ended and now_ns - run.heard_ns >= self.settings.forget_ns:
                    self._forget_run(job, name)
        return findings

    def accept(self, accept: Accept) -> list[Finding]:
        job = self.state.jobs.get(accept.job)
        finding = job.findings.get(accept.finding) if job else None
        if job is None or finding is None or finding.run not in job.runs:
            return []
        return self._keep(job, job.runs[finding.run].accept(finding.id, self.settings))

    def findings(self) -> list[Finding]:
        found = (finding for job in self.state.jobs.values() for finding in job.findings.values())
        return sorted(found, key=lambda finding: (finding.job, finding.detected_ns, finding.id))

    def jobs(self, history: bool = False) -> list[JobView]:
        return [view for name in sorted(self.state.jobs) if (view := self.job(name, history))]

    def job(self, name: str, history: bool = False) -> JobView | None:
        """None if it is unknown, or its last run ended long ago."""
        job = self.state.jobs.get(name)
        if job is None or not job.runs:
            return None
        runs = [
            run_view(run, self.state.clock.elapsed_ns, self.settings, history) for run in job.runs.values()
        ]
        still_open = sum(finding.state == "open" for finding in job.findings.values())
        return JobView(
            name, runs, job.kernels.views(), dict(job.lost_gpu_ns), dict(job.blamed_gpu_ns), still_open
        )

    def _new_job(self, name: str) -> Job:
        """Ended jobs make room for it, the oldest first."""
        jobs = self.state.jobs
        while len(jobs) >= self.settings.max_jobs:
            ended = (known for known, job in jobs.items() if not _is_live(job))
            del jobs[min(ended, key=lambda known: jobs[known].heard_ns)]
            count(self.state.skipped, DropReason.FORGOTTEN_JOBS)
        return jobs.setdefault(name, Job())

    def _forget_ended_runs(self, but: Run | None) -> None:
        """The oldest first, until there is room for one more source."""
        runs = [(run, job, name) for job in self.state.jobs.values() for name, run in job.runs.items()]
        excess = sum(len(run.members) for run, _, _ in runs) + 1 - self.settings.max_sources
        for run, job, name in sorted(runs, key=lambda entry: entry[0].heard_ns) if excess > 0 else ():
            if excess > 0 and run.ended and run is not but:
                excess -= len(run.members)
                self._forget_run(job, name)

    def _forget_run(self, job: Job, name: str) -> None:
        """The job keeps its findings, and what its next run is compared with."""
        job.remember(self.settings.gate)
        del job.runs[name]
        if not job.runs:
            job.kernels, job.lost_gpu_ns, job.blamed_gpu_ns = JobKernels(), {}, {}

    def _keep(self, job: Job, findings: list[Finding]) -> list[Finding]:
        for finding in findings:
            old = job.findings.get(finding.id)
            more_ns = max(finding.lost_gpu_ns - (old.lost_gpu_ns if old else 0), 0)
            grown = {
                cause: max(ns - (old.ledger.get(cause, 0) if old else 0), 0)
                for cause, ns in finding.ledger.items()
            }
            for cause, ns in split(more_ns, grown).items():
                count(job.lost_gpu_ns, cause, ns)
            for gpu in finding.gpus:
                count(job.blamed_gpu_ns, gpu, more_ns // len(finding.gpus))
            job.findings[finding.id] = finding
        if len(job.findings) > MOST_FINDINGS:
            closed = [known.id for known in job.findings.values() if known.state != "open"]
            for finding_id in closed[: len(job.findings) - MOST_FINDINGS]:
                del job.findings[finding_id]
                count(self.state.skipped, DropReason.FORGOTTEN_FINDINGS)
        return findings


def _is_live(job: Job) -> bool:
    return not all(run.ended for run in job.runs.values())


def _expected(run: Run) -> int:
    """How many more sources the run has declared and still waits for. Their room is reserved."""
    waiting = (
        replica.sources[0] for replica in run.replicas.values() if replica.sources and not replica.judge
    )
    source = next(waiting, None)
    return max((source.roster or source.world) - len(run.members), 0) if source else 0

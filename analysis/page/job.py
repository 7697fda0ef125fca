"""The live page of one job."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from jitterscope.analysis.page import cards
from jitterscope.analysis.page import run as parts
from jitterscope.analysis.page.content import Block, Card, Command, Heading, Link, Links, Note, Table, address
from jitterscope.analysis.page.status import hang_of, status
from jitterscope.events.text import dated, printable
from jitterscope.processors.finding import Finding
from jitterscope.processors.views import JobView, RunView


class Job(NamedTuple):
    name: str
    view: JobView | None
    """None once the core has forgotten it."""
    findings: list[Finding]
    stored_runs: set[str]
    kernels_by_run: Mapping[str, Table]


def blocks(job: Job, run: str | None, chosen: str | None) -> list[Block]:
    """One run of the job: that of the `chosen` finding, the one named, or the one that most needs a look."""
    asked = next((one for one in job.findings if one.id == chosen), None)
    name, runs = asked.run if asked else run, job.view.runs if job.view else []
    shown = next((one for one in runs if one.run == name), None) if name else foremost(runs, job.findings)
    heading, *rest = _run(job, shown, asked) if shown else _forgotten_run(job, name, asked)
    top = [heading]
    if any(one is not shown for one in runs):
        top.append(Links([_run_link(job, one, one is shown) for one in runs]))
    if chosen and not asked:
        top.append(Card("missing", "warn", [], "There is no such finding of this job."))
    return top + rest


def foremost(runs: list[RunView], findings: list[Finding]) -> RunView | None:
    troubled = {finding.run for finding in findings if finding.state == "open"}
    return max(reversed(runs), key=lambda run: (run.run in troubled, run.state != "ended"), default=None)


def card(finding: Finding) -> Card:
    accept = Command("Or in a terminal:", f"jitterscope findings accept {finding.id} --from")
    links = [
        Link(address(job=finding.job, finding=finding.id), "Link to this finding"),
        Link(f"api/v1/findings/{finding.id}/trace", "Trace of its onset, for Perfetto"),
    ]
    return replace(cards.of_finding(finding), links=links, accept=accept if finding.state == "open" else None)


def _run(job: Job, run: RunView, asked: Finding | None) -> list[Block]:
    own = [one for one in job.findings if one.run == run.run]
    current = [*cards.current(own), *filter(None, [hang_of(run, own)])]
    leading = [one for one in own if one in current or one is asked]
    others, kind = [one for one in job.findings if one.run != run.run], parts.of_kind(run)
    return [
        _heading(job.name, run, own),
        *_cards(leading, asked, unfold=True),
        *parts.unjudged(run),
        *kind.charts(run, own),
        *_cards([one for one in own if one not in leading]),
        *kind.tables(run, current),
        *_kernels(job, run),
        *[Note("Findings of the job's other runs:")] * bool(others),
        *_cards(others),
    ]


def _forgotten_run(job: Job, run: str | None, asked: Finding | None) -> list[Block]:
    own, title = [one for one in job.findings if run in (None, one.run)], printable(job.name)
    if not (own or (run in job.stored_runs if run else job.stored_runs)):
        return [Heading(title, f"There is no such {'run' if job.view or job.stored_runs else 'job'}.")]
    about = f"{f'Run {printable(run)}' if run else 'The job'} has ended, and its charts are no longer kept."
    return [Heading(title, about), *_cards(own, asked), *filter(None, [job.kernels_by_run.get(run or "")])]


def _heading(job: str, run: RunView, findings: list[Finding]) -> Heading:
    simulated, kind = all(source.model == "simulated" for source in run.sources), parts.of_kind(run)
    state = "hung" if run.kind != "server" and hang_of(run, findings) else run.state
    name = f"{'Simulated run' if simulated else 'Run'} {run.run}" + f" ({run.label})" * bool(run.label)
    ends_ns = [point.time_ns for point in run.history[-1:]]
    ends_ns += [point.time_ns for replica in run.replicas for point in replica.history[-1:]]
    last = dated(max(ends_ns, default=0))
    subtitle = f"{printable(name)}, {state}. {kind.extent(run)}" + f" The last ended at {last}." * bool(last)
    return Heading(printable(job), subtitle, [*kind.tiles(run, findings), *parts.findings_tiles(findings)])


def _cards(findings: list[Finding], chosen: Finding | None = None, *, unfold: bool = False) -> list[Card]:
    """The chosen one first, then the open ones, then the newest."""
    ordered = sorted(findings, key=lambda one: (one is not chosen, one.state != "open", -one.detected_ns))
    return [
        replace(card(one), chosen=one is chosen, unfolded=one is chosen or (unfold and at == 0))
        for at, one in enumerate(ordered)
    ]


def _kernels(job: Job, run: RunView) -> list[Block]:
    if table := job.kernels_by_run.get(run.run):
        return [table]
    assert job.view is not None
    several = len(job.stored_runs | {one.run for one in job.view.runs}) > 1
    return parts.kernels_table(job.view.kernels, "of all the job's runs together" if several else "")


def _run_link(job: Job, run: RunView, current: bool) -> Link:
    _, tone, text = status(run, [one for one in job.findings if one.run == run.run])
    return Link(address(job=job.name, run=run.run), printable(run.run), text, tone, current)

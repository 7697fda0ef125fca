"""The live page of one job."""

from msgspec.structs import replace

from jitterscope.analysis.page import cards
from jitterscope.analysis.page import run as parts
from jitterscope.analysis.page.content import Block, Card, Command, Heading, Link, Links, Note, address
from jitterscope.analysis.page.status import hang_of, status
from jitterscope.analysis.text import counted
from jitterscope.events.text import printable
from jitterscope.processors.finding import Finding
from jitterscope.processors.views import JobView, RunView


def blocks(
    job: str, view: JobView | None, findings: list[Finding], run: str | None, chosen: str | None
) -> list[Block]:
    """One run of the job: that of the `chosen` finding, the one named, or the one that most needs a look."""
    asked = next((one for one in findings if one.id == chosen), None)
    missing = [Card("", "warn", [], "There is no such finding of this job.")] * bool(chosen and not asked)
    name = asked.run if asked else run
    runs = view.runs if view else []
    shown = next((one for one in runs if one.run == name), None) if name else foremost(runs, findings)
    links = [_run_link(job, one, findings, one is shown) for one in runs]
    choice = [Links(links)] * (len(runs) > (shown is not None))
    if view is None or shown is None:
        own = [one for one in findings if name in (None, one.run)]
        what = f"Run {printable(name)}" if name else "The job"
        about = (
            f"{what} has ended, and only its findings are kept."
            if own
            else f"There is no such {'run' if view or findings else 'job'}."
        )
        return [Heading(printable(job), about), *choice, *missing, *finding_cards(own, asked)]

    own = [one for one in findings if one.run == shown.run]
    current = [one for one in own if one.state in ("open", "ended") or one is hang_of(shown, own)]
    leading = [one for one in own if one in current or one is asked]
    others = [one for one in findings if one.run != shown.run]
    return [
        _heading(job, shown, own),
        *choice,
        *missing,
        *finding_cards(leading, asked, unfold=True),
        *parts.unjudged(shown),
        *parts.charts(shown, own),
        *finding_cards([one for one in own if one not in leading]),
        *parts.breakdown(shown),
        *parts.ranks_table(shown, current),
        *parts.kernels_table(view.kernels, "of all the job's runs"),
        *[Note(f"Other runs of this job have {counted(len(others), 'finding')}:")] * bool(others),
        *finding_cards(others),
    ]


def foremost(runs: list[RunView], findings: list[Finding]) -> RunView | None:
    troubled = {finding.run for finding in findings if finding.state == "open"}
    return max(reversed(runs), key=lambda run: (run.run in troubled, run.state != "ended"), default=None)


def finding_cards(
    findings: list[Finding], chosen: Finding | None = None, *, unfold: bool = False
) -> list[Card]:
    """The chosen one first, then the open ones, then the newest."""
    ordered = sorted(findings, key=lambda one: (one is not chosen, one.state != "open", -one.detected_ns))
    return [
        replace(card(one), chosen=one is chosen, unfolded=one is chosen or (unfold and at == 0))
        for at, one in enumerate(ordered)
    ]


def card(finding: Finding) -> Card:
    accept = Command("Or in a terminal:", f"jitterscope findings accept {finding.id} --from")
    return replace(
        cards.of_finding(finding),
        links=[Link(address(job=finding.job, finding=finding.id), "Link to this finding")],
        accept=accept if finding.state == "open" else None,
    )


def _heading(job: str, run: RunView, findings: list[Finding]) -> Heading:
    simulated = all(source.model == "simulated" for source in run.sources)
    last = cards.dated(run.history[-1].time_ns) if run.history else ""
    state = "hung" if hang_of(run, findings) else run.state
    subtitle = f"{'Simulated run' if simulated else 'Run'} {printable(run.run)}, {state}. {parts.extent(run)}"
    tiles = [parts.step_tile(run, findings), parts.ranks_tile(run), parts.findings_tile(findings)]
    subtitle += f" The last ended at {last}." * bool(last)
    return Heading(printable(job), subtitle, tiles + parts.lost_tiles(findings))


def _run_link(job: str, run: RunView, findings: list[Finding], current: bool) -> Link:
    _, tone, text = status(run, [one for one in findings if one.run == run.run])
    return Link(address(job=job, run=run.run), printable(run.run), text, tone, current)

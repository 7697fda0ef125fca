"""The page of one job, live or recorded."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from jitterscope.analysis.analyze import Analysis, KernelFigures
from jitterscope.analysis.page import timeline
from jitterscope.analysis.page.content import Card, Content, Tile, facts, shares
from jitterscope.analysis.text import Table, counted
from jitterscope.analysis.wording import LEAST_SHARE, all_clear, in_full, left_out, most_steps
from jitterscope.events.text import duration, listed, printable, short_name
from jitterscope.processors.finding import Finding
from jitterscope.processors.measure.names import OTHER
from jitterscope.processors.views import KernelView, RunView

_MOST_KERNELS = 25


def of_analysis(analysis: Analysis) -> Content:
    view = analysis.view
    content = of_run(view.job, view.runs[0], analysis.findings, analysis.kernels)
    # Every finding in a recording is over, and is still what the reader came for.
    cards = [card(one, leads=True) for one in sorted(analysis.findings, key=lambda f: -f.lost_ns)]
    steps = most_steps(analysis)
    typical = duration(steps.p50_ns) if steps.p50_ns and steps.by != "windows" else "-"
    return replace(
        content,
        subtitle=f"{counted(sum(source.kernels for source in analysis.sources), 'kernel')}. {content.subtitle}",
        tiles=[Tile("Typical step", typical, f"bottleneck: {analysis.bottleneck}"), *content.tiles[1:]],
        cards=cards or [Card("", "calm", [], all_clear(analysis))],
        breakdown=shares(analysis.breakdown),
        notes=content.notes + [left_out(analysis)] * bool(analysis.skipped),
    )


def of_run(
    job: str, run: RunView, findings: list[Finding], kernels: Sequence[KernelView | KernelFigures]
) -> Content:
    breakdown: Counter[str] = Counter()
    for source in run.sources:
        breakdown.update(source.breakdown)
    charted = run.history and run.steps_by != "windows"
    return Content(
        title=printable(job),
        subtitle=_steps(run),
        tiles=_tiles(run, findings),
        cards=cards(findings, run.run),
        timelines=[timeline.of_run(run, findings)] if charted else [],
        breakdown=shares(breakdown) if breakdown.total() else [],
        tables=[_kernels(kernels)] if kernels else [],
        notes=[] if charted else ["There are no charts, as no whole step has been seen."],
    )


def cards(findings: list[Finding], run: str | None = None) -> list[Card]:
    """Those that are open lead, and so do those that `run` ended with."""
    return [
        card(one, leads=one.state == "open" or (one.state, one.run) == ("ended", run))
        for one in sorted(findings, key=lambda one: (one.state != "open", -one.detected_ns))
    ]


def card(finding: Finding, *, leads: bool) -> Card:
    return Card(
        id=finding.id,
        tone="bad" if leads else "calm",
        badges=[finding.state, finding.kind, *[finding.cause] * (finding.kind != "hang")],
        summary=printable(finding.summary),
        advice=finding.advice,
        ledger_title=f"Ledger of {duration(finding.lost_ns)} lost",
        ledger=shares(finding.ledger, LEAST_SHARE),
        evidence=[("GPU", printable(listed(finding.gpus)))] * bool(finding.gpus) + facts(finding.evidence),
        command=f"jitterscope findings accept {finding.id}" if finding.state == "open" else "",
    )


def _steps(run: RunView) -> str:
    if run.steps_by == "windows":
        return "No steps were found, so it is judged by windows of time."
    how = "marked by the job" if run.steps_by == "marks" else "found from the kernel sequence"
    return f"{counted(run.steps, 'step')}, {how}."


def _tiles(run: RunView, findings: list[Finding]) -> list[Tile]:
    still_open = sum(finding.state == "open" for finding in findings)
    change, percent = "paced" if run.paced else "", 0
    if run.step_ns and run.baseline_ns and not run.paced:
        percent = round(100 * (run.step_ns / run.baseline_ns - 1))
        change = f"{percent:+}% on {duration(run.baseline_ns)}"
    ranks = len({source.rank for source in run.sources})
    hosts = len({source.host for source in run.sources} - {""})
    silent = sum(source.state == "silent" for source in run.sources)
    lost_ns = sum(finding.lost_gpu_ns for finding in findings)
    return [
        Tile(
            "Step time", duration(run.step_ns) if run.step_ns else "-", change, still_open > 0 and percent > 0
        ),
        Tile(
            "Ranks",
            f"{ranks:,} of {run.world:,}" if ranks < run.world else f"{ranks:,}",
            f"{silent:,} silent" if silent else f"on {counted(hosts, 'host')}" * bool(hosts),
            bad=bool(silent),
        ),
        Tile("Findings", f"{len(findings)}", f"{still_open} open" * bool(still_open), bad=bool(still_open)),
        Tile("GPU time lost", duration(lost_ns) if lost_ns else "none", "in this run"),
    ]


def _kernels(kernels: Sequence[KernelView | KernelFigures]) -> Table:
    total = max(sum(kernel.total_ns for kernel in kernels), 1)
    shown = sorted(kernels, key=lambda kernel: kernel.name == OTHER)[:_MOST_KERNELS]
    rows = [
        [short_name(kernel.name), f"{kernel.total_ns / total:.1%}", f"{kernel.count:,}"]
        + (
            [duration(kernel.p50_ns), duration(kernel.p99_ns), f"{kernel.variability:.1%}"]
            if kernel.p99_ns and kernel.name != OTHER
            else ["-"] * 3
        )
        for kernel in shown
    ]
    columns = ["kernel", "share", "calls", "p50", "p99", "variability"]
    return Table("Heaviest kernels", columns, rows, [in_full(kernel.name) for kernel in shown])

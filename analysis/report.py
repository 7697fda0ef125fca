"""The terminal report of `analyze`: the answer, then where the time goes, then the heaviest kernels."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from jitterscope.analysis.analyze import Analysis, SourceFigures
from jitterscope.analysis.server_tables import replicas_table, sizes_table
from jitterscope.analysis.terminal import details, section, table
from jitterscope.analysis.text import counted, fractions
from jitterscope.analysis.waited_for import oddness
from jitterscope.analysis.wording import (
    all_clear,
    breakdown_tables,
    evidence_rows,
    ledger_line,
    most_steps,
    skipped_line,
)
from jitterscope.events.text import duration, printable, short_names
from jitterscope.processors.finding import Finding
from jitterscope.processors.measure.totals import PARTS
from jitterscope.processors.thresholds import THRESHOLDS

_MOST_KERNELS, _MOST_SOURCES, _BAR = 10, 16, 30


def report(analysis: Analysis) -> RenderableType:
    parts: list[RenderableType] = []
    for finding in sorted(analysis.findings, key=lambda finding: -finding.lost_ns):
        parts += [Text(finding.summary, "bold red"), details(_finding_rows(finding))]
    if not parts:
        parts = [Text(all_clear(analysis), "bold"), ""]
    parts += [Text("Where the time goes", "bold"), Text(_scope(analysis)), _breakdown(analysis), ""]
    parts += [details([(one.part, one.figures), ("try", one.advice)]) for one in analysis.bottlenecks]
    run = analysis.view.runs[0]
    if run.replicas:
        parts += [*section(replicas_table(run)), *section(sizes_table(run), left=2)]
    elif len(analysis.sources) > 1:
        parts += [_sources(analysis), ""]
    for content, left in breakdown_tables(analysis):
        parts += section(content, left)
    parts += [Text("Heaviest kernels", "bold"), _kernels(analysis)]
    if analysis.skipped:
        parts += ["", Text(skipped_line(analysis.skipped), "yellow")]
    return Group(*parts)


def _finding_rows(finding: Finding) -> list[tuple[str, str]]:
    return [
        ("next", finding.advice),
        ("finding", f"{finding.kind}, {finding.state}, id {finding.id}"),
        ("lost", f"{duration(finding.lost_ns)}: {ledger_line(finding.ledger)}"),
        *([("GPU", ", ".join(finding.gpus))] if finding.gpus else []),
        *evidence_rows(finding.evidence),
    ]


def _scope(analysis: Analysis) -> str:
    run, sources = analysis.view.runs[0], analysis.sources
    ranks = len({source.rank for source in sources})
    seen = f"{ranks} of {run.world} ranks" if ranks < run.world else counted(ranks, "rank")
    steps = most_steps(analysis)
    if steps.by == "windows":
        cut = "no steps found, so judged by windows of time"
    elif steps.by == "iterations" and not run.replicas:
        cut = "an inference server, with no whole iteration"
    elif steps.by == "iterations":
        iterations = counted(sum(replica.iterations for replica in run.replicas), "iteration")
        cut = f"an inference server of {counted(len(run.replicas), 'replica')} and {iterations}"
        cut += "" if run.unjudged else ", judged at equal work"
    elif steps.p50_ns is None:
        cut = "no whole step"
    else:
        found = f"{counted(steps.count, 'step')} found from the kernel sequence"
        cut = counted(steps.count, "marked step") if steps.by == "marks" else found
        cut += f", typically {duration(steps.p50_ns)}"
    kernels = counted(sum(source.kernels for source in sources), "kernel")
    return f"{printable(analysis.view.job)}: {seen}, {kernels}, {cut}."


def _breakdown(analysis: Analysis) -> Table:
    run, rows = analysis.view.runs[0], list[list[str | Text]]()
    for part, share in fractions(analysis.breakdown).items():
        worst = part == analysis.bottleneck and not (part == "idle" and (run.paced or run.replicas))
        bar = Text("█" * round(_BAR * share), "yellow" if worst else "cyan")
        name = Text(f"{part} (bottleneck)", "bold") if worst else part
        rows.append([name, bar, f"{share:.1%}", duration(analysis.breakdown[part])])
    return table([""] * 4, rows, left=2)


def _sources(analysis: Analysis) -> Table:
    blamed = {rank for finding in analysis.findings for rank in finding.ranks}
    views = analysis.view.runs[0].sources
    lag = dict(zip(((one.rank, one.host, one.gpu) for one in views), oddness(views).tolist(), strict=True))

    def odd_first(source: SourceFigures) -> tuple[bool, float, int]:
        own = lag.get((source.rank, source.host, source.gpu), 0)
        return source.rank not in blamed, -own * (own > THRESHOLDS.least_change), source.rank

    sources = sorted(analysis.sources, key=odd_first)[:_MOST_SOURCES]
    several = len({source.rank for source in sources}) < len(sources)
    rows = [
        [
            f"{one.rank} GPU {one.gpu}" if several else str(one.rank),
            duration(one.steps.p50_ns) if one.steps.p50_ns and one.steps.by != "windows" else "-",
            *(f"{fractions(one.breakdown)[part]:.0%}" for part in PARTS),
        ]
        for one in sources
    ]
    styles = ["red" if one.rank in blamed else "" for one in sources]
    shown = table(["rank", "step", *PARTS], rows, styles=styles)
    if len(analysis.sources) > len(sources):
        shown.caption = f"{len(sources)} of {len(analysis.sources)}; the odd ones first"
        shown.caption_justify = "left"
    return shown


def _kernels(analysis: Analysis) -> Table:
    total = max(sum(kernel.total_ns for kernel in analysis.kernels), 1)
    kernels, rows = analysis.kernels[:_MOST_KERNELS], []
    for one, name in zip(kernels, short_names([kernel.name for kernel in kernels]), strict=True):
        in_all = f"{one.total_ns / total:.1%}", duration(one.total_ns), f"{one.count:,}"
        rows.append([name, *in_all, duration(one.p50_ns), duration(one.p99_ns)])
    return table(["name", "share", "total", "calls", "p50", "p99"], rows)

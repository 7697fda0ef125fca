"""The parts of a run's page, which the live page and the report of `analyze` share."""

from collections import Counter
from collections.abc import Sequence

from jitterscope.analysis.analyze import KernelFigures
from jitterscope.analysis.page import steps
from jitterscope.analysis.page.content import Block, Card, Note, Row, Shares, Table, Tile, shares
from jitterscope.analysis.page.status import hang_of
from jitterscope.analysis.text import counted, place
from jitterscope.analysis.wording import in_full
from jitterscope.events.text import duration, printable, short_name
from jitterscope.processors.finding import Finding
from jitterscope.processors.measure.names import OTHER
from jitterscope.processors.views import KernelView, RunView, SourceView

_MOST_KERNELS, _MOST_RANKS = 25, 8


def extent(run: RunView) -> str:
    if run.steps_by == "windows":
        return "No steps were found, so it is judged by windows of time."
    how = "marked by the job" if run.steps_by == "marks" else "found from the kernel sequence"
    return f"{counted(run.steps, 'step')}, {how}."


def step_tile(run: RunView, findings: list[Finding]) -> Tile:
    if hang := hang_of(run, findings):
        return Tile("Step time", "hung", f"for over {duration(hang.lost_ns)}", "bad")
    if not run.step_ns:
        return Tile("Step time", "-")
    current = [finding for finding in findings if finding.state in ("open", "ended")]
    jitter = sum(finding.slowdown for finding in current if finding.kind == "jitter")
    if run.paced:
        note = "paced" + f"; GPU time {max((one.slowdown for one in current), default=0):+.0%}" * bool(
            current
        )
    elif jitter and all(finding.kind == "jitter" for finding in current):
        note = f"median; jitter adds {jitter:.0%}"
    elif run.baseline_ns and not run.unjudged:
        note = f"{round(100 * (run.step_ns / run.baseline_ns - 1)):+}% on {duration(run.baseline_ns)}"
    else:
        note = ""
    slow = any(finding.state == "open" for finding in current)
    return Tile("Step time", duration(run.step_ns), note, "bad" if slow else "")


def ranks_tile(run: RunView) -> Tile:
    ranks = len({source.rank for source in run.sources})
    hosts = len({source.host for source in run.sources} - {""})
    silent = sum(source.state == "silent" for source in run.sources)
    return Tile(
        "Ranks",
        f"{ranks:,} of {run.world:,}" if ranks < run.world else f"{ranks:,}",
        f"{silent:,} silent" if silent else f"on {counted(hosts, 'host')}" * bool(hosts),
        "warn" if silent else "",
    )


def findings_tile(findings: list[Finding]) -> Tile:
    still_open = sum(finding.state == "open" for finding in findings)
    note = f"{still_open:,} open" * bool(still_open)
    return Tile("Findings", f"{len(findings):,}", note, "bad" if still_open else "")


def lost_tiles(findings: list[Finding]) -> list[Tile]:
    """With no finding there is none, as "no time lost" would be false of a GPU that has always idled."""
    lost_ns = sum(finding.lost_gpu_ns for finding in findings)
    return [Tile("GPU time lost", duration(lost_ns), "to these findings")] * bool(lost_ns)


def unjudged(run: RunView) -> list[Block]:
    if not run.unjudged:
        return []
    sentence = (
        f"This run {'was not' if run.state == 'ended' else 'is not being'} judged: {printable(run.unjudged)}."
    )
    return [Card("unjudged", "warn", ["not judged"], sentence)]


def charts(run: RunView, findings: list[Finding], *, recorded: bool = False) -> list[Block]:
    if run.history and run.steps_by != "windows":
        return [steps.of_run(run, findings, recorded=recorded)]
    return [Note("There is no chart of step times, as no whole step has been seen.")]


def breakdown(run: RunView) -> list[Block]:
    parts: Counter[str] = Counter()
    for source in run.sources:
        parts.update(source.breakdown)
    return [time_shares(parts)] if parts.total() else []


def time_shares(parts: dict[str, int]) -> Shares:
    return Shares("Where the GPUs' time goes", shares(parts), half=True)


def odd_first(sources: Sequence[SourceView], findings: list[Finding]) -> list[SourceView]:
    """The blamed, the silent, and then those that wait least for the others."""
    blamed = {rank for finding in findings for rank in finding.ranks}
    return sorted(
        sources,
        key=lambda one: (one.rank not in blamed, one.state != "silent", _share(one, "comm"), one.rank),
    )


def ranks_table(run: RunView, findings: list[Finding]) -> list[Block]:
    """`findings` are those whose ranks are to blame now."""
    if len(run.sources) < 2:
        return []
    blamed, parts = {rank for finding in findings for rank in finding.ranks}, list(run.sources[0].breakdown)
    rows = [
        Row(
            [
                f"{source.rank}" + f" ({printable(source.reason) or 'silent'})" * (source.state == "silent"),
                printable(place(source.host, source.gpu if len(source.gpu) < 16 else "")),
                duration(source.own_ns) if source.own_ns and not run.paced else "-",
                *(f"{_share(source, part):.0%}" for part in parts),
            ],
            tone="bad" if source.rank in blamed else "warn" if source.state == "silent" else "",
        )
        for source in odd_first(run.sources, findings)[:_MOST_RANKS]
    ]
    cut = f"{len(rows)} of {len(run.sources):,}: " * (len(rows) < len(run.sources))
    note = f"{cut}the blamed and silent first, then those that wait least"
    return [Table("Ranks", ["rank", "place", "own time", *parts], rows, note, left=2, half=True)]


def _share(source: SourceView, part: str) -> float:
    return source.breakdown.get(part, 0) / max(sum(source.breakdown.values()), 1)


def kernels_table(kernels: Sequence[KernelView | KernelFigures], note: str = "") -> list[Block]:
    total = max(sum(kernel.total_ns for kernel in kernels), 1)
    rows = [
        Row(
            [short_name(kernel.name), f"{kernel.total_ns / total:.1%}", f"{kernel.count:,}"]
            + (
                [duration(kernel.p50_ns), duration(kernel.p99_ns), f"{kernel.variability:.1%}"]
                if kernel.p99_ns and kernel.name != OTHER
                else ["-"] * 3
            ),
            whole=in_full(kernel.name) * (kernel.name != OTHER),
        )
        for kernel in sorted(kernels, key=lambda kernel: kernel.name == OTHER)[:_MOST_KERNELS]
    ]
    columns = ["kernel", "share", "calls", "p50", "p99", "variability"]
    return [Table("Heaviest kernels", columns, rows, note)] if rows else []

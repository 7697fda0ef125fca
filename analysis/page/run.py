"""The parts of a run's page, which the live page and the report of `analyze` share."""

from collections.abc import Sequence
from typing import Protocol

from jitterscope.analysis.analyze import KernelFigures
from jitterscope.analysis.page import server, training
from jitterscope.analysis.page.content import Block, Card, Row, Table, Tile
from jitterscope.analysis.wording import in_full
from jitterscope.events.text import duration, printable, short_names
from jitterscope.processors.finding import Finding
from jitterscope.processors.measure.names import OTHER
from jitterscope.processors.views import KernelView, RunView

_MOST_KERNELS = 25


class JobKind(Protocol):
    """The parts of the page that differ between training and serving. A module has them."""

    def extent(self, run: RunView) -> str: ...

    def tiles(self, run: RunView, findings: list[Finding]) -> list[Tile]: ...

    def charts(self, run: RunView, findings: list[Finding], *, recorded: bool = False) -> list[Block]: ...

    def tables(self, run: RunView, current: list[Finding]) -> list[Block]:
        """`current` are the findings whose ranks are to blame now."""


def of_kind(run: RunView) -> JobKind:
    if run.kind == "server":
        return server
    return training


def findings_tiles(findings: list[Finding]) -> list[Tile]:
    """With no finding, "no time lost" is left unsaid: it would be false of a GPU that has always idled."""
    still_open = sum(finding.state == "open" for finding in findings)
    note = f"{still_open:,} open" if still_open else ""
    tiles = [Tile("Findings", f"{len(findings):,}", note, "bad" if still_open else "")]
    if lost_ns := sum(finding.lost_gpu_ns for finding in findings):
        tiles.append(Tile("GPU time lost", duration(lost_ns), "to these findings"))
    return tiles


def unjudged(run: RunView) -> list[Block]:
    if not run.unjudged:
        return []
    verb = "was not" if run.state == "ended" else "is not being"
    return [Card("unjudged", "warn", ["not judged"], f"This run {verb} judged: {printable(run.unjudged)}.")]


def kernels_table(kernels: Sequence[KernelView | KernelFigures], note: str = "") -> list[Block]:
    total = max(sum(kernel.total_ns for kernel in kernels), 1)
    shown = sorted(kernels, key=lambda kernel: kernel.name == OTHER)[:_MOST_KERNELS]
    rows = []
    for one, name in zip(shown, short_names([kernel.name for kernel in shown]), strict=True):
        spread = ["-"] * 3
        if one.p99_ns and one.name != OTHER:
            spread = [duration(one.p50_ns), duration(one.p99_ns), f"{one.variability:.1%}"]
        whole = "" if one.name == OTHER else in_full(one.name)
        rows.append(Row([name, f"{one.total_ns / total:.1%}", f"{one.count:,}", *spread], whole=whole))
    columns = ["kernel", "share", "calls", "p50", "p99", "variability"]
    return [Table("Heaviest kernels", columns, rows, note)] if rows else []

"""The parts of the page of a job that has steps, such as training."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from jitterscope.analysis.page import cards, steps
from jitterscope.analysis.page.content import Block, Note, Row, Shares, Table, Tile, first_of, shares
from jitterscope.analysis.page.status import hang_of
from jitterscope.analysis.text import counted, fractions, place
from jitterscope.analysis.waited_for import oddness
from jitterscope.events.text import duration, printable
from jitterscope.processors.finding import Finding
from jitterscope.processors.views import RunView, SourceView

_MOST_RANKS = 8


def extent(run: RunView) -> str:
    if run.steps_by == "windows":
        return "No steps were found, so it is judged by windows of time."
    how = "marked by the job" if run.steps_by == "marks" else "found from the kernel sequence"
    return f"{counted(run.steps, 'step')}, {how}."


def tiles(run: RunView, findings: list[Finding]) -> list[Tile]:
    return [_step_tile(run, findings), _ranks_tile(run)]


def _step_tile(run: RunView, findings: list[Finding]) -> Tile:
    if hang := hang_of(run, findings):
        return Tile("Step time", "hung", f"for over {duration(hang.lost_ns)}", "bad")
    if not run.step_ns:
        return Tile("Step time", "-")
    current = cards.current(findings)
    jitter = sum(finding.slowdown for finding in current if finding.kind == "jitter")
    if run.paced:
        note = f"paced; GPU time {max(one.slowdown for one in current):+.0%}" if current else "paced"
    elif jitter and all(finding.kind == "jitter" for finding in current):
        note = f"median; jitter adds {jitter:.0%}"
    elif run.baseline_ns and not run.unjudged:
        note = f"{round(100 * (run.step_ns / run.baseline_ns - 1)):+}% on {duration(run.baseline_ns)}"
    else:
        note = ""
    slow = any(finding.state == "open" for finding in current)
    return Tile("Step time", duration(run.step_ns), note, "bad" if slow else "")


def _ranks_tile(run: RunView) -> Tile:
    ranks = len({source.rank for source in run.sources})
    hosts = len({source.host for source in run.sources} - {""})
    silent = sum(source.state == "silent" for source in run.sources)
    return Tile(
        "Ranks",
        f"{ranks:,} of {run.world:,}" if ranks < run.world else f"{ranks:,}",
        f"{silent:,} silent" if silent else f"on {counted(hosts, 'host')}" * bool(hosts),
        "warn" if silent else "",
    )


def charts(run: RunView, findings: list[Finding], *, recorded: bool = False) -> list[Block]:
    if run.history and run.steps_by != "windows":
        return [steps.of_run(run, findings, recorded=recorded)]
    return [Note("There is no chart of step times, as no whole step has been seen.")]


def tables(run: RunView, current: list[Finding]) -> list[Block]:
    parts: Counter[str] = Counter()
    for source in run.sources:
        parts.update(_breakdown(source, run))
    breakdown = Shares("Where the GPUs' time goes", shares(parts), half=True)
    return [*[breakdown] * bool(parts.total()), *_ranks_table(run, current)]


def _breakdown(source: SourceView, run: RunView) -> dict[str, int]:
    """A paced job's wait between steps is by design, and so no wait for input."""
    parts = dict(source.breakdown)
    if run.paced and "input" in parts:
        parts["idle"] += parts.pop("input")
    return parts


def odd_first(sources: Sequence[SourceView], findings: list[Finding]) -> list[SourceView]:
    """The blamed, the silent, and then those that wait less than their peers."""
    blamed, odd = {rank for finding in findings for rank in finding.ranks}, np.nan_to_num(oddness(sources))
    keys = [
        (one.rank not in blamed, one.state != "silent", -lag)
        for one, lag in zip(sources, odd.tolist(), strict=True)
    ]
    return [sources[row] for row in sorted(range(len(sources)), key=keys.__getitem__)]


def _ranks_table(run: RunView, findings: list[Finding]) -> list[Block]:
    if len(run.sources) < 2:
        return []
    blamed = {rank for finding in findings for rank in finding.ranks}
    parts, rows = list(_breakdown(run.sources[0], run)), []
    for source in odd_first(run.sources, findings)[:_MOST_RANKS]:
        spent = fractions(_breakdown(source, run))
        own = duration(source.own_ns) if source.own_ns and not run.paced else "-"
        figures = [own, *(f"{spent.get(part, 0):.0%}" for part in parts)]
        gpu = source.gpu if len(source.gpu) < 16 else ""
        rows.append(source_row(source, gpu, figures, blamed=source.rank in blamed))
    cut = first_of(len(rows), len(run.sources))
    note = f"{cut}the blamed and silent first, then those that wait less than their peers"
    return [Table("Ranks", ["rank", "place", "own time", *parts], rows, note, left=2, half=True)]


def source_row(source: SourceView, gpu: str, figures: list[str], *, blamed: bool) -> Row:
    silent = source.state == "silent"
    rank = f"{source.rank} ({printable(source.reason) or 'silent'})" if silent else str(source.rank)
    cells = [rank, printable(place(source.host, gpu)), *figures]
    return Row(cells, tone="bad" if blamed else "warn" if silent else "")

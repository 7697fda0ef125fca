"""The report of `analyze`."""

from msgspec.structs import replace

from jitterscope.analysis import communicators
from jitterscope.analysis.analyze import Analysis
from jitterscope.analysis.page import activity, cards
from jitterscope.analysis.page import run as parts
from jitterscope.analysis.page.content import Block, Card, Content, Heading, Note, Table, Tile
from jitterscope.analysis.text import counted
from jitterscope.analysis.wording import all_clear, left_out, most_steps
from jitterscope.collectors.files import Recording
from jitterscope.events.text import duration, printable


def of_analysis(analysis: Analysis, recording: Recording) -> Content:
    run, findings, title = analysis.view.runs[0], analysis.findings, printable(analysis.view.job)
    # Every finding in a recording is over, and is still what the reader came for.
    found = [cards.of_finding(one, "bad") for one in sorted(findings, key=lambda one: -one.lost_ns)]
    blocks: list[Block] = [
        _heading(title, analysis, recording),
        *(
            [replace(found[0], unfolded=True), *found[1:]]
            if found
            else [Card("", "calm", [], all_clear(analysis))]
        ),
        *cards.of_warnings(recording.warnings),
        *parts.charts(run, findings, recorded=True),
        *activity.blocks(recording.captures, parts.odd_first(run.sources, findings), findings),
        parts.time_shares(analysis.breakdown),
        *parts.ranks_table(run, findings),
        *([Table.of(communicators.table(analysis.communicators), left=3)] if analysis.communicators else []),
        *parts.kernels_table(analysis.kernels),
        *[Note(left_out(analysis))] * bool(analysis.skipped),
    ]
    return Content(title, blocks)


def _heading(title: str, analysis: Analysis, recording: Recording) -> Heading:
    run, steps = analysis.view.runs[0], most_steps(analysis)
    typical = duration(steps.p50_ns) if steps.p50_ns and steps.by != "windows" else "-"
    kernels = counted(sum(source.kernels for source in analysis.sources), "kernel")
    began = cards.dated(min(capture.start_ns for capture in recording.captures))
    tiles = [
        Tile("Typical step", typical, f"bottleneck: {analysis.bottleneck}"),
        parts.ranks_tile(run),
        parts.findings_tile(analysis.findings),
        *parts.lost_tiles(analysis.findings),
    ]
    return Heading(title, f"{kernels}{f', from {began}' * bool(began)}. {parts.extent(run)}", tiles)

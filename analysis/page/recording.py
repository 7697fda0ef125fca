"""The report of `analyze`."""

from msgspec.structs import replace

from jitterscope.analysis.analyze import Analysis
from jitterscope.analysis.bottlenecks import Bottleneck
from jitterscope.analysis.page import activity, cards, training
from jitterscope.analysis.page import run as parts
from jitterscope.analysis.page.content import Block, Card, Content, Heading, Note, Table, Tile
from jitterscope.analysis.text import counted
from jitterscope.analysis.wording import all_clear, breakdown_tables, most_steps, skipped_line
from jitterscope.collectors.files import Recording
from jitterscope.events.text import dated, duration, printable


def of_analysis(analysis: Analysis, recording: Recording) -> Content:
    run, findings, title = analysis.view.runs[0], analysis.findings, printable(analysis.view.job)
    # Every finding in a recording is over, and is still what the reader came for.
    found = [cards.of_finding(one, "bad") for one in sorted(findings, key=lambda one: -one.lost_ns)]
    verdict = [replace(found[0], unfolded=True), *found[1:]] if found else [_all_clear(analysis)]
    kind = parts.of_kind(run)
    blocks: list[Block] = [
        _heading(title, analysis, recording),
        *verdict,
        *cards.of_warnings(recording.warnings),
        *kind.charts(run, findings, recorded=True),
        *map(_bottleneck, analysis.bottlenecks),
        *kind.tables(run, findings),
        *activity.blocks(recording, training.odd_first(run.sources, findings), findings),
        *(Table.of(table, left=left) for table, left in breakdown_tables(analysis)),
        *parts.kernels_table(analysis.kernels),
        *[Note(skipped_line(analysis.skipped))] * bool(analysis.skipped),
    ]
    return Content(title, blocks)


def _heading(title: str, analysis: Analysis, recording: Recording) -> Heading:
    run, steps = analysis.view.runs[0], most_steps(analysis)
    kind = parts.of_kind(run)
    tiles = kind.tiles(run, analysis.findings) + parts.findings_tiles(analysis.findings)
    if run.kind != "server":  # of the whole recording, in the place of its last steps
        typical = duration(steps.p50_ns) if steps.p50_ns and steps.by != "windows" else "-"
        note = "paced" if run.paced else f"bottleneck: {analysis.bottleneck}"
        tiles[0] = Tile("Typical step", typical, note)
    kernels = counted(sum(source.kernels for source in analysis.sources), "kernel")
    began = dated(min(capture.start_ns for capture in recording.captures))
    return Heading(title, f"{kernels}{f', from {began}' * bool(began)}. {kind.extent(run)}", tiles)


def _all_clear(analysis: Analysis) -> Card:
    return Card("", "warn" if analysis.view.runs[0].unjudged else "calm", [], all_clear(analysis))


def _bottleneck(one: Bottleneck) -> Card:
    share = f"{one.share:.0%} of the GPUs' time"
    return Card(one.part, "calm", [one.part], one.figures, one.advice, when=share)

"""What `analyze` writes for Flight Recorder dumps."""

import msgspec
from rich.console import Group, RenderableType

from jitterscope.analysis.analyze import SCHEMA
from jitterscope.analysis.hangs import DumpAnalysis
from jitterscope.analysis.page import cards
from jitterscope.analysis.page.content import Card, Content, Heading
from jitterscope.analysis.terminal import details, plain
from jitterscope.analysis.text import counted
from jitterscope.events.text import printable


def to_json(analysis: DumpAnalysis) -> bytes:
    """It has the keys of a recording's analysis; those about kernels are empty."""
    empty = {"sources": [], "breakdown": {}, "bottleneck": "", "kernels": [], "communicators": []}
    own = {key: getattr(analysis, key) for key in ("findings", "skipped", "dumps", "verdict")}
    return msgspec.json.format(msgspec.json.encode({"schema": SCHEMA, **empty, **own}))


def _rows(analysis: DumpAnalysis) -> list[tuple[str, str]]:
    found = []
    for finding in analysis.findings:
        found += [("next", finding.advice), ("finding", f"hang, cause {finding.cause}, id {finding.id}")]
        for key, value in finding.evidence.items():
            lines = value if isinstance(value, list) else [str(value)]
            found += [("" if place else key.replace("_", " "), line) for place, line in enumerate(lines)]
    return [*found, ("read", _scope(analysis))]


def _scope(analysis: DumpAnalysis) -> str:
    dumps = analysis.dumps
    return f"{counted(dumps.read, 'Flight Recorder dump')} of {counted(dumps.ranks, 'rank')}"


def page(analysis: DumpAnalysis) -> Content:
    title = printable(analysis.job)
    found = [
        Card(
            f.id,
            "bad",
            [f.kind, f.cause],
            printable(f.summary),
            f.advice,
            evidence=cards.facts(f.evidence),
            unfolded=True,
        )
        for f in analysis.findings
    ]
    verdict = found or [Card("verdict", "calm", [], printable(analysis.verdict))]
    return Content(title, [Heading(title, _scope(analysis)), *verdict, *cards.of_warnings(analysis.warnings)])


def report(analysis: DumpAnalysis) -> RenderableType:
    style = "bold red" if analysis.findings else "bold"
    return Group(plain(analysis.verdict, style), details(_rows(analysis)))

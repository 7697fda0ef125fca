"""The page of `compare`."""

from jitterscope.analysis.compare import Comparison, Side
from jitterscope.analysis.page import timeline
from jitterscope.analysis.page.content import Card, Content, Tile, Timeline, facts, shares
from jitterscope.analysis.sample import Sample
from jitterscope.analysis.wording import LEAST_SHARE, changes_table, differences_table
from jitterscope.events.text import duration, printable
from jitterscope.processors.jobs.history import History
from jitterscope.processors.views import Point

_TONES = {"regression": "bad", "improvement": "good", "same": "good", "inconclusive": "calm"}


def of_comparison(comparison: Comparison, base: Sample, new: Sample) -> Content:
    tiles = [_tile("Base step", comparison.base), _tile("New step", comparison.new)]
    if comparison.slowdown is not None and comparison.interval:
        interval = "95%: {:+.1%} to {:+.1%}".format(*comparison.interval)
        tiles.append(
            Tile("Change", f"{comparison.slowdown:+.1%}", interval, comparison.verdict == "regression")
        )
    verdict = Card(
        id="verdict",
        tone=_TONES[comparison.verdict],
        badges=[comparison.verdict, *filter(None, [comparison.cause])],
        summary=printable(comparison.summary),
        advice=comparison.advice or "",
        ledger_title=f"Ledger of {duration(sum(comparison.ledger.values()))} more in each step",
        ledger=shares(comparison.ledger, LEAST_SHARE),
        evidence=facts(comparison.evidence),
    )
    tables = changes_table(comparison.kernels), differences_table(comparison.differences)
    return Content(
        title=printable(f"{new.job} against {base.job}"),
        tiles=tiles,
        cards=[verdict],
        timelines=_timelines(comparison, base, new) if "windows" not in (base.by, new.by) else [],
        tables=[table for table in tables if table.rows],
    )


def _tile(label: str, side: Side) -> Tile:
    if side.steps_by == "windows" or not side.p50_ns:
        return Tile(label, "-", "no steps found")
    return Tile(label, duration(side.p50_ns), f"median of {side.steps:,}")


def _timelines(comparison: Comparison, base: Sample, new: Sample) -> list[Timeline]:
    """Both heat maps are against the base, where it has the group."""
    before, after = _points(base), _points(new)
    usual_ns = timeline.usual(new.roster.sources, after) | timeline.usual(base.roster.sources, before)
    return [
        Timeline(
            title=title,
            axis="steps",
            x=[sample.steps * (index + 1) / len(points) for index in range(len(points))],
            step_ns=[point.step_ns for point in points],
            baseline_ns=comparison.base.p50_ns,
            marks=[],
            rows=timeline.heat(sample.roster.sources, points, usual_ns, set(blamed)),
        )
        for title, sample, points, blamed in (
            ("Base: step time", base, before, []),
            ("New: step time", new, after, comparison.ranks),
        )
    ]


def _points(sample: Sample) -> list[Point]:
    history = History()
    for round in sample.rounds:
        history.add(round)
    return history.points()

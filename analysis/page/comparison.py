"""The report of `compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitterscope.analysis.comparison.result import Comparison
from jitterscope.analysis.comparison.sample import Sample
from jitterscope.analysis.page import cards, steps
from jitterscope.analysis.page.charts import Chart
from jitterscope.analysis.page.content import Block, Card, Content, Heading, Table, Tile, Tone, shares
from jitterscope.analysis.wording import LEAST_SHARE, changes_table, differences_table
from jitterscope.events.table import MAX_STEP
from jitterscope.events.text import duration, printable
from jitterscope.processors.align.round import on_clock
from jitterscope.processors.baseline.metrics import WholeStep
from jitterscope.processors.robust import quantile
from jitterscope.processors.summary import StepField
from jitterscope.processors.views import Point

_TONES: dict[str, Tone] = {"regression": "bad", "improvement": "good", "same": "good", "inconclusive": "warn"}
_TALLEST = 4
"""A step of more medians than this does not set the scale of the other side."""


class Input(NamedTuple):
    path: Path
    sample: Sample
    warnings: Sequence[str]


def of_comparison(comparison: Comparison, base: Input, new: Input) -> Content:
    title = printable(f"{new.sample.job} against {base.sample.job}")
    subtitle = printable(f"Base is {base.path}, and new is {new.path}.")
    sides = {"Base": base, "New": new}
    points = [_points(side.sample, base.sample) for side in sides.values()]
    differences = differences_table(comparison.differences)
    changes = changes_table(comparison.kernels, comparison.unit)
    blocks: list[Block] = [
        Heading(title, subtitle, _tiles(comparison, points, paced=bool(points[0]) and base.sample.paced)),
        _verdict(comparison),
        *cards.of_warnings([f"{name}: {text}" for name, side in sides.items() for text in side.warnings]),
        *(_charts(base.sample, new.sample, points, comparison.ranks) if all(points) else []),
        *(table for table in (Table.of(changes), Table.of(differences, left=3)) if table.rows),
    ]
    return Content(title, blocks)


def _verdict(comparison: Comparison) -> Card:
    change_ns = sum(comparison.ledger.values())
    how = "less" if comparison.verdict == "improvement" else "more"
    return Card(
        id="verdict",
        tone=_TONES[comparison.verdict],
        badges=[comparison.verdict, *filter(None, [comparison.cause])],
        summary=printable(comparison.summary),
        advice=comparison.advice or "",
        ledger_title=f"Ledger of {duration(abs(change_ns))} {how} in each {comparison.unit}",
        ledger=shares({cause: abs(ns) for cause, ns in comparison.ledger.items()}, LEAST_SHARE),
        evidence=cards.facts(comparison.evidence),
        unfolded=True,
    )


def _tiles(comparison: Comparison, points: list[list[Point]], paced: bool) -> list[Tile]:
    tiles = []
    for name, side, own in zip(("Base", "New"), (comparison.base, comparison.new), points, strict=True):
        if side.pass_ns:
            tiles.append(Tile(f"{name} pass", duration(side.pass_ns)))
        elif side.steps_by == "iterations":
            tiles.append(Tile(f"{name} iterations", f"{side.steps:,}"))
        elif not (own and side.p50_ns):
            tiles.append(Tile(f"{name} step", "-", "no steps found"))
        elif paced:
            tiles.append(
                Tile(f"{name} GPU time", duration(_median_ns(own)), f"every {duration(side.p50_ns)}")
            )
        else:
            tiles.append(Tile(f"{name} step", duration(side.p50_ns), f"median of {side.steps:,}"))
    if comparison.slowdown is not None and comparison.interval:
        interval = "95%: {:+.1%} to {:+.1%}".format(*comparison.interval)
        tone: Tone = "bad" if comparison.verdict == "regression" else ""
        label = "Change" if comparison.matched is None else "Change at equal work"
        tiles.append(Tile(label, f"{comparison.slowdown:+.1%}", interval, tone))
    if comparison.matched is not None:
        tiles.append(Tile("Work matched", f"{comparison.matched:.0%}", "of the new"))
    return tiles


def _charts(base: Sample, new: Sample, points: list[list[Point]], blamed: list[int]) -> list[Block]:
    """Both have one scale, and both heat maps are against the base, where it has the group."""
    usual_ns = _usual_by_group(new, points[1]) | _usual_by_group(base, points[0])
    base_ns = _median_ns(points[0])
    top_ns = max(min(max(point.step_ns for point in own), _TALLEST * _median_ns(own)) for own in points)
    charts: list[Block] = []
    for name, sample, own, ranks in zip(("Base", "New"), (base, new), points, ([], blamed), strict=True):
        sources, (axis, breaks) = sample.roster.sources, steps.step_axis(own, sample.steps)
        plots = [
            steps.step_times(f"{name}: {'GPU' if base.paced else 'step'} time", own, base_ns, top_ns),
            steps.own_times(sources, own, [usual_ns[source.group] for source in sources], ranks),
        ]
        sampled = f" A draw of {len(own):,} stands for all {sample.steps:,}." * (len(own) < sample.steps)
        # Time between steps that were drawn, or that are paced, is no break in the recording.
        marks = [] if sampled or base.paced else breaks
        charts.append(Chart(axis, plots, marks, steps.axis_note(axis) + sampled, half=True))
    return charts


def _points(sample: Sample, base: Sample) -> list[Point]:
    """Its steps, measured as the verdict measures them: a paced job's by their GPU time."""
    if sample.by == "windows" or not (sample.rounds and base.rounds):
        return []
    metric = base.metric if base.paced else WholeStep.of(sample.rounds)
    usual, points = base.profile.typical(), []
    for place, round in enumerate(sample.rounds, 1):
        reading = metric.read(round, usual)
        times_ns = reading.time if base.paced else round.figures[:, StepField.PERIOD]
        step_ns, *own_ns = np.nan_to_num([quantile(times_ns), *reading.own]).astype(np.int64).tolist()
        number = (
            round.number % MAX_STEP if sample.by == "marks" else sample.steps * place // len(sample.rounds)
        )
        points.append(Point(on_clock(round.end_ns), step_ns, own_ns, number))
    return points


def _median_ns(points: list[Point]) -> int:
    return int(np.median([point.step_ns for point in points]))


def _usual_by_group(sample: Sample, points: list[Point]) -> dict[str, float]:
    own_ns = np.array([point.own_ns for point in points], float)
    groups = np.array([source.group for source in sample.roster.sources])
    return {
        group: quantile(np.where(own_ns > 0, own_ns, np.nan)[:, groups == group].ravel())
        for group in set(groups.tolist())
    }

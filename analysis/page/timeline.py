"""Step times and the heat map of ranks, from a run's history."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from jitterscope.analysis.page.content import Mark, Row, Timeline
from jitterscope.analysis.text import place
from jitterscope.events.text import printable, ranks_phrase
from jitterscope.processors.finding import Finding
from jitterscope.processors.robust import quantile
from jitterscope.processors.views import Point, RunView

_EPOCH_LIKE_NS = 10**18


class AnySource(Protocol):
    """A source, or a view of one."""

    @property
    def rank(self) -> int: ...
    @property
    def host(self) -> str: ...
    @property
    def gpu(self) -> str: ...
    @property
    def group(self) -> str: ...


def of_run(run: RunView, findings: list[Finding]) -> Timeline:
    points, blamed = run.history, {rank for finding in findings for rank in finding.ranks}
    return Timeline(
        title="Step time",
        axis="clock" if points[0].time_ns >= _EPOCH_LIKE_NS else "seconds",
        x=[point.time_ns / 1e9 for point in points],
        step_ns=[point.step_ns for point in points],
        # A paced job's baseline is of its GPU time, which is not what this line shows.
        baseline_ns=None if run.paced else run.baseline_ns,
        marks=[_mark(finding, run) for finding in findings],
        rows=heat(run.sources, points, usual(run.sources, points), blamed),
    )


def usual(sources: Sequence[AnySource], points: list[Point]) -> dict[str, float]:
    """Each group's own time in its better moments, so that a slow rank and a slow job both stand out."""
    own = np.array([point.own_ns for point in points], float)
    own[own <= 0] = np.nan
    groups = np.array([source.group for source in sources])
    return {
        group: quantile(np.array([quantile(each) for each in own[:, groups == group]]), 0.2)
        for group in {source.group for source in sources}
    }


def heat(
    sources: Sequence[AnySource], points: list[Point], usual_ns: Mapping[str, float], blamed: set[int]
) -> list[Row]:
    rows = []
    for source, own in zip(sources, np.array([point.own_ns for point in points]).T, strict=True):
        excess = np.rint(100 * (own / usual_ns[source.group] - 1))
        cells = [
            int(percent) if ns > 0 and percent == percent else None
            for ns, percent in zip(own.tolist(), excess.tolist(), strict=True)
        ]
        rows.append(Row(source.rank, printable(place(source.host, source.gpu)), source.rank in blamed, cells))
    return rows


def _mark(finding: Finding, run: RunView) -> Mark:
    """A finding's times are on the blamed rank's clock, and the history is on the lowest rank's."""
    rank = min(finding.ranks, default=None)
    ahead_ns = next((source.clock_ahead_ns for source in run.sources if source.rank == rank), 0)
    start_ns = finding.start_ns - ahead_ns
    if finding.kind == "hang":
        what, end_ns = "hang", start_ns + finding.lost_ns
    else:
        what = finding.cause
        end_ns = run.history[-1].time_ns if finding.end_ns is None else finding.end_ns - ahead_ns
    label = f"{what}, {ranks_phrase(finding.ranks)}" if finding.ranks else what
    return Mark(start_ns / 1e9, max(start_ns, end_ns) / 1e9, label, finding.state != "recovered")

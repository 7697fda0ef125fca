"""The chart of a run's step times, with the heat map of its ranks."""

from collections.abc import Collection, Sequence
from itertools import accumulate

import numpy as np

from jitterscope.analysis.page import cards
from jitterscope.analysis.page.charts import Axis, Chart, HeatMap, Lines, Mark, Plot, Series, heat_rows
from jitterscope.analysis.text import rank_and_place
from jitterscope.events.source import Source
from jitterscope.events.text import duration, printable
from jitterscope.processors.finding import Finding
from jitterscope.processors.robust import quantile
from jitterscope.processors.views import CostPoint, Point, RunView, SourceView

_MOST_ROWS = 64
_BREAK_STEPS, _BREAK_NS = 20, 5 * 10**9
"""Time between two points that is so much longer than their steps explain is a break in the recording."""
_HANG_WIDTH = 0.12
"""The share of the axis that is added for a hang that still lasts."""
AnySource = Source | SourceView


def of_run(run: RunView, findings: list[Finding], *, recorded: bool = False) -> Chart:
    points, (axis, breaks) = run.history, step_axis(run.history, run.steps)
    current = cards.current(findings, recorded=recorded)
    blamed = {rank for finding in current for rank in finding.ranks}
    newest_first = sorted(findings, key=lambda one: (one not in current, -one.start_ns))
    marks = [_mark(one, run, axis, recorded) for one in newest_first]
    hangs = [mark for mark, one in zip(marks, newest_first, strict=True) if one.kind == "hang"]
    marks += [one for one in breaks if all(abs(hang.start - one.start) > 2 for hang in hangs)]
    thinned = " Older steps are shown as medians, so their brief stalls fade." * (len(points) < run.steps)
    links = any(one.cause == "network" and one.kind != "hang" for one in findings) and not run.paced
    unseen = " A slow link lengthens the waits, so it does not show in the ranks' own time." * links
    return Chart(axis, _plots(run, blamed), marks, axis_note(axis) + thinned + unseen)


def _plots(run: RunView, blamed: set[int]) -> list[Plot]:
    points = run.history
    recent_ns = quantile(np.array([source.own_ns or np.nan for source in run.sources]))
    usual_ns = [source.usual_own_ns or recent_ns for source in run.sources]
    ranks = own_times(run.sources, points, usual_ns, blamed)
    if not run.paced:
        return [step_times("Step time", points, run.baseline_ns), ranks]
    periods = Series("period", [point.step_ns or None for point in points])
    return [
        Lines("Period", "the job is paced, so it is judged by its GPU time below", "ns", [periods]),
        ranks,
    ]


def step_axis(points: list[Point], steps: int) -> tuple[Axis, list[Mark]]:
    """Steps lie side by side however long they take, so a break in the recording takes no room: it is marked."""
    numbers = [point.step for point in points]
    widths = np.clip(np.diff(numbers), 1, max(steps - len(points) + 1, 1)).astype(int).tolist()
    widths.insert(0, min(widths[:2], default=1))
    spans_s, breaks = [], {}
    for at, point in enumerate(points):
        # A point much wider than both its neighbours is a jump in the numbers.
        near = widths[max(at - 1, 0) : at] + widths[at + 1 : at + 2]
        if near and widths[at] > 2 * max(near):
            widths[at] = min(near)
        start_ns = point.time_ns - widths[at] * point.step_ns
        if at:
            unexplained_ns = start_ns - points[at - 1].time_ns
            if unexplained_ns > max(_BREAK_STEPS * widths[at] * point.step_ns, _BREAK_NS):
                breaks[at] = f"{duration(unexplained_ns)} later"
            else:
                start_ns = points[at - 1].time_ns
        spans_s.append((start_ns / 1e9, point.time_ns / 1e9))
    edges = list(accumulate(widths, initial=numbers[0] + 0.5 - widths[0]))
    marks = [Mark(edges[at], edges[at], label, "calm") for at, label in breaks.items()]
    return Axis("count", edges, "step", numbers, spans_s), marks


def axis_note(axis: Axis) -> str:
    return f"By step and time{cards.days(axis.spans_s[0][0], axis.spans_s[-1][1])}."


def step_times(title: str, points: list[Point], baseline_ns: int | None, top: int = 0) -> Plot:
    steps = Series("step", [point.step_ns or None for point in points])
    baseline = Series("baseline", [baseline_ns] * len(points), "dim", "dashed")
    return Lines(title, "", "ns", [steps, baseline], top=top)


def own_times(
    sources: Sequence[AnySource], points: list[Point], usual_ns: Sequence[float], blamed: Collection[int]
) -> Plot:
    own = np.array([point.own_ns for point in points], float).T
    own[own <= 0] = np.nan
    if len(sources) > 1 and (own[:, 0] == points[0].step_ns).all():
        own[:, 0] = np.nan  # the waits of a capture's first step may be unknown
    labels = [f"rank {source.rank}" for source in sources]
    rows = {row for row, source in enumerate(sources) if source.rank in blamed}
    shared = "; a row shows the slowest of several" * (len(sources) > _MOST_ROWS)
    return HeatMap(
        "Ranks",
        f"own time, without waiting for the others{shared}",
        heat_rows(own / np.array(usual_ns)[:, None], labels, _MOST_ROWS, rows),
        [full_name(source) for source in sources],
        "its usual time",
    )


def full_name(source: AnySource) -> str:
    return printable(rank_and_place(source.rank, source.host, source.gpu))


def start_on_history_clock(finding: Finding, run: RunView) -> int:
    """A finding's times are on the blamed rank's clock, and the history is on the lowest rank's."""
    rank = min(finding.ranks, default=None)
    ahead_ns = next((source.clock_ahead_ns for source in run.sources if source.rank == rank), 0)
    return finding.start_ns - ahead_ns


def still_hangs(finding: Finding, run: RunView) -> bool:
    """An accepted hang is no longer revised, so only later work shows that it is over."""
    if finding.kind != "hang" or finding.state == "recovered":
        return False
    replicas = [one for one in run.replicas if not finding.ranks or set(one.ranks) & set(finding.ranks)]
    histories: list[Sequence[Point | CostPoint]] = [one.history for one in replicas] or [run.history]
    known_until_ns = start_on_history_clock(finding, run) + finding.lost_ns
    return (
        finding.state == "open"
        or min((each[-1].time_ns for each in histories if each), default=0) < known_until_ns
    )


def _start_of_step(axis: Axis, step: object, near: float) -> float:
    """Surer than a time, as the ranks' clocks differ. Of steps with one number it takes the one that is `near`."""
    if not isinstance(step, int):
        return near
    places = np.array(axis.edges[1:]) - (np.array(axis.numbers) + 1 - step)
    places = places[(axis.edges[:-1] <= places) & (places < axis.edges[1:])]
    return float(places[np.abs(places - near).argmin()]) if len(places) else near


def _mark(finding: Finding, run: RunView, axis: Axis, recorded: bool) -> Mark:
    def position(time_ns: int) -> float:
        return float(np.interp(time_ns / 1e9, np.ravel(axis.spans_s), np.repeat(axis.edges, 2)[1:-1]))

    start_ns, (first, last) = start_on_history_clock(finding, run), (axis.edges[0], axis.edges[-1])
    by_time, steps = position(start_ns), finding.evidence.get("steps")
    start = _start_of_step(axis, finding.evidence.get("first_step"), by_time)
    if finding.kind == "hang":
        end = start
        if still_hangs(finding, run):
            start, end = last, last + _HANG_WIDTH * (last - first)
    elif finding.end_ns is not None:
        end = min(position(start_ns + finding.end_ns - finding.start_ns) + start - by_time, last)
    elif finding.state == "accepted" and isinstance(steps, int):
        end = min(start + steps, last)
    else:
        end = last
    tone = "bad" if recorded else cards.TONES[finding.state]
    return Mark(start, max(start, end), cards.mark_label(finding), tone)

"""When each GPU of a recording worked and when it idled, and what its host did meanwhile."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitterscope.analysis.gaps import code_place, doing
from jitterscope.analysis.page.cards import dated
from jitterscope.analysis.page.charts import Activity, ActivityRow, Axis, Chart, Colour, Gap
from jitterscope.analysis.page.content import Block, Note, Row, Table
from jitterscope.analysis.page.steps import full_name
from jitterscope.analysis.text import counted
from jitterscope.collectors.files import Recording
from jitterscope.collectors.reading.host_activity import LARGE_GAP_NS, Gaps, HostActivity
from jitterscope.events.capture import Capture
from jitterscope.events.kinds import Kind
from jitterscope.events.table import Events, Ints
from jitterscope.events.text import duration, short_name
from jitterscope.processors.finding import Finding
from jitterscope.processors.views import SourceView

_PARTS: list[tuple[str, Colour]] = [
    ("compute", "accent"),
    ("comm", "second"),
    ("copy", "third"),
    ("gap", "warm"),
]
_WORK = (Kind.COMPUTE, Kind.GRAPH), (Kind.COLLECTIVE, Kind.P2P), (Kind.COPY,)
"""Where they overlap, the time goes to the first, as in the breakdown."""
_MOST_SOURCES, _MOST_CAPTURES = 8, 4
_MOST_EDGES, _MOST_GAPS = 24_000, 800
"""In the whole report. They bound its size."""
_LISTED_GAPS = 10


class _Union(NamedTuple):
    """Intervals that neither touch nor overlap."""

    start_ns: Ints
    end_ns: Ints

    @classmethod
    def of(cls, events: Events) -> "_Union":
        start_ns, reach_ns = events.start_ns, np.maximum.accumulate(events.end_ns)
        breaks = np.flatnonzero(start_ns[1:] > reach_ns[:-1])
        return cls(np.append(start_ns[:1], start_ns[breaks + 1]), np.append(reach_ns[breaks], reach_ns[-1:]))

    def covered_until(self, time_ns: Ints) -> Ints:
        begun = np.searchsorted(self.start_ns, time_ns, "right")
        lengths_ns, ends_ns = (
            np.cumsum(np.append(0, self.end_ns - self.start_ns)),
            np.append(time_ns[0], self.end_ns),
        )
        covered_ns: Ints = lengths_ns[begun] - np.maximum(ends_ns[begun] - time_ns, 0)
        return covered_ns


class _Gap(NamedTuple):
    start_ns: int
    end_ns: int
    under: str
    """What the host was in, if that was recorded."""
    ended_by: str

    def text(self) -> str:
        under = f", with the host in {self.under}" * bool(self.under)
        return f"a gap of {duration(self.end_ns - self.start_ns)}{under}, until {self.ended_by}"


class _Work:
    """The GPU work of one capture. `share` is its part of the report's size."""

    def __init__(self, capture: Capture, explained: Gaps | None, share: float) -> None:
        events, self.source, self._share = capture.events, capture.source, share
        self._unions = [_Union.of(events[events.are(*sum(_WORK[: n + 1], ()))]) for n in range(len(_WORK))]
        start_ns, end_ns = self._unions[-1]
        self.start_ns, self.end_ns = int(start_ns[0]), int(end_ns[-1])
        longest = np.sort(np.argsort(end_ns[:-1] - start_ns[1:])[: int(share * _MOST_GAPS)])
        host = {gap.start_ns: gap.host for gap in explained.longest} if explained else {}
        self.gaps = [
            _gap(events, int(end_ns[at]), int(start_ns[at + 1]), host.get(int(end_ns[at]))) for at in longest
        ]

    def row(self, origin_ns: int, blamed: bool) -> ActivityRow:
        """Exact at every edge. With too many changes, the edges are evenly spaced, or ends of long gaps."""
        ends_ns = [self.start_ns, self.end_ns + (self.end_ns == self.start_ns)]
        edges_ns = np.unique(np.concatenate([ends_ns, *(ends for union in self._unions for ends in union)]))
        if len(edges_ns) > (most := int(self._share * _MOST_EDGES)):
            even_ns = self.start_ns + np.linspace(0, self.end_ns - self.start_ns, most).astype(np.int64)
            edges_ns = np.union1d(even_ns, [*ends_ns, *(end for gap in self.gaps for end in gap[:2])])
        nested_ns = [union.covered_until(edges_ns) for union in self._unions]
        spent_ns = np.diff([np.zeros_like(edges_ns), *nested_ns, edges_ns - self.start_ns], axis=0)
        gaps = [Gap(gap.start_ns - origin_ns, gap.end_ns - origin_ns, gap.text()) for gap in self.gaps]
        edges = (edges_ns - origin_ns).tolist()
        return ActivityRow(
            f"rank {self.source.rank}", full_name(self.source), blamed, edges, spent_ns.tolist(), gaps
        )


def blocks(recording: Recording, sources: Sequence[SourceView], findings: list[Finding]) -> list[Block]:
    """A chart for each capture, of the first few `sources`. The time between captures was not recorded."""
    by_source: dict[tuple[int, str, str], list[Capture]] = defaultdict(list)
    for capture in recording.captures:
        if (capture.events.kind <= Kind.GRAPH).any():
            by_source[capture.source.rank, capture.source.host, capture.source.gpu].append(capture)
    shown = [
        by_source[key] for key in sorted((one.rank, one.host, one.gpu) for one in sources[:_MOST_SOURCES])
    ]
    count, blamed = max(map(len, shown)), {rank for finding in findings for rank in finding.ranks}
    groups = [[own[at] for own in shown if at < len(own)] for at in range(min(count, _MOST_CAPTURES))]
    share = 1 / max(sum(map(len, groups)), 1)
    cut = f" These are the {len(shown)} most unusual of {len(sources):,} GPUs." * (len(shown) < len(sources))
    made: list[Block] = []
    gaps = []
    for number, group in enumerate(groups, 1):
        works = [_Work(capture, recording.gaps.get(capture.id), share) for capture in group]
        origins_ns, note = _origins(works)
        rows = [work.row(ns, work.source.rank in blamed) for work, ns in zip(works, origins_ns, strict=True)]
        which, began = f", capture {number}" * (count > 1), dated(origins_ns[0])
        title = f"GPU activity{which}" + f" of {count}" * (count > 1)
        plot = Activity(title, f"from {began}" * bool(began), _PARTS, rows)
        made.append(Chart(Axis("ns", [0, max(row.edges[-1] for row in rows)]), [plot], note=note + cut))
        for work, origin_ns in zip(works, origins_ns, strict=True):
            gaps += [(f"rank {work.source.rank}{which}", gap.start_ns - origin_ns, gap) for gap in work.gaps]
    if count > len(groups):
        made.append(Note(f"Not drawn: {counted(count - len(groups), 'later capture')}."))
    return made + _longest(gaps)


def _origins(works: list[_Work]) -> tuple[list[int], str]:
    """Where each one's time is counted from, and that in words."""
    starts_ns = [work.start_ns for work in works]
    if max(starts_ns) > min(work.end_ns for work in works):
        return starts_ns, "By time since each GPU's own first work, as their clocks show no time in common."
    hosts = {work.source.host for work in works}
    apart = " The clocks of different hosts may disagree." * (
        len(works) > 1 and (len(hosts) > 1 or "" in hosts)
    )
    return [min(starts_ns)] * len(works), f"By time since the first work.{apart}"


def _longest(gaps: list[tuple[str, int, _Gap]]) -> list[Block]:
    longest = sorted(gaps, key=lambda each: each[2].start_ns - each[2].end_ns)[:_LISTED_GAPS]
    rows = [
        Row([where, duration(at_ns), duration(gap.end_ns - gap.start_ns), gap.under or "-", gap.ended_by])
        for where, at_ns, gap in longest
        if gap.end_ns - gap.start_ns >= LARGE_GAP_NS
    ]
    columns = ["GPU", "at", "length", "the host was in", "ended by"]
    return [Table("Longest gaps", columns, rows, "of the GPUs drawn", left=len(columns))] if rows else []


def _gap(events: Events, start_ns: int, end_ns: int, host: HostActivity | None) -> _Gap:
    row = int(np.searchsorted(events.start_ns, end_ns))
    while events.kind[row] > Kind.GRAPH:
        row += 1
    name = events.names[events.name[row]]
    under = ", at ".join(filter(None, [doing(host), code_place(host)])) if host else ""
    return _Gap(
        start_ns, end_ns, under, short_name(name) + ", which was already queued" * bool(host and host.queued)
    )

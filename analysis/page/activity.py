"""When each GPU of a recording worked and when it idled, and what its host did meanwhile."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jitterscope.analysis.gaps import code_place, doing
from jitterscope.analysis.page.charts import Activity, ActivityRow, Axis, Chart, Colour, Gap
from jitterscope.analysis.page.content import Block, Note, Row, Table
from jitterscope.analysis.page.steps import full_name
from jitterscope.analysis.text import counted
from jitterscope.collectors.files import Recording
from jitterscope.collectors.reading.gaps import Intervals
from jitterscope.collectors.reading.host_activity import LARGE_GAP_NS, Gaps, HostActivity
from jitterscope.events.capture import Capture
from jitterscope.events.kinds import Kind
from jitterscope.events.table import MAX_TIME_NS, Events
from jitterscope.events.text import dated, duration, short_name
from jitterscope.processors.finding import Finding
from jitterscope.processors.views import SourceView

_PARTS: list[tuple[str, Colour]] = [
    ("compute", "accent"),
    ("comm", "second"),
    ("copy", "third"),
    ("gap", "warm"),
]
_WORK: list[tuple[Kind, ...]] = [(Kind.COMPUTE, Kind.GRAPH), (Kind.COLLECTIVE, Kind.P2P), (Kind.COPY,)]
"""Where they overlap, the time goes to the first, as in the breakdown."""
_MOST_SOURCES, _MOST_CAPTURES = 8, 4
_MOST_EDGES, _MOST_GAPS = 24_000, 800
"""In the whole report. They bound its size."""
_LISTED_GAPS = 10


def _union(events: Events, earlier: Intervals) -> Intervals:
    """Of what the events add to the earlier ones. It begins where those end, if only with an empty interval."""
    since_ns = earlier.end_ns[-1:]
    start_ns = np.append(since_ns, events.start_ns)
    reach_ns = np.maximum.accumulate(np.append(since_ns, events.end_ns))
    breaks = np.flatnonzero(start_ns[1:] > reach_ns[:-1])
    return Intervals(
        np.append(start_ns[:1], start_ns[breaks + 1]), np.append(reach_ns[breaks], reach_ns[-1:])
    )


class _Gap(NamedTuple):
    start_ns: int
    end_ns: int
    under: str
    """What the host was in, if that was recorded."""
    ended_by: str

    @property
    def length_ns(self) -> int:
        return self.end_ns - self.start_ns

    def text(self) -> str:
        under = f", with the host in {self.under}" if self.under else ""
        return f"a gap of {duration(self.length_ns)}{under}, until {self.ended_by}"


class _Work:
    """The GPU work of one capture. `share` is its part of the report's size."""

    def __init__(self, capture: Capture, explained: Gaps | None, share: float) -> None:
        self.source, self._capture, self._most_edges = capture.source, capture, int(share * _MOST_EDGES)
        self._edges_ns = np.zeros(0, np.int64)
        """Where the work changes. They are collected until there are too many."""
        self.start_ns, self.gaps, most_gaps = MAX_TIME_NS, list[_Gap](), int(share * _MOST_GAPS)
        host = {gap.start_ns: gap.host for gap in explained.longest} if explained else {}
        for events, unions in _unions(capture):
            start_ns, end_ns = unions[-1]
            self.start_ns, self.end_ns = min(self.start_ns, int(start_ns[0])), int(end_ns[-1])
            if len(self._edges_ns) <= self._most_edges:
                self._edges_ns = np.unique(np.concatenate([self._edges_ns, *itertools.chain(*unions)]))
            lengths_ns = start_ns[1:] - end_ns[:-1]
            longest = np.argsort(-lengths_ns, kind="stable")[:most_gaps]
            least_ns = self.gaps[-1].length_ns if len(self.gaps) == most_gaps else 0
            for at in longest[lengths_ns[longest] > least_ns]:
                since_ns = int(end_ns[at])
                self.gaps.append(_gap(events, since_ns, int(start_ns[at + 1]), host.get(since_ns)))
            self.gaps = sorted(self.gaps, key=lambda gap: -gap.length_ns)[:most_gaps]
        self.gaps.sort()

    def row(self, origin_ns: int, blamed: bool) -> ActivityRow:
        """Exact at every edge. With too many changes, the edges are evenly spaced, or ends of long gaps."""
        ends_ns = [self.start_ns, self.end_ns + (self.end_ns == self.start_ns)]
        edges_ns = np.union1d(ends_ns, self._edges_ns)
        if len(edges_ns) > self._most_edges:
            even_ns = np.linspace(0, self.end_ns - self.start_ns, self._most_edges).astype(np.int64)
            gap_ends_ns = (end for gap in self.gaps for end in gap[:2])
            edges_ns = np.union1d(self.start_ns + even_ns, [*ends_ns, *gap_ends_ns])
        nested_ns = np.zeros((len(_WORK), len(edges_ns)), np.int64)
        for _, unions in _unions(self._capture):
            nested_ns += [union.covered_until(edges_ns) for union in unions]
        spent_ns = np.diff([np.zeros_like(edges_ns), *nested_ns, edges_ns - self.start_ns], axis=0)
        gaps = [Gap(gap.start_ns - origin_ns, gap.end_ns - origin_ns, gap.text()) for gap in self.gaps]
        edges = (edges_ns - origin_ns).tolist()
        return ActivityRow(
            f"rank {self.source.rank}", full_name(self.source), blamed, edges, spent_ns.tolist(), gaps
        )


def _unions(capture: Capture) -> Iterator[tuple[Events, list[Intervals]]]:
    """Each piece's work, and the time that it adds to the first kinds of _WORK, to the first two, and to all."""
    unions = [Intervals(*np.zeros((2, 0), np.int64))] * len(_WORK)
    for events in capture.pieces():
        if len(work := events[events.are_work]):
            kinds = itertools.accumulate(_WORK, operator.add)
            unions = [
                _union(work[work.are(*own)], earlier) for own, earlier in zip(kinds, unions, strict=True)
            ]
            yield work, unions


def blocks(recording: Recording, sources: Sequence[SourceView], findings: list[Finding]) -> list[Block]:
    """A chart for each capture, of the first few `sources`. The time between captures was not recorded."""
    by_source: dict[tuple[int, str, str], list[Capture]] = defaultdict(list)
    for capture in recording.captures:
        if any(events.are_work.any() for events in capture.pieces()):
            by_source[capture.source.rank, capture.source.host, capture.source.gpu].append(capture)
    shown = [
        by_source[key] for key in sorted((one.rank, one.host, one.gpu) for one in sources[:_MOST_SOURCES])
    ]
    count, blamed = max(map(len, shown)), {rank for finding in findings for rank in finding.ranks}
    groups = [[own[at] for own in shown if at < len(own)] for at in range(min(count, _MOST_CAPTURES))]
    share = 1 / max(sum(map(len, groups)), 1)
    cut = ""
    if len(shown) < len(sources):
        cut = f" These are the {len(shown)} most unusual of {len(sources):,} GPUs."
    made: list[Block] = []
    gaps = []
    for number, group in enumerate(groups, 1):
        works = [_Work(capture, recording.gaps.get(capture.id), share) for capture in group]
        origins_ns, note = _origins(works)
        rows = [work.row(ns, work.source.rank in blamed) for work, ns in zip(works, origins_ns, strict=True)]
        which, began = f", capture {number}" if count > 1 else "", dated(origins_ns[0])
        title = f"GPU activity{which} of {count}" if count > 1 else "GPU activity"
        plot = Activity(title, f"from {began}" if began else "", _PARTS, rows)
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
    several_hosts = len(works) > 1 and (len(hosts) > 1 or "" in hosts)
    apart = " The clocks of different hosts may disagree." if several_hosts else ""
    return [min(starts_ns)] * len(works), f"By time since the first work.{apart}"


def _longest(gaps: list[tuple[str, int, _Gap]]) -> list[Block]:
    longest = sorted(gaps, key=lambda each: -each[2].length_ns)[:_LISTED_GAPS]
    rows = [
        Row([where, duration(at_ns), duration(gap.length_ns), gap.under or "-", gap.ended_by])
        for where, at_ns, gap in longest
        if gap.length_ns >= LARGE_GAP_NS
    ]
    columns = ["GPU", "at", "length", "the host was in", "ended by"]
    return [Table("Longest gaps", columns, rows, "of the GPUs drawn", left=len(columns))] if rows else []


def _gap(work: Events, start_ns: int, end_ns: int, host: HostActivity | None) -> _Gap:
    name = work.names[work.name[np.searchsorted(work.start_ns, end_ns)]]
    under = ", at ".join(filter(None, [doing(host), code_place(host)])) if host else ""
    queued = ", which was already queued" if host and host.queued else ""
    return _Gap(start_ns, end_ns, under, short_name(name) + queued)

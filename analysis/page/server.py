"""The parts of an inference server's page. It has no steps: what counts is the cost of the same work."""

import numpy as np

from jitterscope.analysis.page import cards
from jitterscope.analysis.page.charts import (
    Axis,
    Chart,
    HeatMap,
    Lines,
    Mark,
    Plot,
    Series,
    heat_rows,
    short_labels,
)
from jitterscope.analysis.page.content import Block, Note, Row, Table, Tile, Tone, first_of
from jitterscope.analysis.page.training import source_row
from jitterscope.analysis.server_tables import excess, replica_figures, replica_title, sizes_table
from jitterscope.analysis.text import counted
from jitterscope.events.table import Floats
from jitterscope.events.text import printable
from jitterscope.processors.finding import Finding
from jitterscope.processors.robust import quantile
from jitterscope.processors.views import ReplicaView, RunView, SourceView

_MOST_CELLS, _MOST_BANDS, _MOST_ROWS = 240, 64, 12
_LAG_S = 10


def extent(run: RunView) -> str:
    iterations = counted(sum(replica.iterations for replica in run.replicas), "iteration")
    return f"An inference server, with {iterations}."


def tiles(run: RunView, findings: list[Finding]) -> list[Tile]:
    """Of the replicas that are running, or of the last moments of all if none is."""
    shown = _running(run)
    ratios = [replica.cost_ratio for replica in shown if replica.cost_ratio is not None]
    rates = [replica.tokens_per_s for replica in shown if replica.tokens_per_s is not None]
    when = "at its end" if run.state == "ended" else "latest"
    silent = sum(replica.state == "silent" for replica in shown)
    gpus = sum(source.state != "ended" or run.state == "ended" for source in run.sources)
    slow: Tone = "bad" if any(finding.state == "open" for finding in findings) else ""
    worst = f"worst replica, {when}" if len(ratios) > 1 else when
    return [
        Tile("Cost against usual", excess(max(ratios, default=None)), worst if ratios else "", slow),
        *[Tile("Tokens a second", f"{sum(rates):,.0f}", when)] * bool(rates),
        Tile(
            "Replicas",
            f"{len(shown):,}",
            f"{silent:,} silent" if silent else f"on {counted(gpus, 'GPU')}",
            "warn" if silent else "",
        ),
    ]


def _running(run: RunView) -> list[ReplicaView]:
    return [replica for replica in run.replicas if replica.state != "ended"] or run.replicas


def charts(run: RunView, findings: list[Finding], *, recorded: bool = False) -> list[Block]:
    replicas = [replica for replica in run.replicas if replica.history]
    if recorded and all(len(replica.history) < 2 for replica in replicas):
        return []
    if not replicas:
        return [Note("There is no chart yet, as no iteration has been seen.")]
    spans = [_spans_s(replica) for replica in replicas]
    first, newest = float(min(starts[0] for starts, _ in spans)), max(ends[-1] for _, ends in spans)
    # Replicas report at different moments, and one that is yet to must not look as if it had recovered.
    reporting = [ends[-1] for one, (_, ends) in zip(replicas, spans, strict=True) if one.state == "live"]
    last = float(min((end for end in reporting if end >= newest - _LAG_S), default=newest))
    shortest = min(np.median(ends - starts) for starts, ends in spans)
    edges = np.linspace(first, last, int(np.clip(round((last - first) / shortest), 1, _MOST_CELLS)) + 1)
    ratios, rates = np.stack([_on_grid(*each, edges) for each in zip(replicas, spans, strict=True)], axis=1)
    current = cards.current(findings, recorded=recorded)
    blamed = {row for row, replica in enumerate(replicas) if _is_blamed(replica, current)}
    plots: list[Plot] = [_costs(ratios)]
    if len(replicas) > 1:
        rows = heat_rows(ratios, _labels(replicas), _MOST_BANDS, blamed)
        note = "cost against usual" + "; a row shows the slowest of several" * (len(rows) < len(replicas))
        plots.append(HeatMap("Replicas", note, rows, [*map(replica_title, replicas)], "its usual cost"))
    if any(replica.tokens_per_s is not None for replica in replicas):
        traffic = Series("tokens a second", np.nansum(rates, 0).round(1).tolist(), "third", "filled")
        plots.append(Lines("Tokens a second", "traffic, which is never a finding", "number", [traffic]))
    marks = [
        _mark(one, first, last, recorded) for one in sorted(findings, key=lambda one: one not in current)
    ]
    return [Chart(Axis("clock", edges.tolist()), plots, marks, f"By time{cards.days(first, last)}.")]


def _labels(replicas: list[ReplicaView]) -> list[str]:
    """By their hosts if those are short, or their first ranks, or the ends of their hosts' names, or their places."""
    hosts = [printable(replica.hosts[0]) if replica.hosts else "" for replica in replicas]
    ranks = [f"rank {replica.ranks[0]}" + "+" * (len(replica.ranks) > 1) for replica in replicas]
    return short_labels(hosts, ranks, [f"…{host[-7:]}" for host in hosts])


def _spans_s(replica: ReplicaView) -> tuple[Floats, Floats]:
    """When its points began and ended. One that follows a long silence does not stand for that."""
    ends = np.maximum.accumulate([point.time_ns / 1e9 for point in replica.history])
    lengths = np.diff(ends)
    usual = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
    return ends - np.append(usual, np.where((lengths > 3 * usual) | (lengths == 0), usual, lengths)), ends


def _on_grid(replica: ReplicaView, spans: tuple[Floats, Floats], edges: Floats) -> Floats:
    """Its cost ratio and its tokens a second at the middle of each cell; NaN where it has no point."""
    (starts, ends), middles = spans, (edges[1:] + edges[:-1]) / 2
    at = np.minimum(np.searchsorted(ends, middles), len(ends) - 1)
    values = np.array([(point.cost_ratio, point.tokens_per_s) for point in replica.history], float).T
    return np.where((starts[at] <= middles) & (middles <= ends[at]), values[:, at], np.nan)


def _costs(ratios: Floats) -> Plot:
    def series(share: float) -> list[float | None]:
        percents = (100 * float(quantile(cell, share)) for cell in ratios.T)
        return [round(percent, 1) if percent == percent else None for percent in percents]

    several = len(ratios) > 1
    lines = [
        Series("slowest replica" if several else "cost", series(1)),
        *[Series("median replica", series(0.5), "second")] * (len(ratios) > 2),
        Series("usual", [100] * ratios.shape[1], "dim", "dashed"),
    ]
    return Lines("Cost of the same work", "in percent of the usual", "percent", lines)


def _mark(finding: Finding, first: float, last: float, recorded: bool) -> Mark:
    end_ns = finding.end_ns
    if finding.state == "accepted" and finding.kind != "hang":
        lasted_ns = finding.lost_ns * (1 + 1 / max(finding.slowdown, 0.01))
        end_ns = max(finding.start_ns + round(lasted_ns), finding.detected_ns)
    start, end = (
        min(max(s, first), last) for s in (finding.start_ns / 1e9, end_ns / 1e9 if end_ns else last)
    )
    return Mark(start, end, cards.mark_label(finding), "bad" if recorded else cards.TONES[finding.state])


def tables(run: RunView, current: list[Finding]) -> list[Block]:
    made = _replicas(run, current), Table.of(sizes_table(run), left=2, half=True), _gpus(run, current)
    return [table for table in made if table.rows]


def _replicas(run: RunView, current: list[Finding]) -> Table:
    def odd_first(one: ReplicaView) -> tuple[bool, bool, bool, float]:
        return not _is_blamed(one, current), one.state == "ended", not one.unjudged, -(one.cost_ratio or 0)

    rows = []
    for one in sorted(run.replicas, key=odd_first)[:_MOST_ROWS]:
        state = f"not judged: {printable(one.unjudged)}" if one.unjudged else one.state
        cells = [replica_title(one), state, *replica_figures(one), f"{one.iterations:,}"]
        rows.append(Row(cells, tone="bad" if _is_blamed(one, current) else "warn" if one.unjudged else ""))
    columns = ["replica", "state", "cost", "prefill", "decode", "tokens/s", "iterations"]
    note = f"{first_of(len(rows), len(run.replicas))}the latest cost against usual, the worst first"
    return Table("Replicas", columns, rows, note, left=2)


def _gpus(run: RunView, current: list[Finding]) -> Table:
    def blamed(source: SourceView) -> bool:
        return any(source.rank in one.ranks and source.host in ("", *one.hosts) for one in current)

    sources = [source for source in run.sources if source.state != "ended"] or run.sources
    odd_first = sorted(sources, key=lambda one: (not blamed(one), one.state != "silent", -(one.busy or 0)))
    rows = []
    for one in odd_first[:_MOST_ROWS]:
        busy = "-" if one.busy is None or one.state == "silent" else f"{one.busy:.0%}"
        rows.append(source_row(one, one.gpu[:12], [busy], blamed=blamed(one)))
    note = f"{first_of(len(rows), len(sources))}the latest share of time in iterations"
    return Table("How busy each GPU is", ["rank", "place", "busy"], rows, note, left=2, half=True)


def _is_blamed(replica: ReplicaView, findings: list[Finding]) -> bool:
    """Replicas with no index repeat their ranks, and are told apart by their hosts."""
    return any(
        set(one.ranks) & set(replica.ranks) and (not replica.hosts or set(one.hosts) & set(replica.hosts))
        for one in findings
    )

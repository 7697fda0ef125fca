"""What the owner of a server asks, as tables: cost against usual by replica, and time by batch size."""

from collections import defaultdict

from jitterscope.analysis.text import Table
from jitterscope.events.text import duration, listed, printable, ranks_phrase
from jitterscope.processors.views import ReplicaView, RunView, SizeView

_MOST_REPLICAS = 16


def replicas_table(run: RunView) -> Table:
    """The costliest first."""
    busy = defaultdict(list)
    for source in run.sources:
        busy[source.replica or "all"].append(f"{source.busy or 0:.0%}")
    rows = [
        [replica_title(replica), *replica_figures(replica), " ".join(busy[replica.name][:8])]
        for replica in sorted(run.replicas, key=lambda replica: -(replica.cost_ratio or 0))[:_MOST_REPLICAS]
    ]
    some = f", the {len(rows)} costliest of {len(run.replicas)}" * (len(rows) < len(run.replicas))
    columns = ["replica", "cost against usual", "prefill", "decode", "tokens a second", "GPUs busy"]
    return Table(f"Replicas, in their last seconds of work{some}", columns, rows)


def sizes_table(run: RunView) -> Table:
    by_size: dict[tuple[str, int], list[SizeView]] = defaultdict(list)
    for size in (size for replica in run.replicas for size in replica.sizes):
        by_size[size.phase, size.tokens].append(size)
    whole_ns, rows = max(sum(size.total_ns for sizes in by_size.values() for size in sizes), 1), []
    for (phase, tokens), sizes in sorted(by_size.items()):
        iterations, total_ns = sum(size.iterations for size in sizes), sum(size.total_ns for size in sizes)
        priced = [(size.total_ns, size.total_ns / size.cost_ratio) for size in sizes if size.cost_ratio]
        ratio = (
            sum(ns for ns, _ in priced) / max(sum(usual_ns for _, usual_ns in priced), 1) if priced else None
        )
        span = f"{tokens // 2 + 1:,} to {tokens:,}" if tokens > 2 else str(tokens or "unknown")
        each, share = duration(total_ns / iterations), f"{total_ns / whole_ns:.1%}"
        rows.append([phase, span, f"{iterations:,}", each, share, excess(ratio)])
    columns = ["phase", "tokens", "iterations", "each", "share", "cost against usual"]
    return Table("Time by batch size", columns, rows)


def replica_title(replica: ReplicaView) -> str:
    return ranks_phrase(replica.ranks) + f" on {printable(listed(replica.hosts, 2))}" * bool(replica.hosts)


def replica_figures(replica: ReplicaView) -> list[str]:
    """Its cost, prefill and decode against usual, and its tokens a second."""
    rate = "-" if replica.tokens_per_s is None else f"{replica.tokens_per_s:,.0f}"
    return [*map(excess, (replica.cost_ratio, replica.prefill_ratio, replica.decode_ratio)), rate]


def excess(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio - 1:+z.0%}"

"""Where the time went, by name."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jitterscope.analysis.trace.events import CALLS, GPU_WORK, NESTED, View, bin_edges, exclusive, plain

_TOTALS = {
    "count": ("duration_ns", "size"),
    "inclusive_ns": ("duration_ns", "sum"),
    "exclusive_ns": ("exclusive_ns", "sum"),
}


def flat_profile(view: View, by_rank: bool) -> pd.DataFrame:
    totals = (
        view.of(*CALLS, *GPU_WORK)
        .groupby(["name", "rank"] if by_rank else ["name"], observed=True)
        .agg(**_TOTALS)
    )
    return plain(totals).sort_values("exclusive_ns", ascending=False, kind="stable")


def time_profile(view: View, bins: int) -> pd.DataFrame:
    events = view.of(*CALLS, *GPU_WORK)
    bounds, places = bin_edges(events, bins), view.places(events.index)
    start, duration = view.whole["start_ns"].to_numpy(), view.whole["duration_ns"].to_numpy()
    codes, names = pd.factorize(events["name"])
    so_far = np.zeros((len(bounds), len(names)), np.int64)
    for totals, bound in zip(so_far, bounds, strict=True):
        np.add.at(
            totals, codes, np.maximum(exclusive(view.whole, np.clip(bound - start, 0, duration)), 0)[places]
        )
    table = pd.DataFrame(
        np.diff(so_far, axis=0), pd.Index(bounds[:-1], name="start_ns"), pd.Index(list(names), name="name")
    )
    return table[table.sum().sort_values(ascending=False, kind="stable").index]


def load_imbalance(view: View, top: int) -> pd.DataFrame:
    by_rank = flat_profile(view, True)["exclusive_ns"].unstack(fill_value=0)
    busiest = np.argsort(-by_rank.to_numpy(), axis=1, kind="stable")[:, :top]
    table = pd.DataFrame({"mean_ns": by_rank.mean(axis=1), "max_ns": by_rank.max(axis=1)})
    table["imbalance"] = (table["max_ns"] / table["mean_ns"]).fillna(1.0)
    table["top_ranks"] = by_rank.columns.to_numpy()[busiest].tolist()
    return table.sort_values("mean_ns", ascending=False, kind="stable")


def idle_time(view: View, names: Sequence[str]) -> "pd.Series[int]":
    calls = view.of(*CALLS)
    idle = view.whole["name"].isin(names).to_numpy()
    outermost = idle[view.places(calls.index)] & (view.nearest(idle, view.places(calls["parent"])) < 0)
    return calls["duration_ns"].where(outermost, 0).groupby(calls["rank"]).sum().rename("idle_ns")


def call_tree(view: View) -> pd.DataFrame:
    events = view.of(*NESTED, *GPU_WORK)
    on_gpu = events["category"].isin(GPU_WORK).to_numpy()
    above = np.where(on_gpu, events["launcher"], events["parent"])
    shown = view.whole.index.isin(events.index)
    above = np.append(view.whole.index, -1)[view.nearest(shown, view.places(above))]
    nodes: dict[tuple[int, str, str], int] = {}
    node_of = {-1: -1}
    columns = (events.index, above, events["name"], events["category"])
    order = np.argsort(on_gpu, kind="stable")  # a caller comes before its calls, but a launch may seem not to
    for label, parent, name, category in zip(*(np.asarray(c)[order].tolist() for c in columns), strict=True):
        node_of[label] = nodes.setdefault((node_of[parent], name, category), len(nodes))
    tree = pd.DataFrame(list(nodes), columns=["parent", "name", "category"])
    tree = tree.join(events.groupby(events.index.map(node_of)).agg(**_TOTALS))
    return _depth_first(tree)


def _depth_first(tree: pd.DataFrame) -> pd.DataFrame:
    children: dict[int, list[int]] = {}
    parents = tree.sort_values("inclusive_ns", kind="stable")["parent"]
    for node, parent in zip(parents.index.tolist(), parents.tolist(), strict=True):
        children.setdefault(parent, []).append(node)
    depths, pending = {}, [(node, 0) for node in children.get(-1, [])]
    while pending:
        node, depth = pending.pop()
        depths[node] = depth
        pending += [(child, depth + 1) for child in children.get(node, [])]
    tree = tree.loc[list(depths)]
    tree = tree.assign(depth=list(depths.values()), parent=tree.index.get_indexer(pd.Index(tree["parent"])))
    return tree.reset_index(drop=True)[["name", "category", "depth", "parent", *_TOTALS]]


def counter_by_call(view: View, counter: str) -> pd.DataFrame:
    whole, keys = view.whole, ["capture", "thread"]
    readings = whole[whole["category"].isin(["counter", "gauge"]) & (whole["name"] == counter)]
    if readings.empty:
        known = sorted(set(whole.loc[whole["category"] == "counter", "name"]))
        raise ValueError(f"the trace has no counter {counter!r}; it has {known or 'none'}")
    readings = readings[[*keys, "start_ns", "value"]].sort_values("start_ns", kind="stable")

    def at(column: str) -> "pd.Series[float]":
        times = whole[keys].assign(start_ns=whole[column]).sort_values("start_ns", kind="stable")
        return (
            pd.merge_asof(times, readings, on="start_ns", by=keys)
            .set_index(times.index)["value"]
            .sort_index()
        )

    inclusive = at("end_ns") - at("start_ns")
    table = whole[["name", "rank"]].assign(
        inclusive=inclusive, exclusive=exclusive(whole, inclusive.fillna(0).to_numpy())
    )
    return plain(table.loc[view.of(*CALLS).index].dropna())

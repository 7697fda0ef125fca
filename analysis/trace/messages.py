"""Who sent how much to whom, and when."""

from typing import Literal

import numpy as np
import pandas as pd

from jitterscope.analysis.trace.events import View, bin_edges

Unit = Literal["bytes", "messages"]


def comm_matrix(view: View, unit: Unit) -> pd.DataFrame:
    if unit not in ("bytes", "messages"):
        raise ValueError(f"unit must be 'bytes' or 'messages', not {unit!r}")
    sends = view.of("send").query("peer >= 0")
    ranks = pd.Index(
        sorted({*view.events["rank"].unique().tolist(), *sends["peer"].unique().tolist()} - {-1}), int
    )
    cells = np.zeros((len(ranks), len(ranks)), np.int64)
    pairs = tuple(ranks.get_indexer(pd.Index(sends[end])) for end in ("rank", "peer"))
    np.add.at(cells, pairs, sends["bytes"].to_numpy() if unit == "bytes" else 1)
    return pd.DataFrame(cells, ranks.rename("sender"), ranks.rename("receiver"))


def comm_by_rank(view: View) -> pd.DataFrame:
    sizes, counts = comm_matrix(view, "bytes"), comm_matrix(view, "messages")
    table = pd.DataFrame(
        {
            "sent_bytes": sizes.sum(axis=1),
            "received_bytes": sizes.sum(axis=0),
            "sent": counts.sum(axis=1),
            "received": counts.sum(axis=0),
        }
    ).rename_axis("rank")
    return table.assign(
        kernel_bytes=view.of("comm").groupby("rank")["bytes"].sum().reindex(table.index, fill_value=0)
    )


def message_histogram(view: View, bins: int) -> pd.DataFrame:
    counts, bounds = np.histogram(_transfers(view)["bytes"], bins)
    return pd.DataFrame({"from_bytes": bounds[:-1], "to_bytes": bounds[1:], "messages": counts})


def comm_over_time(view: View, bins: int) -> pd.DataFrame:
    transfers = _transfers(view)
    bounds = bin_edges(view.events[~view.events["category"].isin(["counter", "gauge"])], bins)
    place = np.searchsorted(bounds[1:-1], transfers["start_ns"], "right")
    table = (
        transfers["bytes"].groupby(place).agg(bytes="sum", messages="size").reindex(range(bins), fill_value=0)
    )
    return pd.DataFrame(table).set_index(pd.Index(bounds[:-1], name="start_ns"))


def _transfers(view: View) -> pd.DataFrame:
    """Messages, and communication kernels whose size was recorded."""
    return view.of("send", "comm").query("category == 'send' or bytes > 0")

"""Charts for a notebook. Each returns matplotlib's Axes."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jitterscope.analysis.plotting import require_matplotlib
from jitterscope.analysis.trace.events import CALLS, GPU_WORK
from jitterscope.events.text import short_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_BARS = 50_000
MAX_DEPTH = 6
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#332288")
_OTHER = "#bbbbbb"


def timeline(events: pd.DataFrame, ax: "Axes | None") -> "Axes":
    events = events[events["category"].isin([*CALLS, *GPU_WORK]) & (events["depth"] < MAX_DEPTH)]
    shown = events.nlargest(MAX_BARS, "duration_ns")
    keys = ["rank", "gpu", "stream", "thread", "on_gpu"]
    lanes = shown.assign(on_gpu=shown["depth"] < 0).groupby(keys)
    titles = [_lane_title(*key) for key in lanes.size().index]
    ax = _axes(ax, 1.5 + 0.35 * min(len(titles), 40))
    unit, size = _unit(events["end_ns"].max() - events["start_ns"].min() if len(events) else 0)
    left, right = (
        (shown[edge] - events["start_ns"].min()).to_numpy() / size for edge in ("start_ns", "end_ns")
    )
    height = 0.85 / (lanes["depth"].transform("max").clip(lower=0).to_numpy() + 1)
    top = lanes.ngroup().to_numpy() - 0.425 + shown["depth"].clip(lower=0).to_numpy() * height
    boxes = np.stack([[left, left, right, right], [top, top + height, top + height, top]]).T
    from matplotlib.collections import PolyCollection

    # With a GPU the kinds of work tell more than their thousands of names.
    by = shown["category" if (shown["depth"] < 0).any() else "name"].astype(str)
    leading = shown["exclusive_ns"].groupby(by).sum().nlargest(len(_COLOURS)).index
    texts = _texts([*leading, "other"])
    for label, colour, rows in [
        *((label, colour, by == label) for label, colour in zip(leading, _COLOURS, strict=False)),
        ("other", _OTHER, ~by.isin(leading)),
    ]:
        if rows.any():
            ax.add_collection(
                PolyCollection(list(boxes[rows]), color=colour, linewidth=0.2, label=texts[label])
            )
    every = len(titles) // 40 + 1
    ax.set_yticks(range(0, len(titles), every), titles[::every])
    ax.set(
        xlim=(0, right.max(initial=0) or 1), ylim=(max(len(titles), 1) - 0.5, -0.5), xlabel=f"time ({unit})"
    )
    if len(shown) < len(events):
        ax.set_title(f"The longest {len(shown):,} of {len(events):,} events; slice the trace to see the rest")
    return _with_legend(ax)


def bars(values: "pd.Series[int]", label: str, ax: "Axes | None") -> "Axes":
    """A bar for each name. Values are nanoseconds, or else counts."""
    ax = _axes(ax, 1 + 0.3 * len(values))
    unit, size = (
        _unit(values.abs().max() if len(values) else 0) if str(values.name).endswith("_ns") else ("", 1)
    )
    ax.barh(range(len(values)), values / size, color=np.where(values < 0, _COLOURS[2], _COLOURS[0]))
    ax.set_yticks(range(len(values)), [*map(_texts([*values.index]).__getitem__, values.index)])
    ax.set(ylim=(max(len(values), 1) - 0.4, -0.6), xlabel=f"{label} ({unit})" if unit else label)
    return ax


def over_time(table: pd.DataFrame, label: str, ax: "Axes | None") -> "Axes":
    """Stacked bars, from a table of times or amounts by `start_ns`."""
    ax, starts = _axes(ax, 4), (table.index - table.index[0]).to_numpy()
    width = starts[1] if len(starts) > 1 else 1
    unit, size = _unit(starts[-1] + width)
    if len(table.columns) > len(_COLOURS):
        table = table.iloc[:, : len(_COLOURS)].assign(other=table.iloc[:, len(_COLOURS) :].sum(axis=1))
    if label.endswith("time"):
        tall, tallness = _unit(table.sum(axis=1).max())
        table, label = table / tallness, f"{label} ({tall})"
    below, texts = np.zeros(len(table)), _texts([*map(str, table.columns)])
    for (name, values), colour in zip(table.items(), (*_COLOURS, _OTHER), strict=False):
        ax.bar(starts / size, values, width / size, below, align="edge", color=colour, label=texts[str(name)])
        below = below + values.to_numpy()
    ax.set(xlabel=f"time ({unit})", ylabel=label)
    return _with_legend(ax) if len(table.columns) > 1 else ax


def histogram(table: pd.DataFrame, ax: "Axes | None") -> "Axes":
    ax, widths = _axes(ax, 4), table["to_bytes"] - table["from_bytes"]
    ax.bar(table["from_bytes"], table["messages"], widths, align="edge", color=_COLOURS[0], edgecolor="white")
    ax.set(xlabel="size (bytes)", ylabel="messages")
    return ax


def matrix(table: pd.DataFrame, label: str, ax: "Axes | None") -> "Axes":
    ax = _axes(ax, 5, 6)
    image = ax.imshow(
        table if len(table) else [[0]], cmap="Blues", vmin=0, vmax=table.to_numpy().max(initial=1)
    )
    ax.figure.colorbar(image, ax=ax, label=label)
    ticks = range(0, len(table), len(table) // 16 + 1)
    ax.set_xticks(ticks, table.columns[ticks].astype(str))
    ax.set_yticks(ticks, table.index[ticks].astype(str))
    ax.set(xlabel="receiver", ylabel="sender")
    return ax


def _axes(ax: "Axes | None", height: float, width: float = 11) -> "Axes":
    if ax is not None:
        return ax
    require_matplotlib()
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def _with_legend(ax: "Axes") -> "Axes":
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def _lane_title(rank: int, gpu: int, stream: int, thread: int, on_gpu: bool) -> str:
    place = f"stream {stream}" if stream >= 0 else "GPU"
    place = f"GPU {gpu} {place}" if min(gpu, stream) >= 0 else place
    return f"rank {rank} {place}" if on_gpu else f"rank {rank} thread {thread}"


def _texts(names: list[str]) -> dict[str, str]:
    """matplotlib reads $ as mathematics, and hides a label that begins with an underscore."""
    texts = (
        (" " if text.startswith("_") else "") + text.replace("$", r"\$") for text in short_names(names, 45)
    )
    return dict(zip(names, texts, strict=True))


def _unit(ns: float) -> tuple[str, float]:
    return next(((unit, size) for unit, size in (("s", 1e9), ("ms", 1e6)) if ns >= 2 * size), ("µs", 1e3))

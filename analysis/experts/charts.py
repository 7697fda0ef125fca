"""The charts of `experts`."""

import re
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from jitterscope.analysis.experts import wording
from jitterscope.analysis.experts.study import Span
from jitterscope.analysis.page.charts import (
    Axis,
    Chart,
    HeatMap,
    Lines,
    Mark,
    Series,
    heat_rows,
    short_labels,
)
from jitterscope.analysis.text import counted
from jitterscope.events.table import Ints
from jitterscope.events.text import printable

_FULL_HEAT = 4
"""The load, over the mean, that takes the hottest shade."""
_MOST_ROWS, _MOST_COLUMNS, _MOST_BORDERS = 128, 512, 64


def heat_map(
    title: str, note: str, tokens: Ints, rows: Sequence[object], down: str, across: str, ranks: int = 1
) -> Chart:
    """Each cell against its row's mean. Where there are too many, one stands for the hottest of several."""
    columns = tokens.shape[1]
    firsts = np.arange(0, columns, -(-columns // _MOST_COLUMNS))
    most, ends = np.maximum.reduceat(tokens, firsts, axis=1), [*firsts[1:].tolist(), columns]
    names = [printable(str(name)) for name in rows]
    ratios, shown = most / np.maximum(tokens.mean(1, keepdims=True), 1e-9), []
    for row in heat_rows(ratios, distinct_parts(names), _MOST_ROWS):
        counts = most[np.broadcast_to(row.which, len(ends)), np.arange(len(ends))].tolist()
        shown.append(replace(row, amounts=[counted(count, "token") for count in counts]))
    plot = HeatMap(
        title,
        note,
        shown,
        [f"{down} {name}" for name in names],
        f"the {down}'s mean",
        cool=-100,
        hot=100 * (_FULL_HEAT - 1),
        ends=("no tokens", f"{_FULL_HEAT} times the mean"),
    )
    axis = Axis("count", [end - 0.5 for end in (0, *ends)], across, [end - 1 for end in ends])
    shared = " A cell shows the hottest of several." * (len(shown) * len(ends) < tokens.size)
    borders = [rank * columns / ranks - 0.5 for rank in range(1, ranks if ranks <= _MOST_BORDERS else 0)]
    marks = [Mark(at, at, "", "calm") for at in borders]
    return Chart(axis, [plot], marks, f"{across.capitalize()}s across, {down}s down.{shared}")


def distinct_parts(names: list[str]) -> list[str]:
    """Short labels that tell the names apart: without the words that all share, or else their places.

    >>> distinct_parts(["model.layers.1.mlp.gate", "model.layers.12.mlp.gate"]), distinct_parts(["11", "21"])
    (['1', '12'], ['11', '21'])
    >>> distinct_parts(["encoder.block.3.router", "decoder.block.3.router", "decoder.block.4.router"])
    ['encoder.3', 'decoder.3', 'decoder.4']
    """
    words = [re.findall(r"\d+|[^\W\d_]+", name) for name in names]
    shared = set.intersection(*(set(filter(str.isalpha, each)) for each in words))
    labels = [".".join(word for word in each if word not in shared) for each in words]
    return short_labels(names, labels)


def over_time(spans: Sequence[Span]) -> list[Chart]:
    axis = Axis.labelled("step", [wording.steps(span.first_step, span.last_step) for span in spans])
    ginis = [
        Series("by expert", [span.expert_gini for span in spans]),
        Series("by rank", [span.rank_gini for span in spans], "second"),
        Series("by expert, by chance", [span.chance_gini for span in spans], "dim", "dashed"),
    ]
    peaks = [
        Series("by expert", [span.expert_max_mean for span in spans]),
        Series("by rank", [span.rank_max_mean for span in spans], "second"),
    ]
    plots = Lines("Gini", "", "number", ginis), Lines("Max/mean", "", "number", peaks, bottom=1)
    return [Chart(axis, [plot], note="By step.", half=True) for plot in plots]

"""What chart.js draws: plots over one axis. Each value belongs to a cell between two edges of the axis."""

from collections.abc import Collection, Sequence
from typing import Literal, Self

import msgspec
import numpy as np

from jitterscope.analysis.page.content import Block, Tone
from jitterscope.events.table import Floats

Colour = Literal["accent", "second", "third", "bad", "warn", "warm", "dim"]


class Axis(msgspec.Struct, frozen=True):
    unit: Literal["count", "label", "clock", "ns"]
    """`count` is of numbered things, such as steps. `clock` is in seconds, and `ns` since some start."""
    edges: list[float]
    name: str = ""
    numbers: list[int] = []
    """For `count`: the number of the last thing in each cell, which holds as many as it is wide."""
    spans_s: list[tuple[float, float]] = []
    """For `count`, where known: when each cell began and ended."""
    labels: list[str] = []

    @classmethod
    def labelled(cls, name: str, labels: list[str]) -> Self:
        return cls("label", [at - 0.5 for at in range(len(labels) + 1)], name, labels=labels)


class Mark(msgspec.Struct, frozen=True):
    start: float
    end: float
    label: str
    tone: Tone


class Plot(msgspec.Struct, frozen=True, tag=True):
    title: str
    note: str


class Series(msgspec.Struct, frozen=True):
    name: str
    values: Sequence[float | None]
    tone: Colour = "accent"
    style: Literal["line", "dashed", "filled"] = "line"


class Lines(Plot, frozen=True):
    unit: Literal["ns", "percent", "number"]
    series: list[Series]
    bottom: float = 0
    top: float = 0
    """The scale reaches at least this far, so that two charts can have the same."""


class HeatRow(msgspec.Struct, frozen=True):
    label: str
    blamed: bool
    excess: list[int | None]
    """In percent."""
    which: list[int]
    """Whose value each cell shows, as an index into `HeatMap.names`. Just one if that never changes."""
    amounts: list[str] = []


class HeatMap(Plot, frozen=True):
    rows: list[HeatRow]
    names: list[str]
    against: str
    """What the excess is over."""
    cool: int = 0
    hot: int = 40
    ends: tuple[str, str] = ("usual", "+40%")


class Gap(msgspec.Struct, frozen=True):
    start: int
    end: int
    text: str


class ActivityRow(msgspec.Struct, frozen=True):
    label: str
    name: str
    blamed: bool
    edges: list[int]
    spent: list[list[int]]
    """For each part, the time spent in it up to each edge."""
    gaps: list[Gap]


class Activity(Plot, frozen=True):
    parts: list[tuple[str, Colour]]
    rows: list[ActivityRow]


class Chart(Block, frozen=True):
    axis: Axis
    plots: list[Plot]
    marks: Sequence[Mark] = ()
    """Of labels that would overlap, the first is shown."""
    note: str = ""


def heat_rows(
    ratios: Floats, labels: Sequence[str], most: int, blamed: Collection[int] = ()
) -> list[HeatRow]:
    """Past `most` rows, neighbours share one, which shows the hottest: one straggler in thousands is still seen.

    >>> heat_rows(np.array([[1, 1.5], [1.25, np.nan]]), ["a", "b"], most=1, blamed=[1])
    [HeatRow(label='b', blamed=True, excess=[25, 50], which=[1, 0], amounts=[])]
    """
    each, rows = -(-len(ratios) // most), []
    for first in range(0, len(ratios), each):
        band = np.nan_to_num(ratios[first : first + each], nan=-1, posinf=-1)
        excess = [round(100 * (ratio - 1)) if ratio >= 0 else None for ratio in band.max(0).tolist()]
        named = next((row for row in range(first, first + len(band)) if row in blamed), first)
        which = (first + band.argmax(0)).tolist() if each > 1 else [first]
        rows.append(HeatRow(labels[named], named in blamed, excess, which))
    return rows


def short_labels(*choices: list[str]) -> list[str]:
    """The first of these ways to label some rows that is short and tells them apart; or else their places."""
    for labels in choices:
        if len(set(labels)) == len(labels) and all(0 < len(label) <= 10 for label in labels):
            return labels
    return [f"#{place}" for place in range(1, len(choices[0]) + 1)]

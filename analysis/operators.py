"""GPU work by the operator that launched it, and copies by their kind."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from jitterscope.analysis.gaps import clipped
from jitterscope.analysis.text import Table
from jitterscope.collectors.reading.products import Products
from jitterscope.events.kinds import Kind
from jitterscope.events.table import Events
from jitterscope.events.text import duration

MOST_LISTED = 1000
_MOST_SHOWN = 8


class OperatorFigures(msgspec.Struct, frozen=True):
    name: str
    """The innermost operator or range around the launch."""
    kernels: int
    total_ns: int
    tflop_per_s: float | None
    """Of a matrix product's calls with recorded shapes, over their kernels' time."""


class CopyFigures(msgspec.Struct, frozen=True):
    name: str
    count: int
    total_ns: int
    bytes: int
    gb_per_s: float | None


class WorkSums:
    """Summed over the GPUs. Each list has the MOST_LISTED that took the most time, the longest first."""

    def __init__(self) -> None:
        self._by_operator: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3, np.int64))
        self._by_copy: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3, np.int64))

    def add(self, events: Events) -> None:
        launched = np.flatnonzero(events.are_kernels & (events.operator >= 0))
        _add(self._by_operator, events, events.operator, launched)
        _add(self._by_copy, events, events.name, np.flatnonzero(events.are(Kind.COPY)))

    def operators(self, products: Mapping[str, Products]) -> list[OperatorFigures]:
        speeds = {name: round(flops / ns / 1000, 3) for name, (flops, ns) in products.items() if ns}
        return [
            OperatorFigures(name, count, ns, speeds.get(name))
            for name, count, ns, _ in _longest(self._by_operator)
        ]

    def copies(self) -> list[CopyFigures]:
        return [
            CopyFigures(name, count, ns, size, round(size / ns, 3) if size and ns else None)
            for name, count, ns, size in _longest(self._by_copy)
        ]


def _add(sums: dict[str, np.ndarray], events: Events, codes: np.ndarray, rows: np.ndarray) -> None:
    if len(rows):
        found = np.zeros((3, len(events.names)), np.int64)
        for figure, values in zip(found, (1, events.duration_ns[rows], events.value[rows]), strict=True):
            np.add.at(figure, codes[rows], values)
        for code in np.flatnonzero(found[0]).tolist():
            sums[events.names[code]] += found[:, code]


def _longest(sums: dict[str, np.ndarray]) -> list[tuple[str, int, int, int]]:
    rows = [(name, int(count), int(ns), int(size)) for name, (count, ns, size) in sums.items()]
    return sorted(rows, key=lambda row: (-row[2], row[0]))[:MOST_LISTED]


def table(operators: Sequence[OperatorFigures], kernel_ns: int) -> Table:
    """Shares are of `kernel_ns`, the time of all kernels."""
    shown = operators[:_MOST_SHOWN]
    width = 5 if any(operator.tflop_per_s for operator in shown) else 4
    rows = [
        [
            clipped(operator.name, 70),
            f"{operator.total_ns / max(kernel_ns, 1):.1%}",
            duration(operator.total_ns),
            f"{operator.kernels:,}",
            f"{operator.tflop_per_s:.4g}" if operator.tflop_per_s else "-",
        ][:width]
        for operator in shown
    ]
    if (rest_ns := kernel_ns - sum(operator.total_ns for operator in operators)) >= 0.01 * kernel_ns > 0:
        rest = "(none recorded)" if len(operators) < MOST_LISTED else "(the rest)"
        rows.append([rest, f"{rest_ns / kernel_ns:.1%}", duration(rest_ns), "-", "-"][:width])
    columns = ["launched by", "share", "total", "kernels", "TFLOP/s"][:width]
    return Table("Heaviest operators", columns, rows)

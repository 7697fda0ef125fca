"""Compares two recordings of a server at equal work."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from jitterscope.analysis.comparison.hidden_changes import slow_stretch
from jitterscope.analysis.comparison.kernel_changes import kernel_changes
from jitterscope.analysis.comparison.result import Comparison, explained, measured
from jitterscope.analysis.comparison.sample import Sample
from jitterscope.events.table import Floats
from jitterscope.events.text import ranks_phrase
from jitterscope.processors.attribute import ledger
from jitterscope.processors.attribute.change import Change, Circumstances
from jitterscope.processors.baseline.cost_table import CostTable
from jitterscope.processors.baseline.model import StepPair
from jitterscope.processors.baseline.noise import slow_bar
from jitterscope.processors.baseline.price_index import Priced, price
from jitterscope.processors.baseline.server import TERMS as SERVER_TERMS
from jitterscope.processors.baseline.server_steps import mean_iterations
from jitterscope.processors.baseline.stragglers import excess, explains
from jitterscope.processors.costs import CellField, Costs
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS

_RESAMPLES, _MOST_EXPLAINED = 2000, 64
_RESOLUTION = 0.01
"""Widens every interval: the usual costs are themselves measured, and lie between known sizes."""
_Window = tuple[Costs, Priced, Floats]
_Windows = dict[int, list[_Window]]
"""By the source's row, in order."""


@dataclass(frozen=True)
class _Measured:
    slowdown: float
    """On `ranks`, or on all if there are none."""
    interval: tuple[float, float]
    windows: int
    ranks: list[int]
    steps: StepPair
    circumstances: Circumstances

    @property
    def where(self) -> str:
        return f" on {ranks_phrase(self.ranks)}" if self.ranks else ""

    def explained(self, result: Comparison) -> Comparison:
        lost_ns = self.slowdown * self.steps.before[StepField.TIME]
        explanation = ledger.explain(Change(*self.steps, self.circumstances), lost_ns)
        return explained(result, explanation, lost_ns, self.ranks)


@dataclass(frozen=True)
class _Prices:
    """What BASE says that work should cost."""

    table: CostTable
    usual: _Windows
    """BASE's own windows, if NEW has the same ranks: a GPU that was as slow in BASE is no regression."""
    texts: dict[int, str]


def at_equal_work(result: Comparison, base: Sample, new: Sample, gate: float) -> Comparison:
    table = CostTable()
    # By turns from each source, so that no one GPU sets the costs.
    for _, _, costs, figures in sorted(base.windows, key=lambda window: window[:2]):
        table.learn(costs, figures, for_good=False)
    matched, now = _priced(new, table, gate)
    if not now:
        return replace(result, matched=0.0, summary="Inconclusive: they have no iterations of like sizes.")
    ranks = [source.rank for source in new.roster.sources]
    usual = _priced(base, table, gate)[1] if [source.rank for source in base.roster.sources] == ranks else {}
    prices = _Prices(table, usual, base.roster.names.texts | new.roster.names.texts)
    found = _compare(prices, now, ranks, gate)
    result, how = measured(result, found.slowdown, *found.interval, gate)
    how, share = f"{how}{found.where}", f"{matched:.0%} of the new work could be matched"
    result = replace(result, matched=round(matched, 3), kernels=kernel_changes(*found.steps, prices.texts))
    if matched < THRESHOLDS.least_matched:
        result, share = replace(result, verdict="inconclusive"), f"{share}, which is too little to tell"
    elif result.verdict == "regression":
        result = found.explained(result)
        how += f": {result.reason}"
    elif found.windows < THRESHOLDS.least_rounds:
        result, how = replace(result, verdict="inconclusive"), f"{how}, but NEW has too few seconds of work"
    elif stretch := _stretch(result, prices, now, ranks, gate):
        result, how = replace(result, verdict="inconclusive"), f"{how}, but {stretch}"
    summary = f"{result.verdict.capitalize()}. {SERVER_TERMS.in_comparison} {how}. {share}."
    return replace(result, summary=summary)


def _stretch(result: Comparison, prices: _Prices, now: _Windows, ranks: list[int], gate: float) -> str | None:
    """Names the longest slowdown that the mean of all windows hides, if there is one."""
    stretches = []
    for row, windows in now.items():
        usual = _ratios(prices.usual[row]) if row in prices.usual else np.ones(len(windows))
        if part := slow_stretch(usual, _ratios(windows), gate):
            stretches.append((part.stop - part.start, part.start, len(windows)))
    if not stretches:
        return None
    length, start, of = max(stretches)
    during = {row: windows[start : start + length] for row, windows in now.items() if len(windows) > start}
    slow = _compare(prices, during, ranks, gate)
    if slow.slowdown < gate or slow.windows < THRESHOLDS.least_rounds:
        return None
    when = f"for {length / of:.0%} of NEW, from {start / of:.0%} of the way in"
    return f"{when}, it is {slow.slowdown:.0%} longer{slow.where}: {slow.explained(result).reason}"


def _compare(prices: _Prices, now: _Windows, ranks: list[int], gate: float) -> _Measured:
    rows, usual = sorted(now), prices.usual
    before = np.array([_losses(usual[row]).sum(0) if row in usual else (1, 0, 0) for row in rows])
    after = np.array([_losses(now[row]).sum(0) for row in rows])
    own = after[:, 1] / after[:, 0] - before[:, 1] / before[:, 0]
    lag = excess(1 + own, np.ones(len(own)))[0]
    blamed = [
        row for row, slow in zip(rows, explains(lag, max(own.max(), slow_bar(gate))), strict=True) if slow
    ]

    offsets = dict(zip(rows, before[:, 1:].sum(1) / before[:, 0], strict=True))
    losses = np.concatenate([_losses(now[row]) for row in blamed or rows])
    scales = np.concatenate([np.full(len(now[row]), 1 + offsets[row]) for row in blamed or rows])
    usual_ns = losses[:, 0] * scales
    picks = np.random.default_rng(0).integers(len(losses), size=(_RESAMPLES, min(len(losses), 500)))
    low, high = np.quantile(losses.sum(1)[picks].sum(1) / usual_ns[picks].sum(1) - 1, [0.025, 0.975]).tolist()

    windows = [(*window, prices.table.gauges) for row in blamed or rows for window in now[row]]
    steps = mean_iterations(windows[:: len(windows) // _MOST_EXPLAINED + 1])
    known = Circumstances(prices.texts, sources=len(rows), singled_out=len(blamed), serves=True)
    slowdown, interval = float(losses.sum() / usual_ns.sum() - 1), (low - _RESOLUTION, high + _RESOLUTION)
    return _Measured(slowdown, interval, len(losses), sorted({ranks[row] for row in blamed}), steps, known)


def _priced(sample: Sample, table: CostTable, gate: float) -> tuple[float, _Windows]:
    """The share that was matched, and each source's windows in which some work was."""
    by_row, matched_ns, all_ns = defaultdict(list), 0.0, 0.0
    for _, row, costs, figures in sample.windows:
        all_ns += (time_ns := float(costs.cells[:, CellField.COUNT] @ costs.name_ns.sum(1)))
        if priced := price(costs, table, gate, suspect=False):
            by_row[row].append((costs, priced, figures))
            matched_ns += priced.matched_share * time_ns
    return matched_ns / max(all_ns, 1), by_row


def _losses(windows: list[_Window]) -> Floats:
    """For each window: its usual time, its own loss, and its loss in transfers."""
    return np.array([[part.sum() for part in priced.by_cell] for _, priced, _ in windows])


def _ratios(windows: list[_Window]) -> Floats:
    """Each window's time over its usual time."""
    losses = _losses(windows)
    ratios: Floats = losses.sum(1) / losses[:, 0]
    return ratios

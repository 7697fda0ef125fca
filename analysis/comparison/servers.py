"""Compares two recordings of a server at equal work."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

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


@dataclass(frozen=True)
class ServerComparison:
    slowdown: float
    """On `rows`, or on all sources if there are none."""
    interval: tuple[float, float]
    windows: int
    matched: float
    """The share of NEW's kernel time that BASE has the cost of."""
    rows: list[int]
    steps: StepPair
    change: Change


def _compare(base: Sample, new: Sample, gate: float) -> ServerComparison | None:
    """None if no work can be matched."""
    table = CostTable()
    # By turns from each source, so that no one GPU sets the costs.
    for _, _, costs, figures in sorted(base.windows, key=lambda window: window[:2]):
        table.learn(costs, figures, for_good=False)
    (_, usual), (matched, now) = _priced(base, table, gate), _priced(new, table, gate)
    if not now:
        return None
    rows = sorted(now)
    # A GPU that was as slow in BASE is no regression.
    same = [source.rank for source in base.roster.sources] == [source.rank for source in new.roster.sources]
    before = np.array([_losses(usual[row]).sum(0) if same and row in usual else (1, 0, 0) for row in rows])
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

    windows = [(*window, table.gauges) for row in blamed or rows for window in now[row]]
    steps = mean_iterations(windows[:: len(windows) // _MOST_EXPLAINED + 1])
    known = Circumstances(
        base.roster.names.texts | new.roster.names.texts,
        sources=len(rows),
        singled_out=len(blamed),
        serves=True,
    )
    slowdown, interval = float(losses.sum() / usual_ns.sum() - 1), (low - _RESOLUTION, high + _RESOLUTION)
    return ServerComparison(slowdown, interval, len(losses), matched, blamed, steps, Change(*steps, known))


def _priced(
    sample: Sample, table: CostTable, gate: float
) -> tuple[float, dict[int, list[tuple[Costs, Priced, Floats]]]]:
    """The share that was matched, and each source's windows in which some work was."""
    by_row, matched_ns, all_ns = defaultdict(list), 0.0, 0.0
    for _, row, costs, figures in sample.windows:
        all_ns += (time_ns := float(costs.cells[:, CellField.COUNT] @ costs.name_ns.sum(1)))
        if priced := price(costs, table, gate, suspect=False):
            by_row[row].append((costs, priced, figures))
            matched_ns += priced.matched_share * time_ns
    return matched_ns / max(all_ns, 1), by_row


def _losses(windows: list[tuple[Costs, Priced, Floats]]) -> Floats:
    """For each window: its usual time, its own loss, and its loss in transfers."""
    return np.array([[part.sum() for part in priced.by_cell] for _, priced, _ in windows])


def at_equal_work(result: Comparison, base: Sample, new: Sample, gate: float) -> Comparison:
    if (found := _compare(base, new, gate)) is None:
        return replace(result, matched=0.0, summary="Inconclusive: they have no iterations of like sizes.")
    result, how = measured(result, found.slowdown, *found.interval, gate)
    doubt = ""
    if found.matched < THRESHOLDS.least_matched:
        doubt = ", which is too little to tell"
    elif found.windows < THRESHOLDS.least_rounds and result.verdict != "regression":
        doubt = ", which is too few seconds of work"
    result = replace(
        result,
        verdict="inconclusive" if doubt else result.verdict,
        matched=round(found.matched, 3),
        kernels=kernel_changes(*found.steps, dict(found.change.circumstances.texts)),
    )
    summary = f"{result.verdict.capitalize()}. {SERVER_TERMS.in_comparison} {how}"
    if ranks := sorted({new.roster.sources[row].rank for row in found.rows}):
        summary += f" on {ranks_phrase(ranks)}"
    if result.verdict == "regression":
        lost_ns = found.slowdown * found.steps.before[StepField.TIME]
        result = explained(result, ledger.explain(found.change, lost_ns), lost_ns, ranks)
        summary += f": {result.reason}"
    return replace(result, summary=f"{summary}. {found.matched:.0%} of the new work could be matched{doubt}.")

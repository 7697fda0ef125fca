"""A server's priced windows as two typical steps, usual and actual, so that the ledger can explain them."""

from collections.abc import Sequence

import numpy as np

from jitterscope.events.table import Floats
from jitterscope.processors.baseline.model import StepPair
from jitterscope.processors.baseline.price_index import Priced
from jitterscope.processors.baseline.profile import DerivedField, Typical
from jitterscope.processors.costs import CellField, Costs
from jitterscope.processors.measure.shapes import NAME_SHIFT, SIZED_FLAG
from jitterscope.processors.measure.steps.gauges import GAUGE_FIGURES
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS


def mean_iterations(windows: Sequence[tuple[Costs, Priced, Floats, Floats]]) -> StepPair:
    """Each window comes with its figures, and those of its baseline."""
    sides = []
    # A new name at a known size has replaced another. At a new size it may just be that size's kernel.
    novel = [
        name
        for _, priced, *_ in windows
        if priced.index > 1 + THRESHOLDS.least_change and not priced.broad
        for name in priced.names[
            priced.is_new & (priced.actual_ns * (priced.usual_ns == 0))[priced.exact].any(0)
        ].tolist()
    ]
    for side in (1, 0):
        names: dict[int, float] = {}
        figures, iterations = np.zeros(len(StepField)), sum(costs.iterations for costs, *_ in windows)
        for costs, priced, *_ in windows:
            weights = priced.count / iterations
            name_ns = weights @ (_comparable(priced, novel), priced.actual_ns)[1 - side]
            for name, ns in zip(
                priced.names[~priced.transfers].tolist(), name_ns[~priced.transfers].tolist(), strict=True
            ):
                names[name] = names.get(name, 0) + ns
            gaps_ns, lead_ns = weights @ priced.gaps_ns[side], weights.sum() * priced.lead_ns[side]
            figures[StepField.COMPUTE] += name_ns @ ~priced.transfers
            figures[[StepField.WAIT, StepField.COMM, StepField.COLLECTIVE]] += name_ns @ priced.transfers
            figures[StepField.KERNELS] += weights @ costs.cells[:, CellField.KERNELS]
            figures[[StepField.SHORT_GAPS, StepField.SCHEDULER_GAP]] += gaps_ns, lead_ns
            figures[StepField.LONG_GAPS] += (
                pause_ns := (name_ns.sum() + gaps_ns + lead_ns) * priced.pause_share[side]
            )
            figures[StepField.TIME] += name_ns.sum() + gaps_ns + lead_ns + pause_ns
        figures[[StepField.QUEUED_GAPS, StepField.RANGE_GAP, StepField.TOP_GAP]] = np.nan
        gauges = np.array([(usual if side else own)[GAUGE_FIGURES] for _, _, own, usual in windows])
        known = np.isfinite(gauges).sum(0)
        figures[GAUGE_FIGURES] = np.where(known, np.nansum(gauges, 0), np.nan) / np.maximum(known, 1)
        derived = np.zeros(len(DerivedField))
        derived[DerivedField.TRANSFER] = figures[StepField.COMM]
        ids = np.array(sorted(name for name, ns in names.items() if ns > 0), np.int64)
        times_ns = np.array([names[name] for name in ids.tolist()])
        sides.append(Typical(figures, derived, ids << NAME_SHIFT | SIZED_FLAG, times_ns, np.ones(len(ids))))
    return StepPair(*sides)


def _comparable(priced: Priced, novel: list[int]) -> Floats:
    """The usual times. A library picks among its kernels by size, so where a cell's work has only moved between
    names that the window has anyway, they share the cell's ratio."""
    actual_ns, usual_ns = priced.actual_ns, priced.usual_ns
    ratio = (actual_ns @ ~priced.transfers) / np.maximum(usual_ns @ ~priced.transfers, 1)
    is_novel = np.isin(priced.names, novel)
    moved = (actual_ns > THRESHOLDS.replacement_factor * usual_ns) | (actual_ns < THRESHOLDS.most * usual_ns)
    mixed = (moved.any(1) & (actual_ns @ is_novel == 0))[:, None] & ~priced.transfers
    usual_ns = np.where(mixed, actual_ns / np.maximum(ratio, 1 / 100)[:, None], usual_ns)
    # Where a replacing kernel could not be matched, its usual time was that of the kernel that it replaced.
    replaced = np.argmax(priced.count @ (usual_ns - actual_ns) * ~is_novel)
    usual_ns[:, replaced] += usual_ns @ is_novel
    return usual_ns * ~is_novel

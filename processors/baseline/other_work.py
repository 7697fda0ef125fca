"""Tells a round of other work, which is not judged, from a step that is only slow."""

import numpy as np

from jitterscope.processors.align.round import Round
from jitterscope.processors.baseline.baseline import Baseline
from jitterscope.processors.robust import quantile
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS

WORK_FIELDS = StepField.KERNELS, StepField.COMPUTE


def is_other_work(round: Round, baseline: Baseline) -> bool:
    """Whether the round lacks the kernels of a step, as an evaluation does, or was cut in another way."""
    usual = baseline.usual
    if round.series.by != baseline.series.by or not baseline.metric.terms.evidence_key:
        return round.series.by != baseline.series.by
    kernels, compute_ns = (quantile(round.figures[:, field]) for field in WORK_FIELDS)
    other_count, longer = differences(kernels, compute_ns, *usual_work(baseline))
    if not (other_count or longer):
        return False
    by_time, by_name = usual.missing_from(round.shape)
    if not round.series.is_like(baseline.series) and _repeats_step(round, baseline):
        return True
    # With as many kernels and most names the same, a few have been replaced: that is the same work.
    return by_time >= 0.5 and (other_count or by_name > 0.5)


def usual_work(baseline: Baseline) -> tuple[float, float]:
    return max(baseline.usual[StepField.KERNELS], 1), baseline.usual[StepField.COMPUTE]


def differences(
    kernels: float, compute_ns: float, usual_kernels: float, usual_ns: float
) -> tuple[bool, bool]:
    """Whether a round has another count of kernels than usual, and whether they took longer."""
    longer = compute_ns > (1 + THRESHOLDS.least_change) * usual_ns and kernels > 2
    return abs(kernels / usual_kernels - 1) > THRESHOLDS.other_work, longer


def _repeats_step(round: Round, baseline: Baseline) -> bool:
    """Whether a new anchor cuts the same kernels into longer or shorter steps, by the shapes that remain."""
    usual = baseline.usual
    kept_ns = usual.shape_ns[np.isin(usual.shape, round.shape)].sum()
    repeats = quantile(usual.speeds(round)[1], 1) / max(kept_ns, 1)
    return not abs(repeats - 1) < THRESHOLDS.other_work

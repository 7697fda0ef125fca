"""Routing became more uneven: a rank's experts got more of the tokens, or each layer's busiest did."""

import math

import numpy as np

from jitterscope.events.kinds import ROUTING_UNIT
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.finding import Evidence
from jitterscope.processors.robust import weighted_quantile
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS

_EVIDENCE = {
    "expert_load": StepField.EXPERT_LOAD,
    "expert_rank_max_mean": StepField.EXPERT_RANK_MAX_MEAN,
    "expert_gini": StepField.EXPERT_GINI,
}


def claim(change: Change) -> Claim | None:
    before, after = change.before, change.after
    if not math.isfinite(before[StepField.EXPERT_LOAD] + after[StepField.EXPERT_LOAD]):
        return None
    rise = after[StepField.EXPERT_LOAD] / max(before[StepField.EXPERT_LOAD], 1) - 1
    own_ns = (
        _take_slower(change, rise) + _take_larger(change, rise) if rise > THRESHOLDS.least_change else 0.0
    )
    # A straggler is judged by its own time; what the others wait for it is the same loss.
    wait_ns = 0.0 if change.circumstances.singled_out else _take_wait(change)
    evidence: Evidence = {
        key + suffix: round(step[figure] / ROUTING_UNIT, 3)
        for key, figure in _EVIDENCE.items()
        for suffix, step in (("_before", before), ("", after))
        if math.isfinite(step[figure])
    }
    figure = StepField.EXPERT_LOAD if own_ns >= wait_ns else StepField.EXPERT_RANK_MAX_MEAN
    who = (
        f"{change.whose} experts get" if own_ns >= wait_ns else "in each layer the busiest rank's experts get"
    )
    now, usual = after[figure] / ROUTING_UNIT, before[figure] / ROUTING_UNIT
    return Claim(
        own_ns + wait_ns, f"{who} {now:.2f} times an even share of tokens, up from {usual:.2f}", evidence
    )


def _take_slower(change: Change, rise: float) -> float:
    """Kernels at their usual shapes. What has slowed the dense kernels too is the GPU, and is left."""
    timed = change.usual_ns > 0
    if not timed.any():
        return 0.0
    usual_ns = change.usual_ns[timed]
    growth = change.slower_ns[timed] / usual_ns
    common = max(weighted_quantile(growth, usual_ns, THRESHOLDS.unaffected_kernels), 0)
    if growth.max() - common < rise / THRESHOLDS.kernel_contrast:
        common = 0  # none stands out, so all may be the experts'
    most_ns = np.clip(change.slower_ns - common * change.usual_ns, 0, rise * (1 + common) * change.usual_ns)
    change.slower_ns = change.slower_ns - most_ns
    return float(most_ns.sum())


def _take_larger(change: Change, rise: float) -> float:
    """Kernels whose grids or counts follow the tokens."""
    names, _, slower_ns = change.by_name()
    left, old = dict(zip(names.tolist(), slower_ns.tolist(), strict=True)), change.before.by_name()
    most_ns = sum(
        min(max(ns - old[name] - left.get(name, 0), 0), rise * old[name])
        for name, ns in change.after.by_name().items()
        if name in old
    )
    taken_ns = max(min(change.more_work_ns, most_ns), 0)
    change.more_work_ns -= taken_ns
    return taken_ns


def _take_wait(change: Change) -> float:
    """Each layer waits for its busiest rank, for the experts' time multiplied by that rank's excess."""
    rise = change.growth(StepField.EXPERT_RANK_MAX_MEAN) / ROUTING_UNIT
    if rise <= THRESHOLDS.least_change:
        return 0.0
    # The experts' time is unknown, but it is within the compute, and the wait for it was within all waits.
    excess = change.before[StepField.EXPERT_RANK_MAX_MEAN] / ROUTING_UNIT - 1
    experts_ns = change.before[StepField.COMPUTE]
    if excess > THRESHOLDS.least_change:
        experts_ns = min(experts_ns, change.before[StepField.WAIT] / excess)
    return change.take_wait(rise * experts_ns)


def untested(change: Change) -> str | None:
    """Most jobs have no experts, so no routing at all is not worth a word."""
    known = [math.isfinite(step[StepField.EXPERT_LOAD]) for step in (change.before, change.after)]
    return "routing was recorded for only a part of the steps" if any(known) and not all(known) else None


CAUSE = Cause(
    "experts",
    25,
    claim,
    "The hardware is not at fault. Check the data mix and the balancing loss; `jitterscope experts` shows the "
    "hottest experts, and what placing them anew would gain.",
    untested,
    in_servers=False,
)

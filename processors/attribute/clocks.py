"""The mechanism that `thermal`, `power` and `clock` share: kernels follow a falling clock."""

import numpy as np

from jitterscope.processors.attribute.change import Change, Claim
from jitterscope.processors.attribute.clock_law import gpu_time
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS


def flagged(change: Change, reason: StepField) -> bool:
    return change.after[reason] >= 1 - THRESHOLDS.most


def claim_fall(change: Change, because: str) -> Claim | None:
    """Each shape's share of time that scales with 1/clock lies between none and all, and its slowdown tells
    which. What is slower than the clock can explain is left for other causes."""
    before, after = change.before, change.after
    core, memory = (
        before[clock] / after[clock] if before[clock] * after[clock] > 0 else 1.0
        for clock in (StepField.SM_MHZ, StepField.MEM_MHZ)
    )
    if max(core, memory) < 1 + THRESHOLDS.least_change:
        return None
    most_ns = change.usual_ns * _most_growth(core, memory, 1.0)
    explicable_ns = np.minimum(change.slower_ns, most_ns).sum()
    in_all_ns = change.usual_ns.sum() * _most_growth(core, memory, change.circumstances.clock_share)
    most_ns *= min(in_all_ns / max(explicable_ns, 1), 1)
    clock = StepField.SM_MHZ if core >= memory else StepField.MEM_MHZ
    evidence = change.both("sm_mhz", StepField.SM_MHZ) | change.both("mem_mhz", StepField.MEM_MHZ)
    evidence |= change.both("temperature_c", StepField.TEMPERATURE_C)
    evidence |= change.both("power_w", StepField.POWER_W)
    which = "" if clock == StepField.SM_MHZ else "memory "
    return Claim(
        change.take_slower(most_ns),
        f"{because}, {which}{before[clock]:.0f} to {after[clock]:.0f} MHz",
        evidence,
    )


def _most_growth(core: float, memory: float, share: float) -> float:
    """The most that the clock law lets work grow when its clocks run so many times slower, if no more than
    `share` of its time follows the core's. The rest may follow the memory's, or neither."""
    cores = np.array([share, share, 0.0])
    memories = np.array([0.0, 1 - share, 1.0])
    return (
        float(gpu_time(1 - cores - memories, cores * core, memories * memory).max()) - 1
    ) * THRESHOLDS.clock_allowance


def untested(change: Change) -> str | None:
    if change.before[StepField.SM_MHZ] * change.after[StepField.SM_MHZ] > 0:
        return None
    return "no clock telemetry"


def reason_untested(change: Change) -> str | None:
    return untested(change) or (
        "no clock reasons in the telemetry" if np.isnan(change.after[StepField.THERMAL]) else None
    )

"""Another process runs on the same GPU."""

import math

from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS


def claim(change: Change) -> Claim | None:
    if change.growth(StepField.PROCESSES) < 1 - THRESHOLDS.most:
        return None
    # Time slices show as longer kernels, and as gaps before kernels that were launched in time.
    taken_ns, change.queued_gaps_ns = change.take_slower() + change.queued_gaps_ns, 0
    if math.isnan(change.after[StepField.QUEUED_GAPS]):
        taken_ns += max(change.short_gaps_ns, 0)
        change.short_gaps_ns = 0
        if abs(change.after.gap_place) < THRESHOLDS.steady_place:
            taken_ns += change.take_long_gaps()
    usual = round(change.before[StepField.PROCESSES])
    counts = f"{max(round(change.after[StepField.PROCESSES]), usual + 1)} processes where {usual} ran"
    return Claim(
        taken_ns,
        f"another process shares {change.whose} GPU, {counts}",
        change.both("processes", StepField.PROCESSES),
    )


def untested(change: Change) -> str | None:
    known = math.isfinite(change.before[StepField.PROCESSES] + change.after[StepField.PROCESSES])
    return None if known else "no count of processes in the telemetry"


CAUSE = Cause(
    "contention",
    20,
    claim,
    "Find the other process with `nvidia-smi`, and stop it or move it to another GPU.",
    untested,
    needs_steps=False,
)

"""Many short gaps all through the step: the host does not launch kernels as fast as they run."""

import math

from jitterscope.events.text import duration
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.summary import StepField

_GRAPH_GAP_NS = 5000
"""A graph's kernels follow each other more closely."""


def claim(change: Change) -> Claim:
    before_ns, after_ns = (
        step[StepField.SHORT_GAPS] / max(step[StepField.KERNELS], 1) for step in (change.before, change.after)
    )
    gaps = f"{duration(after_ns)} between kernels, up from {duration(before_ns)}"
    because = f"{change.whose} host launches too slowly, with {gaps}"
    if change.circumstances.serves and before_ns < _GRAPH_GAP_NS < after_ns:
        because = f"CUDA graphs seem to be lost, with {gaps}"
    evidence = change.both("short_gap_ns", StepField.SHORT_GAPS)
    evidence |= change.both("gap_with_work_queued_ns", StepField.QUEUED_GAPS)
    return Claim(change.short_gaps_ns, because, evidence)


def untested(change: Change) -> str | None:
    if math.isnan(change.after[StepField.QUEUED_GAPS]):
        return "no launch times, so short gaps are taken for late launches"
    return None


CAUSE = Cause(
    "launch",
    80,
    claim,
    "Check the host's CPU load, affinity and frequency, and any new hooks or logging. CUDA graphs remove the cost.",
    untested,
    server_advice="Check that CUDA graphs are still captured (enforce_eager, the engine's log), and the host's CPU.",
)

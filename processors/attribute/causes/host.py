"""Time that the host spends between launches under a named range that is not the loader's."""

import math

from jitterscope.events.text import duration, short_name
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS


def claim(change: Change) -> Claim | None:
    if change.circumstances.serves:
        now, usual = (duration(step[StepField.SCHEDULER_GAP]) for step in (change.after, change.before))
        because = f"the scheduler takes {now} between iterations, up from {usual}"
        evidence = change.both("scheduler_gap_ns", StepField.SCHEDULER_GAP)
        return Claim(change.growth(StepField.SCHEDULER_GAP), because, evidence)
    if not (name := change.text(change.circumstances.gap_range)):
        return None
    usual_ns, now_ns = (max(0, step[StepField.RANGE_GAP]) for step in (change.before, change.after))
    taken_ns = change.take_long_gaps(now_ns - usual_ns - max(change.growth(StepField.LOADER_GAPS), 0))
    because = f"{change.whose} GPU waits {duration(taken_ns)} longer while the host is in {short_name(name)}"
    evidence = {"range_gap_ns_before": round(usual_ns), "range_gap_ns": round(now_ns)}
    return Claim(taken_ns, because, {**evidence, "range": name})


def untested(change: Change) -> str | None:
    """Worth a word only where a long gap has grown that it might have named."""
    unnamed = math.isnan(change.after[StepField.RANGE_GAP]) and change.growth(StepField.LOADER_GAPS) <= 0
    grown = change.growth(StepField.LONG_GAPS) > THRESHOLDS.least_change * change.before[StepField.TIME]
    if unnamed and grown and not change.circumstances.serves:
        return "no named host ranges were recorded"
    return None


CAUSE = Cause(
    "host",
    65,
    claim,
    "Profile the host in the named range (py-spy). Make that work asynchronous, or do it less often.",
    untested,
    server_advice="Check the host's CPU (throttling, other pods, affinity), and profile the scheduler with py-spy.",
)

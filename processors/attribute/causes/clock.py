"""Clocks fell with no throttle reason."""

from jitterscope.processors.attribute import clocks
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.summary import StepField


def claim(change: Change) -> Claim | None:
    if any(
        clocks.flagged(change, reason)
        for reason in (StepField.THERMAL, StepField.POWER_CAP, StepField.HW_SLOWDOWN)
    ):
        return None
    return clocks.claim_fall(change, f"{change.whose} GPU's clock fell with no throttle reason given")


CAUSE = Cause(
    "clock",
    12,
    claim,
    "Look for locked or application clocks with `nvidia-smi -q -d CLOCK`, or a changed power mode.",
    clocks.untested,
    needs_steps=False,
)

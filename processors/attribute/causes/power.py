"""Clocks fell under a power cap or brake."""

from jitterscope.processors.attribute import clocks
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.summary import StepField


def claim(change: Change) -> Claim | None:
    if not (clocks.flagged(change, StepField.POWER_CAP) or clocks.flagged(change, StepField.HW_SLOWDOWN)):
        return None
    return clocks.claim_fall(change, f"{change.whose} GPU is held back by a power limit")


CAUSE = Cause(
    "power",
    11,
    claim,
    "Check the power limit with `nvidia-smi -q -d POWER`, then the node's supplies and any rack-wide cap.",
    clocks.reason_untested,
    needs_steps=False,
)

"""Clocks fell with a thermal reason set."""

from jitterscope.processors.attribute import clocks
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS


def claim(change: Change) -> Claim | None:
    # A hardware slowdown may be heat or power, and does not say which.
    hot = (
        clocks.flagged(change, StepField.HW_SLOWDOWN)
        and change.after[StepField.TEMPERATURE_C] >= THRESHOLDS.hot_gpu_c
    )
    if not (hot or clocks.flagged(change, StepField.THERMAL)):
        return None
    return clocks.claim_fall(change, f"{change.whose} GPU is thermally throttled")


CAUSE = Cause(
    "thermal",
    10,
    claim,
    "Drain the node and check its cooling: fans, airflow, inlet temperature and the heat sink.",
    clocks.reason_untested,
    needs_steps=False,
)

"""Gaps under calls that allocate or free memory."""

import math

from jitterscope.events.text import duration
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.summary import StepField


def claim(change: Change) -> Claim:
    idle = duration(change.after[StepField.ALLOCATOR_GAPS])
    because = f"{change.whose} GPU idles {idle} a step under memory allocation calls"
    return Claim(
        change.growth(StepField.ALLOCATOR_GAPS),
        because,
        change.both("allocator_gap_ns", StepField.ALLOCATOR_GAPS),
    )


def untested(change: Change) -> str | None:
    silent = not change.after[StepField.ALLOCATOR_GAPS] and math.isnan(change.after[StepField.QUEUED_GAPS])
    return "no host calls were recorded" if silent else None


CAUSE = Cause(
    "allocator",
    60,
    claim,
    "Memory is short or fragmented. Remove calls to empty_cache(), lower the peak, or try expandable segments.",
    untested,
    in_servers=False,
)

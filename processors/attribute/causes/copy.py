"""Memory copies that no compute hides."""

from jitterscope.events.text import duration
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.summary import StepField


def claim(change: Change) -> Claim:
    now, usual = duration(change.after[StepField.COPY]), duration(change.before[StepField.COPY])
    because = f"{change.whose} memory copies hold up {now} of a step, up from {usual}"
    return Claim(change.growth(StepField.COPY), because, change.both("exposed_copy_ns", StepField.COPY))


CAUSE = Cause(
    "copy",
    90,
    claim,
    "Use pinned memory and asynchronous copies, and check the PCIe link's width and generation.",
    in_servers=False,
)

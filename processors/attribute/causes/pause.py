"""Long gaps at changing places, mostly in some steps only."""

from jitterscope.events.text import duration
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.summary import StepField


def claim(change: Change) -> Claim:
    taken_ns = change.take_long_gaps()
    because = f"{change.whose} host stalls for about {duration(taken_ns)} in the middle of a step"
    return Claim(taken_ns, because, change.both("longest_gap_ns", StepField.TOP_GAP))


CAUSE = Cause(
    "pause",
    71,
    claim,
    "Look for garbage collection (try gc.freeze(), or collect on all ranks at once), CPU throttling and swapping.",
)

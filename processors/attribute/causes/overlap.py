"""Less communication is hidden behind compute."""

from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.summary import StepField


def claim(change: Change) -> Claim | None:
    if not change.before[StepField.COMM] or not change.after[StepField.COMM]:
        return None
    usual, now = (
        max(1 - step[StepField.WAIT] / step[StepField.COMM], 0) for step in (change.before, change.after)
    )
    because = f"compute hides {now:.0%} of the communication, down from {usual:.0%}"
    uncovered_ns = change.growth(StepField.WAIT) - change.growth(StepField.COMM)
    return Claim(change.take_wait(uncovered_ns), because, change.both("exposed_comm_ns", StepField.WAIT))


CAUSE = Cause(
    "overlap",
    110,
    claim,
    "Look for a new synchronisation between compute and communication, and at bucket sizes and stream priorities.",
    in_servers=False,
)

"""A long gap at the same place in each step, or under a data-loader range."""

import math

from jitterscope.events.text import duration, short_name
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS


def claim(change: Change) -> Claim:
    now, usual = change.after.gap_place, change.before.gap_place
    # A stall in some steps only is the loader's if it comes where input is taken.
    if abs(usual) > THRESHOLDS.most:
        at_intake = (now * usual.conjugate()).real > THRESHOLDS.steady_place * abs(now * usual)
    else:
        at_intake = change.after[StepField.TOP_GAP_PLACE] < THRESHOLDS.least_change
    in_one_place = abs(now) > THRESHOLDS.steady_place and (at_intake or not change.circumstances.intermittent)
    taken_ns = change.take_long_gaps(math.inf if in_one_place else change.growth(StepField.LOADER_GAPS))
    evidence = change.both("long_gap_ns", StepField.LONG_GAPS)
    if change.growth(StepField.LOADER_GAPS) > taken_ns / 2:
        evidence |= change.both("loader_gap_ns", StepField.LOADER_GAPS)
        waits = "for the data loader"
    else:
        waits = "for input, at the same place each time"
    if following := change.text(change.circumstances.gap_before):
        evidence["gap_before"] = short_name(following)
    return Claim(taken_ns, f"{change.whose} GPU waits {duration(taken_ns)} longer {waits}", evidence)


CAUSE = Cause(
    "input",
    70,
    claim,
    "Check the data loader: its workers, the storage and the host's CPU. If the job idles by design, "
    "set --pacing paced.",
    in_servers=False,
)

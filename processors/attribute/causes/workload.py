"""More or larger kernels in a step."""

import numpy as np

from jitterscope.events.text import duration, short_name
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.baseline.profile import DerivedField
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS


def claim(change: Change) -> Claim | None:
    before, after = change.before, change.after
    larger_messages = (
        after[StepField.COMM_BYTES] > (1 + THRESHOLDS.least_change) * before[StepField.COMM_BYTES] > 0
    )
    same_shapes = np.array_equal(before.shape, after.shape)
    same_work = same_shapes and np.allclose(before.shape_count, after.shape_count, THRESHOLDS.least_change)
    if same_work and not larger_messages:
        return None
    taken_ns = max(change.more_work_ns, 0) + change.take_wait(change.lead(DerivedField.COMPUTE_LEAD))
    evidence = change.both("compute_ns", StepField.COMPUTE) | change.both("kernels", StepField.KERNELS)
    if larger_messages:
        taken_ns += change.take_wait(
            before[DerivedField.TRANSFER] * (after[StepField.COMM_BYTES] / before[StepField.COMM_BYTES] - 1)
        )
        evidence |= change.both("comm_bytes", StepField.COMM_BYTES)
    old = before.by_name()
    grown = {name: ns - old.get(name, 0) for name, ns in after.by_name().items()}
    name = max(grown, key=lambda name: grown[name], default=None)
    if name is not None and grown[name] < 0.5 * taken_ns:
        name = None
    more_kernels = after[StepField.KERNELS] > (1 + THRESHOLDS.least_change) * before[StepField.KERNELS]
    how = "more" if more_kernels else "larger"
    because = f"{change.whose} steps hold {how} kernels, {duration(taken_ns)} more work"
    if larger_messages and taken_ns > 2 * change.more_work_ns:
        more = after[StepField.COMM_BYTES] / before[StepField.COMM_BYTES] - 1
        because = f"{change.whose} steps send {more:.0%} more bytes"
    elif text := change.text(name):
        because += f", most of it in {short_name(text)}" + ("" if name in old else ", which is new")
    return Claim(taken_ns, because, evidence, name)


CAUSE = Cause(
    "workload",
    50,
    claim,
    "The hardware is not at fault. Check batch sizes, sequence lengths and how the work is shared among ranks.",
    in_servers=False,
)

"""One or a few kernel names are slower at their usual shapes, and the rest are not."""

import numpy as np

from jitterscope.events.text import duration, short_name
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.finding import Evidence
from jitterscope.processors.robust import weighted_quantile
from jitterscope.processors.thresholds import THRESHOLDS


def claim(change: Change) -> Claim | None:
    names, usual_ns, slower_ns = change.by_name()
    if len(names) < 2:
        return None
    growth = slower_ns / usual_ns
    # What the rest have grown by. No one name may decide it, however heavy.
    weight = np.sqrt(np.minimum(usual_ns, np.sort(usual_ns)[-2]))
    common = max(weighted_quantile(growth, weight, THRESHOLDS.unaffected_kernels), 0)
    beyond_ns = np.where(
        growth > THRESHOLDS.kernel_contrast * common + 2 * THRESHOLDS.least_change,
        slower_ns - common * usual_ns,
        0,
    )
    worst = np.argsort(-beyond_ns, kind="stable")[: THRESHOLDS.few_names]
    worst = worst[beyond_ns[worst] > 0]
    if not len(worst) or beyond_ns[worst].sum() < THRESHOLDS.most * beyond_ns.sum():
        return None
    chosen = np.isin(change.name, names[worst])
    taken_ns = np.where(chosen, change.slower_ns - common * change.usual_ns, 0)
    change.slower_ns = change.slower_ns - taken_ns
    top, name = worst[0], int(names[worst[0]])
    usual, now = usual_ns[top], usual_ns[top] + slower_ns[top]
    evidence: Evidence = {"kernel_ns_before": round(usual), "kernel_ns": round(now)}
    evidence["other_kernels_slowdown"] = round(float(common), 3)
    because = f"{short_name(change.text(name) or 'one kernel')} takes {duration(now)} a step, up from {duration(usual)}"
    return Claim(float(taken_ns.sum()), because, evidence, name)


def untested(change: Change) -> str | None:
    return (
        "one kernel name alone cannot tell a slow kernel from a slow GPU"
        if len(set(change.name)) < 2
        else None
    )


CAUSE = Cause(
    "kernel",
    30,
    claim,
    "Look at what changed for this kernel: library version, autotuning, or its data. Profile it with Nsight Compute.",
    untested,
    needs_steps=False,
)

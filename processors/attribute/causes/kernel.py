"""One or a few kernel names are slower at their usual shapes, and the rest are not; or they have been replaced."""

import numpy as np

from jitterscope.events.text import duration, short_name, short_names
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.finding import Evidence
from jitterscope.processors.measure.shapes import NAME_SHIFT
from jitterscope.processors.robust import quantile, weighted_quantile
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS


def claim(change: Change) -> Claim | None:
    return _replaced(change) or _slower(change)


def _replaced(change: Change) -> Claim | None:
    """A few new names do the work of others, and all else is at its usual shapes."""
    before, after = change.before.by_name(), change.after.by_name()
    new = {name: ns for name, ns in after.items() if name not in before}
    kept = THRESHOLDS.peer_likeness
    shed = {name: ns - after.get(name, 0) for name, ns in before.items() if after.get(name, 0) < kept * ns}
    new_ns, shed_ns, shape = sum(new.values()), sum(shed.values()), change.after.shape
    if (
        not 0 < len(new) <= THRESHOLDS.few_names
        or not shed_ns < new_ns < THRESHOLDS.replacement_factor * shed_ns
    ):
        return None
    same_sizes = np.isin(shape, change.before.shape) | np.isin(shape >> NAME_SHIFT, list(new))
    if not same_sizes.all() or new_ns - shed_ns < change.growth(StepField.COMPUTE) / 2:
        return None
    # On a slower GPU, the kernel for a new size is slower as well.
    others = ~np.isin(change.name, list(shed)) & (change.usual_ns > 0)
    common = max(0, quantile(change.slower_ns[others] / change.usual_ns[others]))
    if new_ns / shed_ns - 1 < THRESHOLDS.kernel_contrast * common:
        return None
    change.slower_ns, change.more_work_ns = change.slower_ns * ~np.isin(change.name, list(shed)), 0
    name, old = (max(times, key=times.__getitem__) for times in (new, shed))
    now, usual = short_names([change.text(each) or "an unnamed kernel" for each in (name, old)])
    because = f"{now} has replaced {usual}, and takes {duration(new_ns)} {change.a_step}, up from {duration(shed_ns)}"
    evidence: Evidence = {"kernel_ns_before": round(shed_ns), "kernel_ns": round(new_ns)}
    return Claim(
        new_ns - shed_ns, because, evidence | {"replaced_kernel": change.text(old) or "unknown"}, name
    )


def _slower(change: Change) -> Claim | None:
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
    text = short_name(change.text(name) or "one kernel")
    because = f"{text} takes {duration(now)} {change.a_step}, up from {duration(usual)}"
    return Claim(float(taken_ns.sum()), because, evidence, name)


def untested(change: Change) -> str | None:
    if not len(change.name):
        return "no kernel runs at a shape that it had before"
    if np.ptp(change.name) == 0:
        return "one kernel name alone cannot tell a slow kernel from a slow GPU"
    return None


CAUSE = Cause(
    "kernel",
    30,
    claim,
    "Look at what changed for this kernel: library version, autotuning, or its data. Profile it with Nsight Compute.",
    untested,
    needs_steps=False,
    server_advice="Look at what changed in the engine's or a library's version or flags, and roll it back.",
)

"""Most shapes on a GPU are slower, and neither clocks nor another process explain it."""

from jitterscope.processors.attribute.causes import kernel
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.finding import Evidence
from jitterscope.processors.thresholds import THRESHOLDS


def claim(change: Change) -> Claim | None:
    _, usual_ns, slower_ns = change.by_name()
    if untested(change) or slower_ns.sum() <= 0:
        return None
    growth = float(slower_ns.sum() / usual_ns.sum())
    share = float(usual_ns[slower_ns * THRESHOLDS.kernel_contrast > growth * usual_ns].sum() / usual_ns.sum())
    if share < 0.5 or growth < THRESHOLDS.least_change:
        return None
    evidence: Evidence = {"kernel_slowdown": round(growth, 3), "share_of_kernel_time_slower": round(share, 2)}
    return Claim(
        change.take_slower(), f"{change.whose} GPU takes {growth:.0%} longer over the same kernels", evidence
    )


def untested(change: Change) -> str | None:
    if change.circumstances.singled_out:
        return None
    if why := kernel.untested(change):
        return why
    if not change.after.sized and change.circumstances.sources > 1:
        return "no grid sizes to tell slower GPUs from larger work"
    return None


CAUSE = Cause(
    "device",
    40,
    claim,
    "Drain the GPU and test it with `dcgmi diag`. Check its clocks, ECC errors and the kernel log for Xid errors.",
    untested,
    needs_steps=False,
)

"""Compares two recordings by their whole time, as one pass each. One pass shows no noise, so only a large
difference at like work counts."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from jitterscope.analysis.comparison.kernel_changes import KernelChange, changes_by_name
from jitterscope.analysis.comparison.result import ON_OTHER_GPU, Comparison
from jitterscope.analysis.gaps import code_place, doing
from jitterscope.analysis.whole import Whole, Work
from jitterscope.collectors.reading.host_activity import HostActivity
from jitterscope.events.text import duration, short_name
from jitterscope.processors.attribute import ledger
from jitterscope.processors.attribute.ledger import NO_REASON, UNEXPLAINED

BEYOND_DOUBT = 0.25
_LEAST_MATCHED = 0.5
_LIKE_COUNTS = 1.1


@dataclass(frozen=True)
class PassComparison:
    base_ns: int
    new_ns: int
    matched: float
    """The share of NEW's kernel time that is in kernels which BASE has."""
    unlike: str | None
    """Why the times cannot be set against each other."""
    kernels: list[KernelChange]
    growth_ns: dict[str, float]
    """By cause."""
    reasons: dict[str, str]

    @property
    def slowdown(self) -> float:
        return self.new_ns / self.base_ns - 1

    def differs_by(self, share: float) -> bool:
        return not self.unlike and max(self.new_ns / self.base_ns, self.base_ns / self.new_ns) >= 1 + share


def compare_passes(base: Whole | None, new: Whole | None, *, other_gpu: bool) -> PassComparison | None:
    """None if either is no pass."""
    if not (base and new and base.work and new.work):
        return None
    old, now = base.work, new.work
    before, after = (
        {name: (ns, work.counts[name]) for name, ns in work.times_ns.items()} for work in (old, now)
    )
    kernels = changes_by_name(before, after)
    growth_ns, reasons = Counter[str](), dict[str, str]()
    for part in sorted(new.longest, key=lambda part: new.longest[part] - base.longest[part]):
        if (more_ns := new.longest[part] - base.longest[part]) > 0:
            if part == "compute":
                cause, reason = _in_compute(more_ns, kernels, other_gpu)
            else:
                cause, reason = _elsewhere(part, more_ns, base, new)
            growth_ns[cause] += more_ns
            reasons[cause] = reason
    base_ns, new_ns = (max(sum(side.longest.values()), 1) for side in (base, new))
    unlike = "a part of one is missing" if base.incomplete or new.incomplete else _unlike(old, now)
    return PassComparison(base_ns, new_ns, _shared(now, old), unlike, kernels, dict(growth_ns), reasons)


def _shared(work: Work, other: Work) -> float:
    total_ns = max(sum(work.times_ns.values()), 1)
    return float(sum(ns for name, ns in work.times_ns.items() if name in other.times_ns) / total_ns)


def _unlike(old: Work, now: Work) -> str | None:
    if old.marks and now.marks and old.marks != now.marks:
        if len(old.marks) == len(now.marks):
            return "they declare different work"
        return "they hold different numbers of steps"
    if max(_shared(old, now), _shared(now, old)) < _LEAST_MATCHED:
        return "they have too few kernels in common"
    # Without a mark, a recording that was only left on for longer would pass for a slower one.
    calls = float(
        np.median([now.counts[name] / old.counts[name] for name in old.counts.keys() & now.counts.keys()])
    )
    if not len(old.marks) == len(now.marks) == 1 and max(calls, 1 / calls) > _LIKE_COUNTS:
        return f"NEW calls the same kernels {calls:.2g} times as often"
    return None


def _in_compute(more_ns: int, kernels: list[KernelChange], other_gpu: bool) -> tuple[str, str]:
    if not other_gpu and kernels and (top := kernels[0]).change_ns >= 0.6 * more_ns:
        name = short_name(top.name)
        if top.base_count and top.new_count >= 1.5 * top.base_count:
            return "workload", f"{name} is called {top.new_count:g} times, not {top.base_count:g}"
        before = f"not {duration(top.base_ns)}" if top.base_count else "and is new"
        return "kernel", f"{name} takes {duration(top.new_ns)}, {before}"
    return UNEXPLAINED, f"its kernels take {duration(more_ns)} longer, and {NO_REASON}"


def _elsewhere(part: str, more_ns: int, base: Whole, new: Whole) -> tuple[str, str]:
    more = duration(more_ns)
    if part == "copy":
        return "copy", f"copies that no compute hides take {more} longer"
    if part == "comm":
        return UNEXPLAINED, f"the GPU waits {more} longer for communication, and {NO_REASON}"
    grown_ns = Counter({gaps.host: gaps.total_ns for gaps in new.gaps})
    grown_ns.subtract({gaps.host: gaps.total_ns for gaps in base.gaps})
    host, host_ns = max(grown_ns.items(), key=lambda item: item[1], default=(HostActivity(), 0))
    where = ", at ".join(filter(None, [doing(host), code_place(host)])) if host_ns >= more_ns / 2 else ""
    under = f", with the host in {where}" * bool(where)
    if part == "idle":
        if where:
            return "host", f"the GPU idles {more} longer{under}"
        return UNEXPLAINED, f"the GPU idles {more} longer, and {NO_REASON}"
    return part, f"the GPU waits {more} longer for {'input' if part == 'input' else 'launches'}{under}"


def as_passes(result: Comparison, passes: PassComparison | None, least: float, why: str) -> Comparison:
    """`why` they cannot be compared by steps. `least` is the difference that is beyond doubt."""
    if passes is None:
        return replace(result, summary=f"Inconclusive: {why}.")
    result = replace(
        result,
        slowdown=None if passes.unlike else round(passes.slowdown, 4),
        matched=round(passes.matched, 3),
        kernels=passes.kernels,
        base=replace(result.base, pass_ns=passes.base_ns),
        new=replace(result.new, pass_ns=passes.new_ns),
    )
    times = f"As one pass, NEW takes {duration(passes.new_ns)} and BASE {duration(passes.base_ns)}"
    matched = f"{passes.matched:.0%} of NEW's kernel time is in kernels that BASE has."
    if not passes.differs_by(least):
        doubt = passes.unlike or f"one pass shows only a difference of {least:.0%} or more"
        return replace(result, summary=f"Inconclusive: {why}. {times}, but {doubt}. {matched}")
    if passes.slowdown < 0:
        summary = f"Improvement. {times}, {-passes.slowdown:.1%} less. {matched}"
        return replace(result, verdict="improvement", summary=summary)
    entries = ledger.split(passes.new_ns - passes.base_ns, passes.growth_ns)
    cause = ledger.largest(entries)
    reason = passes.reasons[cause] + ON_OTHER_GPU * result.on_other_gpu
    return replace(
        result,
        verdict="regression",
        summary=f"Regression. {times}, {passes.slowdown:.1%} longer: {reason}. {matched}",
        cause=cause,
        reason=reason,
        ledger=entries,
        advice=ledger.advice(cause),
    )

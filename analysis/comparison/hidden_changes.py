"""What a median step that has not moved can hide."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jitterscope.analysis.comparison.sample import Sample
from jitterscope.events.table import Floats
from jitterscope.events.text import duration

_SMOOTHING = 9
_LEAST_STRETCH_SHARE = 0.02


def slow_stretch(base: Floats, new: Floats, gate: float) -> slice | None:
    """NEW's longest run of steps that are slower by the gate, unless BASE has one too, as for a warm-up.

    >>> slow_stretch(np.ones(40), np.repeat([1.0, 1.3, 1.0], [20, 10, 10]), 0.1)
    slice(20, 30, None)
    """
    bar = float(np.median(base)) * (1 + gate)
    usual, found = _longest_above(base, bar), _longest_above(new, bar)
    usual_steps, steps = usual.stop - usual.start, found.stop - found.start
    least = max(_width(new) // 2 + 1, _LEAST_STRETCH_SHARE * len(new))
    if steps < least:
        return None
    longer = steps > 2 * usual_steps and steps / len(new) > 2 * usual_steps / len(base)
    return found if longer or np.median(new[found]) >= (1 + gate) * np.median(base[usual]) else None


def _width(times: Floats) -> int:
    return min(max(len(times) // 4, 3) | 1, _SMOOTHING)


def _longest_above(times: Floats, bar: float) -> slice:
    width = _width(times)
    smooth = np.median(sliding_window_view(np.pad(times, width // 2, "reflect"), width), axis=1)
    begins, ends = np.flatnonzero(np.diff(smooth >= bar, prepend=False, append=False)).reshape(-1, 2).T
    if not len(begins):
        return slice(0, 0)
    longest = int(np.argmax(ends - begins))
    return slice(int(begins[longest]), int(ends[longest]))


def higher_mean(base: Floats, new: Floats, gate: float) -> str | None:
    before, after = (
        np.minimum(times, np.quantile(times, 0.97, method="lower")).mean() for times in (base, new)
    )
    if after < before * (1 + gate):
        return None
    return f"some steps are so slow that the mean is up by {after / before - 1:.0%}"


def outside_steps(base: Sample, new: Sample, step_ns: float, gate: float) -> str | None:
    """A start-up is as long in a longer recording, and evaluations take as large a share: neither is a change."""
    if not (base.whole and new.whole):
        return None
    old, now = base.whole, new.whole
    alike = (old.kernels, base.steps) == (now.kernels, new.steps)
    if base.by == "windows":
        if old.kernels == now.kernels and abs(now.time_ns - old.time_ns) >= gate * old.time_ns:
            return f"as many kernels span {duration(now.time_ns)}, not {duration(old.time_ns)}"
        return None
    # Each edge of a capture may cut a step anywhere.
    edges_ns = 0 if alike else 2 * step_ns * max(old.captures, now.captures)
    change_ns = abs(now.outside_ns - old.outside_ns) - edges_ns
    old_share, new_share = (side.outside_ns / max(side.time_ns - side.outside_ns, 1) for side in (old, now))
    if change_ns < gate * min(old.time_ns, now.time_ns) or abs(new_share - old_share) < gate:
        return None
    return f"the time outside the steps went from {duration(old.outside_ns)} to {duration(now.outside_ns)}"

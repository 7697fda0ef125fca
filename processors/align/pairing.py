"""Numbers found steps alike on two ranks, by their lengths: clocks cannot be compared across hosts."""

import numpy as np

from jitterscope.events.table import Floats
from jitterscope.processors.thresholds import THRESHOLDS

LOOKS = (12, 72)
"""How many steps to compare at first, and if those show no clear match."""
_OVERLAP = 8


def shift(reference: Floats, own: Floats) -> int | None:
    """The step of the reference that is our first, or None if no shift stands out.

    >>> lengths = np.random.default_rng(0).uniform(90, 110, 15)
    >>> shift(lengths[:12], lengths[3:]), shift(lengths[3:], lengths[:12])
    (3, -3)
    """
    errors = {}
    for by in sorted(range(_OVERLAP - len(own), len(reference) - _OVERLAP + 1), key=abs):
        theirs, ours = reference[max(by, 0) :], own[max(-by, 0) :]
        size = min(len(theirs), len(ours))
        if size >= _OVERLAP:
            errors[by] = float(np.sort(np.abs(theirs[:size] - ours[:size]))[size * 3 // 4])
    if not errors:
        return None
    least, rounding_ns = min(errors.values()), float(own[0]) / 10**6
    best = next(by for by, error in errors.items() if error <= least + least / 2 + rounding_ns)
    typical = float(np.median(list(errors.values())))
    return best if errors[best] <= THRESHOLDS.pairing_error * typical + rounding_ns else None

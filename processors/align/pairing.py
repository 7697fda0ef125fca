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
    errors, short = {}, []
    for by in sorted(range(_OVERLAP - len(own), len(reference) - _OVERLAP + 1), key=abs):
        theirs, ours = reference[max(by, 0) :], own[max(-by, 0) :]
        size = min(len(theirs), len(ours))
        if size >= _OVERLAP:
            errors[by] = float(np.sort(np.abs(theirs[:size] - ours[:size]))[size * 3 // 4])
            short += [by] * (2 * size < min(len(reference), len(own)))
    if not errors:
        return None
    typical, rounding_ns = float(np.median(list(errors.values()))), float(own[0]) / 10**6
    # Any two short stretches of like steps agree better than a slowdown does with the rest. A short overlap must
    # therefore stand out from the shifts beside it.
    beside = {
        by: np.median([errors[by + near] for near in (-2, -1, 1, 2) if by + near in errors]) for by in short
    }
    errors = {
        by: error
        for by, error in errors.items()
        if error <= THRESHOLDS.pairing_error * beside.get(by, np.inf)
    }
    least = min(errors.values())
    best = next(by for by, error in errors.items() if error <= least + least / 2 + rounding_ns)
    return best if errors[best] <= THRESHOLDS.pairing_error * typical + rounding_ns else None

"""The one rule for a straggler, which findings, `compare` and `rank_skew_ratio` all use."""

import numpy as np

from jitterscope.events.table import Floats, Ints, Mask
from jitterscope.processors.robust import medians, over_sources, quantile
from jitterscope.processors.thresholds import THRESHOLDS


def excess(own: Floats, usual: Floats) -> tuple[Floats, Floats]:
    """How much more each rank's own time has grown than that of the fastest ranks, and how much theirs has.

    What all ranks share may add the same time to each, or the same share, so neither is an excess.
    `own` may have a row for each of several rounds.

    >>> excess(np.array([110.0, 110, 165, 140]), np.array([100.0, 100, 150, 100]))[0].round().tolist()
    [0.0, 0.0, 0.0, 30.0]
    """
    growth = own - usual
    shared = over_sources(growth, THRESHOLDS.fastest_ranks)
    common = shared[..., None]
    if len(usual) > 1 and np.count_nonzero(grown := common > 0):
        ratio = over_sources(growth / np.where(usual > 0, usual, np.nan), THRESHOLDS.fastest_ranks)
        common = np.where(grown, np.fmax(common, ratio[..., None] * usual), common)
    return growth - common, shared


def explains(excess: Floats, loss: Floats | float) -> Mask:
    return excess >= THRESHOLDS.straggler_share * loss


def peer_medians(own: Floats, groups: Ints) -> Floats:
    """For each rank, the median of its peers and itself."""
    result = np.empty(len(own))
    for group in set(groups.tolist()):
        result[groups == group] = medians(own[groups == group, None])
    return result


def skew(own: Floats, groups: Ints) -> float | None:
    """The largest excess over peers, as a share of their time."""
    if len(own) == 1:
        return 0.0 if own[0] > 0 else None
    usual = peer_medians(own, groups)
    largest = quantile(excess(own, usual)[0] / np.where(usual > 0, usual, np.nan), 1)
    return None if np.isnan(largest) else largest

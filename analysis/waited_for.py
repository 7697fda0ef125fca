"""The ranks that the others wait for, from a recording's totals. It needs no steps, so a short one will do."""

from collections.abc import Sequence

import msgspec
import numpy as np

from jitterscope.events.table import Floats, Ints
from jitterscope.events.text import ranks_phrase
from jitterscope.processors.baseline.noise import slow_bar
from jitterscope.processors.baseline.stragglers import excess, explains, peer_medians
from jitterscope.processors.measure.totals import PARTS
from jitterscope.processors.thresholds import THRESHOLDS
from jitterscope.processors.views import SourceView

_DOING = {
    "compute": "computes",
    "copy": "copies memory",
    "input": "waits for input",
    "launch": "waits for its host",
    "idle": "is idle",
}


class WaitedFor(msgspec.Struct, frozen=True):
    ranks: list[int]
    part: str
    """The part of the breakdown in which they differ most from their peers."""
    share: float
    peers_share: float

    @property
    def sentence(self) -> str:
        which = "which" if len(self.ranks) == 1 else "each of which"
        return (
            f"The others wait for {ranks_phrase(self.ranks)}, {which} {_DOING[self.part]} {self.share:.0%} of the "
            f"time, against {self.peers_share:.0%} on its peers."
        )


def oddness(sources: Sequence[SourceView]) -> Floats:
    """Each source's excess over its peers in time that is no wait for communication, as a share of its time."""
    own = 1 - _shares(sources)[:, PARTS.index("comm")]
    return excess(own, peer_medians(own, _groups(sources)))[0]


def waited_for(sources: Sequence[SourceView], gate: float) -> WaitedFor | None:
    shares, lag = _shares(sources), oddness(sources)
    odd, own = explains(lag, max(lag.max(), gate)), 1 - shares[:, PARTS.index("comm")]
    # A rank that still waits as long as some others do is not the one that they wait for.
    if not odd.any() or odd.all() or own[odd].min() - own[~odd].max() < slow_bar(gate) / 2:
        return None
    groups = _groups(sources)
    theirs, peers = shares[odd].mean(0), np.median(shares[~odd & np.isin(groups, groups[odd])], 0)
    part = int(np.argmax(theirs - peers))
    ranks = sorted({source.rank for source, is_odd in zip(sources, odd.tolist(), strict=True) if is_odd})
    return WaitedFor(ranks, PARTS[part], round(float(theirs[part]), 3), round(float(peers[part]), 3))


def _shares(sources: Sequence[SourceView]) -> Floats:
    times_ns = np.array([[source.breakdown[part] for part in PARTS] for source in sources], float)
    shares: Floats = times_ns / np.maximum(times_ns.sum(1, keepdims=True), 1)
    return shares


def _groups(sources: Sequence[SourceView]) -> Ints:
    """By label or found peers, and else by a like count of kernels."""
    kernels = np.array([source.kernels for source in sources])
    order, alike = np.argsort(kernels), np.zeros(len(sources), np.int64)
    alike[order[1:]] = np.cumsum(np.diff(kernels[order]) > THRESHOLDS.least_change * kernels[order[1:]])
    keys = [
        f"{source.group}/{source.peers}/{size}" for source, size in zip(sources, alike.tolist(), strict=True)
    ]
    return np.unique(keys, return_inverse=True)[1].astype(np.int64)

"""How a series of losses behaved while all was well."""

import math
from itertools import pairwise

import numpy as np

from jitterscope.events.table import Floats, Mask
from jitterscope.processors.robust import spread
from jitterscope.processors.stored import StoredValue
from jitterscope.processors.thresholds import THRESHOLDS

_MOST_SAMPLES = 4096


class Noise(StoredValue, frozen=True):
    sigma: float = 0.0
    rounds: int = 1
    slow_rate: float = 0.0
    spikes: list[tuple[int, float]] = []
    """The round and the size of each. Only the whole job's are kept."""

    @classmethod
    def of(cls, losses: Floats, gate: float, least_sigma: float = 0.0) -> "Noise":
        """`losses` has a row for each round, and may have a column for each rank."""
        known = losses[np.isfinite(losses)]
        if not len(known):
            return cls()
        noise = cls(max(spread(known[:: len(known) // _MOST_SAMPLES + 1]), least_sigma))
        bar, spikes = noise.spike_bar(gate), []
        if not (slow := np.count_nonzero(losses > slow_bar(gate))):
            return cls(noise.sigma, len(losses))
        if losses.ndim == 1:
            periodic = periodic_stalls(losses, bar)
            spikes = [
                (index, losses.item(index)) for index in ((losses > bar) & ~periodic).nonzero()[0].tolist()
            ]
            slow -= np.count_nonzero(periodic)
        return cls(noise.sigma, len(losses), slow / len(known), spikes)

    def spike_bar(self, gate: float) -> float:
        return max(gate, THRESHOLDS.outlier_sigmas * self.sigma)

    def usual_spikes(self, least: float, span: int) -> tuple[float, float]:
        """The rate and mean loss of larger spikes. The last `span` rounds may be the ones under test."""
        rounds = max(self.rounds - span, self.rounds // 2, min(self.rounds, 2 * THRESHOLDS.block_rounds))
        sizes = sorted(size for index, size in self.spikes if index < rounds and size > least)
        # A few seen may be an unlucky draw from a higher rate.
        likely = len(sizes) + 1 + 2 * math.sqrt(max(len(sizes) - 1, 0))
        return likely / (rounds + 2), sum(sizes[:-2]) / rounds


def slow_bar(gate: float) -> float:
    return THRESHOLDS.slow_share * gate


def periodic_stalls(losses: Floats, bar: float) -> Mask:
    """The stalls that come at a fixed period and with one size, such as checkpoints."""
    periodic = np.zeros(len(losses), bool)
    if len(stalls := (losses > bar).nonzero()[0]) < 3:
        return periodic
    by_size = sorted(zip(losses[stalls].tolist(), stalls.tolist(), strict=True))
    kinds = [{by_size[0][1]}]
    for (smaller, _), (size, index) in pairwise(by_size):
        if size - smaller > smaller / 2:
            kinds.append(set())
        kinds[-1].add(index)
    for alike in kinds:
        # A stall may spread over a few steps in a row.
        begins = sorted(index for index in alike if index - 1 not in alike)
        if len(gaps := sorted(after - before for before, after in pairwise(begins))) > 1:
            period = gaps[(len(gaps) - 1) // 2]
            steady = sum(abs(gap - period) <= THRESHOLDS.period_tolerance * period for gap in gaps) / len(
                gaps
            )
            apart = period * len(begins) / len(alike) >= THRESHOLDS.least_stall_period / 2
            if period >= THRESHOLDS.least_stall_period and apart and steady >= THRESHOLDS.most:
                periodic[list(alike)] = True
    return periodic

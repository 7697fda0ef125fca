"""Tests on a series of losses, each a share of the normal step, the newest last."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from jitterscope.events.table import Floats, Ints
from jitterscope.processors.baseline.noise import Noise, periodic_stalls, slow_bar
from jitterscope.processors.detect.window import MEMORY
from jitterscope.processors.robust import binomial_tail, median_error, quantile
from jitterscope.processors.thresholds import THRESHOLDS

_SPANS = (6, 8, 12, 16, 24, 32, 64, 128, MEMORY)


class LossSeries(NamedTuple):
    losses: Floats
    noise: Noise
    gate: float
    least_rounds: int = THRESHOLDS.least_rounds
    watched: int = 1
    """How many such series are tested at once."""
    quiet_rounds: int = THRESHOLDS.block_rounds
    """The fewest that make a recovery."""


class Detector(Protocol):
    """It keeps no state. On the baseline's own noise, and on any loss under the gate, `age` must be 0."""

    def age(self, series: LossSeries) -> int:
        """For how many rounds the loss has surely been over the gate, or 0."""

    def size(self, losses: Floats) -> float:
        """The slowdown that these losses amount to."""

    def lasted(self, series: LossSeries, typical: float) -> int:
        """How many of these later rounds belong to a slowdown whose slow rounds lose `typical`."""

    def quiet_rounds(self, series: LossSeries, slow_rounds: int, rounds: int) -> int:
        """How many rounds after those make a recovery, after a slowdown of so many rounds."""


class LevelShift:
    """The median step has risen. Over the last n rounds, for n from `least_rounds` to 256, with the standard
    error e = sqrt(pi / 2) sigma sqrt(1 / n + 1 / baseline rounds):

        median >= max(gate + gate_errors e, sure_errors e),  and  P(so many slow rounds | baseline) < chance

    The onset maximises the CUSUM of the losses less half that median, as in Page's test.

    >>> LevelShift().age(LossSeries(np.array([0.0] * 20 + [0.3] * 5), Noise(0.01, 100), gate=0.1))
    5
    """

    def age(self, series: LossSeries) -> int:
        losses, noise, gate, least, watched, _ = series
        slow = np.cumsum(losses[::-1] > slow_bar(gate)).tolist()
        # More series, and a sigma from few rounds, each need more errors for the same budget.
        sure = math.sqrt(THRESHOLDS.sure_errors**2 + 2 * math.log(watched)) * (
            1 + 2 * THRESHOLDS.least_rounds / noise.rounds
        )
        for span in (least, *(span for span in _SPANS if span > least)):
            if span > len(losses) or slow[span - 1] < THRESHOLDS.most * span:
                continue
            size, error = quantile(losses[-span:]), median_error(noise.sigma, span, noise.rounds)
            chance = binomial_tail(slow[span - 1], span, max(noise.slow_rate, THRESHOLDS.least_rate))
            unlikely = chance < THRESHOLDS.chance or slow[span - 1] == len(losses) == least
            if size >= max(gate + THRESHOLDS.gate_errors * error, sure * error) and unlikely:
                gains = np.cumsum(np.clip(losses[::-1], 0, size) - max(size / 2, slow_bar(gate)))
                return max(int(gains.argmax()) + 1, least)
        return 0

    def size(self, losses: Floats) -> float:
        return float(np.median(losses))

    def lasted(self, series: LossSeries, typical: float) -> int:
        bar = slow_bar(series.gate)
        steady = int(np.cumsum([0, *np.clip(series.losses, 0, 2 * bar) - bar]).argmax())
        # A few slow rounds in a row may turn out to be the first of many spikes.
        spikes = _spikes(series, typical)
        return max(steady, int(spikes[-1]) + 1 if np.count_nonzero(spikes >= steady) > 2 else 0)

    def quiet_rounds(self, series: LossSeries, slow_rounds: int, rounds: int) -> int:
        sure = math.ceil((THRESHOLDS.sure_errors * median_error(series.noise.sigma, 1) / series.gate) ** 2)
        return min(max(series.quiet_rounds * (2 if rounds < series.quiet_rounds else 1), sure), MEMORY // 2)


class Spikes:
    """Some steps are so slow that the mean has risen. Over the last n rounds, with k spikes above
    max(gate, outlier_sigmas sigma) in three bursts or more:

        (their sum, less the two largest) / n >= gate + the baseline's,  and  P(k spikes | baseline) is small

    The two largest may be the first checkpoints, whose period has not shown yet.

    >>> Spikes().age(LossSeries(np.array([0.0] * 20 + [1.0, 0, 0, 0, 1, 0, 1] * 3), Noise(0.01, 100), 0.1))
    21
    """

    def age(self, series: LossSeries) -> int:
        losses, noise, gate, least, watched, _ = series
        spiking = losses > noise.spike_bar(gate)
        if not spiking[-1] or np.count_nonzero(spiking) <= least:
            return 0
        for span in (span for span in _SPANS if span > THRESHOLDS.block_rounds):
            recent = spiking[-span:]
            spikes = np.sort(losses[-span:][recent])
            if len(spikes) <= least or np.count_nonzero(recent[1:] > recent[:-1]) < 3:
                continue
            bar = quantile(spikes) / 2
            (rate, usual), hits = noise.usual_spikes(bar, span), int(np.count_nonzero(spikes > bar))
            if spikes[:-2].sum() / len(recent) < gate + usual:
                continue
            chance = binomial_tail(hits, len(recent), max(rate, THRESHOLDS.least_rate))
            # It is tested only at a spike, which is one round in several.
            if chance * watched < THRESHOLDS.chance * len(recent) / hits:
                return int(np.cumsum((losses > bar)[::-1] - (hits / len(recent) + rate) / 2).argmax()) + 1
        return 0

    def size(self, losses: Floats) -> float:
        return float(losses.mean())

    def lasted(self, series: LossSeries, typical: float) -> int:
        return int(_spikes(series, typical).max(initial=-1)) + 1

    def quiet_rounds(self, series: LossSeries, slow_rounds: int, rounds: int) -> int:
        return min(math.ceil(THRESHOLDS.block_rounds * rounds / max(slow_rounds, 1)), MEMORY // 2)


def _spikes(series: LossSeries, typical: float) -> Ints:
    return np.flatnonzero(series.losses > max(series.noise.spike_bar(series.gate), typical / 2))


LEVEL_SHIFT: Detector = LevelShift()
SPIKES: Detector = Spikes()


def without_checkpoints(series: LossSeries, loader: Floats, usual: float = 0.0) -> LossSeries:
    """Puts `usual` in the place of periodic stalls. One under a data-loader range is no checkpoint."""
    extra, bar = series.losses - usual, series.noise.spike_bar(series.gate)
    if np.count_nonzero(extra > bar) < 3:
        return series
    stalls = periodic_stalls(np.where(loader > extra / 2, 0, extra), bar)
    return series._replace(losses=np.where(stalls, usual, series.losses))

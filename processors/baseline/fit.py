"""Fits a baseline's rounds: the usual step, each rank's usual part, and who was slow from the start."""

import numpy as np

from jitterscope.events.table import Floats, Ints, Mask, Singles
from jitterscope.processors.baseline.declared import WorkCost
from jitterscope.processors.baseline.noise import Noise
from jitterscope.processors.baseline.regression import Line, clock_share, step_by_work
from jitterscope.processors.baseline.stragglers import excess, peer_medians
from jitterscope.processors.robust import median, median_error, medians, quantile, width
from jitterscope.processors.stored import StoredValue
from jitterscope.processors.thresholds import THRESHOLDS


class Observations(StoredValue, frozen=True):
    """What a baseline keeps of its rounds, in its metric's units. Arrays have a row for each round."""

    time: Floats
    work: Floats
    """The most compute that a source would have had at its usual speed."""
    slowness: Floats
    mhz: Floats
    own: Singles
    """With a column for each source."""
    declared: Singles
    """With two for each source, or none if no work was declared."""

    def __len__(self) -> int:
        return len(self.time)


class BaselineFit(StoredValue, frozen=True):
    level: float
    """The median step."""
    clean: float
    """What it would be without the ranks that were slow from the start."""
    own: Floats
    """What each rank's own time should be; NaN for one that has not shown yet."""
    slow_from_start: Mask
    coupled: bool
    by_work: Line
    clock_share: float
    job_noise: Noise
    work_noise: Noise
    rank_noise: Noise
    by_declared: WorkCost | None = None


def fit(seen: Observations, groups: Ints, accepted: Mask, communicates: bool, gate: float) -> BaselineFit:
    owns = seen.own.astype(float)
    by_declared = WorkCost.of(seen.declared, owns)
    by_work = Line() if by_declared else step_by_work(seen.work, seen.time)
    time, rise = seen.time, by_work.rise(seen.work)
    if by_declared:
        extra = by_declared.extra(seen.declared)
        time, owns = time - (extra.max(1) if communicates else medians(extra.T)), owns - extra
    level = max(median(time - rise), quantile(seen.time, 0) / 2)

    own = medians(owns)
    # Take out what all ranks of a round share, which is most of the noise, and fit again.
    own = medians(owns - medians((owns - own).T)[:, None])
    lag = owns - own - medians((owns - own).T, THRESHOLDS.fastest_ranks)[:, None]
    peers = peer_medians(own, groups)
    own = np.where(np.isnan(own), peers, own)
    # With no communication recorded, ranks still show that they wait if their steps outlast their own work.
    coupled = communicates or quantile(own) < level * (1 - gate / 2)

    error = median_error(Noise.of(lag, gate).sigma, len(owns))
    slow = (
        excess(own, peers)[0] > max(gate * level / (1 + gate), THRESHOLDS.sure_errors * error)
    ) & ~accepted
    # A rank costs nothing until it is the one that the rest wait for.
    harmless = peers
    if coupled:
        harmless = np.maximum(peers, quantile(np.fmax.reduce(np.where(slow, peers, own + lag), axis=1)))
    cost = own - harmless
    slow &= cost >= gate * (level - cost * coupled)
    clean = max(level - cost[slow].max(initial=0) * coupled, level / 100)
    quiet = Noise(rounds=len(time))
    return BaselineFit(
        level,
        clean,
        np.where(slow, harmless, own),
        slow,
        coupled,
        by_work,
        clock_share(seen.mhz, seen.slowness),
        job_noise=Noise.of((time - rise - level) / clean, gate),
        work_noise=Noise.of(rise / clean, gate, width(level + rise) / clean) if by_work.slope else quiet,
        rank_noise=Noise.of(lag / clean, gate),
        by_declared=by_declared,
    )

"""The learned parts of the causal graph: how a step follows its work, and how kernels follow the clock.

river's models cannot be stored without pickle, so each is rebuilt from the baseline's bounded history. It is
imported late, as most runs have nothing to regress on.
"""

import numpy as np

from jitterscope.events.table import Floats
from jitterscope.processors.robust import or_zero, quantile, spread, width
from jitterscope.processors.stored import StoredValue
from jitterscope.processors.thresholds import THRESHOLDS


class Line(StoredValue, frozen=True):
    slope: float = 0.0
    at: float = 0.0

    def rise(self, x: Floats) -> Floats:
        return self.slope * or_zero(x - self.at) if self.slope else np.zeros(x.shape)


def step_by_work(work_ns: Floats, time_ns: Floats) -> Line:
    """How a step's time follows its work, as with varying sequence lengths. Flat unless that explains much."""
    # Successive differences, so that neither one long step nor a baseline that is refined passes for work.
    changes = np.sort(np.abs(work_ns[1:] - work_ns[:-1]))[:-2]
    least_ns = THRESHOLDS.varying_work * quantile(time_ns)
    if len(time_ns) < THRESHOLDS.block_rounds or not np.add.reduce(changes) / len(changes) > least_ns:
        return Line()
    slope = _slope(work_ns, time_ns)
    helps = slope > 0 and spread(time_ns - slope * work_ns) < width(time_ns) / 2
    return Line(slope, quantile(work_ns)) if helps else Line()


def clock_share(mhz: Floats, slowness: Floats) -> float:
    """The share of kernel time that scales with 1/clock; all of it, unless healthy steps have shown less."""
    known = np.isfinite(mhz * slowness) & (mhz > 0)
    if len(mhz := mhz[known]) < THRESHOLDS.block_rounds:
        return 1.0
    cycle, slowness = quantile(mhz) / mhz, slowness[known]
    if (varies := width(cycle)) < THRESHOLDS.least_change or varies < spread(np.diff(slowness)):
        return 1.0
    return min(max(_slope(cycle, slowness), 1 / THRESHOLDS.kernel_contrast), 1.0)


def _slope(x: Floats, y: Floats) -> float:
    """Least squares, refitted without the points that lie far from the line so far."""
    from river import stats

    slope = 1.0
    for doubt in (1, 0.5, 0):  # how wrong the slope so far may be
        off = y - slope * x
        allowance = (doubt + THRESHOLDS.least_change) * np.abs(x - quantile(x))
        far = THRESHOLDS.outlier_sigmas * spread(off) + allowance
        near = np.abs(off - quantile(off)) <= far
        covariance, variance = stats.Cov(), stats.Var()
        for one, other in zip(x[near].tolist(), y[near].tolist(), strict=True):
            covariance.update(one, other)
            variance.update(one)
        if variance.get() > (THRESHOLDS.least_change * quantile(x)) ** 2:
            slope = covariance.get() / variance.get()
    return slope

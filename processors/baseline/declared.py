"""How a rank's own time follows the tokens and context that a training program declares for each step."""

from typing import Self

import numpy as np

from jitterscope.events.table import Floats, Mask, Singles
from jitterscope.processors.robust import medians, spread
from jitterscope.processors.stored import StoredValue
from jitterscope.processors.thresholds import THRESHOLDS


class WorkCost(StoredValue, frozen=True):
    """own = a rank's constant + per_unit . (tokens, context), with tokens squared if no context is declared."""

    per_unit: Floats
    middle: Floats
    least: Floats
    most: Floats

    @classmethod
    def of(cls, work: Singles, own: Floats) -> Self | None:
        """`work` has a row for each round, as `features` gives it. None if no work was declared."""
        if not work.size:
            return None
        x = work.reshape(len(own), -1, 2).astype(float)
        if not (known := np.isfinite(x[..., 0] + own)).any():
            return None
        # Each rank's own middle is taken out, so that a heavier stage does not read as a steeper slope.
        dx, dy = (x - medians(x.reshape(len(x), -1)).reshape(-1, 2))[known], (own - medians(own))[known]
        scale = np.maximum(np.abs(x[known]).mean(0), 1)
        near, fitted = np.ones(len(dy), bool), np.zeros(3)
        for _ in range(3):
            design = np.column_stack([dx / scale, np.ones(len(dy))])
            # The ridge keeps the slopes near 0 in a direction in which the work has hardly varied.
            ridge = THRESHOLDS.least_change**2 * np.diag([1, 1, 0]) + np.eye(3) / 10**9
            fitted = np.linalg.solve(design[near].T @ design[near] + ridge, design[near].T @ dy[near])
            off = dy - design @ fitted
            near = np.abs(off - np.median(off)) <= THRESHOLDS.outlier_sigmas * spread(off)
        return cls(fitted[:2] / scale, np.median(x[known], 0), x[known].min(0), x[known].max(0))

    def extra(self, work: Floats | Singles) -> Floats:
        """By source, over a step of the middle work."""
        extra: Floats = np.nan_to_num((work.reshape(*work.shape[:-1], -1, 2) - self.middle) @ self.per_unit)
        return extra

    def covers(self, work: Floats) -> Mask:
        """For each round, whether its work lies near enough to what the slopes were fitted on."""
        margin = np.maximum((self.most - self.least) / 2, THRESHOLDS.least_change * self.middle)
        pairs = work.reshape(len(work), -1, 2)
        return np.asarray(~((pairs < self.least - margin) | (pairs > self.most + margin)).any((1, 2)))


def features(tokens: Floats, context: Floats) -> Floats:
    """A row for each round, with two for each source."""
    return np.stack([tokens, np.where(np.isnan(context), tokens**2, context)], -1).reshape(len(tokens), -1)

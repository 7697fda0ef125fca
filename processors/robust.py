"""Levels, spreads and probabilities that outliers hardly move. NaN is an unknown value."""

import math

import numpy as np

from jitterscope.compiled import compiled
from jitterscope.events.table import Floats

_SIGMA_PER_MAD = 1.4826
_MEDIAN_ERROR = math.sqrt(math.pi / 2)
_FEW_VALUES = 16


@compiled
def quantile(values: Floats, share: float = 0.5) -> float:
    """The lower quantile of the values that are known. On few values it is far quicker than numpy's.

    >>> quantile(np.array([4.0, np.nan, 1.0, 3.0, 2.0]))
    2.0
    """
    if len(values) == 1:
        return float(values[0])
    if len(values) > _FEW_VALUES:
        (ordered := values.copy()).sort()
        size = int(ordered.searchsorted(np.nan)) if math.isnan(ordered[-1]) else len(ordered)
        return float(ordered[int(share * max(size - 1, 0))])
    known = sorted([value for value in values.tolist() if value == value])
    return float(known[int(share * (len(known) - 1))]) if known else np.nan


def median(values: Floats) -> float:
    """The mean of the two middle values, if there are two."""
    return (quantile(values) - quantile(-values)) / 2


def or_zero(values: Floats) -> Floats:
    """With 0 for what is unknown. numpy's `nan_to_num` takes ten times as long on few values."""
    return np.where(values == values, values, 0)


@compiled
def spread(values: Floats) -> float:
    """A standard deviation from the median absolute deviation, taking the upper of two middle values."""
    return -_SIGMA_PER_MAD * quantile(-np.abs(values - quantile(values)))


def width(values: Floats) -> float:
    """A standard deviation that a minority does move, as when a few batches are much longer than the rest.

    >>> values = np.array([10.0] * 15 + [20.0] * 5)
    >>> spread(values), round(width(values))
    (0.0, 2)
    """
    middle = quantile(values)
    off = np.minimum(np.maximum(values - middle, -middle / 2), middle / 2)
    off -= np.add.reduce(off) / len(off)
    return math.sqrt(np.add.reduce(off * off) / len(off))


@compiled
def medians(values: Floats, share: float = 0.5) -> Floats:
    """The lower quantile of each column's known values; NaN if it has none."""
    place = (share * np.maximum((values == values).sum(0) - 1, 0)).astype(int)
    chosen: Floats = np.sort(values, 0)[place, np.arange(values.shape[1])].astype(float)
    return chosen


def over_sources(values: Floats, share: float = 0.5) -> Floats:
    """The lower quantile along the last axis, of one round's values or of a row for each round.

    >>> over_sources(np.array([[3.0, 1, 2], [np.nan, 5, 4]])).tolist()
    [2.0, 4.0]
    """
    if values.shape[-1] == 1:
        return values[..., 0]
    return np.array(quantile(values, share)) if values.ndim == 1 else medians(values.T, share)


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    order = np.argsort(values, kind="stable")
    return float(values[order[np.searchsorted(weights[order].cumsum(), share * weights.sum())]])


def median_error(sigma: float, *counts: int) -> float:
    """The standard error of a median, or of the difference between the medians of several samples."""
    return _MEDIAN_ERROR * sigma * math.sqrt(sum(1 / count for count in counts))


def binomial_tail(hits: int, tries: int, rate: float) -> float:
    """The probability of so many hits or more.

    >>> binomial_tail(2, 2, 0.5)
    0.25
    """
    rate = min(rate, 1.0)
    return sum(math.comb(tries, k) * rate**k * (1 - rate) ** (tries - k) for k in range(hits, tries + 1))

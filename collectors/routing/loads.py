"""Measures of how uneven loads are. The last axis is always the experts, or the ranks."""

import numpy as np
from numpy.typing import ArrayLike

from jitterscope.events.kinds import ROUTING_GAUGES, ROUTING_UNIT
from jitterscope.events.table import Floats, Ints


def gini(loads: ArrayLike) -> Floats:
    """0 if all are equal, and near 1 if one has everything; NaN with no tokens.

    >>> gini([[5, 5, 5, 5], [0, 0, 0, 8]]).tolist()
    [0.0, 0.75]
    """
    ordered = np.sort(np.asarray(loads, float))
    size = ordered.shape[-1]
    return _ratio((ordered * (2 * np.arange(1, size + 1) - size - 1)).sum(-1), size * ordered.sum(-1))


def max_mean(loads: ArrayLike) -> Floats:
    """
    >>> max_mean([[2, 2, 4, 0]]).tolist()
    [2.0]
    """
    values = np.asarray(loads, float)
    return _ratio(values.max(-1), values.mean(-1))


def over_layers(values: Floats) -> Floats:
    """The mean along the last axis, of the layers that had tokens."""
    return _ratio(np.nansum(values, -1), np.isfinite(values).sum(-1))


def by_rank(tokens: Ints, ranks: int) -> Ints:
    """The ranks' loads, with the experts split over them in equal consecutive blocks.

    >>> by_rank(np.array([1, 2, 3, 4]), 2).tolist()
    [3, 7]
    """
    summed: Ints = tokens.reshape(*tokens.shape[:-1], ranks, -1).sum(-1)
    return summed


def gauges(tokens: Ints, ranks: int) -> dict[str, Ints]:
    """Each rank's gauge values, from tokens by layer and expert. Axes before those two are kept."""
    loads = by_rank(tokens, ranks)
    totals = loads.sum(-2)
    figures = (
        _ratio(totals, totals.mean(-1, keepdims=True)),
        over_layers(max_mean(loads))[..., None],
        over_layers(gini(tokens))[..., None],
    )
    return {
        gauge: np.broadcast_to(np.rint(ROUTING_UNIT * figure).astype(np.int64), totals.shape)
        for gauge, figure in zip(ROUTING_GAUGES, figures, strict=True)
    }


def _ratio(part: ArrayLike, whole: ArrayLike) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.divide(part, whole), float)

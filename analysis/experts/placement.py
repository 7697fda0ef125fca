"""The ranks' loads at each expert-parallel size, and how much moving experts would even them out."""

import msgspec
import numpy as np

from jitterscope.collectors.routing.loads import by_rank, gini, max_mean, over_layers
from jitterscope.events.table import Ints


class Size(msgspec.Struct, frozen=True):
    """One expert-parallel size. Figures are means over layers."""

    ep: int
    rank_gini: float
    rank_max_mean: float
    """With the experts split over the ranks in equal consecutive blocks."""
    hindsight_max_mean: float
    """With the experts placed using the same loads that are scored, which no real placement can know."""
    later_max_mean: float | None
    """Of the later half of the steps, in consecutive blocks. None if there is no later half."""
    placed_max_mean: float | None
    """Of the same steps, placed by the earlier half."""
    gain: float | None
    """The share by which that placement reduces the busiest rank's load."""


def place(tokens: Ints, ep: int) -> Ints:
    """Each layer's experts in a new order, in which each rank holds one consecutive block.

    The hottest expert that is left goes to the lightest rank that still has room.

    >>> place(np.array([[9, 8, 2, 1]]), 2).tolist()
    [[0, 3, 1, 2]]
    """
    layers, per_rank = np.arange(len(tokens)), tokens.shape[1] // ep
    load, held = np.zeros((len(tokens), ep)), np.zeros((len(tokens), ep), np.int64)
    order = np.zeros_like(tokens)
    for expert in np.argsort(-tokens, kind="stable").T:
        rank = np.where(held < per_rank, load, np.inf).argmin(1)
        order[layers, rank * per_rank + held[layers, rank]] = expert
        load[layers, rank] += tokens[layers, expert]
        held[layers, rank] += 1
    return order


def halves(tokens: Ints) -> tuple[Ints, Ints]:
    """The sums of the earlier and the later steps."""
    return tokens[: len(tokens) // 2].sum(0), tokens[len(tokens) // 2 :].sum(0)


def size(earlier: Ints, later: Ints, ep: int) -> Size:
    def busiest(tokens: Ints, known: Ints | None = None) -> float:
        moved = tokens if known is None else np.take_along_axis(tokens, place(known, ep), 1)
        return float(over_layers(max_mean(by_rank(moved, ep))))

    whole = earlier + later
    figures = ep, float(over_layers(gini(by_rank(whole, ep)))), busiest(whole), busiest(whole, whole)
    if not earlier.any():
        return Size(*figures, None, None, None)
    as_is, placed = busiest(later), busiest(later, earlier)
    return Size(*figures, as_is, placed, 1 - placed / as_is)


def divisors(experts: int) -> list[int]:
    return [ep for ep in range(1, experts + 1) if experts % ep == 0]

"""One step of a replica, across its sources."""

import msgspec
import numpy as np

from jitterscope.events.table import Floats, Ints, Singles
from jitterscope.processors.align.rows import NEW, arranged
from jitterscope.processors.costs import Costs
from jitterscope.processors.stored import StoredValue
from jitterscope.processors.summary import NO_TRANSFERS, Series, transfers_of


class Round(StoredValue, frozen=True, eq=False):
    """Arrays have a row for each source, in rank order. A source without this step has NaN figures."""

    series: Series
    number: int
    start_ns: Ints
    end_ns: Ints
    figures: Floats
    sizes: Ints
    """How many entries of the three arrays below each source has."""
    shape: Ints
    shape_ns: Singles
    shape_count: Singles
    costs: list[Costs | None] = []
    """By source, in a server's rounds."""
    transfers: Floats = msgspec.field(default_factory=lambda: NO_TRANSFERS)

    def arranged(self, order: Ints) -> "Round":
        sizes, first = (
            arranged(values, order, 0) for values in (self.sizes, self.sizes.cumsum() - self.sizes)
        )
        entries = np.arange(sizes.sum()) + (first - sizes.cumsum() + sizes).repeat(sizes)
        rows = (
            arranged(self.start_ns, order, 0),
            arranged(self.end_ns, order, 0),
            arranged(self.figures, order),
        )
        by_shape = self.shape[entries], self.shape_ns[entries], self.shape_count[entries]
        costs = [None if row == NEW else self.costs[row] for row in order.tolist()] if self.costs else []
        return Round(
            self.series, self.number, *rows, sizes, *by_shape, costs, transfers_of(self.transfers, order)
        )


def on_clock(times_ns: Ints, row: int = 0) -> int:
    """A round's start or end by one source's clock or, if it lacks the step, by the lowest that has it."""
    return int(times_ns[row] or times_ns[np.argmax(times_ns != 0)])

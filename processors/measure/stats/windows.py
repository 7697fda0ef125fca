"""One source's event-time windows. A kernel counts in the window where it ends."""

import msgspec
import numpy as np

from jitterscope.events.table import NO_TIME, Ints
from jitterscope.processors.measure.stats.backend import Accumulator
from jitterscope.processors.measure.stats.cells import Cells
from jitterscope.processors.stored import Stored


class Windows(Stored):
    open: Accumulator
    open_from_ns: int = NO_TIME
    ahead: Ints = msgspec.field(default_factory=lambda: np.zeros((3, 0), np.int64))
    """Shape, duration and end of the kernels that end after the open window."""

    def advance(self, rows: Ints, watermark_ns: int, window_ns: int) -> Cells | None:
        """Takes rows like those of `ahead`, and returns the sum of the windows that the watermark closes."""
        rows = np.concatenate([self.ahead, rows], axis=1) if self.ahead.size else rows
        edge_ns, closed = watermark_ns - watermark_ns % window_ns, None
        if edge_ns > self.open_from_ns:
            rows = self._add_before(rows, edge_ns)
            closed, self.open_from_ns = self.open.cells(), edge_ns
            self.open.clear()
        self.ahead = self._add_before(rows, edge_ns + window_ns)
        return closed

    def _add_before(self, rows: Ints, edge_ns: int) -> Ints:
        """Returns the rows that end later."""
        if np.count_nonzero(before := rows[2] < edge_ns):
            self.open.add(rows[0][before], rows[1][before])
        return rows.compress(~before, 1)

    def flush(self, rows: Ints) -> Cells:
        """Closes every window, at the end of a capture."""
        shape, duration_ns, _ = np.concatenate([self.ahead, rows], axis=1)
        self.open.add(shape, duration_ns)
        closed = self.open.cells()
        self.open.clear()
        self.open_from_ns, self.ahead = NO_TIME, self.ahead[:, :0]
        return closed

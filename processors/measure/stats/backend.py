"""The interface that sums a window's statistics, and its numpy version. The GPU's is in cuda.py."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from jitterscope.events.table import Ints
from jitterscope.processors.measure.stats.cells import Cells


class Accumulator(ABC):
    """The kernels of one source's open window."""

    @abstractmethod
    def add(self, shape: Ints, duration_ns: Ints) -> None:
        """Shapes are below 2**48, and durations below 2**53."""

    @abstractmethod
    def cells(self) -> Cells:
        """The sums of all that was added since the last `clear`."""

    @abstractmethod
    def clear(self) -> None: ...


Backend = Callable[[Cells], Accumulator]
"""Makes an accumulator that starts out holding the given cells."""


class NumpyAccumulator(Accumulator):
    """Buffers rows until there are many, because one sort of many batches is cheaper than a merge for each."""

    MOST_WAITING = 16_384

    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self._waiting: list[tuple[Ints, Ints]] = []
        self._rows = 0

    def add(self, shape: Ints, duration_ns: Ints) -> None:
        self._waiting.append((shape, duration_ns))
        self._rows += len(shape) + 32  # the 32 also bounds the number of tiny parts
        if self._rows > self.MOST_WAITING:
            self.cells()

    def cells(self) -> Cells:
        if self._waiting:
            self._cells += Cells.of(*map(np.concatenate, zip(*self._waiting, strict=True)))
            self._waiting, self._rows = [], 0
        return self._cells

    def clear(self) -> None:
        self._cells, self._waiting, self._rows = Cells.empty(), [], 0

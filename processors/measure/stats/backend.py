"""Where a window's statistics are summed: numpy, or a GPU."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from jitterscope.events.errors import InputError
from jitterscope.events.table import Ints
from jitterscope.processors.measure.stats.cells import Cells


class Accumulator(ABC):
    """The kernels of one source's open window."""

    @abstractmethod
    def add(self, shape: Ints, duration_ns: Ints) -> None:
        """Shapes are below 2**48, and durations below 2**53."""

    @abstractmethod
    def cells(self) -> Cells:
        """All that it holds."""

    @abstractmethod
    def clear(self) -> None: ...


Backend = Callable[[Cells], Accumulator]
"""Makes an accumulator that starts out holding the given cells."""


class NumpyAccumulator(Accumulator):
    """Sorting once for many batches is cheaper than merging each, so rows wait until they are many."""

    MOST_WAITING = 16_384

    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self._waiting: list[tuple[Ints, Ints]] = []
        self._rows = 0

    def add(self, shape: Ints, duration_ns: Ints) -> None:
        self._waiting.append((shape, duration_ns))
        self._rows += len(shape) + 32  # so that many tiny parts are bounded too
        if self._rows > self.MOST_WAITING:
            self.cells()

    def cells(self) -> Cells:
        if self._waiting:
            self._cells += Cells.of(*map(np.concatenate, zip(*self._waiting, strict=True)))
            self._waiting, self._rows = [], 0
        return self._cells

    def clear(self) -> None:
        self._cells, self._waiting, self._rows = Cells.empty(), [], 0


def choose(name: str) -> Backend:
    """The backend for `--stats`. Raises InputError, with the reason, if it cannot run here."""
    if name == "numpy":
        return NumpyAccumulator
    if name != "cupy":
        raise InputError(f"--stats {name!r} is no backend; choose numpy or cupy")
    backend: Backend = importlib.import_module("jitterscope.processors.measure.stats.cuda").backend()
    return backend

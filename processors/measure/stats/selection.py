"""Chooses where a window's statistics are summed: in numpy, or on a GPU."""

from jitterscope.events.errors import InputError
from jitterscope.processors.measure.stats import cuda
from jitterscope.processors.measure.stats.backend import Backend, NumpyAccumulator


def choose(name: str) -> Backend:
    """The backend for `--stats`. Raises InputError, with the reason, if it cannot run here."""
    if name not in ("numpy", "cupy"):
        raise InputError(f"--stats {name!r} is no backend; choose numpy or cupy")
    return NumpyAccumulator if name == "numpy" else cuda.backend()

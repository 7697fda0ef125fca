"""Sums the same durations with numpy and with another backend of `--stats`."""

import time

import numpy as np

from jitterscope.processors.measure.stats.cells import Cells
from jitterscope.processors.measure.stats.selection import choose


def compare(backend: str, events: int) -> list[dict]:
    random = np.random.default_rng(0)
    shape = random.integers(0, 500, events)
    duration_ns = (random.lognormal(0, 0.05, events) * (shape + 1) * 1000).astype(np.int64)

    def summed(name: str, size: int, stop: int = events) -> tuple[list, float]:
        accumulator, begin_s = choose(name)(Cells.empty()), time.perf_counter()
        for begin in range(0, stop, size):
            accumulator.add(shape[begin : begin + size], duration_ns[begin : begin + size])
        cells = accumulator.cells()
        rate = stop / (time.perf_counter() - begin_s)
        return [getattr(cells, field).tolist() for field in Cells.__struct_fields__], rate

    summed(backend, 512, 512)  # compiles its kernels
    results = []
    for size in (512, 8192, 65536):
        (expected, numpy_rate), (cells, rate) = summed("numpy", size), summed(backend, size)
        results.append({"batch": size, "same": cells == expected, "numpy_rate": numpy_rate, "rate": rate})
    return results

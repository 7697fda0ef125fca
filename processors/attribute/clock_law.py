"""How time follows clocks. The ledger and `jitterscope frequency` both rest on this law, after FLAME.

A part of the work is given as its time at some reference clock, times how much slower that clock now runs.
"""

import numpy as np

from jitterscope.events.table import Floats


def gpu_time(
    fixed: Floats | float, core: Floats | float, memory: Floats | float, sharpness: Floats | float = 1.0
) -> Floats:
    """Arithmetic and memory traffic add up at a sharpness of 1; as it grows, the longer hides the other.

    >>> [round(float(gpu_time(1, 3, 4, sharpness)), 2) for sharpness in (1, 2, 16)]
    [8.0, 6.0, 5.0]
    """
    longer = np.maximum(np.maximum(core, memory), 1e-300)
    return np.asarray(
        fixed + longer * (1 + (np.minimum(core, memory) / longer) ** sharpness) ** (1 / sharpness)
    )


def queue(host: Floats, gpu: Floats, overlap: Floats | float) -> tuple[Floats, Floats]:
    """The latency of layers that the host launches in turn, and the GPU's wait before each.

    The first axis runs over layers. The GPU may begin a layer before the host has launched all of it, by
    `overlap` times the shorter of their two times, but not before it has ended the layer before.

    >>> queue(np.array([2.0, 1.0, 6.0]), np.array([4.0, 1.0, 1.0]), 0.5)
    (np.float64(9.5), array([1. , 0. , 2.5]))
    """
    earliest = np.cumsum(host, axis=0) - overlap * np.minimum(host, gpu)
    worked = np.cumsum(gpu, axis=0)
    waited = np.maximum.accumulate(np.maximum(earliest - (worked - gpu), 0), axis=0)
    return worked[-1] + waited[-1], np.diff(waited, axis=0, prepend=0)

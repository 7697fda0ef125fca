"""What rocprofv3's outputs share."""

from collections.abc import Sequence

import numpy as np

from jitterscope.collectors.reading.timeline import Category
from jitterscope.events.table import Ints, pack_dims


def shapes(threads: Sequence[Ints], workgroup: Sequence[Ints]) -> dict[str, Ints]:
    """The columns `grid` and `block`. AMD's grid counts threads, and ours blocks.

    >>> shapes([np.array([8192])], [np.array([128])])
    {'grid': array([64]), 'block': array([128])}
    """
    blocks = [-(-count // np.maximum(size, 1)) for count, size in zip(threads, workgroup, strict=True)]
    return {"grid": pack_dims(*blocks), "block": pack_dims(*workgroup)}


def call_category(domain: str) -> Category:
    """HSA's and RCCL's calls lie under or over HIP's, which are the launches."""
    if domain.startswith("MARKER"):
        return Category.RANGE
    return Category.FUNCTION if domain.startswith(("HSA", "RCCL", "ROC")) else Category.RUNTIME


def copy_name(direction: str) -> str:
    """
    >>> copy_name("MEMORY_COPY_HOST_TO_DEVICE")
    'Memcpy HtoD'
    """
    source, _, target = direction.removeprefix("MEMORY_COPY_").partition("_TO_")
    return f"Memcpy {source[:1]}to{target[:1]}" if target else "Memcpy"

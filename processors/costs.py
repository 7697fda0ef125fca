"""What a server's iterations cost, by their work. Stage 1 gives one for each window, and a baseline is one too."""

from enum import IntEnum

import numpy as np

from jitterscope.events.table import Floats, Ints, Mask, Singles
from jitterscope.processors.stored import StoredValue

SIZES_AN_OCTAVE, CONTEXTS_AN_OCTAVE = 16, 8
"""A power of two ends its bucket, as a tile of a matrix product does."""
CONTEXT_BITS = 10


class Role(IntEnum):
    """What decides a kernel's time, beside the GPU."""

    FIXED = 0
    """The iteration's size."""
    ATTENTION = 1
    """The context too."""
    DATA = 2
    """Something that no record shows, such as the routing."""
    TRANSFER = 3
    """The size and a link."""


class CellField(IntEnum):
    """A cell holds iterations of about the same work. All but the counts are means. The order is stored."""

    COUNT = 0
    SIZE = 1
    """In tokens where they were declared, and else in blocks of the kernel that has one for each token."""
    CONTEXT = 2
    DECODE = 3
    """1 if they hold no prompt."""
    KERNELS = 4
    GAPS = 5
    """The idle time inside an iteration."""
    LEAD = 6
    """The scheduler's gap before it."""
    LEADS = 7
    """How many iterations showed that gap."""


class Costs(StoredValue, frozen=True, eq=False):
    keys: Ints
    """Of the cells, in order."""
    cells: Floats
    names: Ints
    roles: Ints
    name_ns: Singles
    """By cell and name: the time in one iteration."""
    pause_share: float
    sizer: int | None
    """The name id of the kernel that gave the sizes, 0 if they were declared, or None if there are none. A cell
    then stands for a set of kernels."""

    @property
    def iterations(self) -> int:
        return int(self.cells[:, CellField.COUNT].sum())


def cell_keys(size: Floats, context: Floats, decode: Mask, sized: bool) -> Ints:
    """The size's bucket (0 if unknown), the context's (0 if not declared) and the phase, as one integer."""
    bucket = (np.ceil(SIZES_AN_OCTAVE * np.log2(np.maximum(size, 1))) + 1) * (size > 0) if sized else size
    context = (np.ceil(CONTEXTS_AN_OCTAVE * np.log2(np.maximum(context, 1))) + 1) * (context >= 0)
    keys: Ints = (bucket.astype(np.int64) << CONTEXT_BITS | context.astype(np.int64)) << 1 | decode
    return keys

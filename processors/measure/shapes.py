"""A kernel's shape as one integer: name << NAME_SHIFT | flags | a hash of grid and block.

Within a source the name is an index into its `Names`. Between the stages it is the `name_id`.
"""

import numpy as np

from jitterscope.compiled import compiled
from jitterscope.events.kinds import Kind
from jitterscope.events.table import Events, Ints

NAME_SHIFT = 22
COMM_FLAG = 1 << 21
SIZED_FLAG = 1 << 20
SIZE_MASK = (1 << NAME_SHIFT) - 1


def shapes(events: Events) -> Ints:
    mixed = (events.grid * 0x2545F4914F6CDD1D + events.block) * 0x5851F42D4C957F2D >> 44 & SIZED_FLAG - 1
    comm = events.are(Kind.COLLECTIVE, Kind.P2P)
    shape: Ints = (
        events.name.astype(np.int64) << NAME_SHIFT
        | mixed
        | comm * COMM_FLAG
        | (events.grid != 0) * SIZED_FLAG
    )
    return shape


@compiled
def kernel_rows(events: Events) -> Ints:
    """The kernels' shapes, durations and ends, as three rows."""
    rows = np.flatnonzero(events.are_kernels)
    return np.array([shapes(events)[rows], events.duration_ns[rows], events.end_ns[rows]])

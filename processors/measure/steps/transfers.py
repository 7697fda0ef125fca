"""Each step's transfers. A communication kernel mostly waits, so its fastest call measures the link."""

import numpy as np

from jitterscope.events.kinds import Kind
from jitterscope.events.table import Events, Floats, Ints
from jitterscope.processors.measure.stretches import stretch_sizes, stretch_starts
from jitterscope.processors.summary import TransferField

MOST_TRANSFERS = 64
"""The most rows that one step reports."""
_MIX, _ID_MASK = 0x2545F4914F6CDD1D, 2**52 - 1


def measure_transfers(comm: Events, step: Ints, rank: int, name_ids: Ints) -> Floats:
    """A row for each step, link, kernel and size of these communication kernels, in order of step."""
    name, link = name_ids[comm.name], np.zeros(len(comm), np.int64)
    communicator = (
        link if comm.communicator is None else np.where(comm.communicator < 0, 0, name_ids[comm.communicator])
    )
    link = communicator
    if comm.peer is not None:
        pair = np.minimum(comm.peer, rank).astype(np.int64) << 31 | np.maximum(comm.peer, rank)
        link = np.where(comm.peer < 0, link, (link + pair + 1) * _MIX >> 8 & _ID_MASK)
    # Sizes within a factor of two are compared by time per byte. If the size is unknown, the grid is used.
    size = np.where(comm.value > 0, np.frexp(comm.value)[1], comm.grid)
    key = ((link * _MIX + name) * _MIX + size) * _MIX >> 8 & _ID_MASK
    order = np.lexsort((key, step))
    first = stretch_starts(key[order] + step[order] * _MIX)
    rows, amount = order[first], np.maximum(comm.value, 1)
    table = np.empty((len(first), len(TransferField)))
    table[:, : TransferField.COUNT] = np.array(
        [step[rows], key[rows], link[rows], communicator[rows], name[rows]]
    ).T
    table[:, TransferField.COUNT] = stretch_sizes(first, len(order))
    table[:, TransferField.AMOUNT] = np.add.reduceat(amount[order], first)
    table[:, TransferField.PACE] = np.minimum.reduceat((comm.duration_ns / amount)[order], first)
    if len(table) > MOST_TRANSFERS:
        table = table[np.arange(len(table)) - step[rows].searchsorted(step[rows]) < MOST_TRANSFERS]
    return table


def sends(events: Events, cuts: Ints) -> Floats:
    """For each step, SENDS and BEFORE_SENDS."""
    kernels = np.append(0, events.are_kernels.cumsum())
    rows = np.flatnonzero(events.are(Kind.P2P))
    first = rows.searchsorted(cuts)
    count, begin = np.diff(first), np.append(rows, 0)[first[:-1]]
    return np.column_stack([count, (kernels[begin] - kernels[cuts[:-1]]) * (count > 0)])

"""Sums a window's iterations by their work."""

import numpy as np

from jitterscope.events.table import Floats, Ints, Mask
from jitterscope.processors.costs import CellField, Costs, Role, cell_keys
from jitterscope.processors.measure.iterations.table import IterationField
from jitterscope.processors.measure.stretches import stretch_sizes, stretch_starts

_MOST_DECODES = 1024
_LEAST_LEADS = 8
_TIGHT_FACTOR, _TIGHT_NS = 3, 1_000_000
"""The scheduler's gaps lie within so many times their median, and this much more. Waits for requests do not."""


def sum_cells(table: Floats, name_ns: Floats, names: Ints, roles: Ints, sizer: int) -> Costs:
    """`table` and `name_ns` have one more row at each end, for the iterations before and after the window."""
    field, size = IterationField, table[:, IterationField.SIZE]
    sized = bool(size[1:-1].any())
    if sized:
        near = np.abs(np.diff(size)) <= np.maximum(size[1:] / 8, 1)
    else:
        # With no grids, the set of kernels stands for the size, in iterations that are like the one before.
        fixed_ns = name_ns * (roles == Role.FIXED)
        size, total_ns = ((fixed_ns > 0) @ (names % 1021)) % 2**20 + 1.0, fixed_ns.sum(1)
        near = (np.diff(size) == 0) & (np.abs(np.diff(total_ns)) <= total_ns[1:] / 32)
        size[1:] *= near
    shrank, prefill = size[1:-1] < size[:-2], table[1:-1, field.PREFILL]
    decode = np.where(
        prefill >= 0,
        prefill == 0,
        (near[:-1] | near[1:]) & ((size[1:-1] <= min(_MOST_DECODES, 4 * np.median(size))) | (not sized)),
    )
    # A lone decode after a prompt is like neither neighbour.
    lone = (prefill < 0) & sized & shrank & (size[1:-1] <= size[1:-1][decode].max(initial=0))
    # Before these iterations requests were running, so the gap was the scheduler's.
    running = np.where(prefill >= 0, decode, near[:-1] | (decode & shrank))
    decode |= lone
    table, name_ns, size = table[1:-1], name_ns[1:-1], size[1:-1]
    running, lead_ns, pause_share = _scheduler_gaps(table, running)

    keys = cell_keys(size, table[:, field.CONTEXT], decode, sized)
    order = np.argsort(keys, kind="stable")
    first = stretch_starts(keys[order])
    cells = np.empty((len(table), len(CellField)))
    cells[:, CellField.SIZE], cells[:, CellField.DECODE], cells[:, CellField.LEAD] = size, decode, lead_ns
    cells[:, CellField.COUNT], cells[:, CellField.LEADS] = 1, running
    for ours, theirs in (
        (CellField.CONTEXT, field.CONTEXT),
        (CellField.GAPS, field.GAPS),
        (CellField.KERNELS, field.KERNELS),
    ):
        cells[:, ours] = table[:, theirs]
    sums, counts = np.add.reduceat(cells[order], first), stretch_sizes(first, len(keys))[:, None]
    cells, leads = sums / counts, sums[:, CellField.LEADS]
    cells[:, CellField.COUNT], cells[:, CellField.LEADS] = counts[:, 0], leads
    cells[:, CellField.LEAD] = sums[:, CellField.LEAD] / np.maximum(leads, 1)
    used = name_ns.any(0)
    means = (np.add.reduceat(name_ns[order][:, used], first) / counts).astype(np.float32)
    return Costs(
        keys[order][first], cells, names[used], roles[used], means, pause_share, sizer if sized else None
    )


def _scheduler_gaps(table: Floats, running: Mask) -> tuple[Mask, Floats, float]:
    """The iterations whose lead counts, that lead without any pause, and the pauses' share of the time."""
    lead_ns, busy_ns, inside_ns = (
        table[:, field] for field in (IterationField.LEAD, IterationField.BUSY, IterationField.PAUSES)
    )
    share = float(inside_ns.sum() / max((busy_ns - inside_ns).sum(), 1))
    leads_ns = np.sort(lead_ns[running])
    most_ns = _TIGHT_FACTOR * leads_ns[len(leads_ns) // 2] + _TIGHT_NS if len(leads_ns) else 0
    if len(leads_ns) < max(_LEAST_LEADS, len(table) // 3) or leads_ns[-1 - len(leads_ns) // 10] > most_ns:
        return running & False, 0 * lead_ns, share
    tight_ns = np.minimum(lead_ns, most_ns) * running
    # A pause before another iteration cannot be told from a wait, so those are taken to pause as much.
    return (
        running,
        tight_ns,
        share + float((lead_ns - tight_ns)[running].sum() / max((busy_ns + tight_ns)[running].sum(), 1)),
    )

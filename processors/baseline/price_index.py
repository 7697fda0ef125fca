"""What a window of a server's iterations should have cost, built as a price index is.

The work that can be matched with its own past gives the ratio of actual to usual cost. The rest is taken to have
changed by that ratio, so today's mix of work weighs the result.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jitterscope.events.table import Floats, Ints, Mask
from jitterscope.processors.baseline.cost_table import CostTable
from jitterscope.processors.costs import CONTEXT_BITS, CONTEXTS_AN_OCTAVE, CellField, Costs, Role
from jitterscope.processors.robust import quantile
from jitterscope.processors.thresholds import THRESHOLDS


@dataclass(frozen=True)
class Priced:
    """Matrices are by the window's cells and by `names`, for one iteration."""

    names: Ints
    transfers: Mask
    is_new: Mask
    count: Floats
    actual_ns: Floats
    usual_ns: Floats
    """Equal to `actual_ns` for what is no evidence and did not change with the rest."""
    matched: Mask
    exact: Mask
    """The cells that the table has itself."""
    gaps_ns: Floats
    """Actual and usual, for each cell."""
    lead_ns: tuple[float, float]
    pause_share: tuple[float, float]
    index: float
    """The ratio of the matched kernels."""
    broad: bool
    """Whether most kernel names are slower."""

    @cached_property
    def by_cell(self) -> tuple[Floats, Floats, Floats]:
        """All that each cell's iterations should have taken, and what they lost on the GPU's own and in transfers."""
        extra_ns = self.actual_ns - self.usual_ns
        usual_ns = self.usual_ns.sum(1) + self.gaps_ns[1] + self.lead_ns[1]
        transfer_ns = extra_ns @ self.transfers
        own_ns = (
            extra_ns.sum(1)
            - transfer_ns
            + self.gaps_ns[0]
            - self.gaps_ns[1]
            + self.lead_ns[0]
            - self.lead_ns[1]
        )
        own_ns += (usual_ns + own_ns) * (self.pause_share[0] - self.pause_share[1])
        return usual_ns * self.count, own_ns * self.count, transfer_ns * self.count

    @cached_property
    def matched_share(self) -> float:
        time_ns = self.actual_ns.sum(1) * self.count
        return float(time_ns @ self.matched / max(time_ns.sum(), 1))


def price(window: Costs, table: CostTable, gate: float, suspect: bool = True) -> Priced | None:
    """None if nothing can be matched. `suspect` says that a slowdown is under way."""
    known = table.costs
    if known is None or (known.sizer is None) != (window.sizer is None):
        return None
    names, roles, actual_ns, known_ns, is_new = table.aligned(window)
    count, decode = window.cells[:, CellField.COUNT], window.cells[:, CellField.DECODE] > 0
    transfers, declared = roles == int(Role.TRANSFER), window.cells[:, CellField.CONTEXT].min() >= 0
    if declared and len(window.names) == 1:
        roles = np.full(len(names), Role.ATTENTION)  # one record for the whole iteration
    fixed, attention = roles == int(Role.FIXED), (roles == int(Role.ATTENTION)) & declared

    usual_ns, counted = actual_ns.copy(), np.zeros(actual_ns.shape, bool)
    matched = np.zeros(len(count), bool)
    if fixed.any():
        expected_ns, matched = _interpolated(
            window, known, known_ns, actual_ns, fixed, gate, by_context=False
        )
        counted = _evidence(actual_ns, expected_ns, fixed | transfers, is_new) & matched[:, None]
        usual_ns = np.where(counted, expected_ns, usual_ns)
    if attention.any():
        expected_ns, alike = _interpolated(
            window, known, known_ns, actual_ns, attention, gate, by_context=True
        )
        counted |= (both := alike[:, None] & attention)
        usual_ns, matched = np.where(both, expected_ns, usual_ns), matched if fixed.any() else alike
    if not matched.any():
        return None

    # The ratios of the matched cells of each phase stand for its other cells.
    basis = fixed if fixed.any() else attention
    phases = np.array([~decode, decode]) * count
    actual, usual = (phases @ (ns * counted) for ns in (actual_ns, usual_ns))
    indexed = ~transfers & (basis | ~attention)
    computed = actual @ indexed, usual @ indexed
    index = float(computed[0].sum() / max(computed[1].sum(), 1)) or 1.0
    by_phase, moved = _ratio(*computed, index), _ratio(actual @ transfers, usual @ transfers, 1.0)
    # Kernels that follow the data are taken to have slowed with the rest only if most of the rest have.
    names_ratio = quantile(_ratio(actual.sum(0), usual.sum(0), np.nan)[basis])
    broad = (names_ratio - 1) * THRESHOLDS.kernel_contrast > index - 1 > THRESHOLDS.least_change
    scale = np.where(basis | broad, by_phase[decode.astype(int), None], 1)
    scale = np.where(transfers, moved[decode.astype(int), None], scale)
    usual_ns = np.where(counted | (matched[:, None] & fixed), usual_ns, actual_ns / scale)

    gaps_ns, lead_ns = window.cells[:, CellField.GAPS], window.cells[:, CellField.LEAD]
    usual_gaps_ns, beyond = _by_size(window, known.cells, CellField.GAPS)
    # Past the known sizes there may be no CUDA graph, so gaps there can prolong a slowdown but not begin one.
    unknown = np.isnan(usual_gaps_ns) | ~(matched | decode) | ((beyond > 1) & (not suspect))
    gaps = np.array([gaps_ns, np.where(unknown, gaps_ns, usual_gaps_ns)])
    usual_lead_ns, beyond = _by_size(window, known.cells[known.cells[:, CellField.LEADS] > 0], CellField.LEAD)
    # The scheduler's time grows at most in proportion to the size.
    most_ns = usual_lead_ns * beyond
    usual_lead_ns = np.where(
        (beyond == 1) | (lead_ns > most_ns), usual_lead_ns if suspect else most_ns, lead_ns
    )
    weights = window.cells[:, CellField.LEADS] * np.isfinite(most_ns)
    weights /= max(weights.sum(), 1)
    leads = float(weights @ lead_ns), float(weights @ np.nan_to_num(usual_lead_ns))
    exact = known.keys.take(known.keys.searchsorted(window.keys), mode="clip") == window.keys
    pauses = window.pause_share, min(known.pause_share, window.pause_share + gate / 2)
    return Priced(
        names,
        transfers,
        is_new,
        count,
        actual_ns,
        usual_ns,
        matched,
        exact,
        gaps,
        leads,
        pauses,
        index,
        broad,
    )


def _ratio(actual: Floats, usual: Floats, otherwise: float) -> Floats:
    return np.where(actual * usual > 0, actual / np.maximum(usual, 1), otherwise)


def _interpolated(
    window: Costs,
    known: Costs,
    known_ns: Floats,
    actual_ns: Floats,
    judged: Mask,
    gate: float,
    by_context: bool,
) -> tuple[Floats, Mask]:
    """Each cell's usual time by name, between the nearest known cells of less and of more work.

    More work never takes less time, so those two bound it. It is matched if they are close, or if it takes longer
    than even the larger by the gate.
    """
    sizes = (known.keys >> CONTEXT_BITS + 1) - (window.keys[:, None] >> CONTEXT_BITS + 1)
    other_phase = (known.keys ^ window.keys[:, None]) & 1
    distance, less, more = 2 * np.abs(sizes) + other_phase, sizes <= 0, sizes >= 0
    if by_context:
        contexts = (known.keys >> 1) % 2**CONTEXT_BITS - (window.keys[:, None] >> 1) % 2**CONTEXT_BITS
        distance += 2 * np.abs(contexts)
        less, more = less & (contexts <= 0) & (other_phase == 0), more & (contexts >= 0) & (other_phase == 0)
    if window.sizer is None:
        less = more = sizes == 0
    far = 2**62
    (low, below), (high, above) = (
        ((each := np.where(side, distance, far)).argmin(1), each.min(1)) for side in (less, more)
    )
    low, below = np.where(below < far, low, high), np.where(below < far, below, far // 2)
    weight = (below / np.maximum(below + above.astype(float), 1))[:, None]
    total_ns = known_ns @ judged
    close = (below < far // 2) & (np.abs(total_ns[high] - total_ns[low]) <= gate * total_ns[low])
    slower = actual_ns @ judged > (1 + gate) * np.maximum(total_ns[high], total_ns[low])
    matched = (above < far) & (close | slower) & (window.cells[:, CellField.SIZE] > 0)
    # A library picks other kernels at other sizes, so the names are those of the nearer cell alone.
    near = np.where(weight[:, 0] > 0.5, high, low)
    between_ns = known_ns[low] * (1 - weight) + known_ns[high] * weight
    if by_context:
        on_line = (line_ns := _along_context(window, known, total_ns, low)) > 0
        near, matched = np.where(on_line, low, near), matched | on_line
        between_ns[on_line] = (known_ns[low] * (line_ns / np.maximum(total_ns[low], 1))[:, None])[on_line]
    scale = (between_ns @ judged / np.maximum(total_ns[near], 1))[:, None]
    return np.where(judged, known_ns[near] * scale, between_ns), matched


def _along_context(window: Costs, known: Costs, total_ns: Floats, low: Ints) -> Floats:
    """Each decode's time on the line through the known decodes of its size, or NaN if `low` is not a near one.

    A steady batch's context only grows, so its cells are always just past the known ones. A token of context costs
    the same at any size, so all sizes share one slope.
    """
    size = np.unique(known.keys >> CONTEXT_BITS + 1 << 1 | known.keys & 1, return_inverse=True)[1]
    context, count = known.cells[:, CellField.CONTEXT], known.cells[:, CellField.COUNT]
    middle, level = (
        np.bincount(size, count * each) / np.bincount(size, count) for each in (context, total_ns)
    )
    off = (context - middle[size]) * (known.keys & 1)
    slope = max(float((count * off) @ total_ns / max(count @ off**2, 1)), 0)
    further = window.cells[:, CellField.CONTEXT] - middle[size[low]]
    buckets = (window.keys - known.keys[low]) / 2
    near = (window.keys & known.keys[low] & 1 == 1) & (buckets >= 0) & (buckets <= CONTEXTS_AN_OCTAVE / 2)
    # The line is followed no further than twice the span that gave its slope.
    return np.where(near & (np.abs(further) < 2 * np.ptp(off)), level[size[low]] + slope * further, np.nan)


def _evidence(actual_ns: Floats, expected_ns: Floats, steady: Mask, is_new: Mask) -> Mask:
    """Which times say something of the GPU or the program, and not of the traffic.

    A kernel that a cell did not have is new work, such as another way of sampling, unless it took the place of
    one. One that follows the data counts only when a name that was never seen has replaced it.
    """
    added = (expected_ns == 0) & (steady | is_new)
    novel = (actual_ns * added) @ is_new > 0
    gone = ~steady & (actual_ns == 0) & novel[:, None]
    shed_ns = (
        np.maximum(expected_ns - actual_ns, 0)
        * (steady | gone)
        * (actual_ns < THRESHOLDS.peer_likeness * expected_ns)
    ).sum(1)
    replaced = shed_ns * THRESHOLDS.replacement_factor >= (actual_ns * added).sum(1)
    counted: Mask = (steady & ~added) | ((added | gone) & replaced[:, None])
    return counted


def _by_size(window: Costs, known: Floats, field: CellField) -> tuple[Floats, Floats]:
    """A figure of the known cells of the same phase at the window's sizes, or NaN if that phase has none, and
    how many times the largest known size each is, or 1."""
    # One interpolation serves both phases, with the decodes' sizes moved past all others.
    size, decode = window.cells[:, CellField.SIZE], window.keys & 1
    decodes = known[:, CellField.DECODE] > 0
    known, prefills = (
        np.concatenate([known[~decodes], known[decodes]]),
        len(known) - int(np.count_nonzero(decodes)),
    )
    if not len(known):
        return np.full(len(size), np.nan), np.ones(len(size))
    sizes = known[:, CellField.SIZE]
    least, most = sizes[decode * min(prefills, len(sizes) - 1)], sizes[np.where(decode, -1, prefills - 1)]
    apart = 2**40
    usual = np.interp(
        np.minimum(np.maximum(size, least), most) + apart * decode,
        sizes + apart * known[:, CellField.DECODE],
        known[:, field],
    )
    if prefills in (0, len(known)):
        usual[decode == bool(prefills)] = np.nan
    beyond = np.maximum(size / np.maximum(most, 1), 1)
    return usual, beyond if window.sizer is not None else np.ones(len(size))

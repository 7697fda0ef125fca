"""Each step's telemetry: the mean of a gauge's samples in the step, or else the last one before."""

import numpy as np

from jitterscope.compiled import compiled
from jitterscope.events.kinds import Kind
from jitterscope.events.table import Events, Floats, Ints, Mask
from jitterscope.processors.measure.names import Names
from jitterscope.processors.measure.stretches import stretch_starts
from jitterscope.processors.summary import StepField

_STALE_NS = 30 * 10**9
_GAUGES = {  # figure: (gauge, 0 for its value or else the bits of which any must be set)
    StepField.SM_MHZ: ("sm_mhz", 0),
    StepField.MEM_MHZ: ("mem_mhz", 0),
    StepField.TEMPERATURE_C: ("temperature_c", 0),
    StepField.POWER_W: ("power_w", 0),
    StepField.PROCESSES: ("processes", 0),
    StepField.THERMAL: ("clock_reasons", 0x20 | 0x40),
    StepField.POWER_CAP: ("clock_reasons", 0x4 | 0x80),
    StepField.HW_SLOWDOWN: ("clock_reasons", 0x8),
    StepField.EXPERT_LOAD: ("expert_load", 0),
    StepField.EXPERT_RANK_MAX_MEAN: ("expert_rank_max_mean", 0),
    StepField.EXPERT_GINI: ("expert_gini", 0),
}
_BITS = np.array([bits for _, bits in _GAUGES.values()])
GAUGE_FIGURES = np.array(list(_GAUGES))


def read_gauges(events: Events, cut_ns: Ints, names: Names) -> tuple[Floats, Mask]:
    """A row of the GAUGE_FIGURES for each step, and which rows are a gauge's last sample. There must be one."""
    return gauge_means(events, cut_ns, np.array([names.place(gauge) for gauge, _ in _GAUGES.values()]), _BITS)


@compiled
def gauge_means(events: Events, cut_ns: Ints, wanted: Ints, bits: Ints) -> tuple[Floats, Mask]:
    # In order of gauge and then of row, one search finds every gauge's samples in every step.
    samples = np.flatnonzero(events.are(Kind.SAMPLE))
    key = np.sort(events.name[samples].astype(np.int64) << 32 | samples)
    rows, gauge = key & 2**32 - 1, wanted << 32
    first = key.searchsorted(gauge)
    before = key.searchsorted(gauge | events.start_ns.searchsorted(cut_ns)[:, None])
    stop = before[1:]
    begin = np.maximum(np.minimum(before[:-1], stop - 1), first)

    value, sums = events.value[rows], np.zeros((len(wanted), len(rows) + 1), np.int64)
    sums[:, 1:] = np.where(bits[:, None], value & bits[:, None] != 0, value).cumsum(1)
    each = np.arange(len(wanted))
    means = (sums[each, stop] - sums[each, begin]) / np.maximum(stop - begin, 1)
    fresh = (stop > first) & (events.start_ns[rows[stop - 1]] > cut_ns[:-1, None] - _STALE_NS)
    latest = np.zeros(len(events), bool)
    latest[rows[stretch_starts(key >> 32) - 1]] = True
    return np.where(fresh, means, np.nan), latest

"""Each step's telemetry: the mean of a gauge's samples in the step, or else the last one before."""

import numpy as np

from jitterscope.events.table import Events, Floats, Ints
from jitterscope.processors.measure.names import Names
from jitterscope.processors.measure.stretches import stretch_starts
from jitterscope.processors.summary import StepField

_STALE_NS = 30 * 10**9
_REASONS = np.array([[0x20 | 0x40], [0x4 | 0x80], [0x8]])
_GAUGES = {  # figure: (gauge, 0 for its value or else which of the _REASONS it tests, from 1)
    StepField.SM_MHZ: ("sm_mhz", 0),
    StepField.MEM_MHZ: ("mem_mhz", 0),
    StepField.TEMPERATURE_C: ("temperature_c", 0),
    StepField.POWER_W: ("power_w", 0),
    StepField.PROCESSES: ("processes", 0),
    StepField.THERMAL: ("clock_reasons", 1),
    StepField.POWER_CAP: ("clock_reasons", 2),
    StepField.HW_SLOWDOWN: ("clock_reasons", 3),
    StepField.EXPERT_LOAD: ("expert_load", 0),
    StepField.EXPERT_RANK_MAX_MEAN: ("expert_rank_max_mean", 0),
    StepField.EXPERT_GINI: ("expert_gini", 0),
}
_READINGS = np.array([reading for _, reading in _GAUGES.values()])
GAUGE_FIGURES = np.array(list(_GAUGES))


def read_gauges(events: Events, samples: Ints, cut_ns: Ints, names: Names) -> tuple[Floats, Ints]:
    """A row of the GAUGE_FIGURES for each step, and the row of each gauge's last sample."""
    # In order of gauge and then of row, one search finds every gauge's samples in every step.
    key = np.sort(events.name[samples].astype(np.int64) << 32 | samples)
    rows = key & 2**32 - 1
    gauge = np.array([names.place(gauge) << 32 for gauge, _ in _GAUGES.values()])
    first = key.searchsorted(gauge)
    before = key.searchsorted(gauge | events.start_ns.searchsorted(cut_ns)[:, None])
    stop = before[1:]
    begin = np.maximum(np.minimum(before[:-1], stop - 1), first)

    value, sums = events.value[rows], np.zeros((1 + len(_REASONS), len(rows) + 1), np.int64)
    sums[0, 1:], sums[1:, 1:] = value, value & _REASONS != 0
    sums = sums.cumsum(1)
    means = (sums[_READINGS, stop] - sums[_READINGS, begin]) / np.maximum(stop - begin, 1)
    fresh = (stop > first) & (events.start_ns[rows[stop - 1]] > cut_ns[:-1, None] - _STALE_NS)
    return np.where(fresh, means, np.nan), rows[stretch_starts(key >> 32) - 1]

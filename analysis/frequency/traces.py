"""Measurements from traces: each step is an inference, at the clocks that its telemetry shows."""

import numpy as np

from jitterscope.analysis.comparison.sample import Sample
from jitterscope.analysis.frequency.axes import GPU, MEM, distinct
from jitterscope.analysis.frequency.table import Measurements
from jitterscope.analysis.text import counted
from jitterscope.collectors.files import Recording
from jitterscope.events.errors import InputError
from jitterscope.events.table import Floats
from jitterscope.processors.settings import Settings
from jitterscope.processors.summary import StepField

_LEAST_STEPS = 2


def measurements(recording: Recording, settings: Settings, where: str) -> tuple[Measurements, list[str]]:
    """The steps that ran at steady clocks, and a warning for the others."""
    sample = Sample.of(recording, settings)
    if sample.by == "windows" or not sample.rounds:
        raise InputError(f"{where}: no steps were found in it; mark them, or record more of them")
    figures = np.stack([round.figures for round in sample.rounds])
    if not (figures[..., StepField.SM_MHZ] > 0).any():
        raise InputError(
            f"{where}: it has no clock telemetry; put a telemetry table, or the log of nvidia-smi or "
            "tegrastats, beside the traces, and give both"
        )
    # The rank that works longest determines the step time, so use its clocks.
    own_ns = np.nan_to_num(figures[..., StepField.TIME] - figures[..., StepField.WAIT])
    figures = figures[np.arange(len(figures)), own_ns.argmax(1)]
    clocks = np.full((len(figures), 4), np.nan)
    clocks[:, [GPU, MEM]] = figures[:, [StepField.SM_MHZ, StepField.MEM_MHZ]].round()
    times_ms = _times_ms(figures, sample.paced)
    known = clocks[:, [GPU, MEM] if (clocks[:, MEM] > 0).any() else [GPU]]
    # A step in which a clock changed has a mean clock that no other step shares, so it is dropped.
    place = distinct(clocks)[1]
    kept = (known > 0).all(1) & (times_ms[:, 0] > 0) & (np.bincount(place)[place] >= _LEAST_STEPS)
    if not kept.any():
        raise InputError(f"{where}: no {_LEAST_STEPS} of its steps ran at the same clocks; lock the clocks")
    left = f"{where}: left out {(~kept).sum():,} of {counted(len(kept), 'step')}, whose clocks were changing or unknown"
    layer = np.full(kept.sum(), "", object)
    rows = Measurements(clocks[kept], layer, times_ms[kept], figures[kept, StepField.POWER_W])
    return rows, [] if kept.all() else [left]


def _times_ms(figures: Floats, paced: bool) -> Floats:
    latency_ns = figures[:, StepField.TIME] - figures[:, StepField.TOP_GAP] * paced
    gpu_ns = figures[:, [StepField.COMPUTE, StepField.COPY, StepField.WAIT]].sum(1)
    return np.column_stack([latency_ns / 1e6, np.full(len(figures), np.nan), gpu_ns / 1e6])

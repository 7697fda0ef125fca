"""Tells a job that idles by design, such as a fixed-rate loop, from one that runs flat out."""

from collections.abc import Sequence

import numpy as np

from jitterscope.processors.align.round import Round
from jitterscope.processors.robust import quantile, spread
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS


def is_paced(rounds: Sequence[Round]) -> bool:
    time, gap, loading, comm = (
        np.array([quantile(round.figures[:, field]) for round in rounds])
        for field in (StepField.TIME, StepField.TOP_GAP, StepField.LOADER_GAPS, StepField.COMM)
    )
    idle = quantile(gap) / max(quantile(time), 1)
    if loading.any() or idle < THRESHOLDS.least_idle:
        return False
    # Marks and collectives speak for training, whose loader may be slow or uneven too. It then takes more.
    lone = not comm.any() and rounds[0].series.by != "marks"
    if not comm.any() and idle >= (0.5 if lone else THRESHOLDS.most):
        return True
    if len(rounds) <= THRESHOLDS.block_rounds / 2:
        return False
    # At a fixed rate the gap ends on time, however long the work took.
    wakes = np.array(
        [each.start_ns[0] - rounds[0].start_ns[0] + each.figures[0, StepField.TOP_GAP_END] for each in rounds]
    )
    if spread(np.diff(wakes)) < spread(time - gap) / 2:
        return True
    # The wait for a random arrival varies by about its own length, and is the same on every rank.
    between_ranks = quantile(np.array([spread(round.figures[:, StepField.TOP_GAP]) for round in rounds]))
    random = spread(gap) > quantile(gap) / 2 and between_ranks < THRESHOLDS.least_idle * quantile(gap)
    return random and (lone or idle > 1 - THRESHOLDS.most)

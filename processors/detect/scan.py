"""Tests the subjects that were slow in the latest round, and says whose loss it is."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec
import numpy as np

from jitterscope.events.table import Floats
from jitterscope.processors.baseline.model import Scored
from jitterscope.processors.baseline.noise import Noise, slow_bar
from jitterscope.processors.baseline.stragglers import explains
from jitterscope.processors.detect.detectors import LEVEL_SHIFT, SPIKES, LossSeries, without_checkpoints
from jitterscope.processors.detect.subjects import ExtraWork, Ranks, Recent, Subject, WholeJob, WholeRun
from jitterscope.processors.robust import binomial_tail, quantile
from jitterscope.processors.thresholds import THRESHOLDS


class Detection(NamedTuple):
    subject: Subject
    onset: int
    """The index of its first round."""


def is_slow(scored: Scored, gate: float) -> bool:
    job, work, previous_run = scored.losses[:3]
    return max(job, work, previous_run) > slow_bar(gate) or bool(
        np.count_nonzero(scored.ranks > slow_bar(gate))
    )


def detect(recent: Recent, covered: Collection[Subject], last: bool = False) -> Detection | None:
    """A slowdown that no open incident covers. `last` says that no more rounds will come."""
    window, normal = recent.window, recent.normal
    suspects, noise = _suspects(recent)
    if ages := {row: age for row in suspects if (age := _rank_age(recent, row, noise, last))}:
        onset = window.rounds - max(ages.values())
        others = stragglers(recent, Ranks(tuple(ages)).losses(recent, onset), onset)
        return Detection(Ranks(tuple(sorted({*ages, *others}))), onset)
    subjects: list[Subject] = [WholeJob(), *[WholeRun()] * bool(normal.previous_ns)]
    # A slower kernel at new shapes reads as more work too, and is still one fault.
    subjects += [ExtraWork()] * (normal.follows_work and WholeJob() not in covered)
    for subject in subjects:
        if subject not in covered and (age := _job_age(recent, subject, last)):
            onset = window.rounds - age
            rows = () if subject == WholeRun() else stragglers(recent, subject.losses(recent, onset), onset)
            return Detection(Ranks(rows) if rows else subject, onset)
    return None


def stragglers(recent: Recent, losses: Floats, since: int) -> tuple[int, ...]:
    """The sources, of those not blamed yet, that explain these losses."""
    free, typical = recent.free, quantile(losses[losses > slow_bar(recent.gate)])
    # A round that lost far more than the rest had a stall of its own, perhaps on a healthy rank.
    slow = (losses > max(slow_bar(recent.gate), typical / 2)) & (losses <= THRESHOLDS.stall_factor * typical)
    if not free or not slow.any():
        return ()
    explained = explains(recent.window.of_ranks(free, since)[slow], losses[slow, None])
    times, rounds = explained.sum(0), len(explained)
    # Stalls that strike any rank fall on some more often than on others. In a steady loss the ranks that
    # seldom explain it show how often that is, and in a rare one too few rounds do.
    steady, often = slow.mean() >= THRESHOLDS.most, times >= THRESHOLDS.most * rounds
    rate = explained[:, ~often].sum() / max(explained[:, ~often].size, 1) if steady else explained.mean()
    chances = {hits: binomial_tail(hits, rounds, rate) for hits in set(times.tolist())}
    to_blame = np.array([chances[hits] * len(free) < THRESHOLDS.blame_chance for hits in times.tolist()])
    to_blame &= often if steady else explained[:, to_blame].any(1).mean() >= THRESHOLDS.most
    return tuple(np.array(free)[to_blame].tolist())


def _suspects(recent: Recent) -> tuple[list[int], Noise]:
    """The sources that could pass a test, and their noise, with slow rounds as common as they now are on the rest."""
    window, noise, free = recent.window, recent.normal.rank_noise, np.array(recent.free, int)
    slow = window.of_ranks(free, window.rounds - THRESHOLDS.least_rounds) > slow_bar(recent.gate)
    lasting = slow.mean(0) >= THRESHOLDS.most
    if not len(suspects := free[slow[-1] & (lasting | (not recent.normal.coupled))]):
        return [], noise
    rate = slow[:, ~lasting].sum() / max(slow[:, ~lasting].size, THRESHOLDS.block_rounds**2)
    return suspects.tolist(), msgspec.structs.replace(noise, slow_rate=max(noise.slow_rate, float(rate)))


def _rank_age(recent: Recent, row: int, noise: Noise, last: bool) -> int:
    window, normal, _, gate, _ = recent
    losses, least = Ranks((row,)).losses(recent, recent.reported), normal.least_rounds
    if last and normal.slow_from_start[row]:
        # With no grids to tell sizes by, a short excess may be a larger share of the work.
        least = min(least, max(len(losses), (THRESHOLDS.least_rounds - 1) * (1 if normal.sized else 2)))
    if not normal.follows_work:
        shared = quantile(window.of_job("shared", window.rounds - least))
        gate += THRESHOLDS.shared_loss_spread * max(shared, 0)
    series = LossSeries(losses, noise, gate, least, window.ranks.shape[1])
    # Where ranks wait for each other, the whole job's series shows any rank's spikes.
    return LEVEL_SHIFT.age(series) or (0 if normal.coupled else _spikes_age(recent, series))


def _job_age(recent: Recent, subject: Subject, last: bool) -> int:
    normal, gate = recent.normal, recent.gate
    losses, least = subject.losses(recent, recent.reported), normal.least_rounds
    if not len(losses) or not losses[-1] > slow_bar(gate):
        return 0
    if subject == WholeRun():
        least = max(least, 2 * THRESHOLDS.block_rounds)
        least = min(least, max(len(losses), THRESHOLDS.least_rounds - 1)) if last else least
    series = LossSeries(losses, subject.noise(normal), gate, least)
    return LEVEL_SHIFT.age(series) or (_spikes_age(recent, series) if subject == WholeJob() else 0)


def _spikes_age(recent: Recent, series: LossSeries) -> int:
    if not len(series.losses) or not SPIKES.age(series):
        return 0
    return SPIKES.age(without_checkpoints(series, recent.window.of_job("loader", recent.reported)))

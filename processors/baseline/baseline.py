"""What is normal for a job that repeats its step, and how far a round lies from it."""

from collections.abc import Sequence
from itertools import compress
from typing import Self

import msgspec
import numpy as np

from jitterscope.events.table import Floats, Ints, Mask
from jitterscope.processors.align.round import Round
from jitterscope.processors.align.rounds import Rounds
from jitterscope.processors.align.rows import NEW, arranged
from jitterscope.processors.baseline.declared import features
from jitterscope.processors.baseline.fit import BaselineFit, Observations, fit
from jitterscope.processors.baseline.metrics import AnyMetric, StepMetric
from jitterscope.processors.baseline.model import JobLosses, Scores
from jitterscope.processors.baseline.noise import slow_bar
from jitterscope.processors.baseline.peers import peer_groups
from jitterscope.processors.baseline.profile import Profile, Typical
from jitterscope.processors.baseline.stragglers import excess
from jitterscope.processors.robust import over_sources, quantile, spread
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import Series, StepField
from jitterscope.processors.thresholds import THRESHOLDS

_CLOCK_SET = 100
"""A step that is so many times as long on one source as on the rest shows that its clock was set."""


class Baseline(Stored):
    series: Series
    metric: AnyMetric
    groups: Ints
    """A number that peers share. A source that came late has -1 until its peers are known."""
    accepted: Mask
    """The sources that may be slower than their peers."""
    profile: Profile
    usual: Typical
    """The profile's mean step."""
    seen: Observations
    fit: BaselineFit
    absorbed: Floats
    """How much of each rank's excess has lately cost the job nothing, as it lies off the critical path."""

    @classmethod
    def of(
        cls, rounds: Sequence[Round], metric: AnyMetric, labels: Sequence[str], accepted: Mask, gate: float
    ) -> Self | None:
        """None if the rounds have too little in common to be measured."""
        declares = bool(np.isfinite(rounds[-1].figures[:, StepField.TOKENS]).any())
        joined = Rounds.of(rounds)
        time = _observe(joined, metric, Profile.of(joined).typical(), False).time
        if not (time > 0).all():
            return None
        profile = Profile.of(ordinary(rounds, time, time, gate))
        usual, groups = profile.typical(), peer_groups(labels, profile)
        seen = _observe(joined, metric, usual, declares)
        seen = _rows(seen, seen.time > 0)
        fitted = fit(seen, groups, accepted, _communicates(metric, usual), gate)
        return cls(
            rounds[0].series, metric, groups, accepted, profile, usual, seen, fitted, np.zeros(len(groups))
        )

    def learn(self, rounds: Sequence[Round], gate: float) -> None:
        """Leaves out the rounds that take no time, and windows of shapes that it does not know."""
        joined = Rounds.of(rounds)
        new = _observe(joined, self.metric, self.usual, bool(self.seen.declared.size))
        if not (timed := new.time > 0).all():
            rounds, new = list(compress(rounds, timed)), _rows(new, timed)
        columns = zip(msgspec.structs.astuple(self.seen), msgspec.structs.astuple(new), strict=True)
        self.seen = Observations(*map(np.concatenate, columns))
        if kept := ordinary(rounds, new.time, self.seen.time, gate):
            self.profile += Profile.of(joined if len(kept) == len(joined) else kept)
            self.usual = self.profile.typical()
        self.fit = fit(self.seen, self.groups, self.accepted, _communicates(self.metric, self.usual), gate)

    def score(self, rounds: Rounds, previous_ns: float, gate: float) -> Scores:
        """Each as if those before it had been learned from. `previous_ns` is the last healthy run's step, or 0."""
        fit, (times, own, unit_ns) = self.fit, self.metric.read(rounds, self.usual)
        time = over_sources(times)
        measured, scale = time == time, np.full(len(time), 1 / fit.clean)
        if fit.by_declared:
            measured &= fit.by_declared.covers(work := _declared(rounds))
            extra = fit.by_declared.extra(work)
            added = over_sources(extra, 1 if _communicates(self.metric, self.usual) else 0.5)
            time, own, scale = time - added, own - extra, 1 / np.maximum(fit.clean + added, fit.clean / 100)
        rise = fit.by_work.rise(_work(rounds, self.usual)[0]) if fit.by_work.slope else 0.0
        (lag, shared), absorbed = excess(own, fit.own), None
        losses = np.ones((len(time), len(JobLosses._fields)))
        job, work, previous_run, common, loader, step_ns, _ = losses.T
        job[:] = (time - rise - (fit.clean if fit.coupled else fit.level)) * scale
        work[:], common[:], step_ns[:] = rise * scale, shared * scale, unit_ns / scale
        previous_run[:] = previous_ns and (np.minimum(time - fit.level, 0) + fit.clean) / previous_ns - 1
        loader[:] = over_sources(rounds.figures[..., StepField.LOADER_GAPS], 1)
        loader /= np.maximum(fit.clean * unit_ns, 1)
        if fit.coupled:
            # A rank cost no more than the step grew, beyond what the fastest ranks lost too.
            grown = (time - fit.clean - (shared if fit.by_work.slope else np.maximum(shared, 0)))[:, None]
            absorbed = self._absorb(lag - np.maximum(grown, 0), np.abs(job) < slow_bar(gate))
            lag, absorbed = np.minimum(lag - np.maximum(absorbed[:-1], 0), grown), absorbed[1:]
        return Scores(lag * scale[:, None], losses, absorbed, measured)

    def _absorb(self, harmless: Floats, calm: Mask) -> Floats:
        """`absorbed` as it is, and after each round: a running mean of the excess that cost a calm round nothing."""
        counts = calm[:, None] & (harmless == harmless)
        harmless = np.where(counts, np.minimum(harmless, self.fit.clean), 0)
        absorbed = [now := self.absorbed]
        for new, span in zip(harmless, np.where(counts, THRESHOLDS.block_rounds, np.inf), strict=True):
            absorbed.append(now := now + (new - now) / span)
        return np.array(absorbed)

    def adopt(self, rounds: Sequence[Round], labels: Sequence[str], gate: float) -> None:
        """Gives the sources that came late their peers, and so their peers' usual time."""
        shown = np.isfinite(rounds[-1].figures[:, StepField.TIME])
        if (late := np.flatnonzero((self.groups < 0) & shown)).size:
            found = peer_groups(labels, self.profile + Profile.of(rounds))
            for row in late.tolist():
                known = self.groups[(found == found[row]) & (self.groups >= 0)]
                self.groups[row] = known[0] if len(known) else self.groups.max() + 1
            self.fit = fit(
                self.seen, self.groups, self.accepted, _communicates(self.metric, self.usual), gate
            )

    def arrange(self, order: Ints) -> None:
        replace = msgspec.structs.replace
        self.metric, self.profile = self.metric.arranged(order), self.profile.arranged(order)
        self.groups, self.accepted = arranged(self.groups, order, -1), arranged(self.accepted, order, False)
        self.absorbed = arranged(self.absorbed, order, 0)
        pairs = np.where(order[:, None] == NEW, NEW, 2 * order[:, None] + [0, 1]).ravel()
        declared = (
            arranged(self.seen.declared, pairs, axis=1) if self.seen.declared.size else self.seen.declared
        )
        self.seen = replace(self.seen, own=arranged(self.seen.own, order, axis=1), declared=declared)
        slow = arranged(self.fit.slow_from_start, order, False)
        self.fit = replace(self.fit, own=arranged(self.fit.own, order), slow_from_start=slow)


def ordinary(rounds: Sequence[Round], times: Floats, all_times: Floats, gate: float) -> list[Round]:
    """The rounds that are no stall, as a profile is made of means."""
    most = quantile(all_times) * (1 + gate) + THRESHOLDS.outlier_sigmas * spread(all_times)
    kept = list(compress(rounds, times <= most))
    if not kept or len(kept[0].sizes) == 1:
        return kept
    by_source = np.array([round.figures[:, StepField.TIME] for round in kept])
    return list(compress(kept, over_sources(by_source, 1) <= _CLOCK_SET * over_sources(by_source))) or kept


def _communicates(metric: StepMetric, usual: Typical) -> bool:
    return bool(metric.terms.evidence_key) and usual[StepField.COMM] > 0


def _observe(rounds: Rounds, metric: StepMetric, usual: Typical, declares: bool) -> Observations:
    reading, (work, slowness) = metric.read(rounds, usual), _work(rounds, usual)
    return Observations(
        over_sources(reading.time),
        work * bool(metric.terms.evidence_key),
        slowness,
        over_sources(rounds.figures[..., StepField.SM_MHZ]),
        reading.own.astype(np.float32),
        (_declared(rounds) if declares else np.zeros((len(rounds), 0))).astype(np.float32),
    )


def _declared(rounds: Rounds) -> Floats:
    return features(rounds.figures[..., StepField.TOKENS], rounds.figures[..., StepField.CONTEXT])


def _rows(seen: Observations, kept: Mask) -> Observations:
    return Observations(*(column[kept] for column in msgspec.structs.astuple(seen)))


def _work(rounds: Rounds, usual: Typical) -> tuple[Floats, Floats]:
    actual_ns, expected_ns = usual.speeds(rounds)
    slowness = np.where(actual_ns * expected_ns > 0, actual_ns / np.maximum(expected_ns, 1), 1)
    return over_sources(rounds.figures[..., StepField.COMPUTE] / slowness, 1), over_sources(slowness)

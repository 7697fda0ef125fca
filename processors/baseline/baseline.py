"""What is normal for a job that repeats its step, and how far a round lies from it."""

from collections.abc import Sequence
from itertools import compress
from typing import Self

import msgspec
import numpy as np

from jitterscope.events.table import Floats, Ints, Mask
from jitterscope.processors.align.round import Round
from jitterscope.processors.align.rows import NEW, arranged
from jitterscope.processors.baseline.declared import features
from jitterscope.processors.baseline.fit import BaselineFit, Observations, fit
from jitterscope.processors.baseline.metrics import AnyMetric, StepMetric
from jitterscope.processors.baseline.model import JobLosses, Scored
from jitterscope.processors.baseline.peers import peer_groups
from jitterscope.processors.baseline.profile import Profile, Typical
from jitterscope.processors.baseline.stragglers import excess
from jitterscope.processors.robust import quantile, spread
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
        time = _observe(rounds, metric, Profile.of(rounds).typical(), False).time
        if not (time > 0).all():
            return None
        profile = Profile.of(ordinary(rounds, time, time, gate))
        usual, groups = profile.typical(), peer_groups(labels, profile)
        seen = _observe(rounds, metric, usual, declares)
        seen = _rows(seen, seen.time > 0)
        fitted = fit(seen, groups, accepted, _communicates(metric, usual), gate)
        return cls(
            rounds[0].series, metric, groups, accepted, profile, usual, seen, fitted, np.zeros(len(groups))
        )

    def learn(self, rounds: Sequence[Round], gate: float) -> None:
        """Leaves out the rounds that take no time, and windows of shapes that it does not know."""
        new = _observe(rounds, self.metric, self.usual, bool(self.seen.declared.size))
        rounds, new = list(compress(rounds, new.time > 0)), _rows(new, new.time > 0)
        columns = zip(msgspec.structs.astuple(self.seen), msgspec.structs.astuple(new), strict=True)
        self.seen = Observations(*map(np.concatenate, columns))
        if kept := ordinary(rounds, new.time, self.seen.time, gate):
            self.profile += Profile.of(kept)
            self.usual = self.profile.typical()
        self.fit = fit(self.seen, self.groups, self.accepted, _communicates(self.metric, self.usual), gate)

    def score(self, round: Round, previous_ns: float) -> Scored | None:
        """None if no source of the round can be measured. `previous_ns` is the last healthy run's step, or 0."""
        fit, (times, own, unit_ns) = self.fit, self.metric.read(round, self.usual)
        time = quantile(times)
        if time != time:
            return None
        scale = 1 / fit.clean
        if fit.by_declared:
            if not fit.by_declared.covers(work := _declared(round)):
                return None
            extra = fit.by_declared.extra(work)
            added = quantile(extra, 1 if _communicates(self.metric, self.usual) else 0.5)
            time, own, scale = time - added, own - extra, 1 / max(fit.clean + added, fit.clean / 100)
        rise = fit.by_work.slope and float(fit.by_work.rise(np.array(_work(round, self.usual)[0])))
        (lag, shared), harmless = excess(own, fit.own), None
        if fit.coupled:
            # A rank cost no more than the step grew, beyond what the fastest ranks lost too.
            grown = time - fit.clean - (shared if fit.by_work.slope else max(shared, 0))
            harmless = lag - max(grown, 0)
            lag = np.minimum(lag - np.maximum(self.absorbed, 0), grown)
        losses = JobLosses(
            job=(time - rise - (fit.clean if fit.coupled else fit.level)) * scale,
            work=rise * scale,
            previous_run=previous_ns and (min(time - fit.level, 0) + fit.clean) / previous_ns - 1,
            shared=shared * scale,
            loader=quantile(round.figures[:, StepField.LOADER_GAPS], 1) / max(fit.clean * unit_ns, 1),
            step_ns=unit_ns / scale,
        )
        return Scored(round, lag * scale, losses, harmless)

    def absorb(self, harmless: Floats) -> None:
        """Of a round in which the job was not slow."""
        change = np.minimum(harmless, self.fit.clean) - self.absorbed
        self.absorbed += np.where(change == change, change, 0) / THRESHOLDS.block_rounds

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
    by_source = (round.figures[:, StepField.TIME] for round in kept)
    return (
        list(compress(kept, (quantile(each, 1) <= _CLOCK_SET * quantile(each) for each in by_source))) or kept
    )


def _communicates(metric: StepMetric, usual: Typical) -> bool:
    return bool(metric.terms.evidence_key) and usual[StepField.COMM] > 0


def _observe(rounds: Sequence[Round], metric: StepMetric, usual: Typical, declares: bool) -> Observations:
    readings = [metric.read(round, usual) for round in rounds]
    work, slowness = np.array([_work(round, usual) for round in rounds]).T
    return Observations(
        np.array([quantile(reading.time) for reading in readings]),
        work * bool(metric.terms.evidence_key),
        slowness.copy(),
        np.array([quantile(round.figures[:, StepField.SM_MHZ]) for round in rounds]),
        np.array([reading.own for reading in readings], np.float32),
        np.array([_declared(round) if declares else [] for round in rounds], np.float32),
    )


def _declared(round: Round) -> Floats:
    return features(round.figures[:, StepField.TOKENS], round.figures[:, StepField.CONTEXT])


def _rows(seen: Observations, kept: Mask) -> Observations:
    return Observations(*(column[kept] for column in msgspec.structs.astuple(seen)))


def _work(round: Round, usual: Typical) -> tuple[float, float]:
    actual_ns, expected_ns = usual.speeds(round)
    slowness = np.where(actual_ns * expected_ns > 0, actual_ns / np.maximum(expected_ns, 1), 1)
    return quantile(round.figures[:, StepField.COMPUTE] / slowness, 1), quantile(slowness)

"""Compares two recordings by their median steps."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from jitterscope.analysis.comparison.hidden_changes import higher_mean, outside_steps, slow_stretch
from jitterscope.analysis.comparison.kernel_changes import kernel_changes
from jitterscope.analysis.comparison.result import (
    LEAST_STEPS,
    Comparison,
    explained,
    measured,
)
from jitterscope.analysis.comparison.sample import Sample, profile_of
from jitterscope.events.table import MAX_STEP, Floats, Mask
from jitterscope.events.text import duration, ranks_phrase
from jitterscope.processors.align.round import Round, on_clock
from jitterscope.processors.attribute import ledger
from jitterscope.processors.attribute.attribution import circumstances, unmeasured
from jitterscope.processors.attribute.change import Change
from jitterscope.processors.attribute.ledger import UNEXPLAINED, Explanation
from jitterscope.processors.attribute.links import slow_links
from jitterscope.processors.baseline.metrics import StepMetric, WholeStep
from jitterscope.processors.baseline.profile import Profile, Typical
from jitterscope.processors.baseline.stragglers import excess, explains
from jitterscope.processors.robust import quantile, spread
from jitterscope.processors.settings import Settings
from jitterscope.processors.summary import StepField

_RESAMPLES, _MOST_BLOCKS = 2000, 200
_RESOLUTION = 0.002
"""Widens every interval: two recordings of one job never agree more closely, however long."""
_NEAR = 0.02
"""A step this close to the median is like it, even if most are closer."""


@dataclass(frozen=True)
class _Measured:
    sample: Sample
    times: Floats
    timed: list[Round]
    """The rounds that `times` are of."""
    rounds: list[Round]
    """This and the rest are of the rounds that are like the median, as the verdict is about that."""
    profile: Profile
    own: Floats
    """Each source's median."""
    unit_ns: float

    @classmethod
    def of(cls, sample: Sample, metric: StepMetric, usual: Typical) -> "_Measured | None":
        """None if too few rounds can be measured."""
        times, own, units = zip(*(metric.read(round, usual) for round in sample.rounds), strict=True)
        if isinstance(metric, WholeStep):
            times = tuple(round.figures[:, StepField.PERIOD] for round in sample.rounds)
        by_round = np.array([quantile(each) for each in times])
        if len(known := np.flatnonzero(by_round > 0)) < LEAST_STEPS:
            return None
        middle = known[_like_the_median(by_round[known])]
        rounds = [sample.rounds[index] for index in middle]
        by_source = np.array([quantile(each) for each in np.array(own)[middle].T])
        timed, unit_ns = [sample.rounds[index] for index in known], quantile(np.array(units)[middle])
        return cls(sample, by_round[known], timed, rounds, profile_of(rounds), by_source, unit_ns)


def _like_the_median(times: Floats) -> Mask:
    """Those that differ from it by noise alone, and half at least. Where a fault holds for a part of a
    recording, the mean of all is no step that ran. To cut into the noise would be worse: where the work
    varies, it would pick steps by their work, and so blame that.

    >>> _like_the_median(np.array([50.0, 51, 50, 64, 65, 65, 64])).tolist()
    [False, False, False, True, True, True, True]
    """
    away = np.abs(times / np.median(times) - 1)
    # A fault that lasts widens the first measure of noise, and one that comes and goes the second.
    noise = min(spread(times), 1.05 * quantile(np.abs(np.diff(times)))) / np.median(times)
    near: Mask = away <= max(quantile(away) + _RESOLUTION, 3.5 * noise, _NEAR)
    return near


def by_steps(result: Comparison, base: Sample, new: Sample, settings: Settings) -> Comparison | None:
    """None if too few of their steps can be measured."""
    # One kind of metric must read both. If only the new job idles, that is what has changed.
    metric, usual = base.metric, base.profile.typical()
    new_metric = WholeStep.of(new.rounds) if isinstance(metric, WholeStep) else metric
    old, now = _Measured.of(base, metric, usual), _Measured.of(new, new_metric, usual)
    if not (old and now):
        return None
    if base.paced:
        result = replace(
            result,
            base=replace(result.base, gpu_time_ns=round(float(np.median(old.times)))),
            new=replace(result.new, gpu_time_ns=round(float(np.median(now.times)))),
        )
    return _of_steps(result, old, now, new_metric, settings)


def _of_steps(
    result: Comparison, old: _Measured, now: _Measured, new_metric: StepMetric, settings: Settings
) -> Comparison:
    base, new = old.sample, now.sample
    slowdown = float(np.median(now.times) / np.median(old.times) - 1)
    result, how = measured(result, slowdown, *_interval(old.times, now.times), settings.gate)
    texts = base.roster.names.texts | new.roster.names.texts
    result = replace(result, kernels=kernel_changes(old.profile.typical(), now.profile.typical(), texts))
    verdict, what = result.verdict, base.metric.terms.in_comparison
    summary = f"{verdict.capitalize()}. {what} {how}"
    if verdict == "regression":
        result = _blamed(result, old, now)
        held_back = f", held back by {ranks_phrase(result.ranks)}" * bool(result.ranks)
        more = duration(sum(result.ledger.values()))
        return replace(result, summary=f"{summary}, {more} more{held_back}: {result.reason}.")
    doubts = _doubts(old, now, result, settings) if verdict == "same" else []
    if doubts := [*doubts, *_stretch(result, old, now, new_metric, settings.gate)]:
        return replace(
            result,
            verdict="inconclusive",
            summary=f"Inconclusive. {what} {how}, but {', and '.join(doubts)}.",
        )
    ends = {"same": f", within the gate of {settings.gate:.0%}", "inconclusive": "; more steps would tell"}
    return replace(result, summary=f"{summary}{ends.get(verdict, '')}.")


def _blamed(result: Comparison, old: _Measured, now: _Measured) -> Comparison:
    lost_ns = float(np.median(now.times) - np.median(old.times)) * now.unit_ns
    rows = _stragglers(old, now, lost_ns / now.unit_ns)
    explanation = _explain(old, now, rows, lost_ns, other_gpu=result.on_other_gpu)
    return explained(
        result, explanation, lost_ns, sorted({now.sample.roster.sources[row].rank for row in rows})
    )


def _stretch(
    result: Comparison, old: _Measured, now: _Measured, metric: StepMetric, gate: float
) -> list[str]:
    """Names a slowdown that lasts for under half of NEW, if there is one."""
    steps = slow_stretch(old.times, now.times, gate)
    if steps is None or 2 * (steps.stop - steps.start) > len(now.times):
        return []
    rounds = now.timed[steps]
    slow = _Measured.of(dataclasses.replace(now.sample, rounds=rounds), metric, old.sample.profile.typical())
    if not slow or (slowdown := np.median(slow.times) / np.median(old.times) - 1) < gate:
        return []
    blame = _blamed(result, old, slow)
    if now.sample.by == "marks":
        since = f"step {rounds[0].number % MAX_STEP:,}"
    else:
        since = f"{duration(on_clock(rounds[0].start_ns) - on_clock(now.timed[0].start_ns))} in"
    held_back = f", held back by {ranks_phrase(blame.ranks)}" * bool(blame.ranks)
    share = len(rounds) / len(now.timed)
    return [f"for {share:.0%} of NEW, from {since}, it is {slowdown:.0%} longer{held_back}: {blame.reason}"]


def _doubts(old: _Measured, now: _Measured, result: Comparison, settings: Settings) -> list[str]:
    """What a median that has not moved would hide."""
    gate, step_ns = settings.gate, result.longer_step_ns
    doubts = [higher_mean(old.times, now.times, gate), outside_steps(old.sample, now.sample, step_ns, gate)]
    periods = (result.new.p50_ns or 0) / (result.base.p50_ns or 1)
    if old.sample.paced and settings.pacing == "auto" and periods >= 1 + gate:
        doubts.append(
            f"steps come {periods - 1:.0%} further apart; set --pacing to say whether the job idles by design"
        )
    return [doubt for doubt in doubts if doubt]


def _interval(base: Floats, new: Floats) -> tuple[float, float]:
    """Resamples blocks of neighbouring steps, which are not independent. The bootstrap is too sure of few
    steps, so the interval is widened as Student's t would be."""
    rng, medians = np.random.default_rng(0), []
    for times in (base, new):
        blocks = np.array(
            [np.median(block) for block in np.array_split(times, min(len(times), _MOST_BLOCKS))]
        )
        medians.append(np.median(rng.choice(blocks, (_RESAMPLES, len(blocks))), axis=1) / np.median(blocks))
    widen = {2: 6, 3: 2, 4: 1.4}.get(min(len(base), len(new)), 1)
    low, high = (
        np.quantile(medians[1] / medians[0], [0.025, 0.975]) ** widen * np.median(new) / np.median(base) - 1
    )
    return float(low) - _RESOLUTION, float(high) + _RESOLUTION


def _stragglers(old: _Measured, now: _Measured, lost: float) -> list[int]:
    """The sources whose own time grew well beyond the rest's, if both recordings have the same ranks."""
    ranks = [[source.rank for source in side.sample.roster.sources] for side in (old, now)]
    if ranks[0] != ranks[1]:
        return []
    return np.flatnonzero(explains(excess(now.own, old.own)[0], lost)).tolist()


def _explain(
    old: _Measured, now: _Measured, rows: Sequence[int], lost_ns: float, *, other_gpu: bool
) -> Explanation:
    base, new, metric = old.sample, now.sample, old.sample.metric
    steps = [side.profile.typical(rows or slice(None)) for side in (old, now)]
    known = circumstances(now.rounds, list(rows or range(len(now.own))), new.roster, singled_out=bool(rows))
    known = known._replace(
        texts=base.roster.names.texts | new.roster.names.texts,
        sources=min(len(side.roster.sources) for side in (base, new)),
        all_seen=all(side.roster.ranks_seen >= side.roster.world for side in (base, new)),
    )
    if not rows and [each.rank for each in base.roster.sources] == [each.rank for each in new.roster.sources]:
        links = slow_links(old.profile.transfers, now.profile.transfers, new.roster.sources, known.texts)
        known = known._replace(links=links)
    before, after = map(metric.counted, steps)
    explanation = ledger.explain(Change(before, after, known), lost_ns, barred=unmeasured(metric.terms))
    if other_gpu or before.sized != after.sized:
        # Libraries pick other kernels for another GPU, and a table may lack grids: then new shapes show nothing.
        explanation.shares[UNEXPLAINED] += explanation.shares.pop("workload", 0)
    return explanation

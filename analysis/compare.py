"""Is one recording slower than another, and why?"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from jitterscope.analysis.analyze import SCHEMA
from jitterscope.analysis.hidden_changes import higher_mean, outside_steps, slow_stretch
from jitterscope.analysis.kernel_changes import KernelChange, kernel_changes
from jitterscope.analysis.pass_compare import BEYOND_DOUBT, PassComparison, compare_passes
from jitterscope.analysis.sample import Sample, profile_of
from jitterscope.analysis.server_compare import compare_servers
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
from jitterscope.processors.baseline.server import TERMS as SERVER_TERMS
from jitterscope.processors.baseline.stragglers import excess, explains
from jitterscope.processors.finding import Evidence
from jitterscope.processors.robust import quantile, spread
from jitterscope.processors.settings import Settings
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS

Verdict = Literal["regression", "improvement", "same", "inconclusive"]
LEAST_STEPS = 2
_FEW_WINDOWS = 10
_BRIEF_NS = 10**9
_ON_OTHER_GPU = ", and it ran on another model of GPU"
_RESAMPLES, _MOST_BLOCKS = 2000, 200
_RESOLUTION = 0.002
"""Widens every interval: two recordings of one job never agree more closely, however long."""
_NEAR = 0.02
"""A step this close to the median is like it, even if most are closer."""


class Difference(msgspec.Struct, frozen=True):
    name: str
    base: str | None
    new: str | None


class Side(msgspec.Struct, frozen=True):
    job: str
    steps_by: str
    steps: int
    p50_ns: int | None
    gpu_time_ns: int | None = None
    """Of the median step of a paced job, which is what is compared."""
    pass_ns: int | None = None
    """The whole recording's time, if it was compared as one pass."""
    paths: list[str] = []
    skipped: dict[str, int] = {}


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    verdict: Verdict
    summary: str
    slowdown: float | None = None
    interval: tuple[float, float] | None = None
    """95%, for the slowdown."""
    cause: str | None = None
    reason: str | None = None
    """The cause in words. For an improvement, both say why BASE is the slower."""
    ranks: list[int] = []
    ledger: dict[str, int] = {}
    """The growth of a step, by cause."""
    evidence: Evidence = {}
    advice: str | None = None
    kernels: list[KernelChange]
    differences: list[Difference]
    base: Side
    new: Side
    matched: float | None = None
    """The share of NEW's work that BASE has too: for a server, and for one pass."""

    @property
    def unit(self) -> str:
        """What the ledger and the kernels' times are for one of."""
        return "pass" if self.new.pass_ns else "iteration" if self.new.steps_by == "iterations" else "step"

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self))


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


def compare(base: Sample, new: Sample, settings: Settings) -> Comparison:
    result = _judged(base, new, settings)
    if result.verdict == "improvement":
        result = _with_cause_undone(result, _judged(new, base, settings))
    sides = [name for name, side in (("BASE", base), ("NEW", new)) if side.whole and side.whole.incomplete]
    missing = f" A file of {' and of '.join(sides)} is cut off or unreadable, so only the rest is compared."
    return replace(result, summary=result.summary + missing * bool(sides))


def _with_cause_undone(result: Comparison, undone: Comparison) -> Comparison:
    """The cause of an improvement is that of the regression which it undoes."""
    if not undone.cause:
        return result
    evidence = dict(undone.evidence)
    for key, value in undone.evidence.items():
        if key.endswith("_before") and (figure := key.removesuffix("_before")) in evidence:
            evidence[key], evidence[figure] = undone.evidence[figure], value
        elif isinstance(value, int | float) and f"{key}_before" not in undone.evidence:
            del evidence[key]  # alone, it would read as a figure of NEW
    held_back = f", held back by {ranks_phrase(undone.ranks)}" * bool(undone.ranks)
    return replace(
        result,
        summary=f"{result.summary} BASE is the slower{held_back}: {undone.reason}.",
        cause=undone.cause,
        reason=undone.reason,
        ranks=undone.ranks,
        ledger={cause: -ns for cause, ns in undone.ledger.items()},
        evidence=evidence,
    )


def _judged(base: Sample, new: Sample, settings: Settings) -> Comparison:
    keys = sorted(base.setup.keys() | new.setup.keys())
    differences = [
        Difference(k, base.setup.get(k), new.setup.get(k))
        for k in keys
        if base.setup.get(k) != new.setup.get(k)
    ]
    result = Comparison(
        verdict="inconclusive",
        summary="",
        kernels=[],
        differences=differences,
        base=_side(base),
        new=_side(new),
    )
    passes = compare_passes(base.whole, new.whole, other_gpu=_other_gpu(base, new))
    least = max(settings.gate, BEYOND_DOUBT)
    if passes and passes.differs_by(least) and _may_be_passes(result, base, new, settings.gate):
        return _of_passes(result, passes, least, "")
    if base.by == new.by == "iterations" and min(base.steps, new.steps) >= LEAST_STEPS:
        return _of_servers(result, base, new, settings.gate)
    if why := _incomparable(base, new):
        return _of_passes(result, passes, least, why)
    # One kind of metric must read both. If only the new job idles, that is what has changed.
    metric, usual = base.metric, base.profile.typical()
    new_metric = WholeStep.of(new.rounds) if isinstance(metric, WholeStep) else metric
    old, now = _Measured.of(base, metric, usual), _Measured.of(new, new_metric, usual)
    if not (old and now):
        return _of_passes(result, passes, least, "they have no steps, and too few kernels in common")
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
    low, high = _interval(old.times, now.times)
    verdict = _verdict(slowdown, low, high, settings.gate)
    what = base.metric.terms.in_comparison
    how = f"{abs(slowdown):.1%} {'longer' if slowdown >= 0 else 'less'} ({low:+.1%} to {high:+.1%})"
    summary = f"{verdict.capitalize()}. {what} {how}"
    result = replace(
        result,
        verdict=verdict,
        slowdown=round(slowdown, 4),
        interval=(round(low, 4), round(high, 4)),
        kernels=kernel_changes(
            old.profile.typical(), now.profile.typical(), base.roster.names.texts | new.roster.names.texts
        ),
    )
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
    explanation = _explain(old, now, rows, old.sample.metric, lost_ns)
    entries = ledger.split(round(lost_ns), explanation.shares)
    cause, ranks = ledger.largest(entries), sorted({now.sample.roster.sources[row].rank for row in rows})
    return replace(
        result,
        cause=cause,
        reason=explanation.reasons[cause].because + _ON_OTHER_GPU * _other_gpu(old.sample, now.sample),
        ranks=ranks or sorted({source.rank for source in explanation.reasons[cause].at}),
        ledger=entries,
        evidence=ledger.evidence(entries, explanation.reasons, explanation.untested),
        advice=explanation.reasons[cause].advice or ledger.advice(cause),
    )


def _stretch(
    result: Comparison, old: _Measured, now: _Measured, metric: StepMetric, gate: float
) -> list[str]:
    """Names a slowdown that lasts for under half of NEW, if there is one."""
    if (steps := slow_stretch(old.times, now.times, gate)) is None:
        return []
    rounds = now.timed[steps]
    slow = _Measured.of(dataclasses.replace(now.sample, rounds=rounds), metric, old.sample.profile.typical())
    if not slow or (slowdown := np.median(slow.times) / np.median(old.times) - 1) < gate:
        return []
    blame = _blamed(result, old, slow)
    since = (
        f"step {rounds[0].number % MAX_STEP:,}"
        if now.sample.by == "marks"
        else f"{duration(on_clock(rounds[0].start_ns) - on_clock(now.timed[0].start_ns))} in"
    )
    held_back = f", held back by {ranks_phrase(blame.ranks)}" * bool(blame.ranks)
    share = len(rounds) / len(now.timed)
    return [f"for {share:.0%} of NEW, from {since}, it is {slowdown:.0%} longer{held_back}: {blame.reason}"]


def _of_passes(result: Comparison, passes: PassComparison | None, least: float, why: str) -> Comparison:
    """`why` they cannot be compared by steps. `least` is the difference that is beyond doubt."""
    if passes is None:
        return replace(result, summary=f"Inconclusive: {why}.")
    result = replace(
        result,
        slowdown=None if passes.unlike else round(passes.slowdown, 4),
        matched=round(passes.matched, 3),
        kernels=passes.kernels,
        base=replace(result.base, pass_ns=passes.base_ns),
        new=replace(result.new, pass_ns=passes.new_ns),
    )
    times = f"As one pass, NEW takes {duration(passes.new_ns)} and BASE {duration(passes.base_ns)}"
    matched = f"{passes.matched:.0%} of NEW's kernel time is in kernels that BASE has."
    if not passes.differs_by(least):
        doubt = passes.unlike or f"one pass shows only a difference of {least:.0%} or more"
        return replace(result, summary=f"Inconclusive: {why}. {times}, but {doubt}. {matched}")
    if passes.slowdown < 0:
        summary = f"Improvement. {times}, {-passes.slowdown:.1%} less. {matched}"
        return replace(result, verdict="improvement", summary=summary)
    entries = ledger.split(passes.new_ns - passes.base_ns, passes.growth_ns)
    cause = ledger.largest(entries)
    other_gpu = any(one.name == "gpu_model" and one.base and one.new for one in result.differences)
    reason = passes.reasons[cause] + _ON_OTHER_GPU * other_gpu
    return replace(
        result,
        verdict="regression",
        summary=f"Regression. {times}, {passes.slowdown:.1%} longer: {reason}. {matched}",
        cause=cause,
        reason=reason,
        ledger=entries,
        advice=ledger.advice(cause),
    )


def _of_servers(result: Comparison, base: Sample, new: Sample, gate: float) -> Comparison:
    found = compare_servers(base, new, gate)
    if found is None:
        return replace(result, matched=0.0, summary="Inconclusive: they have no iterations of like sizes.")
    slowdown, (low, high) = found.slowdown, found.interval
    verdict = _verdict(slowdown, low, high, gate)
    doubt = (
        "too few seconds of work"
        if found.windows < THRESHOLDS.least_rounds and verdict != "regression"
        else ""
    )
    doubt = "too little to tell" if found.matched < THRESHOLDS.least_matched else doubt
    verdict, ranks = (
        "inconclusive" if doubt else verdict,
        sorted({new.roster.sources[row].rank for row in found.rows}),
    )
    how = f"{abs(slowdown):.1%} {'longer' if slowdown >= 0 else 'less'} ({low:+.1%} to {high:+.1%})"
    summary = (
        f"{verdict.capitalize()}. {SERVER_TERMS.in_comparison} {how}"
        + f" on {ranks_phrase(ranks)}" * bool(ranks)
    )
    result = replace(
        result,
        verdict=verdict,
        slowdown=round(slowdown, 4),
        interval=(round(low, 4), round(high, 4)),
        matched=round(found.matched, 3),
        kernels=kernel_changes(*found.steps, dict(found.change.circumstances.texts)),
    )
    matched = f" {found.matched:.0%} of the new work could be matched{doubt and f', which is {doubt}'}."
    if verdict != "regression":
        return replace(result, summary=f"{summary}.{matched}")
    lost_ns = slowdown * found.steps.before[StepField.TIME]
    explanation = ledger.explain(found.change, lost_ns)
    entries = ledger.split(round(lost_ns), explanation.shares)
    cause = ledger.largest(entries)
    return replace(
        result,
        summary=f"{summary}: {explanation.reasons[cause].because}.{matched}",
        cause=cause,
        reason=explanation.reasons[cause].because,
        ranks=ranks,
        ledger=entries,
        evidence=ledger.evidence(entries, explanation.reasons, explanation.untested),
        advice=ledger.advice(cause, serves=True),
    )


def _side(sample: Sample) -> Side:
    periods = [quantile(round.figures[:, StepField.PERIOD]) for round in sample.rounds]
    periods += [figures[StepField.TIME] / costs.iterations for _, _, costs, figures in sample.windows]
    side = Side(sample.job, sample.by, sample.steps, round(float(np.median(periods))) if periods else None)
    return replace(side, paths=sample.whole.paths, skipped=sample.whole.skipped) if sample.whole else side


def _may_be_passes(result: Comparison, base: Sample, new: Sample, gate: float) -> bool:
    """Whether they are so short that what was found in them may be a model's layers, or a part of a pass."""
    if base.by == new.by == "windows":
        return max(base.steps, new.steps) < _FEW_WINDOWS
    wholes = [
        side.whole for side in (base, new) if side.whole and side.whole.work and not side.whole.work.marks
    ]
    if len(wholes) < 2 or min(whole.time_ns for whole in wholes) > _BRIEF_NS:
        return False
    return base.by == "iterations" or bool(outside_steps(base, new, _step_ns(result), gate))


def _step_ns(result: Comparison) -> int:
    return max(result.base.p50_ns or 0, result.new.p50_ns or 0)


def _incomparable(base: Sample, new: Sample) -> str | None:
    for name, side in (("BASE", base), ("NEW", new)):
        if (side.steps if side.by == "iterations" else len(side.rounds)) < LEAST_STEPS:
            return f"{name} has fewer than {LEAST_STEPS} whole steps; record for longer"
    if "iterations" in (base.by, new.by):
        return "only one of them was recognised as a server; set --kind"
    if (base.by == "windows") != (new.by == "windows"):
        return (
            "steps were found in only one of them; set --period, or compare kernel times with --steps windows"
        )
    return None


def _doubts(old: _Measured, now: _Measured, result: Comparison, settings: Settings) -> list[str]:
    """What a median that has not moved would hide."""
    gate, step_ns = settings.gate, _step_ns(result)
    doubts = [higher_mean(old.times, now.times, gate), outside_steps(old.sample, now.sample, step_ns, gate)]
    periods = (result.new.p50_ns or 0) / (result.base.p50_ns or 1)
    if old.sample.paced and settings.pacing == "auto" and periods >= 1 + gate:
        doubts.append(
            f"steps come {periods - 1:.0%} further apart; set --pacing to say whether the job idles by design"
        )
    return [doubt for doubt in doubts if doubt]


def _verdict(slowdown: float, low: float, high: float, gate: float) -> Verdict:
    if slowdown >= gate and low > 0:
        return "regression"
    if slowdown <= 1 / (1 + gate) - 1 and high < 0:
        return "improvement"
    return "same" if -gate < low and high < gate else "inconclusive"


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
    old: _Measured, now: _Measured, rows: Sequence[int], metric: StepMetric, lost_ns: float
) -> Explanation:
    base, new = old.sample, now.sample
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
    if _other_gpu(base, new) or before.sized != after.sized:
        # Libraries pick other kernels for another GPU, and a table may lack grids: then new shapes show nothing.
        explanation.shares[UNEXPLAINED] += explanation.shares.pop("workload", 0)
    return explanation


def _other_gpu(base: Sample, new: Sample) -> bool:
    models = [side.setup.get("gpu_model") for side in (base, new)]
    return all(models) and models[0] != models[1]

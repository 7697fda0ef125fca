"""Is one recording slower than another, and why? This chooses how to compare them."""

import numpy as np
from msgspec.structs import replace

from jitterscope.analysis.comparison.hidden_changes import outside_steps
from jitterscope.analysis.comparison.passes import BEYOND_DOUBT, as_passes, compare_passes
from jitterscope.analysis.comparison.result import LEAST_STEPS, Comparison, Difference, Side
from jitterscope.analysis.comparison.sample import Sample
from jitterscope.analysis.comparison.servers import at_equal_work
from jitterscope.analysis.comparison.steps import by_steps
from jitterscope.events.text import ranks_phrase
from jitterscope.processors.robust import quantile
from jitterscope.processors.settings import Settings
from jitterscope.processors.summary import StepField

_FEW_WINDOWS = 10
_BRIEF_NS = 10**9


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
    passes = compare_passes(base.whole, new.whole, other_gpu=result.on_other_gpu)
    least = max(settings.gate, BEYOND_DOUBT)
    if passes and passes.differs_by(least) and _may_be_passes(result, base, new, settings.gate):
        return as_passes(result, passes, least, "")
    if base.by == new.by == "iterations" and min(base.steps, new.steps) >= LEAST_STEPS:
        return at_equal_work(result, base, new, settings.gate)
    if why := _incomparable(base, new):
        return as_passes(result, passes, least, why)
    why = "they have no steps, and too few kernels in common"
    return by_steps(result, base, new, settings) or as_passes(result, passes, least, why)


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
    return base.by == "iterations" or bool(outside_steps(base, new, result.longer_step_ns, gate))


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

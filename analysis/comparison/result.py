"""The result of a comparison, and what the ways of comparing share in filling it in."""

from typing import Literal

import msgspec
from msgspec.structs import replace

from jitterscope.analysis.analyze import SCHEMA
from jitterscope.analysis.comparison.kernel_changes import KernelChange
from jitterscope.processors.attribute import ledger
from jitterscope.processors.attribute.ledger import Explanation
from jitterscope.processors.finding import Evidence

Verdict = Literal["regression", "improvement", "same", "inconclusive"]
LEAST_STEPS = 2
ON_OTHER_GPU = ", and it ran on another model of GPU"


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

    @property
    def on_other_gpu(self) -> bool:
        return any(one.name == "gpu_model" and one.base and one.new for one in self.differences)

    @property
    def longer_step_ns(self) -> int:
        return max(self.base.p50_ns or 0, self.new.p50_ns or 0)

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self))


def measured(
    result: Comparison, slowdown: float, low: float, high: float, gate: float
) -> tuple[Comparison, str]:
    """With the slowdown, its interval and the verdict that follows; and the first two in words."""
    verdict: Verdict = "same" if -gate < low and high < gate else "inconclusive"
    if slowdown >= gate and low > 0:
        verdict = "regression"
    elif slowdown <= 1 / (1 + gate) - 1 and high < 0:
        verdict = "improvement"
    how = f"{abs(slowdown):.1%} {'longer' if slowdown >= 0 else 'less'} ({low:+.1%} to {high:+.1%})"
    return replace(
        result, verdict=verdict, slowdown=round(slowdown, 4), interval=(round(low, 4), round(high, 4))
    ), how


def explained(result: Comparison, explanation: Explanation, lost_ns: float, ranks: list[int]) -> Comparison:
    """With the cause of a loss. If no `ranks` fell behind, it names those at which the cause was placed."""
    entries = ledger.split(round(lost_ns), explanation.shares)
    reason = explanation.reasons[cause := ledger.largest(entries)]
    return replace(
        result,
        cause=cause,
        reason=reason.because + ON_OTHER_GPU * result.on_other_gpu,
        ranks=ranks or sorted({source.rank for source in reason.at}),
        ledger=entries,
        evidence=ledger.evidence(entries, explanation.reasons, explanation.untested),
        advice=reason.advice or ledger.advice(cause, serves=result.unit == "iteration"),
    )

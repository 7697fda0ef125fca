"""Shares a step's lost time out among causes. What none can show stays unexplained."""

import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Collection, Mapping

import msgspec

from jitterscope.events.source import Source
from jitterscope.events.text import duration, listed
from jitterscope.processors.attribute import causes
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.finding import Evidence
from jitterscope.processors.stored import StoredValue
from jitterscope.processors.thresholds import THRESHOLDS

UNEXPLAINED = "unexplained"
NO_REASON = "the records do not show why"
_UNEXPLAINED_ADVICE = (
    "Compare profiles from before and after, kernel by kernel, and record anything listed as untested."
)

CAUSES: list[Cause] = sorted(
    (
        importlib.import_module(f"{causes.__name__}.{module.name}").CAUSE
        for module in pkgutil.iter_modules(causes.__path__)
    ),
    key=lambda cause: cause.order,
)


class Reason(StoredValue, frozen=True):
    because: str
    evidence: Evidence = {}
    kernel: str | None = None
    at: list[Source] = []
    advice: str = ""


class Explanation(StoredValue, frozen=True):
    shares: dict[str, float] = msgspec.field(default_factory=lambda: {UNEXPLAINED: 1.0})
    """They add up to 1."""
    reasons: dict[str, Reason] = {}
    untested: list[str] = []

    @property
    def cause(self) -> str:
        return largest(self.shares)


def explain(
    change: Change, lost_ns: float, *, control: Change | None = None, barred: Collection[str] = ()
) -> Explanation:
    """Why a step takes `lost_ns` longer. What also happened to the `control` ranks is not why these fell behind."""
    claims, others = _claims(change), _claims(control) if control else {}
    amounts = {name: claim.ns - (others[name].ns if name in others else 0) for name, claim in claims.items()}
    amounts = {
        name: ns
        for name, ns in amounts.items()
        if ns > THRESHOLDS.least_change * lost_ns > 0 and name not in barred
    }
    # Claims can exceed the loss, where something else shrank or slack took up a part.
    whole_ns = max(sum(amounts.values()), lost_ns, 1)
    shares = {name: ns / whole_ns for name, ns in amounts.items()}
    shares[UNEXPLAINED] = max(1 - sum(shares.values()), 0)
    reasons = {UNEXPLAINED: _symptom(change, shares[UNEXPLAINED] * whole_ns)}
    for name in amounts:
        _, because, evidence, kernel, at, own_advice = claims[name]
        if operator := change.text(change.circumstances.operators.get(kernel or 0)):
            evidence = evidence | {"operator": operator}
        reasons[name] = Reason(because, evidence, change.text(kernel), list(at), own_advice)
    untested = defaultdict(list)
    for cause in CAUSES:
        if (cause.in_servers or not change.circumstances.serves) and (why := cause.untested(change)):
            untested[why].append(cause.name)
    return Explanation(shares, reasons, [f"{listed(names)}: {why}" for why, names in untested.items()])


def split(total_ns: int, weights: Mapping[str, float]) -> dict[str, int]:
    """Whole nanoseconds that add up to the total, the largest first.

    >>> split(100, {"input": 1, "launch": 2})
    {'launch': 67, 'input': 33, 'unexplained': 0}
    """
    whole = sum(weights.values())
    parts = {name: int(total_ns * weight / whole) for name, weight in weights.items() if weight > 0}
    parts.setdefault(UNEXPLAINED, 0)
    parts[largest(weights) if whole else UNEXPLAINED] += total_ns - sum(parts.values())
    return dict(sorted(parts.items(), key=lambda part: -part[1]))


def largest(ledger: Mapping[str, float]) -> str:
    return max(ledger, key=lambda cause: ledger[cause])


def evidence(entries: Mapping[str, int], reasons: Mapping[str, Reason], untested: list[str]) -> Evidence:
    """That of each cause in a ledger. Where two give the same figure, the larger cause's stands."""
    merged: Evidence = {}
    for name in reversed(list(entries)):
        merged |= reasons[name].evidence if name in reasons else {}
    return merged | ({"untested": untested} if untested else {})


def advice(cause: str, serves: bool = False, of_replica: bool = False) -> str:
    known = next((known for known in CAUSES if known.name == cause), None)
    text = ((serves and known.server_advice) or known.advice) if known else _UNEXPLAINED_ADVICE
    return "Take the replica out of rotation. " * (serves and of_replica) + text


def _symptom(change: Change, unexplained_ns: float) -> Reason:
    """Where the unexplained time shows, if it is mostly in one place."""
    slower_ns = float(change.slower_ns.sum())
    places = {
        f"the same kernels take {slower_ns / max(change.usual_ns.sum(), 1):.0%} longer": slower_ns,
        f"{change.whose} GPU waits {duration(change.wait_ns)} longer for communication": change.wait_ns,
        f"{change.whose} GPU idles {duration(change.queued_gaps_ns)} longer with work queued": change.queued_gaps_ns,
    }
    place = largest(places)
    return Reason(f"{place}, and {NO_REASON}" if places[place] > unexplained_ns / 2 > 0 else NO_REASON)


def _claims(change: Change) -> dict[str, Claim]:
    claims = {
        cause.name: cause.claim(change)
        for cause in CAUSES
        if cause.in_servers or not change.circumstances.serves
    }
    return {name: claim for name, claim in claims.items() if claim and claim.ns > 0}

"""Writes a report as a finding: one sentence, its evidence and the advice."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from jitterscope.events.source import Source, SourceKey
from jitterscope.events.text import dated, listed, printable, ranks_phrase
from jitterscope.processors.attribute import ledger
from jitterscope.processors.attribute.ledger import UNEXPLAINED, Reason
from jitterscope.processors.finding import Evidence, Finding
from jitterscope.processors.incidents.report import Report

_MOST_ERRORS = 16
_SECOND_CAUSE_SHARE = 1 / 4


class RunFacts(NamedTuple):
    sources: Sequence[Source]
    hardware_errors: Mapping[SourceKey, Mapping[str, int]]


class Places(TypedDict):
    ranks: list[int]
    hosts: list[str]
    gpus: list[str]


def describe(report: Report, run: RunFacts) -> Finding:
    cause, lost_ns = ledger.largest(report.ledger), sum(report.ledger.values())
    reason = report.reasons.get(cause, Reason(ledger.NO_REASON))
    sentence = f"{_what_happened(report, run)}: {reason.because}"
    second = next((name for name in report.ledger if name not in (cause, UNEXPLAINED)), None)
    if second and second in report.reasons and report.ledger[second] >= _SECOND_CAUSE_SHARE * lost_ns:
        because = report.reasons[second].because
        if cause == UNEXPLAINED:
            sentence = (
                f"{_what_happened(report, run)}: in part, {because}; the records do not explain the rest"
            )
        else:
            sentence += f"; also, {because}"
    at = report.blamed or reason.at
    hours: Evidence = {"gpu_hours_lost": float(f"{report.lost_gpu_ns / (3600 * 10**9):.3g}")}
    return Finding(
        id=report.id,
        job=run.sources[0].job,
        run=run.sources[0].run,
        state=report.state,
        revision=report.revision,
        kind="jitter" if report.slow_share else "straggler" if at else "regression",
        cause=cause,
        **places(at),
        kernel=reason.kernel,
        start_ns=report.start_ns,
        detected_ns=report.detected_ns,
        end_ns=report.end_ns,
        slowdown=round(report.slowdown, 4),
        lost_ns=lost_ns,
        ledger=report.ledger,
        lost_gpu_ns=report.lost_gpu_ns,
        summary=capitalized(sentence) + ".",
        evidence=report.evidence | run_evidence(run, at) | hours,
        advice=reason.advice
        or ledger.advice(cause, report.terms.serves, 0 < len(report.blamed) < len(run.sources)),
    )


def _what_happened(report: Report, run: RunFacts) -> str:
    terms, is_open = report.terms, report.state == "open"
    of_ranks, of_job, how = terms.of_ranks, terms.of_job, f"{report.slowdown:.0%} {terms.worse}"
    if report.slow_share and terms.serves:
        how += f" on average, in {report.slow_share:.0%} of the seconds,"
    elif report.slow_share:
        of_ranks, of_job = "the mean step", "the mean step of"
        how += f", through {report.slow_share:.0%} of the steps,"
    since = {
        "own past": f"{'since' if is_open else 'from'} {moment(report.start_ns)}",
        "peers": "than on other replicas" if terms.serves else "from the start",
        "last healthy run": "than in its last healthy run",
    }[report.compared_with]
    if report.end_ns is not None:
        since += f" until {moment(report.end_ns)}"
    if report.blamed and terms.serves:
        return f"on {who(report.blamed, run)}, {of_ranks} {'has been' if is_open else 'was'} {how} {since}"
    if report.blamed:
        verb = "have made" if len({source.rank for source in report.blamed}) > 1 else "has made"
        return f"{who(report.blamed, run)} {verb if is_open else 'made'} {of_ranks} {how} {since}"
    verb = "is" if report.compared_with == "last healthy run" else "has been"
    return f"{of_job} {printable(run.sources[0].job)} {verb if is_open else 'was'} {how} {since}"


def places(blamed: Sequence[Source]) -> Places:
    """A bare index names no GPU that could be drained."""
    return {
        "ranks": sorted({source.rank for source in blamed}),
        "hosts": sorted({source.host for source in blamed} - {""}),
        "gpus": sorted({source.gpu for source in blamed if source.gpu and not source.gpu.isdigit()}),
    }


def run_evidence(run: RunFacts, blamed: Sequence[Source]) -> Evidence:
    evidence: Evidence = {}
    seen, world = len({source.rank for source in run.sources}), max(source.world for source in run.sources)
    if seen < world and not any(source.replica for source in run.sources):
        evidence["ranks_seen"] = f"{seen} of {world}"
    keys = [source.key for source in blamed] or sorted(run.hardware_errors)
    errors = [
        f"rank {key[2]}: {error} x{times}"
        for key in keys
        for error, times in run.hardware_errors.get(key, {}).items()
    ]
    return evidence | ({"hardware_errors": errors[:_MOST_ERRORS]} if errors else {})


def who(blamed: Sequence[Source], run: RunFacts) -> str:
    named = places(blamed)
    words, at = ranks_phrase(named["ranks"]), {(source.rank, source.host) for source in blamed}
    if sum((source.rank, source.host) in at for source in run.sources) > len(blamed):
        words += f" (GPU {printable(listed([source.gpu for source in blamed], 3))})"
    return words + (f" on {printable(listed(named['hosts'], 3))}" if named["hosts"] else "")


def moment(time_ns: int) -> str:
    """
    >>> moment(1_700_000_000 * 10**9), moment(12_500_000_000)
    ('22:13:20 UTC', 't = 12.500 s')
    """
    return dated(time_ns, "%H:%M:%S") or f"t = {time_ns / 10**9:.3f} s"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]

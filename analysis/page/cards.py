"""Findings and warnings as cards."""

from collections.abc import Sequence

from jitterscope.analysis.page.content import Card, Tone, shares
from jitterscope.analysis.wording import LEAST_SHARE, evidence_rows
from jitterscope.events.text import dated, duration, listed, printable, ranks_phrase
from jitterscope.processors.finding import Evidence, Finding

_MOST_WARNINGS = 5
TONES: dict[str, Tone] = {"open": "bad", "ended": "warn", "recovered": "calm", "accepted": "calm"}
"""By a finding's state. One that has `ended` lasted until its run did."""


def of_finding(finding: Finding, tone: Tone | None = None) -> Card:
    began = dated(finding.start_ns)
    return Card(
        id=finding.id,
        tone=tone or TONES[finding.state],
        badges=[finding.state, finding.kind, *[finding.cause] * has_cause(finding)],
        when=began and f"began {began}",
        summary=printable(finding.summary),
        advice=printable(finding.advice),
        ledger_title=f"Ledger of {duration(finding.lost_ns)} lost",
        ledger=shares(finding.ledger, LEAST_SHARE),
        evidence=[("GPU", printable(listed(finding.gpus)))] * bool(finding.gpus) + facts(finding.evidence),
    )


def has_cause(finding: Finding) -> bool:
    """A hang says enough without the word "unexplained"."""
    return (finding.kind, finding.cause) != ("hang", "unexplained")


def cause_words(finding: Finding) -> str:
    """Its cause, with the link where that is known."""
    link = finding.evidence.get("link")
    return f"network ({link})" if finding.cause == "network" and link else finding.cause


def current(findings: list[Finding], *, recorded: bool = False) -> list[Finding]:
    """Those whose ranks are still to blame. In a recording every finding is over, and all are."""
    return [one for one in findings if recorded or one.state in ("open", "ended")]


def mark_label(finding: Finding) -> str:
    """A few words, for a chart."""
    words = cause_words(finding)
    if finding.kind == "hang":
        words = f"hang ({finding.cause})" if has_cause(finding) else "hang"
    if finding.ranks:
        words += f", {ranks_phrase(finding.ranks)}"
    return f"{words}, accepted" if finding.state == "accepted" else words


def of_warnings(warnings: Sequence[str]) -> list[Card]:
    more = len(warnings) - _MOST_WARNINGS
    texts = [*warnings[:_MOST_WARNINGS], *[f"And {more:,} more, which the command printed."] * (more > 0)]
    return [Card(f"warning {at}", "warn", ["warning"], printable(text)) for at, text in enumerate(texts)]


def facts(evidence: Evidence) -> list[tuple[str, str]]:
    lines: dict[str, list[str]] = {}
    name = ""
    if evidence.get("steps_by") == "iterations":  # a server has no steps
        evidence = {key: value for key, value in evidence.items() if key != "steps_by"}
    for label, value in evidence_rows(evidence):
        name = label or name  # the further lines of a list have no label
        lines.setdefault(name, []).append(printable(value))
    return [(name, "\n".join(values)) for name, values in lines.items()]


def days(first_s: float, last_s: float) -> str:
    """
    >>> days(1.75e9, 1.75e9 + 86400), days(0, 5)
    (' in UTC, 2025-06-15 to 2025-06-16', '')
    """
    both = [dated(int(seconds * 1e9))[:10] for seconds in (first_s, last_s)]
    return f" in UTC, {' to '.join(dict.fromkeys(both))}" if all(both) else ""

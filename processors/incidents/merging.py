"""Makes one finding of a fault that several replicas of a run report."""

from collections import Counter
from typing import NamedTuple

import msgspec

from jitterscope.events.source import Source
from jitterscope.processors.attribute import ledger
from jitterscope.processors.finding import State
from jitterscope.processors.incidents.report import Report
from jitterscope.processors.stored import Stored
from jitterscope.processors.thresholds import THRESHOLDS

_HARDWARE = ("thermal", "power", "clock", "contention", "device", "network")
"""Such faults are one only if they began together. Any other may be spreading with a rolling upgrade."""


class Part(NamedTuple):
    replica: str
    report: Report
    """Its `blamed` is never empty."""
    whole: bool
    """Whether it blames all of its replica."""


class MergedIncident(Stored):
    parts: dict[str, Part]
    """By their own ids."""
    revision: int = 0


class IncidentMerger(Stored):
    open: dict[str, MergedIncident] = {}
    """By the id of the first part, which is the finding's."""

    def part_ids(self, finding_id: str) -> list[str]:
        return list(self.open[finding_id].parts) if finding_id in self.open else [finding_id]

    def take(self, report: Report, replica: str, sources: list[Source], replicas: int) -> Report | None:
        """The finding as it now stands, unless the report changes too little of it to tell."""
        id = next((id for id, merged in self.open.items() if report.id in merged.parts), None)
        is_new = id is None
        same_fault = (key for key, merged in self.open.items() if _is_same_fault(merged, report, replica))
        id = id or next(same_fault, report.id)
        merged = self.open.setdefault(id, MergedIncident({}, report.revision - 1))
        blamed = report.blamed or list(sources)
        merged.parts[report.id] = Part(
            replica, msgspec.structs.replace(report, blamed=blamed), len(blamed) == len(sources)
        )
        first_open = next((key for key, part in merged.parts.items() if part.report.state == "open"), None)
        if first_open is None:
            del self.open[id]
        elif not is_new and report.state == "open" and first_open != report.id:
            return None
        merged.revision += 1
        return _combined(id, merged, replicas)


def _is_same_fault(merged: MergedIncident, report: Report, replica: str) -> bool:
    cause, parts = ledger.largest(report.ledger), list(merged.parts.values())
    first = next(part.report for part in parts if part.report.state == "open")
    has_own = any(part.replica == replica and part.report.state == "open" for part in parts)
    if ledger.largest(first.ledger) != cause or has_own:
        return False
    return cause not in _HARDWARE or parts[-1].report.rounds <= 2 * THRESHOLDS.other_work_rounds


def _combined(id: str, merged: MergedIncident, replicas: int) -> Report:
    parts = list(merged.parts.values())
    reports = [part.report for part in parts]
    current = [part for part in parts if part.report.state == "open"] or parts
    states = {report.state for report in reports}
    order: list[State] = ["open", "accepted", "ended", "recovered"]
    state = next(state for state in order if state in states)
    everywhere = len({part.replica for part in current if part.whole}) >= THRESHOLDS.peer_likeness * replicas
    blamed = {source.key: source for part in current for source in part.report.blamed}
    entries = sum((Counter(report.ledger) for report in reports), Counter[str]())
    lead = current[0].report
    return msgspec.structs.replace(
        lead,
        id=id,
        state=state,
        revision=merged.revision,
        blamed=[] if everywhere else [blamed[key] for key in sorted(blamed)],
        start_ns=reports[0].start_ns,
        detected_ns=reports[0].detected_ns,
        end_ns=reports[-1].end_ns if state == "recovered" else None,
        slowdown=sum(part.report.slowdown for part in current) / len(current),
        ledger={
            name: entries[name]
            for name in sorted({*entries, *lead.ledger}, key=lambda name: (-entries[name], name))
        },
        lost_gpu_ns=sum(report.lost_gpu_ns for report in reports),
        reasons={name: reason for report in [*reports, lead] for name, reason in report.reasons.items()},
        evidence=lead.evidence
        | ({"replicas": f"{len({part.replica for part in current})} of {replicas}"} if replicas > 1 else {}),
    )

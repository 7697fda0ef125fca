"""The hang that a job's Flight Recorder dumps show."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import msgspec

from jitterscope.analysis.text import counted
from jitterscope.collectors.flight_recorder.dump import Dump, Entry
from jitterscope.collectors.flight_recorder.folder import Dumps
from jitterscope.events.records import Members, Operation
from jitterscope.events.text import ranks_phrase
from jitterscope.processors.attribute import waits
from jitterscope.processors.finding import Evidence, Finding
from jitterscope.processors.incidents import hang_wording

_STALE_NS = 60 * 10**9
_DEFAULT_GROUPS = ("0:default_pg", "0")


class DumpFigures(msgspec.Struct, frozen=True):
    ranks: int
    """How many ranks the job has, as far as the dumps tell."""
    read: int
    missing: list[int]
    unreadable: list[int]
    stale: list[int]
    """Ranks whose dump is from long before the others'."""


@dataclass(frozen=True)
class DumpAnalysis:
    job: str
    dumps: DumpFigures
    findings: list[Finding]
    verdict: str
    """The finding's summary, or why there is none."""
    skipped: dict[str, int]
    warnings: list[str]


def analyze_dumps(dumps: Dumps, job: str) -> DumpAnalysis:
    everyone = {*dumps.by_rank, *(rank for ranks in dumps.members.values() for rank in ranks)}
    if dumps.members.keys().isdisjoint(_DEFAULT_GROUPS):
        everyone.update(range(max(everyone) + 1) if max(everyone) < 2 * len(everyone) else ())
    members = dict.fromkeys(_DEFAULT_GROUPS, sorted(everyone.union(dumps.unreadable))) | dumps.members
    by_rank = _with_timeouts(dumps.by_rank, members)
    latest_ns = max(dump.last.time_created_ns if dump.last else 0 for dump in by_rank.values())
    outrun = _outrun(by_rank)
    stale = [r for r in outrun if (last := by_rank[r].last) and last.time_created_ns < latest_ns - _STALE_NS]
    by_rank = {rank: dump for rank, dump in by_rank.items() if rank not in stale}
    missing = sorted(everyone.difference(dumps.by_rank, dumps.unreadable))
    figures = DumpFigures(
        len(everyone.union(dumps.unreadable)), len(by_rank), missing, dumps.unreadable, stale
    )
    gaps = _gaps(figures)

    findings = []
    if len(outrun) > len(stale) or 2 * sum(dump.progressing for dump in by_rank.values()) > len(by_rank):
        verdict = "No hang: operations were still finishing while the dumps were written."
    elif hang := waits.follow_waits(_states(by_rank, members), members):
        findings = [_finding(hang, by_rank, figures, job)]
        verdict = findings[0].summary
    elif not any(dump.last or dump.idle_counts for dump in by_rank.values()):
        verdict = "Cannot tell: the dumps hold no operations. Set TORCH_FR_BUFFER_SIZE=2000 to record them."
    elif gaps:
        verdict = (
            f"Cannot tell: no operation is unfinished in the dumps that were read, but {'; '.join(gaps)}."
        )
    else:
        verdict = (
            f"No hang in communication: no operation is unfinished on any of {counted(figures.ranks, 'rank')}."
            " If the job stands still, it does so outside them: take stack traces (py-spy dump)."
        )
    skipped = dict(dumps.losses.skipped) | ({"missing_dump": len(missing)} if missing else {})
    return DumpAnalysis(job, figures, findings, verdict, skipped, dumps.losses.warnings + gaps)


def _gaps(figures: DumpFigures) -> list[str]:
    kinds = {
        "the dump is missing for {}": figures.missing,
        "the dump is cut off or unreadable for {}": figures.unreadable,
        "the dump is from an earlier time for {}": figures.stale,
    }
    return [text.format(ranks_phrase(ranks)) for text, ranks in kinds.items() if ranks]


def _launched(by_rank: Mapping[int, Dump]) -> dict[str, dict[int, int]]:
    """For each group, how many collectives each rank that has entries of it launched."""
    launched: dict[str, dict[int, int]] = defaultdict(dict)
    for rank, dump in by_rank.items():
        for entry in (*dump.finished.values(), *dump.unfinished):
            if not entry.transfers:
                launched[entry.group][rank] = max(launched[entry.group].get(rank, 0), entry.number)
    return launched


def _with_timeouts(by_rank: Mapping[int, Dump], members: Members) -> dict[int, Dump]:
    """Gloo retires an operation that timed out. It did not finish if a member never launched it."""
    launched = _launched(by_rank)
    least = {
        name: min(
            counts.get(rank, 0) for rank in members.get(name, counts) if rank in by_rank or rank in counts
        )
        for name, counts in launched.items()
        if not counts.keys().isdisjoint(members.get(name, counts))
    }
    found = dict(by_rank)
    for rank, dump in by_rank.items():
        last = dump.last
        if last and last.on_host and not dump.unfinished and last.number == least.get(last.group, -2) + 1:
            finished = {name: entry for name, entry in dump.finished.items() if name != last.group}
            found[rank] = replace(dump, unfinished=[last], finished=finished)
    return found


def _outrun(by_rank: Mapping[int, Dump]) -> list[int]:
    """Ranks that went on after their dump: a peer has finished a collective that they had not launched."""
    done: dict[str, int] = defaultdict(int)
    for dump in by_rank.values():
        for name, entry in dump.finished.items():
            if waits.needs_every_member(entry.operation):
                done[name] = max(done[name], entry.number)
    launched = _launched(by_rank).items()
    return sorted({rank for name, counts in launched for rank, count in counts.items() if count < done[name]})


def _states(by_rank: Mapping[int, Dump], members: Members) -> dict[int, waits.RankState]:
    most = {name: max(counts.values()) for name, counts in _launched(by_rank).items()}
    timed = any(dump.timed for dump in by_rank.values())
    states = {}
    for rank, dump in by_rank.items():
        # A count beyond all that the others launched is one of sends and receives.
        finished = {name: count for name, count in dump.idle_counts.items() if count <= most.get(name, -1)}
        finished |= {name: entry.number for name, entry in dump.finished.items()}
        operations = [
            Operation(e.group, e.title(), max(e.number - 1, 0), e.peer(members.get(e.group, [])))
            for e in dump.unfinished
        ]
        oldest = dump.unfinished[0] if dump.unfinished else None
        started = oldest.state == "started" if timed and oldest and not oldest.on_host else None
        states[rank] = waits.RankState(True, bool(operations), operations, finished, started)
    return states


def _finding(hang: waits.Hang, by_rank: Mapping[int, Dump], figures: DumpFigures, job: str) -> Finding:
    first = by_rank[hang.waits[0].ranks[0]].unfinished[0]
    start_ns = min(by_rank[rank].unfinished[0].time_created_ns for rank in hang.waits[0].ranks)
    identity = hashlib.sha256(f"{job}\0{start_ns}".encode(errors="replace")).hexdigest()
    evidence: Evidence = {
        "communicator": hang.communicator,
        "operation": hang.waits[0].operation.name,
        "waits": hang_wording.wait_lines(hang),
        **_frames(hang, by_rank, first),
    }
    if gaps := _gaps(figures):
        evidence["dumps"] = gaps
    return Finding(
        id=identity[:12],
        job=job,
        run=identity[12:24],
        state="open",
        revision=1,
        kind="hang",
        cause=hang.cause,
        ranks=hang.ranks,
        hosts=[],
        gpus=[],
        kernel=None,
        start_ns=start_ns,
        detected_ns=max(dump.last.time_created_ns for dump in by_rank.values() if dump.last),
        end_ns=None,
        slowdown=0,
        lost_ns=0,  # a dump does not say when it was written
        ledger={},
        lost_gpu_ns=0,
        summary=f"The job hung: {hang_wording.explanation(hang)}.",
        evidence=evidence,
        advice=hang_wording.advice(hang.reasons),
    )


def _frames(hang: waits.Hang, by_rank: Mapping[int, Dump], first: Entry) -> Evidence:
    """Where the first blamed rank that has frames last was, and where the others called what they wait in."""
    evidence: Evidence = {}
    for dump in (by_rank[rank] for rank in hang.ranks if rank in by_rank):
        entry = dump.unfinished[0] if dump.unfinished else dump.last
        if entry and (stack := entry.stack()):
            which = "unfinished" if dump.unfinished else "last"
            evidence = {"frames_of": f"rank {dump.rank}'s {which} {entry.title()}", "frames": stack}
            break
    if hang.waits[0].ranks[0] not in hang.reasons and (stack := first.stack()):
        evidence["waiting_frames"] = stack
    return evidence

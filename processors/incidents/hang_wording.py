"""Puts a hang into words."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from jitterscope.events.records import Operation
from jitterscope.events.source import Source
from jitterscope.events.text import printable, ranks_phrase, short_name
from jitterscope.processors.attribute.hangs import HangBlame
from jitterscope.processors.attribute.waits import Hang, Reason, is_p2p
from jitterscope.processors.finding import Evidence
from jitterscope.processors.incidents.wording import RunFacts, who
from jitterscope.processors.summary import Stall

_WHAT: dict[Reason, str] = {
    "not_launched": "stopped on the host",
    "stuck": "stopped on the GPU",
    "silent": "went silent",
    "mismatch": "launched another operation than the rest",
    "cycle": "and others wait for each other",
}
_STATEMENTS: dict[Reason, str] = {
    "not_launched": "{} stopped on the host and never launched {}",
    "mismatch": "{} launched another operation than the rest in place of {}",
    "stuck": "{} stopped on the GPU, at or before {}",
    "silent": "{} gave no report, and others wait in {}",
    "cycle": "{} and others wait for each other, in {}",
}
_ADVICE: dict[Reason | None, str] = {
    "not_launched": "Take stack traces of the named ranks (py-spy dump): look for a lock, a data loader or a file.",
    "mismatch": "Find the branch or the shape that differs by rank; TORCH_DISTRIBUTED_DEBUG=DETAIL checks each call.",
    "stuck": "Look for a CUDA error in the named ranks' logs and an Xid in their hosts' (dmesg); test those GPUs.",
    "silent": "Check whether the named ranks' processes and hosts are alive, and read the end of their logs.",
    "cycle": "Check that all ranks launch their operations in one order, and the named ranks' GPUs for errors.",
    None: "Check the links between the communicator's hosts (NCCL_DEBUG=WARN, port counters, nccl-tests).",
}
_MOST_WAITS = 8
_UNEXPLAINED_ADVICE = (
    "Check the fabric, and any rank that does not report. Dump NCCL's flight recorder, then restart the job."
)


def describe_hang(
    blame: HangBlame, stalls: Mapping[int, Stall], sources: Sequence[Source], run: RunFacts, step: int
) -> tuple[str, Evidence, str]:
    """The clause after the colon, the evidence and the advice. `step` is the one in progress."""
    waiting = [stall for row, stall in stalls.items() if row not in blame.reasons]
    kernels = Counter(
        short_name(stall.current) for stall in waiting if stall.communicates and stall.outstanding_ns
    )
    evidence: Evidence = {"step": step, "ranks_waiting": len(waiting)}
    operation = kernels.most_common(1)[0][0] if kernels else ""
    if kernels:
        evidence["waiting_in"] = [f"{count:,} in {kernel}" for kernel, count in kernels.most_common(4)]
    if blame.exact:
        first = blame.exact.waits[0].operation
        operation = f"{short_name(first.name)} on communicator {short_name(first.communicator)}"
        evidence |= {"communicator": first.communicator, "waits": wait_lines(blame.exact)}
    rest = _ranks_wait(len(waiting))
    rest += f"{', some' if len(kernels) > 1 else ''} in {operation}" * bool(operation)
    if not blame.reasons:
        if blame.cause == "network":
            return f"in step {step}, {rest}, and no transfer finishes", evidence, advice({})
        return (
            f"in step {step}, every rank that reports has GPU work that does not finish",
            evidence,
            _UNEXPLAINED_ADVICE,
        )

    clauses = []
    for reason in dict.fromkeys(blame.reasons.values()):
        rows = [row for row, why in blame.reasons.items() if why == reason]
        clause = f"{who([sources[row] for row in rows], run)} {_WHAT[reason]}"
        if stall := stalls.get(rows[0]):
            if reason == "stuck" and stall.current:
                clause += f" in {short_name(stall.current)}"
                evidence["stuck_in"] = stall.current
            if stall.last_kernel:
                clause += f", after {short_name(stall.last_kernel)}"
                evidence["last_kernel"] = stall.last_kernel
        clauses.append(clause)
    if silent := [sources[row].rank for row, why in blame.reasons.items() if why == "silent"]:
        evidence["not_reporting"] = ranks_phrase(silent)
    return (
        f"in step {step}, " + "; ".join(clauses + [rest] * bool(waiting)),
        evidence,
        advice(blame.reasons),
    )


def operation_phrase(operation: Operation) -> str:
    """
    >>> operation_phrase(Operation("pp", "Recv", 3, peer=8)), operation_phrase(Operation("dp", "AllReduce", 6))
    ('Recv with rank 8 on communicator pp', 'AllReduce (number 7) on communicator dp')
    """
    which = f" with rank {operation.peer}" * (operation.peer >= 0)
    which += f" (number {operation.number + 1})" * (not is_p2p(operation))
    return printable(f"{operation.name}{which} on communicator {operation.communicator}")


def explanation(hang: Hang) -> str:
    """The clause that follows "The job hung: ", from its operations alone."""
    operation = operation_phrase(hang.waits[0].operation)
    if hang.cause == "network":
        return f"every member is in {operation}, and it does not finish"
    if not hang.reasons:
        return f"the records do not show whom {ranks_phrase(hang.waits[0].ranks)} awaited in {operation}"
    by_reason: dict[Reason, list[int]] = defaultdict(list)
    for rank, reason in hang.reasons.items():
        by_reason[reason].append(rank)
    if len(by_reason) > 1:
        operation = "an operation"
    elif sum(wait.ranks[0] in hang.reasons for wait in hang.waits) > 1:
        operation += ", among others"
    clauses = [
        _STATEMENTS[reason].format(ranks_phrase(by_reason[reason]), operation)
        for reason in _STATEMENTS
        if reason in by_reason
    ]
    if waiting := sum(rank not in hang.reasons for wait in hang.waits for rank in wait.ranks):
        clauses.append(_ranks_wait(waiting))
    return "; ".join(clauses)


def _ranks_wait(count: int) -> str:
    return f"{count:,} {'rank waits' if count == 1 else 'ranks wait'}"


def advice(blamed: Mapping[int, Reason]) -> str:
    reasons = [reason for reason in _STATEMENTS if reason in blamed.values()]
    return " ".join([_ADVICE[reason] for reason in reasons] or [_ADVICE[None]]) + " Then restart the job."


def wait_lines(hang: Hang) -> list[str]:
    lines = [f"{ranks_phrase(w.ranks)} in {operation_phrase(w.operation)}" for w in hang.waits[:_MOST_WAITS]]
    rest = [rank for wait in hang.waits[_MOST_WAITS:] for rank in wait.ranks]
    return lines + ([f"{ranks_phrase(rest)} in other operations"] if rest else [])

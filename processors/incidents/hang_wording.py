"""Puts a hang into words."""

from collections import Counter
from collections.abc import Mapping, Sequence

from jitterscope.events.source import Source
from jitterscope.events.text import ranks_phrase, short_name
from jitterscope.processors.attribute import waits
from jitterscope.processors.attribute.hangs import HangBlame
from jitterscope.processors.finding import Evidence
from jitterscope.processors.incidents.wording import RunFacts, who
from jitterscope.processors.summary import Stall

_WHAT: dict[waits.Reason, str] = {
    "not_launched": "stopped on the host",
    "stuck": "stopped on the GPU",
    "silent": "went silent",
    "mismatch": "launched another operation than the rest",
    "cycle": "and others wait for each other",
}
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
        evidence |= {"communicator": first.communicator, "waits": waits.wait_lines(blame.exact)}
    rest = f"{len(waiting):,} {'rank waits' if len(waiting) == 1 else 'ranks wait'}"
    rest += f"{', some' if len(kernels) > 1 else ''} in {operation}" * bool(operation)
    if not blame.reasons:
        if blame.cause == "network":
            return f"in step {step}, {rest}, and no transfer finishes", evidence, waits.advice({})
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
        waits.advice(blame.reasons),
    )

"""The transfer part of collectives grew."""

from jitterscope.events.text import duration
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.baseline.profile import DerivedField
from jitterscope.processors.summary import StepField


def claim(change: Change) -> Claim | None:
    if untested(change):
        return None
    now, usual = duration(change.after[DerivedField.TRANSFER]), duration(change.before[DerivedField.TRANSFER])
    because = f"collectives take {now} {change.a_step} to transfer, up from {usual}"
    evidence = change.both("transfer_ns", DerivedField.TRANSFER) | change.both(
        "exposed_comm_ns", StepField.WAIT
    )
    return Claim(change.take_wait(change.growth(DerivedField.TRANSFER)), because, evidence)


def untested(change: Change) -> str | None:
    if not change.after[StepField.COMM]:
        return None
    if not change.circumstances.all_seen or change.circumstances.sources < 2:
        return "not all ranks were seen, so a longer collective may be a wait for one of the rest"
    return (
        None
        if change.after[StepField.COLLECTIVE]
        else "only sends and receives, whose transfer cannot be told from waiting"
    )


CAUSE = Cause(
    "network",
    100,
    claim,
    "Check the fabric for congestion and link errors, and run nccl-tests on the job's nodes.",
    untested,
    server_advice="Check the links between its GPUs (nvidia-smi nvlink -e, topo -m), and run nccl-tests on them.",
)

"""What goes into the history. An entry replaces one with its key and a lower revision, and is otherwise
ignored. So entries may be repeated, and may come in any order."""

from enum import IntEnum
from typing import Annotated, Literal

import msgspec

from jitterscope.processors.finding import Finding

Integer = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
"""As SQLite holds them."""
AttachmentKind = Literal["traces", "samples"]


def finding_key(finding: Finding) -> str:
    """An id alone may come again, when a job uses the name of a run again."""
    return f"{finding.id}/{finding.detected_ns}"


class FindingEntry(msgspec.Struct, frozen=True, tag="finding"):
    finding: Finding


class LossRow(msgspec.Struct, frozen=True):
    key: str
    findings: int
    jobs: int
    lost_gpu_ns: int


class RunKernel(msgspec.Struct, frozen=True):
    """One name's calls and time in a step, on the mean rank."""

    name: str
    calls_per_step: float | None
    ns_per_step: int


class RunSummary(msgspec.Struct, frozen=True):
    """Its JSON is public, and docs/history.md describes each field."""

    job: str
    run: str
    label: str
    state: Literal["live", "ended"]
    received_ns: Integer
    start_ns: int | None
    end_ns: int | None
    ranks: int
    gpus: int
    hosts: int
    steps_by: str
    steps: int
    step_ns: int | None
    kernels: list[RunKernel]


def run_key(run: RunSummary) -> str:
    return f"{run.received_ns}/{run.job}"


class RunEntry(msgspec.Struct, frozen=True, tag="run"):
    revision: Integer
    run: RunSummary


class Posted(IntEnum):
    NOTHING = 0
    OPENING = 1
    CLOSING = 2


class Notice(msgspec.Struct, frozen=True, tag="notice"):
    """A finding that has been open long enough to be posted. `posted` is its revision."""

    finding: Finding
    """As it was then."""
    posted: Posted


class Attachment(msgspec.Struct, frozen=True, tag="attachment"):
    """Large data that belongs to a finding or a run, and has its key."""

    kind: AttachmentKind
    key: str
    job: str
    revision: Integer
    final: bool
    data: bytes


Entry = FindingEntry | RunEntry | Notice | Attachment

"""The live page of the whole cluster."""

from typing import NamedTuple

from msgspec.structs import replace

from jitterscope.analysis.page import job as job_page
from jitterscope.analysis.page.content import (
    Block,
    Command,
    Commands,
    Heading,
    Link,
    Note,
    Row,
    Table,
    Tile,
    address,
)
from jitterscope.analysis.page.status import Status
from jitterscope.analysis.text import counted
from jitterscope.events.text import duration, printable
from jitterscope.processors.finding import Finding
from jitterscope.processors.views import RunView

_MOST_CARDS, _MOST_JOBS = 10, 30
_EMPTY: list[Block] = [
    Heading("No jobs yet", "A job appears here as soon as its first kernels arrive."),
    Commands(
        [
            Command("Watch a program on a GPU:", "jitterscope run --to", "-- python train.py"),
            Command("Or send a folder of traces:", "jitterscope send traces/ --to"),
        ]
    ),
]


class JobState(NamedTuple):
    name: str
    run: RunView | None
    """The one that most needs a look."""
    findings: list[Finding]
    status: Status


def blocks(jobs: list[JobState], losses: list[Block]) -> list[Block]:
    """`jobs` has the worst first."""
    if not jobs:
        return _EMPTY + losses if any(isinstance(block, Table) for block in losses) else [*_EMPTY]
    still_open = [finding for job in jobs for finding in job.findings if finding.state == "open"]
    running = [job.run for job in jobs if job.run and job.run.state != "ended"]
    gpus = sum(source.state != "ended" for run in running for source in run.sources)
    tiles = [
        Tile("Running jobs", f"{len(running):,}", f"on {counted(gpus, 'GPU')}"),
        Tile("Open findings", f"{len(still_open):,}", tone="bad" if still_open else ""),
    ]
    more = len(still_open) - _MOST_CARDS
    return [
        Heading("Cluster", f"{counted(len(jobs), 'job')}, the worst first.", tiles),
        *map(_card, still_open[:_MOST_CARDS]),
        *[Note(f"And {counted(more, 'more open finding')}, on the pages of their jobs.")] * (more > 0),
        _jobs_table(jobs),
        *losses,
    ]


def _card(finding: Finding) -> Block:
    link = Link(address(job=finding.job, finding=finding.id), printable(finding.job))
    return replace(job_page.card(finding), job=link)


def _jobs_table(jobs: list[JobState]) -> Table:
    rows = []
    for name, run, findings, status in jobs[:_MOST_JOBS]:
        lost_ns = sum(finding.lost_gpu_ns for finding in findings)
        figures = [f"{len(run.sources):,}" if run else "-", duration(lost_ns) if findings else "-"]
        rows.append(Row([printable(name), status.text, *figures], address(job=name), tone=status.tone))
    note = f"{len(rows)} of {len(jobs):,}; the list of jobs has the rest" * (len(rows) < len(jobs))
    return Table("Jobs", ["job", "state", "GPUs", "GPU time lost"], rows, note, left=2)

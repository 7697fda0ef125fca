"""What the live page takes from the history: losses, earlier findings, and a job's runs."""

import time
from typing import NamedTuple

import msgspec

from jitterscope.analysis.page.content import Block, Heading, Link, Links, Row, Table, address
from jitterscope.analysis.wording import in_full
from jitterscope.daemon.history import findings as stored
from jitterscope.daemon.history.entries import LossRow, RunSummary
from jitterscope.daemon.history.query import FindingsQuery, since_ns
from jitterscope.daemon.history.store import History
from jitterscope.events.text import dated, duration, printable, short_names
from jitterscope.processors.finding import Finding

SPANS = {"": "all", "30d": "30 days", "7d": "7 days", "1d": "1 day"}
_MOST_ROWS, _MOST_FINDINGS, _MOST_RUNS = 10, 50, 20


class JobHistory(NamedTuple):
    findings: list[Finding]
    """The newest, and the one that was asked for."""
    runs: list[RunSummary]
    """The newest, oldest first."""

    def kernels_by_run(self) -> dict[str, Table]:
        """Empty if the job has had one run, as the core's figures for the job are then that run's."""
        return {run.run: _kernels(run) for run in self.runs if run.kernels and len(self.runs) > 1}

    def runs_table(self) -> list[Block]:
        rows = []
        for run in reversed(self.runs):
            has_steps = run.steps_by not in ("windows", "iterations")
            step = duration(run.step_ns) if run.step_ns and has_steps else "-"
            label, began = printable(run.label) or "-", dated(run.start_ns or 0) or "-"
            cells = [printable(run.run), label, began, run.state, f"{run.gpus:,}", step]
            rows.append(Row(cells, address(job=run.job, run=run.run)))
        columns = ["run", "label", "began", "state", "GPUs", "typical step"]
        if all(row.cells[-1] == "-" for row in rows):
            columns, rows = columns[:-1], [Row(row.cells[:-1], row.href) for row in rows]
        note = f"the newest {_MOST_RUNS}" if len(rows) == _MOST_RUNS else "the newest first"
        return [Table("Runs", columns, rows, note, left=4)] if rows else []


def of_job(history: History, job: str, finding_id: str) -> JobHistory:
    page = history.page(FindingsQuery(job=job, newest_first=True), _MOST_FINDINGS)
    findings, asked = list(map(stored.decode, page.bodies)), history.finding(finding_id)
    runs = [msgspec.json.decode(body, type=RunSummary) for body in history.runs(job, _MOST_RUNS)]
    return JobHistory(findings + ([asked] if asked and asked.job == job else []), runs)


def _kernels(run: RunSummary) -> Table:
    rows = []
    for kernel, name in zip(run.kernels, short_names([one.name for one in run.kernels]), strict=True):
        calls = f"{kernel.calls_per_step:,g}" if kernel.calls_per_step else "-"
        rows.append(Row([name, duration(kernel.ns_per_step), calls], whole=in_full(kernel.name)))
    each = {"windows": "a window", "iterations": "an iteration"}.get(run.steps_by, "a step")
    return Table(
        "Heaviest kernels", ["kernel", "time", "calls"], rows, f"in {each} of this run, on the mean rank"
    )


def losses(history: History, span: str) -> list[Block]:
    """`span` is one of SPANS."""
    hosts, causes, jobs = (
        history.losses(by, since_ns(span, time.time_ns())) for by in ("host", "cause", "job")
    )
    links = [
        Link(
            address(view="cluster", **{"since": key} if key else {}), label, tone="calm", current=key == span
        )
        for key, label in SPANS.items()
    ]
    hosts.sort(key=lambda row: -row.findings)
    tables = [
        _losses("Blamed hosts", "host", hosts, "the most often blamed first"),
        _losses("Losses by cause", "cause", causes, "the costliest first"),
        _losses("Losses by job", "job", jobs, "the costliest first"),
    ]
    total = duration(sum(row.lost_gpu_ns for row in jobs))
    when = f"the last {SPANS[span].removeprefix('1 ')}" if span else "the history"
    about = (
        f"The findings of {when} have cost {total} of GPU time." if jobs else f"No finding lies in {when}."
    )
    return [Heading("Losses", about), Links(links), *(table for table in tables if table.rows)]


def _losses(title: str, by: str, losses: list[LossRow], order: str) -> Table:
    rows = []
    for one in losses[:_MOST_ROWS]:
        counts = [one.findings] if by == "job" else [one.findings, one.jobs]
        cells = [printable(one.key), *(f"{count:,}" for count in counts), duration(one.lost_gpu_ns)]
        is_repeated = by == "host" and one.findings > 1
        rows.append(
            Row(cells, address(job=one.key) if by == "job" else "", tone="warn" if is_repeated else "")
        )
    note = f"{len(rows)} of {len(losses):,}, {order}" if len(rows) < len(losses) else order
    counted = ["findings"] if by == "job" else ["findings", "jobs"]
    return Table(title, [by, *counted, "GPU time lost"], rows, note, half=True)

"""What the terminal and the page both say of an analysis or a comparison."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jitterscope.analysis import communicators, gaps, operators
from jitterscope.analysis.analyze import Analysis, StepFigures
from jitterscope.analysis.bottlenecks import byte_size
from jitterscope.analysis.text import Table, fractions
from jitterscope.events.text import duration, printable, short_names
from jitterscope.processors.finding import Evidence
from jitterscope.processors.thresholds import THRESHOLDS

if TYPE_CHECKING:
    from jitterscope.analysis.comparison.kernel_changes import KernelChange
    from jitterscope.analysis.comparison.result import Difference

LEAST_SHARE = 0.005
"""A smaller entry of a ledger is not shown."""
_MOST_COPIES = 5
_MEANING = {
    "compute": "computing",
    "comm": "in communication that no compute hides",
    "copy": "in memory copies that no compute hides",
    "input": "waiting for input",
    "launch": "waiting for the host to launch kernels",
    "idle": "idle for other reasons",
}
_LABELS = {
    "sm_mhz": "SM clock, MHz",
    "mem_mhz": "memory clock, MHz",
    "temperature_c": "temperature, °C",
    "power_w": "power, W",
    "gpu_hours_lost": "GPU-hours lost",
    "gpu_time_ns": "GPU time",
    "gpu_model": "GPU model",
    "kernel_ns": "kernel time",
    "bus_gb_per_s": "bus bandwidth, GB/s",
    "comm_bytes": "bytes communicated",
    "exposed_comm_ns": "exposed communication",
    "other_kernels_slowdown": "other kernels' slowdown",
    "expert_gini": "expert Gini",
    "expert_rank_max_mean": "expert rank max/mean",
}
"""For the keys that do not read well with their underscores as spaces."""


def all_clear(analysis: Analysis) -> str:
    run, part = analysis.view.runs[0], analysis.bottleneck
    share = fractions(analysis.breakdown)[part]
    subject = "The GPUs spend" if len(analysis.sources) > 1 else "The GPU spends"
    meaning = "idle between steps, as a paced job is" if part == "idle" and run.paced else _MEANING[part]
    time = f"{subject} {share:.0%} of the time {meaning}."
    time += f" {analysis.waited_for.sentence}" if analysis.waited_for else ""
    if run.kind == "server":
        if run.unjudged:
            why = run.unjudged.replace("it is still learning", "the recording is too short to learn")
            return f"This is an inference server. {time} It could not be judged: {why}."
        return "This is an inference server, and the same work has not become slower on any replica."
    if run.steps < THRESHOLDS.block_rounds + THRESHOLDS.least_rounds:
        return f"{time} Nothing was found, but the recording is too short to show a change over time."
    if run.unjudged:
        return f"{time} Nothing was found, but the end of it could not be judged: {run.unjudged}."
    return f"No slowdown or straggler was found. {time}"


def breakdown_tables(analysis: Analysis) -> list[tuple[Table, int]]:
    """Those that have something to say, each with the number of its columns that hold text."""
    total_ns = sum(analysis.breakdown.values())
    tables = [
        (gaps.table(analysis.gaps, total_ns), 2),
        (_copies_table(analysis.copies, total_ns), 1),
        (communicators.table(analysis.communicators), 3),
    ]
    if analysis.operators:
        kernel_ns = sum(one.kernel_ns for one in analysis.sources)
        tables.append((operators.table(analysis.operators, kernel_ns), 1))
    return [(table, left) for table, left in tables if table and table.rows]


def _copies_table(copies: Sequence[operators.CopyFigures], total_ns: int) -> Table:
    """The kinds of copy that take 1% of `total_ns`, the time of all GPUs."""
    rows = [
        [
            printable(copy.name[:80]),
            f"{copy.total_ns / max(total_ns, 1):.1%}",
            duration(copy.total_ns),
            f"{copy.count:,}",
            byte_size(copy.bytes) if copy.bytes else "-",
            f"{copy.gb_per_s:,.1f}" if copy.gb_per_s else "-",
        ]
        for copy in copies[:_MOST_COPIES]
        if copy.total_ns >= 0.01 * total_ns
    ]
    columns = ["kind", "share", "total", "calls", "size", "GB/s"]
    return Table("Copies, including those that compute hides", columns, rows)


def skipped_line(skipped: dict[str, int]) -> str:
    counts = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in skipped.items())
    return printable(f"Left out: {counts}.")


def most_steps(analysis: Analysis) -> StepFigures:
    """Those of the source that has the most, which speak for the job."""
    return max((source.steps for source in analysis.sources), key=lambda steps: steps.count)


def ledger_line(ledger: dict[str, int]) -> str:
    return ", ".join(
        f"{cause} {share:.0%}" for cause, share in fractions(ledger).items() if share >= LEAST_SHARE
    )


def evidence_rows(evidence: Evidence) -> list[tuple[str, str]]:
    """Each figure in words, with its value before where there is one."""
    rows = []
    for key, value in evidence.items():
        before = evidence.get(f"{key}_before")
        label = _label(key)
        if key.endswith("_before") and key.removesuffix("_before") in evidence:
            continue
        if isinstance(value, list):
            rows += [("" if index else label, line) for index, line in enumerate(value)]
        else:
            shown = [_value(key, each) for each in (before, value) if each is not None]
            rows.append((label, " → ".join(shown)))
    return rows


def _label(key: str) -> str:
    """
    >>> _label("long_gap_ns"), _label("sm_mhz"), _label("power_w_before"), _label("gap_before")
    ('long gap', 'SM clock, MHz', 'power, W before', 'gap before')
    """
    figure = key.removesuffix("_before")
    return _LABELS.get(figure, figure.removesuffix("_ns").replace("_", " ")) + " before" * (figure != key)


def _value(key: str, value: object) -> str:
    if isinstance(value, int | float) and key.endswith("_ns"):
        return duration(value)
    if isinstance(value, float) and key == "gpu_hours_lost" and value < 0.01:
        return "under 0.01"
    return f"{value:.0%}" if key.endswith("slowdown") or key.startswith("share") else str(value)


def changes_table(kernels: Sequence["KernelChange"], unit: str) -> Table:
    rows = [
        [
            name,
            "+" * (kernel.change_ns > 0) + duration(kernel.change_ns),
            duration(kernel.base_ns),
            duration(kernel.new_ns),
            " → ".join(dict.fromkeys([f"{kernel.base_count:g}", f"{kernel.new_count:g}"])),
        ]
        for kernel, name in zip(kernels, short_names([kernel.name for kernel in kernels]), strict=True)
    ]
    columns = ["kernel", "change", "base", "new", "calls"]
    return Table(
        f"Kernels that changed, per {unit}", columns, rows, [in_full(kernel.name) for kernel in kernels]
    )


def differences_table(differences: Sequence["Difference"]) -> Table:
    rows = [
        [printable(text or "unknown") for text in (_label(one.name), one.base, one.new)]
        for one in differences
    ]
    return Table("The set-ups differ", ["", "base", "new"], rows)


def in_full(name: str) -> str:
    return printable(name[:2000]) + "…" * (len(name) > 2000)

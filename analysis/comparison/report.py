"""The terminal report of `compare`."""

from rich.console import Group, RenderableType
from rich.text import Text

from jitterscope.analysis.comparison.result import Comparison, Side
from jitterscope.analysis.terminal import details, section
from jitterscope.analysis.text import counted
from jitterscope.analysis.wording import (
    changes_table,
    differences_table,
    evidence_rows,
    ledger_line,
    skipped_line,
)
from jitterscope.events.text import duration, listed

_COLOURS = {"regression": "red", "improvement": "green", "same": "green", "inconclusive": "yellow"}
_MOST_KERNELS = 10


def report(comparison: Comparison) -> RenderableType:
    rows = [("next", comparison.advice)] if comparison.advice else []
    if comparison.ledger:
        rows.append(("ledger", ledger_line({cause: abs(ns) for cause, ns in comparison.ledger.items()})))
    for label, side in (("base", comparison.base), ("new", comparison.new)):
        rows.append((label, f"{listed(side.paths) or side.job}: {_extent(side)}"))
        rows += [("", skipped_line(side.skipped))] if side.skipped else []
    parts: list[RenderableType] = [
        Text(comparison.summary, f"bold {_COLOURS[comparison.verdict]}"),
        details(rows + evidence_rows(comparison.evidence)),
    ]
    if comparison.differences:
        parts += section(differences_table(comparison.differences), left=3)
    if comparison.kernels:
        parts += section(changes_table(comparison.kernels[:_MOST_KERNELS], comparison.unit))
    return Group(*parts)


def _extent(side: Side) -> str:
    serves = side.steps_by == "iterations"
    steps = (
        counted(side.steps, "iteration") if serves else f"{counted(side.steps, 'step')} by {side.steps_by}"
    )
    if side.pass_ns:
        return f"{steps}, taken as " * (side.steps_by == "marks") + f"one pass of {duration(side.pass_ns)}"
    if side.steps_by == "windows":
        return counted(side.steps, "window")
    if side.gpu_time_ns and side.p50_ns:
        return f"{steps}, typically {duration(side.gpu_time_ns)} of GPU time every {duration(side.p50_ns)}"
    return steps + (f", typically {duration(side.p50_ns)}" if side.p50_ns else "")

"""`jitterscope analyze`"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jitterscope.cli import options, output
from jitterscope.cli.judging import Judging, adopt_after, judging_options, stats
from jitterscope.cli.paths import REPORT, check_paths
from jitterscope.cli.progress import progress
from jitterscope.events.errors import InputError

if TYPE_CHECKING:
    from jitterscope.analysis.hangs import DumpAnalysis


@click.command
@options.paths
@options.json
@options.html
@options.job
@options.comm_patterns
@judging_options
@adopt_after
@stats
def analyze(
    paths: tuple[Path, ...],
    json: bool,
    html: Path | None,
    job: str | None,
    comm_patterns: tuple[str, ...],
    judging: Judging,
    adopt_ns: int,
    stats: str,
) -> None:
    """Say where a job's time goes, and what made it slower.

    Each PATH is a file or folder of one job: traces of PyTorch, Nsight Systems, nvprof or rocprofv3, or
    tables of kernels.
    Given PyTorch's Flight Recorder dumps, it names the ranks that hang the job.
    Exits 0 with or without findings.

    \b
    Examples:
      jitterscope analyze traces/
      jitterscope analyze run.sqlite --html report.html
    """
    import msgspec

    from jitterscope.analysis.analyze import analyze
    from jitterscope.cli.loading import load
    from jitterscope.collectors.files import job_name
    from jitterscope.collectors.flight_recorder.folder import separate
    from jitterscope.processors.measure.stats.selection import choose

    check_paths(paths, (html, REPORT))
    backend = choose(stats)
    dumps, others = separate(paths)
    job = job_name(paths, job)
    hang = _analyze_dumps(dumps, job) if dumps else None
    if hang and not others:
        _write_hang(hang, json, html)
        return
    try:
        recording = load(others if dumps else paths, job, comm_patterns)
    except InputError as error:
        if not hang:
            raise
        output.warn(f"only the dumps were used: {error}")
        _write_hang(hang, json, html)
        return
    with progress("Analysing") as show:
        analysis = analyze(recording, judging.settings(adopt_ns=adopt_ns), backend, show)
    if hang:
        if not hang.findings:
            output.warn(hang.verdict)
        skipped = dict(Counter(analysis.skipped) + Counter(hang.skipped))
        findings = hang.findings + analysis.findings
        analysis = msgspec.structs.replace(analysis, findings=findings, skipped=skipped)
    if html:
        from jitterscope.analysis.page import document
        from jitterscope.analysis.page.recording import of_analysis

        document.write(of_analysis(analysis, recording), html)
    if json:
        output.write(analysis.to_json())
    else:
        from jitterscope.analysis.report import report

        output.show(report(analysis))


def _analyze_dumps(paths: list[Path], job: str) -> "DumpAnalysis":
    from jitterscope.analysis.hangs import analyze_dumps
    from jitterscope.collectors.flight_recorder import folder

    with progress("Reading") as show:
        analysis = analyze_dumps(folder.load(paths, show), job)
    output.warn(*analysis.warnings)
    return analysis


def _write_hang(analysis: "DumpAnalysis", json: bool, html: Path | None) -> None:
    from jitterscope.analysis import hang_report
    from jitterscope.analysis.page import document

    if html:
        document.write(hang_report.page(analysis), html)
    if json:
        output.write(hang_report.to_json(analysis))
    else:
        output.show(hang_report.report(analysis))
